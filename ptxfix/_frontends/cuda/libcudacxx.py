"""Find the libcu++ calls that make a bulk copy, with no `asm` in the caller's code."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from ptxfix import _ir as ir
from ptxfix._errors import LimitError
from ptxfix._frontends.cuda.files import Context, File
from ptxfix._frontends.cuda.lookup import home
from ptxfix._frontends.cuda.program import CudaProgram
from ptxfix._frontends.cuda.search import Occurrence
from ptxfix._frontends.cuda.spellings import statement_around
from ptxfix._frontends.cuda.syntax import UNSURE
from ptxfix._frontends.cuda.targets import FIXABLE_SM_12X
from ptxfix._frontends.cuda.tokens import Token, TokenKind, closing, covering, split, tokenize
from ptxfix._frontends.finding import Finding
from ptxfix._frontends.spelling import Spelling
from ptxfix._model import Exemption, Language
from ptxfix._ptx.bulk import CLUSTER, BulkCopy, bulk_copies
from ptxfix._source import Edit, Source, Span

_CALL = re.compile(
    rb"cp_async_bulk(?:_tensor(?:_tile_gather4)?|(?:_tensor_\dd)?_global_to_shared|_tensor_(?=\s*##))?(?=\s*##[\w\s#]*\(|\s*(?:<[^;()]*>\s*)?\()"
)
_MEMCPY = re.compile(rb"memcpy_async(?:_tx)?(?=\s*(?:<[^;()]*>\s*)?\()")
_QUALIFIER = re.compile(rb"(?:(?:::\s*)?\w+\s*::\s*|::\s*)*$")
_OPENS_LIBCUDACXX = re.compile(rb"_BEGIN_NAMESPACE_CUDA")
_IS_THE_LIBRARY = "this is libcu++ itself, whose callers are the sites to judge"
_HAS_SPACE_SHARED = "CCCL_VERSION >= 2008000"
_LONGEST_CALL = 8192


@dataclass
class _Call:
    """A call as it is written, macros unexpanded."""

    file: File
    tokens: Sequence[Token]  # from the qualifier to the closing parenthesis
    name: Token
    arguments: list[list[Token]] = field(default_factory=list)

    @property
    def qualifier(self) -> str:
        words = [each.text for each in self.tokens[: self.tokens.index(self.name)] if each.kind is TokenKind.WORD]
        return words[-1] if words else ""

    @property
    def is_experimental(self) -> bool:
        return any(each.text.endswith("global_to_shared") for each in self.tokens[: self.tokens.index(self.name) + 6])

    @property
    def span(self) -> Span:
        return covering(self.tokens[0].span, self.name.span)


class CallSites:
    def __init__(self, program: CudaProgram) -> None:
        self._program = program
        self._preprocessor = program.preprocessor

    def find(self, sources: Iterable[Source]) -> Iterator[Finding]:
        for source in sources:
            for call in self._calls(source, b"cp_async_bulk", _CALL):
                copy = _copy(call)
                if copy and _OPENS_LIBCUDACXX.search(source.text):
                    finding = Finding(call.span, copy, Language.CUDA, self._program, (), self._is_live(call))
                    yield replace(finding, exemption=Exemption.CLUSTER_API, advice=_IS_THE_LIBRARY)
                elif copy and not (call.is_experimental and self._is_the_programs_own(call)):
                    yield from self._finding(call, copy)
            for call in self._calls(source, b"memcpy_async", _MEMCPY):
                if self._can_take_bulk_path(call):
                    (copy,) = bulk_copies("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes")
                    finding = Finding(call.span, copy, Language.CUDA, self._program, (), self._is_live(call))
                    yield replace(finding, library_call="cuda::memcpy_async", exemption=Exemption.VENDORED)

    def _calls(self, source: Source, word: bytes, pattern: re.Pattern[bytes]) -> Iterator[_Call]:
        file = self._preprocessor.file(source)
        for found in pattern.finditer(source.text) if word in source.text else ():
            start = found.start()
            if file.context_at(start) is not Context.CODE or re.match(
                rb"[\w.>]", file.masked[max(start - 1, 0) : start]
            ):
                continue
            first = _QUALIFIER.search(file.masked, max(start - 120, 0), start).start()  # type: ignore[union-attr]
            semicolon = file.masked.find(b";", start, start + _LONGEST_CALL)
            tokens = tokenize(source, file.masked, first, semicolon if semicolon > 0 else start + _LONGEST_CALL)
            name = next((each for each in tokens if each.span.start == start), None)
            opening = next((index for index, each in enumerate(tokens) if each.text == "("), None)
            is_declared = re.search(rb"\b(?:void|fulfillment)\s*$", file.masked[max(first - 40, 0) : first])
            if name and opening and not is_declared and (end := closing(tokens, opening)):
                yield _Call(file, tokens[: end + 1], name, split(tokens[opening + 1 : end]))

    def _is_live(self, call: _Call) -> bool:
        is_traced = not _OPENS_LIBCUDACXX.search(call.file.source.text) and not self._program.why_not_traced(
            call.file.source
        )
        return not is_traced or self._preprocessor.is_live(call.file.arm_at(call.span.start), FIXABLE_SM_12X)

    def _is_the_programs_own(self, call: _Call) -> bool:
        found, _ = self._program.names.declared(call.name.text, call.file.source, in_classes=True)
        own = [each for each in found if not {"experimental", UNSURE} & {*home(each).scope}]
        return bool(own) and "experimental" not in self._program.names.imports(call.file.source).spellings(
            call.qualifier
        )

    def _can_take_bulk_path(self, call: _Call) -> bool:
        """It does only with a barrier; the forms with a pipeline or with neither copy in another way."""
        imports = self._program.names.imports(call.file.source) if call.qualifier not in ("cuda", "device") else None
        if imports and not (
            "cuda" in imports.spellings(call.qualifier)
            or (not call.qualifier and ("cuda" in imports.namespaces or call.name.text in imports.names))
        ):
            return False
        last = next((each.text for each in call.arguments[-1] if each.kind is TokenKind.WORD), "")
        before = call.file.masked[: call.span.start]
        declarations = re.findall(
            rb"[^;{}()]*[\w>&*]\s*\b%b\b\s*[=;,)\[({][^;]{0,60}" % re.escape(last.encode("latin-1")), before[-20_000:]
        )
        is_pipeline = any(b"pipeline" in each for each in declarations) and not any(
            b"barrier" in each for each in declarations
        )
        return len(call.arguments) >= 4 and not is_pipeline

    def _finding(self, call: _Call, copy: BulkCopy) -> Iterator[Finding]:
        finding = Finding(call.span, copy, Language.CUDA, self._program, (), self._is_live(call))
        is_cluster = copy.destination_space == CLUSTER
        if (
            not finding.is_live
            or not copy.is_unicast_load
            or not (is_cluster or self._program.may_hold_peers(call.file.source))
        ):
            yield finding
            return
        try:
            if why := self._program.why_not_traced(call.file.source):
                raise LimitError(why)
            lowered = list(self._lowered(call))
        except LimitError as error:
            yield replace(finding, advice=str(error))
            return
        if not lowered or not all(each[1] for each in lowered):
            yield replace(
                finding, advice="the call's arguments could not be worked out, or nothing uses the macro that holds it"
            )
            return
        function = lowered[0][1].function  # type: ignore[union-attr]
        spelling = self._spelling(call, lowered[0][0])
        yield replace(
            finding,
            instances=tuple(operands for _, operands in lowered if operands),
            spelling=spelling,
            advice="" if spelling else "pass `space_cluster` by name, and ptxfix can edit the call",
            function=function.name,
            function_span=function.span,
        )

    def _lowered(self, call: _Call) -> Iterator[tuple[Token, ir.Operands | None]]:
        """Each place that the call ends up in, by its name's token there."""
        units, directive = self._program.units, call.file.directive_at(call.span.start)
        uses = list(self._program.search.followed(Occurrence(call.file, *call.name.span[1:])))
        if directive and (trouble := self._program.unreadable_use(directive, uses)):
            raise LimitError(trouble)
        for chunk in dict.fromkeys(units.outline(use.file).chunk_at(use.start) for use in uses):
            if chunk is None:
                raise LimitError("the brackets around it do not match")
            calls: dict[Token, list[tuple[ir.Function, ir.Call]]] = {}
            for unit in units.of(chunk):
                list(unit.lowered(call.name.text))
                for token, found in unit.calls.items():
                    calls.setdefault(token, []).append(found)
            for token in (each for tokens in units.variants(chunk) for each in tokens if each.span == call.name.span):
                yield token, _operands(call, *calls[token].pop()) if calls.get(token) else None

    def _spelling(self, call: _Call, name: Token) -> Spelling | None:
        edits = _from_experimental(call) if call.is_experimental else _to_space_shared(call)
        unit = name.definition or statement_around([name] if name.use else call.tokens, self._preprocessor)
        return Spelling(edits, _trap(call), unit, _HAS_SPACE_SHARED) if edits else None


