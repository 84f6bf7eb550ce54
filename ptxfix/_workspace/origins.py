"""Recognise code that is kept somewhere else: an edit to this copy would be lost, or is not ours to make."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ptxfix._git.location import git_dir, submodules, top_of
from ptxfix._model import Exemption
from ptxfix._source import readable

Origin = tuple[Exemption, str]

_VENDOR_FOLDER = re.compile(
    r"_?(?:(?:third|3rd)[-_ ]?part(?:y|ies)|vendor(?:ed|s)?|extern(?:als?)?|deps|dependencies|subprojects"
    r"|(?:site|dist)-packages|node_modules)",
    re.IGNORECASE,
)
_GENERATED_FOLDER = re.compile(r"_*(?:auto[-_]?)?generated_*|autogen", re.IGNORECASE)
_GENERATED_FILE = re.compile(r"(?:^|[-_.])(?:generated|(?P<hash>[0-9a-f]{16,}))[-_.]")
_LIBRARIES = {"cutlass": "NVIDIA/cutlass", "cccl": "NVIDIA/cccl", "thunderkittens": "HazyResearch/ThunderKittens"}
_LIBRARY_FOLDER = re.compile(rf"({'|'.join(_LIBRARIES)})(?:[-_](?:src|main|master|v?[\d.]+))?", re.IGNORECASE)
_LIBRARY_PARTS = {"include", "tools", "examples", "libcudacxx", "cub", "thrust", "prototype"}

_OPENING_COMMENTS = re.compile(
    r'(?:[\s\ufeff]+|//.*|/\*(?s:.*?)(?:\*/|\Z)|"""(?s:.*?)(?:"""|\Z)|#(?!\s*(?:define|include)\b).*)*+'
)
_GENERATED_LINE = re.compile(
    r"@generated\b"
    r"|\bdo not (?:hand[- ])?(?:edit|modify)(?:\s*(?:[^\w\s]|$)| (?:this file|by hand|manually|directly|it))"
    r"|^(?:\w+: )?(?:this (?:\w+ ){1,2}(?:is|was|has been) |file |code |frozen )?"
    r"(?:auto(?:matically)?[- ]?|machine[- ])generated\b"
    r"|^(?:\w+: )?this (?:\w+ ){1,2}(?:is|was|has been) generated\b"
    r"|^(?:\w+: )?(?:file |code )?generated (?:by|from|with|file|code|source|device|schedule)\b",
    re.IGNORECASE,
)
_VENDORED_LINE = re.compile(r"^(?:this (?:\w+ ){1,2}(?:is|was) )?vendored (?:from|copy)\b", re.IGNORECASE)
_HEAD_BYTES = 8 * 2**10


class Dependency(NamedTuple):
    top: Path
    origin: Origin


def by_folder(base: Path, parts: Sequence[str]) -> Dependency | None:
    """From the folders that lie between `base`, which the user asked for, and a file."""
    is_asked_for = _VENDOR_FOLDER.fullmatch(base.name) is not None  # and so is each library in it
    first = 1 if is_asked_for else 0
    folders = [base.joinpath(*parts[: depth + 1]) for depth in range(len(parts) - 1)]
    for folder in folders[first:]:
        if top := top_of(folder.parent):
            if (url := submodules(top).get(folder)) is not None:
                return Dependency(folder, (Exemption.SUBMODULE, url or folder.name))
            if git_dir(folder):
                return Dependency(folder, (Exemption.VENDORED, f"{folder.name}, a checkout of its own"))
    for depth in range(first, len(folders)):
        name, child = parts[depth], parts[depth + 1]
        if _VENDOR_FOLDER.fullmatch(name):
            top = folders[min(depth + 1, len(folders) - 1)]
            return Dependency(top, (Exemption.VENDORED, library(parts[depth + 1 :]) or f"{name}/{child}"))
        if _LIBRARY_FOLDER.fullmatch(name) and child in _LIBRARY_PARTS:
            return Dependency(folders[depth], (Exemption.VENDORED, library([name])))
    return None


def by_generated_name(parts: Sequence[str]) -> Origin | None:
    if folder := next((part for part in parts[:-1] if _GENERATED_FOLDER.fullmatch(part)), None):
        return Exemption.GENERATED, f"it is in a folder named {folder}"
    if mark := _GENERATED_FILE.search(parts[-1]):
        return Exemption.GENERATED, f"its name holds {'a content hash' if mark['hash'] else 'the word generated'}"
    return None


def by_opening_comments(text: bytes) -> Origin | None:
    comments = _OPENING_COMMENTS.match(readable(text[:_HEAD_BYTES]))
    for line in comments[0].splitlines() if comments else ():
        words = line.strip('/*#"!=- \t\ufeff')
        if _VENDORED_LINE.search(words):
            return Exemption.VENDORED, words
        if _GENERATED_LINE.search(words):
            return Exemption.GENERATED, words
    return None


def library(parts: Sequence[str]) -> str:
    """The well-known library that these folders belong to, or an empty string."""
    found = (_LIBRARY_FOLDER.fullmatch(part) for part in parts)
    return next((_LIBRARIES[match[1].lower()] for match in found if match), "")
