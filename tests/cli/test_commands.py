import os
import pty
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests import kernels, packages

SAMPLES = Path(__file__).parents[2] / "samples"
UNPROVEN = {"copy.cuh": kernels.HELPER}
REMOTE = {**kernels.LOCAL, "peer.cu": kernels.REMOTE_CALLER}


def suggested(output):
    return [shlex.split(line)[1:] for line in output.splitlines() if line.startswith("  ptxfix ")]


@pytest.mark.parametrize(
    ("files", "check", "apply"), [({}, 0, 0), (kernels.LOCAL, 1, 0), (UNPROVEN, 1, 1), (REMOTE, 0, 0)]
)
def test_exit_codes(project, files, check, apply):
    made = project(files)
    assert {made.run("check", "--format", form).exit_code for form in ("text", "json", "sarif", "github")} == {check}
    for arguments in (["--dry-run"], ["--patch", "../fix.patch"], []):
        assert made.run("apply", "--no-verify", *arguments).exit_code == apply
    assert made.run("check").exit_code == apply


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("check nowhere", "does not exist"),
        ("check -D 1x", "NAME=VALUE"),
        ("check --rules .", "holds no rule"),
        ("apply --dry-run --commit", "choose one"),
        ("apply --signoff", "needs --commit"),
        ("apply --no-verify --prove-with-nvcc", "cannot go with"),
        ("apply --no-verify --commit", "not in a git repository"),
        ("apply --no-verify --patch own.cu", "would overwrite"),
        ("apply --no-verify --patch nowhere/fix.patch", "folder does not exist"),
        ("apply --nvcc /bin/false", "--no-verify"),
        ("explain copy.cuh", "no line number"),
        ("explain none.cu:1", "no such file"),
        ("explain copy.cuh:1", f"its sites are on lines {kernels.SITE_LINE}"),
    ],
)
def test_wrong_usage_changes_nothing(project, arguments, message):
    made = project(kernels.LOCAL, git=False)
    before = made.snapshot()
    result = made.run(*arguments.split())
    assert result.exit_code == 2
    assert message in result.stderr
    assert made.snapshot() == before


def test_the_json_fields(project):
    report = project(kernels.LOCAL).check()
    (site,) = report["sites"]
    assert (report["version"], report["skipped"]) == (1, [])
    promised = {"path": "copy.cuh", "line": 8, "rule": "cluster-copy", "verdict": "local", "fixable": True}
    assert promised.items() <= site.items()
    assert kernels.HELPER.splitlines()[7][site["column"] - 1 :].startswith("asm volatile")
    assert {chain["operand"] for chain in site["chains"]} == {"destination", "barrier"}


def test_the_text_marks_each_step_under_its_code(project):
    lines = project(REMOTE).run("check").stdout.splitlines()
    assert lines[0].startswith("remote[cluster-copy]: ")
    assert lines[1].startswith(" --> copy.cuh:8:")
    assert lines[4].index("^") == lines[3].index("asm volatile")
    assert any(line.startswith(" ::: peer.cu:6:") for line in lines)


@pytest.mark.parametrize("git", [True, False])
def test_the_suggested_commands_run(project, git):
    made = project({"my code/copy.cuh": kernels.HELPER}, git=git)
    explain, trap, _ = suggested(made.run("check", "-D", "A=1", "my code").stdout)
    explained = made.run(*explain).stdout
    assert explained.startswith("unproven[")
    assert "= help: " in explained
    assert "= assumes: no caller lives outside" in explained
    assert trap == ["apply", "--unproven", "trap", "-D", "A=1", "my code"]
    assert "NOT PROVED" in made.run(*trap, "--no-verify").stdout


def test_check_leads_with_the_answer_and_counts_what_needs_no_action(project):
    multicast = kernels.whole("spread").replace("::bytes", "::bytes.multicast::cluster")
    made = project({**kernels.LOCAL, "spread.cu": multicast})
    usual, verbose, quiet = (made.run("check", *flags).stdout for flags in ([], ["--verbose"], ["--quiet"]))
    site, summary, command = usual.split("\n\n")
    assert (len(site.splitlines()), "copy.cuh:8" in site, suggested(command)) == (2, True, [["apply"]])
    assert summary.startswith("2 sites: 1 local, 1 cluster.") and summary.startswith(quiet)
    assert "spread.cu" not in usual and "spread.cu" in verbose and "= trace" in verbose


def test_a_dependencys_copies_are_one_line_and_no_all_clear(project):
    made = project({f"third_party/lib/{name}.cuh": kernels.HELPER.replace("load_tile", name) for name in ("a", "b")})
    output = made.run("check").stdout
    assert output.startswith("2 sites in dependencies (third_party/lib): this project's kernels were not seen")
    assert suggested(output)[0][:2] == ["run", "--"]
    assert not re.search("(?i)nothing|no (site|bulk)", output)


