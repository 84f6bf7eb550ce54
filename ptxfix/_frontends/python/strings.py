"""Strings, as Python code builds opcodes and CUDA source out of them."""

import ast
import re
import string
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from itertools import islice, product

from ptxfix import _ir as ir
from ptxfix._frontends.embedded.text import HOLE, Piece, Text
from ptxfix._frontends.python.containers import Slice, Tuple
from ptxfix._frontends.python.machine import (
    Arguments,
    Atom,
    Constant,
    Items,
    Machine,
    Native,
    Use,
    Value,
    known_integer,
)

UNKNOWN_TEXT = Text.computed(HOLE)
_VARIANTS = 32
_PIECES = 4096
_LENGTH = 2**22
_QUESTIONS = frozenset({"startswith", "endswith", "count", "find", "rfind", "index"})
_BRACE_FIELD = re.compile(r"\{\{|\}\}|\{([^{}]*)\}")
_PERCENT_FIELD = re.compile(r"%%|%(?:\((\w+)\))?([-#0 +\d.]*[a-zA-Z])")


@dataclass(frozen=True)
class String(Atom):
    text: Text

    @classmethod
    def computed(cls, string: str) -> "String":
        return cls(Text.computed(string))

    def key(self, run: Machine) -> Hashable | None:
        self.inspect(run)
        return None if HOLE in self.text.string else self.text.string

    def inspect(self, run: Machine) -> None:
        run.inspected |= self.text.literals

    def node(self, run: Machine) -> ir.Node | None:
        return None

    def escape(self, run: Machine) -> None:
        self.inspect(run)
        if "bulk" in self.text.string:
            run.uses.append(Use(self.text, run.span))

    def call(self, run: Machine, arguments: Arguments) -> Value:
        return ()

    def item(self, run: Machine, index: Value) -> Value:
        known = index[0].known if len(index) == 1 and isinstance(index[0], Slice) else None
        if known is None or known.step or HOLE in self.text.string:
            return self._changed(run)
        self.inspect(run)
        return (String(self.text.slice(*known.indices(len(self.text.string))[:2])),)

    def items(self, run: Machine) -> Items:
        return Items(middle=self._changed(run))

    def operate(self, run: Machine, operator: ast.operator, right: Value) -> Value | None:
        if isinstance(operator, ast.Add):
            return concatenated(run, [[self.text], texts(run, right)])
        if isinstance(operator, ast.Mod):
            return self._percent(run, right)
        return self._changed(run)

    def operate_reflected(self, run: Machine, operator: ast.operator, left: Value) -> Value | None:
        return concatenated(run, [[UNKNOWN_TEXT], [self.text]]) if isinstance(operator, ast.Add) else self._changed(run)

    def attribute(self, run: Machine, name: str) -> Value:
        return (Native(lambda run, arguments: self._method(run, name, arguments), (self,)),)

    def _method(self, run: Machine, name: str, arguments: Arguments) -> Value:
        if name == "format":
            return self._format(run, arguments)
        if name == "join":
            return run.each(arguments.get(0), lambda atom: self._join(run, atom.items(run)))
        if name in ("encode", "decode"):
            return (self,)
        if name in ("strip", "lstrip", "rstrip") and not arguments.every:
            return (String(self._stripped(name)),)
        pattern = exact(arguments.get(0))
        for atom in (self, *arguments.get(0)):
            if isinstance(atom, String) and (name != "replace" or not pattern or _names_a_space(pattern)):
                atom.inspect(run)
        if name in _QUESTIONS:
            return run.runtime("a question about a string")
        if name == "replace" and pattern and (not arguments.get(2) or known_integer(arguments.get(2)) is not None):
            return self._replace(run, pattern, texts(run, arguments.get(1)), known_integer(arguments.get(2)))
        if name == "partition" and pattern and (start := self.text.string.find(pattern)) >= 0:
            cuts = ((0, start), (start, start + len(pattern)), (start + len(pattern), None))
            return (Tuple(run, Items(tuple((String(self.text.slice(*cut)),) for cut in cuts))),)
        return run.opaque(f"the string method `{name}`", (self, *arguments.every))

    def _changed(self, run: Machine) -> Value:
        run.escape((self,))
        return (String(UNKNOWN_TEXT),)

    def _stripped(self, name: str) -> Text:
        whole = self.text.string
        start = 0 if name == "rstrip" else len(whole) - len(whole.lstrip(string.whitespace))
        return self.text.slice(start, None if name == "lstrip" else len(whole.rstrip(string.whitespace)))

    def _replace(self, run: Machine, old: str, new: list[Text], count: int | None) -> Value:
        found = islice(re.finditer(re.escape(old), self.text.string), None if count is None or count < 0 else count)
        cuts = [0, *(edge for each in found for edge in each.span()), len(self.text.string)]
        kept = [self.text.slice(start, end) for start, end in zip(cuts[::2], cuts[1::2], strict=True)]
        return run.join(*(concatenated(run, _separated([[each] for each in kept], [text])) for text in new))

    def _join(self, run: Machine, items: Items) -> Value:
        run.escape(tuple(atom for atom in items.middle if isinstance(atom, String)))
        middle = [[UNKNOWN_TEXT]] if items.middle else []
        head, tail = ([texts(run, value) for value in values] for values in (items.head, items.tail))
        return concatenated(run, _separated([*head, *middle, *tail], [self.text]))

    def _format(self, run: Machine, arguments: Arguments) -> Value:
        fields: list[tuple[re.Match[str], Value | None]] = []
        for field in _BRACE_FIELD.finditer(self.text.string):
            name = field[1] if field[1] != "" else str(sum(each[1] == "" for each, _ in fields))
            if name is None:
                fields.append((field, None))
            else:
                fields.append((field, arguments.get(int(name)) if name.isdecimal() else arguments.get(None, name)))
        return self._filled(run, fields, "{}", arguments.every)

    def _percent(self, run: Machine, right: Value) -> Value:
        items = run.items(right) if all(isinstance(atom, Tuple) for atom in right) else Items((right,))
        fields: list[tuple[re.Match[str], Value | None]] = []
        for field in _PERCENT_FIELD.finditer(self.text.string):
            if field[1]:
                value = run.join(*(atom.item(run, (String.computed(field[1]),)) for atom in right))
            else:
                value = items.at(sum(each is not None for _, each in fields))
            fields.append((field, None if field[0] == "%%" else value if field[2] in "sdi" else ()))
        return self._filled(run, fields, "%", items.every)

    def _filled(
        self, run: Machine, fields: list[tuple[re.Match[str], Value | None]], special: str, given: Value
    ) -> Value:
        """A field whose value is None is a doubled character, which stands for one."""
        parts, done = [], 0
        for field, value in fields:
            kept = self.text.slice(done, field.start() + (value is None))
            parts.append([Text(tuple(piece._replace(escapes=(*piece.escapes, special)) for piece in kept.pieces))])
            if value is not None:
                parts.append(texts(run, value))
            if value == ():
                run.escape(given)
            done = field.end()
        rest = self.text.slice(done).pieces
        return concatenated(
            run, [*parts, [Text(tuple(piece._replace(escapes=(*piece.escapes, special)) for piece in rest))]]
        )


