"""What the bytes of a Python file show of a copy. Most files have none of it, and are never parsed."""

import re
from collections.abc import Iterator

# Each pattern starts with a literal, which is searched for many times faster.
_OPCODE = re.compile(
    rb"""bulk(?:(?<=async\.bulk)|(?<=async_\.bulk)|(?<=[."'}]bulk))(?=[.{%$@"'\r\n),\[])
         (?!(?:\.tensor|\.\dd|\.tile)*+\.(?:commit_group|wait_group|prefetch|global_?\.shared))""",
    re.VERBOSE,
)
_LONE_WORD = (b'"bulk"', b"'bulk'")  # it is common, and makes an opcode only with the word before it
_OTHER_WORD = re.compile(rb"""async(?<=[."']async)_?["'.,]""")
_OPCODE_END = re.compile(rb"cluster\.global(?<=shared[:_][:_]cluster\.global)")
_OPEN_END = re.compile(rb"\}\.global\.mbarrier::complete_tx")
_LIBRARY_CALL = re.compile(
    rb"""cp_async_bulk(?:(?<=::cp_async_bulk)|[^\s(]*(?:_global_to_shared|["'}%]|\s*\([^;)]*space_))"""
)
_MEMCPY = re.compile(rb"memcpy_async(?:(?<=::memcpy_async)|(?<!\.memcpy_async)(?:_tx\b|\s*\([^;]{0,200}bar))")


def may_hold_a_copy(text: bytes) -> bool:
    return (
        any(each in text for each in (b"bulk", b".global", b"memcpy_async")) and next(offsets(text), None) is not None
    )


def offsets(text: bytes) -> Iterator[int]:
    """Of what may be a part of a copy."""
    patterns = (_OPCODE, _OPCODE_END, _OPEN_END, _LIBRARY_CALL, _MEMCPY)
    found = (each for pattern in patterns for each in pattern.finditer(text))
    starts = (each.start() for each in found)
    return (at for at in starts if text[at - 1 : at + 5] not in _LONE_WORD or _OTHER_WORD.search(text))
