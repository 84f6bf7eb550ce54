"""CUDA and PTX inside C++ strings, templates and settings. The Python front end uses it for Python's strings."""

from collections.abc import Iterator

from ptxfix._cuda.tree import Tree
from ptxfix._finding import Finding
from ptxfix._model import Skipped
from ptxfix._source import Source
from ptxfix._workspace import FileKind, Workspace


def find(tree: Tree) -> Iterator[Finding | Skipped]:
    workspace = tree.workspace
    for source in workspace.sources:
        if _may_hold_a_copy(source, workspace) and workspace.is_selected(source):
            from ptxfix._embedded.hosts import findings_in

            yield from findings_in(source, tree)


def _may_hold_a_copy(source: Source, workspace: Workspace) -> bool:
    kind = workspace.kind(source)
    if kind in (FileKind.PYTHON, FileKind.PTX):
        return False
    text = source.text
    is_a_rule = kind is FileKind.BUILD and b"[match]" in text  # ptxfix's own rules name copies
    return not is_a_rule and (workspace.says_bulk(source) or b"memcpy_async" in text)
