"""Compile a project's units: the one door to nvcc for the proof and for verification."""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from itertools import count
from os import fsencode
from pathlib import Path
from typing import NamedTuple

from ptxfix._build.compiler import ERROR, CachedNvcc, Output, Preprocessed
from ptxfix._build.cures import Cures
from ptxfix._build.headers import with_headers
from ptxfix._build.nvcc import Nvcc, find_nvcc
from ptxfix._build.options import BuildOptions, Progress
from ptxfix._build.processes import Item, Processes, Result, unwinding_on_termination
from ptxfix._build.project import Configuration, Project
from ptxfix._build.tree import SAFE_ARGUMENT, Places, ScratchTree
from ptxfix._build.unit import Unit
from ptxfix._discreet import Discreet, disclosed, joined, say
from ptxfix._errors import PtxfixError
from ptxfix._git.tracked import Tracked
from ptxfix._library import library_of
from ptxfix._limits import FAILED_CONFIGURATIONS
from ptxfix._model import TARGETS, Options
from ptxfix._temporary import temporary_folder

_TRIED_TARGETS = ("sm_120", "sm_120a", "sm_121a", "sm_120f")  # after the one that the build names


class Built(NamedTuple):
    unit: Unit
    target: str
    ptx: str  # with line information
    failure: Discreet  # empty after a success
    log: Discreet


class Coverage(NamedTuple):
    builds: tuple[Built, ...]
    gap: Discreet  # why they prove nothing about the unit; empty if they are all that its build can make of it


class _Attempt(NamedTuple):
    configuration: Configuration
    unit: Unit
    source: Preprocessed
    doubt: Discreet  # why the configurations may not be all


