"""Every file that could hold a copy or a caller."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from itertools import filterfalse
from pathlib import Path

from ptxfix._limits import DATA_BYTES
from ptxfix._model import Options, Skipped
from ptxfix._source import Source
from ptxfix._workspace.gathering import gathered
from ptxfix._workspace.inventory import PATCHES_AND_PROSE, Inventory
from ptxfix._workspace.kinds import QUOTED_CODE, FileKind, Hint, by_content, by_name
from ptxfix._workspace.origins import Origin
from ptxfix._workspace.reading import Code, Reader, Unread
from ptxfix._workspace.scope import Scope
from ptxfix._workspace.selection import Selection

_SAMPLE = re.compile(
    r"(?:^|[/_.-])(?:(?:unit_?)?tests?|testing|examples?|samples?(?=/)|bench(?:es|marks?)?|demos?)[/_.-]", re.IGNORECASE
)
_OUTPUT_FOLDER = re.compile(
    r"(?:^|/)(?:(?:_|cmake-)?build(?:[-_.][^/]*)?|out|dist|install|stag(?:e|ing)|gen(?:erated)?)/"
)


def has_a_fix(source: Source) -> bool:
    """One that ptxfix made, by the comment that each carries."""
    return b"// On sm_12x, " in source.text


class Workspace:
    """The whole repository and the include directories are read, since a caller anywhere can break a proof.

    Paths, ignore rules and settings decide only what is reported and edited.
    """

    def __init__(
        self,
        root: Path,
        project: Path,
        inventory: Inventory,
        selection: Selection | None,
        include_dirs: Sequence[Path] = (),
    ) -> None:
        self.root = root
        self.project = project  # whose build compiles it
        self.include_dirs = include_dirs  # those that are read
        self.sources = tuple(sorted(inventory.by_path.values(), key=lambda source: source.name))
        self.patches = list(inventory.patches.values())  # they hold no site, but a build may apply them
        self.prose = inventory.prose  # it may tell people how to build, or show them a kernel
        self.links = inventory.links
        self.missing_submodules = inventory.missing_submodules
        self._inventory = inventory
        self._selection = selection  # None in memory
        self._overlay: dict[str, bytes | None] = {}
        self._may_mention = cache(Unread.may_mention)
        self._bulk: dict[Source, bool] = {}
        self._exemptions: dict[Source, Origin | None] = {}

    @classmethod
    def open(cls, options: Options) -> "Workspace":
        scope = Scope.of(options.paths)
        selection, project = Selection(scope, options), scope.project(options.include_dirs)
        include_dirs = scope.to_read(options.include_dirs)
        inventory = gathered(scope, [each.resolve() for each in include_dirs])
        return cls(scope.root, project, inventory, selection, include_dirs)

    @classmethod
    def of(cls, sources: Iterable[Source]) -> "Workspace":
        """A workspace in memory. All of it is reported and editable, and nothing is read from disk."""
        inventory = Inventory(Path())
        for source in sources:
            path = os.path.normpath(source.path)
            if source.name.endswith(PATCHES_AND_PROSE):
                inventory.keep_aside(path, source)
            elif (hint := by_name(source.path.name)) is not Hint.NO_CODE:
                inventory.keep(path, source.name, Code(source, by_content(hint, source.text) or FileKind.OTHER))
        return cls(Path(), Path(), inventory, None)

    def overlaid(self, files: Mapping[str, bytes | None]) -> "Workspace":
        """The same tree with these files, by name, replaced, added or (for None) removed. Nothing is written."""
        overlay = self._overlay | {os.path.normpath(self.root / name): data for name, data in files.items()}
        inventory = self._inventory.copy()
        for path, data in overlay.items():
            inventory.replace(path, data)
        other = Workspace(self.root, self.project, inventory, self._selection, self.include_dirs)
        other._overlay = overlay
        return other

    @property
    def is_on_disk(self) -> bool:
        return self._selection is not None

    @cached_property
    def units(self) -> set[Source]:
        """The files that are compiled as CUDA, by a link's name or by a flag."""
        return {source for path, source in self._inventory.by_path.items() if path in self._inventory.built}

    @property
    def is_large(self) -> bool:
        return self._inventory.reader.is_full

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
        return self._inventory.kinds.get(source, FileKind.OTHER)

    def is_a_rule(self, source: Source) -> bool:
        """One of ptxfix's own. It names copies, and holds none."""
        return self.kind(source) is FileKind.BUILD and b"[match]" in source.text

    def load(self, path: Path) -> Source | None:
        """The file that an `#include` names, whatever its name and place. One that cannot be read joins `unread`."""
        inventory = self._inventory
        if self._selection is None:
            return inventory.by_path.get(os.path.normpath(path))
        if known := inventory.by_path.get(str(path)):
            return known
        if "\0" in str(path):
            return None
        real = os.path.realpath(path)
        if not inventory.has_tried(real, real):
            if real in self._overlay:
                inventory.add(real, self._overlay[real], FileKind.CUDA)
            elif real in inventory.left_out:
                inventory.read_left_out([real], FileKind.CUDA)
            elif os.path.isfile(real):  # noqa: PTH113 - Path.is_file raises on a name that is too long
                inventory.read(real, real, FileKind.CUDA)
        return inventory.by_path.get(real)

    def load_ending_in(self, tail: str) -> tuple[Source, ...]:
        """The files that an `#include` may name, and that were taken for no code by their suffix."""
        paths = (each for each in self._inventory.no_code.get(tail.rpartition("/")[2], ()) if each.endswith(tail))
        return tuple(filter(None, map(self.load, map(Path, paths))))

    def data(self) -> Iterator[Source]:
        """Logs, databases and the like. They hold no site, but a person or a program may build what is in one."""
        inventory = self._inventory
        small = (each for each in inventory.data if os.path.isfile(each) and os.path.getsize(each) <= DATA_BYTES)  # noqa: PTH113, PTH202
        files = (Reader().read(Path(each), inventory.name(each), FileKind.OTHER) for each in small)
        return (each.source for each in files if isinstance(each, Code))

    @cached_property
    def data_with_kernels(self) -> list[Source]:
        return [each for each in self.data() if b"__global__" in each.text and not QUOTED_CODE.match(each.text)]

    @property
    def skipped(self) -> tuple[Skipped, ...]:
        return tuple(sorted([*self.unread, *(Skipped(*each) for each in self._inventory.passed_over.items())]))

    @property
    def unread(self) -> tuple[Skipped, ...]:
        """The skipped files that might hold a caller."""
        return tuple(Skipped(name, unread.reason) for name, unread in sorted(self._inventory.unread.items()))

    def unread_mentioning(self, name: bytes) -> tuple[Skipped, ...]:
        """The unread files that hold this name, or that cannot be searched for it."""
        return tuple(each for each in self.unread if self._may_mention(self._inventory.unread[each.path], name))

    def is_selected(self, source: Source) -> bool:
        """Whether the file's sites are reported."""
        if self._selection is None:
            return True
        return str(source.path) not in self._inventory.left_out and self._selection.includes(source)

    def is_watched(self, source: Source) -> bool:
        """Whether its sites are reported, or it is a dependency in which a fix of ours may stand."""
        return self.is_selected(source) or (has_a_fix(source) and bool(self.dependency(source)))

    def holds(self, source: Source) -> bool:
        return source in self._inventory.kinds

    def exemption(self, source: Source) -> Origin | None:
        """Why the file is not ours to edit, and where it likely comes from."""
        if source not in self._exemptions:
            self._exemptions[source] = self._selection.exemption(source) if self._selection else None
        return self._exemptions[source]

    def dependency(self, source: Source) -> Path | None:
        """The top of the submodule, vendored library or include directory that holds a file, if one does."""
        return self._selection.dependency(source) if self._selection else None

    def is_ignored(self, source: Source) -> bool:
        return self._selection is not None and self._selection.is_ignored(source.path)

    @cached_property
    def outputs(self) -> frozenset[Source]:
        """The files that an earlier build may have left. The next one may make them anew, out of any others."""
        found = (each for each in self.sources if _OUTPUT_FOLDER.search(each.name) or self.is_ignored(each))
        return frozenset(filterfalse(self.dependency, found))

    def is_a_sample(self, source: Source) -> bool:
        """A test, an example or a benchmark. Of a file outside the root, the folders around both do not count."""
        path = self.root / source.name
        shared = next((each for each in (self.root, *self.root.parents) if path.is_relative_to(each)), path.parent)
        return _SAMPLE.search(path.relative_to(shared).as_posix()) is not None

    def only_samples_use(self, source: Source, users: Iterable[Source]) -> bool:
        """Then its real users are elsewhere, unless it is a sample too."""
        return all(map(self.is_a_sample, users)) and not self.is_a_sample(source)
