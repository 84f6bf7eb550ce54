"""Find a compiler that can build for sm_12x."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ptxfix._discreet import Discreet, say, withheld
from ptxfix._errors import PtxfixError

_OLDEST = (12, 8)
_VERSION = re.compile(r"release \d+\.\d+, V(\d+)\.(\d+)\.(\d+)")
_VERSION_SECONDS = 60


class NoCompilerError(PtxfixError):
    def __init__(self, cause: Discreet) -> None:
        super().__init__(f"{cause.private}; --no-verify runs no compiler")
        self.cause = cause  # with its cure


@dataclass(frozen=True)
class Nvcc:
    path: Path
    version: tuple[int, ...]

    def __str__(self) -> str:
        return f"nvcc {'.'.join(map(str, self.version))}"


def find_nvcc(named: Path | None) -> Nvcc:
    """The one that the user named, else the first that will do from CUDA_HOME, PATH and NVIDIA's wheel."""
    if sys.platform == "win32":
        raise NoCompilerError(say("compiling does not work on Windows itself: run ptxfix under WSL"))
    faults = []
    for path in [Path(shutil.which(named) or named)] if named else dict.fromkeys(installed()):
        try:
            return _examined(path.absolute())
        except PtxfixError as fault:
            faults.append(str(fault))
    raise no_working_nvcc("; ".join(faults) or "none is in CUDA_HOME, on PATH or among the installed packages")


def no_working_nvcc(cause: str) -> NoCompilerError:
    cure = say("install one with `pip install '.[nvcc]'` in a clone of ptxfix, or name one with --nvcc")
    return NoCompilerError(say("there is no working nvcc{}: {}", withheld(f" ({cause})"), cure))


def package_folders() -> list[Path]:
    """Where the active environment and our own keep their packages."""
    prefixes = filter(None, map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX")))
    active = [folder for prefix in prefixes for folder in sorted(Path(prefix).glob("lib/python3*/site-packages"))]
    # `python -m` puts the working directory on the import path.
    return list(dict.fromkeys([*active, *(Path(each) for each in sys.path if Path(each).resolve() != Path.cwd())]))


def installed() -> Iterator[Path]:
    homes = (os.environ.get(name) for name in ("CUDA_HOME", "CUDA_PATH"))
    folders = [Path(home, "bin") for home in homes if home]
    folders += map(Path, os.get_exec_path())
    for packages in package_folders():
        folders += sorted(packages.glob("nvidia/cu[0-9]*/bin"), reverse=True)
    # A relative folder may lie in the scanned repository, whose programs we never run.
    return (folder / "nvcc" for folder in folders if folder.is_absolute() and shutil.which(folder / "nvcc"))


def _examined(path: Path) -> Nvcc:
    try:
        done = subprocess.run(
            [path, "--version"], capture_output=True, stdin=subprocess.DEVNULL, timeout=_VERSION_SECONDS
        )
    except OSError as error:
        raise PtxfixError(f"{path} does not start ({error.strerror})") from error
    except subprocess.TimeoutExpired as error:
        raise PtxfixError(f"{path} does not answer --version") from error
    found = _VERSION.search(done.stdout.decode(errors="replace"))
    if done.returncode or found is None:
        raise PtxfixError(f"{path} does not answer --version as nvcc does")
    nvcc = Nvcc(path, tuple(map(int, found.groups())))
    if nvcc.version < _OLDEST:
        raise PtxfixError(f"{path} is {nvcc}, and sm_120 and the cta form need 12.8 or later")
    return nvcc
