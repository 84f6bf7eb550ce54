"""Many generated programs in one translation unit, to compile them or to check their labels on a GPU.

`python -m tests.proof.batch COUNT FOLDER` writes units that each build into a program for sm_90 or later. It runs
every kernel as a cluster of two, with the copy replaced by a comparison of `getctarank` of both operands with the
running CTA's rank, and prints whether that agrees with the label.
"""

import re
import sys
from dataclasses import replace
from pathlib import Path

from tests.proof.generator import MAIN, generate

UNITS = 16
_HEADERS = "".join(
    f"#include <{name}>\n" for name in ("cooperative_groups.h", "cstdint", "cstdio", "cstring", "cuda/ptx")
)
_INSTRUCTION = re.compile(r"cp\.async\.bulk\S+ \[(?P<dst>\S+)\], \[(?P<src>%\d)[^;]*\[(?P<bar>\S+)\];")
_CALL = "cuda::ptx::cp_async_bulk(cuda::ptx::space_cluster, cuda::ptx::space_global,"
# Sets the running CTA's bit in the source's first word, and in its second if an operand is another CTA's.
_PROBE = (
    r"{ .reg .u32 own, one, two, bit; .reg .pred far; mov.u32 own, %%cluster_ctarank; shl.b32 bit, 1, own;"
    r" getctarank.shared::cluster.u32 one, \g<dst>; getctarank.shared::cluster.u32 two, \g<bar>;"
    r" setp.ne.u32 far, one, own; setp.ne.or.u32 far, two, own, far;"
    r" red.or.b32 [\g<src>], bit; @far red.or.b32 [\g<src>+4], bit; }"
)
_PROBED_CALL = """
__device__ void probed_call(void* dst, const void* src, int, void* bar) {
  asm volatile("cp.async.bulk.probed [%0], [%1], 16, [%2];"
    :: "r"((uint32_t)__cvta_generic_to_shared(dst)), "l"(src), "r"((uint32_t)__cvta_generic_to_shared(bar)) : "memory");
}
"""
_RUN = r"""
void run(int seed, void (*kernel)(const void*, int), bool is_local) {
  unsigned* words;
  unsigned seen[2] = {};
  cudaMalloc(&words, 64);
  cudaMemset(words, 0, 64);
  kernel<<<2, 1, 8192>>>(words, 1);
  cudaError_t error = cudaMemcpy(seen, words, sizeof seen, cudaMemcpyDeviceToHost);
  if (error == cudaSuccess) error = cudaGetLastError();
  bool agrees = error == cudaSuccess && seen[0] == 3 && (seen[1] == 0) == is_local;
  printf("%s seed %d, labelled %s: reached by CTAs %#x, remote in CTAs %#x, %s\n", agrees ? "agrees" : "DIFFERS", seed,
         is_local ? "local" : "remote", seen[0], seen[1], cudaGetErrorString(error));
}
"""


def write_unit(programs, path, head="", tail=""):
    """Each program gets a folder beside `path`, and a namespace."""
    text = _HEADERS + head
    for index, program in enumerate(programs):
        folder = f"{path.stem}-{index}"
        program.write(path.parent / folder)
        macros = dict.fromkeys(re.findall(r"#define (\w+)", str(program)))
        text += f'namespace p{index} {{\n#include "{folder}/{MAIN}"\n}}\n'
        text += "".join(f"#undef {name}\n" for name in macros)
    path.write_text(text + tail)


def write_probes(programs, path):
    def probed(text):
        return _INSTRUCTION.sub(_PROBE, text).replace(_CALL, "probed_call(")

    runs = "".join(
        f"  run({program.seed}, p{index}::kernel, {int(program.is_local)});\n" for index, program in enumerate(programs)
    )
    programs = [replace(each, files={name: probed(text) for name, text in each.files.items()}) for each in programs]
    write_unit(programs, path, probed(_PROBED_CALL), f"{_RUN}\nint main() {{\n{runs}}}\n")


if __name__ == "__main__":
    count, folder = int(sys.argv[1]), Path(sys.argv[2])
    for unit in range(min(UNITS, count)):
        write_probes([generate(seed) for seed in range(unit, count, UNITS)], folder / f"unit{unit}.cu")
