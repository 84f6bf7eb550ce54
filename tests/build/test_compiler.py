"""Finding nvcc, not running it twice, and leaving nothing behind."""

import gzip
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import pytest

from ptxfix._build.builds import open_builds
from ptxfix._build.nvcc import NoCompilerError, find_nvcc
from ptxfix._build.options import BuildOptions
from ptxfix._build.processes import Processes
from ptxfix._errors import PtxfixError
from ptxfix._model import Options
from ptxfix._temporary import temporary_folder
from tests.verify.programs import HELPER, kernel, library


@pytest.mark.parametrize("script", ["exit 1", '[ "$1" = --version ] || { echo "gcc: not found" >&2; exit 1; }'])
def test_with_no_working_nvcc_nothing_is_written(project, wrapped_nvcc, script):
    made = project(library())
    before = made.snapshot()
    result = made.run("apply", "--nvcc", wrapped_nvcc(script))
    assert (result.exit_code, made.snapshot()) == (2, before)
    assert "'.[nvcc]'" in result.stderr
    assert "--no-verify" in result.stderr


def test_an_old_nvcc_is_refused_and_cuda_home_comes_first(wrapped_nvcc, tmp_path, monkeypatch):
    with pytest.raises(PtxfixError, match=r"12\.6\.85.*12\.8 or later"):
        find_nvcc(wrapped_nvcc("echo 'Cuda compilation tools, release 12.6, V12.6.85'; exit"))
    (tmp_path / "bin").mkdir()
    wrapped_nvcc("").rename(tmp_path / "bin/nvcc")
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    assert find_nvcc(None).path == tmp_path / "bin/nvcc"


def test_a_missing_host_compiler_is_named(builds, wrapped_nvcc, monkeypatch, tmp_path):
    nvcc = wrapped_nvcc("")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    with pytest.raises(NoCompilerError, match=r"needs g\+\+"):
        builds({}, nvcc=nvcc)


