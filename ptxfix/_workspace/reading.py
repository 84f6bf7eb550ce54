"""Turn files into sources within the limits on size and memory, and search the ones that stay unread."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from ptxfix._caching import cached_within
from ptxfix._errors import PtxfixError
from ptxfix._limits import FILE_BYTES
from ptxfix._source import Source
from ptxfix._workspace.kinds import DIFF, FileKind, Hint, by_content, is_binary

HELD_BYTES = 32 * 2**20  # past this much code, files are read again when needed instead of kept
_REREAD_BYTES = 8 * 2**20
_SMALL_BYTES = 4 * 2**10
_HEAD_BYTES = 8 * 2**10
_LFS_POINTER = b"version https://git-lfs"
_WIDE_TEXT = re.compile(rb"\0\w(?:\0+\w){3}")
_CHUNK_BYTES = 4 * 2**20


class Code(NamedTuple):
    source: Source
    kind: FileKind


class Diff(NamedTuple):
    """A patch, by its content."""

    source: Source


class Unread(NamedTuple):
    reason: str
    searchable: Path | None = None  # set where the bytes can still be searched

    def may_mention(self, name: bytes) -> bool:
        return self.searchable is None or _mentions(self.searchable, name)


Content = Code | Diff | Unread | None  # None for a file that holds no code


class Reader:
    def __init__(self) -> None:
        self._held = 0

    @property
    def is_full(self) -> bool:
        return self._held > HELD_BYTES

    def read(self, path: Path, name: str, hint: FileKind | Hint) -> Content:
        try:
            with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - a third faster than Path.open
                status = os.fstat(file.fileno())
                if isinstance(hint, Hint) and status.st_size > _HEAD_BYTES:
                    head = Source(path, name, file.read(_HEAD_BYTES))
                    if is_binary(head.data) and not head.wide_encoding:
                        return None
                    file.seek(0)
                if status.st_size > FILE_BYTES:
                    is_data = hint is Hint.RARELY_CODE and not _mentions(path, b"__global__")
                    return None if is_data else Unread(too_large(status.st_size), path)
                data = file.readall() if status.st_size else b""
        except OSError as error:
            return Unread(f"cannot be read: {error.strerror}")
        found = decoded(Source(path, name, data), hint)
        if isinstance(found, Code):
            if self.is_full and len(data) > _SMALL_BYTES and not found.source.wide_encoding:
                return found._replace(source=_SourceOnDisk(path, name, _signature(status)))
            self._held += len(data)
        return found


def decoded(source: Source, hint: FileKind | Hint) -> Content:
    try:
        kind = by_content(hint, source.text if b"\0" in source.data[:64] or source.data[:1] > b"\xfd" else source.data)
    except UnicodeError:
        if isinstance(hint, Hint):
            return None
        return Unread(f"is not valid {source.wide_encoding}, though it starts as such", source.path)
    if isinstance(hint, FileKind) and source.data.startswith(_LFS_POINTER):
        return Unread("is a pointer into Git LFS; run `git lfs pull`")
    if isinstance(hint, FileKind) and is_binary(source.text) and _WIDE_TEXT.search(source.text, 0, _HEAD_BYTES):
        return Unread("is in a wide encoding, with no mark of which", source.path)
    if kind:
        return Code(source, kind)
    return Diff(source) if hint is not Hint.NO_CODE and DIFF.match(source.data) else None


def too_large(size: int) -> str:
    return f"is {size / 2**20:,.0f} MiB, over the limit of {FILE_BYTES // 2**20} MiB for one file"


def _mentions(path: Path, name: bytes) -> bool:
    # The wide forms have no padding at either end, so each serves both byte orders.
    forms = [(b"\0" * padding).join(name[i : i + 1] for i in range(len(name))) for padding in (1, 3)]
    tail = b""
    try:
        with path.open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                text = tail + chunk
                if name in text or (b"\0" in text and any(form in text for form in forms)):
                    return True
                tail = text[-4 * len(name) :]
    except OSError:
        return True
    return False


def _signature(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns


class _SourceOnDisk(Source):
    """A source whose bytes stay on disk, so that a tree of any size fits in memory."""

    signature: tuple[int, ...]

    def __init__(self, path: Path, name: str, signature: tuple[int, ...]) -> None:
        vars(self).update(path=path, name=name, signature=signature, wide_encoding=None)

    @property
    def size(self) -> int:
        return self.signature[1]

    @property
    def data(self) -> bytes:
        return self.text

    @cached_within(_REREAD_BYTES)
    def text(self) -> bytes:
        try:
            with open(self.path, "rb", buffering=0) as file:  # noqa: PTH123
                if _signature(os.fstat(file.fileno())) == self.signature:
                    return file.readall()
        except OSError as error:
            raise PtxfixError(f"{self.name} can no longer be read: {error.strerror}") from error
        raise PtxfixError(f"{self.name} changed while ptxfix was running; run it again")
