"""Find the copies in `asm` statements, however their text is put together.

A copy that needs no proof is read on the spot. For any other, the declaration around it is expanded and lowered.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from ptxfix import _ir as ir
from ptxfix._errors import LimitError
from ptxfix._frontends.cuda import asm, spellings
from ptxfix._frontends.cuda.files import Context, Directive, File
from ptxfix._frontends.cuda.outline import Chunk
from ptxfix._frontends.cuda.program import CudaProgram
from ptxfix._frontends.cuda.search import Occurrence
from ptxfix._frontends.cuda.targets import FIXABLE_SM_12X
from ptxfix._frontends.cuda.tokens import Token, TokenKind, covering
from ptxfix._frontends.cuda.written import Written
from ptxfix._frontends.finding import Finding
from ptxfix._frontends.spelling import Spelling
from ptxfix._model import Exemption, Language, Skipped
from ptxfix._ptx.bulk import bulk_copies
from ptxfix._source import Source, Span
from ptxfix._workspace import Workspace

# Either word survives in a piece of any opcode that is split into literals.
_NEEDLES = {
    b"bulk": re.compile(rb"(?<!\w)bulk(?!\w|(?:\.tensor\.\dd)?\.(?:global|prefetch|commit_group|wait_group))"),
    b"complete_tx": re.compile(rb"(?<!\w)complete_tx"),
}
_KEYWORD = re.compile(rb"\b(?:asm|__asm__|__asm)\b(?![^;]*?\b(?:asm|__asm__|__asm)\b)[^;]*$")
_BEGINS_COPY = re.compile(
    r"cp\.async\.bulk(?![\w.:]*\.(?:global|shared|prefetch|commit_group|wait_group))[\w.:]*(?:\?|%\d)"
)
_SPACE_PARAMETER = re.compile(rb"\(\s*[\w:]*space_(?:cluster|shared)_t\b")
_LONGEST_STATEMENT = 2**16
_PROMISES_CLUSTER = "its signature promises the cluster form to callers"
_NO_PLACE = "the way that macros put this copy together leaves no safe place for an edit"


@dataclass
class _Use:
    """One place where a spelled copy ends up, in every variant of the code there."""

    written: Written
    tokens: Sequence[Token]  # of the variant
    instances: list[ir.Operands] = field(default_factory=list)
    opcodes: list[str] = field(default_factory=list)
    trouble: str = ""


class AsmSites:
    def __init__(self, program: CudaProgram, workspace: Workspace) -> None:
        self._program = program
        self._preprocessor = program.preprocessor
        self._workspace = workspace
        self._on_the_spot: dict[Span, Finding] = {}  # by anchor: the bytes that spell the state space
        self._uses: dict[Span, dict[Span | None, _Use]] = {}
        self._chunks: dict[Chunk, str] = {}  # and why one could not be read
        self._expansions: Counter[Span] = Counter()  # how often each token that a macro handles comes out
        self._unread_macros: dict[Span, str] = {}
        self._skipped: list[Skipped] = []

    def find(self, sources: Iterable[Source]) -> Iterator[Finding | Skipped]:
        for source in sources:
            file, done = self._preprocessor.file(source), 0
            for start in sorted(each for word, pattern in _NEEDLES.items() for each in _matches(source, word, pattern)):
                if start >= done and file.context_at(start) is not Context.COMMENT:
                    done = self._examine(file, start)
        for anchor in list(self._uses):  # an edit to a macro's body reaches all of its uses, so read them all
            file = self._preprocessor.file(anchor.source)
            if directive := file.directive_at(anchor.start):
                self._follow(Occurrence(file, anchor.start, anchor.end), directive)
        yield from (finding for anchor, finding in self._on_the_spot.items() if anchor not in self._uses)
        for anchor, uses in list(self._uses.items()):
            yield from self._findings(anchor, list(uses.values()))
        yield from dict.fromkeys(self._skipped)

    def _examine(self, file: File, start: int) -> int:
        """Returns where what it has dealt with ends."""
        directive = file.directive_at(start)
        if directive and directive.name != "define":
            return directive.end
        statement = _literal_statement(file, start, directive)
        if statement and statement.is_literal and _has_keyword(statement):
            self._examine_whole(statement, Occurrence(file, start, start + 1), directive)
            return statement.tokens[-1].span.end
        self._examine_piece(statement, Occurrence(file, start, start + 1), directive)
        return start + 1

    def _examine_whole(self, statement: asm.Asm, at: Occurrence, directive: Directive | None) -> None:
        """An `asm` whose text is all there to read."""
        copies, source = _copies(statement), at.file.source
        if not copies or not (directive or self._workspace.is_selected(source)):
            return
        is_api = not directive and self._names_its_space(at.file, at.start, copies)
        could_be_edited = any(each.copy.is_unicast_load and (each.is_cluster or not is_api) for each in copies)
        is_live = not could_be_edited or self._is_live(at.span)
        trouble = self._program.why_not_traced(source) if could_be_edited and is_live and not directive else ""
        is_unchecked = trouble and any(not each.is_cluster and self._needs_proof(each) for each in copies)
        if is_unchecked and self._workspace.exemption(source) is None:
            self._skipped.append(Skipped(source.name, f"a .shared::cta copy was not checked: {trouble}"))
        if is_live and not is_api and not trouble and any(map(self._needs_proof, copies)):
            trouble = self._follow(at, directive)
        for written in copies:
            # A finding from the expanded code replaces this one. If none does, no build compiles the copy.
            was_followed = self._needs_proof(written) and not trouble and not is_api
            self._note_on_the_spot(written, trouble, is_live=is_live and not was_followed, is_api=is_api)

    def _examine_piece(self, statement: asm.Asm | None, at: Occurrence, directive: Directive | None) -> None:
        """Text that only expansion makes a whole `asm` of."""
        is_live = self._is_live(at.span)
        trouble = self._follow(at, directive) if is_live else ""
        if statement and (_has_keyword(statement) or trouble or not is_live):
            for written in _copies(statement):
                self._note_on_the_spot(written, trouble, is_live=is_live)

    def _note_on_the_spot(self, written: Written, trouble: str, *, is_live: bool, is_api: bool = False) -> None:
        if written.is_cluster:
            self._on_the_spot[written.anchor] = replace(
                self._finding(written, _place(written), is_live=is_live),
                exemption=Exemption.CLUSTER_API if is_api else None,
                advice=_PROMISES_CLUSTER if is_api else trouble,
            )

    def _is_live(self, span: Span) -> bool:
        return self._preprocessor.arms.is_live(self._preprocessor.file(span.source).arm_at(span.start), FIXABLE_SM_12X)

    def _needs_proof(self, written: Written) -> bool:
        source = written.anchor.source
        return written.copy.is_unicast_load and (written.is_cluster or self._program.may_hold_peers(source))

    def _names_its_space(self, file: File, start: int, copies: Sequence[Written]) -> bool:
        """Whether callers choose the state space by a tag, as in libcu++. Their calls are then the sites to judge."""
        if not any(each.copy.is_unicast_load for each in copies) or b"space_global_t" not in file.source.text:
            return False
        chunk = self._program.units.outline(file).chunk_at(start)
        return chunk is not None and _SPACE_PARAMETER.search(chunk.head) is not None

    def _follow(self, occurrence: Occurrence, directive: Directive | None) -> str:
        """Read every declaration that the text ends up in. Returns what went wrong, if anything."""
        uses = list(self._program.search.followed(occurrence))
        troubles = []
        for use in uses:
            chunk = self._program.units.outline(use.file).chunk_at(use.start)
            troubles.append(self._read(chunk) if chunk else "the brackets around it do not match")
            if troubles[-1] and self._workspace.is_selected(use.file.source):
                self._skipped.append(
                    Skipped(use.file.source.name, f"line {use.span.line} was not understood: {troubles[-1]}")
                )
        trouble = next(filter(None, troubles), "")
        if directive and (trouble := trouble or self._program.unreadable_use(directive, uses)):
            self._unread_macros[directive.span] = trouble
        return trouble or ("" if uses else "nothing that is compiled for sm_12x uses this macro")

    def _read(self, chunk: Chunk) -> str:
        if chunk not in self._chunks:
            self._chunks[chunk] = ""
            try:
                found = [
                    use for tokens in self._program.units.variants(chunk) for use in self._note_copies(tokens, chunk)
                ]
                if any(self._needs_proof(use.written) for use, _ in found):
                    self._note_operands(chunk, found)
            except LimitError as error:
                self._chunks[chunk] = str(error)
        return self._chunks[chunk]

    def _note_copies(self, tokens: Sequence[Token], chunk: Chunk) -> Iterator[tuple[_Use, Written]]:
        for index, token in enumerate(tokens):
            statement = asm.Asm.at(tokens, index) if token.text in asm.KEYWORDS else None
            if statement is None:
                if token.text in asm.KEYWORDS and any("bulk" in each.text for each in tokens[index : index + 8]):
                    raise LimitError("an `asm` statement is never closed")
                continue
            if _BEGINS_COPY.search(statement.text) and self._workspace.is_selected(chunk.file.source):
                why = f"line {token.place.line} builds a bulk copy's opcode from text that could not be worked out"
                self._skipped.append(Skipped(chunk.file.source.name, why))
            for written in _copies(statement):
                use = self._uses.setdefault(written.anchor, {}).setdefault(written.where, _Use(written, tokens))
                use.opcodes.append(written.copy.instruction.opcode)
                yield use, written
        self._expansions.update(part.span for each in tokens if each.use for part in each.parts or (each,))

    def _note_operands(self, chunk: Chunk, found: Sequence[tuple[_Use, Written]]) -> None:
        lowered: dict[tuple[Token, int], list[ir.Operands]] = {}
        for use, _ in found:
            use.trouble = "the code around it could not be read"
        for unit in self._program.units.of(chunk):
            for keyword in asm.KEYWORDS:
                list(unit.lowered(keyword))
            for statement, copy, operands in unit.copies:
                lowered.setdefault((statement.tokens[0], copy.instruction.start), []).append(operands)
        for use, _ in found:
            use.trouble = ""
        for use, written in found:
            if instances := lowered.get((written.statement.tokens[0], written.copy.instruction.start)):
                use.instances.append(instances.pop())
            else:
                use.trouble = "the statement does not parse, or its text could not be worked out"

    def _findings(self, anchor: Span, uses: Sequence[_Use]) -> Iterator[Finding]:
        first = uses[0].written
        definition = first.space_token.definition
        apart = [self._at_use(use) for use in uses]
        opcodes = [opcode for use in uses for opcode in use.opcodes]
        is_alike = len(set(opcodes)) == 1 and self._expansions[first.space_token.span] <= len(opcodes)
        if definition is None:
            yield from [self._in_place(uses)] if is_alike else apart
            return
        is_ours = self._workspace.is_selected(anchor.source) and definition not in self._unread_macros
        if is_alike and is_ours:
            yield replace(self._in_place(uses), calls=tuple(apart) if len(apart) > 1 else ())
            return
        yield from apart
        if definition in self._unread_macros and anchor in self._on_the_spot:
            yield self._on_the_spot[anchor]

    def _in_place(self, uses: Sequence[_Use]) -> Finding:
        first = uses[0]
        spelling = spellings.in_place(first.written, self._preprocessor)
        return self._joined(uses, _place(first.written), spelling)

    def _at_use(self, use: _Use) -> Finding:
        written = use.written
        spelling = spellings.at_use(written, use.tokens, self._preprocessor) if len(set(use.opcodes)) == 1 else None
        return self._joined([use], written.space_token.extent, spelling)

    def _joined(self, uses: Sequence[_Use], span: Span, spelling: Spelling | None) -> Finding:
        written = uses[0].written
        trouble = next((use.trouble for use in uses if use.trouble), "")
        instances = () if trouble else tuple(each for use in uses for each in use.instances)
        function = instances[0].function if instances else None
        while function and function.parent:
            function = function.parent
        is_live = any(self._is_live(use.written.space_token.extent) for use in uses) and self._is_live(written.anchor)
        return replace(
            self._finding(written, span, is_live=is_live),
            instances=instances,
            spelling=spelling,
            advice=trouble or ("" if spelling else _NO_PLACE),
            function=function.name if function else "",
            function_span=function.span if function else None,
        )

    def _finding(self, written: Written, span: Span, *, is_live: bool) -> Finding:
        return Finding(span, written.copy, Language.CUDA, self._program, (), is_live)


def _copies(statement: asm.Asm) -> list[Written]:
    return [Written(statement, copy) for copy in bulk_copies(statement.text)]


def _has_keyword(statement: asm.Asm) -> bool:
    """The bare literals of a macro have none."""
    return statement.tokens[0].text in asm.KEYWORDS


def _matches(source: Source, word: bytes, pattern: re.Pattern[bytes]) -> Iterator[int]:
    at = source.text.find(word)
    while at >= 0:
        if pattern.match(source.text, at):
            yield at
        at = source.text.find(word, at + 1)


def _literal_statement(file: File, start: int, directive: Directive | None) -> asm.Asm | None:
    """The `asm` around an offset as it is written; or, in a macro, the bare literals there."""
    if file.context_at(start) is not Context.LITERAL:
        return None
    floor = directive.rest if directive else max(start - _LONGEST_STATEMENT, file.masked.rfind(b";", 0, start) + 1)
    keyword = _KEYWORD.search(file.masked, floor, start)
    if keyword and file.directive_at(keyword.start()) is directive:
        semicolon = file.masked.find(b";", start) % (len(file.masked) + 1)
        pieces = list(file.pieces(keyword.start(), min(semicolon, directive.end) if directive else semicolon))
        tokens = [each for piece in pieces if isinstance(piece, list) for each in piece]
        statement = asm.Asm.at(tokens, 0)
        if statement and len(pieces) > 1:  # directives inside: keep the literals of this arm and of those around it
            arm = file.arm_at(start)
            shown = {None, *(arm.with_ancestors() if arm else ())}
            kept = [each for each in statement.template if file.arm_at(each.span.start) in shown]
            statement = replace(statement, template=[*kept, tokens[0]])
        if statement:
            return statement
    literals = [each for each in directive.tokens if each.kind is TokenKind.STRING] if directive else []
    return asm.Asm(literals, literals, []) if literals else None


def _place(written: Written) -> Span:
    """From the `asm` to the end of the opcode; or the opcode alone, if that tells more."""
    keyword, opcode = written.statement.tokens[0], written.opcode_span
    is_alone = written.statement.text.count(".async.bulk") == 1
    is_one_text = keyword.definition == written.space_token.definition
    return covering(keyword.span, opcode) if is_alone and is_one_text else opcode
