"""Kernels written in Python: TVM TIRx, inline PTX in CuTe DSL and Triton, and CUDA in Python strings."""

import gc
from collections.abc import Iterator

from ptxfix._finding import Finding
from ptxfix._model import Options, Skipped
from ptxfix._python import signs
from ptxfix._workspace import FileKind, Workspace


def find(workspace: Workspace, options: Options) -> Iterator[Finding | Skipped]:
    modules = (each for each in workspace.sources if workspace.kind(each) is FileKind.PYTHON)
    sources = [each for each in modules if signs.may_hold_a_copy(each.text) and workspace.is_selected(each)]
    if sources:
        from ptxfix._python.files import findings_in

        if workspace.is_large:
            gc.collect()  # the indexes of the C++ front end are full of cycles
        yield from findings_in(workspace, options, sources)
