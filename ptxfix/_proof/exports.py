"""Where a build links device code, a name may lead into any unit, however it is declared and defined."""

import re
from collections.abc import Iterator
from functools import cache, cached_property
from typing import NamedTuple

from ptxfix._cuda.definition import Definition
from ptxfix._cuda.heads import UNSPELLED, Kind
from ptxfix._cuda.includes import is_header
from ptxfix._model import Step
from ptxfix._proof import links
from ptxfix._proof.objections import is_for_trying
from ptxfix._proof.sight import Sight
from ptxfix._proof.solo import Callees
from ptxfix._source import Source, Span

_MAY_EXPORT = re.compile(rb"__device__(?<!static __device__)(?<!inline __device__)(?![^(]*(?:inline|static))")


class _Export(NamedTuple):
    """A function by its place, since the tree may forget its definition."""

    span: Span
    names: frozenset[bytes]
    is_taken: bool  # its own unit may take its address


class Exports:
    def __init__(self, sight: Sight) -> None:
        self._sight = sight
        self._tree = sight.facts.tree
        self._construct_in = cache(self._first_construct)

    def construct_for(self, callees: Callees) -> Step | None:
        """In a function that these name, or whose address its own unit takes."""
        called = (each.span for each in self._exports if each.is_taken or not each.names.isdisjoint(callees.words))
        linked = (each for each in called if each.source not in callees.files and self._may_link(callees, each.source))
        return next(filter(None, map(self._construct_in, linked)), None)

    def _may_link(self, callees: Callees, source: Source) -> bool:
        """A test is linked only with other tests, and with code whose headers it includes."""
        if not is_for_trying(source) or any(map(is_for_trying, callees.files)):
            return True
        return not callees.files.isdisjoint(self._tree.includes.near(source))

    def _first_construct(self, place: Span) -> Step | None:
        tree = self._tree
        function = tree.definition_at(place) or tree.whole(place.source)
        files = tree.includes.below(frozenset([place.source])) | {place.source}
        return Callees.of_kernel(self._sight, function, files).first

    @cached_property
    def _exports(self) -> list[_Export]:
        is_needed = self._tree.scripts.link_device_code and self._sight.has_constructs
        functions = self._functions() if is_needed else ()
        return [_Export(each.span, frozenset(each.names), self._is_taken(each)) for each in functions]

    def _functions(self) -> Iterator[Definition]:
        tree = self._tree
        units = (each for each in tree.includes.sources if not is_header(each))
        for source in (*units, *sorted(tree.scripts.spare_headers, key=lambda each: each.name)):
            for each in tree.definitions(source) if _MAY_EXPORT.search(source.text) else ():
                is_a_function = each.kind is Kind.FUNCTION or (each.kind is Kind.LOOSE and UNSPELLED not in each.names)
                if is_a_function and each.says("__device__") and links.is_defined_for_others(each):
                    yield each

    def _is_taken(self, function: Definition) -> bool:
        users = self._tree.definitions(function.source)
        named = ((user, name) for name in function.names for user in users if name in user.written_words)
        return any(self._sight.facts.address_taken(user, function, name) for user, name in named)
