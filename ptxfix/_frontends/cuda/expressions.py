"""C++ expressions, from syntax to IR."""

import itertools
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from ptxfix import _ir as ir
from ptxfix._frontends.cuda import inline_ptx
from ptxfix._frontends.cuda.plain import EITHER
from ptxfix._frontends.cuda.syntax import Node, Scope, Syntax, Unit, descend
from ptxfix._frontends.cuda.tokens import TokenKind, integer
from ptxfix._frontends.cuda.types import Types
from ptxfix._ir import Kind, Storage
from ptxfix._model import Step
from ptxfix._source import Span

_CASTS = ("static_cast", "reinterpret_cast", "const_cast", "dynamic_cast")
_NAMES = (
    "identifier",
    "type_identifier",
    "primitive_type",
    "qualified_identifier",
    "template_function",
    "template_type",
)
_OPAQUE = {
    "string_literal": "a string",
    "concatenated_string": "a string",
    "offsetof_expression": "a member's offset",
    "requires_expression": "a truth value",
}
_BUILT_IN_VALUES = ("threadIdx", "blockIdx", "blockDim", "gridDim", "warpSize", EITHER)


@cache
def _method_for(kind: str) -> str:
    return f"_{kind.removesuffix('_expression')}_"


class Expressions:
    """Lowers the expressions of one function, and keeps its place in scopes and control flow."""

    def __init__(self, syntax: Syntax, unit: Unit, function: ir.Function, scope: Scope) -> None:
        self.syntax = syntax
        self.unit = unit
        self.function = function
        self.scope = scope
        self.is_ordered = False  # whether control flow is structured, so that moments mean something
        self.lambda_: Callable[[Node], ir.Node] = lambda node: self.unmodelled(node, "this lambda is not modelled")
        self.hidden_declarations: Step | None = None  # code that was not read, and may declare any name
        self.conditions: tuple[ir.Condition, ...] = ()
        self._shadowed: dict[str, Step] = {}
        self._clock = itertools.count()
        self._branches: tuple[int, ...] = ()
        self._loops: tuple[int, ...] = ()

    @property
    def types(self) -> Types:
        return Types(self.syntax, self.unit, self.function, self.scope, self.lower)

    @contextmanager
    def block(self, *, is_conditional: bool = False, is_loop: bool = False) -> Iterator[None]:
        outer = self.scope, self._branches, self._loops
        self.scope = Scope(self.scope)
        self._branches += (next(self._clock),) * is_conditional
        self._loops += (next(self._clock),) * is_loop
        try:
            yield
        finally:
            self.scope, self._branches, self._loops = outer

    @property
    def branch(self) -> int:
        return self._branches[-1]

    def moment(self, *, is_conditional: bool = False) -> ir.Moment | None:
        branches = self._branches + (next(self._clock),) * is_conditional
        return ir.Moment(next(self._clock), branches, self._loops) if self.is_ordered else None

    def use(self, variable: ir.Variable, span: Span) -> ir.Use:
        return ir.Use(span, variable, self.moment() if variable.owner is self.function else None)

    def temporary(self, declared: ir.Type, value: ir.Node, span: Span) -> ir.Node:
        return ir.Store(span, ir.Use(span, ir.Variable("", span, self.function, declared)), value, initialises=True)

    def unmodelled(self, node: Node, why: str) -> ir.Unmodelled:
        """Give up on a piece of code, and on everything that it names."""
        span, named = self.syntax.span(node), list[ir.Node]()
        for word in self.syntax.words(node):
            self.unit.unreadable.setdefault(word, Step(span, f"`{word}` is named here, and {why}"))
            meaning = self.scope.find(word)
            if isinstance(meaning, list):
                named += [self.use(each, span) for each in meaning if each.storage is not Storage.TEMPLATE]
            else:
                self._shadowed.setdefault(word, Step(span, why))
        if this := self.this(span):
            named.append(this)
        return ir.Unmodelled(span, why, tuple(named))

    def this(self, span: Span) -> ir.Node | None:
        variable = self._this_variable()
        return ir.Dereference(span, ir.Use(span, variable)) if variable else None

    def _this_variable(self) -> ir.Variable | None:
        function = self.function
        while function.parent:
            function = function.parent
        return function.this

    def lower(self, node: Node) -> ir.Node:
        kind = node.type
        if kind in _NAMES:
            return self._name(node)
        if kind in _OPAQUE:
            return ir.Runtime(self.syntax.span(node), _OPAQUE[kind])
        method: Callable[[Node], ir.Node] | None = getattr(self, _method_for(kind), None)
        return method(node) if method else self.unmodelled(node, "this kind of expression is not modelled")

    def _field(self, node: Node, name: str) -> ir.Node:
        child = node.child_by_field_name(name)
        return self.lower(child) if child else self.unmodelled(node, "this expression does not parse")

    def items(self, node: Node) -> tuple[ir.Node, ...]:
        return tuple(self.lower(each) for each in node.named_children)

    def _name(self, node: Node, *, is_callee: bool = False) -> ir.Node:
        span, word = self.syntax.span(node), self.syntax.text(node)
        if self.syntax.is_blanked(node):
            return self.unmodelled(node, "this expression does not parse")
        meaning = self.scope.find(word) if node.type != "qualified_identifier" else None
        if isinstance(meaning, list) and meaning[0].storage is not Storage.TEMPLATE:
            if node.type.startswith("template"):
                return self.unmodelled(node, "a comparison was read as a template")
            uses = tuple(self.use(each, span) for each in meaning)
            return uses[0] if len(uses) == 1 else ir.Choice(span, uses)
        if meaning is None and word in _BUILT_IN_VALUES:
            return ir.Runtime(span, f"`{word}`")
        hidden = self.hidden_declarations or self._shadowed.get(word)
        if meaning is None and hidden and not is_callee and node.type == "identifier":
            return ir.Unmodelled(hidden.span, f"`{word}` may be declared here, and {hidden.note}")
        name = self.types.name(node)
        if name.qualifier is None and (used := self.scope.namespace_of(word)):
            name.qualifier = used
        return self._outer_name(name, span)

    def _outer_name(self, name: ir.Name, span: Span) -> ir.Node:
        this, variable = self.this(span), self._this_variable()
        if this is None or variable is None or name.alias or name.parameter:
            return name
        record = variable.owner.record
        if record is None:
            return name
        members = record.members.get(name.name, ())
        is_own = name.name in record.inherited or any(
            isinstance(each, ir.Function) or (isinstance(each, ir.Variable) and each.is_field) for each in members
        )
        if is_own and not name.qualifier:
            self.unit.names[name.name].pop()
            return ir.Member(span, this, name.name, name.arguments)
        if record.bases or is_own:  # which class has it, if any, is for the proof to say
            name.receiver = this
        return name

    def _number_literal_(self, node: Node) -> ir.Node:
        span, text = self.syntax.span(node), self.syntax.text(node)
        if literal := integer(text):
            return ir.Integer(span, *literal, is_from_macro=self.syntax.token(node).use is not None)
        digits = re.match(r"[\d.]+(?:[eE][-+]?\d{1,2})?", text.replace("'", ""))
        if digits is None or text[:2] in ("0x", "0X") or digits[0].count(".") > 1:
            return ir.Unmodelled(span, "this number is not modelled")
        return ir.Operation(span, ir.VARYING, (ir.Integer(span, int(min(float(digits[0]), 2**40)), 64),))

    def _char_literal_(self, node: Node) -> ir.Node:
        span = self.syntax.span(node)
        return ir.Operation(span, ir.VARYING, (ir.Integer(span, 255),))

    def _alignof_(self, node: Node) -> ir.Node:
        """Any power of two between these acts as they do on an address."""
        span = self.syntax.span(node)
        return ir.Choice(
            span, tuple(ir.Integer(span, each, 64, signed=False, is_from_macro=True) for each in (1, 1024))
        )

    def _true_(self, node: Node) -> ir.Node:
        return ir.Integer(
            self.syntax.span(node), int(node.type == "true"), is_from_macro=self.syntax.token(node).use is not None
        )

    _false_ = _true_

    def _null_(self, node: Node) -> ir.Node:
        return ir.Null(self.syntax.span(node))

    def _this_(self, node: Node) -> ir.Node:
        this = self.this(self.syntax.span(node))
        return this.pointer if isinstance(this, ir.Dereference) else self.unmodelled(node, "the class is not known")

    def _parenthesized_(self, node: Node) -> ir.Node:
        return (
            self.lower(node.named_children[0]) if node.named_children else self.unmodelled(node, "this does not parse")
        )

    def _comma_(self, node: Node) -> ir.Node:
        left = self._field(node, "left")
        self.function.body.append(left)
        return self._field(node, "right")

    def _conditional_(self, node: Node) -> ir.Node:
        test = self._field(node, "condition")
        self.function.body.append(test)
        options = []
        for name in ("consequence", "alternative"):
            with self.block(is_conditional=True):
                options.append(self._field(node, name))
        return ir.Choice(self.syntax.span(node), tuple(options), (ir.Condition(test, True), ir.Condition(test, False)))

    def _operator(self, node: Node) -> str:
        return (descend(node, "operator") or node).type

    def _binary_(self, node: Node) -> ir.Node:
        symbol, left = self._operator(node), self._field(node, "left")
        if symbol in ("&&", "||"):
            with self.block(is_conditional=True):
                right = self._field(node, "right")
        else:
            right = self._field(node, "right")
        return ir.Operation(self.syntax.span(node), symbol, (left, right))

    def _unary_(self, node: Node) -> ir.Node:
        return ir.Operation(self.syntax.span(node), self._operator(node), (self._field(node, "argument"),))

    def _pointer_(self, node: Node) -> ir.Node:
        kind = ir.AddressOf if self._operator(node) == "&" else ir.Dereference
        return kind(self.syntax.span(node), self._field(node, "argument"))

    def _assignment_(self, node: Node) -> ir.Node:
        symbol, span = self._operator(node), self.syntax.span(node)
        value, target = self._field(node, "right"), self._field(node, "left")
        if isinstance(target, ir.Operation):
            return self.unmodelled(node, "a declaration was read as an expression")
        if symbol != "=":
            old = (
                ir.Operation(span, ir.VARYING, (target,))
                if self._loops or not self.is_ordered or not self._is_own(target)
                else target
            )
            value = ir.Operation(span, symbol[:-1], (old, value))
            self.function.body.append(ir.Operation(span, ir.OVERLOAD, (target, value.operands[1]), symbol))
        return self.store(node, target, value)

    def _is_own(self, target: ir.Node) -> bool:
        return (
            isinstance(target, ir.Use) and target.variable.owner is self.function and not target.variable.type.reference
        )

    def _update_(self, node: Node) -> ir.Node:
        symbol, span = self._operator(node), self.syntax.span(node)
        target = self._field(node, "argument")
        self.function.body.append(ir.Operation(span, ir.OVERLOAD, (target,), symbol))
        self.function.body.append(ir.Operation(span, ir.OVERLOAD, (target, ir.Integer(span, 0)), symbol))
        step = ir.Operation(span, symbol[0], (ir.Operation(span, ir.VARYING, (target,)), ir.Integer(span, 1)))
        return self.store(node, target, step)

    def store(self, node: Node, target: ir.Node, value: ir.Node, *, initialises: bool = False) -> ir.Node:
        """The store joins the body. What is returned reads its target afterwards."""
        span = self.syntax.span(node)
        is_compound = node.type in ("assignment_expression", "update_expression") and self._operator(node) != "="
        moment = self.moment(is_conditional=self.syntax.token(node).is_conditional)
        self.function.body.append(ir.Store(span, target, value, moment, initialises, is_compound, self.conditions))
        if isinstance(target, ir.Use):
            return (
                ir.Choice(span, (target, self.use(target.variable, span)))
                if node.type == "update_expression"
                else self.use(target.variable, span)
            )
        return target

    def _field_(self, node: Node) -> ir.Node:
        span, base, named = self.syntax.span(node), self._field(node, "argument"), descend(node, "field")
        if named is None or self._operator(node) not in (".", "->"):
            return self.unmodelled(node, "pointers to members are not modelled")
        if self._operator(node) == "->":
            base = ir.Dereference(span, base, is_arrow=True)
        name = self.types.name(named, is_use=False)
        return ir.Member(span, base, name.name, name.arguments)

    def _subscript_(self, node: Node) -> ir.Node:
        span, base = self.syntax.span(node), self._field(node, "argument")
        indices = self.items(descend(node, "indices") or node)
        return (
            ir.Index(span, base, indices[0])
            if len(indices) == 1
            else ir.Unmodelled(span, "several indices", (base, *indices))
        )

    def _cast_(self, node: Node) -> ir.Node:
        named = descend(node, "type") or node
        first, last = self.syntax.text(named), self.syntax.tokens(named)[-1].text
        declarator, meaning = descend(named, "declarator"), self.scope.find(first)
        is_variable = isinstance(meaning, list) and meaning[0].storage is not Storage.TEMPLATE
        is_call_or_element = last in (")", "]") and declarator is not None and not self._has_pointer(declarator)
        if is_variable or is_call_or_element:
            return self.unmodelled(node, "an expression was read as a cast")
        return self._converted(self.types.of(named), self._field(node, "value"), node)

    def _has_pointer(self, declarator: Node) -> bool:
        return any(
            left.text in "*&" and right.text == ")"
            for left, right in itertools.pairwise(self.syntax.tokens(declarator))
        )

    def _converted(self, declared: ir.Type, value: ir.Node, node: Node) -> ir.Node:
        span = self.syntax.span(node)
        if declared.kind is Kind.NAMED and not declared.reference:  # it may be a class
            return self.temporary(declared, value, span)
        return ir.Cast(span, value, declared)

    def _compound_literal_(self, node: Node) -> ir.Node:
        named = descend(node, "type") or node
        declared = self.types.of(named) if named.type == "type_descriptor" else self.types.base(named)
        return self.temporary(declared, self._field(node, "value"), self.syntax.span(node))

    def _initializer_list_(self, node: Node) -> ir.Node:
        pairs = [each for each in node.named_children if each.type == "initializer_pair"]
        if not pairs:
            return ir.Braces(self.syntax.span(node), self.items(node))
        names = tuple(self.syntax.tokens(each)[1].text for each in pairs)
        if len(pairs) < len(node.named_children) or any(
            len(each.children_by_field_name("designator")) != 1 for each in pairs
        ):
            return self.unmodelled(node, "these designators are not modelled")
        return ir.Braces(self.syntax.span(node), tuple(self._field(each, "value") for each in pairs), names)

    _argument_list_ = _initializer_list_

    def _sizeof_(self, node: Node) -> ir.Node:
        named = descend(node, "type")
        return ir.SizeOf(self.syntax.span(node), self.types.of(named) if named else ir.UNKNOWN)

    def _parameter_pack_expansion_(self, node: Node) -> ir.Node:
        return ir.Expansion(self.syntax.span(node), self._field(node, "pattern"))

    def _fold_(self, node: Node) -> ir.Node:
        if self._operator(node) in ("*", "<<"):
            return self.unmodelled(node, "this fold is not modelled")
        with self.block(is_conditional=True, is_loop=True):
            return ir.Operation(self.syntax.span(node), ir.MIX, self.items(node))

    def _lambda_(self, node: Node) -> ir.Node:
        return self.lambda_(node)

    def _call_(self, node: Node) -> ir.Node:
        callee, listed = descend(node, "function"), descend(node, "arguments")
        if callee is None or listed is None:
            return self.unmodelled(node, "this call does not parse")
        first = self.syntax.token(callee)
        with self.block(is_conditional=True):  # the callee may be a macro that drops them, as `assert` does
            arguments = self.items(listed)
        if statement := self.syntax.plain.asms.get(first):
            return inline_ptx.lower(
                statement,
                arguments,
                self.function,
                self.unit,
                lambda *each: self.store(node, *each),
                self.syntax.span(node),
            )
        if (
            first.text in _CASTS
            and (named := descend(callee, "arguments"))
            and len(arguments) == len(named.named_children) == 1
        ):
            return self._converted(self.types.of(named.named_children[0]), arguments[0], node)
        target = self._name(callee, is_callee=True) if callee.type in _NAMES else self.lower(callee)
        if (
            isinstance(target, ir.Name)
            and target.alias
            and not target.alias.name
            and not target.alias.record
            and len(arguments) == 1
        ):
            return ir.Cast(self.syntax.span(node), arguments[0], target.alias)
        call = ir.Call(self.syntax.span(node), target, arguments)
        if isinstance(target, ir.Name):
            named_by = (
                each for each in self.syntax.tokens(callee) if each.kind is TokenKind.WORD and each.text == target.name
            )
            self.unit.calls[next(named_by, first)] = (self.function, call)
        return call
