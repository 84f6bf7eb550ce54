"""What git knows about a checkout's files that the file system does not."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from ptxfix._git.location import git_dir
from ptxfix._git.process import GitError, git

REGULAR_FILE = "100"
SUBMODULE_MODE = "160000"


class IndexEntry(NamedTuple):
    mode: str
    blob: str


def staged(top: Path) -> dict[str, IndexEntry]:
    """The index, less the files with an unresolved conflict."""
    listed = rows(git(top, "ls-files", "-z", "--stage"))
    return {name: IndexEntry(mode, blob) for (mode, blob, stage), name in listed if stage == "0"}


def tracked(top: Path) -> set[str]:
    """The names that the checkout tracks, and those that its submodules do."""
    names = set()
    for name, entry in staged(top).items():
        names.add(name)
        if entry.mode == SUBMODULE_MODE and git_dir(top / name) and not (top / name).is_symlink():
            names.update(f"{name}/{inner}" for inner in tracked(top / name))
    return names


def ignored(top: Path) -> frozenset[str]:
    """The untracked files and whole folders that the ignore rules cover."""
    names = fields(git(top, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"))
    return frozenset(name.rstrip("/") for name in names)


def attributes(top: Path, name: str, *wanted: str) -> dict[str, str]:
    """Those of these attributes that `.gitattributes` gives a file, as "set", "unset" or a value."""
    words = fields(git(top, "check-attr", "-z", *wanted, "--", name))
    return {key: value for key, value in zip(words[1::3], words[2::3], strict=True) if value != "unspecified"}


def left_out(top: Path) -> dict[str, str]:
    """The blob of each file that a sparse checkout leaves out."""
    listed = git(top, "ls-files", "-z", "-t", "--stage")
    found = {}
    for (tag, mode, blob, _), name in rows(listed) if b"\0S " in b"\0" + listed else ():  # most checkouts skip none
        if tag == "S" and mode.startswith(REGULAR_FILE) and not os.path.lexists(top / name):
            found[name] = blob
    return found


def submodule_commits(top: Path) -> dict[Path, str]:
    return {top / name: entry.blob for name, entry in staged(top).items() if entry.mode == SUBMODULE_MODE}


def head(top: Path) -> str:
    return git(top, "rev-parse", "HEAD").decode().strip()


def blobs(top: Path, wanted: Collection[str]) -> dict[str, bytes]:
    """The content of those of these blobs that the clone has."""
    try:
        return _batch(top, wanted)
    except GitError:  # some versions of git die at the first blob that a partial clone lacks
        present = git(top, "cat-file", "--batch-all-objects", "--batch-check=%(objectname)").decode().split()
        return _batch(top, set(wanted).intersection(present))


def _batch(top: Path, wanted: Collection[str]) -> dict[str, bytes]:
    output = git(top, "cat-file", "--batch", stdin="".join(f"{blob}\n" for blob in wanted).encode())
    found, position = {}, 0
    while position < len(output):
        start = output.index(b"\n", position) + 1
        blob, kind, *size = output[position:start].decode().split()
        position = start
        if kind == "blob":
            found[blob] = output[start : start + int(size[0])]
            position += int(size[0]) + 1
    return found


def fields(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def rows(output: bytes) -> list[tuple[list[str], str]]:
    """The details and the name of each file in a listing."""
    return [(details.split(), name) for details, name in (row.split("\t", 1) for row in fields(output))]
