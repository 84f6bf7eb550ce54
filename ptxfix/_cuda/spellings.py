"""Which bytes to change for a copy in an `asm`, and which stretch of the file to repeat under a guard."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ptxfix._cuda.asm import KEYWORDS
from ptxfix._cuda.files import File
from ptxfix._cuda.lexer import Character, Token, TokenKind, is_raw, spelling
from ptxfix._cuda.preprocessor import BUILT_IN
from ptxfix._cuda.written import Written, span_of
from ptxfix._finding import Spelling
from ptxfix._ptx.bulk import CLUSTER
from ptxfix._ptx.trap import trap_check
from ptxfix._source import Edit, Span

_SEMICOLON = re.compile(rb"\s*;")


def in_place(written: Written, statement: Span) -> Spelling | None:
    """Edit the text where it is spelled: in a statement, a macro's argument or a macro's body."""
    edits, unit = _to_cta(written), written.space_token.definition or statement
    is_editable = edits and unit.source.name != BUILT_IN and all(unit.encloses(each.span) for each in edits)
    return Spelling(edits, _trap(written), unit) if is_editable else None


def at_use(written: Written, tokens: Sequence[Token], statement: Span) -> Spelling | None:
    """Leave a macro as it is, and write out its expansion at one use. `tokens` has only that macro expanded."""
    use, edits = written.where, _to_cta(written)
    expansion = [each for each in tokens if each.use == use]
    if use is None or not edits or any(each.token.use != use for each in written.space):
        return None
    # Two copies in one use would each write it out.
    parts = (part for each in expansion for part in each.parts or (each,))
    if (
        sum(each.span.encloses(written.anchor) for each in parts) != 1
        or sum(each.text in KEYWORDS for each in expansion) > 1
    ):
        return None
    trap = _trap(written)
    has_trap = bool(trap) and any(each.span.encloses(trap[0].span) for each in expansion)
    return Spelling(
        (Edit(use, _printed(expansion, edits)),),
        (Edit(use, _printed(expansion, (*edits, *trap))),) if has_trap else (),
        statement,
    )


def guardable(file: File, span: Span) -> Span:
    """A stretch of code, widened until a directive can stand on both sides of it."""
    semicolon = _SEMICOLON.match(file.masked, span.end)
    span = span._replace(end=semicolon.end()) if semicolon else span
    first, last = ([*arm.with_ancestors()] if (arm := file.arm_at(at)) else [] for at in (span.start, span.end - 1))
    opened, closed = [each for each in first if each not in last], [each for each in last if each not in first]
    start = opened[-1].group[0].directive.start if opened else span.start
    ending = file.directive_at(closed[-1].group[-1].end) if closed else None
    return Span(span.source, start, ending.end if ending else span.end)


def _to_cta(written: Written) -> tuple[Edit, ...]:
    letters = written.space
    if written.copy.space.name != CLUSTER or len({each.token.definition for each in letters}) > 1:
        return ()
    if not all(map(_is_in_the_text, letters)):
        return ()
    if letters[-1].end - letters[0].start == len(letters):
        return (Edit(span_of(letters[0], letters[-1]), b"cta"),)
    return tuple(Edit(span_of(each, each), b"cta"[position : position + 1]) for position, each in enumerate(letters))


def _is_in_the_text(character: Character) -> bool:
    """As itself or as an escape. Not so a letter of a literal that a macro made."""
    span = span_of(character, character)
    return span.text[:1] in (character.value.encode("latin-1"), b"\\") and character.token.span.encloses(span)


def _trap(written: Written) -> tuple[Edit, ...]:
    statement, copy = written
    first = statement.characters[copy.instruction.start]
    token, source = first.token, first.token.span.source
    if token.kind is not TokenKind.STRING or token.definition != written.space_token.definition or not copy.barrier:
        return ()
    lines = [line.encode() for line in trap_check(copy, statement.bits_of, "%%")]
    line = source.line(token.span.line)
    before = source.text[source.line_starts[token.span.line - 1] : token.span.start]
    if is_raw(token) or first.start != token.span.start + 1:
        return (Edit(Span(source, first.start, first.start), b" ".join(each.strip() for each in lines) + b" "),)
    line_end = (b" \\" if token.definition else b"") + (line[len(line.rstrip(b"\r\n")) :] or b"\n")
    text = b"".join(b'"%b\\n"%b%b' % (each, line_end, re.sub(rb"\S", b" ", before)) for each in lines)
    return (Edit(Span(source, token.span.start, token.span.start), text),)


def _edited(token: Token, edits: Sequence[Edit]) -> Token:
    text, span = token.text, token.span
    for edit in sorted(edits, key=lambda each: -each.span.start):
        if span.encloses(edit.span) and edit.span.start < span.end and not token.parts:
            text = (
                text[: edit.span.start - span.start] + edit.text.decode("latin-1") + text[edit.span.end - span.start :]
            )
    return replace(token, text=text, parts=tuple(_edited(each, edits) for each in token.parts))


def _printed(tokens: Sequence[Token], edits: Sequence[Edit]) -> bytes:
    pieces = []
    for position, token in enumerate(tokens):
        text = spelling(_edited(token, edits))
        previous = tokens[position - 1]
        would_join = previous.span.end != token.span.start and previous.text not in "([," and token.text not in ")],;("
        pieces.append(b" " * bool(position and (token.follows_space or would_join)) + text)
    return b"".join(pieces)
