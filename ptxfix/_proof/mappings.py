"""The code that can make a peer's address."""

import re
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import filterfalse

from ptxfix._cuda.definition import Definition
from ptxfix._cuda.tree import Tree
from ptxfix._model import Step
from ptxfix._scripts.texts import COMPUTED_INCLUDE, Texts
from ptxfix._scripts.writers import Writers
from ptxfix._scripts.written_includes import WrittenIncludes
from ptxfix._source import Source, Span, readable

_BLANKS = rb'(?:[\s"]|\\[nt\n])*+'
# A remote arrival keeps the result of its `mapa` to itself, in a register whose block ends there.
_FOR_AN_ARRIVAL = rb"[\w.:]++%b[a-zA-Z_][^;]*;%b(?:@\w+ +)?mbarrier\.[^;]*;%b\}" % ((_BLANKS,) * 3)
_INSTRUCTION = rb"mapa\b(?!%b)" % _FOR_AN_ARRIVAL
_RANK = re.compile(rb"<<\s*24\b|\b0[xX](?i:0?[1-9a-f]0{6}|feffffff)[uUlL]*\b|\b(?:16777216|__byte_perm|\w*PeerBitMask)")
_CHANGES_A_RANK = re.compile(rb"=[^=;\n]{0,80}(?:%b)[^;\n]{0,80};" % _RANK.pattern)


class Mappings:
    def __init__(self, tree: Tree, texts: Texts, writers: Writers, written: WrittenIncludes) -> None:
        self._writers = writers
        self._written = written
        self._tree = tree
        self.in_file = cache(self._in_file)
        self._texts = texts
        self._words = [each.encode() for each in tree.library.mappings]
        self._pattern = re.compile(rb"%b|mapa(?=\s*[(<])|(?:%b)\b" % (_INSTRUCTION, tree.library.mapping_functions))

    def in_definition(self, definition: Definition) -> Step | None:
        """A mapping, or a number that may be a rank's."""
        found = _RANK.search(definition.code) if definition.holds_device_code else None
        return self.mapping_in(definition) or (found and _step(definition.source, definition.start, found))

    @cached_property
    def in_open_templates(self) -> list[Step]:
        """Those that may include any header, and so call anything."""
        includes = self._tree.includes
        holders = (each for each in self._tree.scripts.spelling(b"include") if COMPUTED_INCLUDE.search(each.text))
        units = (self._tree.own(includes.below(frozenset([each])) | {each}) for each in holders)
        kernels = [each for unit in units if any(b"__global__" in each.text for each in unit) for each in unit]
        templates = (each for each in kernels if COMPUTED_INCLUDE.search(each.text) and b"__global__ " in each.text)
        parts = dict.fromkeys(
            [*kernels, *(filler for each in templates for filler in self._writers.working_with(each))]
        )
        return list(filter(None, map(self.in_file, parts)))

    def in_a_file_for_text(self, file: Source) -> Step | None:
        """One that a generator may put into a unit with this file, and so hand to any template."""
        written, own = self._written, self._tree.includes.below(frozenset([file]))
        for step in self._in_files if self._in_files and written.may_include(file) else ():
            other = step.span.source
            if other not in own and (
                self._is_spare(other) or written.may_bring_in(other) or written.may_join(other, file)
            ):
                return step
        return None

    def _is_spare(self, file: Source) -> bool:
        """No kernel of the tree's units has a use for it."""
        units = (each for each in self._tree.includes.units(file) if each is not file or b"__global__" in file.text)
        return not any(units) and not self._tree.workspace.dependency(file)

    @cached_property
    def _in_files(self) -> list[Step]:
        """In a header that nothing includes, a rank's bits count too."""
        tree = self._tree
        holders = frozenset(each for word in self._words for each in tree.words.holding(word))
        unused = (each for each in tree.own(tree.scripts.unused_headers) if b"cluster" in each.text)
        ranks = (_step(each, 0, found) for each in unused if (found := _RANK.search(each.text)))
        return [*filter(None, map(self.in_file, tree.own(holders))), *ranks]

    def for_a_jit(self, jit: Source) -> Step | None:
        """One that it may put into the text that it compiles."""
        return self._anywhere or self._rank_in_strings_of(jit) or self.rank_in_a_string

    @cached_property
    def _anywhere(self) -> Step | None:
        """In the project's own files, be it in a comment."""
        tree = self._tree
        holders = tree.code_and_scripts_with(self._words)
        return next(filter(None, map(self.in_file, filterfalse(tree.workspace.dependency, holders))), None)

    @cached_property
    def rank_in_a_string(self) -> Step | None:
        """A statement that changes a rank, and that a program may put into a kernel."""
        workspace, texts = self._tree.workspace, self._texts
        holders = (each for each in texts.sources if _CHANGES_A_RANK.search(each.text))
        own = (each for each in holders if not workspace.is_a_sample(each) and not workspace.dependency(each))
        return next(filter(None, map(self._rank_in_strings_of, own)), None)

    def _rank_in_strings_of(self, source: Source) -> Step | None:
        found = _CHANGES_A_RANK.search(self._texts.of(source))
        return found and _step(source, 0, found)

    def _in_file(self, source: Source) -> Step | None:
        found = self._pattern.search(source.text)
        return found and _step(source, 0, found)

    def in_strings(self) -> Iterator[tuple[bytes, Step]]:
        """Each with the strings of its file."""
        for source in dict.fromkeys(each for word in self._words for each in self._texts.holding(word)):
            text = self._texts.of(source)
            yield from ((text, _step(source, 0, found)) for found in self._pattern.finditer(text))

    def mapping_in(self, definition: Definition) -> Step | None:
        if definition.written_words.isdisjoint(self._words) and b'"' not in definition.code:
            return None
        matches = self._pattern.finditer(definition.span.text)
        found = next((each for each in matches if definition.code[each.start() : each.start() + 1].strip()), None)
        return found and _step(definition.source, definition.start, found)


def _step(source: Source, offset: int, found: re.Match[bytes]) -> Step:
    return Step(Span(source, offset + found.start(), offset + found.end()), f"`{readable(found[0])}`")
