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

_TRITON_ADVICE = "Triton emits the cluster form up to 3.6: upgrade to 3.7 or later, and delete this cache."
_REBUILD_ADVICE = "Delete the affected files once their source is fixed, so that they are built again."
_BUILT_FROM = {".ptx": ".cubin", ".o": ".so"}


class Cache(NamedTuple):
    tool: str
    path: Path
    advice: str = _REBUILD_ADVICE

    def inputs(self) -> Iterator[Input | Skipped]:
        """What the tool loads, without the files that it built that from."""
        origin = Origin(f"{self.tool} cache", self.advice)
        if not self.path.is_dir():
            yield Input(self.path, origin, is_named=True)
            return
        found = list(under(self.path, origin))
        present = {(each.path.parent, each.path.suffix) for each in found if isinstance(each, Input)}
        for each in found:
            if isinstance(each, Skipped) or (each.path.parent, _BUILT_FROM.get(each.path.suffix)) not in present:
                yield each


def caches() -> list[Cache]:
    """Where each would be, by the variables that its tool reads. It need not exist."""
    home = Path.home()
    user_cache = _folder("XDG_CACHE_HOME", home / ".cache")
    flashinfer = _folder("FLASHINFER_WORKSPACE_BASE", home) / ".cache" / "flashinfer"
    found = [
        Cache("Triton", _folder("TRITON_CACHE_DIR", _folder("TRITON_HOME", home) / ".triton/cache"), _TRITON_ADVICE),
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
        found.append(Cache("torch.compile", _folder("TORCHINDUCTOR_CACHE_DIR", inductor), _TRITON_ADVICE))
    return found


def _folder(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default)
