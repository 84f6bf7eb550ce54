"""From the builds to one outcome for each edit."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ptxfix._discreet import Discreet, say, withheld
from ptxfix._model import Basis, Site, Verdict
from ptxfix._proof.compiled import objection
from ptxfix._proof.emitted import Emitted, Instance
from ptxfix._ptx.proof import weakest
from ptxfix._verify.change import Subject
from ptxfix._verify.evidence import EditResult, Fault, Outcome, Sameness
from ptxfix._verify.measures import new_warnings_of
from ptxfix._verify.probes import KERNEL, missing_operand
from ptxfix._verify.revision import Side
from ptxfix._verify.search import UnitSearch
from ptxfix._verify.trial import Trial, is_ptx

_Converted = tuple[Trial, Emitted, list[Instance]]


def outcome(
    search: UnitSearch,
    subject: Subject,
    staying: Sequence[Site],
    *,
    keeps_other_targets: bool,
    site: Site | None = None,
) -> EditResult:
    """`staying` keep the cluster form, and so explain a copy that has it. `site` is the subject's, proved since."""
    site, trials = site or subject.site, search.trials_of(subject)
    showing = [trial for trial in trials if trial.shows(subject)]
    real = [trial for trial in showing if not trial.is_probe]
    converted = [each for trial in showing for each in _converted(trial, subject)]
    judged = [emitted.judgement(each) for _, emitted, instances in converted for each in _in_real_kernels(instances)]
    kernels = {each.root.name for each in judged}
    result = EditResult(
        site.span.path,
        site.span.line,
        site.span.column,
        _extent(showing),
        _shortfall(search, subject, real, showing),
        tuple(dict.fromkeys(trial.name for trial in real or showing)),
        source_proof=Verdict.UNPROVEN if site.units and site.verdict is Verdict.LOCAL else site.verdict,
        ptx_proof=weakest(judged).verdict if judged else None,
        kernels=len(kernels),
        kernels_local=len(kernels - {each.root.name for each in judged if each.verdict is not Verdict.LOCAL}),
        for_builds_only=bool(site.units) and site.verdict is Verdict.LOCAL,
    )
    broken = (why for trial in trials for why in _build_faults(search, trial, subject, staying, keeps_other_targets))
    faults = [(Fault.WRONG, why) for why in (subject.fault, *broken) if why]
    faults += _address_faults(search, replace(subject, site=site), converted)
    if faults:
        fault, reason = min(faults, key=lambda each: each[0] is not Fault.WRONG)
        return replace(result, outcome=Outcome.FAILED, reason=reason, fault=fault)
    return result


def _extent(showing: Sequence[Trial]) -> Outcome:
    if not showing:
        return Outcome.UNVERIFIED
    return Outcome.PROBE if all(trial.is_probe for trial in showing) else Outcome.UNIT


def _converted(trial: Trial, subject: Subject) -> Iterator[_Converted]:
    """The subject's copies in the cta form, on every target whose source changed."""
    for binary in (trial.after, *trial.others_after.values()):
        yield trial, binary.emitted, [each for each in binary.emitted.at(subject.places) if not each.is_cluster_form]


def _in_real_kernels(instances: Sequence[Instance]) -> list[Instance]:
    return [each for each in instances if each.root.name != KERNEL]


def _address_faults(
    search: UnitSearch, subject: Subject, converted: Sequence[_Converted]
) -> Iterator[tuple[Fault, Discreet]]:
    site = subject.site
    if site.verdict is Verdict.REMOTE:
        yield Fault.WRONG, Discreet(site.reason)
    in_clusters = [kernel for kernel in site.kernels if kernel.construct]
    found = [(emitted, each) for _, emitted, instances in converted for each in instances]
    has_check = site.basis in (Basis.TRAP, None) and bool(found)
    has_check = has_check and all(emitted.judgement(each).is_trapped for emitted, each in found)
    claims_proof = not site.has_unproved_edit and not has_check
    for trial, emitted, instances in converted:
        if against := emitted.against(_in_real_kernels(instances), site.kernels, in_clusters):
            reason = objection(against, search.builds, trial.units[Side.AFTER].path)
            if against.verdict is Verdict.REMOTE or claims_proof:
                yield Fault.WRONG if against.verdict is Verdict.REMOTE else Fault.UNPROVEN, reason
    is_bare_instruction = subject.is_made and is_ptx(subject.revision.old.path)
    if site.basis is Basis.TRAP and found and not has_check and not is_bare_instruction:
        yield Fault.WRONG, say("the trap check does not guard the copy")
    if claims_proof and site.verdict is Verdict.UNPROVEN:
        yield Fault.UNPROVEN, Discreet(site.reason)
    if claims_proof and in_clusters and not site.units and not _in_real_kernels([each for _, each in found]):
        yield Fault.UNPROVEN, say("a kernel that may run in a cluster reaches it, and no PTX shows it local there")


