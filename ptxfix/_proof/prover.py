"""From the values of a copy's operands to a verdict."""

import operator
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ptxfix import _limits
from ptxfix._errors import LimitError
from ptxfix._ir import Node, Operands
from ptxfix._model import Chain, Step, Verdict
from ptxfix._program import Program
from ptxfix._proof.trace import Trace
from ptxfix._proof.values import Address, Form, Mark, Trail, Value, Values, is_peer

_RUNS_AFTER_VERDICT = 2000  # enough for a small trace to finish, and so to be kept for the next copy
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
        return self.is_local or self.value is Mark.NULL or self.value is Mark.UNREACHED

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
        return self.trail.cause


class Prover:
    """Proves the copies of one program, and shares what it learns between them."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._traces: dict[bool, Trace] = program.traces

    def prove(self, instances: Sequence[Operands]) -> Proof:
        if not instances:
            return Proof(Verdict.UNPROVEN, "the code around the copy could not be read", advice=_ASSUME_ADVICE)
        origins, stop = self._origins(instances, hunts=False)
        doubts = [each for each in origins if not each.is_harmless]
        if not doubts and not stop:
            return _local_unless_unreached(origins)
        if self._program.why_incomplete:
            return Proof(Verdict.UNPROVEN, f"the trace stopped: {self._program.why_incomplete}", advice=_ASSUME_ADVICE)
        if remote := _remote(origins) or (self.find_peer(instances) if stop else None):
            return remote
        if doubts:
            return _unproven(sorted(doubts, key=lambda each: not is_peer(each.value)))
        return Proof(Verdict.UNPROVEN, f"the trace stopped: {stop}", advice=_ASSUME_ADVICE)

    def find_peer(self, instances: Sequence[Operands]) -> Proof | None:
        """The proof that a peer's address reaches a copy, if there is one."""
        if not any(self._program.may_hold_peers(each.function.span.source) for each in instances):
            return None
        origins, _ = self._origins(instances, hunts=True)
        return None if self._program.why_incomplete else _remote(origins)

    def _origins(self, instances: Sequence[Operands], *, hunts: bool) -> tuple[list[_Origin], str]:
        """What reaches the operands, and why the trace ended early if it did."""
        # Work that is left undone must not count as done for the next copy, so only a finished trace is kept.
        trace = self._traces.pop(hunts, None) or Trace(self._program, hunts=hunts)
        solver, origins = trace.solver, list[_Origin]()
        solver.limit = solver.steps + _limits.TRACE_STEPS
        operands = [
            (name, node, trace.frames.get(each.function))
            for each in instances
            for name, node in (("destination", each.destination), ("barrier", each.barrier))
        ]
        answers: list[Values] = []
        is_settled, settled_at = False, sys.maxsize
        try:
            while True:
                latest = [trace.expressions.operand(node, frame) for _, node, frame in operands]
                if len(latest) != len(answers) or any(map(operator.is_not, latest, answers)):
                    answers = latest
                    origins = [
                        _Origin(*each[:2], *found)
                        for each, values in zip(operands, answers, strict=True)
                        for found in values.items()
                    ]
                    is_settled = any(each.is_remote if hunts else not each.is_harmless for each in origins)
                settled_at = min(settled_at, solver.runs) if is_settled else settled_at
                if is_settled and (solver.is_waiting or solver.runs > settled_at + _RUNS_AFTER_VERDICT):
                    return origins, "the verdict was clear"
                if not trace.advance():
                    self._traces[hunts] = trace
                    return origins, self._program.why_incomplete
        except LimitError as error:
            return origins, str(error)
        except RecursionError:
            return origins, "the code nests too deeply"
        finally:
            if hunts not in self._traces:
                solver.forget()


def _remote(origins: Sequence[_Origin]) -> Proof | None:
    remote = [each for each in origins if each.is_remote]
    operands = " and the ".join(dict.fromkeys(each.operand for each in remote))
    return Proof(Verdict.REMOTE, f"a peer's address reaches the {operands}", _chains(remote)) if remote else None


def _local_unless_unreached(origins: Sequence[_Origin]) -> Proof:
    local = [each for each in origins if each.is_local]
    if unreached := {"destination", "barrier"} - {each.operand for each in local}:
        shown = [each for each in origins if each.operand in unreached]
        reason = shown[0].cause.note if shown else "no address reaches the copy"
        return Proof(Verdict.UNPROVEN, reason, _chains(shown), f"scan the code that calls it too; {_ASSUME_ADVICE}")
    dead = dict.fromkeys(f"{each.cause.note} ({each.cause.span})" for each in origins if each.value is Mark.UNREACHED)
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
