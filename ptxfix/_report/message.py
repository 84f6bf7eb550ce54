"""The commit message: why the change is needed, why it is right, what was compiled, and what is left."""

import textwrap
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from ptxfix import __version__
from ptxfix._model import ASSUMPTIONS, Basis, Guard, Plan, Site, Verdict
from ptxfix._report.text import BASES, counted, exemption_note, printable

_WIDTH = 72
_LISTED = 40
GUARDS = {
    Guard.ARCH: "The new form is compiled only for sm_12x. Other architectures keep the old statement.",
    Guard.TOOLKIT: "The new form is used from CUDA 12.8 on. Older toolkits, which lack it, keep the old statement.",
    Guard.NONE: "The change has no guard, so the code no longer builds with CUDA before 12.8.",
}
_ENDS_A_MESSAGE = ("---", "diff -", "Index: ", "From ", "#")  # to `git am`, or is dropped on a rebase


class Message(NamedTuple):
    subject: str
    body: str
    trailers: tuple[str, ...] = ()

    def __str__(self) -> str:
        return "\n\n".join(part for part in (self.subject, self.body, "\n".join(self.trailers)) if part) + "\n"

    def with_trailer(self, key: str, value: str) -> "Message":
        return self._replace(trailers=(*self.trailers, f"{key}: {value}"))


def commit_message(plan: Plan, evidence: str | None) -> Message:
    """`evidence` is the text of the verification, or None if there was none."""
    paragraphs = []
    if doubtful := sum(site.basis in (Basis.TRAP, Basis.ASSUMED) for site in plan.fixes):
        paragraphs.append(_fill(f"NOT PROVED: {doubtful} of {counted(len(plan.fixes), 'edit')}, as marked below."))
    rules = dict.fromkeys(site.rule for site in plan.fixes)
    paragraphs += [_fill(plan.reasons[rule]) for rule in rules if rule in plan.reasons]
    paragraphs += [_fill(GUARDS[plan.options.guard]), _listing("Changed:", [_fixed(site) for site in plan.fixes])]
    if any(site.basis is Basis.PROOF for site in plan.fixes):
        assumptions = dict.fromkeys([*ASSUMPTIONS, *(each for site in plan.fixes for each in site.assumptions)])
        heading = "The proof that destination and barrier are local assumes that:"
        paragraphs.append(_listing(heading, list(assumptions)))
    # The evidence, where there is any, lists what is left itself.
    if not evidence and (left := [_left(site) for site in plan.sites if still_costs(site)]):
        paragraphs.append(_listing("Not changed (a kernel that holds one keeps the whole reservation):", left))
    paragraphs.append(_verbatim(evidence) if evidence else "Not verified: nothing was compiled or run.")
    paragraphs.append(f"Made by ptxfix {__version__}.")
    return Message(_subject(plan), "\n\n".join(paragraphs))


def _subject(plan: Plan) -> str:
    target = " on sm_12x" if plan.options.guard is Guard.ARCH else ""
    subject = f"Use .shared::cta for bulk copies{target}"
    if len(plan.changes) == 1:
        longer = f"{subject} in {printable(PurePosixPath(plan.changes[0].source.name).name)}"
        return longer if len(longer) <= _WIDTH else subject
    return subject


def still_costs(site: Site) -> bool:
    """Whether the site is left as it is, and makes the driver call on sm_12x."""
    if site.fixable or site.is_error or site.verdict is Verdict.UNAFFECTED:
        return False
    return site.verdict is not Verdict.CLUSTER or ("multicast" in site.opcode and "cta_group" not in site.opcode)


def _fixed(site: Site) -> str:
    return f"{_name(site)}: {BASES[site.basis or Basis.PROOF]}"


def _left(site: Site) -> str:
    return f"{_name(site)}: {exemption_note(site) or (site.rule if site.verdict is Verdict.CLUSTER else site.verdict)}"


def _name(site: Site) -> str:
    return f"{site.span.path}:{site.span.line}" + (f" ({site.function})" if site.function else "")


def _listing(heading: str, items: Sequence[str]) -> str:
    """What is not proved is never cut from the list."""
    shown = [item for index, item in enumerate(items) if index < _LISTED or "NOT PROVED" in item]
    rest = [f"and {len(items) - len(shown):,} more"] if len(shown) < len(items) else []
    return "\n".join([heading, *(_fill(item, "- ", "  ") for item in (*shown, *rest))])


def _fill(text: str, first: str = "", others: str = "") -> str:
    lines = textwrap.wrap(
        printable(text),
        _WIDTH,
        initial_indent=first,
        subsequent_indent=others,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return _inert(lines)


def _verbatim(text: str) -> str:
    return _inert(printable(line).rstrip() for line in text.strip("\n").split("\n"))


def _inert(lines: Iterable[str]) -> str:
    return "\n".join(f" {line}" if line.startswith(_ENDS_A_MESSAGE) else line for line in lines)
