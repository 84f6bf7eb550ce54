"""Seeded CUDA programs whose answer is known by construction.

A program carries two addresses, the destination and the barrier, from `__shared__` objects through a random chain of
links to one bulk copy. Every link hands its address on in the same CTA. So the copy is local, whatever the kernel's
arguments, unless one link was told to map its address to a peer. Then it is remote for some CTA in a cluster of two,
when `stage` is 1.

The pieces are in `generated/*.toml`. Their text may hold:

    $in, $out, $T     the address that comes in, the one to declare, and the type of the first
    $n                a suffix that keeps names apart
    $rest             the rest of the chain, where it does not just follow; `$params` and `$args` carry what it needs
    LINK{x}           x, or a peer's x if this is the link that makes the program remote
    DECOY{x}          x or a peer's x, at random: this value never reaches the copy
"""

import random
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from string import Template
from typing import NamedTuple

from ptxfix._source import Source

POINTER, INTEGER = "char*", "uint32_t"
MAIN = "k.cu"
_PIECES = Path(__file__).with_name("generated")
_MARK = re.compile(r"(LINK|DECOY)\{([^{}]*)\}")
_PRELUDE = "#include <cooperative_groups.h>\n#include <cstdint>\n#include <cstring>\n"
_RANKS = """namespace cg = cooperative_groups;
__device__ inline unsigned own_rank() { return cg::this_cluster().block_rank(); }
__device__ inline unsigned peer_rank() { return own_rank() ^ 1; }
"""


class Piece(NamedTuple):
    name: str
    body: str  # statements; for a way to a peer, an expression
    top: str = ""  # what it needs at file scope
    takes: str = ""  # empty for either type
    gives: str = ""  # empty for the type that it takes
    file: str = ""  # the text of `part$n.inc`
    is_remote: bool = False  # a link that can only be the one that makes a program remote


def _pieces(name):
    return {key: Piece(key, **each) for key, each in tomllib.loads((_PIECES / f"{name}.toml").read_text()).items()}


ROOTS, LINKS, PEERS, COPIES = map(_pieces, ("roots", "links", "peers", "copies"))
_CONVERSIONS = {INTEGER: LINKS["to-shared"], POINTER: LINKS["to-generic"]}


