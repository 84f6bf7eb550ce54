"""The code that can make a peer's address, wherever it lies. No search can tell all that a build does with a file."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from ptxfix._cuda.definition import Definition
from ptxfix._cuda.heads import UNSPELLED, Kind
from ptxfix._cuda.includes import is_header
from ptxfix._cuda.tree import Tree
from ptxfix._model import Step
from ptxfix._proof.writers import Writers
from ptxfix._source import Source, Span, readable

_BLANKS = rb'(?:[\s"]|\\[nt\n])*+'
# A remote arrival keeps the result of its `mapa` to itself, in a register whose block ends there.
_FOR_AN_ARRIVAL = rb"[\w.:]++%b[a-zA-Z_][^;]*;%b(?:@\w+ +)?mbarrier\.[^;]*;%b\}" % ((_BLANKS,) * 3)
_INSTRUCTION = rb"\bmapa\b(?!%b)" % _FOR_AN_ARRIVAL
_RANK = re.compile(rb"<<\s*24\b|\b0[xX](?i:0?[1-9a-f]0{6}|feffffff)[uUlL]*\b|\b(?:16777216|__byte_perm)")
_DEFINED = re.compile(rb"(?:__device__[^;{}()]*\b|#\s*define\s+)(\w+)\(")
_INCLUDES_A_FIELD = re.compile(rb"""#include \\?["<][\w./]*[{@%$]""")


class _Mapper(NamedTuple):
    source: Source
    step: Step


class Mappings:
    def __init__(self, tree: Tree, writers: Writers) -> None:
        self._tree = tree
        self._writers = writers
        self._words = [each.encode() for each in tree.library.mappings]
        self._pattern = re.compile(
            rb"(?:%b|(?:%b)(?=\s*[(<]))" % (_INSTRUCTION, b"|".join(map(re.escape, self._words)))
        )

    def in_definition(self, definition: Definition) -> Step | None:
        """A mapping, or a number that may be a rank's."""
        found = _RANK.search(definition.code) if definition.holds_device_code else None
        return self._mapping_in(definition) or (found and _step(definition.source, definition.start, found))

    def named_elsewhere(self, words: set[bytes], files: frozenset[Source]) -> Step | None:
        """In a header or a string outside these files, which may replace or overload what they call by these words."""
        rivalled = (each for each in sorted(self._mappers.keys() & words) if self._tree.named(each, files))
        named = (each for word in rivalled for each in self._mappers[word])
        return next((each.step for each in named if each.source not in files), None)

    @cached_property
    def in_open_templates(self) -> list[Step]:
        """Those that may include any header, and so call anything."""
        includes = self._tree.includes
        texts = (each for each in self._tree.scripts.spelling(b"include") if _INCLUDES_A_FIELD.search(each.text))
        units = (self._tree.own(includes.below(frozenset([each])) | {each}) for each in texts)
        parts = (each for unit in units if any(b"__global__" in each.text for each in unit) for each in unit)
        return [_step(each, 0, found) for each in parts if (found := self._pattern.search(each.text))]

    @cached_property
    def _mappers(self) -> dict[bytes, list[_Mapper]]:
        found: dict[bytes, list[_Mapper]] = {}
        for name, mapper in (*self._in_headers(), *self._in_strings()):
            found.setdefault(name, []).append(mapper)
        return found

    def _in_headers(self) -> Iterator[tuple[bytes, _Mapper]]:
        """With all that calls them. A unit with no kernel may serve as a header."""
        tree = self._tree
        holders = {each for word in self._words for each in tree.words.holding(word) if _is_a_part(each)}
        definitions = (each for source in tree.own(frozenset(holders)) for each in tree.definitions(source))
        pending = [(each, step) for each in definitions if (step := self._mapping_in(each))]
        seen = {each for each, _ in pending}
        for definition, step in pending:
            is_called = not definition.is_kernel and not definition.is_host_function
            parts = frozenset(filter(_is_a_part, tree.includes.above(definition.source)))
            for name in sorted(definition.names - {UNSPELLED}) if is_called else ():
                yield name, _Mapper(definition.source, step)
                users = [each for each in tree.mentioning(name, parts) if each not in seen and _calls(each, definition)]
                seen.update(users)
                pending += [(each, step) for each in users]

    def _in_strings(self) -> Iterator[tuple[bytes, _Mapper]]:
        """Each function or macro there stands for the text up to the next."""
        for source in dict.fromkeys(each for word in self._words for each in self._writers.holding(word)):
            text = self._writers.text_of(source)
            for found in self._pattern.finditer(text):
                for name in _DEFINED.findall(text, max(text.rfind(b"__global__", 0, found.start()), 0), found.start()):
                    yield name, _Mapper(source, _step(source, 0, found))

    def _mapping_in(self, definition: Definition) -> Step | None:
        if definition.written_words.isdisjoint(self._words) and b'"' not in definition.code:
            return None
        matches = self._pattern.finditer(definition.span.text)
        found = next((each for each in matches if definition.code[each.start() : each.start() + 1].strip()), None)
        return found and _step(definition.source, definition.start, found)


def _calls(user: Definition, used: Definition) -> bool:
    """A type that only names another makes no address."""
    return used.kind is not Kind.CLASS or user.kind not in (Kind.CLASS, Kind.OBJECT)


def _is_a_part(source: Source) -> bool:
    return is_header(source) or b"__global__" not in source.text


def _step(source: Source, offset: int, found: re.Match[bytes]) -> Step:
    return Step(Span(source, offset + found.start(), offset + found.end()), f"`{readable(found[0])}`")
