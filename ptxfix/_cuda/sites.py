"""Every copy in a tree of C++: a byte search picks the files, and each kind of spelling has its finder."""

from collections.abc import Iterator, Sequence

from ptxfix._cuda import libcudacxx
from ptxfix._cuda.asm_sites import AsmSites, may_hold_a_piece
from ptxfix._cuda.copies import Copy
from ptxfix._cuda.library_calls import LibraryCalls
from ptxfix._cuda.tree import Tree
from ptxfix._errors import LimitError
from ptxfix._model import Skipped
from ptxfix._rulebook import Rule


def find(tree: Tree, rules: Sequence[Rule]) -> Iterator[Copy | Skipped]:
    asm_sites, library_calls = AsmSites(tree), LibraryCalls(tree, rules)
    for source in tree.includes.sources:
        try:
            if may_hold_a_piece(source):
                tree.make_room(source)
                yield from asm_sites.find(source)
                if b"cp_async_bulk" in source.text and tree.workspace.is_watched(source):
                    yield from libcudacxx.find(tree, source)
            yield from libcudacxx.pasted(tree, source)
            yield from library_calls.pasted(source)
            yield from library_calls.find(source)
        except LimitError as error:
            yield Skipped(source.name, f"was not read to its end: {error}")
