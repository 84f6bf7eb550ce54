"""A build may link device code, so a name may lead into any unit, however it is declared and defined."""

import re
from collections.abc import Iterator
from functools import cache, cached_property
from typing import NamedTuple

from ptxfix._cuda.definition import Definition
from ptxfix._cuda.heads import UNSPELLED, Kind
from ptxfix._cuda.includes import is_header
from ptxfix._model import Step
from ptxfix._proof import links
from ptxfix._proof.constructs import likely_holders
from ptxfix._proof.sight import Sight
from ptxfix._proof.solo import Callees
from ptxfix._source import Span

_INTERNAL = rb"\b(?:static|inline|__forceinline__|__inline__)\b"
_SHARED_HEADERS = (".h", ".hpp", ".cuh")
_MAY_EXPORT = re.compile(rb"__device__(?<!static __device__)(?<!inline __device__)(?![^(\n]*%b)" % _INTERNAL)
_MARKS_AN_EXPORT = re.compile(rb"#\s*define\s+(\w+)(?![^\n]*%b)[^\n]*__device__" % _INTERNAL)


class _Export(NamedTuple):
    """A function by its place, since the tree may forget its definition."""

    span: Span
    names: frozenset[bytes]
    is_taken: bool  # its own unit may take its address


class Exports:
    def __init__(self, sight: Sight) -> None:
        self._sight = sight
        self._tree = sight.facts.tree
        self._entered: list[Span] = []
        self._construct_in = cache(self._first_construct)

    def construct_for(self, callees: Callees) -> Step | None:
        """In a function that these name, or whose address its own unit takes."""
        called = (each.span for each in self._exports if each.is_taken or self._is_named(each, callees))
        linked = (each for each in called if each.source not in callees.files)
        return next(filter(None, map(self._construct_in, linked)), None) or self._behind_a_pointer

    @cached_property
    def _behind_a_pointer(self) -> Step | None:
        """Where device code is linked, any kernel may be handed a pointer to a function of any linkage."""
        tree, facts = self._tree, self._sight.facts
        names = tree.library.constructs(())
        holders = tree.own(likely_holders(tree.words, names)) if tree.scripts.link_device_code else ()
        functions = (each for source in holders for each in tree.definitions(source) if each.is_device_function)
        reached = {each: steps[0] for each in functions if (steps := facts.constructs(each, names))}
        pending = list(reached)
        for function in pending:
            files = frozenset(tree.includes.above(function.source))
            for name, user in ((it, each) for it in sorted(function.names) for each in tree.mentioning(it, files)):
                if name == function.title.text and facts.address_taken(user, function, name):
                    return reached[function]._replace(note=f"{reached[function].note}, behind a pointer,")
                if user.is_device_function and user not in reached:
                    reached[user] = reached[function]
                    pending.append(user)
        return None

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
        return [_Export(each.span, frozenset(each.names), self._is_taken(each)) for each in functions]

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

    def _is_taken(self, function: Definition) -> bool:
        users = self._tree.definitions(function.source)
        named = ((user, name) for name in function.names for user in users if name in user.written_words)
        return any(self._sight.facts.address_taken(user, function, name) for user, name in named)


def _may_export(text: bytes) -> bool:
    return bool(_MAY_EXPORT.search(text) or links.INSTANTIATION.search(text)) or b"((device))" in text
