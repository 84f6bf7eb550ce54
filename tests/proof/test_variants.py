"""Flags that change a kernel with no `#if` of the program's. Only prose gives them, so no build file shows them."""

import pytest

from tests.kernels import whole

pytestmark = pytest.mark.slow

HALF = "__CUDA_NO_HALF_" + "CONVERSIONS__"  # in pieces, or these flags would count for samples/


@pytest.mark.parametrize(
    ("condition", "flag"),
    [
        ("!std::is_convertible_v<__half, float>", "-" + f"D{HALF}"),
        ('!std::is_same_v<decltype(u8""[0]), const char&>', "-std=c++" + "20"),
        ('!std::is_same_v<decltype(u8""[0]), const char&>', "CMAKE_CXX_STAN" + "DARD=20"),
        ('!std::is_same_v<decltype(u8""[0]), const char&>', "--languages=cx" + "x20"),
    ],
)
def test_the_proof_builds_each_flag_that_a_readme_or_a_comment_spells(project, condition, flag):
    kernel = whole().replace("__global__ void", "__global__ void __cluster_dims__(2, 1, 1)")
    kernel = kernel.replace("load_tile(tile,", f"load_tile(tile + ({condition} ? *(const int*)src : 0),")
    kernel = kernel.replace("  load_tile(tile", "  __cluster_barrier_wait();\n  load_tile(tile")
    files = {"k.cu": f"#include <cuda_fp16.h>\n#include <type_traits>\n{kernel}"}
    readmes = {"plain": "`make`", "flagged": f"`make EXTRA={flag}`"}
    verdicts = [project(files | {"README.md": text}, name=name).verdicts() for name, text in readmes.items()]
    assert verdicts == [["local"], ["unproven"]]
    assert project({"k.cu": f"// nvcc {flag} k.cu\n{files['k.cu']}"}, name="comment").verdicts() == ["unproven"]


def test_the_proof_builds_both_signs_of_char(project):
    offset = "(std::is_signed_v<TYPE> ? 0 : *(const int*)src)"
    kernel = whole().replace("__global__ void", "__global__ void __cluster_dims__(2, 1, 1)")
    kernel = kernel.replace("  load_tile(tile,", f"  __cluster_barrier_wait();\n  load_tile(tile + {offset},")
    files = {each: {"k.cu": f"#include <type_traits>\n{kernel}".replace("TYPE", each)} for each in ("int", "char")}
    assert [project(each, name=name).verdicts() for name, each in files.items()] == [["local"], ["unproven"]]


def test_a_weak_function_is_not_left_to_the_unit_that_has_its_default(project):
    kernel = whole().replace("  load_tile(tile,", "  load_tile(where(tile),")
    default = "__device__ __attribute__((nv_weak)) void* where(void* p) { return p; }\n"
    other = "__device__ void* where(void* p) { __cluster_barrier_wait(); return __cluster_map_shared_rank(p, 1); }\n"
    assert project({"k.cu": default + kernel}, name="alone").verdicts() == ["local"]
    assert project({"k.cu": default + kernel, "other.cu": other}, name="both").verdicts() == ["unproven"]


def test_the_proof_builds_the_gnu_dialect_where_it_differs(project):
    offset = "(std::is_integral_v<TYPE> ? *(const int*)src : 0)"
    kernel = whole().replace("__global__ void", "__global__ void __cluster_dims__(2, 1, 1)")
    kernel = kernel.replace("  load_tile(tile,", f"  __cluster_barrier_wait();\n  load_tile(tile + {offset},")
    files = {
        each: {"k.cu": f"#include <type_traits>\n{kernel}".replace("TYPE", each)} for each in ("float", "__int128")
    }
    assert [project(each, name=name).verdicts() for name, each in files.items()] == [["local"], ["unproven"]]
