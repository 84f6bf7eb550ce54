"""Code that uses a name which none of its includes declares, and that the build must join to other files."""

import re
from collections.abc import Iterator

from ptxfix._cuda.definition import Definition
from ptxfix._cuda.heads import Kind
from ptxfix._cuda.tree import Tree, few
from ptxfix._proof import pointers
from ptxfix._source import Source, Span

NOTE = "a use of the name with no `#include` that leads to it"
_DECLARES = re.compile(
    rb"""(?:(?!/[/*])[^\n"])*
         (?: (?:__device__|__global__|[A-Z_]{4})[\w\ ]*\ (?:void|auto)
           | \b(?:struct|class|typename|using) | \#\s*define )
         [\ \t&*]+""",
    re.VERBOSE,
)


def uses(tree: Tree, name: bytes, *, is_called: bool) -> Iterator[Span]:
    """Raises LimitError."""
    holders = list(tree.holding(name, rb"\s*+[(<]" if is_called else b""))
    declaring = {each for each in holders if _plainly_declares(each, name)}
    others = (each for each in holders if each not in declaring and declaring.isdisjoint(tree.includes.near(each)))
    for user in tree.mentioning(name, few(others, name)):
        in_sight = tree.mentioning(name, tree.includes.near(user.source))
        is_used = (
            pointers.calls(user, name) and not pointers.declares(user, name)
            if is_called
            else user.kind is not Kind.MACRO
        )
        if is_used and not any(_may_declare(each, name, user) for each in in_sight):
            yield user.mention(name) or user.title


def _plainly_declares(source: Source, name: bytes) -> bool:
    """This spares most files the lexer."""
    text = source.text
    found = re.finditer(rb"%b\b(?!\s*<)" % re.escape(name), text)
    return any(_DECLARES.fullmatch(text, text.rfind(b"\n", 0, each.start()) + 1, each.start()) for each in found)


def _may_declare(definition: Definition, name: bytes, user: Definition) -> bool:
    is_an_instance = definition.kind is Kind.FUNCTION and name + b"<" in definition.head
    is_out_of_reach = definition.is_host_function and not user.is_host_function
    return (name in definition.names and not is_an_instance and not is_out_of_reach) or (
        definition.kind is Kind.CLASS and definition is not user
    )
