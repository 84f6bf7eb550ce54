"""Unified diffs, made from the edits themselves, so that their cost does not depend on how alike the lines are."""

import io
import os
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, groupby

import click

from ptxfix._model import Plan
from ptxfix._report.text import printable
from ptxfix._source import Edit, Source, readable

_CONTEXT = 3
_CONTROL = re.compile(rb"[\x00-\x08\x0b\x0e-\x1f\x7f]")
_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def unified(plan: Plan) -> bytes:
    """The plan against the files on disk. A UTF-16 file is shown as UTF-8."""
    return b"".join(_header(file.name) + _hunks(list(_marked_lines(file, edits))) for file, _, edits in plan.changes)


def coloured(diff: bytes) -> str:
    lines, in_hunk = [], False
    for raw in _lines(diff):
        line = printable(readable(raw.rstrip(b"\r\n")).expandtabs())
        in_hunk = line.startswith("@@") or (in_hunk and not line.startswith("diff "))
        lines.append(click.style(line, fg=_COLOURS.get(line[:1])) if in_hunk else click.style(line, bold=True))
    return "\n".join(lines)


def defused(diff: bytes) -> bytes:
    """The same bytes, but for the control characters that a terminal at the end of a pipe would obey."""
    return _CONTROL.sub(lambda found: b"\\x%02x" % found[0][0], diff)


def _lines(data: bytes) -> list[bytes]:
    """As git splits them: a lone carriage return ends no line."""
    return io.BytesIO(data).readlines()


def _marked_lines(source: Source, edits: Iterable[Edit]) -> Iterator[bytes]:
    """Every line, after its blank, `-` or `+`. Only the lines that edits touch are compared."""
    text, lines, done = source.text, _lines(source.text), 0
    starts = list(accumulate(map(len, lines), initial=0))
    for touched, group in _by_lines(edits, starts):
        yield from (b" " + line for line in lines[done : touched.start])
        pieces, position = [], starts[touched.start]
        for span, replacement in group:
            pieces += [text[position : span.start], replacement]
            position = span.end
        old = lines[touched.start : touched.stop]
        new = _lines(b"".join([*pieces, text[position : starts[touched.stop]]]))
        for tag, i, j, k, m in SequenceMatcher(None, old, new).get_opcodes():
            yield from ((b" " if tag == "equal" else b"-") + line for line in old[i:j])
            yield from (b"+" + line for line in new[k:m] if tag != "equal")
        done = touched.stop
    yield from (b" " + line for line in lines[done:])


def _by_lines(edits: Iterable[Edit], starts: Sequence[int]) -> list[tuple[range, list[Edit]]]:
    groups: list[tuple[range, list[Edit]]] = []
    count = len(starts) - 1
    for edit in edits:
        first, last = (min(bisect_right(starts, offset), count) - 1 for offset in (edit.span.start, edit.span.end))
        if groups and first < groups[-1][0].stop:
            lines, group = groups.pop()
            group.append(edit)
            groups.append((range(lines.start, last + 1), group))
        else:
            groups.append((range(first, last + 1), [edit]))
    return groups


def _hunks(lines: Sequence[bytes]) -> bytes:
    changed = (index for index, line in enumerate(lines) if not line.startswith(b" "))
    shown = {near for index in changed for near in range(index - _CONTEXT, index + _CONTEXT + 1)}
    parts, old, new = [], 1, 1
    for is_shown, group in groupby(enumerate(lines), lambda pair: pair[0] in shown):
        run = [line for _, line in group]
        was, now = (sum(not line.startswith(other) for line in run) for other in (b"+", b"-"))
        if is_shown:
            parts.append(b"@@ -%d,%d +%d,%d @@\n" % (old, was, new, now))
            parts += (line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in run)
        old, new = old + was, new + now
    return b"".join(parts)


def _header(name: str) -> bytes:
    old, new = _quoted(f"a/{name}"), _quoted(f"b/{name}")
    end = b"\t" if " " in name else b""  # tells `patch` where the name ends
    return b"diff --git %s %s\n--- %s%s\n+++ %s%s\n" % (old, new, old, end, new, end)


def _quoted(name: str) -> bytes:
    raw = os.fsencode(name)
    if name.isprintable() and not re.search(r'["\\]', name):
        return raw
    return b'"%s"' % re.sub(rb'[^ -~]|["\\]', lambda found: b"\\%03o" % found[0][0], raw)
