"""The programs in `hard/`: corners of C++ in which a peer's address hides, or a local one looks like a peer's.

Each is a table with a `label` and the `code` of k.cu. Its other keys are fields of `Program`. `@NAME` in a file stands
for that part of parts.md. The tables stand in Markdown, which ptxfix does not read: it would take their scripts for
ones that change `samples/`.
"""

import re
import tomllib
from pathlib import Path

from tests.proof.program import MAIN, Label, Program

_FOLDER = Path(__file__).with_name("hard")


def _tables(path):
    return tomllib.loads(path.read_text().split("```")[1].removeprefix("toml"))


_PARTS = _tables(_FOLDER / "parts.md")


def with_parts(text):
    return re.sub(r"@([A-Z][A-Z\d]+)\s", lambda found: _PARTS[found[1]], text)


def _program(name, label, code, files=(), outside=(), defines=(), **more):
    files = {MAIN: code, **dict(files)}
    if any("common.cuh" in text for text in files.values()):
        files["common.cuh"] = "#pragma once\n@INCLUDES @PEER @LOAD\n"
    files, outside = ({path: with_parts(text) for path, text in dict(each).items()} for each in (files, outside))
    return Program(name, Label(label), files, outside, tuple(defines), **more)


PROGRAMS = {
    name: _program(name, kinds=(path.stem,), **table)
    for path in sorted(_FOLDER.glob("*.md"))
    if path.stem != "parts"
    for name, table in _tables(path).items()
}
