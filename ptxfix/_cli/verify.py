"""`ptxfix verify`: judge anybody's patch."""

import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import click

from ptxfix._build.options import BuildOptions
from ptxfix._cli.options import PlanFlags, build_options, source_options, with_settings
from ptxfix._cli.output import progress, show
from ptxfix._discreet import disclosed
from ptxfix._errors import PtxfixError
from ptxfix._limits import FILE_BYTES
from ptxfix._report import evidence as report
from ptxfix._report import sections
from ptxfix._verify.evidence import Evidence, Fault
from ptxfix._workspace import Workspace
from ptxfix._workspace.scope import Scope


@click.command("verify")
@click.argument("patch", type=click.File("rb"))
@click.argument("path", default=".", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--format", "form", type=click.Choice(["text", "json", "markdown"]), default="text", show_default=True)
@source_options
@build_options
def command(patch: BinaryIO, path: Path, form: str, flags: PlanFlags, build: BuildOptions) -> None:
    """Build a patch in a scratch copy, and prove each copy that it changes.

    PATCH comes from `git diff` or `git format-patch`; `-` is standard input. The tree at PATH is not touched.

    Exit 0 if it builds and each changed copy is local or behind the trap check, 1 if not, 2 if it does not apply.
    """
    from ptxfix._verify.patches import read_patch  # `--help` loads this module, and need not load all that
    from ptxfix._verify.review import review

    data = patch.read(FILE_BYTES + 1)
    if len(data) > FILE_BYTES:
        raise PtxfixError(f"the patch is larger than {FILE_BYTES >> 20} MiB")
    options, settings = flags.resolve([path])
    root = Scope.of(options.paths).root
    revisions = read_patch(data, root, path)
    # No setting hides a file from this check.
    options = replace(options, paths=(root, *(each.old.path for each in revisions if not each.absent)), exclude=())
    with progress() as tick:
        evidence = disclosed(review(revisions, Workspace.open(options), options, with_settings(build, settings), tick))
    if form == "json":
        click.echo(json.dumps({"version": 1, **report.as_json(evidence)}, indent=2))
    else:
        render = sections.as_markdown if form == "markdown" else sections.as_text
        show(f"{render(report.described(evidence))}\n\nThe patch {_conclusion(evidence)}.")
    sys.exit(0 if evidence.passed else 1)


def _conclusion(evidence: Evidence) -> str:
    if evidence.passed:
        return "passes"
    is_wrong = any(edit.fault is Fault.WRONG for edit in evidence.edits)
    return f"FAILS: it {report.FAULTS[Fault.WRONG if is_wrong else Fault.UNPROVEN]}"
