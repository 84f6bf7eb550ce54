"""The fix for text in memory, as a code generator has it."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ptxfix import _engine
from ptxfix._build.options import BuildOptions
from ptxfix._errors import PtxfixError
from ptxfix._model import DEFINE, TARGETS, Guard, Options, Unproven
from ptxfix._source import Source
from ptxfix._workspace import Workspace

_SUFFIXES = {"cuda": "cu", "python": "py"}


@dataclass(frozen=True)
class ResultSite:
    """One bulk copy, at its place in the text that was given."""

    line: int
    column: int
    rule: str
    verdict: Literal["local", "unproven", "remote", "cluster", "unaffected"]
    reason: str
    opcode: str
    fixed: bool


Site = ResultSite  # its public name; inside the package, a site is the model's


@dataclass(frozen=True)
class Result:
    text: str
    sites: tuple[ResultSite, ...]
    skipped: tuple[str, ...]  # why parts of the text were not understood


def fix_source(
    code: str,
    *,
    language: Literal["cuda", "python"] = "cuda",
    guard: Literal["arch", "toolkit", "none"] = "arch",
    unproven: Literal["skip", "trap", "assume"] = "skip",
    defines: Iterable[str] = (),
    compile: Literal["none", "needed"] = "none",
    arch: str | None = None,
) -> Result:
    """Rewrite the copies that are proved local, taking `code` as the whole program.

    The keywords mean what the flags of `ptxfix check` and `apply` mean. Nothing is read, run or compiled, unless
    `compile="needed"` lets nvcc prove the kernels that use a cluster. Raises ValueError for a bad keyword.
    """
    if language not in _SUFFIXES:
        raise ValueError(f"language must be 'cuda' or 'python', not {language!r}")
    if isinstance(defines, str):
        raise TypeError("defines must be a list of 'NAME' or 'NAME=VALUE', not one string")
    if compile not in ("none", "needed"):
        raise ValueError(f"compile must be 'none' or 'needed', not {compile!r}")
    if arch is not None and arch not in TARGETS:
        raise ValueError(f"arch must be one of {', '.join(TARGETS)}, not {arch!r}")
    options = Options(paths=(), guard=Guard(guard), unproven=Unproven(unproven), defines=tuple(defines))
    if malformed := [each for each in options.defines if not DEFINE.fullmatch(each)]:
        raise ValueError(f"defines must be 'NAME' or 'NAME=VALUE', not {malformed[0]!r}")
    return _fixed(
        code, f"source.{_SUFFIXES[language]}", options, BuildOptions(arch=arch) if compile == "needed" else None
    )


def fix_ptx(text: str) -> Result:
    """Rewrite the copies of a PTX module that are proved local, where its `.version` and `.target` allow it."""
    return _fixed(text, "module.ptx", Options(paths=()))


def _fixed(text: str, name: str, options: Options, build: BuildOptions | None = None) -> Result:
    if not isinstance(text, str):
        raise TypeError(f"the code must be a str, not {type(text).__name__}")
    source = Source(Path("/", name), name, text.encode(errors="surrogatepass"))
    workspace = Workspace.of([source])
    try:
        compiler = None
        if build:
            from ptxfix._proof.compiled import nvcc_compiler

            compiler = nvcc_compiler(workspace, options, build)
        plan = _engine.plan_workspace(workspace, options, compiler)
    except PtxfixError as error:
        raise ValueError(str(error)) from error
    sites = (
        ResultSite(
            each.span.line, each.span.column, each.rule, each.verdict.value, each.reason, each.opcode, each.fixable
        )
        for each in plan.sites
    )
    new_text = plan.changes[0].new_data.decode(errors="surrogatepass") if plan.changes else text
    return Result(new_text, tuple(sites), tuple(each.reason for each in plan.skipped))
