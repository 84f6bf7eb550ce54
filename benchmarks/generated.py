"""Judge generated programs whose answer is known: `python -m benchmarks.generated N`.

Exits 1 on any wrong verdict, miss or crash. `--show SEED` prints one program.
"""

import argparse
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from tests.proof.generator import generate
from tests.proof.scoring import fault, outcome

WORST = 12


def judged(seed):
    program = generate(seed)
    try:
        return program, outcome(program)
    except Exception as error:  # one crash must not hide the other results
        return program, f"crash: {error!r}"


def share(part, whole):
    return f"{part:,} of {whole:,} ({part / max(whole, 1):.1%})"


def print_shares(local):
    for title, has_decoy in (
        ("all", (False, True)),
        ("with no peer's address at all", (False,)),
        ("with decoys", (True,)),
    ):
        found = [result for program, result in local if program.has_decoy in has_decoy]
        print(f"local programs proved, {title}: {share(found.count('local'), len(found))}")
    used = Counter(kind for program, _ in local for kind in set(program.kinds))
    proved = Counter(kind for program, result in local if result == "local" for kind in set(program.kinds))
    print("the kinds of link whose local programs are least often proved:")
    for kind in sorted(used, key=lambda kind: (proved[kind] / used[kind], -used[kind], kind))[:WORST]:
        print(f"  {kind:<34}{share(proved[kind], used[kind])}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=10_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, help="processes (default: one a core)")
    parser.add_argument("--show", type=int, metavar="SEED")
    arguments = parser.parse_args()
    if arguments.show is not None:
        program = generate(arguments.show)
        print(f"// {program.injection or 'local'}; {', '.join(program.kinds)}\n{program}")
        return
    with ProcessPoolExecutor(arguments.jobs) as pool:
        results = list(pool.map(judged, range(arguments.first, arguments.first + arguments.count), chunksize=20))
    for label, is_local in (("local", True), ("remote", False)):
        counts = Counter(result for program, result in results if program.is_local == is_local)
        print(f"{counts.total():,} {label} programs:", ", ".join(f"{n:,} {each}" for each, n in counts.most_common()))
    print_shares([(program, result) for program, result in results if program.is_local])
    faults = list(filter(None, (fault(*each) for each in results)))
    print(f"{len(faults)} wrong", *faults, sep="\n  ")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
