"""The layout of a whole PTX module: its functions, copies, calls and line information. No body is parsed here."""

import os
import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ptxfix import _limits
from ptxfix._closure import closure
from ptxfix._ptx.bulk import BulkCopy, bulk_copy
from ptxfix._ptx.instructions import code_of, instruction_at

# Most patterns start with a literal, which lets `re` skip ahead at the speed of a byte search.
NAME = re.compile(r"(?<![\w$%.])[A-Za-z_$%][\w$]*")
_HEAD = re.compile(
    r"""\.(?P<kind>entry|func)\b\s*(?:\.attribute\s*\((?:[^()]|\([^()]*\))*+\)\s*)?
        (?:\((?P<results>[^()]*)\)\s*)?(?P<name>[\w$%]+)\s*(?:\((?P<parameters>[^()]*)\))?
        (?P<directives>(?:\.pragma[\s,]*;|[^{;])*+)(?P<body>\{)?""",
    re.VERBOSE,
)
_COPY = re.compile(r"cp(?<![\w$%.]cp)\s*\.(?:reduce\s*\.)?async\s*\.bulk")
_CLUSTER_COPY = re.compile(r"bulk(?:[\w:.\s]{0,200}?(?:shared::cluster|/)|[\w:.\s]{200})")
_GUARD = re.compile(r"@\s*!?\s*[\w$%]+\s*")
_CALL = re.compile(r"call(?<![\w$%.]call)(?:\s*\.uni)?\b\s*(?:\([^()]*\)\s*,\s*)?([\w$%]+)")
_INDIRECT_CALL = re.compile(r"\.call(?:prototype|targets)\b")
_WIDE = re.compile(r"\.reg\s*\.[bsu]64\s([^;.]*)")
_FILE = re.compile(r'\.file\s+(\d{1,9})\s+"((?:[^"\\\n]|\\.)*)"')
_ESCAPE = re.compile(rb"\\([0-7]{3}|.)")
_POSITION = r"(\d{1,9})\s+(\d{1,9})\s+(\d{1,9})"
_LOC = re.compile(rf"\.loc\s+{_POSITION}(?:\s*,\s*function_name\s[\w$.+ ]{{0,200}},\s*inlined_at\s+{_POSITION})?")


class Frame(NamedTuple):
    """A line of the source that the PTX was compiled from."""

    file: str
    line: int


@dataclass(eq=False)
class Routine:
    """A kernel or a device function."""

    name: str
    is_kernel: bool
    linkage: str  # "visible", "weak" or ""
    parameters: str
    results: str
    directives: str  # those between the parameters and the body
    start: int  # after the opening brace
    end: int  # at the closing brace, or the end of a text that was cut short


class Position(NamedTuple):
    """Where an instruction stands."""

    routine: Routine
    start: int
    end: int


@dataclass(eq=False)
class ModuleCopy:
    copy: BulkCopy
    routine: Routine
    module: "Module"

    @property
    def frames(self) -> tuple[Frame, ...]:
        return self.module.frames(self.routine, self.copy.instruction.start)

    @property
    def possible_frames(self) -> set[Frame]:
        """nvcc locates each inlined call only once, so `frames` is a guess where one function was inlined twice."""
        return closure(self.frames[1:2], self.module.inliners(self.routine).__getitem__).union(self.frames)


def may_hold_cluster_copy(text: str) -> bool:
    return _CLUSTER_COPY.search(text) is not None


