"""Code outside a unit that has the name of code in it. No search can tell all that a build does with a file."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from ptxfix._cuda.definition import Definition
from ptxfix._cuda.heads import UNSPELLED, Kind
from ptxfix._cuda.includes import is_header
from ptxfix._cuda.tree import Tree
from ptxfix._model import Step
from ptxfix._proof.constructs import likely_holders
from ptxfix._proof.mappings import Mappings
from ptxfix._source import Source

_DEFINED = re.compile(rb"(?:__device__[^;{}()]*\b|#\s*define\s+)(\w+)\(")


class Namesake(NamedTuple):
    source: Source
    sign: Step


class Namesakes:
    def __init__(self, tree: Tree, mappings: Mappings, sign: Callable[[Definition], Step | None]) -> None:
        """`sign` finds what counts in a definition."""
        self._tree = tree
        self._sign = sign
        self._mappings = mappings

    def sign_for(self, words: set[bytes], files: frozenset[Source]) -> Step | None:
        """In a header or a string outside these files, which may replace or overload what they call by these words."""
        rivalled = {each for each in self._by_name.keys() & words if self._tree.named(each, files)}
        return next((each.sign for each in self.outside(rivalled, files)), None)

    def outside(self, words: set[bytes], files: frozenset[Source]) -> Iterator[Namesake]:
        named = (each for word in sorted(self._by_name.keys() & words) for each in self._by_name[word])
        return (each for each in named if each.source not in files)

    def headers(self) -> Iterable[tuple[Source, Step]]:
        return dict(each for named in self._by_name.values() for each in named if is_header(each.source)).items()

    @cached_property
    def _by_name(self) -> dict[bytes, list[Namesake]]:
        found: dict[bytes, list[Namesake]] = {}
        for name, namesake in (*self._in_headers(), *self._in_strings()):
            found.setdefault(name, []).append(namesake)
        return found

    def _in_headers(self) -> Iterator[tuple[bytes, Namesake]]:
        for definition, step in leading_to(self._tree, self._sign, _is_a_part):
            yield from ((name, Namesake(definition.source, step)) for name in sorted(definition.names - {UNSPELLED}))

    def _in_strings(self) -> Iterator[tuple[bytes, Namesake]]:
        """Only mappings count. Each function or macro there stands for the text up to the next kernel."""
        for text, step in self._mappings.in_strings():
            source, start, _ = step.span
            for name in _DEFINED.findall(text, max(text.rfind(b"__global__", 0, start), 0), start):
                yield name, Namesake(source, step)


def leading_to(
    tree: Tree, sign: Callable[[Definition], Step | None], is_searched: Callable[[Source], bool]
) -> Iterator[tuple[Definition, Step]]:
    """The device code that holds a sign, with all that calls it, short of kernels."""
    holders = filter(is_searched, tree.own(likely_holders(tree.words, tree.library.constructs(()))))
    definitions = (each for source in holders for each in tree.definitions(source))
    pending = [(each, step) for each in definitions if (step := sign(each))]
    seen = {each for each, _ in pending}
    for definition, step in (each for each in pending if not each[0].is_kernel and not each[0].is_host_function):
        yield definition, step
        above = frozenset(filter(is_searched, tree.includes.above(definition.source)))
        for name in sorted(definition.names - {UNSPELLED}):
            users = [each for each in tree.mentioning(name, above) if each not in seen and _calls(each, definition)]
            seen.update(users)
            pending += [(each, step) for each in users]


def _calls(user: Definition, used: Definition) -> bool:
    """A type that only names another makes no address."""
    return used.kind is not Kind.CLASS or user.kind not in (Kind.CLASS, Kind.OBJECT)


def _is_a_part(source: Source) -> bool:
    """A unit with no kernel may serve as a header."""
    return is_header(source) or b"__global__" not in source.text
