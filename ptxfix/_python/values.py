"""Which expressions may give a variable, a parameter, a field or a call its value. It goes by names, not by order."""

import ast
import operator
import re
from collections.abc import Callable
from functools import cache

from ptxfix._python import library
from ptxfix._python.module import PythonModule, TopStatement, definition_of, span_of
from ptxfix._python.program import Program
from ptxfix._python.syntax import (
    Function,
    argument,
    arguments,
    around,
    binds,
    call_of,
    is_spread,
    parent,
    scope_of,
    word_of,
)

_OPERATORS: dict[type[ast.operator], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.BitOr: operator.or_,
    ast.LShift: lambda left, right: left << min(abs(right), 64),
    ast.Pow: lambda left, right: int(left ** min(abs(right), 64)),
}
_ASSIGNMENTS = (ast.Assign, ast.AugAssign)
_REPEATED = ast.For | ast.While | ast.GeneratorExp
_INTEGER_TYPE = re.compile(r"(?i)u?int(?:32|64)?|[iu](?:32|64)")


class Values:
    """A container stands for its elements. Fields and methods are matched by name, within a file."""

    def __init__(self, program: Program, sign: bytes = b"") -> None:
        self._sign = sign  # callers are sought only in files that hold this
        self.program = program
        self.binders = cache(self._binders)
        self.readers = cache(self._readers)
        self._changers = cache(self._changers_in)
        self.returned = cache(_returned)
        self._fields = cache(_fields)
        self._numbers: dict[ast.AST, int | None] = {}

    def given(self, binder: ast.AST) -> list[ast.AST]:
        """Expressions and `+=`s; the binder itself where the value is a definition, or is not in sight."""
        if isinstance(binder, ast.arg):
            calls = [] if library.is_entry(scope_of(binder)) else list(map(call_of, self.readers(scope_of(binder))))
            passed: list[ast.AST] = [each for call in calls if call for each in passed_to(binder, call)]
            return passed if passed and all(calls) else [*passed, binder]
        match outer := parent(binder):
            case ast.Assign(value=value) | ast.AnnAssign(value=value) | ast.NamedExpr(value=value):
                return [value] if value else []
            case ast.AugAssign():
                return [outer]
            case ast.For(target, value) | ast.comprehension(target, value) | ast.withitem(value, target) if (
                target is binder
            ):
                return [value]
            case ast.Tuple(targets) | ast.List(targets):
                return [_element(whole, targets, binder) for whole in self.given(outer)]
            case ast.Starred():
                return self.given(outer)
        return [binder]

    def changes(self, node: ast.AST) -> list[ast.AST]:
        """The other reads of its variable, which may change the object: where it is bound, and here."""
        binders = self.binders(node)
        definitions = dict.fromkeys(map(definition_of, (*binders, node)))
        reads = (each for definition in definitions for each in self._changers(definition, word_of(node)))
        return [each for each in reads if not set(binders).isdisjoint(self.binders(each))]

    def added(self, read: ast.AST) -> list[ast.AST]:
        """What `read[i] = x` or `read.append(x)` puts into a container."""
        outer = parent(read)
        if isinstance(outer, ast.Subscript) and outer.value is read and binds(outer):
            return self.given(outer)
        call = call_of(outer) if isinstance(outer, ast.Attribute) else None
        return [*arguments(call)[-1:]] if call and library.MUTATOR.fullmatch(word_of(outer)) else []

    def functions(self, callee: ast.AST) -> list[Function]:
        """What a call may run, as far as plain names tell."""
        return [each for each in self.binders(callee) if isinstance(each, Function)]

    def number(self, node: ast.AST) -> int | None:
        """The value of an integer constant."""
        if node not in self._numbers:
            self._numbers[node] = None  # for one that is made from itself
            found = self._folded(node)
            self._numbers[node] = None if found is None or found.bit_length() > 128 else found
        return self._numbers[node]

    def _binders(self, node: ast.AST) -> list[ast.AST]:
        meanings = self.program.meanings(node)
        if isinstance(node, ast.Attribute) and not meanings:
            return self._fields(definition_of(node).module, node.attr)
        found = [each for each in meanings if isinstance(each, ast.AST)]
        return _still_standing(found, node) if len(found) > 1 else found

    def _changers_in(self, definition: TopStatement, word: str) -> list[ast.AST]:
        return [each for each in definition.words.get(word, ()) if written_by(each) or self.added(each)]

    def _readers(self, binder: ast.AST) -> list[ast.AST]:
        name = word_of(binder)
        if name == "__init__" and isinstance(scope_of(binder), ast.ClassDef):
            return self.readers(scope_of(binder))
        if isinstance(binder, ast.Lambda):
            return [binder]
        if is_field(binder):
            nodes = definition_of(binder).module.nodes(name)
            return [each for each in nodes if not binds(each) and binder in self.binders(each)]
        return list(self.program.readers(binder, sign=self._sign))

    def _folded(self, node: ast.AST) -> int | None:
        match node:
            case ast.Constant(value=int(value)):
                return value
            case ast.UnaryOp(op=ast.USub() | ast.Invert()) if (inner := self.number(node.operand)) is not None:
                return -inner if isinstance(node.op, ast.USub) else ~inner
            case ast.BinOp() if type(node.op) in _OPERATORS and (left := self.number(node.left)) is not None:
                return None if (right := self.number(node.right)) is None else _OPERATORS[type(node.op)](left, right)
            case ast.Call(args=[inner_node]) if _INTEGER_TYPE.fullmatch(word_of(node)):
                return self.number(inner_node)
            case ast.Name() | ast.Attribute() if self.program.meanings(node) and len(self.binders(node)) == 1:
                outer = parent(self.binders(node)[0])
                return self.number(outer.value) if isinstance(outer, ast.Assign) else None
        return None


