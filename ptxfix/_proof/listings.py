"""Kernels that are not read as code: in prose, in comments, in notebooks, in backups and data, and in Fortran."""

import os
import re
from collections.abc import Iterator
from functools import cache, cached_property

from ptxfix._cuda.lexer import without_escapes
from ptxfix._cuda.tree import Tree
from ptxfix._library.names import Names
from ptxfix._proof.constructs import construct_in_text
from ptxfix._scripts.texts import AS_A_VALUE
from ptxfix._source import Source, Span
from ptxfix._workspace import FORTRAN_SUFFIXES, FileKind

_EXAMPLE = re.compile(rb"[@\\]code\b.*?[@\\]endcode|```.*?```|code-block::.*?\*/", re.DOTALL)
_SIGNS_OF_CODE = (b"__global__", b"#include", b"\nimport ", b"\nfrom ")
_NOTEBOOK = re.compile(rb"^# ?(?:%%|jupyter:)", re.MULTILINE)


class Listings:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._examples = cache(_examples)

    def calling(self, name: bytes, constructs: Names) -> Iterator[Source]:
        """Those with a construct. A script or a reader may make a unit of any. Fortran's names have no case."""
        tree, lowered = self._tree, name.lower()
        call = re.compile(rb"""\b%b(?:\s*[(<]|\\?["']|%b)""" % (re.escape(name), AS_A_VALUE), re.IGNORECASE)
        holders = (each for each in self._whole_files if lowered in each.text.lower())
        for source in (each for each in holders if call.search(without_escapes(each.text))):
            text = source.text.lower() if source.name.lower().endswith(FORTRAN_SUFFIXES) else source.text
            headers = tree.own(tree.includes.below(frozenset([source])))
            others = (*headers, *(self._built if source in self._built else ()))
            if any(_has_a_construct(source, each, constructs) for each in (text, *(it.text for it in others))):
                yield source
        for source in tree.words.holding(name):
            if any(call.search(each) and _has_a_construct(source, each, constructs) for each in self._examples(source)):
                yield source

    @cached_property
    def _built(self) -> list[Source]:
        """The pages that a script names beside a compiler, and so may join."""
        scripts = [each.text for each in self._tree.scripts.spelling(b"nvcc")]
        pages = (
            each for each in self._tree.workspace.prose if b"__device__" in each.text or b"__global__" in each.text
        )
        spellings = ((each, os.fsencode(it)) for each in pages for it in (each.path.name, f"*{each.path.suffix}"))
        return [page for page, spelled in spellings if any(spelled in each for each in scripts)]

    @cached_property
    def _whole_files(self) -> list[Source]:
        tree, workspace = self._tree, self._tree.workspace
        pages = (each for each in workspace.prose if any(sign in each.text for sign in _SIGNS_OF_CODE))
        modules = (each for each in tree.scripts.spelling(b"__global__") if workspace.kind(each) is FileKind.PYTHON)
        fortran = (each for each in workspace.sources if each.name.lower().endswith(FORTRAN_SUFFIXES))
        notebooks = (each for each in workspace.sources if each.name.endswith(".ipynb"))
        marked = (each for each in modules if _NOTEBOOK.search(each.text))
        return [*pages, *notebooks, *marked, *fortran, *workspace.data_with_kernels]


def _examples(source: Source) -> list[bytes]:
    """The code in its comments."""
    text = source.text
    return _EXAMPLE.findall(text) if any(each in text for each in (b"endcode", b"```", b"code-block")) else []


def _has_a_construct(source: Source, text: bytes, constructs: Names) -> bool:
    return b"cluster_dims" in text or construct_in_text(Span(source, 0, len(text)), text, constructs) is not None
