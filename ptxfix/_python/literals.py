"""Find each character of a Python string in the source, and write new text in that string's own quoting."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from ptxfix._embedded.opcodes import as_ptx
from ptxfix._embedded.text import HOLE, Literal, Run
from ptxfix._source import Span

_OPENING = re.compile(r"""(?:\s|\\\r?\n|\#[^\r\n]*)*+([A-Za-z]{0,2})('''|\"\"\"|'|")""")
_ESCAPE = re.compile(r"\\(?:\r\n?|[0-7]{1,3}|x\w{2}|u\w{4}|U\w{8}|N\{[^}]*\}|[\n\\'\"abfnrtv])")
_PLAIN = re.compile(r"""[^\\'"{}\r\x80-\U0010ffff]+""")
_IN_FIELD = re.compile(r"""[{}]|'[^'\n]*'|"[^"\n]*\"""")


def written(node: ast.Constant | ast.JoinedStr | ast.Attribute, span: Span) -> Literal:
    """A string, or one word of `T.ptx.cp.async_.bulk.shared__cluster` as PTX spells it."""
    if isinstance(node, ast.Attribute):
        word, start = as_ptx(node.attr), span.end - len(node.attr)
        return Literal.of_runs(span._replace(start=start), [Run(word, start, start + len(word))])
    parts = node.values if isinstance(node, ast.JoinedStr) else [node]
    return Literal(span, "".join(map(_constant, parts)), partial(_scan, span))


def _constant(part: ast.expr) -> str:
    if not isinstance(part, ast.Constant):
        return HOLE
    return part.value.decode("latin-1") if isinstance(part.value, bytes) else str(part.value)


def _scan(span: Span) -> Iterator[Run]:
    code = span.text.decode(errors="surrogateescape")
    position, offset = 0, span.start
    while opening := _OPENING.match(code, position):
        prefix, quote = opening[1].lower(), opening[2]
        quoting = _Quoting(prefix, quote)
        offset += _size(opening[0])
        position = opening.end()
        while position < len(code) and not code.startswith(quote, position):
            end, value = _unit(code, position, prefix)
            size = _size(code[position:end])
            yield Run(value, offset, offset + size, quoting)
            position, offset = end, offset + size
        position, offset = position + len(quote), offset + len(quote)


def _size(code: str) -> int:
    return len(code.encode(errors="surrogateescape"))


def _unit(code: str, position: int, prefix: str) -> tuple[int, str]:
    """The end and the value of the plain text, character, escape or field that starts here."""
    if plain := _PLAIN.match(code, position):
        return plain.end(), plain[0]
    letter = code[position]
    if letter == "\\" and "r" in prefix and code[position + 1 : position + 2] in ("\\", "'", '"'):
        return position + 2, code[position : position + 2]
    if letter == "\\" and "r" not in prefix and (escape := _ESCAPE.match(code, position)):
        is_splice = escape[0][1] in "\r\n"
        return escape.end(), "" if is_splice else escape[0].encode().decode("unicode_escape", errors="replace")
    if letter == "\r":
        return position + 1 + code.startswith("\n", position + 1), "\n"
    if letter in "{}" and "f" in prefix:
        return (position + 2, letter) if code.startswith(letter, position + 1) else (_field_end(code, position), HOLE)
    return position + 1, "x" if "\udc80" <= letter <= "\udcff" else letter


def _field_end(code: str, position: int) -> int:
    depth = 0
    for mark in _IN_FIELD.finditer(code, position):
        depth += {"{": 1, "}": -1}.get(mark[0], 0)
        if depth <= 0:
            return mark.end()
    return len(code)


@dataclass(frozen=True)
class _Quoting:
    prefix: str
    quote: str

    def __call__(self, text: str) -> str | None:
        is_one_line = len(self.quote) == 1
        if "f" in self.prefix:
            text = text.replace("{", "{{").replace("}", "}}")
        if "r" in self.prefix:
            return None if self.quote in text or (is_one_line and "\n" in text) else text
        text = text.replace("\\", "\\\\").replace(self.quote, "\\" + self.quote)
        return text.replace("\n", "\\n") if is_one_line else text
