"""What a run is asked to do, and what it found. One immutable `Plan` feeds every output."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ptxfix._source import Edit, Source, Span, in_order

TARGETS = ("sm_120", "sm_120a", "sm_120f", "sm_121", "sm_121a", "sm_121f")
DEFINE = re.compile(r"[A-Za-z_$][\w$]*(?:\([^()\n]*\))?(?:=.*)?")  # what `-D` takes
ASSUMPTIONS = (
    "no caller lives outside the scanned repository and its include directories",
    "a kernel that uses a peer says so with a cluster construct, as CUDA requires",
)


def macro_name(define: str) -> str:
    return re.split(r"[(=]", define, maxsplit=1)[0]


class Verdict(StrEnum):
    LOCAL = "local"
    UNPROVEN = "unproven"
    REMOTE = "remote"
    CLUSTER = "cluster"
    UNAFFECTED = "unaffected"


class Guard(StrEnum):
    ARCH = "arch"
    TOOLKIT = "toolkit"
    NONE = "none"


class Unproven(StrEnum):
    """What to do with an unproven site."""

    SKIP = "skip"
    TRAP = "trap"
    ASSUME = "assume"


class Compile(StrEnum):
    """How much a proof may ask of nvcc."""

    NONE = "none"
    NEEDED = "needed"  # the units of cluster kernels that reach a copy
    ALL = "all"  # every unit of the project's own


class Basis(StrEnum):
    """Why a site's edit is taken to be right."""

    PROOF = "proof"
    TRAP = "trap"
    ASSUMED = "assumed"


class Language(StrEnum):
    CUDA = "cuda"
    EMBEDDED_CUDA = "embedded-cuda"
    PYTHON = "python"
    PTX = "ptx"


class Exemption(StrEnum):
    """Why a site is not ours to edit, whatever its verdict."""

    VENDORED = "vendored"
    GENERATED = "generated"
    SUBMODULE = "submodule"
    SUPPRESSED = "suppressed"
    LIBRARY = "library"  # the user's call leads to a copy in a library's header
    CLUSTER_API = "cluster-api"  # its signature promises the cluster form to callers


@dataclass(frozen=True)
class Options:
    """Flags and settings, merged. Paths are absolute."""

    paths: tuple[Path, ...]
    guard: Guard = Guard.ARCH
    unproven: Unproven = Unproven.SKIP
    include_dirs: tuple[Path, ...] = ()
    defines: tuple[str, ...] = ()  # NAME or NAME=VALUE
    rule_dirs: tuple[Path, ...] = ()
    library_files: tuple[Path, ...] = ()  # more facts about outside functions
    exclude: tuple[str, ...] = ()  # globs: read, but neither reported nor edited
    vendored: tuple[str, ...] = ()  # globs: more code that is not ours
    edit: tuple[str, ...] = ()  # globs: vendored, generated or submodule code to edit all the same
    every_cta_copy: bool = False  # also give a verdict on each copy that has the cta form


class Step(NamedTuple):
    """One link of a proof's chain."""

    span: Span
    note: str

    @property
    def located(self) -> str:
        return f"{self.note} at {self.span.path}:{self.span.line}"


class Chain(NamedTuple):
    """From one operand of a copy back to where its address comes from, or to where the trace stopped."""

    operand: str  # "destination" or "barrier"
    steps: tuple[Step, ...]


@dataclass(frozen=True)
class Kernel:
    """A kernel that can reach a copy, or what stands for one that is not in sight."""

    name: str
    span: Span
    construct: Step | None = None  # a cluster construct that it can reach; None in a solo kernel
    units: tuple[Source, ...] = ()  # every translation unit that may hold it; none if a JIT or a string may build it
    other_builder: Source | None = None  # the file by which one may


@dataclass(frozen=True)
class Proof:
    """A verdict with its grounds, from the source, from PTX, or from both."""

    verdict: Verdict
    reason: str
    chains: tuple[Chain, ...] = ()
    advice: str = ""
    units: tuple[str, ...] = ()  # those whose PTX it rests on


