"""Attributes that are large, and cheap to work out again."""

import weakref
from collections import deque
from collections.abc import Callable
from typing import Any, Generic, TypeVar

Owner = TypeVar("Owner")


class _BoundedProperty(Generic[Owner]):
    def __init__(self, compute: Callable[[Owner], bytes], budget: int) -> None:
        self._compute = compute
        self._budget = budget
        self._name = compute.__name__
        self._holders: deque[tuple[weakref.ref[Owner], int]] = deque()
        self._held = 0

    def __get__(self, owner: Owner, _: Any = None) -> bytes:
        value = vars(owner)[self._name] = self._compute(owner)
        while self._holders and self._held + len(value) > self._budget:
            reference, size = self._holders.popleft()
            self._held -= size
            if (oldest := reference()) is not None:
                vars(oldest).pop(self._name, None)
        self._holders.append((weakref.ref(owner), len(value)))
        self._held += len(value)
        return value


def cached_within(budget: int) -> Callable[[Callable[[Owner], bytes]], _BoundedProperty[Owner]]:
    """A `cached_property` whose oldest values go once those of all objects together take more than `budget` bytes."""
    return lambda compute: _BoundedProperty(compute, budget)
