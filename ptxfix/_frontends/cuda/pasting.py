"""The names that macros may put together with `##`, and that no search for the word would find."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import combinations

from ptxfix._frontends.cuda.files import Directive
from ptxfix._frontends.cuda.macros import Macro
from ptxfix._frontends.cuda.preprocessor import Preprocessor
from ptxfix._frontends.cuda.reachable import reachable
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
        self._uses: dict[Macro, dict[str, list[Occurrence]]] = {}
        self._makers: dict[tuple[Macro, str], list[Occurrence]] = {}
        self._pieces: dict[str, frozenset[str]] = {}
        self._bodies: dict[str, set[str]] = {}

    def uses_that_make(self, word: str, viewpoint: Source, *, from_any_pieces: bool = True) -> Iterator[Occurrence]:
        """The uses of macros that may make the word with `##`. Some join any two pieces that they are given."""
        near = self._preprocessor.includes.near(viewpoint)
        for macro, pattern in self._pasting:
            is_open = pattern.pattern == _ANY_PIECE
            if (from_any_pieces or not is_open) and macro.directive.file.source in near and pattern.fullmatch(word):
                yield from self._makers_of(word, macro)

    def _makers_of(self, word: str, macro: Macro) -> list[Occurrence]:
        if (macro, word) not in self._makers:
            parts = {word[start:end] for start, end in combinations(range(len(word) + 1), 2)} - {word}
            at_hand: dict[Occurrence, set[str]] = defaultdict(set)
            for written, uses in self._uses_by_word(macro).items():
                useful = self._pieces_from(written) & parts
                for use in uses if useful else ():
                    at_hand[use] |= useful
            makers = (use for use, pieces in at_hand.items() if _can_make(word, pieces) and self._search.is_live(use))
            self._makers[macro, word] = sorted(makers, key=lambda each: (each.file.source.name, each.start))
        return self._makers[macro, word]

    @cached_property
    def _pasting(self) -> list[tuple[Macro, re.Pattern[str]]]:
        files = (self._preprocessor.file(each) for each in self._preprocessor.includes.sources if b"##" in each.text)
        macros = (self._preprocessor.defines.macro(each) for file in files for each in file.directives if _pastes(each))
        return [(macro, pattern) for macro in macros if macro for pattern in set(_paste_patterns(macro))]

    def _uses_by_word(self, macro: Macro) -> dict[str, list[Occurrence]]:
        """Each use of the macro, under every word of its statement."""
        if macro not in self._uses:
            found = self._uses[macro] = defaultdict(list)
            paste = next(token for token in macro.body if token.text == "##")
            for use in self._search.followed_anywhere(Occurrence(macro.directive.file, *paste.span[1:])):
                text = use.file.masked[use.start : use.start + _LONGEST_USE].partition(b";")[0]
                for word in set(WORD.findall(text)):
                    found[word.decode()].append(use)
        return self._uses[macro]

    def _pieces_from(self, word: str) -> frozenset[str]:
        """The word itself and, if it is a macro, all that it may expand to."""
        if word not in self._pieces:
            self._pieces[word] = frozenset(reachable([word], self._words_of))
        return self._pieces[word]

    def _words_of(self, macro: str) -> set[str]:
        if macro not in self._preprocessor.defines.defined_in:
            return set()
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
        if any(word[start:end] in pieces for start in cuts):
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
