"""A temporary checkout of the base, among copies of the code that uses the user's.

The callers in a superproject, or in an include folder that a build makes, name the user's files. Only copies of them
can reach the files of the base.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ptxfix._errors import PtxfixError
from ptxfix._git import listing
from ptxfix._git.location import git_dir, submodules
from ptxfix._git.remote import Checkout, Login
from ptxfix._git.repository import Repository
from ptxfix._limits import FILE_BYTES
from ptxfix._model import Options
from ptxfix._temporary import temporary_folder
from ptxfix._workspace.kinds import Hint, by_name
from ptxfix._workspace.scope import Scope
from ptxfix._workspace.walk import TOOL_FOLDERS, not_the_projects


class Replica:
    def __init__(self, folder: Path, clone: Repository, options: Options, login: Login | None) -> None:
        self._top = clone.top
        self._options = options
        self._users = Scope.of(options.paths).superprojects(options.include_dirs)
        self._common = Path(os.path.commonpath([clone.top, *self._users])).parent
        self._folder = folder
        self.checkout = Checkout(self._twin(clone.top), clone, login)

    def at(self, base: str) -> Options:
        """Check the commit out, and return the options that plan it."""
        self.checkout.switch_to(base)
        (path,) = self._options.paths
        if not self._twin(path).exists():
            raise PtxfixError(f"{path} is not in the commit {base[:10]}, which the request starts from")
        for user in self._users:
            if not any(other in user.parents for other in self._users):
                self._copy(user)
        apart = [self._twin(user) for user in self._users if user not in self._top.parents]
        include_dirs = (*map(self._include_dir, self._options.include_dirs), *apart)
        return replace(self._options, paths=(self._twin(path),), include_dirs=include_dirs)

    def working_directory(self) -> Path:
        """From the user's own, their checkout would be read as one more project that uses this one."""
        here = Path.cwd()
        is_copied = any(here.is_relative_to(top) for top in (self._top, *self._users))
        return self._twin(here) if is_copied and self._twin(here).is_dir() else self.checkout.top

    def as_the_users(self, report: str) -> str:
        return report.replace(str(self._folder), str(self._common).rstrip(os.sep))

    def _include_dir(self, folder: Path) -> Path:
        if not any(folder.is_relative_to(top) for top in (self._top, *self._users)):
            return folder
        twin = self._twin(folder)
        if not (twin.is_dir() and any(twin.iterdir())):
            if any(folder.is_relative_to(each) for each in submodules(self._top)):
                return folder  # the user has it at another commit, and the report must still say that it is missing
            self._copy(folder)
        return twin

    def _twin(self, path: Path) -> Path:
        return self._folder / path.relative_to(self._common)

    def _copy(self, source: Path) -> None:
        checkouts: list[Path] = []

        def ignored(name: str, entries: list[str]) -> list[str]:
            folder = Path(name)
            if folder == self._top:
                return entries
            checkouts.extend([folder] if git_dir(folder) else [])
            return list(TOOL_FOLDERS if folder == source else not_the_projects(entries))

        shutil.copytree(source, self._twin(source), True, ignored, _copy_or_link, dirs_exist_ok=True)
        for top in checkouts:
            if listing.left_out(top):
                raise PtxfixError(f"{top} is a sparse checkout, so the callers in it cannot all be read")
            Repository(self._twin(top)).create(like=None)


@contextmanager
def replica_of(clone: Repository, options: Options, login: Login | None = None) -> Iterator[Replica]:
    with temporary_folder() as folder:
        yield Replica(folder, clone, options, login)


def _copy_or_link(source: str, target: str) -> None:
    """Code must lie in the copy, since an `#include` is followed from a file's real place. Data may stay."""
    path = Path(source)
    is_readable = path.is_file() and os.access(path, os.R_OK) and path.stat().st_size <= FILE_BYTES
    if is_readable and by_name(path.name) is not Hint.NO_CODE:
        shutil.copyfile(source, target)
    else:
        Path(target).symlink_to(source)
