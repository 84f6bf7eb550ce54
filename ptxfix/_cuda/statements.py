"""From a few bytes of a copy to the statements that make it: the `asm` around them, and the macro uses around that."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ptxfix import _limits
from ptxfix._cuda import outline
from ptxfix._cuda.asm import Asm
from ptxfix._cuda.copies import Emission
from ptxfix._cuda.definition import Definition, end_of_arguments
from ptxfix._cuda.files import File, Region
from ptxfix._cuda.heads import Kind, UnevenError, flattened
from ptxfix._cuda.lexer import TokenKind, mask, tokenize, words_of
from ptxfix._cuda.tree import Tree
from ptxfix._errors import LimitError
from ptxfix._finding import Finding
from ptxfix._source import Span, readable

ASM = re.compile(rb"\b(?:asm|__asm__|__asm)\b(?:[ \t]+\w+|\s+(?:\w*volatile\w*|inline|goto|[A-Z_]+)\b)*")
_LAST_ASM = re.compile(rb"(?s:.*)(%b)" % ASM.pattern)
_FUNCTION_NAME = re.compile(rb"(?<![\w$])(?![A-Z_\d]+\s*@\s*\w)([\w$]+)\s*@")
_OPEN_CALL = re.compile(rb"\b(?:[A-Z_][A-Z\d_]+|assert)\s*\(|[()]")


def asm_around(file: File, offset: int) -> Asm | None:
    """The statement as it is written; or, in a macro with no `asm`, the bare literals there."""
    directive, masked = file.directive_at(offset), file.masked
    if file.region_at(offset) is not Region.LITERAL:
        return None
    if span := asm_span(file, offset):
        pieces = [tokenize(file.source, masked, span.start, span.end)] if directive else list(file.pieces(*span[1:]))
        arm = file.arm_at(offset)
        shown = {None, *(arm.with_ancestors() if arm else ())}
        tokens = (each for piece in pieces if isinstance(piece, list) for each in piece)
        kept = [each for each in tokens if len(pieces) == 1 or file.arm_at(each.span.start) in shown]
        if statement := Asm.at(kept, 0):
            return replace(statement, has_directives=len(pieces) > 1)
    literals = [each for each in directive.tokens if each.kind is TokenKind.STRING] if directive else []
    return Asm(literals, literals, []) if literals else None


def emission(tree: Tree, at: Span) -> Emission:
    """The statement around some code that is in no directive."""
    definition = tree.definition_at(at) or tree.whole(at.source)
    return Emission(definition, around(definition, at))


def around(definition: Definition, at: Span) -> Span:
    """The outermost macro use around some code, or the `asm` around that."""
    span = definition.use_around(at.start) or at
    span = _in_unknown_macro(definition, span) or span
    asm = asm_span(definition.file, span.start)
    span = asm if asm and asm.end >= span.end else span
    return span._replace(end=max(span.end, at.end))


def ending_up(tree: Tree, at: Span) -> list[Emission]:
    """The statements that some text ends up in: its own, or those that use the macro that holds it."""
    macro = tree.definition_at(at) if tree.file(at.source).directive_at(at.start) else None
    if macro is None:
        return [emission(tree, at)]
    found: dict[Emission, None] = {}
    macros, files = [macro], tree.includes.near(at.source)
    for each in macros:
        for name in each.names:
            for user in tree.mentioning(name, files, is_a_librarys=tree.is_library(at.source)):
                if user.kind is Kind.MACRO:
                    macros += [user] * (user not in macros)
                else:
                    found.update(dict.fromkeys(emission(tree, span) for span in _uses(user, name)))
    return list(found)


def placed(finding: Finding, emissions: Sequence[Emission]) -> Finding:
    """With the statements that make the copy, and the function around the first."""
    if not emissions:
        return finding
    unit, user = finding.spelling and finding.spelling.unit, emissions[0].definition
    if finding.spelling and unit and (_knows_its_line(unit, user) or _has_a_twin(unit, user)):
        finding = replace(finding, spelling=replace(finding.spelling, unit=None))
    function = _function_around(emissions[0])
    name = _FUNCTION_NAME.search(flattened(mask(function.text).partition(b"{")[0]))
    return replace(
        finding,
        function=readable(name[1] if name else emissions[0].definition.title.text),
        function_span=function,
        places=tuple(dict.fromkeys(each.statement for each in emissions)),
    )


def _has_a_twin(unit: Span, user: Definition) -> bool:
    """A macro may be defined twice only in the same way, and an edit would change one of the two."""
    defines = user.preprocessor.defines
    directive = defines.file(unit.source).directive_at(unit.start)
    macro = directive and defines.macro(directive)
    definers = defines.definers(macro.name, unit.source) if macro else set()
    return any(b"bulk" in each.text for each in definers - {unit.source})


def _knows_its_line(statement: Span, user: Definition) -> bool:
    """Repeated under a guard, it would give the host and the device two different numbers."""
    if statement.text.lstrip().startswith(b"#"):
        return False
    words = words_of(statement.text)
    brought = user.preprocessor.brought_by(words, statement.source)
    return any(each.encode() in words or each in brought for each in ("__LINE__", "__builtin_LINE", "source_location"))


def _function_around(at: Emission) -> Span:
    """In a class, the member."""
    definition = at.definition
    if definition.kind is Kind.CLASS and definition.body is not None:
        floor, code = definition.body + 1, definition.code
        try:
            members = list(outline.pieces(code[floor - definition.start : code.rfind(b"}")]))
        except UnevenError:
            members = []
        for member in members:
            if member.start <= at.statement.start - floor < member.end:
                return Span(definition.source, floor + member.start, floor + member.end)
    return definition.span


def _uses(definition: Definition, name: bytes) -> Iterator[Span]:
    for offset in definition.mentions(name):
        yield Span(definition.source, definition.start + offset, definition.start + offset + len(name))
    yield from definition.uses_of("##")


def asm_span(file: File, offset: int) -> Span | None:
    directive, masked = file.directive_at(offset), file.masked
    floor = directive.rest if directive else masked.rfind(b";", 0, offset) + 1
    found = _LAST_ASM.match(masked, floor, offset + len("__asm__") + 1)
    if found is None or found.start(1) > offset or file.directive_at(found.start(1)) is not directive:
        return None
    keyword = ASM.match(masked, found.start(1)) or found
    end = _end_in_one_arm(file, keyword.end())
    if end == keyword.end():
        raise LimitError("an `asm` statement is never closed")
    return Span(file.source, keyword.start(), end) if end > offset else None


def _end_in_one_arm(file: File, position: int) -> int:
    """Where the parentheses close. If each arm of an `#if` closes them, that is after the last."""
    end = end_of_arguments(file.masked, position)
    inner, outer = file.arm_at(end - 1), file.arm_at(position)
    arms = [each for each in inner.with_ancestors() if each.directive.start > position] if inner else []
    closing = file.directive_at(arms[-1].group[-1].end) if arms and inner is not outer else None
    return closing.end if closing else end


def _in_unknown_macro(definition: Definition, at: Span) -> Span | None:
    """A directive cannot stand among a macro's arguments, whether or not the macro can be read."""
    code, offset = definition.code, at.start - definition.start
    if code.count(b"(", 0, offset) <= code.count(b")", 0, offset):
        return None
    opened: list[re.Match[bytes]] = []
    for found in _OPEN_CALL.finditer(code, 0, offset):
        opened = opened[:-1] if found[0] == b")" else [*opened[-_limits.NESTING :], found]
    call = next((each for each in opened if each[0] != b"("), None)
    if call is None:
        return None
    return Span(at.source, definition.start + call.start(), definition.start + end_of_arguments(code, call.end() - 1))