class Module:
    """Offsets index `text`. Decode bytes as Latin-1 to keep them byte offsets."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._wide: dict[Routine, set[str]] = {}
        self._locations: dict[Routine, list[tuple[int, tuple[Frame, ...]]]] = {}
        self._inliners: dict[Routine, dict[Frame, set[Frame]]] = {}

    @cached_property
    def code(self) -> str:
        return code_of(self.text)

    @cached_property
    def routines(self) -> list[Routine]:
        routines, position = [], 0
        while head := _HEAD.search(self.code, position):
            before = self.code[position : head.start()].rsplit(maxsplit=1)
            position = _block_end(self.code, head.end()) if head["body"] else head.end()
            if head["body"]:
                linkage = next((word for word in ("visible", "weak") if before and before[-1].endswith(word)), "")
                signature = head["parameters"] or "", head["results"] or "", head["directives"]
                routines.append(
                    Routine(head["name"], head["kind"] == "entry", linkage, *signature, head.end(), position)
                )
        return routines

    @cached_property
    def functions(self) -> dict[str, Routine]:
        return {routine.name: routine for routine in self.routines if not routine.is_kernel}

    @cached_property
    def outside(self) -> str:
        """All code but the bodies of the routines."""
        starts = [0, *(routine.end for routine in self.routines)]
        ends = [*(routine.start for routine in self.routines), len(self.code)]
        return "".join(self.code[start:end] for start, end in zip(starts, ends, strict=True))

    @cached_property
    def is_balanced(self) -> bool:
        """Where a brace was lost or added, no function can be trusted to end where it seems to."""
        return self.outside.count("{") == self.outside.count("}")

    @cached_property
    def version(self) -> tuple[int, int] | None:
        found = re.search(r"\.version\s+(\d{1,3})\.(\d{1,3})", self.code)
        return (int(found[1]), int(found[2])) if found else None

    @cached_property
    def target(self) -> str:
        found = re.search(r"\.target\b[^\n]{0,200}?\b(?:sm|compute)_(\d{2,3}[af]?)", self.code)
        return f"sm_{found[1]}" if found else ""

    @cached_property
    def copies(self) -> list[ModuleCopy]:
        return [
            ModuleCopy(copy, routine, self)
            for routine in self.routines
            for copy in _copies(self.code, routine.start, routine.end)
        ]

    @cached_property
    def has_stray_copy(self) -> bool:
        return any(_copies(self.outside, 0, len(self.outside)))

    def roots_of(self, routine: Routine) -> list[Routine]:
        """The kernels and outside-callable functions that reach the routine, or else the routine itself."""
        reaching = [routine] if routine.is_kernel else closure([routine], self._callers.__getitem__)
        roots = [each for each in reaching if each.is_kernel or each.linkage or each in self.address_taken]
        return sorted(roots, key=lambda root: root.start) or [routine]

    def reached_from(self, root: Routine) -> list[Routine]:
        """The routine itself, and every function that it may call, however indirectly."""
        return sorted(closure([root], self.callees.__getitem__), key=lambda each: (each is not root, each.start))

    def address_bits(self, routine: Routine, register: str) -> int:
        """For the trap check, which ptxas refuses if a scope gives the name another width."""
        if routine not in self._wide:
            declared = _WIDE.findall(routine.parameters) + _WIDE.findall(self.code, routine.start, routine.end)
            self._wide[routine] = set(re.findall(r"[\w$%]+<?", "".join(",".join(declared).split())))
        return 32 if self._wide[routine].isdisjoint((register, f"{register.rstrip('0123456789')}<")) else 64

    def quote(self, origin: Position) -> str:
        return " ".join(self.code[origin.start : origin.end].rstrip(";").split())

    def frames(self, routine: Routine, offset: int) -> tuple[Frame, ...]:
        """The lines that `.loc` gives an instruction: its own, and then each call that was inlined."""
        locations = self._locations_in(routine)
        return locations[bisect_right(locations, offset, key=lambda each: each[0]) - 1][1]

    def inliners(self, routine: Routine) -> dict[Frame, set[Frame]]:
        """For each line, every call that inlined it into this routine."""
        if routine not in self._inliners:
            inliners = self._inliners[routine] = defaultdict(set)
            for _, frames in self._locations_in(routine)[1:]:
                inliners[frames[0]].update(frames[1:2])
        return self._inliners[routine]

    @cached_property
    def called(self) -> dict[Routine, list[str]]:
        return {routine: _CALL.findall(self.code, routine.start, routine.end) for routine in self.routines}

    @cached_property
    def address_taken(self) -> set[Routine]:
        """The functions that are named other than in a declaration or a direct call."""
        named = Counter(filter(self.functions.__contains__, map(re.Match.group, NAME.finditer(self.code))))
        named.subtract(head["name"] for head in _HEAD.finditer(self.outside))
        named.subtract(name for names in self.called.values() for name in names)
        return {function for name, function in self.functions.items() if named[name] > 0}

    @cached_property
    def callees(self) -> dict[Routine, set[Routine]]:
        callees = {}
        for routine, names in self.called.items():
            callees[routine] = {self.functions[name] for name in names if name in self.functions}
            if names and _INDIRECT_CALL.search(self.code, routine.start, routine.end):
                callees[routine] |= self.address_taken
        return callees

    @cached_property
    def _callers(self) -> dict[Routine, set[Routine]]:
        callers = {routine: set[Routine]() for routine in self.routines}
        for caller, callees in self.callees.items():
            for callee in callees:
                callers[callee].add(caller)
        return callers

    def _locations_in(self, routine: Routine) -> list[tuple[int, tuple[Frame, ...]]]:
        """The first stands for the code before any `.loc`."""
        if routine not in self._locations:
            self._locations[routine] = [(0, ()), *self._located(routine)]
        return self._locations[routine]

    def _located(self, routine: Routine) -> Iterator[tuple[int, tuple[Frame, ...]]]:
        stacks: dict[tuple[str, ...], tuple[Frame, ...]] = {}
        for found in _LOC.finditer(self.code, routine.start, routine.end):
            own, caller = found.groups()[:3], found.groups()[3:]
            outer = stacks.get(caller) or ((self._frame(caller),) if caller[0] else ())
            stacks[own] = (self._frame(own), *outer[: _limits.NESTING])
            yield found.start(), stacks[own]

    def _frame(self, position: tuple[str, ...]) -> Frame:
        return Frame(self._files.get(position[0], ""), int(position[1]))

    @cached_property
    def _files(self) -> dict[str, str]:
        def plain(escape: re.Match[bytes]) -> bytes:
            return bytes([int(escape[1], 8) % 256]) if len(escape[1]) == 3 else escape[1]

        files = _FILE.findall(self.text)
        return {number: os.fsdecode(_ESCAPE.sub(plain, name.encode("latin-1", "replace"))) for number, name in files}


def _copies(code: str, start: int, end: int) -> Iterator[BulkCopy]:
    while found := _COPY.search(code, start, end):
        guard = code.rfind("@", start, found.start())
        is_guarded = guard >= 0 and _GUARD.fullmatch(code, guard, found.start())
        instruction = instruction_at(code, guard if is_guarded else found.start())
        start = instruction.opcode_end if instruction else found.end()
        if instruction and (copy := bulk_copy(instruction)):
            yield copy


def _block_end(code: str, start: int) -> int:
    depth = 1
    while (end := code.find("}", start)) >= 0:
        depth += code.count("{", start, end) - 1
        if depth == 0:
            return end
        start = end + 1
    return len(code)
