"""Judge CUDA in a string as a file of its own, and add what only its host knows."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from enum import StrEnum
from functools import partial
from typing import NamedTuple

from ptxfix._cuda.lexer import words_of
from ptxfix._cuda.tree import Tree
from ptxfix._embedded import holes, outside
from ptxfix._embedded.constructs import HEADER, construct_in
from ptxfix._embedded.handling import may_break_directives
from ptxfix._embedded.opcodes import text_findings, without_holes
from ptxfix._embedded.text import Text
from ptxfix._embedded.virtual import VirtualFile
from ptxfix._finding import Finding, Objection, Reading, Weight
from ptxfix._library import library_of
from ptxfix._model import Chain, Kernel, Language, Options, Skipped, Step
from ptxfix._proof import cuda
from ptxfix._source import Source, Span
from ptxfix._workspace import Workspace

_HOLE = "a hole in the template is filled only at run time"
_FRAGMENT = "the code around the copy is a fragment"
_ADVICE = "if it is never given a peer's address, say so with `ptxfix: assume-local REASON` in a comment"
_DEFINE = re.compile(rb"""-D(?:["'],\s*f?["'])?\s*(\w+)(?:=([\w.+-]+)(?=["'\s])|(=|\())?""")
_COMPUTED_DEFINE = re.compile(rb"""-D(?:[{%$]|["'](?!,\s*["']\w))""")
_QUOTES_OR_PASTES = re.compile(rb"define\s+\w+\((?:[^\n#]|\\\n)*#")
_DEFINED = re.compile(rb"define\s+(\w+)")
_CALLER = "ptxfix_caller"


class Argument(StrEnum):
    """C++ that stands for what the host language passes."""

    OWN = "ptxfix_own"
    PEER = "__cluster_map_shared_rank(ptxfix_own, 1)"
    FOREIGN = "ptxfix_argument"
    UNKNOWN = holes.VALUE


class HostCall(NamedTuple):
    """A call from a kernel in the host language to a function of the string."""

    span: Span
    name: str
    arguments: tuple[Argument, ...]
    study: Callable[[], Reading]  # of the kernels that make the call


class CudaString(NamedTuple):
    text: Text
    call: HostCall | None = None
    doubt: Step | None = None  # where the host may change the string, or join more to it


class _Variant(NamedTuple):
    finding: Finding
    code: CudaString
    virtual: VirtualFile


def findings(
    host: Source, strings: Sequence[CudaString], workspace: Workspace, options: Options
) -> Iterator[Finding | Skipped]:
    """A literal may be part of several strings. Its copies must be local in all of them."""
    by_place: dict[Span, list[_Variant]] = {}
    judged: set[Span] = set()
    unread: dict[Span, Finding] = {}
    is_read_as_cuda = bool(strings) and not may_break_directives(host, workspace)
    for code in strings:
        virtual = VirtualFile(code.text, host, _caller(code.call) if code.call else "")
        makefile = Source(host.path.with_name("Makefile"), "Makefile", _defines(host, virtual.source))
        for found in cuda.find(Tree(Workspace.of([virtual.source, makefile]), options)) if is_read_as_cuda else ():
            if isinstance(found, Skipped):
                yield Skipped(host.name, f"in a string: {found.reason}")
            elif found.span.source is virtual.source:
                place = virtual.in_host(_from_its_opcode(found.span))
                by_place.setdefault(place, []).append(_Variant(found, code, virtual))
                judged |= {place, virtual.in_host(found.span)}
        unread |= {each.span: each for each in text_findings(virtual.text, _FRAGMENT, in_cuda=True)}
    inside = [literal.span for code in strings for literal in code.text.literals]
    inside += [code.call.span for code in strings if code.call]
    study = partial(_reading, workspace=workspace, options=options, inside=inside)
    yield from (_merged(variants, study) for place, variants in by_place.items() if place.source is host)
    for span, finding in unread.items():
        if span.source is host and not any(span.start <= each.end and each.start <= span.end for each in judged):
            yield finding


def _from_its_opcode(statement: Span) -> Span:
    """Another literal may stand in for what comes before or after, and the opcode is what an edit changes."""
    start = statement.start + max(statement.text.find(b"bulk"), 0)
    return statement._replace(start=start, end=start + 1)


def _caller(call: HostCall) -> str:
    shared, arguments = f"__shared__ char {Argument.OWN}[16];", ", ".join(call.arguments)
    return f"\n__global__ void {_CALLER}(char* {Argument.FOREIGN}) {{ {shared} {call.name}({arguments}); }}\n"


def _defines(host: Source, code: Source) -> bytes:
    """The host's `-D` options, as a build file would give them."""
    options = []
    for name, value, is_computed in _DEFINE.findall(host.text):
        default = holes.NAME.encode() if is_computed else b"1"
        options.append(b"-D%b=%b" % (name, value or default))
    if _COMPUTED_DEFINE.search(host.text) and _QUOTES_OR_PASTES.search(code.text):  # then a value may make a construct
        names = words_of(code.text) - words_of(b" ".join(_DEFINED.findall(code.text)))
        options += [b"-D%b=%b" % (name, holes.NAME.encode()) for name in sorted(names) if name.isupper()]
    return b" ".join(options)


def _merged(variants: list[_Variant], study: Callable[[list[_Variant]], Reading]) -> Finding:
    finding, _, virtual = min(variants, key=lambda each: (not each.finding.is_live, len(each.finding.copy.modifiers)))
    live = [each for each in variants if each.finding.is_live] or variants
    finding = replace(finding, language=Language.EMBEDDED_CUDA, study=partial(study, live))
    if any(map(_has_ptx_hole, variants)):
        finding = replace(finding, copy=without_holes(finding.copy), spelling=None, advice=_HOLE)
    elif len({_form(each.finding) for each in variants}) > 1:
        finding = replace(finding, spelling=None, advice="the statement also becomes other forms of the copy")
    elif finding.spelling and any(each.virtual.holes for each in variants):
        finding = replace(finding, spelling=replace(finding.spelling, trap=()))  # its braces could read as fields
    return replace(finding, calls=(), relocate=partial(virtual.relocated, finding.spelling))


def _has_ptx_hole(variant: _Variant) -> bool:
    finding = variant.finding
    return variant.virtual.has_ptx_hole((finding.spelling and finding.spelling.unit) or finding.span)


def _form(finding: Finding) -> tuple[str, ...]:
    kinds = (name for name in finding.copy.modifiers if not re.fullmatch(r"\dd|L2::cache_hint", name))
    return finding.copy.destination_space, finding.copy.source_space, *sorted(kinds)


def _reading(variants: list[_Variant], workspace: Workspace, options: Options, inside: list[Span]) -> Reading:
    readings = [_in_host(each, workspace, options) for each in variants]
    objections = [each.objection for each in readings if each.objection]
    if not objections:
        doubts = (doubt for pair in zip(variants, readings, strict=True) for doubt in _doubts(*pair, workspace, inside))
        if doubt := next(doubts, None):
            objections = [Objection(Weight.DOUBT, doubt.note, (Chain("string", (doubt,)),), _ADVICE)]
    return Reading(
        tuple(dict.fromkeys(kernel for each in readings for kernel in each.kernels)),
        max(objections, key=lambda each: each.weight, default=None),
        readings[0].chains,
        tuple(dict.fromkeys(fact for each in readings for fact in each.facts)),
    )


def _doubts(variant: _Variant, reading: Reading, workspace: Workspace, inside: list[Span]) -> Iterator[Step]:
    finding, code, virtual = variant
    place = virtual.in_host(finding.span)
    if _has_ptx_hole(variant):
        yield Step(place, _HOLE)
    yield from (Step(virtual.near(hole.at), _HOLE) for hole in virtual.holes if hole.is_code)
    yield from filter(None, [code.doubt])
    if not reading.kernels:
        yield Step(place, f"{_FRAGMENT}, and no kernel in it reaches the copy")
    for unread in workspace.skipped:
        yield Step(place, f"{unread.path} was not read, and may be joined to the string")
    yield from outside.callers(virtual, workspace, inside)


def _in_host(variant: _Variant, workspace: Workspace, options: Options) -> Reading:
    """Only a run compiles a string, so its kernels have no units."""
    finding, virtual, call = variant.finding, variant.virtual, variant.code.call

    def moved(span: Span) -> Span:
        is_caller = span.source is virtual.source and virtual.index(span.start) > len(virtual.text.string)
        return call.span if call and is_caller else virtual.in_host(span)

    def moved_chain(chain: Chain) -> Chain:
        written = [step for step in chain.steps if "ptxfix_" not in step.note]  # and not in a stand-in
        return Chain(chain.operand, tuple(Step(moved(span), note) for span, note in written or chain.steps))

    def moved_line(found: re.Match[str]) -> str:
        start = virtual.source.line_starts[min(int(found[1]), len(virtual.source.line_starts)) - 1]
        return f"{virtual.host.name}:{moved(Span(virtual.source, start, start + 1)).line}"

    reading = finding.study() if finding.study else None
    if not isinstance(reading, Reading):
        return Reading((), Objection(Weight.DOUBT, _FRAGMENT))
    kernels, objection = list[Kernel](), reading.objection
    anywhere = None if objection else _chosen_construct(variant, workspace, options)  # it searches the whole tree
    for kernel in reading.kernels:
        construct = Step(moved(kernel.construct.span), kernel.construct.note) if kernel.construct else anywhere
        if construct and holes.NAME in construct.note and virtual.holes:
            construct = anywhere or Step(virtual.near(virtual.holes[0].at), "what fills the hole")
        if call and kernel.name == _CALLER:
            outer = call.study()
            kernels += [replace(each, construct=each.construct or construct) for each in outer.kernels]
            objection = objection or outer.objection
        elif virtual.is_kernel(virtual.index(kernel.span.start)):
            kernels.append(Kernel(kernel.name, moved(kernel.span), construct))
        else:  # it stands for kernels that are not in the string
            objection = objection or Objection(Weight.DOUBT, _FRAGMENT, advice=_ADVICE)
    if objection and objection is reading.objection:
        reason = re.sub(rf"{re.escape(virtual.host.name)}:(\d+)", moved_line, objection.reason)
        reason = _HOLE if holes.NAME in reason and virtual.holes else reason
        objection = replace(objection, reason=reason, chains=tuple(map(moved_chain, objection.chains)))
    return Reading(tuple(kernels), objection, tuple(map(moved_chain, reading.chains)), reading.facts)


def _chosen_construct(variant: _Variant, workspace: Workspace, options: Options) -> Step | None:
    """Through a template's arguments, a macro or a call, the host can bring any text that it holds into a kernel."""
    virtual = variant.virtual
    if found := construct_in(virtual.text.string, options.library_files):
        return Step(virtual.text.span(*found) or virtual.near(found[0]), f"`{virtual.text.string[slice(*found)]}`")
    headers = tuple(f"/{each}" for each in HEADER.findall(virtual.text.string) if library_of().has_device_code(each))
    if headers and (fork := next((each for each in workspace.sources if f"/{each.name}".endswith(headers)), None)):
        return Step(Span(fork, 0, 0), "a library that the tree may have changed")
    return outside.construct_of(virtual.host, options) or outside.any_construct(workspace, options)
