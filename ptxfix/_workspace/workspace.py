"""Every file that could hold a copy or a caller."""

import os
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

from ptxfix._errors import PtxfixError
from ptxfix._git import listing
from ptxfix._git.location import git_dir, submodules
from ptxfix._git.process import GitError
from ptxfix._limits import FILE_BYTES
from ptxfix._model import Options, Skipped
from ptxfix._source import Source
from ptxfix._workspace.build_inputs import backups, binaries, built_as_cuda, named_by, units_named
from ptxfix._workspace.kinds import DIFF, FileKind, Hint, by_content, by_name
from ptxfix._workspace.origins import Origin
from ptxfix._workspace.reading import Code, Reader, Unread, decoded, starts_as, too_large
from ptxfix._workspace.scope import Scope
from ptxfix._workspace.selection import Selection
from ptxfix._workspace.walk import Walk

_PATCHES = (".patch", ".diff")
_PROSE = (".md", ".rst", ".adoc", ".dox", ".markdown", ".mdx", ".html", ".htm", ".tex", "README")
_ASIDE = _PATCHES + _PROSE


def has_a_fix(source: Source) -> bool:
    """One that ptxfix made, by the comment that each carries."""
    return b"// On sm_12x, " in source.text


class Workspace:
    """The whole repository and the include directories are read, since a caller anywhere can break a proof.

    Paths, ignore rules and settings decide only what is reported and edited.
    """

    def __init__(self, root: Path, selection: Selection | None) -> None:
        self.root = root
        self.project = root  # whose build compiles it
        self.sources: tuple[Source, ...] = ()
        self.patches: list[Source] = []  # they hold no site, but a build may apply them
        self.instructions: list[Source] = []  # prose, which may tell people how to build, or show them a kernel
        self.links: dict[str, list[str]] = {}  # the other paths of a file or a folder, by its real one
        self._built: set[str] = set()  # the real paths that a script compiles as CUDA, whatever their names
        self._prefix = os.path.join(root, "")  # noqa: PTH118
        self._selection = selection  # None in memory
        self._reader = Reader()
        self._folder = cache(Path)  # parsing each whole path would take a third of the time
        self._by_path: dict[str, Source] = {}
        self._kinds: dict[Source, FileKind] = {}
        self._unread: dict[str, Unread] = {}
        self._passed_over: dict[str, str] = {}
        self._left_out: dict[str, tuple[Path, str]] = {}  # by a sparse checkout: its top, and the blob
        self._overlay: dict[str, bytes | None] = {}
        self._mentions: dict[bytes, tuple[Skipped, ...]] = {}
        self._bulk: dict[Source, bool] = {}
        self.missing_submodules: dict[str, str] = {}  # the URL of each that is not checked out, by its folder's name
        self._exemptions: dict[Source, Origin | None] = {}

    @classmethod
    def open(cls, options: Options) -> "Workspace":
        scope = Scope.of(options.paths)
        workspace = cls(scope.root, Selection(scope, options))
        workspace.project = scope.project(options.include_dirs)
        workspace._read_all(scope, [each.resolve() for each in options.include_dirs])
        workspace._list_sources()
        return workspace

    @classmethod
    def of(cls, sources: Iterable[Source]) -> "Workspace":
        """A workspace in memory. All of it is reported and editable, and nothing is read from disk."""
        workspace = cls(Path(), None)
        for source in sources:
            if source.name.endswith(_ASIDE):
                workspace._keep_aside(source)
            elif (hint := by_name(source.path.name)) is not Hint.NO_CODE:
                kind = by_content(hint, source.text) or FileKind.OTHER
                workspace._keep(os.path.normpath(source.path), source.name, Code(source, kind))
        workspace._list_sources()
        return workspace

    def overlaid(self, files: Mapping[str, bytes | None]) -> "Workspace":
        """The same tree with these files, by name, replaced, added or (for None) removed. Nothing is written."""
        other = Workspace(self.root, self._selection)
        other.project, other.patches, other.instructions = self.project, self.patches, self.instructions
        other.links, other._built = self.links, self._built
        other._by_path, other._kinds, other._unread = dict(self._by_path), dict(self._kinds), dict(self._unread)
        other._passed_over, other._left_out = self._passed_over, self._left_out
        other.missing_submodules = self.missing_submodules
        other._overlay = self._overlay | {os.path.normpath(self.root / name): data for name, data in files.items()}
        for path, data in other._overlay.items():
            old = other._by_path.pop(path, None)
            other._unread.pop(other._name(path), None)
            other._add(path, data, self._kinds[old] if old else by_name(Path(path).name))
        other._list_sources()
        return other

    @property
    def is_on_disk(self) -> bool:
        return self._selection is not None

    @property
    def units(self) -> set[Source]:
        """The files that are compiled as CUDA, by a link's name or by a flag."""
        return {self._by_path[each] for each in self._built & self._by_path.keys()}

    @property
    def is_large(self) -> bool:
        return self._reader.is_full

    @property
    def overlay(self) -> dict[Path, bytes | None]:
        """The files that are not as they are on disk."""
        if not self.is_on_disk:
            return {source.path: source.text for source in self.sources}
        return {Path(path): data for path, data in self._overlay.items()}

    def says_bulk(self, source: Source) -> bool:
        """Every front end starts with this test, so each file is searched once."""
        if source not in self._bulk:
            self._bulk[source] = b"bulk" in source.text
        return self._bulk[source]

    def kind(self, source: Source) -> FileKind:
        return self._kinds.get(source, FileKind.OTHER)

    def load(self, path: Path) -> Source | None:
        """The file that an `#include` names, whatever its name and place. One that cannot be read joins `unread`."""
        if self._selection is None:
            return self._by_path.get(os.path.normpath(path))
        if known := self._by_path.get(str(path)):
            return known
        if "\0" in str(path):
            return None
        real = os.path.realpath(path)
        if real not in self._by_path and self._name(real) not in self._unread:
            if real in self._overlay:
                self._add(real, self._overlay[real], FileKind.CUDA)
            elif real in self._left_out:
                self._read_left_out([real], FileKind.CUDA)
            elif os.path.isfile(real):  # noqa: PTH113 - Path.is_file raises on a name that is too long
                self._read(real, real, FileKind.CUDA)
        return self._by_path.get(real)

    @property
    def skipped(self) -> tuple[Skipped, ...]:
        return tuple(sorted([*self.unread, *(Skipped(*each) for each in self._passed_over.items())]))

    @property
    def unread(self) -> tuple[Skipped, ...]:
        """The skipped files that might hold a caller."""
        return tuple(Skipped(name, unread.reason) for name, unread in sorted(self._unread.items()))

    def unread_mentioning(self, name: bytes) -> tuple[Skipped, ...]:
        """The unread files that hold this name, or that cannot be searched for it."""
        if name not in self._mentions:
            self._mentions[name] = tuple(each for each in self.unread if self._unread[each.path].may_mention(name))
        return self._mentions[name]

    def is_selected(self, source: Source) -> bool:
        """Whether the file's sites are reported."""
        if self._selection is None:
            return True
        return str(source.path) not in self._left_out and self._selection.includes(source)

    def is_watched(self, source: Source) -> bool:
        """Whether its sites are reported, or it is a dependency in which a fix of ours may stand."""
        return self.is_selected(source) or (has_a_fix(source) and bool(self.dependency(source)))

    def holds(self, source: Source) -> bool:
        return source in self._kinds

    def exemption(self, source: Source) -> Origin | None:
        """Why the file is not ours to edit, and where it likely comes from."""
        if source not in self._exemptions:
            self._exemptions[source] = self._selection.exemption(source) if self._selection else None
        return self._exemptions[source]

    def dependency(self, source: Source) -> Path | None:
        """The top of the submodule, vendored library or include directory that holds a file, if one does."""
        return self._selection.dependency(source) if self._selection else None

    def _read_all(self, scope: Scope, include_dirs: list[Path]) -> None:
        for folder in include_dirs:
            if not folder.is_dir():
                raise PtxfixError(f"the include directory {folder} does not exist")
        asked_folders = [path for path in scope.paths if path.is_dir() and not path.is_symlink()]
        walk = Walk([*scope.trees, *asked_folders, *scope.superprojects(include_dirs), *include_dirs])
        for seen, real in (*walk.files, *walk.tracked_files_left_out()):
            hint = by_name(seen.rpartition(os.sep)[2])
            if seen != real:
                self.links.setdefault(real, []).append(seen.replace(os.sep, "/"))
            if hint is not Hint.NO_CODE and real not in self._by_path:
                self._read(seen, real, hint)
                if hint in (Hint.BARE, Hint.RARELY_CODE, Hint.UNKNOWN) and real not in self._by_path:
                    self._keep_a_diff(seen, real)
            elif seen.endswith(_ASIDE):
                found = Reader().read(Path(real), self._name(seen), FileKind.OTHER)
                if isinstance(found, Code):
                    self._keep_aside(found.source)
        for seen, real in walk.linked_folders:
            self.links.setdefault(real, []).append(seen.replace(os.sep, "/"))
        self._read_what_scripts_build(walk)
        for path in scope.paths:
            self._read_asked_file(path)
        self._unread |= {self._name(seen): Unread(reason) for seen, reason in walk.unlisted}
        self._passed_over |= {self._name(seen): reason for seen, reason in walk.unfollowed}
        for top in walk.checkouts:
            self._read_what_is_missing(top)

    def _keep_a_diff(self, seen: str, real: str) -> None:
        found = Reader().read(Path(real), self._name(seen), FileKind.OTHER) if starts_as(real, DIFF) else None
        if isinstance(found, Code):
            self.patches.append(found.source)

    def _read_what_scripts_build(self, walk: Walk) -> None:
        """A unit may have any name, and lie in a folder that the walk leaves out."""
        scripts = [*(each for each, kind in self._kinds.items() if kind is not FileKind.CUDA), *self.instructions]
        built = {path for each in scripts for path in built_as_cuda(each.text)}
        names = {path.rpartition("/")[2] for path in built}
        units = [each for each in walk.files if each.seen.rpartition(os.sep)[2] in names]
        self._built = {each.real for each in (*units, *(each for each in walk.files if each.seen.endswith(".cu")))}
        unread = [each for each in walk.files if each.real not in self._by_path and not each.seen.endswith(_ASIDE)]
        taken = named_by(filter(self.holds, scripts), unread) if unread else ()
        matched = backups(unread) if built else ()  # a build that compiles any suffix may find its files itself
        paths = built.union(*(units_named(each.text) for each in scripts))
        for seen, real in (*units, *walk.left_out_files(paths), *taken, *matched):
            if real not in self._by_path:
                self._read(seen, real, FileKind.CUDA if seen.endswith(".cu") else Hint.BARE)
        for seen, reason in binaries(walk.files, scripts, {each.path.stem for each in self._kinds}):
            self._unread[self._name(seen)] = Unread(reason)

    def _read_asked_file(self, path: Path) -> None:
        """It may lie where the walk does not go, or hold no code: either way it must not pass in silence."""
        real, name = os.path.realpath(path), self._name(str(path))
        if path.is_dir() or real in self._by_path or name in self._unread:
            return
        if path.is_file():
            self._read(str(path), real, by_name(path.name))
        if real not in self._by_path and name not in self._unread:
            self._passed_over[name] = "is not source code"

    def _read_what_is_missing(self, top: Path) -> None:
        for folder, url in submodules(top).items():
            if os.path.isdir(folder) and not any(folder.iterdir()):  # noqa: PTH112
                self.missing_submodules[self._name(str(folder))] = url
                self._passed_over[self._name(str(folder))] = "the submodule is not checked out"
        store = git_dir(top)
        if store is None or not (store / "info" / "sparse-checkout").exists():
            return
        try:
            left_out = {str(top / name): (top, blob) for name, blob in listing.left_out(top).items()}
            self._left_out |= left_out
            self._read_left_out([path for path in left_out if by_name(Path(path).name) is not Hint.NO_CODE])
        except GitError as error:
            self._unread[self._name(str(top))] = Unread(f"what the sparse checkout leaves out is unknown: {error}")

    def _read_left_out(self, paths: list[str], kind: FileKind | None = None) -> None:
        """These are all of one checkout."""
        if not paths:
            return
        blobs = listing.blobs(self._left_out[paths[0]][0], {self._left_out[path][1] for path in paths})
        for path in paths:
            data, hint = blobs.get(self._left_out[path][1]), kind or by_name(Path(path).name)
            if data is None and hint is not Hint.RARELY_CODE:
                reason = "is outside the sparse checkout, and this partial clone has not fetched it"
                self._unread[self._name(path)] = Unread(reason)
            self._add(path, data, hint)
            if data and path in self._by_path and (b"cp.async.bulk" in data or b"cp_async_bulk" in data):
                self._passed_over[self._name(path)] = "is outside the sparse checkout, so it was read only for callers"

    def _read(self, seen: str, real: str, hint: FileKind | Hint) -> None:
        name = self._name(seen)
        folder, _, file = real.rpartition(os.sep)
        self._keep(real, name, self._reader.read(self._folder(folder or os.sep) / file, name, hint))

    def _add(self, path: str, data: bytes | None, hint: FileKind | Hint) -> None:
        if data is not None:
            name = self._name(path)
            found = decoded(Source(Path(path), name, data), hint)
            self._keep(path, name, Unread(too_large(len(data))) if found and len(data) > FILE_BYTES else found)

    def _keep(self, real: str, name: str, found: Code | Unread | None) -> None:
        if isinstance(found, Code):
            self._by_path[real] = found.source
            self._kinds[found.source] = found.kind
        elif found:
            self._unread[name] = found
            self._mentions.clear()

    def _keep_aside(self, source: Source) -> None:
        (self.patches if source.name.endswith(_PATCHES) else self.instructions).append(source)

    def _name(self, path: str) -> str:
        """Relative to the root, or absolute for a file outside it."""
        return path.removeprefix(self._prefix).replace(os.sep, "/")

    def _list_sources(self) -> None:
        self.sources = tuple(sorted(self._by_path.values(), key=lambda source: source.name))
