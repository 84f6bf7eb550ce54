"""The description of a pull request."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, TypeVar

from ptxfix import __version__
from ptxfix._model import ASSUMPTIONS, Basis, Plan, Site, Step
from ptxfix._report.evidence import as_markdown
from ptxfix._report.markdown import block, code, text
from ptxfix._report.message import GUARDS, still_costs
from ptxfix._report.text import BASES, counted, exemption_note, shortened
from ptxfix._source import readable
from ptxfix._verify.evidence import Evidence

T = TypeVar("T")

# It is set once, so it must be true of every update. It names no file, since a title has no way to quote one.
TITLE = "Use .shared::cta for bulk copies, to avoid a driver call on sm_12x"
_FAULT = (
    "On sm_120 and sm_121, ptxas compiles a bulk copy into `.shared::cluster` to a branch that calls the driver. "
    "At the first launch of a kernel with that call, taken or not, the driver raises every thread's stack limit and "
    "keeps the memory until the context ends: 3.3 GiB on an RTX 5090, by public reports."
)
_DOUBTS = {
    Basis.TRAP: "A run-time check stops the kernel if a peer's address reaches one (`--unproven trap`).",
    Basis.ASSUMED: "Where one is only assumed to be local, a peer's address would corrupt memory.",
}
_CODE_CHARACTERS = 60
_LINE_CHARACTERS = 600


class _Detail(NamedTuple):
    proofs: int | None  # how many sites show their chains
    items: int | None  # how long a list may be


_DETAILS = (_Detail(None, None), _Detail(20, 200), _Detail(10, 50), _Detail(3, 20), _Detail(0, 5), _Detail(0, 0))


@dataclass(frozen=True)
class Description:
    plan: Plan
    evidence: Evidence | None  # None if nothing was compiled
    commands: str  # that make the same change

    def render(self, limit: int) -> str:
        """The fullest form that fits in this many bytes. Lists shrink, and every section stays."""
        for detail in _DETAILS:
            body = without_local_paths("\n\n".join(self._paragraphs(detail, limit)), self.plan)
            if len(body.encode()) <= limit:
                break
        return body

    def _paragraphs(self, detail: _Detail, limit: int) -> list[str]:
        guard = text(GUARDS[self.plan.options.guard])
        return [
            *self._warning(),
            _FAULT,
            f"Where the destination and the barrier are the running CTA's, `.shared::cta` needs no call. {guard}",
            "## What changes",
            *self._changes(detail),
            "## Evidence",
            *self._evidence(detail, limit // 2),
            "## What is left",
            *self._left(detail),
            "## What was not checked",
            self._unchecked(detail),
            "## To reproduce",
            block("\n".join(_clipped(line, limit // 8) for line in self.commands.splitlines()), "sh"),
            "---",
            f"A tool, ptxfix {__version__}, made this change and this description. It keeps both up to date until "
            "someone else commits to the branch, and it does not ask again if the request is closed.",
        ]

    def _warning(self) -> list[str]:
        doubtful = [site for site in self.plan.fixes if site.basis in _DOUBTS]
        if not doubtful:
            return []
        doubts = " ".join(doubt for basis, doubt in _DOUBTS.items() if any(site.basis is basis for site in doubtful))
        return [f"**Not proved: {len(doubtful):,} of {counted(len(self.plan.fixes), 'edit')}.** {doubts}"]

    def _changes(self, detail: _Detail) -> list[str]:
        sites = sorted(self.plan.fixes, key=lambda site: site.basis not in _DOUBTS)
        shown = sites[: detail.proofs]
        paragraphs = ["The proof follows every caller. One path is shown here, and `ptxfix explain` shows more."]
        paragraphs += [paragraph for site in shown for paragraph in _proof(site)]
        if rest := sites[len(shown) :]:
            paragraphs.append(
                f"For want of room, the proof of {counted(len(rest), 'site')} is left to `ptxfix explain`:"
            )
            paragraphs.append(_listed(rest, lambda site: f"{_name(site)}: {_basis(site)}", detail))
        return paragraphs

    def _evidence(self, detail: _Detail, room: int) -> list[str]:
        if self.evidence is None:
            return ["None: nothing was compiled."]
        in_builds = tuple(each for each in self.evidence.left if each.kernels)  # the others have their own section
        return _fitted(as_markdown(replace(self.evidence, left=in_builds)), detail, room)

    def _left(self, detail: _Detail) -> list[str]:
        wrong = [site for site in self.plan.sites if site.is_error]
        left = [site for site in self.plan.sites if still_costs(site)]
        paragraphs = []
        if wrong:
            paragraphs += ["**These copies are wrong as they stand:**", _listed(wrong, _why_left, detail)]
        if left:
            lead = "A kernel that holds one of these copies still takes the whole reservation:"
            return [*paragraphs, lead, _listed(left, _why_left, detail)]
        if self.evidence and any(unit.affected.after for unit in self.evidence.units):
            return [*paragraphs, "The builds above still hold a copy that makes the call, from outside these files."]
        return [*paragraphs, "The files that were checked hold no other copy that makes the call."]

    def _unchecked(self, detail: _Detail) -> str:
        assumptions = dict.fromkeys(each for site in self.plan.fixes for each in site.assumptions)
        more = [
            *self.plan.warnings,
            *(f"It also assumes that {each}." for each in assumptions),
            *(f"Skipped `{path}`: {reason}." for path, reason in self.plan.skipped),
        ]
        return "\n".join(
            [
                "- No kernel was run, on an sm_12x GPU or any other, and the memory was not measured.",
                f"- The proof assumes that {', and that '.join(ASSUMPTIONS)}.",
                _listed(more, _prose, detail),
            ]
        ).rstrip()


def without_local_paths(words: str, plan: Plan) -> str:
    """What is published names no folder of the machine that it was made on."""
    words = words.replace(f"{plan.root}/", "")
    outside = {folder for folder in plan.options.include_dirs if not folder.is_relative_to(plan.root)}
    for folder in sorted(outside, reverse=True):
        words = words.replace(str(folder), str(Path("...", *folder.parts[1:][-2:])))
    return words


def _proof(site: Site) -> list[str]:
    headline = f"**{_name(site)}**: {_basis(site)}."
    if site.basis is not Basis.PROOF:
        headline += f" The source alone says: {_prose(site.reason).rstrip('.')}."
    lines = []
    for chain in shortened(site):
        lines += [f"- The {chain.operand}, traced back:", *(f"  1. {_step(step)}" for step in chain.steps)]
    return [headline, "\n".join(lines)] if lines else [headline]


def _step(step: Step) -> str:
    source = _clipped(" ".join(readable(step.span.text[: 8 * _CODE_CHARACTERS]).split()), _CODE_CHARACTERS)
    return f"{code(source)} at {code(f'{Path(step.span.path).name}:{step.span.line}')}: {_prose(step.note)}"


def _name(site: Site) -> str:
    place = code(f"{site.span.path}:{site.span.line}")
    return f"{place} in {code(_clipped(site.function, _CODE_CHARACTERS))}" if site.function else place


def _basis(site: Site) -> str:
    return BASES[site.basis or Basis.PROOF]


def _why_left(site: Site) -> str:
    reasons = filter(None, (site.reason, exemption_note(site), site.advice))
    return f"{_name(site)} ({site.verdict}): {'; '.join(_prose(each.rstrip('.')) for each in reasons)}."


def _listed(items: Sequence[T], line_of: Callable[[T], str], detail: _Detail) -> str:
    lines = [line_of(item) for item in items[: detail.items]]
    if len(lines) < len(items):
        lines.append(f"{len(items) - len(lines):,} more, which `ptxfix check` lists")
    return "\n".join(f"- {line}" for line in lines)


def _fitted(markdown: str, detail: _Detail, room: int) -> list[str]:
    """Cut only between paragraphs, or between the rows of a table or list, so that no code span or fence stays open."""
    paragraphs = markdown.strip("\n").split("\n\n")
    if detail.items is None or len(markdown.encode()) <= room:
        return paragraphs
    kept = []
    for paragraph in paragraphs:
        if paragraph.startswith(("|", "- ")) and "```" not in paragraph:
            paragraph = "\n".join(paragraph.split("\n")[: detail.items + 2])
        if (size := len(paragraph.encode()) + 2) <= room:
            kept.append(paragraph)
            room -= size
    return [*kept, "For want of room, some of the evidence is left out. The command below prints all of it."]


def _prose(words: str) -> str:
    return text(_clipped(words, _LINE_CHARACTERS))


def _clipped(words: str, characters: int) -> str:
    return words if len(words) <= characters else f"{words[: characters - 3]}..."
