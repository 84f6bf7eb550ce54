"""The fix for text in memory, as a code generator has it."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ptxfix import _engine
from ptxfix._errors import PtxfixError
from ptxfix._model import Guard, Options, Unproven
from ptxfix._source import Source
from ptxfix._workspace import Workspace

_SUFFIXES = {"cuda": "cu", "python": "py"}


@dataclass(frozen=True)
class Site:
    """One bulk copy, at its place in the text that was given."""

    line: int
    column: int
    rule: str
    verdict: Literal["local", "unproven", "remote", "cluster", "unaffected"]
    reason: str
    opcode: str
    fixed: bool


@dataclass(frozen=True)
class Result:
    text: str
    sites: tuple[Site, ...]
    skipped: tuple[str, ...]  # why parts of the text were not understood


def fix_source(
    code: str,
    *,
    language: Literal["cuda", "python"] = "cuda",
    guard: Literal["arch", "toolkit", "none"] = "arch",
    unproven: Literal["skip", "trap", "assume"] = "skip",
    defines: Iterable[str] = (),
) -> Result:
    """Rewrite the copies that are proved local, taking `code` as the whole program. Nothing is read, run or compiled.

    The keywords mean what the flags of `ptxfix apply` mean. Raises ValueError for one that is not valid.
    """
    if language not in _SUFFIXES:
        raise ValueError(f"language must be 'cuda' or 'python', not {language!r}")
    if isinstance(defines, str):
        raise TypeError("defines must be a list of 'NAME' or 'NAME=VALUE', not one string")
    options = Options(paths=(), guard=Guard(guard), unproven=Unproven(unproven), defines=tuple(defines))
    return _fixed(code, f"source.{_SUFFIXES[language]}", options)


def fix_ptx(text: str) -> Result:
    """Rewrite the copies of a PTX module that are proved local, where its `.version` and `.target` allow it."""
    return _fixed(text, "module.ptx", Options(paths=()))


def _fixed(text: str, name: str, options: Options) -> Result:
    if not isinstance(text, str):
        raise TypeError(f"the code must be a str, not {type(text).__name__}")
    source = Source(Path("/", name), name, text.encode(errors="surrogatepass"))
    try:
        plan = _engine.plan_workspace(Workspace.of([source]), options)
    except PtxfixError as error:
        raise ValueError(str(error)) from error
    sites = (
        Site(each.span.line, each.span.column, each.rule, each.verdict.value, each.reason, each.opcode, each.fixable)
        for each in plan.sites
    )
    new_text = plan.changes[0].new_data.decode(errors="surrogatepass") if plan.changes else text
    return Result(new_text, tuple(sites), tuple(each.reason for each in plan.skipped))
