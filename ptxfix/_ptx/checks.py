"""Whether an address is the running CTA's: the two grounds for `local`, and what speaks against it."""

from collections.abc import Iterator
from enum import StrEnum
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from ptxfix._model import Verdict
from ptxfix._ptx.calls import CallTree
from ptxfix._ptx.constructs import Construct, constructs
from ptxfix._ptx.fixpoint import Solver
from ptxfix._ptx.memory import PRIVATE, Store
from ptxfix._ptx.module import Module, Position
from ptxfix._ptx.terms import Term
from ptxfix._ptx.values import BOUND, PtxValue, Space, Taint

_AGAINST = (Taint.PEER, Taint.RANK_BITS, Taint.FOREIGN_BASE, Taint.UNSEEN_RESULT)
_CHAIN_TERMS = 48


class Ground(StrEnum):
    BOUNDED = "bounded"
    NO_PEER = "cannot meet a peer"


class Ruling(NamedTuple):
    """On one operand."""

    verdict: Verdict
    claim: str  # the rest of a sentence that starts with the operand
    ground: Ground | None = None
    objects: bool = False
    chain: tuple[Position, ...] = ()


class Checker:
    def __init__(self, module: Module, tree: CallTree) -> None:
        self._module, self._tree, self._solver = module, tree, Solver()

    def rule_on(self, address: Term) -> Ruling:
        value = self._solver.value(address)
        if value is None:
            return Ruling(Verdict.UNPROVEN, "has no value on any path that can be taken")
        ruling = self._rule(value)
        steps = (term.origin for term in islice(_backward(address, ruling), _CHAIN_TERMS) if term.origin)
        return ruling._replace(chain=(*steps, *ruling.chain))

    def _rule(self, value: PtxValue) -> Ruling:
        is_own = value.base is not None and value.base.space is Space.OWN and not value.base.is_generic
        offset = value.range.resized(32)
        if is_own and offset.is_within(BOUND):
            return Ruling(Verdict.LOCAL, "is a shared variable plus a bounded offset", Ground.BOUNDED)
        if value.space is Space.PEER and Taint.RANK_BITS not in value.taints:
            return Ruling(Verdict.REMOTE, "is a peer's address", objects=True)
        changes_rank = offset.stride >= 2 * BOUND or not offset.restricted(-BOUND, BOUND, signed=True)
        if value.space is Space.PEER or (is_own and changes_rank):
            return Ruling(Verdict.REMOTE, "has its rank bits changed", objects=True)
        if against := next((taint for taint in _AGAINST if taint in value.taints), None):
            return Ruling(Verdict.UNPROVEN, f"depends on {against}", objects=True)
        if value.is_foreign:
            source = next((taint for taint in Taint if taint in value.taints), "a constant")
            return Ruling(Verdict.UNPROVEN, f"comes from {source}, not from a shared variable", objects=True)
        if posted := self._posted:
            claim = "is not bounded, and the kernel writes a shared address to global memory"
            return Ruling(Verdict.UNPROVEN, claim, objects=True, chain=(posted.origin,))
        if not is_own:
            return Ruling(Verdict.UNPROVEN, "is not known to be based on a shared variable")
        for why, origin in self._ways_to_a_peer(value):
            chain = (origin,) if origin else ()
            return Ruling(Verdict.UNPROVEN, f"has an offset with no bound, and {why}", chain=chain)
        return Ruling(Verdict.LOCAL, "is based on a shared variable, and the kernel cannot meet a peer", Ground.NO_PEER)

    def _ways_to_a_peer(self, value: PtxValue) -> Iterator[tuple[str, Position | None]]:
        """Even `mapa` or a cluster register counts: either may steer a branch, which no taint follows."""
        if not self._tree.root.is_kernel:
            yield "any kernel may call its function", None
        if self._construct:
            yield f"the kernel {self._construct.effect}", self._construct.origin
        if not self._tree.is_whole:
            yield "the kernel makes a call that cannot be followed", None
        if Taint.UNDEFINED in value.taints:
            yield f"it depends on {Taint.UNDEFINED}", None
        if not value.taints.isdisjoint((Taint.UNSEEN, Taint.GLOBAL)):
            for taint in (Taint.ADDRESS, Taint.STACK, Taint.RANK_BITS):
                if taint in self._stored:
                    yield f"it is loaded in a kernel that stores {taint}", self._stored[taint].origin

    @cached_property
    def _construct(self) -> Construct | None:
        return next(constructs(self._module, self._tree.root), None)

    @cached_property
    def _stored(self) -> dict[Taint, Store]:
        """A store for each taint that gets to where loads are not followed."""
        stored: dict[Taint, Store] = {}
        for store in self._tree.stores:
            value = store.access.space not in PRIVATE and self._solver.value(store.term)
            if value and self._solver.value(store.access.address) and not store.access.slot:
                stored = dict.fromkeys(value.taints, store) | stored
        return stored

    @cached_property
    def _posted(self) -> Store | None:
        for store in self._tree.stores:
            value = self._solver.value(store.term) if store.access.space in ("", "global") else None
            address = value and Taint.ADDRESS in value.taints and self._solver.value(store.access.address)
            if address and (store.access.space or (address.is_foreign and Taint.STACK not in address.taints)):
                return store
        return None


def _backward(term: Term, ruling: Ruling) -> Iterator[Term]:
    """The path that best explains a value: to what speaks against it, to a missing bound, or else to its base."""

    def blame(value: PtxValue) -> tuple[bool, ...]:
        faults = (*(taint in value.taints for taint in _AGAINST), not value.range.resized(32).is_within(BOUND))
        return *(() if ruling.ground else faults), bool(value.base), bool(value.taints)

    seen = set()
    while True:
        yield term
        seen.add(term)
        sources = {source: source.value for source in term.sources if source.value and source not in seen}
        if not sources:
            return
        term = max(sources, key=lambda source: blame(sources[source]))
