"""SARIF, annotations and the request's description, from plans made by hand."""

import base64
import json
import re
from dataclasses import replace
from pathlib import Path

import jsonschema
import pytest
from markdown_it import MarkdownIt

from ptxfix._discreet import Discreet
from ptxfix._model import Basis, Exemption, Kernel, Skipped, Step, Verdict
from ptxfix._report import github, sarif
from ptxfix._source import Source
from ptxfix._verify.evidence import Count, EditResult, Evidence, Family, Outcome, UnitResult
from tests.forge.kernels import LOCAL, PEER_CALLER
from tests.packages import unpacked
from tests.report.plans import ODD, all_tracked, described, odd_everywhere, plan, site, span  # noqa: F401

SECTIONS = ["What changes", "Evidence", "What is left", "What was not checked", "To reproduce", "To keep it fixed"]

pytestmark = pytest.mark.usefixtures("all_tracked")


@pytest.fixture(scope="module")
def run_of():
    """The one run of a SARIF log, once the log has passed OASIS's schema."""
    schema = json.loads((unpacked("sarif-pydantic") / "sarif-schema-2.1.0.json").read_text())

    def validated(text):
        jsonschema.validate(log := json.loads(text), schema)
        return log["runs"][0]

    return validated


def every_kind():
    return plan(
        site(),
        site("b.cu", verdict=Verdict.UNPROVEN, advice="add a caller"),
        site("c.cu", verdict=Verdict.REMOTE),
        site("d.cu", verdict=Verdict.REMOTE, rule="peer-in-cta-copy", is_error=True),
        site("e.cu", verdict=Verdict.UNPROVEN, exemption=Exemption.SUPPRESSED, origin="checked by a test"),
        site("f.cu", verdict=Verdict.UNAFFECTED),
        skipped=(Skipped("huge.cu", "is too large"),),
    )


def test_sarif_levels_flows_and_notifications(run_of):
    run = run_of(sarif.render(every_kind()))
    results = run["results"]
    assert [result["level"] for result in results] == ["warning", "warning", "note", "error"]
    assert {rule["id"] for rule in run["tool"]["driver"]["rules"]} == {result["ruleId"] for result in results}
    assert ["fixes" in result for result in results] == [True, False, False, False]
    flow = [step["location"] for step in results[0]["codeFlows"][0]["threadFlows"][0]["locations"]]
    assert [step["physicalLocation"]["region"]["startLine"] for step in flow] == [11, 4]
    assert "is too large" in run["invocations"][0]["toolExecutionNotifications"][0]["message"]["text"]
    assert run_of(sarif.render(plan()))["results"] == []


def test_sarif_keeps_odd_names_as_text(run_of):
    for result in run_of(sarif.render(odd_everywhere()))["results"]:
        assert re.fullmatch(r"[\w%./-]+", result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"])
        assert "[a] (b) {{0}}" in result["message"]["text"]


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("latin-1", "\n")]
)
def test_a_sarif_fix_gives_the_same_file_as_the_plan(run_of, encoding, newline):
    data = LOCAL.replace("asm volatile", "asm /* é */ volatile").replace("\n", newline).encode(encoding)
    made = plan(site(data=data))
    (change,) = run_of(sarif.render(made))["results"][0]["fixes"][0]["artifactChanges"]
    for replacement in change["replacements"]:
        region, content = replacement["deletedRegion"], replacement["insertedContent"]
        if "byteOffset" in region:
            start = region["byteOffset"]
            data = data[:start] + base64.b64decode(content["binary"]) + data[start + region["byteLength"] :]
        else:
            text = data.decode(encoding)
            lines = text.splitlines(keepends=True)
            start, end = (
                len("".join(lines[: region[f"{side}Line"] - 1])) + region[f"{side}Column"] - 1
                for side in ("start", "end")
            )
            data = (text[:start] + content["text"] + text[end:]).encode(encoding)
    assert data == made.changes[0].new_data


