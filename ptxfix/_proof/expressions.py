"""The backward trace: from an expression to the values that it can have."""

from collections.abc import Callable, Sequence

from ptxfix import _ir as ir
from ptxfix._ir import Kind
from ptxfix._proof import arithmetic
from ptxfix._proof.constants import depends_on_template
from ptxfix._proof.frames import DEDUCED_SHAPE, Frame, Shape
from ptxfix._proof.names import Meaning
from ptxfix._proof.part import Part
from ptxfix._proof.solver import question
from ptxfix._proof.values import (
    RUNTIME,
    Address,
    Code,
    Constant,
    Form,
    Found,
    Items,
    Mark,
    Number,
    Object,
    Place,
    Trail,
    Value,
    Values,
    doubt,
    origin,
)

TRUTH_OPERATORS = frozenset({"==", "!=", "<", ">", "<=", ">=", "<=>", "&&", "||", "!"})
_NUMBER = Shape(Kind.DEDUCED)
_SMALL_LIMIT = 1024
_WIDEST_SCALAR = 4
_CONSTANT_ADVICE = "a constant address names CTA 0; start from a `__shared__` object instead"


class Expressions(Part):
    @question
    def evaluate(self, node: ir.Node, frame: Frame) -> Found:
        """The places that an lvalue names, or the values of anything else."""
        places, calls = self.trace.places, self.trace.calls
        match node:
            case ir.Use():
                yield from places.of_variable(node.variable, frame)
            case ir.Name():
                yield from places.of_name(node, frame)
            case ir.Member():
                yield from places.of_member(node, frame)
                yield from calls.results(node, frame) if node.name.isdigit() else ()
            case ir.Incoming():
                yield from self.trace.callers.passed(node, frame, self.evaluate)
            case ir.Store():
                yield from self.evaluate(node.target, frame).items()
            case ir.Choice():
                yield from self._chosen(node, frame, self.evaluate)
            case ir.Expansion():
                yield from self.evaluate(node.pattern, frame).items()
            case ir.Cast():
                yield from self._cast(node, frame)
            case ir.Call():
                yield from calls.results(node, frame)
            case ir.Operation(operator=symbol) if symbol in TRUTH_OPERATORS:
                yield RUNTIME, origin(node.span, "a truth value")
            case ir.Operation(operator="%" | "&", operands=(left, right)) if self._bounds(right, left, frame):
                yield from (
                    (RUNTIME, origin(node.span, "a remainder, or some low bits")) for _ in self.value(right, frame)
                )
            case ir.Operation() | ir.Index() | ir.Dereference() | ir.AddressOf():
                if self._has_class_operand(node, frame) or self.trace.operators.for_enums(node, frame):
                    results = calls.results(node, frame)
                    yield from (
                        self._pointees(results, node) if isinstance(node, ir.Dereference) and node.is_arrow else results
                    )
                yield from self._operation(node, frame) if isinstance(node, ir.Operation) else places.of(node, frame)
            case _:
                yield from self._leaf(node, frame)

    @question
    def value(self, node: ir.Node, frame: Frame) -> Found:
        if isinstance(node, ir.Incoming):
            yield from self.trace.callers.passed(node, frame, self.value)
        elif isinstance(node, ir.Choice):
            yield from self._chosen(node, frame, self.value)
        else:
            yield from self.trace.memory.loaded(self.evaluate(node, frame).items(), node)

    def _chosen(self, node: ir.Choice, frame: Frame, evaluate: Callable[[ir.Node, Frame], Values]) -> Found:
        for position, option in enumerate(node.options):
            if way := self.under(node.conditions[position : position + 1], option, frame):
                yield from ((value, trail.through(way)) for value, trail in evaluate(option, frame).items())

    def under(self, conditions: Sequence[ir.Condition], node: ir.Node, frame: Frame) -> Trail | None:
        """None if constants rule the node out. Otherwise a trail, which is a guess if constants might."""
        way = origin(node.span, "runs only in some instantiations")
        for test, holds in conditions:
            value = self.shapes.constants.value(test, frame)
            if value is not None and bool(value) != holds:
                return None
            if value is None and depends_on_template(test):
                way = way._replace(guess=way.step)
        return way

    def scalars(self, node: ir.Node, frame: Frame, shape: Shape = _NUMBER) -> Found:
        """The node's values, converted to a type that is no class."""
        for value, trail in self.value(node, frame).items():
            yield from self.converted(value, trail, shape, node, frame)

    def converted(self, value: Value, trail: Trail, shape: Shape, node: ir.Node, frame: Frame) -> Found:
        if isinstance(value, Object):
            for result, through in self.trace.operators.conversions(value, trail, node, frame):
                if isinstance(result, Object | Items):
                    yield doubt(through, node.span, "a chain of conversions is not modelled")
                else:
                    yield arithmetic.converted(result, through, shape, node.span)
        elif isinstance(value, Items):
            if not value.braces.items and not value.braces.is_default:
                yield arithmetic.converted(Constant(0), trail, shape, node.span)
            for item in value.braces.items:
                yield from self._item(item, value.frame, shape).items()
        else:
            yield arithmetic.converted(value, trail, shape, node.span)

    @question
    def _item(self, item: ir.Node, frame: Frame, shape: Shape) -> Found:
        return self.scalars(item, frame, shape)

    def combined(self, node: ir.Node, symbol: str, lefts: Values, rights: Values, frame: Frame) -> Found:
        for left in lefts.items():
            for right in rights.items():
                pointer = next((each for each, _ in (left, right) if isinstance(each, Address)), None)
                stride = self._stride(pointer) if pointer and pointer.form is Form.POINTER else 0
                yield arithmetic.binary(node, symbol, left, right, stride)

    @question
    def operand(self, node: ir.Node, frame: Frame) -> Found:
        return self.scalars(node, frame)

    def _bounds(self, limit: ir.Node, operand: ir.Node, frame: Frame) -> bool:
        """Whether `operand % limit` is small whatever the operand is, which then need not be traced."""
        if _is_constant(operand) or not _is_constant(limit) or self.shapes.static(operand, frame).records:
            return False
        return all(isinstance(each, Constant) and 0 <= each.value <= _SMALL_LIMIT for each in self.value(limit, frame))

    def _pointees(self, pointers: Found, node: ir.Node) -> Found:
        return (self.trace.places.pointee(*each, node) for each in self.trace.memory.loaded(pointers, node))

    def _has_class_operand(self, node: ir.Node, frame: Frame) -> bool:
        operands = [node.base] if isinstance(node, ir.Index) else node.children()
        values = (value for each in operands for value in self.trace.places.objects(each, frame))
        return any(isinstance(each, Place) and (each.shape.records or each.shape.is_vague) for each in values)

    def _operation(self, node: ir.Operation, frame: Frame) -> Found:
        if node.operator == ir.OVERLOAD:
            return
        if node.operator == ir.VARYING:
            for value, trail in self.value(node.operands[0], frame).items():
                yield (value.as_number if isinstance(value, Constant) else value), trail
        elif node.operator == ir.MIX or len(node.operands) == 1:
            if not node.operands:
                yield RUNTIME, origin(node.span, "a run-time value")
            for operand in node.operands:
                for value, trail in self._built_in_operand(node, operand, frame).items():
                    yield arithmetic.unary(node, value, trail)
        else:
            left, right = (self._built_in_operand(node, each, frame) for each in node.operands)
            yield from self.combined(node, node.operator, left, right, frame)

    def _built_in_operand(self, node: ir.Operation, operand: ir.Node, frame: Frame) -> Values:
        """An object takes part in built-in arithmetic only through a conversion."""
        values = self.value(operand, frame)
        if not any(isinstance(each, Object | Items) for each in values):
            return values
        if not self.trace.calls.entries(node, frame):
            return self.operand(operand, frame)
        converts = any(
            isinstance(each, Object) and self.trace.operators.can_convert(each.place.shape, frame) for each in values
        )
        return (
            self.operand(operand, frame) if converts else {k: v for k, v in values.items() if not isinstance(k, Object)}
        )

    def _cast(self, node: ir.Cast, frame: Frame) -> Found:
        shape = self.shapes.resolve(node.type, frame)
        if shape.kind is Kind.VOID:
            return
        if not shape.is_reference:
            yield from self.scalars(node.operand, frame, shape)
            return
        forwards = shape.is_vague and not node.type.needs_lvalue and not node.type.is_read_only  # `static_cast<T&&>`
        view = DEDUCED_SHAPE if forwards else shape._replace(is_reference=False)
        for value, trail in self.evaluate(node.operand, frame).items():
            yield (self.trace.places.viewed(value, view) if isinstance(value, Place) else value), trail

    def _leaf(self, node: ir.Node, frame: Frame) -> Found:
        match node:
            case ir.Integer():
                yield Constant(node.value, node.bits, node.signed), origin(node.span, "a constant", _CONSTANT_ADVICE)
            case ir.Null():
                yield Mark.NULL, origin(node.span, "a null pointer")
            case ir.Runtime():
                yield RUNTIME, origin(node.span, node.what)
            case ir.Braces():
                yield Items(node, frame), origin(node.span, "a list of values")
            case ir.Closure():
                outer = frame.whole if node.function.parent else None
                yield Code(node.function, outer), origin(node.span, "a function")
            case ir.SizeOf():
                shape = self.shapes.resolve(node.type, frame)
                exact = shape.kind is Kind.INTEGER and shape.bits >= 8
                size = (
                    Constant(shape.bits // 8, 64, signed=False) if exact else Number(self._size(shape, is_cast=False))
                )
                yield size, origin(node.span, "a size", _CONSTANT_ADVICE)
            case ir.Unmodelled():
                yield doubt(None, node.span, node.why, "write this part in a plainer form")

    def _stride(self, pointer: Address) -> int:
        """An array's own elements fit in shared memory, so only a cast can make a stride reach a peer."""
        return self._size(pointer.view or pointer.place.shape, is_cast=pointer.view is not None)

    def _size(self, shape: Shape, *, is_cast: bool, depth: int = 0) -> int:
        """About the log2 of a type's size."""
        if shape.kind is Kind.ARRAY and shape.element:
            is_counted = shape.extent and (is_cast or isinstance(shape.extent[0], ir.Integer | ir.Operation))
            counts = self.operand(*shape.extent) if shape.extent and is_counted else ()
            count = max((each.as_number.scale for each in counts if isinstance(each, Constant)), default=0)
            return count + self._size(shape.element, is_cast=is_cast, depth=depth)
        if shape.kind is Kind.RECORD and is_cast and depth < 3:
            fields = (
                self.shapes.of_field(field, Meaning(field, bound))
                for record, bound in self.names.lineage(shape)
                for field in record.fields
                if field.type.kind is Kind.ARRAY
            )
            return max((self._size(field, is_cast=True, depth=depth + 1) for field in fields), default=_WIDEST_SCALAR)
        if shape.kind is Kind.INTEGER:
            return max(shape.bits // 8 - 1, 0).bit_length()
        return 0 if shape.kind is Kind.VOID else 2 if shape.kind is Kind.FLOAT else _WIDEST_SCALAR


def _is_constant(node: ir.Node) -> bool:
    if isinstance(node, ir.Use):
        values = [each.value for each in node.variable.owner.links.initialisers.get(node.variable, ())]
        return node.variable.type.const and all(isinstance(each, ir.Integer | ir.Name) for each in values)
    return isinstance(node, ir.Integer | ir.Name | ir.Operation | ir.Cast) and all(map(_is_constant, node.children()))
