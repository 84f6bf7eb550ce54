"""One function's statements and scoped names.

One pass files each instruction by its opcode and by what it writes. Operands are parsed only when a slice asks.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

from ptxfix import _limits
from ptxfix._ptx.instructions import split_operands
from ptxfix._ptx.module import NAME, Module, Routine

_STATEMENT = re.compile(
    r"""\s*+(?:\.loc\s[\d \t]++(?:,\s*function_name\s[\w$.+ ]++,\s*inlined_at\s[\d \t]++)?\s*+|;\s*+)*+
    (?: (?P<label>[\w$%]++)\s*+:(?!:)
      | (?:@\s*+(?P<guard>!?\s*+[\w$%]++)\s*+)?(?P<opcode>[a-z]\w*+(?:\s*+\.[\w:.]++)*+)\s*+
        (?P<operands>(?P<target>(?:[\w$%]++|\{[^{};]*+\})(?:\s*+\|\s*+[\w$%]++)?|\([^();]*+\)(?=\s*,)|)
          (?:[^\s;]++|(?<![\w\]})])\s++|\s++(?![\w$%@.]))*+);  # two words in a row: a semicolon was lost
      | (?P<brace>[{}])
      | \.branchtargets\s(?P<targets>[\w$%,\s]*+);
      | \.(?:pragma[\s,]*+|callprototype\b[^;]*+|calltargets\s[\w$%,\s]*+);
      | (?P<declaration>\.[^;]*+);
      | (?P<damage>.)
      | \Z)""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_OPCODE, _TARGET = _STATEMENT.groupindex["opcode"], _STATEMENT.groupindex["target"]  # quicker than by name
_DECLARATION = re.compile(
    r"\s*(?:\.extern\s*)?\.(reg|param|local|shared|global|const)\b[\w:]*((?:\s*\.[\w:]+(?:\s+\d\w*)?)*+)([^=]*)"
)
_DECLARATOR = re.compile(r"\s*([\w$%]+)\s*(?:<\s*(0|[1-9]\d{0,8})\s*>\s*|(?:\[\s*\w*\s*\]\s*)*)")
_TYPE = re.compile(r"([bsuf])(8|16|32|64|128)")
_SPACES = frozenset(("param", "local", "shared", "global", "const"))
_NEEDS_NO_TARGET = re.compile(r"(?:ret|exit|trap|brkpt|membar|fence|barrier|cp|wgmma|tcgen05|griddepcontrol)\b")
_READS_FIRST_OPERAND = re.compile(
    r"(?:bra|brx|nanosleep|pmevent|stackrestore|setmaxnreg|tcgen05\.dealloc)\b|bar(?:rier)?\b(?!.*\.red\b)"
)


class Unreadable(Exception):
    """The PTX is damaged, or beyond a limit. Nothing is proved of it."""


class Opcode(NamedTuple):
    text: str
    name: str  # up to the first dot
    operation: str  # without the last type: "mul.wide"
    kind: str  # of that type: "b", "s", "u", "f", or "" if there is none
    bits: int
    space: str  # the first state space that it names; "" for a generic address


class Symbol(NamedTuple):
    """A register, or a variable in memory."""

    name: str
    space: str
    bits: int  # of a scalar register; 0 for anything else
    declared_at: int


@dataclass(eq=False, slots=True)
class Operation:
    """One instruction of a body."""

    start: int
    end: int
    guard: str  # "", "p" or "!p"
    opcode: Opcode
    operands: tuple[str, ...]
    targets: list[str]  # the registers that it writes


@dataclass(eq=False, slots=True)
class _Scope:
    parent: "_Scope | None"
    depth: int
    variables: dict[str, Symbol] = field(default_factory=dict)
    families: dict[str, tuple[int, Symbol]] = field(default_factory=dict)  # `%r<9>`, by its stem
    labels: dict[str, int] = field(default_factory=dict)


