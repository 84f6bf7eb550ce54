"""`ptxfix run`."""

import os
import re
import shlex
import sys
from contextlib import suppress
from pathlib import Path

import click

from ptxfix import _rulebook
from ptxfix._cli.options import rules_option
from ptxfix._cli.output import show
from ptxfix._errors import PtxfixError
from ptxfix._model import Guard, Unproven
from ptxfix._report import run as report
from ptxfix._run import environment, records
from ptxfix._run.environment import Hook
from ptxfix._run.summary import Summary, filled_caches

_ASSIGNMENTS = {
    "sh": "export {name}={quoted}",
    "dockerfile": "ENV {name}={quoted}",
    "systemd": "{name}={quoted}",
    "plain": "{name}={value}",
}
_REPORT_OR_NOTHING = re.compile(rb'\s*(?:\Z|\{\s*"version": \d+,\s*"status":)')
_RECORDS_LOST = "the hook's records were removed while the command ran, so this summary is not complete"


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.argument("words", nargs=-1, metavar="[--] COMMAND...")
@click.option(
    "--guard",
    type=click.Choice([Guard.ARCH.value, Guard.TOOLKIT.value]),
    default=Guard.ARCH.value,
    help="Fix PTX for sm_12x (arch, the default), or all PTX whose version allows it (toolkit).",
)
@click.option(
    "--unproven",
    type=click.Choice([Unproven.SKIP.value, Unproven.TRAP.value]),
    default=Unproven.SKIP.value,
    help="Leave unproven copies (skip, the default), or rewrite them with a run-time check (trap).",
)
@rules_option
@click.option(
    "--report", "file", type=click.Path(dir_okay=False, path_type=Path), help="Write the summary there as JSON."
)
@click.option("--strict", is_flag=True, help="Exit 1 if a unicast call is left, or a unit could not be checked.")
@click.option(
    "--print-env",
    "syntax",
    type=click.Choice(list(_ASSIGNMENTS)),
    is_flag=False,
    flag_value="sh",
    help="Run nothing, and print the variables that put the hook in place, by default for sh.",
)
def command(
    words: tuple[str, ...],
    guard: str,
    unproven: str,
    rule_dirs: tuple[Path, ...],
    file: Path | None,
    strict: bool,
    syntax: str | None,
) -> None:
    """Run a build or a program, and fix the kernels that it compiles.

    The PTX of nvcc and Triton passes through the proof, and no source changes. The summary goes to standard error, and
    the exit status is the command's.
    """
    if sys.platform != "linux":
        raise PtxfixError("ptxfix run needs Linux; on Windows, use WSL")
    if syntax and (words or file or strict):
        raise click.UsageError("--print-env runs nothing, so it takes no COMMAND, --report or --strict.")
    if not syntax and not words:
        raise click.UsageError("Give a COMMAND or --print-env.")
    _rulebook.load(rule_dirs)  # a bad rule is an error now, and not a fault in every unit
    hook = environment.prepared(Guard(guard), Unproven(unproven), rule_dirs, words)
    if syntax:
        for name, value in hook.variables.items():
            click.echo(os.fsencode(_ASSIGNMENTS[syntax].format(name=name, value=value, quoted=shlex.quote(value))))
        if hook.faults:
            raise PtxfixError("\n".join(hook.faults))
    else:
        _run(words, hook, file, strict)


def _run(words: tuple[str, ...], hook: Hook, file: Path | None, strict: bool) -> None:
    from ptxfix._run.command import end, run  # Windows has no such signals, and `--help` imports this module

    if file:
        _clear(file)
    caches = list(filled_caches())
    with records.folder() as folder:
        try:
            ending = run(words, {**os.environ, **hook.variables, environment.RECORDS: str(folder)})
        except (OSError, ValueError) as error:
            show(f"error: cannot run {words[0]!r}: {error.args[-1]}", err=True)
            sys.exit(127 if isinstance(error, FileNotFoundError) else 126)
        faults = hook.faults if folder.is_dir() else [*hook.faults, _RECORDS_LOST]
        summary = Summary(ending.status, records.read(folder), faults, ending.unhooked, caches)
    with suppress(OSError):  # a closed terminal must not change the command's status
        show(report.render(summary), err=True)
    try:
        if file:
            _write(file, report.as_json(summary))
    except PtxfixError as error:
        show(f"error: {error}", err=True)
        end(ending.status or 2)
    end(ending.status or int(strict and summary.may_hold_a_unicast_call))


def _clear(file: Path) -> None:
    """Learn of a bad path before the build, and leave no older report there."""
    with suppress(OSError):
        if file.is_file() and not _REPORT_OR_NOTHING.match(file.read_bytes()):
            raise PtxfixError(f"--report would overwrite {file}, which is no report")
    _write(file, "")


def _write(file: Path, text: str) -> None:
    try:
        file.write_text(text)
    except OSError as error:
        raise PtxfixError(f"cannot write {file}: {error.strerror}") from error
