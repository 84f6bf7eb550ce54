"""A change to a file, in the form in which git stores it."""

import hashlib
from typing import NamedTuple

from ptxfix._source import Source


class BlobChange(NamedTuple):
    source: Source
    name: str  # relative to the top of the checkout
    mode: str
    old: bytes
    new: bytes
    algorithm: str = "sha1"

    @property
    def old_id(self) -> str:
        return self._id(self.old)

    @property
    def new_id(self) -> str:
        return self._id(self.new)

    def _id(self, data: bytes) -> str:
        return hashlib.new(self.algorithm, b"blob %d\0%s" % (len(data), data), usedforsecurity=False).hexdigest()
