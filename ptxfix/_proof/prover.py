"""From the values of a copy's operands to a verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ptxfix import _limits
from ptxfix._errors import LimitError
from ptxfix._ir import Node, Operands
from ptxfix._model import Chain, Step, Verdict
from ptxfix._program import Program
from ptxfix._proof.trace import Trace
from ptxfix._proof.values import Address, Form, Mark, Trail, Value, Values, is_peer

_BYTES_PER_STEP = 16  # parsing counts as work too
_STEPS_AFTER_DOUBT = 6_000  # spent on looking for a peer's address, once the site cannot be local
_ASSUME_ADVICE = "if the address is local, say so with `// ptxfix: assume-local REASON`, or use --unproven trap"


@dataclass(frozen=True)
class Proof:
    verdict: Verdict
    reason: str
    chains: tuple[Chain, ...] = ()
    advice: str = ""
    assumptions: tuple[str, ...] = ()


class _Origin(NamedTuple):
    operand: str
    node: Node
    value: Value
    trail: Trail

    @property
    def is_local(self) -> bool:
        address = self.value
        if not isinstance(address, Address) or address.place.is_peer:
            return False
        return address.place.is_shared and address.form is Form.WINDOW and address.divisor == 1

    @property
    def is_harmless(self) -> bool:
        return self.is_local or self.value is Mark.NULL or self.value is Mark.UNCALLED

    @property
    def is_remote(self) -> bool:
        return is_peer(self.value) and self.trail.guess is None

    @property
    def chain(self) -> Chain:
        steps = [Step(self.node.span, f"the {self.operand}"), *self.trail.steps()]
        if self.trail.guess and is_peer(self.value):
            steps.insert(1, self.trail.guess)
        return Chain(self.operand, tuple(dict.fromkeys(steps)))

    @property
    def cause(self) -> Step:
        *_, first = self.trail.steps()
        return first


class Prover:
    """Proves the copies of one program, and shares what it learns between them."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._trace = Trace(program)

    def prove(self, instances: Sequence[Operands], *, steps: int = _limits.TRACE_STEPS) -> Proof:
        if not instances:
            return Proof(Verdict.UNPROVEN, "the code around the copy could not be read", advice=_ASSUME_ADVICE)
        try:
            origins, is_complete = self._origins(instances, steps)
        except (LimitError, RecursionError) as error:
            self._trace = Trace(self._program)
            why = str(error) if isinstance(error, LimitError) else "the code nests too deeply"
            return Proof(Verdict.UNPROVEN, f"the trace stopped: {why}", advice=_ASSUME_ADVICE)
        if not is_complete:  # what is left undone must not count as done for the next copy
            self._trace = Trace(self._program)
        if remote := [each for each in origins if each.is_remote]:
            operands = " and the ".join(dict.fromkeys(each.operand for each in remote))
            return Proof(Verdict.REMOTE, f"a peer's address reaches the {operands}", _chains(remote))
        if doubts := [each for each in origins if not each.is_harmless]:
            return _unproven(sorted(doubts, key=lambda each: not is_peer(each.value)))
        if not is_complete:
            return Proof(Verdict.UNPROVEN, f"the trace stopped at its limit of {steps:,} steps", advice=_ASSUME_ADVICE)
        return _local_unless_unreached(origins)

    def find_peer(self, instances: Sequence[Operands]) -> Proof | None:
        """The proof that a peer's address reaches a copy, if there is one."""
        proof = self.prove(instances) if instances else None
        return proof if proof and proof.verdict is Verdict.REMOTE else None

    def _origins(self, instances: Sequence[Operands], steps: int) -> tuple[list[_Origin], bool]:
        trace = self._trace

        def work() -> int:
            return trace.solver.steps + self._program.bytes_parsed // _BYTES_PER_STEP

        def answers() -> list[tuple[str, Node, Values]]:
            return [
                (operand, node, trace.expressions.operand(node, trace.frames.get(instance.function)))
                for instance in instances
                for operand, node in (("destination", instance.destination), ("barrier", instance.barrier))
            ]

        def origins() -> Iterator[_Origin]:
            return (_Origin(name, node, *found) for name, node, values in answers() for found in values.items())

        deadline = work() + steps
        trace.solver.limit = trace.solver.steps + 2 * steps
        while True:
            if not all(each.is_harmless for each in origins()):
                deadline = min(deadline, work() + _STEPS_AFTER_DOUBT)
            if work() > deadline or not trace.advance():
                return list(origins()), work() <= deadline


def _local_unless_unreached(origins: Sequence[_Origin]) -> Proof:
    local = [each for each in origins if each.is_local]
    if unreached := {"destination", "barrier"} - {each.operand for each in local}:
        shown = [each for each in origins if each.operand in unreached]
        reason = shown[0].cause.note if shown else "no address reaches the copy"
        return Proof(Verdict.UNPROVEN, reason, _chains(shown), f"scan the code that calls it too; {_ASSUME_ADVICE}")
    dead = dict.fromkeys(f"{each.cause.note} ({each.cause.span})" for each in origins if each.value is Mark.UNCALLED)
    reason = "the destination and the barrier are the running CTA's shared memory"
    return Proof(Verdict.LOCAL, reason, _chains(local), assumptions=tuple(dead))


def _unproven(doubts: Sequence[_Origin]) -> Proof:
    first = doubts[0]
    if is_peer(first.value):
        reason = f"a peer's address may reach the {first.operand}, through a link that is not certain"
    elif first.value is Mark.DOUBT:
        reason = f"the trace of the {first.operand} stopped: {first.cause.note}"
    elif isinstance(first.value, Address) and first.value.place.is_shared:
        reason = f"the {first.operand} is not in the form of a shared address"
    else:
        reason = f"the {first.operand} comes from {first.cause.note}"
    return replace(Proof(Verdict.UNPROVEN, reason, _chains(doubts)), advice=first.trail.advice or _ASSUME_ADVICE)


def _chains(origins: Sequence[_Origin]) -> tuple[Chain, ...]:
    """One for each place that an operand comes from."""
    return tuple({(each.operand, each.cause.span): each.chain for each in reversed(origins)}.values())[::-1]
