"""Flags that change a kernel with no `#if` of the program's. Only prose gives them, so no build file shows them."""

import pytest

from tests.kernels import whole
from tests.proof.test_joined_callers import INCLUDE

pytestmark = pytest.mark.slow

HALF = "__CUDA_NO_HALF_" + "CONVERSIONS__"  # in pieces, or these flags would count for samples/
HALVES = "#include <cuda_fp16.h>\n#include <type_traits>\n"


def cluster_kernel(far_if, top="#include <type_traits>\n"):
    """Its destination is out of the PTX's sight in the builds where the condition holds."""
    kernel = whole().replace("__global__ void", "__global__ void __cluster_dims__(2, 1, 1)")
    offset = f"({far_if} ? *(const int*)src : 0)"
    return top + kernel.replace("  load_tile(tile,", f"  __cluster_barrier_wait();\n  load_tile(tile + {offset},")


@pytest.mark.parametrize("flag", ["-std=c++" + "20", "CMAKE_CXX_STAN" + "DARD=20", "--languages=cx" + "x20"])
def test_the_proof_builds_each_standard_that_a_readme_or_a_comment_spells(project, few_headers, flag):
    files = {"k.cu": cluster_kernel('!std::is_same_v<decltype(u8""[0]), const char&>')}
    readmes = {"plain": "`make`", "flagged": f"`make EXTRA={flag}`"}
    verdicts = [project(files | {"README.md": text}, name=name).verdicts() for name, text in readmes.items()]
    assert verdicts == [["local"], ["unproven"]]
    assert project({"k.cu": f"// nvcc {flag} k.cu\n{files['k.cu']}"}, name="comment").verdicts() == ["unproven"]


def test_the_proof_builds_both_signs_of_char(project, few_headers):
    files = {each: {"k.cu": cluster_kernel(f"!std::is_signed_v<{each}>")} for each in ("int", "char")}
    assert [project(each, name=name).verdicts() for name, each in files.items()] == [["local"], ["unproven"]]


def test_a_weak_function_is_not_left_to_the_unit_that_has_its_default(project, few_headers):
    kernel = whole().replace("  load_tile(tile,", "  load_tile(where(tile),")
    default = "__device__ __attribute__((nv_weak)) void* where(void* p) { return p; }\n"
    other = "__device__ void* where(void* p) { __cluster_barrier_wait(); return __cluster_map_shared_rank(p, 1); }\n"
    assert project({"k.cu": default + kernel}, name="alone").verdicts() == ["local"]
    assert project({"k.cu": default + kernel, "other.cu": other}, name="both").verdicts() == ["unproven"]


def test_the_proof_builds_the_gnu_dialect_where_it_differs(project, few_headers):
    files = {each: {"k.cu": cluster_kernel(f"std::is_integral_v<{each}>")} for each in ("float", "__int128")}
    assert [project(each, name=name).verdicts() for name, each in files.items()] == [["local"], ["unproven"]]


def test_the_proof_builds_the_toolkits_switches_that_a_text_spells_or_torch_adds(project):
    unit = cluster_kernel("!std::is_convertible_v<__half, float>", HALVES)
    flag = "-" + f"D{HALF}"
    changes = {
        "readme": {"README.md": f"`make EXTRA={flag}`"},
        "comment": {"k.cu": f"// nvcc {flag} k.cu\n{unit}"},
        "torch": {"setup.py": "from torch.utils import cpp_" + "extension\n"},
    }
    plain = {"k.cu": unit, "README.md": "`make`", "setup.py": "import setuptools\n"}
    assert project(plain).verdicts() == ["local"]
    for name, change in changes.items():
        assert project(plain | change, name=name).verdicts() == ["unproven"], name


@pytest.mark.parametrize(("family", "verdict"), [("1000", "local"), ("1200", "unproven")])
def test_the_proof_builds_the_family_targets(project, few_headers, family, verdict):
    library = (
        f"// NVIDIA\n#if __CUDA_ARCH_FAMILY_SPECIFIC__ == {family} && !defined(__CUDA_ARCH_SPECIFIC__)\n"
        "constexpr int kOfAFamily = 1;\n#else\nconstexpr int kOfAFamily = 0;\n#endif\n"
    )
    unit = cluster_kernel("kOfAFamily", f'{INCLUDE} "cutlass/cutlass.h"\n')
    assert project({"k.cu": unit, "cutlass/cutlass.h": library}).verdicts() == [verdict]


def test_the_proof_builds_with_ndebug_where_a_vendored_header_asserts(project, few_headers):
    check = "#include <assert.h>\n#define VERIFY(x) assert(x)\n"
    kernel = cluster_kernel("far", '#include "third_party/verify.h"\n')
    kernel = kernel.replace(
        "  __cluster_barrier_wait();", "  bool far = true; VERIFY(!(far = false)); __cluster_barrier_wait();"
    )
    assert project({"k.cu": kernel, "third_party/verify.h": check}).verdicts() == ["unproven"]


def test_the_proof_builds_a_readmes_switches_together(project, few_headers):
    both = '!std::is_convertible_v<float, __half> && !std::is_same_v<decltype(u8""[0]), const char&>'
    readme = f"`make EXTRA='-std=c++{20} -D{HALF}'`"
    assert project({"k.cu": cluster_kernel(both, HALVES), "README.md": readme}).verdicts() == ["unproven"]
