"""Calling contexts, which keep one caller's addresses apart from another's."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ptxfix._ir import Function, Node, Variable

_CONTEXT_DEPTH = 6


class Link(NamedTuple):
    site: Node
    caller: Function


@dataclass(eq=False)
class Frame:
    """A function as the last few calls reached it. With no calls it stands for every call there is."""

    function: Function
    calls: tuple[Link, ...]
    outer: "Frame | None"  # of the function that a lambda is written in
    element: int | None = None  # while a pack is expanded, the element that its name stands for
    whole: "Frame" = field(init=False)

    def home_of(self, variable: Variable) -> "Frame | None":
        frame: Frame | None = self.whole
        while frame and frame.function is not variable.owner:
            frame = frame.outer
        return frame


class Frames:
    """Makes each frame once, so that frames compare by identity."""

    def __init__(self) -> None:
        self._made: dict[tuple[object, ...], Frame] = {}

    def get(
        self, function: Function, calls: tuple[Link, ...] = (), outer: Frame | None = None, element: int | None = None
    ) -> Frame:
        if function.parent and outer is None:
            outer = self.get(function.parent)
        key = (function, calls, outer, element)
        if key not in self._made:
            frame = self._made[key] = Frame(function, calls, outer, element)
            frame.whole = frame if element is None else self.get(function, calls, outer)
        return self._made[key]

    def callee(self, function: Function, site: Node, caller: Frame, outer: Frame | None = None) -> Frame:
        link = Link(site, caller.function)
        earlier = caller.calls[: caller.calls.index(link)] if link in caller.calls else caller.calls
        return self.get(function, (*earlier, link)[-_CONTEXT_DEPTH:], outer)

    def caller(self, frame: Frame) -> Frame:
        """Good for resolving types only: a context that was cut short stands for more calls than it names."""
        return self.get(frame.calls[-1].caller, frame.calls[:-1])

    def at_element(self, frame: Frame, element: int) -> Frame:
        return self.get(frame.function, frame.calls, frame.outer, element)

    def home_of(self, variable: Variable, frame: Frame) -> Frame:
        return frame.home_of(variable) or self.get(variable.owner)
