"""C++ tokens that remember where they are spelled, and which macro use put them where they stand."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from ptxfix._source import Source, Span

_SPLICE = r"\\[ \t]*\r?\n"
_TOKEN = re.compile(
    rf"""(?:\s|{_SPLICE}|\xef\xbb\xbf)*+(?:
        (?P<string>(?:u8|[uUL])?R?"\x01*+"?)
      | (?P<character>(?:u8|[uUL])?'\x01*+'?)
      | (?P<word>[A-Za-z_$\x80-\xff](?:[\w$\x80-\xff]++|{_SPLICE}(?=\w))*+)
      | (?P<number>\.?\d(?:[eEpP][-+]|[\w.']|{_SPLICE}(?=\w))*+)
      | (?P<mark><<=|>>=|\.\.\.|->\*|<=>|::|->|\+\+|--|<<|>>|[-+*/%&|^<>=!]=|&&|\|\||\#\#|\.\*|.)
    )""".encode("latin-1"),
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(rf"{_SPLICE}|\\(?:x[\da-fA-F]{{1,2}}|[0-7]{{1,3}}|.)|.", re.DOTALL)
_SIMPLE_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "f": "\f", "v": "\v"}
_INTEGER = re.compile(r"(0[xX][\da-fA-F]{1,32}|0[bB][01]{1,64}|0[0-7]{0,32}|[1-9]\d{0,32})([uUlLzZ]*)")
OPENERS = {"(": ")", "[": "]", "{": "}"}


class TokenKind(Enum):
    WORD = auto()
    NUMBER = auto()
    STRING = auto()
    CHARACTER = auto()
    MARK = auto()


_KINDS = {kind.name.lower(): kind for kind in TokenKind}


@dataclass(slots=True, eq=False)
class Token:
    text: str  # Latin-1, so that one character is one byte
    kind: TokenKind
    span: Span
    follows_space: bool = False
    definition: Span | None = None  # the `#define` in whose body it is spelled
    use: Span | None = None  # the outermost macro use that it came out of
    hidden: frozenset[str] = frozenset()  # the macros that may not expand it again
    is_conditional: bool = False  # from one of several arms or definitions that are all kept
    parts: "tuple[Token, ...]" = ()  # what `#` made this string from

    @property
    def place(self) -> Span:
        """Where a reader of the file would look for it."""
        return self.use if self.use and self.definition else self.span

    @property
    def extent(self) -> Span:
        """The text of the file that gives this token, with any macro use taken whole."""
        return self.use or self.span

    def as_conditional(self) -> "Token":
        return Token(
            self.text,
            self.kind,
            self.span,
            self.follows_space,
            self.definition,
            self.use,
            self.hidden,
            True,
            self.parts,
        )

    def respelled(self, text: str, kind: TokenKind = TokenKind.MARK) -> "Token":
        return Token(text, kind, self.span, True, self.definition, self.use, self.hidden, self.is_conditional)


class Character(NamedTuple):
    """One character of a string's value, and the bytes that spell it."""

    value: str
    token: Token
    start: int
    end: int


def tokenize(source: Source, masked: bytes, start: int, end: int) -> list[Token]:
    """`masked` is the source's text with comments blanked, and with `\\x01` inside literals."""
    tokens = []
    for found in _TOKEN.finditer(masked, start, end):
        kind = found.lastgroup or ""
        first, last = found.span(kind)
        text = source.text[first:last].decode("latin-1")
        if kind == "mark" and not masked[first:last].strip():
            break
        if "\\" in text and kind in ("word", "number"):
            text = re.sub(_SPLICE, "", text)
        tokens.append(Token(text, _KINDS[kind], Span(source, first, last), first > found.start()))
    return tokens


def characters(token: Token) -> Iterator[Character]:
    """The value of a string token."""
    if token.parts:
        for position, part in enumerate(token.parts):
            if position and part.follows_space:
                yield Character(" ", part, part.span.start, part.span.start)
            yield from (Character(each, part, at, at + 1) for at, each in enumerate(part.text, part.span.start))
        return
    text, start = token.text, token.span.start
    quote = text.index('"')
    if is_raw(token):
        opening = text.find("(") % (len(text) + 1)
        for at in range(opening + 1, len(text) - (opening - quote + 1)):
            yield Character(text[at], token, start + at, start + at + 1)
        return
    for found in _ESCAPE.finditer(text, quote + 1, len(text) - 1):
        if value := _unescaped(found[0]):
            yield Character(value, token, start + found.start(), start + found.end())


def is_raw(token: Token) -> bool:
    return token.text.partition('"')[0].endswith("R")


def _unescaped(spelling: str) -> str:
    if len(spelling) == 1:
        return spelling
    if spelling.endswith("\n"):
        return ""
    if spelling[1] == "x" and len(spelling) > 2:
        return chr(int(spelling[2:], 16))
    return chr(int(spelling[1:], 8)) if spelling[1] in "01234567" else _SIMPLE_ESCAPES.get(spelling[1], spelling[1])


def integer(text: str) -> tuple[int, int, bool] | None:
    """An integer literal's value, width and signedness."""
    found = _INTEGER.fullmatch(text.replace("'", ""))
    if not found:
        return None
    digits, suffix = found[1], found[2].lower()
    value = int(digits, 8 if digits.isdigit() and digits.startswith("0") else 0)
    may_be_unsigned = "u" in suffix or digits.startswith("0")
    bits = 64 if suffix.strip("u") or value >= (2**32 if may_be_unsigned else 2**31) else 32
    return value, bits, "u" not in suffix and value < 2 ** (bits - 1)


def closing(tokens: Sequence[Token], opening: int) -> int | None:
    """The index of the bracket that closes the one at `opening`."""
    opener, depth = tokens[opening].text, 0
    closer = OPENERS[opener]
    for index in range(opening, len(tokens)):
        text = tokens[index].text
        depth += (text == opener) - (text == closer)
        if depth == 0:
            return index
    return None


def split(tokens: Sequence[Token], separator: str = ",", brackets: str = "([{") -> list[list[Token]]:
    """Split at the separators that no bracket encloses."""
    closers = {OPENERS[each] for each in brackets}
    pieces: list[list[Token]] = [[]]
    depth = 0
    for token in tokens:
        if token.kind is TokenKind.MARK:
            depth += (token.text in brackets) - (token.text in closers)
        if depth == 0 and token.text == separator:
            pieces.append([])
        else:
            pieces[-1].append(token)
    return pieces


def covering(first: Span, last: Span) -> Span:
    return (
        Span(first.source, first.start, last.end) if first.source is last.source and first.start <= last.end else first
    )