class Builds:
    """A tree of None is the unchanged one. `text` is compiled in place of the file, with the flags of that file."""

    def __init__(self, nvcc: Nvcc, places: Places, options: Options, build: BuildOptions, progress: Progress) -> None:
        self.nvcc, self.root, self.tracked = nvcc, places.root, Tracked(places.root)
        self.place, self.real = places.place, places.real
        self._places, self._arch, self._progress = places, build.arch, progress
        self._given_folders = [folder.resolve() for folder in options.include_dirs]
        self._processes = Processes(build.timeout, build.jobs)
        self.width = self._processes.width
        self._project = project = Project(places, self.tracked, options, build)
        self.forbids_warnings = project.forbids_warnings
        self.warnings, self.older_ptx, self.listed = project.warnings, project.older_ptx, set(project.database)
        self._compiler = CachedNvcc(nvcc, places, self._processes, self.tracked)
        self.preprocess, self.compile = self._compiler.preprocess, self._compiler.compile
        self._cures = Cures(nvcc, places, self.tracked)
        self._unchanged = ScratchTree(places, {}, ())
        self._started = time.monotonic()
        self._words_in = cache(lambda file: _words(file.read_bytes()))
        self._compiler.check(self._unchanged)
        self._compiler.cache.trim()

    def tree(self, overlay: Mapping[Path, bytes | None] | None = None) -> ScratchTree:
        """The files with these replaced, added or (for None) removed."""
        return ScratchTree(self._places, overlay, self._given_folders) if overlay else self._unchanged

    def targets(self, path: Path) -> list[str]:
        own = [code for code in self._project.targets(path) if code in TARGETS]
        return [self._arch] if self._arch else list(dict.fromkeys([*own[:1], *_TRIED_TARGETS]))

    def main_target(self, path: Path) -> str:
        """The one that the user or the build names. A plain one gets an `a`, or libraries compile their copies out."""
        first = self.targets(path)[0]
        return self._arch or (f"{first}a" if first[-1].isdigit() else first)

    def likeliest(self, path: Path, target: str, tree: ScratchTree, text: bytes | None) -> Unit:
        """The unit in the likeliest configuration that gets through the preprocessor, or else in the likeliest."""
        failed = []
        for attempt in self._attempts(path, target, tree, text):
            if not attempt.source.failure:
                return attempt.unit
            failed.append(attempt.unit)
        return failed[0]

    def build(self, path: Path, target: str, tree: ScratchTree | None = None, text: bytes | None = None) -> Built:
        """The likeliest configuration that compiles, or else the best attempt, with its cure."""
        tree = tree or self._unchanged
        failed: list[Built] = []
        for attempt in self._attempts(path, target, tree, text):
            built = self._built(attempt, target, tree)
            if not built.failure:
                return built
            failed.append(built)
            errors = [each.failure for each in failed if not _is_refused(each)]
            is_the_same = len(set(errors)) < len(errors) or (errors and not built.unit.is_whole)
            if is_the_same or len(errors) >= FAILED_CONFIGURATIONS:
                break
        return self._with_cure(min(failed, key=_badness), tree)

    def build_all(self, path: Path, target: str, tree: ScratchTree | None = None) -> Coverage:
        """Every configuration that the build is known to use, and those that come to the same only once."""
        tree = tree or self._unchanged
        attempts: dict[object, _Attempt] = {}
        for attempt in self._attempts(path, target, tree, None):
            if attempt.doubt:
                return Coverage((), say("{}: {}", self.tracked.path(path), attempt.doubt))
            attempts.setdefault((attempt.source.tokens or len(attempts), *attempt.unit.flags.switches), attempt)
        builds = self.each(lambda attempt: self._built(attempt, target, tree), attempts.values())
        pairs = [pair for pair in zip(attempts.values(), builds, strict=True) if not _is_impossible(*pair)]
        gaps = (self._gap(built, tree) for built in [built for _, built in pairs] or [min(builds, key=_badness)])
        return Coverage(tuple(built for built in builds if not built.failure), next(filter(None, gaps), Discreet()))

    def completed(self, unit: Unit, target: str, tree: ScratchTree, *, stand_ins: bool = True) -> Unit:
        """With the further headers that another target or tree asks for."""
        read = partial(self.preprocess, target=target, tree=tree)
        return with_headers(unit, read, tree, self._project.folders(unit.path), stand_ins=stand_ins)

    def assemble(self, unit: Unit, ptx: str, target: str) -> Output:
        return self._compiler.assemble(unit, ptx, target, self._unchanged)

    def each(
        self, work: Callable[[Item], Result], items: Iterable[Item], label: Callable[[Item], str] | None = None
    ) -> list[Result]:
        """`map`, in threads. With a label, each item is announced as it starts."""
        items, numbers = list(items), count(1)

        def announced(item: Item) -> Result:
            if label:
                minutes, seconds = divmod(int(time.monotonic() - self._started), 60)
                self._progress(f"{disclosed(label(item))} ({next(numbers)} of {len(items)}, {minutes}:{seconds:02})")
            return work(item)

        return self._processes.each(announced, items)

    def _attempts(self, path: Path, target: str, tree: ScratchTree, text: bytes | None) -> Iterator[_Attempt]:
        """What one configuration reads may name macros that make more configurations, so they are found as we go."""
        unit = Unit(path, fsencode(f'#include "{self.place(path)}"\n') if text is None else text)
        words = _words(text or b"")
        done: list[Configuration] = []
        known = self._project.configurations(path, words).known
        while configuration := next((new for new in known if all(new.flags != old.flags for old in done)), None):
            done.append(configuration)
            flags = replace(configuration.flags, std=configuration.standards[0])
            unit = self.completed(replace(unit, flags=flags), target, tree)
            source = self.preprocess(unit, target, tree)
            words |= _words(fsencode(" ".join((each or "").partition("=")[2] for each in flags.macros.values())))
            for file in source.own_files:
                words |= self._words_in(tree.twin(file))
            known, doubt = self._project.configurations(path, words)
            yield _Attempt(configuration, unit, source, doubt)

    def _built(self, attempt: _Attempt, target: str, tree: ScratchTree) -> Built:
        failed = []
        for std in attempt.configuration.standards:
            unit = self.completed(replace(attempt.unit, flags=replace(attempt.unit.flags, std=std)), target, tree)
            failure, ptx, log = self.compile(unit, target, tree)
            failed.append(Built(unit, target, ptx, failure, log))
            if not failure or not log.private:  # a build that ran out of time leaves no log
                return failed[-1]
        return min(failed, key=_badness)

    def _with_cure(self, built: Built, tree: ScratchTree) -> Built:
        unit = built.unit
        missing = [*unit.stand_ins, *filter(None, [self.preprocess(unit, built.target, tree).missing])]
        cure = self._cures.for_failure(built.failure.private, missing, is_listed=unit.path in self.listed)
        return built._replace(failure=joined("; ", [built.failure, cure]))

    def _gap(self, built: Built, tree: ScratchTree) -> Discreet:
        unit, name = built.unit, self.tracked.path(built.unit.path)
        if built.failure:
            return say("{} does not build: {}", name, self._with_cure(built, tree).failure)
        if lacked := [header for header in unit.stand_ins if not library_of().is_host_only(header)]:
            return say("{} builds only with empty headers: {}", name, self._cures.for_missing(lacked))
        if header := self._rival_header(built, tree):
            return say("{} may read {} in place of another; give the right folder with -I", name, header)
        return Discreet()

    def _rival_header(self, built: Built, tree: ScratchTree) -> Discreet | None:
        """The order of the folders that we inferred is a guess, so it must make no difference."""
        unit, is_listed = built.unit, built.unit.path in self.listed
        named = [] if is_listed else self._project.folders(unit.path)
        guessed = [*(each for each in named if each.is_relative_to(self.root)), *unit.found, *unit.passed_over]
        sure = [each for each in unit.flags.include_dirs if each in self._given_folders or each not in guessed]
        folders = list(dict.fromkeys([*sure, *(each for each in reversed(guessed) if each.is_dir())]))
        other = replace(unit, flags=replace(unit.flags, include_dirs=folders), found=())
        if folders == unit.include_dirs:
            return None
        ours, theirs = (self.preprocess(each, built.target, tree) for each in (unit, other))
        rivals = [file for file in theirs.own_files if file not in ours.own_files and ours.tokens != theirs.tokens]
        return self.tracked.path(rivals[0]) if rivals else None


