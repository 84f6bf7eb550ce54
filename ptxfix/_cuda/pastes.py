"""The files in which `##` or a spliced line may put a name together that their bytes do not spell."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ptxfix._cuda.definition import PASTED_BY_A_LIBRARY
from ptxfix._cuda.macros import Macro
from ptxfix._cuda.preprocessor import PASTES, Preprocessor
from ptxfix._cuda.word_index import WordIndex
from ptxfix._source import Source

_SPLIT_WORD = re.compile(rb"\\(?<=\w\\)[ \t]*\r?\n\w")
_ANY = b""


class Pastes:
    """Macros are matched by name alone, whichever file sees them."""

    def __init__(self, sources: Sequence[Source], words: WordIndex, preprocessor: Preprocessor) -> None:
        self._preprocessor = preprocessor
        self._by_piece: dict[bytes, set[Source]] = defaultdict(set)  # a name that is made there holds the piece
        pending = [(each.decode(), _ANY) for each in sorted(preprocessor.unread_splices)]
        for source in sources:
            text = source.text
            if PASTED_BY_A_LIBRARY.search(text) or _SPLIT_WORD.search(text):
                self._by_piece[_ANY].add(source)
            if b"##" in text or b"%:" in text:
                macros = self._macros_with(b"##", source)
                pending += [(each.name, piece) for each in macros for piece in _fixed_pieces(each)]
        seen = set(pending)
        for name, piece in pending:
            for source in words.holding(word := name.encode("latin-1")):
                self._by_piece[piece].add(source)
                users = {(each.name, piece) for each in self._macros_with(word, source)} - seen
                seen |= users
                pending += users

    def may_make(self, name: bytes) -> set[Source]:
        return set().union(*(sources for piece, sources in self._by_piece.items() if piece in name))

    def _macros_with(self, text: bytes, source: Source) -> Iterator[Macro]:
        file = self._preprocessor.file(source)
        may_define = b"define" in source.text or source in self._by_piece[_ANY]  # most users need no lexing
        directives = (
            each
            for each in (file.directives if may_define else ())
            if file.masked.find(text, each.start, each.end) >= 0
        )
        return filter(None, map(self._preprocessor.defines.macro, directives))


def _fixed_pieces(macro: Macro) -> Iterator[bytes]:
    """For each run of `##`, its longest operand that is no parameter, if it has one."""
    for run in " ".join(each.text for each in macro.body).replace(f" {PASTES} ", PASTES).split():
        if PASTES in run and not run.startswith(","):
            fixed = (each for each in run.split(PASTES) if each.isidentifier() and each not in (macro.parameters or ()))
            yield max(fixed, key=len, default="").encode("latin-1")
