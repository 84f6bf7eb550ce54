"""Pieces of C++ that stand in no unit, and that a flag or a program may put into any."""

import re
from collections.abc import Iterator

from ptxfix._cuda.lexer import words_of
from ptxfix._cuda.tree import Tree
from ptxfix._model import Step
from ptxfix._proof.constructs import construct_in_text, may_hold_constructs
from ptxfix._proof.writers import Writers, strings_in
from ptxfix._source import Source, Span
from ptxfix._workspace import FileKind

# Bytes are found faster than patterns.
_SIGNS = (b"asm", b");", b"__cluster", b"_rank")
_OF_CLUSTERS = (b"luster", b"LUSTER", b"MULTICAST", b"mapa", b"_rank")
_IS_CPP = re.compile(rb"\basm\b[\s\w]*\(|\w\([^()\n]*\);|__cluster|map_shared_rank|::set_block_rank")
_KERNEL = re.compile(rb"__global__[^;{}]*\{")
_VALUE = re.compile(rb"""=(?:'.*'|".*"|\S+)""")


def construct_in_a_fragment(tree: Tree, writers: Writers, names: re.Pattern[bytes]) -> Step | None:
    """Those in the strings of C++ come first."""
    cpp = (each for each in tree.own(frozenset(tree.includes.sources)) if any(it in each.text for it in _OF_CLUSTERS))
    programs = (each for each in cpp if _may_hold_one(strings_in(each), names))
    texts = (each for each in (*tree.scripts.all, *tree.workspace.instructions) if _may_hold_one(each.text, names))
    pieces = [Span(each, *piece) for each in programs for piece in writers.strings(each)]
    pieces += (Span(each, *piece) for each in texts for piece in _pieces(tree, writers, each))
    fragments = (each for each in pieces if _IS_CPP.search(each.text) and not _KERNEL.search(each.text))
    step = next(filter(None, (construct_in_text(each, each.text, names) for each in fragments)), None)
    return step and step._replace(note=f"{step.note}, in text that a build may put in,")


def _may_hold_one(text: bytes, names: re.Pattern[bytes]) -> bool:
    is_likely = all(any(sign in text for sign in signs) for signs in (_OF_CLUSTERS, _SIGNS))
    return is_likely and may_hold_constructs(words_of(text), text, names)


def _pieces(tree: Tree, writers: Writers, source: Source) -> Iterator[tuple[int, int]]:
    """The values that prose gives, Python's strings, or all of a file with no include and no function."""
    if not tree.workspace.holds(source):
        yield from (each.span() for each in _VALUE.finditer(source.text))
    elif tree.workspace.kind(source) is FileKind.PYTHON:
        yield from writers.strings(source)
    elif b"#include" not in source.text and b"__device__" not in source.text:
        yield 0, source.size
