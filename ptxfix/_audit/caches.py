"""Where just-in-time compilers keep what they built."""

import getpass
import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ptxfix._audit.inputs import Input, under
from ptxfix._audit.result import Origin
from ptxfix._model import Skipped

CUTILE_FILE = "cache.db"

_TRITON_ADVICE = "Upgrade Triton to 3.7 or later, whose descriptor loads use the cta form, and delete the cache."
_REBUILD_ADVICE = "Delete the affected files once their source is fixed, so that they are built again."


class Cache(NamedTuple):
    tool: str
    path: Path
    is_tritons: bool = False

    def is_missing(self) -> bool:
        """One that may not be looked at is not missing: reading it names the fault."""
        try:
            self.path.lstat()
        except OSError as error:
            return isinstance(error, FileNotFoundError | NotADirectoryError)
        return False

    def inputs(self) -> Iterator[Input | Skipped]:
        """What the tool loads, without the files that it built that from."""
        origin = Origin(f"{self.tool} cache", _TRITON_ADVICE if self.is_tritons else _REBUILD_ADVICE, self.is_tritons)
        if not os.path.isdir(self.path):  # noqa: PTH112 - Path.is_dir raises where access is denied
            yield Input(self.path, origin, is_named=True)
            return
        found = list(under(self.path, origin))
        paths = {each.path for each in found if isinstance(each, Input)}
        linked = {path.parent for path in paths if path.suffix == ".so"}
        used_up = {path for path in paths if path.suffix == ".o" and path.parent in linked}
        used_up |= {path.with_suffix(".ptx") for path in paths if path.suffix == ".cubin"}
        yield from (each for each in found if each.path not in used_up)


def caches() -> list[Cache]:
    """Where each would be, by the variables that its tool reads. It need not exist."""
    home = Path.home()
    user_cache = _folder("XDG_CACHE_HOME", home / ".cache")
    flashinfer = _folder("FLASHINFER_WORKSPACE_BASE", home) / ".cache" / "flashinfer"
    found = [
        Cache("Triton", _folder("TRITON_CACHE_DIR", _folder("TRITON_HOME", home) / ".triton/cache"), is_tritons=True),
        Cache("cuTile", _folder("CUDA_TILE_CACHE_DIR", user_cache / "cutile-python") / CUTILE_FILE),
        Cache("CuPy", _folder("CUPY_CACHE_DIR", home / ".cupy/kernel_cache")),
        Cache("FlashInfer", flashinfer),
        Cache("torch extensions", _folder("TORCH_EXTENSIONS_DIR", user_cache / "torch_extensions")),
    ]
    if cubins := os.environ.get("FLASHINFER_CUBIN_DIR"):
        found.append(Cache("FlashInfer cubin", Path(cubins)))
    with suppress(KeyError, OSError):  # a container's user may have no name
        # torch.compile points Triton's cache into its own.
        inductor = Path(tempfile.gettempdir(), f"torchinductor_{getpass.getuser()}")
        found.append(Cache("torch.compile", _folder("TORCHINDUCTOR_CACHE_DIR", inductor), is_tritons=True))
    return found


def _folder(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default)
