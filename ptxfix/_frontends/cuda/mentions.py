"""Every place that may refer to a function, a class or a variable. Each is understood, or counts as unreadable."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property, partial

from ptxfix import _ir as ir
from ptxfix._errors import LimitError
from ptxfix._frontends.cuda.files import Context
from ptxfix._frontends.cuda.outline import Chunk
from ptxfix._frontends.cuda.preprocessor import Preprocessor
from ptxfix._frontends.cuda.search import Occurrence, Search
from ptxfix._frontends.cuda.syntax import Unit
from ptxfix._frontends.cuda.units import Units
from ptxfix._model import Step
from ptxfix._program import Mentions
from ptxfix._source import Source, Span
from ptxfix._workspace import FileKind, Workspace

_CALLED = re.compile(rb"\s*(?:\(|<[^;]*>\s*\()|\{\{|\$\{|<[\"'{]|<[^\"'>\n]*[\"'{]")
_SPLICE = re.compile(rb"\\(?<=\w\\)\r?\n(\w+)")
_PTX_CALL = re.compile(rb"\bcall(?:\.uni)?\s+(?:\([^)]*\)\s*,\s*)?$")
_SCRIPT_COMMENT = re.compile(rb"\s*#+ +(?!define\b)")
_BEFORE_MEMBER = re.compile(rb"(?:\.|->|::)\s*(?:template\s+)?$")
_MESSAGE = re.compile(rb"(?i)(?:(?:\bprintf|assert\w*|error\w*|_check\w*)\s*\(|\bthrow\b|\bpragma\b)[^;{}]*$")
_NAMESPACE_HEAD = re.compile(rb"namespace[\w\s:]*$")
_PYTHON_TEXT = re.compile(
    rb"""#[^\n]*|(?P<statement>^[ \t]*[rRuU]?)?"""
    rb"""(?P<string>(?P<quotes>\"\"\"|''')(?:\\.|.)*?(?P=quotes)|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')""",
    re.MULTILINE | re.DOTALL,
)


