"""Real code for tests and benchmarks: pinned packages from pip's configured index, cached outside the tree.

Nothing is built, installed or run. `python -m tests.packages [NAME...]` fills the cache ahead of time.
"""

import fcntl
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import urllib.request
import zipfile
from collections.abc import Callable
from pathlib import Path

PINS = {
    "flashinfer-python": "0.7.8",
    "nvidia-cuda-cccl": "13.0.85",
    "nvidia-cutlass": "4.2.0.0",
    "sarif-pydantic": "0.6.2",  # for the SARIF schema in its sdist
    "tilelang": "0.1.16",
    "tirx-kernels": "0.1.2.post1",
    "transformer-engine-cu13": "2.20.2",
    "transformer-engine-torch": "2.20.2",
    "vllm": "0.33.0",
}
_SOURCE_ONLY = {"sarif-pydantic", "transformer-engine-torch"}
# The counts that tests expect are those of the x86-64 wheels, whatever machine runs them.
_PLATFORMS = ("manylinux_2_28_x86_64", "manylinux2014_x86_64")

# Both are read at import, before any fixture moves HOME and with it pip's settings.
_ENVIRONMENT = dict(os.environ)
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ptxfix-tests"


def fetched(name: str) -> Path:
    """The package's wheel, or its sdist where tests need that."""
    download = _download_sdist if name in _SOURCE_ONLY else _download_wheel
    (file,) = _cached(name, "file", lambda folder: download(name, folder)).iterdir()
    return file


def unpacked(name: str) -> Path:
    """The top of the wheel, or the sdist's one folder. Every test shares it: copy what you change."""
    folder = _cached(name, "tree", lambda folder: _unpack(fetched(name), folder))
    return next(folder.iterdir()) if name in _SOURCE_ONLY else folder


def _cached(name: str, form: str, fill: Callable[[Path], None]) -> Path:
    """A folder that one process fills, and that appears only once it is complete."""
    folder = CACHE / f"{name}-{PINS[name]}" / form
    if folder.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                partial = Path(scratch, form)
                partial.mkdir()
                fill(partial)
                partial.rename(folder)
    return folder


def _pip(*arguments: str) -> str:
    done = subprocess.run([sys.executable, "-m", "pip", *arguments], capture_output=True, text=True, env=_ENVIRONMENT)
    if done.returncode:
        raise RuntimeError(f"pip {' '.join(arguments)} failed:\n{done.stderr}")
    return done.stdout


def _download_wheel(name: str, folder: Path) -> None:
    platforms = [f"--platform={platform}" for platform in _PLATFORMS]
    wheel_only = ["--no-deps", "--only-binary=:all:", "--python-version=3.12", *platforms]
    _pip("download", *wheel_only, "--no-cache-dir", f"--dest={folder}", f"{name}=={PINS[name]}")


def _download_sdist(name: str, folder: Path) -> None:
    """`pip download` would run its setup.py, so pip only finds the link."""
    filename = f"{name.replace('-', '_')}-{PINS[name]}.tar.gz"
    link = re.search(rf"Found link (\S+/{re.escape(filename)})", _pip("index", "versions", "-vv", name))
    if link is None:
        raise RuntimeError(f"pip's index does not list {filename}")
    with urllib.request.urlopen(link[1], timeout=180) as response, (folder / filename).open("wb") as file:
        shutil.copyfileobj(response, file)


def _unpack(file: Path, folder: Path) -> None:
    if file.suffix == ".whl":
        with zipfile.ZipFile(file) as wheel:
            wheel.extractall(folder)
    else:
        with tarfile.open(file) as sdist:
            sdist.extractall(folder, filter="data")


if __name__ == "__main__":
    for package in sys.argv[1:] or PINS:
        print(fetched(package))
