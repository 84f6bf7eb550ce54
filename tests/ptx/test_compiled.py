"""nvcc's own PTX, judged with no help from the source."""

import subprocess
from collections import defaultdict

import pytest

from ptxfix._ptx.module import Module
from ptxfix._ptx.proof import judge, weakest
from tests.audit.kernels import tool
from tests.corpus import CASES, TOP
from tests.headers import headers_for
from tests.packages import unpacked
from tests.ptx.kernels import OPCODE, outcome

pytestmark = pytest.mark.slow

# The build in which each of these is remote, as its Makefile, database or JIT has it.
FLAGS = {
    "build-macro-as-a-template-argument": ["-DCLUSTER_SIZE=2"],
    "build-macro-picks-the-policy": ["-DPLACEMENT=Leader"],
    "one-file-built-twice": ["-DPLACEMENT=Leader"],
}
APPENDED = {"template-instantiated-by-a-jit": b"template __global__ void gemm<2>(const void*, int);"}
# Whether each unicast copy is local, where that does not follow from the case's outcome.
LOCAL_COPIES = {
    "one-local-one-remote": [False, True],
    "remote-caller-in-another-file": [False, True],
    "template-instantiated-by-a-jit": [False, True],
    "fixed-by-hand": [True],
    "only-mentioned": [],
    "shared-to-shared": [],
}


def judged(folder, unit, *flags):
    """nvcc exits 1 on a gather4 copy in the cluster form, after it has written the PTX."""
    command = [tool("nvcc"), "-std=c++17", "-arch=sm_120a", "-w", "-I.", *flags, "-ptx", unit, "-o", folder / "k.ptx"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert (folder / "k.ptx").exists(), done.stderr
    return judge(Module((folder / "k.ptx").read_text("latin-1")), lambda found: found.copy.is_unicast_load)


def cutlass():
    return f"-I{unpacked('nvidia-cutlass') / 'cutlass_library/source/include'}"


@pytest.mark.parametrize("name", [name for name in CASES if (TOP / "tests/cases" / name / "k.cu").exists()])
def test_each_case(tmp_path, name):
    for path, data in CASES[name].all_files.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_bytes(data + APPENDED.get(name, b"") * (path == "k.cu"))
    flags = [cutlass(), "--expt-relaxed-constexpr"] if name.startswith("cute-") else FLAGS.get(name, [])
    headers = headers_for(CASES[name].all_files)
    is_local = sorted(each.verdict == "local" for each in judged(tmp_path, "k.cu", *flags, *headers))
    assert is_local == LOCAL_COPIES.get(name, [CASES[name].outcome != "keep"] * max(len(is_local), 1))


PRELUDE = f"""
#define APART __device__ __noinline__
__device__ inline unsigned window(void* at) {{ return __cvta_generic_to_shared(at); }}
__device__ inline void load(void* to, void* bar) {{
  asm volatile("{OPCODE} [%0], [%1], 16, [%2];" :: "r"(window(to)), "l"(0ull), "r"(window(bar)) : "memory");
}}
APART void far_load(void* to, void* bar) {{ load(to, bar); }}
APART char* next(char* at, int n) {{ return at + 16 * (n & 7); }}
APART char* peer(char* at) {{ return (char*)__cluster_map_shared_rank(at, 1); }}
APART void to_peer(char*& at) {{ at = (char*)__cluster_map_shared_rank(at, 1); }}
APART void set_rank(int* offset, int n) {{ offset[n & 3] = 1 << 24; }}
struct Pair {{ char* at; long offset; }};
APART Pair pair(char* at, int n) {{ return {{at, (long)n << 24}}; }}
APART void load_pair(Pair p, void* bar) {{ load(p.at + p.offset, bar); }}
"""
LOCAL = {
    "called": "far_load(buf, &bar);",
    "returned": "load(next(buf, n), &bar);",
    "in_a_passed_struct": "load_pair({buf, n & 48}, &bar);",
    "from_a_lane": "load(buf + 16 * __shfl_sync(~0u, threadIdx.x / 32, 0), &bar);",
    "stepped_to_a_bound": "for (int i = threadIdx.x; i < 3000; i += 128) load(buf + 16 * i, &bar);",
    "counted_down": "for (int i = min(n, 7); i > 0; --i) load(buf + 512 * i, &bar);",
    "across_tiles": "for (int t = 0, i = 0; t < n; ++t) for (int k = 0; k < n; ++k) load(buf + 512 * (i++ % 3), &bar);",
    "ahead": "for (int i = blockIdx.x; i < n; ++i) load(buf + 512 * ((i + 2) % 6), &bar);",
    **{
        f"remainder_{kind}_{divisor}": f"for ({kind} i = 0; i < n; ++i) load(buf + 512 * (i % {divisor}), &bar);"
        for kind in ("int", "unsigned", "long", "size_t")
        for divisor in (3, 4, 7, 14)
    },
    **{
        f"remainder_{kind}_once_{divisor}": f"load(buf + 512 * ((({kind})n * blockIdx.x + 1) % {divisor}), &bar);"
        for kind in ("unsigned", "long")
        for divisor in (6, 7, 14)
    },
}
NOT_LOCAL = {
    "mapped_then_called": "far_load(__cluster_map_shared_rank(buf, 1), &bar);",
    "returned_peer": "load(peer(buf), &bar);",
    "by_reference": "char* at = buf; to_peer(at); load(at, &bar);",
    "in_an_array": "int o[4] = {}; o[n & 3] = 1 << 24; load(buf + o[threadIdx.x & 3], &bar);",
    "array_written_by_a_callee": "int o[4] = {}; set_rank(o, n); load(buf + o[0], &bar);",
    "in_a_returned_struct": "load(buf + pair(buf, n).offset, &bar);",
    "rank_in_a_passed_struct": "load_pair({buf, (long)n << 24}, &bar);",
    "remainder_of_no_bound": "load(buf + blockIdx.x % n, &bar);",
}


def test_calls_stacks_loops_and_remainders(tmp_path):
    head = 'extern "C" __global__ void __cluster_dims__(2, 1, 1)'
    shared = "extern __shared__ char buf[]; __shared__ long bar;"
    kernels = (f"{head} {name}(int n) {{ {shared} {body} }}\n" for name, body in (LOCAL | NOT_LOCAL).items())
    (tmp_path / "k.cu").write_text(PRELUDE + "".join(kernels))
    by_kernel = defaultdict(list)
    for each in judged(tmp_path, "k.cu"):
        by_kernel[each.root.name].append(each)
    assert by_kernel.keys() == LOCAL.keys() | NOT_LOCAL.keys()
    assert {name for name, each in by_kernel.items() if outcome(weakest(each)) == "bounded"} == LOCAL.keys()
