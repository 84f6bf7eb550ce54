"""Real libraries and build tools. None makes the call under `run`."""

import os
import shlex
import sys
from importlib.metadata import distribution

import pytest

from tests.audit.test_caches import TRITON
from tests.corpus import CASES, TOP, files_in
from tests.forge.gitea import conda_program
from tests.headers import headers_for
from tests.packages import unpacked

pytestmark = pytest.mark.slow

NO_COPY_FOR_NVCC = {"shared-to-shared", "fixed-by-hand", "only-mentioned"}
FLAGS = {
    "build-macro-as-a-template-argument": "-DCLUSTER_SIZE=2",
    "build-macro-picks-the-policy": "-DPLACEMENT=Leader",
    "one-file-built-twice": "-DPLACEMENT=Leader",
}
ISOLATED = {
    "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
    "backend.py": """
import subprocess, zipfile

def build_wheel(folder, config_settings=None, metadata_directory=None):
    subprocess.run(["nvcc", "-arch=sm_120", "-cubin", "own.cu"], check=True)
    with zipfile.ZipFile(f"{folder}/k-1-py3-none-any.whl", "w") as wheel:
        wheel.write("own.cubin")
        wheel.writestr("k-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: k\\nVersion: 1\\n")
        wheel.writestr("k-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
    return "k-1-py3-none-any.whl"
""",
}
EXTENSION = {
    "negate.cu": """
#include <thrust/execution_policy.h>
#include <thrust/transform.h>
#include <torch/library.h>
#include <ATen/core/Tensor.h>

void negate(at::Tensor values) {
  float* data = values.data_ptr<float>();
  thrust::transform(thrust::device, data, data + values.numel(), data, thrust::negate<float>());
}
TORCH_LIBRARY(negate, library) { library.def("negate", negate); }
""",
    "setup.py": """
import pathlib, shutil
from setuptools import setup
from torch.utils import cpp_extension

cpp_extension.CUDA_HOME = str(pathlib.Path(shutil.which("nvcc")).parents[1])  # a CPU build of torch looks for none
extension = cpp_extension.CppExtension("negate", ["negate.cu"])
setup(name="negate", py_modules=[], ext_modules=[extension], cmdclass={"build_ext": cpp_extension.BuildExtension})
""",
}


@pytest.fixture
def folder(folder):
    del folder.environment["NVCC_PREPEND_FLAGS"]  # libraries need all of the toolkit's headers
    return folder


def only(tree, pattern):
    (found,) = tree.glob(pattern)
    return found


@pytest.mark.parametrize("case", ["thrust-transform-of-a-vector", "memcpy-async-found-by-adl"])
def test_the_toolkits_own_headers(folder, case):
    folder.write(CASES[case].files)
    cccl = only(unpacked("nvidia-cuda-cccl"), "**/include/cccl")  # from CUDA 13.2 on, its own uses the cta form
    build = ("nvcc", "-arch=sm_120", "-cubin", "-I", cccl, "k.cu")
    folder.plain(*build)
    before = folder.affected("k.cubin")
    ran = folder.hooked(*build, flags=["--strict"])
    assert before and [kernel["name"] for kernel in ran.report["fixed"]] == before
    assert folder.affected("k.cubin") == []


def test_cute_built_by_cmake_in_parallel(folder, needs):
    needs("cmake", "make")
    folder.write(files_in(TOP / "tests/projects/cute-user"))
    folder.write({"CMakeLists.txt": folder.read("CMakeLists.txt") + b"add_library(own own.cu)\n"})
    (folder.root / "third_party").mkdir()
    (folder.root / "third_party/cutlass").symlink_to(only(unpacked("nvidia-cutlass"), "**/include/cute").parents[1])
    folder.hooked("cmake", "-B", "build")
    ran = folder.hooked("cmake", "--build", "build", "-j2", flags=["--strict"])
    assert (ran.names("fixed"), folder.affected("build/librowops.a", "build/libown.a")) == (["own", "scale_rows"], [])
    assert "No compiler ran" in folder.hooked("cmake", "--build", "build").stderr


def test_every_remote_case_keeps_its_call(folder):
    cases = [case for case in CASES.values() if case.outcome == "keep" and "k.cu" in case.all_files]
    names = sorted({case.name for case in cases} - NO_COPY_FOR_NVCC)
    folder.write({f"{case.name}/{name}": data for case in cases for name, data in case.all_files.items()})
    jit = "template-instantiated-by-a-jit"
    folder.write({f"{jit}/k.cu": folder.read(f"{jit}/k.cu").replace(b"gemm<1>", b"gemm<2>")})  # as its jit.py does
    flags = {name: f"{FLAGS.get(name, '')} {shlex.join(headers_for(CASES[name].all_files))}" for name in names}
    builds = [f"nvcc -w -std=c++17 -arch=sm_120a -cubin {flags[name]} {name}/k.cu -o {name}.cubin" for name in names]
    ran = folder.hooked("sh", "-ec", "\n".join(builds))
    assert len(names) > 20 and not ran.report["unchecked"]
    assert [name for name in names if not folder.affected(f"{name}.cubin")] == []
    assert "k" not in ran.names("fixed")


def test_through_pips_build_isolation(folder):
    folder.write(ISOLATED)
    ran = folder.hooked(sys.executable, "-m", "pip", "wheel", "--no-index", ".")
    assert (ran.names("fixed"), folder.affected("k-1-py3-none-any.whl")) == (["own"], [])


def test_sccache_leaves_the_unit_to_nvcc(folder):
    sccache = conda_program("sccache", "0.11")
    variables = {"SCCACHE_DIR": str(folder.root / "sccache"), "SCCACHE_SERVER_UDS": f"\\x00ptxfix-{os.getpid()}"}
    del folder.environment["TMPDIR"]  # it puts a socket there, whose path must be short
    build = (sccache, "nvcc", "-arch=sm_120", "-c", "own.cu", "-o", "own.o")
    try:
        folder.plain(*build, env=variables)
        assert folder.affected("own.o")
        assert (folder.hooked(*build, env=variables).names("fixed"), folder.affected("own.o")) == (["own"], [])
    finally:
        folder.plain(sccache, "--stop-server", env=variables)


def test_triton_compiles_anew_and_keeps_its_assembler(folder):
    folder.write({"jit.py": TRITON})
    folder.plain(sys.executable, "jit.py")
    (old,) = folder.root.glob("triton/*/by_descriptor.cubin")
    ran = folder.hooked(sys.executable, "jit.py", flags=["--strict"])
    (new,) = set(folder.root.glob("triton/*/by_descriptor.cubin")) - {old}
    assert (folder.affected(old), folder.affected(new)) == (["by_descriptor"], [])
    assert ran.names("fixed") == ["by_descriptor"]
    assert len({path.read_bytes() for path in folder.root.glob("triton/*/by_pointer.cubin")}) == 1


def test_the_users_assembler_for_triton_is_the_one_that_runs(folder):
    real = distribution("triton").locate_file("triton/backends/nvidia/bin/ptxas-blackwell")
    theirs = folder.program("their ptxas", f'echo "$1" >>calls; exec {shlex.quote(str(real))} "$@"')
    folder.write({"jit.py": TRITON})
    ran = folder.hooked(sys.executable, "jit.py", env={"TRITON_PTXAS_BLACKWELL_PATH": str(theirs)})
    assert (ran.names("fixed"), folder.read("calls").count(b"-lineinfo")) == (["by_descriptor"], 2)


@pytest.mark.skipif("PTXFIX_TEST_TORCH" not in os.environ, reason="set PTXFIX_TEST_TORCH to a requirement for torch")
def test_a_pytorch_extension_built_by_pip(folder):
    requires = [os.environ["PTXFIX_TEST_TORCH"], "setuptools", "ninja", "numpy"]
    folder.write({f"negate/{name}": text for name, text in EXTENSION.items()})
    folder.write({"negate/pyproject.toml": f"[build-system]\nrequires = {requires}\n"})
    cccl = only(unpacked("nvidia-cuda-cccl"), "**/include/cccl")
    variables = {"TORCH_CUDA_ARCH_LIST": "12.0", "NVCC_PREPEND_FLAGS": f'-I"{cccl}"'}
    install = (sys.executable, "-m", "pip", "install", "--no-deps", "./negate", "--target")
    assert folder.hooked(*install, "hooked", env=variables, flags=["--strict"]).report["fixed"]
    folder.plain("rm", "-r", "negate/build")
    folder.plain(*install, "plain", env=variables)
    assert folder.affected("plain") and not folder.affected("hooked")
