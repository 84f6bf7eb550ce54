"""From one Python file to its findings."""

import ast
import gc
import re
from collections.abc import Iterator
from functools import partial

from ptxfix._embedded import cuda_code, hosts
from ptxfix._embedded.cuda_code import Argument, CudaString, HostCall
from ptxfix._embedded.opcodes import has_operands, names_a_library_call, text_findings, written_copies
from ptxfix._embedded.text import HOLE, Literal, Text
from ptxfix._embedded.virtual import is_cuda
from ptxfix._finding import Finding
from ptxfix._model import Options, Skipped, Step
from ptxfix._ptx.bulk import CLUSTER
from ptxfix._python import signs
from ptxfix._python.copies import CopyStudy
from ptxfix._python.module import TopStatement, UnreadableError, literal_of, span_of
from ptxfix._python.program import Program, Repository
from ptxfix._python.sites import OpcodeSites, Seed
from ptxfix._python.syntax import argument, is_docstring, is_prose, is_spread, scope_of, word_of
from ptxfix._python.trace import AddressTrace, Origin
from ptxfix._python.uses import Fate, Use, uses_of
from ptxfix._source import Source, Span
from ptxfix._workspace import FileKind, Workspace

_SIGN = re.compile("bulk|memcpy_async")
_TAIL = re.compile(rf"(?:.*{HOLE})?\.global\.mbarrier::complete_tx|[\w.]{{0,8}}?\.?shared::cluster\.global\b")
_UNFINISHED = re.compile(rf"(?:(?:^|{HOLE})\.?|\basync\.)bulk(?:\.tensor|\.\dd|\.tile|\.shared\S*)*\.?$")
_NO_LOAD = re.compile(rb"(?:\.tensor|\.\w+d)*\.(?:commit_group|wait_group|prefetch|global_?\.shared)")
_DROPS_A_MODIFIER = re.compile(rb"""\.(?:replace|removesuffix|r?partition|r?split)\(\s*["'][^"']*(?:multicast|cta)""")
_READS_DOCS = re.compile(rb"""__doc__(?<!description=__doc__)(?!\s*=[^=])|getdoc\b|get_docstring\b""")
_CHANGED = "the string is changed in a way that ptxfix cannot follow"
_ARGUMENTS = {
    Origin.PEER: Argument.PEER,
    Origin.MAYBE_PEER: Argument.UNKNOWN,
    Origin.FOREIGN: Argument.FOREIGN,
    Origin.CONSTANT: Argument.FOREIGN,
}


def findings_in(workspace: Workspace, options: Options, sources: list[Source]) -> Iterator[Finding | Skipped]:
    repository = Repository(workspace)
    for source in sources:
        try:
            yield from list(_File(source, repository, options).findings())  # before any study uses up the limit
        except RecursionError:
            yield Skipped(source.name, "is nested too deeply")
        except UnreadableError as error:
            yield Skipped(source.name, str(error).removeprefix(f"{source.name} "))
        gc.collect(0)  # a program is full of cycles, and the command seldom collects


def embedded_sources(source: Source) -> Iterator[tuple[Span, str]]:
    """For a compiler: each literal that is part of a string with a copy in it, and that whole string."""
    workspace = Workspace.of([source])
    if workspace.kind(source) is not FileKind.PYTHON:
        texts = hosts.cuda_texts(source, workspace.kind(source))
    else:
        try:
            texts = _File(source, Repository(workspace), Options(())).cuda_texts()
        except UnreadableError:
            return
    for text in texts:
        spans = sorted((literal.span for literal in text.literals), key=lambda span: span.start)
        yield from ((span, text.string) for span in spans if HOLE not in text.string)


