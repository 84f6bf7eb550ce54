"""Kernels written in Python: TVM TIRx, inline PTX in CuTe DSL and Triton, and CUDA in Python strings."""

import gc
from collections.abc import Iterator

from ptxfix._finding import Finding
from ptxfix._model import Options, Skipped
from ptxfix._python import signs
from ptxfix._workspace import FileKind, Workspace


def find(workspace: Workspace, options: Options) -> Iterator[Finding | Skipped]:
    sources = []
    for source in workspace.sources:
        text = source.text if workspace.kind(source) is FileKind.PYTHON else b""
        if any(each in text for each in (b"bulk", b".global", b"memcpy_async")) and workspace.is_selected(source):
            yield from signs.wrappers(source)
            if next(signs.offsets(text), None) is not None:
                sources.append(source)
    if sources:
        from ptxfix._python.files import findings_in

        if workspace.is_large:
            gc.collect()  # the indexes of the C++ front end are full of cycles
        yield from findings_in(workspace, options, sources)
