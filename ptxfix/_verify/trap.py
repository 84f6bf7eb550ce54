"""Recognise, in PTX, the run-time check that traps on a peer's address."""

import re
from collections.abc import Hashable, Iterable

from ptxfix._frontends.ptx_module import ModuleCopy
from ptxfix._ptx.instructions import Instruction, Statement

_OWN_RANK = "%cluster_ctarank"
_NAME = re.compile(r"[\w$%]+")
_LOOK_BACK = 200


def is_trapped(found: ModuleCopy) -> bool:
    """Whether the straight-line code before the copy traps unless both of its addresses are the running CTA's."""
    copy, statements = found.copy, found.routine.statements
    position = next(index for index, each in enumerate(statements) if each is copy.instruction)
    run = _Run(copy.instruction.predicate)
    run.follow(statements[max(position - _LOOK_BACK, 0) : position])
    return all(address and run.value(address) in run.checked for address in (copy.destination, copy.barrier))


class _Run:
    """Registers as terms, for a thread that goes on to make the copy."""

    def __init__(self, predicate: str | None) -> None:
        self.checked: set[Hashable] = set()
        self._predicate = predicate
        self._terms: dict[str, Hashable] = {}
        self._declared: list[list[str]] = [[]]

    def value(self, operand: str) -> Hashable:
        base, _, displacement = (part.strip() for part in operand.partition("+"))
        term = self._terms.get(base, base)
        return ("+", term, displacement) if displacement else term

    def follow(self, statements: Iterable[Statement]) -> None:
        for statement in statements:
            if isinstance(statement, Instruction):
                self._execute(statement)
            elif statement.kind in ("label", "unreadable"):
                self.checked.clear()
                self._forget(list(self._terms))
            elif statement.text == "{":
                self._declared.append([])
            elif statement.text == "}":
                self._forget(self._declared.pop() if len(self._declared) > 1 else ())
            elif statement.text.startswith(".reg"):
                self._declared[-1] += _NAME.findall(statement.text)
                self._forget(_NAME.findall(statement.text))

    def _execute(self, instruction: Instruction) -> None:
        target, *inputs = instruction.operands or ("",)
        if instruction.name == "trap":
            term = self._terms.get(instruction.predicate or "")
            self.checked |= term if isinstance(term, frozenset) else set()
        elif not target.startswith("["):
            term = self._term(instruction, inputs) if instruction.predicate in (None, self._predicate) else None
            self._forget(_NAME.findall(target))
            if term is not None:
                self._terms[target] = term

    def _term(self, instruction: Instruction, inputs: list[str]) -> Hashable:
        """A frozenset is a predicate that holds if any of its addresses is a peer's."""
        match instruction.words, [self.value(each) for each in inputs]:
            case ("mov", "u32" | "b32" | "s32") | ("cvt", "u32", "u64"), [term]:
                return term
            case ("add", "u32" | "s32"), [term, str(displacement)] if displacement[0].isdigit():
                return "+", term, displacement
            case ("getctarank", "shared::cluster", _), [term]:
                return "rank", term
            case ("setp", "ne", _), [("rank", term), other] | [other, ("rank", term)] if other == _OWN_RANK:
                return frozenset([term])
            case ("or", "pred"), [frozenset() as first, frozenset() as second]:
                return first | second
        return None

    def _forget(self, names: Iterable[str]) -> None:
        for name in names:
            self._terms[name] = object()
            if name == (self._predicate or "").lstrip("!"):  # what was checked under its old value no longer counts
                self.checked.clear()
                self._terms = {each: object() for each in self._terms}
