"""Declarations, parsed and lowered once each, when something first asks for them."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from itertools import pairwise

from ptxfix import _ir as ir
from ptxfix._errors import LimitError
from ptxfix._frontends.cuda.declarations import Declarations
from ptxfix._frontends.cuda.outline import Chunk
from ptxfix._frontends.cuda.plain import plain
from ptxfix._frontends.cuda.syntax import Syntax, Unit
from ptxfix._frontends.cuda.tokens import Token
from ptxfix._frontends.cuda.tree import Tree
from ptxfix._frontends.cuda.types import built_in
from ptxfix._frontends.cuda.variants import variants

_TYPE_KEYWORDS = ("typename", "class", "struct", "using", "enum")


class Units:
    def __init__(self, tree: Tree, make_unit: Callable[[], Unit]) -> None:
        self._tree = tree
        self._make_unit = make_unit
        self._variants: dict[Chunk, list[list[Token]] | LimitError] = {}
        self._units: dict[Chunk, list[Unit]] = {}
        self.declared: dict[str, list[ir.Declaration]] = {}  # of all that was parsed so far
        self.announced: dict[str, list[ir.Function]] = {}
        self.token_count = 0
        self.spare_tokens = 0  # parsed for earlier copies, so they do not count toward the limit
        self.refusal = ""  # why no more is parsed

    def variants(self, chunk: Chunk) -> list[list[Token]]:
        if chunk not in self._variants:
            self._variants[chunk] = self._expanded(chunk)
        found = self._variants[chunk]
        if isinstance(found, LimitError):
            raise found
        return found

    def _expanded(self, chunk: Chunk) -> list[list[Token]] | LimitError:
        if chunk.is_cut_off:
            return LimitError("the file ends before its braces close")
        if self.token_count - self.spare_tokens > self._tree.token_limit:
            self.refusal = f"reading stopped at its limit of {self._tree.token_limit:,} tokens"
            return LimitError(self.refusal)
        try:
            found = variants(self._tree.preprocessor, chunk.file, chunk.start, chunk.end)
        except LimitError as error:
            return error
        except RecursionError:
            return LimitError("macros nest too deeply")
        self.token_count += sum(map(len, found))
        return found

    def of(self, chunk: Chunk) -> list[Unit]:
        """One for each variant. Raises LimitError."""
        if chunk not in self._units:
            is_template = partial(self._tree.survey.names_a_template, viewpoint=chunk.file.source)
            texts = [plain(tokens, self._type_test(tokens, chunk), is_template) for tokens in self.variants(chunk)]
            units = self._units[chunk] = []
            for text in filter(lambda each: each.tokens, texts):
                unit = self._make_unit()
                Declarations(Syntax(text), unit).read(self._tree.scopes.of(chunk))
                units.append(unit)
                for name, heads in unit.announced.items():
                    self.announced.setdefault(name, []).extend(heads)
                for declaration in unit.declarations:
                    self.declared.setdefault(declaration.name, []).append(declaration)
        return self._units[chunk]

    def _type_test(self, tokens: list[Token], chunk: Chunk) -> Callable[[str], bool]:
        @cache
        def preceding() -> dict[str, set[str]]:
            found = defaultdict(set)
            for before, word in set(pairwise(token.text for token in (tokens[-1], *tokens))):
                found[word].add(before)
            return dict(found)

        def is_type(word: str) -> bool:
            if built_in(word) or word.endswith("_t"):
                return True
            before = preceding().get(word, set())
            return not before.isdisjoint(_TYPE_KEYWORDS) or (
                ("typedef" in preceding() or before <= {"(", "<", ";", "{", "}", ",", "const"})
                and self._tree.survey.names_a_type(word, chunk.file.source)
            )

        return is_type