@dataclass(frozen=True)
class Site:
    span: Span  # the opcode, or the name of the library call
    rule: str
    verdict: Verdict
    reason: str
    opcode: str
    language: Language = Language.CUDA
    chains: tuple[Chain, ...] = ()  # those that decide the verdict come first
    advice: str = ""  # what would settle an unproven site, or why a local one has no edit
    function: str = ""
    function_span: Span | None = None
    exemption: Exemption | None = None
    origin: str = ""  # where exempt code likely comes from, or the reason in a `ptxfix:` comment
    is_error: bool = False  # a peer's address reaches a `.shared::cta` copy
    is_fixed: bool = False  # unaffected, because sm_12x compiles its `.shared::cta` twin instead
    basis: Basis | None = None  # set where there are edits
    edits: tuple[Edit, ...] = ()  # copies in one statement share their edits
    kernels: tuple[Kernel, ...] = ()  # all that can reach it
    places: tuple[Span, ...] = ()  # the statements that emit it, after macros: where nvcc's line information puts it
    units: tuple[str, ...] = ()  # those whose PTX its verdict rests on
    dependency: Path | None = None  # the top of the dependency that holds it; its verdict is then for this project only
    facts: tuple[str, ...] = ()  # the entries of a user's `libraries` files that its verdict used

    @property
    def key(self) -> str:
        return str(self.span)

    @property
    def fixable(self) -> bool:
        return bool(self.edits)

    @property
    def has_unproved_edit(self) -> bool:
        return self.basis in (Basis.TRAP, Basis.ASSUMED)

    @property
    def keeps_the_call(self) -> bool:
        """Whether the site, as it stands, makes the driver call on sm_12x in any kernel that holds it."""
        if self.verdict is Verdict.CLUSTER:
            return "multicast" in self.opcode and "cta_group" not in self.opcode
        return self.verdict is not Verdict.UNAFFECTED and "shared::cta" not in self.opcode and not self.is_error

    @property
    def still_costs(self) -> bool:
        """Whether it has no edit, and so keeps the call."""
        return not self.fixable and self.keeps_the_call

    @property
    def is_open(self) -> bool:
        """Whether the site fails a check for as long as it stays as it is."""
        if self.is_error:  # the caller is at fault, wherever the copy lies
            return self.exemption is not Exemption.SUPPRESSED
        return self.exemption is None and self.verdict in (Verdict.LOCAL, Verdict.UNPROVEN)


class Question(NamedTuple):
    """What the source cannot settle: whether a copy is local in these kernels, in every unit that holds them."""

    site: Site
    kernels: tuple[Kernel, ...]


Compiler = Callable[[Sequence[Question]], Sequence[Proof]]  # an answer to each, from nvcc's PTX


class Skipped(NamedTuple):
    path: str
    reason: str


class CompiledCall(NamedTuple):
    """A compiled kernel that makes the driver call."""

    kernel: str
    unit: str
    span: Span  # the innermost of the project's own lines that leads to the copy
    library: str  # "path:line" of the copy, where that is a library's
    is_multicast: bool


class Survey(NamedTuple):
    """What came of building every unit."""

    compiler: str
    units: int
    incomplete: int  # of those, how many did not build in every configuration
    calls: tuple[CompiledCall, ...]


class Change(NamedTuple):
    source: Source
    new_data: bytes
    edits: Sequence[Edit]  # in order


@dataclass(frozen=True)
class Plan:
    root: Path  # the top of the repository, or the scanned folder outside git
    options: Options
    sites: tuple[Site, ...]
    skipped: tuple[Skipped, ...] = ()
    warnings: tuple[str, ...] = ()
    reasons: Mapping[str, str] = field(default_factory=dict)  # why each rule exists, by id
    survey: Survey | None = None

    @property
    def fixes(self) -> tuple[Site, ...]:
        return tuple(site for site in self.sites if site.fixable)

    @cached_property
    def changes(self) -> tuple[Change, ...]:
        by_file: dict[Source, list[Edit]] = {}
        for site in self.sites:
            for edit in site.edits:
                by_file.setdefault(edit.span.source, []).append(edit)
        changes = (Change(source, source.edited(edits), in_order(edits)) for source, edits in by_file.items())
        return tuple(sorted(changes, key=lambda change: change.source.name))

    def without_edits(self, sites: Iterable[Site], advice: str) -> "Plan":
        """The plan less the edits of these sites, and of any site that shares one with them."""
        dropped = {edit for site in sites for edit in site.edits}
        kept = (
            site if dropped.isdisjoint(site.edits) else replace(site, edits=(), basis=None, advice=advice)
            for site in self.sites
        )
        return replace(self, sites=tuple(kept))
