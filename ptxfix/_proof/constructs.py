"""The cluster constructs that one definition holds by itself."""

import re
from collections.abc import Iterator

from ptxfix._cuda import libcudacxx, statements
from ptxfix._cuda.asm import KEYWORDS, asms_in
from ptxfix._cuda.calls import calls_in
from ptxfix._cuda.definition import Definition
from ptxfix._cuda.heads import Kind
from ptxfix._cuda.lexer import SPLICES, without_escapes, words_in_text
from ptxfix._cuda.tree import Tree
from ptxfix._cuda.word_index import WordIndex
from ptxfix._library.names import Names, words_with
from ptxfix._model import Step
from ptxfix._proof import pointers
from ptxfix._source import Source, Span, readable

OPCODE = re.compile(
    rb"""\bmapa\b | \bbarrier\s*\.\s*cluster | cta_group::(?!1) | \b(?:st|red)\s*\.async
       | \.(?:reqnctaper|explicit)cluster | shared::cluster[\w.:]*\.shared\b
       | \b(?:cp|tcgen05)\s*\.[\w.:%]*multicast | (?<![\w.:])\.?multicast::cluster
       # The check that `--unproven trap` adds reads ranks, and is no sign of a cluster.
       | \bgetctarank\b(?![^;]*ptxfix_) | (?<!ptxfix_own,[ ])(?<!%)%+(?:n?cluster\w*|is_explicit_cluster)
    """,
    re.VERBOSE,
)
BARE_OPCODE = re.compile(rb"""["';{]\s*(?:mapa|barrier\.cluster)\.[\w{%]""")  # at the start of a string or a statement
# ptxas takes no such barrier and no modifier in capitals, so a build must make something else of them.
_LEFT_TO_A_BUILD = rb"(?<![\w.])barrier\.(?!cta|sync|arrive|red)\w+ | [a-z\d](?:\.|::)[A-Z_]{3}\w*"
_IN_ASM = re.compile(rb"%b | (?<![\w.%%$])call\b | %b" % (OPCODE.pattern, _LEFT_TO_A_BUILD), re.VERBOSE)
_HINTS = (
    b"mapa",
    b"r.cluster",
    b"group::2",
    b"st.async",
    b"red.async",
    b"multicast",
    b"getctarank",
    b"%cluster",
    b"%ncluster",
    b"r.shared",
    b"s.shared",
    b"%is_explicit",
    b"percluster",
    b"explicitcluster",
    b"__block_size__",
    b"cluster_dims",
)
_IN_HINTS = (b"mapa", b"cluster", b"cta_group", b"multicast", b"getctarank", b"__block_size__")
_CAPITALS = re.compile(rb"[A-Z]{3,}")
_LITERALS = re.compile(rb'"\x01*+"(?:[\s\\]*+(?:u8|R)?"\x01*+")*+')
_LITERAL = re.compile(rb'"(\x01*+)"')
_ONE_CTA = re.compile(rb"__cluster_dims__\s*\(\s*1u?\s*(?:,\s*1u?\s*)*\)")
_BEFORE_A_MEMBER = re.compile(rb"(\.|->|::)(\s+(?:template\s+)?)")
_SIZE_ATTRIBUTE = rb"""\b__block_size__\b(?!\s*\(\s*\([\d\s,]*\)\s*(?:,\s*\(\s*1\s*,\s*1\s*,\s*1\s*\)\s*)?\))
    | (?:\[\[|__attribute__)[^;{]*?\b(?:cluster_dims|block_size)\s*\("""
_SIZE = re.compile(_SIZE_ATTRIBUTE + rb"| \bcluster_dims\b(?![^{]*\}) | \bblock_size\s*\(\s*\(", re.VERBOSE)
_IN_TEXT = re.compile(OPCODE.pattern + b"|" + _SIZE_ATTRIBUTE.replace(b"[^;{]", rb"[^;{\n]"), re.VERBOSE)
_PLAIN_TEMPLATE = re.compile(rb'\s*\(\s*(?:"\x01*+"\s*)++[:)]')
_ESCAPED_OR_SPLIT = re.compile(rb"\\[^nt]|\n[ \t]*#")
_BLANK_ESCAPE = re.compile(rb"\\[ntrfv]")
_COMMENT = re.compile(rb"/\*.*?\*/|//[^\n]*", re.DOTALL)
_BLANK_IN_AN_OPCODE = re.compile(rb"\s+(?=[.:])|(?<=[.:])\s+")
_SEAM = re.compile(rb'"\s*"')  # between two strings of C++
_PASTING_MACRO = re.compile(rb"[A-Z_]*_(?:CON)?CAT(?:\d|_[A-Z\d_]*)?")
_USES_THE_NAMESPACE = re.compile(rb"namespace\s+(?:\w+\s*=\s*)?cluster\s*;")
_ENDS_A_PIECE = re.compile(rb"[\s\\]*+(?:[,)]|\Z)")
_MAY_MULTICAST = (b"cp_async_bulk", b"cp_async_bulk_tensor", b"cp_async_bulk_tensor_tile_gather4")
_ASM_WORDS = {each.encode() for each in KEYWORDS}


