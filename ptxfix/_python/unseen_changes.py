"""What may change a kernel, or give it a cluster, with no name that leads there."""

import os
import re
from functools import cache, cached_property

from ptxfix._embedded.constructs import construct_in
from ptxfix._python.imports import Imports, module_path
from ptxfix._python.module import UnreadableError
from ptxfix._python.peer_texts import PeerTexts
from ptxfix._source import Source, readable
from ptxfix._workspace import FileKind

_NUM_CTAS = re.compile(rb"""num_ctas["']?\s*[:=]\s*+(?!1\b)""")
_LANGUAGE = rb"(?:tl|gl|triton|cute|cutlass|T|tvm)\b"
_TVM_HOOK = b"callback_cuda_postproc"  # it edits the text of every kernel
_EXTENDS_A_LANGUAGE = re.compile(
    rb"(?:setattr|vars)\(%b|[\n;] *+%b(?:(?:\.\w+)*\.__dict__|((?:\.\w+)+) *=(?!=))|%b"
    % (_LANGUAGE, _LANGUAGE, _TVM_HOOK)
)
_DATA = (".json", ".yaml", ".yml", ".toml", ".txt", ".ini", ".cfg")


class UnseenChanges:
    """Each `refuse_` raises UnreadableError if it finds one."""

    def __init__(self, imports: Imports, texts: PeerTexts) -> None:
        self._imports = imports
        self._workspace = imports.workspace
        self._texts = texts
        self.refuse_edits = cache(self._refuse_edits)

    def _refuse_edits(self, module: Source) -> None:
        for text in (each for each in self._texts.with_mappings if self._may_change(each, module)):
            raise UnreadableError(f"a peer's address is made in {text.name}, which may change {module.name}")

    def refuse_clusters(self, module: Source) -> None:
        """Those that no name in a kernel or its launchers leads to."""
        for text in (each for each in self._extending_a_language if self._may_serve(each, module)):
            raise UnreadableError(f"{text.name} holds a cluster construct, and adds to a kernel language")
        for data in self._sizes_in_data if b"triton" in module.text else ():
            raise UnreadableError(f"{data.name} gives `num_ctas`, which any launch may take")

    def _may_serve(self, extension: Source, module: Source) -> bool:
        """One with no mapping counts only where the member that it sets is named, if it spells that."""
        members = (
            path.partition(b".__")[0].rpartition(b".")[2] for path in _EXTENDS_A_LANGUAGE.findall(extension.text)
        )
        return extension in self._texts.with_mappings or any(each in module.text for each in members)

    def _may_change(self, text: Source, module: Source) -> bool:
        """As a patch of it, as data that it names, or as a variant of it that nothing imports."""
        if text in self._workspace.patches:
            return os.fsencode(module.path.name) in text.text
        if self._workspace.kind(text) is not FileKind.PYTHON:
            return text.name.endswith(_DATA) and os.fsencode(text.path.name) in module.text
        is_a_variant = text is not module and f"{text.path.stem}_".startswith(f"{module.path.stem}_")
        return is_a_variant and module.path.stem != "__init__" and not self._imports.importers(module_path(text))

    @cached_property
    def _extending_a_language(self) -> list[Source]:
        texts = (each for each in self._texts.all if _EXTENDS_A_LANGUAGE.search(each.text))
        return [each for each in texts if each in self._texts.with_mappings or construct_in(readable(each.text))]

    @cached_property
    def _sizes_in_data(self) -> list[Source]:
        return [each for each in self._workspace.sources if each.name.endswith(_DATA) and _NUM_CTAS.search(each.text)]
