"""A file before and after a change, and where each place in one is in the other."""

from collections.abc import Iterable
from difflib import SequenceMatcher
from enum import StrEnum
from functools import cached_property
from itertools import accumulate

from ptxfix._source import Edit, Source, Span, in_order


class Side(StrEnum):
    BEFORE = "before"
    AFTER = "after"


class Revision:
    """One file, before and after. A file that one side lacks is empty there."""

    def __init__(self, old: Source, edits: Iterable[Edit], absent: Side | None = None) -> None:
        self.old = old
        self.edits = in_order(edits)
        self.new = Source(old.path, old.name, old.edited(self.edits))
        self.absent = absent

    @classmethod
    def between(cls, old: Source, text: bytes, absent: Side | None = None) -> "Revision":
        was, now = old.text.splitlines(keepends=True), text.splitlines(keepends=True)
        starts = [0, *accumulate(map(len, was))]
        edits = (
            Edit(Span(old, starts[first], starts[last]), b"".join(now[new_first:new_last]))
            for kind, first, last, new_first, new_last in SequenceMatcher(None, was, now).get_opcodes()
            if kind != "equal"
        )
        return cls(old, edits, absent)

    def on(self, side: Side) -> Source:
        return self.old if side is Side.BEFORE else self.new

    @cached_property
    def written(self) -> dict[Edit, Span]:
        """Where each edit's text stands in the new file."""
        spans, growth = {}, 0
        for edit in self.edits:
            start = edit.span.start + growth
            spans[edit] = Span(self.new, start, start + len(edit.text))
            growth += len(edit.text) - len(edit.span.text)
        return spans

    def forward(self, span: Span) -> Span:
        """What became of a span of the old file. It grows to hold the edits that reach into it."""
        return _moved(span, self.new, ((edit.span, now) for edit, now in self.written.items()))

    def backward(self, span: Span) -> Span:
        return _moved(span, self.old, ((now, edit.span) for edit, now in self.written.items()))


def _moved(span: Span, target: Source, replacements: Iterable[tuple[Span, Span]]) -> Span:
    start, end = span.start, span.end
    for was, now in replacements:
        if was.end <= span.start:
            start = now.end + span.start - was.end
        elif was.start <= span.start:
            start = now.start
        if was.start < span.end:
            end = now.end + max(span.end - was.end, 0)
    return Span(target, start, max(start, end))
