"""From paths to a `Plan`. Nothing here prints or writes."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ptxfix import _embedded, _limits, _python, _rulebook
from ptxfix._cuda.tree import Tree
from ptxfix._embedded import pieces
from ptxfix._engine import guards
from ptxfix._engine.fixes import with_edits
from ptxfix._engine.verdicts import Judge, Judged
from ptxfix._finding import Finding
from ptxfix._model import Compiler, Options, Plan, Site, Skipped
from ptxfix._proof import cuda
from ptxfix._workspace import FileKind, Workspace


def plan(options: Options, compiler_for: Callable[[Workspace], Compiler | None] = lambda _: None) -> Plan:
    workspace = Workspace.open(options)
    return plan_workspace(workspace, options, compiler_for(workspace))


def plan_workspace(workspace: Workspace, options: Options, compiler: Compiler | None = None) -> Plan:
    rulebook = _rulebook.load(options.rule_dirs)
    judge = Judge(workspace, options, rulebook)
    judged, skipped = list[Judged](), set[Skipped]()
    with _room_for_deep_code():
        for found in _findings(workspace, options):
            if isinstance(found, Skipped):
                skipped.add(found)
            elif each := judge.from_source(found):
                judged.append(each)
            del found  # it holds parsed code, which the front end may be about to let go
    explained = {each.finding.span.path for each in judged} | {each.path for each in skipped}
    skipped.update(pieces.unexplained(workspace, explained))
    concluded = list(judge.concluded(judged, compiler))
    sites = sorted(with_edits(concluded, options, workspace.root if workspace.is_on_disk else None), key=_order)
    return Plan(
        workspace.root,
        options,
        tuple(sites),
        tuple(sorted({*skipped, *workspace.skipped})),
        warnings=(*dict.fromkeys(judge.warnings), *guards.warnings(sites, options.guard, workspace)),
        reasons={rule.id: rule.reason for rule in rulebook.rules},
    )


def _findings(workspace: Workspace, options: Options) -> Iterator[Finding | Skipped]:
    yield from _in_the_tree(Tree(workspace, options))
    yield from _python.find(workspace, options)  # last, so that the tree's indexes can be let go


def _in_the_tree(tree: Tree) -> Iterator[Finding | Skipped]:
    yield from cuda.find(tree)
    yield from _embedded.find(tree)
    if FileKind.PTX in map(tree.workspace.kind, tree.workspace.sources):
        from ptxfix import _ptx_files  # few trees hold PTX, and its proof takes a while to import

        yield from _ptx_files.find(tree)


def _order(site: Site) -> tuple[str, int, str]:
    return site.span.path, site.span.start, site.opcode


@contextmanager
def _room_for_deep_code() -> Iterator[None]:
    """The trace recurses as deep as code nests."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, 16 * _limits.NESTING))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
