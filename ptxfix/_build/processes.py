"""Run compilers side by side, so that none outlives an error, a time limit or Ctrl-C."""

import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import NamedTuple, TypeVar

from ptxfix._errors import PtxfixError
from ptxfix._limits import COMPILERS_AT_ONCE

_LONGEST_WAIT = 10**6  # seconds; `poll` overflows at little more
Item = TypeVar("Item")
Result = TypeVar("Result")


class Finished(NamedTuple):
    status: int | None  # None after the time limit; negative after a signal
    output: bytes
    errors: bytes


class _StoppedError(Exception):
    """Ends a thread whose work is no longer wanted."""


class Processes:
    def __init__(self, timeout: int, jobs: int | None = None) -> None:
        self.timeout = timeout
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self.width = jobs or min(cores, COMPILERS_AT_ONCE)
        self._slots = threading.Semaphore(self.width)
        self._lock = threading.Lock()
        self._running: set[subprocess.Popen[bytes]] = set()
        self._cause: BaseException | None = None

    def run(self, command: Sequence[str | Path], cwd: Path, environment: Mapping[str, str]) -> Finished:
        with self._slots, self._start(command, cwd, environment) as process:
            try:
                output, errors = process.communicate(timeout=min(self.timeout, _LONGEST_WAIT))
            except subprocess.TimeoutExpired:
                return Finished(None, b"", b"")
            finally:
                with self._lock:
                    self._running.discard(process)
                _kill(process)
        if self._cause:
            raise _StoppedError
        return Finished(process.returncode, output, errors)

    def each(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """`map`, in threads. The first error, or an interrupt, ends every process and waits for no thread."""
        items = list(items)
        pending = enumerate(items)  # shared: the interpreter hands each item to one thread
        results: dict[int, Result] = {}
        over = threading.Semaphore(0)

        def drain() -> None:
            try:
                for index, item in pending:
                    if not self._cause:
                        results[index] = work(item)
            except BaseException as error:
                self._stop(error)
            over.release()

        try:
            threads = [threading.Thread(target=drain, daemon=True) for _ in range(min(self.width, len(items)))]
            for thread in threads:
                thread.start()
            for _ in threads:
                over.acquire()
                if self._cause:
                    raise self._cause
        except BaseException as error:
            raise self._stop(error) from None
        return [results[index] for index in sorted(results)]

    def _start(self, command: Sequence[str | Path], cwd: Path, env: Mapping[str, str]) -> "subprocess.Popen[bytes]":
        with self._lock:
            if self._cause:
                raise _StoppedError
            try:
                # A session of its own lets one signal reach the programs that nvcc starts.
                process = subprocess.Popen(
                    command,
                    cwd=cwd,
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    start_new_session=True,
                )
            except OSError as error:
                raise PtxfixError(f"{command[0]} does not start: {error.strerror}") from error
            self._running.add(process)
            return process

    def _stop(self, error: BaseException) -> BaseException:
        with self._lock:
            self._cause = self._cause or error
            for process in self._running:
                _kill(process)
            return self._cause


def _kill(process: "subprocess.Popen[bytes]") -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def unwinding_on_termination() -> Iterator[None]:
    """Let `kill` and a closed terminal clean up as Ctrl-C does."""

    def leave(number: int, _: FrameType | None) -> None:
        raise SystemExit(128 + number)

    is_main = threading.current_thread() is threading.main_thread()
    numbers = [each for each in (signal.SIGTERM, signal.SIGHUP) if is_main and signal.getsignal(each) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, leave)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
