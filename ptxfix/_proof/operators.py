"""The calls that a class's operators and conversions hide."""

from collections.abc import Iterator

from ptxfix import _ir as ir
from ptxfix._ir import Kind
from ptxfix._proof.arguments import Argument, Arguments
from ptxfix._proof.frames import Frame, Shape
from ptxfix._proof.names import Meanings
from ptxfix._proof.part import Part
from ptxfix._proof.places import OUTSIDE_ADVICE
from ptxfix._proof.values import RUNTIME, Found, Object, Place, Trail, origin

# Marks a way into the `operator[]` of any class, which counts only if it gives a peer's address.
ANY_CLASS_ADVICE = "name the element type"


class Operators(Part):
    def entries(self, node: ir.Node, frame: Frame) -> Iterator[tuple[Frame, Trail]]:
        name, calls = operator_name(node), self.trace.calls
        if name is None:
            return
        operands = tuple(Argument(each, frame) for each in node.children())
        meets_class = False
        for value, trail in self.trace.places.objects(*operands[0]).items():
            if not isinstance(value, Place):
                continue
            is_class = value.shape.kind is Kind.RECORD
            if is_class or (value.shape.is_vague and value.is_shared and isinstance(node, ir.Index)):
                meets_class |= is_class
                members = self.names.members(value.shape, name, frame.function).found
                for entry, way in calls.enter(members, node, frame, Arguments(operands[1:]), (value, trail)):
                    yield entry, way if is_class else way._replace(advice=ANY_CLASS_ADVICE)
        if isinstance(node, ir.Operation) and len(operands) > 1:
            meets_class |= any(isinstance(each, Object) for each in self.trace.expressions.value(*operands[1]))
        if meets_class and not isinstance(node, ir.Index):
            free = Meanings().add(self.program.lookup(ir.Name(node.span, name, frame.function))).found
            yield from calls.enter(free, node, frame, Arguments(operands), None)

    def is_overloaded(self, node: ir.Node, shape: Shape, frame: Frame) -> bool:
        return bool(self.names.members(shape, operator_name(node) or "", frame.function).found)

    def can_convert(self, shape: Shape, frame: Frame) -> bool:
        return bool(self.names.members(shape, ir.CONVERSION, frame.function).found)

    def conversions(self, value: Object, trail: Trail, node: ir.Node, frame: Frame) -> Found:
        members = self.names.members(value.place.shape, ir.CONVERSION, frame.function).found
        if not members:
            yield RUNTIME, origin(node.span, "an object whose conversion cannot be read", OUTSIDE_ADVICE)
        for entry, way in self.trace.calls.enter(members, node, frame, Arguments(), (value.place, trail)):
            for result, through in self.trace.memory.loaded(self.trace.calls.returned(entry), node):
                yield result, through.through(way)


def operator_name(node: ir.Node) -> str | None:
    match node:
        case ir.Index():
            return "operator[]"
        case ir.Dereference():
            return "operator->" if node.is_arrow else "operator*"
        case ir.AddressOf():
            return "operator&"
        case ir.Operation() if node.spelling or not node.operator[0].isalpha():
            return f"operator{node.spelling or node.operator}"
    return None
