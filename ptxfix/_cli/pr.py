"""`ptxfix pr`."""

import sys
from functools import partial
from pathlib import Path

import click

from ptxfix._build.options import BuildOptions
from ptxfix._cli.options import PlanFlags, build_options, plan_options, use_of_nvcc, verify_option
from ptxfix._cli.output import print_diff, show
from ptxfix._cli.proposing import Job, job_for
from ptxfix._errors import PtxfixError
from ptxfix._forge.bot import Bot, RunResult
from ptxfix._forge.client import Client, State
from ptxfix._forge.connect import CLIENTS, Destination, connect, locate
from ptxfix._forge.replica import replica_of
from ptxfix._git import remote
from ptxfix._report import diff, text
from ptxfix._report.pull_request import TITLE


@click.command("pr")
@click.argument("path", default=".", type=click.Path(exists=True, path_type=Path))
@click.option("--base", metavar="BRANCH", help="The branch to merge into. By default, the project's default branch.")
@click.option("--draft", is_flag=True, help="Open the request as a draft.")
@click.option("--signoff", is_flag=True, help="Add a Signed-off-by line to the commit.")
@click.option("--fork", is_flag=True, help="Push to your fork, which is made if you have none.")
@click.option("--forge", type=click.Choice(list(CLIENTS)), help="What a self-hosted forge runs.")
@click.option("--api-url", metavar="URL", help="The forge's API, where it is not in the usual place.")
@click.option("--dry-run", is_flag=True, help="Print title, body and diff. Needs no remote, token or network.")
@verify_option
@plan_options
@build_options
def command(
    path: Path,
    base: str | None,
    draft: bool,
    signoff: bool,
    fork: bool,
    forge: str | None,
    api_url: str | None,
    dry_run: bool,
    verify: bool | None,
    flags: PlanFlags,
    build: BuildOptions,
) -> None:
    """Verify the fix, push it to a branch, and open or update a pull request.

    Your branch, index and files stay as they are. The token comes from GH_TOKEN or GITHUB_TOKEN, GITLAB_TOKEN, or
    GITEA_TOKEN or FORGEJO_TOKEN. Prints the request's URL. Exits 1 if verification fails.
    """
    job = job_for(path, flags, build, *use_of_nvcc(verify, dry_run, build.prove_with_nvcc), signoff)
    names = ("upstream", "origin") if fork else ("origin",)
    origin = remote.remote_of(job.clone, *names)
    if dry_run:
        passed = _preview(job, [f"refs/remotes/{origin.name}/{base}"] if origin and base else [], base or "HEAD")
    elif origin:
        outcome, passed = _publish(job, locate(origin.url, forge, api_url), base, draft=draft, fork=fork)
        show(text.printable(outcome.summary), err=True)
        if outcome.request:
            show(text.printable(outcome.request.url))
    else:
        raise PtxfixError(f"{job.clone.top} has no remote named {' or '.join(names)}; add one, or use --dry-run")
    sys.exit(0 if passed else 1)


def _preview(job: Job, tracking: list[str], base: str) -> bool:
    commit = next(filter(None, (job.clone.resolve(name) for name in (*tracking, base))), None)
    if commit is None:
        raise PtxfixError(f"{job.clone.top} has no commit at {base}")
    with replica_of(job.clone, job.options) as replica:
        replica.checkout.borrow_objects()
        plan, proposal, passed = job.fix(replica, commit, Client.BODY_LIMIT)
        if proposal:
            show(f"{TITLE}\n\n{proposal.body}\n")
            print_diff(diff.unified(plan))
    show(f"This was a dry run on {text.printable(base)} ({commit[:10]}), without uncommitted work.", err=True)
    return passed


def _publish(job: Job, target: Destination, base: str | None, *, draft: bool, fork: bool) -> tuple[RunResult, bool]:
    with (
        connect(target, partial(show, err=True)) as client,
        replica_of(job.clone, job.options, target.login) as replica,
    ):
        user = client.user() if fork else None
        bot = Bot(client, replica.checkout, target.git_url, forker=None if user == client.project.owner else user)
        request = bot.current(base)
        if request and request.state is State.CLOSED:
            summary = "The request was closed, so ptxfix does not ask again. Reopen it to resume."
            return RunResult(summary, request), True
        base = request.base if request else base or client.project.default_branch
        show(text.printable(f"Planning the fix for {base} of {client.project.name}."), err=True)
        if not remote.is_partial(job.clone):
            replica.checkout.borrow_objects()
        _, proposal, passed = job.fix(replica, bot.fetch_base(base), bot.body_limit)
        return bot.publish(proposal, base, request, draft=draft) if proposal else bot.withdraw(base, request), passed
