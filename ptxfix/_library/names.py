"""A search for names, as `library.toml` writes them."""

import re
from collections.abc import Iterable, Iterator

_NOT_THE_HOST_API = "(?!cu(?:da)?[A-Z])"  # `*Cluster*` would match a launch attribute or a query


class Names:
    def __init__(self, names: tuple[str, ...]) -> None:
        spellings = "|".join(map(_spelled, names))
        self._pattern = re.compile(rf"(?<![\w$])(?<!\.shared::)(?:{spellings})(?![\w$])".encode())
        self.search, self.finditer = self._pattern.search, self._pattern.finditer
        stems = {max(each.strip(".:()").split("*"), key=len) for each in names}
        self._stems = [each.encode() for each in sorted(stems) if not any(other in each for other in stems - {each})]

    def among(self, words: Iterable[bytes]) -> Iterator[bytes]:
        """The words that are one in some place."""
        match = self._pattern.match
        likely = words_with(self._stems, words)
        return (each for each in likely if match(b".%b::" % each, 1) or match(b".%b(" % each, 1))

    def functions_among(self, words: Iterable[bytes]) -> Iterator[bytes]:
        """Those that count only as a function's name, since variables have them too."""
        match = self._pattern.match
        return (each for each in self.among(words) if match(each + b"<>") and not match(each))


def words_with(pieces: Iterable[bytes], words: Iterable[bytes]) -> list[bytes]:
    """One search of all the words for each piece is many times faster than a pattern on each word."""
    text, found = b" %b " % b" ".join(words), dict[bytes, None]()
    for piece in pieces:
        end = 0
        while (at := text.find(piece, end)) >= 0:
            end = text.index(b" ", at)
            found[text[text.rindex(b" ", 0, at) + 1 : end]] = None
    return list(found)


def _spelled(name: str) -> str:
    word = re.escape(name.strip(".:()")).replace(r"\*", r"\w*")
    word = _NOT_THE_HOST_API * name.startswith("*") + word
    if name.endswith("()"):
        return rf"{word}(?=\s*\()"
    if name.endswith("("):
        return rf"{word}(?=\s*(?:\(|<[^;]*>))|(?<=::){word}"
    return r"(?<=[.>:])" * name.startswith(".") + word + r"(?=\s*::)" * name.endswith("::")
