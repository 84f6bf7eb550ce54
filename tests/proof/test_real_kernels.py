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


def test_a_kernel_that_gets_its_copy_from_cute_holds_no_construct(tmp_path):
    root = shutil.copytree(TOP / "tests/projects/cute-user", tmp_path / "user")
    headers = unpacked("nvidia-cutlass") / "cutlass_library/source/include"
    found = compiled(root, "src/rows.cu", "-arch=sm_120a", include_dirs=[headers])
    assert (found.in_ptx, found.with_a_construct) == ({"scale_rows"}, set())


@pytest.mark.parametrize(
    ("unit", "with_a_construct", "solo"),
    [
        ("cake_blackwell_softmax_cached_cluster.cu", 32, 2),
        ("generated/moe_alltoall/cake_moe_alltoall_kernels.cu", 0, 33),
        ("blackwell_msa/cake_blackwell_msa_991dc4bce7a340d2008d_kernel.cu", 0, 1),  # a macro gives its name
    ],
)
def test_flashinfers_kernels_are_solo_just_where_their_ptx_holds_no_construct(tmp_path, unit, with_a_construct, solo):
    (tmp_path / "root").mkdir()
    shutil.copy(unpacked("flashinfer-python") / "flashinfer/data/csrc" / unit, tmp_path / "root/unit.cu")
    found = compiled(tmp_path / "root", "unit.cu", "-arch=sm_100a")
    assert found.solo == found.in_ptx - found.with_a_construct
    assert (len(found.with_a_construct), len(found.solo)) == (with_a_construct, solo)
