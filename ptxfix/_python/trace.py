"""Where an address comes from. The trace gives the chain that people read, and objects. It never licenses an edit."""

import ast
import re
from collections.abc import Iterable, Iterator
from enum import IntEnum, auto
from typing import NamedTuple

from ptxfix import _limits
from ptxfix._embedded.opcodes import parsable
from ptxfix._model import Step
from ptxfix._ptx.instructions import instructions
from ptxfix._python import library
from ptxfix._python.module import span_of
from ptxfix._python.strings import Strings, is_instruction
from ptxfix._python.syntax import Function, argument, arguments, scope_of, word_of
from ptxfix._python.values import passed_to, written_by

_RANK_BIT = 1 << 24
_RANK_BITS = 0xF << 24
_HIGH_OFFSET_BITS = 0xFF << 16  # a mask that clears these too may be meant to give an offset, and no address
_LARGEST_OFFSET = 1 << 20  # in elements; all of shared memory is under 2^18 bytes
_REGISTER = re.compile(r"[$%A-Za-z_][\w$]*|\b\d\w*")
_COMPUTES = re.compile(r"add|sub|mad|mul|and|or|xor|shl|mov|cvta?|selp|min|max|shfl\w*|prmt|bfi|lop3")
_NARROW = re.compile(r"(?i)(?:u?int|[iu])(?:8|16)")
_NO_ADDRESS = re.compile(r"(?i)len|bool|alloc_local|\w*(?:idx|_id|layout|size|shape|dtype|element_type)")

Calls = tuple[ast.Call, ...]  # those that were entered, so that a return goes back to its own


class Origin(IntEnum):
    """From the weightiest. The first two count in an offset too."""

    PEER = auto()
    MAYBE_PEER = auto()
    FOREIGN = auto()  # a kernel's argument, or a load from memory
    CONSTANT = auto()
    OWN = auto()
    LOST = auto()  # the trace gave up
    NO_ADDRESS = auto()


class Traced(NamedTuple):
    origin: Origin
    steps: tuple[Step, ...] = ()


_LOST, _NOTHING = Traced(Origin.LOST), Traced(Origin.NO_ADDRESS)
_LIKELIEST_BASE = (Origin.PEER, Origin.MAYBE_PEER, Origin.OWN, Origin.LOST, Origin.FOREIGN, Origin.CONSTANT)


