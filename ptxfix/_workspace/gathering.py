"""Read all that a run's paths lead to: the walk, what scripts compile, and what the checkout lacks."""

import os
from fnmatch import fnmatchcase
from pathlib import Path

from ptxfix._errors import PtxfixError
from ptxfix._workspace import absent
from ptxfix._workspace.build_inputs import backups, binaries, built_as_cuda, named_by, unit_names
from ptxfix._workspace.inventory import PATCHES_AND_PROSE, Inventory
from ptxfix._workspace.kinds import UNIT_SUFFIXES, FileKind, Hint, by_name, may_be_built
from ptxfix._workspace.reading import Unread
from ptxfix._workspace.scope import Scope
from ptxfix._workspace.walk import CUDA_SUFFIXES, Entry, Walk


def gathered(scope: Scope, include_dirs: list[Path]) -> Inventory:
    for folder in include_dirs:
        if not folder.is_dir():
            raise PtxfixError(f"the include directory {folder} does not exist")
    asked_folders = [path for path in scope.paths if path.is_dir() and not path.is_symlink()]
    walk = Walk([*scope.trees, *asked_folders, *scope.superprojects(include_dirs), *include_dirs])
    inventory = Inventory(scope.root)
    _read_walked_files(inventory, walk)
    _read_what_scripts_build(inventory, walk)
    for path in scope.paths:
        _read_asked_file(inventory, path)
    inventory.unread |= {inventory.name(seen): Unread(reason) for seen, reason in walk.unlisted}
    inventory.passed_over |= {inventory.name(seen): reason for seen, reason in walk.unfollowed}
    for top in walk.checkouts:
        absent.read_left_out(inventory, top)
    _note_binaries(inventory, walk)
    for top in dict.fromkeys((*walk.checkouts, *scope.trees)):
        absent.note_submodules(inventory, top)
    return inventory


def _read_walked_files(inventory: Inventory, walk: Walk) -> None:
    files = (*walk.files, *walk.tracked_files_left_out())
    for seen, real in files:
        hint = by_name(name := seen.rpartition(os.sep)[2])
        if hint is not Hint.NO_CODE and real not in inventory.by_path:
            inventory.read(seen, real, hint)
        elif seen.endswith(PATCHES_AND_PROSE):
            inventory.read_aside(seen, real)
        elif hint is Hint.NO_CODE:
            inventory.no_code.setdefault(name, []).append(seen.replace(os.sep, "/"))
    for seen, real in (*(each for each in files if each.seen != each.real), *walk.linked_folders):
        inventory.links.setdefault(real, []).append(seen.replace(os.sep, "/"))


def _read_what_scripts_build(inventory: Inventory, walk: Walk) -> None:
    """A unit may have any name, and lie in a folder that the walk leaves out."""
    scripts = [each for each, kind in inventory.kinds.items() if kind is not FileKind.CUDA]
    texts = [*scripts, *inventory.prose]
    built = {path for each in texts for path in built_as_cuda(each.text)}
    names = {path.rpartition("/")[2] for path in built}
    units = [each for each in walk.files if each.seen.rpartition(os.sep)[2] in names]
    for pattern in sorted(each for each in built if "*" in each and each.strip("*/.")):
        units += [each for each in walk.files if fnmatchcase(each.seen, "*/" + pattern.lstrip("./"))]
    inventory.built = {each.real for each in (*units, *(each for each in walk.files if each.seen.endswith(".cu")))}
    others = (each for each in walk.files if each.real not in inventory.by_path)
    unread = [
        each for each in others if may_be_built(Path(each.seen).name) and not each.seen.endswith(PATCHES_AND_PROSE)
    ]
    taken = named_by(texts, unread) if unread else ()
    matched = backups(unread) if built else ()  # a build that compiles any suffix may find its files itself
    lacking = {name for each in scripts for name in unit_names(each.text)} - {it.path.name for it in inventory.kinds}
    elsewhere = (*walk.left_out_files(built), *walk.left_out_cuda([each.text for each in scripts], lacking))
    for seen, real in (*units, *elsewhere, *taken, *matched):
        if real not in inventory.by_path:
            inventory.read(seen, real, FileKind.CUDA if seen.endswith(CUDA_SUFFIXES) else Hint.BARE)
    for seen, real in (each for each in units if not inventory.has_tried(*each)):
        if (binary := Unread("is compiled as CUDA, but holds a NUL", Path(real))).may_mention(b"#include"):
            inventory.unread[inventory.name(seen)] = binary
    data = (each.real for each in unread if each.real not in inventory.by_path)
    inventory.data = [each for each in data if not _is_a_backup(each, inventory) and each not in inventory.patches]


def _note_binaries(inventory: Inventory, walk: Walk) -> None:
    scripts = [*(each for each, kind in inventory.kinds.items() if kind is not FileKind.CUDA), *inventory.prose]
    files = [*walk.files, *(Entry(each, each) for each in inventory.left_out)]
    for seen, reason in binaries(files, scripts, _stems_of_units(inventory)):
        inventory.unread[inventory.name(seen)] = Unread(reason)


def _is_a_backup(path: str, inventory: Inventory) -> bool:
    return path.removesuffix("~") in inventory.by_path or path.rpartition(".")[0] in inventory.by_path


def _stems_of_units(inventory: Inventory) -> set[str]:
    return {each.path.stem for each in inventory.kinds if each.name.endswith((*UNIT_SUFFIXES, ".ptx"))}


def _read_asked_file(inventory: Inventory, path: Path) -> None:
    """It may lie where the walk does not go, or hold no code: either way it must not pass in silence."""
    seen, real = str(path), os.path.realpath(path)
    if path.is_file() and not inventory.has_tried(seen, real):
        inventory.read(seen, real, by_name(path.name))
    if not path.is_dir() and not inventory.has_tried(seen, real):
        inventory.passed_over[inventory.name(seen)] = "is not source code"
