"""The value of an expression."""

from tree_sitter import Node

from ptxfix import _limits
from ptxfix._cuda.heads import Kind
from ptxfix._cuda.lexer import integer, words_of
from ptxfix._cuda.occurrences import first_mark, parts
from ptxfix._proof.trace import values
from ptxfix._proof.trace.calls import of_call
from ptxfix._proof.trace.functions import Context, GaveUpError, name_of
from ptxfix._proof.trace.names import of_field, of_name
from ptxfix._proof.trace.tracer import Tracer
from ptxfix._proof.trace.values import NOTHING, NUMBER, Base, Mark, Value
from ptxfix._source import readable

_NAMES = ("identifier", "type_identifier", "qualified_identifier", "template_function")
_NUMBERS = ("sizeof_expression", "alignof_expression", "offsetof_expression", "true", "false", "char_literal")
_AS_THEIR_LAST_PART = (
    "parenthesized_expression",
    "cast_expression",
    "comma_expression",
    "update_expression",
    "parameter_pack_expansion",
    "initializer_pair",
    "parameter_declaration",
    "condition_clause",
    "assignment_expression",
)
_LISTS = (
    "initializer_list",
    "argument_list",
    "parameter_list",
    "compound_literal_expression",
    "subscript_argument_list",
)
_TESTS = ("==", "!=", "<", ">", "<=", ">=", "&&", "||", "!")


class Trace(Tracer):
    _count = _nesting = 0

    def of(self, node: Node | None, context: Context, depth: int = 0) -> Value:
        if node is None:
            return NOTHING
        self._count += 1
        self._nesting += 1
        try:
            if self._count > _limits.TRACED_EXPRESSIONS or self._nesting > _limits.NESTING // 2:
                raise GaveUpError
            value = self._expression(node, context, depth)
        except GaveUpError:
            value = values.unknown(context.step(node, "is as far as the trace goes"))
        finally:
            self._nesting -= 1
        if value.base is Base.SHARED and (hook := context.syntax.hook_around(node)):
            step = context.step(node, f"goes through `{hook}`, which a build may replace")
            return value.marked(Mark.FLAG, step).marked(Mark.UNREADABLE, step)
        if context.syntax.varying and (macro := context.syntax.varying.get(context.syntax.place(node))):
            return value.marked(Mark.FLAG, context.step(node, f"depends on `{macro}`, which a build may set"))
        return value

    def _expression(self, node: Node, context: Context, depth: int) -> Value:
        kind, field = node.type, node.child_by_field_name
        if kind == "number_literal":
            return _literal(node, context)
        if kind in _NAMES:
            return of_name(self, node, context, depth)
        if kind == "call_expression":
            return of_call(self, node, context)
        if kind in ("binary_expression", "unary_expression"):
            return self._operation(node, context)
        if kind in ("subscript_expression", "pointer_expression"):
            return self._element(node, context, depth)
        if kind == "field_expression":
            return self._member(node, context, depth)
        if kind == "conditional_expression":
            return values.one_of(self.of(field(each), context, depth) for each in ("consequence", "alternative"))
        if kind in _AS_THEIR_LAST_PART and node.named_child_count:
            return self.of(node.named_children[-1], context, depth)
        if kind in _LISTS:
            items = [self.of(each, context) for each in parts(field("value") or node)]
            return items[0] if len(items) == 1 and not field("value") else values.total(items).uncertain()
        if kind == "sizeof_expression" and self._may_be_large(node.text or b""):
            return NUMBER.marked(Mark.RUN_TIME, context.step(node, "may be of any size"))
        if kind in ("null", "this"):
            return NOTHING
        return NUMBER if kind in _NUMBERS else values.unknown(context.step(node, "is not followed"))

    def _may_be_large(self, size: bytes) -> bool:
        named = (each for word in words_of(size) for each in self.functions.declaring(word))
        return b"[" in size or any(b"[" in each.code for each in named if each.kind is not Kind.FUNCTION)

    def _operation(self, node: Node, context: Context) -> Value:
        field, step = node.child_by_field_name, context.step(node, "is a constant")
        symbol = readable((field("operator") or node).text or b"")
        if symbol in _TESTS:
            return NUMBER
        if node.type == "binary_expression":
            return values.applied(symbol, self.of(field("left"), context), self.of(field("right"), context), step)
        value = self.of(field("argument"), context)
        if symbol in ("-", "~") and value.constant is not None:
            return values.applied("-", values.constant(-1 if symbol == "~" else 0, step), value, step)
        return value

    def _element(self, node: Node, context: Context, depth: int) -> Value:
        whole = self.of(node.child_by_field_name("argument"), context, depth + (-1 if first_mark(node) == b"&" else 1))
        indices = node.child_by_field_name("indices")
        if indices is None:
            return whole
        if whole.base is not Base.SHARED and depth >= 0:
            return whole.uncertain()
        return values.applied("+", whole, self.of(indices, context), context.step(node, ""))

    def _member(self, node: Node, context: Context, depth: int) -> Value:
        whole, name = self.of(node.child_by_field_name("argument"), context).uncertain(), name_of(node)
        if name in (b"x", b"y", b"z", b"w") or depth < 0:
            return whole
        terms = [each for each in (whole, of_field(self, name, depth)) if each.base is not Base.NOTHING]
        value = values.total(terms) if terms else values.unknown(context.step(node, "is not followed"))
        is_plain = whole.base is Base.SHARED or self.functions.is_a_plain_field(name)
        return value if is_plain else value.marked(Mark.BY_NAME, context.step(node, ""))


def _literal(node: Node, context: Context) -> Value:
    text = readable(node.text or b"")
    number = integer(text.lstrip("+-"))
    if number is None:
        return NUMBER
    return values.constant(-number if text[0] == "-" else number, context.step(node, "is a constant"))