class _File:
    def __init__(self, source: Source, repository: Repository, options: Options) -> None:
        program = Program(repository, source)
        self._unseen_changes = repository.unseen_changes
        self._imports = repository.imports
        self._source = source
        self._options = options
        self._study = CopyStudy(program, options.library_files)
        self._strings = self._study.strings
        self._sites = OpcodeSites(self._strings, self._study, every_cta_copy=options.every_cta_copy)
        self._written = list(_written(program.module(source).at(signs.offsets(source.text))))

    def findings(self) -> Iterator[Finding | Skipped]:
        codes, read, seeds = dict[object, CudaString](), set[Literal](), list(filter(_is_seed, self._written))
        for seed in seeds:
            uses, literal = self._uses(seed), literal_of(seed)
            for use in uses:
                codes |= {(text, use.call, use.fate): self._code(use, text) for text in use.texts if is_cuda(text)}
                read.update(each for text in use.texts if not _is_unfinished(text) for each in text.literals)
            opcodes = [use._replace(texts=tuple(text for text in use.texts if not is_cuda(text))) for use in uses]
            try:
                yield from list(self._sites.findings(seed, opcodes))
            except UnreadableError as error:
                yield from text_findings(Text.of(literal), str(error))
            if names_a_library_call(literal.value) and any(use.texts for use in opcodes):
                yield from text_findings(Text.of(literal), "the call is in text that becomes code only at run time")
        for docstring in filter(self._may_be_compiled, filter(is_docstring, self._written)):
            yield from text_findings(Text.of(literal_of(docstring)), "it is in a docstring that may be used as code")
        parts = map(literal_of, (*seeds, *filter(_is_tail, self._written)))
        if part := next(
            (it for it in parts if it not in read and (it.value != "bulk" or it.span.text == b"bulk")), None
        ):
            yield Skipped(self._source.name, f"line {part.span.line} has a part of an opcode, but not the rest")
        yield from cuda_code.findings(self._source, list(codes.values()), self._imports.workspace, self._options)

    def cuda_texts(self) -> list[Text]:
        uses = (use for seed in filter(_is_seed, self._written) for use in self._uses(seed))
        return list(filter(is_cuda, dict.fromkeys(text for use in uses for text in use.texts)))

    def _may_be_compiled(self, docstring: Seed) -> bool:
        """Whether it is a program, or its file or one that imports its owner reads docstrings."""
        text, owner = Text.of(literal_of(docstring)), scope_of(docstring)
        if not any(text_findings(text, "")):
            return False
        is_taken = bool(vars(owner).get("decorator_list")) and is_cuda(text)
        if (
            is_taken
            or re.search(r"__global__|__device__|\.entry\s", text.string)
            or _READS_DOCS.search(self._source.text)
        ):
            return True
        files = (each for each, _ in self._imports.spellings(self._source, word_of(owner)))
        return any(word_of(owner).encode() in each.text and _READS_DOCS.search(each.text) for each in files)

    def _uses(self, seed: Seed) -> list[Use]:
        text = Text.of(literal_of(seed))
        copies = written_copies(text.string)
        is_settled = copies and not is_cuda(text) and not any(each.is_unicast_load for each in copies)
        if is_settled and not _DROPS_A_MODIFIER.search(self._source.text):
            return [Use(Fate.UNREAD, seed, (text,))]
        try:
            is_fixed = copies and CLUSTER not in text.string and not is_cuda(text)
            if not is_fixed:
                self._unseen_changes.refuse_edits(self._source)
            return uses_of(self._study.near_peers if is_fixed else self._strings, seed, literal_of(seed)) or [
                Use(Fate.UNREAD, seed, (text,))
            ]
        except UnreadableError as error:
            if str(error).startswith(f"{self._source.name} "):
                raise  # the file itself does not parse
            return [Use(Fate.LOST, seed, (text,), why=str(error))]

    def _code(self, use: Use, text: Text) -> CudaString:
        span, call = span_of(use.call or use.node), use.call
        if use.fate is Fate.LOST:
            return CudaString(text, doubt=Step(span, use.why or _CHANGED))
        if use.fate is Fate.COMPARED:
            return CudaString(text, doubt=Step(span, "the string is searched, and an edit may change the answer"))
        if use.fate is not Fate.CALLED or call is None:
            return CudaString(text)
        if (name := self._strings.exact(argument(call, 0))) is None or is_spread(call):
            return CudaString(text, doubt=Step(span, "this call into the string cannot be followed"))
        origins = (AddressTrace(self._strings).of(each).origin for each in call.args[1:] if each is not use.node)
        passed = tuple(_ARGUMENTS.get(origin, Argument.OWN) for origin in origins)
        return CudaString(text, HostCall(span, name, passed, partial(self._study.kernels.reaching, [call])))


def _written(definitions: list[TopStatement]) -> Iterator[Seed]:
    """The strings and attributes that may hold a part of a copy."""
    for definition in definitions:
        yield from definition.strings
        attributes = (each for word in ("bulk", "global_") for each in definition.words.get(word, ()))
        yield from (each for each in attributes if isinstance(each, ast.Attribute))


def _is_unfinished(text: Text) -> bool:
    return _UNFINISHED.search(text.string) is not None and not written_copies(text.string)


def _is_tail(node: Seed) -> bool:
    """Whether it ends the opcode of a load, and so shows one whose start was not found."""
    if isinstance(node, ast.Attribute):
        return word_of(node.value) == "shared__cluster"
    return _TAIL.match(literal_of(node).value) is not None and not is_prose(node)


def _is_seed(node: Seed) -> bool:
    """Whether it may be, or become, a copy's opcode or CUDA with a copy in it."""
    literal = literal_of(node)
    if isinstance(node, ast.Attribute):
        return node.attr == "bulk" and not _NO_LOAD.match(literal.span.source.text, literal.span.end)
    value = literal.value
    if not _SIGN.search(value) or is_docstring(node):
        return False
    if is_cuda(Text.of(literal)) or has_operands(value):  # even `print` writes code, in a generator
        return True
    return bool(written_copies(value) or _UNFINISHED.search(value) or names_a_library_call(value)) and not is_prose(
        node
    )
