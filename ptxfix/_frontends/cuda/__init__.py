"""CUDA C++: bulk copies in `asm` statements and in libcu++ calls."""

from collections.abc import Callable, Iterator

from ptxfix import _limits
from ptxfix._frontends.cuda.asm_sites import AsmSites
from ptxfix._frontends.cuda.libcudacxx import CallSites
from ptxfix._frontends.cuda.program import CudaProgram
from ptxfix._frontends.cuda.tree import Tree
from ptxfix._frontends.finding import Finding
from ptxfix._model import Options, Skipped
from ptxfix._workspace import Workspace

__all__ = ["CudaProgram", "Tree", "find", "find_in"]


def find(workspace: Workspace, options: Options) -> Iterator[Finding | Skipped]:
    tree = Tree(workspace, options)
    return find_in(tree, _Programs(tree).current)


def find_in(tree: Tree, current_program: Callable[[], CudaProgram]) -> Iterator[Finding | Skipped]:
    """One file at a time, so that what was parsed to judge its copies need not be kept for the rest."""
    asm_sites = AsmSites(tree)
    for source in tree.preprocessor.includes.sources:
        may_have_asm = b"bulk" in source.text or b"complete_tx" in source.text
        may_have_calls = b"_async" in source.text and tree.workspace.is_selected(source)
        if not (may_have_asm or may_have_calls):
            continue
        program = current_program()
        if may_have_asm:
            yield from asm_sites.find(source, program)
        if may_have_calls:
            yield from CallSites(program).find(source)
        if program.why_incomplete and tree.workspace.is_selected(source):
            yield Skipped(source.name, f"not every copy was traced to its end: {program.why_incomplete}")
    yield from asm_sites.rest()


class _Programs:
    """Starts afresh once much has piled up. The most that one file's copies needed is spared: others often share it."""

    def __init__(self, tree: Tree) -> None:
        self._program = CudaProgram(tree)
        self._seen = self._largest_step = 0

    def current(self) -> CudaProgram:
        count = self._program.units.token_count
        self._largest_step, self._seen = max(self._largest_step, count - self._seen), count
        if count - self._largest_step > _limits.HELD_TOKENS or count > _limits.PARSED_TOKENS * 2 // 3:
            self._program = CudaProgram(self._program.tree)
            self._seen = self._largest_step = 0
        return self._program
