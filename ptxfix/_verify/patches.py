"""Have git apply anybody's patch to copies of the files that it names."""

import codecs
import os
import re
from itertools import product
from pathlib import Path

from ptxfix._errors import PtxfixError
from ptxfix._git import listing
from ptxfix._git.process import GitError
from ptxfix._git.repository import Repository
from ptxfix._limits import FILE_BYTES
from ptxfix._source import Source
from ptxfix._temporary import temporary_folder
from ptxfix._verify.revision import Revision, Side

_COLOUR = re.compile(rb"\x1b\[[\d;]*m")
_GIT_PREFIX = re.compile(rb'^(?:diff --git|\+\+\+|---) "?[abciow12]/', re.MULTILINE)
_LINK_MODES = re.compile(rb"^(?:new file mode|new mode|index \S+) 1[26]0000", re.MULTILINE)
# Without `--binary`, git names such a file and leaves its content out.
_BINARY_FILE = re.compile(rb"^diff --git .*\n(?:(?!diff )[a-z].*\n)*Binary files .*\n", re.MULTILINE)
# Editors strip the ends of lines, and `diff -U0` gives no context.
_LENIENT = ("--ignore-whitespace", "--whitespace=nowarn", "--unidiff-zero")


def read_patch(data: bytes, root: Path, start: Path) -> list[Revision]:
    """A diff, or a series from `git format-patch`. Its paths count from `root`, or else from `start`."""
    patch, root = _as_written(data), root.resolve()
    if _LINK_MODES.search(patch):
        raise PtxfixError("the patch changes a link or a submodule, which is refused")
    strips = ("-p1", "-p0") if _GIT_PREFIX.search(patch) else ("-p0", "-p1")
    faults = []
    for base, strip in product(dict.fromkeys((root, start.resolve())), strips):
        try:
            return _applied(patch, strip, root, base)
        except GitError as error:
            faults.append(str(error).splitlines()[0].rpartition("error: ")[2])
    raise PtxfixError(f"the patch does not apply: {faults[0]}")


def _as_written(data: bytes) -> bytes:
    """Without what a terminal, mail, an editor or `autocrlf` has done to it since."""
    try:
        text = Source(Path(), "", data).text.removeprefix(codecs.BOM_UTF8)
    except UnicodeError as error:
        raise PtxfixError("the patch's encoding is broken; save it as UTF-8") from error
    text = re.sub(rb"\r+\n", b"\n", _COLOUR.sub(b"", text) if b"\x1b[1mdiff " in text else text)
    return _BINARY_FILE.sub(b"", text.removesuffix(b"\n") + b"\n")


def _applied(patch: bytes, strip: str, root: Path, base: Path) -> list[Revision]:
    with temporary_folder() as folder:
        scratch = Repository(folder)
        scratch.create(like=None)
        # A renamed file is listed by its new name, and in reverse by its old one.
        rows = (scratch.run("apply", strip, "--numstat", "-z", *way, stdin=patch) for way in ((), ("--reverse",)))
        names = dict.fromkeys(row.split("\t", 2)[2] for each in rows for row in listing.fields(each))
        if outside := [name for name in names if name.startswith("/") or ".." in name.split("/")]:
            raise PtxfixError(f"the patch names {outside[0]}, which leaves the tree")
        olds = {folder / name: _copied(base / name, folder / name, root) for name in names}
        scratch.run("apply", strip, *_LENIENT, stdin=patch)
        news = {old: twin.read_bytes() if twin.is_file() else None for twin, old in olds.items()}
    revisions = []
    for old, new in news.items():
        was = old.text if old.path.is_file() else None
        if was != new:
            absent = Side.BEFORE if was is None else Side.AFTER if new is None else None
            revisions.append(Revision.between(old, new or b"", absent))
    return revisions


def _copied(path: Path, twin: Path, root: Path) -> Source:
    """The file, which is empty if the patch adds it. Its twin gets its text."""
    name = os.path.relpath(path, root)
    if os.path.realpath(path) != str(path) or ".git" in name.lower().split("/"):
        raise PtxfixError(f"the patch names {name}, which is a link or leaves the tree")
    try:
        if not path.is_file():
            return Source(path, name, b"")
        if path.stat().st_size > FILE_BYTES:
            raise PtxfixError(f"{name} is larger than {FILE_BYTES >> 20} MiB")
        source = Source(path, name, path.read_bytes())
        twin.parent.mkdir(parents=True, exist_ok=True)
        twin.write_bytes(source.text)
    except (OSError, UnicodeError) as error:
        raise PtxfixError(f"cannot read {name}: {error}") from error
    return source
