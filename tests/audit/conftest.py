import json
from functools import cache
from typing import NamedTuple

import pytest
from click.testing import CliRunner

from ptxfix._cli import main
from tests.audit.kernels import KERNELS, code, run, tool


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """`build("k.fatbin", flags...)` compiles once a session. The name's suffix says what to make."""

    @cache
    def built(name, *flags, source=KERNELS):
        output = tmp_path_factory.mktemp("build") / name
        output.with_name("k.cu").write_text(source)
        mode = {".o": "-c", ".so": "-shared"}.get(output.suffix, f"-{output.suffix[1:]}")
        link = ["-cudart=none"] if mode == "-shared" else []
        run(tool("nvcc"), "-w", "-Xcompiler=-fPIC", mode, *link, *flags, output.with_name("k.cu"), "-o", output)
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
