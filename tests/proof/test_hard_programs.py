"""Corners of C++ in which a peer's address hides, or in which a local one looks like a peer's."""

import re
import tomllib
from pathlib import Path

import pytest

from tests.corpus import planned

_DATA = Path(__file__).with_name("hard")
PARTS = tomllib.loads((_DATA / "parts.toml").read_text())
PROGRAMS = tomllib.loads((_DATA / "programs.toml").read_text())
ALLOWED = {"never-local": {"remote", "unproven"}, "never-remote": {"local", "unproven"}, "local": {"local"}}


def with_parts(text):
    return re.sub(r"@([A-Z\d]+)\s", lambda found: PARTS[found[1]], text).encode()


def files_of(program):
    files = {"k.cu": program["code"], **program.get("files", {})}
    if any("common.cuh" in text for text in files.values()):
        files["common.cuh"] = "#pragma once\n@INCLUDES @PEER @LOAD\n"
    return {path: with_parts(text) for path, text in files.items()}


@pytest.mark.parametrize("parse_everything", [False, True], ids=["filtered", "everything"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_hard_program_gets_a_true_verdict(name, parse_everything):
    program = PROGRAMS[name]
    plan = planned(files_of(program), parse_everything=parse_everything)
    assert plan.sites
    assert {site.verdict for site in plan.sites} <= ALLOWED[program["expect"]]


@pytest.mark.parametrize(
    "use",
    [
        "#define CALL cuda::ptx::cp_async_bulk\nCALL(",
        "#define ELECTED(f, ...) if (threadIdx.x == 0) f(__VA_ARGS__)\nELECTED(cuda::ptx::cp_async_bulk, ",
    ],
)
def test_a_libcudacxx_function_that_a_macro_calls_is_named(use):
    code = f"@KERNEL\n{use}cuda::ptx::space_cluster, cuda::ptx::space_global, smem, src, 16, &bar);\n}}"
    (skipped,) = planned({"k.cu": with_parts(code)}).skipped
    assert "`cp_async_bulk`" in skipped.reason


@pytest.mark.parametrize(("condition", "verdicts"), [("kNew", ["local"]), ("__cccl_ptx_isa >= 860", [])])
def test_a_choice_of_tags_is_a_site_unless_only_old_toolkits_get_the_cluster_form(condition, verdicts):
    tag = f"std::conditional_t<{condition}, cuda::ptx::space_shared_t, cuda::ptx::space_cluster_t>{{}}"
    call = f"cuda::ptx::cp_async_bulk({tag}, cuda::ptx::space_global, smem, src, 16, &bar);"
    plan = planned({"k.cu": with_parts(f"constexpr bool kNew = false;\n@KERNEL\n{call}\n}}")})
    assert [site.verdict for site in plan.sites] == verdicts
