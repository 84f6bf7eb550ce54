"""The parsed code that a trace moves through: functions by name, their calls, and calling contexts."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from typing import NamedTuple

from tree_sitter import Node

from ptxfix import _limits
from ptxfix._closure import closure
from ptxfix._cuda.definition import Definition
from ptxfix._cuda.heads import BODY_FOLLOWS, Kind
from ptxfix._cuda.occurrences import Declaration, Occurrences, ancestors, encloses, last_name, parameters_of, parts
from ptxfix._cuda.syntax import Syntax
from ptxfix._cuda.tree import Tree
from ptxfix._model import Step
from ptxfix._proof.links import methods_with_no_body
from ptxfix._source import Source

_BASE_CLAUSE = re.compile(rb"(?<!:):(?!:)")


class GaveUpError(Exception):
    """The trace has reached one of its limits."""


@dataclass(frozen=True)
class Context:
    """Where an expression is evaluated. With no call, a parameter stands for every caller's argument."""

    syntax: Syntax
    function: Node | None = None  # that `call` entered
    call: Node | None = None
    caller: "Context | None" = field(default=None, repr=False)

    def step(self, node: Node, note: str) -> Step:
        return Step(self.syntax.place(node), note)

    def entering(self, function: Node) -> "Context | None":
        """This one or a caller's, if the trace came into the function through a call."""
        if self.function == function:
            return self
        return self.caller and self.caller.entering(function)


class Function(NamedTuple):
    syntax: Syntax
    node: Node  # a definition, or a lambda


class Functions:
    """Those of the units that one file is in. It raises GaveUpError where a name means too much."""

    def __init__(self, tree: Tree, files: frozenset[Source]) -> None:
        """No cache refers to `self`, so the syntax trees go with it, and do not wait for the collector."""
        self._syntax: dict[Definition, Syntax] = {}
        self._parsed_bytes = 0
        self.occurrences = cache(Occurrences.of)
        self.declaring = cache(lambda name: tree.named(name, files))
        self._holders = cache(partial(_holders, tree, files))
        self._definers: dict[bytes, list[Definition]] = {}
        self._arity = cache(_arity)

    def syntax(self, definition: Definition) -> Syntax:
        if definition not in self._syntax:
            size = definition.end - definition.start
            if self._parsed_bytes + size > _limits.TRACED_BYTES:
                raise GaveUpError
            self._parsed_bytes += size
            self._syntax[definition] = Syntax(definition)
        return self._syntax[definition]

    def holding(self, name: bytes, pattern: bytes, most: int, owner: bytes = b"") -> Iterator[Syntax]:
        """The code in which this pattern follows the name, or in which a macro may put the name."""
        holders = self._holders(name, pattern)
        holders = [each for each in holders if owner in each.names] or holders
        if len(holders) > most:
            raise GaveUpError
        return map(self.syntax, holders)

    def callees(self, context: Context, call: Node) -> list[Function]:
        """Namesakes of the wrong arity, kind or qualifier are left out where others fit."""
        callee, here = callee_of(call), context.syntax.definition
        is_method, arguments = callee.type == "field_expression", arguments_of(call)
        has_pack = any(each.type == "parameter_pack_expansion" for each in arguments)
        named = self._named(name_of(callee))
        found = [
            each
            for each in named
            if (has_pack or len(arguments) in self._arity(each.node)) and (_is_member(each) or not is_method)
        ]
        if qualifier := qualifier_of(callee):
            return [each for each in found if _is_in(each, qualifier)] or found
        members = [each for each in found if _is_member(each) and each.syntax.definition is here]
        neighbours = [
            each for each in found if not _is_member(each) and each.syntax.definition.namespaces == here.namespaces
        ]
        return found if is_method else members or neighbours or found

    def variables_called(self, callee: Node, context: Context) -> list[Declaration]:
        """The local lambdas, functors and pointers that a call may mean."""
        if callee.type != "identifier":
            return []
        return visible(self.occurrences(context.syntax, name_of(callee)).declarations, callee)

    def is_plainly(self, functions: list[Function], callee: Node) -> bool:
        """Whether a call can mean nothing that is out of sight."""
        qualifier, declared = qualifier_of(callee), self.declaring(name_of(callee))
        is_defined = all(each.body or each.kind is not Kind.FUNCTION for each in declared)
        fits = not qualifier or any(_is_in(each, qualifier) for each in functions)
        classes = (each.syntax.definition for each in functions if _is_member(each))
        return is_defined and fits and not any(map(self._is_an_open_class, classes))

    def _is_an_open_class(self, holder: Definition) -> bool:
        """Whether a base, or another specialisation of its template, may supply the method."""
        twins = (each for name in holder.names if holder.is_template for each in self.declaring(name))
        return _has_a_base(holder) or any(each.kind is Kind.CLASS and methods_with_no_body(each) for each in twins)

    def has_namesakes(self, name: bytes) -> bool:
        """Then `callees` only guesses which of them a call means."""
        return len(self._named(name)) > 1

    def is_a_plain_field(self, name: bytes) -> bool:
        """Whether some class in sight declares it, and none of those has a base that could write to it."""
        classes = [each for each in self._holders(name, rb"\s*+[;=\[{,]") if each.kind is Kind.CLASS]
        return bool(classes) and not any(map(_has_a_base, classes))

    def calls_of(self, function: Function, name: bytes) -> Iterator[tuple[Context, Node, bool]]:
        """Each with whether it can mean no other function."""
        self._named(name)
        for syntax in self.holding(name, rb"\s*+[(<]", _limits.TRACED_CALLERS):
            for call in self.occurrences(syntax, name).calls if syntax.definition.holds_device_code else ():
                callees = self.callees(Context(syntax), call)
                if function in callees:
                    yield Context(syntax), call, len(callees) == 1

    def may_run_on(self, receiver: bytes, syntax: Syntax, node: Node) -> bool:
        """Whether the method around a node may be called on an object of this name; on any, if the name is empty."""
        function = next((each for each in ancestors(node) if each.type == "function_definition"), None)
        if function is None or last_name(function).type != "field_identifier":
            return True
        calls = self.calls_of(Function(syntax, function), name_of(function))
        return any(not receiver or receiver_of(call) in (receiver, b"") for _, call, _ in calls)

    def _named(self, name: bytes) -> list[Function]:
        definers = self._definers_of(name)
        if len(definers) > _limits.TRACED_NAMESAKES:
            raise GaveUpError
        declarations = ((syntax, self.occurrences(syntax, name).declarations) for syntax in map(self.syntax, definers))
        return [
            Function(syntax, each.holder)
            for syntax, found in declarations
            for each in found
            if each.holder.type == "function_definition"
        ]

    def _definers_of(self, name: bytes) -> list[Definition]:
        if name not in self._definers:
            classes = (each for each in self._holders(name, BODY_FOLLOWS) if each.kind is not Kind.FUNCTION)
            named = (each for each in self.declaring(name) if each.kind in (Kind.FUNCTION, Kind.LOOSE))
            self._definers[name] = [each for each in dict.fromkeys([*named, *classes]) if each.holds_device_code]
        return self._definers[name]


