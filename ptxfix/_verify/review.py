"""Judge anybody's patch, by the rule that licenses our own edits."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from ptxfix import _engine
from ptxfix._build.builds import open_builds
from ptxfix._build.options import BuildOptions, Progress
from ptxfix._cuda.tree import Tree
from ptxfix._discreet import Discreet, say
from ptxfix._model import Guard, Options, Proof, Question, Site, Unproven, Verdict
from ptxfix._proof.compiled import nvcc_compiler, objection
from ptxfix._proof.emitted import Instance
from ptxfix._ptx.bulk import CLUSTER, CTA
from ptxfix._ptx.instructions import instructions
from ptxfix._source import Span
from ptxfix._verify import comparison, flag_changes
from ptxfix._verify.change import Changeset, Subject
from ptxfix._verify.evidence import EditResult, Evidence, Fault, Outcome, Sameness
from ptxfix._verify.excerpt import conditions_around
from ptxfix._verify.outcomes import outcome
from ptxfix._verify.revision import Revision, Side
from ptxfix._verify.search import Includers, UnitSearch, includers_in
from ptxfix._verify.summary import summary
from ptxfix._verify.trial import Trial
from ptxfix._workspace import Workspace

_TESTS_TOOLKIT = re.compile(rb"VERSION|__CUDACC_VER|PTX_ISA", re.IGNORECASE)
_BROUGHT_BACK = say("it brings the call back: sm_12x now compiles this copy in the cluster form")
_UNGUARDED = say("the cta form is used on sm_90 with no test of the toolkit's version, so CUDA before 12.8 will fail")


def review(
    revisions: Sequence[Revision], workspace: Workspace, options: Options, build: BuildOptions, progress: Progress
) -> Evidence:
    files = {each.old.name: None if each.absent is Side.AFTER else each.new.data for each in revisions}
    patched, change = workspace.overlaid(files), Changeset(revisions, is_patch=True)
    options = replace(options, unproven=Unproven.SKIP, every_cta_copy=True)
    with open_builds(workspace.project, options, build, progress) as builds:
        progress("reading the source")
        # With no guard, code that only older GPUs compile counts too.
        old, new = (_sites(each, options, Guard.NONE) for each in (workspace, patched))
        includers, prove = _includers(workspace, patched, options), partial(_proved, build=build, progress=progress)
        provers = [partial(prove, each, replace(options, guard=Guard.ARCH)) for each in (workspace, patched)]
        worse = comparison.worse_on_ptx(comparison.left_to_the_compiler(old, new, change, includers), *provers)
        subjects = [change.subject(site) for site in (*comparison.worse_by_source(old, new, change), *worse)]
        search = UnitSearch(builds, build, change, subjects, includers)
        search.run()

        has_arch_guard = _has_arch_guard(search)
        guard = Guard.ARCH if has_arch_guard else Guard.NONE
        proved = prove(patched, replace(options, guard=guard), [each.site for each in subjects])
        sides = [_sites(each, options, Guard.ARCH) for each in (workspace, patched)]
        old, new = ([site for site in each if site.keeps_the_call] for each in sides)
        edits = [
            outcome(search, each, new, keeps_other_targets=False, site=proved.get(each.site.key)) for each in subjects
        ]
        brought_back = comparison.brought_back(old, new, change)
        edits += [_wrong(each.span, _BROUGHT_BACK) for each in brought_back] or _more_calls(search)
        edits += dict.fromkeys(_unplaced(search))
        edits += flag_changes.faults(revisions, sides[1], Tree(patched, options))
        evidence = summary(search, edits, new, has_arch_guard=has_arch_guard)
    return replace(evidence, warnings=(*evidence.warnings, *_warnings(evidence, search)))


def _includers(workspace: Workspace, patched: Workspace, options: Options) -> Includers:
    """A unit may still include a file that the patch removes."""
    before, after = includers_in(lambda: workspace, options), includers_in(lambda: patched, options)
    return lambda path: after(path) or [unit for unit in before(path) if patched.load(unit.path)]


def _sites(workspace: Workspace, options: Options, guard: Guard) -> Sequence[Site]:
    """With the verdicts of the source alone, and no edits of ours."""
    return [replace(site, edits=()) for site in _engine.plan_workspace(workspace, replace(options, guard=guard)).sites]


def _has_arch_guard(search: UnitSearch) -> bool:
    is_tested = all(b"__CUDA_ARCH__" in b"".join(conditions_around(each.site.span)) for each in search.subjects)
    is_kept = all(each is Sameness.SOURCE for trial in search.trials for each in trial.others.values())
    return bool(search.subjects) and is_tested and is_kept


def _proved(
    workspace: Workspace, options: Options, sites: Sequence[Site], build: BuildOptions, progress: Progress
) -> dict[str, Site]:
    """These sites under the whole rule. The compiler is spared the others."""
    keys = {each.key for each in sites if each.verdict is not Verdict.LOCAL}
    compiler = nvcc_compiler(workspace, options, build, progress)

    def sparing(questions: Sequence[Question]) -> list[Proof]:
        answers = iter(compiler([each for each in questions if each.site.key in keys]))
        return [next(answers) if each.site.key in keys else Proof(Verdict.UNPROVEN, "") for each in questions]

    planned = _engine.plan_workspace(workspace, options, sparing).sites if keys else ()
    return {site.key: site for site in planned if site.key in keys and CTA in site.opcode}


def _more_calls(search: UnitSearch) -> Iterator[EditResult]:
    for trial in search.trials:
        old, new = trial.before, trial.after
        more = max(len(new.affected) - len(old.affected), len(new.affected.intersection(old.syscalls) - old.affected))
        if more > 0 and not old.failure:  # a kernel with a new name may be an old one
            yield _wrong(trial, say("it brings the call back: {} more of the kernels make it", more))


def _unplaced(search: UnitSearch) -> Iterator[EditResult]:
    """What the builds show beyond the copies that the source shows: a unit that breaks, or one more changed copy."""
    for trial in search.trials:
        if trial.breaks and not any(trial in search.trials_of(subject) for subject in search.subjects):
            yield _wrong(trial, say("it no longer builds: {}", trial.breaks))
        if trial.is_probe:
            continue
        placed = {each for subject in search.subjects for each in trial.instances(subject)}
        old, new = trial.before.emitted, trial.after.emitted
        earlier = Counter((_form(each), old.judgement(each).verdict) for each in old.instances if _is_cta(each))
        for each in (each for each in new.instances if _is_cta(each) and each not in placed):
            judgement = new.judgement(each)
            earlier[_form(each), judgement.verdict] -= 1
            is_safe = judgement.is_trapped and judgement.verdict is not Verdict.REMOTE
            if earlier[_form(each), judgement.verdict] < 0 and not is_safe and new.against([each], (), ()):
                result = _wrong(trial, objection(judgement, search.builds, trial.units[Side.AFTER].path))
                fault = Fault.WRONG if judgement.verdict is Verdict.REMOTE else Fault.UNPROVEN
                yield replace(result, fault=fault, ptx_proof=judgement.verdict)


def _is_cta(instance: Instance) -> bool:
    return instance.copy.is_unicast_load and not instance.is_cluster_form


def _form(instance: Instance) -> str:
    return instance.copy.instruction.opcode


def _wrong(where: Span | Trial, reason: Discreet) -> EditResult:
    place = (where.name.private, 1, 1) if isinstance(where, Trial) else (where.path, where.line, where.column)
    return EditResult(*place, Outcome.FAILED, reason, fault=Fault.WRONG)


def _warnings(evidence: Evidence, search: UnitSearch) -> Iterator[Discreet]:
    if not evidence.edits:
        yield say("the patch puts no bulk copy in the cta form")
    if any(_may_reach_old_toolkits(search, subject) for subject in search.subjects):
        yield _UNGUARDED
    for trial in search.shown if search.subjects else ():
        if not (trial.is_probe or trial.before.failure) and _changes_other_instructions(trial):
            yield say("the patch changes more than state spaces in {}; the rest was not judged", trial.name)


def _changes_other_instructions(trial: Trial) -> bool:
    """Not so where it adds the trap check, which is judged."""
    emitted = trial.after.emitted
    old, new = (
        [(each.opcode.replace(CLUSTER, CTA), each.operands) for each in instructions(side.ptx)]
        for side in (trial.before.emitted, emitted)
    )
    return old != new and not any(emitted.judgement(each).is_trapped for each in emitted.instances)


def _may_reach_old_toolkits(search: UnitSearch, subject: Subject) -> bool:
    tests, trials = b"".join(conditions_around(subject.site.span)), search.trials_of(subject)
    if _TESTS_TOOLKIT.search(tests):
        return False
    hopper = (trial.others_after["sm_90a"].emitted for trial in trials if "sm_90a" in trial.others_after)
    return b"__CUDA_ARCH__" not in tests or any(_is_cta(it) for each in hopper for it in each.at(subject.places))
