"""A secret outside the tracked files reaches no request, patch, commit or SARIF file, whichever way it is offered."""

import json
import re

import pytest

from tests.verify.programs import HELPER, kernel

pytestmark = pytest.mark.slow

SECRETS = {  # each is named for its route
    "options": "hunter_options -DKEY=hunter_value -Ihunter_folder",
    "absolute": "int n = hunter_absolute;\n",
    "above": "int n = hunter_above;\n",
    "linked": "int n = hunter_linked;\n",
    "assertion": '"hunter_assertion"\n',
    "warning": '"hunter_warning"\n',
    "hunter_include/lib.cuh": "#include <hunter_header.h>\n#define NAME hunter_kernel\n#define PASS(p) hunter_pass(p)\n"
    "inline __device__ void* hunter_pass(void* p) { return p; }\n",
    "unit.cu": HELPER.replace("load", "hunter_load") + kernel("hunter_load(buf, src, &bar);", "hunter_unit"),
}
# The edit adds lines, so only the new code draws the warning, or fails the assertion.
FIXED = """#include <lib.cuh>
{code}[[deprecated(
#include "../outside/warning"
)]] __device__ void old() {{}}
#if __LINE__ > 17
__global__ void newer() {{ old(); }}
#endif
"""
BROKEN = '{code}static_assert(__LINE__ < 12,\n#include "../outside/assertion"\n);\n'


@pytest.fixture
def offered(project):
    outside = project(SECRETS, git=False, name="outside").root
    made = project(
        {
            "ptxfix.toml": f'std = "c++17"\narch = "sm_120"\nnvcc-flags = ["@{outside}/options", "@.git/config"]\n',
            "fixed.cu": FIXED.format(code=HELPER + kernel("load(PASS(buf), src, &bar);", "NAME")),
            "broken.cu": BROKEN.format(code=(HELPER + kernel()).replace("load", "fetch")),
            "absolute.cu": f'#include "{outside}/absolute"\n#include "fixed.cu"\n',
            "above.cu": '#include "../outside/above"\n#include "fixed.cu"\n',
            "linked.cu": '#include "link.h"\n#include "fixed.cu"\n',
        }
    )
    (made.root / "link.h").symlink_to(outside / "linked")
    (made.root / "link.cu").symlink_to(outside / "unit.cu")
    made.commit()
    made.git("config", "http.extraheader", "hunter_token")
    entry = {"file": "fixed.cu", "command": "nvcc -DTOKEN=hunter_database -Dhunter_macro -c fixed.cu"}
    made.write({"compile_commands.json": json.dumps([entry]), "hunter_untracked.cu": '#include "fixed.cu"\n'})
    return made


def secrets_in(text):
    return set(re.findall(r"hunter_(\w+)", text))


def test_the_secrets_stay_on_the_terminal(offered, wrapped_nvcc, tmp_path):
    nvcc = wrapped_nvcc("").rename(tmp_path / "hunter_nvcc")
    flags = ["-I", tmp_path / "outside/hunter_include", "--nvcc", nvcc, "--unproven", "assume"]
    published = {
        "sarif": offered.run("check", "--format", "sarif", "--compile", "all", *flags).stdout,
        "request": offered.run("pr", "--dry-run", "--verify", "--verify-all", *flags).stdout,
    }
    terminal = offered.run("apply", "--patch", tmp_path / "fix.patch", "--verify-all", *flags).output
    published["patch"] = (tmp_path / "fix.patch").read_text()
    offered.run("apply", "--commit", "--verify-all", *flags)
    published["commit"] = offered.git("show")

    for kind, text in published.items():
        assert "fixed.cu" in text, kind
        assert (secrets_in(text), str(tmp_path) in text) == (set(), False), kind
    routes = "options value folder token absolute above linked assertion warning include header kernel database macro"
    assert {*routes.split(), "untracked"} <= secrets_in(terminal)