class Body:
    def __init__(self, module: Module, routine: Routine) -> None:
        self.routine = routine
        self.labels: list[int] = []
        self.branch_targets: dict[int, list[str]] = {}  # by the offset of the list's label
        self._scopes = [_Scope(None, 0)]  # the scope in force from each of `_scope_starts`
        self._scope_starts = [0]
        self._by_opcode: dict[str, list[re.Match[str]]] = defaultdict(list)
        self._by_target: dict[str, list[re.Match[str]]] = defaultdict(list)
        self._operations: dict[re.Match[str], Operation] = {}
        self._writes: dict[str, dict[Symbol | None, list[Operation]]] = {}
        if not module.is_balanced:
            raise Unreadable("the module's braces do not match")
        self.parameters = self._formals(routine.parameters)
        self.results = self._formals(routine.results)
        self._enter(_Scope(self._scopes[0], 1), routine.start)
        for found in _STATEMENT.finditer(module.code, routine.start, routine.end):
            if opcode := found[_OPCODE]:
                self._by_opcode[opcode].append(found)
                self._by_target[found[_TARGET]].append(found)
            elif found.lastgroup:
                self._structure(found, found.lastgroup)
        self._refuse_other_spellings(module.code)
        self._file_targets()
        self._addressing = {opcode_of(text) for text, group in self._by_opcode.items() if "[" in group[0]["operands"]}

    def matching(self, wanted: Callable[[Opcode], bool]) -> list[Operation]:
        found = (each for text, group in self._by_opcode.items() if wanted(opcode_of(text)) for each in group)
        return sorted(map(self._operation, found), key=lambda operation: operation.start)

    def copy_at(self, start: int) -> Operation:
        if start not in self._copies:
            raise Unreadable("a copy is no statement of its own")
        return self._copies[start]

    @cached_property
    def _copies(self) -> dict[int, Operation]:
        return {each.start: each for each in self.matching(lambda opcode: ".async.bulk" in opcode.text)}

    def names_memory(self, opcode: Opcode) -> bool:
        """Whether this function's instructions of that kind have an address in brackets."""
        return opcode in self._addressing

    def writes(self, register: Symbol) -> list[Operation]:
        """In the order of the text."""
        name = register.name
        if name not in self._writes:
            self._writes[name] = defaultdict(list)
            for found in sorted(self._by_target.get(name, ()), key=re.Match.start):
                if (operation := self._operation(found)).targets:
                    self._writes[name][self.variable(name, operation.start)].append(operation)
        return self._writes[name][register]

    def variable(self, name: str, offset: int) -> Symbol | None:
        """What the name means at that place, if the function declares it."""
        scope: _Scope | None = self._scope_at(offset)
        stem, index = _stem_and_index(name)
        while scope:
            if (plain := scope.variables.get(name)) and plain.declared_at < offset:
                return plain
            count, family = scope.families.get(stem, (0, None))
            if family and 0 <= index < count and family.declared_at < offset:
                return Symbol(name, family.space, family.bits, family.declared_at)
            scope = scope.parent
        return None

    def label(self, name: str, offset: int) -> int:
        scope: _Scope | None = self._scope_at(offset)
        while scope:
            if name in scope.labels:
                return scope.labels[name]
            scope = scope.parent
        raise Unreadable("a branch names no label")

    def _scope_at(self, offset: int) -> _Scope:
        return self._scopes[bisect_right(self._scope_starts, offset) - 1]

    def _enter(self, scope: _Scope | None, offset: int) -> None:
        if scope is None or not 0 < scope.depth < _limits.NESTING:
            raise Unreadable("its braces do not match, or nest too deeply")
        self._scopes.append(scope)
        self._scope_starts.append(offset)

    def _structure(self, found: re.Match[str], kind: str) -> None:
        scope, text = self._scopes[-1], found[kind]
        if kind == "brace":
            self._enter(_Scope(scope, scope.depth + 1) if text == "{" else scope.parent, found.end())
        elif kind == "declaration":
            self._declare(text, found.end() - 1)
        elif kind == "label" and text not in scope.labels:
            scope.labels[text] = found.end()
            self.labels.append(found.end())
        elif kind == "targets" and self.labels:
            self.branch_targets[self.labels[-1]] = [name.strip() for name in text.split(",")]
        else:
            raise Unreadable("a statement is damaged")

    def _formals(self, text: str) -> list[Symbol]:
        for each in filter(str.strip, text.split(",")):
            self._declare(each, 0)
        declared = self._scopes[0].variables
        return [declared[name] for name in NAME.findall(text) if name in declared]

    def _declare(self, text: str, offset: int) -> None:
        scope = self._scopes[-1]
        space, bits, names = declaration(text)
        for name, count in names:
            if name in (scope.families if count else scope.variables) or (count and name[-1].isdigit()):
                raise Unreadable("a name is declared twice")
            if count:
                scope.families[name] = count, Symbol(name, space, bits, offset)
            else:
                scope.variables[name] = Symbol(name, space, bits, offset)

    def _refuse_other_spellings(self, code: str) -> None:
        """ptxas reads `r01` as `r1` wherever `r<n>` is in scope."""
        for stem in map(re.escape, {stem for scope in self._scopes for stem in scope.families}):
            if re.compile(rf"{stem}0(?<![\w$%]{stem}0)\d").search(code, self.routine.start, self.routine.end):
                raise Unreadable("a register's number has a leading zero")

    def _file_targets(self) -> None:
        """File `{a, b}` and `a|b` under each name, and refuse a write to a register that nothing declares."""
        for found in self._by_target.pop("", ()):
            only_reads = _NEEDS_NO_TARGET.match(found["opcode"]) or _READS_FIRST_OPERAND.match(found["opcode"])
            if not (found["operands"].startswith("[") or only_reads):
                raise Unreadable("an instruction has lost its target")
        for target in [each for each in self._by_target if each[0] in "{(" or "|" in each]:
            group = self._by_target.pop(target)
            for name in set(NAME.findall(target)):
                self._by_target[name] += group
        families = self._scopes[1].families
        for name, group in self._by_target.items():
            stem, index = _stem_and_index(name)
            if stem in families and 0 <= index < families[stem][0]:  # as nearly all are
                continue
            if name != "_" and not self.variable(name, group[0].end()) and self._operation(group[0]).targets:
                raise Unreadable("an instruction writes to no declared register")

    def _operation(self, found: re.Match[str]) -> Operation:
        if found not in self._operations:
            guard, opcode, target = found["guard"] or "", opcode_of(found["opcode"]), found["target"]
            only_reads = _READS_FIRST_OPERAND.match(opcode.text) or (opcode.name == "call" and target[:1] != "(")
            self._operations[found] = Operation(
                found.start("opcode"),
                found.end(),
                "".join(guard.split()),
                opcode,
                split_operands(found["operands"]),
                [] if only_reads else NAME.findall(target),
            )
        return self._operations[found]


