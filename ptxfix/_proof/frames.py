"""Calling contexts, which keep one caller's addresses and template arguments apart from another's."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ptxfix._ir import Function, Kind, Node, Record, Variable

_CONTEXT_DEPTH = 6
_INSTANCE_DEPTH = 8


class Shape(NamedTuple):
    """A type with its names resolved."""

    kind: Kind
    bits: int = 0
    signed: bool = False
    element: "Shape | None" = None
    extent: "tuple[Node, Frame] | None" = None
    records: tuple[Record, ...] = ()  # any one of them
    arguments: "tuple[Shape, ...] | None" = None
    is_reference: bool = False
    may_refer: bool = False  # it is read as a value, though it may be a reference
    is_enum: bool = False
    value: "tuple[Node, Frame] | None" = None  # a template argument that may be no type

    @property
    def is_scalar(self) -> bool:
        return self.kind in (Kind.INTEGER, Kind.FLOAT, Kind.POINTER)

    @property
    def is_vague(self) -> bool:
        return self.kind in (Kind.DEDUCED, Kind.UNKNOWN)

    @property
    def depth(self) -> int:
        inner = [each.depth for each in (self.element, *(self.arguments or ())) if each]
        return 1 + max([*inner, *(each[1].depth for each in (self.value, self.extent) if each), 0])


UNKNOWN_SHAPE = Shape(Kind.UNKNOWN)
DEDUCED_SHAPE = Shape(Kind.DEDUCED)
Bound = tuple[tuple[Variable, Shape], ...]  # the arguments of the class and alias templates around some code


class Link(NamedTuple):
    site: Node
    caller: Function
    bound: Bound


@dataclass(eq=False)
class Frame:
    """A function as the last few calls reached it. With no calls it stands for every call there is."""

    function: Function
    calls: tuple[Link, ...]
    outer: "Frame | None"  # of the function that a lambda is written in
    bound: Bound
    element: int | None  # while a pack is expanded, the element that its name stands for
    depth: int  # how far template arguments nest in it
    whole: "Frame" = field(init=False)

    def argument(self, parameter: Variable) -> Shape | None:
        for each, shape in self.bound:
            if each is parameter:
                return shape
        return self.outer.argument(parameter) if self.outer else None


class Frames:
    """Makes each frame once, so that frames compare by identity."""

    def __init__(self) -> None:
        self._made: dict[tuple[object, ...], Frame] = {}

    def get(
        self,
        function: Function,
        calls: tuple[Link, ...] = (),
        outer: Frame | None = None,
        bound: Bound = (),
        element: int | None = None,
    ) -> Frame:
        if function.parent and outer is None:
            outer = self.get(function.parent)
        key = (function, calls, outer, bound, element)
        if key not in self._made:
            inherited = (shape for each in (bound, *(link.bound for link in calls)) for _, shape in each)
            depth = max((shape.depth for shape in inherited), default=outer.depth if outer else 0)
            if depth > _INSTANCE_DEPTH:  # a template that instantiates itself would never end
                frame = self.get(function, tuple(link._replace(bound=()) for link in calls), outer, (), element)
            else:
                frame = Frame(function, calls, outer, bound, element, depth)
                frame.whole = frame if element is None else self.get(function, calls, outer, bound)
            self._made[key] = frame
        return self._made[key]

    def callee(self, function: Function, site: Node, caller: Frame, outer: Frame | None, bound: Bound) -> Frame:
        # Overloads that call each other by name would make a context for every order of them.
        names = [caller.function.name, *(link.caller.name for link in caller.calls)]
        earlier = (
            () if names.count(function.name) > 1 or any(link.site is site for link in caller.calls) else caller.calls
        )
        return self.get(function, (*earlier, Link(site, caller.function, caller.bound))[-_CONTEXT_DEPTH:], outer, bound)

    def caller(self, frame: Frame) -> Frame:
        """Good for types and constants only: no call need ever have entered it."""
        return self.get(frame.calls[-1].caller, frame.calls[:-1], bound=frame.calls[-1].bound)

    def at_element(self, frame: Frame, element: int) -> Frame:
        return self.get(frame.function, frame.calls, frame.outer, frame.bound, element)

    def home_of(self, variable: Variable, frame: Frame) -> Frame:
        home: Frame | None = frame.whole
        while home and home.function is not variable.owner:
            home = home.outer
        return home or self.get(variable.owner, bound=frame.bound if variable.owner.record else ())
