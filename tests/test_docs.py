"""The README and the manual say what ptxfix does."""

import re
import shlex

import click
import pytest
from markdown_it import MarkdownIt

from ptxfix._cli import main
from tests.conftest import Project
from tests.corpus import TOP

README = (TOP / "README.md").read_text()
PAGES = [TOP / "README.md", *sorted((TOP / "docs").glob("*.md"))]


def blocks(language):
    return [token.content for token in MarkdownIt().parse(README) if token.info == language]


def links(page):
    inline = (child for token in MarkdownIt().parse(page.read_text()) for child in token.children or ())
    return [token.attrs["href"] for token in inline if token.type == "link_open"]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for link in links(page):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert "://" in link or (target.exists() and (not anchor or anchor in anchors(target))), link


def test_the_readme_lists_every_page():
    assert {page.relative_to(TOP).as_posix() for page in PAGES[1:]} <= set(links(PAGES[0]))


def test_every_flag_is_documented():
    manual = "".join(page.read_text() for page in PAGES)
    context = click.Context(main)
    parameters = (each for name in main.list_commands(context) for each in main.get_command(context, name).params)
    flags = {flag for each in parameters for flag in (*each.opts, *each.secondary_opts) if flag.startswith("-")}
    assert flags - set(re.findall(r"(?<![\w-])-[\w-]+", manual)) == set()


@pytest.mark.slow
def test_the_first_command_passes_and_prints_the_readmes_diff(few_headers):
    """In this repository, since the proof reads all of it: no test's data may become a caller of the samples."""
    samples = Project(TOP / "samples")
    before = samples.snapshot()
    result = Project(TOP).run(*shlex.split(blocks("sh")[0].rpartition("bin/ptxfix ")[2]))
    assert result.exit_code == 0, result.output
    assert blocks("diff")[0] in result.stdout
    assert result.stderr.count("verified in a real unit") == 3
    assert samples.snapshot() == before


@pytest.mark.slow
def test_check_prints_the_readmes_verdict(few_headers):
    printed = Project(TOP).run("check", "samples").stdout
    for excerpt in blocks("text")[0].split("...\n"):
        assert excerpt in printed


def test_ci_runs_the_readmes_test_command():
    assert blocks("sh")[1] in (TOP / ".ci/run").read_text()
