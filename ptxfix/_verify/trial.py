"""One unit, built before and after the change."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from ptxfix._binary.cubin import read_cubin
from ptxfix._binary.elf import PROGBITS, Elf
from ptxfix._build.builds import Builds
from ptxfix._build.flags import Flags
from ptxfix._build.options import OTHER_TARGETS
from ptxfix._build.unit import Unit
from ptxfix._discreet import Discreet, say, withheld
from ptxfix._proof.emitted import Emitted, Instance
from ptxfix._ptx.instructions import instructions
from ptxfix._verify.change import Changeset, Subject
from ptxfix._verify.evidence import Sameness
from ptxfix._verify.revision import Side

_NOT_ON_TARGET = re.compile(r", line (\d+); error +:[^\n]*(?:not supported on|requires \.target)")
_ERROR_TEXT = re.compile(r"\berror\b[^:\n]*: *(.*)")
_ERROR_LINE = re.compile(r", line (\d+); error")


@dataclass(frozen=True, eq=False)
class Binary:
    """One side of a trial."""

    failure: Discreet
    emitted: Emitted  # there as soon as there is PTX
    cubin: bytes = b""
    log: str = ""  # the compiler's own text
    omitted: tuple[str, ...] = ()  # instructions that the target lacks, and that were taken out to get a cubin

    @cached_property
    def syscalls(self) -> Mapping[str, tuple[str, ...]]:
        """Those of each kernel."""
        return {} if self.failure else read_cubin(self.cubin).syscalls

    @property
    def affected(self) -> set[str]:
        return {kernel for kernel, syscalls in self.syscalls.items() if syscalls}

    @property
    def errors(self) -> set[str]:
        """Without their numbers, since an edit moves lines."""
        return {re.sub(r"\d+", "N", each) for each in _ERROR_TEXT.findall(self.log)}

    @property
    def rejected(self) -> set[Instance]:
        """The copies that ptxas complained about."""
        lines = set(map(int, _ERROR_LINE.findall(self.log))) if self.failure else set()
        return {each for each in self.emitted.instances if lines and self.emitted.line_of(each.found) in lines}


@dataclass(frozen=True, eq=False)
class Trial:
    name: Discreet
    units: Mapping[Side, Unit]
    target: str
    is_probe: bool
    before: Binary
    after: Binary
    others: dict[str, Sameness] = field(default_factory=dict)
    others_after: dict[str, Binary] = field(default_factory=dict)  # for the other targets whose source changed

    @property
    def breaks(self) -> Discreet:
        """Why the unit no longer builds, if the change keeps it from building."""
        old, new = self.before.errors, self.after.errors
        if self.before.failure:
            is_worse = old and old < new
            return say("it had errors, and has one more{}", withheld(f": {min(new - old)}")) if is_worse else Discreet()
        if self.after.failure:
            return self.after.failure
        if lacking := sorted({*self.after.omitted} - {*self.before.omitted}):
            return Discreet(f"{self.target} lacks {', '.join(lacking)}")
        failed = ((target, each.failure) for target, each in sorted(self.others_after.items()) if each.failure)
        return next((say("for {}, {}", Discreet(target), failure) for target, failure in failed), Discreet())

    def instances(self, subject: Subject) -> list[Instance]:
        return self.after.emitted.at(subject.places)

    def shows(self, subject: Subject) -> bool:
        return not self.after.failure and bool(self.instances(subject))


class TrialBuilder:
    def __init__(self, builds: Builds, change: Changeset) -> None:
        self._builds = builds
        self._change = change
        self._trees = {side: builds.tree(change.overlay(side)) for side in Side}

    def reading(self, path: Path, target: str, texts: Mapping[Side, bytes] | None) -> str | None:
        """A digest of what the compiler reads after the change; None if the change does not alter that."""
        if is_ptx(path):
            return target
        side = self._known_side(path)
        likeliest = self._builds.likeliest(path, target, self._trees[side], texts[side] if texts else None)
        units = self._both(likeliest, target, texts)
        old, new = (self._builds.preprocess(units[side], target, self._trees[side]) for side in Side)
        return None if old.tokens == new.tokens and not new.failure else new.tokens

    def trial(
        self, name: Discreet, path: Path, target: str, texts: Mapping[Side, bytes] | None, is_probe: bool
    ) -> Trial:
        """`texts` stand for the file. Both sides are built with the flags that suit the old code."""
        builds, side = self._builds, self._known_side(path)
        if texts and is_ptx(path):
            units = {side: Unit(path, texts[side], Flags(), is_ptx=True) for side in Side}
            before, after = (assembled(builds, units[side], texts[side].decode("latin-1"), target) for side in Side)
            return Trial(name, units, target, is_probe, before, after)
        built = builds.build(path, target, self._trees[side], texts[side] if texts else None)
        units = self._both(built.unit, target, texts)
        before, after = builds.each(lambda side: self._binary(units[side], side, target), Side)
        if built.failure and side is Side.BEFORE:  # this one names the cure
            before = replace(before, failure=built.failure)
        return Trial(name, units, target, is_probe, before, after)

    def compare(self, trial: Trial) -> None:
        """Add what became of the other targets."""
        if not trial.units[Side.AFTER].is_ptx:
            self._builds.each(lambda target: self._compare(trial, target), OTHER_TARGETS)

    def _compare(self, trial: Trial, target: str) -> None:
        builds = self._builds
        old_unit = builds.completed(trial.units[Side.BEFORE], target, self._trees[Side.BEFORE])
        units = self._both(old_unit, target, {side: unit.text for side, unit in trial.units.items()})
        old, new = (builds.preprocess(units[side], target, self._trees[side]) for side in Side)
        if old.tokens == new.tokens:
            trial.others[target] = Sameness.UNKNOWN if old.failure else Sameness.SOURCE
            return
        before, after = (self._binary(units[side], side, target, for_comparison=True) for side in Side)
        if before.failure:
            trial.others[target] = Sameness.UNKNOWN
            return
        is_same = not after.failure and _code(before.cubin) == _code(after.cubin)
        trial.others[target] = Sameness.CODE if is_same else Sameness.DIFFERENT
        ptx = builds.compile(units[Side.AFTER], target, self._trees[Side.AFTER]).content
        trial.others_after[target] = Binary(after.failure, Emitted(ptx, builds.real))

    def _known_side(self, path: Path) -> Side:
        is_new = any(each.old.path == path and each.absent is Side.BEFORE for each in self._change.real)
        return Side.AFTER if is_new else Side.BEFORE

    def _both(self, unit: Unit, target: str, texts: Mapping[Side, bytes] | None) -> dict[Side, Unit]:
        """A header that only the change asks for gets no stand-in, which would hide the change's fault."""
        old, new = (replace(unit, text=texts[side]) if texts else unit for side in Side)
        if self._known_side(unit.path) is Side.AFTER and not texts:
            old = replace(old, text=b"")
        return {
            Side.BEFORE: old,
            Side.AFTER: self._builds.completed(new, target, self._trees[Side.AFTER], stand_ins=False),
        }

    def _binary(self, unit: Unit, side: Side, target: str, *, for_comparison: bool = False) -> Binary:
        ptx = self._builds.compile(unit, target, self._trees[side], for_comparison=for_comparison)
        if ptx.failure:
            return Binary(ptx.failure, Emitted("", self._builds.real), log=ptx.log.private)
        return assembled(self._builds, unit, ptx.content, target, ptx.log.private)