class AddressTrace:
    def __init__(self, strings: Strings) -> None:
        self._strings = strings
        self._values = strings.values
        self._program = strings.values.program
        self._known: dict[tuple[ast.AST, Calls], Traced] = {}

    def of(self, node: ast.AST | None, calls: Calls = ()) -> Traced:
        if node is None or len(self._known) > _limits.PYTHON_TRACE_STEPS:
            return _LOST
        if (node, calls) not in self._known:
            self._known[node, calls] = _NOTHING
            self._known[node, calls] = self._traced(node, calls)
        return self._known[node, calls]

    def in_ptx(self, call: ast.Call, ptx: str, operand: str, calls: Calls = ()) -> Traced:
        """Of an operand in the PTX that a call is given."""
        body = [each for each in instructions(parsable(ptx)) if each.operands and each.operands[0][:1] != "["]
        parts, names, passed = list[Traced](), _REGISTER.findall(operand), self._operands(call)
        for name in names:
            if re.fullmatch(r"\d+U?|0x[\da-fA-F]+U?", name):
                parts.append(_constant(call, int(name.rstrip("U"), 16 if "x" in name else 10)))
            elif re.search(rf"\.shared\s[^;]*\s{re.escape(name)}\s*\[?\d*\]?\s*;", ptx):
                parts.append(_end(Origin.OWN, call, f"`{name}` is in this CTA's shared memory"))
            elif name in passed:
                parts.append(self.of(passed[name], calls))
            for writer in (each for each in body if name in _REGISTER.findall(each.operands[0])):
                if _COMPUTES.fullmatch(writer.name):
                    names += sorted(set(_REGISTER.findall(" ".join(writer.operands[1:]))).difference(names))
                parts.append(_uncertain(_result(call, writer.name)) if writer.predicate else _result(call, writer.name))
        return _combined(parts)

    def _operands(self, call: ast.Call) -> dict[str, ast.AST]:
        """By the names that the PTX gives them. Where their order is not plain, each name stands for them all."""
        assembly = library.assembly(call)
        if assembly is None or assembly.operands is None:
            return {}
        given = [each for binder in self._values.binders(assembly.operands) for each in self._values.given(binder)]
        listed = given[0] if len(given) == 1 else assembly.operands
        outputs = {text.string.count("=") for text in self._strings.of(assembly.constraints)}
        prefix, first = ("$", min(outputs, default=0)) if assembly.constraints else ("$r", 0)
        if isinstance(listed, ast.List | ast.Tuple) and not any(isinstance(each, ast.Starred) for each in listed.elts):
            return {f"{prefix}{position}": each for position, each in enumerate(listed.elts, first)}
        return {f"{prefix}{position}": assembly.operands for position in range(first, first + 16)}

    def _traced(self, node: ast.AST, calls: Calls) -> Traced:
        if (number := self._values.number(node)) is not None:
            return _constant(node, number)
        match node:
            case ast.Name() | ast.Attribute():
                return self._named(node, calls)
            case ast.BinOp(left, op, right) | ast.AugAssign(left, op, right):
                return self._computed(node, left, op, right, calls)
            case ast.Call():
                return self._called(node, calls)
            case ast.IfExp():
                return _uncertain(_either(self.of(each, calls) for each in (node.body, node.orelse)))
            case ast.Tuple(items) | ast.List(items) | ast.BoolOp(_, items) | ast.Dict(_, items):
                return _uncertain(self._all(items, calls)) if len(items) > 1 else self._all(items, calls)
            case ast.Subscript():
                return _either([self.of(node.value, calls), _uncertain(_taint(self.of(node.slice, calls)))])
            case ast.ListComp(inner) | ast.GeneratorExp(inner) | ast.Starred(inner) | ast.UnaryOp(_, inner):
                return self.of(inner, calls)
            case ast.arg() if node.arg != "self" and (why := self._hidden_caller(scope_of(node))):
                return _end(Origin.FOREIGN, node, f"`{node.arg}` {why}")
            case ast.Constant() | ast.Compare() | ast.Slice():
                return _NOTHING
        parts = self._values.returned(node) if isinstance(node, Function) else ast.iter_child_nodes(node)
        return _lost(self._all((each for each in parts if isinstance(each, ast.expr)), calls))

    def _hidden_caller(self, function: ast.AST) -> str:
        if not isinstance(function, Function) or function.name == "__init__":
            return ""
        if library.is_entry(function):
            return "is an argument of the kernel"
        readers = self._values.readers(function)
        takers = [*function.decorator_list, *(call.func for call in map(written_by, readers) if call)]
        names = [self._program.outside_name(each.func if isinstance(each, ast.Call) else each) for each in takers]
        if any(map(library.makes_a_kernel, names)):
            return "is an argument of the kernel"
        is_plain = all(map(library.is_known, names[: len(function.decorator_list)]))
        is_named = is_plain and all(function in self._values.binders(each) for each in readers)
        return "" if is_named else "may come from a call that does not name its function"

    def _named(self, node: ast.Name | ast.Attribute, calls: Calls) -> Traced:
        binders = self._values.binders(node)
        if not binders and (name := self._program.outside_name(node)):
            return _NOTHING if library.is_known(name) else _end(Origin.MAYBE_PEER, node, f"`{name}` cannot be read")
        stores = [
            _through(self._given(each, calls), each, f"`{word_of(each)}` gets its value here") for each in binders
        ]
        if isinstance(node, ast.Attribute) and not self._program.meanings(node):
            holder = _NOTHING if _NO_ADDRESS.fullmatch(node.attr) else self.of(node.value, calls)
            return _uncertain(_combined(stores)) if stores and holder.origin is not Origin.OWN else holder
        stores += (each for read in self._values.changes(node) for each in self._written(read, calls))
        stores = [each for each in stores if each.origin is not Origin.NO_ADDRESS]
        if any(each.origin is Origin.OWN for each in stores) and not any(isinstance(each, ast.arg) for each in binders):
            stores = [each for each in stores if each.origin is not Origin.CONSTANT]  # a register's first value
        return _uncertain(_either(stores)) if len(stores) > 1 else _either(stores)

    def _given(self, binder: ast.AST, calls: Calls) -> Traced:
        if isinstance(binder, ast.arg):
            for depth in reversed(range(len(calls))):
                if scope_of(binder) in self._values.functions(calls[depth].func):
                    return _either(self.of(each, calls[:depth]) for each in passed_to(binder, calls[depth]))
            hidden = [binder] if self._hidden_caller(scope_of(binder)) else []
            return _either(self.of(each) for each in (*self._values.given(binder), *hidden))
        return _either(self.of(each, calls) for each in self._values.given(binder))

    def _written(self, read: ast.AST, calls: Calls) -> Iterator[Traced]:
        yield from (_uncertain(self.of(each, calls)) for each in self._values.added(read))
        if (call := written_by(read)) and word_of(call) in ("assign", "buffer_store"):
            yield self.of(argument(call, 1), calls)
        elif call:
            for name in (text.string.partition(".")[0] for text in self._strings.of(call.func) if is_instruction(text)):
                yield self._all(call.args[1:], calls) if _COMPUTES.fullmatch(name) else _result(call, name)

    def _computed(self, node: ast.AST, left: ast.expr, op: ast.operator, right: ast.expr, calls: Calls) -> Traced:
        if self._values.number(left) is not None and isinstance(op, ast.Add | ast.BitAnd | ast.BitOr | ast.BitXor):
            left, right = right, left
        number, base = self._values.number(right), self.of(left, calls)
        is_address = base.origin in (Origin.OWN, Origin.PEER)
        if isinstance(op, ast.BitAnd) and number is not None:
            if is_address and ~number & _RANK_BITS:
                origin = Origin.MAYBE_PEER if ~number & _HIGH_OFFSET_BITS else Origin.PEER
                return _end(origin, node, f"`& {number & 0xFFFFFFFF:#x}` changes the CTA's rank")
            return base if is_address or not 0 <= number < _LARGEST_OFFSET else _NOTHING
        if isinstance(op, ast.Mod | ast.FloorDiv | ast.RShift):
            return base if is_address else _NOTHING
        if isinstance(op, ast.LShift) and (number or 0) >= 20:
            return _end(Origin.MAYBE_PEER, node, f"`<< {number}` can reach the CTA's rank")
        if is_address and number and number % _RANK_BIT == 0 and isinstance(op, ast.Add | ast.BitOr | ast.BitXor):
            return _end(Origin.PEER, node, f"{number:#x} changes the CTA's rank")
        other = self.of(right, calls)
        if isinstance(op, ast.Sub) and base.origin is other.origin is Origin.OWN:
            return _end(Origin.CONSTANT, node, "this is a distance")
        return _uncertain(_combined([base, other])) if isinstance(op, ast.Sub) else _combined([base, other])

    def _called(self, call: ast.Call, calls: Calls) -> Traced:
        name = word_of(call)
        if functions := self._values.functions(call.func):
            if call in calls or len(calls) >= _limits.PYTHON_CALL_DEPTH:
                return _lost(self._all(arguments(call), calls))
            results = [
                self.of(each, (*calls, call)) for function in functions for each in self._values.returned(function)
            ]
            found = _uncertain(_either(results)) if len(results) > 1 else _either(results)
            return _through(found, call, f"it comes from `{name}`")
        if library.MAPPING.fullmatch(name):
            return _end(Origin.PEER, call, f"`{name}` gives a peer's address")
        if assembly := library.assembly(call):
            return _either(self.in_ptx(call, text.string, "$0", calls) for text in self._strings.of(assembly.code))
        if name == "func_call":
            return _end(Origin.MAYBE_PEER, call, "it is the result of C++ code")
        return self._of_a_library(call, calls)

    def _of_a_library(self, call: ast.Call, calls: Calls) -> Traced:
        """Unless its name says otherwise, a library's function gives an address that is made from its arguments."""
        name, found = word_of(call), self._all([call.func, *arguments(call)], calls)
        scope = self._strings.exact(argument(call, None, "scope")) or ""
        if library.ALLOCATION.fullmatch(name) or (name.startswith("alloc") and scope.startswith("shared")):
            return _combined([_end(Origin.OWN, call, "it is allocated in this CTA's shared memory"), found])
        if name == "local_scalar":
            return self._all(filter(None, [argument(call, 1, "init")]), calls)
        if _NO_ADDRESS.fullmatch(name):
            return _taint(found) if "layout" in name else _NOTHING
        types = [str(vars(each).get("value")) for each in call.args] if name.lower() in ("cast", "astype") else [name]
        if found.origin is Origin.OWN and any(map(_NARROW.fullmatch, types)):
            return _end(Origin.MAYBE_PEER, call, "this conversion drops the CTA's rank")
        return _uncertain(found) if name.lower() in ("select", "if_then_else", "where", "min", "max") else found

    def _all(self, nodes: Iterable[ast.AST | None], calls: Calls) -> Traced:
        return _combined([self.of(each, calls) for each in nodes])


