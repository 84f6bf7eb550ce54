"""`ptxfix pr`."""

import shutil
import sys
from contextlib import chdir
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click

from ptxfix._build.options import BuildOptions
from ptxfix._cli.options import PlanFlags, build_options, plan_options, use_of_nvcc, verify_option, with_settings
from ptxfix._cli.output import print_diff, show
from ptxfix._cli.planning import for_the_terminal, planned, verified
from ptxfix._deliver import habits
from ptxfix._deliver.baseline import against_commit
from ptxfix._errors import PtxfixError
from ptxfix._forge.bot import Bot, Proposal, RunResult
from ptxfix._forge.client import Client, State
from ptxfix._forge.connect import CLIENTS, Destination, connect, locate, tokens_hidden
from ptxfix._forge.replica import Replica, replica_of
from ptxfix._git import listing, remote
from ptxfix._git.location import top_of
from ptxfix._git.process import GitError
from ptxfix._git.remote import Checkout, Commit
from ptxfix._git.repository import NOBODY, Repository
from ptxfix._git.tracked import Tracked
from ptxfix._model import Basis, Compile, Options, Plan, Unproven
from ptxfix._report import diff, terminal, text
from ptxfix._report.message import commit_message
from ptxfix._report.pull_request import TITLE, Commands, Description


class _Fix(NamedTuple):
    plan: Plan
    proposal: Proposal | None
    passed: bool


@dataclass(frozen=True)
class _Job:
    """What to fix and how. Its paths are in the user's checkout, and the code comes from a commit."""

    clone: Repository
    flags: PlanFlags
    options: Options
    build: BuildOptions
    extent: Compile
    verify: bool
    author: tuple[str, str]
    signoff: bool

    def fix(self, replica: Replica, base: str, body_limit: int) -> _Fix:
        checkout = replica.checkout
        options, evidence = replica.at(base), None
        units = tuple(checkout.top / self._shown(unit) for unit in self.build.units)
        with tokens_hidden(), chdir(replica.working_directory()):
            plan = self._proposable(planned(options, self.build, self.extent), checkout)
            if self.verify and plan.fixes:
                plan, evidence = verified(plan, replace(self.build, units=units))
        passed = evidence is None or evidence.passed
        if not (passed and plan.fixes):
            report = terminal.applied(for_the_terminal(plan), "Can fix", evidence, (), terminal.Detail())
            show(replica.as_the_users(report), err=True)
        if not plan.fixes:
            return _Fix(plan, None, passed)

        for warning in [] if self.signoff else habits.sign_off_warnings(checkout):
            show(warning, err=True)
        checkout.commit_as(*self.author)
        message = commit_message(plan, evidence, checkout.top)
        words = str(message.signed_off(*self.author)) if self.signoff else f"{message}\n"  # the seal is a trailer too
        blobs = against_commit(plan, checkout, base)
        tree = checkout.tree({blob.name: checkout.entry(blob.mode, blob.new) for blob in blobs}, base)
        body = Description(plan, evidence, self._commands(base), habits.request_template(checkout)).render(body_limit)
        return _Fix(plan, Proposal(Commit(tree, (base,), words.encode()), body), passed)

    def _proposable(self, plan: Plan, checkout: Checkout) -> Plan:
        if self.options.unproven is Unproven.SKIP:
            assumed = (site for site in plan.fixes if site.basis is Basis.ASSUMED)
            plan = plan.without_edits(assumed, "a comment assumes it local, which `pr` takes only with --unproven")
        # A setting can ask for edits in a submodule or an include folder, which no commit here can hold.
        files = {checkout.top / name for name in listing.staged(checkout.top)}
        foreign = [site for site in plan.fixes if any(edit.span.source.path not in files for edit in site.edits)]
        return plan.without_edits(foreign, "fix it in the repository that it belongs to")

    def _commands(self, base: str) -> Commands:
        flags = replace(
            self.flags,
            include_dirs=tuple(map(self._shown, self.flags.include_dirs)),
            rule_dirs=tuple(map(self._shown, self.flags.rule_dirs)),
        )
        paths = [self._shown(path) for path in self.options.paths if path != self.clone.top]
        words = ["--no-verify"] if self.extent is Compile.NONE else _build_words(self.build)
        apply = flags.command_line(" ".join(["apply", *words]), *paths)
        return Commands(f"git checkout {base}\n{apply}", replace(flags, unproven=None).command_line("check", *paths))

    def _shown(self, path: Path) -> Path:
        path = path.resolve()
        return path.relative_to(self.clone.top) if path.is_relative_to(self.clone.top) else Path("YOUR_FOLDER")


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
    job = _job(path, flags, build, *use_of_nvcc(verify, dry_run, build.prove_with_nvcc), signoff)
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


def _job(path: Path, flags: PlanFlags, build: BuildOptions, extent: Compile, verify: bool, signoff: bool) -> _Job:
    options, settings = flags.resolve([path])
    if flags.unproven is None and options.unproven is not Unproven.SKIP:
        # To publish what is not proved takes the flag. A setting is not enough.
        flags, options = replace(flags, unproven=Unproven.SKIP), replace(options, unproven=Unproven.SKIP)
    top = top_of(options.paths[0])
    if top is None:
        raise PtxfixError(f"{path} is not in a git repository; `ptxfix apply --dry-run` or `--patch` works without one")
    # A rule's words go into the edit, so a repository may name only rules of its own.
    for folder in {each.resolve() for each in settings.rule_dirs} - {each.resolve() for each in flags.rule_dirs}:
        if not {file.resolve() for file in folder.glob("*.toml")} <= set(Tracked(top).files):
            raise PtxfixError(f"the setting `rules` names rules that git does not track; pass {folder} with --rules")
    try:
        author = Repository(top).identity("COMMITTER")
    except GitError:
        if signoff:
            raise
        author = NOBODY
    nvcc = build.nvcc and Path(shutil.which(build.nvcc) or build.nvcc).absolute()
    build = replace(with_settings(build, settings), checkout=top, nvcc=nvcc)
    return _Job(Repository(top), flags, options, build, extent, verify, author, signoff)


def _preview(job: _Job, tracking: list[str], base: str) -> bool:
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


def _publish(job: _Job, target: Destination, base: str | None, *, draft: bool, fork: bool) -> tuple[RunResult, bool]:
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


def _build_words(build: BuildOptions) -> list[str]:
    """The flags that change the evidence and mean the same on another machine."""
    words = {
        f"--std={build.std}": build.std,
        f"--arch={build.arch}": build.arch,
        "--verify-all": build.all_units,
        "--prove-with-nvcc": build.prove_with_nvcc,
    }
    return [word for word, is_set in words.items() if is_set]
