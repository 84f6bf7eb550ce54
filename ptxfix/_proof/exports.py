"""A build may link device code, so a name may lead into any unit, however it is declared and defined."""

import re
from collections.abc import Iterator
from functools import cache, cached_property
from typing import NamedTuple

from ptxfix._cuda.definition import Definition
from ptxfix._cuda.heads import UNSPELLED, Kind
from ptxfix._cuda.includes import is_header
from ptxfix._model import Step
from ptxfix._proof import links, pointers
from ptxfix._proof.namesakes import leading_to
from ptxfix._proof.sight import Sight
from ptxfix._proof.solo import Callees
from ptxfix._source import Source, Span

_INTERNAL = rb"\b(?:static|inline|__forceinline__|__inline__)\b"
_SHARED_HEADERS = (".h", ".hpp", ".cuh")
_MAY_EXPORT = re.compile(rb"__device__(?<!static __device__)(?<!inline __device__)(?![^(\n]*%b)" % _INTERNAL)
_MARKS_AN_EXPORT = re.compile(rb"#\s*define\s+(\w+)(?![^\n]*%b)[^\n]*__device__" % _INTERNAL)


class _Export(NamedTuple):
    """A function by its place, since the tree may forget its definition."""

    span: Span
    names: frozenset[bytes]
    is_taken: bool  # its address may be taken


class Exports:
    def __init__(self, sight: Sight) -> None:
        self._sight = sight
        self._tree = sight.facts.tree
        self._entered: list[Span] = []
        self._construct_in = cache(self._first_construct)

    def construct_for(self, callees: Callees) -> Step | None:
        """In a function that these name, or whose address is taken."""
        called = (each.span for each in self._exports if each.is_taken or self._is_named(each, callees))
        linked = (each for each in called if each.source not in callees.files)
        return next(filter(None, map(self._construct_in, linked)), None) or self._of_any_linkage(callees)

    def _of_any_linkage(self, callees: Callees) -> Step | None:
        """The linker merges inline functions and instances of one name, and a pointer may lead to any function."""
        for (span, names, is_taken), step in self._leading_to_constructs:
            if is_taken:
                return step._replace(note=f"{step.note}, behind a pointer,")
            if span.source not in callees.files and self._may_merge(span, names & callees.words, callees.files):
                return step._replace(note=f"{step.note}, which the linker may bring in,")
        return None

    def _may_merge(self, place: Span, names: frozenset[bytes], files: frozenset[Source]) -> bool:
        """With a twin in these files, or into a template that they leave to its unit."""
        tree = self._tree
        if not names or (definition := tree.definition_at(place)) is None or not definition.holds_device_code:
            return False
        twins = (each for name in names for each in tree.named(name, files) if each.kind is definition.kind)
        if any(each.namespaces == definition.namespaces for each in twins):
            return True
        shared = tree.own(files & tree.includes.near(place.source))
        return any(tree.matches(each, rb"extern\s+template") for each in shared)

    @cached_property
    def _leading_to_constructs(self) -> list[tuple[_Export, Step]]:
        """Where a text speaks of linking device code."""
        tree, found = self._tree, []
        sign = self._sight.facts.first_construct
        for definition, step in leading_to(tree, sign, lambda _: True) if tree.scripts.link_device_code else ():
            is_taken = self._is_taken(definition, frozenset(tree.includes.above(definition.source)))
            found.append((_Export(definition.span, frozenset(definition.names - {UNSPELLED}), is_taken), step))
        return found

    def _is_named(self, export: _Export, callees: Callees) -> bool:
        """What runs with no name, or by a macro's, still has to be declared."""
        if (export.names - links.IMPLIED) & callees.words or links.is_of_the_runtime(export.names):
            return True
        is_declared = any(not callees.files.isdisjoint(self._tree.words.holding(name)) for name in export.names)
        return is_declared and bool(export.names & callees.words or self._sight.facts.open_name(callees.files))

    def _first_construct(self, place: Span) -> Step | None:
        tree = self._tree
        function = tree.definition_at(place) or tree.whole(place.source)
        if place in self._entered:  # functions that call each other
            return None
        self._entered.append(place)
        callees = Callees.of_kernel(self._sight, function, tree.includes.near(place.source) | {place.source})
        construct = callees.first or self.construct_for(callees)
        self._entered.pop()
        return construct

    @cached_property
    def _exports(self) -> list[_Export]:
        functions = self._functions() if self._sight.has_constructs else ()
        return [
            _Export(each.span, frozenset(each.names), self._is_taken(each, frozenset([each.source])))
            for each in functions
        ]

    def _functions(self) -> Iterator[Definition]:
        tree = self._tree
        spare = self._sight.facts.spare.anywhere
        sources = tree.own(frozenset(tree.includes.sources) | spare)
        headers = (each for each in tree.words.holding(b"__device__") if is_header(each))
        macros = {name for each in headers for name in _MARKS_AN_EXPORT.findall(each.text)}
        marked = {each for name in macros for each in tree.words.holding(name)}
        for source in (each for each in sources if not each.name.endswith(_SHARED_HEADERS) or each in spare):
            for each in tree.definitions(source) if source in marked or _may_export(source.text) else ():
                is_a_function = each.kind is Kind.FUNCTION or (each.kind is Kind.LOOSE and UNSPELLED not in each.names)
                if (
                    is_a_function
                    and (each.says("__device__") or each.head_says("device"))
                    and links.is_defined_for_others(each)
                ):
                    yield each

    def _is_taken(self, code: Definition, files: frozenset[Source]) -> bool:
        tree, address_taken = self._tree, self._sight.facts.address_taken
        names = code.names & {code.title.text} or code.names  # a method also answers to its class's name
        users = ((user, name) for name in names for user in tree.mentioning(name, files))
        return any(address_taken(user, code, name) for user, name in users) or any(
            pointers.members_taken(tree, code, files)
        )


def _may_export(text: bytes) -> bool:
    return bool(_MAY_EXPORT.search(text) or links.INSTANTIATION.search(text)) or b"((device))" in text
