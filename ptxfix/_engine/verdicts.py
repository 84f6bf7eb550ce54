"""A verdict for each finding, and whether it is ours to act on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ptxfix._engine.comments import ASSUME_LOCAL, IGNORE, Comment, comment_for, is_proved_by_ptxfix
from ptxfix._finding import Finding, Reading, Weight
from ptxfix._model import (
    Basis,
    Compiler,
    Exemption,
    Kernel,
    Options,
    Proof,
    Question,
    Site,
    Unproven,
    Verdict,
)
from ptxfix._proof import verdict
from ptxfix._rulebook import Action, Rule, Rulebook
from ptxfix._workspace import Workspace

_BASES = {Unproven.TRAP: Basis.TRAP, Unproven.ASSUME: Basis.ASSUMED}
_NO_COMPILER = "nvcc's PTX can settle it: run with a compiler, and without --compile none or --no-verify"


@dataclass(frozen=True)
class Judged:
    finding: Finding
    rule: Rule
    site: Site  # with a basis where it should be edited, and no edits yet
    comment: Comment | None = None
    to_compile: tuple[Kernel, ...] = ()
    may_be_proved: bool = True  # or the compiler is asked only whether it is remote
    uses: "tuple[Judged, ...]" = ()  # of a shared macro or constant, which take its place if only some are local


class Judge:
    def __init__(self, workspace: Workspace, options: Options, rulebook: Rulebook) -> None:
        self._workspace = workspace
        self._options = options
        self._rulebook = rulebook
        self.warnings: list[str] = []

    def from_source(self, finding: Finding) -> Judged | None:
        """None for a finding that is not to be reported."""
        rulebook = self._rulebook
        rule = rulebook.for_call(finding.library_call) if finding.library_call else rulebook.match(finding.copy)
        if rule is None:
            return None
        site = Site(
            finding.span, rule.id, Verdict.UNPROVEN, rule.summary, finding.copy.instruction.opcode, finding.language,
            advice=rule.advice, function=finding.function, function_span=finding.function_span, places=finding.places,
        )  # fmt: skip
        shown = _in_host(finding, site)
        was_proved = rule.action is Action.REJECT_PEER and is_proved_by_ptxfix(finding.span)
        dependency = self._workspace.dependency(shown.span.source)
        if not self._workspace.is_selected(shown.span.source) and not (was_proved and dependency):
            return None
        comment = self._comment(finding, shown)
        site = self._with_exemption(finding, rule, replace(site, dependency=dependency), shown, comment)
        judged = Judged(replace(finding, study=None, calls=()), rule, site, comment)
        if rule.action is Action.KEEP_CLUSTER:
            return replace(judged, site=replace(site, verdict=Verdict.CLUSTER))
        if rule.action is Action.REJECT_PEER:
            is_watched = was_proved or not site.exemption or self._options.every_cta_copy
            return self._studied(judged, finding, was_proved) if finding.is_live and is_watched else None
        if not finding.is_live:
            reason = "it is fixed: sm_12x gets the cta form" if finding.is_fixed else "it is not compiled for sm_12x"
            dead = replace(site, verdict=Verdict.UNAFFECTED, reason=reason, advice="", is_fixed=finding.is_fixed)
            return replace(judged, site=dead)
        if rule.action is Action.REPORT:
            return judged
        judged = self._studied(judged, finding, not site.exemption)
        uses = map(self.from_source, finding.calls if judged.site.verdict is not Verdict.LOCAL else ())
        return replace(judged, uses=tuple(filter(None, uses)))

    def concluded(self, judged: Sequence[Judged], compiler: Compiler | None) -> Iterator[Judged]:
        """Put every question to the compiler at once, and decide what is to be edited."""
        asking = [each for whole in judged for each in (whole, *whole.uses) if each.to_compile]
        questions = [Question(each.site, each.to_compile) for each in asking]
        answers = dict(zip(map(id, asking), compiler(questions), strict=True)) if compiler and asking else {}

        def answered(each: Judged) -> Judged:
            if not each.may_be_proved and (id(each) not in answers or answers[id(each)].verdict is not Verdict.REMOTE):
                return each
            if id(each) in answers:
                return replace(each, site=_with_proof(each.site, verdict.with_ptx(each.site, answers[id(each)])))
            return replace(each, site=replace(each.site, advice=_NO_COMPILER)) if each.to_compile else each

        for each in judged:
            whole, uses = answered(each), [answered(use) for use in each.uses]
            is_apart = whole.site.verdict is not Verdict.LOCAL and any(
                use.site.verdict is Verdict.LOCAL for use in uses
            )
            if whole.rule.action is Action.REJECT_PEER:
                yield from self._alarm(whole)
            else:
                seen = {kernel.span for use in uses for kernel in use.site.kernels}
                has_other_uses = not is_apart or any(kernel.span not in seen for kernel in whole.site.kernels)
                yield from map(self._with_basis, [whole] * has_other_uses + uses * is_apart)

    def _studied(self, judged: Judged, finding: Finding, may_compile: bool) -> Judged:
        found = finding.study() if finding.study else Proof(Verdict.UNPROVEN, finding.advice)
        if isinstance(found, Proof):
            return replace(judged, site=_with_proof(judged.site, found))
        found = _about(found, judged.rule)
        site = replace(judged.site, kernels=found.kernels, facts=found.facts)
        judged = replace(judged, site=_with_proof(site, verdict.from_source(found)))
        if not (may_compile or self._options.every_cta_copy) or site.exemption is Exemption.SUPPRESSED:
            return judged
        is_suspected = found.objection and found.objection.weight is Weight.POSSIBILITY
        wants_a_peer = is_suspected or judged.rule.action is Action.REJECT_PEER
        if (kernels := verdict.for_the_compiler(found)) or not wants_a_peer:
            return replace(judged, to_compile=kernels)
        return replace(judged, to_compile=verdict.to_search_for_a_peer(found), may_be_proved=False)

    def _alarm(self, judged: Judged) -> Iterator[Judged]:
        site = judged.site
        if site.verdict is Verdict.REMOTE:
            yield replace(judged, site=replace(site, is_error=True, advice=judged.rule.advice))
        elif self._options.every_cta_copy:
            yield judged
        elif site.verdict is Verdict.UNPROVEN and not judged.comment and is_proved_by_ptxfix(site.span):
            where = _in_host(judged.finding, site).span
            self.warnings.append(f"{where}: ptxfix fixed this copy, and can no longer prove it local: {site.reason}")

    def _with_exemption(self, finding: Finding, rule: Rule, site: Site, shown: Site, comment: Comment | None) -> Site:
        if comment and comment.word == IGNORE:
            return replace(site, exemption=Exemption.SUPPRESSED, origin=comment.reason)
        if finding.exemption is Exemption.CLUSTER_API:
            return replace(site, exemption=finding.exemption)
        if found := self._workspace.exemption(shown.span.source):
            return replace(site, exemption=found[0], origin=found[1])
        if finding.library_call:
            return replace(site, exemption=Exemption.LIBRARY, origin=rule.library or finding.library_call)
        return site

    def _with_basis(self, judged: Judged) -> Judged:
        site, comment = judged.site, judged.comment
        if judged.rule.action is not Action.USE_CTA or not site.is_open:
            return judged
        if site.verdict is Verdict.LOCAL:
            return replace(judged, site=replace(site, basis=Basis.PROOF))
        if comment and comment.word == ASSUME_LOCAL:
            return replace(judged, site=replace(site, basis=Basis.ASSUMED, origin=comment.reason))
        return replace(judged, site=replace(site, basis=_BASES.get(self._options.unproven)))

    def _comment(self, finding: Finding, shown: Site) -> Comment | None:
        unit = finding.spelling and finding.spelling.unit
        statement = unit if unit and unit.encloses(finding.span) else finding.span
        comment = comment_for(statement) or comment_for(shown.span)
        if comment and comment.fault:
            self.warnings.append(comment.fault)
            return None
        return comment


def _about(reading: Reading, rule: Rule) -> Reading:
    """Less a peer's address in an operand that the rule does not require to be local."""
    objection = reading.objection
    if objection and objection.weight is Weight.CERTAINTY and rule.requires:
        required = {predicate.operand for predicate in rule.requires}
        if objection.chains and required.isdisjoint(chain.operand for chain in objection.chains):
            return replace(reading, objection=None)
    return reading


def _with_proof(site: Site, proof: Proof) -> Site:
    return replace(
        site, verdict=proof.verdict, reason=proof.reason, chains=proof.chains, advice=proof.advice, units=proof.units
    )


def _in_host(finding: Finding, site: Site) -> Site:
    return finding.relocate(site) if finding.relocate else site
