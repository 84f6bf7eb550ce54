"""Time commands side by side, each run in a new process."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

PTXFIX = (sys.executable, "-m", "ptxfix")


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


class Timing(NamedTuple):
    """Medians, and the highest peak of memory."""

    seconds: float
    fastest: float
    slowest: float
    cpu_seconds: float
    megabytes: float

    def __str__(self):
        return (
            f"{self.seconds:7.2f} s ({self.fastest:.2f} to {self.slowest:.2f})"
            f"{self.cpu_seconds:8.2f} s of CPU{self.megabytes:7.0f} MB at most"
        )


def timed(commands, rounds):
    """`commands` maps a name to the arguments of `_measured`. They take turns, after one round that warms up.

    With no further rounds, that one counts.
    """
    runs = {name: [] for name in commands}
    for _ in range(rounds + 1):
        for name, command in commands.items():
            runs[name].append(_measured(*command))
    return {name: _summary(each[1:] or each) for name, each in runs.items()}


def _summary(runs):
    seconds, cpu_seconds, megabytes = zip(*runs, strict=True)
    return Timing(
        statistics.median(seconds), min(seconds), max(seconds), statistics.median(cpu_seconds), max(megabytes)
    )


def _measured(command, proof):
    """`proof` is what the output must hold, so that a run which did no work cannot win."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=output, stderr=errors) as process:
            _, _, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        output.seek(0)
        if not any(proof in line for line in output):
            errors.seek(0)
            sys.exit(f"{command[0]} did not print {proof.decode()!r}\n{errors.read().decode(errors='replace')}")
    return Run(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)
