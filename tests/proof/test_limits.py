"""Input that is past a limit, or broken, gets a message, and never hides a peer."""

import json
import resource
import subprocess
import sys

import pytest

from ptxfix import _limits
from ptxfix._workspace import reading
from tests.corpus import planned
from tests.kernels import CALLER, HELPER, LOCAL, REMOTE_CALLER, whole

DEPTH = 20_000
MEMORY_BYTES = 4 * 2**30
DOUBLING = "#define M0 + 0\n" + "".join(f"#define M{n + 1} M{n} M{n}\n" for n in range(60))


def nested(text):
    return "(" * DEPTH + text + ")" * DEPTH


def encoded(files):
    return {name: text.encode() for name, text in files.items()}


def verdicts(files):
    return [site.verdict for site in planned(encoded(files)).sites]


@pytest.fixture
def check(project):
    """The verdicts, and all that the report says of them, from a process with little memory."""

    def cap_memory():
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))

    def run(files):
        command = [sys.executable, "-m", "ptxfix", "check", "--compile", "none", "--format", "json"]
        root = project(LOCAL | files, git=False).root
        done = subprocess.run(command, cwd=root, capture_output=True, text=True, preexec_fn=cap_memory, timeout=300)
        assert done.returncode in (0, 1) and not done.stderr, done.stderr
        report = json.loads(done.stdout)
        reasons = (each["reason"] for each in (*report["sites"], *report["skipped"]))
        return [site["verdict"] for site in report["sites"]], "\n".join(reasons)

    return run


@pytest.mark.slow
@pytest.mark.parametrize(("name", "word"), [("copy.cuh", "dst"), ("copy.cuh", "to"), ("own.cu", "src")])
def test_nesting_that_stops_the_trace_leaves_a_solo_kernel_solo(check, name, word):
    text = LOCAL[name].replace(f"({word})", nested(word)).replace(", src,", f", {nested('src')},")
    assert check({name: text})[0] == ["local"]


@pytest.mark.slow
def test_nesting_that_stops_the_trace_hides_no_peer(check):
    peer = nested("__cluster_map_shared_rank(tile, 1)")
    assert check({"own.cu": CALLER.replace("(tile,", f"({peer},")})[0] == ["unproven"]


@pytest.mark.slow
def test_a_condition_nested_too_deep_may_be_true(check):
    remote = f"#if {nested('0')}\n  load_tile(__cluster_map_shared_rank(tile, 1), src, &ready);\n#endif\n"
    found, _ = check({"own.cu": CALLER.replace("  load_tile", remote + "  load_tile")})
    assert found in (["remote"], ["unproven"])


@pytest.mark.slow
def test_macros_that_each_double_the_last(check):
    found, said = check({"own.cu": DOUBLING + CALLER.replace("(tile,", "(tile M60,")})
    assert found == ["unproven"]
    assert "macros expand to more than" in said


@pytest.mark.parametrize(("tile", "verdict"), [("tile", "local"), ("__cluster_map_shared_rank(tile, 1)", "remote")])
def test_an_include_cycle_is_read_once(tile, verdict):
    files = {
        "own.cu": CALLER.replace("copy.cuh", "a.cuh").replace("(tile,", "(TILE,"),
        "a.cuh": '#include "a.cuh"\n#include "b.cuh"\n',
        "b.cuh": f'#include "a.cuh"\n#include "copy.cuh"\n#define TILE {tile}\n',
    }
    assert verdicts(LOCAL | files) == [verdict]


@pytest.mark.parametrize("end", [".global", '"l"(src'])
def test_a_file_that_ends_inside_the_copy_is_named(end):
    plan = planned(encoded(LOCAL | {"copy.cuh": "".join(HELPER.partition(end)[:2])}))
    assert not plan.sites
    assert [(each.path, "never closed" in each.reason) for each in plan.skipped] == [("copy.cuh", True)]


def test_a_caller_that_ends_in_the_call_hides_no_peer():
    assert verdicts(LOCAL | {"peer.cu": REMOTE_CALLER.partition(" src, &ready")[0]}) == ["unproven"]


@pytest.mark.parametrize("limit", ["TRACED_EXPRESSIONS", "TRACED_CALLERS", "TRACED_NAMESAKES"])
def test_a_trace_that_stops_at_a_limit_loses_only_its_certainty(monkeypatch, limit):
    assert verdicts(LOCAL | {"peer.cu": REMOTE_CALLER}) == ["remote"]
    monkeypatch.setattr(_limits, limit, 0)
    assert verdicts(LOCAL | {"peer.cu": REMOTE_CALLER}) == ["unproven"]
    assert verdicts(LOCAL) == ["local"]


@pytest.mark.parametrize(("limit", "words"), [("SEARCHED_UNITS", "units can see"), ("NAMESAKE_FILES", "files hold")])
def test_a_search_for_callers_that_stops_at_a_limit_proves_nothing(monkeypatch, limit, words):
    files = LOCAL | {"copy.cuh": HELPER.replace("inline ", "")}
    assert verdicts(files) == ["local"]
    monkeypatch.setattr(_limits, limit, 0)
    (site,) = planned(encoded(files)).sites
    assert site.verdict == "unproven"
    assert f"{words} " in site.reason


def test_letting_go_of_parsed_code_changes_no_verdict(monkeypatch):
    files = {"a.cu": whole("first"), "peer.cu": REMOTE_CALLER, "z.cu": whole("last")} | LOCAL
    assert verdicts(files) == ["local", "remote", "local"]
    monkeypatch.setattr(_limits, "HELD_BYTES", 0)
    monkeypatch.setattr(reading, "HELD_BYTES", -1)  # every tree is then a large one
    assert verdicts(files) == ["local", "remote", "local"]
