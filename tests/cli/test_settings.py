import re
from pathlib import Path

import pytest

from ptxfix import _settings
from ptxfix._cli.options import PlanFlags
from ptxfix._errors import PtxfixError
from ptxfix._model import Guard, Unproven
from ptxfix._workspace.globs import matcher


def resolved(made, path=".", **flags):
    return PlanFlags(**flags).resolve([made.root / path])[0]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("ptxfix.toml", 'guard = "toolkit"'),
        ("ptxfix.toml", '[tool.ptxfix]\nguard = "toolkit"\n'),
        ("ptxfix.toml", '# réglages\r\nguard = "toolkit"\r\n'.encode("utf-8-sig")),
        ("ptxfix.toml", '# réglages\r\nguard = "toolkit"\r\n'.encode("utf-16")),
        ("ptxfix.toml", '# réglages\rguard = "toolkit"\r'.encode("latin-1")),
        ("pyproject.toml", '[project]\nname = "x"\n[tool.ptxfix]\nguard = "toolkit"\n'),
        ("pyproject.toml", '[tool]\nptxfix = { guard = "toolkit" }\n'),
    ],
)
def test_where_and_how_settings_are_saved(project, name, content):
    assert resolved(project({name: content}, git=False)).guard is Guard.TOOLKIT


def test_flags_win(project):
    settings = 'guard = "none"\nunproven = "trap"\ndefines = ["A=1", "B"]\ninclude-dirs = "a\\\\b"'
    made = project({"ptxfix.toml": settings, "a/b/x.h": ""}, git=False)
    options = resolved(made, guard=Guard.ARCH, defines=("A=2",), include_dirs=(made.root / "a",))
    assert (options.guard, options.unproven, options.defines) == (Guard.ARCH, Unproven.TRAP, ("A=2", "B"))
    assert options.include_dirs == (made.root / "a", made.root / "a/b")


def test_the_nearest_file_counts_and_its_patterns_start_there(project):
    inner = 'exclude = ["old", "./src/*.cu", "!src/keep.cu"]'
    made = project({"ptxfix.toml": 'guard = "none"', "p[1]/ptxfix.toml": inner, "p[1]/src/a.cu": "", "q/a.cu": ""})
    assert resolved(made, "q/a.cu").guard is Guard.NONE
    options = resolved(made, "p[1]/src")
    candidates = ["p[1]/x/old/a.h", "p[1]/src/a.cu", "p[1]/src/keep.cu", "old/a.h", "src/a.cu"]
    assert list(filter(matcher(options.exclude), candidates)) == candidates[:2]
    assert options.guard is Guard.ARCH


def test_a_broken_pyproject_that_is_not_about_us_is_no_error(project):
    made = project({"pyproject.toml": 'dependencies = ["ptxfix"]\n[broken'}, git=False)
    assert resolved(made).guard is Guard.ARCH


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('gaurd = "arch"', "unknown key `tool.ptxfix.gaurd`; did you mean `guard`?"),
        ("include_dirs = []", "did you mean `include-dirs`?"),
        ('nvcc = "/bin/sh"', "unknown key `tool.ptxfix.nvcc`"),
        ('guard = "always"', "the choices are arch, none, toolkit"),
        ("exclude = [1]", "must be a list of strings"),
        ('include-dirs = ["nowhere"]', "does not exist"),
        ('defines = ["A=$(id)"]', "plain value"),
        ("std = 17", "must be a string"),
        ('arch = "sm_90"', "did you mean `sm_120`"),
        ("build-timeout = true", "whole number"),
        ("guard = arch", "not valid TOML"),
    ],
)
def test_a_bad_setting_names_its_line(project, line, message):
    made = project({"pyproject.toml": f"[tool.other]\nguard = 1\n\n[tool.ptxfix]\n{line}\n"}, git=False)
    with pytest.raises(PtxfixError, match=rf"pyproject\.toml:5: .*{re.escape(message)}"):
        resolved(made)


def test_the_docs_list_every_setting():
    page = (Path(__file__).parents[2] / "docs" / "commands.md").read_text()
    section = page.partition("\n## Settings\n")[2].partition("\n## ")[0]
    assert sorted(re.findall(r"`([\w-]+)`", " ".join(re.findall(r"(?m)^\|(.*?)\|", section)))) == sorted(_settings.KEYS)
