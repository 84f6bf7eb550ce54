"""From the builds to one outcome for each edit."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ptxfix._model import Basis, Verdict
from ptxfix._verify.emitted import Emitted, Instance
from ptxfix._verify.evidence import EditResult, Outcome, Sameness
from ptxfix._verify.measures import callers_of_syscalls
from ptxfix._verify.probes import KERNEL
from ptxfix._verify.revision import Subject
from ptxfix._verify.search import Search
from ptxfix._verify.trial import Trial

_WORST_FIRST = (Verdict.REMOTE, Verdict.UNPROVEN, Verdict.LOCAL)


class Judge:
    def __init__(self, search: Search, subjects: Sequence[Subject], staying: Sequence[Subject]) -> None:
        """`staying` are the sites that keep the cluster form, and so explain a copy that has it."""
        self._search = search
        self._subjects = subjects
        self._staying = staying

    def result(self, subject: Subject, source_proof: Verdict, *, keeps_other_targets: bool) -> EditResult:
        trials = self._search.trials_of(subject)
        showing = [trial for trial in trials if trial.shows(subject)]
        real = [trial for trial in showing if not trial.is_probe]
        found = [pair for trial in trials if not trial.after.error for pair in _converted(trial, subject)]
        in_kernels = [(emitted, each) for emitted, each in found if KERNEL not in each.kernel.name]
        verdicts = {emitted.proof(each).verdict for emitted, each in in_kernels}
        kernels = {each.kernel.name for _, each in in_kernels}
        doubted = {each.kernel.name for emitted, each in in_kernels if emitted.proof(each).verdict is not Verdict.LOCAL}
        result = EditResult(
            subject.shown.path,
            subject.shown.line,
            subject.shown.column,
            Outcome.UNIT if real else Outcome.PROBE,
            units=tuple(dict.fromkeys(trial.unit.name for trial in real or showing)),
            source_proof=source_proof,
            ptx_proof=next((each for each in _WORST_FIRST if each in verdicts), None),
            kernels=len(kernels),
            kernels_local=len(kernels - doubted),
        )
        faults = (fault for trial in trials for fault in self._faults(trial, subject, keeps_other_targets))
        if fault := subject.fault or next(faults, ""):
            return replace(result, outcome=Outcome.FAILED, reason=fault)
        if source_proof is Verdict.REMOTE:
            return replace(result, outcome=Outcome.FAILED, reason="the source shows that a peer's address reaches it")
        if not showing:
            return replace(result, outcome=Outcome.UNVERIFIED, reason=_why_not_shown(trials, "no unit or probe"))
        if not real:
            units = [trial for trial in trials if trial.unit.is_ptx or not trial.unit.is_probe]
            result = replace(result, reason=_why_not_shown(units, "no unit"))
        if subject.basis is Basis.BUILDS:
            doubt = self._gap(subject) or _doubt(found)
        elif subject.basis is Basis.TRAP:
            doubt = "" if all(each.is_trapped for _, each in found) else "the trap check does not guard the copy"
        else:
            is_open = subject.basis is None and source_proof is not Verdict.LOCAL
            doubt = _doubt([(emitted, each) for emitted, each in found if not each.is_trapped]) if is_open else ""
        if doubt:
            return replace(result, outcome=Outcome.FAILED, reason=doubt)
        is_by_ptx = subject.basis in (Basis.BUILDS, None) and source_proof is not Verdict.LOCAL
        return replace(result, for_builds_only=is_by_ptx and result.ptx_proof is Verdict.LOCAL)

    def _faults(self, trial: Trial, subject: Subject, keeps_other_targets: bool) -> Iterator[str]:
        name, own = trial.unit.name, trial.instances(subject)
        if trial.breaks:
            rejected = set(trial.after.rejected)
            is_anothers = any(rejected.intersection(trial.instances(other)) for other in self._subjects)
            if rejected.intersection(own) or not is_anothers:
                yield f"{name} no longer builds: {trial.breaks}"
        if trial.after.error:
            return
        for emitted, each in _converted(trial, subject):
            if emitted.proof(each).verdict is Verdict.REMOTE:
                yield f"in nvcc's PTX for {name}, {emitted.proof(each).reason}"
        if not own:
            return
        explained = {each for other in self._staying for each in trial.instances(other)}
        if all(each.is_cluster_form for each in own) or any(each.is_cluster_form for each in set(own) - explained):
            yield f"on {trial.target} the copy still has the cluster form, so the syscall stays"
        if trial.after.emitted:
            excused = {each.kernel.name for each in trial.after.emitted.instances if each.is_cluster_form}
            if {each.kernel.name for each in own} & (callers_of_syscalls(trial.after) - excused):
                yield f"{name} still makes the syscall on {trial.target}, though no other copy explains it"
        for target, sameness in sorted(trial.others.items()) if keeps_other_targets else ():
            if sameness is Sameness.DIFFERENT:
                yield f"the code of {name} for {target} changed"

    def _gap(self, subject: Subject) -> str:
        """Why the builds are not all that reach the copy, if they are not."""
        for unit in self._search.units_of(subject):
            trials = self._search.by_unit[unit]
            if trials and all(trial.after.error or trial.is_probe for trial in trials):
                return f"{trials[0].unit.name} may reach the copy, and does not build for sm_12x"
            for trial in trials:
                placed = {each for other in self._subjects for each in trial.instances(other)}
                emitted = trial.after.emitted
                for each in emitted.instances if emitted else ():
                    if emitted and not each.is_cluster_form and each not in placed and not emitted.is_safe(each):
                        return f"{trial.unit.name} holds an unproven copy that may come from here"
        return ""


def _converted(trial: Trial, subject: Subject) -> Iterator[tuple[Emitted, Instance]]:
    """The subject's copies in the cta form, on every target whose source changed."""
    for build in (trial.after, *trial.others_after.values()):
        if build.emitted:
            yield from ((build.emitted, each) for each in trial.instances(subject, build) if not each.is_cluster_form)


def _doubt(found: Sequence[tuple[Emitted, Instance]]) -> str:
    for emitted, each in found:
        if (proof := emitted.proof(each)).verdict is not Verdict.LOCAL:
            detail = "no real kernel makes the copy" if KERNEL in each.kernel.name else proof.reason
            return f"neither proof shows it local; in nvcc's PTX, {detail}"
    return ""


def _why_not_shown(trials: Sequence[Trial], nothing: str) -> str:
    if pruned := next((trial for trial in trials if trial.after.omitted and not trial.after.error), None):
        return f"{pruned.unit.name} builds for {pruned.target} only without its {', '.join(pruned.after.omitted)}"
    if any(trial.unit.is_ptx and trial.is_probe and not trial.after.error for trial in trials):
        return "only its instruction was assembled; --verify-command builds the kernel"
    if trials and all(trial.after.error for trial in trials):
        return f"{nothing} builds: {trials[0].before.error or trials[0].after.error}"
    return f"{nothing} {'that was tried emits' if trials else 'reaches'} the copy on sm_12x"
