"""What the proof may ask about the code outside the function that it is in."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from ptxfix._ir import Call, Closure, Function
from ptxfix._model import Step


@dataclass
class Callers:
    calls: list[tuple[Function, Call]] = field(default_factory=list)
    unreadable: list[Step] = field(default_factory=list)


class Program:
    """A closed set of functions that call each other directly, as `Call(Closure(function), ...)`."""

    def __init__(self, functions: Iterable[Function] = ()) -> None:
        self._callers: dict[Function, Callers] = {}
        for function in functions:
            for closure in function.links.closures:
                for parent in function.links.parents.get(closure, ()):
                    if isinstance(parent, Call) and parent.callee is closure:
                        self._callers.setdefault(closure.function, Callers()).calls.append((function, parent))

    def add_unreadable_caller(self, function: Function, where: Step) -> None:
        self._callers.setdefault(function, Callers()).unreadable.append(where)
