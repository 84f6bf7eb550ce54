"""Flags that any script may give a unit, and that change its code with no `#if`: the standard, and `NDEBUG`."""

import re
from collections.abc import Iterator
from dataclasses import replace

from ptxfix._build.flags import Flags
from ptxfix._source import Source
from ptxfix._workspace import FileKind, Workspace

_STANDARD = re.compile(rb"(?:std\W+(?:c|gnu)\+\+|CUDA_STANDARD\W+|cuda_std_)(14|17|20|23|[$%{])")
_NVCCS_OWN = "17"
_ASSERTS = re.compile(rb"(?i:(?<!static_)assert)\w*\s*\(|NDEBUG")


def standards(workspace: Workspace) -> list[str]:
    scripts = (each for each in workspace.sources if workspace.kind(each) is not FileKind.CUDA)
    own = (each for each in scripts if b"++" in each.text or b"CUDA" in each.text if not workspace.dependency(each))
    spelled = {_NVCCS_OWN, *(year.decode() for each in own for year in _STANDARD.findall(each.text))}
    return sorted({f"c++{year}" for each in spelled for year in ([each] if each.isdigit() else ["17", "20"])})


def other_flags(flags: Flags, spelled: list[str], files: list[Source], *, may_set_ndebug: bool) -> Iterator[Flags]:
    """`spelled` are the standards, and `files` the project's own that the unit reads."""
    choices = [flags.macros]
    if may_set_ndebug and any(_ASSERTS.search(each.text) for each in files):
        choices.append(flags.macros | {"NDEBUG": None if flags.macros.get("NDEBUG") else "NDEBUG"})
    made = (replace(flags, std=std, macros=each) for std in dict.fromkeys([flags.std, *spelled]) for each in choices)
    return (each for each in made if each != flags)
