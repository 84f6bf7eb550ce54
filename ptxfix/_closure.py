"""All that some items lead to, in any number of steps."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

Item = TypeVar("Item", bound=Hashable)


def closure(items: Iterable[Item], following: Callable[[Item], set[Item]]) -> set[Item]:
    reached = set(items)
    new = reached
    while new := set[Item]().union(*map(following, new)) - reached:
        reached |= new
    return reached
