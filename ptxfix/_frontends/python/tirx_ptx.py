"""`T.ptx`: one call is one instruction, and its destinations come first."""

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from ptxfix import _ir as ir
from ptxfix._frontends.embedded.opcodes import written_copies
from ptxfix._frontends.embedded.text import HOLE, Text
from ptxfix._frontends.python import arithmetic, assembly, tensors
from ptxfix._frontends.python.library import External
from ptxfix._frontends.python.machine import Arguments, Atom, Items, Machine, Native, Number, Value
from ptxfix._frontends.python.scopes import Scope
from ptxfix._frontends.python.strings import UNKNOWN_TEXT, String
from ptxfix._ptx.bulk import CLUSTER, CTA, BulkCopy
from ptxfix._source import Edit, Span

_MANY = 1000
_DOT = Text.computed(".")
_WRITES_NOTHING = re.compile(
    "applypriority|cp|discard|fabric|fence|griddepcontrol|prefetchu?|red|setmaxnreg|st|stmatrix|tensormap"
)
_COMPUTES = re.compile(
    "abs|add|and|bfe|bfi|bfind|bmsk|brev|clz|cnot|cvta?|div|dp[24]a|fns|getctarank|isspacep|mad|mad24|mapa|max|min"
    "|mul|mul24|neg|not|or|popc|prmt|rem|sad|selp|set|shf|shfl|shl|shr|slct|sub|szext|testp|xor"
)
_MEASURES = re.compile("bar|barrier|copysign|cos|ex2|fma|lg2|mbarrier|rcp|rsqrt|setp|sin|sqrt|tanh")
_LOADS = re.compile("atom|clusterlaunchcontrol|elect|ld|ldmatrix|ldu|match|tcgen05|vote")


@dataclass(frozen=True)
class Opcode(Atom):
    text: Text = Text()  # noqa: RUF009 - immutable
    index: Span | None = None  # of `T.ptx[index]`

    def attribute(self, run: Machine, name: str) -> Value:
        if not self.text.pieces and name in ("addr", "pred"):
            return (Native(_displaced if name == "addr" else lambda run, arguments: arguments.get(0)),)
        if isinstance(run.syntax, ast.Attribute) and run.syntax.attr == name:
            return (self._then(Text.of(run.module.literal(run.syntax))),)
        return (self._then(UNKNOWN_TEXT),)

    def item(self, run: Machine, index: Value) -> Value:
        span = run.module.span(run.syntax.slice) if isinstance(run.syntax, ast.Subscript) else None
        texts = (atom.text if isinstance(atom, String) else UNKNOWN_TEXT for atom in index if not atom.is_none)
        return tuple(replace(self._then(text), index=span) for text in texts)

    def escape(self, run: Machine) -> None:
        String(self.text).escape(run)

    def call(self, run: Machine, arguments: Arguments) -> Value:
        run.on_device = True
        if copy := self.copy:
            operands = arguments.items
            self.record(run, copy, operands.at(0), _barrier(copy, self.text.string, operands))
        else:
            run.inspected |= self.text.literals
            if name := next((name for name in arguments.keywords if name != "pred"), None):
                run.opaque(f"the keyword `{name}`", arguments.every)
            if self.text.string.startswith(("st", "red", "atom")):
                run.stored_in_memory += map(run.node, arguments.items.head[1 + self.text.string.startswith("atom") :])
            _write_results(run, self.text.string, arguments.items)
        return ()

    @property
    def copy(self) -> BulkCopy | None:
        return next(iter(written_copies(self.text.string)), None) if "bulk" in self.text.string else None

    def record(self, run: Machine, copy: BulkCopy, destination: Value, barrier: Value) -> None:
        operands = ir.Operands(run.function, run.node(destination), run.node(barrier))
        if not isinstance(run.syntax, ast.Call):
            return assembly.record(run, self.text, copy, operands)
        is_tile = isinstance(run.syntax.func, ast.Attribute) and run.syntax.func.attr == "apply" and run.syntax.args
        written = run.syntax.args[0] if is_tile else run.syntax.func
        is_inline = isinstance(written, ast.Subscript) and run.module.span(written.slice) == self.index
        respell: Callable[[], Edit | None]
        is_alias = not any(run.module.span(written).encloses(literal.span) for literal in self.text.literals)
        if is_inline and isinstance(written, ast.Subscript):
            respell = partial(_replaced, run.module.span(written.slice), written.slice)
        else:
            respell = partial(
                self._spelled_out, run.module.span(written), _name_of_tirx(run, run.visible) if is_alias else None
            )
        return assembly.record(run, self.text, copy, operands, respell)

    def _spelled_out(self, alias: Span, tirx: str | None) -> Edit | None:
        if (
            tirx is None
            or HOLE in self.text.string
            or any(piece.literal is None and piece.string != "." for piece in self.text.pieces)
        ):
            return None
        return Edit(alias, f'{tirx}.ptx["{self.text.string.replace(CLUSTER, CTA, 1)}"]'.encode())

    def _then(self, text: Text) -> "Opcode":
        return Opcode(Text.joined([self.text, _DOT, text]) if self.text.pieces else text)


