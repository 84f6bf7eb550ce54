"""Put a peer mapping at each link of each proved chain: `python -m benchmarks.mutants PATH...`.

Nothing is written. Exits 1 if a mutant stays `local`, or if its site is no longer found.
"""

import argparse
import random
import sys
from collections import Counter
from pathlib import Path

from ptxfix._engine import plan_workspace
from ptxfix._model import Options
from ptxfix._workspace import Workspace
from tests.proof.mutation import mutants

WORST_FIRST = ("local", "lost", "unproven", "remote")


def survivors(path, sample):
    options = Options(paths=(path.resolve(),))
    workspace = Workspace.open(options)
    every = mutants(plan_workspace(workspace, options))
    tried = random.Random(0).sample(every, sample) if sample and sample < len(every) else every
    counts = Counter()
    for mutant in tried:
        verdicts = mutant.verdicts(workspace, options)
        worst = next((each for each in WORST_FIRST if each in verdicts), "lost")
        counts[worst] += 1
        if worst in ("local", "lost"):
            print(f"  {worst}: {mutant}", flush=True)
    print(f"{path}: {len(tried)} of {len(every)} mutants:", ", ".join(f"{counts[each]} {each}" for each in WORST_FIRST))
    return counts["local"] + counts["lost"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", type=Path, nargs="+", metavar="PATH")
    parser.add_argument("--sample", type=int, metavar="N", help="try only N mutants of each path, the same each time")
    arguments = parser.parse_args()
    sys.exit(sum(survivors(path, arguments.sample) for path in arguments.paths) > 0)


if __name__ == "__main__":
    main()
