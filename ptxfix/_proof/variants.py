"""Flags that change code with no `#if`, and that any script may give a unit: the standard, fast math and `NDEBUG`."""

import re
from collections.abc import Iterator

from ptxfix._build.flags import Flags
from ptxfix._source import Source
from ptxfix._workspace import FileKind, Workspace

_STANDARD = re.compile(rb"(?:(?:c|gnu)\+\+|CUDA_STANDARD\W+|cuda_std_)(14|17|20|23|[$%{])")
_NVCCS_OWN = "17"
_FAST_MATH = (b"-use_fast_math", b"-ftz")
_ASSERTS = re.compile(rb"(?i:(?<!static_)assert)\w*\s*\(|NDEBUG")


def spelled_flags(workspace: Workspace, *, may_set_standard: bool) -> list[Flags]:
    scripts = (each for each in workspace.sources if workspace.kind(each) is not FileKind.CUDA)
    years, has_fast_math = {_NVCCS_OWN}, False
    for text in (each.text for each in (*scripts, *workspace.instructions) if not workspace.dependency(each)):
        for year in map(bytes.decode, _STANDARD.findall(text) if b"++" in text or b"CUDA" in text else ()):
            years.add(year if year.isdigit() else "20")
        has_fast_math |= any(each in text for each in _FAST_MATH)
    standards = [Flags(std=f"c++{year}") for year in sorted(years) if may_set_standard]
    return standards + [Flags(switches=["--use_fast_math"])] * has_fast_math


def other_flags(flags: Flags, spelled: list[Flags], files: list[Source], *, may_set_ndebug: bool) -> Iterator[Flags]:
    """`files` are the project's own that the unit reads."""
    choices = [Flags()]
    if may_set_ndebug and any(_ASSERTS.search(each.text) for each in files):
        choices.append(Flags(macros={"NDEBUG": None if flags.macros.get("NDEBUG") else "NDEBUG"}))
    made = [flags + Flags()]
    for each in (flags + one + other for one in (Flags(), *spelled) for other in choices):
        if each not in made:
            made.append(each)
            yield each