@contextmanager
def open_builds(
    root: Path | None, options: Options, build: BuildOptions, progress: Progress = lambda _: None
) -> Iterator[Builds]:
    """However the block ends, no scratch folder and no compiler outlives it. With no root, files come as an overlay."""
    nvcc = find_nvcc(build.nvcc)
    with unwinding_on_termination(), temporary_folder() as base:
        if not SAFE_ARGUMENT.fullmatch(str(base)):
            raise PtxfixError(f"nvcc cannot work in {base.parent}; set TMPDIR to a folder with a plainer name")
        (base / "root").mkdir()
        yield Builds(nvcc, Places(base, (root or base / "root").resolve()), options, build, progress)


def _words(code: bytes) -> set[str]:
    return set(re.findall(r"\w+", code.decode("latin-1")))


def _is_refused(built: Built) -> bool:
    """Whether the code itself turns these flags down."""
    return "#error" in built.failure.private


def _badness(built: Built) -> tuple[bool, int]:
    return _is_refused(built), len(ERROR.findall(built.log.private))


def _is_impossible(attempt: _Attempt, built: Built) -> bool:
    """Whether a combination of ours fails in a way that shows that no build uses it."""
    configuration, error = attempt.configuration, built.failure.private
    if not error or not built.unit.is_whole or attempt.source.missing or not built.log.private:
        return False
    lacks_a_macro = any(f'"{name}" is undefined' in error for name in configuration.left_out)
    is_overridden = configuration.is_overridden and not built.unit.stand_ins  # an empty header may cause any error
    return not configuration.is_listed and (_is_refused(built) or lacks_a_macro or is_overridden)
