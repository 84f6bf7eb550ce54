"""What is known of outside functions, types and macros. It is data, and users can add to it."""

import re
import tomllib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ptxfix import _ir as ir
from ptxfix._errors import PtxfixError
from ptxfix._frontends.cuda.types import built_in
from ptxfix._source import Source, Span

_BUILT_IN = Path(__file__).with_name("library.toml")
_FACT = re.compile(r"([a-z-]+)(?: (\d+))?")

Effect = Callable[[Span, ir.Node, Sequence[ir.Node]], ir.Node]  # given the chosen argument, and all of them


def _applying(operator: str) -> Effect:
    return lambda span, argument, _: ir.Operation(span, operator, (argument,))


def _by_value(span: Span, _: ir.Node, arguments: Sequence[ir.Node]) -> ir.Node:
    copies = tuple(ir.Cast(each.span, each, ir.DEDUCED) for each in arguments)
    return ir.Call(span, ir.Runtime(span, "a library function"), copies)


def _swap(span: Span, _: ir.Node, arguments: Sequence[ir.Node]) -> ir.Node:
    pairs = zip(arguments, reversed(arguments), strict=True)
    return ir.Choice(span, tuple(ir.Store(span, target, ir.Choice(span, (value,))) for target, value in pairs))


_EFFECTS: dict[str, Effect] = {
    "to-window": _applying(ir.TO_WINDOW),
    "to-generic": _applying(ir.TO_GENERIC),
    "map-to-peer": _applying(ir.MAP_TO_PEER),
    "same": lambda span, argument, _: ir.Choice(span, (argument,)),
    "address-of": lambda span, argument, _: ir.AddressOf(span, argument),
    "array-start": lambda span, argument, _: ir.Cast(span, argument, ir.Type(ir.Kind.POINTER, element=ir.DEDUCED)),
    "either": lambda span, _, arguments: ir.Choice(span, tuple(arguments)),
    "arithmetic": lambda span, _, arguments: ir.Operation(span, ir.MIX, tuple(arguments)),
    "swap": _swap,
    "unknown": lambda span, _, __: ir.Unmodelled(span, "the result of this function is not modelled"),
    "reads": lambda span, _, __: ir.Runtime(span, "a library function"),
    "by-value": _by_value,
}


class _Fact(NamedTuple):
    namespaces: tuple[str, ...]
    effect: str
    argument: int


class Library:
    def __init__(self, files: Iterable[Path] = ()) -> None:
        self._functions: dict[str, list[_Fact]] = {}
        self._types: dict[str, list[_Fact]] = {}
        self.macros = ""  # as directives
        for path in (_BUILT_IN, *files):
            self._load(path)
        self._prefixes = sorted(
            (name[:-1] for name in self._functions if name.endswith("*") and name != "*"), key=len, reverse=True
        )
        making = (
            name for name, facts in self._functions.items() if any(each.effect == "map-to-peer" for each in facts)
        )
        self.namespaces = {each for facts in self._functions.values() for fact in facts for each in fact.namespaces}
        self.peer_makers = {name.strip(".*").encode() for name in making}

    def knows(self, name: str) -> bool:
        return name in self._functions or name in self._types or name.startswith(tuple(self._prefixes))

    def call(self, call: ir.Call, qualifier: str) -> ir.Node | None:
        """`qualifier` is the namespace that the call names, if any, with aliases resolved."""
        callee = call.callee
        if not isinstance(callee, ir.Name | ir.Member):
            return None
        name = callee.name if isinstance(callee, ir.Name) else f".{callee.name}"
        keys = (name, *(f"{prefix}*" for prefix in self._prefixes if name.startswith(prefix)), *["*"] * bool(qualifier))
        fact = _matching((fact for key in keys for fact in self._functions.get(key, ())), qualifier)
        arguments = call.arguments
        if fact is None or any(isinstance(each, ir.Expansion) for each in arguments):
            return None
        if fact.effect in ("same", "either") and callee.arguments and name not in ("forward", "assume_aligned"):
            return _EFFECTS["unknown"](call.span, call, ())  # the template argument converts
        if fact.effect == "array-start" and isinstance(callee, ir.Member):
            arguments = (callee.base,)
        chosen = (
            arguments[fact.argument] if fact.argument < len(arguments) else ir.Runtime(call.span, "a library function")
        )
        return _EFFECTS[fact.effect](call.span, chosen, arguments)

    def type(self, name: ir.Name, qualifier: str) -> ir.Type | None:
        fact = _matching(self._types.get(name.name, ()), qualifier)
        if fact and fact.effect == "array":
            return ir.Type(ir.Kind.ARRAY, element=name.arguments[0]) if name.arguments else None
        if fact and fact.effect == "class":
            return ir.Type(ir.Kind.CLASS)
        return built_in(fact.effect) if fact else None

    def _load(self, path: Path) -> None:
        try:
            tables = tomllib.loads(Source(path, "", path.read_bytes()).text.decode("utf-8-sig"))
        except (OSError, UnicodeError, tomllib.TOMLDecodeError) as error:
            raise PtxfixError(f"cannot read the library file {path}: {error}") from None
        for table, entries in tables.items():
            if table not in ("functions", "types", "macros") or not isinstance(entries, dict):
                raise PtxfixError(f"{path}: `{table}` is not one of the tables functions, types and macros")
            for name, value in entries.items():
                self._add(table, name, value, path)

    def _add(self, table: str, name: str, value: Any, path: Path) -> None:
        if not isinstance(value, str) or "\n" in name + value:
            raise PtxfixError(f"{path}: the value of `{name}` must be a string of one line")
        *namespaces, last = name.split("::")
        fact = _FACT.fullmatch(value)
        if table == "macros":
            self.macros += f"#define {name} {value}\n"
        elif table == "types" and (value in ("array", "class") or built_in(value)):
            self._types.setdefault(last, []).insert(0, _Fact(tuple(namespaces), value, 0))
        elif table == "functions" and fact and fact[1] in _EFFECTS:
            self._functions.setdefault(last, []).insert(0, _Fact(tuple(namespaces), fact[1], int(fact[2] or 0)))
        else:
            choices = ", ".join(_EFFECTS) if table == "functions" else "array, class, or a built-in type"
            raise PtxfixError(f"{path}: `{name}` is given as `{value}`, which is none of: {choices}")


def _matching(facts: Iterable[_Fact], qualifier: str) -> _Fact | None:
    return next((fact for fact in facts if not qualifier or fact.namespaces[-1:] == (qualifier,)), None)
