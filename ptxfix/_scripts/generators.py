"""The programs that write C++ files of their own."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import cache, cached_property

from ptxfix._cuda.includes import is_header
from ptxfix._cuda.tree import Tree
from ptxfix._scripts import paths
from ptxfix._scripts.commands import BUILD_SYSTEM_FILE, CPP_FILE, Commands, lines_of
from ptxfix._scripts.hidden_text import DECODES
from ptxfix._scripts.texts import Texts
from ptxfix._source import Source
from ptxfix._workspace import FileKind, is_a_template_of_cpp

_CPP_WRITES = re.compile(rb'\bo?fstream\b(?!>)|"(?:[wa]|rb?\+)[b+]*"\s*\)')
_MAIN = re.compile(rb"int\s+main\b")
_GLOBS_UNITS = re.compile(rb"""glob\(.*[*?]\.cu\b|(?:listdir|iterdir|walk)\(.*["\']\.cu""")
_INTO_A_UNIT = re.compile(rb"""(?:\s>>?|\|\s*tee|OUTPUT_FILE) *\S+\.cu\b|(?m:^\S+\.cu *:.*(?:\n\t.*)+> *\$@)""")
_TEXT_OF_A_HEADER = re.compile(rb"#pragma once|#define [\w{%]|__device__|constexpr [\w: ]+ [\w{}%]+ *=")
_WITH_AN_OPTION = re.compile(rb"(?:.*`|[\s$]*)(?!nvcc)[\w./-]+ --?[a-zA-Z][^`]*$")


class Generators:
    def __init__(self, tree: Tree, commands: Commands) -> None:
        self._tree = tree
        self._commands = commands
        self._naming = cache(self._naming_one)

    def of_headers(self, headers: Sequence[Source]) -> list[Source]:
        """Those that may write one of these. A test or an example does so only where it leads."""
        is_a_sample = self._tree.workspace.is_a_sample
        programs = self.writing_headers if headers else ()
        return [each for each in programs if not is_a_sample(each) or paths.leading_to([each], headers)]

    @cached_property
    def writing_headers(self) -> list[Source]:
        """The programs that write a header's text, to a file whose name they are given or work out."""
        tree = self._tree
        holders = (
            each for word in (b"pragma", b"define", b"__device__", b"constexpr") for each in tree.scripts.spelling(word)
        )
        programs = (each for each in dict.fromkeys(holders) if tree.workspace.kind(each) is FileKind.PYTHON)
        unnamed = (
            each for each in programs if not CPP_FILE.search(each.text) or paths.COMPUTED_HEADER.search(each.text)
        )
        writing = (each for each in unnamed if _TEXT_OF_A_HEADER.search(each.text) and self._commands.writes(each))
        return [each for each in writing if not tree.workspace.dependency(each)]

    def naming_a_header(self, files: frozenset[Source], texts: Texts) -> Iterator[Source]:
        """The programs in any language that do, and the settings and commands that may tell one to.

        No compiler is given a header's name, so no sign of writing is needed.
        """
        headers = filter(is_header, self._tree.own(files))
        return (each for header in headers for each in self._naming(os.fsencode(header.path.name), texts))

    def _naming_one(self, name: bytes, texts: Texts) -> list[Source]:
        tree = self._tree
        holders = (*tree.scripts.words.holding_phrase(name), *texts.in_strings.holding_phrase(name))
        others = (each for each in holders if not BUILD_SYSTEM_FILE.search(each.path.name))  # `hands_on` judges those
        programs = (each for each in others if _may_open(each, name, texts))
        pages = (each for each in tree.workspace.prose if name in each.text and _gives_to_a_tool(each, name))
        return [*programs, *pages]

    @cached_property
    def _in_cpp(self) -> list[Source]:
        """The programs in plain C++ that write files, whose names they may compute."""
        holders = {each for word in (b"ofstream", b"fstream", b"fopen") for each in self._tree.words.holding(word)}
        programs = (each for each in self._tree.own(frozenset(holders)) if _MAIN.search(each.text))
        return [each for each in programs if _CPP_WRITES.search(each.text) and not each.name.endswith(".cu")]

    def run_by_a_build(self) -> Iterator[Source]:
        """The programs in plain C++ that write files, and that a script or a page names."""
        tree = self._tree
        for program in self._in_cpp:
            stem, name = os.fsencode(program.path.stem), os.fsencode(program.path.name)
            if tree.scripts.words.holding_phrase(stem) or any(name in each.text for each in tree.workspace.prose):
                yield program

    def of_units(self, files: frozenset[Source]) -> list[Source]:
        """The scripts that write a unit of their own, and may take these files into it."""
        return paths.leading_to(self._writing_units, self._tree.own(files))

    def redirecting_to_a_unit(self, header: Source) -> list[Source]:
        """A command may print anything, such as text from another commit, and a program may decode anything."""
        writers = self.of_units(frozenset([header]))
        return [it for it in writers if (_INTO_A_UNIT if it in self._with_commands else DECODES).search(it.text)]

    def may_join(self, files: frozenset[Source]) -> bool:
        """Whether a generator may make one unit of several."""
        return any(each in self._with_commands or _GLOBS_UNITS.search(each.text) for each in self.of_units(files))

    @cached_property
    def _with_commands(self) -> set[Source]:
        return {*self._commands.build_files, *self._tree.workspace.prose}

    @cached_property
    def _writing_units(self) -> list[Source]:
        tree, commands = self._tree, self._commands
        texts = (each for each in tree.scripts.spelling(b"cu") if not tree.includes.is_cpp(each))
        scripts = (each for each in texts if not each.name.endswith(".json"))
        pages = filter(commands.page_writes_a_unit, tree.workspace.prose)
        writers = (each for each in scripts if commands.names_a_missing_unit(each.text) and commands.writes(each))
        return [*writers, *pages]


def _may_open(source: Source, name: bytes, texts: Texts) -> bool:
    """C++ and settings have to quote the name."""
    is_a_script = texts.kind(source) in (FileKind.PYTHON, FileKind.OTHER) and not is_a_template_of_cpp(source.name)
    return is_a_script or re.search(rb"""["'/]%b\\?["']""" % re.escape(name), texts.of(source)) is not None


def _gives_to_a_tool(page: Source, name: bytes) -> bool:
    return any(_WITH_AN_OPTION.match(line.partition(name)[0]) for line in lines_of(page) if name in line)
