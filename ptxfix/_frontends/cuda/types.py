"""Names, types and declarators, from syntax to IR."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from ptxfix import _ir as ir
from ptxfix._frontends.cuda.syntax import Node, Scope, Syntax, Unit, child_of_type, descend
from ptxfix._ir import Kind, Storage

_FIXED_WIDTH = re.compile(r"(u?)int(?:_least|_fast)?(\d+)_t")
_INTEGERS = {
    "bool": (1, False), "char": (8, True), "short": (16, True), "int": (32, True), "long": (64, True),
    "unsigned": (32, False), "signed": (32, True), "uint": (32, False), "ushort": (16, False), "ulong": (64, False),
    "size_t": (64, False), "uintptr_t": (64, False), "intptr_t": (64, True), "ptrdiff_t": (64, True),
    "ssize_t": (64, True), "uintmax_t": (64, False), "intmax_t": (64, True), "char16_t": (16, False),
    "char32_t": (32, False), "char8_t": (8, False),
}  # fmt: skip
TEMPLATE_IDS = ("template_type", "template_function", "template_method")
SPECIFIERS = ("struct_specifier", "class_specifier", "union_specifier", "enum_specifier")


@lru_cache(maxsize=4096)
def built_in(word: str) -> ir.Type | None:
    if fixed := _FIXED_WIDTH.fullmatch(word):
        return ir.Type(Kind.INTEGER, int(fixed[2]), not fixed[1])
    if word in _INTEGERS:
        return ir.Type(Kind.INTEGER, *_INTEGERS[word])
    return ir.Type(Kind.FLOAT) if word in ("float", "double") else ir.Type(Kind.VOID) if word == "void" else None


def may_be_class(declared: ir.Type) -> bool:
    """Or an array of them."""
    if declared.kind is Kind.ARRAY and declared.element and not declared.reference:
        return may_be_class(declared.element)
    return declared.kind in (Kind.NAMED, Kind.RECORD) and not declared.reference


class Declarator(NamedTuple):
    name: Node | None
    type: ir.Type  # for a function, of its result
    function: Node | None = None  # the part with the parameters
    is_pack: bool = False


class Types:
    """Reads in the scope of one function, class or variable."""

    def __init__(
        self, syntax: Syntax, unit: Unit, owner: ir.Function, scope: Scope, expression: Callable[[Node], ir.Node]
    ) -> None:
        self._syntax = syntax
        self._unit = unit
        self._owner = owner
        self._scope = scope
        self._expression = expression

    def name(self, node: Node, qualifier: ir.Name | None = None, *, is_use: bool = True) -> ir.Name:
        if node.type == "dependent_name" and node.named_children:
            return self.name(node.named_children[0], qualifier, is_use=is_use)
        if node.type in ("qualified_identifier", "nested_namespace_specifier") and (last := descend(node, "name")):
            scope = descend(node, "scope")
            outer = self.name(scope, qualifier) if scope else ir.Name(self._syntax.span(node), "", self._owner)
            return self.name(last, outer, is_use=is_use)
        arguments = descend(node, "arguments") if node.type in TEMPLATE_IDS else None
        name = ir.Name(self._syntax.span(node), self._syntax.text(node), self._owner, qualifier)
        name.arguments = self.arguments(arguments) if arguments else None
        for each in name.arguments or ():
            if each.name:
                each.name.argument_of = name
        meaning = None if qualifier else self._scope.find(name.name)
        if name.name == "decltype":
            name.alias = ir.UNKNOWN
        elif isinstance(meaning, ir.Type):
            name.alias = meaning
        elif meaning and meaning[0].storage is Storage.TEMPLATE:
            name.parameter = meaning[0]
        else:
            name.alias = built_in(name.name)
        if is_use:
            self._unit.names.setdefault(name.name, []).append(name)
        return name

    def arguments(self, node: Node) -> tuple[ir.Type, ...]:
        return tuple(self._argument(each) for each in node.named_children)

    def _argument(self, node: Node) -> ir.Type:
        if node.type == "parameter_pack_expansion" and (pattern := descend(node, "pattern")):
            return ir.Type(Kind.UNKNOWN, extent=ir.Expansion(self._syntax.span(node), self._value(pattern)))
        if node.type != "type_descriptor":
            return ir.Type(Kind.UNKNOWN, extent=self._expression(node))
        declarator = descend(node, "declarator")
        meaning = self._scope.find(self._syntax.text(node))
        is_variable = isinstance(meaning, list) and meaning[0].storage is not Storage.TEMPLATE
        if is_variable or (declarator and declarator.type == "abstract_function_declarator"):
            return ir.Type(Kind.UNKNOWN, extent=self._value(node))
        return self.of(node)

    def _value(self, node: Node) -> ir.Node:
        """What the grammar took for a type may be a value: `N`, or `f(N)`."""
        if node.type != "type_descriptor":
            return self._expression(node)
        named = descend(node, "type") or node
        declarator, span = descend(node, "declarator"), self._syntax.span(node)
        if listed := descend(declarator, "parameters"):
            return ir.Call(span, self._expression(named), tuple(map(self._read_as_parameter, listed.named_children)))
        if declarator:
            return self._mixed(node)
        return self._expression(named)

    def _read_as_parameter(self, node: Node) -> ir.Node:
        named = None if descend(node, "declarator") else descend(node, "type")
        return self._expression(named) if named else self._mixed(node)

    def _mixed(self, node: Node) -> ir.Node:
        words = (self._expression(each) for each in _leaves(node) if each.type in ("type_identifier", "identifier"))
        return ir.Operation(self._syntax.span(node), ir.MIX, tuple(words))

    def of(self, node: Node) -> ir.Type:
        """The type of a type descriptor or a parameter."""
        return self.declarator(descend(node, "declarator"), self.specified(node)).type

    def specified(self, node: Node, base: ir.Type | None = None) -> ir.Type:
        """What a declaration's specifiers say, before any declarator."""
        specifier = descend(node, "type")
        base = base or (self.base(specifier) if specifier else ir.Type(Kind.VOID))
        return replace(base, const=True) if self._is_const(node) else base

    def base(self, node: Node) -> ir.Type:
        if node.type == "sized_type_specifier":
            words = self._syntax.words(node)
            bits = next((_INTEGERS[word][0] for word in ("long", "short", "char") if word in words), 32)
            return ir.Type(Kind.FLOAT) if "double" in words else ir.Type(Kind.INTEGER, bits, "unsigned" not in words)
        if node.type == "placeholder_type_specifier":
            return replace(ir.DEDUCED, reference=self._syntax.text(node) == "decltype")
        if node.type == "decltype":
            return self._declared_type(node)
        if node.type in (*SPECIFIERS, "dependent_type"):
            named = descend(node, "name") or (node.named_children[0] if node.type == "dependent_type" else None)
            return self.base(named) if named else ir.UNKNOWN
        name = self.name(node)
        return name.alias if name.alias and not name.alias.record else ir.Type(Kind.NAMED, name=name)

    def _declared_type(self, node: Node) -> ir.Type:
        meaning = self._scope.find(self._syntax.text(node.named_children[0])) if node.named_children else None
        variables = meaning if isinstance(meaning, list) and node.named_children[0].type == "identifier" else []
        if len(variables) == 1 and variables[0].type.kind is not Kind.DEDUCED:
            return variables[0].type
        return ir.Type(Kind.UNKNOWN, reference=True)  # it may be one, and an alias is the cautious reading

    def declarator(self, node: Node | None, declared: ir.Type) -> Declarator:
        is_pack = False
        while node is not None:
            kind = node.type.removeprefix("abstract_")
            inner = descend(node, "declarator")
            if kind == "pointer_declarator":
                declared = ir.Type(Kind.POINTER, element=declared, const=self._is_const(node))
            elif kind == "array_declarator":
                size = descend(node, "size")
                declared = ir.Type(Kind.ARRAY, element=declared, extent=self._expression(size) if size else None)
            elif kind == "function_declarator":
                if inner is None or not inner.type.endswith("parenthesized_declarator"):
                    return Declarator(inner, declared, node)
                declared = ir.UNKNOWN
            elif kind in ("reference_declarator", "parenthesized_declarator", "variadic_declarator", "init_declarator"):
                is_pack |= kind == "variadic_declarator"
                if kind == "reference_declarator":
                    needs_lvalue = (
                        self._syntax.text(node) == "&" and not declared.const and declared.kind is not Kind.ARRAY
                    )
                    declared = replace(
                        declared, reference=True, const=False, needs_lvalue=needs_lvalue, is_read_only=declared.const
                    )
                inner = inner or next(iter(node.named_children), None)
            else:
                break
            node = inner
        return Declarator(node, declared, is_pack=is_pack)

    def _is_const(self, node: Node) -> bool:
        qualifiers = (child for child in node.children if child.type == "type_qualifier")
        return any(self._syntax.text(each) in ("const", "constexpr") for each in qualifiers)

    def specifiers(self, node: Node) -> set[str]:
        found = (child for child in node.children if child.type in ("storage_class_specifier", "virtual"))
        return {self._syntax.text(each) for each in found}

    def template_parameters(self, node: Node) -> list[ir.Variable]:
        """Declares them in the scope too."""
        found = []
        for each in node.named_children:
            if each.type == "template_template_parameter_declaration":
                each = each.named_children[-1]
            parameter = self._template_parameter(each)
            self._scope.names[parameter.name] = [parameter]
            found.append(parameter)
        return found

    def _template_parameter(self, node: Node) -> ir.Variable:
        variable = ir.Variable("", self._syntax.span(node), self._owner, ir.DEDUCED, Storage.TEMPLATE)
        variable.is_pack = "variadic" in node.type
        if "type_parameter" in node.type:
            named, default = (
                descend(node, "name") or child_of_type(node, "type_identifier"),
                descend(node, "default_type"),
            )
            variable.default = ir.SizeOf(variable.span, self.base(default)) if default else None
        else:
            named, declared, *_ = self.declarator(descend(node, "declarator"), self.specified(node))
            variable.type = replace(declared)  # never DEDUCED itself, which marks a type
            default = descend(node, "default_value")
            variable.default = self._expression(default) if default else None
        variable.name = self._syntax.text(named) if named else ""
        return variable


def _leaves(node: Node) -> list[Node]:
    return [leaf for child in node.children for leaf in _leaves(child)] if node.children else [node]
