"""A kernel whose callees are chosen, or whose lambda is called, by code that no `#include` ties to it."""

import pytest

from tests.kernels import CALLER, HELPER
from tests.proof.test_build_steps import site_in
from tests.statements import COPY, kernel

INCLUDE = "#inc" + "lude"  # in pieces, or the proof of `samples/` would take this file for a template
STAGE = CALLER.replace("__global__ void own(", "template <class P>\n__global__ void staged(P p, ").replace(
    "load_tile(tile", "load_tile(p.place(tile)"
)
SOLO = {
    "copy.cuh": HELPER,
    "stage.cuh": STAGE + "template <class P> void start_it() { staged<<<1, 32>>>(P{}, nullptr); }\n",
    "run.cu": f'{INCLUDE} "stage.cuh"\nstruct Own {{ __device__ char* place(char* p) {{ return p; }} }};\n'
    "void run() { start_it<Own>(); }\n",
}
POLICY = "struct Far { __device__ char* place(char* p) { STEP(); return p + distance; } };\n"
LAUNCHES = ["staged<<<2, 32>>>(Far{}, nullptr)", "cudaLaunchKernelEx(&c, staged<Far>, Far{}, 0)", "start_it<Far>()"]


def verdicts(name, text):
    programs = (SOLO | {name: text.replace("STEP", each)} for each in ("__syncthreads", "__cluster_barrier_wait"))
    return [site_in(each).verdict for each in programs]


@pytest.mark.parametrize("launch", LAUNCHES)
@pytest.mark.parametrize("top", [f"{INCLUDE} HEADER", f'{INCLUDE} "current.cuh"', ""])
def test_a_launch_counts_however_the_kernel_comes_into_its_unit(top, launch):
    assert verdicts("pair.cu", f"{top}\n{POLICY}void pair() {{ {launch}; }}\n") == ["local", "unproven"]


@pytest.mark.parametrize("launch", LAUNCHES)
def test_a_launch_in_prose_counts(launch):
    page = f'```\n{INCLUDE} "stage.cuh"\n{POLICY}void pair() {{ {launch}; }}\n```\n'
    assert verdicts("README.md", page) == ["local", "unproven"]


def test_a_unit_that_may_include_any_header_need_not_name_the_kernel():
    unit = f"__device__ void load_tile(char*) {{ STEP(); }}\n{INCLUDE} HEADER\n__global__ void other() {{}}\n"
    assert verdicts("pair.cu", unit.replace("__device__", "static __device__")) == ["local", "unproven"]


@pytest.mark.parametrize(
    ("holder", "verdict"),
    [
        ("[&] { COPY }();", "local"),
        ("*(void**)src = (void*)+[] { COPY };", "unproven"),
        ("struct L { static __device__ void f() { COPY } }; *(void**)src = (void*)&L::f;", "unproven"),
    ],
)
def test_a_function_within_a_kernel_may_be_called_by_any_other(holder, verdict):
    pair = "__global__ void pair(void (*f)()) { __cluster_barrier_wait(); f(); }\n"
    assert site_in({"k.cu": kernel(f"  {holder.replace('COPY', COPY)}\n"), "pair.cu": pair}).verdict == verdict


@pytest.mark.slow
def test_the_ptx_of_a_solo_kernels_lambda_is_not_taken_for_the_kernels(project):
    head, _, rest = HELPER.partition("__device__ inline void load_tile")
    setup = f"{head}__global__ void setup(void** out) {{ *out = (void*)+[]{rest}; }}\n".removeprefix("#pragma once")
    pair = "__global__ void pair(void (*f)()) { __cluster_barrier_wait(); f(); }\n"
    assert project({"k.cu": setup, "pair.cu": pair}).verdicts() == ["unproven"]


UNIT, HEADER = ".c" + "u", ".cu" + "h"
POLICIES = {
    "copy.cuh": HELPER,
    "k.cu": CALLER,
    "far.cuh": "__device__ inline void ready() { STEP(); }\n",
    "user.cu": f'{INCLUDE} "far.cuh"\n',
}
INSTANCE = "__glo" + "bal__ void made(char* p) { ready(); @COPY@(p); }"


@pytest.mark.parametrize(
    "files",
    [
        {f"made{UNIT}.in": f'{INCLUDE} "copy.cuh"\n{INCLUDE} "@POLICY@{HEADER}"\n{INSTANCE}'},
        {f"made{UNIT}.in": f'{INCLUDE} "copy.cuh"\n{INCLUDE} "fa{{{{ policy }}}}{HEADER}"\n{INSTANCE}'},
        {"make.py": f"""for each in spec:\n    print(f'{INCLUDE} "{{each}}"')\nprint("{INSTANCE}")\n"""},
        {f"made{UNIT}.in": f"@TOP@\n{INSTANCE}", "CMakeLists.txt": f'string(APPEND TOP "{INCLUDE} \\"${{h}}\\"")'},
    ],
)
def test_a_kernel_in_text_may_take_its_construct_from_a_header_whose_name_is_worked_out(files):
    steps = ("__syncthreads", "__cluster_barrier_wait")
    programs = ({name: text.replace("STEP", each) for name, text in (POLICIES | files).items()} for each in steps)
    assert [site_in(each).verdict for each in programs] == ["local", "unproven"]


@pytest.mark.parametrize(
    "rule",
    ["all:\n\tgit show pairs:made > made@", "all:\n\t./dump | tee made@", "made@: kernels.db\n\t./dump > $TARGET"],
)
def test_a_unit_that_a_command_prints_may_call_any_header(rule):
    makefiles = (rule.replace("@", each).replace("TARGET", "@") for each in (".txt", UNIT))
    programs = ({"copy.cuh": HELPER, "k.cu": CALLER, "Makefile": each} for each in makefiles)
    assert [site_in(each).verdict for each in programs] == ["local", "unproven"]


def test_a_missing_header_may_be_a_copy_under_another_name():
    unit = f"{INCLUDE} <my/my_copy.cuh>\nstatic __device__ void load_tile(int) {{}}\n"
    unit += "__glo" + "bal__ void pair(char* p) { __cluster_barrier_wait(); load_tile(p, p, nullptr); }\n"
    files = {"copy.cuh": HELPER, "k.cu": CALLER, "pair.cu": unit}
    script = {"build.sh": f"for h in *{HEADER}; do cp $h my/my_$h; done"}
    assert [site_in(each).verdict for each in (files, files | script)] == ["local", "unproven"]
