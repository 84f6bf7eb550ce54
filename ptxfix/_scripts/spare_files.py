"""The files that a build may put into a unit with no `#include` that leads to them."""

import os
import re
from functools import cache, cached_property, lru_cache

from ptxfix import _limits
from ptxfix._cuda.includes import is_header
from ptxfix._cuda.tree import Tree
from ptxfix._errors import LimitError
from ptxfix._scripts import paths
from ptxfix._scripts.commands import MOVER
from ptxfix._scripts.file_changes import FileChanges
from ptxfix._source import Source
from ptxfix._workspace import CPP_SUFFIX

_MOVES = re.compile(
    rb"""\b(?:cp|mv|ln|rsync|tar|unzip|cat|dd|xcopy|COPY|ADD|INSTALL|RENAME|CREATE_LINK)(?<!\.cat)[ "']|Copy-Item
       | install\ -[tmD]|copy_directory|copy_if_different|configure_file|symlink|copytree|shutil\.(?:copy|move)""",
    re.VERBOSE,
)
_PYTHON_MOVES_WITH = b"shutil symlink symlink_to subprocess system".split()
_MOVES_A_FILE = re.compile(rb"%b[ (].*%b" % (MOVER, CPP_SUFFIX))
_REMOVES = re.compile(rb"(?:rm(?<!\wrm) |REMOVE |unlink\(|\.remove\().*")
_PICKS_A_FILE = re.compile(rb"= *[\w./-]+%b" % CPP_SUFFIX)
_UNITY_BUILD = re.compile(rb"""UNITY_BUILD["' =:]|unity[= ]on""")
_GUARD = re.compile(rb"#ifndef (\w+)\s+#define \1\s*\n")
_KEPT_SETS = 64


