"""`ptxfix explain`."""

import os
import re
from pathlib import Path

import click

from ptxfix._build.options import BuildOptions
from ptxfix._cli.options import PlanFlags, compile_option, paths_argument, plan_options, proof_options, with_settings
from ptxfix._cli.output import show
from ptxfix._cli.planning import for_the_terminal, planned
from ptxfix._errors import PtxfixError
from ptxfix._model import Compile, Site
from ptxfix._report import terminal
from ptxfix._report.text import some
from ptxfix._workspace.scope import Scope
from ptxfix._workspace.walk import Walk

_PLACE = re.compile(r"(?P<file>.+?):(?P<line>\d{1,9})(?::(?P<column>\d{1,9}))?:?", re.DOTALL)


@click.command("explain")
@click.argument("place", metavar="FILE:LINE")
@paths_argument
@click.option("-v", "--verbose", is_flag=True, help="Show every chain in full, and every kernel.")
@compile_option
@plan_options
@proof_options
def command(
    place: str, paths: tuple[Path, ...], verbose: bool, extent: Compile, flags: PlanFlags, build: BuildOptions
) -> None:
    """Show the kernels and the chain behind one site's verdict.

    It also shows what the proof assumes, and what would settle an unproven site. FILE may be the end of a path, if
    only one file has it. Outside git, give the PATH that you gave to `check`, so that the same program is read.
    """
    found = _PLACE.fullmatch(place)
    if found is None:
        raise click.BadParameter(f"{place!r} has no line number", param_hint="FILE:LINE")
    file, line = _find(Path(found["file"]), paths), int(found["line"])
    options, settings = flags.resolve([*paths, file])
    plan = for_the_terminal(planned(options, with_settings(build, settings), extent))
    in_file = [site for site in plan.sites if site.span.source.path == file.resolve()]
    sites = _at(in_file, line, int(found["column"] or 0))
    if not sites:
        others = ", ".join(dict.fromkeys(str(site.span.line) for site in in_file))
        skipped = (f"it was skipped: {each.reason}" for each in plan.skipped if plan.root / each.path == file.resolve())
        why = f"its sites are on lines {others}" if others else next(skipped, "the file has none")
        raise PtxfixError(f"there is no site at {place}; {why}")
    show("\n\n".join(terminal.explained(plan, site, verbose) for site in sites))


def _find(file: Path, paths: tuple[Path, ...]) -> Path:
    """Reports name files from the top of the repository, and people from where they are."""
    scope = Scope.of([path.absolute() for path in paths or [Path()]])
    for candidate in (file, scope.root / file):
        if candidate.is_file():
            return candidate
    ending = os.sep + str(file)
    matches = {Path(real) for seen, real in Walk(scope.trees).files if seen.endswith(ending)}
    if len(matches) > 1:
        names = some(sorted(os.path.relpath(match) for match in matches), 10)
        raise PtxfixError(f"{file} names more than one file: {names}")
    if not matches:
        raise PtxfixError(f"{file}: no such file")
    return matches.pop()


def _at(sites: list[Site], line: int, column: int) -> list[Site]:
    """The sites on the line or, failing that, in the function that holds it."""
    on_line = [site for site in sites if site.span.line <= line <= site.span.end_line]
    around = [site for site in sites if (span := site.function_span) and span.line <= line <= span.end_line]
    return [site for site in on_line if site.span.column == column] or on_line or around
