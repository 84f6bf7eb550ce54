"""Evidence as sections, for the terminal or Markdown, and as JSON."""

import shlex
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from ptxfix._discreet import disclosed
from ptxfix._model import Verdict
from ptxfix._report.sections import Section, as_text
from ptxfix._report.text import capped, counted
from ptxfix._verify.evidence import Count, EditResult, Evidence, Fault, Leftover, Outcome, Sameness, UnitResult

_MOST_LISTED = 12
_MOST_PROBES = 2
_OUTCOMES = {
    Outcome.UNIT: "verified in a real unit",
    Outcome.PROBE: "verified in a probe only",
    Outcome.UNVERIFIED: "not verified",
}
FAULTS = {Fault.WRONG: "is wrong", Fault.UNPROVEN: "could not be proved"}
_SAMENESS = {
    Sameness.SOURCE: "identical (same preprocessed source)",
    Sameness.CODE: "identical (same machine code)",
    Sameness.DIFFERENT: "DIFFERENT machine code",
    Sameness.UNKNOWN: "not compared, as the old code does not build there",
}


def as_json(evidence: Evidence) -> dict[str, Any]:
    fields = asdict(evidence)
    fields["not_built"] = [{"unit": unit, "error": error} for unit, error in evidence.not_built]
    for unit in fields["units"]:
        unit["other_targets"] = dict(unit["other_targets"])
    return {"passed": evidence.passed, **fields}


def account_of(evidence: Evidence | None) -> str:
    """For the terminal alone, since it quotes the compiler."""
    return as_text(described(disclosed(evidence))) if evidence else ""


def described(evidence: Evidence) -> Iterator[Section]:
    yield Section(f"Compiled with {evidence.compiler}; nothing was run on a GPU.")
    yield from (Section(f"{edit.key}: {_outcome(edit)}", _notes(edit)) for edit in evidence.edits)
    # The usual probe says nothing that its edit's outcome does not.
    for unit in (unit for unit in evidence.units if not unit.is_probe or len(evidence.units) <= _MOST_PROBES):
        yield Section(f"{'Probe: ' if unit.is_probe else ''}{unit.name} for {unit.target}", list(_facts(unit)))
    yield from _remains(evidence)
    yield from (Section(f"warning: {warning}") for warning in evidence.warnings)


def _outcome(edit: EditResult) -> str:
    return f"FAILED: it {FAULTS[edit.fault]}" if edit.fault else _OUTCOMES[edit.outcome]


def _notes(edit: EditResult) -> list[str]:
    notes: list[str] = [edit.reason] if edit.reason else []
    if edit.kernels and edit.outcome.passed:
        share = f"{edit.kernels_local:,} of {counted(edit.kernels, 'kernel')}"
        if edit.source_proof is Verdict.LOCAL:
            again = f", and proves it again in {share}" if edit.kernels_local else ""
            notes.append(f"proved on the source; nvcc's PTX has no objection{again}")
        elif edit.for_builds_only:
            notes.append(f"proved on nvcc's PTX, for the builds that the project is known to use; here in {share}")
        else:
            notes.append(f"not proved; local in nvcc's PTX for {share}")
    elif edit.outcome.passed and edit.source_proof is Verdict.UNPROVEN:
        notes.append("not proved")
    return notes


def _facts(unit: UnitResult) -> Iterator[str]:
    before, after = unit.affected.before, unit.affected.after
    was = "the old code does not build" if before is None else f"{before:,} before"
    yield f"kernels that make the call: {was}, {after:,} after, of {unit.kernels:,}"
    for each in unit.families:
        counts = {"kernels": each.kernels, "registers": each.registers, "stack": each.stack}
        changes = ", ".join(f"{what} {arrow(count, 'to')}" for what, count in counts.items() if count)
        yield f"`{each.name}`, {each.syscall.removeprefix('__cuda_syscall_cp_async_')}: {changes}"
    if (dropped := unit.dropped_setmaxnreg) and (dropped.before or dropped.after):
        yield f"setmaxnreg dropped: {dropped.before or 0:,} before, {dropped.after:,} after"
    for sameness, description in _SAMENESS.items():
        if targets := [target for target, each in unit.other_targets if each is sameness]:
            yield f"{' and '.join(targets)}: {description}"
    if unit.new_warnings is not None:
        yield f"new warnings: {'; '.join(unit.new_warnings) or 'none'}"
    if unit.omitted:
        yield f"left out, as sm_12x lacks them: {', '.join(unit.omitted)}"
    if unit.flags:
        yield f"flags: `{shlex.join(unit.flags)}`"
    if unit.stand_ins:
        yield f"replaced by empty headers: {', '.join(unit.stand_ins)}"


def _remains(evidence: Evidence) -> Iterator[Section]:
    if errors := [error if error.startswith(unit) else f"{unit}: {error}" for unit, error in evidence.not_built]:
        yield Section("Did not build before the change either:", errors)
    if here := [_leftover(each) for each in evidence.left if each.kernels]:
        yield Section(
            "Left in these builds. One such copy costs the whole reservation, so no memory is saved yet:", here
        )
    elif any(unit.affected.after for unit in evidence.units):
        yield Section("Some kernels still make the call, so no memory is saved yet.")
    elif any(not unit.is_probe for unit in evidence.units):
        sample = "" if evidence.is_complete else " They are a sample; --verify-all builds every unit."
        yield Section(f"No kernel in these builds makes the call any more.{sample}")
    if unbuilt := [_leftover(each) for each in evidence.left if not each.kernels]:
        listed = capped(unbuilt, _MOST_LISTED, "{} more, which `ptxfix check --verbose` lists")
        yield Section("Left elsewhere. A process that launches a kernel with one of these still pays in full:", listed)


def _leftover(left: Leftover) -> str:
    where = f"{left.origin}, in {counted(left.kernels, 'kernel')}" if left.kernels else left.origin
    what = f"{left.path}:{left.line}" if left.path else left.opcode
    return f"{what} ({where}): {left.reason}"


def arrow(count: Count, sign: str = "→") -> str:
    return f"{'no build' if count.before is None else f'{count.before:,}'} {sign} {count.after:,}"
