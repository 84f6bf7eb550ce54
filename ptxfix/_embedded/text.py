"""Strings that remember which bytes of which file each character came from."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from ptxfix._source import Span

HOLE = "\ufffc"  # stands for a part that only the run decides

Quoting = Callable[[str], str | None]  # writes text for one place in a literal; None where it cannot be written


def verbatim(text: str) -> str:
    return text


class Run(NamedTuple):
    """A part of a literal's value and the bytes that spell it: text that reads as it is written, or one escape."""

    value: str
    start: int
    end: int
    quoting: Quoting = verbatim


@dataclass(eq=False)
class Literal:
    """A string as one file writes it. Adjacent strings that the language joins are one literal."""

    span: Span
    value: str
    scan: Callable[[], Iterable[Run]] = field(repr=False)

    @classmethod
    def of_runs(cls, span: Span, runs: list[Run]) -> "Literal":
        return cls(span, "".join(run.value for run in runs), lambda: runs)

    def character(self, offset: int) -> Run | None:
        """None where scanning the source does not give the value back."""
        runs, offsets = self._runs
        if not runs:
            return None
        number = bisect_right(offsets, offset) - 1
        run, at = runs[number], runs[number].start + offset - offsets[number]
        return Run(self.value[offset], at, at + 1, run.quoting) if len(run.value) == run.end - run.start else run

    def span_of(self, start: int, end: int) -> Span:
        first, last = (self.character(start), self.character(end - 1)) if start < end else (None, None)
        return Span(self.span.source, first.start, last.end) if first and last else self.span

    @cached_property
    def _runs(self) -> tuple[list[Run], list[int]]:
        runs = list(self.scan())
        is_whole = "".join(run.value for run in runs) == self.value
        return runs if is_whole else [], list(accumulate((len(run.value) for run in runs), initial=0))


class Place(NamedTuple):
    literal: Literal
    offset: int


class TextPiece(NamedTuple):
    string: str
    literal: Literal | None = None  # None for what was computed
    offset: int = 0  # in the literal's value
    escapes: tuple[str, ...] = ()  # characters that later formatting needs doubled: "{}" or "%"


@dataclass(frozen=True)
class Text:
    pieces: tuple[TextPiece, ...] = ()

    @classmethod
    def of(cls, literal: Literal) -> "Text":
        return cls((TextPiece(literal.value, literal),))

    @classmethod
    def computed(cls, string: str) -> "Text":
        return cls((TextPiece(string),))

    @classmethod
    def joined(cls, texts: Iterable["Text"]) -> "Text":
        return cls(tuple(piece for text in texts for piece in text.pieces))

    @cached_property
    def string(self) -> str:
        return "".join(piece.string for piece in self.pieces)

    @property
    def literals(self) -> set[Literal]:
        return {piece.literal for piece in self.pieces if piece.literal}

    def slice(self, start: int, end: int | None = None) -> "Text":
        return Text(tuple(self._between(start, len(self.string) if end is None else end)))

    def place(self, index: int) -> Place | None:
        piece = next(self._between(index, index + 1), None)
        return Place(piece.literal, piece.offset) if piece and piece.literal else None

    def span(self, start: int, end: int) -> Span | None:
        """Where the range is written, as far as it stays in the literal that it starts in."""
        pieces = [piece for piece in self._between(start, max(end, start + 1)) if piece.literal]
        if not pieces or not (literal := pieces[0].literal):
            return None
        ends = (piece.offset + len(piece.string) for piece in pieces if piece.literal is literal)
        return literal.span_of(pieces[0].offset, max(ends))

    def _between(self, start: int, end: int) -> Iterator[TextPiece]:
        position = 0
        for piece in self.pieces:
            low, high = max(start - position, 0), min(end - position, len(piece.string))
            if low < high:
                yield piece._replace(string=piece.string[low:high], offset=piece.offset + low)
            position += len(piece.string)
            if position >= end:
                return
