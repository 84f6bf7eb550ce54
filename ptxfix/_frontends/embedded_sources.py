"""The CUDA in one file's strings, for a compiler."""

from collections.abc import Iterator

from ptxfix._frontends.embedded import hosts
from ptxfix._frontends.embedded.text import HOLE
from ptxfix._frontends.python import files
from ptxfix._source import Source, Span
from ptxfix._workspace import FileKind, Workspace


def embedded_sources(source: Source) -> Iterator[tuple[Span, str]]:
    """Each literal that is part of a string with a copy in it, and that whole string. One with a hole is left out."""
    workspace = Workspace.of([source])
    kind = workspace.kind(source)
    for text in files.cuda_texts(source) if kind is FileKind.PYTHON else hosts.cuda_texts(source, kind):
        if HOLE not in text.string:
            spans = sorted((literal.span for literal in text.literals), key=lambda span: span.start)
            yield from ((span, text.string) for span in spans)
