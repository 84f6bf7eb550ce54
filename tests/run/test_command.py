"""The command behaves as it does without ptxfix."""

import os
import pty
import re
import signal
import stat
import sys

import pytest

COUNT_INTERRUPTS = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
print("ready", flush=True)
signal.sigwaitinfo([signal.SIGINT])
print("twice" if signal.sigtimedwait([signal.SIGINT], 0.3) else "once")
"""


def test_input_output_and_status_pass_through(folder):
    ran = folder.hooked("sh", "-c", 'cat; echo "$1" >&2; exit 7', "-", "--strict", stdin="given", status=7)
    assert (ran.stdout, ran.report["status"]) == ("given", 7)
    assert ran.stderr.startswith("--strict\nptxfix run: No compiler ran")
    assert not list((folder.root / "temporary files").iterdir())


def test_open_files_are_inherited_and_no_signal_is_blocked_or_ignored(folder):
    read, write = os.pipe()
    folder.hooked("cp", "/proc/self/status", f"/dev/fd/{write}", pass_fds=[write])
    hooked, plain = os.read(read, 10_000).decode(), folder.plain("cat", "/proc/self/status").stdout
    standard_signals = re.compile(r"Sig(?:Blk|Ign):\s\w{9}(\w{7})")
    assert standard_signals.findall(hooked) == standard_signals.findall(plain) != []


def test_a_signal_is_passed_on_and_ends_ptxfix_as_it_ended_the_command(folder):
    with folder.start("sh", "-c", "echo ready; exec sleep 60") as process:
        process.stdout.readline()
        process.terminate()
        assert "No compiler ran" in process.stderr.read()
    assert process.returncode == -signal.SIGTERM


def test_a_command_may_outlive_a_signal(folder):
    with folder.start("sh", "-c", "trap 'exit 3' TERM; echo ready; while :; do sleep 0.05; done") as process:
        process.stdout.readline()
        process.send_signal(signal.SIGTERM)
        process.stderr.read()
    assert process.returncode == 3


def test_control_c_reaches_the_command_once(folder):
    keyboard, terminal = pty.openpty()

    def take_the_terminal():
        os.close(os.open(os.ttyname(terminal), os.O_RDWR))

    options = {"stdin": terminal, "start_new_session": True, "preexec_fn": take_the_terminal}
    with folder.start(sys.executable, "-c", COUNT_INTERRUPTS, **options) as process:
        process.stdout.readline()
        os.write(keyboard, b"\x03")
        assert process.communicate(timeout=60)[0] == "once\n"
    assert process.returncode == 0


@pytest.mark.parametrize(("program", "status"), [("no-such-program", 127), ("./own.cu", 126)])
def test_a_command_that_does_not_start(folder, program, status):
    assert folder.hooked(program, status=status).stderr.startswith(f"error: cannot run '{program}': ")


def test_a_full_standard_error_does_not_change_the_status(folder):
    with open("/dev/full", "w") as full, folder.start("sh", "-c", "exit 5", stderr=full) as process:  # noqa: PTH123
        assert process.wait() == 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Give a COMMAND"),
        (["--print-env", "--strict"], "runs nothing"),
        (["--report", "missing/report.json", "touch", "ran"], "cannot write missing/report.json"),
        (["--rules", ".", "touch", "ran"], "holds no rule"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(folder, arguments, message):
    result = folder.run("run", *arguments)
    assert (result.exit_code, message in result.stderr, (folder.root / "ran").exists()) == (2, True, False)


def test_windows_is_sent_to_wsl(folder, monkeypatch):
    folder.run("run", "--help")
    monkeypatch.setattr("ptxfix._cli.run.sys", type("Windows", (), {"platform": "win32"}))
    result = folder.run("run", "make")
    assert (result.exit_code, result.stderr) == (2, "error: ptxfix run needs Linux; on Windows, use WSL\n")


def test_only_this_user_can_open_the_records(folder):
    mode = folder.hooked("sh", "-c", 'stat -c %a "$PTXFIX_RECORDS"', umask=0).stdout
    assert int(mode, 8) == stat.S_IRWXU


@pytest.mark.parametrize(
    ("library", "compiler"), [("libnvrtc-builtins.so.13", "NVRTC"), ("_cutlass_ir.so", "CuTe DSL")]
)
def test_a_compiler_with_no_hook_is_named(folder, library, compiler):
    folder.write({library: "stands for the library"})
    load = f"import mmap, os, time; kept = mmap.mmap(os.open({library!r}, os.O_RDWR), 0); time.sleep(0.7)"
    ran = folder.hooked("sh", "-c", '"$@"; true', "-", sys.executable, "-c", load)
    assert f"warning: the command loaded {compiler}, which has no hook" in ran.stderr


def test_caches_are_named_with_their_remedy_and_left_alone(folder):
    folder.write({"extensions/old.so": "old"})
    tools = folder.program("tools/ccache", "").parent
    variables = {"TORCH_EXTENSIONS_DIR": f"{folder.root}/extensions", "PATH": f"{tools}:{folder.environment['PATH']}"}
    ran = folder.hooked("true", env=variables)
    for remedy in (f"delete {folder.root}/extensions", "CCACHE_RECACHE=1", "build folder that is up to date"):
        assert remedy in ran.stderr
    assert folder.read("extensions/old.so") == b"old"


@pytest.mark.parametrize(("old", "status"), [("int work;", 2), ("", 0), ('{"version": 1, "status": 3}', 0)])
def test_a_report_replaces_only_a_report_or_an_empty_file(folder, old, status):
    folder.write({"kept": old})
    result = folder.run("run", "--report", "kept", "true")
    assert (result.exit_code, (folder.root / "kept").read_text() == old) == (status, status == 2)
