"""PTX instructions to IR, for the fragment in one `asm` and for the functions of a whole module."""

import itertools
import re
from collections.abc import Callable, Sequence

from ptxfix import _ir as ir
from ptxfix._ptx.bulk import BulkCopy
from ptxfix._ptx.instructions import Instruction, Other, Statement, split_operands
from ptxfix._source import Span

_REGISTERS = re.compile(r"\.reg\b((?:\s*\.\w+)*)(.*)", re.DOTALL)
_REGISTER_RANGE = re.compile(r"(.+?)\s*<\s*\d+\s*>")
_NUMBERED = re.compile(r"(.*?)\d+")
_INTEGER = re.compile(r"(-?)\s*(0[xX][\da-fA-F]{1,32}|0[bB][01]{1,64}|0[0-7]{0,32}|[1-9]\d{0,32})U?")
_FLOAT = re.compile(r"-?(?:0[fFdD][\da-fA-F]+|\d*\.\d*(?:[eE][-+]?\d+)?)")
_IDENTIFIER = re.compile(r"!?\s*((?:[\w$]|%=?)+)(\.\w+)?")
_DISPLACED = re.compile(r"(.+?)\s*(?:\+\s*(.+)|(-.+))", re.DOTALL)
_INTEGER_TYPE = re.compile(r"([bsu])(8|16|32|64)")
_INFIX = {
    "add": "+", "addc": "+", "sub": "-", "subc": "-", "mul": "*", "div": "/", "rem": "%",
    "and": "&", "or": "|", "xor": "^", "shl": "<<", "shr": ">>",
}  # fmt: skip
_PREFIX = {"neg": "-", "not": "~"}
_TESTS = {
    "setp",
    "set",
    "testp",
    "vote",
    "match",
    "elect",
    "isspacep",
    "getctarank",
    "popc",
    "clz",
    "bfind",
    "mbarrier",
}
_MOVES_BITS = {"prmt", "brev", "shf", "lop3", "bmsk", "call"}
_ONLY_READS = {"bra", "brx", "bar", "barrier", "nanosleep", "setmaxnreg", "pmevent"}
_BRANCHES = {"bra", "brx"}
_SPECIAL_ADDRESSES = ("%reserved_smem_offset",)


class PtxLowering:
    """Feed it statements in order. `outside` gives the meaning of a name that no `.reg` in scope declares."""

    def __init__(
        self,
        function: ir.Function,
        span_of: Callable[[int, int], Span],
        outside: Callable[[str, Span], ir.Node | None],
    ) -> None:
        self.function = function
        self._span_of = span_of
        self._outside = outside
        self._scopes: list[dict[str, ir.Variable | ir.Type]] = [{}]
        self._clock = itertools.count()
        self._block = 0
        self._is_predicated = False

    def lower(self, statement: Statement) -> None:
        if isinstance(statement, Instruction):
            self._instruction(statement)
        else:
            self._other(statement)

    def operands_of(self, copy: BulkCopy) -> ir.Operands:
        """Call it where the copy stands among the statements."""
        span = self._span_of(copy.instruction.opcode_start, copy.instruction.opcode_end)
        destination, barrier = (
            self.value(text, span) if text else ir.Unmodelled(span, "the instruction lacks an operand")
            for text in (copy.destination, copy.barrier)
        )
        self.function.body += [destination, barrier]
        return ir.Operands(self.function, destination, barrier)

    def use(self, variable: ir.Variable, span: Span) -> ir.Use:
        return ir.Use(span, variable, self._moment(()))

    def assign(self, target: ir.Node, value: ir.Node, span: Span) -> None:
        moment = self._moment((next(self._clock),) if self._is_predicated else ())
        self.function.body.append(ir.Store(span, target, value, moment))

    def value(self, text: str, span: Span, bits: int = 64) -> ir.Node:
        """One operand: a register, a symbol, a number, a vector, or the text between an address's brackets."""
        if number := _INTEGER.fullmatch(text):
            magnitude = int(number[2], 8 if number[2].isdigit() and number[2].startswith("0") else 0)
            return ir.Integer(span, -magnitude if number[1] else magnitude, bits)
        if _FLOAT.fullmatch(text):
            return ir.Runtime(span, "a floating-point number")
        if text.startswith("{") and text.endswith("}"):
            return _mix(span, [self.value(item, span) for item in split_operands(text[1:-1])])
        if name := _IDENTIFIER.fullmatch(text):
            node = self._named(name[1], span)
            return _mix(span, [node]) if name[2] else node
        if displaced := _DISPLACED.fullmatch(text):
            parts = (self.value(displaced[1], span), self.value((displaced[2] or displaced[3]).strip(), span))
            return ir.Operation(span, "+", parts)
        return ir.Unmodelled(span, f"the PTX operand `{text}` is not modelled")

    def _moment(self, predicate: tuple[int, ...]) -> ir.Moment:
        # Any block may follow any other, so only a write earlier in the same block hides the rest.
        return ir.Moment(next(self._clock), (self._block, *predicate), loops=(0,) if self._block else ())

    def _named(self, name: str, span: Span) -> ir.Node:
        numbered = _NUMBERED.fullmatch(name)
        for scope in reversed(self._scopes):
            found = scope.get(name) or (scope.get(f"{numbered[1]}<>") if numbered else None)
            if isinstance(found, ir.Type):
                found = scope[name] = ir.Variable(name, span, self.function, found)
            if found:
                return self.use(found, span)
        if node := self._outside(name, span):
            return node
        if re.fullmatch(r"%+[a-z]\w*", name) and not name.startswith(_SPECIAL_ADDRESSES) and not numbered:
            return ir.Runtime(span, f"the special register `{name}`")
        return ir.Unmodelled(span, f"`{name}` is declared outside this PTX")

    def _other(self, statement: Other) -> None:
        if statement.kind == "label":
            self._block = next(self._clock) + 1
        elif statement.text == "{":
            self._scopes.append({})
        elif statement.text == "}" and len(self._scopes) > 1:
            self._scopes.pop()
        elif statement.kind == "unreadable":
            self._spoil(
                statement.text, self._span_of(statement.start, statement.start + 1), "this PTX is not understood"
            )
        elif declared := _REGISTERS.match(statement.text):
            for name in split_operands(declared[2]):
                several = _REGISTER_RANGE.fullmatch(name)
                self._scopes[-1][f"{several[1]}<>" if several else name] = _type(declared[1].replace(".", " ").split())

    def _spoil(self, text: str, span: Span, why: str) -> None:
        named = tuple(self._named(found[1], span) for found in _IDENTIFIER.finditer(text))
        self.function.body.append(ir.Unmodelled(span, why, named))

    def _instruction(self, instruction: Instruction) -> None:
        span = self._span_of(instruction.opcode_start, instruction.opcode_end)
        operands = instruction.operands
        self._is_predicated = instruction.predicate is not None
        if instruction.name in ("st", "atom", "red"):
            self._write_memory(instruction, span)
        only_reads = instruction.name in _ONLY_READS and "red" not in instruction.words
        if operands and not only_reads and not operands[0].startswith("["):
            result = self._result(instruction, span)
            for position, target in enumerate(_IDENTIFIER.finditer(operands[0])):
                is_whole = position == 0 and operands[0][0] != "{" and not target[2]
                if target[1] != "_":
                    self.assign(self._named(target[1], span), result if is_whole else _mix(span, [result]), span)
        self._is_predicated = False
        if instruction.name in _BRANCHES:
            self._block = next(self._clock) + 1

    def _memory(self, instruction: Instruction, span: Span) -> ir.Node:
        operand = next((each for each in instruction.operands if each.startswith("[")), "[]")
        address = self.value(operand[1 : operand.rfind("]")].strip(), span)
        if _is_shared(instruction):
            address = ir.Operation(span, ir.TO_GENERIC, (address,))
        return ir.Dereference(span, ir.Cast(span, address, ir.Type(ir.Kind.POINTER, element=ir.UINT64)))

    def _write_memory(self, instruction: Instruction, span: Span) -> None:
        after = instruction.operands[2 if instruction.name == "atom" else 1 :]
        values = [self.value(each, span) for each in after if not each.startswith("[")]
        self.function.body.append(ir.Store(span, self._memory(instruction, span), _mix(span, values)))

    def _result(self, instruction: Instruction, span: Span) -> ir.Node:
        name, words = instruction.name, instruction.words
        if name in ("ld", "ldu", "atom"):
            loaded = ir.Runtime(span, "a value loaded from memory")
            return loaded if {"global", "const"} & {*words} else _mix(span, [loaded, self._memory(instruction, span)])
        if name in _TESTS or any(each.startswith("[") for each in instruction.operands):
            return ir.Runtime(span, f"the result of `{name}`")
        kind = _type(words)
        inputs = [self.value(each, span, kind.bits or 64) for each in instruction.operands[1:]]
        if name == "mov" and "{" in "".join(instruction.operands[1:]) and kind.bits < 64:
            return ir.Unmodelled(span, "`mov` packs bits into a register")
        return _computed(instruction, inputs, kind, span)


