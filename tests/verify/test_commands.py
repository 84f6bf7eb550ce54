"""When the commands ask the compiler, and what `--compile all` finds."""

import json
import subprocess
import sys

import pytest

from tests.verify.programs import HELPER, REMOTE_CALL, blind_patch, kernel, library, reviewed

PAIR = "__cluster_dims__(2, 1, 1) pair"
IN_A_CLUSTER = {"k.cu": HELPER + kernel(name=PAIR)}


def test_solo_kernels_need_no_compiler(project):
    script = "import sys, atexit; from ptxfix._cli import main; atexit.register(lambda: print(*sys.modules)); main()"
    command = [sys.executable, "-c", script, "check", "--nvcc", "/absent"]
    output = subprocess.run(command, cwd=project(library()).root, capture_output=True, text=True).stdout
    assert "1 local" in output
    assert {name for name in output.split() if name.startswith("ptxfix._build.")} == {"ptxfix._build.options"}


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["check", "--compile", "none"], "nvcc's PTX can settle it"),
        (["apply", "--no-verify"], "nvcc's PTX can settle it"),
        (["check"], "no working nvcc"),
        (["apply", "--dry-run"], "no working nvcc"),
    ],
)
def test_with_no_compiler_a_cluster_kernel_is_unproven(project, command, words):
    result = project(IN_A_CLUSTER).run(*command, "--nvcc", "/absent")
    assert (result.exit_code, words in result.output) == (1, True), result.output


@pytest.mark.slow
def test_every_command_proves_a_cluster_kernel(project):
    made = project(IN_A_CLUSTER)
    assert [(site["verdict"], site["units"]) for site in made.check()["sites"]] == [("local", ["k.cu"])]
    assert made.run("explain", "k.cu:3").stdout.startswith("local")
    assert "shared::cta.global" in made.run("pr", "--dry-run", "--verify", "--require-unit", "--unit", "k.cu").stdout
    assert [edit["for_builds_only"] for edit in reviewed(made, blind_patch(made))["edits"]] == [True]
    made.write({"notes.cuh": "// not committed\n"})
    assert made.run("apply", "--commit").exit_code == 0
    assert "shared::cta.global" in made.git("show", "HEAD")


@pytest.mark.slow
def test_the_terminal_names_a_unit_that_git_does_not_track(project):
    made = project({"notes.txt": ""})
    made.write(IN_A_CLUSTER)
    assert "nvcc's PTX for k.cu shows" in made.run("check").stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("makefile", "usual", "verdict"),
    [
        ("", "0", "local"),
        ("", "1", "unproven"),
        ("all:\n\tnvcc -DMAPS=1 k.cu\n", "0", "unproven"),
        ("all:\n\tnvcc -DMAPS=$(shell cat choice) k.cu\n", "1", "unproven"),
    ],
    ids=["local-both-ways", "remote-by-default", "remote-by-the-makefile", "remote-where-the-makefile-computes"],
)
def test_a_given_macro_does_not_speak_for_the_builds_without_it(project, makefile, usual, verdict):
    body = f"#if MAPS\n{REMOTE_CALL}\n#else\nload(buf, src, &bar);\n#endif"
    code = f"#ifndef MAPS\n#define MAPS {usual}\n#endif\n{HELPER}{kernel(body, name=PAIR)}"
    (site,) = project({"k.cu": code, "Makefile": makefile}).check("-D", "MAPS=0")["sites"]
    assert site["verdict"] == verdict
    assert ("without the macros that were given" in site["reason"]) == (verdict == "unproven")


@pytest.mark.parametrize(
    ("above", "body", "words"),
    [
        ("#ifndef SLOT\n#define SLOT 0\n#endif\n#define AT (SLOT * 16)\n", "load(buf + AT, src, &bar);", "`SLOT`"),
        ("", "load(buf + SLOT, src, &bar);", "`SLOT`"),
        ("", "load(buf, src, &bar);\n#ifdef TWICE // why\nload(buf, src, &bar);\n#endif\n", "`#ifdef TWICE`"),
    ],
)
def test_the_macro_that_stops_a_proof_is_named(project, above, body, words):
    (site,) = project({"k.cu": above + HELPER + kernel(body, name=PAIR)}).check()["sites"]
    assert (words in site["reason"], "-D" in site["advice"]) == (True, True), site


