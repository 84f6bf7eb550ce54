"""Files as bytes, places in them, and edits to them."""

import codecs
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from io import BytesIO
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

_WIDE_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


@dataclass(frozen=True, eq=False)
class Source:
    """One file. Offsets index `text`, which is `data` itself unless the file is UTF-16 or UTF-32."""

    path: Path
    name: str  # as reports show it: relative to the root, with forward slashes
    data: bytes = field(repr=False)

    @cached_property
    def wide_encoding(self) -> str | None:
        for mark, encoding in _WIDE_MARKS.items():
            if self.data.startswith(mark):
                return encoding
        head = self.data[:64]
        for encoding, low, high in (("utf-16-le", head[::2], head[1::2]), ("utf-16-be", head[1::2], head[::2])):
            if len(high) > 3 and not any(high) and all(low):
                return encoding
        return None

    @cached_property
    def text(self) -> bytes:
        """The content in an ASCII-compatible form. Raises UnicodeError for a broken wide file."""
        return self.data.decode(self.wide_encoding).encode() if self.wide_encoding else self.data

    @property
    def size(self) -> int:
        return len(self.text)

    @cached_property
    def line_starts(self) -> Sequence[int]:
        first = len(codecs.BOM_UTF8) if self.text.startswith(codecs.BOM_UTF8) else 0
        lengths = map(len, self.text.splitlines(keepends=True) if b"\r" in self.text else BytesIO(self.text))
        starts = array("I", accumulate(lengths, initial=0))
        starts[0] = first
        return starts if self.text.endswith((b"\r", b"\n")) else starts[:-1] or starts

    def line_of(self, offset: int) -> int:
        return max(bisect_right(self.line_starts, offset), 1)

    def line(self, number: int) -> bytes:
        """The line with this 1-based number, its line end included."""
        starts = self.line_starts
        return self.text[starts[number - 1] : starts[number] if number < len(starts) else None]

    def edited(self, edits: Iterable["Edit"]) -> bytes:
        """The file's bytes with these edits made, in its own encoding."""
        pieces, done = [], 0
        for edit in in_order(edits):
            if edit.span.start < done:
                raise ValueError(f"two edits overlap at {edit.span}")
            pieces += [self.text[done : edit.span.start], edit.text]
            done = edit.span.end
        text = b"".join([*pieces, self.text[done:]])
        return text.decode().encode(self.wide_encoding) if self.wide_encoding else text


class Span(NamedTuple):
    source: Source
    start: int
    end: int

    @property
    def path(self) -> str:
        return self.source.name

    @property
    def text(self) -> bytes:
        return self.source.text[self.start : self.end]

    @property
    def line(self) -> int:
        return self.source.line_of(self.start)

    @property
    def end_line(self) -> int:
        return self.source.line_of(max(self.start, self.end - 1))

    @property
    def column(self) -> int:
        """1-based, in characters."""
        return len(readable(self.source.text[self.source.line_starts[self.line - 1] : self.start])) + 1

    def encloses(self, other: "Span") -> bool:
        return self.source is other.source and self.start <= other.start and other.end <= self.end

    def __str__(self) -> str:
        return f"{self.path}:{self.line}:{self.column}"


class Edit(NamedTuple):
    """Replace a span, which may be empty, with new text."""

    span: Span
    text: bytes


def in_order(edits: Iterable[Edit]) -> list[Edit]:
    """Those of one file, each once."""
    return sorted(set(edits), key=lambda edit: (edit.span.start, edit.span.end, edit.text))


def readable(text: bytes) -> str:
    """Text for people. It may still hold control characters."""
    return text.decode(errors="replace")
