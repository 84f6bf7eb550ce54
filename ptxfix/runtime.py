"""Fail a test when the code under it makes the driver raise the CUDA context's stack limit.

That is how a bulk copy into `.shared::cluster` takes its memory on sm_12x. A large stack frame does the same on any
GPU. Needs the `runtime` extra.
"""

import importlib
import importlib.util
import inspect
import json
import pickle
import subprocess
import sys
import tempfile
import unittest
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from ptxfix._audit.cards import DEFAULT_STACK_BYTES

__all__ = ["StackLimitRaised", "Unavailable", "Usage", "check_in_fresh_process", "stack_limit_unchanged"]

_MIB = 2**20
_CHILD = "import sys; sys.path[:] = sys.argv[2:]; from ptxfix.runtime import _child; _child(sys.argv[1])"


@dataclass
class Usage:
    """What a block did to its context. The last three fields are set when the block ends."""

    gpu: str
    limit_before: int  # bytes of stack for each thread
    limit_after: int
    reserved_bytes: int = 0  # the rise in the limit, times every thread that the GPU can hold
    taken_bytes: int = 0  # the fall in free memory, which other allocations and other processes move too


class StackLimitRaised(AssertionError):
    def __init__(self, usage: Usage) -> None:
        super().__init__(usage)
        self.usage = usage

    def __str__(self) -> str:
        usage = self.usage
        return (
            f"the stack limit rose from {usage.limit_before:,} to {usage.limit_after:,} B a thread on {usage.gpu}, "
            f"which reserves {usage.reserved_bytes / _MIB:,.0f} MiB until the context ends "
            f"(free memory fell by {usage.taken_bytes / _MIB:,.0f} MiB). "
            "On sm_12x, `ptxfix audit --env --caches` names the kernels that do this through a bulk copy."
        )


class Unavailable(unittest.SkipTest):
    """There is no GPU, driver or cuda-bindings to measure with. pytest and unittest report it as a skip."""


@contextmanager
def stack_limit_unchanged(device: int | None = None) -> Iterator[Usage]:
    """Raise StackLimitRaised if the block raises the stack limit, and Unavailable if that cannot be measured.

    It watches the device's primary context, which PyTorch, CuPy and the CUDA runtime use. With no device it watches
    the current context, or where there is none, device 0's.
    """
    context = _Context(device)
    limit, free = context.measure()
    if limit > DEFAULT_STACK_BYTES:
        advice = "so a kernel that needs no more goes unnoticed; check_in_fresh_process starts from a new context"
        warnings.warn(f"the stack limit is {limit:,} B already, {advice}", RuntimeWarning, stacklevel=3)
    usage = Usage(context.gpu, limit, limit)
    yield usage
    context.check_still_in_use()
    usage.limit_after, free_after = context.measure()
    usage.reserved_bytes = max(usage.limit_after - limit, 0) * context.resident_threads
    usage.taken_bytes = free - free_after
    if usage.limit_after > limit:
        raise StackLimitRaised(usage)


def check_in_fresh_process(
    function: Callable[..., object], *arguments: object, device: int | None = None, timeout: float | None = 600
) -> Usage:
    """Call `function(*arguments)` under `stack_limit_unchanged` in a new interpreter.

    The limit never falls, so in a shared process the first test to raise it hides all later ones. The function must
    be defined at the top level of a file, and its arguments must pickle. Importing that file is measured too.
    """
    __tracebackhide__ = True
    name = getattr(function, "__qualname__", "<unnamed>")
    file = getattr(inspect.unwrap(function), "__globals__", {}).get("__file__")
    if "<" in name or file is None or inspect.ismethod(function):
        raise TypeError(f"{function!r} is not defined at the top level of a file, so a new process cannot find it")
    with tempfile.TemporaryDirectory(prefix="ptxfix-") as folder:
        request = (function.__module__, file, name, pickle.dumps(arguments), device)
        Path(folder, "request").write_bytes(pickle.dumps(request))
        command = [sys.executable, "-c", _CHILD, folder, *map(str, sys.path)]
        done = subprocess.run(command, stderr=subprocess.PIPE, text=True, errors="replace", timeout=timeout)
        answer = Path(folder, "answer")
        if done.returncode or not answer.exists():
            raise RuntimeError(f"{name} did not finish in its process (exit status {done.returncode}):\n{done.stderr}")
        sys.stderr.write(done.stderr)
        outcome = json.loads(answer.read_text())
    if "skip" in outcome:
        raise Unavailable(outcome["skip"])
    usage = Usage(**outcome)
    if usage.limit_after > usage.limit_before:
        raise StackLimitRaised(usage)
    return usage


