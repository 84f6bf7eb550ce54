"""The last net: files that spell the pieces of a copy, in which no front end put one together."""

import re
import string
from collections.abc import Iterator, Set

from ptxfix._cuda.files import File, Region
from ptxfix._model import Skipped
from ptxfix._source import Source
from ptxfix._workspace import FileKind, Workspace

_STATE_SPACE = re.compile(rb"""::(?:cluster|(?<=shared::)(?=["'{$%]))""")
_IN_AN_OPCODE = f"{string.ascii_letters}{string.digits}_.:".encode()
_STARTS_A_PIECE = re.compile(rb"(?:(?:cp\.async)?\.?bulk(?:\.tensor|\.\dd|\.tile)*)?\.?(?:shared)?")
# As another instruction does, or a sentence, or a whole copy that was taken for prose.
_GOES_ON = re.compile(rb"[\w.:]*(?:\.shared|multicast|cta_group|\.[bu]\d\d|[`,]? +(?:[a-z]+[\s,]|\()|\s*\[)")
_IS_PROSE = re.compile(rb'(?:^|[\s"])(?:#\s|//)|^\s*[!;*]|\w \w+ `*\Z')
_WHOLE = re.compile(rb"cp\.async[\w.:]*complete_tx")


def unexplained(workspace: Workspace, explained: Set[str]) -> Iterator[Skipped]:
    """`explained` are the paths that have a site, or that are named already."""
    for source in (each for each in workspace.sources if workspace.says_bulk(each) and each.name not in explained):
        if _has_the_other_pieces(source, workspace) and (line := _line_of_a_state_space(source, workspace)):
            yield Skipped(source.name, f"line {line} spells a piece of a copy, and the whole could not be put together")


def _has_the_other_pieces(source: Source, workspace: Workspace) -> bool:
    is_spelled = b"complete_tx" in source.text and b"cluster" in source.text
    return is_spelled and not workspace.is_a_rule(source) and workspace.is_selected(source)


def _line_of_a_state_space(source: Source, workspace: Workspace) -> int | None:
    text, kind = source.text, workspace.kind(source)
    file = File(source) if kind is FileKind.CUDA else None
    for found in _STATE_SPACE.finditer(text):
        line = text[text.rfind(b"\n", 0, found.start()) + 1 : found.start()]
        before = line.rstrip(_IN_AN_OPCODE)
        if not _STARTS_A_PIECE.fullmatch(line, len(before)) or _GOES_ON.match(text, found.end()):
            continue
        if kind is FileKind.PYTHON and _WHOLE.match(text, found.start() - len(line) + len(before)):
            continue  # it was followed to all its uses
        if not _IS_PROSE.search(before) and (not file or file.region_at(found.start()) is Region.LITERAL):
            return source.line_of(found.start())
    return None