def is_field(node: ast.AST) -> bool:
    """Whether the node binds an attribute: `x.name = ...`, or `name` in the body of a class."""
    return binds(node) and (isinstance(node, ast.Attribute) or isinstance(scope_of(node), ast.ClassDef))


def _fields(module: PythonModule, name: str) -> list[ast.AST]:
    is_bound = rb"(?:\s*[-+|]?[:=,]|(?<=def %b))" % name.encode()  # it spares parsing the code that only reads it
    return list(filter(is_field, module.nodes(name, is_bound)))


def written_by(read: ast.AST) -> ast.Call | None:
    """The call that takes it, or an element of it, first. That is how TIRx changes a register."""
    outer = parent(read)
    place = outer if isinstance(outer, ast.Subscript) and outer.value is read else read
    call = parent(place) if isinstance(place, ast.expr) else None
    return call if isinstance(call, ast.Call) and call.args[:1] == [place] else None


def _returned(function: Function) -> list[ast.expr]:
    exits = (each for each in ast.walk(function) if isinstance(each, ast.Return | ast.Yield))
    return [each.value for each in exits if each.value and scope_of(each) is function]


def passed_to(parameter: ast.arg, call: ast.Call) -> list[ast.expr]:
    """The argument that the parameter takes, or else its default and all that it may take."""
    declared, function = parent(parameter), scope_of(parameter)
    assert isinstance(declared, ast.arguments)
    ordered = [*declared.posonlyargs, *declared.args]
    is_bound = isinstance(function, Function) and is_field(function)
    is_bound &= "staticmethod" not in map(word_of, vars(function).get("decorator_list", ()))
    position = ordered.index(parameter) - is_bound if parameter in ordered else None
    if position == -1:
        return []
    if passed := argument(call, position, parameter.arg):
        return [passed]
    if parameter in (declared.vararg, declared.kwarg):
        return arguments(call)
    defaults = [*[None] * (len(ordered) - len(declared.defaults)), *declared.defaults, *declared.kw_defaults]
    default = defaults[[*ordered, *declared.kwonlyargs].index(parameter)]
    return [*filter(None, [default]), *(arguments(call) if is_spread(call) else ())]


def _element(whole: ast.AST, targets: list[ast.expr], target: ast.AST) -> ast.AST:
    items = whole.elts if isinstance(whole, ast.Tuple | ast.List) and isinstance(parent(whole), ast.Assign) else []
    if len(items) != len(targets) or any(isinstance(each, ast.Starred) for each in (*items, *targets)):
        return whole
    return next(item for each, item in zip(targets, items, strict=True) if each is target)


def _still_standing(binders: list[ast.AST], node: ast.AST) -> list[ast.AST]:
    """Less the assignments of its own block of code that come too late, or that a later one surely replaces."""
    outer, start = list(around(node)), span_of(node).start
    if word_of(node) in definition_of(node).declared or any(isinstance(each, _REPEATED) for each in outer):
        return binders
    own = (each for each in binders if scope_of(each) is scope_of(node) and type(parent(each)) in _ASSIGNMENTS)
    ends = {each: span_of(parent(each)).end for each in own}
    blocks = (block for each in outer for block in vars(parent(each)).values() if type(block) is list and each in block)
    siblings = {statement for block in blocks for statement in block}
    latest = max((end for each, end in ends.items() if end <= start and parent(each) in siblings), default=0)
    return [each for each in binders if each not in ends or latest <= ends[each] <= start]
