"""Calls that enter no function in sight: a known library's, or code that cannot be read."""

import re

from tree_sitter import Node

from ptxfix._cuda.heads import Kind
from ptxfix._cuda.occurrences import last_name
from ptxfix._library import Fact, Library
from ptxfix._proof.trace.functions import Context, Functions, callee_of, name_of, qualifier_of
from ptxfix._source import readable

CONVERSION = re.compile(rb"\w+_cast|\w+_t|unsigned|int|long|short|char")
_KNOWN_NAMESPACES = frozenset(b"std cuda ptx cg cooperative_groups device cute cutlass arch cub thrust".split())
_DECLARED_TYPE = re.compile(rb"(?:class|typename|using|struct|auto)[\s&]++(\w+)")


class OutsideCode:
    def __init__(self, functions: Functions, library: Library, *, sees_libraries: bool, opens_them: bool) -> None:
        """With `sees_libraries`, a name that no file defines is a known library's, since no other header is missing.

        Their functions all stand in namespaces, so an unqualified one also needs a `using` that `opens_them`.
        """
        self._functions = functions
        self._library = library
        self._sees_libraries, self._opens_them = sees_libraries, opens_them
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
        is_a_librarys = self._sees_libraries and (qualifier or name.isupper() or self._opens_them)
        return not is_the_programs and (bool(declared) or not is_a_librarys)
