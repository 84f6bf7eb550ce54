"""Fixtures for every test: a repository made from a dict of files, and the command line."""

import gc
import json
import os
import subprocess
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path

import pytest
from click.testing import CliRunner

import tests.packages  # noqa: F401 - it finds its cache before XDG_CACHE_HOME is moved
from ptxfix._cli import main
from tests.headers import AS_VARIABLES

# Their slow tests give the same code far more input, and coverage would make them three times as slow.
_BULK_TESTS = ("audit", "cli", "engine", "proof", "ptx", "python", "run", "runtime", "tests")
_DEAR_FIXTURES = {"every_piece", "gitea"}  # one worker runs all the tests of each, so that it is made once


@pytest.hookimpl(tryfirst=True)  # before xdist reads the groups
def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("slow") and item.path.parent.name in _BULK_TESTS:
            item.add_marker(pytest.mark.no_cover)
        for fixture in _DEAR_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.xdist_group(fixture))
    # The longest first, so that no worker is left alone with one at the end.
    items.sort(key=lambda item: ("real" not in item.path.name, not item.get_closest_marker("slow")))


def pytest_collection_finish():
    """The command seldom looks for garbage. Here each look would also go through every test and library."""
    gc.freeze()
    gc.set_threshold(100_000)


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory, request):
    """One for all the workers of this run."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if hasattr(request.config, "workerinput") else own


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory, shared_folder):
    """No test sees the git config or the build cache of the person who runs it."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("GIT_")]:
            patch.delenv(name)
        config = tmp_path_factory.mktemp("git") / "config"
        config.write_text("[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n")
        patch.setenv("GIT_CONFIG_GLOBAL", str(config))
        patch.setenv("GIT_CONFIG_NOSYSTEM", "1")
        patch.setenv("XDG_CACHE_HOME", str(shared_folder / "cache"))
        yield


@pytest.fixture
def few_headers(monkeypatch):
    """Every nvcc that the test starts is quick, and can build only kernels that use no library."""
    for name, value in AS_VARIABLES.items():
        monkeypatch.setenv(name, value)


@dataclass
class Project:
    """A folder of files, in git or not."""

    root: Path

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)

    def read(self, name):
        return (self.root / name).read_bytes()

    def snapshot(self):
        """The bytes of every file outside `.git`, by name."""
        files = (path.relative_to(self.root) for path in self.root.rglob("*") if path.is_file())
        return {str(path): self.read(path) for path in files if ".git" not in path.parts}

    def git(self, *arguments):
        done = subprocess.run(["git", *arguments], cwd=self.root, capture_output=True, text=True, errors="replace")
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit(self, message="Add files"):
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", message)

    def run(self, *arguments, cwd="."):
        """Run ptxfix in this process. The result has `exit_code`, `stdout`, `stdout_bytes` and `stderr`."""
        with chdir(self.root / cwd):
            return CliRunner().invoke(main, [str(each) for each in arguments], catch_exceptions=False)

    def check(self, *arguments, cwd="."):
        """The JSON report of `ptxfix check`."""
        result = self.run("check", "--format", "json", *arguments, cwd=cwd)
        assert result.exit_code in (0, 1), result.output
        return json.loads(result.stdout)

    def verdicts(self, *arguments, cwd="."):
        return [site["verdict"] for site in self.check(*arguments, cwd=cwd)["sites"]]


@pytest.fixture
def project(tmp_path):
    """`project({"k.cu": text})` makes a repository with one commit; with `git=False`, a plain folder."""

    def make(files, *, git=True, name="project"):
        made = Project(tmp_path.resolve() / name)
        made.root.mkdir(parents=True, exist_ok=True)
        made.write(files)
        if git:
            made.git("init", "--quiet")
            made.commit()
        return made

    return make
