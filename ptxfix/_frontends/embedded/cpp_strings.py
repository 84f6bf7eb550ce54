"""The string literals of a C++ file, and whole files as literals."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from ptxfix._frontends.embedded.text import Character, Literal, Quoting, verbatim
from ptxfix._source import Source, Span

_COMMENT = rb"//(?:\\\r?\n|[^\n])*+|/\*.*?\*/"
_RAW = rb'R"(?P<delimiter>[^\s()\\]{0,16})\((?P<raw>.*?)\)(?P=delimiter)"'
_STRING = rb'(?:u8)?(?:%b|"(?P<plain>(?:\\\r\n|\\.|[^"\\\n])*+)")' % _RAW
_TOKEN = re.compile(rb"%b|(?<![\w'])'(?:\\.|[^'\\\n])++'|(?P<string>%b)" % (_COMMENT, _STRING), re.DOTALL)
_NEXT_STRING = re.compile(rb"(?:\s|\\\r?\n|%b)*+%b" % (_COMMENT, _STRING), re.DOTALL)
_CHARACTER = re.compile(rb"\\\r?\n|\\(?:[0-7]{1,3}|x[\da-fA-F]{1,2}|.)|.", re.DOTALL)
_ESCAPES = {b"n": "\n", b"t": "\t", b"r": "\r", b"a": "\a", b"b": "\b", b"f": "\f", b"v": "\v"}


@dataclass(frozen=True)
class _Raw:
    closing: str

    def __call__(self, text: str) -> str | None:
        return None if self.closing in text else text


def string_literals(source: Source, holding: re.Pattern[bytes]) -> Iterator[Literal]:
    """Those whose source matches the pattern. Adjacent strings are one literal."""
    text, position = source.text, 0
    while token := _TOKEN.search(text, position):
        position = token.end()
        if token["string"]:
            parts = [token]
            while following := _NEXT_STRING.match(text, position):
                parts.append(following)
                position = following.end()
            if holding.search(text, token.start(), position):
                value = "".join(letter for letter, _ in _scan(parts))
                yield Literal(Span(source, token.start(), position), value, partial(_scan, parts))


def whole_file(source: Source) -> Literal:
    value = source.text.decode("latin-1")
    return Literal(Span(source, 0, len(value)), value, lambda: _as_written(value, 0, verbatim))


def _scan(parts: list[re.Match[bytes]]) -> Iterator[tuple[str, Character]]:
    for part in parts:
        if part["raw"] is not None:
            quoting = _Raw(f'){part["delimiter"].decode("latin-1")}"')
            yield from _as_written(part["raw"].decode("latin-1"), part.start("raw"), quoting)
            continue
        for found in _CHARACTER.finditer(part.string, *part.span("plain")):
            if letter := _decoded(found[0]):
                yield letter, Character(*found.span(), _escaped)


def _as_written(value: str, start: int, quoting: Quoting) -> Iterator[tuple[str, Character]]:
    return ((letter, Character(offset, offset + 1, quoting)) for offset, letter in enumerate(value, start))


def _decoded(written: bytes) -> str:
    if len(written) == 1:
        return written.decode("latin-1")
    rest = written[1:]
    if rest[:1] in b"01234567" or (rest[:1] == b"x" and rest[1:]):
        return chr(int(rest.removeprefix(b"x"), 16 if rest[:1] == b"x" else 8))
    return "" if rest.endswith(b"\n") else _ESCAPES.get(rest, rest.decode("latin-1"))


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
