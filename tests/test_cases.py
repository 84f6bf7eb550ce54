"""Every case is judged in memory, and one of each kind of edit from the outside, with nvcc as the referee."""

import re

import pytest

from ptxfix._model import Guard, Unproven
from tests.audit.kernels import run, tool
from tests.corpus import CASES, TOP, changed, planned

TO_FIX = [name for name, case in CASES.items() if case.outcome == "fix"]
TO_KEEP = [name for name, case in CASES.items() if case.outcome == "keep"]
COMPILED = [
    "across-headers",
    "gather4",
    "libcudacxx-space-cluster",
    "macro-string-shared-with-multicast",
    "one-local-one-remote",
    "unbraced-branches",
]


def test_every_folder_is_a_case():
    assert {path.name for path in (TOP / "tests/cases").iterdir() if path.is_dir()} == {*TO_FIX, *TO_KEEP}


@pytest.mark.parametrize("guard", Guard)
@pytest.mark.parametrize("name", TO_KEEP)
def test_a_case_to_keep_is_listed_and_stays(name, guard):
    plan = planned(CASES[name].files, guard=guard)
    assert changed(plan) == {}
    assert plan.sites
    assert "local" not in {site.verdict for site in plan.sites}


@pytest.mark.parametrize("name", TO_FIX)
def test_a_case_to_fix_is_proved_keeps_its_bytes_and_converges(name):
    files = CASES[name].files
    plan = planned(files)
    assert {(site.verdict, site.basis) for site in plan.fixes} == {("local", "proof")}
    assert not plan.skipped
    for source, new in plan.changes:
        assert b"\r\n" not in source.data or new.count(b"\n") == new.count(b"\r\n")
        rest = iter(new)
        assert all(byte in rest for byte in source.data if byte > 127)
    again = planned(files | changed(plan), unproven=Unproven.ASSUME)
    assert changed(again) == {}
    assert not any(site.is_open for site in again.sites)


@pytest.mark.parametrize("name", COMPILED)
def test_a_fix_removes_the_call_and_nothing_else(project, tmp_path, name):
    made = project(CASES[name].files)

    def built(arch, kind):
        run(tool("nvcc"), "-std=c++17", f"-arch={arch}", f"-{kind}", "k.cu", "-o", tmp_path / "out", cwd=made.root)
        return (tmp_path / "out").read_bytes()

    def copies():
        return re.sub(rb"//.*", b"", built("sm_120a", "ptx")).count(b"cp.async.bulk")

    hopper = built("sm_90a", "ptx")
    count = 1 if name == "gather4" else copies()  # which does not compile before its fix
    assert made.run("apply", "--no-verify").exit_code == 0
    syscalls = {each.decode() for each in re.findall(rb"__cuda_syscall_cp_async_bulk\w+", built("sm_120a", "cubin"))}
    assert syscalls == CASES[name].syscalls_left
    assert copies() == count > 0
    assert built("sm_90a", "ptx") == hopper
