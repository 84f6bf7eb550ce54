"""Edits to CUDA in strings and to Python kernels."""

import shlex
import subprocess
import sys

import pytest

from ptxfix._build.nvcc import find_nvcc
from ptxfix._errors import PtxfixError
from ptxfix._model import Guard
from ptxfix._ptx.bulk import CTA, bulk_copies
from ptxfix._verify.evidence import Count, Outcome
from ptxfix._verify.probes import instruction_probe
from tests.verify.programs import HELPER, OPCODE, blind_patch, kernel, planned, reviewed, verified

CUDA = HELPER + 'extern "C" ' + kernel()
TIRX = f"""\
from tvm.script import tirx as T

OPCODE = "{OPCODE}"


@T.prim_func
def main(A: T.Tensor((8, 32), "float32")):
    tile = T.alloc_shared((8, 32), "float32")
    bar = T.alloc_shared((1,), "uint64")
    T.ptx[OPCODE](tile.ptr_to([0, 0]), A.ptr_to([0, 0]), T.uint32(1024), bar.ptr_to([0]))
"""


@pytest.mark.parametrize(
    "files",
    [
        {"k.py": f"import cupy\nk = cupy.RawKernel(r'''\n{CUDA}''', 'k')\n"},
        {"k.py": f"import cupy\nk = cupy.RawKernel({CUDA!r}, 'k')\n"},
        {"k.cpp": f'const char* source = R"cuda(\n{CUDA})cuda";\n'},
    ],
    ids=["raw", "escaped", "c++"],
)
@pytest.mark.slow
def test_cuda_in_a_string_is_compiled(project, files):
    made = project(files)
    plan = planned(made)
    _, evidence = verified(plan)
    assert [(edit.key, edit.outcome, edit.kernels_local) for edit in evidence.edits] == [(plan.fixes[0].key, "unit", 1)]
    assert evidence.units[0].affected == Count(1, 0)


@pytest.mark.slow
def test_a_patch_to_cuda_in_a_string_is_judged(project):
    made = project({"k.py": f"import cupy\nk = cupy.RawKernel(r'''\n{CUDA}''', 'k')\n"})
    assert [(edit["path"], edit["outcome"]) for edit in reviewed(made, blind_patch(made))["edits"]] == [
        ("k.py", "unit")
    ]


def test_a_python_kernel_is_never_run_unasked(project):
    made = project({"k.py": f"{TIRX}\nraise SystemExit('ran')\n"})
    (edit,) = verified(planned(made, guard=Guard.NONE))[1].edits
    assert edit.outcome is Outcome.PROBE
    assert "--verify-command" in edit.reason


# It stands for a code generator: what it builds follows the opcode in the kernel's file.
GENERATOR = """\
import os, re, subprocess
opcode = re.search('"(cp.async[^"]*)"', open({read!r}).read())[1]
open("out.cu", "w").write({source!r}.replace({opcode!r}, opcode))
cubin = os.environ["PTXFIX_OUT"] + "/k.cubin"
subprocess.run([{nvcc!r}, "-arch=sm_120", "-cubin", "out.cu", "-o", cubin], check=True)
"""


@pytest.mark.parametrize(("read", "outcome"), [("k.py", Outcome.UNIT), ("stale.txt", Outcome.FAILED)])
@pytest.mark.slow
def test_the_users_command_builds_a_python_kernel(project, tmp_path, read, outcome):
    made = project({"k.py": TIRX, "stale.txt": f'"{OPCODE}"'})
    generator = GENERATOR.format(source=CUDA, opcode=OPCODE, read=read, nvcc=str(find_nvcc(None).path))
    (tmp_path / "build.py").write_text(generator)
    before = made.snapshot()
    command = shlex.join([sys.executable, str(tmp_path / "build.py")])
    (edit,) = verified(planned(made, guard=Guard.NONE), command=command)[1].edits
    assert (edit.outcome, made.snapshot()) == (outcome, before)


def test_a_command_that_fails_or_builds_nothing_verifies_nothing(project):
    plan = planned(project({"k.py": TIRX}), guard=Guard.NONE)
    with pytest.raises(PtxfixError, match="fails on the tree as it is: no module"):
        verified(plan, command="echo no module >&2; false")
    outcomes = [verified(plan, command=each)[1].edits[0].outcome for each in ("grep -q ::cluster k.py", "true")]
    assert outcomes == [Outcome.FAILED, Outcome.PROBE]


@pytest.mark.parametrize(
    "mode", ["1d.tile", "5d.L2::cache_hint", "4d.im2col", "3d.im2col::w", "2d.tile::gather4.L2::cache_hint"]
)
def test_every_mode_can_be_assembled_alone(tmp_path, mode):
    (copy,) = bulk_copies(OPCODE.replace("bulk", f"bulk.tensor.{mode}"))
    (tmp_path / "k.ptx").write_text(instruction_probe(copy, CTA))
    done = subprocess.run([find_nvcc(None).path, "-arch=sm_120a", "-cubin", "k.ptx"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr
