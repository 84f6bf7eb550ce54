"""Python's operators on numbers, in the IR."""

import ast
import operator
from collections.abc import Callable

from ptxfix import _ir as ir
from ptxfix._frontends.python.machine import Constant, Machine, Number, Value, known_integer

_OPERATORS: dict[type[ast.operator], tuple[str, Callable[[int, int], int]]] = {
    ast.Add: ("+", operator.add),
    ast.Sub: ("-", operator.sub),
    ast.Mult: ("*", operator.mul),
    ast.FloorDiv: ("/", operator.floordiv),
    ast.Div: ("/", operator.floordiv),
    ast.Mod: ("%", operator.mod),
    ast.BitAnd: ("&", operator.and_),
    ast.BitOr: ("|", operator.or_),
    ast.BitXor: ("^", operator.xor),
    ast.LShift: ("<<", operator.lshift),
    ast.RShift: (">>", operator.rshift),
    ast.Pow: ("**", operator.pow),
}
_FOLDS = dict(_OPERATORS.values())
_BITS = 64


def binary(run: Machine, kind: ast.operator, left: Value, right: Value) -> Value:
    results = [(atom, atom.operate(run, kind, right)) for atom in left]
    numbers = tuple(atom for atom, result in results if result is None)
    found = [result for _, result in results if result is not None]
    if numbers:
        reflected = [(atom, atom.operate_reflected(run, kind, numbers)) for atom in right]
        found += [result for _, result in reflected if result is not None]
        others = tuple(atom for atom, result in reflected if result is None)
        if type(kind) not in _OPERATORS:
            found.append(run.opaque("an operator", numbers + others))
        elif others or not right:
            found.append(apply(run, _OPERATORS[type(kind)][0], numbers, others))
    return found[0] if len(found) == 1 else run.join(*found)


def apply(run: Machine, symbol: str, left: Value, right: Value) -> Value:
    first, second = known_integer(left), known_integer(right)
    if first is not None and second is not None and (folded := _folded(symbol, first, second)) is not None:
        return (Constant(folded, run.span),)
    if symbol == "**":
        return run.unmodelled("a power that ptxfix does not model")
    return (Number(ir.Operation(run.span, symbol, (run.node(left), run.node(right)))),)


def unary(run: Machine, symbol: str, operand: Value) -> Value:
    if (known := known_integer(operand)) is not None:
        return (Constant(-known if symbol == "-" else ~known, run.span),)
    return (Number(ir.Operation(run.span, symbol, (run.node(operand),))),)


def cast(run: Machine, operand: Value, type: ir.Type | None) -> Value:
    """`type` is None where it is unknown or no integer."""
    node = run.node(operand)
    return (Number(ir.Cast(run.span, node, type) if type else ir.Operation(run.span, ir.MIX, (node,))),)


def _folded(symbol: str, left: int, right: int) -> int | None:
    if (symbol in "/%" and right == 0) or (symbol in ("<<", ">>", "**") and not 0 <= right <= _BITS):
        return None
    result = _FOLDS[symbol](left, right)
    return result if result.bit_length() <= _BITS else None
