"""Whether the tree holds the body of device code that a unit only declares. If not, a library's may be linked in."""

import re
from collections.abc import Sequence

from ptxfix._cuda.definition import Definition
from ptxfix._cuda.heads import Kind, flattened
from ptxfix._cuda.lexer import words_of
from ptxfix._cuda.tree import Tree
from ptxfix._proof.links import is_weak, methods_with_no_body
from ptxfix._source import readable

_TYPE_WORD = re.compile(rb"\b(\w+)(?=[\s*&]+\w|\s*[*&])")
_METHOD = re.compile(rb"(operator\b|\w+(?=\s*@[^@]*$))")


def is_defined(tree: Tree, name: bytes, prototype: Definition, candidates: Sequence[Definition]) -> bool:
    """In every build."""
    if prototype.kind is Kind.OBJECT or _is_described(tree, name):
        return True
    sure = [each for each in candidates if each is not prototype and _is_beside(each, prototype)]
    if prototype.kind is Kind.CLASS and name in prototype.names:
        heads = (each for each in methods_with_no_body(prototype) if _may_be_device_code(each, prototype))
        return all(any(_defines_a_method(each, head) for each in sure) for head in heads)
    return any(_may_define(each, prototype) for each in sure)


def has_a_default(tree: Tree, name: bytes, prototype: Definition) -> bool:
    """Whether the tree has a body that may serve, though a library's may be linked in its place."""
    if prototype.kind is Kind.CLASS and prototype.is_template:  # in a specialisation, or after the class
        return len(tree.named(name, frozenset([prototype.source]))) > 1
    return b"{" in prototype.code and (prototype.kind is Kind.LOOSE or is_weak(prototype))


def _is_described(tree: Tree, name: bytes) -> bool:
    """A shipped fact speaks only for the compiler's own functions."""
    fact = tree.library.fact(readable(name))
    return fact is not None and (not fact.is_shipped or name.startswith(b"__" if "*" not in fact.name else b"__nv"))


def _is_beside(definition: Definition, prototype: Definition) -> bool:
    """Whether each build that has the prototype has it too."""
    around = (each for each in definition.arms if each.directive.start < definition.start)
    return not any(map(definition.preprocessor.arms.varies, set(around).difference(prototype.arms)))


def _may_be_device_code(head: bytes, holder: Definition) -> bool:
    words = words_of(head)
    return not head or "__device__" in {*map(readable, words), *holder.preprocessor.brought_by(words, holder.source)}


def _defines_a_method(definition: Definition, head: bytes) -> bool:
    method = _METHOD.search(flattened(head))
    return method is not None and method[0] in definition.head_words and _has_the_types(definition, head)


def _may_define(definition: Definition, prototype: Definition) -> bool:
    """An overload with other parameters does not, nor does a namesake in another namespace."""
    if Kind.FUNCTION is definition.kind is prototype.kind and prototype.body is None:
        around, wanted = set(definition.namespaces), set(prototype.namespaces)
        return around <= wanted <= around | definition.head_words and _has_the_types(definition, prototype.code)
    return True


def _has_the_types(definition: Definition, declaration: bytes) -> bool:
    wanted, given = (each.partition(b"(")[2] for each in (declaration, definition.head))
    has_as_many = given.partition(b")")[0].count(b",") == wanted.partition(b")")[0].count(b",")
    return has_as_many and set(_TYPE_WORD.findall(wanted.partition(b"=")[0])) <= words_of(given)