def _build_faults(
    search: UnitSearch, trial: Trial, subject: Subject, staying: Sequence[Site], keeps_other_targets: bool
) -> Iterator[Discreet]:
    own, target = set(trial.instances(subject)), Discreet(trial.target)
    if trial.breaks:
        rejected = trial.after.rejected
        if rejected & own or not any(rejected.intersection(trial.instances(other)) for other in search.subjects):
            yield say("{} no longer builds: {}", trial.name, trial.breaks)
    if subject.site.basis is Basis.PROOF and not trial.is_probe and _changes_more(search, trial):
        yield say("the edit changes an instruction in {} that was not judged", trial.name)
    if trial.after.failure or not own:
        return
    if not (trial.is_probe or trial.before.failure) and search.builds.forbids_warnings(trial.units[Side.AFTER].path):
        yield from (say("{} has a new warning{}", trial.name, withheld(f": {each}")) for each in new_warnings_of(trial))
    emitted = trial.after.emitted
    unchanged = {each for each in own if each.is_cluster_form}
    explained = (each for site in staying if unchanged for each in emitted.at(search.change.places(site)))
    if unchanged == own or unchanged.difference(explained):
        yield say("on {} the copy still has the cluster form, so the call stays", target)
    excused = {each.root.name for each in emitted.instances if each.is_cluster_form}
    if {each.root.name for each in own} & (trial.after.affected - excused):
        yield say("{} still makes the call on {}, though no other copy explains it", trial.name, target)
    for other, sameness in sorted(trial.others.items()) if keeps_other_targets else ():
        if sameness is Sameness.DIFFERENT:
            yield say("the code of {} for {} changed", trial.name, Discreet(other))


def _changes_more(search: UnitSearch, trial: Trial) -> bool:
    """Whether more instructions lost the cluster form than the edited copies account for."""
    if trial.before.failure or trial.after.failure:
        return False
    edited = {
        each.found for subject in search.subjects for each in trial.instances(subject) if not each.is_cluster_form
    }
    return trial.before.emitted.cluster_operands - trial.after.emitted.cluster_operands > len(edited)


def _shortfall(search: UnitSearch, subject: Subject, real: Sequence[Trial], showing: Sequence[Trial]) -> Discreet:
    """Why the edit got no further than it did."""
    if real:
        omitted = Discreet(", ".join(real[0].after.omitted))
        return omitted and say("{} builds for sm_12x only without its {}", real[0].name, omitted)
    trials = search.trials_of(subject)
    if showing and search.is_unaltered(subject):
        return say("the change alters the code of no unit that reaches the copy")
    if showing:
        return _why_only_a_probe(subject, [trial for trial in trials if not trial.is_probe], len(search.units[subject]))
    if fault := missing_operand(subject.places[0]):
        return fault
    if trials and all(trial.after.failure for trial in trials):
        return say("no unit or probe builds: {}", trials[0].before.failure or trials[0].after.failure)
    return say("no unit or probe that was tried emits the copy on sm_12x")


def _why_only_a_probe(subject: Subject, tried: Sequence[Trial], units: int) -> Discreet:
    if is_ptx(subject.revision.old.path):
        return say("only its instruction was assembled; --verify-command builds the kernel")
    if not units:
        return say("no unit reaches the copy")
    if tried and all(trial.after.failure for trial in tried):  # the evidence lists each, with its error and cure
        return say("no unit that was tried builds")
    found = say("no unit that was tried emits the copy on sm_12x") if tried else say("no unit was likely to emit it")
    cure = say("give --unit a .cu file that instantiates one of its kernels")
    if len({trial.name for trial in tried}) < units:
        cure = say("{}, or build all {} units with --verify-all", cure, units)
    return say("{}; {}", found, cure)
