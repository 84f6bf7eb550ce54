"""Bulk copies into shared memory: which instructions are ones, and which operand is which."""

import re
from dataclasses import dataclass

from ptxfix._ptx.instructions import Instruction, Modifier, instructions

CLUSTER = "shared::cluster"
CTA = "shared::cta"
_SPACES = {CLUSTER: CLUSTER, CTA: CTA, "shared": CTA, "global": "global"}
_FAMILIES = (("cp", "async", "bulk"), ("cp", "reduce", "async", "bulk"))
_RANK_FROM_OPERAND = re.compile(r"%\d+d")  # inline asm may spell 1d to 5d with an "n" operand


@dataclass(frozen=True)
class BulkCopy:
    instruction: Instruction
    family: str  # cp.async.bulk, cp.async.bulk.tensor, or their cp.reduce forms
    space: Modifier  # names the destination's state space
    source_space: str
    modifiers: tuple[str, ...]  # all but the family and the two state spaces

    @property
    def destination_space(self) -> str:
        return _SPACES[self.space.name]

    @property
    def is_unicast_load(self) -> bool:
        return self.source_space == "global" and not any(
            name.startswith(("multicast", "cta_group")) for name in self.modifiers
        )

    @property
    def destination(self) -> str | None:
        return self._address(0)

    @property
    def barrier(self) -> str | None:
        if self.family.endswith("tensor"):
            return self._address(2)
        return self._address(5 if "ignore_oob" in self.modifiers else 3)  # it adds two byte counts after the size

    def _address(self, position: int) -> str | None:
        """The text between an operand's brackets, or None where the operand is missing or no address."""
        operand = self.instruction.operands[position] if position < len(self.instruction.operands) else ""
        return operand[1:-1].strip() if operand.startswith("[") and operand.endswith("]") else None


def bulk_copy(instruction: Instruction) -> BulkCopy | None:
    """The instruction as a bulk copy into shared memory, if it is one. Modifiers may come in any order."""
    family = next((words for words in _FAMILIES if instruction.words[: len(words)] == words), None)
    if family is None:
        return None
    rest = instruction.modifiers[len(family) - 1 :]
    spaces = [modifier for modifier in rest if modifier.name in _SPACES]
    if not spaces or spaces[0].name == "global":
        return None
    others = [modifier.name for modifier in rest if modifier not in spaces[:2]]
    return BulkCopy(
        instruction,
        family=".".join([*family, "tensor"] if "tensor" in others else family),
        space=spaces[0],
        source_space=_SPACES[spaces[1].name] if len(spaces) > 1 else "",
        modifiers=tuple(_RANK_FROM_OPERAND.sub("1d", name) for name in others if name != "tensor"),
    )


def bulk_copies(text: str) -> list[BulkCopy]:
    """The copies in PTX text, which may be a bare opcode."""
    return [copy for instruction in instructions(text) if (copy := bulk_copy(instruction))]
