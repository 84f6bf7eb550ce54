"""Print reports and progress, in colour on a terminal."""

import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from ptxfix._report.text import printable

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
