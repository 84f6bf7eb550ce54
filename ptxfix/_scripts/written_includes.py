"""Which files a generator may put into the units that it writes."""

import os
import re
from functools import cache, cached_property

from ptxfix._cuda.includes import is_header
from ptxfix._cuda.tree import Tree
from ptxfix._scripts.paths import COMPUTED_HEADER, leading_to, leading_with_their_folders
from ptxfix._scripts.texts import COMPUTED_INCLUDE, Texts
from ptxfix._scripts.writers import OPENS, Writers
from ptxfix._source import Source
from ptxfix._workspace import FileKind

_PATH_OF_A_HEADER = rb"""(?<!include )["'](?:[\w-]+/)+[\w-]+\.(?:h|hpp|cuh|inl)["']"""
_INCLUDE = re.compile(rb"#[ \t]*include")


class WrittenIncludes:
    def __init__(self, tree: Tree, texts: Texts, writers: Writers) -> None:
        self._tree = tree
        self._texts = texts
        self._writers = writers
        self.may_compute_a_way_to = cache(self._may_compute_a_way_to)

    def may_include(self, file: Source) -> bool:
        """Whether any text may, by its name or by one that a run works out."""
        is_named = any(self._writers.including(file)) or any(self._writers.opening(file)) or self.names_a_way_to(file)
        is_near = is_header(file) and bool(leading_to(self._with_an_include, [file]))
        return is_named or is_near or self.may_compute_a_way_to(file)

    def may_join(self, *headers: Source) -> bool:
        """Whether text includes each, all in C++ or all in other languages."""
        is_cpp, is_a_sample = self._tree.includes.is_cpp, self._tree.workspace.is_a_sample
        texts = ([each.span.source for each in self._writers.including(header)] for header in headers)
        return bool(set.intersection(*({is_cpp(it) for it in each if not is_a_sample(it)} for each in texts)))

    def may_bring_in(self, file: Source) -> bool:
        """Whether a program may work out its name, or reads it and so may paste it into any text."""
        places = self._writers.holding_file_name(os.fsencode(file.path.name))
        lines = (each.source.line(each.line) for each in places if not self._tree.workspace.is_a_sample(each.source))
        return self.may_compute_a_way_to(file) or any(map(OPENS.search, lines))

    def _may_compute_a_way_to(self, header: Source) -> bool:
        """By the part of a name that the text spells."""
        names = [os.fsencode(each.path.name) for each in self._tree.includes.above(header)]
        texts = (text for text, start in self._computed_includes if any(each.startswith(start) for each in names))
        return any(self._may_come_to(each, header) for each in dict.fromkeys(texts))

    def _may_come_to(self, text: Source, header: Source) -> bool:
        """Others may give it its folders, unless it is a test, or a program that lists the paths of its headers."""
        tree, is_python = self._tree, self._texts.kind(text) is FileKind.PYTHON
        if tree.workspace.is_a_sample(text) or (is_python and tree.matches(text, _PATH_OF_A_HEADER)):
            return bool(leading_to([text], [header]))
        if not is_python:
            return True
        runners = [text, *tree.scripts.words.holding_phrase(os.fsencode(text.path.name))]
        return bool(leading_with_their_folders(runners, tree.includes.texts, {header}))

    def names_a_way_to(self, header: Source) -> bool:
        """Whether any text names it or a header that includes it, or quotes the name without its suffix."""
        headers = [each.path for each in self._tree.includes.above(header) if is_header(each)]
        spellings = (os.fsencode(it) for each in headers for it in (each.name, f'"{each.stem}"', f"'{each.stem}'"))
        return any(map(self._texts.holding, spellings))

    @cached_property
    def _with_an_include(self) -> list[Source]:
        holders = (each for each in self._texts.holding(b"include") if _INCLUDE.search(each.text))
        return [each for each in holders if _INCLUDE.search(self._texts.of(each))]

    @cached_property
    def _computed_includes(self) -> list[tuple[Source, bytes]]:
        """Each text with the start of the header's name. A program may also paste a header in."""
        texts = dict.fromkeys((*self._with_an_include, *self._tree.scripts.spelling(b"include")))
        pasting = [(each.source, b"") for each in self._writers.loaders() if COMPUTED_HEADER.search(each.source.text)]
        return [(each, start) for each in texts for start in COMPUTED_INCLUDE.findall(self._texts.of(each))] + pasting