def exact(value: Value) -> str | None:
    """The value, if it is one string with no hole."""
    if len(value) == 1 and isinstance(value[0], String) and HOLE not in value[0].text.string:
        return value[0].text.string
    return None


def texts(run: Machine, value: Value) -> list[Text]:
    """All that `str(value)` may be."""
    found: dict[Text, None] = {}
    for atom in value:
        if isinstance(atom, String):
            found[atom.text] = None
        elif isinstance(atom, Constant):
            found[Text((Piece(str(atom.value)),))] = None
        else:
            found[UNKNOWN_TEXT] = None
    return list(found) or [UNKNOWN_TEXT]


def concatenated(run: Machine, parts: list[list[Text]]) -> Value:
    """Each part lists what it may be. Past the limits, a part is a hole and its strings escape."""
    variants = 1
    for position, options in enumerate(parts):
        is_huge = any(len(text.pieces) > _PIECES or len(text.string) > _LENGTH for text in options)
        if is_huge or variants * len(options) > _VARIANTS:
            run.escape(tuple(map(String, options)))
            parts[position] = [UNKNOWN_TEXT]
        variants *= len(parts[position])
    return tuple(String(Text.joined(choice)) for choice in product(*parts))


def _separated(parts: Iterable[list[Text]], separator: list[Text]) -> list[list[Text]]:
    return [each for part in parts for each in (separator, part)][1:]


def _names_a_space(pattern: str) -> bool:
    """Whether the edit could change where the pattern matches."""
    return any(word in pattern or pattern in word for word in ("shared::cluster.", "shared::cta.")) or any(
        word in pattern for word in ("cluster", "cta")
    )
