"""From a commit of the user's repository to what `pr` proposes: a commit with the fix, and its description."""

import shutil
from contextlib import chdir
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from ptxfix._build.options import BuildOptions
from ptxfix._cli.options import PlanFlags, with_settings
from ptxfix._cli.output import show
from ptxfix._cli.planning import for_the_terminal, planned, verified
from ptxfix._cli.suggestions import Invocation
from ptxfix._deliver import contributing
from ptxfix._deliver.baseline import against_commit
from ptxfix._errors import PtxfixError
from ptxfix._forge.bot import Proposal
from ptxfix._forge.connect import tokens_hidden
from ptxfix._forge.replica import Replica
from ptxfix._git import listing
from ptxfix._git.location import top_of
from ptxfix._git.process import GitError
from ptxfix._git.remote import Checkout, Commit
from ptxfix._git.repository import NOBODY, Repository
from ptxfix._git.tracked import Tracked
from ptxfix._model import Basis, Compile, Options, Plan, Unproven
from ptxfix._report import terminal
from ptxfix._report.evidence import account_of
from ptxfix._report.message import commit_message
from ptxfix._report.pull_request import Commands, Description


class Fix(NamedTuple):
    plan: Plan
    proposal: Proposal | None
    passed: bool


@dataclass(frozen=True)
class Job:
    """What to fix and how. Its paths are in the user's checkout, and the code comes from a commit."""

    clone: Repository
    flags: PlanFlags
    options: Options
    build: BuildOptions
    extent: Compile
    verify: bool
    author: tuple[str, str]
    signoff: bool

    def fix(self, replica: Replica, base: str, body_limit: int) -> Fix:
        checkout = replica.checkout
        options, evidence = replica.at(base), None
        units = tuple(checkout.top / self._shown(unit) for unit in self.build.units)
        with tokens_hidden(), chdir(replica.working_directory()):
            plan = self._proposable(planned(options, self.build, self.extent), checkout)
            if self.verify and plan.fixes:
                plan, evidence = verified(plan, replace(self.build, units=units))
        passed = evidence is None or evidence.passed
        if not (passed and plan.fixes):
            report = terminal.applied(for_the_terminal(plan), "Can fix", account_of(evidence), (), terminal.Detail())
            show(replica.as_the_users(report), err=True)
        if not plan.fixes:
            return Fix(plan, None, passed)

        for warning in [] if self.signoff else contributing.sign_off_warnings(checkout):
            show(warning, err=True)
        checkout.commit_as(*self.author)
        message = commit_message(plan, evidence, checkout.top)
        words = str(message.signed_off(*self.author)) if self.signoff else f"{message}\n"  # the seal is a trailer too
        blobs = against_commit(plan, checkout, base)
        tree = checkout.tree({blob.name: checkout.entry(blob.mode, blob.new) for blob in blobs}, base)
        body = Description(plan, evidence, self._commands(base), contributing.request_template(checkout)).render(
            body_limit
        )
        return Fix(plan, Proposal(Commit(tree, (base,), words.encode()), body), passed)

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
        # Only the flags that mean the same on another machine, and that hold nothing private.
        build = BuildOptions(
            std=self.build.std,
            arch=self.build.arch,
            units=tuple(map(self._shown, self.build.units)),
            require_unit=self.build.require_unit,
            all_units=self.build.all_units,
            prove_with_nvcc=self.build.prove_with_nvcc,
        )
        apply = Invocation(flags, build, paths).command_line(
            "apply --no-verify" if self.extent is Compile.NONE else "apply"
        )
        check = Invocation(replace(flags, unproven=None), replace(build, units=()), paths).command_line("check")
        return Commands(f"git checkout {base}\n{apply}", check)

    def _shown(self, path: Path) -> Path:
        path = path.resolve()
        return path.relative_to(self.clone.top) if path.is_relative_to(self.clone.top) else Path("YOUR_FOLDER")


def job_for(path: Path, flags: PlanFlags, build: BuildOptions, extent: Compile, verify: bool, signoff: bool) -> Job:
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
    return Job(Repository(top), flags, options, build, extent, verify, author, signoff)
