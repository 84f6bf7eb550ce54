"""Pieces of C++ that stand in no unit, and that a flag or a program may put into any."""

import re
from collections.abc import Iterator
from itertools import chain

from ptxfix._cuda.tree import Tree
from ptxfix._library.names import Names
from ptxfix._model import Step
from ptxfix._proof.constructs import BARE_OPCODE, construct_in_text, likely_holders, may_hold_constructs
from ptxfix._scripts.texts import Texts
from ptxfix._source import Source, Span
from ptxfix._workspace import FileKind

# A statement, a qualified call, or a mapping's name other than as a word of a sentence.
_IS_CPP = (
    rb"""\basm\b[\s\w]*\(|\w\([^()\n]*\);|::\w+\(|__(?:cluster|block_size|attribute)|(?:::|[.=])(?:%b)|(?:%b)\s*[(<]"""
)
_KERNEL = re.compile(rb"__global__[^;{}]*\{")
_INCLUDE = re.compile(rb"^#include", re.MULTILINE)  # as in a template, and not in a program's string
_TAKES_PTX = re.compile(rb"inline_(?:asm|ptx)")
_VALUE = re.compile(rb"""=(?: ?r?"{3}(?s:.*?)"{3}|'.*'|".*"|\S+)|--[\w-]+ (?:'.*'|".*")""")


def construct_in_a_fragment(tree: Tree, texts: Texts, names: Names) -> Step | None:
    """Those in the strings of C++ come first."""
    is_cpp = re.compile(_IS_CPP % ((tree.library.mapping_functions,) * 2))
    programs, scripts = (tree.own(likely_holders(each, names)) for each in (texts.in_strings, tree.scripts.words))
    prose = (each for each in tree.workspace.prose if may_hold_constructs(each.text, names))
    pieces = chain(
        (Span(each, *piece) for each in programs for piece in texts.strings(each)),
        (Span(each, *piece) for each in (*scripts, *prose) for piece in _pieces(tree, texts, each)),
    )
    fragments = (each for each in pieces if is_cpp.search(each.text) or _is_for_an_asm(each))
    steps = (construct_in_text(each, each.text, names) for each in fragments if not _is_only_kernels(each.text))
    step = next(filter(None, steps), None)
    return step and step._replace(note=f"{step.note}, in text that a build may put in,")


def construct_in_a_kernels_text(texts: Texts, names: Names) -> Step | None:
    for source in texts.holding(b"__global__"):
        text = texts.of(source)
        if b"__global__" in text and (step := construct_in_text(Span(source, 0, len(text)), text, names)):
            return step
    return None


def _is_for_an_asm(piece: Span) -> bool:
    """A bare opcode, unless a kernel language is there to take it."""
    return BARE_OPCODE.search(piece.text) is not None and not _TAKES_PTX.search(piece.source.text)


def _is_only_kernels(text: bytes) -> bool:
    """Then no other code can call it."""
    is_whole = _KERNEL.search(text) is not None and text.count(b"{") == text.count(b"}")
    return is_whole and b"__device__" not in text and b"#define" not in text


def _pieces(tree: Tree, texts: Texts, source: Source) -> Iterator[tuple[int, int]]:
    """The values that prose gives, Python's strings, or all of a file that is no C++ by itself."""
    if not tree.workspace.holds(source):
        yield from (each.span() for each in _VALUE.finditer(source.text))
    elif tree.workspace.kind(source) is FileKind.PYTHON:
        yield from texts.strings(source)
    elif b"__device__" not in source.text and not _INCLUDE.search(source.text):
        yield 0, source.size
    elif not tree.includes.is_cpp(source):  # a library's names are too many to tell a whole template by
        whole = Span(source, 0, source.size)
        if construct_in_text(whole, source.text, tree.library.constructs(())):
            yield 0, source.size
