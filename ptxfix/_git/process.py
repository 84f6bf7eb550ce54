"""Start git so that it runs no program that the repository names."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from ptxfix._errors import PtxfixError
from ptxfix._git.location import git_dir

_INERT = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
}


class GitError(PtxfixError):
    """git is missing, or refused a command."""


def environment(top: Path, config: Mapping[str, str] | None = None) -> dict[str, str]:
    """The variables to add to our own for a git command in this checkout, with `config` above the repository's."""
    variables = {"GIT_OPTIONAL_LOCKS": "0", "GIT_LITERAL_PATHSPECS": "1", "GIT_TERMINAL_PROMPT": "0"}
    count = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    for key, value in {**_INERT, **(config or {})}.items():
        variables |= {f"GIT_CONFIG_KEY_{count}": key, f"GIT_CONFIG_VALUE_{count}": value}
        count += 1
    variables["GIT_CONFIG_COUNT"] = str(count)
    if folder := git_dir(top):
        # Inside a hook these point at the checkout that is being committed to, which may be another one.
        places = {"GIT_DIR": folder, "GIT_WORK_TREE": top, "GIT_INDEX_FILE": folder / "index"}
        variables |= {name: str(place) for name, place in places.items() if name in os.environ}
    return variables


# A partial clone would otherwise fetch what it lacks, through a transport that its own config names.
OFFLINE = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}


def read(top: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    """The output of a command that changes nothing. It spares `check` the import of GitPython."""
    variables = os.environ | environment(top) | OFFLINE
    try:
        done = subprocess.run(["git", *arguments], cwd=top, env=variables, input=stdin, capture_output=True)
    except OSError as error:
        raise GitError(f"cannot run git: {error.strerror}") from error
    if done.returncode:
        raise GitError(f"git {arguments[0]} failed in {top}: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout
