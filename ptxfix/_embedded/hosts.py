"""Which strings of a C++ file, and which other files, hold a copy that no compiler sees as it stands."""

import re
from collections.abc import Iterator
from functools import lru_cache

from ptxfix._closure import closure
from ptxfix._cuda import lexer
from ptxfix._cuda.tree import Tree
from ptxfix._embedded import cuda_code
from ptxfix._embedded.cpp_strings import string_literals
from ptxfix._embedded.handling import work_on_text
from ptxfix._embedded.opcodes import has_operands, text_findings
from ptxfix._embedded.text import Literal, Run, Text
from ptxfix._embedded.virtual import is_cuda
from ptxfix._finding import Finding
from ptxfix._model import Skipped, Step
from ptxfix._source import Source, Span
from ptxfix._workspace import TEMPLATE_SUFFIXES, FileKind, Workspace, is_a_template_of_cpp

_COPY = re.compile(
    rb"async(?:(?<=memcpy_async)|[._]bulk(?!(?:\.tensor|\.\dd)*\.(?:commit_group|wait_group|prefetch|global\.shared)))"
)
_OPCODE_END = re.compile(rb"::cluster\.global")
_STRINGS = re.compile(rb'(?:\w*"\x01*+"(?:\s|\\\n)*+)+')  # in the lexer's mask
_OPEN_ASM = re.compile(rb'asm\w*(?:\s+\w+)*\s*\((?:\s|\\\r?\n|//[^\n]*|"(?:\\.|[^"\\\n])*+")*+"(?:\\.|[^"\\\n])*+')
_ASM = re.compile(rb"\b(?:__)?asm(?:__)?\b")
_MACRO = re.compile(rb"define[ \t]+(\w+)((?:[^\\\n]++|\\\r?\n?)*+)")
_CALLEE = re.compile(rb"(\w+)\s*\(")
_MESSAGE = re.compile(rb"(?i)\b(?:(?:printf|puts|\w*assert\w*|_?pragma)\s*\(|throw\b)")
_WHOLE_OPCODE = re.compile(r"\s*cp\.\S*complete_tx\S* *")
_JSON_STRING = r'"(?:[^"\\]++|\\.)*+"'
_NOTEBOOK_PROSE = re.compile(
    rf'"cell_type":\s*"markdown"(?:(?!\}},\s*\{{)[^\[])*?"source":\s*\[?(?:\s*{_JSON_STRING},?)*+'
)
_AS_TEXT = "the copy is written in text that becomes code only at run time"
_LOOK_BACK = 4096


def findings_in(source: Source, tree: Tree) -> Iterator[Finding | Skipped]:
    workspace, is_cpp = tree.workspace, tree.includes.is_cpp(source)
    programs = []
    for text, before in _texts(source, is_cpp):
        if _is_program(text, source, is_cpp):
            programs.append(cuda_code.CudaString(text, doubt=_doubt(text, before, workspace)))
        elif (copies := list(text_findings(text, _AS_TEXT))) and (
            not is_cpp or _is_generated_code(text, before, workspace)
        ):
            yield from copies
    yield from cuda_code.findings(source, programs, workspace, tree.options)


def _doubt(text: Text, before: bytes, workspace: Workspace) -> Step | None:
    if _is_in_a_directive(before):
        return Step(next(iter(text.literals)).span, "the string is in a macro, where an edit's lines cannot stand")
    return work_on_text(workspace)


def _is_in_a_directive(before: bytes) -> bool:
    return lexer.SPLICES.sub(b" ", before).rpartition(b"\n")[2].lstrip().startswith(b"#")


def cuda_texts(source: Source, kind: FileKind) -> list[Text]:
    is_cpp = kind is FileKind.CUDA
    return [text for text, _ in _texts(source, is_cpp) if _is_program(text, source, is_cpp)]


def _texts(source: Source, is_cpp: bool) -> Iterator[tuple[Text, bytes]]:
    """Those that name a copy, each with the masked code before it."""
    if not is_cpp:
        value = _NOTEBOOK_PROSE.sub(lambda cell: " " * len(cell[0]), source.text.decode("latin-1"))
        yield Text.of(Literal.of_runs(Span(source, 0, len(value)), [Run(value, 0, len(value))])), b""
        return
    code = source.text
    offsets = [found.start() for pattern in (_COPY, _OPCODE_END) for found in pattern.finditer(code)]
    if all(_is_plainly_code(code, offset) for offset in offsets) and not (offsets and lexer.RAW_STRING.search(code)):
        return
    masked = lexer.mask(code)
    offsets = [at for at in offsets if masked[at] == 1]
    for run in _STRINGS.finditer(masked) if offsets else ():
        if any(run.start() <= offset < run.end() for offset in offsets):
            for literal in string_literals(lexer.tokenize(source, masked, *run.span())):
                yield Text.of(literal), masked[max(run.start() - _LOOK_BACK, 0) : run.start()]


def _is_plainly_code(text: bytes, at: int) -> bool:
    """A quick look that spares most files the lexer: the copy is an `asm`'s own text, or outside any quotes."""
    line_start = text.rfind(b"\n", 0, at) + 1
    if b'"' not in text[line_start:at] and not text.endswith((b"\\\n", b"\\\r\n"), 0, line_start):
        return True
    return _OPEN_ASM.fullmatch(text, max(text.rfind(b"asm", max(at - _LOOK_BACK, 0), at), 0), at) is not None


def _is_program(text: Text, source: Source, is_cpp: bool) -> bool:
    is_a_template = source.name.endswith(TEMPLATE_SUFFIXES) and "." not in source.path.stem  # not `k.yaml.j2`
    return is_cuda(text) and (is_cpp or is_a_template or is_a_template_of_cpp(source.name))


def _is_generated_code(text: Text, before: bytes, workspace: Workspace) -> bool:
    """Not a message, and not the text of an `asm` or a macro, which the CUDA front end reads."""
    if _is_in_a_directive(before):
        return False
    before = lexer.SPLICES.sub(b" ", before)
    statement = re.split(rb"[;{}]|(?m:^[ \t]*#[ \t]*(?:include|define|pragma|error).*)", before)[-1]
    is_an_instruction = has_operands(text.string) or _WHOLE_OPCODE.fullmatch(text.string)
    if _ASM.search(statement) or (_MESSAGE.search(statement) and not is_an_instruction):
        return False
    callees = _CALLEE.findall(statement)
    return not callees or _asm_macros(workspace).isdisjoint(callees)


@lru_cache(maxsize=1)
def _asm_macros(workspace: Workspace) -> set[bytes]:
    """The macros that make an `asm` of their arguments, and those that use one."""
    texts = (each.text for each in workspace.sources if workspace.kind(each) is FileKind.CUDA)
    macros = [(name, body) for text in texts if b"asm" in text for name, body in _MACRO.findall(text)]
    makers = (name for name, body in macros if _ASM.search(body))
    return closure(makers, lambda maker: {name for name, body in macros if maker in body})