def _computed(instruction: Instruction, inputs: Sequence[ir.Node], kind: ir.Type, span: Span) -> ir.Node:
    def apply(operator: str, *operands: ir.Node) -> ir.Node:
        return ir.Operation(span, operator, operands)

    name, words = instruction.name, instruction.words
    is_plain = kind.kind is ir.Kind.INTEGER and not {"hi", "sat"} & {*words}
    match name, inputs:
        case "mapa", [address, _]:
            return apply(ir.MAP_TO_PEER, address)
        case "cvta", [address]:
            return (
                apply(ir.TO_WINDOW if "to" in words else ir.TO_GENERIC, address) if _is_shared(instruction) else address
            )
        case ("mov", [value]) | ("shfl", [value, *_]):
            return value
        case "cvt", [value] if is_plain:
            return ir.Cast(span, ir.Cast(span, value, _type(words[-1:])), _type(words[-2:-1]))
        case ("selp" | "slct", [first, second, _]) | ("min" | "max", [first, second]):
            return ir.Choice(span, (first, second))
        case "mad" | "madc", [left, right, addend] if is_plain:
            return apply("+", apply("*", left, right), addend)
        case "mul", [left, _] if "hi" in words:  # how a division by a constant is compiled
            return _mix(span, [left])
        case "bfi", [field, rest, position, _]:
            return _mix(span, [apply("<<", field, position), rest])
        case _, [left, right] if name in _INFIX and is_plain:
            return apply(_INFIX[name], left, right)
        case _, [value] if name in _PREFIX and is_plain:
            return apply(_PREFIX[name], value)
        case _ if name in _MOVES_BITS:
            return ir.Unmodelled(span, f"the result of `{name}` is not modelled")
    return _mix(span, inputs)


def _mix(span: Span, operands: Sequence[ir.Node]) -> ir.Node:
    return ir.Operation(span, ir.MIX, tuple(operands))


def _is_shared(instruction: Instruction) -> bool:
    return any(word.startswith("shared") for word in instruction.words)


def _type(words: Sequence[str]) -> ir.Type:
    found = _INTEGER_TYPE.fullmatch(words[-1]) if words else None
    return ir.Type(ir.Kind.INTEGER, int(found[2]), found[1] == "s") if found else ir.Type(ir.Kind.FLOAT)
