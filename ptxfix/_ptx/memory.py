"""The thread's own memory: stack slots, and the `.param` variables of calls. All other memory holds anything.

A load gives whatever any store may have put at its address, in any order. A slot that was never written is not read.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from ptxfix._ptx.module import Position
from ptxfix._ptx.terms import Term, any_of
from ptxfix._ptx.values import PtxValue, Space, Taint, derived, resized, unknown

PRIVATE = ("local", "param")


class Access(NamedTuple):
    space: str  # "" for a generic address
    address: Term
    size: int  # in bytes; 0 where the instruction is not understood
    variable: object  # where the brackets name one

    @property
    def slot(self) -> object:
        """The stack variable that it is sure to be in, if any."""
        base = self.address.value and self.address.value.base
        is_stack = base and base.space is Space.STACK and self.space in (("",) if base.is_generic else PRIVATE)
        return base.variable if base and is_stack else None

    @property
    def may_be_private(self) -> bool:
        value = self.address.value
        return self.space in PRIVATE or (not self.space and value is not None and Taint.STACK in value.taints)


class Store(NamedTuple):
    access: Access
    term: Term
    origin: Position

    @property
    def gives_stack_away(self) -> bool:
        """Whether it may put a stack address where a load is not followed."""
        value, access = self.term.value, self.access
        return bool(value and access.address.value and Taint.STACK in value.taints) and not (
            access.space in PRIVATE or access.slot
        )


class Load(Term):
    widens, by_paths = True, False

    def __init__(self, access: Callable[[], Access], bits: int, stores: Callable[[Access], list[Store]]) -> None:
        self.bits, self._find_access, self._find_stores = bits, access, stores

    @cached_property
    def _access(self) -> Access:
        return self._find_access()

    @cached_property
    def _stores(self) -> list[Store]:
        return self._find_stores(self._access)

    @cached_property
    def inputs(self) -> Sequence[Term]:
        return [self._access.address, *(term for store in self._stores for term in (store.access.address, store.term))]

    @property
    def sources(self) -> Sequence[Term]:
        return [store.term for store, _ in self._overlapping()]

    def evaluate(self) -> PtxValue | None:
        address = self._access.address.value
        if address is None:
            return None
        if not self._access.may_be_private:
            return unknown(self.bits, Taint.GLOBAL if address.is_foreign else Taint.UNSEEN)
        overlapping, garbage = list(self._overlapping()), unknown(self.bits, Taint.UNSEEN)
        values = [
            resized(value, self.bits) if is_exact else derived(self.bits, garbage, value)
            for store, is_exact in overlapping
            if (value := store.term.value)
        ]
        is_unwritten = not overlapping and all(store.access.address.value for store in self._stores)
        if is_unwritten or not self._access.slot or any(store.gives_stack_away for store in self._stores):
            values.append(garbage)
        return any_of(values, by_paths=False)

    def _overlapping(self) -> Iterator[tuple[Store, bool]]:
        """Each store that may write a byte of this load, and whether it then starts there and writes them all."""
        load, slot, start = self._access, self._access.slot, self._access.address.value
        if not (start and load.may_be_private):
            return
        for store in self._stores:
            access, address = store.access, store.access.address.value
            # A branch on a stack address can copy it, bit by bit, with no taint.
            is_anywhere = address and not (access.space or address.base) and load.space != "param"
            if not (address and (access.may_be_private or is_anywhere)):
                continue
            if not (slot and access.slot):
                yield store, False
            elif slot == access.slot:
                distance = address.range.resized(32).minus(start.range.resized(32))
                near = distance.restricted(1 - access.size, load.size - 1, signed=True) if access.size else distance
                if near:
                    yield store, near.low == near.high == 0 and access.size >= load.size
