"""List the files under some folders, each once, whatever links lead to it."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ptxfix._git import listing
from ptxfix._git.process import GitError
from ptxfix._workspace.kinds import FileKind, by_name

LINKED_FILES = 20_000  # a link may lead to a data set, or to a whole disk

CUDA_SUFFIXES = (".cu", ".cuh")
TOOL_FOLDERS = {
    ".git",
    ".hg",
    ".jj",
    ".svn",
    "__pycache__",
    "node_modules",
    ".mypy_cache",
    ".ruff_cache",
    ".pytest_cache",
}
_OF_A_VENV = {"pyvenv.cfg", "bin", "etc", "lib", "lib64", "man", "share", "Lib", "Scripts"}


def is_an_environment(folder: Path) -> bool:
    """Of Python or of conda."""
    return any(os.path.lexists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta"))


def not_the_projects(entries: Iterable[str]) -> set[str]:
    """Of a folder's entries. An environment may have been made among the project's files."""
    names = set(entries)
    if "conda-meta" in names:
        return {each for each in names if not isinstance(by_name(each), FileKind)}
    return TOOL_FOLDERS | (_OF_A_VENV if "pyvenv.cfg" in names else set())


class Entry(NamedTuple):
    seen: str  # the path by which the walk came to the file
    real: str


class Walk:
    """The folders must be real paths. Links are followed last, so that a file goes by its own name."""

    def __init__(self, folders: Iterable[Path]) -> None:
        self.files: list[Entry] = []
        self.unlisted: list[tuple[str, str]] = []  # folders that could not be listed, and why
        self.unfollowed: list[tuple[str, str]] = []  # links, and why
        self.linked_folders: list[Entry] = []  # that were walked under another name
        self.checkouts: list[Path] = []
        self._visited: set[str] = set()
        self._links: list[Entry] = []
        self._left_out: dict[str, list[str]] = {}  # the folders, by name
        self._tops = [str(folder) for folder in folders]
        for top in self._tops:
            self.files += self._under(Entry(top, top))
        for link in self._links:  # grows as linked folders are walked
            self._follow(link)

    def left_out_files(self, paths: Iterable[str]) -> Iterator[Entry]:
        """Those of these globs that lead through a folder which was not walked. Each may start anywhere."""
        for parts in (each.split("/") for each in sorted(paths) if ".." not in each.lstrip("./")):
            for depth, name in enumerate(parts[:-1], 1):
                patterns = (os.sep.join([glob.escape(each), *parts[depth:]]) for each in self._left_out.get(name, ()))  # noqa: PTH118
                files = (each for pattern in patterns for each in sorted(glob.glob(pattern)))  # noqa: PTH207
                yield from (Entry(each, os.path.realpath(each)) for each in files if os.path.isfile(each))  # noqa: PTH113

    def left_out_cuda(self, scripts: Sequence[bytes], lacking: set[str]) -> Iterator[Entry]:
        """Of an environment only the units, unless `-I` leads there; of its packages none, unless a script does."""
        for name in sorted(self._left_out.keys() - {".git"}):
            for top in self._left_out[name]:
                environment = os.fsencode(f"{Path(top).parent.name}/")
                entering = [each for each in scripts if environment in each and b".cu" in each]
                is_searched = any(re.search(rb"-I *\S*%b" % re.escape(environment), each) for each in entering)
                suffixes = CUDA_SUFFIXES if name in TOOL_FOLDERS or is_searched else (".cu",)
                yield from _files_under(top, suffixes, passing_over=() if entering else ("site-packages",))
                if lacking and not entering and name not in TOOL_FOLDERS:
                    yield from _files_under(top, tuple(lacking), passing_over=())

    def tracked_files_left_out(self) -> Iterator[Entry]:
        """What a project commits is its own, even in a tool's folder."""
        folders = tuple(each + os.sep for name in self._left_out.keys() - {".git"} for each in self._left_out[name])
        for top in (top for top in self.checkouts if any(Path(each).is_relative_to(top) for each in folders)):
            with suppress(GitError):
                paths = (each for name in listing.staged(top) if (each := f"{top}{os.sep}{name}").startswith(folders))
                yield from (Entry(each, os.path.realpath(each)) for each in paths if Path(each).is_file())

    def _under(self, top: Entry) -> Iterator[Entry]:
        pending = [top]
        while pending:
            seen, real = folder = pending.pop()
            if real in self._visited:
                continue
            try:
                with os.scandir(real) as found:
                    entries = {entry.name: entry for entry in found}
            except OSError as error:
                self.unlisted.append((seen, f"the folder cannot be read: {error.strerror}"))
                continue
            left_out = TOOL_FOLDERS if folder is top else not_the_projects(entries)
            self._visited.add(real)
            for name in entries.keys() & left_out:
                self._left_out.setdefault(name, []).append(entries[name].path)
            if ".git" in entries and seen == real:
                self.checkouts.append(Path(real))
            for name in sorted(entries.keys() - left_out):
                entry = entries[name]
                child = Entry(entry.path if seen == real else f"{seen}{os.sep}{name}", entry.path)
                if entry.is_symlink():
                    self._links.append(child)
                elif entry.is_dir():
                    pending.append(child)
                elif entry.is_file():
                    yield child

    def _follow(self, link: Entry) -> None:
        target = Path(os.path.realpath(link.real))
        entry = Entry(link.seen, str(target))
        if os.path.isfile(target):  # noqa: PTH113 - Path.is_file raises where the target's folder is closed to us
            self.files.append(entry)
        elif not os.path.isdir(target):  # noqa: PTH112
            if isinstance(by_name(Path(link.seen).name), FileKind):
                self.unfollowed.append((link.seen, "the link leads to no file"))
        elif entry.real in self._visited:
            self.linked_folders.append(entry)
        elif is_an_environment(target):
            return
        elif any(Path(top).is_relative_to(target) for top in self._tops):
            self.unfollowed.append((link.seen, "the link leads to a folder above the tree"))
        elif len(files := list(islice(self._under(entry), LINKED_FILES + 1))) > LINKED_FILES:
            reason = f"the link leads to over {LINKED_FILES:,} files outside the tree; pass it with -I to read them"
            self.unfollowed.append((link.seen, reason))
            self._links[:] = [each for each in self._links if not each.seen.startswith(link.seen + os.sep)]
        else:
            self.files += files


def _files_under(top: str, suffixes: tuple[str, ...], passing_over: Sequence[str]) -> Iterator[Entry]:
    for folder, folders, files in os.walk(top):
        folders[:] = sorted(each for each in folders if each not in passing_over)
        paths = (f"{folder}{os.sep}{each}" for each in sorted(files) if each.endswith(suffixes))
        yield from (Entry(each, os.path.realpath(each)) for each in paths)
