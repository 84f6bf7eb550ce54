"""Python's syntax trees, with each node's parent and scope, and the questions that one node can answer."""

import ast
import re
import warnings
from collections.abc import Iterator
from typing import Any

Function = ast.FunctionDef | ast.AsyncFunctionDef
String = ast.Constant | ast.JoinedStr
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_NAME_FIELDS: dict[type[ast.AST], str] = {
    **dict.fromkeys((*_SCOPES[:-1], ast.ExceptHandler, ast.MatchAs, ast.MatchStar), "name"),
    ast.Name: "id",
    ast.Attribute: "attr",
    ast.arg: "arg",
    ast.keyword: "arg",
}
_MESSAGE = re.compile(
    r"print\w*|_?assert\w*|debug|info|warn(?:ing)?(?:_once)?|error|exception|critical|skip|\w+Error"
    r"|help|reason|description|msg|message"
)
_STRING_METHODS = ("format", "join", "dedent", "count", "find", "findall", "search")


def parse(text: bytes) -> list[ast.AST]:
    """Every node, from the root down. Raises SyntaxError, ValueError, RecursionError or MemoryError."""
    # Columns count UTF-8 bytes, so each byte that is not UTF-8 becomes one ASCII letter.
    code = re.sub("[\udc80-\udcff]", "x", text.decode(errors="surrogateescape"))
    with warnings.catch_warnings(action="ignore"):
        nodes: list[Any] = [ast.parse(code)]
    nodes[0].scope = nodes[0]
    for node in nodes:
        if type(node) is ast.Name or type(node) is ast.Constant:
            continue
        for field in node._fields:  # quicker than `ast.iter_child_nodes`
            value, scope = getattr(node, field), node if field == "body" and type(node) in _SCOPES else node.scope
            for child in value if type(value) is list else (value,):
                if isinstance(child, ast.AST) and field not in ("ctx", "op", "ops"):
                    nodes.append(child)
                    nodes[-1].parent, nodes[-1].scope = node, scope
    return nodes


def parent(node: Any) -> ast.AST:
    found: ast.AST = node.parent
    return found


def scope_of(node: Any) -> ast.AST:
    """The function, class or root whose body holds it. A parameter's is its function."""
    found: ast.AST = parent(parent(node)) if type(node) is ast.arg else node.scope
    return found


def around(node: ast.AST) -> Iterator[ast.AST]:
    """The node and those that hold it, from the inside out."""
    while not isinstance(node, ast.Module):
        yield node
        node = parent(node)


def statement_of(node: ast.AST) -> ast.stmt:
    return next(each for each in around(node) if isinstance(each, ast.stmt))


def word_of(node: ast.AST) -> str:
    """The last identifier of a name or of what is called, the name that a node binds, or ""."""
    if field := _NAME_FIELDS.get(type(node)):
        return getattr(node, field) or ""
    if type(node) is ast.alias:
        return node.asname or node.name.partition(".")[0]
    return word_of(node.func) if type(node) is ast.Call else ""


def binds(node: ast.AST) -> bool:
    """Whether a node that spells a word gives it a value."""
    if isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
        return type(node.ctx) is ast.Store
    return not isinstance(node, ast.Call | ast.keyword)


def call_of(callee: ast.AST) -> ast.Call | None:
    outer = parent(callee)
    return outer if isinstance(outer, ast.Call) and outer.func is callee else None


def argument(call: ast.Call, position: int | None, *keywords: str) -> ast.expr | None:
    """None too where `*` hides which one it is."""
    if position is not None and -len(call.args) <= position < len(call.args):
        passed = call.args[: position + 1] if position >= 0 else call.args[position:]
        return None if any(isinstance(each, ast.Starred) for each in passed) else call.args[position]
    return next((each.value for each in call.keywords if each.arg in keywords), None)


def arguments(call: ast.Call) -> list[ast.expr]:
    return [*call.args, *(each.value for each in call.keywords)]


def is_spread(call: ast.Call) -> bool:
    return spreads_keywords(call) or any(isinstance(each, ast.Starred) for each in call.args)


def spreads_keywords(call: ast.Call) -> bool:
    return not all(each.arg for each in call.keywords)


def is_docstring(node: ast.AST) -> bool:
    return isinstance(parent(node), ast.Expr)


def is_prose(node: ast.AST) -> bool:
    """Whether a string is documentation, or gets to a message with no other code taking it on the way."""
    statement = statement_of(node)
    for outer in around(parent(node)):
        if outer is statement:
            break
        if isinstance(outer, ast.Call | ast.keyword) and _MESSAGE.fullmatch(word_of(outer)):
            return True
        if isinstance(outer, ast.Call | ast.Subscript) and word_of(outer) not in _STRING_METHODS:
            return isinstance(statement, ast.Raise)
    return isinstance(statement, ast.Raise | ast.Assert) or is_docstring(node)
