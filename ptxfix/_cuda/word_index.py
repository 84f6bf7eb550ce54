"""Which files hold each word, so that a tree is read once and not again for every name."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial

from ptxfix._cuda.lexer import words_in_text, words_of
from ptxfix._source import Source


class WordIndex:
    """It reads its files when it is first asked."""

    def __init__(self, sources: Iterable[Source], text_of: Callable[[Source], bytes] = lambda each: each.text) -> None:
        self._sources = list(sources)
        self._text_of = text_of

    @cached_property
    def _holders(self) -> "dict[bytes, array[int]]":
        holders: dict[bytes, array[int]] = defaultdict(partial(array, "H" if len(self._sources) < 2**16 else "I"))
        for number, source in enumerate(self._sources):
            for numbers in map(holders.__getitem__, words_in_text(self._text_of(source))):
                numbers.append(number)
        return holders

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._holders)

    def holding(self, word: bytes) -> list[Source]:
        return list(map(self._sources.__getitem__, self._holders.get(word, ())))

    def holding_phrase(self, phrase: bytes) -> list[Source]:
        """Such as a file's name."""
        rarest = min(sorted(words_of(phrase)), key=lambda word: len(self._holders.get(word, ())), default=b"")
        return [each for each in self.holding(rarest) if phrase in each.text]
