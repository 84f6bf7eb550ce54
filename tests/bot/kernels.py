"""Small CUDA files, and plans made by hand for the renderers."""

from pathlib import Path

from ptxfix._model import Basis, Chain, Options, Plan, Site, Step, Verdict
from ptxfix._source import Edit, Source, Span

HELPER = """\
#include <cstdint>

static __device__ void fetch(void* to, const void* from, uint64_t* ready) {
  uint32_t destination = __cvta_generic_to_shared(to);
  uint32_t barrier = __cvta_generic_to_shared(ready);
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 256, [%2];"
               :: "r"(destination), "l"(from), "r"(barrier) : "memory");
}
"""
LOCAL = (
    HELPER
    + """
__global__ void stage(const float* input) {
  __shared__ alignas(16) float tile[64];
  __shared__ uint64_t ready;
  fetch(tile, input, &ready);
}
"""
)
ANOTHER = LOCAL.replace("fetch", "prefetch").replace("stage", "warm")
UNPROVEN = HELPER.replace("static ", "").replace("fetch", "uncalled")
PEER_CALLER = """
__global__ void share(const float* input) {
  __shared__ alignas(16) float tile[64];
  __shared__ uint64_t ready;
  fetch(__cluster_map_shared_rank(tile, 1), input, &ready);
}
"""

ROOT = Path("/checkout")


def span(source, text):
    start = source.text.index(text)
    return Span(source, start, start + len(text))


def site(name="src/k.cu", data=None, **fields):
    """A proved site with an edit, unless `fields` say otherwise."""
    source = Source(ROOT / name, name, data or LOCAL.encode())
    steps = (Step(span(source, b"destination ="), "assigned here"), Step(span(source, b"tile[64]"), "a shared array"))
    usual = {
        "span": span(source, b"cp.async.bulk"),
        "rule": "cluster-copy",
        "verdict": Verdict.LOCAL,
        "reason": "both addresses are the running CTA's",
        "opcode": "cp.async.bulk.shared::cluster.global",
        "function": "fetch",
        "chains": (Chain("destination", steps),),
    }
    if fields.get("verdict", Verdict.LOCAL) is Verdict.LOCAL or "basis" in fields:
        start = span(source, b"  asm").start
        comment = Edit(Span(source, start, start), b"  // why\n")
        usual |= {"basis": Basis.PROOF, "edits": (comment, Edit(span(source, b"cluster"), b"cta"))}
    return Site(**usual | fields)


def plan(*sites, include_dirs=(), **fields):
    options = Options((ROOT,), include_dirs=include_dirs)
    return Plan(ROOT, options, sites, reasons={"cluster-copy": "It calls the driver. That costs memory."}, **fields)
