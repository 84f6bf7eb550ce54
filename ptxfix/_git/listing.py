"""What git knows about a checkout's files that the file system does not."""

import os
from collections.abc import Collection
from pathlib import Path

from ptxfix._git.process import GitError, read

_REGULAR_FILE = "100"


def ignored(top: Path) -> frozenset[str]:
    """The untracked files and whole folders that the ignore rules cover."""
    names = fields(read(top, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"))
    return frozenset(name.rstrip("/") for name in names)


def attributes(top: Path, name: str, *wanted: str) -> dict[str, str]:
    """Those of these attributes that `.gitattributes` gives a file, as "set", "unset" or a value."""
    words = fields(read(top, "check-attr", "-z", *wanted, "--", name))
    return {key: value for key, value in zip(words[1::3], words[2::3], strict=True) if value != "unspecified"}


def left_out(top: Path) -> dict[str, str]:
    """The blob of each file that a sparse checkout leaves out."""
    found = {}
    for entry in fields(read(top, "ls-files", "-z", "-t", "--stage")):
        details, name = entry.split("\t", 1)
        tag, mode, blob, _ = details.split()
        if tag == "S" and mode.startswith(_REGULAR_FILE) and not os.path.lexists(top / name):
            found[name] = blob
    return found


def blobs(top: Path, wanted: Collection[str]) -> dict[str, bytes]:
    """The content of those of these blobs that the clone has."""
    try:
        return _batch(top, wanted)
    except GitError:  # some versions of git die at the first blob that a partial clone lacks
        present = read(top, "cat-file", "--batch-all-objects", "--batch-check=%(objectname)").decode().split()
        return _batch(top, set(wanted).intersection(present))


def _batch(top: Path, wanted: Collection[str]) -> dict[str, bytes]:
    output = read(top, "cat-file", "--batch", stdin="".join(f"{blob}\n" for blob in wanted).encode())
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
