"""The include graph: which files can meet in one translation unit. Every `#if` arm counts."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from ptxfix._closure import closure
from ptxfix._cuda.lexer import BLANKS, SPLICE, SPLICES, respelled
from ptxfix._library import library_of
from ptxfix._source import Source
from ptxfix._workspace import TEMPLATE_SUFFIXES, UNIT_SUFFIXES, FileKind, Workspace

HOLE_HEADER = "ptxfix_hole.h"  # stands for the parts of a string that only a run fills
# A generator writes its includes in strings, where a quote may be escaped.
_INCLUDE = re.compile(
    rb"#%b(?:include(?:_next)?|import)%b" % (BLANKS, BLANKS)
    + rb'(?:\\?"((?:%b|[^"\n])+?)\\?"|<((?:%b|[^>\n])+)>|\b(\w[^\n]*))' % (SPLICE, SPLICE)
)
_IS_COMPUTED = re.compile(rb'\w+(?:\s+[A-Z_\d]+)*\s*(?:[("<]|/[/*]|$)')
_PATH_OR_WORD = re.compile(rb"\w[\w./-]*")
_FILE_MACRO = re.compile(rb'#%bdefine\b%b(\w+)%b["<]([^">\n]+)' % (BLANKS, BLANKS, BLANKS))
_CONFIGURED = (".in", ".cmake", *TEMPLATE_SUFFIXES)
_KEPT_FILES = 2**19  # in the sets of one cache, each of which can hold the whole tree
_KEPT_SETS = 48  # at the least


class Include(NamedTuple):
    offset: int
    name: str
    targets: tuple[Source, ...]  # several where the build's flags decide, and none for a header that is not here
    is_computed: bool = False  # by a macro


def is_header(source: Source) -> bool:
    return not source.name.lower().endswith(UNIT_SUFFIXES)


class Includes:
    def __init__(self, workspace: Workspace, forced: Sequence[str] = ()) -> None:
        """`forced` are the headers that the build may put before any unit, with `-include`."""
        self._workspace = workspace
        self._include_dirs = [str(each) for each in workspace.include_dirs]
        self._forced = forced
        self._by_path = {str(source.path): source for source in workspace.sources}
        self._by_name: dict[str, list[Source]] = {}
        for source in workspace.sources:
            for name in {path.rpartition("/")[2] for path in self._names_of(source)}:
                self._by_name.setdefault(name, []).append(source)
        self._searched: dict[str, tuple[Source, ...]] = {}
        self._of: dict[Source, list[Include]] = {}
        self._exists = cache(_exists)
        self._look_up = cache(self._name_and_targets)
        self._included_by = cache(self._targets_of)
        bounded = lru_cache(max(_KEPT_FILES // (len(workspace.sources) + 1), _KEPT_SETS))
        self.above = bounded(self._above)
        self.below = bounded(self._below)
        self.near = bounded(self._near)
        self.roots = bounded(self._roots)

    @cached_property
    def sources(self) -> list[Source]:
        """Every file that is C++ by its name, or by being included."""
        workspace = self._workspace
        named = [source for source in workspace.sources if workspace.kind(source) is FileKind.CUDA]
        return sorted(closure(named, self._included_by), key=lambda source: source.name)

    @cached_property
    def texts(self) -> list[Source]:
        """The files in other languages. Any of them may write a translation unit."""
        return [source for source in self._workspace.sources if not self.is_cpp(source)]

    def is_cpp(self, source: Source) -> bool:
        return source in self._in_cpp

    @cached_property
    def _in_cpp(self) -> set[Source]:
        return set(self.sources)

    def of(self, source: Source) -> list[Include]:
        if source not in self._of:
            folder = os.path.dirname(source.path)  # noqa: PTH120
            folders = (folder, *(each.rpartition("/")[0] for each in self._workspace.links.get(str(source.path), ())))
            forced = () if is_header(source) else self._forced
            found = self._of[source] = [Include(-1, *self._look_up(os.fsencode(name), (folder,))) for name in forced]
            text, is_cpp = respelled(source.text), self._workspace.kind(source) is FileKind.CUDA
            for each in _INCLUDE.finditer(text):
                before = text[text.rfind(b"\n", 0, each.start()) + 1 : each.start()].strip() if is_cpp else None
                if before in (b"//", b"///"):
                    continue
                if not each[3]:
                    is_near = each[1] and b"include_next" not in each[0]
                    name, targets = (
                        self._look_up(each[1], folders) if is_near else self._look_up(each[1] or each[2], (None,))
                    )
                    found.append(Include(each.start(), name, targets))
                elif _IS_COMPUTED.match(each[3]) or before == b"":  # then it is no sentence in a comment
                    found.append(Include(each.start(), os.fsdecode(each[3]), self._computed(each[3], folder), True))
        return self._of[source]

    def named(self, name: str) -> Sequence[Source]:
        return self._by_name.get(name, ())

    def is_open(self, include: Include) -> bool:
        """Whether it finds no header, or only what an earlier build left."""
        return self._workspace.outputs.issuperset(include.targets)

    def is_included(self, source: Source) -> bool:
        """By C++, and not only by a string or a flag."""
        includes = (each for includer in filter(self.is_cpp, self._includers[source]) for each in self.of(includer))
        return any(each.offset >= 0 and source in each.targets for each in includes)

    def leading_to(self, source: Source) -> Iterator[tuple[Source, Include]]:
        """The includes that name a file, each with the file that holds it."""
        includers = sorted(self._includers[source], key=lambda each: each.name)
        return ((each, include) for each in includers for include in self.of(each) if source in include.targets)

    def is_configured(self, source: Source) -> bool:
        """Whether the build fills it in, or writes it anew from a template."""
        return source.name.endswith(_CONFIGURED) or bool(self._templates_of(source.name))

    def units(self, source: Source) -> list[Source]:
        """The translation units that may hold a file."""
        return sorted((each for each in self.above(source) if not is_header(each)), key=lambda each: each.name)

    def _near(self, source: Source) -> frozenset[Source]:
        """All that any translation unit with this file holds."""
        return self.below(self.roots(source))

    def _above(self, source: Source) -> set[Source]:
        """The file and all that include it."""
        return closure([source], self._includers.__getitem__)

    def _below(self, sources: frozenset[Source]) -> frozenset[Source]:
        """The files, if they are C++, and all that they include."""
        return frozenset(closure(sources, self._included_by) & self._in_cpp)

    def _roots(self, source: Source) -> frozenset[Source]:
        """Where a compiler may start, to come to this file: at a unit, or at any file that nothing includes."""
        return frozenset(self.above(source) - self._included_headers)

    @cached_property
    def _included_headers(self) -> set[Source]:
        """Less those that are also compiled by themselves, and those that only a cycle of includes leads to."""
        includers = self._includers
        included = {each for each in includers if includers[each] and is_header(each)} - self._workspace.units
        return included & closure(set[Source]().union(*includers.values()) - included, self._included_by)

    @cached_property
    def _includers(self) -> dict[Source, set[Source]]:
        includers = defaultdict[Source, set[Source]](set)
        for source in (*self.sources, *(each for each in self.texts if b"include" in each.text)):
            for target in self._included_by(source):
                includers[target].add(source)
        return includers

    def _targets_of(self, source: Source) -> set[Source]:
        includes = self.of(source)
        stand_ins = (self._stand_ins(each) for each in includes if each.is_computed or self.is_open(each))
        return {target for each in includes for target in each.targets}.union(*stand_ins) - {source}

    def _stand_ins(self, include: Include) -> Iterable[Source]:
        """A build may give a folder another name, or a macro the name of another header."""
        if self.is_open(include):
            return () if library_of().is_known(include.name) else self._by_name.get(include.name.rpartition("/")[2], ())
        folders = {each.name.rpartition("/")[0] for each in include.targets}
        return [header for folder in folders for header in self._headers_by_folder.get(folder, ())]

    @cached_property
    def _headers_by_folder(self) -> dict[str, list[Source]]:
        found: dict[str, list[Source]] = {}
        for source in self._workspace.sources:
            if self._workspace.kind(source) is FileKind.CUDA and is_header(source):
                found.setdefault(source.name.rpartition("/")[0], []).append(source)
        return found

    def _computed(self, text: bytes, folder: str) -> tuple[Source, ...]:
        """The files that `#include MACRO` or `#include QUOTED(name.h)` may name."""
        words = _PATH_OR_WORD.findall(text)
        names = (name for word in words for name in ((word,) if b"." in word else self._file_macros.get(word, ())))
        return tuple(target for name in names for target in self._resolve(os.fsdecode(name), folder))

    @cached_property
    def _file_macros(self) -> dict[bytes, set[bytes]]:
        found: dict[bytes, set[bytes]] = {}
        for source in self._workspace.sources:
            for macro, name in _FILE_MACRO.findall(respelled(source.text)):
                found.setdefault(macro, set()).add(name)
        return found

    def _name_and_targets(self, spelled: bytes, folders: tuple[str | None, ...]) -> tuple[str, tuple[Source, ...]]:
        name = os.fsdecode(SPLICES.sub(b"", spelled))
        return name, tuple(dict.fromkeys(target for each in folders for target in self._resolve(name, each)))

    def _resolve(self, name: str, folder: str | None) -> tuple[Source, ...]:
        name = name.replace("\\", "/")
        if folder is not None and (sibling := self._at(folder, name)):
            return (sibling,)
        if name not in self._searched:
            found = next(filter(None, (self._at(each, name) for each in self._include_dirs)), None)
            tail = "/" + os.path.normpath(name).replace(os.sep, "/").lstrip("./")
            namesakes = self._by_name.get(tail.rpartition("/")[2], ())
            anywhere = (each for each in namesakes if any(path.endswith(tail) for path in self._names_of(each)))
            targets = tuple(dict.fromkeys(filter(None, (found, *anywhere))))
            self._searched[name] = targets or self._templates_of(name) or self._workspace.load_ending_in(tail)
        return self._searched[name]

    def _names_of(self, source: Source) -> list[str]:
        return [f"/{source.name}", *self._workspace.links.get(str(source.path), ())]

    def _templates_of(self, name: str) -> tuple[Source, ...]:
        """What the build may write a missing header from."""
        return self._templates.get(name.rpartition("/")[2], ())

    @cached_property
    def _templates(self) -> dict[str, tuple[Source, ...]]:
        files = {name.rpartition(".")[0] for name in self._by_name if name.endswith(_CONFIGURED)}
        return {file: tuple(each for suffix in _CONFIGURED for each in self.named(file + suffix)) for file in files}

    def _at(self, folder: str, name: str) -> Source | None:
        path = name if name.startswith("/") else f"{folder}/{name}" if folder else name
        if known := self._by_path.get(path):
            return known
        if self._workspace.root == Path():
            return self._workspace.load(Path(path))
        may_exist = self._exists(f"{folder}/{name.partition('/')[0]}") and self._exists(path)
        return self._workspace.load(Path(path)) if may_exist else None


def _exists(path: str) -> bool:
    return "\0" not in path and os.access(path, os.F_OK)
