"""The flags in a project's build files, found by reading them and never by running them."""

import os
import re
from functools import cache, cached_property
from pathlib import Path

from ptxfix._build.files.cmake import CMakeReader
from ptxfix._build.files.make import MakeReader
from ptxfix._build.files.python import read_python
from ptxfix._build.files.script import UNKNOWN, Script, Statement
from ptxfix._build.flags import Flags, read_text
from ptxfix._errors import PtxfixError
from ptxfix._workspace.walk import TOOL_FOLDERS

_DEFINE = re.compile(r"(?:^|\s)#.*|(?<![\w-])-D([A-Za-z_]\w*)")
_CMAKE = "CMakeLists.txt"
_USUAL = ("GNUmakefile", "makefile", "Makefile", _CMAKE, "setup.py", "meson.build", "BUILD", "BUILD.bazel")
_PYTHON = re.compile(r".*\.(?:py|bzl|bazel)|BUILD")
_ANY = re.compile(
    r".*\.(?:mk|cmake|py|bzl|bazel|build|sh|bash|bat|ya?ml)|(?:GNU)?[Mm]akefile.*|CMakeLists\.txt|[Jj]ustfile"
)


class BuildFiles:
    def __init__(self, root: Path, files: list[Path]) -> None:
        self._root = root
        named = (path for path in files if path.name in _USUAL or _ANY.fullmatch(path.name))
        self._files = [path for path in named if TOOL_FOLDERS.isdisjoint(path.relative_to(root).parts)]
        self.text = cache(self._text)
        self.statements = cache(self._statements)

    def of(self, unit: Path) -> list[Path]:
        """Those that may build the unit: the usual ones above it, outermost first, then any other that seems to."""
        above = [path for path in self._files if unit.is_relative_to(path.parent)]
        usual = sorted((path for path in above if path.name in _USUAL), key=lambda path: len(path.parts))
        name = re.compile(rf"(?<![\w-]){re.escape(unit.name)}\b")
        naming = (path for path in self._with_macros if unit.name in self.text(path) and name.search(self.text(path)))
        beside = (
            path for path in above if path.suffix == ".mk" or (path.suffix == ".sh" and "nvcc" in self.text(path))
        )
        return list(dict.fromkeys([*usual, *beside, *(path for path in naming if self._may_mean(path, unit))]))

    @cached_property
    def _with_macros(self) -> list[Path]:
        return [path for path in self._files if re.search("-D|define_macros|(?i:_definitions)", self.text(path))]

    def _may_mean(self, file: Path, unit: Path) -> bool:
        """False if the file has a unit of that name beside it, and never names this one's folder."""
        return (
            not (file.parent / unit.name).exists() or unit.parent.name in self.text(file) or file.parent == unit.parent
        )

    def _statements(self, unit: Path) -> list[Statement]:
        try:
            return self._read(unit)
        except (ValueError, RecursionError, OSError):
            return [Statement(Flags(), unreadable=(UNKNOWN,))]

    def _read(self, unit: Path) -> list[Statement]:
        """Build files of one kind share their variables."""
        scripts = make, cmake, python = Script(), Script(), Script()
        make_reader, cmake_reader = MakeReader(make, self.text), CMakeReader(cmake, self.text, self._named)
        for file in self.of(unit):
            if file.name == _CMAKE or file.suffix == ".cmake":
                cmake_reader.read(file)
            elif _PYTHON.fullmatch(file.name):
                read_python(python, file, self.text(file))
            elif file.suffix != ".mk":
                make_reader.read(file)
        for file in self.of(unit):  # last, since one that a Makefile includes depends on that one's variables
            if file.suffix == ".mk":
                make_reader.read(file)
        statements = [statement for script in scripts for statement in script.statements()]
        # The readers know only the plain forms, so a macro that they passed over has values that we cannot tell.
        seen = {name for each in statements for name in (*each.flags.macros, *each.unreadable)}
        spelled = (name for file in self.of(unit) for name in _DEFINE.findall(self.text(file)))
        return [
            *statements,
            Statement(Flags(), unreadable=tuple(name for name in spelled if name and name not in seen)),
        ]

    def _named(self, name: str) -> list[Path]:
        return [path for path in self._files if path.name == name]

    def _text(self, path: Path) -> str:
        try:
            return read_text(path) if Path(os.path.realpath(path)).is_relative_to(self._root) else ""
        except (PtxfixError, ValueError):
            return ""
