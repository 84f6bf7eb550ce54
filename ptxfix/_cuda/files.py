"""The lexical shape of one C++ file: comments, literals, directives and `#if` arms."""

import codecs
import re
import sys
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property

from ptxfix._caching import cached_within
from ptxfix._cuda.lexer import SPLICE, Token, mask, tokenize
from ptxfix._source import Source, Span, readable

_DIRECTIVE = re.compile(rb"#(?:[ \t\f\v]|%b)*(\w*)((?:[^\n\\]++|%b|\\)*+)" % (SPLICE, SPLICE))
_QUOTED_WORD = re.compile(rb'"([\w$\x80-\xff]+)')
_MASKED_BYTES = 8 * 2**20  # that are kept, of all files together
_IN_LITERAL = 1
_OPENS = ("if", "ifdef", "ifndef")
_CONTINUES = ("elif", "elifdef", "elifndef", "else")


class Region(Enum):
    CODE = auto()
    COMMENT = auto()
    LITERAL = auto()


@dataclass(eq=False, slots=True)
class Directive:
    file: "File"
    name: str
    start: int
    rest: int
    end: int
    arm: "Arm | None" = None  # that it stands in
    _tokens: list[Token] | None = None

    @property
    def span(self) -> Span:
        return Span(self.file.source, self.start, self.end)

    @property
    def tokens(self) -> list[Token]:
        if self._tokens is None:
            self._tokens = tokenize(self.file.source, self.file.masked, self.rest, self.end)
        return self._tokens


@dataclass(eq=False, slots=True)
class Arm:
    directive: Directive
    group: "list[Arm]" = field(repr=False)
    end: int

    @property
    def parent(self) -> "Arm | None":
        return self.directive.arm

    @property
    def span(self) -> Span:
        """Its code."""
        return Span(self.directive.file.source, self.directive.end, self.end)

    @property
    def condition(self) -> str:
        """For people. That of an `#else` is its `#if`'s."""
        directive = self.directive if self.directive.tokens else self.group[0].directive
        end = directive.tokens[-1].span.end if directive.tokens else directive.end
        return " ".join(readable(directive.file.source.text[directive.start : end]).replace("\\", "").split())

    def with_ancestors(self) -> Iterator["Arm"]:
        arm: Arm | None = self
        while arm:
            yield arm
            arm = arm.parent


class File:
    def __init__(self, source: Source) -> None:
        self.source = source

    @cached_within(_MASKED_BYTES)
    def masked(self) -> bytes:
        return mask(self.source.text)

    @cached_property
    def directives(self) -> list[Directive]:
        found, masked = [], self.masked
        for each in _DIRECTIVE.finditer(masked):
            if not masked[masked.rfind(b"\n", 0, each.start()) + 1 : each.start()].strip(b" \t\f\v\xef\xbb\xbf"):
                end = each.end() - masked.endswith(b"\r", 0, each.end())
                found.append(Directive(self, sys.intern(each[1].decode()), each.start(), each.start(2), end))
        return found

    @cached_property
    def restored_macros(self) -> set[str]:
        """Those that a `pop_macro` may name."""
        text = self.source.text
        return {each.decode("latin-1") for each in _QUOTED_WORD.findall(text)} if b"pop_macro" in text else set()

    @cached_property
    def groups(self) -> list[list[Arm]]:
        """Each `#if` with its other arms. Working them out also places every directive in its arm."""
        groups: list[list[Arm]] = []
        current: Arm | None = None
        for directive in self.directives:
            directive.arm = current
            group: list[Arm] = []
            if current and (directive.name in _CONTINUES or directive.name == "endif"):
                current.end, group, directive.arm = directive.start, current.group, current.parent
                current = current.parent
            elif directive.name in _OPENS:
                groups.append(group)
            if directive.name in _OPENS or (group and directive.name in _CONTINUES):
                current = Arm(directive, group, len(self.masked))
                group.append(current)
            self._arms_after.append(current)
        return groups

    @cached_property
    def _arms_after(self) -> list[Arm | None]:
        return []

    @cached_property
    def _directive_starts(self) -> list[int]:
        return [directive.start for directive in self.directives]

    def without_directives(self) -> bytearray:
        code = bytearray(self.masked.replace(codecs.BOM_UTF8, b"   ", 1))
        for directive in self.directives:
            code[directive.start : directive.end] = b" " * (directive.end - directive.start)
        return code

    def directives_before(self, offset: int) -> int:
        return bisect_right(self._directive_starts, offset)

    def directive_at(self, offset: int) -> Directive | None:
        index = self.directives_before(offset) - 1
        return self.directives[index] if index >= 0 and offset < self.directives[index].end else None

    def arm_at(self, offset: int) -> Arm | None:
        index = self.directives_before(offset) - 1
        return self._arms_after[index] if self.groups and index >= 0 else None

    def region_at(self, offset: int) -> Region:
        """Of a byte that is no white space."""
        byte = self.masked[offset]
        return Region.LITERAL if byte == _IN_LITERAL else Region.COMMENT if byte == ord(" ") else Region.CODE

    def pieces(self, start: int, end: int) -> Iterator[Directive | list[Token]]:
        """The directives in a range, and the tokens between them."""
        for index in range(self.directives_before(start), len(self.directives)):
            directive = self.directives[index]
            if directive.start >= end:
                break
            yield tokenize(self.source, self.masked, start, directive.start)
            yield directive
            start = directive.end
        yield tokenize(self.source, self.masked, start, end)
