"""What the trace knows of an expression: where its address comes from, and what speaks against it."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import Enum, IntEnum, auto
from typing import NamedTuple

from ptxfix._model import Step

_RANK = 1 << 24  # a shared address carries its CTA's rank from this bit up
_ANY_OFFSET = (1 << 16) - 1
_WORD = 1 << 32
_FOLDS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.floordiv, "%": operator.mod,
    "&": operator.and_, "|": operator.or_, "^": operator.xor, "<<": operator.lshift, ">>": operator.rshift,
}  # fmt: skip


class Base(IntEnum):
    """A sum has the greatest base of its terms, and a choice the least of its options."""

    NUMBER = auto()
    OUTSIDE = auto()  # a kernel's argument, or global memory
    UNKNOWN = auto()
    SHARED = auto()
    NOTHING = auto()  # a variable that is not set, or whose value is being worked out


class Mark(Enum):
    PEER = auto()
    MAYBE_PEER = auto()
    RANK = auto()  # a constant or a shift that is large enough to change the rank
    UNREADABLE = auto()
    FLAG = auto()  # a macro or an `#if` that a build decides
    RUN_TIME = auto()  # a number with no bound: from outside the kernel, or the size of an array
    BY_NAME = auto()  # a link that code which cannot be read could bend
    INDIRECT = auto()  # through memory, a field, an overload or a template's argument
    GAVE_UP = auto()


class Trail(NamedTuple):
    step: Step
    rest: "Trail | None" = None

    def steps(self) -> Iterator[Step]:
        trail: Trail | None = self
        while trail:
            yield trail.step
            trail = trail.rest


class Value(NamedTuple):
    base: Base
    trail: Trail | None = None  # to the base
    marks: Mapping[Mark, Trail] = {}
    constant: int | None = None
    is_rank: bool = False  # a multiple of 2^24
    scale: int = 1  # the product of the constants that it was last multiplied by

    def via(self, step: Step) -> "Value":
        marks = {mark: Trail(step, trail) for mark, trail in self.marks.items()}
        return self._replace(trail=Trail(step, self.trail), marks=marks)

    def marked(self, mark: Mark, step: Step) -> "Value":
        value = self._replace(marks={mark: Trail(step), **self.marks})
        return value.uncertain() if mark is Mark.FLAG else value

    def uncertain(self) -> "Value":
        marks: dict[Mark, Trail] = {
            Mark.MAYBE_PEER if mark is Mark.PEER else mark: trail for mark, trail in self.marks.items()
        }
        return self._replace(marks=marks, constant=None, is_rank=False)

    def without(self, *marks: Mark) -> "Value":
        return self._replace(marks={mark: trail for mark, trail in self.marks.items() if mark not in marks})


NOTHING = Value(Base.NOTHING)
NUMBER = Value(Base.NUMBER)


def constant(number: int, step: Step) -> Value:
    is_large = abs((number + _WORD // 2) % _WORD - _WORD // 2) >= _RANK // 2
    marks = {Mark.RANK: Trail(step._replace(note="is large enough to change the rank"))} if is_large else {}
    return Value(Base.NUMBER, Trail(step), marks, number, is_large and number % _RANK == 0)


def outside(step: Step) -> Value:
    return Value(Base.OUTSIDE, Trail(step), {Mark.RUN_TIME: Trail(step)})


def unknown(step: Step, mark: Mark = Mark.GAVE_UP) -> Value:
    return Value(Base.UNKNOWN, Trail(step), {mark: Trail(step)})


def mapped(address: Value, step: Step) -> Value:
    """It is certain only if a kernel is seen to supply the address."""
    mark = Mark.MAYBE_PEER if address.base is Base.UNKNOWN else Mark.PEER
    return Value(Base.SHARED, Trail(step), address.marks).marked(mark, step)


def total(terms: Iterable[Value]) -> Value:
    terms = sorted(terms, key=lambda each: -each.base)
    return Value(terms[0].base, terms[0].trail, _all_marks(terms)) if terms else NUMBER


def any_of(options: Iterable[Value]) -> Value:
    """Each option does happen, as each caller's argument does. A null stands for an address that is not set yet."""
    options = list(options)
    if len(options) < 2:
        return options[0] if options else NOTHING
    least = min(options, key=lambda each: Base.NOTHING if each.constant == 0 else each.base)
    same = options[0].constant if len({each.constant for each in options}) == 1 else None
    return Value(least.base, least.trail, _all_marks(options), same, all(each.is_rank for each in options))


