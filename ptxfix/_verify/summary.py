"""The evidence for a change, out of its builds and the outcome of each edit."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ptxfix._discreet import say
from ptxfix._model import Language, Site
from ptxfix._verify.command import with_command
from ptxfix._verify.evidence import EditResult, Evidence, Outcome
from ptxfix._verify.leftovers import leftovers
from ptxfix._verify.measures import measured
from ptxfix._verify.revision import Side
from ptxfix._verify.search import UnitSearch


def summary(search: UnitSearch, edits: Iterable[EditResult], staying: Sequence[Site], has_arch_guard: bool) -> Evidence:
    builds, build = search.builds, search.options
    real = [trial for trial in search.trials if not trial.is_probe]
    built = {trial.name for trial in real if not trial.before.failure or not trial.after.failure}
    paths = [*(each.units[Side.AFTER].path for each in search.shown), *(each.old.path for each in search.change.real)]
    evidence = Evidence(
        str(builds.nvcc),
        tuple(edits),
        tuple(measured(trial, builds) for trial in search.shown),
        not_built=tuple({trial.name: trial.before.failure for trial in real if trial.name not in built}.items()),
        left=leftovers(search, staying),
        warnings=(*builds.warnings, *(builds.older_ptx(paths) if has_arch_guard else ())),
        is_complete=search.is_complete,
    )
    in_python = {subject.site.key for subject in search.subjects if subject.site.language is Language.PYTHON}
    if in_python and build.command:
        evidence = with_command(evidence, in_python, builds, search.change, build)
    elif build.command:
        unused = say("--verify-command was not run: it is for Python kernels, and none was edited")
        evidence = replace(evidence, warnings=(*evidence.warnings, unused))
    return replace(evidence, edits=tuple(map(_refusing_probes, evidence.edits))) if build.require_unit else evidence


def _refusing_probes(edit: EditResult) -> EditResult:
    if edit.outcome is not Outcome.PROBE:
        return edit
    return replace(edit, outcome=Outcome.UNVERIFIED, reason=say("--require-unit refuses a probe, and {}", edit.reason))
