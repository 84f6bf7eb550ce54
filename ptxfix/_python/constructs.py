"""The cluster constructs that a definition holds, and the code in it that cannot be read."""

import ast
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from ptxfix._closure import closure
from ptxfix._embedded.constructs import construct_in, is_whole_cpp
from ptxfix._embedded.text import HOLE
from ptxfix._model import Step
from ptxfix._python import library
from ptxfix._python.graph import Graph
from ptxfix._python.module import TopStatement, literal_of, span_of
from ptxfix._python.strings import Strings
from ptxfix._python.syntax import (
    around,
    binds,
    call_of,
    is_prose,
    is_spread,
    parent,
    scope_of,
    spreads_keywords,
    statement_of,
    word_of,
)
from ptxfix._source import readable

_UNKNOWN_OPCODE = re.compile(rf"(?:^[\s{{]*|[;\n]\s*)(?:{HOLE}|(?:st|red)\.?{HOLE}$)")
_SIZES_AND_PEERS = frozenset({*library.CLUSTER_SIZES, *library.PEER_KEYWORDS})
_SHOWN = 60  # characters of a construct


class ConstructFinder:
    def __init__(self, graph: Graph, strings: Strings, library_files: tuple[Path, ...]) -> None:
        self._graph = graph
        self._strings = strings
        self._library_files = library_files
        self.spelled_in = cache(lambda each: min(self._spelled(each), key=lambda step: step.span.start, default=None))
        self.first_in = cache(self._first_in)

    def unreadable_argument(self, builder: TopStatement) -> Step | None:
        """Host code may use unknown packages, but what it passes from one may be a callback."""
        values, top = self._strings.values, builder.nodes[0]

        def sources(node: ast.AST) -> set[ast.AST]:
            if functions := values.functions(node):  # all that they name, but not what their other callers pass
                return {it for each in functions for it in ast.walk(each) if is_global(it)}
            binders = [node] if type(node) is ast.arg else values.binders(node)
            parts = (each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr | ast.keyword))
            return {*parts, *(each for binder in binders for each in values.given(binder))}

        def is_global(node: ast.AST) -> bool:
            return isinstance(node, ast.Name | ast.Attribute) and bool(
                values.program.outside_name(node) or values.functions(node)
            )

        own = (
            each for each in builder.nodes if type(each) is ast.arg and top in (scope_of(each), parent(scope_of(each)))
        )
        named = (
            each
            for each in closure(set[ast.AST](own), sources)
            if is_global(each) and type(parent(each)) is not ast.Attribute
        )
        for node in sorted(named, key=lambda each: span_of(each)[1:]):
            if (name := values.program.outside_name(node)) and not library.is_known(name) and not _is_harmless(node):
                return _unread(name, node)
        return None

    def unreadable_in(self, definition: TopStatement) -> Step | None:
        for name, nodes in self._graph.links(definition).outside.items():
            for node in nodes:
                if _escapes(name, node) if library.is_known(name) else not _is_harmless(node):
                    return _unread(name, node)
        for node in definition.nodes:
            if isinstance(node, ast.Attribute) and binds(node) and self._is_shared(node):
                return Step(span_of(node), f"{_step(node).note} changes another module")
        for node, text in self._code(definition):
            if not is_whole_cpp(text) if word_of(node) == "func_call" else _UNKNOWN_OPCODE.search(text):
                return Step(span_of(node), f"what {_step(node).note} runs cannot be read")
        return None

    def _is_shared(self, member: ast.AST) -> bool:
        meanings = self._graph.program.meanings(member)
        return any(
            not isinstance(each, str) or each.startswith(".") or library.is_kernel_language(each) for each in meanings
        )

    def _first_in(self, definition: TopStatement) -> Step | None:
        if spelled := self.spelled_in(definition):
            return spelled
        for name, nodes in self._graph.links(definition).outside.items():
            if not library.is_kernel_language(name):
                continue
            if library.speaks_of_a_cluster(name):
                return _step(nodes[0])
            if (word := name.rpartition(".")[2]) in library.CLUSTER_POSITIONS:
                for renamed in (each for each in nodes if word_of(each) != word):
                    return _step(renamed)
        notes = ((node, self._in_text(text)) for node, text in self._code(definition))
        return next((Step(span_of(node), note) for node, note in notes if note), None)

    def _code(self, definition: TopStatement) -> Iterator[tuple[ast.AST, str]]:
        """The PTX and C++ that it issues, which may be put together from parts that say nothing alone."""
        outside = self._graph.links(definition).outside
        stems = [node for name in outside if "ptx" in name.split(".") for node in outside[name]]
        for node in dict.fromkeys(map(_whole_chain, (*stems, *definition.words.get("ptx", ())))):
            is_code = isinstance(node, ast.Attribute | ast.Subscript)
            yield from ((node, text.string) for text in self._strings.of(node) if is_code)
        for call in (each for each in definition.nodes if isinstance(each, ast.Call)):
            if (assembly := library.assembly(call)) or word_of(call) == "func_call":
                code = assembly.code if assembly else library.cpp_source(call)
                yield from ((call, text.string) for text in self._strings.of(code))
            elif word_of(call) == "getattr" and call.args[1:]:
                owner, names = self._graph.program.outside_name(call.args[0]), self._strings.of(call.args[1])
                if library.is_kernel_language(owner):
                    yield from ((call, HOLE if HOLE in each.string else f"{owner}.{each.string}") for each in names)

    def _spelled(self, definition: TopStatement) -> Iterator[Step]:
        for string in definition.strings:
            value = literal_of(string).value
            is_named = library.CLUSTER_STRING.fullmatch(value) or _is_launch_key(definition, string, value)
            if (note := f'`"{value}"`' if is_named else self._in_text(value)) and not is_prose(string):
                yield Step(span_of(string), note)
        for word, nodes in definition.words.items():
            if library.CLUSTER_METHOD.fullmatch(word) or word in _SIZES_AND_PEERS or word in library.CLUSTER_POSITIONS:
                yield from (_step(node) for node in nodes if self._is_construct(definition, node, word))
        calls = [each for each in definition.nodes if isinstance(each, ast.Call) and spreads_keywords(each)]
        if calls and self._takes_spread_sizes(definition):
            is_triton = b"triton" in self._graph.program.source.text  # which launches in many ways
            yield from (_step(each) for each in calls if is_triton or isinstance(each.func, ast.Call))
        masks = (each for each in definition.nodes if type(each) is ast.Constant)
        yield from (_step(each) for each in masks if each.value == library.PEER_BIT_MASK)

    def _is_construct(self, definition: TopStatement, node: ast.AST, word: str) -> bool:
        if isinstance(node, ast.keyword):
            return word in _SIZES_AND_PEERS and not self._is_neutral(node.value, word)
        if word in library.CLUSTER_POSITIONS:
            if b".ptx." in span_of(node).text:  # an instruction's operands are no options
                return False
            if (call := call_of(node)) is None or is_spread(call):  # it may be given a size
                is_a_librarys = isinstance(node, ast.Attribute) or bool(self._graph.program.outside_name(node))
                return is_a_librarys and (word == "LaunchConfig" or self._takes_spread_sizes(definition))
            return len(call.args) > library.CLUSTER_POSITIONS[word] and not self._strings.values.functions(node)
        is_set = binds(node) and isinstance(node, ast.Attribute) and word_of(node.value) != "self"
        return is_set if word in _SIZES_AND_PEERS else isinstance(node, ast.Attribute)

    def _takes_spread_sizes(self, definition: TopStatement) -> bool:
        """By its own file's language, or by that of the copy's."""
        files = (definition.span.source, self._graph.program.source)
        return any(language in each.text for each in files for language in (b"cute", b"triton"))

    def _in_text(self, string: str) -> str:
        if (found := construct_in(string, self._library_files)) is None:
            return ""
        return _quoted(re.split(r'[\s(;"]', string[found[0] :].replace(HOLE, "{}"), maxsplit=1)[0])

    def _is_neutral(self, value: ast.expr, keyword: str) -> bool:
        if isinstance(value, ast.Constant) and value.value is None:
            return True
        sizes = value.elts if isinstance(value, ast.Tuple | ast.List) else [value]
        return all(map(_is_one, sizes)) and keyword in library.CLUSTER_SIZES


