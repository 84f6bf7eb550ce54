"""Give the proof only the part of a run that can reach a copy."""

from collections.abc import Iterable, Iterator

from ptxfix import _ir as ir
from ptxfix._frontends.embedded.cuda_code import HostCall
from ptxfix._frontends.python.assembly import Issue
from ptxfix._frontends.python.machine import Machine, Use


def finish(run: Machine, uses: list[Use]) -> None:
    """Make the function's body of the operands, and of the stores that they depend on."""
    _fill_memory(run)
    operands: list[ir.Node] = []
    for use in uses:
        if isinstance(use.details, Issue):
            operands += [use.details.operands.destination, use.details.operands.barrier]
        elif isinstance(use.details, HostCall):
            operands += use.details.arguments or ()
    run.function.body += [*operands, *(node for node in _behind(run, operands) if isinstance(node, ir.Store))]


def _fill_memory(run: Machine) -> None:
    """Any load may see a peer's address that the kernel stored. All else in memory is an ordinary value."""
    for node in _behind(run, run.stored_in_memory):
        if isinstance(node, ir.Operation) and node.operator == ir.MAP_TO_PEER:
            loaded = ir.Unmodelled(node.span, "a value made from this peer's address is stored in memory")
            run.store(run.memory, loaded)
            return


def _behind(run: Machine, roots: Iterable[ir.Node]) -> Iterator[ir.Node]:
    pending, seen = list(roots), set[ir.Node | ir.Variable]()
    while pending:
        node = pending.pop()
        if node in seen:
            continue
        seen.add(node)
        yield node
        pending += node.children()
        if isinstance(node, ir.Use) and (variable := node.variable) not in seen:
            seen.add(variable)
            pending += run.stores.get(variable) or _unset(variable)


def _unset(variable: ir.Variable) -> list[ir.Store]:
    """With no value at all, a variable would hide whatever is added to it."""
    span = variable.span
    store = ir.Store(span, ir.Use(span, variable), ir.Runtime(span, "a variable that nothing sets"))
    return [store] if variable.storage is ir.Storage.PRIVATE else []
