"""The headers that a unit includes and the tree lacks. A build may render one, write it or fetch it."""

import os
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path

from ptxfix._cuda.includes import HOLE_HEADER, Include, is_header
from ptxfix._cuda.tree import Tree
from ptxfix._model import Step
from ptxfix._scripts import paths
from ptxfix._scripts.file_changes import FileChanges
from ptxfix._source import Source, Span
from ptxfix._workspace import TEMPLATE_SUFFIXES, FileKind


class MissingHeaders:
    def __init__(self, tree: Tree, changes: FileChanges) -> None:
        self._tree = tree
        self._changes = changes
        self._is_written = cache(self._may_be_written)
        self._reads_headers = cache(self._names_a_header)
        self._of = cache(lambda files: list(tree.missing_includes(files)))
        self._origins = cache(self._origins_of)

    def first(self, files: frozenset[Source]) -> Step | None:
        return next((_step(*each) for each in self._of(files)), None)

    def foreign(self, files: frozenset[Source]) -> Step | None:
        """One whose text is nowhere in the tree, so that it may hold any construct."""
        return next((_step(*each) for each in self._of(files) if self._is_foreign(*each)), None)

    def stood_in_for(self, files: frozenset[Source]) -> Iterator[Step]:
        """Those in whose place our own builds would find a header of the tree."""
        return (_step(source, include) for source, include in self._of(files) if include.targets)

    def origins(self, files: frozenset[Source]) -> Iterator[Source]:
        """The templates that the others are rendered from, and the modules that do it."""
        return (each for _, include in self._of(files) for each in self._origins(include.name))

    @cached_property
    def beside_any_header(self) -> frozenset[Source]:
        """The files of each unit with a header that a build makes or a macro names. That may include any."""
        includes = self._tree.includes
        unsure = (
            (source, each)
            for source in includes.sources
            for each in includes.of(source)
            if each.offset >= 0 and (each.is_computed or includes.is_open(each))
        )
        holders = (source for source, include in unsure if self._may_bring_any(source, include))
        return includes.below(frozenset().union(*map(includes.roots, holders)))

    def _may_bring_any(self, source: Source, include: Include) -> bool:
        tree = self._tree
        is_made = any(b"__device__" in each.text for each in include.targets) or self._is_written(include.name)
        is_open = include.is_computed or is_made or self._may_be_a_copy(source, include)
        return is_open and not tree.is_library(source) and tree.file(source).directive_at(include.offset) is not None

    def _may_be_a_copy(self, includer: Source, include: Include) -> bool:
        """Of another header, under a name that a script works out."""
        scripts = () if self._tree.library.is_known(include.name) else self._changes.commands.changing_any_file
        return bool(paths.leading_to(scripts, [includer])) and self._is_foreign(includer, include)

    def _may_be_written(self, header: str) -> bool:
        """From other headers, and with no template whose includes could be read."""
        scripts = filter(
            self._changes.commands.writes, () if self._tree.library.is_known(header) else self._naming(header)
        )
        return any(map(self._reads_headers, scripts)) and not self._origins(header)

    def _names_a_header(self, script: Source) -> bool:
        includes = self._tree.includes
        named = (each for name in paths.file_names(script.text) for each in includes.named(name))
        return bool(paths.COMPUTED_FILE.search(script.text)) or any(
            includes.is_cpp(it) and is_header(it) for it in named
        )

    def _naming(self, header: str) -> list[Source]:
        tree, name = self._tree, os.fsencode(header.rpartition("/")[2])
        return [each for each in tree.scripts.words.holding_phrase(name) if not tree.includes.is_cpp(each)]

    def _was_left_out(self, includer: Source, header: str) -> bool:
        """As from a source package: its path leads into a folder of the project's code, and nothing supplies it."""
        folder = Path(os.path.normpath(includer.path.parent / header)).parent
        pages = (each for each in self._tree.workspace.prose if os.fsencode(Path(header).name) in each.text)
        return header.startswith("../") and folder in self._folders and not self._naming(header) and not any(pages)

    @cached_property
    def _folders(self) -> set[Path]:
        return {each.path.parent for each in self._tree.includes.sources}

    def _is_foreign(self, includer: Source, include: Include) -> bool:
        """A flag's header counts only for the units that its script leads to."""
        is_included = include.offset >= 0 or bool(paths.leading_to(self._tree.flags.forced[include.name], [includer]))
        is_the_projects = include.name == HOLE_HEADER or self._origins(include.name)
        return is_included and not is_the_projects and not self._was_left_out(includer, include.name)

    def _origins_of(self, header: str) -> list[Source]:
        tree, found = self._tree, []
        for module in self._naming(header):
            names = paths.file_names(module.text) if tree.workspace.kind(module) is FileKind.PYTHON else ()
            templates = [
                each for name in names if name.endswith(TEMPLATE_SUFFIXES) for each in tree.includes.named(name)
            ]
            found += [module, *templates] if templates else []
        return list(dict.fromkeys(found))


def _step(source: Source, include: Include) -> Step:
    place = Span(source, max(include.offset, 0), include.offset + len("#include"))
    return Step(place, f"`{include.name}`, which cannot be read without -I,")