@lru_cache(maxsize=4096)
def opcode_of(text: str) -> Opcode:
    words = "".join(text.split()).split(".")
    has_two_types = words[0] in ("ld", "st") and any(map(_TYPE.fullmatch, words[:-1]))
    typed = None if has_two_types else _TYPE.fullmatch(words[-1])
    space = next(filter(_SPACES.__contains__, (word.partition("::")[0] for word in words)), "")
    operation = ".".join(words[:-1] if typed else words)
    return Opcode(".".join(words), words[0], operation, typed[1] if typed else "", int(typed[2]) if typed else 0, space)


@lru_cache(maxsize=4096)
def declaration(text: str) -> tuple[str, int, list[tuple[str, int]]]:
    """The state space, a scalar register's width, and each name with the count of its `<n>`."""
    found = _DECLARATION.match(text)
    declarators = [_DECLARATOR.fullmatch(each) for each in found[3].split(",")] if found else []
    if not found or not all(declarators):
        raise Unreadable("a declaration is damaged")
    scalar = _TYPE.fullmatch(found[2].strip()[1:]) if found[1] == "reg" else None
    return found[1], int(scalar[2]) if scalar else 0, [(each[1], int(each[2] or 0)) for each in declarators if each]


@lru_cache(maxsize=2**15)
def _stem_and_index(name: str) -> tuple[str, int]:
    """The index is -1 for a name that no `<n>` declares."""
    stem = name.rstrip("0123456789")
    digits = name[len(stem) :]
    return stem, int(digits) if 0 < len(digits) < 10 and (digits == "0" or digits[0] != "0") else -1
