"""A forge on loopback, and a clone of a project on it."""

import os
import time
from dataclasses import dataclass

import pytest

from ptxfix._forge import api
from ptxfix._forge.bot import BRANCH
from tests.forge.gitea import Gitea, serve
from tests.forge.kernels import LOCAL
from tests.forge.standins import GitHub, GitLab, Server


@pytest.fixture(autouse=True)
def _no_real_token_or_proxy(monkeypatch):
    for name in list(os.environ):
        if name.upper().endswith(("_TOKEN", "_PROXY")):
            monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The seconds that the client would have slept."""
    seconds = []
    monkeypatch.setattr(api, "sleep", seconds.append)
    return seconds


@pytest.fixture(scope="session")
def gitea_server(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("gitea")) as server:
        yield server


@pytest.fixture
def gitea(gitea_server, waits, monkeypatch):
    monkeypatch.setattr(api, "sleep", time.sleep)  # this one really works in the background
    return Gitea(*gitea_server)


@pytest.fixture
def github(tmp_path_factory):
    with GitHub(tmp_path_factory.mktemp("github")) as server:
        yield server


@pytest.fixture
def gitlab(tmp_path_factory):
    with GitLab(tmp_path_factory.mktemp("gitlab")) as server:
        yield server


@pytest.fixture(params=["github", "gitlab", pytest.param("gitea", marks=pytest.mark.xdist_group("gitea"))])
def forge(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def elsewhere():
    """A second server, which must hear nothing."""
    with Server() as server:
        yield server


@dataclass
class World:
    """`clone` is where ptxfix runs. `maintainer` is another clone, from which a person pushes."""

    forge: object
    clone: object
    maintainer: object
    monkeypatch: pytest.MonkeyPatch

    def log_in(self, user):
        self.monkeypatch.setenv(self.forge.variable, self.forge.tokens[user])

    def pr(self, *arguments, status=0, verify=False):
        flags = ["--forge", self.forge.kind, "--verify" if verify else "--no-verify"]
        result = self.clone.run("pr", *flags, *arguments)
        assert result.exit_code == status, result.output
        assert not any(token in result.output for token in self.forge.tokens.values())
        return result

    def push(self, files, branch="main", start=None):
        self.fetch(start or branch)
        self.maintainer.write(files)
        self.maintainer.commit("A person's work")
        self.maintainer.git("push", "origin", f"HEAD:refs/heads/{branch}")

    def fetch(self, branch=BRANCH, project=None):
        """Check the branch out in the maintainer's clone, and return its commit."""
        self.maintainer.git("fetch", self.forge.git_url(project, "owner"), branch)
        self.maintainer.git("checkout", "--force", "--detach", "FETCH_HEAD")
        return self.maintainer.git("rev-parse", "HEAD")

    def has_branch(self):
        return bool(self.maintainer.git("ls-remote", "origin", f"refs/heads/{BRANCH}"))


@pytest.fixture
def world(forge, project, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", os.devnull)  # plain HTTP needs no authority, and they are slow to load
    maintainer = project({"src/k.cu": LOCAL}, name="maintainer")
    maintainer.git("remote", "add", "origin", forge.git_url(user="owner"))
    maintainer.git("push", "origin", "main")
    clone = project({}, git=False, name="clone")
    clone.git("clone", str(maintainer.root), ".")
    clone.git("remote", "set-url", "origin", forge.git_url())
    made = World(forge, clone, maintainer, monkeypatch)
    made.log_in("owner")
    return made
