"""What the bytes of a Python file show of a copy. Most files have none of it, and are never parsed."""

import re
from collections.abc import Iterator

from ptxfix._model import Skipped
from ptxfix._ptx.bulk import NVVM_INTRINSIC
from ptxfix._source import Source

# Each pattern starts with a literal, which is searched for many times faster.
_OPCODE = re.compile(
    rb"""bulk(?:(?<=async\.bulk)|(?<=async_\.bulk)|(?<=[."'}]bulk))(?=[.{%$@"'\r\n),\[])
         (?!(?:\.tensor|\.\dd|\.tile)*+\.(?:commit_group|wait_group|prefetch|global_?\.shared))""",
    re.VERBOSE,
)
_LONE_WORD = (b'"bulk"', b"'bulk'")  # it is common, and makes an opcode only with the word before it
_OTHER_WORD = re.compile(rb"""async(?<=[."']async)_?["'.,]""")
_OPCODE_END = re.compile(rb"cluster\Wglobal(?<=shared[:_][:_]cluster\Wglobal)")
_OPEN_END = re.compile(rb"\}\.global\.mbarrier::complete_tx")
_LIBRARY_CALL = re.compile(
    rb"""cp_async_bulk(?:(?<=::cp_async_bulk)|[^\s(]*(?:_global_to_shared|["'}%]|\s*\([^;)]*space_))"""
)
_MEMCPY = re.compile(rb"memcpy_async(?:(?<=::memcpy_async)|(?<!\.memcpy_async)(?:_tx\b|\s*\([^;]{0,200}bar))")
_WRAPPER = re.compile(rb"(?:%b|_cp_async_bulk(?<=ptx_cp_async_bulk)|bulk\.tensor\.g2c)(?![\w`])" % NVVM_INTRINSIC)
_COMMENT_START = re.compile(rb"(?:^|\s)#")


def offsets(text: bytes) -> Iterator[int]:
    """Of what may be a part of a copy."""
    patterns = (_OPCODE, _OPCODE_END, _OPEN_END, _LIBRARY_CALL, _MEMCPY)
    found = (each for pattern in patterns for each in pattern.finditer(text))
    starts = (each.start() for each in found)
    return (at for at in starts if text[at - 1 : at + 5] not in _LONE_WORD or _OTHER_WORD.search(text))


def wrappers(source: Source) -> Iterator[Skipped]:
    """A library function that emits the cluster form leaves no opcode in the source to edit."""
    for use in _WRAPPER.finditer(source.text):
        line, name = source.line_of(use.start()), use[0]
        before = source.text[source.line_starts[line - 1] : use.start()]
        is_own = b"def %b(" % name in source.text and not before.endswith(b".")
        if not is_own and not _COMMENT_START.search(before):
            reason = f"`{name.decode()}` (line {line}) emits its copy inside a library; audit what it builds"
            yield Skipped(source.name, reason)
            return
