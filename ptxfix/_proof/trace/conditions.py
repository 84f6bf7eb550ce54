"""A statement that some instantiations, or some builds, leave out gives no certain chain."""

import re

from tree_sitter import Node

from ptxfix._cuda.occurrences import FUNCTIONS, ancestors, returns_of
from ptxfix._model import Step
from ptxfix._proof.trace.functions import Context, Functions
from ptxfix._proof.trace.values import Mark, Value

BUILT_IN = frozenset({b"threadIdx", b"blockIdx", b"blockDim", b"gridDim", b"warpSize"})
_WORD = re.compile(rb"[A-Za-z_]\w*")


def under_conditions(
    functions: Functions, value: Value, node: Node, context: Context, use: Node | None = None
) -> Value:
    """An `#if` around the use too does not count."""
    if arm := context.syntax.varying_arm(node, use):
        return value.marked(Mark.FLAG, Step(arm.directive.span, f"depends on `{arm.condition}`, which a build decides"))
    if Mark.PEER in value.marks:
        conditions = filter(None, (each.child_by_field_name("condition") for each in ancestors(node)))
        if any(_may_be_constant(functions, each, context) for each in conditions) or _follows_a_constant_return(node):
            return value.uncertain()
    return value


def _may_be_constant(functions: Functions, condition: Node, context: Context) -> bool:
    if _is_constexpr(condition.parent):
        return True
    text = condition.text or b""
    names = set(_WORD.findall(text))
    declared = [each for name in names for each in functions.occurrences(context.syntax, name).declarations]
    if any(each.scope.type == "template_declaration" or _is_constexpr(each.holder) for each in declared):
        return True
    return not (declared or names & BUILT_IN or b"()" in text)


def _follows_a_constant_return(node: Node) -> bool:
    function = next((each for each in ancestors(node) if each.type in FUNCTIONS), None)
    earlier = (each for each in returns_of(function) if each.end_byte <= node.start_byte) if function else ()
    return any(_is_constexpr(outer) for each in earlier for outer in ancestors(each) if outer.type == "if_statement")


def _is_constexpr(node: Node | None) -> bool:
    return node is not None and any(each.text == b"constexpr" for each in node.children)
