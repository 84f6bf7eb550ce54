"""Where a word is used, found by bytes and followed through the macros that spell it."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple

from ptxfix._frontends.cuda.files import Context, Directive, File
from ptxfix._frontends.cuda.macros import Macro
from ptxfix._frontends.cuda.preprocessor import Preprocessor
from ptxfix._frontends.cuda.tokens import TokenKind
from ptxfix._source import Source, Span

_WORD = re.compile(rb"[\w$]+")
_WORD_BYTES = frozenset(b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_$")
_INDEXED_BYTES = 64 * 2**20
_SEARCHES_BEFORE_INDEXING = 600
_NO_DECLARATOR = rb"::|[.>*&+]|->| [-+*&]|/\w"
_LONGEST_USE = 2048
_ANY_PIECE = r"\w*"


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
        self._files_with: dict[str, list[Source]] = {}
        self._pastes: dict[Macro, list[tuple[Occurrence, set[str]]]] = {}
        self._bodies: dict[str, set[str]] = {}
        self._uses: dict[Macro, list[Occurrence]] = {}

    def files_with(self, word: str) -> list[Source]:
        """In the order of their names."""
        if word not in self._files_with:
            needle = word.encode("latin-1")
            if self._is_indexed and needle.isascii():
                self._files_with[word] = list(self._index.get(needle, ()))
            else:
                holders = (each for each in self._preprocessor.includes.sources if needle in each.text)
                self._files_with[word] = [
                    each for each in holders if next(_offsets(needle, each.text), None) is not None
                ]
        return self._files_with[word]

    def offsets(self, word: str, source: Source, *, as_declared: bool = False) -> Iterable[int]:
        """Of the whole word, in comments and literals too. `as_declared` may leave out plain uses."""
        needle = word.encode("latin-1")
        if self._is_indexed and needle.isascii() and source in self._indexed:
            return self._index.get(needle, {}).get(source, ())
        return _offsets(needle, source.text, _NO_DECLARATOR if as_declared else b"")

    @property
    def _is_indexed(self) -> bool:
        """An index costs as much as a few hundred searches."""
        return self._reads_everything or len(self._files_with) > _SEARCHES_BEFORE_INDEXING

    @cached_property
    def _indexed(self) -> frozenset[Source]:
        """The files whose offsets the index holds. In a very large tree those would take gigabytes."""
        sources = self._preprocessor.includes.sources
        return frozenset(sources if sum(len(each.text) for each in sources) <= _INDEXED_BYTES else ())

    @cached_property
    def _index(self) -> dict[bytes, dict[Source, list[int]]]:
        index: dict[bytes, dict[Source, list[int]]] = {}
        no_offsets: list[int] = []
        for source in self._preprocessor.includes.sources:
            if source in self._indexed:
                for each in _WORD.finditer(source.text):
                    index.setdefault(each[0], {}).setdefault(source, []).append(each.start())
            else:
                for word in set(_WORD.findall(source.text)):
                    index.setdefault(word, {})[source] = no_offsets
        return index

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
        pending, seen = [first], set()
        while pending:
            occurrence = pending.pop()
            directive = occurrence.file.directive_at(occurrence.start)
            macro = self._preprocessor.defines.macro(directive) if directive else None
            if (
                (directive and not macro)
                or macro in seen
                or not self._preprocessor.arms.is_live(occurrence.file.arm_at(occurrence.start))
            ):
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
                for source in self.files_with(name)
                for start in self.offsets(name, source)
                if file_of(source).context_at(start) is Context.CODE
            ]
        return self._uses[macro]

    def pasted(self, word: str, viewpoint: Source, *, from_any_pieces: bool = True) -> Iterator[Occurrence]:
        """The uses of macros that may make the word with `##`. Some join any two pieces that they are given."""
        near = self._preprocessor.includes.near(viewpoint)
        beginnings = {word[:end] for end in range(1, len(word))}
        for macro, pattern in self._pasting:
            is_open = pattern.pattern == _ANY_PIECE
            if (from_any_pieces or not is_open) and pattern.fullmatch(word) and macro.directive.file.source in near:
                likely = (each for each in self._pasting_uses(macro) if not beginnings.isdisjoint(each[1]))
                yield from (use for use, pieces in likely if _can_make(word, pieces))

    @cached_property
    def _pasting(self) -> list[tuple[Macro, re.Pattern[str]]]:
        files = (self._preprocessor.file(each) for each in self._preprocessor.includes.sources if b"##" in each.text)
        macros = (self._preprocessor.defines.macro(each) for file in files for each in file.directives if _pastes(each))
        return [(macro, pattern) for macro in macros if macro for pattern in set(_paste_patterns(macro))]

    def _pasting_uses(self, macro: Macro) -> list[tuple[Occurrence, set[str]]]:
        """Each with the words at hand there, those of the macros that it names included."""
        if macro not in self._pastes:
            self._pastes[macro] = []
            paste = next(token for token in macro.body if token.text == "##")
            for use in self.followed(Occurrence(macro.directive.file, *paste.span[1:])):
                text = use.file.masked[use.start : use.start + _LONGEST_USE].partition(b";")[0]
                pieces = {each.decode() for each in _WORD.findall(text)}
                pending = [each for each in pieces if each in self._preprocessor.defines.defined_in]
                while pending:
                    new = self._words_of(pending.pop()) - pieces
                    pieces |= new
                    pending += [each for each in new if each in self._preprocessor.defines.defined_in]
                self._pastes[macro].append((use, pieces))
        return self._pastes[macro]

    def _words_of(self, macro: str) -> set[str]:
        if macro not in self._bodies:
            definition = re.compile(rb"#\s*define\s+%b\b((?:[^\n\\]++|\\\r?\n|\\)*+)" % macro.encode())
            bodies = (
                body
                for source in self._preprocessor.defines.defined_in[macro]
                for body in definition.findall(source.text)
            )
            self._bodies[macro] = {each.decode() for body in bodies for each in _WORD.findall(body)}
        return self._bodies[macro]


def _offsets(needle: bytes, text: bytes, unless_followed_by: bytes = b"") -> Iterator[int]:
    starts = (
        each.start() for each in _word_pattern(needle, unless_followed_by).finditer(text, max(text.find(needle), 0))
    )
    return (at for at in starts if at == 0 or text[at - 1] not in _WORD_BYTES)


@lru_cache(maxsize=4096)
def _word_pattern(needle: bytes, unless_followed_by: bytes) -> re.Pattern[bytes]:
    return re.compile(rb"%b(?![\w$]%b)" % (re.escape(needle), unless_followed_by and b"|" + unless_followed_by))


def _can_make(word: str, pieces: set[str]) -> bool:
    cuts = [0]
    for end in range(1, len(word) + 1):
        if any(word[start:end] in pieces and (start, end) != (0, len(word)) for start in cuts):
            cuts.append(end)
    return cuts[-1] == len(word)


def _is_in_body(occurrence: Occurrence, macro: Macro) -> bool:
    span = occurrence.span
    has_parameters_name = span.text.decode("latin-1") in (macro.parameters or ())
    is_parameter = has_parameters_name and any(each.span == span for each in macro.body)  # not a part of a token
    return bool(macro.body) and occurrence.start >= macro.body[0].span.start and not is_parameter


def _pastes(directive: Directive) -> bool:
    return directive.file.masked.find(b"##", directive.rest, directive.end) >= 0


def _paste_patterns(macro: Macro) -> Iterator[re.Pattern[str]]:
    run: list[str] = []
    for index, token in enumerate(macro.body):
        if token.text == "##":
            continue
        is_word = token.kind in (TokenKind.WORD, TokenKind.NUMBER)
        run.append(
            _ANY_PIECE if token.text in (macro.parameters or ()) else re.escape(token.text) if is_word else "(?!)"
        )
        if macro.body[index + 1 : index + 2] == () or macro.body[index + 1].text != "##":
            if len(run) > 1:
                yield re.compile(re.sub(r"(\\w\*)+", r"\\w*", "".join(run)))
            run = []