def test_windows_is_sent_to_wsl(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(NoCompilerError, match="WSL"):
        find_nvcc(None)


def test_the_package_loads_without_what_windows_lacks():
    code = "import os, signal, sys; del os.killpg, signal.SIGKILL, signal.SIGHUP; sys.modules['fcntl'] = None"
    assert subprocess.run([sys.executable, "-c", f"{code}; import ptxfix._build.builds"]).returncode == 0


def test_with_no_temporary_folder_the_error_says_so(builds, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    with pytest.raises(PtxfixError, match="TMPDIR"):
        builds({})


def compiled(opened):
    built = opened.build(opened.root / "k.cu", "sm_120")
    assert not built.failure, built.log.private
    return built.ptx


@pytest.mark.slow
def test_a_second_run_compiles_nothing_until_a_header_changes(project, builds, wrapped_nvcc, tmp_path):
    log = tmp_path / "log"
    nvcc = wrapped_nvcc(f'echo "$@" >> {log}')
    files = {"k.cu": '#include "more.h"\n#include <absent.h>\n' + kernel(""), "more.h": ""}
    first = compiled(builds(files, nvcc=nvcc))
    log.unlink()
    clone = project(files, name="clone")
    assert compiled(builds(clone, nvcc=nvcc)) == first
    assert log.read_text() == "--version\n"

    clone.write({"more.h": kernel("", name="second")})
    assert "second" in compiled(builds(clone, nvcc=nvcc))


@pytest.mark.slow
@pytest.mark.parametrize("variable", ["", "CPATH"])
def test_a_new_header_outside_the_tree_that_hides_another_is_seen(project, builds, monkeypatch, variable):
    outside = project({"first/other.h": "", "second/config.h": ""}, git=False, name="outside")
    made, folders = project({"k.cu": "#include <config.h>\n"}), (outside.root / "first", outside.root / "second")
    if variable:
        monkeypatch.setenv(variable, ":".join(map(str, folders)), prepend=":")
        folders = ()
    assert "generated" not in compiled(builds(made, include_dirs=folders))
    outside.write({"first/config.h": kernel("", name="generated")})
    assert "generated" in compiled(builds(made, include_dirs=folders))


@pytest.mark.parametrize("entry", [b"7", b"[[1, 2]]"])
@pytest.mark.slow
def test_a_cache_entry_of_the_wrong_shape_is_a_miss(project, builds, monkeypatch, tmp_path, entry):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    made = project({"k.cu": kernel("")})
    first = compiled(builds(made))
    entries = list((tmp_path / "cache").rglob("*.gz"))
    for path in entries:
        path.write_bytes(gzip.compress(entry))
    assert entries
    assert compiled(builds(made)) == first


@pytest.mark.slow
def test_a_replaced_header_is_built_whichever_way_it_is_reached(project, builds):
    outside = project({"inc/a/far.cuh": "", "inc/b/via.cuh": '#include "../a/far.cuh"\n'}, git=False, name="outside")
    made = project({"lib/load.cuh": "", "lib/all.cuh": '#include "load.cuh"\n'}, git=False)
    made.write({"app/k.CU": '#include "linked/all.cuh"\n#include <b/via.cuh>\n'.encode("utf-16")})
    (made.root / "app/linked").symlink_to(made.root / "lib")
    opened = builds(made, include_dirs=(outside.root / "inc",))
    overlay = {made.root / "lib/load.cuh": kernel("", "near"), outside.root / "inc/a/far.cuh": kernel("", "far")}
    tree = opened.tree({path: text.encode() for path, text in overlay.items()})
    built = opened.build(made.root / "app/k.CU", "sm_120", tree)
    assert {opened.real(name) for name in re.findall(r'\.file.*"(.*)"', built.ptx)} == overlay.keys()
    assert (made.read("lib/load.cuh"), outside.read("inc/a/far.cuh")) == (b"", b"")


@pytest.mark.slow
def test_a_source_in_memory_needs_no_project():
    path = Path("/nowhere/made.cu")
    with open_builds(None, Options(()), BuildOptions(arch="sm_121")) as opened:
        (target,) = opened.targets(path)
        (built,), gap = opened.build_all(path, target, opened.tree({path: kernel("").encode()}))
        assert (gap, ".target sm_121" in built.ptx) == ("", True)
        assert opened.real(re.search(r'\.file.*"(.*)"', built.ptx)[1]) == path


@pytest.mark.slow
def test_a_file_with_a_latin_1_name_is_verified(project):
    made = project({os.fsdecode(b"caf\xe9.cu"): HELPER + kernel()})
    result = made.run("apply", "--arch", "sm_121")
    assert (result.exit_code, "verified in a real unit" in result.stdout) == (0, True), result.output


def test_jobs_bound_the_work_and_progress_counts_it(builds):
    lines = []
    opened = builds({}, jobs=1, progress=lines.append)
    assert len(set(opened.each(lambda _: time.sleep(0.01) or threading.get_ident(), "abc", label=str))) == 1
    assert [re.sub(r"\d+:\d\d", "TIME", line) for line in lines] == [
        "a (1 of 3, TIME)",
        "b (2 of 3, TIME)",
        "c (3 of 3, TIME)",
    ]


def test_an_error_waits_for_no_other_thread():
    release, finished = threading.Event(), []

    def work(item):
        if item == "fails":
            raise PtxfixError(item)
        finished.append(release.wait(60))

    with pytest.raises(PtxfixError):
        Processes(1, jobs=2).each(work, ["busy", "fails", "never started"])
    assert finished == []
    release.set()


def test_the_folder_of_a_killed_run_is_swept_and_a_live_one_is_not(monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", None)
    code = (
        "import os, ptxfix._temporary as t\nwith t.temporary_folder() as f: (f / 'a').touch(); os.kill(os.getpid(), 9)"
    )
    subprocess.run([sys.executable, "-c", code])
    (dead,) = tmp_path.iterdir()
    with temporary_folder() as live:
        (live / "a").touch()
        with temporary_folder():
            assert (dead.exists(), live.exists()) == (False, True)


def hanging(pids):
    return f'case "$*" in *-lineinfo*) sleep 600 & echo $! >> {pids}; wait;; esac'


def survivors(pids):
    def is_running(pid):
        status = Path(f"/proc/{pid}/stat")
        return status.exists() and status.read_text().rpartition(") ")[2][0] != "Z"

    for _ in range(100):
        if not (running := list(filter(is_running, pids.read_text().split()))):
            break
        time.sleep(0.05)
    return running


@pytest.mark.slow
def test_a_build_past_the_time_limit_is_ended(wrapped_nvcc, tmp_path):
    pids = tmp_path / "pids"
    assert Processes(1).run([wrapped_nvcc(hanging(pids)), "-lineinfo"], tmp_path, os.environ).status is None
    assert survivors(pids) == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
def test_an_interrupt_leaves_no_compiler_and_no_scratch_folder(project, wrapped_nvcc, tmp_path, number):
    made, pids, temporary = project(library()), tmp_path / "pids", tmp_path / "tmp"
    temporary.mkdir()
    before = made.snapshot()
    with subprocess.Popen(
        [sys.executable, "-m", "ptxfix", "apply", "--nvcc", wrapped_nvcc(hanging(pids))],
        cwd=made.root,
        env=os.environ | {"TMPDIR": str(temporary)},
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits "ignore"
    ) as run:
        while not (pids.exists() and pids.read_text()):
            assert run.poll() is None
            time.sleep(0.05)
        run.send_signal(number)
        assert b"Traceback" not in run.communicate()[1]
    assert run.returncode != 0
    assert (survivors(pids), list(temporary.iterdir()), made.snapshot()) == ([], [], before)
