"""CUDA that is cut out of a string, as a file of its own, and the way back to the file that holds it."""

import re
from bisect import bisect_right
from dataclasses import replace

from ptxfix._cuda import lexer
from ptxfix._embedded.holes import UNREAD, holes_in, with_holes
from ptxfix._embedded.text import HOLE, Run, Text
from ptxfix._finding import Spelling
from ptxfix._model import Site
from ptxfix._source import Edit, Source, Span

_CUDA = re.compile(
    r'\b(?:__)?asm(?:__)?(?:\s+\w+)*\s*\(\s*(?:R?"|[A-Z_#/])|\b(?:cp_async_bulk\w*|memcpy_async)\s*[(<][^;]*;'
)
# A second such field would take the next argument, or make its call again.
_POSITIONAL = re.compile(rb"\{(?:[:!.\[][^{}]*)?\}|%[-#+*\d.]*[a-zA-Z]|% [dixu]u?\b")
_CALLING = re.compile(rb"\{[^{}]*(?:\(|:=)")
_LINE_BY_LINE = re.compile(rb"""(?P<opening>[ \t]*\w{0,2}(?P<quote>["']))(?:\\.|(?!(?P=quote)).)*(?P=quote)[),;\s]*""")
_NO_EDIT = "the edit cannot be written in this string's quoting; make it by hand"


def is_cuda(text: Text) -> bool:
    return _CUDA.search(text.string) is not None


