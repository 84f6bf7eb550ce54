"""Sites and their chains for the terminal. The text has colours, which `click.echo` drops on a pipe."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import click

from ptxfix._model import ASSUMPTIONS, Basis, Chain, Exemption, Plan, Site, Step, Verdict
from ptxfix._report.snippet import Gutter, printable

__all__ = [
    "BASES",
    "Suggestion",
    "applied",
    "counted",
    "exemption_note",
    "explanation",
    "printable",
    "render",
    "shortened",
]

BASES = {
    Basis.PROOF: "proved",
    Basis.BUILDS: "proved on nvcc's PTX, for these builds only",
    Basis.TRAP: "NOT PROVED: a run-time check traps on a peer's address",
    Basis.ASSUMED: "NOT PROVED: assumed to be local",
}
_COLOURS = {
    Verdict.LOCAL: "green",
    Verdict.UNPROVEN: "yellow",
    Verdict.REMOTE: "magenta",
    Verdict.CLUSTER: "cyan",
    Verdict.UNAFFECTED: "white",
}
_STEPS_AT_EACH_END = 3


class Suggestion(NamedTuple):
    command: str
    purpose: str


def render(plan: Plan, suggestions: Sequence[Suggestion] = ()) -> str:
    """What `check` prints."""
    summary = [_census(plan)]
    if plan.fixes:
        summary += [f"ptxfix can fix {counted(len(plan.fixes), 'site')}.", *_assumptions(plan, plan.fixes)]
    elif plan.sites and not any(site.is_open for site in plan.sites):
        summary.append("Nothing is left that ptxfix could fix.")
    return _paragraphs([*_diagnostics(plan.sites), _problems(plan), summary, _next(suggestions)])


def applied(plan: Plan, done: str, evidence: str = "", suggestions: Sequence[Suggestion] = ()) -> str:
    """What `apply` prints. `done` says what became of the edits, as in "Fixed"."""
    others = [site for site in plan.sites if not site.fixable]
    summary = [_census(plan)]
    if plan.fixes:
        summary.append(f"{done} {counted(len(plan.fixes), 'site')} in {counted(len(plan.changes), 'file')}:")
        summary += [f"  {printable(str(site.span))}  {BASES[site.basis or Basis.PROOF]}" for site in plan.fixes]
        summary += _assumptions(plan, plan.fixes)
    elif plan.sites:
        summary.append("Nothing was changed.")
    if left := sum(site.is_open for site in others):
        summary.append(f"Left open: {counted(left, 'site')}. One copy that is left costs the whole reservation.")
    lines = [printable(line) for line in evidence.splitlines()]
    return _paragraphs([*_diagnostics(others), _problems(plan), lines, summary, _next(suggestions)])


def explanation(plan: Plan, site: Site) -> str:
    """All that is known about one site."""
    gutter = _gutter(site)
    lines = _diagnostic(site, gutter, site.chains)
    if site.fixable:
        lines.append(gutter.note("edit", BASES[site.basis or Basis.PROOF]))
    if site.verdict in (Verdict.LOCAL, Verdict.UNPROVEN):
        lines += [gutter.note("assumes", each) for each in ASSUMPTIONS]
        lines.append(gutter.note("program", ", ".join(map(str, (plan.root, *plan.options.include_dirs)))))
    if reason := plan.reasons.get(site.rule):
        lines.append(gutter.note("rule", reason))
    return _paragraphs([lines, _problems(plan)])


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def exemption_note(site: Site) -> str:
    """Why the site is not edited, in a few words. Empty for a site that is ours."""
    if site.exemption is None:
        return ""
    what = {
        Exemption.VENDORED: "vendored code",
        Exemption.GENERATED: "generated code",
        Exemption.SUBMODULE: "in a submodule",
        Exemption.SUPPRESSED: "ignored by a comment",
        Exemption.CLUSTER_API: "its signature promises the cluster form to callers",
    }[site.exemption]
    return f"{what} ({site.origin})" if site.origin else what


def _diagnostics(sites: Iterable[Site]) -> list[list[str]]:
    """Sites that need nothing done are grouped, and come first, so that the others end up next to the summary."""
    groups: dict[tuple[object, ...], list[Site]] = {}
    detailed = []
    for site in sites:
        if site.is_open or (site.verdict is Verdict.REMOTE and site.exemption is None):
            detailed.append(_diagnostic(site, _gutter(site), shortened(site)))
        else:
            groups.setdefault((site.verdict, site.rule, site.reason, exemption_note(site)), []).append(site)
    return [*map(_group, groups.values()), *detailed]


def _group(sites: Sequence[Site]) -> list[str]:
    gutter = Gutter(1)
    return [_headline(sites[0]), *(gutter.place(site.span) for site in sites), *_notes(sites[0], gutter)]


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


def shortened(site: Site) -> list[Chain]:
    """The first chain of each operand, less the middle of a long one. A verdict other than local needs only one."""
    first: dict[str, Chain] = {}
    for chain in site.chains if site.verdict is Verdict.LOCAL else site.chains[:1]:
        steps = chain.steps
        if (hidden := len(steps) - 2 * _STEPS_AT_EACH_END) > 1:
            *start, last = steps[:_STEPS_AT_EACH_END]
            gap = Step(last.span, f"{last.note} (then {hidden} more steps, which `ptxfix explain` shows)")
            steps = (*start, gap, *steps[-_STEPS_AT_EACH_END:])
        first.setdefault(chain.operand, Chain(chain.operand, steps))
    return list(first.values())


def _gutter(site: Site) -> Gutter:
    return Gutter(max([site.span.line, *(step.span.line for chain in site.chains for step in chain.steps)]))


def _headline(site: Site) -> str:
    label = click.style(f"{site.verdict}[{site.rule}]", fg=_colour(site), bold=True)
    return label + click.style(f": {printable(site.reason)}", bold=True)


def _colour(site: Site) -> str:
    return "red" if site.is_error else _COLOURS[site.verdict]


def _notes(site: Site, gutter: Gutter) -> list[str]:
    notes = [("error", "this copy is wrong as it stands" if site.is_error else "")]
    notes += [("assumes", each) for each in site.assumptions]
    notes += [("not edited", exemption_note(site)), ("help", site.advice)]
    return [gutter.note(kind, text) for kind, text in notes if text]


def _problems(plan: Plan) -> list[str]:
    skipped, warning = (click.style(word, fg="yellow", bold=True) for word in ("skipped", "warning"))
    return [
        *(f"{skipped}: {printable(each.path)}: {printable(each.reason)}" for each in plan.skipped),
        *(f"{warning}: {printable(each)}" for each in plan.warnings),
    ]


def _census(plan: Plan) -> str:
    if not plan.sites:
        return "No bulk copy into .shared::cluster was found."
    counts = Counter(site.verdict for site in plan.sites)
    verdicts = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in Verdict if counts[verdict])
    exempt = sum(site.exemption is not None for site in plan.sites)
    return f"{counted(len(plan.sites), 'site')}: {verdicts}{f'; {exempt:,} not ours to edit' if exempt else ''}."


def _assumptions(plan: Plan, sites: Iterable[Site]) -> list[str]:
    if not any(site.basis is Basis.PROOF for site in sites):
        return []
    return [f"The proof read {printable(str(plan.root))}, and assumes that:", *(f"  - {each}" for each in ASSUMPTIONS)]


def _next(suggestions: Sequence[Suggestion]) -> list[str]:
    return [f"To {purpose}:\n  {click.style(printable(command), bold=True)}" for command, purpose in suggestions]


def _paragraphs(paragraphs: Iterable[Sequence[str]]) -> str:
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)
