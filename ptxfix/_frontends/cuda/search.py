"""Where a word is used, found by bytes and followed through the macros that spell it."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ptxfix._frontends.cuda.files import Context, File
from ptxfix._frontends.cuda.macros import Macro
from ptxfix._frontends.cuda.preprocessor import Preprocessor
from ptxfix._source import Source, Span
from ptxfix._workspace.words import Words

_NO_DECLARATOR = re.compile(rb"::|[.>*&+]|->| [-+*&]|/\w")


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
        self._words = Words(preprocessor.includes.sources)
        self._uses: dict[tuple[str, Source], list[Occurrence]] = {}

    def files_with(self, word: str) -> list[Source]:
        """In the order of their names."""
        return self._words.files_with(word)

    def offsets(self, word: str, source: Source, *, as_declared: bool = False) -> Iterable[int]:
        """Of the whole word, in comments and literals too. `as_declared` may leave out plain uses."""
        starts, text = self._words.offsets(word, source), source.text
        if not as_declared or self._reads_everything:
            return starts
        return (start for start in starts if not _NO_DECLARATOR.match(text, start + len(word)))

    def in_code(
        self, word: str, source: Source, keep: Callable[[bytes, int, int], bool] | None = None
    ) -> Iterator[Occurrence]:
        """The live places in one file that hold the word, and those anywhere that use a macro of it that does."""
        file = self._preprocessor.file(source)
        for start in self.offsets(word, source, as_declared=keep is not None and word != "operator"):
            end = start + len(word)
            if (keep is None or keep(source.text, start, end)) and file.context_at(start) is Context.CODE:
                yield from self.followed(Occurrence(file, start, end))

    def followed(self, first: Occurrence) -> Iterator[Occurrence]:
        """The live places that some text ends up in: its own, or the uses of the macro that holds it."""
        return filter(self.is_live, self.followed_anywhere(first))

    def is_live(self, occurrence: Occurrence) -> bool:
        return self._preprocessor.arms.is_live(occurrence.file.arm_at(occurrence.start))

    def followed_anywhere(self, first: Occurrence) -> Iterator[Occurrence]:
        pending, seen = [first], set()
        while pending:
            occurrence = pending.pop()
            directive = occurrence.file.directive_at(occurrence.start)
            macro = self._preprocessor.defines.macro(directive) if directive else None
            if directive and (not macro or macro in seen or not self._preprocessor.may_take_effect(directive)):
                continue
            if macro is None:
                yield occurrence
            elif _is_in_body(occurrence, macro):
                seen.add(macro)
                pending += [use._replace(via=(*occurrence.via, macro)) for use in reversed(self._uses_of(macro))]

    def _uses_of(self, macro: Macro) -> list[Occurrence]:
        preprocessor, sources = self._preprocessor, self.files_with(macro.name)
        if not preprocessor.reaches_any_file(macro) and not self._reads_everything:
            near = preprocessor.includes.near(macro.directive.file.source)
            # A far header may have a macro that is used nearby, and that names this one.
            sources = [each for each in sources if each in near or preprocessor.is_header(each)]
        return [use for source in sources for use in self._uses_in(macro.name, source)]

    def _uses_in(self, name: str, source: Source) -> list[Occurrence]:
        if (name, source) not in self._uses:
            file = self._preprocessor.file(source)
            self._uses[name, source] = [
                Occurrence(file, start, start + len(name))
                for start in self.offsets(name, source)
                if file.context_at(start) is Context.CODE
            ]
        return self._uses[name, source]


def _is_in_body(occurrence: Occurrence, macro: Macro) -> bool:
    span = occurrence.span
    has_parameters_name = span.text.decode("latin-1") in (macro.parameters or ())
    is_parameter = has_parameters_name and any(each.span == span for each in macro.body)  # not a part of a token
    return bool(macro.body) and occurrence.start >= macro.body[0].span.start and not is_parameter
