"""Group the calls that issue copies by the place where their opcode is written, and say how to edit it."""

import ast
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from ptxfix._embedded.opcodes import has_hole, written_copies
from ptxfix._embedded.text import HOLE, Literal, Place
from ptxfix._finding import Finding, Spelling
from ptxfix._model import Language, Site, Skipped, Verdict
from ptxfix._ptx.bulk import CLUSTER, CTA
from ptxfix._python import library
from ptxfix._python.copies import CopyStudy, IssuedCopy
from ptxfix._python.module import literal_of, span_of
from ptxfix._python.solo import ADVICE
from ptxfix._python.strings import Strings, is_instruction
from ptxfix._python.syntax import Function, String, around, scope_of, statement_of, word_of
from ptxfix._python.uses import Fate, Use, uses_of
from ptxfix._source import Edit, Span

_NO_GUARD = "Python source has no `__CUDA_ARCH__` to test, so only `--guard none` edits it"
_NO_EDIT = "the opcode also serves other copies or other code, and no edit would reach this copy alone"
_HOOK = "for TIRx, `ptxfix.tvm.install()` proves and fixes sm_12x builds, with no change to the kernel"
_RUN = "for Triton, `ptxfix run -- COMMAND` proves and fixes the PTX of sm_12x builds"

Seed = String | ast.Attribute  # where the word `bulk` is written


class OpcodeSites:
    def __init__(self, strings: Strings, study: CopyStudy, *, every_cta_copy: bool) -> None:
        self._strings = strings
        self._study = study
        self._every_cta_copy = every_cta_copy

    def findings(self, seed: Seed, uses: list[Use]) -> Iterator[Finding | Skipped]:
        groups, literal = dict[Place, list[IssuedCopy]](), literal_of(seed)
        for use, text in ((each, text) for each in uses for text in each.texts):
            for copy in written_copies(text.string):
                word = next(each for each in copy.instruction.modifiers if each.name == "bulk")
                if (place := text.place(word.start)) and place.literal is literal:
                    groups.setdefault(place, []).append(IssuedCopy(use, text, copy))
        for group in groups.values():
            if any(issue.use.fate is not Fate.COMPARED for issue in group):
                yield from self._of_opcode(seed, group)
            elif group[0].copy.destination_space == CLUSTER:
                why = f"line {literal.span.line} names a copy's opcode only to compare text with it"
                yield Skipped(literal.span.path, why)

    def _of_opcode(self, seed: Seed, group: list[IssuedCopy]) -> Iterator[Finding]:
        """One finding where the opcode is written, and one at each call that makes another form of it."""
        issued = {issue.text.string for issue in group if issue.use.fate is Fate.ISSUED}
        group = [issue for issue in group if issue.use.fate is not Fate.UNREAD or issue.text.string not in issued]
        group.sort(key=lambda issue: issue.form)
        main = [issue for issue in group if issue.form == group[0].form]
        span = _opcode_span(main[0], literal_of(seed))
        if main[0].copy.destination_space != CLUSTER:
            if fixed := [issue for issue in main if issue.use.fate is Fate.ISSUED and self._is_alone(issue)]:
                finding = self._finding(span, seed, fixed, ())
                yield finding if self._every_cta_copy else replace(finding, study=partial(self._study.alarm, fixed))
            return
        calls = [self._finding(span_of(at), at, each, self._at_the_call(each)) for at, each in _by_call(main).items()]
        edits = self._in_place(seed, main)
        written = [seed] if edits and not isinstance(scope_of(seed), Function) else []  # it reaches all who name it
        if not edits and all(call.spelling for call in calls):
            edits = tuple(edit for call in calls if call.spelling for edit in call.spelling.to_cta)
        yield replace(self._finding(span, seed, main, edits, *written), calls=tuple(calls) if len(calls) > 1 else ())
        for at, issues in _by_call(group[len(main) :]).items():
            if not span_of(at).encloses(span) and issues[0].copy.destination_space == CLUSTER:
                yield self._finding(span_of(at), at, issues[:1], ())

    def _is_alone(self, issue: IssuedCopy) -> bool:
        """Whether every opcode that the call may issue is a whole copy in this form."""
        copies = [(text, written_copies(text.string)) for text in self._strings.of(issue.use.node)]
        return all(found and IssuedCopy(issue.use, text, found[0]).form == issue.form for text, found in copies)

    def _in_place(self, seed: Seed, issues: list[IssuedCopy]) -> tuple[Edit, ...]:
        """Edit the opcode itself, where that changes these copies and nothing else."""
        nodes = (each for each in ast.walk(statement_of(seed)) if isinstance(each, ast.expr))
        tokens, statement = dict[Span, Literal](), {vars(each).get("literal"): each for each in nodes}
        for issue in issues:
            start = issue.copy.space.start + CLUSTER.index("cluster")
            token, place = issue.text.span(start, start + len("cluster")), issue.text.place(start)
            if not (
                token and place and token.text == b"cluster" and place.literal in statement and _is_editable(issue)
            ):
                return ()
            tokens[token] = place.literal
        uses = (use for literal in tokens.values() for use in uses_of(self._strings, statement[literal], literal))
        own, strings = {(issue.use.node, issue.text) for issue in issues}, {issue.text.string for issue in issues}
        serves_only_these = all(
            (use.fate is Fate.ISSUED and ((use.node, text) in own or _is_cta_form(text.string)))
            or (use.fate is Fate.UNREAD and text.string in strings)
            for use in uses
            for text in use.texts
        )
        return tuple(Edit(token, b"cta") for token in tokens if serves_only_these)

    def _at_the_call(self, issues: list[IssuedCopy]) -> tuple[Edit, ...]:
        """The cta form for one `T.ptx[OP]`, where the opcode has to stay as it is for others."""
        node, strings = issues[0].use.node, self._strings
        if issues[0].use.fate is not Fate.ISSUED or not isinstance(node, ast.Subscript):
            return ()
        if set(strings.of(node)) != {each.text for each in issues} or not all(map(_is_editable, issues)):
            return ()
        if not all(is_instruction(text) and not text.string for text in strings.of(node.value)):
            return ()
        span = span_of(node.slice)
        is_primary = isinstance(node.slice, ast.Name | ast.Attribute | ast.Subscript | ast.Call)
        return (
            Edit(span, (span.text if is_primary else b"(%s)" % span.text) + f'.replace("{CLUSTER}", "{CTA}")'.encode()),
        )

    def _finding(
        self, span: Span, node: ast.AST, issues: list[IssuedCopy], edits: tuple[Edit, ...], *written: ast.AST
    ) -> Finding:
        function = next((each for each in around(node) if isinstance(each, Function)), None)
        calls = [issue.use.call for issue in issues if issue.use.call and issue.use.fate is Fate.ISSUED]
        return Finding(
            span,
            issues[0].copy,
            Language.PYTHON,
            spelling=Spelling(edits) if edits else None,
            advice=_NO_GUARD if edits else _NO_EDIT,
            function=function.name if function else "",
            function_span=span_of(function) if function else None,
            relocate=partial(_with_remedy, _remedy(calls)),
            study=partial(self._study.reading, issues, written),
        )


