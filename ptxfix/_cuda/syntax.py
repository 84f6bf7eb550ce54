"""One definition as tree-sitter parses it, once its macros are expanded and CUDA's own words are out of the way."""

import re
from bisect import bisect_right
from functools import cache, cached_property
from pathlib import Path

import tree_sitter
import tree_sitter_cpp
from tree_sitter import Node

from ptxfix._cuda.asm import Asm
from ptxfix._cuda.definition import Definition, end_of_arguments, word_at
from ptxfix._cuda.files import Arm
from ptxfix._cuda.lexer import TokenKind, mask, spelling, tokenize
from ptxfix._cuda.preprocessor import is_default
from ptxfix._source import Source, Span, readable

SHARED = b"register"  # what `__shared__` is spelled as for the parser
# Each starts with a literal, which is searched for many times faster.
_WITH_ARGUMENTS = [
    re.compile(each)
    for each in (
        rb"__(?:attribute|launch_bounds|cluster_dims|block_size|maxnreg|align)__\b",
        rb"alignas\b",
        rb"_Pragma\b",
    )
]
_NOT_CPP = [
    re.compile(each)
    for each in (
        rb"__(?:device|host|global|forceinline|noinline|inline|restrict|constant|managed|grid_constant)(?:__)?\b",
        rb"<<<[^;]*?>>>",
        rb'R(?=")',
    )
]
_UNKNOWN_ATTRIBUTE = re.compile(rb"\n[ \t]*+[A-Z][A-Z\d]*_[A-Z\d_]+(?=\s+(?:void|static|inline|constexpr|for|auto)\b)")
_MEMBER_TEMPLATE = re.compile(rb"(?:\.|->)\s*\w+(<[\w\s,:]*>)(?=\s*\()")


@cache
def _parser() -> tree_sitter.Parser:
    return tree_sitter.Parser(tree_sitter.Language(tree_sitter_cpp.language()))


class Syntax:
    """Where a macro has several definitions, one is taken. Raises LimitError."""

    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self.varying: dict[Span, str] = {}  # the uses that another build may expand otherwise, and by which macro
        self._hooks: dict[Span, str] = {}
        self._starts: list[int] = []
        self._places: list[tuple[Span, bool]] = []  # and whether the text there is the file's own
        self._pieces: list[tuple[bytes, bytes]] = []
        self._length = 0
        done = definition.start
        for use in definition.macro_uses:
            self._add_written(done, use.start)
            self._add_expanded(use)
            done = use.end
        self._add_written(done, definition.end)
        self.code = b"".join(code for _, code in self._pieces)
        self.root = _parser().parse(_plain(self.code)).root_node

    def place(self, node: Node) -> Span:
        """Where a reader of the file would look for a node."""
        first, last = self._place(node.start_byte, 0), self._place(max(node.end_byte - 1, node.start_byte), 1)
        return first._replace(end=max(first.end, last.end)) if first.start <= last.start else first

    def range_of(self, span: Span) -> tuple[int, int]:
        """The text that a stretch of the file gave."""
        inside = [
            (start + max(span.start - place.start, 0), start + min(span.end, place.end) - place.start)
            if is_written
            else (start, end)
            for start, end, (place, is_written) in zip(
                self._starts, [*self._starts[1:], self._length], self._places, strict=True
            )
            if place.start < span.end and span.start < place.end
        ]
        return (inside[0][0], inside[-1][1]) if inside else (0, 0)

    def varying_arm(self, node: Node, use: Node | None) -> Arm | None:
        """An `#if` arm around a node, and not around its use, that only some builds take."""
        definition = self.definition
        arms = (each for each in definition.arms if definition.preprocessor.arms.varies(each))
        for arm in arms if definition.arms else ():
            inside = [arm.directive.end <= self.place(each).start < arm.end for each in (node, use) if each]
            if inside in ([True], [True, False]):
                return arm
        return None

    def hook_around(self, node: Node) -> str | None:
        """A macro with parameters that is only a default, so that a build may put any code in its place."""
        return next((name for use, name in self._hooks.items() if use.encloses(self.place(node))), None)

    def asm(self, node: Node) -> Asm | None:
        return Asm.at(tokenize(self._source, self.code, node.start_byte, node.end_byte), 0)

    @cached_property
    def _source(self) -> Source:
        source = Source(Path(), "", b"")
        vars(source)["text"] = b"".join(text for text, _ in self._pieces)
        return source

    def _place(self, offset: int, length: int) -> Span:
        index = max(bisect_right(self._starts, offset) - 1, 0)
        place, is_written = self._places[index]
        start = place.start + offset - self._starts[index]
        return Span(place.source, start, start + length) if is_written else place

    def _add(self, text: bytes, code: bytes, place: Span, *, is_written: bool) -> None:
        self._starts.append(self._length)
        self._places.append((place, is_written))
        self._pieces.append((text, code))
        self._length += len(code)

    def _add_written(self, start: int, end: int) -> None:
        definition = self.definition
        span = Span(definition.source, start, end)
        self._add(span.text, definition.code[start - definition.start : end - definition.start], span, is_written=True)

    def _add_expanded(self, use: Span) -> None:
        preprocessor = self.definition.preprocessor
        variants = self.definition.expanded(use)
        names = {name for tokens in variants for token in tokens for name in token.hidden}
        macros = {name: preprocessor.definitions(word_at(use, name)) for name in sorted(names)}
        overridable = [name for name, each in macros.items() if preprocessor.may_override(name, each)]
        if len(variants) > 1 or overridable:
            self.varying[use] = overridable[0] if overridable else readable(use.text).partition("(")[0].strip()
        for name, each in macros.items():
            if any(it and it.parameters and is_default(name, it.directive) for it in each):
                self._hooks[use] = name
        for token in max(variants, key=len, default=()):
            text = b" %b " % spelling(token)
            is_literal = token.kind in (TokenKind.STRING, TokenKind.CHARACTER)
            self._add(text, mask(text) if is_literal else text, token.place, is_written=False)


def _plain(code: bytes) -> bytes:
    """The same length, with blanks for what the grammar does not know."""
    plain = bytearray(code)
    spans = [found.span() for pattern in _NOT_CPP for found in pattern.finditer(code)]
    spans += [(found.start(), found.end() - 1) for found in _UNKNOWN_ATTRIBUTE.finditer(b"\n" + code)]
    for found in (each for pattern in _WITH_ARGUMENTS for each in pattern.finditer(code)):
        spans.append((found.start(), end_of_arguments(code, found.end())))
    for start, end in spans:
        plain[start:end] = b" " * (end - start)
    for found in _MEMBER_TEMPLATE.finditer(code) if b">(" in code else ():
        plain[found.start(1) : found.end(1)] = b" " * len(found[1])
    return bytes(plain).replace(b"__shared__", SHARED.ljust(len("__shared__"))).replace(b"\x01", b"_")
