"""`ptxfix explain`."""

import re
from pathlib import Path

import click

from ptxfix import _engine
from ptxfix._cli.options import Flags, paths_argument, plan_options
from ptxfix._cli.output import show
from ptxfix._errors import PtxfixError
from ptxfix._model import Site
from ptxfix._report import text
from ptxfix._workspace.scope import Scope

_PLACE = re.compile(r"(?P<file>.+?):(?P<line>\d{1,9})(?::(?P<column>\d{1,9}))?:?", re.DOTALL)


@click.command("explain")
@click.argument("place", metavar="FILE:LINE")
@paths_argument
@plan_options
def command(place: str, paths: tuple[Path, ...], flags: Flags) -> None:
    """Show the whole chain behind one site's verdict.

    It also shows what the proof assumes, where an unproven trace stopped, and what would settle it. Outside git, give
    the PATH that you gave to `check`, so that the same program is read.
    """
    found = _PLACE.fullmatch(place)
    if found is None:
        raise click.BadParameter(f"{place!r} has no line number", param_hint="FILE:LINE")
    file, line = _find(Path(found["file"]), paths), int(found["line"])
    options, _ = flags.resolve([*paths, file])
    plan = _engine.plan(options)
    in_file = [site for site in plan.sites if site.span.source.path == file.resolve()]
    sites = _at(in_file, line, int(found["column"] or 0))
    if not sites:
        others = ", ".join(dict.fromkeys(str(site.span.line) for site in in_file))
        skipped = (f"it was skipped: {each.reason}" for each in plan.skipped if plan.root / each.path == file.resolve())
        why = f"its sites are on lines {others}" if others else next(skipped, "the file has none")
        raise PtxfixError(f"there is no site at {place}; {why}")
    show("\n\n".join(text.explanation(plan, site) for site in sites))


def _find(file: Path, paths: tuple[Path, ...]) -> Path:
    """Reports name files from the top of the repository, and people from where they are."""
    for candidate in (file, Scope.of([path.absolute() for path in paths or [Path()]]).root / file):
        if candidate.is_file():
            return candidate
    raise PtxfixError(f"{file}: no such file")


def _at(sites: list[Site], line: int, column: int) -> list[Site]:
    """The sites on the line or, failing that, in the function that holds it."""
    on_line = [site for site in sites if site.span.line <= line <= site.span.end_line]
    around = [site for site in sites if (span := site.function_span) and span.line <= line <= span.end_line]
    return [site for site in on_line if site.span.column == column] or on_line or around