def may_hold_constructs(text: bytes, names: Names) -> bool:
    """A quick test of a whole file, which misses only an opcode that is spelled in pieces."""
    return any(each in text for each in _HINTS) or any(names.among(words_in_text(text)))


def construct_in_text(place: Span, text: bytes, names: Names) -> Step | None:
    """For text that is not read as C++. It has the offsets of `place`."""
    text = without_escapes(text)
    for reading in dict.fromkeys((text, _SEAM.sub(b"", text))):
        if found := may_hold_constructs(reading, names) and (_IN_TEXT.search(reading) or names.search(reading)):
            start, end = (place.start + each * (reading is text) for each in found.span())
            return Step(Span(place.source, start, end), f"`{readable(found[0])}`")
    return None


def likely_holders(index: WordIndex, names: Names) -> frozenset[Source]:
    """`may_hold_constructs` for all files at once."""
    named = frozenset(each for word in names.among(index) for each in index.holding(word))
    hinted = {each for word in (b"async", *words_with(_IN_HINTS, index)) for each in index.holding(word)} - named
    return named.union(each for each in hinted if any(hint in each.text for hint in _HINTS))


def constructs_in(tree: Tree, definition: Definition, names: Names) -> Iterator[Step]:
    """`names` finds a library's names for constructs. Raises LimitError."""
    yield from _named(tree, definition, names)
    yield from _handed_on(tree, definition, names)
    yield from _placed_by_a_macro(definition, names)
    yield from pasted_by_a_library(definition)
    yield from _in_asm(definition) if definition.kind is not Kind.MACRO else ()
    yield from _in_literals(definition) if definition.holds_device_code else ()
    if not definition.words.isdisjoint(_MAY_MULTICAST):
        yield from _in_libcudacxx_calls(tree, definition)


def _named(tree: Tree, definition: Definition, names: Names) -> Iterator[Step]:
    # A build may define a word in capitals that is pasted into a name.
    chosen = {
        _CAPITALS.sub(b"cluster", each) for each in definition.words - definition.written_words if not each.isupper()
    }
    code, words = definition.code, definition.words | chosen if chosen else definition.words
    may_have_attributes = not words.isdisjoint((b"cluster_dims", b"block_size")) and (
        definition.kind not in (Kind.FUNCTION, Kind.CLASS) or definition.is_kernel or definition.says("__global__")
    )
    may_declare_a_size = b"__block_size__" in words or may_have_attributes
    if may_declare_a_size and (size := _SIZE.search(code)):
        yield Step(_at(definition, *size.span()), "a declared cluster size")
    if not {b"cluster_dims", b"block_size"}.isdisjoint(words - definition.written_words) and definition.is_kernel:
        yield Step(definition.title, "a cluster size that a macro puts together")
    if b"cluster" in words and (used := _USES_THE_NAMESPACE.search(code)):
        yield Step(_at(definition, *used.span()), "the namespace `cluster`")
    if b"cluster" in definition.namespaces and b"cooperative_groups" in definition.namespaces:
        yield Step(definition.title, "the namespace `cluster`")
    if not any(names.among(words)):
        return
    code = _BEFORE_A_MEMBER.sub(rb"\2\1", _ONE_CTA.sub(lambda found: b" " * len(found[0]), code))
    for found in names.finditer(b" ".join([code, *(words - definition.written_words)])):
        place = _at(definition, *found.span()) if found.end() <= len(code) else definition.title
        if found.end() <= len(code) and place == definition.title and not definition.holds_device_code:
            continue  # the program's own host code only shares the name
        fact = tree.library.fact(readable(found[0])) or tree.library.fact(f".{readable(found[0])}")
        yield Step(
            place, f"`{readable(found[0])}`" + ", by the `libraries` setting," * bool(fact and not fact.is_shipped)
        )


def _handed_on(tree: Tree, definition: Definition, names: Names) -> Iterator[Step]:
    """A function's name that is not called here, and is no variable of the program's."""
    code = definition.code
    for word in sorted(names.functions_among(definition.written_words)) if definition.holds_device_code else ():
        is_bare = not all(code.endswith((b".", b"->"), 0, at) for at in definition.mentions(word))
        is_declared = pointers.declares(definition, word) or tree.named(word, tree.includes.near(definition.source))
        if is_bare and not is_declared:
            yield Step(definition.mention(word) or definition.title, f"`{readable(word)}`")


