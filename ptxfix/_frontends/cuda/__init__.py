"""CUDA C++: bulk copies in `asm` statements and in libcu++ calls."""

from collections.abc import Iterable

from ptxfix._frontends.cuda.asm_sites import AsmSites
from ptxfix._frontends.cuda.libcudacxx import CallSites
from ptxfix._frontends.cuda.program import CudaProgram
from ptxfix._frontends.finding import Finding
from ptxfix._model import Options, Skipped
from ptxfix._workspace import Workspace

__all__ = ["CudaProgram", "find", "find_in"]


def find(workspace: Workspace, options: Options) -> Iterable[Finding | Skipped]:
    return find_in(CudaProgram(workspace, options), workspace)


def find_in(program: CudaProgram, workspace: Workspace) -> Iterable[Finding | Skipped]:
    sources = program.preprocessor.includes.sources
    yield from AsmSites(program, workspace).find(sources)
    yield from CallSites(program).find(
        each for each in sources if b"_async" in each.text and workspace.is_selected(each)
    )
