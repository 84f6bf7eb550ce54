"""The other versions of its files that a build may use: by a patch, or from another commit."""

import os
import re
from collections.abc import Iterator
from functools import cached_property

from ptxfix._cuda.tree import Tree
from ptxfix._scripts import paths
from ptxfix._source import Source

_APPLIES_ANY = re.compile(rb"""(?i:git)\w*\b.*\b(?:apply|am)\b|(?:^|[\t|;&"'] *)patch(?: +[-<$]|$)""", re.MULTILINE)
_RUNS_PATCH = re.compile(rb"(?<![\w.-])patch[ \"']")
_PATCHED_FILE = re.compile(rb"(?:\+\+\+|---) \S.*")
_FOLLOWS_BRANCHES = re.compile(rb"submodule\b.*--remote")
_CHECKS_OUT = re.compile(rb"git\b.*\b(?:checkout|restore|show)\b.*")


class Revisions:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree

    @cached_property
    def applied_patches(self) -> list[Source]:
        """All, if a script applies any; else those whose name, folder or wildcard it spells. Others were only saved."""

        def is_spelled(patch: Source) -> bool:
            spellings = (patch.path.name, f"*{patch.path.suffix}", *patch.name.split("/")[-2:-1])
            return any(os.fsencode(each) in script.text for each in spellings for script in scripts)

        words = (b"patch", b"patches", b"apply", b"am")
        scripts = [each for word in words for each in self._tree.scripts.spelling(word)]
        scripts += self._tree.workspace.prose
        patches = self._tree.workspace.patches
        if patches and any(_APPLIES_ANY.search(each.text) for each in scripts):
            return list(patches)
        return list(filter(is_spelled, patches))

    def patching(self, name: bytes) -> Iterator[Source]:
        """Those that name the file, and those that name none; all, if a command gives the file to `patch`."""
        names_it = re.compile(rb"(?:\+\+\+|---) .*" + re.escape(name))
        patches = self.applied_patches
        is_given = bool(patches) and any(name in line for line in self._command_lines)
        return (
            each for each in patches if is_given or names_it.search(each.text) or not _PATCHED_FILE.search(each.text)
        )

    @cached_property
    def _command_lines(self) -> list[bytes]:
        scripts = (*self._tree.scripts.spelling(b"patch"), *self._tree.workspace.prose)
        return [line for each in scripts for line in each.text.splitlines() if _RUNS_PATCH.search(line)]

    def checking_out(self, files: frozenset[Source]) -> Iterator[Source]:
        """The scripts that take one of them from another revision, which is not read."""
        names = {each.path.name for each in files}
        yield from (script for script, taken in self._checked_out.items() if not names.isdisjoint(taken))
        updating = [each for each in self._checked_out if _FOLLOWS_BRANCHES.search(each.text)]
        if updating and any(map(self._tree.workspace.dependency, self._tree.own(files))):
            yield from updating

    @cached_property
    def _checked_out(self) -> dict[Source, list[str]]:
        scripts = self._tree.scripts.spelling(b"git")
        return {each: paths.file_names(b"\n".join(_CHECKS_OUT.findall(each.text))) for each in scripts}