def _by_call(issues: list[IssuedCopy]) -> dict[ast.AST, list[IssuedCopy]]:
    calls: dict[ast.AST, list[IssuedCopy]] = {}
    for issue in issues:
        calls.setdefault(issue.place, []).append(issue)
    return calls


def _remedy(calls: list[ast.Call]) -> str:
    """The fix that needs no edit of the source. CuTe DSL has none."""
    if any(word_of(call) == "inline_asm_elementwise" for call in calls):
        return _RUN
    return "" if all(map(library.assembly, calls)) else _HOOK


def _with_remedy(remedy: str, site: Site) -> Site:
    """Python kernels have no units to compile and no place for a trap, so the usual advice does not fit them."""
    if site.edits or site.verdict not in (Verdict.LOCAL, Verdict.UNPROVEN):
        return site
    is_ours = site.verdict is Verdict.LOCAL or site.advice in (_NO_GUARD, _NO_EDIT) or "no place" in site.advice
    return replace(site, advice="; ".join(filter(None, [site.advice if is_ours else ADVICE, remedy])))


def _opcode_span(issue: IssuedCopy, literal: Literal) -> Span:
    """As far as it is written in one place."""
    instruction = issue.copy.instruction
    pieces = issue.text.slice(instruction.opcode_start, instruction.opcode_end).pieces
    own = [each for each in pieces if each.literal is literal]
    span = literal.span_of(own[0].offset, own[-1].offset + len(own[-1].string))
    spans = [each.literal.span for each in pieces if each.literal]
    is_chain = all(each.source is span.source and each.line == span.line for each in spans)
    if is_chain and literal.span.text == b"bulk":
        return span._replace(start=min(each.start for each in spans), end=max(each.end for each in spans))
    return span


def _is_cta_form(string: str) -> bool:
    copies = written_copies(string)
    return bool(copies) and CLUSTER not in string and HOLE not in string


def _is_editable(issue: IssuedCopy) -> bool:
    return issue.is_plain and not has_hole(issue.text.string, issue.copy)
