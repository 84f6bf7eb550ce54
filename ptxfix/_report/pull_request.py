"""The description of a pull request."""

import shlex
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ptxfix import __version__
from ptxfix._discreet import disclosed
from ptxfix._model import ASSUMPTIONS, Basis, Guard, Plan, Site
from ptxfix._report.evidence import arrow
from ptxfix._report.markdown import block, code, table, text, unticked
from ptxfix._report.message import FAULT, GUARDS
from ptxfix._report.public import public
from ptxfix._report.text import BASES, by_file, capped, counted, exemption_note, in_dependency, some
from ptxfix._verify.evidence import Evidence, Outcome, Sameness, UnitResult

# It is set once, so it must be true of every update. It names no file, since a title has no way to quote one.
TITLE = "Use .shared::cta for bulk copies, to avoid a driver call on sm_12x"
LAST_WORDS = "it does not ask again if the request is closed."  # what follows them is for people to fill in

# Through this host a link adds no "mentioned this" to the thread that it cites.
_SOURCES = (
    "The reports: [TileLang](https://redirect.github.com/tile-ai/tilelang/pull/2052), "
    "[JAX](https://redirect.github.com/jax-ml/jax/pull/40721) and "
    "[CCCL](https://redirect.github.com/NVIDIA/cccl/issues/6302). "
    "The `.shared::cta` destination needs PTX ISA 8.6, which came with CUDA 12.8"
)
_FLOOR = (
    "; [FlashInfer](https://redirect.github.com/flashinfer-ai/flashinfer/pull/4406) had to revert an unguarded change. "
    "Every toolkit that builds for sm_12x has it, so the oldest supported CUDA stays as it is."
)
_DOUBTS = {
    Basis.TRAP: "A run-time check stops the kernel if a peer's address reaches one (`--unproven trap`).",
    Basis.ASSUMED: "Where one is only assumed to be local, a peer's address would corrupt memory.",
}
_COUNT_CALLS = "cuobjdump -elf k.cubin | grep -c 'externs:.*__cuda_syscall_cp_async_bulk'"
_SMALLEST_CASE = """\
echo '__global__ void k(unsigned to, void* from) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 16, [%0+16];"
               :: "r"(to), "l"(from)); }' > k.cu
nvcc -cubin -arch=sm_120 k.cu -o k.cubin"""
_STACK_TEST = """\
size_t before, after;
cudaDeviceGetLimit(&before, cudaLimitStackSize);
launch_the_kernels();
cudaDeviceSynchronize();
cudaDeviceGetLimit(&after, cudaLimitStackSize);
assert(after == before);  // with the call: 1,024 before, and about 14,400 after"""
_LIST_LENGTHS = (None, 100, 30, 10, 3, 1, 0)
_LINE_CHARACTERS = 600


class Commands(NamedTuple):
    apply: str  # makes the same change
    check: str


