"""Just enough of a C++ file's shape to place a copy and to cut out a probe. No verdict on an address rests on it."""

import codecs
import re
from bisect import bisect_right
from collections.abc import Iterator
from enum import Enum, auto
from functools import cached_property, lru_cache
from typing import NamedTuple

from ptxfix._frontends.cuda.files import File
from ptxfix._source import Source, Span

_DEFINITION = re.compile(r"[\s\\]*(?P<name>\w+)(?:\((?P<parameters>[^)]*)\))?")
_NAMESPACE = re.compile(r'\s*(?:(?:inline\s+)?namespace\b(?P<name>[\w:\s]*)|extern\s*"+\s*)$')
_ATTRIBUTE = re.compile(r"\b(?:__\w+__|alignas|__declspec|noexcept|decltype|requires)\s*\(")
_RECORD = re.compile(r"\b(?:struct|class|union)\s+(?:[A-Z_]+\s+(?=\w))*(?P<name>\w+)[^()]*$")
_FUNCTION = re.compile(r"(?P<name>(?:\w+::)*\w+|operator\s*\(\s*\))\s*(?:<[^()]*>\s*)?\(")
_LABEL = re.compile(r"\s*(?:(?:public|private|protected)\s*:\s*)*")
_CLOSERS = {"(": ")", "<": ">", "{": "}", "[": "]"}
WORD = re.compile(r"[A-Za-z_]\w*")


class Kind(Enum):
    NAMESPACE = auto()
    RECORD = auto()
    FUNCTION = auto()
    OTHER = auto()


class Scope(NamedTuple):
    kind: Kind
    name: str
    start: int  # of its declaration
    end: int
    head: str  # the declaration, up to the opening brace
    template_parameters: tuple[str, ...] = ()
    parameters: tuple[str, ...] = ()


class Macro(NamedTuple):
    name: str
    parameters: tuple[str, ...] | None
    words: frozenset[str]
    start: int
    end: int


class Directive(NamedTuple):
    kind: str
    rest: str
    start: int
    end: int


