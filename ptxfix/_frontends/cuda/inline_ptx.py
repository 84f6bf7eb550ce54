"""An `asm` statement as IR: its operands become registers, and its PTX acts on them."""

import re
from collections.abc import Callable, Sequence

from ptxfix import _ir as ir
from ptxfix._frontends.cuda.asm import Asm
from ptxfix._frontends.cuda.syntax import Unit
from ptxfix._frontends.ptx_lowering import PtxLowering
from ptxfix._ptx.bulk import bulk_copy
from ptxfix._ptx.instructions import Instruction, statements
from ptxfix._source import Span

_OPERAND = re.compile(r"%(\d+)")
_WIDTHS = {"h": 16, "r": 32, "l": 64}


def operand_bits(statement: Asm, name: str) -> int:
    """The width of `%N`, or of a register that the statement declares; 0 if there is no telling."""
    if (operand := _OPERAND.fullmatch(name)) and int(operand[1]) < len(statement.operands):
        return _WIDTHS.get(statement.operands[int(operand[1])].constraint[-1:], 0)
    declared = re.search(rf"\.reg\s*\.[bsu](\d+)[^;]*(?<![\w%]){re.escape(name)}\b", statement.text)
    return int(declared[1]) if declared else 0


def _writes(node: ir.Node, register: ir.Variable) -> bool:
    return isinstance(node, ir.Store) and isinstance(node.target, ir.Use) and node.target.variable is register


def lower(
    statement: Asm,
    operands: Sequence[ir.Node],
    function: ir.Function,
    unit: Unit,
    store: Callable[[ir.Node, ir.Node], object],
    span: Span,
) -> ir.Node:
    if len(operands) != len(statement.operands) or not statement.is_literal:
        return ir.Unmodelled(span, "the text of this `asm` could not be worked out", tuple(operands))
    registers = {}
    for position in range(len(operands)):
        bits = operand_bits(statement, f"%{position}")
        declared = ir.Type(ir.Kind.INTEGER, bits) if bits else ir.DEDUCED
        registers[f"%{position}"] = ir.Variable("", operands[position].span, function, declared)

    def outside(name: str, where: Span) -> ir.Node | None:
        if name in registers:
            return ptx.use(registers[name], registers[name].span)
        return (
            ir.Unmodelled(where, f"the `asm` names {name}, and has no such operand")
            if _OPERAND.fullmatch(name)
            else None
        )

    def span_of(start: int, end: int) -> Span:
        first, last = statement.characters[start], statement.characters[end - 1]
        if first.token.definition:
            return span
        return Span(
            first.token.span.source, first.start, last.end if first.token is last.token else first.token.span.end
        )

    first = len(function.body)
    ptx = PtxLowering(function, span_of, outside)
    for register, operand, value in zip(registers.values(), statement.operands, operands, strict=True):
        if not operand.is_output or operand.constraint.startswith("+"):
            ptx.assign(ir.Use(value.span, register), value, value.span)
    for each in statements(statement.text):
        if isinstance(each, Instruction) and (copy := bulk_copy(each)):
            unit.copies.append((statement, copy, ptx.operands_of(copy)))
        ptx.lower(each)
    for register, operand, target in zip(registers.values(), statement.operands, operands, strict=True):
        if operand.is_output or sum(_writes(node, register) for node in function.body[first:]) > 1:
            result: ir.Node = ptx.use(register, target.span)
            # An output that the PTX may skip keeps whatever the compiler had in its register.
            store(
                target,
                ir.Choice(target.span, (result, target)) if "@" in statement.text or not operand.is_output else result,
            )
    return ir.Runtime(span, "an `asm` statement")
