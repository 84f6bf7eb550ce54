"""Which of a fatbin's images an sm_12x card would load."""

from collections.abc import Sequence

from ptxfix._binary.fatbin import Image, Kind, Target

_FAMILY = 12
_MEMBERS = (120, 121)
_FIRST_WITH_BULK_COPIES = 90


def is_affected(arch: int) -> bool:
    return arch // 10 == _FAMILY


def may_be_compiled_to_a_call(target: Target) -> bool:
    """Whether PTX for this target can hold a bulk copy, and some sm_12x card can compile it."""
    cards = (target.number,) if is_affected(target.number) else _MEMBERS
    return target.number >= _FIRST_WITH_BULK_COPIES and any(_suits(target, card) for card in cards)


def loaded(images: Sequence[Image], card: int) -> list[Image]:
    """Every sm_12x cubin, and where none of them suits the card, the PTX that the driver would compile instead."""
    cubins = [image for image in images if image.kind == Kind.CUBIN and is_affected(image.target.number)]
    if any(_suits(cubin.target, card) for cubin in cubins):
        return cubins
    ptx = [image for image in images if image.kind == Kind.PTX and may_be_compiled_to_a_call(image.target)]
    choices = [image for image in ptx if _suits(image.target, card)] or ([] if cubins else ptx)
    best = max((image.target for image in choices), key=_preference, default=None)
    return cubins + [image for image in choices if image.target == best]


def _suits(target: Target, card: int) -> bool:
    if target.suffix == "a":
        return target.number == card
    return target.number <= card and (target.suffix != "f" or is_affected(target.number))


def _preference(target: Target) -> tuple[int, int]:
    return target.number, ("", "f", "a").index(target.suffix)
