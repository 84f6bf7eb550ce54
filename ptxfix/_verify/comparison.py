"""Which copies a patch affects, by their sites before and after it."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from ptxfix._model import Site, Verdict
from ptxfix._ptx.bulk import CTA
from ptxfix._verify.change import Changeset
from ptxfix._verify.search import Includers
from ptxfix._workspace.inventory import PATCHES_AND_PROSE

_Prover = Callable[[Sequence[Site]], dict[str, Site]]  # by key, under the whole rule

_WORSE = {Verdict.UNPROVEN: 1, Verdict.REMOTE: 2}


def worse_by_source(old: Sequence[Site], new: Sequence[Site], change: Changeset) -> Iterator[Site]:
    """Each copy in the cta form that is new, or whose verdict the patch makes worse."""
    before = {_identity(site, change): _WORSE.get(site.verdict, 0) for site in old}
    return (
        site for site in new if CTA in site.opcode and _WORSE.get(site.verdict, 0) > before.get(_identity(site), -1)
    )


def left_to_the_compiler(
    old: Sequence[Site], new: Sequence[Site], change: Changeset, includers: Includers
) -> list[tuple[Site, Site]]:
    """The cta copies, before and after, that the source cannot prove on either side, and that the patch may reach."""
    before = {_identity(site, change): site for site in old if site.verdict is Verdict.UNPROVEN}
    touched = [includers(each.old.path) for each in change.real if not each.old.name.endswith(PATCHES_AND_PROSE)]
    units = {unit.path for each in touched for unit in each}
    return [
        (before[_identity(site)], site)
        for site in new
        if CTA in site.opcode and site.verdict is Verdict.UNPROVEN and _identity(site) in before
        if not all(touched) or any(unit.path in units for unit in includers(site.span.source.path))
    ]


def worse_on_ptx(pairs: Sequence[tuple[Site, Site]], prove_old: _Prover, prove_new: _Prover) -> list[Site]:
    def rank(site: Site, proved: dict[str, Site]) -> int:
        return _WORSE.get(proved.get(site.key, site).verdict, 0)

    after = prove_new([new for _, new in pairs])
    suspects = [(old, new) for old, new in pairs if rank(new, after)]
    before = prove_old([old for old, _ in suspects])
    return [new for old, new in suspects if rank(new, after) > rank(old, before)]


def brought_back(old: Sequence[Site], new: Sequence[Site], change: Changeset) -> list[Site]:
    """Copies that sm_12x now compiles in the cluster form. One that only moved is none."""
    more = Counter(site.opcode for site in new) - Counter(site.opcode for site in old)
    known = {_identity(site, change) for site in old}
    return [site for site in new if site.opcode in more and _identity(site) not in known]


def _identity(site: Site, change: Changeset | None = None) -> tuple[str, int, str]:
    """The same for a copy before and after the change, unless its opcode was touched."""
    span = change.revision(site.span.source).forward(site.span) if change else site.span
    return site.span.path, span.start, site.opcode
