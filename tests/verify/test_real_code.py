"""CUTLASS by itself, and as the dependency of a project that has no asm of its own."""

import json
import shutil
import subprocess

import pytest

from ptxfix._build.nvcc import find_nvcc
from tests.corpus import TOP, files_in
from tests.packages import unpacked

pytestmark = [pytest.mark.slow, pytest.mark.no_cover, pytest.mark.usefixtures("all_headers")]

HEADER = "cute/arch/copy_sm90_tma.hpp"
CUTE_KERNEL = """\
#include <cute/arch/copy_sm90_tma.hpp>
__global__ void k(const void* source) {
  __shared__ alignas(16) char tile[64];
  __shared__ uint64_t bar;
  cute::SM90_BULK_COPY_G2S::copy(source, &bar, tile, 64);
}
"""


def copy_of_cutlass(top):
    return shutil.copytree(unpacked("nvidia-cutlass") / "cutlass_library/source/include", top / "include")


def makes_the_call(unit, include):
    flags = ["-std=c++17", "--expt-relaxed-constexpr", "-arch=sm_120a", "-cubin", f"-I{include}"]
    cubin = include.parent / "k.cubin"
    subprocess.run([find_nvcc(None).path, *flags, unit, "-o", cubin], check=True)
    return b"__cuda_syscall_cp_async_bulk" in cubin.read_bytes()


def test_cutlass_is_fixed_behind_the_trap(tmp_path, project):
    made = project({}, git=False)
    include = copy_of_cutlass(made.root)
    (tmp_path / "k.cu").write_text(CUTE_KERNEL)
    assert makes_the_call(tmp_path / "k.cu", include)
    result = made.run("apply", "--unproven", "trap", "-I", include, include / HEADER)
    assert (result.exit_code, result.stdout.count(": verified in a")) == (0, 4), result.output
    assert not makes_the_call(tmp_path / "k.cu", include)


def test_cute_is_fixed_for_the_project_that_uses_it_until_a_second_kernel_maps_an_address(project):
    made = project(files_in(TOP / "tests/projects/cute-user"))
    include = copy_of_cutlass(made.root / "third_party/cutlass")
    assert ("src/rows.cu", 17) in {(site["path"], site["line"]) for site in made.check()["sites"]}

    result = made.run("check", "--compile", "all", "--format", "json")
    (call,) = json.loads(result.stdout)["compiled"]["calls"]
    assert (result.exit_code, call["kernel"], call["path"], call["line"]) == (1, "scale_rows", "src/rows.cu", 18)
    assert call["library"].endswith(f"{HEADER}:1448")

    result = made.run("apply", include / HEADER)
    assert (result.exit_code, "1 before, 0 after" in result.stdout) == (0, True), result.output
    assert ("Fixed 1 site" in result.stdout, made.run("check").exit_code) == (True, 0)

    far = made.read("src/rows.cu").decode().replace("void scale_rows", "void __cluster_dims__(2, 1, 1) far_rows")
    made.write({"src/far.cu": far.replace("ptr(s.tile)", "ptr((float*)__cluster_map_shared_rank(s.tile, 1))")})
    result = made.run("check")
    assert (result.exit_code, "peer-in-cta-copy" in result.stdout, "far_rows" in result.stdout) == (1, True, True)
