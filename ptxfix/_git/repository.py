"""Read and make commits with git's plumbing, which runs no hook, filter or editor."""

import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ptxfix._git import listing
from ptxfix._git.blobs import BlobChange
from ptxfix._git.location import git_dir
from ptxfix._git.process import OFFLINE, GitError, environment, read

_OPERATIONS = {"MERGE_HEAD": "merge", "CHERRY_PICK_HEAD": "cherry-pick", "REVERT_HEAD": "revert"}


class Entry(NamedTuple):
    mode: str
    blob: str


class Repository:
    def __init__(self, top: Path) -> None:
        self.top = top

    def run(self, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
        """The output of one git command. It reaches no remote unless `env` lifts `OFFLINE`."""
        variables = {**environment(self.top, self._without_filters), **OFFLINE, **(env or {})}
        import git  # only after `_without_filters` has shown that git runs: the import fails where it does not

        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as output:
            given.write(stdin)
            given.seek(0)
            status, _, errors = git.Git(self.top).execute(
                ["git", *arguments],
                istream=given,
                output_stream=output,  # the return value would lose its last newline
                env=variables,
                with_extended_output=True,
                with_exceptions=False,
            )
            if status:
                raise GitError(f"git {arguments[0]} failed in {self.top}: {errors.strip()}")
            output.seek(0)
            return output.read()

    def head(self) -> str | None:
        """None before the first commit."""
        self.run("rev-parse", "--git-dir")  # so that a repository that git refuses is not taken for an empty one
        with suppress(GitError):
            return self._line("rev-parse", "--verify", "--quiet", "HEAD^{commit}")
        return None

    def unfinished_operation(self) -> str | None:
        folder = git_dir(self.top)
        return next((name for file, name in _OPERATIONS.items() if folder and (folder / file).exists()), None)

    def identity(self, role: str) -> tuple[str, str]:
        """The name and address of the "AUTHOR" or the "COMMITTER"."""
        try:
            name, _, rest = self._line("var", f"GIT_{role}_IDENT").partition(" <")
        except GitError as error:
            raise GitError("git does not know who you are: set user.name and user.email with `git config`") from error
        return name, rest.partition(">")[0]

    def committed(self, commit: str, names: Iterable[str]) -> dict[str, Entry]:
        wanted, entries = set(names), {}
        for details, name in self._rows("ls-tree", "-rz", commit):
            if name in wanted:
                entries[name] = Entry(details[0], details[2])
        return entries

    def staged(self) -> dict[str, Entry]:
        """A file with an unresolved conflict is left out."""
        rows = self._rows("ls-files", "-z", "--stage")
        return {name: Entry(mode, blob) for (mode, blob, stage), name in rows if stage == "0"}

    def uncommitted(self) -> list[str]:
        """The files that are changed, added or deleted since HEAD, staged or not."""
        status = self.run("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules")
        return [line[3:] for line in listing.fields(status)]

    def as_stored(self, name: str, data: bytes) -> bytes:
        """The blob that `git add` would make of this content, line ends and encoding converted."""
        with tempfile.TemporaryDirectory(prefix="ptxfix-") as objects:
            scratch = {"GIT_OBJECT_DIRECTORY": objects}
            blob = self._line("hash-object", "-w", "--stdin", f"--path={name}", stdin=data, env=scratch)
            return self.run("cat-file", "blob", blob, env=scratch)

    def commit_tree(self, parent: str, blobs: Sequence[BlobChange], message: str) -> str:
        """A commit of these changes alone. No branch moves, and the index is not read."""
        for blob in blobs:
            self.run("hash-object", "-w", "--stdin", "--no-filters", stdin=blob.new)
        with tempfile.TemporaryDirectory(prefix="ptxfix-") as folder:
            scratch = {"GIT_INDEX_FILE": str(Path(folder, "index"))}
            self.run("read-tree", "--no-sparse-checkout", parent, env=scratch)
            self.stage({blob.name: Entry(blob.mode, blob.new_id) for blob in blobs}, env=scratch)
            tree = self._line("write-tree", "--missing-ok", env=scratch)
        return self._line("commit-tree", "--no-gpg-sign", "-p", parent, tree, stdin=message.encode())

    def stage(self, entries: Mapping[str, Entry], env: Mapping[str, str] | None = None) -> None:
        rows = "".join(f"{mode} {blob}\t{name}\0" for name, (mode, blob) in entries.items())
        self.run("update-index", "-z", "--index-info", stdin=os.fsencode(rows), env=env)

    @cached_property
    def _without_filters(self) -> dict[str, str]:
        """Config that turns off every filter program. git would run one to hash a file or to write the index."""
        config = {"core.safecrlf": "false", "core.splitIndex": "false", "i18n.commitEncoding": "UTF-8"}
        for key in listing.fields(read(self.top, "config", "-z", "--list", "--name-only")):
            if key.startswith("filter."):
                driver = key.rpartition(".")[0]
                config |= {f"{driver}.{program}": "" for program in ("clean", "smudge", "process")}
                config[f"{driver}.required"] = "false"
        return config

    def _line(self, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> str:
        return self.run(*arguments, stdin=stdin, env=env).decode(errors="replace").strip()

    def _rows(self, *arguments: str) -> list[tuple[list[str], str]]:
        rows = (row.split("\t", 1) for row in listing.fields(self.run(*arguments)))
        return [(details.split(), name) for details, name in rows]
