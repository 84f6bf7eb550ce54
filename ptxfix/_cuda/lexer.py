"""The C++ lexer. A token remembers where it is spelled, and which macro use put it where it stands."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache, partial
from typing import NamedTuple

from ptxfix._source import Source, Span

SPLICE = rb"\\[ \t]*\r?\n"  # compilers allow blanks after the backslash
SPLICES = re.compile(SPLICE)
BLANKS = rb"(?:[ \t\f\v]|%b|/\*(?s:.*?)\*/)*+" % SPLICE  # between the words of a directive, in text that is not masked
# In Shift-JIS and GBK, a backslash can be half of a character. After a whole one of UTF-8 it is not.
_NO_LEAD_BYTE = rb"(?:(?<![\x81-\xfe])|(?<=[\xc2-\xdf][\x80-\xbf])|(?<=[\x80-\xbf\xe0-\xef][\x80-\xbf]{2}))"
_OPENER_FOLLOWS = rb'(?=(?:[^\n\\]|\\\r\n|\\.)*?(?:/\*|R"))'  # of a comment or a raw string, in this line
_NOT_CODE = re.compile(
    rb"""//(?:[^\n\\]++|%b%b|\\)*+
       | /\*.*?(?:\*/|\Z)
       | "(?<=R")(?:(?<!\wR")|(?<=\b[uUL]R")|(?<=\bu8R"))([^\s()\\]{0,16})\(.*?(?:\)\1"|\Z)
       | "(?:[^"\\\n]++|\\\r\n|\\.)*+"
       | '(?:[^'\\\n]|\\.){0,12}'
       # In prose, a quote that is never closed hides the rest of its line.
       | '%b(?:[^'\\\n]++|\\\r\n|\\.)*+'?
       | "%b(?:[^\\\n]++|\\\r\n|\\.)*+
    """
    % (_NO_LEAD_BYTE, SPLICE, _OPENER_FOLLOWS, _OPENER_FOLLOWS),
    re.VERBOSE | re.DOTALL,
)
_MAY_SEPARATE_DIGITS = re.compile(rb"'(?<=[\da-fA-F]')\w")
_SEPARATED_DIGITS = re.compile(rb"\d(?<![\w']\d)[\w.]*+(?:'\w[\w.]*+)++")
_SEPARATOR = b"\x02"  # stands for the `'` in a number while literals are masked
RAW_STRING = re.compile(rb'R"(?:(?<!\wR")|(?<=[uUL8]R"))[^\s()\\]{0,16}\(')  # its start
_DIGRAPHS = {b"%:%:": b" ## ", b"%:": b" #", b"<%": b" {", b"%>": b"} "}
_DIGRAPH = re.compile(b"|".join(_DIGRAPHS))
_HAS_DIGRAPHS = re.compile(rb"%(?::|(?<=<%))")
_LONE_RETURN = re.compile(rb"\r(?!\n)")
_SPLIT_TOKEN = re.compile(rb"\\(?<=[\w*/]\\)[ \t]*\r?\n[\w*/]+(?:%b[\w*/]+)*" % SPLICE)
_STAR_IN_A_HEADER_NAME = re.compile(rb"(include[ (]*<[\w./-]*)/\*")
_TOKEN = re.compile(
    rf"""(?:\s|{SPLICE.decode()}|\xef\xbb\xbf)*+(?:
        (?P<string>(?:u8|[uUL])?R?"\x01*+"?)
      | (?P<character>(?:u8|[uUL])?'\x01*+'?)
      | (?P<word>[A-Za-z_$\x80-\xff][\w$\x80-\xff]*+)
      | (?P<number>\.?\d(?:[eEpP][-+]|[\w.'])*+)
      | (?P<mark><<=|>>=|\.\.\.|->\*|<=>|::|->|\+\+|--|<<|>>|[-+*/%&|^<>=!]=|&&|\|\||\#\#|\.\*|.)
    )""".encode("latin-1"),
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(rf"{SPLICE.decode()}|\\(?:x[\da-fA-F]{{1,2}}|[0-7]{{1,3}}|.)", re.DOTALL)
_CHARACTER = re.compile(rf"{_ESCAPE.pattern}|.", re.DOTALL)
_SIMPLE_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "f": "\f", "v": "\v"}
_INTEGER = re.compile(r"(0[xX][\da-fA-F]{1,32}|0[bB][01]{1,64}|0[0-7]{0,32}|[1-9]\d{0,32})[uUlLzZ]*")
OPENERS = {"(": ")", "[": "]", "{": "}"}
DEPTH_CHANGE = dict.fromkeys(OPENERS, 1) | dict.fromkeys(OPENERS.values(), -1)


class TokenKind(Enum):
    WORD = auto()
    NUMBER = auto()
    STRING = auto()
    CHARACTER = auto()
    MARK = auto()


_KINDS = [TokenKind[group.upper()] for group in _TOKEN.groupindex]
_WORDS_ALONE = bytes(each if re.match(rb"[\w$\x80-\xff]", bytes([each])) else ord(" ") for each in range(256))
_LAST_LITERAL = _TOKEN.groupindex["character"]
_BLANK_ESCAPE = re.compile(rb"\\(?:[fnrtv]|(?:x|u00)(?:0[9aAdD]|20)|0?(?:1[125]|40))")
_AFTER_AN_ESCAPE = re.compile(_BLANK_ESCAPE.pattern + rb"(\w+)")
_WHITE_SPACE = b" \t\r\n\f\v"
_new_span = partial(tuple.__new__, Span)  # `Span(...)` runs Python code, and a span is made for each token and node


@dataclass(slots=True, eq=False)
class Token:
    text: str  # Latin-1, so that one character is one byte
    kind: TokenKind
    span: Span
    follows_space: bool = False
    definition: Span | None = None  # the `#define` in whose body it is spelled
    use: Span | None = None  # the outermost macro use that it came out of
    hidden: frozenset[str] = frozenset()  # the macros that may not expand it again
    parts: "tuple[Token, ...]" = ()  # what `#` made this string from

    @property
    def place(self) -> Span:
        """Where a reader of the file would look for it."""
        return self.use if self.use and self.definition else self.span

    @property
    def extent(self) -> Span:
        """The text of the file that gives this token, with any macro use taken whole."""
        return self.use or self.span


class Character(NamedTuple):
    """One character of a string's value, and the bytes that spell it."""

    value: str
    token: Token
    start: int
    end: int


def mask(text: bytes) -> bytes:
    """The text, at the same offsets, with comments blanked and with `\\x01` inside literals."""
    text = _LONE_RETURN.sub(b"\n", text) if b"\r" in text else text
    text = _STAR_IN_A_HEADER_NAME.sub(rb"\1/_", _with_whole_words(text))
    if _MAY_SEPARATE_DIGITS.search(text):
        text = _SEPARATED_DIGITS.sub(lambda found: found[0].replace(b"'", _SEPARATOR), text)
    return _without_digraphs(_NOT_CODE.sub(_masked, text).replace(_SEPARATOR, b"'"))


def _rejoined(found: re.Match[bytes]) -> bytes:
    """The rest of a word, or of a comment's mark, moves up before the line's end."""
    return SPLICES.sub(b"", found[0]) + b"".join(SPLICES.findall(found[0]))


def respelled(text: bytes) -> bytes:
    """For a search of text that is not masked: with no digraphs and no split words, at the same offsets."""
    return _without_digraphs(_with_whole_words(text))


def _with_whole_words(text: bytes) -> bytes:
    return _SPLIT_TOKEN.sub(_rejoined, text) if b"\\" in text else text


def _without_digraphs(text: bytes) -> bytes:
    return (
        _DIGRAPH.sub(lambda found: _DIGRAPHS[found[0]], text) if b"%" in text and _HAS_DIGRAPHS.search(text) else text
    )


def _masked(found: re.Match[bytes]) -> bytes:
    text = found[0]
    return b" " * len(text) if text[0] == ord("/") else text[:1] + b"\x01" * (len(text) - 2) + text[:1]


def words_of(code: bytes) -> set[bytes]:
    return set(code.translate(_WORDS_ALONE).split())


def without_escapes(text: bytes) -> bytes:
    """For text that is not lexed, in which an escape would join the word after it. The offsets stay."""
    return _BLANK_ESCAPE.sub(lambda found: b" " * len(found[0]), text)


def words_in_text(text: bytes) -> set[bytes]:
    """With both readings of `\\tile`, which may be a path's."""
    words = words_of(text)
    words.update(_AFTER_AN_ESCAPE.findall(text) if b"\\" in text else ())
    return words


def starting_word(*spellings: bytes, not_after: bytes = rb"\w") -> bytes:
    """A pattern for one of these where a word starts. It is found many times faster than one that opens with `\\b`."""
    return b"(?:%b)" % b"|".join(rb"%b(?<![%b]%b)" % (each, not_after, each) for each in map(re.escape, spellings))


def offsets_of(word: bytes, code: bytes) -> Iterator[int]:
    at = code.find(word) if word else -1
    while at >= 0:
        edges = code[max(at - 1, 0) : at] + code[at + len(word) : at + len(word) + 1]
        if not edges.translate(_WORDS_ALONE).strip():
            yield at
        at = code.find(word, at + len(word))


def lex(source: Source) -> list[Token]:
    """All of a file's tokens, those of its directives too."""
    return tokenize(source, mask(source.text), 0, len(source.text))


def tokenize(source: Source, masked: bytes, start: int, end: int) -> list[Token]:
    """The tokens in a range. `masked` is the `mask` of the source's text."""
    tokens, text = [], source.text
    for found in _TOKEN.finditer(masked, start, end):
        group = found.lastindex or 0
        first, last = found.span(group)
        if masked[first] in _WHITE_SPACE:
            break
        spelled, kind = _decoded((text if group <= _LAST_LITERAL else masked)[first:last]), _KINDS[group - 1]
        tokens.append(Token(spelled, kind, _new_span((source, first, last)), first > found.start()))
    return tokens


@lru_cache(maxsize=2**14)
def _decoded(spelling: bytes) -> str:
    """Tokens that are spelled alike share one string."""
    return spelling.decode("latin-1")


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
    for found in _CHARACTER.finditer(text, quote + 1, len(text) - 1):
        if value := _unescaped(found[0]):
            yield Character(value, token, start + found.start(), start + found.end())


def string_value(token: Token) -> str:
    if token.parts or is_raw(token):
        return "".join(each.value for each in characters(token))
    return _ESCAPE.sub(lambda found: _unescaped(found[0]), token.text[token.text.index('"') + 1 : -1])


def spelling(token: Token) -> bytes:
    """Text that gives this token again."""
    if token.text != '""' or not token.parts:
        return token.text.encode("latin-1")
    return b'"%b"' % re.sub(rb'["\\]', rb"\\\g<0>", string_value(token).encode("latin-1"))


def printed(tokens: Iterable[Token]) -> bytes:
    return b" ".join(map(spelling, tokens))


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


def integer(text: str) -> int | None:
    """The value of an integer literal."""
    found = _INTEGER.fullmatch(text.replace("'", ""))
    return int(found[1], 8 if found[1].isdigit() and found[1].startswith("0") else 0) if found else None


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
    changes = {mark: DEPTH_CHANGE[mark] for each in brackets for mark in (each, OPENERS[each])}
    pieces: list[list[Token]] = [[]]
    depth = 0
    for token in tokens:
        depth += changes.get(token.text, 0)
        if depth == 0 and token.text == separator:
            pieces.append([])
        else:
            pieces[-1].append(token)
    return pieces


def covering(first: Span, last: Span) -> Span:
    if first is last or first.source is not last.source or first.start > last.end:
        return first
    return _new_span((first.source, first.start, last.end))