class VirtualFile:
    """`source` is the code with a stand-in for each hole."""

    def __init__(self, text: Text, host: Source, appended: str = "") -> None:
        self.text = with_holes(text)
        self.host = host
        self._starts, self._indexes = [0], [0]  # of each run that has no hole: in `source`, and in `text`
        string, code = self.text.string, []
        self.masked = lexer.mask(_ascii(string)).decode()  # at the offsets of `text`
        self.holes = list(holes_in(string, self.masked))
        for index, stand_in, _, _ in self.holes:
            code += [string[self._indexes[-1] : index], stand_in]
            self._starts.append(self._starts[-1] + index - self._indexes[-1] + len(stand_in))
            self._indexes.append(index + 1)
        is_open = any(hole.stand_in != "2" for hole in self.holes)
        data = _ascii("".join([*code, string[self._indexes[-1] :], appended, UNREAD * is_open]))
        self.source = Source(host.path.with_name(f"{host.path.name}.cu"), host.name, data)

    def index(self, offset: int) -> int:
        run = bisect_right(self._starts, offset) - 1
        index = self._indexes[run] + offset - self._starts[run]
        return min(index, self._indexes[run + 1] - 1) if run + 1 < len(self._starts) else index

    def in_host(self, span: Span) -> Span:
        if span.source is not self.source:
            return span
        start, end = self.index(span.start), self.index(span.end)
        return self.text.span(start, end) or self.near(start)

    def near(self, index: int) -> Span:
        """The last character that is written before a hole."""
        for piece in reversed(self.text.slice(0, index).pieces):
            if piece.literal:
                return piece.literal.span_of(piece.offset + len(piece.string) - 1, piece.offset + len(piece.string))
        return Span(self.host, 0, 0)

    def is_kernel(self, index: int) -> bool:
        """Whether the name at this index is that of a `__global__` function."""
        return "__global__" in self.masked[max(self.masked.rfind(mark, 0, index) for mark in ";}") + 1 : index]

    def has_ptx_hole(self, span: Span) -> bool:
        start, end = self.index(span.start), self.index(span.end)
        return any(hole.is_in_ptx and start <= hole.at <= end for hole in self.holes)

    def relocated(self, spelling: Spelling | None, site: Site) -> Site:
        """The site, at its place in the host."""
        edits = self._edits_in_host(site.edits, spelling)
        function_span = site.function_span and self.in_host(site.function_span)
        site = replace(site, span=self.in_host(site.span), function_span=function_span, edits=edits or (), places=())
        return replace(site, basis=None, advice=_NO_EDIT) if edits is None else site

    def _edits_in_host(self, edits: tuple[Edit, ...], spelling: Spelling | None) -> tuple[Edit, ...] | None:
        """None where one of them cannot be written."""
        moved = [self._edit(edit, spelling) for edit in edits]
        literals = {place.literal for edit in edits if (place := self.text.place(self.index(edit.span.start)))}
        written = tuple(edit for edit in moved if edit and edit.span.source is self.host)
        return written if len(written) == len(edits) and len(literals) <= 1 else None

    def _edit(self, edit: Edit, spelling: Spelling | None) -> Edit | None:
        span = self._exactly(edit.span)
        if span is None:
            return None
        index, unit = self.index(edit.span.start), spelling.unit if spelling else None
        repeated = _applied(unit, spelling.to_cta) if spelling and unit else b""
        before, found, after = edit.text.partition(repeated) if repeated else (edit.text, b"", b"")
        if spelling and unit and found and (copied := self._copied(unit, spelling, index)):
            parts = [self._quoted(before, index), copied, self._quoted(after, index)]
        elif unit and b"#else" in edit.text and not self._is_written(unit):
            return None
        else:
            parts = [self._quoted(edit.text, index)]
        return None if None in parts else Edit(span, b"".join(filter(None, parts)))

    def _copied(self, unit: Span, spelling: Spelling, index: int) -> bytes | None:
        """The statement in its cta form, from the host's own bytes: its fields and its line breaks stay."""
        start, end = self.index(unit.start), self.index(unit.end)
        places = [self.text.place(each) for each in (index, start, end - 1)]
        characters = [self._character(each) for each in (index, start, end - 1)]
        literals, quotings = {each and each.literal for each in places}, {each and each.quoting for each in characters}
        if len(literals) > 1 or len(quotings) > 1:
            return None
        changes = [self._edit(change, None) for change in spelling.to_cta]
        first, last = characters[1:]
        if not first or not last or None in changes:
            return None
        written = Span(self.host, first.start, last.end)
        undoubled = re.sub(rb"\{\{|\}\}|%%", b"", written.text)
        if _POSITIONAL.search(undoubled) or (not self._is_written(unit) and _CALLING.search(written.text)):
            return None
        inside = tuple(change for change in changes if change and written.encloses(change.span))
        return _applied(written, inside) if len(inside) == len(changes) else None

    def _is_written(self, span: Span) -> bool:
        """Whether it is all in one literal, with no field in it."""
        text = self.text.slice(self.index(span.start), self.index(span.end))
        return len({piece.literal for piece in text.pieces}) == 1 and bool(text.literals) and HOLE not in text.string

    def _character(self, index: int) -> Run | None:
        place = self.text.place(index)
        return place.literal.character(place.offset) if place else None

    def _exactly(self, span: Span) -> Span | None:
        start, end = self.index(span.start), self.index(span.end)
        first, last = self._character(start), self._character(end - 1)
        if start == end and first:
            return self.in_host(span)._replace(start=first.start, end=first.start)
        if start == end:
            is_at_the_end = end == len(self.text.string)
            return self.in_host(span)._replace(start=last.end, end=last.end) if last and is_at_the_end else None
        is_contiguous = first and last and self._is_written(span) and first.quoting == last.quoting
        return self.in_host(span) if is_contiguous else None

    def _spans_lines(self, index: int) -> bool:
        """Whether the literal is adjacent strings on several lines, with no backslash to join them."""
        place = self.text.place(index)
        written = place.literal.span.text if place else b""
        return b"\n" in written and not lexer.SPLICES.search(written)

    def _quoted(self, code: bytes, index: int) -> bytes | None:
        index = min(index, len(self.text.string) - 1)
        character, text = self._character(index), code.decode().replace("\r\n", "\n")
        for special in "".join(self.text.slice(index, index + 1).pieces[0].escapes):
            text = text.replace(special, special * 2)
        if character is None or (quoted := character.quoting(text)) is None:
            return None
        line = self.host.line(self.host.line_of(character.start))
        if "\n" not in quoted and (style := _LINE_BY_LINE.fullmatch(line)) and self._spans_lines(index):
            next_line = f"{style['quote'].decode()}\n{style['opening'].decode()}"
            newline = character.quoting("\n") or ""
            quoted = (newline + next_line).join(character.quoting(each) or "" for each in text.split("\n"))
        is_windows = line.endswith(b"\r\n")
        return (quoted.replace("\n", "\r\n") if is_windows else quoted).encode()


def _ascii(string: str) -> bytes:
    return re.sub(r"[^\x02-\x7f]", "_", string).encode()


def _applied(span: Span, edits: tuple[Edit, ...]) -> bytes:
    text = span.text
    for changed, new in sorted(edits, key=lambda edit: -edit.span.start):
        text = text[: changed.start - span.start] + new + text[changed.end - span.start :]
    return text
