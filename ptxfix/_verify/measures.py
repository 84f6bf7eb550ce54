"""What a trial's cubins and logs say: kernels, syscalls, registers, stack and warnings."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ptxfix._binary.names import family
from ptxfix._build.builds import Builds
from ptxfix._build.options import OTHER_TARGETS
from ptxfix._discreet import withheld
from ptxfix._verify.evidence import Count, Family, UnitResult
from ptxfix._verify.revision import Side
from ptxfix._verify.trial import Binary, Trial

_ENTRY = re.compile(r"Compiling entry function '([^']+)'.*?Used (\d+) registers([^\n]*)", re.DOTALL)
_STACK = re.compile(r"(\d+) bytes (?:cumulative stack size|stack frame)")
_DROPPED_SETMAXNREG = re.compile(r"^.*(?:C7506|'setmaxnreg' ignored)", re.MULTILINE)
_WARNING = re.compile(r"^.*?\b(warning(?: #[\w-]+)? *:.*)$", re.MULTILINE)
_PATH_HASH = re.compile(r"_(?:GLOBAL__N_|INTERNAL)_\w+")


class _Footprint(NamedTuple):
    """Of one kernel."""

    family: str
    syscalls: tuple[str, ...]
    registers: int
    stack: int


def measured(trial: Trial, builds: Builds) -> UnitResult:
    before, after, unit = trial.before, trial.after, trial.units[Side.AFTER]

    def change(old: int, new: int) -> Count:
        return Count(None if before.failure else old, new)

    families = []
    sides = [list(_footprints(binary)) for binary in (before, after)]
    for name, syscall in sorted({(each.family, call) for side in sides for each in side for call in each.syscalls}):
        members = [[each for each in side if each.family == name] for side in sides]
        families.append(
            Family(
                builds.tracked.quote(name, "a kernel"),
                syscall,
                kernels=change(*(sum(syscall in each.syscalls for each in side) for side in members)),
                registers=change(*(max((each.registers for each in side), default=0) for side in members)),
                stack=change(*(max((each.stack for each in side), default=0) for side in members)),
            )
        )
    new_warnings = tuple(withheld(text, "a warning") for text in new_warnings_of(trial))
    return UnitResult(
        trial.name,
        trial.is_probe,
        trial.target,
        unit.shown_flags(builds.tracked),
        tuple(builds.tracked.quote(name, "a header") for name in unit.stand_ins),
        kernels=len(after.syscalls),
        affected=change(len(before.affected), len(after.affected)),
        dropped_setmaxnreg=change(*(len(_DROPPED_SETMAXNREG.findall(binary.log)) for binary in (before, after))),
        families=tuple(families),
        other_targets=tuple((target, trial.others[target]) for target in OTHER_TARGETS if target in trial.others),
        new_warnings=new_warnings if before.emitted.module.routines else None,
        omitted=after.omitted,
    )


def _footprints(binary: Binary) -> Iterator[_Footprint]:
    used = {
        found[1]: (int(found[2]), max(map(int, _STACK.findall(found[0])), default=0))
        for found in _ENTRY.finditer(binary.log)
    }
    return (_Footprint(family(name), calls, *used.get(name, (0, 0))) for name, calls in binary.syscalls.items())


def new_warnings_of(trial: Trial) -> list[str]:
    return list(_warnings(trial.after) - _warnings(trial.before))


def _warnings(binary: Binary) -> Counter[str]:
    """Without their places, which an edit moves."""
    return Counter(" ".join(_PATH_HASH.sub("", text).split()) for text in _WARNING.findall(binary.log))
