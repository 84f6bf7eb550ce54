"""An audit for the terminal, as a bug report in Markdown, and as JSON."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ptxfix import __version__
from ptxfix._audit import cards
from ptxfix._audit.baseline import Comparison
from ptxfix._audit.cards import Card
from ptxfix._audit.result import AffectedKernel, Audit, FileCode, Provenance, is_ptx
from ptxfix._binary.module import is_multicast
from ptxfix._binary.names import family
from ptxfix._report import sections
from ptxfix._report.sections import Section
from ptxfix._report.text import capped, counted

_MOST_ROWS = 20
_LONGEST_NAME = 200
_LIBRARIES = {"cub": "CUB", "thrust": "Thrust", "cutlass": "CUTLASS"}  # by namespace

_CAUSE = (
    "On sm_120 and sm_121 (RTX 50, RTX PRO Blackwell, GB10), ptxas compiles a bulk copy with a `.shared::cluster` "
    "destination to a call into the driver. Public reports show that the first launch of a kernel with that call "
    "raises the context's stack limit, and that the driver keeps the memory until the context ends. "
    "PyTorch's allocator does not see it."
)
_COST = (
    "The memory is taken once in each process, and only if one of these kernels is launched. It is an estimate from a "
    f"formula in public reports: `(stack limit - {cards.DEFAULT_STACK_BYTES:,} B) x SMs x {cards.THREADS_PER_SM:,}`, "
    f"with a limit of {cards.RAISED_STACK_BYTES[0]:,} to {cards.RAISED_STACK_BYTES[1]:,} B."
)
_CHANGES = {
    "fixed": "made the call, and no longer do",
    "kept": "still make the call",
    "added": "make the call, and did not before or are new",
    "gone": "made the call, and were not found in the new code for sm_12x",
}
_FOR_THE_USER = (
    "For a package that is not yours, run this again with `--format markdown` and send that to its maintainers.",
    "To see whether your own program launches one, wrap it in `ptxfix.runtime.stack_limit_unchanged()`.",
    "To estimate the cost on one card, give `--gpu NAME` or `--sms N`.",
)
_ELSEWHERE = "`ptxfix audit --env --caches` looks at installed packages and at kernels compiled at run time."


class Report(NamedTuple):
    audit: Audit
    searched: tuple[str, ...] = ()  # the environment and the caches, which the user did not name
    card: Card | None = None
    comparison: Comparison | None = None


def as_json(report: Report) -> str:
    document: dict[str, Any] = {
        "version": 1,
        "kernels": [
            {"file": file, "arch": arch, "name": name, "syscalls": syscalls, "origin": origin.name}
            for origin, file, arch, name, syscalls in report.audit.kernels
        ],
        "skipped": [each._asdict() for each in report.audit.skipped],
    }
    if report.comparison is not None:
        document["baseline"] = report.comparison._asdict()
    return json.dumps(document, indent=2)


def as_text(report: Report) -> str:
    parts = [Section("Searched", report.searched)] if report.searched else []
    parts += [*_findings(report), Section(_summary(report)), *_consequences(report, _FOR_THE_USER)]
    if not (report.audit.kernels or report.audit.skipped or report.searched or report.comparison):
        parts.append(Section(_ELSEWHERE))
    return sections.as_text(parts)


def as_markdown(report: Report) -> str:
    """For maintainers who have never heard of the fault, and who need not know the user's name."""
    parts = [Section(_summary(report)), *([Section(_CAUSE)] if report.audit.kernels else [])]
    parts += [*_findings(report), *_consequences(report)]
    parts.append(Section(f"Found by `ptxfix audit` {__version__}, which reads the binaries. Nothing was run on a GPU."))
    hidden = (Section(_without_home(lead), list(map(_without_home, items))) for lead, items in parts)
    return f"## Bulk copies that reserve GPU memory on sm_12x\n\n{sections.as_markdown(hidden)}"


def _without_home(words: str) -> str:
    return words.replace(f"{Path.home()}/", "~/")


def _findings(report: Report) -> Iterator[Section]:
    by_origin: dict[Provenance, list[AffectedKernel]] = {}
    for kernel in report.audit.kernels:
        by_origin.setdefault(kernel.origin, []).append(kernel)
    for origin, kernels in sorted(by_origin.items(), key=lambda item: -len(item[1])):
        yield from _of_origin(origin, kernels, report.audit.examined)
    for change, names in report.comparison._asdict().items() if report.comparison else ():
        if names or change != "gone":
            yield Section(
                f"Against the baseline, {len(names):,} {change}: names that {_CHANGES[change]}", _families(names)
            )
    if report.audit.skipped:
        yield Section("Skipped", [f"{path}: {reason}" for path, reason in report.audit.skipped])


