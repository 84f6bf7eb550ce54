"""Text outside a string that may be joined to it when the program runs."""

import re
from collections.abc import Iterator, Sequence

from ptxfix._cuda.lexer import words_of
from ptxfix._embedded.virtual import VirtualFile
from ptxfix._library import Library
from ptxfix._model import Step
from ptxfix._source import Source, Span
from ptxfix._workspace import Workspace

_NO_FUNCTION = r"(?!__|(?:asm|volatile|if|for|while|switch|catch|constexpr|sizeof|alignas|return)\b)"
_CALLED = re.compile(rf"\b{_NO_FUNCTION}([A-Za-z_]\w*)\s*\(", re.ASCII)
_FUNCTION = re.compile(rf"{_CALLED.pattern}(?:[^(){{}};]|\([^(){{}};]*\))*+\)[\s\w:&*<>-]*\{{", re.ASCII)
_MACRO = re.compile(r"\b[A-Z][A-Z\d_]{2,}\b", re.ASCII)
_DEFINED = re.compile(r"(?:define|constexpr\s+\w+)\s+(\w+)", re.ASCII)
_TESTED = re.compile(r"(?:ifndef|defined)\W+(\w+)", re.ASCII)


def callers(virtual: VirtualFile, workspace: Workspace, inside: Sequence[Span]) -> Iterator[Step]:
    """Of any helper in the string. A file with a function of that name calls its own."""
    functions = (each[1] for each in _FUNCTION.finditer(virtual.masked) if not virtual.is_kernel(each.start()))
    for name in sorted({*functions, *_DEFINED.findall(virtual.masked)}):
        word = name.encode()
        called = re.compile(rb"%b(?<![\w$.]%b)(?<!def %b)\s*(?:<[^;()]*>\s*)?\(" % (word, word, word))
        defined = re.compile(rb"(?<!return)(?<!else)(?<=[\w*&])\s+%b[^;{}]*\)[\s\w]*\{" % called.pattern)
        for source in workspace.sources:
            if word in source.text and (source is virtual.host or not defined.search(source.text)):
                for span in (Span(source, *found.span()) for found in called.finditer(source.text)):
                    if not any(each.encloses(span) for each in inside):
                        yield Step(span, f"text outside the string names `{name}`, and may be joined to it")


def definers(virtual: VirtualFile, workspace: Workspace, library: Library) -> Iterator[Source]:
    """The files that the string or its host names, and those that may define what the string leaves undefined."""
    masked, named = virtual.masked, words_of(virtual.host.text + virtual.text.string.encode(errors="replace"))
    macros = set(_MACRO.findall(masked)).difference(_DEFINED.findall(masked)).union(_TESTED.findall(masked))
    called = set(_CALLED.findall(masked)).difference(_FUNCTION.findall(masked), macros)
    ways = ((r"""-D|define\s+|["']""", macros), (r"-D|define\s+|\b(?:void|auto|bool)\s+", called))
    patterns = [re.compile(f"(?:{way})(?:{'|'.join(sorted(names))})\\b".encode()) for way, names in ways if names]
    if macros:  # a macro's name and its value may stand far apart
        patterns.append(re.compile(rb"%b|asm\b[^;]*mapa\." % library.mapping_functions))
    for source in (each for each in workspace.sources if each is not virtual.host):
        if words_of(source.path.stem.encode(errors="replace")) <= named or any(
            each.search(source.text) for each in patterns
        ):
            yield source
