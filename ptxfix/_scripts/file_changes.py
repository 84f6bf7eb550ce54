"""The scripts and patches that may change a unit's files."""

import os
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import chain

from ptxfix._cuda.includes import is_header
from ptxfix._cuda.tree import Tree
from ptxfix._scripts import paths
from ptxfix._scripts.commands import CPP_FILE, Commands, hands_on, lines_of, may_write, runs_an_editor
from ptxfix._scripts.generators import Generators
from ptxfix._scripts.revisions import Revisions
from ptxfix._source import Source
from ptxfix._workspace import FileKind


class FileChanges:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self.commands = Commands(tree)
        self.generators = Generators(tree, self.commands)
        self.revisions = Revisions(tree)
        self._as_a_writer = cache(self._with_its_programs)
        self._naming_one = cache(lambda source: list(self._scripts_that_write(source)))

    def _is_a_header(self, source: Source) -> bool:
        return is_header(source) and self._tree.includes.is_cpp(source)

    def rewriting(self, files: frozenset[Source]) -> list[Source]:
        """The scripts and patches that may change one of these files, and the programs that they run to do so."""
        unnamed = map(self._as_a_writer, paths.leading_to(self.commands.changing_any_file, self._tree.own(files)))
        generators = self.generators.of_headers(list(filter(self._is_a_header, files)))
        return list(dict.fromkeys(chain(self.naming(files), generators, *unnamed)))

    def may_edit(self, files: frozenset[Source]) -> bool:
        """Whether a build file or a command in prose may change one of them."""
        own = self._tree.own(files)
        return any(each.path.name in self._edited for each in own) or bool(
            paths.leading_to(self.commands.changing_any_file, own)
        )

    def may_rename_in(self, files: frozenset[Source]) -> bool:
        """Whether a command edits one of them or writes a unit, and so can make any name out of parts."""
        return self.generators.may_join(files) or any(map(runs_an_editor, self.rewriting(files)))

    @cached_property
    def _edited(self) -> set[str]:
        scripts = (each for each in self.commands.build_files if CPP_FILE.search(each.text) and self._as_a_writer(each))
        texts = (*(each.text for each in scripts), *(line for _, line in self.commands.editors_in_prose))
        return {name for each in texts for name in paths.file_names(each)}

    def naming(self, files: frozenset[Source]) -> Iterator[Source]:
        """Those that do so by its name."""
        return (script for each in self._tree.own(files) for script in self._naming_one(each))

    def _scripts_that_write(self, source: Source) -> Iterator[Source]:
        """Those that name it and show a sign of writing."""
        tree, name = self._tree, os.fsencode(source.path.name)
        is_data = tree.includes.is_cpp(source) and not CPP_FILE.search(name)  # only its writer has cause to name it
        for script in (each for each in tree.scripts.words.holding_phrase(name) if not tree.includes.is_cpp(each)):
            is_given = is_data or (
                self._is_a_header(source) and script in self.commands.build_files and hands_on(name, script)
            )
            yield from self._as_a_writer(script) or (self._and_its_programs(script) if is_given else ())
        for page in (each for each in tree.workspace.prose if name in each.text):
            yield from [page] * any(name in line and (is_data or may_write(line)) for line in lines_of(page))
        yield from self.revisions.patching(name)

    def _with_its_programs(self, script: Source) -> list[Source]:
        """Nothing, if it writes no file."""
        if self._tree.workspace.kind(script) is FileKind.PYTHON:
            return [script] if self.commands.writes(script) else []
        if not self.commands.names_a_missing_unit(script.text) and not self.commands.writes(script):
            return []
        return self._and_its_programs(script)

    def _and_its_programs(self, script: Source) -> list[Source]:
        names = sorted(set(paths.file_names(script.text)))
        includes = self._tree.includes
        pages = (each for each in self._tree.workspace.prose if each.path.name in names)
        return [script, *pages, *(each for name in names for each in includes.named(name) if not includes.is_cpp(each))]
