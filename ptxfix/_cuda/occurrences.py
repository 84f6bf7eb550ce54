"""What each occurrence of a name does in a syntax tree: declare it, write to it, call it, or hand it on."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tree_sitter import Node

from ptxfix._cuda.lexer import offsets_of
from ptxfix._cuda.syntax import SHARED, Syntax

PARAMETERS = ("parameter_declaration", "optional_parameter_declaration", "variadic_parameter_declaration")
FUNCTIONS = ("function_definition", "lambda_expression")
_DECLARATIONS = (*PARAMETERS, "declaration", "field_declaration", "for_range_loop", "function_definition")
_SCOPES = (
    *FUNCTIONS,
    "compound_statement",
    "for_statement",
    "for_range_loop",
    "if_statement",
    "template_declaration",
    "field_declaration_list",
    "translation_unit",
)
_BINDINGS = ("init_declarator", "for_range_loop")
_NAMES = ("qualified_identifier", "template_function", "template_method", "dependent_name", "field_expression")
_READERS = (
    "assignment_expression",
    "binary_expression",
    "cast_expression",
    "condition_clause",
    "gnu_asm_input_operand",
    "init_declarator",
    "return_statement",
    "subscript_argument_list",
    "unary_expression",
    "update_expression",
)
_HANDS_ON = re.compile(rb"(?:>>|<<|\w\{) ?&?$")
_IS_ONLY_READ = re.compile(rb"\s*(?:[-+*/%&|^?](?![-+=])|[=!<>]=)")


class Declaration(NamedTuple):
    name: Node
    holder: Node  # the whole declaration, or the function that it defines
    scope: Node
    value: Node | None
    shapes: tuple[str, ...]  # the kinds of declarator around the name

    @property
    def is_shared(self) -> bool:
        return any(each.text == SHARED for each in self.holder.children if each.type == "storage_class_specifier")


class Write(NamedTuple):
    name: Node
    target: Node  # with the members and subscripts that follow the name
    holder: Node  # an assignment, a member's initialiser, an `asm` output, or the arguments of a call
    depth: int  # of subscripts and `*`, less those of `&`
    has_member: bool


@dataclass
class Occurrences:
    declarations: list[Declaration] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)
    calls: list[Node] = field(default_factory=list)
    aliases: list[Node] = field(default_factory=list)  # the declarators of references and pointers to it
    views: list[Node] = field(default_factory=list)  # the same, to its elements
    is_handed_on: bool = False  # to a stream's operator or in braces, where a class could take it by reference
    is_plain: bool = True  # it is only read, assigned as a whole, or given to a call

    @classmethod
    def of(cls, syntax: Syntax, name: bytes) -> "Occurrences":
        found, code = cls(), syntax.code
        for start in offsets_of(name, code):
            end = start + len(name)
            found.is_handed_on |= _HANDS_ON.search(code, max(start - 4, 0), start) is not None
            node = None if _IS_ONLY_READ.match(code, end) else syntax.root.descendant_for_byte_range(start, end)
            if node and node.type in ("identifier", "field_identifier"):
                found._add(node)
            elif node and node.type == "type_identifier":  # `T x(name);` is read as a function's declaration
                found.is_plain = False
        return found

    def _add(self, name: Node) -> None:
        node, parent = name, name.parent
        while parent and parent.type in _NAMES and parent.start_byte <= node.start_byte and _is_last_part(node, parent):
            node, parent = parent, parent.parent
        if parent is None:
            return
        if declaration := _declaration(name, node, parent):
            self.declarations.append(declaration)
        elif parent.type == "call_expression" and parent.child_by_field_name("function") == node:
            self.calls.append(parent)
        else:
            self._add_write(name, node, parent)

    def _add_write(self, name: Node, node: Node, parent: Node | None) -> None:
        depth, has_member = 0, False
        while parent and parent.type in (
            "subscript_expression",
            "field_expression",
            "pointer_expression",
            "parenthesized_expression",
        ):
            depth += (parent.type == "subscript_expression") + {b"*": 1, b"&": -1}.get(first_mark(parent), 0)
            has_member |= parent.type == "field_expression"
            node, parent = parent, parent.parent
        if parent is None:
            return
        is_assigned = parent.type == "assignment_expression" and parent.child_by_field_name("left") == node
        is_a_write = is_assigned or parent.type in ("field_initializer", "gnu_asm_output_operand", "argument_list")
        self.is_plain &= not depth and not has_member if is_a_write else depth >= 0 and _only_reads(parent)
        if is_a_write:
            self.writes.append(Write(name, node, parent, depth, has_member))
        elif parent.type in _BINDINGS and (declarator := parent.child_by_field_name("declarator")):
            is_alias = declarator.type == "reference_declarator" if depth == 0 else depth < 0
            if is_alias and not has_member and parent.type == "init_declarator":
                self.aliases.append(declarator)
            elif declarator.type in ("reference_declarator", "pointer_declarator"):
                self.views.append(declarator)


def _only_reads(user: Node) -> bool:
    taken_as = user.child_by_field_name("type") or user.child_by_field_name("declarator")
    return user.type in _READERS and not (taken_as and b"&" in (taken_as.text or b""))


def first_mark(node: Node) -> bytes:
    """The operator of a unary expression."""
    return (node.children[0].text or b"") if node.type == "pointer_expression" else b""


def ancestors(node: Node) -> Iterator[Node]:
    parent = node.parent
    while parent:
        yield parent
        parent = parent.parent


def encloses(outer: Node, inner: Node) -> bool:
    return outer.start_byte <= inner.start_byte and inner.end_byte <= outer.end_byte


def parts(node: Node | None) -> list[Node]:
    return node.named_children if node else []


def last_name(node: Node) -> Node:
    """Of `a.b::c<d>`, the `c`; and of a declarator, the name that it declares."""
    while node.named_child_count:
        inner = next(filter(None, map(node.child_by_field_name, ("field", "name", "declarator"))), None)
        if inner is None and not (node.type.endswith("declarator") or node.type == "dependent_name"):
            break
        node = inner or node.named_children[-1]
    return node


def parameters_of(function: Node) -> list[Node]:
    declarator = function.child_by_field_name("declarator")
    while declarator and not declarator.type.endswith("function_declarator"):
        declarator = declarator.child_by_field_name("declarator") or next(iter(declarator.named_children[-1:]), None)
    return parts(declarator and declarator.child_by_field_name("parameters"))


def returns_of(function: Node) -> Iterator[Node]:
    pending = parts(function.child_by_field_name("body"))[::-1]
    while pending:
        node = pending.pop()
        if node.type == "return_statement":
            yield node
        elif node.type.endswith(("statement", "clause", "loop")) and node.type != "expression_statement":
            pending += reversed(node.named_children)


def _is_last_part(node: Node, parent: Node) -> bool:
    return parent.type == "dependent_name" or node in map(parent.child_by_field_name, ("name", "field"))


def _declaration(name: Node, node: Node, parent: Node | None) -> Declaration | None:
    shapes, value = list[str](), None
    if parent and parent.type in ("enumerator", "lambda_capture_initializer") and parent.children[0] == node:
        scope = next(each for each in ancestors(parent) if each.type in _SCOPES)
        return Declaration(name, parent, scope, parent.named_children[-1] if parent.named_child_count > 1 else None, ())
    while parent and parent.type.endswith("declarator") and parent.child_by_field_name("declarator") in (node, None):
        shapes.append(parent.type)
        value = parent.child_by_field_name("value") or value
        node, parent = parent, parent.parent
    if (
        parent is None
        or parent.type not in _DECLARATIONS
        or not (
            shapes
            or node in parent.children_by_field_name("declarator")
            or (
                parent.type in PARAMETERS
                and node == parent.named_children[-1] != parent.named_children[0]
                and parent.type != "optional_parameter_declaration"
            )
        )
    ):
        return None
    value = value or next(filter(None, map(parent.child_by_field_name, ("default_value", "right", "value"))), None)
    if "function_declarator" in shapes and parent.type == "declaration":  # `T x(a, b);`
        value = node.child_by_field_name("parameters")
    scope = (
        parent
        if parent.type == "for_range_loop"
        else next((each for each in ancestors(parent) if each.type in _SCOPES), parent)
    )
    return Declaration(name, parent, scope, value, tuple(shapes))
