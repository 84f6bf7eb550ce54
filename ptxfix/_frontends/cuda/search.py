"""Where a word is used, found by bytes and followed through the macros that spell it."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from ptxfix._frontends.cuda.files import Context, Directive, File
from ptxfix._frontends.cuda.macros import Macro
from ptxfix._frontends.cuda.preprocessor import Preprocessor
from ptxfix._frontends.cuda.tokens import TokenKind
from ptxfix._source import Source, Span

_WORD = re.compile(rb"[\w$]+")
_WORD_BYTES = frozenset(b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_$")
_SEARCHES_BEFORE_INDEXING = 400
_LONGEST_USE = 2048


class Occurrence(NamedTuple):
    file: File
    start: int
    end: int
    via: tuple[Macro, ...] = ()  # the macros between the word and this place, innermost first

    @property
    def span(self) -> Span:
        return Span(self.file.source, self.start, self.end)


class Search:
    def __init__(self, preprocessor: Preprocessor, *, reads_everything: bool) -> None:
        self._preprocessor = preprocessor
        self._reads_everything = reads_everything
        self._searches: dict[Source, int] = {}
        self._indexes: dict[Source, dict[bytes, list[int]]] = {}
        self._uses: dict[Macro, list[Occurrence]] = {}

    def offsets(self, word: str, source: Source) -> list[int]:
        """Of the whole word, in comments and literals too."""
        needle, text = word.encode("latin-1"), source.text
        self._searches[source] = count = self._searches.get(source, 0) + 1
        if source not in self._indexes and (count > _SEARCHES_BEFORE_INDEXING or self._reads_everything):
            index = self._indexes[source] = {}
            for each in _WORD.finditer(text):
                index.setdefault(each[0], []).append(each.start())
        if source in self._indexes and needle.isascii():
            return self._indexes[source].get(needle, [])
        found, at = [], text.find(needle)
        while at >= 0:
            end = at + len(needle)
            if (at == 0 or text[at - 1] not in _WORD_BYTES) and (end == len(text) or text[end] not in _WORD_BYTES):
                found.append(at)
            at = text.find(needle, end)
        return found

    def in_code(self, word: str, source: Source, keep: Callable[[bytes, int, int], bool] | None = None) -> Iterator[Occurrence]:
        """The live places in one file that hold the word, and those anywhere that use a macro of it that does."""
        file = self._preprocessor.file(source)
        for start in self.offsets(word, source):
            end = start + len(word)
            if (keep is None or keep(source.text, start, end)) and file.context_at(start) is Context.CODE:
                yield from self.followed(Occurrence(file, start, end))

    def followed(self, first: Occurrence) -> Iterator[Occurrence]:
        pending, seen = [first], set()
        while pending:
            occurrence = pending.pop()
            directive = occurrence.file.directive_at(occurrence.start)
            macro = self._preprocessor.macro(directive) if directive else None
            if (directive and not macro) or macro in seen or not self._preprocessor.is_live(occurrence.file.arm_at(occurrence.start)):
                continue
            if macro is None:
                yield occurrence
            elif _is_in_body(occurrence, macro):
                seen.add(macro)
                pending += [use._replace(via=(*occurrence.via, macro)) for use in reversed(self.uses(macro))]

    def uses(self, macro: Macro) -> list[Occurrence]:
        if macro not in self._uses:
            file_of, name = self._preprocessor.file, macro.name
            self._uses[macro] = [
                Occurrence(file_of(source), start, start + len(name))
                for source in self._preprocessor.includes.sources
                for start in self.offsets(name, source)
                if file_of(source).context_at(start) is Context.CODE
            ]
        return self._uses[macro]

    def pasted(self, word: str, near: Iterable[Source]) -> Iterator[Occurrence]:
        """The uses of macros that may make the word with `##`."""
        for source in near:
            for macro, pattern in self._pasting(source):
                if pattern.fullmatch(word):
                    paste = next(token for token in macro.body if token.text == "##")
                    uses = self.followed(Occurrence(macro.directive.file, *paste.span[1:]))
                    yield from (use for use in uses if self._has_pieces(word, use))

    @cached_property
    def _pastes(self) -> dict[Source, list[tuple[Macro, re.Pattern[str]]]]:
        return {}

    def _pasting(self, source: Source) -> list[tuple[Macro, re.Pattern[str]]]:
        if source not in self._pastes:
            directives = self._preprocessor.file(source).directives if b"##" in source.text else ()
            macros = (self._preprocessor.macro(each) for each in directives if _pastes(each))
            self._pastes[source] = [(macro, pattern) for macro in macros if macro for pattern in _paste_patterns(macro)]
        return self._pastes[source]

    def _has_pieces(self, word: str, use: Occurrence) -> bool:
        """Whether both ends of the word are at hand in a macro's use, or in a macro that the use names."""
        text = use.file.masked[use.start : use.start + _LONGEST_USE]
        pieces = {each.decode() for each in _WORD.findall(text.partition(b";")[0])}
        pieces |= {token.text for macro in use.via for token in macro.body}
        names_a_macro = any(each in self._preprocessor.defined_in for each in pieces - {macro.name for macro in use.via})
        starts, ends = (any(test(each) for each in pieces if each != word) for test in (word.startswith, word.endswith))
        return (starts and ends) or ((starts or ends) and names_a_macro)


def _is_in_body(occurrence: Occurrence, macro: Macro) -> bool:
    is_parameter = occurrence.span.text.decode("latin-1") in (macro.parameters or ())
    return bool(macro.body) and occurrence.start >= macro.body[0].span.start and not is_parameter


def _pastes(directive: Directive) -> bool:
    return directive.file.masked.find(b"##", directive.rest, directive.end) >= 0


def _paste_patterns(macro: Macro) -> Iterator[re.Pattern[str]]:
    run: list[str] = []
    for index, token in enumerate(macro.body):
        if token.text == "##":
            continue
        is_word = token.kind in (TokenKind.WORD, TokenKind.NUMBER)
        run.append(r"\w*" if token.text in (macro.parameters or ()) else re.escape(token.text) if is_word else "(?!)")
        if macro.body[index + 1 : index + 2] == () or macro.body[index + 1].text != "##":
            if len(run) > 1:
                yield re.compile(re.sub(r"(\\w\*)+", r"\\w*", "".join(run)))
            run = []
