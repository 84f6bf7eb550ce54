"""A search for names, as `library.toml` writes them."""

import re
from collections.abc import Iterable, Iterator


class Names:
    def __init__(self, names: tuple[str, ...]) -> None:
        spellings = "|".join(map(_spelled, names))
        self._pattern = re.compile(rf"(?<![\w$])(?<!\.shared::)(?:{spellings})(?![\w$])".encode())
        self.search, self.finditer = self._pattern.search, self._pattern.finditer
        stems = {max(each.strip(".:(").split("*"), key=len) for each in names}
        shortest = (each for each in sorted(stems) if not any(other in each for other in stems - {each}))
        self._stem = re.compile("|".join(map(re.escape, shortest)).encode())

    def among(self, words: Iterable[bytes]) -> Iterator[bytes]:
        """The words that are one in some place."""
        match = self._pattern.match
        likely = filter(self._stem.search, words)
        return (each for each in likely if match(b".%b::" % each, 1) or match(b".%b(" % each, 1))

    def functions_among(self, words: Iterable[bytes]) -> Iterator[bytes]:
        """Those that count only as a function's name, since variables have them too."""
        match = self._pattern.match
        return (each for each in self.among(words) if match(each + b"(") and not match(each))


def _spelled(name: str) -> str:
    word = re.escape(name.strip(".:(")).replace(r"\*", r"\w*")
    if name.endswith("("):
        return rf"{word}(?=\s*[(<])|(?<=::){word}"
    return r"(?<=[.>:])" * name.startswith(".") + word + r"(?=\s*::)" * name.endswith("::")