@pytest.mark.parametrize("command", [["check"], ["apply", "--no-verify"]])
@pytest.mark.slow
def test_a_setting_that_edits_unproved_sites_is_named_first(project, command):
    made = project({"k.cu": HELPER + kernel("load(*(void**)src, src, &bar);"), "ptxfix.toml": 'unproven = "assume"\n'})
    assert "unproven = " not in made.run(*command, "--unproven", "skip").output
    result = made.run(*command)
    assert result.output.startswith('note: the setting `unproven = "assume"`')
    assert "can fix" not in result.output


def surveyed(made, *flags):
    result = made.run("check", "--compile", "all", "--format", "json", *flags)
    return result.exit_code, json.loads(result.stdout)


@pytest.mark.slow
def test_a_call_with_no_site_in_the_source_is_found_and_a_broken_unit_is_named(project):
    outside = project({"dep.cuh": HELPER}, git=False, name="dependency")
    files = {"k.cu": "#include <dep.cuh>\n" + kernel(), "broken.cu": "not code\n"}
    made = project({**files, "ptxfix.toml": f'nvcc-flags = ["-I{outside.root}"]\n'})
    status, report = surveyed(made)
    assert (status, [(site["path"], site["line"]) for site in report["sites"]]) == (1, [("k.cu", 5)])
    assert [(call["kernel"], call["library"]) for call in report["compiled"]["calls"]] == [
        ("k", f"{outside.root}/dep.cuh:3")
    ]
    assert [each["path"] for each in report["skipped"]] == ["broken.cu"]
    text = made.run("check", "--compile", "all").stdout
    assert "k in k.cu: k.cu:5, through " in text and "Compiled 1 of 2 units in full" in text
    assert str(outside.root) not in made.run("check", "--compile", "all", "--format", "sarif").stdout

    outside.write({"dep.cuh": HELPER.replace("::cluster", "::cta")})
    assert surveyed(made)[0] == 0
    made.write({"k.cu": "#include <dep.cuh>\n" + kernel(REMOTE_CALL, PAIR)})
    status, report = surveyed(made)
    assert (status, [site["rule"] for site in report["sites"]]) == (1, ["peer-in-cta-copy"])


@pytest.mark.parametrize(
    ("script", "text", "flags", "verdict"),
    [
        ("README.md", "nvcc -Ithird_party k.cu\n", [], "local"),
        ("README.md", "nvcc -DCUTLASS_FAR=1 -Ithird_party k.cu\n", [], "unproven"),
        ("README.md", "nvcc -DCUTLASS_FAR=0 -Ithird_party k.cu\n", ["-DCUTLASS_FAR=0"], "local"),
        ("third_party/cutlass/README.md", "nvcc -DCUTLASS_FAR=1 example.cu\n", [], "local"),
        ("Makefile", "NVCCFLAGS = -DCUTLASS_FAR=0\nall:\n\tnvcc $(NVCCFLAGS) k.cu\n", [], "local"),
    ],
)
@pytest.mark.slow
def test_a_librarys_switch_that_a_script_sets_must_be_built(project, script, text, flags, verdict):
    header = """// Copyright NVIDIA
#if CUTLASS_FAR
constexpr int kHop = 1 << 24;
#else
constexpr int kHop = 0;
#endif
"""
    unit = "#include <cutlass/cutlass.h>\n" + HELPER + kernel("load(buf + kHop, src, &bar);", PAIR)
    made = project({"k.cu": unit, "third_party/cutlass/cutlass.h": header, script: text})
    assert made.verdicts(*flags) == [verdict]


@pytest.mark.slow
def test_a_command_that_is_not_run_is_named(project):
    assert "--verify-command was not run" in project(library()).run("apply", "--verify-command", "false").output


@pytest.mark.slow
def test_a_time_limit_may_be_of_any_length(project):
    made = project(library() | {"ptxfix.toml": "build-timeout = 9999999"})
    assert made.run("apply").exit_code == 0


def test_a_site_that_no_build_can_settle_names_the_file_at_fault(project):
    script = 'run(["nvcc", "k.cu"])'
    (site,) = project(IN_A_CLUSTER | {"bench.py": script}).check("--nvcc", "/absent")["sites"]
    assert site["advice"] == "nvcc cannot settle it, since bench.py may build it in other ways"


@pytest.mark.parametrize(("file", "words"), [("out.txt", "PTX can settle it"), ("$TARGET", "at run.sh:2 may change")])
def test_a_script_that_only_keeps_a_log_changes_no_unit(project, file, words):
    made = project(IN_A_CLUSTER | {"run.sh": f"nvcc k.cu -o k\n./k | tee {file}\n"})
    assert words in " ".join(made.run("check", "--compile", "none").stdout.split())
