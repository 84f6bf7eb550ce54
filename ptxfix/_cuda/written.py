"""A copy in an `asm`, and where in the source its characters stand."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ptxfix._cuda.asm import Asm
from ptxfix._cuda.lexer import Character, Token, covering
from ptxfix._ptx.bulk import CLUSTER, BulkCopy, bulk_copies
from ptxfix._ptx.instructions import code_of
from ptxfix._source import Span

_OPCODE = re.compile(r"cp\.async\.bulk(?:\.(?!global|shared)[\w%]+)*\.shared::cluster(\.[\w:]+)*")
_OPEN_SPACE = re.compile(
    r"(cp\.async\.bulk(?:\.(?!global|shared|prefetch|commit_group|wait_group)(?:%\d+d|[\w:]+))*\.?(?:shared:*)?)(?:\?+|%\d+(?![\dd]))\.?(\S*)"
)
_OPEN_WORD = re.compile(r"\?|\.?%\d+(?![\dd])")
_OPEN_START = re.compile(r"(?<![\w.])%\d+[\w.]*?\.?shared::(?:cluster|%\d+)(\.global\.[\w.:]*)")
_OPEN_MIDDLE = re.compile(r"(?<![\w.:%])(?!cp\.async\.bulk)[\w.%]*%\d[\w.]*?(\.global\.mbarrier::complete_tx[\w.:]*)")


class Written(NamedTuple):
    """A copy, and the statement that holds it."""

    statement: Asm
    copy: BulkCopy

    @property
    def is_cluster(self) -> bool:
        return self.copy.destination_space == CLUSTER

    @property
    def space(self) -> Sequence[Character]:
        """The characters of `cluster`, or of whatever ends the state space."""
        start, name = self.copy.space.start, self.copy.space.name
        return self.statement.characters[start + name.rfind(":") + 1 : start + len(name)]

    @property
    def space_token(self) -> Token:
        return self.space[0].token

    @property
    def anchor(self) -> Span:
        """The same for every expansion of one piece of text."""
        return span_of(self.space[0], self.space[0])

    @property
    def where(self) -> Span | None:
        return self.space_token.use

    @property
    def opcode_span(self) -> Span:
        instruction = self.copy.instruction
        opcode = self.statement.characters[instruction.opcode_start : instruction.opcode_end]
        here = [each for each in opcode if each.token.definition == self.space_token.definition]
        return span_of(here[0], here[-1])

    @property
    def place(self) -> Span:
        """From the `asm` to the end of the opcode; or the opcode alone, if that tells more."""
        keyword = self.statement.tokens[0]
        is_alone = self.statement.text.count(".async.bulk") == 1
        is_one_text = keyword.definition == self.space_token.definition
        return covering(keyword.span, self.opcode_span) if is_alone and is_one_text else self.opcode_span


def copies_in(statement: Asm) -> list[Written]:
    """Those whose opcode is spelled to its end."""
    text = statement.text
    return [Written(statement, each) for each in bulk_copies(text) if not _is_open(each, text)]


def open_copies_in(statement: Asm) -> list[BulkCopy]:
    """Those with a part that is an operand, or a macro that no file defines. An open state space is the cluster's."""
    ptx = statement.text
    opcodes = [f"cp.async.bulk.{CLUSTER}{rest}" for rest in (*_OPEN_START.findall(ptx), *_OPEN_MIDDLE.findall(ptx))]
    for found in _OPEN_SPACE.finditer(ptx) if "bulk" in ptx else ():
        start = found[1].rpartition("shared")[0] or found[1]
        rest = found[2] if "global" in found[2] or "shared" in found[2] else f"global.{found[2]}"
        if "bulk_group" not in rest:
            opcodes.append(_OPEN_WORD.sub("", f"{start.rstrip('.')}.{CLUSTER}.{rest}").rstrip("."))
    if CLUSTER in ptx:
        read = {each.copy.instruction.opcode_start for each in copies_in(statement)}
        unread = (each for each in _OPCODE.finditer(code_of(ptx)) if each.start() not in read)
        opcodes += (each[0] if each[1] else f"{each[0]}.global" for each in unread)
    return [copy for each in dict.fromkeys(opcodes) for copy in bulk_copies(each)[:1]]


def _is_open(copy: BulkCopy, ptx: str) -> bool:
    end = copy.instruction.opcode_end
    is_open = ptx.startswith("?", end) or any("%" in each for each in copy.modifiers)
    return is_open and copy.destination_space == CLUSTER


def span_of(first: Character, last: Character) -> Span:
    return Span(first.token.span.source, first.start, max(last.end, first.end))
