"""Strings, templates and generators, which may write a kernel that is not in sight."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import cache, cached_property, partial
from itertools import filterfalse
from typing import NamedTuple

from ptxfix._cuda.definition import Definition
from ptxfix._cuda.files import Region
from ptxfix._cuda.heads import UNSPELLED
from ptxfix._cuda.includes import is_header
from ptxfix._cuda.lexer import starting_word, without_escapes, words_of
from ptxfix._cuda.tree import Tree
from ptxfix._model import Step
from ptxfix._scripts.hidden_text import CALLS_CPP
from ptxfix._scripts.loaders import (
    COMPILER_WORDS,
    NAMES_A_COMPILER,
    READS,
    it_or_an_importer_does,
    loaders,
    opening_by_suffix,
    splices,
)
from ptxfix._scripts.paths import file_names, leading_to
from ptxfix._scripts.texts import AS_A_VALUE, Texts
from ptxfix._source import Source, Span
from ptxfix._workspace import FileKind

_CHANGES_OR_COMPILES = re.compile(rb"\.replace\(|re\.sub\(|%b" % NAMES_A_COMPILER.pattern)
OPENS = re.compile(rb"open|read|stream|Path\(")
_IS_DEVICE_CODE = re.compile(rb"__(?:global|device)__")


class Writer(NamedTuple):
    span: Span  # where it names the code, or includes it
    is_code: bool  # it calls or includes, and does not merely hold the name

    @property
    def gives_arguments(self) -> bool:
        """To a template."""
        return self.span.source.text.startswith(b"<", self.span.end)


class Writers:
    def __init__(self, tree: Tree, texts: Texts) -> None:
        self._tree = tree
        self._texts = texts
        self.naming = cache(self._naming)
        self.loaders = cache(partial(loaders, tree))
        self._by_suffix = cache(partial(opening_by_suffix, tree))
        self.holding_file_name = cache(self._with_file_name)

    def of(self, file: Source, definitions: Iterable[Definition]) -> list[Writer]:
        """Those that include the file, or name one of these definitions; one for each text."""
        found = [
            *self.including(file),
            *self.opening(file),
            *(each for name in _callable_names(definitions) for each in self.naming(name)),
        ]
        return list({each.span.source: each for each in sorted(found, key=lambda each: each.is_code)}.values())

    def including(self, header: Source) -> Iterator[Writer]:
        """Those that write an `#include` which leads to the file."""
        tree = self._tree
        above = tree.includes.above(header)
        for source in sorted(above, key=lambda each: each.name):
            for include in tree.includes.of(source) if not tree.is_library(source) else ():
                if not above.isdisjoint(include.targets) and self._is_written(source, include.offset):
                    yield Writer(Span(source, include.offset, include.offset + len("#include")), is_code=True)

    def opening(self, header: Source) -> Iterator[Writer]:
        """Those that may read the file, or one that includes it."""
        for source in sorted(self._tree.includes.above(header), key=lambda each: each.name):
            for span in self.holding_file_name(os.fsencode(source.path.name)):
                if is_header(source) or it_or_an_importer_does(self._tree, span.source, _CHANGES_OR_COMPILES):
                    yield Writer(span, is_code=False)
            yield from (Writer(each, is_code=False) for each in self._by_suffix(os.fsencode(source.path.suffix)))
        yield from (Writer(each, is_code=False) for each in self.loaders())

    def splicing(self, files: frozenset[Source]) -> Iterator[Source]:
        """The programs that read one of the files, change the text, and name a compiler."""
        for file in self._tree.own(files):
            for span in self.holding_file_name(os.fsencode(file.path.name)):
                is_read = not is_header(file) or OPENS.search(span.source.line(span.line))
                if is_read and NAMES_A_COMPILER.search(span.source.text) and splices(span.source):
                    yield span.source

    @cached_property
    def may_splice_any(self) -> bool:
        return any(splices(each.source) for each in self.loaders())

    def unseen_caller(self, writer: Writer, definitions: Iterable[Definition]) -> Step | None:
        """Text may offer the code under names of its own, and Python may hand it to a kernel that is no text."""
        source, names = writer.span.source, b"|".join(map(re.escape, _callable_names(definitions)))
        offer = rb"__device__|#\s*define\s+\w+(?:\(|(?:[^\n\"\\]|\\\n)*\b(?:%b)\b)" % names
        if writer.is_code and (found := re.search(offer, self._texts.of(source))):
            return Step(Span(source, *found.span()), "code that any other text may call")
        if self._texts.kind(source) is FileKind.PYTHON and self._python_calls_cpp:
            return Step(writer.span, "C++ that a kernel in Python may call")
        return None

    @cached_property
    def _python_calls_cpp(self) -> bool:
        holders = (each for word in CALLS_CPP for each in self._tree.scripts.spelling(word))
        return any(self._texts.kind(each) is FileKind.PYTHON for each in holders)

    def may_read_one_of(self, files: frozenset[Source]) -> bool:
        """Whether a script names one, or a program of the project's stands above one or spells the way to it."""
        tree = self._tree
        names = [os.fsencode(each.path.name) for each in tree.own(files)]
        scripts = (each for it in names for each in (*tree.scripts.words.holding_phrase(it), *self._texts.holding(it)))
        is_named = bool(self.loaders()) or not all(map(_runs_nothing, scripts))
        return is_named or bool(leading_to(self._programs, tree.own(files)))

    @cached_property
    def _programs(self) -> list[Source]:
        """Less settings, tests and examples."""
        programs = filter(self._texts.is_a_program, self._tree.includes.texts)
        return list(filterfalse(self._tree.workspace.is_a_sample, programs))

    @cached_property
    def joined_files(self) -> set[str]:
        """The names in each program that hands text which it has read to a compiler."""
        programs = {each for word in (*COMPILER_WORDS, b"nvcc") for each in self._texts.holding(word)}
        programs.update(each for word in COMPILER_WORDS for each in self._tree.words.holding(word))
        texts = (each.text for each in programs if READS.search(each.text) and NAMES_A_COMPILER.search(each.text))
        return {name for each in texts for name in file_names(each)}

    def working_with(self, writer: Source) -> list[Source]:
        """The texts that may fill its fields: those beside it that it names, and those that name it."""
        texts, name = self._texts, os.fsencode(writer.path.name)
        folder, words = writer.name.rpartition("/")[0], words_of(writer.text)
        beside = (each for each in texts.sources if each.name.rpartition("/")[0] == folder)
        named = (each for each in beside if os.fsencode(each.path.name).partition(b".")[0] in words)
        found = dict.fromkeys([*named, *self._tree.scripts.words.holding_phrase(name), *texts.holding(name)])
        fillers = (each for each in found if texts.may_write(each) or texts.kind(each) is FileKind.BUILD)
        return [each for each in fillers if each is not writer]

    def _with_file_name(self, name: bytes) -> list[Span]:
        """Where a program's string holds a file's name, as one does that reads it."""
        pattern, found = starting_word(name, not_after=rb"\w-") + rb"\b", []
        for source in self._texts.holding(name):
            quote = b'(?=")' * (self._texts.kind(source) is FileKind.OTHER)  # in a language whose strings are not known
            found += [Span(source, *each.span()) for each in re.finditer(pattern + quote, self._texts.of(source))]
        return found

    def _is_written(self, source: Source, offset: int) -> bool:
        """Whether an `#include` stands in text, and not in the file's own code."""
        if offset < 0 or not self._tree.includes.is_cpp(source):
            return offset >= 0
        line_start = source.text.rfind(b"\n", 0, offset) + 1
        may_be_in_a_string = b'"' in source.text[line_start:offset] or source.text.find(b'R"', 0, offset) >= 0
        return may_be_in_a_string and self._tree.file(source).region_at(offset) is Region.LITERAL

    def _naming(self, name: bytes) -> list[Writer]:
        """The text of device code also uses a class, or takes a function's address."""
        word = starting_word(name, not_after=rb"\w$")
        pattern, found = rb"%b(?:(\s*[(<]|[{%%$@])|[\"'])" % word, []
        for source in self._texts.holding(name):
            is_code = _IS_DEVICE_CODE.search(source.text) is not None
            if is_code or re.search(pattern, without_escapes(source.text)):
                text = without_escapes(self._texts.of(source))
                uses = [*re.finditer(pattern, text), *(re.finditer(word + AS_A_VALUE, text) if is_code else ())]
                if use := max(uses, key=_weight, default=None):
                    found.append(Writer(Span(source, use.start(), use.start() + len(name)), bool(use[1])))
        return found


def _callable_names(definitions: Iterable[Definition]) -> list[bytes]:
    device_code = (each for each in definitions if not each.is_only_a_kernel and not each.is_host_function)
    return sorted({name for each in device_code for name in each.names} - {UNSPELLED})


def _runs_nothing(script: Source) -> bool:
    """CMake runs a program only after this word."""
    return script.name.endswith(("CMakeLists.txt", ".cmake")) and b"COMMAND" not in script.text


def _weight(found: re.Match[bytes]) -> tuple[bool, bool]:
    return found[1] == b"<", bool(found[1])
