"""The commit message: why the change is needed, why it is right, and what was compiled. The request has the detail.

It names only the edited files and their functions, and so holds nothing that the proof read elsewhere.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ptxfix import __version__
from ptxfix._model import ASSUMPTIONS, Basis, Guard, Plan, Site
from ptxfix._report.text import BASES, capped, counted, in_dependency, printable, some, wrapped
from ptxfix._verify.evidence import Evidence

_WIDTH = 72
_LISTED = 8
FAULT = (
    "On sm_120 and sm_121, ptxas compiles a bulk copy into `.shared::cluster` to a branch that calls the driver. "
    "At the first launch of a kernel with that call, taken or not, the driver raises every thread's stack limit and "
    "keeps the memory until the context ends: 3.3 GiB on an RTX 5090, by public reports. "
    "Where the destination and the barrier are the running CTA's, `.shared::cta` does the same copy with no call."
)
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

    def signed_off(self, name: str, address: str) -> "Message":
        return self._replace(trailers=(*self.trailers, f"Signed-off-by: {name} <{address}>"))


def commit_message(plan: Plan, evidence: Evidence | None, top: Path) -> Message:
    """`top` is that of the repository which gets the commit: the plan's own, or a dependency's."""
    return Message(_subject(plan), "\n\n".join(_paragraphs(plan, evidence, top)))


def _paragraphs(plan: Plan, evidence: Evidence | None, top: Path) -> Iterator[str]:
    sites = sorted(plan.fixes, key=lambda site: not site.has_unproved_edit)
    if doubtful := sum(site.has_unproved_edit for site in sites):
        yield _fill(f"NOT PROVED: {doubtful} of {counted(len(sites), 'edit')}, as marked below.")
    yield _fill(f"{FAULT.replace('`', '')} {GUARDS[plan.options.guard]}")
    changed = (f"{_name(site, top)}: {BASES[site.basis or Basis.PROOF]}" for site in sites)
    yield "\n".join(_fill(item, "- ", "  ") for item in capped(changed, _LISTED, "and {} more"))
    if doubtful < len(sites):
        yield _fill(f"The proof assumes that {', and that '.join(ASSUMPTIONS)}.")
    yield _fill(_compiled(evidence, with_names=top == plan.root))
    if left := sum(site.still_costs and not in_dependency(site) for site in plan.sites):
        yield _fill(f"Not changed: {counted(left, 'site')} that can still make the call.")
    yield f"Made by ptxfix {__version__}."


def _subject(plan: Plan) -> str:
    subject = f"Use .shared::cta for bulk copies{' on sm_12x' if plan.options.guard is Guard.ARCH else ''}"
    longer = f"{subject} in {printable(plan.changes[0].source.path.name)}"
    return longer if len(plan.changes) == 1 and len(longer) <= _WIDTH else subject


def _compiled(evidence: Evidence | None, with_names: bool) -> str:
    if evidence is None:
        return "Not verified: nothing was compiled or run."
    units = [unit for unit in evidence.units if not unit.is_probe]
    if not units:
        return f"Compiled with {evidence.compiler}, in probes only. Nothing was run on a GPU."
    where = some(unit.name for unit in units) if with_names else f"{counted(len(units), 'unit')} of another project"
    before, after = sum(unit.affected.before or 0 for unit in units), sum(unit.affected.after for unit in units)
    return (
        f"Compiled with {evidence.compiler}: in {where}{'' if evidence.is_complete else ' (a sample)'}, kernels that "
        f"make the call go from {before:,} to {after:,}. Nothing was run on a GPU."
    )


def _name(site: Site, top: Path) -> str:
    source = site.span.source
    name = source.path.relative_to(top).as_posix() if source.path.is_relative_to(top) else source.path.name
    is_written_there = site.function and all(part.encode() in source.text for part in site.function.split("::"))
    return f"{name}:{site.span.line}" + (f" ({site.function})" if is_written_there else "")


def _fill(text: str, first: str = "", others: str = "") -> str:
    lines = wrapped(text, _WIDTH, first, others)
    return "\n".join(f" {line}" if line.startswith(_ENDS_A_MESSAGE) else line for line in lines)
