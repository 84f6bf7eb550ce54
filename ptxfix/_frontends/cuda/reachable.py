"""All that some items lead to, in any number of steps."""

from collections.abc import Callable, Iterable
from typing import TypeVar

Item = TypeVar("Item")


def reachable(start: Iterable[Item], following: Callable[[Item], set[Item]]) -> set[Item]:
    seen = set(start)
    pending = list(seen)
    while pending:
        new = following(pending.pop()) - seen
        seen |= new
        pending += new
    return seen
