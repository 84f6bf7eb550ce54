"""Which files a script may come to, going by where it stands and by the paths that it spells."""

import os
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import takewhile
from operator import eq

from ptxfix._source import Source
from ptxfix._workspace import CPP_SUFFIX

Folder = tuple[str, ...]

FILE_NAME = re.compile(rb"[\w-]++\.\w+")
COMPUTED_STEM = rb"""(?:[*?%})"']|\$\w+)"""  # it ends in a wildcard or a variable
COMPUTED_NAME = re.compile(COMPUTED_STEM + CPP_SUFFIX)
_WHOLE_FOLDER = rb"""\b(?:listdir|scandir|iterdir|os\.walk)\(|/(?<=\w/)\*[\s)"']"""
COMPUTED_FILE = re.compile(rb"%b|%%s%b|%b" % (COMPUTED_NAME.pattern, CPP_SUFFIX, _WHOLE_FOLDER))
COMPUTED_HEADER = re.compile(rb"""["'/](?:\{[^{}]*\}|%s|\*)?\.(?:h|hpp|cuh|inc)["']""")
_KEPT_WAYS = 4096
_COMMENT = re.compile(rb"#(?<!\S#) .*")


def without_comments(script: bytes) -> bytes:
    return _COMMENT.sub(b"", script)


def file_names(text: bytes) -> list[str]:
    return list(map(os.fsdecode, FILE_NAME.findall(b" ".join(each for each in text.split() if b"." in each))))


def leading_to(scripts: Iterable[Source], files: Iterable[Source]) -> list[Source]:
    """Those that stand at or above one of the files, or that spell the way to it."""
    folders = set(map(_folder_of, files))
    return [script for script in scripts if any(_leads_to(script, each) for each in folders)]


def leading_with_their_folders(scripts: Iterable[Source], others: Sequence[Source], files: set[Source]) -> list[Source]:
    """Any script under the same top folder may spell the way for one, as a package's settings do."""
    tops = ((each, _folder_of(each)[:1]) for each in scripts)
    return [
        each for each, top in tops if leading_to([each, *(it for it in others if _folder_of(it)[:1] == top)], files)
    ]


@lru_cache(maxsize=_KEPT_WAYS)
def _leads_to(script: Source, folder: Folder) -> bool:
    up, down = _parted(_folder_of(script), folder)
    return not up or spells(script.text, down)


def difference(one: Source, other: Source) -> list[Folder]:
    """The part of each file's folder that the other's lacks."""
    backwards = (each[::-1] for each in _parted(_folder_of(one), _folder_of(other)))
    return [each[::-1] for each in _parted(*backwards)]


def spells(text: bytes, way: Folder) -> bool:
    """Its first two steps, of which the second may be a wildcard."""
    first, *others = [re.escape(os.fsencode(each)) for each in way] or [b""]
    second = rb"(?:\W{1,6}%b|[/\\][*$%%{])" % others[0] if others else b""
    return re.search(first + second, text) is not None


def _folder_of(source: Source) -> Folder:
    return tuple(source.name.split("/")[:-1])


def _parted(one: Folder, other: Folder) -> tuple[Folder, Folder]:
    shared = len(list(takewhile(bool, map(eq, one, other))))
    return one[shared:], other[shared:]