def _of_origin(origin: Provenance, kernels: Sequence[AffectedKernel], examined: Counter[FileCode]) -> Iterator[Section]:
    def row(code: FileCode, affected: int) -> str:
        expected = " PTX: the driver's compile is expected to make the call" if is_ptx(code.arch) else ""
        member = code.file.rpartition(".whl!")[2]  # the title names the wheel already
        return f"{member}: {affected:,} of {examined[code]:,} ({code.arch}{expected})"

    total = sum(count for code, count in examined.items() if code.origin == origin)
    files = Counter(FileCode(origin, kernel.file, kernel.arch) for kernel in kernels).most_common()
    yield Section(f"{origin.name}: {len(kernels):,} of {counted(total, 'kernel')}", _few(row(*each) for each in files))
    for syscall, count in Counter(each for kernel in kernels for each in kernel.syscalls).most_common():
        form = "multicast, which has no cta form" if is_multicast(syscall) else "unicast, which has a cta form"
        names = (kernel.name for kernel in kernels if syscall in kernel.syscalls)
        yield Section(f"{syscall}: {counted(count, 'kernel')}; {form}", _families(names))


def _families(names: Iterable[str]) -> list[str]:
    return _few(f"{count:,} of `{name[:_LONGEST_NAME]}`" for name, count in Counter(map(family, names)).most_common())


def _few(rows: Iterable[str]) -> list[str]:
    return capped(rows, _MOST_ROWS, "and {} more, which `--format json` lists")


def _summary(report: Report) -> str:
    """The result in a sentence or two. What was not read never reads as clean."""
    audit, card = report.audit, report.card
    examined = counted(audit.examined.total(), "kernel")
    files = counted(audit.binaries, "file")
    if audit.kernels:
        expected = sum(is_ptx(kernel.arch) for kernel in audit.kernels)
        names = counted(len({kernel.name for kernel in audit.kernels}), "distinct name")
        result = f"Affected: {len(audit.kernels):,} of {examined} for sm_12x ({names}), in {files} read."
        result += f" Expected from PTX, and not seen in a cubin: {expected:,}." if expected else ""
    elif audit.examined:
        result = f"Affected: none of {examined} for sm_12x, in {files} read."
    else:
        result = f"No kernel that could make the call on sm_12x was found, in {files} read."
    if card and card.arch:
        result += f" Only code that the {card.name} loads was counted."
    if audit.skipped:
        result += f" The audit is incomplete: {counted(len({each.path for each in audit.skipped}), 'file')} skipped."
    return result


def _consequences(report: Report, more_steps: Sequence[str] = ()) -> Iterator[Section]:
    if report.audit.kernels:
        yield Section("Estimated cost", [*map(_cost, [report.card] if report.card else cards.EXAMPLES), _COST])
        yield Section("What to do next", [*_remedies(report.audit.kernels), *more_steps])


def _cost(card: Card) -> str:
    low, high = card.lost_bytes
    name = f"{card.name} ({card.sms} SMs)" if card.name else f"{card.sms} SMs"
    return f"{name}: {low / 2**20:,.0f} to {high / 2**20:,.0f} MiB (about {(low + high) / 2**31:.1f} GiB)"


def _remedies(kernels: Sequence[AffectedKernel]) -> Iterator[str]:
    origins = dict.fromkeys(kernel.origin for kernel in kernels)
    yield from (f"{origin.name}: {origin.advice}" for origin in origins if origin.advice)
    unicast = [each for each in kernels if not each.origin.is_generated and not all(map(is_multicast, each.syscalls))]
    libraries = {_LIBRARIES.get(family(kernel.name).partition("::")[0], "") for kernel in unicast}
    if "" in libraries:
        yield "Where the copy stands in the project's own source, run `ptxfix apply` there, and rebuild."
    if named := " and ".join(sorted(libraries - {""})):
        yield f"The kernels of {named} get the copy from that library's headers, not from the project's source."
    if unicast:
        yield (
            "`ptxfix run -- BUILD COMMAND` rebuilds with each copy that is proved local in the cta form, wherever it "
            "stands, and changes no source. One copy that is left and launched costs the whole amount."
        )
    if any(is_multicast(syscall) for kernel in kernels for syscall in kernel.syscalls):
        yield "Multicast has no `.shared::cta` form. On sm_12x, choose kernels that do not use it."
    if any(is_ptx(kernel.arch) for kernel in kernels):
        yield (
            "PTX is compiled as it stands, so a fix that is guarded by architecture does not reach older PTX: "
            "add code for sm_120 to the build, or fix with `--guard toolkit`."
        )