class Outline:
    def __init__(self, source: Source) -> None:
        self.source = source
        file = File(source)
        # Both keep every offset: comments become spaces and literals become quotes.
        self.masked = file.masked.replace(b"\x01", b'"').replace(codecs.BOM_UTF8, b"   ", 1).decode("latin-1")
        self.code = file.without_directives().replace(b"\x01", b'"').decode("latin-1")
        self.directives = [
            Directive(each.name, self.masked[each.rest : each.end], each.start, each.end) for each in file.directives
        ]

    @cached_property
    def macros(self) -> list[Macro]:
        macros = []
        for kind, rest, start, end in self.directives:
            if kind == "define" and (found := _DEFINITION.match(rest)):
                parameters = None if found["parameters"] is None else split(found["parameters"])
                macros.append(Macro(found["name"], parameters, frozenset(WORD.findall(rest, found.end())), start, end))
        return macros

    def macros_in(self, span: Span) -> list[Macro]:
        return [macro for macro in self.macros if macro.start < span.end and span.start < macro.end]

    def conditions_around(self, offset: int) -> list[str]:
        """The text of each `#if` that decides whether this place is compiled."""
        open_groups: list[str] = []
        for kind, rest, start, _ in self.directives:
            if start < offset and kind.startswith("if"):
                open_groups.append(rest)
            elif start < offset and open_groups and kind.startswith("el"):
                open_groups[-1] += rest
            elif start < offset and open_groups and kind == "endif":
                open_groups.pop()
        return open_groups

    def statements(self, span: Span) -> Span | None:
        """The whole statements that a span reaches into. None where it holds only directives and punctuation."""
        marks = [mark.start() for mark in re.compile(r'[\w"]').finditer(self.code, span.start, span.end)]
        if not marks:
            return None
        start = max(self.code.rfind(mark, 0, marks[0]) for mark in ";{}") + 1
        end = self.code.find(";", marks[-1]) + 1 or len(self.code)
        return Span(self.source, end - len(self.code[start:end].lstrip()), end)

    def touch(self, first: Span, second: Span) -> bool:
        """Whether nothing but space and comments lies between the two."""
        return not self.masked[min(first.end, second.end) : max(first.start, second.start)].strip()

    def words_at(self, line: int) -> set[str]:
        """The names in the statements on a line."""
        starts = [*self.source.line_starts, len(self.code)]
        found = self.statements(Span(self.source, *starts[line - 1 : line + 1])) if 0 < line < len(starts) else None
        return set(WORD.findall(self.code, found.start, found.end)) if found else set()

    def scopes(self, offset: int) -> list[Scope]:
        """The namespaces and classes around a place, outermost first, and then its function."""
        openings, blocks = self._blocks
        index = bisect_right(openings, offset) - 1
        around = []
        while index >= 0:
            end, parent = blocks[index]
            if offset < end:
                around.append((openings[index], end))
            index = parent
        scopes = []
        for opening, end in reversed(around):
            scopes.append(self._scope(opening, end))
            if scopes[-1].kind in (Kind.FUNCTION, Kind.OTHER):
                break
        return scopes

    @cached_property
    def _blocks(self) -> tuple[list[int], list[tuple[int, int]]]:
        """Where each block opens; and where it ends, with the index of the block around it."""
        openings: list[int] = []
        blocks: list[tuple[int, int]] = []
        current = -1
        for brace in re.finditer("[{}]", self.code):
            if brace[0] == "{":
                openings.append(brace.start())
                blocks.append((len(self.code), current))
                current = len(blocks) - 1
            elif current >= 0:
                parent = blocks[current][1]
                blocks[current] = (brace.end(), parent)
                current = parent
        return openings, blocks

    def _scope(self, opening: int, end: int) -> Scope:
        start = max(self.code.rfind(mark, 0, opening) for mark in ";{}") + 1
        head = _LABEL.sub("", self.code[start:opening], count=1)
        start = opening - len(head)
        if found := _NAMESPACE.search(head):
            return Scope(Kind.NAMESPACE, (found["name"] or "").strip(), start, end, found[0].strip())
        rest, template_parameters = head, ()  # type: str, tuple[str, ...]
        if template := re.search(r"\btemplate\s*<", head):
            after = closing(head, template.end() - 1)
            rest, template_parameters = head[after:], split(head[template.end() : after - 1])
        while attribute := _ATTRIBUTE.search(rest):
            rest = rest[: attribute.start()] + rest[closing(rest, attribute.end() - 1) :]
        if found := _RECORD.search(rest):
            return Scope(Kind.RECORD, found["name"], start, end, head, template_parameters)
        if found := _FUNCTION.search(rest):
            parameters = split(rest[found.end() : closing(rest, found.end() - 1) - 1])
            return Scope(Kind.FUNCTION, found["name"], start, end, head, template_parameters, parameters)
        return Scope(Kind.OTHER, "", start, end, head)


@lru_cache(maxsize=512)
def outline(source: Source) -> Outline:
    return Outline(source)


def closing(text: str, opening: int) -> int:
    """The offset just past the bracket that closes the one at `opening`."""
    depth, pair = 0, text[opening] + _CLOSERS[text[opening]]
    for mark in re.compile(f"[{re.escape(pair)}]").finditer(text, opening):
        depth += 1 if mark[0] == pair[0] else -1
        if depth == 0:
            return mark.end()
    return len(text)


def split(text: str) -> tuple[str, ...]:
    """The items of a parameter list."""
    return tuple(item for item in map(str.strip, _items(text)) if item not in ("", "void"))


def _items(text: str) -> Iterator[str]:
    start = position = 0
    while mark := re.compile(r"[(<{\[,]").search(text, position):
        position = mark.end() if mark[0] == "," else closing(text, mark.start())
        if mark[0] == ",":
            yield text[start : mark.start()]
            start = position
    yield text[start:]
