"""The headers that a unit includes and the tree lacks. A build either renders one, or fetches it."""

import os
from collections.abc import Iterator
from functools import cache

from ptxfix._cuda.includes import HOLE_HEADER, Include
from ptxfix._cuda.tree import Tree
from ptxfix._model import Step
from ptxfix._proof import paths
from ptxfix._source import Source, Span
from ptxfix._workspace import TEMPLATE_SUFFIXES, FileKind


class MissingHeaders:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._of = cache(lambda files: list(tree.missing_includes(files)))
        self._origins = cache(self._origins_of)

    def first(self, files: frozenset[Source]) -> Step | None:
        return next((_step(*each) for each in self._of(files)), None)

    def foreign(self, files: frozenset[Source]) -> Step | None:
        """One whose text is nowhere in the tree, so that it may hold any construct."""
        return next((_step(*each) for each in self._of(files) if self._is_foreign(*each)), None)

    def origins(self, files: frozenset[Source]) -> Iterator[Source]:
        """The templates that the others are rendered from, and the modules that do it."""
        return (each for _, include in self._of(files) for each in self._origins(include.name))

    def _is_foreign(self, includer: Source, include: Include) -> bool:
        """A flag's header counts only for the units that its script leads to."""
        is_included = include.offset >= 0 or bool(paths.leading_to(self._tree.flags.forced[include.name], [includer]))
        return is_included and include.name != HOLE_HEADER and not self._origins(include.name)

    def _origins_of(self, header: str) -> list[Source]:
        tree, found = self._tree, []
        for module in tree.scripts.words.holding_phrase(os.fsencode(header.rpartition("/")[2])):
            names = paths.file_names(module.text) if tree.workspace.kind(module) is FileKind.PYTHON else ()
            templates = [
                each for name in names if name.endswith(TEMPLATE_SUFFIXES) for each in tree.includes.named(name)
            ]
            found += [module, *templates] if templates else []
        return list(dict.fromkeys(found))


def _step(source: Source, include: Include) -> Step:
    place = Span(source, max(include.offset, 0), include.offset + len("#include"))
    return Step(place, f"`{include.name}`, which cannot be read without -I,")