def _copy(call: _Call) -> BulkCopy | None:
    name = call.name.text
    rank = re.search(r"_(\dd)_", name)
    family = f"cp.async.bulk.tensor.{rank[1] if rank else '1d'}" if "tensor" in name else "cp.async.bulk"
    spaces, suffix = "shared::cluster.global", ""
    if not call.is_experimental:
        if not call.arguments[0] or call.arguments[0][-1].text.endswith("_t"):
            return None
        to, origin = (" ".join(each.text for each in argument) for argument in (*call.arguments, [])[:2])
        if (
            "global" in to
            or ("shared" in to
            and "space" not in to)
            or not ("space_" in to + origin or call.qualifier == "ptx")
        ):
            return None
        spaces = f"shared::{'cta' if 'space_shared' in to else 'cluster'}.{'shared::cta' if 'space_shared' in origin else 'global'}"
        words = {each.text for argument in call.arguments for each in argument}
        if len(call.arguments) > 6:
            suffix = ".cta_group::2" if any(word.startswith("cta_group") for word in words) else ".multicast::cluster"
    return bulk_copies(f"{family}.{spaces}.mbarrier::complete_tx::bytes{suffix}")[0]


def _operands(call: _Call, function: ir.Function, lowered: ir.Call) -> ir.Operands | None:
    if (
        len(call.arguments) < (4 if call.is_experimental else 6)
        or len(lowered.arguments) != len(call.arguments)
        or any(isinstance(each, ir.Expansion) for each in lowered.arguments)
    ):
        return None
    destination, barrier = lowered.arguments[0 if call.is_experimental else 2], lowered.arguments[-1]
    barrier = ir.AddressOf(barrier.span, barrier) if call.is_experimental else barrier
    return ir.Operands(function, *(ir.Operation(each.span, ir.TO_WINDOW, (each,)) for each in (destination, barrier)))