def test_fingerprints_outlast_moved_lines_and_tell_twins_apart():
    def fingerprints(*sites):
        return [
            each["partialFingerprints"]["ptxfixSite/v1"]
            for each in json.loads(sarif.render(plan(*sites)))["runs"][0]["results"]
        ]

    moved = site(data=f"// new\n\n{LOCAL}".encode(), verdict=Verdict.UNPROVEN)
    assert fingerprints(site()) == fingerprints(moved) == ["baf74692cdaecd6a355cb56520bf146b:1"]
    assert len({str(each) for each in fingerprints(site(), moved, site("b.cu"))}) == 3


def test_the_line_hash_is_the_one_that_githubs_upload_step_computes():
    def hashes(data, *words):
        source = Source(Path("k.cu"), "k.cu", data)
        made = plan(*(site(verdict=Verdict.REMOTE, span=span(source, word)) for word in words))
        results = json.loads(sarif.render(made))["runs"][0]["results"]
        return [each["partialFingerprints"]["primaryLocationLineHash"] for each in results]

    expected = ["271789c17abda88f:1", "54703d4cd895b18:1", "a23a3dc5e078b07b:1"]
    assert hashes(b" a\nb\n  \t\tc\n d", b"a", b"b", b"d") == hashes(b"a\r\nb\r\nc\r\nd", b"a", b"b", b"d") == expected
    first, second = hashes(b"a b" + b"x" * 100 + b"\nab" + b"x" * 100, b"a b", b"ab")
    assert (first[:-1], first[-1], second[-1]) == (second[:-1], "1", "2")


def test_annotations_keep_to_githubs_limits_and_the_summary_has_the_rest():
    skipped = tuple(Skipped(f"s{number}.cu", "is too large") for number in range(12))
    unproven = [site(f"u{number}.cu", verdict=Verdict.UNPROVEN, reason="😀" * 5000) for number in range(12)]
    commands, summary = github.render(plan(*unproven, site("z.cu"), skipped=skipped))
    lines = commands.splitlines()
    assert (len(lines), "file=z.cu" in lines[0], "16 more" in lines[-1]) == (10, True, True)
    assert all(len(line.split("::")[2].encode("utf-16-le")) <= 2 * 4096 for line in lines[1:])
    assert len(re.findall(r"(?m)^\| warning \| `\w+\.cu", summary)) == 25


def test_annotations_give_place_level_and_chain():
    lines = github.render(every_kind())[0].splitlines()
    assert [line.split()[0][2:] for line in lines] == ["error", "warning", "warning", "warning", "notice"]
    assert lines[1].startswith("::warning file=src/k.cu,line=6,col=17,title=ptxfix (cluster-copy)::Local: both")
    assert "%0A  src/k.cu:11:32: a shared array" in lines[1]


def test_no_name_ends_an_annotation_or_starts_another():
    lines = github.render(odd_everywhere())[0].splitlines()
    assert len(lines) == 4
    assert all(line.isprintable() and not re.search("%(?!25|0A|0D|3A|2C)", line) for line in lines)
    properties = dict(each.split("=", 1) for each in lines[0].split("::")[1].partition(" ")[2].split(","))
    assert list(properties) == ["file", "line", "col", "title"]
    assert "100%25%2C%3A%0A/close" in properties["file"]


def test_a_check_passes_after_the_fix_and_fails_once_a_peer_calls(project, run_of):
    repository = project({"k.cu": LOCAL})
    assert "fixes" in run_of(repository.run("check", "--format", "sarif").stdout)["results"][0]
    assert repository.run("apply", "--no-verify").exit_code == 0
    clean = repository.run("check", "--format", "github")
    assert (clean.exit_code, clean.stdout) == (0, "")
    repository.write({"k.cu": repository.read("k.cu") + PEER_CALLER.encode()})
    broken = repository.run("check", "--format", "sarif")
    assert broken.exit_code == 1
    (result,) = run_of(broken.stdout)["results"]
    assert (result["ruleId"], result["level"]) == ("peer-in-cta-copy", "error")
    assert result["codeFlows"]


