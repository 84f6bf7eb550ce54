"""Find the copies in `asm` statements, however their text is put together."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ptxfix._cuda import spellings, statements
from ptxfix._cuda.arms import is_ptxfix_guard
from ptxfix._cuda.asm import Asm, asms_in
from ptxfix._cuda.copies import Copy, Emission, is_fixed
from ptxfix._cuda.definition import word_at
from ptxfix._cuda.files import Region
from ptxfix._cuda.heads import Kind
from ptxfix._cuda.lexer import Token, TokenKind
from ptxfix._cuda.macros import Expander, Macro
from ptxfix._cuda.tree import Tree
from ptxfix._cuda.written import Written, copies_in, open_copies_in
from ptxfix._errors import LimitError
from ptxfix._finding import Finding, Spelling
from ptxfix._model import Exemption, Language, Skipped
from ptxfix._ptx.bulk import CLUSTER, bulk_copies
from ptxfix._source import Source, Span

# One of these survives in a piece of any opcode that is split into literals.
_NEEDLES = {
    b"bulk": re.compile(rb"(?<!\w)bulk(?!\w|(?:\.tensor\.\dd)?\.(?:global|prefetch|commit_group|wait_group))"),
    b"complete_tx": re.compile(rb"(?<!\w)complete_tx"),
    b"cluster.global": re.compile(rb"(?<=::)cluster\.global"),
}
# Or else the pieces meet in the middle of a word.
_SEAM_IN_A_WORD = re.compile(rb'"(?<=\w")(?<!\\.")[\s\\]*"\w')
_BARE_OPCODE = re.compile(rb"bulk[\w.]*\.shared::cluster[\w.:]*")
_SPACE_PARAMETER = re.compile(rb"\(\s*[\w:]*space_(?:cluster|shared)_t\b")
_SAME_RULE = re.compile(r"\dd|tile|L2::cache_hint")
_PROMISES_CLUSTER = "its signature promises the cluster form to callers"
_NO_PLACE = "the way that macros put this copy together leaves no safe place for an edit"
_MIXED_FORMS = "in some unit or build, its macros make a copy of it that needs the cluster form"
_ONLY_TEXT = "its macro is used in no `asm`, so it becomes code only at run time"
_HANDED_ON = "its macro is handed to another that cannot be read"
_IN_A_FLAG = "a build's flag may give its macro another name"
_ALSO_TEXT = "its macro is used here as text, which may become an instruction"
_NOT_SPELLED = "a part of its opcode is not spelled here: it is an operand, or a macro that cannot be read"


class _Use(NamedTuple):
    """One place where a spelled copy ends up, in one variant of the statement there."""

    written: Written
    emission: Emission


class AsmSites:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._found: set[Span] = set()  # the anchors of copies, and the statements, that have been dealt with

    def find(self, source: Source) -> Iterator[Copy | Skipped]:
        file = self._tree.file(source)
        starts = [each for word, pattern in _NEEDLES.items() for each in _matches(source, word, pattern)]
        starts += (each.start() - 1 for each in _SEAM_IN_A_WORD.finditer(source.text))
        done = 0
        for start in sorted(starts):
            at, directive = Span(source, start, start + 1), file.directive_at(start)
            if start < done or file.region_at(start) is Region.COMMENT or (directive and directive.name != "define"):
                continue
            written = None
            try:
                written = statements.asm_around(file, start)
                if written and written.is_literal and not directive and not written.has_directives:
                    done = max(start, *(each.span.end for each in written.template))  # an operand may hold another
                    yield from self._in_plain_statement(written)
                else:
                    yield from self._after_expansion(at, written)
                    is_bare = file.region_at(start) is Region.CODE
                    if (is_bare or (not written and statements.asm_span(file, start))) and self._is_lost(at):
                        yield Skipped(source.name, f"line {at.line} gives an opcode to a macro that cannot be read")
            except LimitError as error:
                yield Skipped(source.name, f"line {at.line} was not understood: {error}")
                yield from self._as_written(written, str(error))
            done = directive.end if directive else done

    def _is_lost(self, at: Span) -> bool:
        """Whether an opcode stands there, and no expansion made a copy of it."""
        opcode = _BARE_OPCODE.match(at.source.text, at.start)
        if not opcode or not self._tree.workspace.is_watched(at.source) or not self._tree.is_live(at):
            return False
        return not any(map(at._replace(end=opcode.end()).encloses, self._found))

    def _in_plain_statement(self, statement: Asm) -> Iterator[Copy]:
        """One whose text is all there to read."""
        tree, span = self._tree, statement.span
        yield from self._open_copies(statement, span)
        for written in copies_in(statement) if tree.workspace.is_watched(span.source) else ():
            is_rewritable = written.copy.is_unicast_load
            is_guarded = is_rewritable and tree.guards_cta_copies(span.source)
            if not written.is_cluster and (not is_guarded or self._names_its_space(span)):
                continue
            finding = self._finding(written, written.place, tree.is_live(span) or not is_rewritable)
            if is_rewritable and self._names_its_space(span):
                yield Copy(replace(finding, exemption=Exemption.CLUSTER_API), span, doubt=_PROMISES_CLUSTER)
            elif is_rewritable and finding.is_live:
                yield self._copy([_Use(written, statements.emission(tree, span))], written.place, span)
            else:
                yield Copy(finding, span)

    def _after_expansion(self, at: Span, as_written: Asm | None) -> Iterator[Copy]:
        """Text that only the preprocessor makes a whole `asm` of, or that a macro holds."""
        emissions = statements.ending_up(self._tree, at) if self._tree.is_live(at) else []
        for emission in emissions:
            if emission.statement not in self._found:
                self._found.add(emission.statement)
                for tokens in emission.definition.expanded(emission.statement):
                    for statement in asms_in(tokens):
                        yield from self._open_copies(statement, emission.statement)
                        for written in copies_in(statement):
                            yield from self._spelled_once(written, emission)
        is_a_macro = self._tree.file(at.source).directive_at(at.start) is not None
        if as_written and is_a_macro:
            yield from self._also_as_text(as_written, emissions)
        yield from self._as_written(as_written, _ONLY_TEXT if emissions and is_a_macro else "")

    def _also_as_text(self, macro: Asm, emissions: Sequence[Emission]) -> Iterator[Copy]:
        """Where a macro that some `asm` uses also fills a string, which a `"C"` operand can make an instruction."""
        for written in (each for each in copies_in(macro) if each.is_cluster and each.anchor in self._found):
            for definition, statement, *_ in emissions:
                forms = [each for each in definition.expanded(statement) if _spells(each, written.anchor)]
                has_asm = any(next(iter(asms_in(tokens)), None) for tokens in forms)
                if forms and not has_asm and self._tree.workspace.is_watched(statement.source):
                    finding = self._finding(written, statement, self._tree.is_live(statement))
                    yield Copy(replace(finding, advice=_ALSO_TEXT), statement, doubt=_ALSO_TEXT)

    def _as_written(self, statement: Asm | None, trouble: str) -> Iterator[Copy]:
        """The copies that no expansion gave: in a dead arm, or in a macro that nothing uses."""
        for written in copies_in(statement) if statement else ():
            if written.is_cluster and written.anchor not in self._found:
                self._found.add(written.anchor)
                finding = self._finding(written, written.place, self._tree.is_live(written.anchor))
                macro = self._tree.file(written.anchor.source).directive_at(written.anchor.start)
                spelling = spellings.in_place(written, macro.span) if macro and not trouble else None
                yield Copy(
                    replace(finding, spelling=spelling, advice="" if spelling else _NO_PLACE),
                    written.anchor,
                    doubt=trouble,
                )

    def _spelled_once(self, written: Written, emission: Emission) -> Iterator[Copy]:
        """The copies whose state space the same bytes spell: an edit to these reaches every use of them."""
        anchor, tree = written.anchor, self._tree
        is_in_macro = written.space_token.definition is not None
        if anchor in self._found:
            return
        self._found.add(anchor)
        has_text = tree.workspace.holds(anchor.source)
        emissions = statements.ending_up(tree, anchor) if is_in_macro and has_text else [emission]
        uses, expansions, doubt = list[_Use](), Counter[Span](), ""
        for each in emissions:
            for tokens in each.definition.expanded(each.statement):
                found = (copy for statement in asms_in(tokens) for copy in copies_in(statement))
                uses += [_Use(copy, each) for copy in found if copy.anchor == anchor]
                expansions.update(part.span for token in tokens for part in token.parts or (token,))
                doubt = doubt or _HANDED_ON * (is_in_macro and any(map(self._is_left_uncalled, tokens)))
        if not has_text:
            self._found.discard(anchor)
        by_place: dict[Span, list[_Use]] = {}
        for use in uses:
            by_place.setdefault(use.written.space_token.extent, []).append(use)
        is_alike = len({_form(use.written) for use in uses}) == 1 and expansions[written.space_token.span] <= len(uses)
        macros = {each.encode("latin-1") for each in written.space_token.hidden}
        is_in_a_flag = not all(flag.names <= macros for name in macros for flag in tree.flag_macros_with(name))
        doubt = doubt or _IN_A_FLAG * is_in_a_flag
        is_ours = has_text and tree.workspace.is_watched(anchor.source)
        if is_alike and is_ours:
            apart = [self._at_use(each) for each in by_place.values()] if is_in_macro and len(by_place) > 1 else []
            whole = self._copy(uses, written.place, anchor)
            yield whole._replace(doubt=doubt) if doubt else whole._replace(uses=tuple(apart))
        else:
            yield from map(self._at_use, by_place.values())
            if doubt and is_ours and written.is_cluster:  # for the uses that are not in sight
                yield Copy(
                    replace(self._finding(written, written.place, tree.is_live(anchor)), advice=doubt),
                    anchor,
                    doubt=doubt,
                )

    def _is_left_uncalled(self, token: Token) -> bool:
        """A macro with parameters, which one that cannot be read may yet call."""
        is_free = token.kind is TokenKind.WORD and token.text not in token.hidden
        macros = self._tree.preprocessor.definitions(token) if is_free else ()
        return bool(macros) and all(each and each.parameters is not None for each in macros)

    def _copy(self, uses: Sequence[_Use], place: Span, spelled: Span, *, is_at_use: bool = False) -> Copy:
        tree, (written, emission) = self._tree, uses[0]
        statement = spellings.guardable(emission.definition.file, emission.statement)
        spelling = self._written_out(uses, statement) if is_at_use else spellings.in_place(written, statement)
        is_live = any(tree.is_live(use.emission.statement) for use in uses)
        is_live &= not tree.workspace.holds(written.anchor.source) or tree.is_live(written.anchor)
        finding = replace(
            self._finding(written, place, is_live), spelling=spelling, advice="" if spelling else _NO_PLACE
        )
        emissions = tuple(
            dict.fromkeys(use.emission._replace(operands=use.written.copy.instruction.operands) for use in uses)
        )
        copy = Copy(statements.placed(finding, emissions), spelled, emissions)
        return self._with_overridable_space(copy, written) if written.space_token.definition else copy

    def _at_use(self, uses: Sequence[_Use]) -> Copy:
        """The unicast reading counts, where one use gives several."""
        uses = sorted(uses, key=lambda use: not use.written.copy.is_unicast_load)
        place = uses[0].written.space_token.extent
        copy = self._copy(uses, place, place, is_at_use=True)
        is_mixed = len({use.written.copy.is_unicast_load for use in uses if use.written.is_cluster}) > 1
        return copy._replace(doubt=_MIXED_FORMS) if is_mixed else copy

    def _written_out(self, uses: Sequence[_Use], statement: Span) -> Spelling | None:
        """What differs between builds must stay a macro, so only those that spell the state space are expanded."""
        written, preprocessor = uses[0].written, self._tree.preprocessor
        if len({_form(use.written) for use in uses}) > 1 or len(bulk_copies(written.statement.text)) > 1:
            return None

        def on_the_way(token: Token) -> Sequence[Macro | None]:
            return preprocessor.definitions(token) if token.text in written.space_token.hidden else ()

        names = (word_at(statement, name) for name in written.space_token.hidden)
        has_flag = any(preprocessor.may_override(each.text, preprocessor.definitions(each)) for each in names)
        variants = preprocessor.variants(uses[0].emission.statement, on_the_way)
        if has_flag or len(variants) > 1 or not self._means_the_same(variants[0], uses[0]):
            return None
        return spellings.at_use(written, variants[0], statement)

    def _means_the_same(self, partly_expanded: Sequence[Token], use: _Use) -> bool:
        """Not if an argument had to be expanded first, or if some unit may take a macro's name for a function's."""
        tree, statement = self._tree, use.emission.statement
        files = tree.includes.near(statement.source)
        named = (each for name in use.written.space_token.hidden for each in tree.named(name.encode("latin-1"), files))
        rest = Expander(tree.preprocessor.definitions, lambda *_: 0).expand(partly_expanded)
        whole = tree.preprocessor.variants(statement)[0]
        texts = [[each.text for token in tokens for each in token.parts or (token,)] for tokens in (rest, whole)]
        return texts[0] == texts[1] and "__COUNTER__" not in texts[0] and all(it.kind is Kind.MACRO for it in named)

    def _with_overridable_space(self, copy: Copy, written: Written) -> Copy:
        """A default of the cta form is a site, since a build may give the other."""
        preprocessor, token = self._tree.preprocessor, written.space_token
        directive = self._tree.file(token.span.source).directive_at(token.span.start)
        macro = directive and preprocessor.defines.macro(directive)
        if written.is_cluster or not macro or not written.copy.is_unicast_load or "bulk" in token.text:
            return copy
        name, arm = macro.name, macro.directive.arm
        if not arm or is_ptxfix_guard(arm) or not preprocessor.may_override(name, [macro]):
            return copy
        if CLUSTER in preprocessor.flags.definitions(name):  # that value makes a site of its own
            return copy
        (other,) = bulk_copies(written.copy.instruction.opcode.replace(written.copy.space.name, CLUSTER, 1))
        doubt = f"its state space is not spelled here: a build may override `{name}`"
        return Copy(replace(copy.finding, copy=other, spelling=None, advice=doubt), copy.spelled, doubt=doubt)

    def _open_copies(self, statement: Asm, place: Span) -> Iterator[Copy]:
        for copy in open_copies_in(statement) if self._tree.workspace.is_watched(place.source) else ():
            finding = Finding(place, copy, Language.CUDA, is_live=self._tree.is_live(place), advice=_NOT_SPELLED)
            yield Copy(finding, place, doubt=_NOT_SPELLED)

    def _finding(self, written: Written, place: Span, is_live: bool) -> Finding:
        anchor = written.anchor
        was_fixed = not is_live and is_fixed(self._tree.file(anchor.source), anchor.start)
        return Finding(place, written.copy, Language.CUDA, is_live=is_live, is_fixed=was_fixed)

    def _names_its_space(self, statement: Span) -> bool:
        """Whether callers choose the state space by a tag, as in libcu++. Their calls are then the sites to judge."""
        definition = b"space_global_t" in statement.source.text and self._tree.definition_at(statement)
        return bool(
            definition and _SPACE_PARAMETER.search(statement.source.text, definition.start, definition.body or 0)
        )


def may_hold_a_piece(source: Source) -> bool:
    """Of an opcode."""
    text = source.text
    return any(each in text for each in _NEEDLES) or bool(b"asm" in text and _SEAM_IN_A_WORD.search(text))


def _form(written: Written) -> tuple[str, ...]:
    """Copies of one form fall under one rule."""
    copy = written.copy
    modifiers = (each for each in copy.modifiers if not _SAME_RULE.fullmatch(each))
    return (copy.destination_space, copy.source_space, *sorted(modifiers))


def _spells(tokens: Sequence[Token], text: Span) -> bool:
    return any(each.span.encloses(text) or _spells(each.parts, text) for each in tokens)


def _matches(source: Source, word: bytes, pattern: re.Pattern[bytes]) -> Iterator[int]:
    at = source.text.find(word)
    while at >= 0:
        if pattern.match(source.text, at):
            yield at
        at = source.text.find(word, at + 1)
