"""The words that every report shares, and which sites still cost memory."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence

from ptxfix._model import Basis, Chain, Exemption, Kernel, Site, Step, Verdict

BASES = {
    Basis.PROOF: "proved",
    Basis.TRAP: "NOT PROVED: a run-time check traps on a peer's address",
    Basis.ASSUMED: "NOT PROVED: assumed to be local",
}
_EXEMPTIONS = {
    Exemption.VENDORED: "vendored code",
    Exemption.GENERATED: "generated code",
    Exemption.SUBMODULE: "in a submodule",
    Exemption.SUPPRESSED: "ignored by a comment",
    Exemption.LIBRARY: "the copy is in a library's header",
    Exemption.CLUSTER_API: "its signature promises the cluster form to callers",
}


def printable(text: str) -> str:
    """One line in which nothing can move the cursor, change a colour or reorder the text."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text.replace("\t", " "))


def wrapped(text: str, width: int, first: str = "", rest: str = "") -> list[str]:
    """Printable lines with these indents. A path or a flag is never cut."""
    wrapper = textwrap.TextWrapper(width, first, rest, break_long_words=False, break_on_hyphens=False)
    return wrapper.wrap(printable(text))


def paragraphs(each_of_lines: Iterable[Sequence[str]]) -> str:
    return "\n\n".join("\n".join(lines) for lines in each_of_lines if lines)


def capped(lines: Iterable[str], most: int | None, rest: str) -> list[str]:
    """The first lines of a long list, and then `rest` with the number of the others."""
    lines = list(lines)
    if most is None or len(lines) <= most + 1:
        return lines
    return [*lines[:most], rest.format(f"{len(lines) - most:,}")]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Iterable[str], most: int | None = 3) -> str:
    distinct = list(dict.fromkeys(names))
    shown = distinct[:most]
    return ", ".join(shown) + (f" and {len(distinct) - len(shown):,} more" if shown != distinct else "")


def exemption_note(site: Site) -> str:
    """Why the site is not edited, in a few words. Empty for a site that is ours."""
    what = _EXEMPTIONS[site.exemption] if site.exemption else ""
    return f"{what} ({site.origin})" if what and site.origin else what


def in_dependency(site: Site) -> bool:
    return site.exemption in (Exemption.VENDORED, Exemption.SUBMODULE) and not site.is_error


def by_file(kernels: Sequence[Kernel]) -> dict[str, list[str]]:
    """Overloads share a name, which then comes once, with their number."""
    files: dict[str, Counter[str]] = {}
    for kernel in sorted(kernels, key=lambda kernel: (kernel.span.path, kernel.span.start)):
        files.setdefault(kernel.span.path, Counter())[kernel.name] += 1
    return {
        path: [f"{name} ({n} overloads)" if n > 1 else name for name, n in names.items()]
        for path, names in files.items()
    }


def shortened(site: Site, ends: int = 3) -> list[Chain]:
    """The first chain of each operand, less the middle of a long one. A verdict other than local needs only one."""
    first: dict[str, Chain] = {}
    for operand, steps in site.chains if site.verdict is Verdict.LOCAL else site.chains[:1]:
        if (hidden := len(steps) - 2 * ends) > 1:
            *start, last = steps[:ends]
            gap = Step(last.span, f"{last.note} (then {hidden} more steps, which `explain --verbose` shows)")
            steps = (*start, gap, *steps[-ends:])
        first.setdefault(operand, Chain(operand, steps))
    return list(first.values())