def is_ptx(path: Path) -> bool:
    return path.suffix.lower() == ".ptx"


def assembled(builds: Builds, unit: Unit, ptx: str, target: str, log: str = "") -> Binary:
    cubin = builds.assemble(unit, ptx, target)
    rest, omitted = _without(ptx, set(map(int, _NOT_ON_TARGET.findall(cubin.log.private))))
    if omitted:
        cubin = builds.assemble(unit, rest, target)
    emitted = Emitted(ptx, builds.real, unit.path if unit.is_ptx else None)
    return Binary(cubin.failure, emitted, cubin.content.encode("latin-1"), log + cubin.log.private, omitted)


def _without(ptx: str, lines: set[int]) -> tuple[str, tuple[str, ...]]:
    """The PTX less the instructions on these lines, such as Hopper's `wgmma`, and their names. Copies stay."""
    pieces, names, done, line = [], set(), 0, 1
    for instruction in instructions(ptx) if lines else ():
        text = ptx[instruction.start : instruction.end]
        pieces.append(ptx[done : instruction.start])
        line += pieces[-1].count("\n")
        if instruction.name != "cp" and not lines.isdisjoint(range(line, line + text.count("\n") + 1)):
            names.add(instruction.name)
            pieces.append("membar.cta" + "\n" * text.count("\n"))
        else:
            pieces.append(text)
        done, line = instruction.end, line + text.count("\n")
    return "".join([*pieces, ptx[done:]]), tuple(sorted(names))


def _code(cubin: bytes) -> list[bytes]:
    """Without names, which may hash a path. The rest of a cubin differs between the two forms on sm_100a."""
    elf = Elf(memoryview(cubin))
    return sorted(bytes(elf.content(each)) for each in elf.sections(PROGBITS) if elf.name(each).startswith(".text."))
