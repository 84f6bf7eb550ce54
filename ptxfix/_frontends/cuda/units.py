"""Declarations, parsed and lowered once each, when something first asks for them."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property

from ptxfix import _ir as ir
from ptxfix._errors import LimitError
from ptxfix._frontends.cuda.declarations import Declarations
from ptxfix._frontends.cuda.files import File
from ptxfix._frontends.cuda.outline import Chunk, Outline
from ptxfix._frontends.cuda.plain import plain
from ptxfix._frontends.cuda.preprocessor import Preprocessor
from ptxfix._frontends.cuda.syntax import UNSURE, Syntax, Unit
from ptxfix._frontends.cuda.tokens import Token, TokenKind
from ptxfix._frontends.cuda.types import built_in
from ptxfix._frontends.cuda.variants import variants
from ptxfix._source import Source

IN_CLASS = "class "  # starts a scope that is a class, for a file included in the class's body
_OPENS_NAMESPACE = re.compile(rb"#[ \t]*define[ \t]+(\w+)[^\n]*(?:\\\r?\n[^\n]*){0,3}?\bnamespace\b[^;\n]*\{")
_TYPE_KEYWORDS = ("typename", "class", "struct", "using", "enum")


class Units:
    def __init__(
        self, preprocessor: Preprocessor, make_unit: Callable[[], Unit], names_a_type: Callable[[str, Source], bool]
    ) -> None:
        self._preprocessor = preprocessor
        self._make_unit = make_unit
        self._names_a_type = names_a_type
        self._outlines: dict[File, Outline] = {}
        self._variants: dict[Chunk, list[list[Token]] | LimitError] = {}
        self._units: dict[Chunk, list[Unit]] = {}
        self._bases: dict[Source, tuple[str, ...]] = {}
        self._openers: dict[Source, frozenset[bytes]] = {}
        self.declared: dict[str, list[ir.Declaration]] = {}  # of all that was parsed so far

    def outline(self, file: File) -> Outline:
        if file not in self._outlines:
            self._outlines[file] = Outline(file, self._preprocessor.arms.is_live)
        return self._outlines[file]

    def variants(self, chunk: Chunk) -> list[list[Token]]:
        if chunk.is_cut_off:
            raise LimitError("the file ends before its braces close")
        if chunk not in self._variants:
            try:
                self._variants[chunk] = variants(self._preprocessor, chunk.file, chunk.start, chunk.end)
            except (LimitError, RecursionError) as error:
                self._variants[chunk] = error if isinstance(error, LimitError) else LimitError("macros nest too deeply")
        found = self._variants[chunk]
        if isinstance(found, LimitError):
            raise found
        return found

    def of(self, chunk: Chunk) -> list[Unit]:
        """One for each variant. Raises LimitError."""
        if chunk not in self._units:
            texts = [plain(tokens, self._type_test(tokens, chunk)) for tokens in self.variants(chunk)]
            units = self._units[chunk] = []
            for text in filter(lambda each: each.tokens, texts):
                unit = self._make_unit()
                Declarations(Syntax(text), unit).read(self.scope(chunk))
                units.append(unit)
                for declaration in unit.declarations:
                    self.declared.setdefault(declaration.name, []).append(declaration)
        return self._units[chunk]

    def scope(self, chunk: Chunk) -> tuple[str, ...]:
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

    def _type_test(self, tokens: list[Token], chunk: Chunk) -> Callable[[str], bool]:
        def is_type(word: str) -> bool:
            if built_in(word) or word.endswith("_t"):
                return True
            before = {tokens[index - 1].text for index, token in enumerate(tokens) if token.text == word}
            is_local_typedef = any(token.text == "typedef" for token in tokens)
            return not before.isdisjoint(_TYPE_KEYWORDS) or (
                (is_local_typedef or before <= {"(", "<", ";", "{", "}", ",", "const"})
                and self._names_a_type(word, chunk.file.source)
            )

        return is_type