def _result(call: ast.Call, instruction: str) -> Traced:
    if instruction == "mapa":
        return _end(Origin.PEER, call, "`mapa` gives a peer's address")
    return _end(Origin.FOREIGN, call, "it is loaded from memory") if instruction in ("ld", "ldu", "atom") else _NOTHING


def _constant(node: ast.AST, number: int) -> Traced:
    if abs(number) >= _LARGEST_OFFSET and number >> 16 != 0xFFFF:
        return _end(Origin.MAYBE_PEER, node, f"{number:#x} is large enough to reach another CTA")
    return _end(Origin.CONSTANT, node, "it is a constant, which names CTA 0")


def _end(origin: Origin, node: ast.AST, note: str) -> Traced:
    return Traced(origin, (Step(span_of(node), note),))


def _through(found: Traced, node: ast.AST, note: str) -> Traced:
    """One step for each line is enough."""
    span = span_of(node)
    is_shown = not found.steps or (found.steps[0].span.source, found.steps[0].span.line) == (span.source, span.line)
    return found if is_shown else Traced(found.origin, (Step(span, note), *found.steps))


def _either(options: Iterable[Traced]) -> Traced:
    return min(options, key=lambda each: each.origin, default=_NOTHING)


def _combined(parts: list[Traced]) -> Traced:
    """Of a value made from these. The likeliest to be an address is its base, and the others are offsets."""
    return next((each for origin in _LIKELIEST_BASE for each in parts if each.origin is origin), _NOTHING)


def _taint(found: Traced) -> Traced:
    return found if found.origin <= Origin.MAYBE_PEER else _NOTHING


def _lost(parts: Traced) -> Traced:
    """Of a value that is made from these in a way that is not followed."""
    return _either([_LOST, _uncertain(_taint(parts))])


def _uncertain(found: Traced) -> Traced:
    return found._replace(origin=Origin.MAYBE_PEER) if found.origin is Origin.PEER else found