def apply_to_tile(run: Machine, arguments: Arguments) -> Value:
    """`T.cuda.tile.apply(instruction, destination, source, mbar=...)`."""
    for atom in arguments.get(0, "instruction"):
        opcode = Opcode(atom.text) if isinstance(atom, String) else atom
        if isinstance(opcode, Opcode) and (copy := opcode.copy):
            opcode.record(run, copy, tensors.address(run, arguments.get(1)), arguments.get(None, "mbar"))
        else:
            run.opaque("an instruction over a tile", (opcode, *arguments.items.after(1).every))
    return ()


def _displaced(run: Machine, arguments: Arguments) -> Value:
    return arithmetic.apply(run, "+", arguments.get(0), arguments.get(1))


def _replaced(span: Span, index: ast.expr) -> Edit:
    is_primary = isinstance(index, ast.Name | ast.Attribute | ast.Subscript | ast.Call)
    receiver = span.text if is_primary else b"(%s)" % span.text
    return Edit(span, receiver + f'.replace("{CLUSTER}", "{CTA}")'.encode())


def _name_of_tirx(run: Machine, scope: Scope | None) -> str | None:
    """A name that stands for TIRx here."""
    outer = scope
    while scope and outer:
        for name, values in outer.history.items():
            if len(values) == 1 and scope.holder(name) is outer and outer.read(run, name) == (External("T"),):
                return name
        outer = outer.parent
    return None


def _barrier(copy: BulkCopy, opcode: str, operands: Items) -> Value:
    """It follows the coordinates, and only the multicast mask, the cache policy and im2col offsets follow it."""
    if any(name.startswith("im2col") for name in copy.modifiers):
        ranks = [int(name[0]) for name in copy.modifiers if name in ("1d", "2d", "3d", "4d", "5d")]
        return operands.at(2 + ranks[0]) if ranks and HOLE not in opcode else ()
    return operands.at(-1 - sum(name.startswith(("multicast", "L2::cache_hint")) for name in copy.modifiers))


def written_operands(opcode: str, count: int) -> int:
    """At most how many of `count` operands, from the first, may receive an address or an offset."""
    name, _, rest = opcode.replace("_sync", ".sync").partition(".")
    if _WRITES_NOTHING.fullmatch(name) or (name == "tcgen05" and not rest.startswith(("ld", HOLE))):
        return 0
    if name in ("mbarrier", "bar", "barrier"):  # the state of a barrier is neither
        return int(re.search(r"_wait|pending_count|check_layout|\bred\b", rest) is not None)
    if _COMPUTES.fullmatch(name) or _MEASURES.fullmatch(name):
        return 1
    return max(count - 1, 1) if _LOADS.fullmatch(name) or name == "mov" else count


def _write_results(run: Machine, opcode: str, operands: Items) -> None:
    name = opcode.partition(".")[0].removesuffix("_sync")
    count = written_operands(opcode, _MANY if operands.middle else len(operands.head))
    targets = operands.every if count > len(operands.head) else Items(operands.head[:count]).every
    if not (registers := [target for target in targets if tensors.may_be_a_register(target)]):
        return
    if (_COMPUTES.fullmatch(name) or name == "mov") and count == 1 and HOLE not in opcode and not operands.middle:
        result = _computed(run, opcode, operands.head)
    elif _LOADS.fullmatch(name):
        result = (Number(run.loaded()),)
    elif _MEASURES.fullmatch(name):
        result = run.runtime(f"the result of `{name}`")
    else:
        result = run.unmodelled(f"the result of `{opcode.replace(HOLE, '...')}` is not modelled")
    for register in registers:
        register.write(run, result)


def _computed(run: Machine, opcode: str, operands: tuple[Value, ...]) -> Value:
    if opcode.startswith("cvta"):
        return operands[-1]
    result = run.variable("")
    nodes = {f"%{position}": run.node(value) for position, value in enumerate(operands[1:], 1)}
    nodes = {"%0": ir.Use(run.span, result), **nodes}
    assembly.lower(run, f"{opcode.replace('_sync', '.sync')} {', '.join(nodes)};", nodes.get)
    return (Number(ir.Use(run.span, result)),)