def _placed_by_a_macro(definition: Definition, names: Names) -> Iterator[Step]:
    """A name that counts only beside certain tokens, which a macro may put there."""

    def is_loose(at: int, word: bytes) -> bool:
        is_in_a_macro = definition.directive or definition.use_around(definition.start + at)
        return bool(is_in_a_macro and _ENDS_A_PIECE.match(definition.code, at + len(word)))

    for word in sorted(names.among(definition.words)) if definition.holds_device_code else ():
        if word not in definition.written_words or any(is_loose(at, word) for at in definition.mentions(word)):
            yield Step(definition.mention(word) or definition.title, f"`{readable(word)}`, by way of a macro,")


def pasted_by_a_library(definition: Definition) -> Iterator[Step]:
    """Its macro cannot be expanded, and may make any name."""
    unknown = definition.written_words - definition.macro_names if b"CAT" in definition.code else ()
    pasting = definition.unread_splices.union(filter(_PASTING_MACRO.fullmatch, unknown))
    for word in sorted(pasting) if pasting and definition.holds_device_code else ():
        yield Step(definition.mention(word) or definition.title, f"a name that `{readable(word)}` puts together")


def _in_literals(definition: Definition) -> Iterator[Step]:
    """A string may be a piece of an opcode, for an `asm` that is not in sight."""
    for run in _LITERALS.finditer(definition.code):
        if found := _search(OPCODE, _joined(definition, *run.span())):
            yield Step(_at(definition, *run.span()), _named_opcode(found[0]))


def _in_asm(definition: Definition) -> Iterator[Step]:
    spans = definition.uses_of(*KEYWORDS) if definition.from_macros & KEYWORDS else []
    code, text = definition.code, definition.span.text
    has_constants = b'"C"' in text or '"C"' in definition.from_macros
    for keyword in statements.ASM.finditer(code) if definition.written_words & _ASM_WORDS else ():
        template = _PLAIN_TEMPLATE.match(code, keyword.end())
        if not template or _ESCAPED_OR_SPLIT.search(text, *template.span()) or has_constants:
            spans.append(statements.around(definition, _at(definition, *keyword.span())))
        elif found := _search(_IN_ASM, _joined(definition, *template.span())):
            yield Step(_at(definition, keyword.start(), template.end()), _named_opcode(found[0]))
    for span in spans:
        for statement in (each for tokens in definition.expanded(span) for each in asms_in(tokens)):
            if found := _search(_IN_ASM, statement.text.encode("latin-1")):
                yield Step(span, _named_opcode(found[0]))
            elif (
                not statement.is_literal
                or b"include" in span.text
                or any("\\u" in each.text.lower() for each in statement.template)
                or any(each.constraint == "C" for each in statement.operands)
            ):
                yield Step(span, "an opcode that cannot be read")


def _joined(definition: Definition, start: int, end: int) -> bytes:
    """The value of the literals in a range, near enough to search it."""
    text, offset = definition.source.text, definition.start
    literals = _LITERAL.finditer(definition.code, start, end)
    joined = b"".join(text[offset + each.start(1) : offset + each.end(1)] for each in literals)
    return _BLANK_ESCAPE.sub(b"\n", SPLICES.sub(b"", joined))


def _search(opcodes: re.Pattern[bytes], ptx: bytes) -> re.Match[bytes] | None:
    """ptxas allows blanks and comments between the parts of an opcode."""
    return opcodes.search(ptx) or opcodes.search(_BLANK_IN_AN_OPCODE.sub(b"", _COMMENT.sub(b" ", ptx)))


def _in_libcudacxx_calls(tree: Tree, definition: Definition) -> Iterator[Step]:
    if not (definition.words - definition.written_words).isdisjoint(_MAY_MULTICAST):
        yield Step(definition.title, "a copy whose name a macro puts together")
    for call in calls_in(definition.file, libcudacxx.CALL, definition.start, definition.end):
        is_live = not definition.code.startswith(b" ", call.span.start - definition.start)  # a flag has no `code`
        if is_live and not call.arguments and libcudacxx.is_theirs(tree, call):
            yield Step(call.span, "a copy that is handed on")
        elif is_live and call.arguments and libcudacxx.may_load(tree, call) and not libcudacxx.is_plainly_unicast(call):
            yield Step(call.span, "a copy to a peer")


def _named_opcode(text: bytes) -> str:
    return "a multicast" if b"multicast" in text else f"`{readable(text).split()[0]}`"


def _at(definition: Definition, start: int, end: int) -> Span:
    return Span(definition.source, definition.start + start, definition.start + end)
