"""What `using` and namespace aliases bring into a file."""

import re
from collections.abc import Callable

from ptxfix._frontends.cuda.byte_tests import COMMENT
from ptxfix._frontends.cuda.reachable import reachable

_USING = re.compile(rb"using\s++(namespace\b)?((?:[\w:\s,\\]++|%b)++);" % COMMENT.pattern)
_NAMESPACE = re.compile(rb"namespace\s+([\w:]+)\s*(?:\{|=\s*[\w:\s]*?(\w+)\s*;)")


class Imports:
    """The `using` and namespace aliases of some files, wherever in them they stand."""

    def __init__(self) -> None:
        self.namespaces: set[str] = set()
        self.names: set[str] = set()
        self.declared: set[str] = set()
        self.aliases: dict[str, set[str]] = {}

    def read(self, text: bytes) -> "Imports":
        for is_namespace, paths in _USING.findall(text):
            names = (each.rpartition(b":")[2].strip(b" \t\r\n\\") for each in COMMENT.sub(b"", paths).split(b","))
            (self.namespaces if is_namespace else self.names).update(map(bytes.decode, names))
        for path, target in _NAMESPACE.findall(text):
            if target:
                self.aliases.setdefault(path.decode(), set()).add(target.decode())
            else:
                self.declared.update(path.decode().split("::"))
        return self

    def add(self, other: "Imports") -> None:
        self.namespaces |= other.namespaces
        self.names |= other.names
        self.declared |= other.declared
        for alias, targets in other.aliases.items():
            self.aliases.setdefault(alias, set()).update(targets)

    def resolve(self, macro_words: Callable[[str], set[str]]) -> None:
        """Add what the aliases and macros among the names of namespaces stand for."""
        for name in self.namespaces.union(*self.aliases.values()):
            if words := macro_words(name):
                self.aliases.setdefault(name, set()).update(words)
        self.namespaces = set[str]().union(*map(self.spellings, self.namespaces))

    def spellings(self, namespace: str) -> set[str]:
        return reachable([namespace], lambda each: self.aliases.get(each, set()))
