"""What has been read of a tree, and what could not be."""

import os
from copy import copy
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ptxfix._git import listing
from ptxfix._limits import FILE_BYTES
from ptxfix._source import Source
from ptxfix._workspace.kinds import PATCH_SUFFIXES, FileKind, Hint, by_name
from ptxfix._workspace.reading import Code, Content, Diff, Reader, Unread, decoded, too_large

_PROSE = (".md", ".rst", ".adoc", ".dox", ".markdown", ".mdx", ".html", ".htm", ".tex", "README")
PATCHES_AND_PROSE = PATCH_SUFFIXES + _PROSE  # these hold no site, but a build or a person may act on them


class Submodule(NamedTuple):
    """One whose recorded commit is not on disk."""

    url: str
    is_stale: bool = False

    @property
    def state(self) -> str:
        return "is at another commit than the recorded one" if self.is_stale else "is not checked out"


class Inventory:
    """Paths are real ones. A name is a path as reports show it."""

    def __init__(self, root: Path) -> None:
        self.reader = Reader()
        self.by_path: dict[str, Source] = {}
        self.kinds: dict[Source, FileKind] = {}
        self.patches: dict[str, Source] = {}  # by path
        self.prose: list[Source] = []
        self.unread: dict[str, Unread] = {}  # by name
        self.passed_over: dict[str, str] = {}  # why, by name
        self.no_code: dict[str, list[str]] = {}  # the paths that were not read for their suffix, by file name
        self.data: list[str] = []  # the paths of the files that were taken for no code, and may hold some text
        self.links: dict[str, list[str]] = {}  # the other paths of a file or a folder
        self.built: set[str] = set()  # the paths that a script compiles as CUDA, whatever their suffixes
        self.left_out: dict[str, tuple[Path, str]] = {}  # by a sparse checkout: its top, and the blob
        self.missing_submodules: dict[str, Submodule] = {}  # by the folder's name
        self._prefix = os.path.join(root, "")  # noqa: PTH118
        self._folder = cache(Path)  # parsing each whole path would take a third of the time

    def copy(self) -> "Inventory":
        """One whose files can be replaced."""
        other = copy(self)
        other.by_path, other.kinds, other.unread = dict(self.by_path), dict(self.kinds), dict(self.unread)
        other.patches = dict(self.patches)
        return other

    def name(self, path: str) -> str:
        """Relative to the root, or absolute for a file outside it."""
        return path.removeprefix(self._prefix).replace(os.sep, "/")

    def has_tried(self, seen: str, real: str) -> bool:
        return real in self.by_path or self.name(seen) in self.unread

    def read(self, seen: str, real: str, hint: FileKind | Hint) -> None:
        name = self.name(seen)
        folder, _, file = real.rpartition(os.sep)
        self.keep(real, name, self.reader.read(self._folder(folder or os.sep) / file, name, hint))

    def read_aside(self, seen: str, real: str) -> None:
        found = Reader().read(Path(real), self.name(seen), FileKind.OTHER)
        if isinstance(found, Code):
            self.keep_aside(real, found.source)

    def read_left_out(self, paths: list[str], kind: FileKind | None = None) -> None:
        """These are all of one sparse checkout. Raises GitError."""
        blobs = listing.blobs(self.left_out[paths[0]][0], {self.left_out[each][1] for each in paths}) if paths else {}
        for path in paths:
            data, hint = blobs.get(self.left_out[path][1]), kind or by_name(Path(path).name)
            if data is None and (path.endswith(PATCH_SUFFIXES) or hint not in (Hint.RARELY_CODE, Hint.NO_CODE)):
                reason = "is outside the sparse checkout, and this partial clone has not fetched it"
                self.unread[self.name(path)] = Unread(reason)
            if data and hint is Hint.NO_CODE:
                self.keep_aside(path, Source(Path(path), self.name(path), data))
            self.add(path, data, hint)
            if data and path in self.by_path and (b"cp.async.bulk" in data or b"cp_async_bulk" in data):
                self.passed_over[self.name(path)] = "is outside the sparse checkout, so it was read only for callers"

    def add(self, path: str, data: bytes | None, hint: FileKind | Hint) -> None:
        """A file that is not on disk."""
        if data is not None:
            name = self.name(path)
            found = decoded(Source(Path(path), name, data), hint)
            self.keep(path, name, Unread(too_large(len(data))) if found and len(data) > FILE_BYTES else found)

    def replace(self, path: str, data: bytes | None) -> None:
        old = self.by_path.pop(path, None)
        self.unread.pop(self.name(path), None)
        self.add(path, data, self.kinds[old] if old else by_name(Path(path).name))

    def keep(self, real: str, name: str, found: Content) -> None:
        if isinstance(found, Code):
            self.by_path[real] = found.source
            self.kinds[found.source] = found.kind
        elif isinstance(found, Diff):
            self.patches[real] = found.source
        elif found:
            self.unread[name] = found

    def keep_aside(self, real: str, source: Source) -> None:
        if source.name.endswith(PATCH_SUFFIXES):
            self.patches[real] = source
        else:
            self.prose.append(source)