class SpareFiles:
    def __init__(self, tree: Tree, changes: FileChanges) -> None:
        self._tree = tree
        self._changes = changes
        self.of = lru_cache(_KEPT_SETS)(self._of)
        self._twins = cache(self._twins_of)
        self._swapped = cache(self._swapped_with)
        self._is_written_from_any = cache(self._has_a_computed_origin)
        self._spelling = cache(lambda way: {each for each in self._movers if paths.spells(each, way)})

    @cached_property
    def anywhere(self) -> frozenset[Source]:
        """Those that may come into any unit: headers that are unused, that a script picks or moves, or that have a
        name which the toolkit's own headers may include.
        """
        lines = (line for each in self._changes.commands.build_files for line in _PICKS_A_FILE.findall(each.text))
        lists = (*map(paths.FILE_NAME.findall, lines), *(names for _, names in self._moves))
        is_implied = self._tree.library.is_toolkit
        picked = {os.fsdecode(name) for names in lists for name in names}
        named = (each for each in self._headers if each.path.name in picked or is_implied(each.path.name))
        return self._tree.scripts.unused_headers.union(named)

    @property
    def may_replace_any(self) -> bool:
        """Whether a header may come in where another stood, so that its macros need no rivals."""
        return bool(self._moves)

    def may_add_to(self, files: frozenset[Source]) -> bool:
        is_forced = bool(paths.leading_to(self._tree.flags.forcing, files))
        return (
            is_forced or self._changes.may_edit(files) or self._may_gain_headers(files) or self._may_gain_units(files)
        )

    def _may_gain_headers(self, files: frozenset[Source]) -> bool:
        return any(map(self._is_written_from_any, filter(is_header, self._tree.own(files))))

    def _may_gain_units(self, files: frozenset[Source]) -> bool:
        return self._has_a_unity_build or self._changes.generators.may_join(files)

    def copying(self, header: Source) -> list[Source]:
        """The scripts that may put it, or a header that includes it, in the place of one with another name."""
        names = {os.fsencode(each.path.name) for each in self._tree.includes.above(header) if is_header(each)}
        return [script for script, moved in self._moves if not names.isdisjoint(moved[:-1])]

    def versions_of(self, header: Source) -> set[Source]:
        """Those whose callers may come to its code. A namesake with a copy may be what a build made of it."""
        says_bulk = self._tree.workspace.says_bulk
        namesakes = self._tree.includes.named(header.path.name) if is_header(header) and says_bulk(header) else ()
        return self._swapped(header).union(filter(says_bulk, self._headers.intersection(namesakes))) - {header}

    def _of(self, files: frozenset[Source]) -> frozenset[Source]:
        """Raises LimitError."""
        tree, own, found = self._tree, self._tree.own(files), frozenset[Source]()
        if self._may_gain_headers(files):
            found |= self._headers
        if self._may_gain_units(files):
            found |= frozenset(tree.own(frozenset(tree.includes.sources))) - self._headers
        if len(found) > _limits.SPARE_FILES:
            raise LimitError(f"a script may bring in any of over {_limits.SPARE_FILES} files")
        swapped_in = tree.includes.below(frozenset().union(*map(self._swapped, own)))
        return found.union(self.anywhere, swapped_in, *map(self._twins, own))

    def _swapped_with(self, header: Source) -> set[Source]:
        """The twins that a build is seen to swap with it. For a namesake, it names both folders or picks a sibling."""

        def may_swap(other: Source) -> bool:
            one, another = paths.difference(header, other)
            are_siblings = len(one) <= 1 and len(another) <= 1
            return (are_siblings and self._moves_by_a_variable) or bool(self._spelling(one) & self._spelling(another))

        name, twins = header.path.name, self._twins(header)
        return {each for each in twins if each.path.name != name or name in self._removed or may_swap(each)}

    @cached_property
    def _removed(self) -> set[str]:
        """An `#include` of such a file then finds a namesake."""
        scripts = (
            each for word in (b"rm", b"REMOVE", b"unlink", b"remove") for each in self._tree.scripts.spelling(word)
        )
        lines = (line for each in (*scripts, *self._tree.workspace.prose) for line in _REMOVES.findall(each.text))
        return {name for each in lines for name in paths.file_names(each)}

    def _twins_of(self, header: Source) -> frozenset[Source]:
        """The headers with its name or its include guard, and with other text."""
        guards = _GUARD.findall(header.text)[:1]
        guarded = (each for it in guards for each in self._tree.words.holding(it) if it in _GUARD.findall(each.text))
        found = self._headers.intersection((*self._tree.includes.named(header.path.name), *guarded))
        return frozenset(each for each in found if each is not header and each.text != header.text)

    def _has_a_computed_origin(self, header: Source) -> bool:
        """A build file's variables lead anywhere in it. In another script, one line has to hold both names."""

        def commands(script: Source) -> list[bytes]:
            text = paths.without_comments(script.text)
            return [text] if script in self._changes.commands.build_files else text.splitlines()

        name, scripts = os.fsencode(header.path.name), self._changes.naming(frozenset([header]))
        return any(name in each and paths.COMPUTED_NAME.search(each) for script in scripts for each in commands(script))

    @cached_property
    def _headers(self) -> frozenset[Source]:
        return frozenset(filter(is_header, self._tree.own(frozenset(self._tree.includes.sources))))

    @cached_property
    def _has_a_unity_build(self) -> bool:
        return any(_UNITY_BUILD.search(each.text) for each in self._changes.commands.build_files)

    @cached_property
    def _moves_by_a_variable(self) -> bool:
        lines = (line for each in self._movers if b"$" in each for line in each.splitlines())
        return any(_MOVES.search(each.rpartition(b"$")[0]) for each in lines if b"$" in each)

    @cached_property
    def _movers(self) -> list[bytes]:
        """The scripts that move files, and the blocks of prose that do."""
        tree = self._tree
        programs = (each for word in _PYTHON_MOVES_WITH for each in tree.scripts.spelling(word))
        scripts = (paths.without_comments(each.text) for each in {*self._changes.commands.build_files, *programs})
        blocks = (block for each in tree.workspace.prose for block in each.text.split(b"\n\n"))
        return list(filter(_MOVES.search, (*scripts, *blocks)))

    @cached_property
    def _moves(self) -> list[tuple[Source, list[bytes]]]:
        """The file names in each command that moves C++."""
        scripts = (*self._changes.commands.build_files, *self._tree.workspace.prose)
        return [(each, paths.FILE_NAME.findall(line)) for each in scripts for line in _MOVES_A_FILE.findall(each.text)]
