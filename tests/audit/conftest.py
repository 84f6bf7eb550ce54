import fcntl
import hashlib
import json
from typing import NamedTuple

import pytest
from click.testing import CliRunner

from ptxfix._cli import main
from tests.audit.kernels import KERNELS, code, run, tool
from tests.headers import FEW_HEADERS

_WITH_HOST_CODE = {".o": ("-c",), ".so": ("-shared", "-cudart=none")}


@pytest.fixture
def build(shared_folder):
    """`build("k.fatbin", flags...)` compiles once for all workers. The name's suffix says what to make."""

    def built(name, *flags, source=KERNELS):
        folder = shared_folder / f"build-{hashlib.sha256(repr((name, flags, source)).encode()).hexdigest()[:16]}"
        folder.mkdir(exist_ok=True)
        output, unit = folder / name, folder / "k.cu"
        mode = _WITH_HOST_CODE.get(output.suffix, (f"-{output.suffix[1:]}", *FEW_HEADERS))
        with (folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not output.exists():
                unit.write_text(source)
                run(tool("nvcc"), "-w", "-Xcompiler=-fPIC", *mode, *flags, unit, "-o", output)
        return output

    return built


@pytest.fixture
def cubin(build):
    return build("k.cubin", *code("sm_120"))


@pytest.fixture
def fixed_cubin(build):
    return build("k.cubin", *code("sm_120"), "-DFIXED")


@pytest.fixture
def library(build):
    return build("libk.so", *code("sm_120"))


class Found(NamedTuple):
    exit_code: int
    report: dict

    @property
    def kernels(self):
        return {kernel["name"]: kernel["syscalls"] for kernel in self.report["kernels"]}

    @property
    def skipped(self):
        return {each["path"]: each["reason"] for each in self.report["skipped"]}

    def values(self, field):
        return {kernel[field] for kernel in self.report["kernels"]}


@pytest.fixture
def cli():
    """Run `ptxfix audit` in this process, keeping colours as a terminal would get them."""

    def invoke(*arguments, color=False):
        return CliRunner().invoke(main, ["audit", *map(str, arguments)], catch_exceptions=False, color=color)

    return invoke


@pytest.fixture
def audit(cli):
    def found(*arguments):
        result = cli("--format", "json", *arguments)
        assert result.stdout, result.stderr
        return Found(result.exit_code, json.loads(result.stdout))

    return found
