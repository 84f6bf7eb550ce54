"""One variant of one declaration, parsed, and the scopes in which its names are read."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate

import tree_sitter
import tree_sitter_cpp

from ptxfix import _ir as ir
from ptxfix._frontends.cuda.asm import Asm
from ptxfix._frontends.cuda.plain import BROKEN, Plain
from ptxfix._frontends.cuda.tokens import Token, TokenKind, covering
from ptxfix._model import Step
from ptxfix._ptx.bulk import BulkCopy
from ptxfix._source import Span

Node = tree_sitter.Node
_REPAIRS = 8
USING = "using "
UNSURE = "?"  # stands in a scope for what a macro or an includer may have opened


@cache
def _parser() -> tree_sitter.Parser:
    return tree_sitter.Parser(tree_sitter.Language(tree_sitter_cpp.language()))


@dataclass
class Unit:
    """What lowering one declaration gives. Bodies are lowered on demand, and add to it then."""

    find_owner: Callable[[ir.Name, str], ir.Record | None]  # of `Qualifier::member`
    declarations: list[ir.Declaration] = field(default_factory=list)  # at any depth but inside functions
    announced: dict[str, list[ir.Function]] = field(default_factory=dict)  # the heads of class templates with no body
    functions: list[tuple[ir.Function, frozenset[str] | None]] = field(default_factory=list)  # and the words in each
    names: dict[str, list[ir.Name]] = field(default_factory=dict)
    unreadable: dict[str, Step] = field(default_factory=dict)  # the words in code that was not understood
    undeclared: set[str] = field(default_factory=set)  # those of them that stand outside any function
    instantiations: set[ir.Name] = field(default_factory=set)
    copies: list[tuple[Asm, BulkCopy, ir.Operands]] = field(default_factory=list)
    calls: dict[Token, tuple[ir.Function, ir.Call]] = field(default_factory=dict)  # by the token that names the callee

    def lowered(self, word: str | None) -> Iterator[ir.Function]:
        """The functions that may hold a word, or all, with their bodies lowered."""
        for function, words in self.functions:  # lowering appends lambdas, which this loop then meets
            if words is None or word is None or word in words:
                _ = function.links
                yield function


class Syntax:
    def __init__(self, plain: Plain) -> None:
        self.plain = plain
        for _ in range(_REPAIRS):
            self._starts = array("I", accumulate([len(word) + 1 for word in plain.words[:-1]], initial=0))
            self.root = _parser().parse(" ".join(plain.words).encode("latin-1")).root_node
            words = list(plain.words)
            if not self.root.has_error or not plain.blank_statement(self.range(_first_error(self.root)).start):
                break
        else:
            plain.words = words

    def is_blanked(self, node: Node) -> bool:
        return self.plain.words[bisect_right(self._starts, node.start_byte) - 1] == BROKEN

    def range(self, node: Node) -> slice:
        first = bisect_right(self._starts, node.start_byte) - 1
        stop, words = bisect_left(self._starts, node.end_byte, first + 1), self.plain.words
        while stop < len(words) and not words[stop]:  # the rest of a statement that was blanked
            stop += 1
        return slice(first, stop)

    def tokens(self, node: Node) -> Sequence[Token]:
        return self.plain.tokens[self.range(node)]

    def token(self, node: Node) -> Token:
        return self.plain.tokens[bisect_right(self._starts, node.start_byte) - 1]

    def text(self, node: Node) -> str:
        return self.token(node).text

    def span(self, node: Node) -> Span:
        tokens, after_first = self.plain.tokens, bisect_right(self._starts, node.start_byte)
        first = tokens[after_first - 1].place
        if not node.child_count:
            return first
        return covering(first, tokens[bisect_left(self._starts, node.end_byte, after_first) - 1].place)

    def words(self, node: Node) -> frozenset[str]:
        word = TokenKind.WORD
        return frozenset({token.text for token in self.tokens(node) if token.kind is word})

    def as_call(self, parentheses: Node) -> tuple["Syntax", Node] | None:
        """Parse a parenthesised list again as arguments: the grammar takes `T x(a, b);` for a function."""
        found = self.range(parentheses)
        first = self.plain.tokens[found.start]
        again = Plain(
            [*[first] * 4, *self.plain.tokens[found], first],
            ["int", "x", "=", "f", *self.plain.words[found], ";"],
            self.plain.asms,
        )
        syntax = Syntax(again)
        arguments = (
            None
            if syntax.root.has_error or BROKEN in again.words
            else descend(syntax.root.children[0], "declarator", "value", "arguments")
        )
        return (syntax, arguments) if arguments else None


Meaning = list[ir.Variable] | ir.Type  # several variables where `#if` arms each declare the name


@dataclass(slots=True)
class Scope:
    parent: "Scope | None" = None
    names: dict[str, Meaning] = field(default_factory=dict)

    def find(self, name: str) -> Meaning | None:
        scope: Scope | None = self
        while scope and name not in scope.names:
            scope = scope.parent
        return scope.names[name] if scope else None

    def namespace_of(self, name: str) -> ir.Name | None:
        """Where a `using` in a method takes a name from. It then hides the class's own member."""
        found = self.find(USING + name)
        return found.name if isinstance(found, ir.Type) else None

    def without_automatic_variables(self) -> "Scope":
        """What a local class can name."""
        names = {
            name: found
            for name, found in self.names.items()
            if isinstance(found, ir.Type) or found[0].storage is not ir.Storage.PRIVATE or found[0].type.const
        }
        return Scope(self.parent and self.parent.without_automatic_variables(), names)

    def variables(self) -> Iterator[ir.Variable]:
        scope: Scope | None = self
        while scope:
            yield from (each for found in scope.names.values() if isinstance(found, list) for each in found)
            scope = scope.parent


def _first_error(node: Node) -> Node:
    while inner := next((each for each in node.children if each.has_error), None):
        node = inner
    return node


def descend(node: Node | None, *fields: str) -> Node | None:
    for name in fields:
        node = node.child_by_field_name(name) if node else None
    return node


def child_of_type(node: Node, *types: str) -> Node | None:
    return next((child for child in node.children if child.type in types), None)
