"""Follow a string forward, from where it is written to everything that takes it."""

import ast
import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from ptxfix._embedded.text import HOLE, Literal, Text
from ptxfix._embedded.virtual import is_cuda
from ptxfix._python import library
from ptxfix._python.strings import Strings, is_instruction
from ptxfix._python.syntax import argument, binds, call_of, is_prose, parent, scope_of, word_of
from ptxfix._python.values import Values, is_field, passed_to

_QUESTIONS = frozenset({"startswith", "endswith", "count", "find", "rfind", "index", "len", "hash", "search", "match"})
_STRING_FUNCTIONS = frozenset({"sub", "subn", "join", "format", "replace", "write", "indent", *library.SAME_STRING})
# These compile, hash or show CUDA. Any other function may give it back, or pass it on, to code that changes it.
_ENDS_CUDA = re.compile(r"(?i).*(?:kernel|module|program|compil|build|nvrtc|inline|cuda|jit).*|print|sha\d+|md5")


class Fate(Enum):
    ISSUED = auto()  # as PTX
    CALLED = auto()  # as C++, by `func_call`
    HANDED = auto()  # whole, to a function outside the tree
    UNREAD = auto()
    COMPARED = auto()
    LOST = auto()  # it goes where it is not followed, or into a string that is not known


class Use(NamedTuple):
    fate: Fate
    node: ast.AST  # whose value it is
    texts: tuple[Text, ...]  # the values that hold the literal
    why: str = ""  # it is lost

    @property
    def call(self) -> ast.Call | None:
        """The one that issues it, or is given it."""
        if self.fate not in (Fate.ISSUED, Fate.CALLED, Fate.HANDED):
            return None
        return _call_around(self.node)


def uses_of(strings: Strings, written: ast.AST, literal: Literal) -> list[Use]:
    """Where any step cannot be followed there is a use too, so none is ever left out."""
    uses, seen = list[Use](), {written}
    pending: list[tuple[ast.AST, tuple[Text, ...]]] = [(written, (Text.of(literal),))]
    for node, earlier in pending:
        values = strings.of(node)
        texts = tuple(text for text in values if literal in text.literals)
        # A variable that was given another string rightly does not hold it.
        if not texts and (not isinstance(node, ast.Name) or any(HOLE in text.string for text in values)):
            uses.append(Use(Fate.LOST, node, earlier))
        for step in _onward(strings.values, node, texts) if texts else ():
            if isinstance(step, Fate):
                uses.append(Use(step, node, texts))
            elif step not in seen:
                seen.add(step)
                pending.append((step, texts))
    return uses


def _onward(values: Values, node: ast.AST, texts: tuple[Text, ...]) -> Iterator[Fate | ast.AST]:
    """The nodes that take the string from this one, and how it ends here."""
    match outer := parent(node):
        case _ if isinstance(node, ast.AugAssign):
            yield from _stored(values, node.target)
        case ast.Attribute() if any(map(is_instruction, texts)):
            yield outer
        case _ if is_prose(node) and any(map(is_cuda, texts)):  # a generator prints its code
            yield Fate.HANDED
        case _ if call := _call_around(node):
            yield from _in_call(values, node, call, texts)
        case ast.Compare(ops=[ast.Is() | ast.IsNot(), *_]) | ast.Expr():
            pass
        case ast.Compare() | ast.Dict() if isinstance(outer, ast.Compare) or node in outer.keys:
            yield Fate.COMPARED
        case ast.Assign(targets):
            yield from (each for target in targets for each in _stored(values, target))
        case ast.AnnAssign(target) | ast.For(target) | ast.comprehension(target):
            yield from _stored(values, target)
        case ast.Return() if not is_field(scope_of(outer)):
            calls = list(map(call_of, values.readers(scope_of(outer))))
            yield from [call or Fate.LOST for call in calls] or [Fate.UNREAD]
        case ast.Return() | ast.NamedExpr() | ast.Lambda() | ast.Yield() | ast.arguments():
            yield Fate.LOST
        case _ if is_prose(node) or vars(outer).get("test") is node:
            pass
        case ast.FormattedValue():
            yield parent(outer)
        case _:
            yield outer if isinstance(outer, ast.expr | ast.AugAssign) else Fate.LOST


def _call_around(node: ast.AST) -> ast.Call | None:
    """The call that has it as its function, an argument or its receiver."""
    outer = parent(node)
    if isinstance(outer, ast.Attribute):
        return call_of(outer)
    outer = parent(outer) if isinstance(outer, ast.keyword) else outer
    return outer if isinstance(outer, ast.Call) else None


def _in_call(values: Values, node: ast.AST, call: ast.Call, texts: tuple[Text, ...]) -> Iterator[Fate | ast.AST]:
    name, assembly = word_of(call), library.assembly(call)
    declared = (each for function in values.functions(call.func) for each in ast.walk(function.args))
    if node in (call.func, assembly and assembly.code, library.tile_instruction(call)):
        yield Fate.ISSUED
    elif node is library.cpp_source(call):
        yield Fate.CALLED
    elif name in _QUESTIONS or (name == "replace" and node is argument(call, 0)):
        yield Fate.COMPARED
    elif name in _STRING_FUNCTIONS or parent(node) is call.func:
        yield call
    elif parameters := [each for each in declared if isinstance(each, ast.arg) and node in passed_to(each, call)]:
        yield from (each for parameter in parameters for each in values.readers(parameter))
    elif not is_prose(node):
        is_kept = library.MUTATOR.fullmatch(name) or values.binders(call.func) or values.program.may_run_a_method(call)
        is_passed_on = not _ENDS_CUDA.fullmatch(name) and any(map(is_cuda, texts))
        yield Fate.LOST if is_kept or is_passed_on else Fate.HANDED


def _stored(values: Values, target: ast.AST) -> Iterator[Fate | ast.AST]:
    """Any file may read a field or an item, so only a variable is followed."""
    if isinstance(target, ast.Tuple | ast.List):
        yield from (step for each in target.elts for step in _stored(values, each))
    elif isinstance(target, ast.Name) and not is_field(target):
        readers = (each for each in values.readers(target) if each is not target)
        reads = [each for each in readers if not binds(each) or type(parent(each)) is ast.AugAssign]
        yield from reads if reads else (Fate.UNREAD,)
    else:
        yield Fate.LOST
