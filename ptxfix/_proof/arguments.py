"""What a call passes, with its packs expanded."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from ptxfix import _ir as ir
from ptxfix._proof.frames import Frame
from ptxfix._proof.part import Part
from ptxfix._proof.values import Value

_PACK_ELEMENTS = 32


class Argument(NamedTuple):
    node: ir.Node
    frame: Frame


class Arguments(NamedTuple):
    each: tuple[Argument, ...] = ()
    known: int | None = None  # from this position on, a pack of unknown length hides which is which

    def given_to(self, parameter: ir.Variable, element: int | None) -> tuple[Argument, ...]:
        position = parameter.owner.parameters.index(parameter)
        if self.known is not None and position + (element or 0) >= self.known:
            return self.each[self.known :]
        if parameter.is_pack and element is None:
            return self.each[position:]
        position += (element or 0) if parameter.is_pack else 0
        return self.each[position : position + 1]


class Binding(NamedTuple):
    """One way into a frame."""

    site: ir.Node
    caller: Frame
    arguments: Arguments
    receiver: Value | None

    def pack_length(self, function: ir.Function) -> int | None:
        return len(self.arguments.each) - len(function.parameters) + 1 if self.arguments.known is None else None


class Packs(Part):
    def argument_lists(self, nodes: Sequence[ir.Node], frame: Frame) -> Iterator[Arguments]:
        """One for each length that the packs among the arguments can have."""
        for chosen in product(*(self._expanded(node, frame) for node in nodes)):
            each: list[Argument] = []
            known = None
            for node, expanded in zip(nodes, chosen, strict=True):
                if expanded is None and known is None:
                    known = len(each)
                each += [Argument(node, frame)] if expanded is None else expanded
            yield Arguments(tuple(each), known)

    def _expanded(self, node: ir.Node, frame: Frame) -> list[list[Argument] | None]:
        if not isinstance(node, ir.Expansion):
            return [[Argument(node, frame)]]
        function = frame.function
        if not any(each.is_pack and _uses(node, each) for each in function.parameters[-1:]):
            return [None]
        ways = self.trace.callers.ways(frame.whole)
        lengths = dict.fromkeys(way.pack_length(function) if isinstance(way, Binding) else None for way in ways)
        return [self._elements(node, frame, length) for length in lengths]

    def _elements(self, node: ir.Expansion, frame: Frame, length: int | None) -> list[Argument] | None:
        if length is None or length > _PACK_ELEMENTS:
            return None
        return [Argument(node.pattern, self.frames.at_element(frame, element)) for element in range(length)]


def _uses(node: ir.Node, variable: ir.Variable) -> bool:
    if isinstance(node, ir.Use):
        return node.variable is variable
    return any(_uses(each, variable) for each in node.children())
