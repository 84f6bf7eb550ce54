"""`ptxfix check`."""

import os
import sys
from pathlib import Path

import click

from ptxfix._build.options import BuildOptions
from ptxfix._cli.options import (
    PlanFlags,
    compile_option,
    detail_options,
    paths_argument,
    plan_options,
    proof_options,
    with_settings,
)
from ptxfix._cli.output import show
from ptxfix._cli.planning import for_the_terminal, planned
from ptxfix._cli.suggestions import Invocation
from ptxfix._model import Compile, Plan
from ptxfix._report import terminal
from ptxfix._report.terminal import Detail


@click.command("check")
@paths_argument
@click.option("--format", "form", type=click.Choice(["text", "json", "sarif", "github"]), default="text")
@compile_option
@detail_options
@plan_options
@proof_options
def command(
    paths: tuple[Path, ...], form: str, extent: Compile, detail: Detail, flags: PlanFlags, build: BuildOptions
) -> None:
    """Give each bulk copy into .shared::cluster a verdict.

    Nothing is written. Exits 1 if a local or unproven site is left, if a peer's address reaches a .shared::cta copy,
    or if --compile all finds a kernel that makes the unicast call.
    """
    options, settings = flags.resolve(paths)
    if notice := flags.notice(options):
        show(notice, err=True)
    plan = planned(options, with_settings(build, settings), extent)
    if form == "text":
        typed = Invocation(flags, build, paths)
        show(terminal.checked(for_the_terminal(plan), typed.to_apply(plan) + typed.about_what_is_left(plan), detail))
    else:
        _show_for_tools(plan, form)
    makes_call = plan.survey and not all(call.is_multicast for call in plan.survey.calls)
    sys.exit(1 if makes_call or any(site.is_open for site in plan.sites) else 0)


def _show_for_tools(plan: Plan, form: str) -> None:
    """Each format is imported when it is asked for, since `check` must start quickly."""
    if form == "json":
        from ptxfix._report import json

        show(json.render(for_the_terminal(plan)))
    elif form == "sarif":
        from ptxfix._report import sarif

        show(sarif.render(plan))
    else:
        from ptxfix._report import github

        commands, summary = github.render(plan)
        if commands:
            show(commands)
        if file := os.environ.get("GITHUB_STEP_SUMMARY"):
            with Path(file).open("a", encoding="utf-8") as stream:
                stream.write(summary)
