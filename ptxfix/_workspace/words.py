"""Which files hold a word, and where."""

import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache, partial

from ptxfix._source import Source

WORD = re.compile(rb"[\w$]+")
_WORDS_ALONE = bytes(each if WORD.match(bytes([each])) else ord(" ") for each in range(256))
# An index costs about as much as this many searches. It comes sooner in a tree that each search reads from disk.
_SEARCHES_OF_ALL = 60
_BYTES_SEARCHED = 2**31
_SEARCHES_OF_ONE = 400
_MAPPED_BYTES = 4 * 2**20  # a map of every word's offsets takes ten times the size of its file


class Words:
    """Whole words, in comments and literals too. It searches the bytes until an index would have been cheaper."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources = sources
        self._found: dict[str, list[Source]] = {}
        self._searches: Counter[Source] = Counter()
        self._maps: dict[Source, dict[bytes, list[int]]] = {}

    def files_with(self, word: str) -> list[Source]:
        """In the order that the files were given."""
        if word not in self._found:
            needle, searches = word.encode("latin-1"), len(self._found)
            is_worth_an_index = searches > _SEARCHES_OF_ALL or searches * self._size > _BYTES_SEARCHED
            if is_worth_an_index and WORD.fullmatch(needle):
                self._found[word] = [self._sources[each] for each in self._index.get(needle, ())]
            else:
                holders = (each for each in self._sources if needle in each.text)
                self._found[word] = [each for each in holders if next(_offsets(needle, each.text), None) is not None]
        return self._found[word]

    def offsets(self, word: str, source: Source) -> Iterable[int]:
        needle = word.encode("latin-1")
        self._searches[source] += 1
        if self._searches[source] <= _SEARCHES_OF_ONE or not WORD.fullmatch(needle):
            return _offsets(needle, source.text)
        if source not in self._maps:
            if sum(each.size for each in self._maps) > _MAPPED_BYTES:
                self._maps.clear()
                self._searches.clear()
            self._maps[source] = _map_of(source.text)
        return self._maps[source].get(needle, ())

    @cached_property
    def _size(self) -> int:
        return sum(each.size for each in self._sources)

    @cached_property
    def _index(self) -> "dict[bytes, array[int]]":
        """The positions of each word's files, which take a quarter of the room that references would."""
        index: dict[bytes, array[int]] = defaultdict(partial(array, "H" if len(self._sources) < 2**16 else "I"))
        for position, source in enumerate(self._sources):
            for word in set(source.text.translate(_WORDS_ALONE).split()):
                index[word].append(position)
        return index


def _offsets(needle: bytes, text: bytes) -> Iterator[int]:
    first = text.find(needle)
    return (each.start() for each in _pattern(needle).finditer(text, first)) if first >= 0 else iter(())


@lru_cache(maxsize=4096)
def _pattern(needle: bytes) -> re.Pattern[bytes]:
    """It looks behind last, since a pattern that starts with a literal is searched for much faster."""
    return re.compile(rb"%b(?![\w$])(?<![\w$]%b)" % (re.escape(needle), re.escape(needle)))


def _map_of(text: bytes) -> dict[bytes, list[int]]:
    offsets = defaultdict(list)
    for each in WORD.finditer(text):
        offsets[each[0]].append(each.start())
    return offsets
