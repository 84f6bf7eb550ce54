"""The calls that issue a copy, and what the source says of them."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ptxfix._embedded.opcodes import has_hole
from ptxfix._embedded.text import HOLE, Text
from ptxfix._finding import Objection, Reading, Weight
from ptxfix._model import Chain, Step
from ptxfix._ptx.bulk import CLUSTER, BulkCopy
from ptxfix._python import library
from ptxfix._python.module import UnreadableError, span_of
from ptxfix._python.program import Program
from ptxfix._python.solo import ADVICE, KernelFinder, doubt
from ptxfix._python.strings import Strings
from ptxfix._python.syntax import argument, around, scope_of
from ptxfix._python.trace import AddressTrace, Origin, Traced
from ptxfix._python.uses import Fate, Use
from ptxfix._python.values import Values

_OBJECTIONS = {
    Origin.PEER: "the {} is in another CTA",
    Origin.MAYBE_PEER: "the {} may be in another CTA",
    Origin.FOREIGN: "the {} is not known to be in this CTA's shared memory",
    Origin.CONSTANT: "the {} is not made from an address",
}
_FATES = {
    Fate.UNREAD: "no call that ptxfix can follow issues this opcode",
    Fate.COMPARED: "other text is compared with the opcode",
}
_UNFOLLOWED = "the opcode is handed to code that ptxfix cannot follow"


class IssuedCopy(NamedTuple):
    """One form of a copy, at one use of its opcode."""

    use: Use
    text: Text
    copy: BulkCopy

    @property
    def is_plain(self) -> bool:
        """Only a way to group copies: the rules give the verdict."""
        return self.copy.destination_space == CLUSTER and self.copy.is_unicast_load

    @property
    def form(self) -> tuple[bool, bool]:
        """Sorts the form that could be fixed first."""
        return not self.is_plain, self.copy.destination_space != CLUSTER

    @property
    def place(self) -> ast.AST:
        return self.use.call or self.use.node


class CopyStudy:
    def __init__(self, program: Program, library_files: tuple[Path, ...]) -> None:
        self.strings = Strings(Values(program))
        self.near_peers = Strings(Values(program, library.PEER_SIGN))  # enough where only a peer's address matters
        self.kernels = KernelFinder(self.strings, library_files)

    def reading(self, issues: Sequence[IssuedCopy], written: Sequence[ast.AST] = ()) -> Reading:
        """Whatever names the place where the opcode is `written` counts as a caller."""
        reach = self.kernels.reaching([*(issue.place for issue in issues), *written])
        is_explained = any(kernel.construct for kernel in reach.kernels)
        traced = _traced(issues, AddressTrace(self.near_peers if is_explained or reach.objection else self.strings))
        if traced.objection and (traced.objection.weight is Weight.CERTAINTY or not is_explained):
            return replace(traced, kernels=reach.kernels)
        return replace(reach, chains=traced.chains)

    def alarm(self, issues: Sequence[IssuedCopy]) -> Reading:
        """For a copy in the cta form. A caller that passes a peer's address may also turn the copy's branch off."""
        trace = AddressTrace(self.near_peers)
        for issue in issues:
            objection, function = _traced([issue], trace).objection, scope_of(issue.place)
            if objection and objection.weight is Weight.CERTAINTY:
                steps = objection.chains[0].steps
                is_own = type(function) is ast.Module or all(span_of(function).encloses(each.span) for each in steps)
                if is_own or not any(isinstance(each, ast.If | ast.IfExp) for each in around(issue.place)):
                    return Reading((), objection, objection.chains)
        return Reading(())


def _traced(issues: Sequence[IssuedCopy], trace: AddressTrace) -> Reading:
    chains, objections = dict[str, Chain](), list[Objection]()
    for issue in issues:
        span = span_of(issue.place)
        if why := _unfollowed(issue):
            objections.append(Objection(Weight.DOUBT, why, (Chain("opcode", (Step(span, why),)),), ADVICE))
        try:
            for operand, (origin, steps) in _operands(issue, trace):
                chain = Chain(operand, (Step(span, f"the copy takes its {operand}"), *steps))
                chains.setdefault(operand, chain)
                if origin in _OBJECTIONS:
                    weight, advice = (Weight.CERTAINTY, "") if origin is Origin.PEER else (Weight.DOUBT, ADVICE)
                    reason = f"{_OBJECTIONS[origin].format(operand)}: {steps[-1].note}"
                    objections.append(Objection(weight, reason, (chain,), advice))
        except (UnreadableError, RecursionError) as error:
            objections.append(doubt(error))
    return Reading((), max(objections, key=lambda each: each.weight, default=None), tuple(chains.values()))


def _operands(issue: IssuedCopy, trace: AddressTrace) -> Iterator[tuple[str, Traced]]:
    call, copy = issue.use.call, issue.copy
    if call is None or issue.use.fate is not Fate.ISSUED:
        return
    if library.assembly(call):
        yield "destination", trace.in_ptx(call, issue.text.string, copy.destination or "")
        yield "barrier", trace.in_ptx(call, issue.text.string, copy.barrier or "")
    elif library.tile_instruction(call):
        yield "destination", trace.of(argument(call, 1))
        yield "barrier", trace.of(argument(call, None, "mbar"))
    else:
        yield "destination", trace.of(argument(call, 0))
        yield "barrier", trace.of(argument(call, _barrier_position(copy)))


def _unfollowed(issue: IssuedCopy) -> str:
    instruction = issue.copy.instruction
    if issue.use.fate is not Fate.ISSUED:
        return issue.use.why or _FATES.get(issue.use.fate, _UNFOLLOWED)
    if has_hole(issue.text.string, issue.copy):
        return "a part of the opcode is decided only when the Python code runs"
    around = issue.text.string[: instruction.start] + issue.text.string[instruction.end :]
    is_open = HOLE in around + (issue.copy.destination or "") + (issue.copy.barrier or "")
    addresses = f"{issue.copy.destination} {issue.copy.barrier} "
    is_open |= any(f"${mark}" in addresses for mark in " +$")
    return "a part of the PTX is decided only when the Python code runs" if is_open else ""


def _barrier_position(copy: BulkCopy) -> int | None:
    """In TIRx it follows the coordinates, and only a multicast mask, a cache policy and im2col offsets follow it."""
    if any(name.startswith("im2col") for name in copy.modifiers):
        return next((2 + int(name[0]) for name in copy.modifiers if name in ("1d", "2d", "3d", "4d", "5d")), None)
    return -1 - sum(name.startswith(("multicast", "L2::cache_hint")) for name in copy.modifiers)
