"""Supply the headers that a unit lacks: from the tree, then from the environment, and else as empty files."""

import os
import sysconfig
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ptxfix._build.compiler import Preprocessed
from ptxfix._build.nvcc import package_folders
from ptxfix._build.tree import ScratchTree
from ptxfix._build.unit import Unit
from ptxfix._limits import STAND_INS

_IN_PACKAGES = (
    "torch/include",
    "torch/include/torch/csrc/api/include",
    "pybind11/include",
    "cutlass_library/source/include",
    "cutlass_library/source/tools/util/include",
    "nvidia/*/include",
    "tvm_ffi/include",
    "include",  # cuDNN's front end
)


def with_headers(
    unit: Unit, read: Callable[[Unit], Preprocessed], tree: ScratchTree, named: Sequence[Path], *, stand_ins: bool
) -> Unit:
    """`named` are the include folders that the build files speak of."""
    while (name := (result := read(unit)).missing) and not Path(name).is_absolute():
        own = (each for each in _holders(name, tree, named, result.includer) if each not in unit.include_dirs)
        if folder := next(own, None):
            unit = replace(unit, found=(*unit.found, folder), passed_over=(*unit.passed_over, *own))
        elif folders := [each for each in _installed() if each not in unit.installed and _holds(each, name)]:
            unit = replace(unit, installed=(*unit.installed, folders[0]))
        elif stand_ins and _may_stand_in(name, unit.stand_ins):
            unit = replace(unit, stand_ins=(*unit.stand_ins, name))
        else:
            break
    return unit


def _installed() -> list[Path]:
    folders = [found for top in package_folders() for each in _IN_PACKAGES for found in sorted(top.glob(each))]
    homes = filter(None, map(os.environ.get, ("CUTLASS_PATH", "CUTLASS_DIR", "NVSHMEM_DIR", "CONDA_PREFIX")))
    folders += [Path(home, each) for home in homes for each in ("include", "tools/util/include")]
    return [folder.resolve() for folder in (*folders, Path(sysconfig.get_path("include")))]


def _holders(name: str, tree: ScratchTree, named: Sequence[Path], includer: Path) -> Iterator[Path]:
    """The folders that have this header: those that a build file names, or else any in the tree, the nearest first."""
    parts = Path(name).parts
    if listed := [folder for folder in named if _holds(folder, name)]:
        return iter(listed)
    files = (path for path in tree.files if path.parts[-len(parts) :] == parts)
    near = sorted(files, key=lambda path: (-len(os.path.commonpath([path, Path("/", includer)])), len(path.parts)))
    return (path.parents[len(parts) - 1] for path in near)


def _holds(folder: Path, name: str) -> bool:
    return os.access(folder / name, os.R_OK)


def _may_stand_in(name: str, others: Sequence[str]) -> bool:
    clashes = any(Path(name).is_relative_to(each) or Path(each).is_relative_to(name) for each in others)
    return ".." not in Path(name).parts and not clashes and len(others) < STAND_INS
