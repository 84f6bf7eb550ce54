"""A function's body, from syntax to IR."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from ptxfix import _ir as ir
from ptxfix._frontends.cuda.expressions import Expressions
from ptxfix._frontends.cuda.plain import BROKEN, INCLUDE
from ptxfix._frontends.cuda.syntax import USING, Node, Scope, child_of_type, descend
from ptxfix._frontends.cuda.types import SPECIFIERS, Declarator, may_be_class
from ptxfix._ir import Kind, Storage
from ptxfix._model import Step

if TYPE_CHECKING:
    from ptxfix._frontends.cuda.declarations import Declarations

_NO_EFFECT = (
    "break_statement",
    "continue_statement",
    "goto_statement",
    "namespace_alias_definition",
)
_HOLD_STATEMENTS = (
    "compound_statement", "if_statement", "for_statement", "while_statement", "do_statement", "else_clause",
    "for_range_loop", "switch_statement", "case_statement",
)  # fmt: skip


class Body:
    def __init__(self, expressions: Expressions, declarations: "Declarations") -> None:
        self._expressions = expressions
        self._declarations = declarations
        self._syntax = expressions.syntax
        self._function = expressions.function
        expressions.lambda_ = self._lambda

    def lower(self, body: Node, initialisers: Node | None = None) -> None:
        words = self._syntax.words(body)
        self._expressions.is_ordered = (
            not body.has_error
            and BROKEN not in self._syntax.plain.words[self._syntax.range(body)]
            and "goto" not in words
            and not _has_stray_case(body, words)
        )
        self._function.may_jump = not self._expressions.is_ordered
        for each in initialisers.named_children if initialisers else ():
            self._member_initialiser(each)
        self._statement(body)

    def _emit(self, node: Node) -> None:
        self._function.body.append(self._expressions.lower(node))

    def _give_up(self, node: Node, why: str) -> None:
        unmodelled, result = self._expressions.unmodelled(node, why), self._function.result
        returns = result and "return" in self._syntax.words(node)
        self._function.body.append(
            ir.Store(unmodelled.span, ir.Use(unmodelled.span, result), unmodelled, initialises=True)
            if result and returns
            else unmodelled
        )

    def _statement(self, node: Node) -> None:
        method: Callable[[Node], None] | None = getattr(self, f"_{node.type.removesuffix('_statement')}_", None)
        if self._does_not_parse(node):
            self._give_up(node, "this statement does not parse")
            return
        if method:
            method(node)
        elif node.type in SPECIFIERS:
            self._local_type(node)
        elif node.type.endswith("_expression") or node.type in (
            "identifier",
            "true",
            "false",
            "number_literal",
            "qualified_identifier",
            "template_function",
        ):
            self._emit(node)
        elif node.type not in _NO_EFFECT:
            self._give_up(node, "this kind of statement is not modelled")

    def _does_not_parse(self, node: Node) -> bool:
        """An error in a nested statement or a lambda is theirs alone."""
        if self._syntax.is_blanked(node):
            return True
        if not node.has_error:
            return False
        has_broken_head = node.type != "compound_statement" and any(each.is_error for each in node.children)
        is_own_error = node.type not in _HOLD_STATEMENTS or has_broken_head
        return is_own_error and not self._has_only_broken_lambdas(node)

    def _has_only_broken_lambdas(self, node: Node) -> bool:
        """A lambda's body answers for its own errors."""
        if node.is_error or node.is_missing:
            return False
        body = descend(node, "body") if node.type == "lambda_expression" else None
        return all(each == body or self._has_only_broken_lambdas(each) for each in node.children if each.has_error)

    def _children(self, node: Node) -> None:
        for each in node.named_children:
            self._statement(each)

    _init_ = _condition_clause_ = _else_clause_ = _attributed_ = _children

    def _branch(self, node: Node | None, condition: ir.Condition | None = None) -> int:
        expressions, outer = self._expressions, self._expressions.conditions
        expressions.conditions += (condition,) if condition else ()
        with expressions.block(is_conditional=True):
            branch = expressions.branch
            if node:
                self._statement(node)
        expressions.conditions = outer
        return branch

    def _always_returns(self, node: Node | None) -> bool:
        last = node.named_children[-1] if node and node.type == "compound_statement" and node.named_children else None
        is_return = last is not None and last.type == "return_statement" and not self._syntax.token(last).is_conditional
        return is_return and node is not None and not {"break", "continue"} & self._syntax.words(node)

    def _part(self, node: Node, name: str) -> None:
        if part := descend(node, name):
            self._statement(part)

    def _compound_(self, node: Node) -> None:
        with self._expressions.block():
            self._children(node)

    def _expression_(self, node: Node) -> None:
        if self._syntax.text(node) != INCLUDE:
            self._children(node)
            return
        expressions, span = self._expressions, self._syntax.span(node)
        step = expressions.hidden_declarations = Step(span, "an `#include` inside a function is not followed")
        in_reach = [
            expressions.use(each, span)
            for each in expressions.scope.variables()
            if each.storage is not Storage.TEMPLATE
        ]
        result = [ir.Use(span, self._function.result)] if self._function.result else []
        self._function.body.append(
            ir.Unmodelled(span, step.note, (*in_reach, *result, *filter(None, [expressions.this(span)])))
        )

    def _if_(self, node: Node) -> None:
        with self._expressions.block():
            before = len(self._function.body)
            self._part(node, "condition")
            is_plain = self._expressions.is_ordered and len(self._function.body) == before + 1
            test = self._function.body[-1] if is_plain else None
            taken = self._branch(descend(node, "consequence"), ir.Condition(test, True) if test else None)
            other = self._branch(descend(node, "alternative"), ir.Condition(test, False) if test else None)
        self._function.excludes[other] = taken
        if self._always_returns(descend(node, "consequence")):
            self._function.exits.add(taken)

    def _switch_(self, node: Node) -> None:
        with self._expressions.block():
            self._part(node, "condition")
            self._branch(descend(node, "body"))

    def _case_(self, node: Node) -> None:
        scope = self._expressions.scope
        with self._expressions.block(is_conditional=True):
            self._expressions.scope = scope  # what one case declares, the next one sees
            self._children(node)

    def _labeled_(self, node: Node) -> None:
        for each in node.named_children[1:]:
            self._statement(each)

    def _for_(self, node: Node) -> None:
        with self._expressions.block():
            self._part(node, "initializer")
            with self._expressions.block(is_conditional=True, is_loop=True):
                self._part(node, "condition")
                self._branch(descend(node, "body"))
                self._branch(descend(node, "update"))

    _while_ = _for_

    def _do_(self, node: Node) -> None:
        runs_once = [each.text for each in self._syntax.tokens(descend(node, "condition") or node)] in (
            ["(", "0", ")"],
            ["(", "false", ")"],
        )
        with self._expressions.block(is_conditional=True, is_loop=not runs_once):
            self._branch(descend(node, "body"))
            self._part(node, "condition")

    def _for_range_loop_(self, node: Node) -> None:
        expressions, span = self._expressions, self._syntax.span(node)
        with expressions.block(is_conditional=True, is_loop=True):
            self._part(node, "initializer")
            sequence = expressions.lower(descend(node, "right") or node)
            if isinstance(sequence, ir.Braces):
                element: ir.Node = ir.Choice(span, sequence.items)
            else:
                element = ir.Dereference(span, ir.Call(span, ir.Member(span, sequence, "begin"), ()))
            declarator = expressions.types.declarator(descend(node, "declarator"), expressions.types.specified(node))
            self._declare(node, declarator, Storage.PRIVATE, lambda: element)
            self._branch(descend(node, "body"))

    def _return_(self, node: Node) -> None:
        result = self._function.result
        for each in node.named_children:
            value = self._expressions.lower(each)
            if result:
                value = ir.Store(
                    value.span,
                    ir.Use(value.span, result),
                    value,
                    initialises=True,
                    conditions=self._expressions.conditions,
                )
            self._function.body.append(value)

    def _using_declaration_(self, node: Node) -> None:
        named, expressions = child_of_type(node, "qualified_identifier"), self._expressions
        if named and not child_of_type(node, "namespace", "enum"):
            name = expressions.types.name(named, is_use=False)
            if any(name.name in each.members or each.bases for each in ir.enclosing_records(self._function)):
                expressions.scope.names[USING + name.name] = ir.Type(Kind.NAMED, name=name.qualifier)

    def _alias_declaration_(self, node: Node) -> None:
        name, named = descend(node, "name"), descend(node, "type")
        if name and named:
            self._alias(name, self._expressions.types.of(named))

    def _type_definition_(self, node: Node) -> None:
        base = self._base(node)
        for each in node.children_by_field_name("declarator"):
            declarator = self._expressions.types.declarator(each, base)
            if declarator.name:
                self._alias(declarator.name, declarator.type)

    def _alias(self, name: Node, declared: ir.Type) -> None:
        scope, token = self._expressions.scope, self._syntax.token(name)
        scope.names[token.text] = ir.UNKNOWN if token.is_conditional and scope.find(token.text) else declared

    def _local_type(self, node: Node) -> ir.Type | None:
        if descend(node, "body") is None:
            return None
        return self._declarations.local_type(node, self._function, self._expressions.scope)

    def _base(self, node: Node) -> ir.Type:
        specifier = descend(node, "type")
        defined = self._local_type(specifier) if specifier and specifier.type in SPECIFIERS else None
        return self._expressions.types.specified(node, defined)

    def _declaration_(self, node: Node) -> None:
        expressions = self._expressions
        specifier = descend(node, "type")
        meaning = expressions.scope.find(self._syntax.text(specifier)) if specifier else None
        if isinstance(meaning, list) and meaning[0].storage is not Storage.TEMPLATE:
            self._give_up(node, "an expression was read as a declaration")
            return
        base, specifiers = self._base(node), expressions.types.specifiers(node)
        is_common = bool(specifiers & {"static", "extern"}) and not base.const
        storage = Storage.SHARED if "__shared__" in specifiers else Storage.GLOBAL if is_common else Storage.PRIVATE
        for each in node.children_by_field_name("declarator"):
            declarator = expressions.types.declarator(each, base)
            value = descend(each, "value") or descend(node, "value")
            if declarator.function:
                self._declare_with_arguments(each, declarator, storage)
            else:
                self._declare(each, declarator, storage, partial(expressions.lower, value) if value else None)

    def _declare_with_arguments(self, node: Node, declarator: Declarator, storage: Storage) -> None:
        expressions = self._expressions
        listed = descend(declarator.function, "parameters")
        again = self._syntax.as_call(listed) if listed and listed.named_children else None
        if again is None:
            self._give_up(node, "a function is declared inside a function")
            return

        if declarator.type.kind is Kind.UNKNOWN:
            self._give_up(node, "this may run a constructor, of a class that is not known")
            return

        def arguments() -> ir.Node:
            expressions.syntax = again[0]
            try:
                return expressions.lower(again[1])
            finally:
                expressions.syntax = self._syntax

        self._declare(node, declarator, storage, arguments)

    def _declare(
        self, node: Node, declarator: Declarator, storage: Storage, initialiser: Callable[[], ir.Node] | None
    ) -> None:
        name = declarator.name
        if name and name.type == "structured_binding_declarator" and initialiser:
            self._bind_parts(node, name, declarator.type, initialiser())
            return
        if name is None or name.type != "identifier":
            self._give_up(node, "this declaration is not modelled")
            return
        variable = self._variable(name, declarator.type, storage)
        if initialiser:
            value = initialiser()
        elif may_be_class(variable.type) and storage is Storage.PRIVATE:
            value = ir.Braces(variable.span, (), is_default=True)
        else:
            return
        if variable.type.reference and isinstance(value, ir.Braces) and len(value.items) == 1:
            value = value.items[0]
        self._expressions.store(node, ir.Use(variable.span, variable), value, initialises=True)

    def _variable(self, name: Node, declared: ir.Type, storage: Storage) -> ir.Variable:
        scope, token = self._expressions.scope, self._syntax.token(name)
        variable = ir.Variable(token.text, token.place, self._function, declared, storage)
        earlier = scope.find(token.text) if token.is_conditional else None
        scope.names[token.text] = [variable, *earlier] if isinstance(earlier, list) else [variable]
        return variable

    def _bind_parts(self, node: Node, names: Node, declared: ir.Type, value: ir.Node) -> None:
        span = self._syntax.span(node)
        whole = ir.Variable("", span, self._function, declared)
        self._function.body.append(ir.Store(span, ir.Use(span, whole), value, initialises=True))
        for position, name in enumerate(names.named_children):
            part = self._variable(name, replace(ir.DEDUCED, reference=True), Storage.PRIVATE)
            member = ir.Member(span, ir.Use(span, whole), str(position))
            self._function.body.append(ir.Store(span, ir.Use(span, part), member, initialises=True))

    def _member_initialiser(self, node: Node) -> None:
        expressions, span = self._expressions, self._syntax.span(node)
        this, record = expressions.this(span), self._function.record
        listed = child_of_type(node, "argument_list", "initializer_list")
        if this is None or record is None or listed is None or node.has_error:
            self._give_up(node, "this initialiser does not parse")
            return
        name, value = expressions.types.name(node.named_children[0]), expressions.lower(listed)
        field = next((each for each in record.fields if each.name == name.name), None)
        if field is None:
            target: ir.Node = ir.Cast(span, this, ir.Type(Kind.NAMED, name=name, reference=True))
        else:
            target = ir.Member(span, this, name.name)
            if (
                isinstance(value, ir.Braces)
                and len(value.items) == 1
                and (field.type.reference or listed.type == "argument_list")
            ):
                value = value.items[0]
        self._function.body.append(ir.Store(span, target, value, initialises=True))

    def _lambda(self, node: Node) -> ir.Node:
        expressions, span = self._expressions, self._syntax.span(node)
        with expressions.block():
            for capture in (descend(node, "captures") or node).named_children:
                name, value = descend(capture, "left"), descend(capture, "right")
                if capture.type == "lambda_capture_initializer" and name and value:
                    lowered = expressions.lower(value)
                    variable = self._variable(
                        name, replace(ir.DEDUCED, reference=self._syntax.text(capture) == "&"), Storage.PRIVATE
                    )
                    self._function.body.append(ir.Store(span, ir.Use(span, variable), lowered, initialises=True))
            inner = ir.Function("", span, self._function.scope, parent=self._function)
            self._function.lambdas.append(inner)
            self._declarations.lambda_(node, inner, Scope(expressions.scope), expressions)
        return ir.Closure(span, inner)


def _has_stray_case(body: Node, words: frozenset[str]) -> bool:
    """Whether a `case` label jumps into the middle of a block."""
    pending = [body] if "switch" in words else []
    while pending:
        node = pending.pop()
        if node.type == "case_statement" and not (
            node.parent and node.parent.parent and node.parent.parent.type == "switch_statement"
        ):
            return True
        pending += [each for each in node.named_children if each.type.endswith(("statement", "clause", "loop"))]
    return False
