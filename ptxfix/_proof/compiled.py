"""The compiler's half of the rule: build every unit that holds a cluster kernel, and judge the copy in its PTX."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ptxfix._binary.names import family
from ptxfix._build.builds import Builds, Built, open_builds
from ptxfix._build.nvcc import NoCompilerError
from ptxfix._build.options import OTHER_TARGETS, BuildOptions, Progress
from ptxfix._cuda.tree import Tree
from ptxfix._discreet import Discreet, disclosed, say
from ptxfix._limits import PROOF_UNITS
from ptxfix._model import TARGETS, Chain, Compiler, Guard, Kernel, Options, Proof, Question, Step, Verdict
from ptxfix._proof.emitted import Emitted, Line
from ptxfix._proof.variants import Variants
from ptxfix._ptx.bulk import CLUSTER, bulk_copies
from ptxfix._ptx.proof import Judgement
from ptxfix._source import Span
from ptxfix._workspace import Workspace

_REFUSAL = re.compile("#error|static assertion failed")  # any other error may come of how we build it


class _BuildVerdict(NamedTuple):
    """What one build says of one question. It does not keep the PTX, which is large."""

    kernels: frozenset[Kernel] = frozenset()  # of those asked about, the ones that it holds
    copies: int = 0
    fault: Proof | None = None

    @property
    def is_remote(self) -> bool:
        return self.fault is not None and self.fault.verdict is Verdict.REMOTE


def nvcc_compiler(
    workspace: Workspace, options: Options, build: BuildOptions, progress: Progress = lambda _: None
) -> Compiler:
    return partial(_answers, workspace, options, build, progress)


def _answers(
    workspace: Workspace, options: Options, build: BuildOptions, progress: Progress, questions: Sequence[Question]
) -> list[Proof]:
    answers = {} if build.prove_with_nvcc else _too_costly(questions)
    root = workspace.project if workspace.is_on_disk else None
    if pending := {number: each for number, each in enumerate(questions) if number not in answers}:
        try:
            with open_builds(root, options, build, progress) as builds:
                answers |= _PtxProver(builds, workspace, options, build, pending).answers()
            proved = {number: each for number, each in pending.items() if answers[number].verdict is Verdict.LOCAL}
            if proved and options.defines:  # the edit also holds in the builds that are not given these
                with open_builds(root, replace(options, defines=()), build, progress) as builds:
                    answers |= _PtxProver(builds, workspace, options, build, proved).objections()
        except NoCompilerError as error:
            reason = "its PTX would settle that, and there is no working nvcc"
            answers |= dict.fromkeys(pending, Proof(Verdict.UNPROVEN, reason, advice=error.cause))
    return [answers[number] for number in range(len(questions))]


def _too_costly(questions: Sequence[Question]) -> dict[int, Proof]:
    """One site with many units does not hold up the others, and no verdict depends on the order of the sites."""
    units = [_units(question) for question in questions]
    together = {unit for each in units if len(each) <= PROOF_UNITS for unit in each}
    counts = (len(each if len(each) > PROOF_UNITS else together) for each in units)
    advice = "--prove-with-nvcc builds them all"
    return {
        number: Proof(
            Verdict.UNPROVEN, f"the proof needs {count} units built, and past {PROOF_UNITS} none is started", (), advice
        )
        for number, count in enumerate(counts)
        if count > PROOF_UNITS
    }


def _units(question: Question) -> list[Path]:
    return sorted({unit.path.resolve() for kernel in question.kernels for unit in kernel.units})


class _PtxProver:
    def __init__(
        self,
        builds: Builds,
        workspace: Workspace,
        options: Options,
        build: BuildOptions,
        questions: dict[int, Question],
    ) -> None:
        self._builds = builds
        self._workspace = workspace
        self._tree = builds.tree(workspace.overlay)
        self._other_targets = () if options.guard is Guard.ARCH else OTHER_TARGETS
        self._variants = Variants(Tree(workspace, options), options.defines, may_set_standard=not build.std)
        self._questions = questions
        self._units = {number: _units(question) for number, question in questions.items()}
        self._askers: dict[Path, list[int]] = {}  # the questions that need each unit
        for number, units in self._units.items():
            for unit in units:
                self._askers.setdefault(unit, []).append(number)
        self._verdicts: dict[tuple[int, Path], list[_BuildVerdict]] = {}
        self._unprovable: set[int] = set()

    def answers(self) -> dict[int, Proof]:
        self._builds.each(self._prove_in, sorted(self._askers), lambda unit: f"proving in {self._name(unit).private}")
        return {number: self._answer(number) for number in self._questions}

    def objections(self) -> dict[int, Proof]:
        """From whichever configurations build with none of the user's macros."""
        builds, found = self._builds, {}
        for unit in sorted(self._askers):
            target = builds.main_target(unit)
            for built in builds.build_all(unit, target, self._tree).builds or [builds.build(unit, target, self._tree)]:
                emitted = Emitted(built.ptx, builds.real)
                for number in self._askers[unit]:
                    if fault := self._verdict(emitted, self._questions[number], unit).fault:
                        faces = fault.reason, disclosed(fault.reason)
                        reason = Discreet(*(f"without the macros that were given, {each}" for each in faces))
                        found[number] = Proof(Verdict.UNPROVEN, reason, fault.chains)
        return found

    def _prove_in(self, unit: Path) -> None:
        numbers = self._askers[unit]
        if self._unprovable.issuperset(numbers):
            return
        verdicts: dict[int, list[_BuildVerdict]] = {number: [] for number in numbers}
        for built in self._builds_of(unit):
            if isinstance(built, Built):
                emitted = Emitted(built.ptx, self._builds.real)
                for number in numbers:
                    verdicts[number].append(self._verdict(emitted, self._questions[number], unit))
                if all(any(verdict.is_remote for verdict in each) for each in verdicts.values()):
                    break  # no other build can change that
                continue
            reason = say("{} holds that kernel, and could not be built as the project builds it", self._name(unit))
            for number in numbers:
                verdicts[number].append(_BuildVerdict(fault=Proof(Verdict.UNPROVEN, reason, advice=built)))
            # No later unit can make these local. The alarm goes on, since one may still show a peer.
            self._unprovable.update(number for number in numbers if CLUSTER in self._questions[number].site.opcode)
        self._verdicts.update(((number, unit), each) for number, each in verdicts.items())

    def _builds_of(self, unit: Path) -> Iterator[Built | Discreet]:
        """Each configuration for each target under which the unit reads differently; or why one is missing."""
        # The guard covers all of sm_12x, whichever target is named. Code may well refuse the others.
        main = self._builds.main_target(unit)
        required = (main, *self._other_targets)
        known: list[Built] = []
        read: set[tuple[str, ...]] = set()

        def reading(target: str) -> tuple[str, ...]:
            return tuple(self._builds.preprocess(each.unit, target, self._tree).tokens for each in known)

        for target in dict.fromkeys((main, *TARGETS, *self._other_targets)):
            if known and reading(target) in read:
                continue
            coverage = self._builds.build_all(unit, target, self._tree)
            for built in coverage.builds:
                yield built
                yield from self._variants_of(built, coverage.builds)
            if coverage.gap and (target in required or coverage.builds or not _REFUSAL.search(coverage.gap.private)):
                yield coverage.gap
                return
            known = known or list(coverage.builds)
            if not coverage.gap:
                read.add(reading(target))

    def _variants_of(self, built: Built, siblings: Sequence[Built]) -> Iterator[Built | Discreet]:
        """One with an error is one that no build makes, unless an empty header of ours may be the cause."""
        builds, target = self._builds, built.target
        files = list(
            filter(None, map(self._workspace.load, builds.preprocess(built.unit, target, self._tree).own_files))
        )
        for name in self._variants.open_macros([each.unit.flags for each in siblings], files):
            yield say("a build may give {} another value; give it with -D", builds.tracked.quote(name, "a macro"))
        for flags in self._variants.of(built.unit.flags, files):
            unit = builds.completed(replace(built.unit, flags=flags), target, self._tree)
            ours, theirs = (builds.preprocess(each, target, self._tree).tokens for each in (built.unit, unit))
            if ours == theirs and replace(flags, macros=built.unit.flags.macros) == built.unit.flags:
                continue
            failure, ptx, log = builds.compile(unit, target, self._tree)
            if not failure or unit.stand_ins or not log.private:  # a build that ran out of time leaves no log
                yield failure or built._replace(unit=unit, ptx=ptx)

    def _verdict(self, emitted: Emitted, question: Question, unit: Path) -> _BuildVerdict:
        site, asked = question
        copy, places = next(iter(bulk_copies(site.opcode)), None), site.places or [site.span]
        own = [
            each for each in emitted.at(places) if copy is None or each.copy.destination_space == copy.destination_space
        ]
        if copy is None:
            lookalikes = []
        elif any(each.encloses(site.span) for each in places):
            lookalikes = emitted.lookalikes(places, own, copy, asked)
        else:  # an edit to a macro reaches every use that nvcc sees, and our preprocessor may have missed one
            lookalikes = emitted.into(copy.destination_space)
        # For the alarm it is enough that a peer's address reaches one of the cta copies.
        sure = [each for each in own if not each.is_cluster_form or emitted.is_surely_at(each, places)]
        fault = None
        if judgement := emitted.against(sure, site.kernels, asked):
            fault = Proof(judgement.verdict, objection(judgement, self._builds, unit), self._chains(emitted, judgement))
        elif emitted.module.has_stray_copy or emitted.against([*own, *lookalikes], site.kernels, asked):
            reason = say("the PTX of {} holds a copy that may be this one, and is not shown local", self._name(unit))
            fault = Proof(Verdict.UNPROVEN, reason)
        return _BuildVerdict(frozenset(filter(emitted.has, asked)), len(own), fault)

    def _answer(self, number: int) -> Proof:
        site, asked = self._questions[number]
        units = tuple(map(self._name, self._units[number]))
        verdicts = [each for unit in self._units[number] for each in self._verdicts.get((number, unit), ())]
        if faults := [each.fault for each in verdicts if each.fault]:
            return min(faults, key=lambda fault: fault.verdict is not Verdict.REMOTE)
        where = units[0] if len(units) == 1 else say("all {} units", len(units))
        if absent := [kernel for kernel in asked if not any(kernel in each.kernels for each in verdicts)]:
            why = f"no unit compiles `{absent[0].name}` for sm_12x, so there is no PTX to judge"
            return Proof(Verdict.UNPROVEN, why, advice="instantiate it in a .cu file, or give the -D that it needs")
        if any(each.copies for each in verdicts):
            reason = say("nvcc's PTX for {} shows both addresses to be the CTA's own", where)
            return Proof(Verdict.LOCAL, reason, units=units)
        if site.dependency and all(self._was_built(kernel, number) for kernel in site.kernels):
            return Proof(
                Verdict.UNAFFECTED, say("this project does not use it: it is not in the PTX of {}", where), units=units
            )
        advice = "give the -D under which a kernel makes this copy"
        return Proof(Verdict.UNPROVEN, say("the copy is not in nvcc's PTX for {}", where), advice=advice)

    def _was_built(self, kernel: Kernel, number: int) -> bool:
        """A solo kernel is not asked about, so its units may be others than those that were built."""
        return bool(kernel.units) and all(unit.path.resolve() in self._units[number] for unit in kernel.units)

    def _chains(self, emitted: Emitted, judgement: Judgement) -> tuple[Chain, ...]:
        """Each step stands at its innermost line in the repository. Its note holds no name: that may be private."""
        chains = []
        for chain in judgement.chains:
            opcodes: dict[Span, list[str]] = {}
            for step in chain.steps:
                if span := next(filter(None, map(self._span, emitted.lines(step.frames))), None):
                    opcode = next(word for word in step.note.split() if word[0] != "@")
                    opcodes.setdefault(span, []).append(opcode.partition(".")[0])
            steps = (Step(span, f"in the PTX: {', '.join(dict.fromkeys(names))}") for span, names in opcodes.items())
            chains.append(Chain(chain.operand, tuple(steps)))
        return tuple(chain for chain in chains if chain.steps)

    def _span(self, line: Line) -> Span | None:
        is_inside = not self._workspace.is_on_disk or line.path.is_relative_to(self._workspace.project)
        return line.span(self._workspace.load(line.path)) if is_inside else None

    def _name(self, path: Path) -> Discreet:
        return self._builds.tracked.path(path)


def objection(judgement: Judgement, builds: Builds, unit: Path) -> Discreet:
    """A judgement that is not local, as a clause."""
    kernel = builds.tracked.quote(family(judgement.root.name), "a kernel")
    gist = "a peer's address reaches it" if judgement.verdict is Verdict.REMOTE else "an address is not shown local"
    why = Discreet(gist, judgement.reason)
    return say("in the PTX of `{}` in {}, {}", kernel, builds.tracked.path(unit), why)
