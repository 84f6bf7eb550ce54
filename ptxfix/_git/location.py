"""Where a checkout and its parts are, found without starting git."""

import os
import re
from pathlib import Path

_SECTION = re.compile(r"^\s*\[submodule\b.*$", re.MULTILINE)
_ENTRY = re.compile(r'^\s*(path|url)\s*=\s*"?(.*?)"?(?:\s+[#;][^"\n]*)?\s*$', re.MULTILINE | re.IGNORECASE)
_CREDENTIALS = re.compile(r"(?<=://)[^/]*@")


def git_dir(top: Path) -> Path | None:
    """The folder with this checkout's HEAD and index, or None if `top` is not the top of a checkout."""
    folder = top / ".git"
    try:
        if folder.is_file():  # a linked worktree or a submodule
            folder = top / os.fsdecode(folder.read_bytes().removeprefix(b"gitdir:").strip())
        return folder if (folder / "HEAD").exists() else None
    except (OSError, ValueError):
        return None


def top_of(path: Path) -> Path | None:
    """The top of the innermost checkout that holds this absolute path."""
    return next((folder for folder in (path, *path.parents) if git_dir(folder)), None)


def submodules(top: Path) -> dict[Path, str]:
    """The folder and URL of each submodule, checked out or not."""
    file = top / ".gitmodules"
    try:
        text = os.fsdecode(file.read_bytes()) if file.is_file() else ""
    except OSError:
        return {}
    sections = ({key.lower(): value for key, value in _ENTRY.findall(part)} for part in _SECTION.split(text))
    return {top / each["path"]: _CREDENTIALS.sub("", each.get("url", "")) for each in sections if "path" in each}


def superproject(top: Path) -> Path | None:
    """The checkout around this one, if it lists it, keeps its history, or is where the user works."""
    outer, store, here = top_of(top.parent), git_dir(top), Path.cwd()
    if outer is None or store is None:
        return None
    modules = (git_dir(outer) or outer).resolve() / "modules"
    is_used_from_outside = here.is_relative_to(outer) and not here.is_relative_to(top)
    is_a_part = store.resolve().is_relative_to(modules) or (is_used_from_outside and store.parent.name != "worktrees")
    return outer if is_a_part or top in submodules(outer) else None