def _to_space_shared(call: _Call) -> tuple[Edit, ...]:
    tag = next((each for each in call.arguments[0] if each.text in ("space_cluster", "space_cluster_t")), None)
    is_from_global = any(each.text.startswith("space_global") for each in call.arguments[1])
    return (Edit(tag.span, tag.text.replace("cluster", "shared").encode()),) if tag and is_from_global else ()


def _from_experimental(call: _Call) -> tuple[Edit, ...]:
    def before(argument: Sequence[Token], text: bytes) -> Edit:
        return Edit(argument[0].span._replace(end=argument[0].span.start), text)

    def after(argument: Sequence[Token], text: bytes) -> Edit:
        return Edit(argument[-1].span._replace(start=argument[-1].span.end), text)

    rank = re.search(r"_(\d)d_", call.name.text)
    if len(call.arguments) != (3 + int(rank[1]) if rank else 4) or not all(call.arguments):
        return ()
    destination, _, *coordinates, barrier = call.arguments
    edits = [
        Edit(call.span, b"::cuda::ptx::cp_async_bulk_tensor" if rank else b"::cuda::ptx::cp_async_bulk"),
        before(destination, b"::cuda::ptx::space_shared, ::cuda::ptx::space_global, "),
        before(barrier, b"::cuda::device::barrier_native_handle("),
        after(barrier, b")"),
    ]
    for position, each in enumerate(coordinates if rank else ()):
        is_last = position == len(coordinates) - 1
        edits += [before(each, b"{" * (position == 0) + b"static_cast<int>("), after(each, b")" + b"}" * is_last)]
    return tuple(edits)


def _trap(call: _Call) -> tuple[Edit, ...]:
    """Pass each address through a lambda that checks it, so that it is evaluated once."""
    test = b"if (__cluster_query_shared_rank(%b) != __clusterRelativeBlockRank()) __trap();"
    to_pointer = b"[](auto* p) { %b return p; }(" % (test % b"p")
    to_barrier = b"[](auto& b) -> auto& { %b return b; }(" % (test % b"&b") if call.is_experimental else to_pointer
    plain = _from_experimental(call) if call.is_experimental else ()
    edits = {edit.span: edit.text for edit in plain}
    for argument, opening in (
        (call.arguments[0 if call.is_experimental else 2], to_pointer),
        (call.arguments[-1], to_barrier),
    ):
        start, end = (
            argument[0].span._replace(end=argument[0].span.start),
            argument[-1].span._replace(start=argument[-1].span.end),
        )
        edits[start] = edits.get(start, b"") + opening
        edits[end] = b")" + edits.get(end, b"")
    return tuple(Edit(*each) for each in edits.items())
