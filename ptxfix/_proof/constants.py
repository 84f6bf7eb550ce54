"""Constants that are the same in every build of one instantiation, which decide branches and specialisations."""

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING

from ptxfix import _ir as ir
from ptxfix._ir import Kind, Storage
from ptxfix._proof.frames import Frame, Frames

if TYPE_CHECKING:
    from ptxfix._proof.shapes import Shapes

_DEPTH = 16
_SMALL = 128  # every integer type but bool holds these alike
_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "==": operator.eq, "!=": operator.ne, "<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge,
    "+": operator.add, "-": operator.sub, "*": operator.mul,
    "&&": lambda left, right: bool(left and right), "||": lambda left, right: bool(left or right),
}  # fmt: skip


class Constants:
    def __init__(self, frames: Frames, shapes: "Shapes") -> None:
        self._frames = frames
        self._shapes = shapes

    def value(self, node: ir.Node, frame: Frame, depth: int = 0) -> int | None:
        found = self._value(node, frame, depth + 1) if depth < _DEPTH else None
        return int(found) if found is not None and 0 <= found < _SMALL else None

    def _value(self, node: ir.Node, frame: Frame, depth: int) -> int | None:
        match node:
            case ir.Integer(is_from_macro=False):  # the build's flags may give a macro another value
                return node.value
            case ir.Operation(operator="!", operands=(operand,)):
                found = self.value(operand, frame, depth)
                return None if found is None else not found
            case ir.Operation(operands=(left, right)) if node.operator in _OPERATORS:
                first = self.value(left, frame, depth)
                second = None if first is None else self.value(right, frame, depth)
                return None if first is None or second is None else _OPERATORS[node.operator](first, second)
            case ir.Use(variable=variable) | ir.Name(parameter=ir.Variable() as variable):
                found = self._of_variable(variable, frame, depth)
                is_bool = variable.type.kind is Kind.INTEGER and variable.type.bits == 1
                return bool(found) if found and is_bool else found
        return None

    def _of_variable(self, variable: ir.Variable, frame: Frame, depth: int) -> int | None:
        home = self._frames.home_of(variable, frame)
        if variable.storage is not Storage.TEMPLATE:
            is_constant = variable.type.const and variable.type.kind in (Kind.INTEGER, Kind.DEDUCED)
            stores = variable.owner.links.initialisers.get(variable, ()) if is_constant else ()
            return self.value(stores[0].value, home, depth) if len(stores) == 1 else None
        if variable.is_pack:
            return None
        if bound := frame.argument(variable):
            return self.value(*bound.value, depth) if bound.value else None
        given = self._shapes.given(variable, home)
        return self.value(*given, depth) if given else None


def depends_on_template(node: ir.Node) -> bool:
    """Whether a condition is one that the compiler decides, for each instantiation."""
    if isinstance(node, ir.Operation):
        return any(map(depends_on_template, node.operands))
    return isinstance(node, ir.Name)
