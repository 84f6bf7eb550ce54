"""Text outside a string that may be joined to it when the program runs."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain

from ptxfix._cuda.lexer import without_escapes
from ptxfix._cuda.tree import Tree
from ptxfix._embedded.constructs import construct_in
from ptxfix._embedded.virtual import VirtualFile
from ptxfix._model import Options, Step
from ptxfix._scripts.hidden_text import encoded_kernels
from ptxfix._source import Source, Span, readable
from ptxfix._workspace import Workspace

_NO_FUNCTION = r"(?!__|(?:asm|volatile|if|for|while|switch|catch|constexpr|sizeof|alignas|return)\b)"
_CALLED = re.compile(rf"\b{_NO_FUNCTION}([A-Za-z_]\w*)\s*\(", re.ASCII)
_FUNCTION = re.compile(rf"{_CALLED.pattern}(?:[^(){{}};]|\([^(){{}};]*\))*+\)[\s\w:&*<>-]*\{{", re.ASCII)
# The word in a name, a keyword or a string of its own. No launch in clusters can do without it.
_CLUSTER = re.compile(
    rb"""[cC]luster(?<!shared::cluster)(?<!shared__cluster)(?:[A-Z_("':]| *=|(?<=[a-z]Cluster|=cluster))"""
    rb"|cluster(?<=[:=] cluster)|CLUSTER|percluster|remote_view|PeerBitMask"
)
_DEFINED = re.compile(r"(?:define|constexpr\s+\w+)\s+(\w+)", re.ASCII)


def callers(virtual: VirtualFile, workspace: Workspace, inside: Sequence[Span]) -> Iterator[Step]:
    """Of any helper in the string. A file with a function of that name calls its own."""
    functions = (each[1] for each in _FUNCTION.finditer(virtual.masked) if not virtual.is_kernel(each.start()))
    for name in sorted({*functions, *_DEFINED.findall(virtual.masked)}):
        word = name.encode()
        called = re.compile(rb"%b(?<![\w$.]%b)(?<!def %b)\s*(?:<[^;()]*>\s*)?\(" % (word, word, word))
        defined = re.compile(rb"(?<!return)(?<!else)(?<=[\w*&])\s+%b[^;{}]*\)[\s\w]*\{" % called.pattern)
        for source in (each for each in workspace.sources if word in each.text):
            if source is virtual.host or not defined.search(source.text):
                for span in (Span(source, *found.span()) for found in called.finditer(without_escapes(source.text))):
                    if not any(each.encloses(span) for each in inside):
                        yield Step(span, f"text outside the string names `{name}`, and may be joined to it")


@lru_cache(maxsize=1)
def any_construct(workspace: Workspace, options: Options) -> Step | None:
    """Any code can change a string, or give its compiler a header or a macro, so each one in the program counts."""
    tree = Tree(workspace, options)
    texts = chain(workspace.sources, workspace.patches, workspace.prose, workspace.data())
    constructs = (construct_of(each, options) for each in texts if not tree.is_library(each))
    return next(chain(filter(None, constructs), encoded_kernels(tree), _forced_headers(tree)), None)


def _forced_headers(tree: Tree) -> Iterator[Step]:
    """Those that cannot be read."""
    names = (each for each in tree.flags.forced if not tree.library.is_known(each))
    missing = (each for each in names if not tree.includes.named(each.rpartition("/")[2]))
    for script in (*(it for each in missing for it in tree.flags.forced[each]), *tree.flags.forcing):
        yield Step(Span(script, 0, 0), "a header that a flag puts in, and that cannot be read")


def construct_of(source: Source, options: Options) -> Step | None:
    found = construct_in(source.text.decode("latin-1"), options.library_files)
    found = found or next((each.span() for each in _CLUSTER.finditer(source.text)), None)
    return found and Step(Span(source, *found), f"`{readable(source.text[slice(*found)])}`")