class MentionFinder:
    def __init__(self, workspace: Workspace, preprocessor: Preprocessor, search: Search, units: Units) -> None:
        self._workspace = workspace
        self._preprocessor = preprocessor
        self._search = search
        self._units = units
        self._batches: dict[tuple[str, Source, object, str], list[Callable[[], Mentions]]] = {}

    def batches(self, name: str, home: ir.Function, spelled: str = "") -> list[Callable[[], Mentions]]:
        """One for each file that holds the word, then one for other kinds of file, and one for pasted names.

        `spelled` narrows the search to the home's own class and the places that read so.
        """
        key = (name, home.span.source, (home.record, bool(home.defines or home.this)), spelled)
        if key not in self._batches:
            own, includes = home.span.source, self._preprocessor.includes
            sources = self._search.files_with(name)
            if home.defines or home.this:  # an object's class is declared wherever its methods are called
                declared_in = home.record.home.span.source if home.record else own
                sources = [each for each in sources if each in includes.near(own) or each in includes.near(declared_in)]
            if spelled:
                sources = [each for each in sources if each is own or spelled.encode("latin-1") in each.text]
            # A forwarded pack is the caller most likely to end a trace, and so to spare it the other files.
            forwards = re.compile(rb"::%b\([^;]*\.\.\.\)" % re.escape(name.encode("latin-1")))
            forwarding = sorted(
                (each for each in sources if forwards.search(each.text)), key=lambda each: len(each.text)
            )
            sources = list(dict.fromkeys([*forwarding, *sorted(sources, key=lambda each: each is not own)]))
            batches = [partial(self._in_file, name, home, each, spelled) for each in sources]
            self._batches[key] = [
                cache(each)
                for each in (*batches, partial(self._in_text, name, home), partial(self._pasted, name, home))
            ]
        return self._batches[key]

    def _in_file(self, name: str, home: ir.Function, source: Source, spelled: str) -> Mentions:
        def is_wanted(text: bytes, start: int, end: int) -> bool:
            is_inside = home.record is not None and home.record.home.span.encloses(Span(source, start, end))
            return is_inside or text.endswith(spelled.encode("latin-1"), 0, end)

        mentions = self._at(name, home, self._search.in_code(name, source, is_wanted if spelled else None))
        mentions.unreadable += _that_can_call(home, self._in_literals(name, source))
        return mentions

    def outside_code(self, name: str, source: Source) -> Iterator[Step]:
        """Where a macro's name is pasted together, or stands in text that may become code."""
        for each in self._search.pasted(name, source):
            yield Step(each.span, f"`##` may make the name `{name}`")
        for holder in self._search.files_with(name):
            yield from self._in_literals(name, holder)
        yield from self._in_other_files(name)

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

    def _pasted(self, name: str, home: ir.Function) -> Mentions:
        mentions = self._at(name, home, self._search.pasted(name, home.span.source))
        mentions.unreadable += [
            Step(span, f"`{name}` is split over two lines here") for span in self._spliced.get(name, ())
        ]
        return mentions

    def _in_text(self, name: str, home: ir.Function) -> Mentions:
        return Mentions(unreadable=_that_can_call(home, self._in_other_files(name)))

    @cached_property
    def _spliced(self) -> dict[str, list[Span]]:
        found: dict[str, list[Span]] = {}
        for source in self._preprocessor.includes.sources:
            for splice in _SPLICE.finditer(source.text):
                before = re.search(rb"\w*$", source.text[max(splice.start() - 200, 0) : splice.start()])
                word = (before[0] if before else b"") + splice[1]
                found.setdefault(word.decode(), []).append(Span(source, *splice.span()))
        return found

    def _in_other_files(self, name: str) -> Iterator[Step]:
        compiled = set(self._preprocessor.includes.sources)
        for source in self._workspace.sources:
            if source not in compiled and name.encode("latin-1") in source.text:
                yield from self._in_other_language(name, source)
        for skipped in self._workspace.unread_mentioning(name.encode("latin-1")):
            nowhere = Span(Source(self._workspace.root / skipped.path, skipped.path, b""), 0, 0)
            yield Step(nowhere, f"this file may call `{name}`, and was not read: {skipped.reason}")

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

    def _at(self, name: str, home: ir.Function, occurrences: Iterable[Occurrence]) -> Mentions:
        mentions = Mentions()
        chunks: dict[Chunk, Occurrence] = {}
        for occurrence in occurrences:
            if chunk := self._units.outline(occurrence.file).chunk_at(occurrence.start):
                chunks.setdefault(chunk, occurrence)
            elif not _NAMESPACE_HEAD.search(occurrence.file.masked, max(occurrence.start - 80, 0), occurrence.start):
                note = f"`{name}` is named in code whose brackets do not match"
                mentions.unreadable.append(Step(occurrence.span, note))
        for chunk, occurrence in chunks.items():
            try:
                for unit in self._units.of(chunk):
                    _collect(name, home, unit, mentions)
            except LimitError as error:
                mentions.unreadable.append(Step(occurrence.span, f"`{name}` is named here, where {error}"))
        return mentions


def _that_can_call(home: ir.Function, steps: Iterable[Step]) -> list[Step]:
    """Text outside a class can call its members only through an object or the class's name."""

    def can_call(span: Span) -> bool:
        before = span.source.text[max(span.start - 24, 0) : span.start]
        defines_class = home.record is not None and home.record.name.encode("latin-1") in span.source.text
        return home.record is None or not span.text or defines_class or _BEFORE_MEMBER.search(before) is not None

    return list({step.span.source: step for step in reversed(list(steps)) if can_call(step.span)}.values())


def _collect(name: str, home: ir.Function, unit: Unit, mentions: Mentions) -> None:
    linked = set()
    for function in unit.lowered(name):
        for node in function.links.named.get(name, ()):
            linked.add(node)
            mentions.nodes.append((function, node))
            if isinstance(node, ir.Member):
                mentions.template_ids.append(ir.Name(node.span, name, function, arguments=node.arguments))
    for each in unit.names.get(name, ()):
        mentions.template_ids.append(each)
        is_understood = each in linked or each in unit.instantiations
        means_something_else = each.parameter or each.alias
        if not is_understood and not means_something_else and not home.defines:
            mentions.loose.append(each)
    if name in unit.unreadable:
        mentions.unreadable.append(unit.unreadable[name])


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
