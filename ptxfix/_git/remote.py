"""A temporary checkout that fetches, commits and pushes, and leaves the user's repository as it is.

It is a repository of its own that borrows the user's objects. `git worktree` would share their config too, and with it
any proxy, filter, credential helper or SSH command that the repository names.
"""

import base64
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ptxfix._git.location import git_dir
from ptxfix._git.process import GitError, environment, read
from ptxfix._git.repository import Repository

_AS_STORED = "* -text -filter -ident -working-tree-encoding\n"  # each file is its blob, byte for byte
_SUBMODULE_MODE = "160000"
_ONLINE = {"GIT_ALLOW_PROTOCOL": "https:http:ssh:file", "LC_ALL": "C"}


@dataclass(frozen=True)
class Login:
    """A token, and the only URL that git may send it to."""

    url: str
    user: str
    token: str = field(repr=False)

    def config(self) -> dict[str, str]:
        secret = base64.b64encode(f"{self.user}:{self.token}".encode()).decode()
        return {
            f"http.{self.url}.extraHeader": f"Authorization: Basic {secret}",
            f"http.{self.url}.followRedirects": "false",
        }


class Remote(NamedTuple):
    name: str
    url: str


class Commit(NamedTuple):
    tree: str
    parents: tuple[str, ...]
    message: bytes


class Checkout(Repository):
    def __init__(self, top: Path, source: Path, login: Login | None = None) -> None:
        super().__init__(top)
        self._source = source
        self._login = login
        top.mkdir(exist_ok=True)
        hashing = f"--object-format={_line(source, 'rev-parse', '--show-object-format')}"
        self.run("init", "--template=", hashing, env={"GIT_DIR": str(top / ".git"), "GIT_WORK_TREE": str(top)})
        (top / ".git/info").mkdir()
        (top / ".git/info/attributes").write_text(_AS_STORED)

    def borrow_objects(self) -> None:
        (self.top / ".git/objects/info/alternates").write_bytes(bytes(_stored(self._source, "objects")) + b"\n")
        with suppress(FileNotFoundError):
            shutil.copy(_stored(self._source, "shallow"), self.top / ".git")

    def commit_as(self, name: str, email: str) -> None:
        self.run("config", "--local", "--", "user.name", name)
        self.run("config", "--local", "--", "user.email", email)

    def fetch(self, url: str, branch: str, *, with_history: bool = False) -> str | None:
        """The branch's commit, or None if there is no such branch."""
        ref, kept = f"refs/heads/{branch}", f"refs/fetched/{branch}"
        if ref not in self._online("ls-remote", "--", url, ref).split():
            return None
        depth = "--unshallow" if with_history and (self.top / ".git/shallow").exists() else "--update-shallow"
        self._online("fetch", "--no-tags", "--no-recurse-submodules", depth, "--", url, f"+{ref}:{kept}")
        return self._line("rev-parse", kept)

    def switch_to(self, commit: str) -> None:
        """Submodules come too, where the user has the commit that each is at. None is fetched."""
        self.run("checkout", "--detach", "--no-recurse-submodules", commit, "--")
        for name, (mode, pinned) in self.staged().items():
            source = self._source / name
            if mode == _SUBMODULE_MODE and git_dir(source) and resolve(source, pinned):
                inner = Checkout(self.top / name, source)
                inner.borrow_objects()
                inner.switch_to(pinned)

    def load(self, commit: str) -> Commit:
        head, _, message = self.run("cat-file", "commit", commit).partition(b"\n\n")
        fields = [line.decode(errors="replace").partition(" ") for line in head.split(b"\n")]
        return Commit(fields[0][2], tuple(value for key, _, value in fields if key == "parent"), message)

    def store(self, commit: Commit) -> str:
        parents = [argument for parent in commit.parents for argument in ("-p", parent)]
        return self._line("commit-tree", "--no-gpg-sign", *parents, commit.tree, stdin=commit.message)

    def is_ancestor(self, commit: str, of: str) -> bool:
        return not self.run("rev-list", "--max-count=1", commit, f"^{of}", "--")

    def push(self, url: str, commit: str, branch: str, lease: str | None) -> None:
        """Move the branch only if it is still at `lease`, or for None still does not exist."""
        ref = f"refs/heads/{branch}"
        alone = ("--no-follow-tags", "--recurse-submodules=no")
        try:
            self._online("push", *alone, f"--force-with-lease={ref}:{lease or ''}", "--", url, f"{commit}:{ref}")
        except GitError as error:
            if "(stale info)" in str(error):
                raise GitError(f"someone pushed to {branch} just now, so it was left as it is") from None
            raise

    def _online(self, *arguments: str) -> str:
        # The token travels in this one process's environment: not in its arguments, and not in a file.
        variables = environment(self.top, self._login.config() if self._login else None) | _ONLINE
        try:
            return self._line(*arguments, env=variables)
        except GitError as error:
            complaint = str(error).replace(f" in {self.top}", "")
            raise GitError(complaint.replace(self._login.token, "***") if self._login else complaint) from None


@contextmanager
def temporary_checkout(source: Path, login: Login | None = None) -> Iterator[Checkout]:
    """Empty, and named as the user's checkout is."""
    with tempfile.TemporaryDirectory(prefix="ptxfix-") as folder:
        yield Checkout(Path(folder).resolve() / source.name, source, login)


def is_partial(top: Path) -> bool:
    """Whether the clone has commits without their files. A fetch that counted on those would get none."""
    return any(_stored(top, "objects/pack").glob("*.promisor"))


def resolve(top: Path, revision: str) -> str | None:
    try:
        return _line(top, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    except GitError:
        return None


def remote_of(top: Path, *preferred: str) -> Remote | None:
    """The first of these remotes that exists, or else the only one."""
    names = _line(top, "remote").split()
    name = next((name for name in preferred if name in names), names[0] if len(names) == 1 else None)
    if name is None:
        return None
    # As it is written: a `url.*.insteadOf` in the repository's config must not choose the host that gets a token.
    url = _line(top, "config", "--default=", "--get", f"remote.{name}.url")
    is_shorthand = "://" not in url and "@" not in url  # such as gh:owner/project, which names no host by itself
    return Remote(name, _line(top, "remote", "get-url", "--", name) if is_shorthand else url)


def _stored(top: Path, name: str) -> Path:
    return top / _line(top, "rev-parse", "--git-path", name)


def _line(top: Path, *arguments: str) -> str:
    return os.fsdecode(read(top, *arguments)).removesuffix("\n")