def _child(folder: str) -> None:
    module, file, name, arguments, device = pickle.loads(Path(folder, "request").read_bytes())
    try:
        with stack_limit_unchanged(device) as usage:
            function: Any = _imported(module, file)
            for part in name.split("."):
                function = getattr(function, part)
            function(*pickle.loads(arguments))
        outcome = asdict(usage)
    except StackLimitRaised as raised:
        outcome = asdict(raised.usage)
    except BaseException as error:
        pytest = sys.modules.get("pytest")
        if not isinstance(error, (unittest.SkipTest, pytest.skip.Exception) if pytest else unittest.SkipTest):
            raise
        outcome = {"skip": str(error)}
    Path(folder, "answer").write_text(json.dumps(outcome))


def _imported(name: str, file: str) -> ModuleType:
    """By name where that leads to the file. pytest may give a test module a name that no import finds."""
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        spec = None
    if spec and spec.origin and Path(spec.origin).resolve() == Path(file).resolve():
        return importlib.import_module(name)
    # Under its own name, a script would run its main block again.
    spec = importlib.util.spec_from_file_location("__ptxfix_main__" if name == "__main__" else name, file)
    if spec is None or spec.loader is None:
        raise ImportError(f"{file} is not a Python module")
    module = sys.modules[name] = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class _Context:
    """The CUDA context that is watched."""

    def __init__(self, ordinal: int | None) -> None:
        self._cuda = cuda = _driver()
        (current,) = self._call(cuda.cuCtxGetCurrent)
        self._current_before = int(current)
        if ordinal is None and int(current):
            self._handle, (device,) = current, self._call(cuda.cuCtxGetDevice)
        else:
            (device,) = self._call(cuda.cuDeviceGet, ordinal or 0)
            # Never released: that could destroy the context, and whatever the block left in it.
            (self._handle,) = self._call(cuda.cuDevicePrimaryCtxRetain, device)
            if not int(current):
                self._call(cuda.cuCtxSetCurrent, self._handle)
        (name,) = self._call(cuda.cuDeviceGetName, 256, device)
        self.gpu: str = name.partition(b"\0")[0].decode()
        attributes = cuda.CUdevice_attribute
        (sms,) = self._call(cuda.cuDeviceGetAttribute, attributes.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device)
        (threads,) = self._call(
            cuda.cuDeviceGetAttribute, attributes.CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, device
        )
        self.resident_threads: int = sms * threads

    def measure(self) -> tuple[int, int]:
        """The stack limit and the free memory, once all work that was launched has run."""
        cuda = self._cuda
        self._call(cuda.cuCtxPushCurrent, self._handle)
        try:
            self._call(cuda.cuCtxSynchronize)
            (limit,) = self._call(cuda.cuCtxGetLimit, cuda.CUlimit.CU_LIMIT_STACK_SIZE)
            free, _ = self._call(cuda.cuMemGetInfo)
        finally:
            cuda.cuCtxPopCurrent()
        return int(limit), int(free)

    def check_still_in_use(self) -> None:
        """A block that ran in another context must not pass for one that did no harm."""
        (current,) = self._call(self._cuda.cuCtxGetCurrent)
        if int(current) not in (0, int(self._handle), self._current_before):
            raise RuntimeError("the block switched to a CUDA context that was not watched; name its GPU with `device=`")

    @staticmethod
    def _call(function: Any, *arguments: object) -> list[Any]:
        status, *results = function(*arguments)
        if status:
            raise RuntimeError(f"{function.__name__} failed with {status.name}")
        return list(results)


def _driver() -> Any:
    try:
        cuda = importlib.import_module("cuda.bindings.driver")
    except ImportError as error:
        raise Unavailable(f"cuda-bindings is not installed ({error}): pip install cuda-bindings") from None
    try:
        (status,) = cuda.cuInit(0)
    except (RuntimeError, OSError) as error:
        raise Unavailable(f"there is no CUDA driver: {str(error).strip().partition(chr(10))[0]}") from None
    if status:
        raise Unavailable(f"there is no usable GPU: cuInit gave {status.name}")
    return cuda
