"""The scripts, patches and prose that may use a peer. Only these can spoil a proof from out of sight."""

import re
from functools import cached_property

from ptxfix._python import library
from ptxfix._source import Source
from ptxfix._workspace import FileKind, Workspace

_MAPS = re.compile(library.MAPPING.pattern.encode())
_SIGNS = (
    b"mapa",
    b"map_dsmem",
    b"map_addr",
    b"shared_rank",
    b"block_rank",
    b"remote_view",
    b"2sm_",
)  # these are found faster
_CLUSTER = re.compile(rb"cluster(?<!shared::cluster)(?<!shared__cluster)")


class PeerTexts:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    @cached_property
    def all(self) -> list[Source]:
        workspace = self._workspace
        scripts = (each for each in workspace.sources if workspace.kind(each) not in (FileKind.CUDA, FileKind.PTX))
        texts = (*scripts, *workspace.patches, *workspace.prose)
        return [each for each in texts if _CLUSTER.search(each.text) or _maps(each)]

    @cached_property
    def with_mappings(self) -> list[Source]:
        return list(filter(_maps, self.all))


def _maps(source: Source) -> bool:
    return any(sign in source.text for sign in _SIGNS) and _MAPS.search(source.text) is not None
