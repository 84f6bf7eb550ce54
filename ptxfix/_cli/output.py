"""Print reports, in colour on a terminal, and suggest what to run next."""

import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click

from ptxfix._cli.options import PlanFlags
from ptxfix._git.location import git_dir
from ptxfix._model import Exemption, Language, Plan, Site, Verdict
from ptxfix._report.terminal import Suggestion
from ptxfix._report.text import printable, still_costs

_REDRAW_SECONDS = 0.1


def show(report: str, *, err: bool = False) -> None:
    encoding = (sys.stderr if err else sys.stdout).encoding or "utf-8"
    report = report.encode(encoding, "backslashreplace").decode(encoding)
    click.echo(report, err=err, color=False if os.environ.get("NO_COLOR") else None)


def print_diff(changes: bytes) -> None:
    from ptxfix._report import diff  # `check` has no use for it, and must start quickly

    if sys.stdout.isatty():
        show(diff.coloured(changes))
        return
    harmless = diff.defused(changes)
    click.echo(harmless, nl=False)
    if harmless != changes:
        show("warning: control characters in the diff are escaped, so it will not apply; use --patch FILE", err=True)


@contextmanager
def progress(log_seconds: float = 0) -> Iterator[Callable[[str], None]]:
    """One line that a terminal redraws. In a log, a line for each step that comes this long after the last."""
    is_terminal = sys.stderr.isatty()
    pause = min(log_seconds, _REDRAW_SECONDS) if is_terminal else log_seconds
    due = time.monotonic() + pause

    def tick(status: str) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + pause
            line, width = printable(status), shutil.get_terminal_size().columns - 1
            if is_terminal and len(line) > width:
                line = f"{line[: width // 2]}...{line[len(line) - width // 2 + 3 :]}"
            click.echo(f"\r{line}\x1b[K" if is_terminal else line, nl=not is_terminal, err=True)

    try:
        yield tick
    finally:
        if is_terminal:
            click.echo("\r\x1b[K", nl=False, err=True)


def about_what_is_left(plan: Plan, flags: PlanFlags, paths: Sequence[Path]) -> list[Suggestion]:
    """What to run about the sites that have no edit."""
    left = [site for site in plan.sites if site.is_open and not site.fixable]
    suggestions = [Suggestion(_explain(plan, site, flags, paths), "see the kernels and the chain") for site in left[:1]]
    in_cuda = (site for site in left if site.language in (Language.CUDA, Language.EMBEDDED_CUDA))
    if not flags.unproven and any(site.verdict is Verdict.UNPROVEN and not site.is_error for site in in_cuda):
        command = flags.command_line("apply --unproven trap", *paths)
        suggestions.append(Suggestion(command, "fix unproven sites too, behind a run-time check"))
    curable = (site for site in plan.sites if still_costs(site) and site.verdict in (Verdict.LOCAL, Verdict.UNPROVEN))
    if any(site.exemption is not Exemption.SUPPRESSED for site in curable):
        suggestions.append(Suggestion("ptxfix run -- BUILD COMMAND", "fix, as it is built, what no patch here reaches"))
    return suggestions


def _explain(plan: Plan, site: Site, flags: PlanFlags, paths: Sequence[Path]) -> str:
    file = plan.root / site.span.path
    shown = file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file
    # Outside git, only the paths say where the program ends.
    program = () if git_dir(plan.root) else paths or [Path()]
    return flags.command_line("explain", f"{shown.as_posix()}:{site.span.line}", *program)
