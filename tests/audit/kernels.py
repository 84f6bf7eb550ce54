"""CUDA source that reaches the bulk-copy syscall in each way there is, and the tools that build and read it."""

import importlib.metadata
import subprocess
from functools import cache
from pathlib import Path

UNICAST = "__cuda_syscall_cp_async_bulk_unicast"
MULTICAST = "__cuda_syscall_cp_async_bulk_multicast"
TENSOR = "__cuda_syscall_cp_async_bulk_tensor_2d_tile_unicast"

COPY = r"""
#if defined(FIXED) && __CUDA_ARCH__ >= 1200
#define SPACE "shared::cta"
#else
#define SPACE "shared::cluster"
#endif
#define COMPLETE ".mbarrier::complete_tx::bytes"
#if __CUDA_ARCH__ >= 900
#define COPY(to, from) \
  asm volatile("cp.async.bulk." SPACE ".global" COMPLETE " [%0], [%1], 16, [%0+64];" :: "r"(to), "l"(from))
#else
#define COPY(to, from)
#endif
#define KERNEL(name) extern "C" __global__ void name(unsigned to, void* from)
"""
KERNELS = (
    COPY
    + r"""
__device__ __noinline__ void leaf(unsigned to, void* from) { COPY(to, from); }
__device__ __noinline__ void middle(unsigned to, void* from) { leaf(to, from); leaf(to + 16, from); }
__device__ __noinline__ void harmless(unsigned to, void* from) { *(unsigned*)from = to; }
__device__ void (*table[2])(unsigned, void*) = {leaf, harmless};

KERNEL(direct) { COPY(to, from); }
KERNEL(nested) { middle(to, from); }
KERNEL(indirect) { table[to & 1](to, from); }
KERNEL(plain) { harmless(to, from); }
#if __CUDA_ARCH__ >= 900
KERNEL(tensor) {
  asm volatile("cp.async.bulk.tensor.2d." SPACE ".global" COMPLETE " [%0], [%1, {0, 0}], [%0+64];"
               :: "r"(to), "l"(from));
}
KERNEL(multicast) {
  asm volatile("cp.async.bulk.shared::cluster.global" COMPLETE ".multicast::cluster [%0], [%1], 16, [%0+64], 3;"
               :: "r"(to), "l"(from));
}
KERNEL(between_ctas) {
  asm volatile("cp.async.bulk.shared::cluster.shared::cta" COMPLETE " [%0], [%0+16], 16, [%0+64];" :: "r"(to));
}
#else
KERNEL(tensor) {}
KERNEL(multicast) {}
KERNEL(between_ctas) {}
#endif
"""
)
BEFORE = {
    "direct": [UNICAST],
    "nested": [UNICAST],
    "indirect": [UNICAST],
    "tensor": [TENSOR],
    "multicast": [MULTICAST],
}
AFTER = {"multicast": [MULTICAST]}
ALL = {*BEFORE, "plain", "between_ctas"}


@cache
def tool(name, package=None):
    """A program from one of NVIDIA's wheels."""
    files = importlib.metadata.files(package or f"nvidia-cuda-{name}")
    return next(Path(file.locate()) for file in files if file.name == name)


def run(*command, **options):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def code(*targets):
    """nvcc's flags for `sm_120` or `compute_90` alone, without the PTX that `-arch` adds."""
    return [f"-gencode=arch=compute_{target.partition('_')[2]},code={target}" for target in targets]
