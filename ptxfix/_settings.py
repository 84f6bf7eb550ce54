"""Settings, from `ptxfix.toml` or `[tool.ptxfix]`. They come from the scanned repository, so none names a program."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from ptxfix._model import TARGETS, Guard, Unproven
from ptxfix._toml import Table, read_text

KEYS = (
    "guard",
    "unproven",
    "include-dirs",
    "defines",
    "rules",
    "libraries",
    "exclude",
    "vendored",
    "edit",
    "std",
    "arch",
    "nvcc-flags",
    "compile-commands",
    "build-timeout",
)
# nvcc hands its arguments to a shell, so a value from the repository keeps to characters that mean nothing there.
_DEFINE = re.compile(r"[A-Za-z_]\w*(?:=[\w.:+-]*)?", re.ASCII)
_STD = re.compile(r"(?:(?:c|gnu)\+\+)?\d\d")
_MENTION = re.compile(r"""^[^#\n]*\btool["' \t]*\.["' \t]*ptxfix\b|^[ \t]*ptxfix[ \t]*[.=]""", re.MULTILINE)


@dataclass(frozen=True)
class Settings:
    """Paths are absolute, and patterns are relative to the root."""

    guard: Guard | None = None
    unproven: Unproven | None = None
    include_dirs: tuple[Path, ...] = ()
    defines: tuple[str, ...] = ()
    rule_dirs: tuple[Path, ...] = ()
    library_files: tuple[Path, ...] = ()
    exclude: tuple[str, ...] = ()
    vendored: tuple[str, ...] = ()
    edit: tuple[str, ...] = ()
    std: str | None = None
    arch: str | None = None
    nvcc_flags: tuple[str, ...] = ()
    compile_commands: Path | None = None
    build_timeout: int | None = None


def load(start: Path, root: Path) -> Settings:
    """From the nearest settings file, looking in `start` and upwards as far as `root`."""
    for folder in (start, *start.parents):
        if folder.is_relative_to(root) and (table := _table_in(folder)):
            return _settings(table, folder.relative_to(root))
    return Settings()


def _table_in(folder: Path) -> Table | None:
    own, shared = folder / "ptxfix.toml", folder / "pyproject.toml"
    if own.exists():
        table = Table.parse(own, read_text(own))
        return table.table("tool").table("ptxfix") if list(table.values) == ["tool"] else table
    if shared.is_file() and _MENTION.search(text := read_text(shared)):  # what else is wrong there is not our business
        tools = Table.parse(shared, text).table("tool")
        return tools.table("ptxfix") if "ptxfix" in tools.values else None
    return None


def _settings(table: Table, folder: Path) -> Settings:
    table.allow(KEYS)
    for define in table.strings("defines"):
        if not _DEFINE.fullmatch(define):
            raise table.error("defines", f"`{define}` is not NAME or NAME=VALUE with a plain value; pass it with -D")
    if "std" in table.values and not _STD.fullmatch(table.string("std")):
        raise table.error("std", '`std` must look like "c++17"')
    database = table.string("compile-commands") and _paths(table, "compile-commands")[0]
    return Settings(
        guard=table.choice("guard", Guard),
        unproven=table.choice("unproven", Unproven),
        include_dirs=_existing(table, "include-dirs"),
        defines=table.strings("defines"),
        rule_dirs=_existing(table, "rules"),
        library_files=_existing(table, "libraries"),
        exclude=_patterns(table, "exclude", folder),
        vendored=_patterns(table, "vendored", folder),
        edit=_patterns(table, "edit", folder),
        std=table.string("std") or None,
        arch=table.one_of("arch", TARGETS),
        nvcc_flags=table.strings("nvcc-flags"),
        compile_commands=database or None,  # it may be missing, since `check` runs before any build
        build_timeout=_seconds(table, "build-timeout"),
    )


def _paths(table: Table, key: str) -> tuple[Path, ...]:
    return tuple(Path(os.path.normpath(table.path.parent / name.replace("\\", "/"))) for name in table.strings(key))


def _existing(table: Table, key: str) -> tuple[Path, ...]:
    paths = _paths(table, key)
    for path in paths:
        if not os.path.lexists(path):
            raise table.error(key, f"`{key}` names {path}, which does not exist")
    return paths


def _patterns(table: Table, key: str, folder: Path) -> tuple[str, ...]:
    """As in a `.gitignore`, a pattern is relative to the folder of its file."""
    base = "".join(re.sub(r"([*?\[\]\\])", r"\\\1", part) + "/" for part in folder.parts)
    patterns = []
    for written in table.strings(key):
        negation, pattern = ("!", written[1:]) if written.startswith("!") else ("", written)
        pattern = re.sub(r"\\(?![\[\]])", "/", pattern)
        depth = "" if "/" in pattern.rstrip("/") else "**/"
        if not pattern.strip():
            raise table.error(key, f"`{key}` has an empty pattern")
        patterns.append(f"{negation}/{base}{depth}{pattern.removeprefix('./').lstrip('/') or '**'}")
    return tuple(patterns)


def _seconds(table: Table, key: str) -> int | None:
    value = table.values.get(key)
    if value is not None and (type(value) is not int or value <= 0):
        raise table.error(key, f"`{key}` must be a whole number of seconds, above 0")
    return value
