"""What a checkout records, and does not have on disk: submodules, and files that it was told to leave out."""

import os
from contextlib import suppress
from pathlib import Path

from ptxfix._git import listing
from ptxfix._git.location import git_dir, submodules
from ptxfix._git.process import GitError
from ptxfix._workspace.inventory import PATCHES_AND_PROSE, Inventory, Submodule
from ptxfix._workspace.kinds import FileKind, Hint, by_name
from ptxfix._workspace.reading import Unread


def note_submodules(inventory: Inventory, top: Path) -> None:
    """A download has their folders too, but no record of their commits."""
    urls, commits = submodules(top), {}
    with suppress(GitError):
        commits = listing.submodule_commits(top) if urls and git_dir(top) else {}
    for folder, url in urls.items():
        recorded = commits.get(folder)
        is_stale = bool(git_dir(folder)) and _is_stale(folder, recorded)
        is_listed = recorded is not None or os.path.isdir(folder)  # noqa: PTH112
        if is_stale or (is_listed and _is_bare(inventory, folder)):
            name = inventory.name(str(folder))
            submodule = inventory.missing_submodules[name] = Submodule(url, is_stale)
            inventory.passed_over[name] = f"the submodule {submodule.state}"


def _is_bare(inventory: Inventory, folder: Path) -> bool:
    """A clone may have stopped short, and a source package has the code with no checkout."""
    if git_dir(folder):
        return [each.name for each in folder.iterdir()] == [".git"]
    code = (each for each, kind in inventory.kinds.items() if kind in (FileKind.CUDA, FileKind.PYTHON))
    return not any(str(each.path).startswith(f"{folder}{os.sep}") for each in code)


def _is_stale(folder: Path, recorded: str | None) -> bool:
    try:
        return recorded is not None and listing.head(folder) != recorded
    except GitError:
        return True


def read_left_out(inventory: Inventory, top: Path) -> None:
    """By a sparse checkout, or by `--skip-worktree`."""
    try:
        left_out = {str(top / name): (top, blob) for name, blob in listing.left_out(top).items()}
        inventory.left_out |= left_out
        inventory.read_left_out(list(filter(_may_matter, left_out)))
    except GitError as error:
        if (store := git_dir(top)) and (store / "info" / "sparse-checkout").exists():
            inventory.unread[inventory.name(str(top))] = Unread(
                f"what the sparse checkout leaves out is unknown: {error}"
            )


def _may_matter(path: str) -> bool:
    return path.endswith(PATCHES_AND_PROSE) or by_name(Path(path).name) is not Hint.NO_CODE