@dataclass(frozen=True)
class Program:
    """`MAIN` holds `__global__ void kernel(const void* src, int stage)`, and the files hold exactly one copy."""

    seed: int
    files: dict[str, str]
    kinds: tuple[str, ...]  # the names of its roots, links and copy
    injection: str  # how and where a peer's address comes in; empty in a local program
    has_decoy: bool

    @property
    def is_local(self):
        return not self.injection

    def sources(self):
        return [Source(Path(name), name, text.encode()) for name, text in self.files.items()]

    def write(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in self.files.items():
            (folder / name).write_text(text)

    def __str__(self):
        return "\n".join(f"// {name}\n{text}" for name, text in self.files.items())


def generate(seed, links=None, *, is_local=None, decoys=None, peers=tuple(PEERS)):
    """The program of this seed. The other arguments fix what would be drawn: `links` and `peers` hold names."""
    rng = random.Random(seed)
    is_local = rng.random() < 0.5 if is_local is None else is_local
    decoys = rng.random() < 0.5 if decoys is None else decoys
    usable = [name for name, link in LINKS.items() if not link.is_remote]
    chain = [LINKS[name] for name in links or rng.choices(usable, k=rng.randint(1, 6))]
    injected = None if is_local else rng.randrange(len(chain))
    if not is_local and not links and rng.random() < 0.15:
        chain[injected] = rng.choice([link for link in LINKS.values() if link.is_remote])
    return _Builder(seed, rng, decoys, [PEERS[name] for name in peers]).program(chain, injected)


class _Value(NamedTuple):
    name: str
    type: str


class _Step(NamedTuple):
    link: Piece
    operand: int
    is_injected: bool = False


class _Builder:
    def __init__(self, seed, rng, decoys, peers):
        self.seed, self.rng, self.decoys, self.peers = seed, rng, decoys, peers
        self.helpers, self.tops, self.files, self.kinds = {}, [], {}, []
        self.injection, self.has_decoy = "", False

    def program(self, chain, injected):
        roots = [self.rng.choice(list(ROOTS.values())) for _ in range(2)]
        values = [_Value(name, root.gives or POINTER) for name, root in zip(("dst", "bar"), roots, strict=True)]
        steps = [_Step(link, int(self.rng.random() < 0.35), index == injected) for index, link in enumerate(chain)]
        self.kinds += [root.name for root in roots]
        body = "".join(
            self._place(root, {"out": value.name, "n": f"_{value.name}"})
            for root, value in zip(roots, values, strict=True)
        )
        body += self._chain(steps, values)
        kernel = f"__global__ void __cluster_dims__(2, 1, 1) kernel(const void* src, int stage) {{\n{body}}}\n"
        return Program(self.seed, self._files(kernel), tuple(self.kinds), self.injection, self.has_decoy)

    def _files(self, kernel):
        parts = [_RANKS, *self.helpers.values(), *self.tops, kernel]
        cut = self.rng.randrange(len(parts)) if self.rng.random() < 0.4 else 0
        head = _PRELUDE + "#include <cuda/ptx>\n" * any("cuda::ptx" in part for part in parts)
        if cut:
            self.files["util.cuh"] = "\n".join([f"// Seed {self.seed}.\n#pragma once\n{head}", *parts[:cut]])
            head = '#include "util.cuh"\n'
        files = {MAIN: "\n".join([head, *parts[cut:]]), **self.files}
        return {name: _indented(text) for name, text in files.items()}

    def _chain(self, steps, values):
        if not steps:
            return self._copy(self.rng.choice(list(COPIES.values())), values)
        return self._link(steps[0], values, lambda values: self._chain(steps[1:], values))

    def _copy(self, copy, values):
        for operand, value in enumerate(values):
            if value.type != copy.takes:
                step = _Step(_CONVERSIONS[copy.takes], operand)
                return self._link(step, values, lambda values: self._copy(copy, values))
        self.kinds.append(copy.name)
        return self._place(copy, {"dst": values[0].name, "bar": values[1].name})

    def _link(self, step, values, rest):
        link, value, other = step.link, values[step.operand], values[1 - step.operand]
        if link.takes not in ("", value.type):
            conversion = _Step(_CONVERSIONS[link.takes], step.operand)
            return self._link(conversion, values, lambda values: self._link(step, values, rest))
        self.kinds.append(link.name)
        number = len(self.kinds)
        out = _Value(f"v{number}", link.gives or value.type)
        names = {"in": value.name, "out": out.name, "T": value.type, "n": number}
        names["params"] = f"{other.type} {other.name}, const void* src, int stage"
        names["args"] = f"{other.name}, src, stage"
        link = self._marked(link, value.type, step.is_injected)
        names["rest"] = rest([other, out] if step.operand else [out, other]).rstrip()
        body = self._place(link, names)
        return body if "$rest" in link.top + link.body else f"{body}{names['rest']}\n"

    def _marked(self, link, type_, is_injected):
        """The link with its marks resolved."""

        def resolved(mark):
            is_decoy = mark[1] == "DECOY"
            if not (self.decoys if is_decoy else is_injected):
                return mark[2]
            peer = self.rng.choice([each for each in self.peers if each.takes == type_])
            if peer.top:
                self.helpers[peer.name] = _lines(peer.top)
            if is_decoy:
                self.has_decoy = True
            else:
                self.injection = f"{peer.name} in {link.name}"
            return peer.body.replace("$in", mark[2])

        if link.is_remote:
            self.injection = link.name
        texts = {field: _MARK.sub(resolved, getattr(link, field)) for field in ("top", "body", "file")}
        return link._replace(**texts)

    def _place(self, piece, names):
        """Keep what the piece needs outside the function, and return its statements."""
        top, body, file = (Template(text).substitute(names) for text in (piece.top, piece.body, piece.file))
        if top:
            self.tops.append(_lines(top))
        if file:
            self.files[f"part{names['n']}.inc"] = _lines(file)
        return _lines(body)


def _lines(text):
    return text.strip() + "\n"


def _indented(text):
    lines, depth = [], 0
    for line in map(str.strip, text.splitlines()):
        margin = 0 if line[:1] in ("", "#") else depth - line.startswith("}")
        lines.append("  " * margin + line + "\n")
        depth += line.count("{") - line.count("}")
    return "".join(lines)