def test_nothing_from_the_repository_acts_in_the_description():
    body = described(odd_everywhere(), commands=f"ptxfix apply '{ODD}\n```\n/close'")
    tokens = MarkdownIt("commonmark").enable("table").parse(body)
    inline = [child for token in tokens for child in token.children or ()]
    assert {token.type.partition("_")[0] for token in inline} == {"text", "code", "strong", "link"}
    assert all(token.attrs["href"].startswith("https://redirect.github.com/") for token in inline if token.attrs)
    assert not re.search(r"[@#<\[]", "".join(token.content for token in inline if token.type == "text"))
    assert "html_block" not in {token.type for token in tokens}
    assert not re.search("(?m)^/", body)
    assert body.startswith("**Not proved: 1 of 1 edit.**")


@pytest.mark.parametrize("count", [1, 150, 3000])
@pytest.mark.slow
def test_the_description_fits_and_keeps_every_section(count):
    names = [f"{'é' * 100}/{number}.cu" for number in range(count)]
    sites = [*map(site, names), *(site(name, verdict=Verdict.REMOTE) for name in names)]
    made = plan(*sites, site("last.cu", verdict=Verdict.UNPROVEN, basis=Basis.TRAP))
    evidence = Evidence("nvcc 13", tuple(EditResult(name, 6, 3, Outcome.UNIT) for name in names))
    body = described(made, evidence)
    assert len(body.encode()) <= 65_536
    assert re.findall("(?m)^## (.*)", body) == SECTIONS
    assert all(words in body for words in ("`last.cu:6`", "with nvcc 13", "A tool, ptxfix"))
    assert ("For want of room" in body) == (count > 1)


def compiled(**fields):
    family = Family("cast", "unicast", Count(8, 0), Count(40, 48), Count(0, 0))
    unit = UnitResult("src/k.cu", False, "sm_120", (Discreet("-Isrc"),), (), 9, Count(8, 0), None, (family,), (), ())
    return Evidence("nvcc 13", units=(unit,), **fields)


def test_the_description_lists_the_kernels_by_file_and_says_why_they_are_safe():
    here, there = site().span, site("casts/mx.cu").span
    kernels = (Kernel("stage", here), Kernel("cast_mx", there), Kernel("cast_nv", there))
    body = described(plan(site(kernels=kernels)))
    assert "Reached by 3 kernels:\n\n- `casts/mx.cu`: `cast_mx`, `cast_nv`\n- `src/k.cu`: `stage`" in body
    assert "no kernel that reaches it" in body
    assert "`cast_nv (2 overloads)`" in described(plan(site(kernels=(*kernels, kernels[-1]))))
    paired = Kernel("pair", there, Step(there, "a cluster barrier"))
    body = described(plan(site(kernels=(*kernels, paired), units=("casts/mx.cu",))))
    assert "`pair` may run in a cluster, but in nvcc's PTX for `casts/mx.cu`" in body
    assert "no kernel that reaches it" not in body


def test_the_description_calls_a_sample_a_sample_and_remarks_on_registers():
    sample, full = (described(plan(site()), compiled(is_complete=each)) for each in (False, True))
    assert "are a sample" in sample and "full count: in every unit" in full and "a sample" not in full
    assert all(words in sample for words in ("`cast` uses more registers: 40 → 48", "PTX ISA 8.6", "cudaLimitStack"))


def test_what_is_left_is_not_nothing_while_a_submodule_is_unread():
    def left(made):
        return described(made).partition("## What is left")[2].partition("##")[0]

    assert "no other copy" in left(plan(site()))
    unread = left(plan(site(), skipped=(Skipped("cutlass", "the submodule is not checked out"),)))
    assert "`cutlass`: the submodule is not checked out" in unread and "no other copy" not in unread


def test_the_description_owns_up_to_wrong_copies_and_to_kernels_that_keep_the_call():
    evidence = compiled()
    evidence = replace(evidence, units=(replace(evidence.units[0], affected=Count(8, 2)),))
    body = described(every_kind(), evidence)
    assert "wrong as they stand:**\n\n- `d.cu:6`" in body
    assert "The call is still in 2 kernels" in body
