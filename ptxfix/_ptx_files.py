"""The front end for `.ptx` files, and so for `fix_ptx`. The PTX is the whole program, so its proof is the verdict."""

import re
from collections.abc import Iterator
from functools import cached_property, partial

from ptxfix._cuda.tree import Tree
from ptxfix._embedded.outside import any_construct
from ptxfix._finding import Finding, Spelling
from ptxfix._model import Chain, Language, Proof, Skipped, Step, Verdict
from ptxfix._ptx import rewrite
from ptxfix._ptx.module import Module, ModuleCopy, Position, may_hold_cluster_copy
from ptxfix._ptx.proof import Judgement, judge, weakest
from ptxfix._scripts.file_changes import FileChanges
from ptxfix._scripts.loaders import edits_text
from ptxfix._scripts.paths import COMPUTED_STEM
from ptxfix._source import Edit, Source, Span
from ptxfix._workspace import FileKind

_ANY_PTX = re.compile(rb"%b\.ptx\b" % COMPUTED_STEM)
_DIRECTIVE = re.compile(r"#\s*(?!line)[a-z]")


def find(tree: Tree) -> Iterator[Finding | Skipped]:
    workspace, editors = tree.workspace, _Editors(tree)
    for source in workspace.sources:
        if workspace.kind(source) is FileKind.PTX and workspace.says_bulk(source) and workspace.is_selected(source):
            text = source.text.decode("latin-1")
            may_meet_peer = "mapa" in text or "percluster" in text or "barrier.cluster" in text
            if may_hold_cluster_copy(text) or may_meet_peer or tree.options.every_cta_copy:
                yield from _PtxFile(source, Module(text), editors).findings()


class _Editors:
    """The scripts and programs that may change a PTX file before it is assembled."""

    def __init__(self, tree: Tree) -> None:
        self._tree, self._changes = tree, FileChanges(tree)

    def of(self, source: Source) -> list[Source]:
        """No search tells all the ways to change a text, so a program that loads it counts if there is any cluster."""
        tree = self._tree
        loaders = self._loaders if self._loaders and any_construct(tree.workspace, tree.options) else ()
        return [*self._changes.naming(frozenset([source])), *self._of_any_file, *loaders]

    @cached_property
    def _of_any_file(self) -> list[Source]:
        """They need not spell its name."""
        workspace = self._tree.workspace
        others = [each for each in workspace.sources if workspace.kind(each) is not FileKind.PTX]
        holders = [each for each in others if b".ptx" in each.text]
        editors = (each for each in others if self._loaders and b"ptx" in each.text.lower() and edits_text(each))
        return [
            *editors,
            *(each for each in holders if _ANY_PTX.search(each.text) and self._changes.commands.writes(each)),
        ]

    @cached_property
    def _loaders(self) -> list[Source]:
        """The programs, as against build scripts, that name a PTX file."""
        workspace = self._tree.workspace
        holders = (each for each in workspace.sources if b".ptx" in each.text and not each.name.endswith(".sh"))
        return [each for each in holders if workspace.kind(each) not in (FileKind.PTX, FileKind.BUILD)]


class _PtxFile:
    def __init__(self, source: Source, module: Module, editors: _Editors) -> None:
        self._source, self._module, self._editors = source, module, editors

    def findings(self) -> Iterator[Finding | Skipped]:
        module = self._module
        if module.has_stray_copy:
            yield Skipped(self._source.name, "holds a bulk copy outside any function that could be read")
        advice = rewrite.obstacle(module)
        for found in module.copies:
            yield Finding(
                Span(self._source, found.copy.instruction.opcode_start, found.copy.instruction.opcode_end),
                found.copy,
                Language.PTX,
                is_live=not module.target or rewrite.runs_on_12x(module.target),
                spelling=None if advice else self._spelling(found),
                advice=advice,
                function=found.routine.name,
                study=partial(self._proof, found),
            )
        del module.copies  # they refer back to it, and would keep its text alive

    @cached_property
    def _judgements(self) -> dict[int, list[Judgement]]:
        by_copy: dict[int, list[Judgement]] = {}
        for each in judge(self._module, lambda found: True):
            by_copy.setdefault(each.found.copy.space.start, []).append(each)
        return by_copy

    def _proof(self, found: ModuleCopy) -> Proof:
        judgement = weakest(self._judgements[found.copy.space.start])
        if judgement.ground and (scripts := self._editors.of(self._source)):
            return Proof(Verdict.UNPROVEN, f"{scripts[0].name} may change this file before it is assembled", ())
        if judgement.ground and _DIRECTIVE.search(self._module.code):
            return Proof(Verdict.UNPROVEN, "a preprocessor has to change this file before it is assembled", ())
        chains = (Chain(operand, tuple(map(self._step, origins))) for operand, origins in judgement.origins)
        reason = judgement.reason
        if judgement.root is not found.routine and not judgement.ground:
            reason = f"in `{judgement.root.name}`, {reason}"
        return Proof(judgement.verdict, reason, tuple(chains))

    def _step(self, origin: Position) -> Step:
        return Step(Span(self._source, origin.start, origin.end), self._module.quote(origin))

    def _spelling(self, found: ModuleCopy) -> Spelling:
        to_cta, trap = (
            Edit(Span(self._source, start, end), text.encode("latin-1"))
            for start, end, text in (rewrite.to_cta(found), rewrite.with_trap(found))
        )
        return Spelling(to_cta=(to_cta,), trap=(trap,), is_self_guarded=True)
