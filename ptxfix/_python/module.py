"""A Python file, cut into definitions by its text. Each is parsed only when a search comes to it."""

import ast
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import cast

from ptxfix._embedded.text import Literal
from ptxfix._python import literals
from ptxfix._python.syntax import String, around, binds, parent, parse, scope_of, word_of
from ptxfix._source import Source, Span

_NOT_CODE = re.compile(
    rb"""\#[^\r\n]* | '''(?:[^'\\]++|\\.|'(?!''))*+''' | \"\"\"(?:[^"\\]++|\\.|"(?!""))*+\"\"\"
       | '(?:[^'\\\r\n]++|\\\r?.)*+' | "(?:[^"\\\r\n]++|\\\r?.)*+" | \\\r?\n""",
    re.VERBOSE | re.DOTALL,
)
_MARGIN = re.compile(rb"\n\f*(?![\s#]|\Z|(?:else|elif|except|finally)\b)")
_HEAD = re.compile(rb"(?:@.*?\n\f*)??(?:async\s+)?(?:def|class)\s+(\w+)[\s(:\[]", re.DOTALL)
_BINDS_OUTSIDE = re.compile(rb"global(?<!\wglobal)[ \t\\]|:=")


class UnreadableError(Exception):
    """Code that bears on a copy cannot be read."""


class TopStatement:
    """A top-level statement. So a class or a factory is taken whole, with its methods and closures."""

    def __init__(self, module: "PythonModule", span: Span, name: str) -> None:
        self.module = module
        self.span = span
        self.name = name  # of a function or a class

    @cached_property
    def nodes(self) -> list[ast.AST]:
        self.module.before_parsing(self.span)
        try:
            nodes = parse(self.span.text)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            line, why = (error.lineno or 1, error.msg) if isinstance(error, SyntaxError) else (1, str(error))
            where = f"at line {self.span.line + line - 1}"
            raise UnreadableError(f"{self.span.path} does not parse as Python {where}: {why}") from error
        vars(nodes[0]).update(definition=self, first_line=self.span.line)
        return nodes[1:]

    @cached_property
    def words(self) -> dict[str, list[ast.AST]]:
        """The nodes that spell each identifier."""
        words = defaultdict(list)
        for node in self.nodes:
            if type(node) is not ast.Call and (word := word_of(node)):
                words[word].append(node)
        return dict(words)

    @cached_property
    def strings(self) -> list[String]:
        constants = [each for each in self.nodes if type(each) is ast.Constant and type(each.value) in (str, bytes)]
        whole: list[String] = [each for each in constants if type(parent(each)) is not ast.JoinedStr]
        return whole + [each for each in self.nodes if type(each) is ast.JoinedStr]

    @cached_property
    def declared(self) -> set[str]:
        """The names that `global` or `nonlocal` lets a function bind outside itself."""
        return {name for it in self.nodes if type(it) is ast.Global or type(it) is ast.Nonlocal for name in it.names}

    @cached_property
    def binders(self) -> list[ast.AST]:
        """Of the module's variables."""
        if self.name and not self.declared and b":=" not in self.span.text:
            return self.nodes[:1]
        named = (each for nodes in self.words.values() for each in nodes if binds_a_variable(each))
        return [each for each in named if word_of(each) in self.declared or _is_top_level(each)]


class PythonModule:
    def __init__(self, source: Source, before_parsing: Callable[[Span], None]) -> None:
        self.source = source
        self.before_parsing = before_parsing

    @cached_property
    def code(self) -> bytes:
        """The text, with all but the first character of each string and comment blanked."""
        return _NOT_CODE.sub(lambda found: found[0][:1].ljust(len(found[0])), self.source.text).replace(b"\r", b"\n")

    @cached_property
    def definitions(self) -> list[TopStatement]:
        """A wrong cut gives a definition that does not parse, and so hides nothing."""
        starts, depth, is_decorated = list[int](), 0, False
        code, first = self.code, self.source.line_starts[0]
        for low, high in pairwise([first, *(each.end() for each in _MARGIN.finditer(code, first)), len(code)]):
            part = code[low:high]
            if depth <= 0:
                starts += [] if is_decorated else [low]
                is_decorated, depth = part.startswith(b"@"), 0
            depth += len(part.translate(None, b")]}")) - len(part.translate(None, b"([{"))
        spans = [Span(self.source, *each) for each in pairwise([*starts, len(code)])]
        heads = (_HEAD.match(code, span.start, span.end) for span in spans)
        return [
            TopStatement(self, span, head[1].decode() if head else "") for span, head in zip(spans, heads, strict=True)
        ]

    def at(self, offsets: Iterable[int]) -> list[TopStatement]:
        numbers = {bisect_right(self.definitions, each, key=lambda it: it.span.start) - 1 for each in offsets}
        return [self.definitions[number] for number in sorted(numbers)]

    def holding(self, pattern: re.Pattern[bytes], *, in_code: bool = False) -> list[TopStatement]:
        text = self.code if in_code and pattern.search(self.source.text) else self.source.text
        return self.at(found.start() for found in pattern.finditer(text))

    def nodes(self, word: str, followed_by: bytes = b"") -> list[ast.AST]:
        return [node for each in self.holding(spelled(word, followed_by)) for node in each.words.get(word, ())]

    def binders(self, name: str) -> Iterator[ast.AST]:
        return (node for each in self.variables.get(name, ()) for node in each.binders if word_of(node) == name)

    @cached_property
    def variables(self) -> dict[str, list[TopStatement]]:
        """The definitions that bind each. A function or a class need not be parsed for it."""
        variables, rebinding = defaultdict(list), self.holding(_BINDS_OUTSIDE, in_code=True)
        for each in self.definitions:
            for name in [each.name] if each.name and each not in rebinding else set(map(word_of, each.binders)):
                variables[name].append(each)
        return dict(variables)


@lru_cache(maxsize=4096)
def spelled(word: str, followed_by: bytes = b"") -> re.Pattern[bytes]:
    """It starts with a literal, which is searched for many times faster."""
    letters = re.escape(word.encode(errors="replace"))
    return re.compile(rb"%b(?<![A-Za-z\d_]%b)(?!\w)%b" % (letters, letters, followed_by))


def binds_a_variable(node: ast.AST) -> bool:
    return type(node) is not ast.Attribute and binds(node)


def is_loop_variable(binder: ast.AST) -> bool:
    """Of a comprehension. It hides no other variable, and nothing outside its statement can name it."""
    return type(parent(binder)) is not ast.NamedExpr and any(type(each) is ast.comprehension for each in around(binder))


def definition_of(node: ast.AST) -> TopStatement:
    return cast("TopStatement", vars(_root(node))["definition"])


def span_of(node: ast.AST) -> Span:
    root, place = vars(_root(node)), vars(node)
    source = root["definition"].span.source
    start, end = (source.line_starts[root["first_line"] + place[each] - 2] for each in ("lineno", "end_lineno"))
    return Span(source, start + place["col_offset"], end + place["end_col_offset"])


def literal_of(node: String | ast.Attribute) -> Literal:
    if "literal" not in vars(node):
        vars(node)["literal"] = literals.written(node, span_of(node))
    return cast("Literal", vars(node)["literal"])


def _root(node: ast.AST) -> ast.AST:
    while type(node) is not ast.Module:
        node = scope_of(node)
    return node


def _is_top_level(binder: ast.AST) -> bool:
    return type(scope_of(binder)) is ast.Module and not is_loop_variable(binder)