def _is_one(node: ast.AST) -> bool:
    if isinstance(node, ast.Attribute):
        return (word_of(node.value), node.attr) == ("CtaGroup", "ONE")
    return isinstance(node, ast.Constant) and node.value == 1 and node.value is not True


def _whole_chain(node: ast.AST) -> ast.AST:
    """`T.ptx.a["b"].c`, from `T.ptx`."""
    while isinstance(outer := parent(node), ast.Attribute | ast.Subscript) and outer.value is node:
        node = outer
    return node


def _escapes(name: str, node: ast.AST) -> bool:
    """Whether a part of a language that can make any instruction goes where its use is not seen."""
    outer, word = parent(node), name.rpartition(".")[2]
    if not library.is_kernel_language(name) or isinstance(node, ast.alias):
        return False
    if word == "get_global_func":  # the host calls TVM's table of functions all the time
        return any(map(library.is_entry, around(node)))
    if word in library.CODE_TAKERS:
        return not call_of(node) or word_of(node) != word
    is_alias = isinstance(outer, ast.Assign) and all(isinstance(each, ast.Name) for each in outer.targets)
    return word in library.NAMESPACES and not (
        is_alias or isinstance(outer, ast.Subscript) or word_of(outer) in ("getattr", "hasattr")
    )


def _is_harmless(unknown: ast.AST) -> bool:
    """It is raised, or gets something known, as `sys.modules.get("torch")` does."""
    match parent(unknown):
        case ast.Call(args=[ast.Constant(str(name))]) | ast.Subscript(slice=ast.Constant(str(name))):
            if word_of(unknown) in ("get", "modules", "import_module"):
                return library.is_known(name)
    return isinstance(statement_of(unknown), ast.Raise)


def _unread(name: str, node: ast.AST) -> Step:
    return Step(span_of(node), f"`{name.removeprefix('builtins.').lstrip('.')}` cannot be read")


def _is_launch_key(definition: TopStatement, string: ast.AST, value: str) -> bool:
    """As in `{"cluster": (2, 1, 1)}`. Only in Triton does `num_ctas` count the CTAs of a cluster."""
    if value not in _SIZES_AND_PEERS or (value == "num_ctas" and b"triton" not in definition.span.source.text):
        return False
    outer = parent(string)
    return isinstance(outer, ast.Dict | ast.Subscript | ast.Tuple) or word_of(outer) in ("setdefault", "setattr")


def _step(node: ast.AST) -> Step:
    span = span_of(node)
    return Step(span, _quoted(" ".join(readable(span.text).split())))


def _quoted(code: str) -> str:
    return f"`{code[:_SHOWN]}{'...' * (len(code) > _SHOWN)}`"
