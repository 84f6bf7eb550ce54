"""Keep the lines that an edit adds within the project's `.clang-format` column limit."""

import re
import sys
import textwrap
from pathlib import Path

from ptxfix._cuda.lexer import mask

NO_LIMIT = sys.maxsize
_LIMIT = re.compile(rb"(?m)^ColumnLimit:\s*['\"]?(\d{1,6})")
_STYLE = re.compile(rb"(?m)^BasedOnStyle:\s*['\"]?(\w+)")
_KEEPS_ITS_LINES = re.compile(rb'["#\\;](?!\Z)|/[/*]')
_LINE_BREAK = re.compile(rb"(\()?[ \t]*[\r\n]\s*")
_OF_STYLE = {b"webkit": NO_LIMIT, b"microsoft": 120, b"gnu": 79}
_OF_OTHER_STYLES = 80
_NARROWEST = 40  # of a comment's text, however deep it is indented


def column_limit(file: Path, root: Path) -> int:
    folders = (folder for folder in file.parents if folder.is_relative_to(root))
    settings = (folder / name for folder in folders for name in (".clang-format", "_clang-format"))
    for text in (each.read_bytes() for each in settings if each.is_file()):
        style = found[1].lower() if (found := _STYLE.search(text)) else b""
        if limit := _LIMIT.search(text):
            return int(limit[1]) or NO_LIMIT
        if style != b"inheritparentconfig":
            return _OF_STYLE.get(style, _OF_OTHER_STYLES)
    return NO_LIMIT


def comment_lines(comment: str, indent: bytes, limit: int) -> list[bytes]:
    width = max(limit - len(indent.expandtabs()) - len("// "), _NARROWEST)
    return [indent + b"// " + line.encode() for line in textwrap.wrap(comment, width, break_on_hyphens=False)]


def condition_lines(condition: str, limit: int) -> list[bytes]:
    return _broken(f"#if {condition}".encode(), rb"(?<=&&) |(?<=\|\|) ", b"    ", b" \\", limit)


def statement_lines(new: bytes, old: bytes, limit: int) -> list[bytes]:
    """With their ends. Only what the edit made longer is broken, after a comma."""
    longest, lines = max(limit, *map(len, old.splitlines())), []
    continuation = b" \\" if new.lstrip().startswith(b"#") else b""
    if len(new.splitlines()[0]) > longest and not _KEEPS_ITS_LINES.search(new):  # they were aligned to the first
        new = _LINE_BREAK.sub(lambda found: found[1] or b" ", new)
    for line in new.splitlines(keepends=True):
        text = line.rstrip(b"\r\n")
        indent = text[: len(text) - len(text.lstrip())] + b"    "
        parts = _broken(text, rb"(?<=,) ", indent, continuation, limit) if len(text) > longest else [text]
        lines += [*parts[:-1], parts[-1] + line[len(text) :]]
    return lines


def _broken(line: bytes, at_blank: bytes, indent: bytes, continuation: bytes, limit: int) -> list[bytes]:
    blanks = [
        each.start()
        for each in re.finditer(at_blank, mask(line))
        if len(indent) < each.start() < len(line.rstrip(b" \\"))
    ]
    if len(line) <= limit or not blanks:
        return [line]
    cut = max((each for each in blanks if each + len(continuation) <= limit), default=blanks[0])
    return [line[:cut] + continuation, *_broken(indent + line[cut + 1 :], at_blank, indent, continuation, limit)]
