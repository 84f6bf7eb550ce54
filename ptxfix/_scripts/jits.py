"""The programs, in any language, that hand text to a compiler at run time. They may make any change to it."""

import os
import re
from collections.abc import Iterator
from functools import cached_property

from ptxfix._cuda.tree import Tree
from ptxfix._scripts.commands import BUILD_SYSTEM_FILE
from ptxfix._scripts.loaders import COMPILER_WORDS, COMPILES, READS, doing, edits_text
from ptxfix._scripts.paths import COMPUTED_NAME, file_names, leading_to, leading_with_their_folders
from ptxfix._scripts.texts import COMPUTED_INCLUDE, Texts
from ptxfix._source import Source
from ptxfix._workspace import FileKind

_NVCC = re.compile(rb"nvcc|NVCC|CUDACXX")
_PIECE_OF_CPP = re.compile(rb"""# *include *\\?["<]|["' ]-include\b|__global__|\btemplate +void\b""")
_ARGUMENTS = re.compile(rb"\bargv\b|\bparse_args\(")
_PIPES_TO_NVCC = re.compile(rb"""\|\s*nvcc |["']nvcc["'].*["']-["']""")


class Jits:
    def __init__(self, tree: Tree, texts: Texts) -> None:
        self._texts = texts
        self._tree = tree

    @cached_property
    def all(self) -> list[Source]:
        """Each may be given any template's name, and any arguments."""
        tree = self._tree
        holders = tree.code_and_scripts_with(COMPILER_WORDS)
        return [each for each in holders if not tree.workspace.dependency(each) and COMPILES.search(each.text)]

    def taking(self, source: Source) -> Iterator[Source]:
        """Those that name a file which leads to this one, read any that they are given, or work out a name nearby."""
        names = {each.path.name for each in self._tree.includes.above(source)}
        for program in self._with_their_users:
            text = self._texts.of(program)
            is_given_any = _ARGUMENTS.search(program.text) and READS.search(program.text)
            is_named = is_given_any or not names.isdisjoint(file_names(text))
            if is_named or (self._computes(program) and self._may_come_to(source, program)):
                yield program

    def driver_near(self, source: Source) -> Source | None:
        """A program that runs a compiler on text of its own making, and that may know the way to the file."""
        includes = self._tree.includes
        return next(iter(leading_with_their_folders(self._drivers, includes.texts, includes.above(source))), None)

    @cached_property
    def _drivers(self) -> list[Source]:
        tree, texts = self._tree, self._texts
        holders = tree.code_and_scripts_with((b"nvcc", b"NVCC", b"CUDACXX"))
        programs = filter(texts.is_a_program, holders)
        others = (each for each in programs if not BUILD_SYSTEM_FILE.search(each.path.name))
        own = (each for each in others if not tree.workspace.dependency(each) and _NVCC.search(texts.of(each)))
        return [*self.all, *(each for each in own if _makes_text(each, texts.of(each)))]

    def _computes(self, program: Source) -> bool:
        """Python that works out the name of a file to read is among `loaders`."""
        is_python = self._texts.kind(program) is FileKind.PYTHON
        signs = (COMPUTED_INCLUDE,) if is_python else (COMPUTED_INCLUDE, COMPUTED_NAME, _PIPES_TO_NVCC)
        return any(each.search(program.text) for each in signs)

    def _may_come_to(self, source: Source, program: Source) -> bool:
        """The JIT that it uses may know the folder."""
        used = (each for each in (*self.all, *self._piping) if os.fsencode(each.path.stem) in program.text)
        return bool(leading_to([program, *used], self._tree.includes.above(source)))

    @cached_property
    def _piping(self) -> list[Source]:
        return [each for each in self._tree.scripts.spelling(b"nvcc") if _PIPES_TO_NVCC.search(each.text)]

    @cached_property
    def _with_their_users(self) -> list[Source]:
        tree = self._tree
        includers = (each for jit in self.all for each in tree.includes.above(jit))
        programs = {*doing(tree, self.all, COMPILES), *includers, *doing(tree, self._piping, _PIPES_TO_NVCC)}
        return sorted(programs, key=lambda each: each.name)


def _makes_text(program: Source, strings: bytes) -> bool:
    return _PIECE_OF_CPP.search(strings) is not None or (bool(READS.search(program.text)) and edits_text(program))
