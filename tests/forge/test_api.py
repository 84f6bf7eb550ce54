"""Rate limits, server errors and redirects, which only a stand-in gives on demand."""

import time

import pytest

from ptxfix._forge import api
from ptxfix._forge.bot import BRANCH
from tests.forge.standins import Answer

pytestmark = pytest.mark.slow
on_both = pytest.mark.parametrize("forge", ["github", "gitlab"], indirect=True)
on_one = pytest.mark.parametrize("forge", ["github"], indirect=True)  # where both run the same code

CREATE = "POST .*/(pulls|merge_requests)$"
LIST = "GET .*/(pulls|merge_requests)$"


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (Answer(429, b"Retry later", [("Retry-After", 7)]), [7, 7]),
        (Answer(403, {"message": "You have exceeded a secondary rate limit."}), [60, 120]),
        (Answer(502, b"<html>Bad Gateway</html>"), [1, 2]),
        (None, [1, 2]),
    ],
)
@on_one
def test_waits_as_long_as_it_is_told(world, waits, answer, expected):
    world.forge.fail(CREATE, answer, times=2)
    world.pr()
    assert waits == expected
    assert len(world.forge.pulls()) == 1


@on_both
def test_waits_for_a_spent_limit_to_reset_but_not_for_an_hour(world, waits, monkeypatch):
    now = int(time.time())
    monkeypatch.setattr(api.time, "time", lambda: now)
    status, prefix = {"github": (403, "X-RateLimit"), "gitlab": (429, "RateLimit")}[world.forge.kind]
    for seconds in (40, 3600):
        world.forge.fail(LIST, Answer(status, {}, [(f"{prefix}-Remaining", 0), (f"{prefix}-Reset", now + seconds)]))
    assert "try again in 3601 s" in world.pr(status=2).stderr
    assert waits == [41]


@on_one
def test_gives_up_on_a_broken_server_and_at_once_on_a_refusal(world, waits):
    world.forge.fail(LIST, Answer(503, {"message": "down"}), times=api.ATTEMPTS)
    assert "answered 503" in world.pr(status=2).stderr
    assert waits == [1, 2, 4, 8, 16]
    world.forge.fail(LIST, Answer(403, {"message": f"not for {world.forge.tokens['owner']}\x1b[2J"}))
    assert r"not for ***\x1b[2J" in world.pr(status=2).stderr
    assert len(waits) == 5


@on_both
def test_a_lost_answer_makes_no_second_request(world):
    world.forge.fail(CREATE, Answer(504, b""), after_acting=True)
    world.pr()
    assert len(world.forge.pulls()) == 1


@on_both
def test_a_page_that_is_not_the_api_gets_a_clear_error(world):
    world.forge.fail("GET /api", Answer(200, b"<html>Sign in</html>"))
    assert "did not answer in JSON" in world.pr(status=2).stderr
    world.forge.fail("GET /api", Answer(200, {"hello": "world"}))
    assert "--forge" in world.pr(status=2).stderr


@on_both
def test_follows_a_renamed_project(world):
    world.forge.rename("owner/renamed")
    world.pr()
    assert [pull.head for pull in world.forge.pulls()] == ["owner/renamed"]


@on_both
def test_waits_for_a_new_fork(world, waits):
    world.log_in("outsider")
    world.pr("--fork")
    assert waits == [1, 2]


@pytest.mark.parametrize("call", ["GET /api", "GET .*/info/refs"])
@on_one
def test_the_token_follows_no_redirect(world, elsewhere, call):
    location = f"{elsewhere.url}/a/b.git/info/refs?service=git-upload-pack"
    world.forge.fail(call, Answer(302, b"", [("Location", location)]))
    world.pr(status=2)
    assert elsewhere.calls == []


@on_one
def test_the_token_follows_no_link_to_a_next_page(world, elsewhere):
    world.forge.add_pull(branch=BRANCH, base="main", title="No", body="", head=world.forge.name, state="closed")
    world.forge.fail(LIST, Answer(200, [], [("Link", f'<{elsewhere.url}/pulls?page=1>; rel="next"')]))
    assert "was closed" in world.pr().stderr
    assert elsewhere.calls == []


@on_both
def test_a_run_with_nothing_new_writes_nothing(world):
    world.pr()
    world.forge.calls.clear()
    world.pr()
    assert [call.path for call in world.forge.calls if call.method != "GET" and "upload-pack" not in call.path] == []
