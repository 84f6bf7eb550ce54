"""The outline of each file, and the namespaces and classes that its declarations stand in."""

import re
from collections.abc import Iterator
from functools import cached_property

from ptxfix._frontends.cuda.files import File
from ptxfix._frontends.cuda.outline import Chunk, Outline
from ptxfix._frontends.cuda.preprocessor import Preprocessor
from ptxfix._frontends.cuda.syntax import UNSURE
from ptxfix._frontends.cuda.tokens import Token, TokenKind
from ptxfix._source import Source

IN_CLASS = "class "  # starts a scope that is a class, for a file included in the class's body
_OPENS_NAMESPACE = re.compile(rb"#[ \t]*define[ \t]+(\w+)[^\n]*(?:\\\r?\n[^\n]*){0,3}?\bnamespace\b[^;\n]*\{")


class Scopes:
    def __init__(self, preprocessor: Preprocessor) -> None:
        self._preprocessor = preprocessor
        self._outlines: dict[File, Outline] = {}
        self._bases: dict[Source, tuple[str, ...]] = {}

    def outline(self, file: File) -> Outline:
        if file not in self._outlines:
            self._outlines[file] = Outline(file, self._preprocessor.arms.is_live)
        return self._outlines[file]

    def of(self, chunk: Chunk) -> tuple[str, ...]:
        return self._base(chunk.file.source) + tuple(self._namespace(name, chunk) for name in chunk.scope)

    def _namespace(self, name: str, chunk: Chunk) -> str:
        macros = self._preprocessor.definitions(Token(name, TokenKind.WORD, chunk.span))
        if not macros:
            return name
        return macros[0].body[0].text if len(macros) == 1 and macros[0] and len(macros[0].body) == 1 else UNSURE

    def _base(self, source: Source) -> tuple[str, ...]:
        """The scope that a file's includers put it in."""
        if source not in self._bases:
            self._bases[source] = ()
            scopes = set(self._scopes_included_in(source))
            base = scopes.pop() if len(scopes) == 1 else (UNSURE,) if scopes else ()
            self._bases[source] = base + (UNSURE,) * self._opens_namespace_by_macro(source)
        return self._bases[source]

    def _scopes_included_in(self, source: Source) -> Iterator[tuple[str, ...]]:
        for includer, offset, _ in self._preprocessor.includes.into(source):
            scope: tuple[str, ...] = ()
            if includer.text.count(b"{", 0, offset) != includer.text.count(b"}", 0, offset):
                outline = self.outline(self._preprocessor.file(includer))
                chunk = outline.chunk_at(offset)
                classes = chunk.classes_around(offset) if chunk else ()
                scope = outline.scope_at(offset) + (
                    (UNSURE,) if classes is None else tuple(IN_CLASS + each for each in classes)
                )
            yield tuple(each for each in self._base(includer) if each != UNSURE) + scope

    @cached_property
    def _namespace_macros(self) -> list[bytes]:
        definers = {source for sources in self._preprocessor.defines.defined_in.values() for source in sources}
        return list({name for source in definers for name in _OPENS_NAMESPACE.findall(source.text)})

    def _opens_namespace_by_macro(self, source: Source) -> bool:
        return any(name in source.text for name in self._namespace_macros)
