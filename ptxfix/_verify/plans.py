"""Verify a plan, and keep only the edits that pass."""

from dataclasses import replace

from ptxfix._build.builds import Builds, open_builds
from ptxfix._build.options import BuildOptions, Progress
from ptxfix._discreet import say
from ptxfix._model import Guard, Language, Plan
from ptxfix._verify.change import Changeset
from ptxfix._verify.evidence import EditResult, Evidence, Outcome
from ptxfix._verify.outcomes import outcome
from ptxfix._verify.revision import Revision
from ptxfix._verify.search import Includers, UnitSearch, includers_in
from ptxfix._verify.summary import summary
from ptxfix._workspace import Workspace
from ptxfix._workspace.scope import Scope


def verify(plan: Plan, build: BuildOptions, progress: Progress = lambda _: None) -> tuple[Plan, Evidence]:
    """The plan that may be written, with the evidence for exactly that plan and the fate of each edit it lost."""
    includers = includers_in(lambda: Workspace.open(plan.options), plan.options)
    dropped: list[EditResult] = []
    project = Scope.of(plan.options.paths).project(plan.options.include_dirs)
    with open_builds(project, plan.options, build, progress) as builds:
        evidence = _evidence(plan, builds, build, includers)
        while lost := [edit for edit in evidence.edits if not edit.outcome.passed]:
            # One broken edit keeps its neighbours in a unit from being verified, so they get another turn.
            lost = [edit for edit in lost if edit.outcome is Outcome.FAILED] or lost
            dropped += lost
            for edit in lost:
                state = say("failed verification" if edit.fault else "is not verified (see --no-verify)")
                sites = [site for site in plan.sites if site.key == edit.key]
                plan = plan.without_edits(sites, say("the edit {}: {}", state, edit.reason))
            nothing = replace(evidence, edits=(), units=(), left=())
            evidence = _evidence(plan, builds, build, includers) if plan.fixes else nothing
    edits = sorted((*evidence.edits, *dropped), key=lambda edit: (edit.path, edit.line, edit.column))
    return plan, replace(evidence, edits=tuple(edits))


def _evidence(plan: Plan, builds: Builds, build: BuildOptions, includers: Includers) -> Evidence:
    change = Changeset([Revision(each.source, each.edits) for each in plan.changes], is_patch=False)
    search = UnitSearch(builds, build, change, [change.subject(site) for site in plan.fixes], includers)
    search.run()
    staying = [site for site in plan.sites if site.still_costs]
    is_guarded = plan.options.guard is Guard.ARCH
    edits = (
        outcome(search, each, staying, keeps_other_targets=is_guarded and each.site.language is not Language.PTX)
        for each in search.subjects
    )
    return summary(search, edits, staying, has_arch_guard=is_guarded)
