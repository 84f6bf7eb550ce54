"""Damage the cases, and their PTX, and plan what is left: `python -m tests.fuzz cuda|ptx SECONDS`.

Any exception is a fault, and so is a plan that takes seconds. `--show SEED` prints one input.
"""

import argparse
import itertools
import random
import re
import signal
import sys
import tempfile
import time
import traceback
from functools import cache
from pathlib import Path

from ptxfix._model import Guard, Unproven
from tests.audit.kernels import run, tool
from tests.corpus import CASES, TOP, changed, planned

HANG_SECONDS = 5
_TOKEN = re.compile(rb"\w+|\s+|::|.", re.DOTALL)
_ODD_PIECES = [
    *rb"""( ) { } [ ] < > , ; : " ' \ # ## % %% %0 %99 %= @ ! ... /* */ // R"( )" 0x 1e 08 - ~ / . * & = ?""".split(),
    *b"asm template typename struct operator namespace using auto decltype return defined __VA_ARGS__".split(),
    *b".func .entry .reg .param .shared .version .target call mapa 99999999999999999999999 1/0 1<<999".split(),
    *(b"\n#%s\n" % each for each in (b"if", b"if A", b"if 1/0", b"ifdef", b"elif", b"else", b"endif", b"include")),
    *(b"\n#define %s\n" % each for each in (b"", b"A A", b"A(", b"A(x) #", b"A(...) ##x", b"asm", b"void")),
    *(b"\\\n", b"\r", b"\0", b"\xff", b"\x1b", b"\xef\xbb\xbf"),
]


@cache
def _originals(language):
    if language == "cuda":
        return [case.files for case in CASES.values()]
    names = ("block-with-predicate", "mapped-pointer-through-cvta", "remote-on-the-second-iteration")
    return [{"k.ptx": _ptx(name, flag)} for name, flag in zip(names, ("-lineinfo", "-G", "-O3"), strict=True)]


def _ptx(name, flag):
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "k.ptx")
        run(tool("nvcc"), "-arch=sm_120", "-ptx", flag, "k.cu", "-o", output, cwd=TOP / "tests/cases" / name)
        return output.read_bytes().partition(b".section")[0]


def damaged(language, seed):
    rng = random.Random(seed)
    files, donor = rng.choices(_originals(language), k=2)
    name = rng.choice(list(files))
    tokens, spare = _TOKEN.findall(files[name]), _TOKEN.findall(rng.choice(list(donor.values())))
    for _ in range(rng.choice([1, 1, 2, 3, 8])):
        at, source = rng.randrange(len(tokens) + 1), rng.randrange(len(spare))
        removed = rng.choice([0, 0, 0, 1, 1, 1, 2, 5, 20, len(tokens)])
        odd = [rng.choice(_ODD_PIECES)]
        borrowed = spare[source : source + rng.choice([1, 1, 4, 40])]
        tokens[at : at + removed] = rng.choice([[], odd, odd, odd * rng.choice([2, 300]), borrowed, borrowed])
    return files | {name: b"".join(tokens)}


def attempt(language, seed):
    """The verdicts on one damaged input. Its edits are made too, since they could overlap."""
    rng = random.Random(seed)
    plan = planned(damaged(language, seed), guard=rng.choice(list(Guard)), unproven=rng.choice(list(Unproven)))
    changed(plan)
    return {site.verdict for site in plan.sites}


def _fuzz(language, seconds, first):
    """Prints the first seed that fails at each place."""

    def hang(*_):
        raise TimeoutError(f"no end after {HANG_SECONDS} s of CPU")

    signal.signal(signal.SIGPROF, hang)
    end, places = time.monotonic() + seconds, set()
    for seed in itertools.count(first):
        signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)
        try:
            attempt(language, seed)
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-2 if isinstance(error, TimeoutError) else -1]
            if (place := f"{frame.filename}:{frame.lineno}") not in places:
                places.add(place)
                print(f"seed {seed}: {error!r} at {place}", flush=True)
        if time.monotonic() > end:
            break
    signal.setitimer(signal.ITIMER_PROF, 0)
    print(f"{seed - first + 1:,} inputs, {len(places)} faults")
    return bool(places)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("language", choices=["cuda", "ptx"])
    parser.add_argument("seconds", type=float, nargs="?", default=90)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--show", type=int, metavar="SEED")
    arguments = parser.parse_args()
    if arguments.show is None:
        sys.exit(_fuzz(arguments.language, arguments.seconds, arguments.first))
    for name, data in damaged(arguments.language, arguments.show).items():
        sys.stdout.buffer.write(b"// %s\n%s\n" % (name.encode(), data))