def _holders(tree: Tree, files: frozenset[Source], name: bytes, pattern: bytes) -> list[Definition]:
    def macros_spelling(word: bytes) -> set[bytes]:
        macros = (each for each in tree.mentioning(word, files) if each.kind is Kind.MACRO)
        return {macro for each in macros if word in each.written_words for macro in each.names}

    follows, word = re.compile(pattern), name.decode("latin-1")
    spellings = [name, *sorted(closure([name], macros_spelling) - {name})]
    users = (each for spelling in spellings for each in tree.mentioning(spelling, files))
    return [
        each
        for each in dict.fromkeys(users)
        if each.kind is not Kind.MACRO and (each.holds_device_code or each.kind is Kind.CLASS)
        if word in each.from_macros or any(follows.match(each.code, at + len(name)) for at in each.mentions(name))
    ]


def _has_a_base(definition: Definition) -> bool:
    return definition.kind is Kind.CLASS and _BASE_CLAUSE.search(definition.head) is not None


def _arity(function: Node) -> range:
    wanted = [each for each in parameters_of(function) if each.text != b"void"]
    has_pack = any(each.type.startswith("variadic") for each in wanted)
    return range(
        sum(each.type == "parameter_declaration" for each in wanted), sys.maxsize if has_pack else len(wanted) + 1
    )


def _is_in(function: Function, qualifier: bytes) -> bool:
    definition = function.syntax.definition
    return qualifier in definition.namespaces[-1:] or qualifier in definition.names


def visible(declarations: list[Declaration], use: Node) -> list[Declaration]:
    """Of the local ones, those of the innermost scope. There may be one for each arm of an `#if`."""
    around = [
        each
        for each in declarations
        if each.name.start_byte <= use.start_byte and encloses(each.scope, use)
        if each.scope.type != "field_declaration_list" and each.holder.type != "function_definition"
    ]
    return [each for each in around if each.scope == around[-1].scope]


def name_of(node: Node) -> bytes:
    return last_name(node).text or b""


def callee_of(call: Node) -> Node:
    return call.child_by_field_name("function") or call


def arguments_of(call: Node) -> list[Node]:
    return parts(call.child_by_field_name("arguments"))


def receiver_of(call: Node | None) -> bytes:
    """The name of the object that a method is called on, if it has one."""
    callee = call and call.child_by_field_name("function")
    receiver = callee.child_by_field_name("argument") if callee and callee.type == "field_expression" else None
    return name_of(receiver) if receiver and receiver.type in ("identifier", "field_expression") else b""


def qualifier_of(callee: Node) -> bytes:
    """The last one."""
    qualifier = b""
    while callee.type == "qualified_identifier":
        scope = callee.child_by_field_name("scope")
        qualifier = (scope and last_name(scope).text) or qualifier
        callee = callee.child_by_field_name("name") or callee.children[-1]
    return qualifier


def _is_member(function: Function) -> bool:
    definition = function.syntax.definition
    return definition.kind is not Kind.FUNCTION or len(definition.names) > 1
