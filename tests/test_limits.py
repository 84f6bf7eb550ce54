"""Input that is past a limit, or broken, gets a message and never a proof."""

import json
import resource
import subprocess
import sys

import pytest

from tests.shell.kernels import CALLER, HELPER, LOCAL, whole

DEPTH = 20_000
MEMORY_BYTES = 4 * 2**30
DOUBLING = "#define M0 + 0\n" + "".join(f"#define M{n + 1} M{n} M{n}\n" for n in range(60))


def nested(text):
    return "(" * DEPTH + text + ")" * DEPTH


@pytest.fixture
def check(project):
    """The verdicts, and all that the report says of them, from a process with little memory."""

    def cap_memory():
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))

    def run(files):
        command = [sys.executable, "-m", "ptxfix", "check", "--format", "json"]
        root = project(LOCAL | files, git=False).root
        done = subprocess.run(command, cwd=root, capture_output=True, text=True, preexec_fn=cap_memory, timeout=300)
        assert done.returncode in (0, 1) and not done.stderr, done.stderr
        report = json.loads(done.stdout)
        reasons = (each["reason"] for each in (*report["sites"], *report["skipped"]))
        return [site["verdict"] for site in report["sites"]], "\n".join(reasons)

    return run


@pytest.mark.parametrize(
    "files",
    [
        {"copy.cuh": HELPER.replace("(dst)", nested("dst"))},
        {"copy.cuh": HELPER.replace("(to)", nested("to"))},
        {"own.cu": CALLER.replace("(tile,", f"({nested('tile')},")},
    ],
    ids=["helper", "operand", "caller"],
)
def test_nested_parentheses(check, files):
    verdicts, said = check(files)
    assert verdicts == ["unproven"]
    assert "nest more than 256 deep" in said


def test_a_condition_nested_too_deep_may_be_true(check):
    remote = f"#if {nested('0')}\n  load_tile(__cluster_map_shared_rank(tile, 1), src, &ready);\n#endif\n"
    verdicts, _ = check({"own.cu": CALLER.replace("  load_tile", remote + "  load_tile")})
    assert verdicts in (["remote"], ["unproven"])


@pytest.mark.parametrize(
    "files",
    [
        {"copy.cuh": DOUBLING + HELPER.replace("(dst)", "(dst) M60")},
        {"copy.cuh": DOUBLING + HELPER.replace("(to)", "(to M60)")},
        {"own.cu": DOUBLING + CALLER.replace("(tile,", "(tile M60,")},
    ],
    ids=["helper", "operand", "caller"],
)
def test_macros_that_each_double_the_last(check, files):
    verdicts, said = check(files)
    assert verdicts == ["unproven"]
    assert "macros expand to more than" in said


@pytest.mark.parametrize(("tile", "verdict"), [("tile", "local"), ("__cluster_map_shared_rank(tile, 1)", "remote")])
def test_an_include_cycle_is_read_once(check, tile, verdict):
    files = {
        "own.cu": CALLER.replace("copy.cuh", "a.cuh").replace("(tile,", "(TILE,"),
        "a.cuh": '#include "a.cuh"\n#include "b.cuh"\n',
        "b.cuh": f'#include "a.cuh"\n#include "copy.cuh"\n#define TILE {tile}\n',
    }
    assert check(files)[0] == [verdict]


@pytest.mark.parametrize(
    ("name", "end"),
    [("copy.cuh", ".global"), ("copy.cuh", '"l"(src'), ("copy.cuh", '"memory");'), ("own.cu", "load_tile(tile, s")],
)
def test_a_truncated_file(check, name, end):
    """The site is unproven and says why, or the file is named as skipped."""
    verdicts, said = check({name: "".join(LOCAL[name].partition(end)[:2])})
    assert verdicts in (["unproven"], [])
    assert said


@pytest.mark.parametrize("mark", ["", "// @generated\n"], ids=["large", "generated"])
def test_a_tree_with_much_bulk_is_traced_only_where_a_file_is_named(project, mark):
    padding = ("// " + "x" * 1020 + "\n") * (200 if mark else 1024)
    files = {f"k{n}.cu": mark + whole(f"load{n}") + padding for n in range(45 if mark else 9)}
    made = project(files | {"small.cu": whole()}, git=False)
    sites = {site["path"]: site for site in made.check()["sites"]}
    assert sites.pop("small.cu")["verdict"] == "local"
    assert sites.keys() == files.keys()
    assert all(site["verdict"] == "unproven" and "name its file" in site["reason"] for site in sites.values())
    assert [site["verdict"] for site in made.check("k0.cu")["sites"]] == ["local"]
    few = project({"k0.cu": files["k0.cu"]}, git=False, name="few")
    assert [site["verdict"] for site in few.check()["sites"]] == ["local"]
