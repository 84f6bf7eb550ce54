"""How to build for evidence."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

OTHER_TARGETS = ("sm_90a", "sm_100a")

Progress = Callable[[str], None]


@dataclass(frozen=True)
class BuildOptions:
    """Flags and settings, merged. Include folders and defines are the plan's own."""

    nvcc: Path | None = None
    std: str | None = None
    arch: str | None = None  # one of TARGETS; by default one that emits the copy
    nvcc_flags: tuple[str, ...] = ()  # from settings, so only known flags are taken
    compile_commands: Path | None = None
    checkout: Path | None = None  # where the build folders are, if the plan was made in a copy of it
    timeout: int = 900  # seconds, for each run of the compiler
    jobs: int | None = None  # compilers at once; by default one for each core
    units: tuple[Path, ...] = ()  # verify in these units, and search for no others
    require_unit: bool = False  # refuse an edit that only a probe verified
    all_units: bool = False
    prove_with_nvcc: bool = False
    command: str | None = None  # the user's own, to build edited Python kernels
