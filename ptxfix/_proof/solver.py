"""A demand-driven fixed point. Questions may depend on each other in cycles; answers only grow."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from ptxfix import _limits
from ptxfix._errors import LimitError
from ptxfix._program import Program
from ptxfix._proof.values import Trail, merged

_NESTED_QUESTIONS = 40  # deeper ones wait their turn, so a long call chain needs no deep stack
_COSTLY = 100
_ROUNDS_PER_SEARCH = 16  # new callers may end a trace, so they are sought even while answers still grow

Answer = TypeVar("Answer", bound=Hashable)
Arguments = ParamSpec("Arguments")
Question = tuple[Any, ...]  # a method, its object and its arguments


class Solver:
    def __init__(self, program: Program) -> None:
        self._program = program
        self.runs = 0
        self.steps = 0  # each question asked and each value found, since one run can handle thousands
        self.limit = _limits.TRACE_STEPS
        self._answers: dict[Question, dict[Any, Trail]] = {}
        self._askers: dict[Question, dict[Question, None]] = {}
        self._stack: list[Question] = []
        self._urgent: dict[Question, None] = {}  # an answer that they read has grown
        self._asked: list[int] = []  # how many questions each one on the stack has asked
        self._costly: set[Question] = set()
        self._waited = 0
        self._rounds = 0
        self._waiting: deque[Question] = deque()

    def ask(self, question: Question, *, patiently: bool = False) -> dict[Any, Trail]:
        """What is known so far. The asker runs again whenever that grows."""
        self.steps += 1
        if question not in self._askers:
            self._askers[question] = {}
            self._answers.setdefault(question, {})
            if patiently or len(self._stack) >= _NESTED_QUESTIONS:
                self._waiting.append(question)
            else:
                self._run(question)
        if self._stack:
            self._askers[question][self._stack[-1]] = None
            self._asked[-1] += 1
        return self._answers[question]

    def tell(self, question: Question, found: Iterable[tuple[Any, Trail]]) -> None:
        found = list(found)  # first, since producing them may add to this very answer
        self.steps += len(found)
        grown = merged(self._answers.get(question, {}), found)
        if grown is not None:
            self._answers[question] = grown
            self._urgent.update(self._askers.get(question, {}))

    def forget(self) -> None:
        """Free the answers of a trace that is given up. They hold it in cycles, which are rarely collected."""
        self._answers.clear()
        self._askers.clear()

    @property
    def is_waiting(self) -> bool:
        """Whether all that is left is new ground."""
        return bool(self._waiting) and not self._urgent

    def advance(self) -> bool:
        """Do one round of the work that is left, if any is."""
        self._rounds += 1
        has_work = bool(self._urgent or self._waiting)
        # Ever more at a time, so that what depends on all of them is not worked out again for each.
        goal = self._waited + 1 + self._waited // 4
        searches = not self._urgent or self._rounds % _ROUNDS_PER_SEARCH == 0
        while searches and self._waiting and self._waited < goal:
            self._waited += 1
            self._run(self._waiting.popleft())
        # A question that asks many others waits until the cheap ones have settled.
        for question in [each for each in self._urgent if each not in self._costly] or list(self._urgent):
            self._urgent.pop(question, None)
            self._run(question)
        return has_work

    def _run(self, question: Question) -> None:
        self.runs += 1
        if self.steps > self.limit:
            raise LimitError(f"it reached its limit of {_limits.TRACE_STEPS:,} steps")
        if self._program.why_incomplete:
            raise LimitError(self._program.why_incomplete)
        self._stack.append(question)
        self._asked.append(0)
        try:
            self.tell(question, question[0](*question[1:]))
        finally:
            self._stack.pop()
            if self._asked.pop() > _COSTLY:
                self._costly.add(question)


class _Asker(Protocol):
    solver: Solver


Asker = TypeVar("Asker", bound=_Asker)


def question(
    method: Callable[Concatenate[Asker, Arguments], Iterable[tuple[Answer, Trail]]],
) -> Callable[Concatenate[Asker, Arguments], dict[Answer, Trail]]:
    """Make a generator method a remembered question. It must yield no less when what it reads grows."""

    @wraps(method)
    def ask(asker: Asker, /, *arguments: Arguments.args, **_: Arguments.kwargs) -> dict[Answer, Trail]:
        return asker.solver.ask((method, asker, *arguments))

    return ask


def asked(method: Callable[..., object], asker: _Asker, *arguments: object) -> Question:
    """The question that calling a `@question` method asks."""
    return (vars(method)["__wrapped__"], asker, *arguments)