def test_a_call_into_a_library_is_listed_and_sent_to_run(project):
    kernel = "__global__ void k(int* a) { __shared__ int b[8]; cuda::memcpy_async(b, a, 32, barrier); }"
    made = project(
        {"k.cu": f"#include <cuda/barrier>\n__shared__ cuda::barrier<cuda::thread_scope_block> barrier;\n{kernel}"}
    )
    output = made.run("check").stdout
    assert "k.cu:3" in output and "Left: 1 site" in output and "ptxfix run --" in output


def test_explain_takes_a_file_name_that_is_unique(project):
    made = project({"a/deep/k.cu": kernels.whole(), "a/twin.cu": kernels.whole("a"), "b/twin.cu": kernels.whole("b")})
    assert "a/deep/k.cu:7" in made.run("explain", "k.cu:7").stdout
    assert "more than one file: a/twin.cu, b/twin.cu" in made.run("explain", "twin.cu:7").stderr


@pytest.mark.slow
def test_a_commit_message_is_short_and_a_missing_sign_off_is_named(project):
    files = {f"k{number}.cu": kernels.whole(f"load_{number}") for number in range(30)}
    made = project(files | {"CONTRIBUTING.rst": "We require that contributors sign-off on their commits."})
    assert made.run("apply", "--no-verify", "--patch", "../fix.patch", "--signoff").stderr == ""
    assert "CONTRIBUTING.rst asks for a sign-off" in made.run("apply", "--no-verify", "--commit").stderr
    assert len(made.git("log", "-1", "--format=%B").splitlines()) <= 30


def test_a_piped_dry_run_is_a_plain_diff_that_applies(project):
    made = project(kernels.LOCAL)
    result = made.run("apply", "--dry-run")
    assert made.git("status", "--porcelain") == ""
    assert "Would fix 1 site" in result.stderr
    made.write({"../fix.diff": result.stdout_bytes})
    made.git("apply", "../fix.diff")
    assert made.git("diff", "--numstat").split()[1:] == ["0", "copy.cuh"]


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_dry_run_on_a_terminal_is_coloured(project, no_color):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "ptxfix", "apply", "--dry-run", project(kernels.LOCAL).root]
    subprocess.run(command, stdout=theirs, env=os.environ | {"NO_COLOR": no_color}, check=True)
    shown = os.read(ours, 2**16)
    os.close(ours)
    os.close(theirs)
    assert b"+#if" in shown
    assert (b"\x1b[32m+#if" in shown) == (not no_color)


def test_check_imports_nothing_slow(project):
    command = [sys.executable, "-X", "importtime", "-m", "ptxfix", "check", project(kernels.LOCAL).root]
    imported = {
        line.split()[-1] for line in subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    }
    assert "ptxfix._engine" in imported
    assert not imported & {"httpx", "pathspec"}


def test_a_commit_holds_the_fix_alone(project):
    made = project({**kernels.LOCAL, "staged.cu": "a\n", "edited.cu": "a\n"})
    made.write({"staged.cu": "b\n", "edited.cu": "b\n", "new.cu": "b\n"})
    made.git("add", "staged.cu")
    status = made.git("status", "--porcelain")
    assert made.run("apply", "--no-verify", "--commit", "--signoff").exit_code == 0
    assert made.git("diff", "--name-only", "HEAD~", "HEAD") == "copy.cuh"
    assert made.git("status", "--porcelain") == status
    assert made.git("log", "-1", "--format=%(trailers)") == "Signed-off-by: Test <test@example.com>"


@pytest.mark.parametrize("arguments", [["--commit"], ["--patch", "fix.patch"]])
@pytest.mark.parametrize(
    ("committed", "uncommitted", "message"),
    [
        (kernels.LOCAL, {"copy.cuh": kernels.HELPER + "// mine\n"}, "copy.cuh has uncommitted changes"),
        ({"own.cu": kernels.CALLER}, {"copy.cuh": kernels.HELPER}, "copy.cuh is not committed yet"),
        (REMOTE, {"peer.cu": ""}, "rests on uncommitted work (peer.cu)"),
    ],
)
def test_uncommitted_work_is_not_swept_in(project, arguments, committed, uncommitted, message):
    made = project(committed)
    made.write(uncommitted)
    before = made.snapshot(), made.git("rev-parse", "HEAD")
    result = made.run("apply", "--no-verify", *arguments)
    assert (result.exit_code, message in result.stderr) == (2, True)
    assert (made.snapshot(), made.git("rev-parse", "HEAD")) == before


def test_nothing_is_committed_during_a_merge(project):
    made = project(kernels.LOCAL)
    made.write({".git/MERGE_HEAD": made.git("rev-parse", "HEAD")})
    assert "a merge is under way" in made.run("apply", "--no-verify", "--commit").stderr


