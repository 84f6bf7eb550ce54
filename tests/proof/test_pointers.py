"""Pointers that carry a call from one unit to another, where the build links device code."""

import pytest

from tests.kernels import CALLER, HELPER, LOCAL
from tests.proof.test_build_steps import site_in
from tests.proof.test_joined_callers import LINK

MEET = "static __device__ void meet() { __cluster_barrier_wait(); }\n"
PAIR = "struct Pair { static __device__ void join() { meet(); } };\n"


@pytest.mark.parametrize(
    ("use", "verdict"),
    [
        ("__global__ void other() { meet(); }", "local"),
        ("static __device__ Step step = meet;", "unproven"),
        (f"{PAIR}__global__ void other() {{ Pair::join(); }}", "local"),
        (f"{PAIR}__device__ Step step = Pair::join;", "unproven"),
        ("static __device__ void wrap() { meet(); }\n__global__ void fill(Step* to) { *to = &wrap; }", "unproven"),
    ],
)
def test_any_kernel_may_be_handed_a_function_whose_address_is_taken(use, verdict):
    assert site_in(LOCAL | LINK | {"other.cu": MEET + use}).verdict == verdict


@pytest.mark.parametrize(
    ("statement", "verdict"),
    [
        ("Loader::fetch();", "local"),
        ("thunk<Loader>();", "local"),
        ("*table = (void*)Loader::fetch;", "unproven"),
        ("*table = (void*)&thunk<Loader>;", "unproven"),
        ("*table = bound<Loader>();", "unproven"),
    ],
)
def test_any_kernel_may_be_handed_a_static_member(statement, verdict):
    top = (
        "struct Loader { static __device__ void fetch() { __shared__ uint64_t t[4]; load_tile(t, 0, t); } };\n"
        "template <class T> static __device__ void thunk() { T::fetch(); }\n"
        + "template <class T> static __device__ void* bound() { return (void*)&T::fetch; }\n"
        * ("bound" in statement)
    )
    unit = f"{CALLER}{top}__global__ void fill(void** table) {{ {statement} }}\n"
    other = "__global__ void other(Step* table) { __cluster_barrier_wait(); (*table)(); }\n"
    assert site_in({"copy.cuh": HELPER, "own.cu": unit, "other.cu": other} | LINK).verdict == verdict


@pytest.mark.parametrize(
    ("definition", "call"),
    [
        ("__device__ inline __noinline__ void join() { STEP; }\n", "join();"),
        ("struct Gate { __device__ void join() { STEP; } };\n", "Gate().join();"),
    ],
)
def test_the_linker_may_take_inline_code_from_any_unit(definition, call):
    own = CALLER.replace("__global__", definition.replace("STEP", "") + "__global__").replace("  load", f"{call} load")
    other = definition.replace("STEP", "__cluster_barrier_wait()") + f"__global__ void other() {{ {call} }}\n"
    files = {"copy.cuh": HELPER, "own.cu": own, "other.cu": other}
    assert [site_in(each).verdict for each in (files, files | LINK)] == ["local", "unproven"]


@pytest.mark.parametrize(("start", "verdict"), [("//", "local"), ("extern", "unproven")])
def test_a_template_that_is_left_to_another_unit_calls_that_units_code(start, verdict):
    instance = "template __device__ void join<int>(int);\n"
    header = HELPER + f"template <class T> __device__ void join(T tag) {{ meet(tag); }}\n{start} {instance}"
    own = CALLER.replace("  load", "join(0); load")
    other = CALLER.partition("\n")[0] + "\n" + MEET.replace("meet()", "meet(int)") + instance * (start == "extern")
    assert site_in({"copy.cuh": header, "own.cu": own, "other.cu": other} | LINK).verdict == verdict