class Description:
    def __init__(self, plan: Plan, evidence: Evidence | None, commands: Commands, template: str = "") -> None:
        """`evidence` is None if nothing was compiled. `template` is the project's own, for requests."""
        self._whole = plan  # only to count
        self._plan = public(plan)
        self._evidence = evidence
        self._units = [unit for unit in evidence.units if not unit.is_probe] if evidence else []
        self._commands = commands
        self._template = template
        self._most: int | None = None

    def render(self, limit: int) -> str:
        """The fullest form that fits in this many bytes. Lists shrink, and every section stays."""
        template = unticked(self._template) if len(self._template.encode()) < limit // 4 else ""
        for self._most in _LIST_LENGTHS:
            body = "\n\n".join(filter(None, [*self._paragraphs(), template and "---", template]))
            if len(body.encode()) <= limit:
                break
        return body

    def _paragraphs(self) -> Iterator[str]:
        fixes, guard = self._plan.fixes, self._plan.options.guard
        if doubtful := [site.basis for site in fixes if site.basis in _DOUBTS]:
            doubts = " ".join(doubt for basis, doubt in _DOUBTS.items() if basis in doubtful)
            yield f"**Not proved: {len(doubtful):,} of {counted(len(fixes), 'edit')}.** {doubts}"
        yield f"{FAULT} {text(GUARDS[guard])}"
        yield _SOURCES + ("." if guard is Guard.NONE else _FLOOR)
        yield "## What changes"
        shown = sorted(fixes, key=lambda site: site.basis not in _DOUBTS)[: self._most]
        for site in shown:
            yield f"**{_name(site)}**: {_why_safe(site)}"
            names = ((path, some(map(_code, names), self._most)) for path, names in by_file(site.kernels).items())
            yield self._listed(f"{_code(path)}: {kernels}" for path, kernels in names)
        if rest := len(fixes) - len(shown):
            yield f"For want of room, the proof of {counted(rest, 'more site')} is left to `ptxfix explain`."
        yield "## Evidence"
        yield from self._compiled(self._evidence) if self._evidence else ["None: the change was not compiled."]
        yield "## What is left"
        yield from self._left()
        yield "## What was not checked"
        yield "- No kernel was run, on an sm_12x GPU or any other, and the memory was not measured.\n" + self._listed(
            [f"The proof assumes that {', and that '.join(ASSUMPTIONS)}.", *map(_prose, self._unchecked())]
        )
        yield "## To reproduce"
        yield from self._reproduction()
        yield "## To keep it fixed"
        yield (
            "This step in CI fails on a new `.shared::cluster` copy, and where it shows that a caller passes a fixed "
            "one a peer. It warns if a fix can no longer be proved:"
        )
        yield block(_clipped(self._commands.check), "sh")
        yield "On an sm_12x card, in a process that has launched nothing yet, this tests for the reservation itself:"
        yield block(_STACK_TEST, "cpp")
        yield "---"
        yield (
            f"A tool, ptxfix {__version__}, made this change and this description. It keeps both up to date until "
            f"someone else commits to the branch, and {LAST_WORDS}"
        )

    def _compiled(self, evidence: Evidence) -> Iterator[str]:
        units = self._units
        before, after = sum(unit.affected.before or 0 for unit in units), sum(unit.affected.after for unit in units)
        counts = f"kernels that make the call go from {before:,} to {after:,}"
        if not units:
            scope = "No unit of the project was built, so there is no count of kernels."
        elif evidence.is_complete:
            scope = f"This is the full count: in every unit that reaches an edit, {counts}."
        else:
            scope = (
                f"**These counts are a sample**, not the whole library: in {counted(len(units), 'unit')}, {counts}. "
                "`--verify-all`, or `ptxfix audit NEW --baseline OLD` on two builds, gives the full count."
            )
        yield f"Compiled with {text(evidence.compiler)}, before and after the change. {scope}"
        if rows := [_row(unit) for unit in units[: self._most]]:
            yield table(("Unit", "Target", "Kernels with the call", "Other architectures"), rows)
        remarks = [
            f"{_code(family.name)} uses more registers: {arrow(count)}. Check its occupancy."
            for unit in units
            for family in unit.families
            if (count := family.registers) and count.before is not None and count.after > count.before
        ]
        remarks += [f"{_code(unit.name)} has new warnings." for unit in units if unit.new_warnings]
        remarks += [f"{_code(u.name)} was built without {some(map(_code, u.omitted))}." for u in units if u.omitted]
        remarks += [f"{_code(name)} does not build here, with or without the change." for name, _ in evidence.not_built]
        edited = {site.key for site in self._plan.fixes}
        remarks += [
            f"{_code(edit.key)} was compiled only in a probe: {_prose(edit.reason or 'no unit holds it')}."
            for edit in evidence.edits
            if edit.outcome is Outcome.PROBE and edit.key in edited
        ]
        yield self._listed([*dict.fromkeys(remarks), *(f"Warning: {_prose(each)}" for each in evidence.warnings)])

    def _left(self) -> Iterator[str]:
        plan = self._plan
        if wrong := [site for site in plan.sites if site.is_error]:
            yield "**These copies are wrong as they stand:**"
            yield self._listed(map(_why_left, wrong))
        left = [_why_left(site) for site in plan.sites if site.still_costs and not in_dependency(site)]
        if theirs := [site for site in plan.sites if site.still_costs and in_dependency(site)]:
            left.append(f"{counted(len(theirs), 'site')} in dependencies: {some(_code(s.span.path) for s in theirs)}.")
        if outside := sum(each.still_costs for each in self._whole.sites) - sum(
            each.still_costs for each in plan.sites
        ):
            left.append(f"{counted(outside, 'site')} outside the tracked files.")
        if after := sum(unit.affected.after for unit in self._units):
            left.append(f"The call is still in {counted(after, 'kernel')} of the units above.")
        if left:
            yield "A kernel that holds one of these copies still takes the whole reservation:"
            yield self._listed(left)
        if self._whole.skipped:
            unread = counted(len(self._whole.skipped), "path")
            yield f"**Not known in full:** {unread} could not be read, and a copy there would still make the call."
            yield self._listed(f"{_code(path)}: {_prose(reason)}" for path, reason in plan.skipped)
        elif not left:
            yield "The files that were checked hold no other copy that makes the call."

    def _unchecked(self) -> Iterator[str]:
        grounds = (each for site in self._plan.fixes for each in site.facts)
        yield from (f"It also rests on this: {each}." for each in dict.fromkeys(grounds))
        yield from self._plan.warnings

    def _reproduction(self) -> Iterator[str]:
        if units := list(filter(_builds_elsewhere, self._units)):
            unit = max(units, key=lambda unit: unit.affected.before or 0)
            yield "With nvcc and cuobjdump alone, this counts the kernels that make the call. Run it before and after:"
            headers = [f"install -D /dev/null {shlex.quote(f'empty/{name}')}" for name in unit.stand_ins]
            flags = [f"-arch={unit.target}", *unit.flags, *(["-Iempty"] if headers else []), unit.name]
            yield block("\n".join([*headers, f"nvcc -cubin {shlex.join(flags)} -o k.cubin", _COUNT_CALLS]), "sh")
        else:
            yield "With nvcc and cuobjdump alone, this prints 1, and with `cta` in the place of `cluster`, 0:"
            yield block(f"{_SMALLEST_CASE}\n{_COUNT_CALLS}", "sh")
        yield "To make the same change, get ptxfix with `pip install '.[nvcc]'` in a clone of it (it is not on PyPI):"
        yield block(_clipped(self._commands.apply, 4 * _LINE_CHARACTERS), "sh")

    def _listed(self, items: Iterable[str]) -> str:
        return "\n".join(f"- {line}" for line in capped(items, self._most, "{} more, which ptxfix lists"))


