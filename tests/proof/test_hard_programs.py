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


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_hard_program_gets_a_true_verdict(name):
    program = PROGRAMS[name]
    code = re.sub(r"@([A-Z\d]+)\s", lambda found: PARTS[found[1]], program["code"])
    files = {"k.cu": code, **program.get("files", {})}
    plan = planned({path: text.encode() for path, text in files.items()})
    assert plan.sites
    assert {site.verdict for site in plan.sites} <= ALLOWED[program["expect"]]
