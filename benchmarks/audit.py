"""Time `ptxfix audit` beside `cuobjdump -symbols` on Transformer Engine's library: `python -m benchmarks.audit`.

Exits 1 if audit is the slower of the two, or needs 500 MB.
"""

import os
import sys

from benchmarks.measuring import PTXFIX, timed
from tests.audit.kernels import tool
from tests.packages import unpacked

ROUNDS = 7
MOST_MEGABYTES = 500


def main():
    library = next(unpacked("transformer-engine-cu13").rglob("libtransformer_engine.so"))
    commands = {
        "ptxfix audit": ([*PTXFIX, "audit", library], b"7,996 of 22,185"),
        "cuobjdump -symbols": ([tool("cuobjdump"), "-arch", "sm_120", "-symbols", library], b"__cuda_syscall_cp_async"),
    }
    timings = timed(commands, ROUNDS)
    print(f"{library.name}, {library.stat().st_size / 1e6:.0f} MB; {os.cpu_count()} cores; median of {ROUNDS} rounds")
    for name, timing in timings.items():
        print(f"{name:<20}{timing}")
    ours, theirs = timings.values()
    print(f"audit is {theirs.seconds / ours.seconds:.1f} times as fast")
    sys.exit(ours.seconds > theirs.seconds or ours.megabytes >= MOST_MEGABYTES)


if __name__ == "__main__":
    main()
