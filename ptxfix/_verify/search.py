"""Choose what to build: few real units that between them emit every copy, and probes for the rest."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

from ptxfix._build.builds import Builds
from ptxfix._build.options import BuildOptions
from ptxfix._cuda.includes import Includes
from ptxfix._discreet import Discreet, say
from ptxfix._limits import FRUITLESS_UNITS, PROOF_UNITS, TRIED_UNITS
from ptxfix._model import Options, Verdict
from ptxfix._source import Source
from ptxfix._verify.change import Changeset, Subject
from ptxfix._verify.excerpt import caller_spells, excerpt
from ptxfix._verify.probes import plain_forms, probe
from ptxfix._verify.revision import Side
from ptxfix._verify.trial import Trial, TrialBuilder, is_ptx
from ptxfix._workspace import Workspace

Includers = Callable[[Path], Sequence[Source]]  # the units that may read a file

_USUAL_TARGETS = ("sm_120", "sm_120a")


def includers_in(opened: Callable[[], Workspace], options: Options) -> Includers:
    """Most sites come with their units, so the tree is read only when one does not."""

    @cache
    def graph() -> tuple[Workspace, Includes]:
        workspace = opened()
        return workspace, Includes(workspace)

    def includers(path: Path) -> list[Source]:
        workspace, includes = graph()
        source = workspace.load(path)
        units = includes.units(source) if source else []
        in_cuda = (unit for unit in units if unit.path.suffix.lower() == ".cu" or unit in workspace.units)
        return [unit for unit in in_cuda if workspace.dependency(unit) is None]

    return includers


class UnitSearch:
    def __init__(
        self, builds: Builds, build: BuildOptions, change: Changeset, subjects: Sequence[Subject], includers: Includers
    ) -> None:
        self.builds = builds
        self.change = change
        self.subjects = subjects
        self.options = build
        self._includers = includers
        self._builder = TrialBuilder(builds, change)
        self._callers: dict[Subject, set[Path]] = {}  # the units that name the copy's function
        self.units = {subject: self._ranked(subject) for subject in subjects}
        self._by_file: dict[Path, list[Trial]] = {}  # empty for a unit that the change does not alter
        self._probes: dict[Subject, list[Trial]] = {}

    @property
    def trials(self) -> list[Trial]:
        probes = (self._probes.get(subject, []) for subject in self.subjects)
        return list(dict.fromkeys(trial for trials in (*self._by_file.values(), *probes) for trial in trials))

    @property
    def is_complete(self) -> bool:
        """Whether every unit that may reach a subject was built."""

        def is_built(unit: Path) -> bool:
            trials = self._by_file.get(unit)
            return trials == [] or any(not trial.after.failure for trial in trials or ())

        is_known = all(kernel.units for each in self.subjects for kernel in each.site.kernels if not each.is_made)
        is_chosen = bool(self.options.units)
        return is_known and not is_chosen and all(units and all(map(is_built, units)) for units in self.units.values())

    def run(self) -> None:
        if self.options.all_units or self.options.units:
            every = {unit for units in self.units.values() for unit in units}
            self._build_files({unit: [each for each in self.subjects if unit in self.units[each]] for unit in every})
        self._build_files(self._few_includers())
        self._cover()
        self._build_files(dict.fromkeys(self._units_of_other_changes(), ()))
        left = [each for each in self.subjects if not each.fault and not self._is_settled(each)]
        # A statement that is cut out does not show that its edit fits where it stands. The file alone does.
        unbuilt = [each for each in left if all(trial.after.failure for trial in self.trials_of(each))]
        self._build_files({each.revision.old.path: () for each in unbuilt}, is_probe=True)
        by_file: dict[Source, list[Subject]] = {}
        for each in left:
            if not self._is_settled(each) and not is_ptx(each.revision.old.path):
                by_file.setdefault(each.revision.old, []).append(each)
        self.builds.each(
            self._probe, by_file.values(), lambda some: f"verifying statements of {some[0].site.span.path}"
        )
        self.builds.each(self._builder.compare, self.shown)

    @property
    def shown(self) -> list[Trial]:
        """The trials that the evidence is about."""
        all_count = self.options.all_units or self.options.units or not self.subjects
        built = [trial for trial in self.trials if not trial.after.failure]
        shown = [each for each in built if (all_count and not each.is_probe) or any(map(each.shows, self.subjects))]
        last = {trial.name: trial for trial in shown}
        return [trial for trial in shown if trial is last[trial.name] or self._adds_to(last[trial.name], trial)]

    def _adds_to(self, other: Trial, trial: Trial) -> bool:
        """Both are of one unit, whose kernels would count twice if the second target showed nothing new."""
        has_more_copies = any(trial.shows(each) and not other.shows(each) for each in self.subjects)
        return has_more_copies or not trial.after.affected <= other.after.affected

    def trials_of(self, subject: Subject) -> list[Trial]:
        """Those that may hold the copy: its units, its file, its own probes, and any other that does."""
        files = (*self.units[subject], subject.revision.old.path)
        own = [*(trial for file in files for trial in self._by_file.get(file, ())), *self._probes.get(subject, ())]
        return [trial for trial in self.trials if trial in own or (not trial.is_probe and trial.shows(subject))]

    def is_unaltered(self, subject: Subject) -> bool:
        """Whether it has units, and the compiler reads each as before."""
        return bool(self.units[subject]) and all(self._by_file.get(unit) == [] for unit in self.units[subject])

    def _ranked(self, subject: Subject) -> list[Path]:
        """The units that may emit the copy, the likeliest first and of those the smallest."""
        path, kernels = subject.revision.old.path, subject.site.kernels
        if subject.is_made or is_ptx(path):
            return [path]
        if self.options.units:
            return list(self.options.units)
        units = {unit for kernel in kernels for unit in kernel.units}
        if not kernels or not all(kernel.units for kernel in kernels):
            units.update(self._includers(path))
        defining = {kernel.span.source.path for kernel in kernels}
        kernel_names = {kernel.name.rpartition("::")[2].encode() for kernel in kernels}
        call = re.compile(rb"\b%b\b" % re.escape(name := caller_spells(subject.site)))
        callers = self._callers[subject] = {unit.path for unit in units if name and call.search(unit.text)}

        def rank(unit: Source) -> tuple[bool, bool, bool, int, Path]:
            has_kernel = unit.path in defining or any(each in unit.text for each in kernel_names)
            return unit.path != path, unit.path not in callers, not has_kernel, unit.size, unit.path

        return [unit.path for unit in sorted(units, key=rank)]

    def _few_includers(self) -> dict[Path, list[Subject]]:
        """All the units of a proved copy, where they are few. The PTX then checks all that the source said."""
        wanted: dict[Path, list[Subject]] = {}
        for subject in () if self.options.units else self.subjects:
            path, site, likely = subject.revision.old.path, subject.site, self.units[subject]
            if site.verdict is Verdict.LOCAL and not (subject.fault or subject.is_made or is_ptx(path)):
                others = [each.path for each in self._includers(path) if each.path not in likely]
                if len(likely) + len(others) <= PROOF_UNITS:
                    self.units[subject] = likely + others
                    for unit in filter(self._is_cuda, self.units[subject]):
                        wanted.setdefault(unit, []).extend([subject] * (unit in likely))
        return wanted

    def _cover(self) -> None:
        while True:
            wanted: dict[Path, list[Subject]] = {}
            for subject in self.subjects:
                if not subject.fault and not self._is_settled(subject) and (unit := self._next_unit(subject)):
                    wanted.setdefault(unit, []).append(subject)
            if not wanted:
                return
            # The units that most copies want come first, since they may cover the others too.
            self._build_files(dict(sorted(wanted.items(), key=lambda pair: -len(pair[1]))[: self.builds.width]))

    def _next_unit(self, subject: Subject) -> Path | None:
        # Few projects build a C++ file as CUDA, and one that includes torch takes minutes.
        units = list(filter(self._is_cuda, self.units[subject])) or self.units[subject]
        is_unproved = subject.site.has_unproved_edit
        if is_unproved and len(units) > PROOF_UNITS and not self.options.require_unit:
            # A library's copy, which all of its tests may reach. Each takes minutes, and few of them emit it.
            units = [unit for unit in units if unit in self._callers.get(subject, ())]
        tried = [self._by_file[unit] for unit in units if unit in self._by_file]
        failed = [trials[-1].after.failure for trials in tried if trials and all(each.after.failure for each in trials)]
        is_stuck = max(Counter(failed).values(), default=0) > 1
        if is_stuck or len(tried) >= TRIED_UNITS or sum(map(bool, tried)) - len(failed) >= FRUITLESS_UNITS:
            return None
        return next((unit for unit in units if unit not in self._by_file), None)

    def _is_cuda(self, unit: Path) -> bool:
        is_known = unit.suffix.lower() == ".cu" or unit in self.builds.listed
        return is_known or any(each.path == unit for each in self._includers(unit))

    def _units_of_other_changes(self) -> Iterable[Path]:
        """A changed file with no copy in it still has to build, and may give a copy other callers."""
        spelling = {subject.site.span.source.path for subject in self.subjects}
        for path in {each.old.path for each in self.change.real} - spelling:
            units = [unit.path for unit in sorted(self._includers(path), key=lambda unit: (unit.size, unit.path))]
            if self.options.all_units or len(units) <= PROOF_UNITS:
                yield from units
            elif self._by_file.keys().isdisjoint(units):
                yield from units[:1]

    def _is_settled(self, subject: Subject) -> bool:
        return any(trial.breaks or trial.shows(subject) for trial in self.trials_of(subject))

    def _build_files(self, wanted: Mapping[Path, Sequence[Subject]], *, is_probe: bool = False) -> None:
        def build(path: Path) -> list[Trial]:
            made = self.change.made.get(path)
            name = Discreet(made.old.name) if made else self.builds.tracked.path(path)
            if not is_ptx(path):
                return self._attempt(say("{} alone", name) if is_probe else name, path, wanted[path], None, is_probe)
            revision = wanted[path][0].revision
            return self._attempt(name, path, wanted[path], {side: revision.on(side).text for side in Side}, bool(made))

        paths = sorted(path for path in wanted if path not in self._by_file)
        trials = self.builds.each(build, paths, lambda path: f"verifying in {self.builds.tracked.path(path).private}")
        self._by_file.update(zip(paths, trials, strict=True))

    def _probe(self, subjects: Sequence[Subject]) -> None:
        """These are of one file. They share a probe if it shows them all, since the headers take most of the time."""
        path = subjects[0].revision.old.path
        name, forms = self.builds.tracked.path(path), list(map(self._forms, subjects))
        if len(subjects) > 1:
            texts = probe([each[0] for each in forms])
            trials = self._attempt(say("{} statements of {}", len(subjects), name), path, subjects, texts, True)
            if all(any(trial.shows(each) and not trial.breaks for trial in trials) for each in subjects):
                self._probes.update(dict.fromkeys(subjects, trials))
                return
        for subject, of_subject in zip(subjects, forms, strict=True):
            trials = self._probes[subject] = []
            for form in of_subject:
                if not any(trial.shows(subject) or trial.breaks for trial in trials):
                    title = say("the statement at {}:{}", name, subject.site.span.line)
                    trials += self._attempt(title, path, [subject], probe([form]), True)

    def _forms(self, subject: Subject) -> list[dict[Side, bytes]]:
        statement = subject.places[0]
        revisions = {each.old.path: each for each in (subject.revision, self.change.revision(statement.source))}
        return plain_forms(excerpt(statement, list(revisions.values())), self.builds.place)

    def _attempt(
        self, name: Discreet, path: Path, wanted: Sequence[Subject], texts: Mapping[Side, bytes] | None, is_probe: bool
    ) -> list[Trial]:
        """Build it for one target after another, until the wanted copies are emitted."""
        trials: list[Trial] = []
        read = set()
        for target in self.builds.targets(path):
            if trials and target not in _USUAL_TARGETS:
                break
            reading = self._builder.reading(path, target, texts)
            if reading is None or reading in read:
                continue
            trials.append(trial := self._builder.trial(name, path, target, texts, is_probe))
            if not trial.after.failure or not trial.after.emitted.module.routines:  # else only ptxas refused it
                read.add(reading)
            is_done = not trial.after.failure and all(any(each.shows(one) for each in trials) for one in wanted)
            if trial.breaks or is_done:
                break
        return trials
