"""Calls that enter no function in sight: a known library's, or code that cannot be read."""

import re
from functools import cached_property

from tree_sitter import Node

from ptxfix._cuda.heads import Kind
from ptxfix._cuda.occurrences import last_name
from ptxfix._library import Fact
from ptxfix._proof.facts import Facts
from ptxfix._proof.trace.functions import Context, Functions, callee_of, name_of, qualifier_of
from ptxfix._source import Source, readable

CONVERSION = re.compile(rb"\w+_cast|\w+_t|unsigned|int|long|short|char")
_KNOWN_NAMESPACES = frozenset(b"std cuda ptx cg cooperative_groups device cute cutlass arch cub thrust".split())
_USING = rb"using\s+(?:namespace\b|[\w:]+\s*;)"
_DECLARED_TYPE = re.compile(rb"(?:class|typename|using|struct|auto)[\s&]++(\w+)")


class OutsideCode:
    def __init__(self, functions: Functions, facts: Facts, files: frozenset[Source]) -> None:
        self._functions = functions
        self._facts = facts
        self._files = files
        self._library = facts.tree.library
        self.facts_used: dict[Fact, None] = {}

    def fact(self, name: bytes, callee: Node) -> Fact | None:
        fact = self._library.fact(readable(name), readable(qualifier_of(callee)))
        if fact:
            self.facts_used[fact] = None
        return fact

    def is_known(self, call: Node) -> bool:
        """A conversion, or a function that the library lists or the standard one holds."""
        callee = callee_of(call)
        name, text = name_of(callee), (callee.text or b"").lstrip(b":")
        is_listed = self.fact(name, callee) or readable(name) in self._library.types
        return bool(is_listed or CONVERSION.fullmatch(name) or text.startswith((b"std::", b"cuda::", b"cute::")))

    def takes_values(self, call: Node) -> bool:
        """A conversion to no reference, or one of the toolkit's intrinsics."""
        callee = callee_of(call)
        name = name_of(callee)
        return name.startswith(b"__") or bool(CONVERSION.fullmatch(name) and b"&" not in (callee.text or b""))

    def is_unreadable(self, call: Node, context: Context) -> bool:
        callee = callee_of(call)
        name, qualifier = name_of(callee), qualifier_of(callee)
        if last_name(callee).type != "identifier" or qualifier in _KNOWN_NAMESPACES or CONVERSION.fullmatch(name):
            return False
        if self.fact(name, callee) or readable(name) in self._library.types:
            return False
        declared = self._functions.declaring(name)
        if any(each.kind is not Kind.FUNCTION or each.body for each in declared):
            return False
        is_the_programs = (
            not {name, qualifier}.isdisjoint(_DECLARED_TYPE.findall(context.syntax.code))
            or self._functions.variables_called(callee, context)
            or (qualifier and self._functions.declaring(qualifier))
        )
        return not is_the_programs and (bool(declared) or not self._is_a_librarys(name, qualifier))

    def _is_a_librarys(self, name: bytes, qualifier: bytes) -> bool:
        """Of a name that no file defines. The known libraries' functions all stand in namespaces."""
        tree = self._facts.tree
        is_in_reach = qualifier or name.isupper() or any(tree.matches(each, _USING) for each in tree.own(self._files))
        return bool(is_in_reach) and self._sees_only_libraries

    @cached_property
    def _sees_only_libraries(self) -> bool:
        facts, files = self._facts, self._files
        return facts.tree.includes_a_library(files) and not facts.missing_headers.first(files)
