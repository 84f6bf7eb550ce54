"""The calls that operators, conversions and structured bindings hide."""

from collections.abc import Iterator

from ptxfix import _ir as ir
from ptxfix._ir import Kind
from ptxfix._proof.arguments import Argument, Arguments
from ptxfix._proof.frames import Frame, Shape
from ptxfix._proof.names import Meaning, Meanings
from ptxfix._proof.part import Part
from ptxfix._proof.places import OUTSIDE_ADVICE
from ptxfix._proof.solver import question
from ptxfix._proof.values import RUNTIME, Cell, Found, Object, Place, Trail, origin

# Marks a way into the `operator[]` of any class, which counts only if it gives a peer's address.
ANY_CLASS_ADVICE = "name the element type"
_OPERATORS_DEEP = 4  # how far an enum is followed through the results of operators


class Operators(Part):
    def entries(self, node: ir.Node, frame: Frame) -> Iterator[tuple[Frame, Trail]]:
        name, calls = operator_name(node), self.trace.calls
        if name is None:
            return
        operands = tuple(Argument(each, frame) for each in node.children())
        if isinstance(node, ir.Member) and not self._unpacks_with_get(node, frame):
            return
        yield from calls.enter(self.for_enums(node, frame), node, frame, Arguments(operands), None)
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
            yield from calls.enter(self._free(name, node, frame), node, frame, Arguments(operands), None)

    def _free(self, name: str, node: ir.Node, frame: Frame) -> list[Meaning]:
        if isinstance(node, ir.AddressOf):  # nearly all with this name are the binary operator, and need not be read
            return [Meaning(each, is_certain=False) for each in self.program.address_operators(frame.function)]
        return Meanings().add(self.program.lookup(ir.Name(node.span, name, frame.function))).found

    def _unpacks_with_get(self, node: ir.Member, frame: Frame) -> bool:
        """Whether a structured binding may call a `get`, rather than name a field."""
        objects = self.trace.places.objects(node.base, frame)
        records = (record for each in objects if isinstance(each, Place) for record in each.shape.records)
        return any(self.program.is_tuple_like(record.name) for record in records)

    def for_enums(self, node: ir.Node, frame: Frame) -> list[Meaning]:
        """An enum is traced as a number, so its operators run beside the built-in ones."""
        name = operator_name(node) if isinstance(node, ir.Operation) and not self.trace.hunts else None
        if not name or not any(self._is_enum(each, frame) for each in node.children()):
            return []
        return [Meaning(each, is_certain=False) for each in self.program.enum_operators(name, frame.function)]

    def _is_enum(self, node: ir.Node, frame: Frame, depth: int = 0) -> bool:
        if isinstance(node, ir.Cast):
            return self.shapes.resolve(node.type, frame).is_enum
        if isinstance(node, ir.Operation):
            return depth < _OPERATORS_DEEP and any(self._is_enum(each, frame, depth + 1) for each in node.operands)
        if isinstance(node, ir.Name) and node.parameter:
            return self.shapes.resolve(node.parameter.type, frame).is_enum
        values = () if isinstance(node, ir.Integer) else self.trace.expressions.evaluate(node, frame)
        places = [each for each in values if isinstance(each, Place)]
        return any(each.shape.is_enum or (each.shape.is_vague and self._deduced_enum(each.cell)) for each in places)

    @question
    def _deduced_enum(self, cell: Cell) -> Found:
        for store in cell.variable.owner.links.initialisers.get(cell.variable, ()):
            if self._is_enum(store.value, cell.frame):
                yield RUNTIME, origin(store.span, "an enum")

    def is_overloaded(self, node: ir.Node, shape: Shape, frame: Frame) -> bool:
        return bool(self.names.members(shape, operator_name(node) or "", frame.function).found)

    def can_convert(self, shape: Shape, frame: Frame) -> bool:
        return bool(self.names.members(shape, ir.CONVERSION, frame.function).found)

    def conversions(self, value: Object, trail: Trail, node: ir.Node, frame: Frame) -> Found:
        members = self.names.members(value.place.shape, ir.CONVERSION, frame.function).found
        if not members:
            yield RUNTIME, origin(node.span, "an object whose conversion cannot be read", OUTSIDE_ADVICE)
            yield from self.trace.templates.written_in(value.place.shape)
        for entry, way in self.trace.calls.enter(members, node, frame, Arguments(), (value.place, trail)):
            for result, through in self.trace.memory.loaded(self.trace.calls.returned(entry), node):
                yield result, through.through(way)


def operator_name(node: ir.Node) -> str | None:
    match node:
        case ir.Index():
            return "operator[]"
        case ir.Dereference():
            return "operator->" if node.is_arrow else "operator*"
        case ir.Member() if node.name.isdigit():
            return "get"
        case ir.AddressOf():
            return "operator&"
        case ir.Operation() if node.spelling or not node.operator[0].isalpha():
            return f"operator{node.spelling or node.operator}"
    return None
