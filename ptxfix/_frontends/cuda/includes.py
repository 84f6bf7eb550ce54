"""Which files can meet in one translation unit."""

import os
import re
from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from ptxfix._frontends.cuda.reachable import reachable
from ptxfix._source import Source
from ptxfix._workspace import FileKind, Workspace

_INCLUDE = re.compile(rb'#[ \t]*include(?:_next)?[ \t]*(?:/\*.*?\*/[ \t]*)?(?:"([^"\n]+)"|<([^>\n]+)>|(\w[^\n]*))')
_IS_COMPUTED = re.compile(rb"\w+\s*(?:\(|/[/*]|$)")
_PATH_OR_WORD = re.compile(rb"\w[\w./-]*")
_KEPT_SETS = 128  # each can hold thousands of files
_FILE_MACRO = re.compile(rb'#[ \t]*define[ \t]+(\w+)[ \t]+["<]([^">\n]+)')


class Include(NamedTuple):
    includer: Source
    offset: int
    targets: tuple[Source, ...]  # several where the build's flags decide


class Includes:
    def __init__(self, workspace: Workspace, include_dirs: Sequence[Path]) -> None:
        self._workspace = workspace
        self._include_dirs = [str(each) for each in include_dirs]
        self._by_path = {str(source.path): source for source in workspace.sources}
        self._by_name: dict[str, list[Source]] = {}
        for source in workspace.sources:
            self._by_name.setdefault(source.name.rpartition("/")[2], []).append(source)
        self._searched: dict[str, tuple[Source, ...]] = {}
        self._of: dict[Source, list[Include]] = {}
        self._present: dict[tuple[str, str], bool] = {}
        self._is_on_disk = workspace.root != Path()
        self._targets: dict[Source, set[Source]] = {}
        self.above = lru_cache(_KEPT_SETS)(self._above)
        self.near = lru_cache(_KEPT_SETS)(self._near)

    @cached_property
    def sources(self) -> list[Source]:
        """Every file that is C++ by its name, or by being included."""
        workspace = self._workspace
        named = [source for source in workspace.sources if workspace.kind(source) is FileKind.CUDA]
        return sorted(reachable(named, self._included_by), key=lambda source: source.name)

    @cached_property
    def _templates(self) -> set[Source]:
        """Files in other languages that write translation units, and so bring headers together."""
        return {each for each in set(self._workspace.sources).difference(self.sources) if b"#include" in each.text}

    @cached_property
    def _includers(self) -> dict[Source, list[Include]]:
        includers: dict[Source, list[Include]] = {}
        for source in (*self.sources, *self._templates):
            for include in self.of(source):
                for target in include.targets:
                    includers.setdefault(target, []).append(include)
        return includers

    def of(self, source: Source) -> list[Include]:
        if source not in self._of:
            folder = os.path.dirname(source.path)  # noqa: PTH120
            self._of[source] = [
                Include(
                    source,
                    found.start(),
                    self._computed(found[3], folder)
                    if found[3]
                    else self._resolve(os.fsdecode(found[1] or found[2]), folder if found[1] else None),
                )
                for found in _INCLUDE.finditer(source.text)
            ]
        return self._of[source]

    def into(self, source: Source) -> Sequence[Include]:
        return [each for each in self._includers.get(source, ()) if each.includer not in self._templates]

    def _above(self, source: Source) -> set[Source]:
        """The file and all that include it."""
        return reachable([source], lambda each: self._parents.get(each, set()))

    @cached_property
    def _parents(self) -> dict[Source, set[Source]]:
        return {source: {each.includer for each in includes} for source, includes in self._includers.items()}

    def _near(self, source: Source) -> frozenset[Source]:
        """All that any translation unit with this file holds."""
        return frozenset(reachable(self.above(source), self._included_by) - self._templates)

    def _included_by(self, source: Source) -> set[Source]:
        if source not in self._targets:
            self._targets[source] = {target for include in self.of(source) for target in include.targets}
        return self._targets[source]

    def _computed(self, text: bytes, folder: str) -> tuple[Source, ...]:
        """The files that `#include MACRO` or `#include QUOTED(name.h)` may name."""
        words = _PATH_OR_WORD.findall(text) if _IS_COMPUTED.match(text) else ()
        names = (name for word in words for name in ((word,) if b"." in word else self._file_macros.get(word, ())))
        return tuple(target for name in names for target in self._resolve(os.fsdecode(name), folder))

    @cached_property
    def _file_macros(self) -> dict[bytes, set[bytes]]:
        found: dict[bytes, set[bytes]] = {}
        for source in self._workspace.sources:
            for macro, name in _FILE_MACRO.findall(source.text):
                found.setdefault(macro, set()).add(name)
        return found

    def _resolve(self, name: str, folder: str | None) -> tuple[Source, ...]:
        name = name.replace("\\", "/")
        if folder is not None and (sibling := self._at(folder, name)):
            return (sibling,)
        if name not in self._searched:
            found = next(filter(None, (self._at(each, name) for each in self._include_dirs)), None)
            tail = "/" + os.path.normpath(name).lstrip("./")
            anywhere = (
                each for each in self._by_name.get(tail.rpartition("/")[2], ()) if f"/{each.name}".endswith(tail)
            )
            self._searched[name] = (found,) if found else tuple(anywhere)
        return self._searched[name]

    def _at(self, folder: str, name: str) -> Source | None:
        path = name if name.startswith("/") else f"{folder}/{name}" if folder else name
        if known := self._by_path.get(os.path.normpath(path) if "./" in path or "//" in path else path):
            return known
        is_on_disk = self._is_on_disk and self._has_entry(folder, name.partition("/")[0])
        return self._workspace.load(Path(path)) if is_on_disk and _may_exist(path) else None

    def _has_entry(self, folder: str, first: str) -> bool:
        if (folder, first) not in self._present:
            self._present[folder, first] = _may_exist(f"{folder}/{first}")
        return self._present[folder, first]


def _may_exist(path: str) -> bool:
    return "\0" not in path and os.access(path, os.F_OK)
