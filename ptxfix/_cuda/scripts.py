"""What a build may set, going by the words of its scripts and build files."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property

from ptxfix._cuda.includes import Includes, is_header
from ptxfix._cuda.lexer import words_of
from ptxfix._cuda.word_index import WordIndex
from ptxfix._library.names import words_with
from ptxfix._source import Source
from ptxfix._workspace import is_a_template_of_cpp, spells_a_device_link

_LINKS_DEVICE_CODE = re.compile(rb"rdc|dlink|dc|declare_device|\w*(?:[rR]elocatable|SEPARABLE_COMPILATION)\w*")
_ASSIGNMENT = re.compile(rb"\b(?=([a-zA-Z_]\w*+)=([a-zA-Z_][\w:]*))")
_QUOTED_ASSIGNMENT = re.compile(rb"""["']([a-zA-Z_]\w*+)=([a-zA-Z_][\w:]*)""")
_CHANGES_THE_LANGUAGE = re.compile(
    rb"""-Xcicc[ ="',]+--|-f(?:(?:no-)?(?:un)?signed-char|short-|pack-struct)|-mlong-double-\d"""
)


class Scripts:
    def __init__(self, includes: Includes, prose: Sequence[Source], is_library: Callable[[Source], bool]) -> None:
        self._prose = prose
        self._includes = includes
        self.is_library = is_library

    @cached_property
    def unused_headers(self) -> frozenset[Source]:
        """Those with no kernel that no C++ includes."""
        includes = self._includes
        headers = (each for each in includes.sources if is_header(each))
        templates = (each for each in includes.texts if is_a_template_of_cpp(each.name))
        unused = (each for each in (*headers, *templates) if not includes.is_included(each))
        return frozenset(each for each in unused if not self.is_library(each) and b"__global__" not in each.text)

    @cached_property
    def link_device_code(self) -> bool:
        """Whether a kernel may call into another unit."""
        texts = (*self._prose, *self.words.holding_phrase(b"-device-c"))
        words = words_with((b"dc", b"dlink", b"declare_device", b"elocatable", b"SEPARABLE"), self.words)
        return any(map(spells_a_device_link, texts)) or any(map(_LINKS_DEVICE_CODE.fullmatch, words))

    @cached_property
    def changing_the_language(self) -> list[Source]:
        scripts = (
            each for word in b"Xcicc funsigned fsigned fno fshort fpack mlong".split() for each in self.spelling(word)
        )
        return [each for each in (*scripts, *self._prose) if _CHANGES_THE_LANGUAGE.search(each.text)]

    @cached_property
    def assignments(self) -> dict[bytes, set[bytes]]:
        """The words after each `name=`, before which a build may put `-D`. In Python it must be a string."""
        found: dict[bytes, set[bytes]] = {}
        for script in (each for each in (*self._includes.texts, *self._prose) if b"__global__" not in each.text):
            if script.name.endswith(".py"):
                pairs = _QUOTED_ASSIGNMENT.findall(script.text)
            else:  # this pattern is slow
                pairs = _ASSIGNMENT.findall(b" ".join(words_with([b"="], script.text.splitlines())))
            for name, value in pairs:
                found.setdefault(name, set()).update(words_of(value))
        return found

    @cached_property
    def assigned_words(self) -> set[bytes]:
        return set().union(*self.assignments.values())

    def spelling(self, word: bytes) -> list[Source]:
        """The scripts, templates and unused headers that hold a word."""
        return self.words.holding(word)

    def lists_feature(self, name: str) -> bool:
        """Whether a script holds a chip's macro, or the start of any, and no C++ that would test it."""
        spellings = (name.encode("latin-1"), *self._unfinished_features) if "_FEAT_" in name else ()
        return any(b"#if" not in each.text for word in spellings for each in self.spelling(word))

    @cached_property
    def _unfinished_features(self) -> list[bytes]:
        return [each for each in self.words if each.startswith(b"__CUDA_ARCH_FEAT_") and not each.endswith(b"_ALL")]

    def may_change(self, name: bytes, source: Source) -> bool:
        """What a macro means in this file. A library's own configuration is taken as it stands."""
        return not self.is_library(source) and any(each is not source for each in self.spelling(name))

    def may_set(self, name: bytes, source: Source) -> bool:
        """With a flag, which no header gives."""
        return not self.is_library(source) and not all(map(self._includes.is_cpp, self.spelling(name)))

    @cached_property
    def all(self) -> list[Source]:
        includes = self._includes
        cpp = (each for each in includes.sources if includes.is_configured(each) or each in self.unused_headers)
        return [each for each in (*includes.texts, *cpp) if not self.is_library(each)]

    @cached_property
    def words(self) -> WordIndex:
        return WordIndex(self.all, lambda each: each.text.replace(b"-D", b" "))
