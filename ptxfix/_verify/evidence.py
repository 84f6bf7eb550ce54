"""What was compiled, with what, and what came of it. Paths are relative to the plan's root where they lie in it."""

from dataclasses import dataclass
from enum import StrEnum

from ptxfix._discreet import Discreet
from ptxfix._model import Verdict


class Outcome(StrEnum):
    UNIT = "unit"  # verified in a real translation unit
    PROBE = "probe"  # verified in a probe only
    UNVERIFIED = "unverified"
    FAILED = "failed"

    @property
    def passed(self) -> bool:
        return self in (Outcome.UNIT, Outcome.PROBE)


class Fault(StrEnum):
    """Why an edit failed."""

    WRONG = "wrong"
    UNPROVEN = "unproven"  # it may be right, and nothing shows that


@dataclass(frozen=True)
class EditResult:
    path: str
    line: int
    column: int
    outcome: Outcome
    reason: Discreet = Discreet()  # why it failed, was not verified, or got no further than a probe
    units: tuple[Discreet, ...] = ()  # those that emit the edited copy
    source_proof: Verdict | None = None
    ptx_proof: Verdict | None = None  # the worst over all kernels; None where no real kernel holds the copy
    kernels: int = 0  # that hold the copy, in real units
    kernels_local: int = 0  # of those, where the proof on PTX finds both addresses local
    for_builds_only: bool = False  # only the proof on PTX shows it local
    fault: Fault | None = None

    @property
    def key(self) -> str:
        """As `Site.key`."""
        return f"{self.path}:{self.line}:{self.column}"


@dataclass(frozen=True)
class Count:
    before: int | None  # None where the old code did not build for this target
    after: int


@dataclass(frozen=True)
class Family:
    """The instances of one kernel template that reference one syscall, before or after."""

    name: Discreet
    syscall: str
    kernels: Count
    registers: Count | None  # the most that any instance uses; None where we did not run the compiler
    stack: Count | None  # likewise, in bytes


class Sameness(StrEnum):
    SOURCE = "same-source"  # the compiler's input is the same, token for token
    CODE = "same-code"  # the machine code is the same
    DIFFERENT = "different"
    UNKNOWN = "not-compared"  # the old code does not build for this target


@dataclass(frozen=True)
class UnitResult:
    name: Discreet
    is_probe: bool
    target: str
    flags: tuple[Discreet, ...]
    stand_ins: tuple[Discreet, ...]  # missing headers that were replaced by empty ones
    kernels: int
    affected: Count  # kernels that reference a bulk-copy syscall
    dropped_setmaxnreg: Count | None  # how often ptxas said that it ignores one
    families: tuple[Family, ...]
    other_targets: tuple[tuple[str, Sameness], ...]
    new_warnings: tuple[Discreet, ...] | None  # None where there is no log of the old code to compare with
    omitted: tuple[str, ...] = ()  # instructions that sm_12x lacks, and that were taken out to get a cubin


class Ownership(StrEnum):
    REPOSITORY = "repository"
    DEPENDENCY = "dependency"
    LIBCUDACXX = "libcu++"


@dataclass(frozen=True)
class Leftover:
    """A copy that keeps the cluster form on sm_12x, and with it the whole reservation."""

    path: Discreet
    line: int
    origin: Ownership
    opcode: str
    reason: Discreet
    kernels: int  # that hold it in these builds; 0 for a site that they do not emit


@dataclass(frozen=True)
class Evidence:
    compiler: str  # such as "nvcc 13.0.88"
    edits: tuple[EditResult, ...] = ()
    units: tuple[UnitResult, ...] = ()
    not_built: tuple[tuple[Discreet, Discreet], ...] = ()  # units that did not build before the edit either, and why
    left: tuple[Leftover, ...] = ()
    warnings: tuple[Discreet, ...] = ()
    is_complete: bool = False  # every unit that may reach an edit was built, so the counts are no sample

    @property
    def passed(self) -> bool:
        return all(edit.outcome.passed for edit in self.edits)
