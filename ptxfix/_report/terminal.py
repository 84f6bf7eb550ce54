"""A plan for the terminal. The text has colours, which `click.echo` drops on a pipe."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import click

from ptxfix._model import ASSUMPTIONS, Basis, Chain, Exemption, Plan, Site, Survey, Verdict
from ptxfix._report.snippet import Gutter
from ptxfix._report.text import (
    BASES,
    by_file,
    capped,
    counted,
    exemption_note,
    in_dependency,
    paragraphs,
    printable,
    shortened,
    some,
)

_COLOURS = {
    Verdict.LOCAL: "green",
    Verdict.UNPROVEN: "yellow",
    Verdict.REMOTE: "magenta",
    Verdict.CLUSTER: "cyan",
    Verdict.UNAFFECTED: "white",
}
_EXPLAINED_STEPS = 5  # at each end of a chain
_EXPLAINED_FILES = 15


@dataclass(frozen=True)
class Detail:
    verbose: bool = False
    quiet: bool = False


class Suggestion(NamedTuple):
    command: str
    purpose: str


def checked(plan: Plan, suggestions: Sequence[Suggestion], detail: Detail) -> str:
    """What `check` prints."""
    unproved = sum(site.has_unproved_edit for site in plan.fixes)
    outcome = []
    if proved := len(plan.fixes) - unproved:
        outcome.append(f"ptxfix can fix {counted(proved, 'site')}.")
    if unproved:
        outcome.append(f"`apply` would edit {counted(unproved, 'site')} with NO PROOF, as asked.")
    if plan.survey:
        outcome.append(_compiled(plan.survey))
    return _report(plan, plan.sites, outcome, _calls(plan.survey) if plan.survey else [], suggestions, detail)


def _compiled(survey: Survey) -> str:
    kernels = len({(call.unit, call.kernel) for call in survey.calls})
    whole = f"{survey.units - survey.incomplete:,} of {counted(survey.units, 'unit')}"
    found = {0: "no kernel in them makes", 1: "1 kernel makes"}.get(kernels, f"{kernels:,} kernels make")
    return f"Compiled {whole} in full with {survey.compiler}: {found} the call."


def _calls(survey: Survey) -> list[str]:
    lines = ["Kernels that make the call:"] if survey.calls else []
    for kernel, unit, span, library, is_multicast in survey.calls:
        through = f", through {library}" if library else ""
        kind = " (multicast)" if is_multicast else ""
        lines.append(printable(f"  {kernel} in {unit}: {span.path}:{span.line}{through}{kind}"))
    return lines


def applied(plan: Plan, done: str, account: str, suggestions: Sequence[Suggestion], detail: Detail) -> str:
    """What `apply` prints. `done` says what became of the edits, as in "Fixed"; `account`, what was compiled."""
    outcome = ["Nothing was changed."] if plan.sites else []
    if plan.fixes:
        outcome = [f"{done} {counted(len(plan.fixes), 'site')} in {counted(len(plan.changes), 'file')}:"]
        for site in plan.fixes:
            facts = f", with {some(site.facts, None)}" if site.facts else ""
            outcome.append(printable(f"  {site.span}  {BASES[site.basis or Basis.PROOF]}{facts}"))
    others = [site for site in plan.sites if detail.verbose or not site.fixable]
    note = "Not verified: the fix was not compiled." if plan.fixes else ""
    return _report(plan, others, outcome, (account or note).splitlines(), suggestions, detail)


def explained(plan: Plan, site: Site, is_whole: bool) -> str:
    """What `explain` prints of one site."""
    gutter = _gutter(site)
    lines = _diagnostic(site, gutter, site.chains if is_whole else shortened(site, _EXPLAINED_STEPS))
    files = [f"{path}: {some(names, None if is_whole else 3)}" for path, names in by_file(site.kernels).items()]
    files = capped(files, None if is_whole else _EXPLAINED_FILES, "in {} more files, which --verbose lists")
    notes = [("kernels", file) for file in files]
    notes += [("compiled", some(site.units, None)), ("edit", BASES[site.basis] if site.basis else "")]
    if site.verdict in (Verdict.LOCAL, Verdict.UNPROVEN):
        notes += [("assumes", each) for each in ASSUMPTIONS]
        notes.append(("program", ", ".join(map(str, (plan.root, *plan.options.include_dirs)))))
    notes.append(("rule", plan.reasons.get(site.rule, "")))
    return paragraphs([[*lines, *(gutter.note(kind, text) for kind, text in notes if text)], _problems(plan)])


def _report(
    plan: Plan,
    sites: Sequence[Site],
    outcome: list[str],
    evidence: list[str],
    suggestions: Sequence[Suggestion],
    detail: Detail,
) -> str:
    summary = [*_census(plan), *outcome, *_left(plan)]
    if detail.quiet:
        warnings = [f"{counted(len(plan.warnings), 'warning')}."] if plan.warnings else []
        return "\n".join([*summary, *warnings])
    listed = [site for site in sites if detail.verbose or _needs_action(site)]
    brief: list[str] = []
    traced = []
    for site in listed:
        if site.chains and (detail.verbose or site.verdict is not Verdict.LOCAL):
            traced.append(_diagnostic(site, _gutter(site), shortened(site)))
        else:
            brief += _brief(site)
    if any(site.basis is Basis.PROOF for site in plan.fixes):
        summary += [f"The proof read {printable(str(plan.root))}, and assumes that:"]
        summary += [f"  - {each}" for each in ASSUMPTIONS]
    steps = [f"To {purpose}:\n  {click.style(printable(command), bold=True)}" for command, purpose in suggestions]
    return paragraphs([brief, *traced, _problems(plan), evidence, summary, steps])


def _needs_action(site: Site) -> bool:
    if site.exemption is Exemption.LIBRARY:
        return site.still_costs
    return site.is_open or (site.verdict is Verdict.REMOTE and site.exemption is None)


def _brief(site: Site) -> list[str]:
    gutter = Gutter(1)
    inside = f" in {site.function}" if site.function else ""
    reach = f", reached by {counted(len(site.kernels), 'kernel')}" if site.kernels else ""
    return [_headline(site), gutter.place(site.span) + printable(inside + reach), *_notes(site, gutter)]


def _diagnostic(site: Site, gutter: Gutter, chains: Iterable[Chain]) -> list[str]:
    lines = [_headline(site), gutter.place(site.span), gutter.bar()]
    lines += gutter.snippet(site.span, "", "^", _colour(site))
    source = site.span.source
    for chain in chains:
        lines += [gutter.bar(), gutter.note("trace", f"where the {chain.operand} comes from")]
        shown = ""
        for span, note in chain.steps:
            if span.source is not source:
                lines.append(gutter.place(span, ":::"))
                source, shown = span.source, ""
            code, *marks = gutter.snippet(span, note, "-", "blue")
            lines += marks if code == shown else [code, *marks]
            shown = code
    notes = _notes(site, gutter)
    return [*lines, gutter.bar(), *notes] if notes else lines


def _gutter(site: Site) -> Gutter:
    return Gutter(max([site.span.line, *(step.span.line for chain in site.chains for step in chain.steps)]))


def _state(site: Site) -> str:
    return "fixed" if site.is_fixed else site.verdict


def _headline(site: Site) -> str:
    label = click.style(f"{_state(site)}[{site.rule}]", fg=_colour(site), bold=True)
    return label + click.style(f": {printable(site.reason)}", bold=True)


def _colour(site: Site) -> str:
    return "red" if site.is_error else _COLOURS[site.verdict]


def _notes(site: Site, gutter: Gutter) -> list[str]:
    notes = [("error", "this copy is wrong as it stands" if site.is_error else "")]
    notes += [("fact", each) for each in site.facts]
    notes += [("not edited", exemption_note(site)), ("help", site.advice)]
    return [gutter.note(kind, text) for kind, text in notes if text]


def _problems(plan: Plan) -> list[str]:
    skipped, warning = (click.style(word, fg="yellow", bold=True) for word in ("skipped", "warning"))
    return [
        *(f"{skipped}: {printable(each.path)}: {printable(each.reason)}" for each in plan.skipped),
        *(f"{warning}: {printable(each)}" for each in plan.warnings),
    ]


def _census(plan: Plan) -> Iterator[str]:
    own = [site for site in plan.sites if not in_dependency(site)]
    theirs = [site for site in plan.sites if in_dependency(site)]
    if own:
        counts = Counter(map(_state, own))
        verdicts = ", ".join(f"{counts[state]:,} {state}" for state in (*Verdict, "fixed") if counts[state])
        exempt = sum(site.exemption is not None for site in own)
        yield f"{counted(len(own), 'site')}: {verdicts}{f'; {exempt:,} not ours to edit' if exempt else ''}."
    elif not theirs:
        yield "No bulk copy into .shared::cluster stands in the files that were checked."
    if theirs:
        names = printable(some(site.origin or site.span.path for site in theirs))
        reached = sum(site.still_costs and bool(site.kernels) for site in theirs)
        reach = f"may reach {reached:,}" if reached else "were not seen to reach any"
        yield f"{counted(len(theirs), 'site')} in dependencies ({names}): this project's kernels {reach}."


def _left(plan: Plan) -> Iterator[str]:
    """It never says that all is well while a copy may make the call, or a file was not read."""
    left = [site for site in plan.sites if site.still_costs and not in_dependency(site)]
    if left:
        opened = sum(site.is_open for site in left)
        yield (
            f"Left: {counted(len(left), 'site')} that can make the call ({opened or 'none'} open). "
            "One that a kernel holds costs the whole reservation."
        )
    may_call = (plan.survey and plan.survey.calls) or any(site.is_open or site.still_costs for site in plan.sites)
    if plan.skipped:
        yield f"Not read: {counted(len(plan.skipped), 'path')}, which may hold more."
    elif plan.sites and not may_call and not plan.warnings:
        scope = ", outside what the `exclude` setting hides" if plan.options.exclude else ""
        yield f"No site is left that makes the call{scope}."
