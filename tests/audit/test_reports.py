"""What the command prints, its baseline and its estimate."""

import json
import os
import re
import shutil

import pytest

from ptxfix._audit.cards import CARDS, Card, card_named
from tests.audit.kernels import BEFORE, COPY, MULTICAST, UNICAST, code

FAMILY = (
    COPY
    + """
namespace ns { template <int N> __global__ void load(unsigned to, void* from) { COPY(to + N, from); } }
void* used[] = {(void*)ns::load<0>, (void*)ns::load<16>, (void*)ns::load<32>};
"""
)


def test_json(cubin, audit):
    report = audit(cubin).report
    assert (list(report), report["version"]) == (["version", "kernels", "skipped"], 1)
    first = {"file": str(cubin), "arch": "sm_120", "name": "direct", "syscalls": [UNICAST], "origin": str(cubin)}
    assert report["kernels"][0] == first


def test_text_tells_unicast_from_multicast_and_ends_with_what_to_do(cubin, fixed_cubin, cli):
    text = cli(cubin).stdout
    assert f"{cubin}: 5 of 7 (sm_120)" in " ".join(text.split())
    assert f"{UNICAST}: 3 kernels; unicast, which has a cta form" in text
    assert f"{MULTICAST}: 1 kernel; multicast, which has no cta form" in text
    assert text.split("\n\n")[-1].startswith("What to do next") and "ptxfix apply" in text
    assert "ptxfix apply" not in cli(fixed_cubin).stdout


@pytest.mark.slow
def test_cubs_kernels_are_not_sent_to_a_source_patch(build, cli):
    text = cli(
        build("k.cubin", *code("sm_120"), source=FAMILY.replace("ns::", "cub::").replace("e ns", "e cub"))
    ).stdout
    assert "ptxfix run" in text and "kernels of CUB" in text
    assert not re.search("can fix|ptxfix (apply|check)", text)


@pytest.mark.slow
def test_templates_are_grouped_by_family(build, cli):
    file = build("k.cubin", *code("sm_120"), source=FAMILY)
    assert all("- 3 of `ns::load`\n" in cli(file, "--format", form).stdout for form in ("text", "markdown"))


def test_markdown_explains_itself_and_hides_the_home_folder(cubin, cli, monkeypatch):
    monkeypatch.setenv("HOME", str(cubin.parent))
    report = cli(cubin, "--format", "markdown").stdout
    assert "- `~/k.cubin`: 5 of 7 (sm_120)" in report and str(cubin.parent) not in report
    assert "stack limit" in report and "Nothing was run on a GPU" in report


@pytest.mark.parametrize("form", ["text", "markdown"])
def test_a_long_list_is_cut(cubin, cli, tmp_path, form):
    for number in range(25):
        shutil.copy(cubin, tmp_path / f"{number}.cubin")
    output = cli(tmp_path, "--format", form).stdout
    assert output.count(".cubin") == 20 and "nd 5 more" in output and "125 of 175 kernels" in output


@pytest.mark.parametrize(("sms", "mebibytes"), [(20, 400), (60, 1196), (170, 3.3 * 1024)])
def test_the_estimate_matches_the_reported_figures(sms, mebibytes):
    low, high = Card("", sms).lost_bytes
    assert low / 2**20 <= mebibytes <= high / 2**20 + 2


def test_the_estimate_is_for_the_named_card(cubin, cli):
    assert "- RTX 5090 (170 SMs): 3,331 to 3,391 MiB" in cli(cubin, "--gpu", "NVIDIA GeForce RTX 5090").stdout
    text = " ".join(cli(cubin, "--sms", "60").stdout.split())
    assert "60 SMs: 1,176 to 1,197 MiB" in text and "5090" not in text
    assert "an estimate" in text and "once in each process, and only if one of these kernels is launched" in text


