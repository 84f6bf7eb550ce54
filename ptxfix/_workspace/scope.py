"""From the paths on the command line to the trees that they belong to."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from ptxfix._errors import PtxfixError
from ptxfix._git.location import superproject, top_of
from ptxfix._workspace.kinds import FileKind, by_name

_OF_THE_TOOLKIT = "crt/host_config.h"
_TOP_FILES = ("ptxfix.toml", "PKG-INFO", ".hg", ".jj", ".svn")
_PACKAGE_FILES = ("pyproject.toml", "setup.py")
_BUILD_FILES = "CMakeLists.txt Makefile makefile GNUmakefile meson.build MODULE.bazel WORKSPACE compile_commands.json"
_SEARCHES = rb"""(?:-I|-isystem|include_dir\w*|add_subdirectory|subdir)\b[^\n]*?(?<![\w.-])|-I"""
_CODE_FOLDERS = {"include", "inc", "src", "csrc", "source", "kernels", "lib"}


class Scope(NamedTuple):
    root: Path  # what the names in reports are relative to
    paths: tuple[Path, ...]  # as asked for, with links resolved
    trees: tuple[Path, ...]  # the checkouts or projects that hold them

    @classmethod
    def of(cls, paths: Iterable[Path]) -> "Scope":
        located = tuple(_located(path) for path in paths)
        trees = sorted({_tree(path) for path in located})
        outermost = tuple(tree for tree in trees if not any(other in tree.parents for other in trees))
        return cls(Path(os.path.commonpath(outermost)), located, outermost)

    def project(self, include_dirs: Iterable[Path]) -> Path:
        """Whose build compiles these paths: the project at hand if they lie in a dependency of it, else the root."""
        here = Path.cwd()
        users = () if here.is_relative_to(self.root) else self.superprojects(include_dirs)
        return next((each for each in users if here.is_relative_to(each)), self.root)

    def to_read(self, include_dirs: Sequence[Path]) -> list[Path]:
        """Not the toolkit's own, unless it is to be fixed: nvcc searches it unasked, and its names are known."""
        toolkits = [each for each in include_dirs if (each / _OF_THE_TOOLKIT).exists()]
        unasked = [each for each in toolkits if not any(path.is_relative_to(each.resolve()) for path in self.paths)]
        return [each for each in include_dirs if each not in unasked]

    def superprojects(self, include_dirs: Iterable[Path]) -> list[Path]:
        """The projects that hold one of the trees, or use it by `-I` from here. Its callers live there."""
        found = []
        if any(path.is_relative_to(folder) for path in self.paths for folder in include_dirs):
            here = _tree(Path.cwd())
            is_apart = not any(here.is_relative_to(tree) or tree.is_relative_to(here) for tree in self.trees)
            found += [here] * (is_apart and not _holds_many_projects(here))
        for tree in self.trees:
            while (outer := superproject(tree) or _built_from_above(tree)) and not _holds_many_projects(outer):
                found.append(outer)
                tree = outer
        return found


def _located(path: Path) -> Path:
    """The real path, except that a link that leads out of its tree stays a part of that tree."""
    try:
        real = Path(os.path.realpath(path, strict=True))
    except OSError as error:
        raise PtxfixError(f"{path}: {error.strerror}") from error
    if path.is_symlink():
        link = path.parent.resolve() / path.name
        tree = top_of(link.parent) or (_project(link) if real.is_file() else None)
        if tree and not real.is_relative_to(tree):
            return link
    return real


def _tree(path: Path) -> Path:
    return top_of(path.parent if path.is_symlink() else path) or _project(path)


def _project(path: Path) -> Path:
    """Outside git nothing says for sure where a project ends. With no mark of its top, the widest guess is safest."""
    folder = path if path.is_dir() else path.parent
    around = _around(folder)
    if marked := next((each for each in around if _holds_one_of(each, _TOP_FILES)), None):
        return marked
    packages = [each for each in around if _holds_one_of(each, _PACKAGE_FILES)]
    guesses = [*packages, *(each for each in around if _holds_one_of(each, _BUILD_FILES.split()))]
    if (here := Path.cwd()) in around[1:] and not packages:
        guesses += [each.parent for each in around if each.name in _CODE_FOLDERS and here in each.parents]
        if path != folder or any(by_name(each.name) is FileKind.CUDA for each in here.iterdir()):
            guesses.append(here)
    return min(guesses, key=lambda each: len(each.parts), default=folder)


def _built_from_above(tree: Path) -> Path | None:
    """A folder whose own scripts search the tree for headers, as in a workspace of several checkouts."""
    for folder in _around(tree.parent):
        searches = re.compile(rb"(?:%b)%b(?![\w.-])" % (_SEARCHES, re.escape(os.fsencode(tree.relative_to(folder)))))
        for script in (*folder.glob("*.sh"), *(folder / name for name in (*_BUILD_FILES.split(), *_PACKAGE_FILES))):
            with suppress(OSError):
                if script.is_file() and searches.search(script.read_bytes()):
                    return folder
    return None


def _around(folder: Path) -> list[Path]:
    return list(takewhile(lambda each: not _holds_many_projects(each), (folder, *folder.parents)))


def _holds_one_of(folder: Path, names: Iterable[str]) -> bool:
    return any(os.path.lexists(folder / name) for name in names)


def _holds_many_projects(folder: Path) -> bool:
    is_top = folder == folder.parent or str(folder) in (os.environ.get("HOME"), os.environ.get("TMPDIR"))
    return is_top or folder.name in ("tmp", "usr", "site-packages", "dist-packages")
