"""`ptxfix apply`."""

import os
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import click

from ptxfix._build.options import BuildOptions
from ptxfix._cli.options import (
    PlanFlags,
    build_options,
    detail_options,
    grouped,
    paths_argument,
    plan_options,
    use_of_nvcc,
    verify_option,
    with_settings,
)
from ptxfix._cli.output import print_diff, show
from ptxfix._cli.planning import for_the_terminal, planned, verified
from ptxfix._cli.suggestions import Invocation
from ptxfix._deliver import baseline, commit, contributing, dependency, files, patch
from ptxfix._model import Plan
from ptxfix._report import diff, terminal, text
from ptxfix._report.evidence import account_of
from ptxfix._report.terminal import Detail, Suggestion
from ptxfix._verify.evidence import Evidence

_STANDARD_OUTPUT = Path("-")


@dataclass(frozen=True)
class _Delivery:
    """Where the edits go. With nothing set, they go into the files."""

    dry_run: bool
    patch_file: Path | None
    commit: bool
    signoff: bool

    def __post_init__(self) -> None:
        if self.dry_run + (self.patch_file is not None) + self.commit > 1:
            raise click.UsageError("choose one of --dry-run, --patch and --commit")
        if self.signoff and not (self.commit or self.patch_file):
            raise click.UsageError("--signoff needs --commit or --patch")

    @property
    def takes_stdout(self) -> bool:
        return self.dry_run or self.patch_file == _STANDARD_OUTPUT

    def check(self, plan: Plan, replan: baseline.Replan) -> None:
        if not (self.patch_file or self.dry_run):
            dependency.check_in_place(plan)
        if self.patch_file:
            patch.check(plan, self.patch_file, replan)
        elif self.commit:
            commit.check(plan, replan)
        elif not self.dry_run:
            files.check_writable(plan.changes)
        if (self.patch_file or self.commit) and plan.fixes and not self.signoff:
            for warning in contributing.sign_off_warnings(baseline.repository_of(plan)):
                show(warning, err=True)

    def deliver(self, plan: Plan, evidence: Evidence | None) -> tuple[str, list[Suggestion]]:
        """What was done, to begin a sentence, and what to run next."""
        if self.dry_run:
            print_diff(diff.unified(plan))
            return "Would fix", []
        if self.patch_file:
            made = patch.make(plan, evidence, signoff=self.signoff)
            if self.takes_stdout:
                print_diff(made.data)
                return "The patch fixes", []
            patch.write(made, self.patch_file)
            steps = [Suggestion(_patch_command(made, self.patch_file), "apply the patch")]
            if made.dependency:
                cmake = dependency.fetch_content(made.dependency, self.patch_file)
                steps.append(Suggestion(cmake, "carry it in CMake"))
            return f"Wrote {text.printable(str(self.patch_file))}, which fixes", steps
        if self.commit:
            head = commit.commit(plan, evidence, signoff=self.signoff)
            return f"Committed {head[:10]}, which fixes", []
        files.write(plan.changes)
        return "Fixed", []


_DELIVERING = (
    click.option("--dry-run", is_flag=True, help="Print a diff, and write nothing. Verifies only with --verify."),
    click.option(
        "--patch",
        "patch_file",
        type=click.Path(dir_okay=False, readable=False, allow_dash=True, path_type=Path),
        metavar="FILE",
        help="Write a patch for `git am`, and leave the tree as it is.",
    ),
    click.option("--commit", is_flag=True, help="Commit the fix and nothing else. No git hook runs."),
    click.option("--signoff", is_flag=True, help="Add a Signed-off-by line to the commit or the patch."),
)


@click.command("apply")
@paths_argument
@grouped("delivery", _Delivery, *_DELIVERING)
@verify_option
@detail_options
@plan_options
@build_options
def command(
    paths: Sequence[Path],
    delivery: _Delivery,
    verify: bool | None,
    detail: Detail,
    flags: PlanFlags,
    build: BuildOptions,
) -> None:
    """Verify the fix with nvcc, then edit the files: all or none.

    Exits 1 if verification fails, or if the fix leaves a local or unproven site.
    """
    extent, verify = use_of_nvcc(verify, delivery.dry_run, build.prove_with_nvcc)
    options, settings = flags.resolve(paths)
    typed, build = Invocation(flags, build, paths), with_settings(build, settings)
    if notice := flags.notice(options):
        show(notice, err=True)
    plan = planned(options, build, extent)
    delivery.check(plan, partial(planned, options, build, extent))

    evidence = None
    if verify and plan.fixes:
        plan, evidence = verified(plan, build)

    done, suggestions = delivery.deliver(plan, evidence) if plan.fixes else ("", [])
    suggestions += typed.to_apply(plan) if delivery.dry_run else []
    suggestions += typed.about_what_is_left(plan)
    report = terminal.applied(for_the_terminal(plan), done, account_of(evidence), suggestions, detail)
    show(report, err=delivery.takes_stdout)
    passed = evidence is None or evidence.passed
    sys.exit(0 if passed and not any(site.is_open and not site.fixable for site in plan.sites) else 1)


def _patch_command(made: patch.Patch, file: Path) -> str:
    if made.dependency and not made.in_git:
        return shlex.join(["patch", "-d", os.path.relpath(made.dependency), "-p1", "-i", str(file.absolute())])
    is_here = made.top == Path.cwd()
    verb = ["am" if made.in_git else "apply"]
    if made.in_git and made.needs_keep_cr:
        verb.append("--keep-cr")
    if made.dependency and made.dependency != made.top:
        verb.append(f"--directory={made.dependency.relative_to(made.top).as_posix()}")
    place = [] if is_here else ["-C", os.path.relpath(made.top)]
    return shlex.join(["git", *place, *verb, str(file if is_here and str(file)[0] != "-" else file.absolute())])
