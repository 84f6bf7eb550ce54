"""Files as people save them get the same verdict and the same fix as clean ones, and keep every other byte."""

import os
import re

import pytest

from ptxfix._limits import FILE_BYTES
from tests import kernels

CLEAN = kernels.whole()


def commented(comment, encoding):
    return lambda text: text.replace("Loads one tile.", comment).encode(encoding)


FORMS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "lone-cr": lambda text: text.replace("\n", "\r").encode(),
    "no-final-newline": lambda text: text.rstrip("\n").encode(),
    "tabs": lambda text: re.sub(r"(?m)^(?:  )+", lambda indent: "\t" * (len(indent[0]) // 2), text).encode(),
    "form-feed": lambda text: text.replace("// Loads", "\f// Loads").encode(),
    "latin-1": commented("Charge une tuile à l'écran.", "latin-1"),
    "gbk": commented("加载一个分块 乗。", "gbk"),
    "shift-jis": commented("タイルを表示する。", "shift_jis"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be-without-bom": lambda text: text.encode("utf-16-be"),
}
NAMES = ["K.CU", "my kernel.cu", "données/noyau é.cu", "-k.cu", 'a"b\\c.cu', "[k]*.cu", os.fsdecode(b"caf\xe9.cu")]


@pytest.fixture
def fixed(project):
    made = project({"k.cu": CLEAN}, git=False, name="clean")
    made.run("apply", "--no-verify")
    assert made.read("k.cu") != CLEAN.encode()
    return made.read("k.cu").decode()


def patched_and_edited(made, name):
    """The file after `git am` of the patch, after --commit, and after an edit in place."""
    patch = made.root.parent / "fix.patch"
    results = []
    for arguments in (["--patch", patch], ["--commit"], []):
        assert made.run("apply", "--no-verify", *arguments).exit_code == 0
        if patch in arguments:
            assert made.git("status", "--porcelain") == ""
            made.git("am", "--keep-cr", patch)
        results.append(made.read(name))
        if arguments:
            assert made.git("status", "--porcelain") == ""
            made.git("reset", "--hard", "HEAD~")
    return results


@pytest.mark.parametrize("form", FORMS)
def test_forms(project, fixed, form):
    made = project({"k.cu": FORMS[form](CLEAN)})
    assert [(site["verdict"], site["line"]) for site in made.check()["sites"]] == [("local", kernels.SITE_LINE - 1)]
    assert patched_and_edited(made, "k.cu") == [FORMS[form](fixed)] * 3
    assert "local" not in made.verdicts()


def test_mixed_line_ends_stay_as_they_are(project, fixed):
    lines = [line + (b"\r\n" if number % 3 else b"\n") for number, line in enumerate(CLEAN.encode().splitlines())]
    made = project({"k.cu": b"".join(lines)})
    (result,) = set(patched_and_edited(made, "k.cu"))
    assert result.replace(b"\r\n", b"\n") == fixed.encode()
    rest = iter(result.splitlines(keepends=True))
    assert all(line in rest for line in lines)


@pytest.mark.parametrize("name", NAMES, ids=ascii)
def test_names(project, fixed, name):
    made = project({name: CLEAN})
    assert [site["path"] for site in made.check("--", name)["sites"]] == [name]
    assert made.run("check").exit_code == 1
    assert patched_and_edited(made, name) == [fixed.encode()] * 3


def test_the_file_mode_stays(project):
    made = project({"k.cu": CLEAN})
    (made.root / "k.cu").chmod(0o750)
    made.commit()
    patched_and_edited(made, "k.cu")
    assert made.git("diff", "--summary") == ""
    (made.root / "k.cu").write_text(CLEAN)
    (made.root / "k.cu").chmod(0o750)
    made.run("apply", "--no-verify")
    assert (made.root / "k.cu").stat().st_mode & 0o777 == 0o750


@pytest.mark.parametrize(
    ("attributes", "config", "form"),
    [
        ("", "true", "crlf"),
        ("*.cu text eol=crlf\n", "false", "crlf"),
        ("*.cu text eol=crlf working-tree-encoding=UTF-16LE-BOM\n", "false", "utf-16"),
    ],
)
def test_files_that_git_converts(project, fixed, attributes, config, form):
    made = project({".gitattributes": attributes})
    made.git("config", "core.autocrlf", config)
    made.write({"k.cu": FORMS[form](CLEAN)})
    made.commit()
    assert patched_and_edited(made, "k.cu") == [FORMS[form](fixed)] * 3
    assert b"\r" not in (made.root.parent / "fix.patch").read_bytes()


def test_crlf_that_was_committed_before_autocrlf_was_set(project, fixed):
    made = project({"k.cu": FORMS["crlf"](CLEAN)})
    made.git("config", "core.autocrlf", "true")
    made.run("apply", "--no-verify", "--commit")
    assert made.git("diff", "--numstat", "HEAD~", "HEAD").split()[1] == "0"
    assert made.read("k.cu") == FORMS["crlf"](fixed)


@pytest.mark.parametrize("arguments", [["check", "--verbose"], ["apply", "--dry-run"], ["explain", "k\x1b[2J.cu:7"]])
def test_control_characters_never_reach_the_terminal(project, arguments):
    text = CLEAN.replace("  asm", "  /* \x1b]0;title\x07 */ asm")
    result = project({"k\x1b[2J.cu": text}).run(*arguments)
    assert "\\x1b]0;title\\x07" in result.output
    assert not {"\x1b", "\x07"} & set(result.output)


@pytest.mark.parametrize(("content", "verdict"), [(b"int other;", "local"), (b"load_tile(a, b, c);", "unproven")])
@pytest.mark.slow
def test_an_oversized_header_is_named_and_blocks_only_what_it_may_call(project, content, verdict):
    made = project({"k.cu": CLEAN}, git=False)
    with (made.root / "huge.h").open("wb") as file:
        file.seek(FILE_BYTES)
        file.write(content)
    report = made.check()
    assert [site["verdict"] for site in report["sites"]] == [verdict]
    assert [each["path"] for each in report["skipped"]] == ["huge.h"]
