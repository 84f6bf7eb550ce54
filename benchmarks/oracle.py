"""Hold the solo kernels of a real unit against its PTX: `python -m benchmarks.oracle ROOT UNIT UNIT.ptx`.

Exits 1 if the source calls a kernel solo whose PTX holds a cluster construct.
"""

import argparse
import sys
from pathlib import Path

from tests.proof.oracle import kernels_of


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("root", "unit", "ptx"):
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    arguments = parser.parse_args()
    found = kernels_of(arguments.root, arguments.unit, arguments.ptx.read_text())
    wrong = found.solo & found.with_a_construct
    print(f"{len(found.in_ptx)} kernels: {len(found.with_a_construct)} with a construct, {len(found.solo)} solo")
    sys.exit(f"wrongly solo: {', '.join(sorted(wrong))}" if wrong else 0)


if __name__ == "__main__":
    main()
