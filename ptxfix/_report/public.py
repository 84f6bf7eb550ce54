"""What a request or a CI report may say of a plan: words of the repository's tracked files, and our own.

The proof also reads include folders, untracked and linked files and a superproject, and its sentences quote what it
reads. So each sentence is checked word by word, whoever wrote it.
"""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path

from ptxfix import _rulebook
from ptxfix._git.tracked import Tracked
from ptxfix._model import Chain, Kernel, Plan, Site, Skipped, Step
from ptxfix._report.text import counted
from ptxfix._source import Span, readable

_WORD = re.compile(r"\w+")
_ABSOLUTE_PATH = re.compile(r"""(?:^|[\s`'"(=]|-I)(?:[A-Za-z]:[/\\]|/[^\s/*])""")
_WITHHELD = "the reason lies outside the tracked files, and `ptxfix check` prints it"
_UNNAMED = "a kernel outside the tracked files"


def public(plan: Plan) -> Plan:
    """The plan less all that lies elsewhere. What is left out is counted in its warnings."""
    screen = _Screen(plan)
    sites = [screen.site(site) for site in plan.sites if screen.holds(site.span)]
    skipped = [Skipped(path, screen.words(why, _WITHHELD)) for path, why in plan.skipped if screen.names(path)]
    warnings = list(filter(None, map(screen.words, plan.warnings)))
    elsewhere = [site for site in plan.sites if not screen.holds(site.span)]
    left_out = {
        "wrong bulk copy site": sum(site.is_error for site in elsewhere),
        "unfixed site": sum(site.still_costs for site in elsewhere),
        "skipped file": len(plan.skipped) - len(skipped),
        "warning": len(plan.warnings) - len(warnings),
    }
    if counts := ", ".join(counted(count, noun) for noun, count in left_out.items() if count):
        warnings.append(f"Outside the tracked files, and so listed only by `ptxfix check`: {counts}.")
    return replace(plan, sites=tuple(sites), skipped=tuple(skipped), warnings=tuple(warnings))


class _Screen:
    def __init__(self, plan: Plan) -> None:
        self._root = plan.root
        self._tracked = Tracked(plan.root)
        self._files = set(self._tracked.files)
        rules = _rulebook.load(plan.options.rule_dirs).rules
        spans = [span for site in plan.sites for span in _spans(site)]
        texts = [readable(source.text) for source in {span.source for span in spans if self.holds(span)}]
        texts += [f"{rule.summary} {rule.advice}" for rule in rules]
        texts += [str(path.relative_to(plan.root)) for path in self._files]
        self._known = _own_words() | set(_WORD.findall(" ".join(texts)))

    def holds(self, span: Span) -> bool:
        return span.source.path in self._files

    def names(self, path: str) -> bool:
        """Whether git tracks the name, though it may be that of a link."""
        return path in self._tracked.names or bool(self._tracked.path(self._root / path, ""))

    def words(self, sentence: str, instead: str = "") -> str:
        sentence = sentence.replace(f"{self._root.as_posix()}/", "")
        unknown = (word for word in _WORD.findall(sentence) if word not in self._known and not word.isdigit())
        is_public = not _ABSOLUTE_PATH.search(sentence) and all(self._tracked.quote(word, "") for word in unknown)
        return sentence if is_public else instead

    def site(self, site: Site) -> Site:
        chains = (Chain(chain.operand, tuple(filter(None, map(self._step, chain.steps)))) for chain in site.chains)
        return replace(
            site,
            reason=self.words(site.reason, _WITHHELD),
            advice=self.words(site.advice),
            origin=self.words(site.origin),
            function=self.words(site.function),
            facts=tuple(self.words(each, "a fact from outside the tracked files") for each in site.facts),
            units=tuple(self.words(each, "a unit outside the tracked files") for each in site.units),
            edits=site.edits if all(self.holds(edit.span) for edit in site.edits) else (),
            chains=tuple(chain for chain in chains if chain.steps),
            kernels=tuple(self._kernel(kernel, site) for kernel in site.kernels),
        )

    def _step(self, step: Step) -> Step | None:
        return Step(step.span, self.words(step.note, "a step of the trace")) if self.holds(step.span) else None

    def _kernel(self, kernel: Kernel, site: Site) -> Kernel:
        """One that lies elsewhere still counts, and stands at the site."""
        construct = kernel.construct and (self._step(kernel.construct) or Step(site.span, "a cluster construct"))
        if self.holds(kernel.span):
            return replace(kernel, name=self.words(kernel.name, _UNNAMED), construct=construct)
        return replace(kernel, name=_UNNAMED, span=site.span, construct=construct)


def _spans(site: Site) -> list[Span]:
    return [
        site.span,
        *(each.span for each in site.kernels),
        *(step.span for _, steps in site.chains for step in steps),
    ]


@cache
def _own_words() -> frozenset[str]:
    files = (path for path in Path(__file__).parents[1].rglob("*") if path.suffix in (".py", ".toml"))
    words = {word for path in files for word in _WORD.findall(path.read_text("utf-8"))}
    return frozenset(words | {f"{word}s" for word in words})
