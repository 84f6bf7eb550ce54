"""What a build may do out of the include graph's sight, going by the words of its scripts and build files."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property

from ptxfix._cuda.includes import Includes, is_header
from ptxfix._cuda.word_index import WordIndex
from ptxfix._source import Source

_TEMPLATE_OF_CPP = re.compile(r"\.(?:cuh?|h|hh|hpp|inl|inc)\.\w+$")
_WRITES = re.compile(rb"\b(?:sed|cp|mv|ln|perl|patch|awk|tee|configure_file|WRITE|APPEND|COPY\w*)\b|\s>")
_LINKS_DEVICE_CODE = {b"rdc", b"dlink", b"dc", b"relocatable", b"CUDA_SEPARABLE_COMPILATION", b"declare_device"}


class Scripts:
    def __init__(self, includes: Includes, is_library: Callable[[Source], bool]) -> None:
        self._includes = includes
        self.is_library = is_library

    @cached_property
    def spare_headers(self) -> frozenset[Source]:
        """The unused ones that something names. A build may force one into any unit, or copy it over another."""
        names = Counter(each.path.name for each in self._includes.sources)
        return frozenset(
            each
            for each in self._unused_headers
            if names[each.path.name] != 1 or self._includes.is_named_by_a_macro(each) or any(self._naming(each))
        )

    @cached_property
    def _unused_headers(self) -> frozenset[Source]:
        """Those with no kernel that no C++ includes."""
        includes = self._includes
        headers = (each for each in includes.sources if is_header(each))
        templates = (each for each in includes.texts if _TEMPLATE_OF_CPP.search(each.name))
        unused = (each for each in (*headers, *templates) if not includes.is_included(each))
        return frozenset(each for each in unused if not self.is_library(each) and b"__global__" not in each.text)

    @cached_property
    def link_device_code(self) -> bool:
        """Whether a kernel may call into another unit."""
        return any(map(self.spelling, _LINKS_DEVICE_CODE))

    def spelling(self, word: bytes) -> list[Source]:
        """The scripts, templates and spare headers that hold a word."""
        return self.words.holding(word)

    def may_change(self, name: bytes, source: Source) -> bool:
        """What a macro means in this file. A library's own configuration is taken as it stands."""
        return not self.is_library(source) and any(each is not source for each in self.spelling(name))

    def may_set(self, name: bytes, source: Source) -> bool:
        """With a flag, which no header gives."""
        return not self.is_library(source) and not all(map(self._includes.is_cpp, self.spelling(name)))

    def rewriting(self, source: Source) -> Iterator[Source]:
        """The scripts that name a file on a line that copies, edits or writes."""
        name = os.fsencode(source.path.name)
        for script in self._naming(source):
            if any(name in line and _WRITES.search(line) for line in script.text.splitlines()):
                yield script

    def _naming(self, source: Source) -> Iterator[Source]:
        scripts = self.words.holding_phrase(os.fsencode(source.path.name))
        return (each for each in scripts if not self._includes.is_cpp(each))

    @cached_property
    def words(self) -> WordIndex:
        includes = self._includes
        cpp = (each for each in includes.sources if includes.is_configured(each) or each in self._unused_headers)
        sources = (each for each in (*includes.texts, *cpp) if not self.is_library(each))
        return WordIndex(sources, lambda each: each.text.replace(b"\\n", b" ").replace(b"-D", b" "))