def _why_safe(site: Site) -> str:
    """One sentence that a reviewer can check against the list of kernels that follows it."""
    in_clusters = [kernel for kernel in site.kernels if kernel.construct]
    reach = f"Reached by {counted(len(site.kernels), 'kernel')}" if site.kernels else ""
    if site.basis in _DOUBTS or not site.kernels:
        basis = BASES[site.basis or Basis.PROOF]
        return f"{basis}. {_prose(site.reason[:1].upper() + site.reason[1:]).rstrip('.')}. {reach and f'{reach}:'}"
    if not site.units:
        return (
            "both addresses are the CTA's own, since no kernel that reaches it, and nothing that one calls, declares a "
            f"cluster size, syncs a cluster, reads a cluster register, maps an address or sends to a peer. {reach}:"
        )
    users = f" {some(_code(kernel.name) for kernel in in_clusters)} may run in a cluster, but" if in_clusters else ""
    others = " The other kernels hold no cluster construct." if 0 < len(in_clusters) < len(site.kernels) else ""
    where = some(map(_code, site.units), 10)
    return f"{users} in nvcc's PTX for {where}, both addresses stay in the CTA's own memory.{others} {reach}:".strip()


def _builds_elsewhere(unit: UnitResult) -> bool:
    """A word that is withheld names a file of this machine, which the reader lacks."""
    return not unit.omitted and all(word == disclosed(word) for word in (unit.name, *unit.flags, *unit.stand_ins))


def _row(unit: UnitResult) -> tuple[str, ...]:
    same = [target for target, each in unit.other_targets if each in (Sameness.SOURCE, Sameness.CODE)]
    others = [f"identical on {', '.join(same)}"] if same else []
    others += [f"{target} {each}" for target, each in unit.other_targets if target not in same]
    counts = f"{arrow(unit.affected)} of {unit.kernels:,}"
    return _code(unit.name), unit.target, counts, "; ".join(others) or "not compared"


def _name(site: Site) -> str:
    place = _code(f"{site.span.path}:{site.span.line}")
    return f"{place} in {_code(site.function)}" if site.function else place


def _why_left(site: Site) -> str:
    reasons = filter(None, (site.reason, exemption_note(site), site.advice))
    return f"{_name(site)} ({site.verdict}): {'; '.join(_prose(each.rstrip('.')) for each in reasons)}."


def _prose(words: str) -> str:
    return text(_clipped(words))


def _code(words: str) -> str:
    return code(_clipped(words))


def _clipped(words: str, characters: int = _LINE_CHARACTERS) -> str:
    return words if len(words) <= characters else f"{words[: characters - 3]}..."
