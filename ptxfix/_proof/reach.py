"""The kernels that can reach a definition, by names alone. The links are those of `solo.py`, followed backward."""

from collections import deque
from collections.abc import Iterator

from ptxfix import _limits
from ptxfix._cuda.definition import Definition
from ptxfix._cuda.heads import KEYWORDS, UNSPELLED, Kind
from ptxfix._cuda.includes import is_header
from ptxfix._cuda.lexer import words_of
from ptxfix._cuda.tree import few
from ptxfix._errors import LimitError
from ptxfix._model import Step
from ptxfix._proof import links, pointers, strays
from ptxfix._proof.facts import Facts
from ptxfix._source import Source, Span

Roots = frozenset[Source]  # the translation units in which a path exists, each by the file that it starts at


class Reach:
    """To iterate gives the kernels, nearest first, and each again if it turns out to be in more units.

    Host code counts as a kernel where it may hand the definition to a template kernel. Raises LimitError.
    """

    def __init__(self, facts: Facts, start: Definition) -> None:
        self._facts = facts
        self._tree = facts.tree
        self.definitions: dict[Definition, Roots] = {}
        self.unnamed: dict[Step, Roots] = {}  # the ways in which a kernel may come to it with no name
        self.library_calls: list[Span] = []
        self._kernels: list[Definition] = []
        self._pending: deque[Definition] = deque()
        roots = self._tree.includes.roots(start.source)
        self._add(start, roots)
        if place := pointers.local_function(start, b"asm") or pointers.local_function(start, b"cp_async_bulk"):
            self.unnamed[Step(place, pointers.NOTE)] = roots

    def __iter__(self) -> Iterator[Definition]:
        done = 0
        while done < len(self._kernels) or self._pending:
            if done < len(self._kernels):
                yield self._kernels[done]
                done += 1
            else:
                self._follow(self._pending.popleft())

    def _follow(self, definition: Definition) -> None:
        roots, tree = self.definitions[definition], self._tree
        is_unmarked = definition.kind in (Kind.FUNCTION, Kind.LOOSE) and not definition.head_says("__device__")
        if definition.is_kernel or is_unmarked or (definition.kind is Kind.LOOSE and not definition.macro_uses):
            self._kernels.append(definition)
        self.unnamed.update(self._ways_with_no_name(definition, roots))
        self.library_calls += self._facts.included_by_libraries(definition.source)
        for holder in () if definition.kind is Kind.MACRO else self._facts.holders(definition.source):
            self._add(holder, roots & tree.includes.roots(holder.source))
        for name in sorted(definition.names - {UNSPELLED}):
            for user, user_roots in self._users(definition, name, roots):
                if user is not definition and self._may_use(user, definition, name):
                    self._add(user, user_roots)
                    if place := self._facts.address_taken(user, definition, name):
                        self.unnamed[Step(place, pointers.NOTE)] = user_roots
            if place := self._facts.stray_use(name, definition.kind is Kind.FUNCTION):
                self.unnamed[Step(place, strays.NOTE)] = frozenset()
            self.library_calls += strays.in_libraries(tree, name, definition)
            if definition.kind is Kind.FUNCTION and name in tree.scripts.assigned_words:
                self.unnamed[Step(definition.title, "a name that a script may give it")] = frozenset()
            for macro in tree.flag_macros_with(name):
                self._add(macro, roots)

    def _ways_with_no_name(self, definition: Definition, roots: Roots) -> Iterator[tuple[Step, Roots]]:
        """Each with the units that it holds for, or with none if it holds for any."""
        tree = self._tree
        is_a_hook = not definition.names.isdisjoint(links.CUTE_ALGORITHMS) and definition.kind is Kind.FUNCTION
        if links.runs_unnamed(tree, definition) or (
            is_a_hook and self._facts.sees_templates(tree.includes.below(roots))
        ):
            yield Step(definition.title, "code that runs with no name"), roots
        elif definition.kind is Kind.CLASS and self._may_be_virtual(definition):
            yield Step(definition.title, "a virtual call"), roots
        if self._may_be_linked_to(definition):
            yield Step(definition.title, "code that any unit may be linked to"), frozenset()
        if place := next(self._uses_for_other_chips(definition), None):
            yield Step(place, "code for another chip, which may be linked for this one"), frozenset()
        if place := next(pointers.members_taken(tree, definition, tree.includes.below(roots)), None):
            yield Step(place, pointers.NOTE), frozenset() if tree.scripts.link_device_code else roots

    def _uses_for_other_chips(self, definition: Definition) -> Iterator[Span]:
        """The linker keeps one body of an inline function for all units, whichever chip each was compiled for."""
        tree = self._tree
        is_inlined = any(map(definition.head_says, ("static", "__forceinline__")))
        if (
            definition.is_device_function
            and is_header(definition.source)
            and not is_inlined
            and tree.scripts.link_device_code
        ):
            for name in definition.names - {UNSPELLED}:
                holders = tree.own(tree.includes.near(definition.source).intersection(tree.words.holding(name)))
                arms = (arm.span for each in holders for arm in self._facts.dead_arms(each))
                yield from (each for each in arms if name in words_of(each.text))

    def _users(self, definition: Definition, name: bytes, roots: Roots) -> Iterator[tuple[Definition, Roots]]:
        tree, includes = self._tree, self._tree.includes
        for user in tree.mentioning(name, includes.below(roots)):
            yield user, roots & includes.roots(user.source)
        others = frozenset().union(*map(includes.near, self._facts.spare.versions_of(definition.source)))
        outsiders = tree.spelling(name) - includes.near(definition.source)
        others |= few(outsiders & self._facts.missing_headers.beside_any_header, name)
        if definition.kind in (Kind.FUNCTION, Kind.MACRO):  # a class cannot join a unit that has its namesake
            others |= few(filter(self._facts.may_gain_code, outsiders), name)
        for user in tree.mentioning(name, others):
            yield user, includes.roots(user.source)
        if links.is_defined_for_others(definition):
            is_linked = tree.scripts.link_device_code
            for user in tree.mentioning(name, few(tree.spelling(name), name)):
                declared = self._facts.prototypes(user)
                if (
                    name in declared
                    or (declared and user.kind is Kind.CLASS)
                    or is_linked
                    or name not in user.written_words
                ):
                    yield user, includes.roots(user.source)

    def _may_use(self, user: Definition, used: Definition, name: bytes) -> bool:
        """What calls a device function is device code, unless the call is a method's or a host function's."""
        if used.kind is not Kind.FUNCTION or not user.is_host_function or user.says("__device__"):
            return True
        if name not in user.written_words or not all(
            pointers.is_called(user.code, at + len(name)) for at in user.mentions(name)
        ):
            return True
        twins = self._tree.named(name, self._tree.includes.near(user.source))
        if not pointers.calls(user, name) or (
            not used.is_host_function and any(each.is_host_function for each in twins)
        ):
            return used.is_host_function
        return True

    def _may_be_linked_to(self, definition: Definition) -> bool:
        """With no flag in sight, it takes an operator, or a header that its unit shares with another."""
        tree, source = self._tree, definition.source
        if not links.is_defined_for_others(definition):
            return False
        if links.runs_unnamed(tree, definition):
            return True
        if definition.head_says("template") or definition.kind is Kind.LOOSE:  # its users have to name it
            return False
        users = (unit for each in tree.own(tree.includes.near(source)) for unit in tree.includes.roots(each))
        return tree.scripts.link_device_code or any(each not in tree.includes.roots(source) for each in users)

    def _may_be_virtual(self, definition: Definition) -> bool:
        bases, files = [definition], self._tree.includes.near(definition.source)
        for each in bases:
            if (each.says("virtual") or each.says("override")) and each.holds_device_code:
                return True
            named = (
                other for name in each.head_words - each.names - KEYWORDS for other in self._tree.named(name, files)
            )
            bases += [other for other in named if other.kind in (Kind.CLASS, Kind.OBJECT) and other not in bases]
        return False

    def _add(self, definition: Definition, roots: Roots) -> None:
        if len(roots) > _limits.SEARCHED_UNITS:
            raise LimitError(f"over {_limits.SEARCHED_UNITS:,} units can see `{definition.name}`")
        known = self.definitions.get(definition, frozenset())
        if not roots <= known:
            self.definitions[definition] = known | roots
            if definition.is_only_a_kernel:  # it may end the search, so it does not wait for the other users
                self._kernels.append(definition)
            elif definition not in self._pending:
                self._pending.append(definition)
