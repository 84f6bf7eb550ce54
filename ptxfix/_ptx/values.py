"""What a register may hold: a base, a range, and taints that say what it was computed from."""

from enum import Enum, StrEnum, auto
from typing import NamedTuple

from ptxfix._ptx.ranges import Range, anything

# A shared address carries its CTA's rank from bit 24 up, and no CTA has as much as 2**20 bytes of shared memory.
BOUND = 1 << 23  # an offset below this, either way, lands in no other CTA's memory
WINDOW = 1 << 20


class Space(Enum):
    OWN = auto()  # the running CTA's shared memory
    PEER = auto()  # on some path, another CTA's; its range says nothing
    STACK = auto()  # the thread's `.local` and `.param` memory


class AddressBase(NamedTuple):
    """The start of a variable. Where it is not known which, the range speaks for the low 32 bits only."""

    space: Space
    variable: object = None
    is_generic: bool = False


class Taint(StrEnum):
    """Taints flow along data, through every opcode. A bounded offset is safe whatever its taints."""

    PEER = "a peer's address"
    RANK_BITS = "a constant or shift that reaches the rank bits"
    FOREIGN_BASE = "a base that is no shared variable on some path"
    UNSEEN_RESULT = "the result of a call that cannot be followed"
    ADDRESS = "a shared address"
    STACK = "a stack address"
    UNDEFINED = "a register that may hold no value"
    UNSEEN = "memory or code that is out of sight"
    GLOBAL = "global or constant memory"
    ARGUMENT = "a kernel's argument"


Taints = frozenset[Taint]
_ADDRESSES = frozenset((Taint.ADDRESS, Taint.PEER, Taint.STACK))
_MAY_BE_OWN = frozenset((Taint.ADDRESS, Taint.UNSEEN, Taint.UNDEFINED))


class PtxValue(NamedTuple):
    range: Range  # the offset from the base, or with no base the number itself
    base: AddressBase | None = None
    taints: Taints = frozenset()

    @property
    def space(self) -> Space | None:
        return self.base.space if self.base else None

    @property
    def number(self) -> Range:
        """Where a variable lies is not known."""
        return anything(self.range.bits) if self.base else self.range

    @property
    def is_offset(self) -> bool:
        """Whether adding it keeps a base. A large number that was made from an address may cancel the base."""
        return not self.base and (self.taints.isdisjoint(_ADDRESSES) or self.range.is_within(BOUND))

    @property
    def is_foreign(self) -> bool:
        """Whether it is made of constants, arguments and global memory alone."""
        return not self.base and self.taints.isdisjoint(_MAY_BE_OWN)


def value_of(range: Range, base: AddressBase | None, taints: Taints) -> PtxValue:
    """Sets or clears the taint RANK_BITS, by the bits that a shared address has."""
    low = range if range.bits <= 32 else range.resized(32)
    if low.is_within(WINDOW):
        return PtxValue(range, base, taints - {Taint.RANK_BITS} if Taint.RANK_BITS in taints else taints)
    return PtxValue(range, base, taints if 0 < low.stride < WINDOW else taints | {Taint.RANK_BITS})


def unknown(bits: int, *taints: Taint) -> PtxValue:
    return PtxValue(anything(bits), None, frozenset(taints))


def derived(bits: int, *sources: PtxValue) -> PtxValue:
    """Anything that can be computed from these."""
    return PtxValue(anything(bits), None, frozenset().union(*(source.taints for source in sources)))


def peer(bits: int, taints: Taints) -> PtxValue:
    return PtxValue(anything(bits), AddressBase(Space.PEER), taints | {Taint.PEER})


def resized(value: PtxValue, bits: int, signed: bool = False) -> PtxValue:
    old, base = value.range, value.base
    if bits == old.bits:
        return value
    if base is None:
        return value_of(old.resized(bits, signed), None, value.taints)
    if base.is_generic or bits not in (32, 64):
        return derived(bits, value)
    if bits > old.bits and not 0 <= old.low <= old.high < BOUND:
        base = base._replace(variable=None)  # the sum may have wrapped, so the high half is not known
    return PtxValue(old.resized(bits, signed=True), base, value.taints)


def joined(first: PtxValue, second: PtxValue, by_paths: bool) -> PtxValue:
    """Either value. `by_paths` says that each arrives along some path, and is not merely one that was stored once."""
    taints, bits = first.taints | second.taints, first.range.bits
    if Space.PEER in (first.space, second.space):
        return peer(bits, taints) if by_paths else PtxValue(anything(bits), None, taints)
    if first.base == second.base:
        return value_of(first.range.joined(second.range), first.base, taints)
    if first.base and second.base:
        base = first.base._replace(variable=None)
        if base == second.base._replace(variable=None):
            return value_of(first.range.joined(second.range), base, taints)
    elif by_paths and any(each.is_foreign and each.range[1:3] != (0, 0) for each in (first, second)):
        taints |= {Taint.FOREIGN_BASE}  # a null pointer is not meant to be used
    return PtxValue(anything(bits), None, taints)


def share_a_base(first: PtxValue, second: PtxValue) -> bool:
    """Whether the two ranges count from the same number."""
    return first.base == second.base and (first.base is None or first.base.variable is not None)
