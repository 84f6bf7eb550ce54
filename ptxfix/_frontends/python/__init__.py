"""Kernels written in Python: TVM TIRx, inline PTX in CuTe DSL and Triton, and CUDA in Python strings."""

import re
from collections.abc import Iterator

from ptxfix._frontends.finding import Finding
from ptxfix._model import Options, Skipped
from ptxfix._workspace import FileKind, Workspace

_MAY_COPY = re.compile(rb"cluster|shared(?:::|__)cta\W+global|async\.bulk[.\w]*[{%\"']")


def find(workspace: Workspace, options: Options) -> Iterator[Finding | Skipped]:
    sources = [
        source
        for source in workspace.sources
        if workspace.kind(source) is FileKind.PYTHON
        and (options.parse_everything or (b"bulk" in source.text and _MAY_COPY.search(source.text)))
        and workspace.is_selected(source)
    ]
    if sources:
        from ptxfix._frontends.python.files import findings_in

        yield from findings_in(workspace, options, sources)
