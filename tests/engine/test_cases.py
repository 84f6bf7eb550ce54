"""Every case is judged with no compiler and with nvcc, and one of each kind of edit with nvcc as the referee."""

import re

import pytest

from ptxfix._model import Guard, Unproven
from tests.audit.kernels import run, tool
from tests.conftest import Project
from tests.corpus import CASES, TOP, changed, planned
from tests.headers import headers_for

TO_FIX, TO_KEEP, TO_REPORT = (
    [name for name, case in CASES.items() if case.outcome == outcome] for outcome in ("fix", "keep", "report")
)
IN_CLUSTER_KERNELS = [
    "cluster-prologue-under-a-bound",
    "cluster-ring-advanced-by-a-remainder",
    "cluster-stages-in-a-stack-array",
    "local-beside-a-remote-arrive",
    "local-through-a-tuple",
    "macro-string-shared-with-multicast",
    "one-local-one-remote",
    "template-with-multicast-arm",
    "unrelated-mapa",
]
IN_SOLO_KERNELS = [name for name in TO_FIX if name not in IN_CLUSTER_KERNELS]
COMPILED = [
    "gather4",
    "libcudacxx-space-cluster",
]


@pytest.fixture
def repository(project):
    """`repository(name)` writes the whole case, and commits the folder that ptxfix is given."""

    def make(name):
        made = Project(project(CASES[name].all_files, git=False).root / CASES[name].repository)
        made.git("init", "--quiet")
        made.commit()
        return made

    return make


def test_every_folder_is_a_case():
    folders = {path.name for path in (TOP / "tests/cases").iterdir() if path.is_dir()}
    assert folders == {*TO_FIX, *TO_KEEP, *TO_REPORT}


@pytest.mark.parametrize("guard", Guard)
@pytest.mark.parametrize("name", TO_KEEP)
def test_a_case_to_keep_is_listed_and_stays(name, guard):
    plan = planned(CASES[name].files, guard=guard)
    assert changed(plan) == {}
    assert plan.sites or name == "only-mentioned"
    assert "local" not in {site.verdict for site in plan.sites}


@pytest.mark.slow
@pytest.mark.parametrize("name", TO_KEEP[::3])  # tests/ptx and tests/run compile them all
def test_nvcc_proves_no_case_to_keep(repository, name):
    assert "local" not in repository(name).verdicts()


@pytest.mark.parametrize("name", TO_REPORT)
def test_a_case_to_report_is_listed(name):
    assert {site.verdict for site in planned(CASES[name].files).sites} - {"unaffected"}


@pytest.mark.parametrize("name", IN_SOLO_KERNELS)
def test_a_case_in_solo_kernels_needs_no_compiler_keeps_its_bytes_and_converges(name):
    files = CASES[name].files
    plan = planned(files)
    assert {(site.verdict, site.basis) for site in plan.fixes} == {("local", "proof")}
    assert not plan.skipped
    for source, new, _ in plan.changes:
        assert b"\r\n" not in source.data or new.count(b"\n") == new.count(b"\r\n")
        rest = iter(new)
        assert all(byte in rest for byte in source.data if byte > 127)
    again = planned(files | changed(plan), unproven=Unproven.ASSUME)
    assert changed(again) == {}
    assert not any(site.is_open for site in again.sites)


@pytest.mark.parametrize("name", IN_CLUSTER_KERNELS)
def test_a_case_in_a_cluster_kernel_stays_with_no_compiler(name):
    plan = planned(CASES[name].files)
    assert changed(plan) == {}
    assert "unproven" in {site.verdict for site in plan.sites}


@pytest.mark.slow
@pytest.mark.parametrize("name", IN_CLUSTER_KERNELS)
def test_nvcc_proves_a_case_in_a_cluster_kernel(repository, request, name):
    if headers_for(CASES[name].all_files):
        request.getfixturevalue("few_headers")
    assert {site["verdict"] for site in repository(name).check()["sites"] if site["fixable"]} == {"local"}


@pytest.mark.slow
@pytest.mark.parametrize("name", COMPILED)
def test_a_fix_removes_the_call_and_nothing_else(repository, tmp_path, name):
    made = repository(name)

    def built(arch, kind):
        flags = ("-std=c++17", "-I.", f"-arch={arch}", f"-{kind}", "-o", tmp_path / "out")
        run(tool("nvcc"), *flags, "k.cu", cwd=tmp_path / "project")
        return re.sub(rb"\d+_INTERNAL_\w+", b"", (tmp_path / "out").read_bytes())  # these hold a process's number

    def copies():
        return re.sub(rb"//.*", b"", built("sm_120a", "ptx")).count(b"cp.async.bulk")

    hopper = built("sm_90a", "ptx")
    count = 1 if name == "gather4" else copies()  # which does not compile before its fix
    assert made.run("apply", *["--no-verify"] * (name in IN_SOLO_KERNELS)).exit_code == 0
    syscalls = {each.decode() for each in re.findall(rb"__cuda_syscall_cp_async_bulk\w+", built("sm_120a", "cubin"))}
    assert syscalls == CASES[name].syscalls_left
    assert copies() == count > 0
    assert built("sm_90a", "ptx") == hopper
