"""A name in text that the parser never sees as code: a string, a code template, or a word split over two lines."""

import re
from collections.abc import Iterator
from functools import cached_property

from ptxfix._frontends.cuda.files import Context
from ptxfix._frontends.cuda.preprocessor import Preprocessor
from ptxfix._frontends.cuda.search import Search
from ptxfix._model import Step
from ptxfix._source import Source, Span
from ptxfix._workspace import FileKind, Workspace
from ptxfix._workspace.words import Words

_CALLED = re.compile(rb"\s*(?:\(|<[^;]*>\s*\()|\{\{|\$\{|<[\"'{]|<[^\"'>\n]*[\"'{]")
_SPLICE = re.compile(rb"\\(?<=\w\\)\r?\n(\w+)")
_PTX_CALL = re.compile(rb"\bcall(?:\.uni)?\s+(?:\([^)]*\)\s*,\s*)?$")
_MESSAGE = re.compile(rb"(?i)(?:(?:\bprintf|assert\w*|error\w*|_check\w*)\s*\(|\bthrow\b|\bpragma\b)[^;{}]*$")
_PYTHON_TEXT = re.compile(
    rb"""#[^\n]*|(?P<statement>^[ \t]*[rRuU]?)?"""
    rb"""(?P<string>(?P<quotes>\"\"\"|''')(?:\\.|.)*?(?P=quotes)|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')""",
    re.MULTILINE | re.DOTALL,
)


class StrayNames:
    def __init__(self, workspace: Workspace, preprocessor: Preprocessor, search: Search) -> None:
        self._workspace = workspace
        self._preprocessor = preprocessor
        self._search = search
        self._literals: dict[tuple[str, Source], list[Step]] = {}
        self._elsewhere: dict[str, list[Step]] = {}

    def in_literals(self, name: str, source: Source) -> list[Step]:
        if (name, source) not in self._literals:
            self._literals[name, source] = list(self._in_literals(name, source))
        return self._literals[name, source]

    def in_other_files(self, name: str) -> Iterator[Step]:
        if name not in self._elsewhere:
            holders = self._other_files.files_with(name)
            self._elsewhere[name] = [step for source in holders for step in self._in_other_language(name, source)]
        yield from self._elsewhere[name]
        for skipped in self._workspace.unread_mentioning(name.encode("latin-1")):
            nowhere = Span(Source(self._workspace.root / skipped.path, skipped.path, b""), 0, 0)
            yield Step(nowhere, f"this file may call `{name}`, and was not read: {skipped.reason}")

    def spliced(self, name: str) -> list[Step]:
        return [Step(span, f"`{name}` is split over two lines here") for span in self._spliced.get(name, ())]

    def _in_literals(self, name: str, source: Source) -> Iterator[Step]:
        file = self._preprocessor.file(source)
        for start in self._search.offsets(name, source):
            if file.context_at(start) is Context.LITERAL and _names_code(source.text, start, start + len(name)):
                quote = file.masked.rfind(b'"', 0, start)
                directive = file.directive_at(start)
                is_message = _MESSAGE.search(file.masked, max(quote - 200, 0), quote)
                is_in_directive = directive and directive.name != "define"
                if not is_message and not is_in_directive and self._preprocessor.arms.is_live(file.arm_at(start)):
                    yield _in_text(name, source, start, "a string")

    @cached_property
    def _spliced(self) -> dict[str, list[Span]]:
        found: dict[str, list[Span]] = {}
        for source in self._preprocessor.includes.sources:
            for splice in _SPLICE.finditer(source.text):
                before = re.search(rb"\w*$", source.text[max(splice.start() - 200, 0) : splice.start()])
                word = (before[0] if before else b"") + splice[1]
                found.setdefault(word.decode(), []).append(Span(source, *splice.span()))
        return found

    @cached_property
    def _other_files(self) -> Words:
        compiled = set(self._preprocessor.includes.sources)
        return Words([each for each in self._workspace.sources if each not in compiled])

    def _in_other_language(self, name: str, source: Source) -> Iterator[Step]:
        text, kind = source.text, self._workspace.kind(source)
        starts = [start for start in self._search.offsets(name, source) if _names_code(text, start, start + len(name))]
        if kind is FileKind.PTX:
            starts = [start for start in starts if _PTX_CALL.search(text, max(start - 80, 0), start)]
        if starts and kind is FileKind.PYTHON:
            strings = [
                each.span() for each in _PYTHON_TEXT.finditer(text) if each["string"] and not _is_docstring(each)
            ]
            starts = [start for start in starts if any(first <= start < last for first, last in strings)]
        what = "a string" if kind is FileKind.PYTHON else "a code template"
        return (_in_text(name, source, start, what) for start in starts)


def _names_code(text: bytes, start: int, end: int) -> bool:
    """Whether a word in a string or a template reads as a call, or as a function's name on its own."""
    before = text[max(start - 80, 0) : start]
    is_whole = text[end : end + 1] in (b'"', b"'") and before.rstrip(b" ").endswith((b'"', b"'", b"::"))
    return is_whole or _PTX_CALL.search(before) is not None or _CALLED.match(text, end, end + 200) is not None


def _is_docstring(found: re.Match[bytes]) -> bool:
    before = found.string[max(found.start() - 200, 0) : found.start()].rstrip()
    continues_expression = before.endswith((b"(", b",", b"[", b"\\", b"+", b"="))
    return found["statement"] is not None and bool(found["quotes"]) and not continues_expression


def _in_text(name: str, source: Source, start: int, what: str) -> Step:
    return Step(Span(source, start, start + len(name)), f"{what} names `{name}`, so generated code may call it")
