"""Which files are reported, and which of those are ours to edit."""

from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from ptxfix._git import listing
from ptxfix._git.location import git_dir, top_of
from ptxfix._git.process import GitError
from ptxfix._model import Exemption, Options
from ptxfix._source import Source
from ptxfix._workspace import origins
from ptxfix._workspace.globs import matcher
from ptxfix._workspace.origins import Origin
from ptxfix._workspace.scope import Scope

_ATTRIBUTES = {"linguist-vendored": Exemption.VENDORED, "linguist-generated": Exemption.GENERATED}


class Selection:
    """A path on the command line outranks each rule that covers that path itself, and no rule below it."""

    def __init__(self, scope: Scope, options: Options) -> None:
        self._scope = scope
        self._asked = {str(path): path for path in scope.paths}
        self._is_excluded = matcher(options.exclude)
        self._is_vendored = matcher(options.vendored)
        self._is_editable = matcher(options.edit)
        self._top_of = cache(top_of)
        self._dependency_of = cache(self._dependency_around)
        self._include_dirs = options.include_dirs
        self._users = [each for each in scope.superprojects(options.include_dirs) if Path.cwd().is_relative_to(each)]

    def includes(self, source: Source) -> bool:
        seen = self._scope.root / source.name
        asked = self._asked_for(seen)
        if asked is None:
            return False
        if self._is_excluded(source.name) and not self._is_excluded(self._name(asked)):
            return False
        return not self.is_ignored(seen) or self.is_ignored(asked)

    def exemption(self, source: Source) -> Origin | None:
        seen = self._scope.root / source.name
        if not any(source.path.is_relative_to(tree) for tree in self._scope.trees):
            return Exemption.VENDORED, f"{source.path}, which is outside the tree"
        asked = self._asked_for(seen) or self._scope.root
        if asked == seen or self._is_editable(source.name):
            return None
        parts = seen.relative_to(asked).parts
        if self._is_vendored(source.name) and not self._is_vendored(self._name(asked)):
            return Exemption.VENDORED, origins.library(parts) or "the `vendored` setting names it"
        dependency = origins.by_folder(asked, parts)
        found = (
            (dependency and dependency.origin)
            or origins.by_opening_comments(source.text)
            or origins.by_generated_name(parts)
        )
        return self._by_attributes(seen, asked, found)

    def dependency(self, source: Source) -> Path | None:
        """The top of the dependency that holds a file, seen from the project at hand, whatever paths were named."""
        return self._dependency_of(source.path.parent)

    def _dependency_around(self, path: Path) -> Path | None:
        for project in (*self._users, *self._scope.trees):
            if path.is_relative_to(project):
                found = origins.by_folder(project, (*path.relative_to(project).parts, "any"))
                if found and not Path.cwd().is_relative_to(found.top):
                    return found.top
                is_used = project not in self._users and not Path.cwd().is_relative_to(project)
                return project if is_used and self._users else None
        return next((folder for folder in self._include_dirs if path.is_relative_to(folder)), path)

    def _by_attributes(self, seen: Path, asked: Path, guess: Origin | None) -> Origin | None:
        """GitHub's attributes mark code as vendored or generated, or overrule our guess that it is."""
        top = self._top_of(seen.parent)
        if top is None or not any((folder / ".gitattributes").exists() for folder in _between(top, seen.parent)):
            return guess
        with suppress(GitError):
            for key, value in listing.attributes(top, str(seen), *_ATTRIBUTES).items():
                if value in ("unset", "false"):
                    guess = None if guess and guess[0] is _ATTRIBUTES[key] else guess
                elif not guess and not (top in asked.parents and listing.attributes(top, f"{asked}/any", key)):
                    guess = _ATTRIBUTES[key], f".gitattributes marks it {key}"
        return guess

    def _asked_for(self, seen: Path) -> Path | None:
        """The deepest path on the command line that holds this file."""
        return next((self._asked[str(path)] for path in (seen, *seen.parents) if str(path) in self._asked), None)

    def _name(self, path: Path) -> str:
        name = path.relative_to(self._scope.root).as_posix()
        return "" if name == "." else f"{name}/" if path.is_dir() else name

    def is_ignored(self, path: Path) -> bool:
        name = path.as_posix()
        while name and name not in self._ignored:
            name = name.rpartition("/")[0]
        return bool(name)

    @cached_property
    def _ignored(self) -> set[str]:
        return {(tree / name).as_posix() for tree in self._scope.trees for name in _ignored_in(tree)}


def _ignored_in(tree: Path) -> frozenset[str]:
    with suppress(GitError):  # then more is reported, never less
        if git_dir(tree):
            return listing.ignored(tree)
    return frozenset()


def _between(top: Path, folder: Path) -> list[Path]:
    return [each for each in (folder, *folder.parents) if each.is_relative_to(top)]
