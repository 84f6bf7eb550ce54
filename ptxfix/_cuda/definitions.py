"""The definitions of one file."""

from collections.abc import Iterator
from itertools import pairwise

from ptxfix._cuda import outline
from ptxfix._cuda.definition import Definition
from ptxfix._cuda.files import Directive, File
from ptxfix._cuda.heads import UNSPELLED, WORD, Kind, UnevenError, declared
from ptxfix._cuda.lexer import mask, printed, words_of
from ptxfix._cuda.outline import Piece
from ptxfix._cuda.preprocessor import Preprocessor
from ptxfix._errors import LimitError
from ptxfix._source import Source, Span

_MATTERS_TO_A_KERNEL = [
    "__device__",
    "__global__",
    "__attribute__",
    "constexpr",
    "consteval",
    "struct",
    "class",
    "union",
    "enum",
    "using",
    "typedef",
]
_DECLARES = frozenset({"{", "}", ";", "struct", "class", "operator"})


def definitions_in(source: Source, preprocessor: Preprocessor) -> tuple[list[Definition], list[Definition]]:
    """Those of its code, in order, and its macros. A file that cannot be cut up is one definition."""
    file = preprocessor.file(source)
    try:
        code = outline.skeleton(file, preprocessor.arms.is_live)
        found = [_definition(each, file, code, preprocessor) for each in outline.pieces(code)]
        if _leaves_out_a_declaration(found, file, code):
            raise UnevenError
    except (UnevenError, LimitError):
        found = [whole_file(file, preprocessor)]
    return found, [_macro(each, preprocessor) for each in file.directives if each.name == "define"]


def whole_file(file: File, preprocessor: Preprocessor) -> Definition:
    return Definition(preprocessor, file, 0, None, len(file.masked), Kind.LOOSE, {UNSPELLED})


def flag_macro(name: bytes, value: Span, words: set[bytes], preprocessor: Preprocessor) -> Definition:
    """A macro as a build file gives it. That file is no C++, so only its words count."""
    macro = Definition(preprocessor, File(value.source), value.start, None, value.end, Kind.MACRO, {name})
    vars(macro).update(code=b"", written_words=set(), words=words, arms=[])
    return macro


def _leaves_out_a_declaration(found: list[Definition], file: File, skeleton: bytes) -> bool:
    """In an arm that the skeleton lacks, and that is part of no definition."""
    whole = file.without_directives() if file.groups else skeleton
    gaps = zip((0, *(each.end for each in found)), (*(each.start for each in found), len(whole)), strict=True)
    return whole != skeleton and any(whole.count(b";", *gap) != skeleton.count(b";", *gap) for gap in gaps)


def _macro(directive: Directive, preprocessor: Preprocessor) -> Definition:
    name = WORD.search(directive.file.masked, directive.rest, directive.end)
    start, names = (name.end(), {name[0]}) if name else (directive.end, set())
    return Definition(preprocessor, directive.file, start, None, directive.end, Kind.MACRO, names, (), directive)


def _definition(piece: Piece, file: File, skeleton: bytes, preprocessor: Preprocessor) -> Definition:
    head, rest = piece.parts(skeleton)
    kind, names = declared(head, rest)
    others = list(_other_heads(piece, file, skeleton))
    names = names.union(*(declared(file.masked[start:end].partition(b"{")[0], b"")[1] for start, end in others))
    start = min([piece.start, *(start for start, _ in others)])
    definition = Definition(preprocessor, file, start, piece.body, piece.end, kind, names, piece.namespaces)
    macros = preprocessor.macros_among(words_of(head), file.source)
    if macros and (macros & names or _DECLARES & preprocessor.brought_by(macros, file.source)):
        if any(map(definition.says, _MATTERS_TO_A_KERNEL)):
            _add_made_names(definition)
        else:
            definition.kind = Kind.LOOSE
    return definition


def _other_heads(piece: Piece, file: File, skeleton: bytes) -> Iterator[tuple[int, int]]:
    """Where a declaration has a head for each arm of an `#if`, the skeleton holds only one."""
    first, last = file.directives_before(piece.floor), file.directives_before(piece.end - 1)
    if first < file.directives_before(piece.body or piece.end):
        for directive, following in pairwise(file.directives[first:last]):
            start, end = directive.end, following.start
            if not skeleton[start:end].strip() and file.masked[start:end].strip():
                yield start, end


def _add_made_names(definition: Definition) -> None:
    """A macro in its head may spell its name, or whole definitions."""
    end = definition.body or definition.end
    uses = [use for use in definition.macro_uses if use.start < end]
    if not uses:
        return
    rest = b"" if definition.body is None or uses[-1].end > end else b"{};"
    definition.names -= {use.text.partition(b"(")[0].strip() for use in uses}
    for tokens in definition.expanded(Span(definition.source, definition.start, max(end, uses[-1].end))):
        code = mask(printed(tokens)) + rest
        opened = code.count(b"{") - code.count(b"}")
        if code.count(b"namespace") + code.count(b"extern") < opened:
            raise UnevenError
        code = b"namespace {" * -opened + code + b"}" * opened
        made = [each for piece in outline.pieces(code) if (each := declared(*piece.parts(code)))[1]]
        definition.names.update(*(names for _, names in made))
        definition.kind = made[0][0] if len(made) == 1 else Kind.LOOSE