def test_card_names():
    assert [card_named(card.name) for card in CARDS] == list(CARDS)
    names = [
        "rtx-5070ti",
        "NVIDIA GeForce RTX 5080 Laptop GPU",
        "NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition",
        "NVIDIA GeForce RTX 5090 D",
        "NVIDIA GeForce RTX 5090 D v2",
        "NVIDIA RTX 6000D",
        "NVIDIA RTX PRO 5000 72GB Blackwell",
        "NVIDIA RTX PRO 5000 Blackwell Generation Laptop GPU",
        "NVIDIA RTX PRO 500 Blackwell Generation Laptop GPU",
    ]
    assert [card_named(name).sms for name in names] == [70, 60, 188, 170, 170, 156, 110, 82, 14]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Give a PATH"),
        (["missing.so"], "does not exist"),
        ([__file__, "--gpu", "H100"], "Give --sms N"),
        ([__file__, "--sms", "0"], "not in the range"),
        ([__file__, "--gpu", "5090", "--sms", "1"], "not both"),
    ],
)
def test_wrong_usage(cli, arguments, message):
    result = cli(*arguments)
    assert result.exit_code == 2 and message in result.stderr


def test_a_baseline(cubin, fixed_cubin, audit, cli):
    fixed = sorted(BEFORE.keys() - {"multicast"})
    forward, back = audit(fixed_cubin, "--baseline", cubin), audit(cubin, "--baseline", fixed_cubin)
    assert forward.report["baseline"] == {"fixed": fixed, "kept": ["multicast"], "added": [], "gone": []}
    assert back.report["baseline"] == {"fixed": [], "kept": ["multicast"], "added": fixed, "gone": []}
    assert "4 fixed" in cli(fixed_cubin, "--baseline", cubin).stdout
    assert "4 fixed" in cli(fixed_cubin, "--baseline", cubin, "--format", "markdown").stdout


@pytest.mark.slow
def test_a_build_that_dropped_sm_120_fixed_nothing(build, cubin, audit):
    comparison = audit(build("k.cubin", *code("sm_90")), "--baseline", cubin).report["baseline"]
    assert (comparison["fixed"], comparison["gone"]) == ([], sorted(BEFORE))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_saved_report_as_the_baseline(cubin, fixed_cubin, audit, tmp_path, encoding):
    (tmp_path / "old.json").write_text(json.dumps(audit(cubin).report), encoding)
    assert audit(fixed_cubin, "--baseline", tmp_path / "old.json") == audit(fixed_cubin, "--baseline", cubin)


@pytest.mark.parametrize("content", ["", "[]", '{"version": 2}', '{"version": 1, "sites": []}', "[" * 99_999], ids=len)
def test_a_file_that_is_no_report(cubin, cli, tmp_path, content):
    (tmp_path / "old.json").write_text(content)
    result = cli(cubin, "--baseline", tmp_path / "old.json")
    assert result.exit_code == 2 and "is not a report" in result.stderr


@pytest.mark.slow
def test_an_unreadable_baseline_is_named(build, audit, tmp_path):
    (tmp_path / "old.so").touch()
    found = audit(build("k.cubin", *code("sm_90")), "--baseline", tmp_path / "old.so")
    assert (found.exit_code, found.skipped) == (2, {f"{tmp_path}/old.so": "in the baseline: the file is empty"})


@pytest.mark.parametrize("form", ["text", "json", "markdown"])
def test_control_characters_never_reach_the_terminal(cubin, cli, tmp_path, monkeypatch, form):
    monkeypatch.setattr("ptxfix._cli.audit._LOG_SECONDS", 0)
    data = (
        cubin.read_bytes().replace(b"nested", b"\x1b[2J\r\x07").replace(b"_multicast", b"\xc2\x9b\xe2\x80\xae\xff\n`|x")
    )
    folder = tmp_path / os.fsdecode(b"\x1b]0;title\x07\xff")
    folder.mkdir()
    (folder / "\x1b[2J.cubin").write_bytes(data)
    (folder / "\n\x08.so").touch()
    result = cli(folder, "--baseline", folder, "--format", form, color=True)
    assert result.exit_code == 1 and "Reading file" in result.stderr
    ours = r"\n|\x1b\[\d+m"
    assert re.sub(ours, "", result.stdout + result.stderr).isprintable()
    assert "[2J" in result.stdout


def test_a_short_run_shows_no_progress(cubin, cli):
    assert cli(cubin).stderr == ""
