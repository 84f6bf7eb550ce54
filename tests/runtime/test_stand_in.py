"""`ptxfix.runtime` against a stand-in for the driver. test_on_a_gpu.py has the real one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from ptxfix import runtime
from tests.audit.kernels import run

STAND_IN = Path(__file__).with_name("stand_in_driver.py")


def launch(stack_bytes):
    sys.modules["cuda.bindings.driver"].launch(stack_bytes)


def fail():
    raise ValueError("the workload's own error")


def skip():
    pytest.skip("the workload's own reason")


@pytest.fixture
def driver(tmp_path, monkeypatch):
    """A new `cuda.bindings.driver`, for this process and its children."""
    (tmp_path / "cuda/bindings").mkdir(parents=True)
    (tmp_path / "cuda/__init__.py").touch()
    (tmp_path / "cuda/bindings/driver.py").write_bytes(STAND_IN.read_bytes())
    monkeypatch.syspath_prepend(tmp_path)
    real = {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == "cuda"}
    from cuda.bindings import driver

    yield driver
    for name in ("cuda", "cuda.bindings", "cuda.bindings.driver"):
        del sys.modules[name]
    sys.modules.update(real)


def test_a_block_that_leaves_the_limit_passes(driver):
    with runtime.stack_limit_unchanged() as usage:
        launch(512)
    assert usage == runtime.Usage("Stand-in", 1024, 1024, 0, 0)


def test_a_block_that_raises_it_fails_with_the_memory_taken(driver):
    message = "from 1,024 to 14,640 B a thread on Stand-in, which reserves 1,197 MiB"
    with pytest.raises(AssertionError, match=message) as raised, runtime.stack_limit_unchanged():
        launch(14_640)
    assert raised.value.usage.taken_bytes == raised.value.usage.reserved_bytes == 13_616 * 60 * 1536


def test_the_blocks_own_error_comes_through(driver):
    with pytest.raises(ValueError, match="own error"), runtime.stack_limit_unchanged():
        launch(14_640)
        fail()


def test_a_limit_that_is_high_already_gives_a_warning(driver):
    driver.cuCtxSetCurrent(1)
    launch(14_640)
    with pytest.warns(RuntimeWarning, match="14,640 B already") as warned, runtime.stack_limit_unchanged():
        launch(14_640)
    assert warned[0].filename == __file__


def test_work_on_another_gpu_does_not_pass_unseen(driver):
    with pytest.raises(RuntimeError, match="not watched"), runtime.stack_limit_unchanged():
        driver.cuCtxSetCurrent(2)
    driver.cuCtxSetCurrent(1)
    with pytest.raises(runtime.StackLimitRaised), runtime.stack_limit_unchanged(device=1):
        assert driver.cuCtxGetCurrent()[1] == 1
        driver.cuCtxSetCurrent(2)
        launch(2048)
    with pytest.raises(RuntimeError, match="cuDeviceGet failed with INVALID_DEVICE"), runtime.stack_limit_unchanged(9):
        pass


@pytest.mark.slow
def test_a_fresh_process_sees_what_this_one_would_hide(driver):
    driver.cuCtxSetCurrent(1)
    launch(14_640)
    assert runtime.check_in_fresh_process(launch, 16).limit_after == 1024
    with pytest.raises(runtime.StackLimitRaised, match="from 1,024 to 14,640 B"):
        runtime.check_in_fresh_process(launch, 14_640)


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (fail, RuntimeError, "ValueError: the workload's own error"),
        (skip, runtime.Unavailable, "the workload's own reason"),
        (lambda: None, TypeError, "top level of a file"),
        (os.getpid, TypeError, "top level of a file"),
    ],
)
@pytest.mark.slow
def test_a_workload_that_does_not_finish_does_not_pass(driver, function, error, message):
    with pytest.raises(error, match=message):
        runtime.check_in_fresh_process(function)


@pytest.mark.slow
def test_a_script_that_checks_its_own_function(driver, tmp_path):
    (tmp_path / "script.py").write_text(
        "from ptxfix import runtime\n"
        "def work(): print('worked', flush=True)\n"
        "if __name__ == '__main__': print(runtime.check_in_fresh_process(work).gpu)\n"
    )
    assert run(sys.executable, tmp_path / "script.py") == "worked\nStand-in\n"


def test_without_cuda_bindings_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", None)
    with pytest.raises(runtime.Unavailable, match="pip install cuda-bindings"), runtime.stack_limit_unchanged():
        pass


@pytest.mark.slow
def test_with_no_gpu_pytest_skips_and_says_why(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "from ptxfix import runtime\n"
        "def work(): raise SystemExit(1)\n"
        "def test_fresh(): runtime.check_in_fresh_process(work)\n"
        "def test_block():\n"
        "    with runtime.stack_limit_unchanged(): work()\n"
    )
    command = [sys.executable, "-m", "pytest", "-rs"]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "COLUMNS": "200"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and "2 skipped" in done.stdout
    assert "there is no CUDA driver" in done.stdout or "there is no usable GPU" in done.stdout
