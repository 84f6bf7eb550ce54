"""The tree's headers that only stand in for those which a real build finds elsewhere."""

import os
import re
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path

from ptxfix._cuda.includes import Include, Includes
from ptxfix._library import Library
from ptxfix._source import Source
from ptxfix._workspace import Workspace

_DOUBLE = "(?:unit)?tests?|testing|stubs?|mocks?|fakes?|dummy|compat|fallbacks?|shims?|polyfills?"
_DOUBLES = re.compile(rf"(?i)(?:\w+[_-])?(?:{_DOUBLE})(?:[_-]\w+)?")
_USUAL = ("", "include", "src")
_SEARCHED = re.compile(rb"""-(?:I(?<![\w-]-I)|isystem)["', =]*([\w$~./(){}-]+)""")
_ABOVE = re.compile(rb"\.\./[\w./-]+")
_VARIABLE = re.compile(rb"\$[({]?(\w+)[)}]?")
_INSIDE = re.compile(rb"(?:\./)?\w[\w.-]*/[\w./-]+")
_OUTSIDE = re.compile(rb"(?:/|~/|\$[({]?HOME\b|\.\./)[^$]*")
_OF_THE_SYSTEM = re.compile(r"(?i)^/usr(/local)?/include\b|(cuda|nvidia|hpc_sdk|python|conda|torch|mpi)[\d.-]*(?:/|$)")


class StandIns:
    def __init__(self, workspace: Workspace, includes: Includes, library: Library) -> None:
        self._workspace = workspace
        self._includes = includes
        self._library = library
        self._given = [each.resolve() for each in workspace.include_dirs]
        self._is_searched = cache(self._may_be_searched)

    def are_all(self, includer: Source, include: Include) -> bool:
        """True also if the include finds no header."""
        return all(
            self._is_a_double(each, includer, include.name)
            or self._is_shadowed(each, includer, include)
            or self._may_be_stale(each, includer, include.name)
            for each in include.targets
        )

    def _is_a_double(self, header: Source, includer: Source, spelled: str) -> bool:
        """Whether it lies in a folder that a real build may leave off its path."""
        folders = set(header.name.removesuffix(spelled.lstrip("./")).split("/")) - set(includer.name.split("/"))
        is_named = header.path in self._found_first(includer, spelled) or all(map(self._is_searched, folders))
        is_off_the_path = not is_named or any(map(_DOUBLES.fullmatch, folders))
        return is_off_the_path and header.path.is_relative_to(self._workspace.project)

    def _may_be_stale(self, header: Source, includer: Source, spelled: str) -> bool:
        """Device code that was fetched, installed or bundled. The next build may bring another version."""
        is_ignored = self._workspace.is_ignored
        is_fetched = (
            is_ignored(header)
            and all(map(is_ignored, self._includes.named(header.path.name)))
            and not is_ignored(includer)
        )
        dependency = self._workspace.dependency
        may_change = is_fetched or (dependency(header) not in (None, dependency(includer)) and self._lacks_a_folder)
        return may_change and b"__device__" in header.text and header.path not in self._found_first(includer, spelled)

    @cached_property
    def _lacks_a_folder(self) -> bool:
        """One that a script searches by a plain path, and that a build may still fetch."""
        places = (
            (script.path.parent / folder, self._workspace.root / folder)
            for script in self._searching
            for folder in map(os.fsdecode, filter(_INSIDE.fullmatch, _SEARCHED.findall(script.text)))
            if not self._is_known(folder)
        )
        return not all(any(map(os.path.isdir, each)) for each in places)

    def _may_be_searched(self, folder: str) -> bool:
        """Where there is a build, it has to spell the folder."""
        name, texts = os.fsencode(folder), (*self._includes.texts, *self._workspace.prose)
        return folder in _USUAL or not self._includes.texts or any(name in each.text for each in texts)

    def _is_shadowed(self, header: Source, includer: Source, include: Include) -> bool:
        """Whether a script searches a folder outside the tree that has a header of this name, or is not there."""
        if not self._outside or include.offset < 0:
            return False
        return header.path not in self._found_first(includer, include.name) and any(
            not os.path.isdir(each) or os.path.exists(each / include.name)  # noqa: PTH110, PTH112 - these never raise
            for each in self._outside
        )

    def _found_first(self, includer: Source, spelled: str) -> list[Path]:
        return [Path(os.path.normpath(each / spelled)) for each in (includer.path.parent, *self._given)]

    @cached_property
    def _searching(self) -> list[Source]:
        scripts = (each for each in self._includes.texts if any(it in each.text for it in (b"-I", b"-isystem", b"../")))
        return [each for each in scripts if not self._workspace.dependency(each)]

    @cached_property
    def _outside(self) -> set[Path]:
        return {
            Path(os.path.normpath(script.path.parent / folder))
            for script in self._searching
            for folder in map(os.fsdecode, filter(_OUTSIDE.fullmatch, _searched_by(script)))
            if not self._is_known(folder) and not self._is_read(folder, script)
        }

    def _is_known(self, folder: str) -> bool:
        return bool(_OF_THE_SYSTEM.search(folder)) or any(map(self._library.is_known_dependency, folder.split("/")))

    def _is_read(self, folder: str, script: Source) -> bool:
        """A script may be run from any depth of the tree."""
        root, beside = self._workspace.root, Path(os.path.normpath(script.path.parent / folder))
        top = root / folder.lstrip("./") if folder.startswith("..") else beside
        is_inside = folder.startswith("..") and beside.is_relative_to(root) and ".." not in beside.parts
        return is_inside or beside in self._given or any(top in each.path.parents for each in self._includes.sources)


def _searched_by(script: Source) -> Iterator[bytes]:
    """The folders above it that it spells, and those after `-I`, with each value of a variable at their start."""
    text = script.text
    yield from (each for each in set(_ABOVE.findall(text)) if os.path.isdir(script.path.parent / os.fsdecode(each)))  # noqa: PTH112
    for folder in _SEARCHED.findall(text):
        yield folder
        if variable := _VARIABLE.match(folder):
            values = re.findall(rb"""\b%b\s*[?:]?=\s*["']?([^\s"']+)""" % variable[1], text)
            yield from (each + folder[variable.end() :] for each in values)
