"""What an expression may evaluate to, and the trail that shows why."""

from collections.abc import Iterable, Iterator
from enum import auto
from typing import Any, NamedTuple

from ptxfix._ir import Braces, FastEnum, Function, Storage, Variable
from ptxfix._model import Step
from ptxfix._proof.frames import Frame, Shape
from ptxfix._source import Span

RANK_SHIFT = 24  # a shared address carries its CTA's rank from this bit up
_CONSTANTS_KEPT = 8
_PATH_DEPTH = 8

ELEMENT = "[]"
PUNNED = "*"  # ends a path: some bytes of what comes before it
UNION = "union "  # starts the step to a member of a union


class Trail(NamedTuple):
    """The last link of a chain that starts where a value is made."""

    step: Step
    previous: "Trail | None" = None
    guess: Step | None = None  # a link that matched by name alone
    advice: str = ""

    def then(self, span: Span, note: str) -> "Trail":
        return Trail(Step(span, note), self, self.guess, self.advice)

    def through(self, other: "Trail") -> "Trail":
        """This trail, as sure as it can be given that the value also depends on `other`."""
        return self._replace(guess=other.guess) if other.guess and not self.guess else self

    @property
    def cause(self) -> Step:
        *_, first = self.steps()
        return first

    def steps(self) -> Iterator[Step]:
        trail: Trail | None = self
        while trail:
            yield trail.step
            trail = trail.previous


def origin(span: Span, note: str, advice: str = "") -> Trail:
    return Trail(Step(span, note), advice=advice)


class Cell(NamedTuple):
    """One variable in one context."""

    variable: Variable
    frame: Frame


class Place(NamedTuple):
    """Part of a variable, as an lvalue."""

    cell: Cell
    path: tuple[str, ...]
    shape: Shape
    is_peer: bool = False

    @property
    def is_shared(self) -> bool:
        return self.cell.variable.storage is Storage.SHARED

    def part(self, step: str, shape: Shape) -> "Place":
        if self.is_shared:  # pools are overlaid freely, so only the innermost field tells their parts apart
            path = self.path if step == ELEMENT else () if step == PUNNED or step.startswith(UNION) else (step,)
        elif self.path[-1:] == (PUNNED,):
            path = self.path
        else:
            path = (*self.path, step if len(self.path) < _PATH_DEPTH else PUNNED)
        return Place(self.cell, path, shape, self.is_peer)

    def seen_as(self, shape: Shape) -> "Place":
        return Place(self.cell, self.path, shape, self.is_peer)


class Form(FastEnum):
    POINTER = auto()
    GENERIC = auto()  # a pointer's bits in an integer
    WINDOW = auto()  # what a copy takes


class Address(NamedTuple):
    place: Place
    form: Form = Form.POINTER
    view: Shape | None = None  # what a cast says that it points at
    divisor: int = 1  # halfway through `address / n * n`


class Object(NamedTuple):
    """A copy of the class object at a place."""

    place: Place


class Items(NamedTuple):
    braces: Braces
    frame: Frame


class Code(NamedTuple):
    function: Function
    outer: Frame | None = None


class Constant(NamedTuple):
    value: int
    bits: int = 32
    signed: bool = True

    @property
    def magnitude(self) -> int:
        """An unsigned constant near the top of its range adds as a negative one."""
        wrapped = self.value % 2**self.bits
        return min(wrapped, 2**self.bits - wrapped) if self.bits >= 32 else abs(self.value)

    @property
    def as_number(self) -> "Number":
        whole_ranks = self.value != 0 and self.magnitude % 2**RANK_SHIFT == 0 and self.magnitude < 2 ** (RANK_SHIFT + 4)
        return Number(max(self.magnitude - 1, 0).bit_length(), whole_ranks)


class Number(NamedTuple):
    """A run-time value. `scale` is the log2 of how far the constants in it can multiply a 1."""

    scale: int = 0
    is_whole_ranks: bool = False


class Mark(FastEnum):
    NULL = auto()
    DOUBT = auto()  # anything at all
    PEER = auto()  # a peer's address, of no known object
    UNREACHED = auto()  # no run gives it to a copy: a parameter of a function that nothing calls, or null


RUNTIME = Number()
Value = Place | Address | Object | Items | Code | Constant | Number | Mark
Values = dict[Value, Trail]
Found = Iterator[tuple[Value, Trail]]


def doubt(trail: Trail | None, span: Span, why: str, advice: str = "") -> tuple[Value, Trail]:
    """The trace stops here. The trail restarts, so that its first step is the cause."""
    return Mark.DOUBT, Trail(Step(span, why), guess=trail.guess if trail else None, advice=advice)


def place_in(value: Value) -> Place | None:
    return value if isinstance(value, Place) else value.place if isinstance(value, Address | Object) else None


def is_peer(value: Value) -> bool:
    place = place_in(value)
    return value is Mark.PEER or (place is not None and place.is_peer)


def merged(known: dict[Any, Trail], found: Iterable[tuple[Any, Trail]]) -> dict[Any, Trail] | None:
    """The union, or None if nothing is new. Numbers widen, so that loops come to an end."""
    result = known
    for value, trail in found:
        if isinstance(value, Constant | Number) and value not in result:
            value = _widened(value, result)
            if value is None:
                continue
        old = result.get(value)
        if old is None or (old.guess and not trail.guess):
            if result is known:
                result = dict(known)
            result[value] = trail
    return None if result is known else result


def _widened(value: Constant | Number, known: dict[Any, Trail]) -> Constant | Number | None:
    if isinstance(value, Constant):
        if sum(isinstance(each, Constant) for each in known) < _CONSTANTS_KEPT:
            return value
        value = value.as_number
    covered = not value.is_whole_ranks and any(
        isinstance(each, Number) and not each.is_whole_ranks and each.scale >= value.scale for each in known
    )
    return None if covered else value
