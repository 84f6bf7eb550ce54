"""The cluster constructs that a kernel can see and does not name. A pointer, or a field, may lead to any."""

from functools import cache, cached_property

from ptxfix._cuda.definition import Definition
from ptxfix._cuda.lexer import words_of
from ptxfix._model import Step
from ptxfix._proof import pointers
from ptxfix._proof.constructs import may_hold_constructs
from ptxfix._proof.facts import Facts
from ptxfix._proof.reach import Reach
from ptxfix._source import Source


class Sight:
    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self._tree = facts.tree
        self._may_hold = cache(lambda source, names: may_hold_constructs(words_of(source.text), source.text, names))
        self.forget()

    def forget(self) -> None:
        """All that refers to definitions."""
        self._holders = cache(self._with_constructs)
        self.behind_a_pointer = cache(self._behind_a_pointer)

    @cached_property
    def has_constructs(self) -> bool:
        """Anywhere in the program. Without one, it does not matter what a pointer points to."""
        tree, constructs = self._tree, self.facts.constructs
        sources = sorted(
            (each for each in tree.includes.sources if not tree.is_library(each)), key=lambda each: each.size
        )
        names = self.facts.construct_names(frozenset(sources))
        sources += tree.scripts.spare_headers.difference(sources)
        likely = (each for each in sources if self._may_hold(each, names))
        return any(
            constructs(each, names)
            for files in (likely, sources)
            for source in files
            for each in tree.definitions(source)
        )

    def callable(self, files: frozenset[Source]) -> Step | None:
        """One that is in no kernel's own body."""
        return next((step for each, step in self._holders(files).items() if not each.is_only_a_kernel), None)

    def declaring_in_a_body(self, kernel: Definition, files: frozenset[Source]) -> list[Definition]:
        """The functions that declare the kernel anew, perhaps with a size."""
        holders = (each for each in self._holders(files) if not each.is_kernel and each.says("__global__"))
        return [each for each in holders if not kernel.names.isdisjoint(each.written_words)]

    def cluster_kernels(self, files: frozenset[Source]) -> Reach:
        return Reach(self.facts, self._holders(files), within=files)

    def _behind_a_pointer(self, files: frozenset[Source]) -> Step | None:
        """Where the address of a function or a lambda that can reach one may be taken."""
        holders = self._holders(files)
        if place := next(filter(None, map(pointers.plain_lambda, holders)), None):
            return Step(place, pointers.NOTE)
        reach = self.cluster_kernels(files)
        for _ in (*reach, None):
            if step := next((each for each in reach.unnamed if each.note == pointers.NOTE), None):
                return step
        return None

    def _with_constructs(self, files: frozenset[Source]) -> dict[Definition, Step]:
        tree, names = self._tree, self.facts.construct_names(files)
        sources = (each for each in sorted(files, key=lambda each: each.name) if not tree.is_library(each))
        definitions = (each for source in sources if self._may_hold(source, names) for each in tree.definitions(source))
        return {each: steps[0] for each in definitions if (steps := self.facts.constructs(each, names))}