def test_a_staged_change_that_the_file_no_longer_shows_is_kept(project):
    made = project(kernels.LOCAL)
    made.write({"copy.cuh": kernels.HELPER + "// mine\n"})
    made.git("add", "copy.cuh")
    made.write(kernels.LOCAL)
    assert "staged changes" in made.run("apply", "--no-verify", "--commit").stderr
    assert made.git("show", ":copy.cuh").endswith("// mine")


@pytest.mark.parametrize(
    ("files", "unproven", "mark"),
    [(kernels.LOCAL, "skip", ": proved"), (UNPROVEN, "trap", "NOT PROVED: a run"), (UNPROVEN, "assume", "assumed")],
)
def test_the_message_gives_the_reason_and_the_basis(project, files, unproven, mark):
    made = project(files)
    made.git("config", "user.name", "Zoë, B.")
    result = made.run("apply", "--no-verify", "--unproven", unproven, "--patch", "fix.patch")
    assert "  git am fix.patch\n" in result.stdout
    made.git("am", "fix.patch")
    author, subject, *body = made.git("log", "-1", "--format=%an%n%s%n%b").splitlines()
    assert (author[:6], subject) == ("Zoë, B", "Use .shared::cta for bulk copies on sm_12x in copy.cuh")
    assert body[0].startswith("NOT PROVED") == (unproven != "skip")
    assert all(words in " ".join(body) for words in (mark, "stack limit", "Not verified"))


@pytest.mark.slow
def test_the_samples_get_their_verdicts_and_a_verified_patch(project, few_headers):
    made = project({})
    shutil.copytree(SAMPLES, made.root, dirs_exist_ok=True)
    made.commit()
    assert made.verdicts() == ["local", "unproven", "remote", "cluster", "local"]
    made.run("apply", "--patch", "fix.patch")
    made.git("am", "fix.patch")
    message = made.git("log", "-1", "--format=%b")
    assert "nvcc" in message
    assert "src/row_sums" in message
    assert made.verdicts() == ["unaffected", "unproven", "remote", "cluster", "unaffected"]


@pytest.mark.slow
def test_transformer_engines_helper_is_fixed_and_verified(project):
    made = project({}, git=False)
    shutil.copytree(packages.unpacked("transformer-engine-torch"), made.root, dirs_exist_ok=True)
    header = "common_headers/common/util/ptx.cuh"
    (site,) = (site for site in made.check()["sites"] if site["open"])
    assert (site["path"], ".tensor.2d" in site["opcode"]) == (header, True)
    before = made.snapshot()
    result = made.run("apply")
    assert result.exit_code == 0, result.output
    assert "verified" in result.stdout
    assert "Not verified" not in result.stdout
    assert [name for name, data in made.snapshot().items() if data != before[name]] == [header]
    assert made.run("check").exit_code == 0


def test_a_suggested_command_keeps_the_flags_for_building(project):
    made = project(kernels.LOCAL)
    (apply,) = suggested(made.run("check", "--arch", "sm_121a", "--unit", "own.cu").stdout)
    assert apply == ["apply", "--arch=sm_121a", "--unit", "own.cu"]


@pytest.mark.parametrize(
    ("name", "old", "is_replaced"),
    [
        ("Makefile", "all:\n", False),
        ("notes", "", True),
        ("fix", "diff --git a/k b/k\n", True),
        ("fix.patch", "?", True),
    ],
)
def test_a_patch_replaces_only_a_patch_or_an_empty_file(project, name, old, is_replaced):
    made = project(kernels.LOCAL | {name: old}, git=False)
    result = made.run("apply", "--no-verify", "--patch", name)
    assert (result.exit_code, (made.root / name).read_text() != old) == (0 if is_replaced else 2, is_replaced)


@pytest.mark.parametrize(
    ("files", "flags", "words"),
    [
        ({"Makefile": "k.o:\n\tnvcc -arch=sm_90a -c own.cu\n"}, [], "runs compute_90 PTX on sm_120"),
        ({}, ["--guard", "toolkit"], "revert the fix first"),
        ({"ptxfix.toml": 'exclude = ["vendor"]'}, [], "outside what the `exclude` setting hides"),
    ],
)
def test_no_plain_all_clear_where_a_fix_does_not_reach_everything(project, files, flags, words):
    made = project(kernels.LOCAL | files)
    made.run("apply", "--no-verify")
    output = " ".join(made.run("check", *flags).output.split())
    assert (words in output, "No site is left that makes the call." in output) == (True, False)


def test_a_bad_range_in_a_pattern_is_an_error(project):
    result = project(kernels.LOCAL | {"ptxfix.toml": 'exclude = ["[z-a]"]'}).run("check")
    assert (result.exit_code, "bad pattern" in result.output) == (2, True)
