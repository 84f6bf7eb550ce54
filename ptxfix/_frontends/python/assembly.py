"""PTX that Python code issues: its effect on the operands, and the copies in it."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from ptxfix import _ir as ir
from ptxfix._frontends.embedded.opcodes import copy_of, has_hole
from ptxfix._frontends.embedded.text import Text
from ptxfix._frontends.ptx_lowering import PtxLowering
from ptxfix._frontends.python.machine import Machine, Use
from ptxfix._frontends.python.tensors import shared_memory
from ptxfix._ptx.bulk import BulkCopy
from ptxfix._ptx.instructions import Instruction, Other, statements
from ptxfix._source import Edit

_SHARED = re.compile(r"(?:\.extern\s+)?\.shared(?:::cta)?\s+(?:\.\w+\s+(?:\d+\s+)?)+([\w$]+)")


@dataclass(frozen=True)
class Issue:
    """A call that issues a copy."""

    copy: BulkCopy
    operands: ir.Operands
    is_conditional: bool = False  # on something that Python decides, as its operands may be
    respell: Callable[[], Edit | None] = lambda: None  # the cta form at this call alone


def lower(run: Machine, ptx: str, operand: Callable[[str], ir.Node | None]) -> list[tuple[BulkCopy, ir.Operands]]:
    span = run.span
    shared: dict[str, ir.Node] = {}
    lowering = PtxLowering(run.function, lambda start, end: span, lambda name, _: shared.get(name) or operand(name))
    copies = []
    for statement in statements(ptx):
        if isinstance(statement, Other) and (declared := _SHARED.match(statement.text)):
            shared[declared[1]] = shared_memory(run, declared[1])
        if isinstance(statement, Instruction) and (copy := copy_of(statement)):
            copies.append((copy, lowering.operands_of(copy)))
        lowering.lower(statement)
    for node in run.function.body:
        if isinstance(node, ir.Store) and isinstance(node.target, ir.Use):
            run.stores.setdefault(node.target.variable, []).append(node)
        elif isinstance(node, ir.Unmodelled):
            for changed in (each for each in node.operands if isinstance(each, ir.Use)):
                run.store(changed.variable, ir.Unmodelled(span, node.why))
    run.function.body.clear()
    return copies


def record(
    run: Machine, text: Text, copy: BulkCopy, operands: ir.Operands, respell: Callable[[], Edit | None] = lambda: None
) -> None:
    if has_hole(text.string, copy):
        hole = ir.Unmodelled(run.span, "a part of the opcode is decided only when the Python code runs")
        operands = operands._replace(destination=hole, barrier=hole)
    run.uses.append(Use(text, run.span, Issue(copy, operands, run.undecided > 0, respell)))
