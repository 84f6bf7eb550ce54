"""`ptxfix audit`."""

import sys
from dataclasses import replace
from pathlib import Path

import click

from ptxfix._audit import baseline, cards, scan
from ptxfix._audit.baseline import Baseline
from ptxfix._audit.caches import caches
from ptxfix._audit.inputs import Input
from ptxfix._cli.output import progress, show
from ptxfix._model import Skipped
from ptxfix._report.audit import Report, as_json, as_markdown, as_text
from ptxfix._report.text import counted

_FORMATS = {"text": as_text, "json": as_json, "markdown": as_markdown}
_EXISTING = click.Path(exists=True, readable=False, path_type=Path)  # what cannot be read is named in the report
_LOG_SECONDS = 10


@click.command("audit")
@click.argument("paths", nargs=-1, type=_EXISTING, metavar="[PATH]...")
@click.option(
    "--env",
    "python",
    is_flag=False,
    flag_value="",
    metavar="[PYTHON]",
    help="Audit every distribution installed for this interpreter, by default the active one. None is imported.",
)
@click.option("--caches", "with_caches", is_flag=True, help="Audit the caches of Triton, cuTile, CuPy and the like.")
@click.option("--baseline", "old", type=_EXISTING, metavar="OLD", help="Compare with an old build, or its JSON report.")
@click.option(
    "--gpu", metavar="NAME", help="Count only the code that this card loads, and estimate its cost: 'RTX 5090'."
)
@click.option("--sms", type=click.IntRange(1, 10_000), metavar="N", help="Estimate the cost for a card with N SMs.")
@click.option("--format", "form", type=click.Choice(list(_FORMATS)), default="text")
def command(
    paths: tuple[Path, ...],
    python: str | None,
    with_caches: bool,
    old: Path | None,
    gpu: str | None,
    sms: int | None,
    form: str,
) -> None:
    """Find the kernels that make the call in compiled code.

    PATH is a library, executable, object, cubin, fatbin, PTX file, wheel or folder. No GPU or CUDA toolkit is needed.
    Exits 1 if a kernel is affected, else 2 if something could not be read, else 0.
    """
    if not paths and python is None and not with_caches:
        raise click.UsageError("Give a PATH, --env or --caches.")
    if gpu is not None and sms is not None:
        raise click.UsageError("Give --gpu or --sms, not both.")
    card = cards.Card("", sms) if sms else None
    if gpu is not None:
        card = cards.card_named(gpu)
    arch = card.arch if card else None
    found, searched = _gathered(python, with_caches)
    with progress(_LOG_SECONDS) as tick:
        before = _baseline(old, arch, tick) if old else None
        audit = scan.audit(found, arch, tick, paths)
    if before is not None:
        unread = (Skipped(each.path, f"in the baseline: {each.reason}") for each in before.skipped)
        audit = replace(audit, skipped=(*audit.skipped, *unread))
    show(_FORMATS[form](Report(audit, searched, card, baseline.compare(before, audit) if before else None)))
    if audit.kernels:
        sys.exit(1)
    sys.exit(2 if audit.skipped else 0)


def _gathered(python: str | None, with_caches: bool) -> tuple[list[Input | Skipped], tuple[str, ...]]:
    """The files, and a line on each place that was searched without being named."""
    found: list[Input | Skipped] = []
    searched = []
    if python is not None:
        from ptxfix._audit.environment import Environment

        environment = Environment(python)
        found += environment.inputs()
        searched.append(f"Environment: {environment.python}, {counted(len(environment.distributions), 'distribution')}")
    for cache in caches() if with_caches else ():
        is_missing = cache.is_missing()
        found += () if is_missing else cache.inputs()
        searched.append(f"{cache.tool} cache: {'none at ' if is_missing else ''}{cache.path}")
    return found, tuple(searched)


def _baseline(old: Path, arch: int | None, tick: scan.Progress) -> Baseline:
    if old.suffix.lower() == ".json" and not old.is_dir():
        return baseline.saved_report(old)
    return Baseline.of(scan.audit((), arch, tick, [old]))
