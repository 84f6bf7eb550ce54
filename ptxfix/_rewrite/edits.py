"""The edit: repeat the statement with one token changed, and keep the original under `#else`."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ptxfix._rewrite import columns
from ptxfix._source import Edit, Source, Span

_REST_OF_LINE = re.compile(rb"[ \t\f]*(?://(?:[^\r\n]*[^\\\r\n])?|/\*(?:(?!\*/)[^\r\n])*\*/[ \t]*)?(?=[\r\n]|\Z)")
_BLANKS = b" \t\f"


class Rewrite(NamedTuple):
    changes: tuple[Edit, ...]
    unit: Span | None  # what to repeat under a guard, or None to make the changes in place
    conditions: tuple[str, ...]
    comment: str
    column_limit: int = columns.NO_LIMIT


def edits_for(rewrites: Sequence[Rewrite]) -> list[tuple[Edit, ...]]:
    """The edits of each rewrite. Those whose units overlap get one guard, and so the same edits."""
    result = [each.changes for each in rewrites]
    for unit, members in _overlapping(rewrites):
        changes = {change for index in members for change in rewrites[index].changes}
        condition = " && ".join(dict.fromkeys(part for index in members for part in rewrites[index].conditions))
        comment = min((rewrites[index].comment for index in members), key=lambda each: "not proved" not in each)
        guarded = _guarded(unit, _changed(unit, changes), condition, comment, rewrites[members[0]].column_limit)
        for index in members:
            result[index] = guarded
    return result


def _overlapping(rewrites: Sequence[Rewrite]) -> Iterator[tuple[Span, list[int]]]:
    units = sorted(
        ((_without_line_end(each.unit), index) for index, each in enumerate(rewrites) if each.unit),
        key=lambda each: (each[0].path, each[0].start),
    )
    current: Span | None = None
    members: list[int] = []
    for unit, index in units:
        if current and current.source is unit.source and not _are_apart(current, unit):
            current = current._replace(end=max(current.end, unit.end))
        else:
            if current:
                yield current, members
            current, members = unit, []
        members.append(index)
    if current:
        yield current, members


def _without_line_end(unit: Span) -> Span:
    """A comment that ends a directive takes in the first half of a CRLF."""
    return unit._replace(end=unit.end - unit.text.endswith(b"\r"))


def _are_apart(first: Span, second: Span) -> bool:
    """Two statements on one line go under one guard."""
    between = first.source.text[first.end : second.start]
    return second.start >= first.end and bool(between.strip(_BLANKS))


def _changed(unit: Span, changes: set[Edit]) -> bytes:
    alone = Source(unit.source.path, "", b"    " + unit.text)  # the blanks keep it from looking like UTF-16
    shift = 4 - unit.start
    return alone.edited(Edit(Span(alone, span.start + shift, span.end + shift), text) for span, text in changes)[4:]


def _guarded(unit: Span, changed: bytes, condition: str, comment: str, limit: int) -> tuple[Edit, Edit]:
    source, text = unit.source, unit.source.text
    line, line_start = source.line(unit.line), source.line_starts[unit.line - 1]
    newline = _line_end(source, unit.line)
    indent = line[: len(line) - len(line.lstrip(b" \t"))]
    lines = columns.statement_lines(indent + changed, indent + unit.text, limit)
    statement = b"".join(each if each.endswith((b"\n", b"\r")) else each + newline for each in lines)
    statement += newline * statement.rstrip().endswith(b"\\")  # or a macro's last line would take in the `#else`
    head = [*columns.condition_lines(condition, limit), *columns.comment_lines(comment, indent, limit)]
    opening = newline.join([*head, statement + b"#else", b""])

    is_continued = text[max(line_start - 3, 0) : line_start].rstrip(b"\r\n").endswith(b"\\")
    if not text[line_start : unit.start].strip(_BLANKS) and not is_continued:
        first = Edit(Span(source, line_start, line_start), opening)
    else:
        start = line_start + len(text[line_start : unit.start].rstrip(_BLANKS))
        first = Edit(Span(source, start, unit.start), newline + opening + indent)

    if rest := _REST_OF_LINE.match(text, unit.end):
        return first, Edit(Span(source, rest.end(), rest.end()), _line_end(source, unit.end_line) + b"#endif")
    blanks = len(text[unit.end : unit.end + 80]) - len(text[unit.end : unit.end + 80].lstrip(_BLANKS))
    return first, Edit(Span(source, unit.end, unit.end + blanks), newline + b"#endif" + newline + indent)


def _line_end(source: Source, number: int) -> bytes:
    """That of a line, or for a last line with none, of the one before it."""
    for line in (source.line(number), source.line(max(number - 1, 1))):
        if ending := line[len(line.rstrip(b"\r\n")) :]:
            return ending
    return b"\n"
