"""What the bytes of a Python file say, before it is parsed."""

import re
from collections.abc import Iterator

from ptxfix._model import Skipped
from ptxfix._source import Source

_OPCODE = re.compile(
    rb"""(?:async_?\.bulk(?=[.{%"'\r\n)])|[."'}]bulk(?=\.(?:tensor|shared)))(?:\.tensor|\.\dd|\.tile)*+
         (?:(?P<other>\.(?:commit_group|wait_group|prefetch|global_?\.shared))|(?P<cta>\.shared(?:::|__)cta\.))?
      | async\.?["'](?:[\s,+]|\#[^\n]*)*+[a-z]?["']\.?bulk
      | async_bulk(?:_tensor)?\s*\([^;]{0,80}space_cluster
      | async_bulk\w*_global_to_shared""",
    re.VERBOSE,
)
_PEER = re.compile(rb"mapa|remote_view|leader_smem|map_dsmem|map_shared_rank|<< ?24|0x1000000\b|(?i:0xFEFFFFFF)")
_WRAPPER = re.compile(rb"\.(cp_async_bulk\w*_shared_cluster_global)\(")
_CTA_BYTES = 32 * 2**10


def may_hold_a_copy(code: bytes, *, in_any_form: bool = False) -> bool:
    loads = [found for found in _OPCODE.finditer(code) if not found["other"]]
    return any(not found["cta"] for found in loads) or (bool(loads) and (in_any_form or checks_cta_copies(code)))


def checks_cta_copies(code: bytes) -> bool:
    """Whether to look for a peer's address in copies that are fixed already. In a large file that takes seconds."""
    return len(code) <= _CTA_BYTES and _PEER.search(code) is not None


def wrappers(source: Source) -> Iterator[Skipped]:
    """A library function that emits the cluster form leaves no opcode in the source to edit."""
    for call in _WRAPPER.finditer(source.text):
        line = source.line_of(call.start())
        if b"#" not in source.text[source.line_starts[line - 1] : call.start()]:
            name = call[1].decode()
            yield Skipped(source.name, f"`{name}` (line {line}) emits its copy inside a library; audit what it builds")
            return
