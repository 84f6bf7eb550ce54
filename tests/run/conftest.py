"""`ptxfix run` in a process of its own, in a folder whose name needs quoting."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pytest

from ptxfix._build.nvcc import find_nvcc
from tests import kernels
from tests.conftest import Project
from tests.corpus import TOP
from tests.headers import AS_VARIABLES


class Ran(NamedTuple):
    status: int
    stdout: str
    stderr: str
    report: dict

    def names(self, group):
        return sorted(kernel["family"] for kernel in self.report[group])


@dataclass
class Folder(Project):
    environment: dict

    def start(self, *arguments, env=None, **options):
        command = [sys.executable, "-m", "ptxfix", "run", *map(str, arguments)]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.PIPE, **options}
        return subprocess.Popen(command, cwd=self.root, env=self.environment | (env or {}), text=True, **options)

    def hooked(self, *command, flags=(), env=None, status=0, stdin="", **options):
        report = self.root / "report.json"
        with self.start("--report", report, *flags, "--", *command, env=env, **options) as process:
            stdout, stderr = process.communicate(stdin, timeout=900)
        assert process.returncode == status, stdout + stderr
        return Ran(process.returncode, stdout, stderr, json.loads(report.read_text() or "{}"))

    def plain(self, *command, env=None):
        environment = self.environment | (env or {})
        done = subprocess.run(command, cwd=self.root, env=environment, capture_output=True, text=True, timeout=900)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    def affected(self, *paths):
        """The kernels in which `audit` finds the call."""
        report = json.loads(self.run("audit", "--format", "json", *paths).stdout)
        assert not report["skipped"]
        return sorted({kernel["name"] for kernel in report["kernels"]})

    def program(self, name, script):
        self.write({name: f"#!/bin/sh\n{script}\n"})
        (self.root / name).chmod(0o755)
        return self.root / name

    def install(self):
        """Run a copy of ptxfix from now on. Returns the folder of its hook, which a test may spoil."""
        site = self.root / "the user's packages"
        shutil.copytree(TOP / "ptxfix", site / "ptxfix")
        shutil.copytree(TOP / "rules", site / "ptxfix/_rules")
        self.environment["PYTHONPATH"] = str(site)
        return site / "ptxfix/_run"


@pytest.fixture
def folder(tmp_path):
    root = tmp_path.resolve() / "a folder"
    (root / "temporary files").mkdir(parents=True)
    ours = ("NVCC_APPEND_FLAGS", "PTXFIX_", "TRITON_")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(ours)} | {
        "PATH": os.pathsep.join(
            [str(find_nvcc(None).path.parent), str(Path(sys.executable).parent), os.environ["PATH"]]
        ),
        **AS_VARIABLES,
        "PYTHONPATH": str(TOP),
        "TMPDIR": str(root / "temporary files"),
        "TRITON_CACHE_DIR": str(root / "triton"),
    }
    made = Folder(root, environment)
    made.write({**kernels.LOCAL, "peer.cu": kernels.REMOTE_CALLER, "none.cu": "__global__ void none() {}\n"})
    return made


@pytest.fixture
def needs():
    """`needs("cmake")` skips the test without that program, or fails it where PTXFIX_REQUIRE_TOOLS is set."""

    def check(*programs):
        for program in programs:
            if not shutil.which(program):
                (pytest.fail if os.environ.get("PTXFIX_REQUIRE_TOOLS") else pytest.skip)(f"{program} is not on PATH")

    return check
