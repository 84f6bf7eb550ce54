"""CUDA and PTX inside C++ strings, templates and settings. The Python front end uses it for Python's strings."""

import os
import re
from collections.abc import Iterator
from itertools import chain

from ptxfix import _rulebook
from ptxfix._cuda.tree import Tree
from ptxfix._embedded import opaque
from ptxfix._embedded.library_names import LibraryNames
from ptxfix._finding import Finding
from ptxfix._model import Skipped
from ptxfix._scripts.loaders import COMPILES
from ptxfix._source import Source
from ptxfix._workspace import FileKind

_COPY_IN_AN_ASM = re.compile(rb'"cp\.async\.bulk[\w.]*\.shared::cluster')
_COPY_IN_A_SCRIPT = re.compile(rb"(?is)<script(?:(?!</script).)*?%b" % _COPY_IN_AN_ASM.pattern)


def find(tree: Tree) -> Iterator[Finding | Skipped]:
    workspace = tree.workspace
    library_names = LibraryNames(tree, _rulebook.load(tree.options.rule_dirs).rules)
    for source in workspace.sources:
        if not tree.is_library(source):
            with_no_opcode = chain[Finding | Skipped](opaque.skipped(source, tree), library_names.find(source))
            yield from (each for each in with_no_opcode if workspace.is_selected(source))
        if _may_hold_a_copy(source, tree) and workspace.is_selected(source):
            from ptxfix._embedded.hosts import findings_in

            yield from findings_in(source, tree)
    for page in (each for each in workspace.prose if _COPY_IN_AN_ASM.search(each.text) and workspace.is_selected(each)):
        programs = tree.scripts.words.holding_phrase(os.fsencode(page.path.name))
        builds = (each for each in programs if b"nvcc -" in each.text)
        if jit := next(chain(builds, (each for each in (*programs, page) if COMPILES.search(each.text))), None):
            yield Skipped(page.name, f"is prose with a bulk copy, which {jit.name} may compile")
        elif _COPY_IN_A_SCRIPT.search(page.text):
            yield Skipped(page.name, "is a page with a bulk copy in a script")


def _may_hold_a_copy(source: Source, tree: Tree) -> bool:
    workspace, kind = tree.workspace, tree.workspace.kind(source)
    if kind is FileKind.PYTHON or (kind is FileKind.PTX and not tree.includes.is_cpp(source)):
        return False
    return (workspace.says_bulk(source) or b"memcpy_async" in source.text) and not workspace.is_a_rule(source)