def one_of(options: Iterable[Value]) -> Value:
    """Some option may never be taken."""
    options = list(options)
    value = any_of(options)
    is_certain = all(Mark.PEER in each.marks for each in options)
    return value if is_certain else value.uncertain()._replace(constant=value.constant, is_rank=value.is_rank)


def applied(symbol: str, left: Value, right: Value, step: Step) -> Value:
    """A binary operator."""
    if symbol not in _FOLDS:
        return NUMBER
    both = total([left, right])
    if left.constant is not None and right.constant is not None:
        is_defined = not (symbol in "/%" and right.constant == 0) and not (
            symbol in "<<>>" and not 0 <= right.constant < 64
        )
        folded = constant(_FOLDS[symbol](left.constant, right.constant), step) if is_defined else NUMBER
        return folded._replace(marks={**both.without(Mark.RANK).marks, **folded.marks})
    if symbol in "+*&|^" and (left.constant is not None or right.base > left.base):
        left, right = right, left
    if symbol == "&" and right.constant is not None:
        return _masked(left, right.constant % _WORD, both, step)
    if symbol in ("+", "-", "|", "^"):
        if right.is_rank and left.base is Base.SHARED:
            return both.without(Mark.RANK).marked(Mark.PEER, step._replace(note="changes the rank of the address"))
        return both.uncertain()._replace(base=Base.UNKNOWN) if symbol == "-" and right.base is Base.SHARED else both
    if symbol == "%":
        return _small(both) if Mark.RANK not in right.marks and Mark.RUN_TIME not in right.marks else both.uncertain()
    factor = right.constant if symbol != "<<" or right.constant is None else 1 << min(max(right.constant, 0), 63)
    scale = factor * left.scale if symbol in ("*", "<<") and factor and left.base is not Base.SHARED else 1
    if _RANK // 2 <= abs(scale) < _WORD:
        scaled = both.marked(Mark.RANK, step._replace(note="is large enough to change the rank"))
        return scaled._replace(is_rank=scale % _RANK == 0, scale=scale)
    return both._replace(is_rank=symbol == "*" and (left.is_rank or right.is_rank), scale=scale)


def _masked(value: Value, mask: int, both: Value, step: Step) -> Value:
    if mask < _RANK // 2:
        is_still_an_address = value.base is Base.SHARED and mask >= _ANY_OFFSET
        return both.marked(Mark.RANK, step._replace(note="clears the rank")) if is_still_an_address else _small(both)
    kept = value._replace(constant=None, is_rank=False, marks={**both.without(Mark.RANK).marks, **value.marks})
    if mask >= _WORD - _RANK or value.base < Base.UNKNOWN:
        return kept
    is_certain = value.base is Base.SHARED and mask % _RANK >= _RANK - 2**16
    return kept.marked(Mark.PEER if is_certain else Mark.RANK, step._replace(note="changes the rank of the address"))


def _small(value: Value) -> Value:
    """A remainder, or a few low bits: no address, and too little to leave one's CTA."""
    return Value(Base.NUMBER, value.trail, {mark: trail for mark, trail in value.marks.items() if mark is Mark.FLAG})


def _all_marks(values: list[Value]) -> dict[Mark, Trail]:
    return {mark: trail for each in reversed(values) for mark, trail in each.marks.items()}
