"""Time `ptxfix audit` beside `cuobjdump -symbols` on Transformer Engine's library: `python -m benchmarks.audit`.

Exits 1 if audit is the slower of the two, or needs 500 MB.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

from tests.audit.kernels import tool
from tests.packages import unpacked

ROUNDS = 7
MOST_MEGABYTES = 500


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def measured(command, proof):
    """`proof` is what the output must hold, so that a run which did no work cannot win."""
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=output) as process:
            _, _, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        output.seek(0)
        if not any(proof in line for line in output):
            sys.exit(f"{command[0]} did not print {proof.decode()!r}")
    return Run(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def main():
    library = next(unpacked("transformer-engine-cu13").rglob("libtransformer_engine.so"))
    commands = {
        "ptxfix audit": ([sys.executable, "-m", "ptxfix", "audit", library], b"7,996 of 22,185"),
        "cuobjdump -symbols": ([tool("cuobjdump"), "-arch", "sm_120", "-symbols", library], b"__cuda_syscall_cp_async"),
    }
    runs = {name: [] for name in commands}
    for _ in range(ROUNDS + 1):
        for name, command in commands.items():
            runs[name].append(measured(*command))
    print(f"{library.name}, {library.stat().st_size / 1e6:.0f} MB; {os.cpu_count()} cores; median of {ROUNDS} rounds")
    results = []
    for name, (_warm_up, *timed) in runs.items():
        seconds, cpu_seconds, megabytes = zip(*timed, strict=True)
        result = Run(statistics.median(seconds), statistics.median(cpu_seconds), max(megabytes))
        results.append(result)
        print(
            f"{name:<20}{result.seconds:6.2f} s ({min(seconds):.2f} to {max(seconds):.2f})"
            f"{result.cpu_seconds:7.2f} s of CPU{result.megabytes:7.0f} MB at most"
        )
    ours, theirs = results
    print(f"audit is {theirs.seconds / ours.seconds:.1f} times as fast")
    sys.exit(ours.seconds > theirs.seconds or ours.megabytes >= MOST_MEGABYTES)


if __name__ == "__main__":
    main()
