"""The life of a request. Each test runs against a real Gitea, and against stand-ins for GitHub and GitLab."""

import re

import pytest

from ptxfix._forge.bot import BRANCH, Bot
from tests.forge.kernels import ANOTHER, LOCAL
from tests.report.plans import ODD, all_tracked, described, odd_everywhere  # noqa: F401

pytestmark = pytest.mark.slow


def test_opens_a_request_then_keeps_it_up_to_date(world):
    base = world.fetch("main")
    result = world.pr()
    (pull,) = world.forge.pulls()
    assert (pull.state, pull.base, pull.branch, pull.draft) == ("open", "main", BRANCH, False)
    assert ".shared::cta" in pull.title
    assert "`src/k.cu:6`" in pull.body
    assert result.stdout.startswith(world.forge.url)
    assert result.stdout.endswith("/1\n")
    first = world.fetch()
    assert world.maintainer.git("rev-parse", "HEAD^") == base
    assert b"shared::cta" in world.maintainer.read("src/k.cu")

    assert "up to date" in world.pr().stderr
    assert world.fetch() == first

    world.push({"src/more.cu": ANOTHER})
    base = world.fetch("main")
    assert "Updated" in world.pr().stderr
    (pull,) = world.forge.pulls()
    assert "`src/more.cu:6`" in pull.body
    world.fetch()
    assert world.maintainer.git("rev-parse", "HEAD^") == base
    assert world.maintainer.git("diff", "--name-only", "HEAD^").split() == ["src/k.cu", "src/more.cu"]


def test_respects_a_closed_request_even_when_its_branch_is_gone(world):
    world.pr()
    commit = world.fetch()
    world.forge.close(1)
    world.push({"src/more.cu": ANOTHER})
    assert "was closed" in world.pr().stderr
    assert world.fetch() == commit
    world.maintainer.git("push", "origin", "--delete", BRANCH)
    assert "was closed" in world.pr().stderr
    assert not world.has_branch()
    assert [pull.state for pull in world.forge.pulls()] == ["closed"]


def test_opens_a_new_request_after_a_merge(world):
    world.pr()
    world.forge.merge(1)
    result = world.pr()
    assert "no fix to propose" in result.stderr
    assert result.stdout == ""
    world.push({"src/more.cu": ANOTHER})
    world.pr()
    assert [pull.state for pull in world.forge.pulls()] == ["merged", "open"]


def test_works_from_a_fork(world):
    world.log_in("outsider")
    assert "--fork" in world.pr(status=2).stderr
    world.pr("--fork")
    (pull,) = world.forge.pulls()
    assert pull.head.startswith("outsider/")
    assert not world.has_branch()

    world.push({"src/more.cu": ANOTHER})  # the fork is behind now
    assert "Updated" in world.pr("--fork").stderr
    world.fetch(project=pull.head)
    assert b"shared::cta" in world.maintainer.read("src/more.cu")

    world.forge.close(1)
    assert "was closed" in world.pr("--fork").stderr
    world.log_in("owner")  # whose own request nobody has declined
    world.pr()
    assert [(pull.state, pull.author) for pull in world.forge.pulls()] == [("closed", "outsider"), ("open", "owner")]


def test_draft_base_and_signoff(world):
    world.push({"src/release.cu": ANOTHER}, "release/1", start="main")
    world.pr("--draft", "--signoff", "--base", "release/1")
    world.fetch()
    trailers = world.maintainer.git("log", "-1", "--format=%(trailers)").splitlines()
    assert trailers[0] == "Signed-off-by: Test <test@example.com>"
    assert trailers[1].startswith("Ptxfix-Seal: ")

    world.push({"src/k.cu": f"// moved\n{LOCAL}"}, "release/1")
    world.pr()  # it follows the open request
    (pull,) = world.forge.pulls()
    assert (pull.draft, pull.base) == (True, "release/1")
    assert "`src/k.cu:7`" in pull.body
    assert "is taken by" in world.pr("--base", "main", status=2).stderr


def test_finds_its_request_on_a_later_page(world):
    world.pr()
    forge, topics = world.forge, ["topic-1", "topic-2"]  # a page holds two
    if forge.kind == "gitea":
        world.fetch()
        world.maintainer.git("push", "origin", *(f"HEAD:refs/heads/{topic}" for topic in topics))
        for topic in topics:
            forge.add_pull(branch=topic, base="main", title="Other", body="", head=forge.name)
    else:  # these filter by branch, so it takes requests from the same one
        forge.page_limit = 2
        for topic in topics:
            forge.add_pull(branch=BRANCH, base=topic, title="Old", body="", head=forge.name, state="closed")
    assert "up to date" in world.pr().stderr


def test_a_bad_token_is_named_and_not_shown(world, monkeypatch):
    monkeypatch.setenv(world.forge.variable, "not-the-token")
    result = world.pr(status=2)
    assert f"{world.forge.variable} is wrong" in result.stderr
    assert "not-the-token" not in result.output
    assert not world.has_branch()


def test_takes_over_a_request_that_appears_just_before_its_own(world, monkeypatch):
    create = Bot._create

    def second(bot, new):
        world.forge.add_pull(branch=BRANCH, base="main", title="First", body="", head=world.forge.name)
        return create(bot, new)

    monkeypatch.setattr(Bot, "_create", second)
    world.pr()
    (pull,) = world.forge.pulls()
    assert "`src/k.cu:6`" in pull.body


def test_gitea_itself_makes_no_link_of_it(gitea, all_tracked):  # noqa: F811
    def rendered(text):
        return gitea.call("POST", "markup", {"Text": text, "Mode": "comment", "Context": f"/{gitea.name}"}).text

    assert "<a " in rendered(ODD)
    assert not re.search(
        "<(a|img) ", rendered(described(odd_everywhere(), commands=ODD).partition("## What changes")[2])
    )
