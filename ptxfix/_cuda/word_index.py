"""Which files hold each word, so that a tree is read once and not again for every name."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from ptxfix._cuda.lexer import words_of
from ptxfix._source import Source


class WordIndex:
    def __init__(self, sources: Iterable[Source], text_of: Callable[[Source], bytes] = lambda each: each.text) -> None:
        self._holders: dict[bytes, list[Source]] = defaultdict(list)
        for source in sources:
            for word in words_of(text_of(source)):
                self._holders[word].append(source)

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._holders)

    def holding(self, word: bytes) -> list[Source]:
        return self._holders.get(word, [])

    def holding_phrase(self, phrase: bytes) -> list[Source]:
        """Such as a file's name."""
        rarest: list[Source] = min(map(self.holding, sorted(words_of(phrase))), key=len, default=[])
        return [each for each in rarest if phrase in each.text]
