"""The oracle on real code: a kernel whose PTX holds a cluster construct is never solo by the source."""

import shutil

import pytest

from tests.audit.kernels import run, tool
from tests.corpus import TOP
from tests.packages import unpacked
from tests.proof.oracle import kernels_of

pytestmark = pytest.mark.slow


def compiled(root, unit, *flags, include_dirs=()):
    ptx = root.parent / "unit.ptx"
    usual = ("-std=c++17", "-w", "-DNDEBUG", "--expt-relaxed-constexpr", *(f"-I{each}" for each in include_dirs))
    run(tool("nvcc"), *usual, *flags, "-ptx", root / unit, "-o", ptx)
    return kernels_of(root, root / unit, ptx.read_text(), include_dirs)


def test_a_kernel_that_is_built_from_cutlass_is_not_solo(tmp_path):
    root = shutil.copytree(TOP / "tests/projects/cutlass-gemm", tmp_path / "gemm")
    headers = unpacked("nvidia-cutlass") / "cutlass_library/source/include"
    found = compiled(root, "gemm.cu", "-arch=sm_90a", include_dirs=[headers])
    assert found.with_a_construct == {"biased_gemm"}
    assert "biased_gemm" not in found.solo
