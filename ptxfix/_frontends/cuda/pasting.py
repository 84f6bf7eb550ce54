"""The names that macros may put together with `##`, and that no search for the word would find."""

import re
from collections.abc import Iterator
from functools import cached_property

from ptxfix._frontends.cuda.files import Directive
from ptxfix._frontends.cuda.macros import Macro
from ptxfix._frontends.cuda.preprocessor import Preprocessor
from ptxfix._frontends.cuda.search import Occurrence, Search
from ptxfix._frontends.cuda.tokens import TokenKind
from ptxfix._source import Source
from ptxfix._workspace.words import WORD

_LONGEST_USE = 2048
_ANY_PIECE = r"\w*"


class Pasting:
    def __init__(self, preprocessor: Preprocessor, search: Search) -> None:
        self._preprocessor = preprocessor
        self._search = search
        self._pastes: dict[Macro, list[tuple[Occurrence, set[str]]]] = {}
        self._bodies: dict[str, set[str]] = {}

    def uses_that_make(self, word: str, viewpoint: Source, *, from_any_pieces: bool = True) -> Iterator[Occurrence]:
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
            for use in self._search.followed(Occurrence(macro.directive.file, *paste.span[1:])):
                text = use.file.masked[use.start : use.start + _LONGEST_USE].partition(b";")[0]
                pieces = {each.decode() for each in WORD.findall(text)}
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
            self._bodies[macro] = {each.decode() for body in bodies for each in WORD.findall(body)}
        return self._bodies[macro]


def _can_make(word: str, pieces: set[str]) -> bool:
    cuts = [0]
    for end in range(1, len(word) + 1):
        if any(word[start:end] in pieces and (start, end) != (0, len(word)) for start in cuts):
            cuts.append(end)
    return cuts[-1] == len(word)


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
