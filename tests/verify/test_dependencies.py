"""A copy in a dependency, wherever that lies. test_real_code.py has CUTLASS itself."""

import json
import shlex
import subprocess

import pytest

from tests.conftest import Project
from tests.verify.programs import HELPER, kernel

pytestmark = pytest.mark.slow

HEADER = "include/lib/load.cuh"
LIBRARY = {HEADER: HELPER, "examples/broken.cu": "#error it must not be built\n"}


@pytest.mark.parametrize("form", ["submodule", "copy", "-I"])
def test_a_dependency_is_patched_for_the_project_that_uses_it(project, form):
    made = project({"src/k.cu": "#include <lib/load.cuh>\n" + kernel()})
    library = Project(made.root.parent / "lib" if form == "-I" else made.root / "third_party/lib")
    library.write(LIBRARY)
    if form == "submodule":
        library.git("init", "--quiet")
        library.commit()
        made.git("submodule", "--quiet", "add", "https://example.com/lib.git", "third_party/lib")
    made.commit()
    flags = ["-I", library.root / "include"] * (form == "-I")

    def calls():
        report = json.loads(made.run("check", "--compile", "all", "--format", "json", *flags).stdout)
        assert report["compiled"]["incomplete"] == 0
        return [(each["path"], each["line"], each["library"][-10:]) for each in report["compiled"]["calls"]]

    assert calls() == [("src/k.cu", 5, "load.cuh:3")]
    if form == "-I":
        assert "--patch" in made.run("apply", *flags, library.root / HEADER).stderr
    result = made.run("apply", "--patch", made.root.parent / "fix.patch", *flags, library.root / HEADER)
    report = " ".join(result.stdout.split())
    assert (result.exit_code, "1 before, 0 after" in report, "FetchContent" in report) == (0, True, True), result.output
    assert {line.split()[2] for line in result.stderr.splitlines() if " in " in line} == {"src/k.cu"}
    patch = (made.root.parent / "fix.patch").read_text()
    assert (f"+++ b/{HEADER}" in patch, patch.count("+#if"), "this project" in patch) == (True, 1, True)
    command = shlex.split(result.stdout.split("To apply the patch:\n")[1].splitlines()[0])
    subprocess.run(command, cwd=made.root, check=True)
    assert calls() == []
