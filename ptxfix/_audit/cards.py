"""The affected cards, and what the call is estimated to cost on one."""

import re
from typing import NamedTuple

from ptxfix._errors import PtxfixError

# As public reports give them. None was measured for this project.
DEFAULT_STACK_BYTES = 1024
RAISED_STACK_BYTES = (14_400, 14_640)
THREADS_PER_SM = 1536

COMMON_ARCH = 120


class Card(NamedTuple):
    name: str  # empty where only the number of SMs is known
    sms: int
    arch: int = COMMON_ARCH

    @property
    def lost_bytes(self) -> tuple[int, int]:
        """The least and the most."""
        low, high = ((limit - DEFAULT_STACK_BYTES) * self.sms * THREADS_PER_SM for limit in RAISED_STACK_BYTES)
        return low, high


CARDS = (
    Card("RTX 5050", 20),
    Card("RTX 5060", 30),
    Card("RTX 5060 Ti", 36),
    Card("RTX 5070", 48),
    Card("RTX 5070 Ti", 70),
    Card("RTX 5080", 84),
    Card("RTX 5090", 170),
    Card("RTX 5050 Laptop", 20),
    Card("RTX 5060 Laptop", 26),
    Card("RTX 5070 Laptop", 36),
    Card("RTX 5070 Ti Laptop", 46),
    Card("RTX 5080 Laptop", 60),
    Card("RTX 5090 Laptop", 82),
    Card("RTX PRO 2000", 34),
    Card("RTX PRO 4000", 70),
    Card("RTX PRO 4500", 82),
    Card("RTX PRO 5000", 110),
    Card("RTX PRO 6000", 188),
    Card("GB10", 48, arch=121),
    Card("DGX Spark", 48, arch=121),
)
_NOISE = re.compile(r"nvidia|geforce|rtx|blackwell|workstation|server|max-?q|edition|sff|gpu|[\W_]")


def card_named(name: str) -> Card:
    """Takes "5090", "rtx-5090" and what nvidia-smi prints alike."""
    for card in CARDS:
        if _NOISE.sub("", card.name.lower()) == _NOISE.sub("", name.lower()):
            return card
    known = ", ".join(card.name for card in CARDS)
    raise PtxfixError(f"{name!r} is not an sm_12x card that ptxfix knows. Give --sms N, or one of: {known}.")


EXAMPLES = tuple(map(card_named, ("RTX 5060", "RTX 5070 Ti", "RTX 5090")))
