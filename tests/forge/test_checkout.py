"""What `pr` reads from the user's checkout, and what it leaves alone. The forge makes no difference here."""

import base64
import hashlib
import os
import shutil
import subprocess
import tempfile

import pytest

from ptxfix._forge.bot import BRANCH, Bot
from ptxfix._forge.replica import Replica
from ptxfix._git.remote import Checkout
from tests.audit.kernels import tool
from tests.forge.kernels import ANOTHER, HELPER, LOCAL, PEER_CALLER, UNPROVEN

pytestmark = pytest.mark.slow


@pytest.fixture
def forge(github):
    return github


def everything_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_users_checkout_stays_as_it_is(world, tmp_path, monkeypatch):
    clone = world.clone
    clone.git("switch", "--create", "topic")
    clone.write({"unpushed.cu": ANOTHER})
    clone.commit()
    clone.write({"staged.cu": ANOTHER})
    clone.git("add", "staged.cu")
    clone.write({"src/k.cu": LOCAL + "// unsaved\n", "untracked.cu": ANOTHER})
    before = everything_in(clone.root)
    (tmp_path / "scratch").mkdir()
    with monkeypatch.context() as patch:
        patch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
        patch.setenv("GIT_DIR", str(clone.root / ".git"))  # as inside a hook
        patch.setenv("GIT_INDEX_FILE", str(clone.root / ".git/index"))
        assert clone.run("pr", "--dry-run").exit_code == 0
    world.pr()
    assert everything_in(clone.root) == before
    assert list((tmp_path / "scratch").iterdir()) == []
    world.fetch()
    assert world.maintainer.git("ls-files") == "src/k.cu"
    assert b"unsaved" not in world.maintainer.read("src/k.cu")


def test_nothing_that_the_repository_names_is_run_or_called(world, elsewhere, tmp_path):
    world.push({".gitattributes": "*.cu filter=mark\n"})
    program = tmp_path / "program"
    program.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\ncat\n")
    program.chmod(0o755)
    for hook in ("pre-commit", "commit-msg", "post-checkout", "pre-push", "reference-transaction"):
        shutil.copy(program, world.clone.root / ".git/hooks" / hook)
    for key in ("core.fsmonitor", "filter.mark.smudge", "filter.mark.clean", "credential.helper", "gpg.program"):
        world.clone.git("config", key, str(program))
    world.clone.git("config", "commit.gpgSign", "true")
    world.clone.git("config", "http.proxy", elsewhere.url)
    world.clone.git("config", "remote.origin.pushurl", f"{elsewhere.url}/a/b.git")
    world.clone.git("config", f"url.{elsewhere.url}/.insteadOf", f"{world.forge.url}/")
    world.pr()
    assert world.has_branch()
    assert not (tmp_path / "ran").exists()
    assert elsewhere.calls == []


def test_the_token_is_in_no_argument_and_no_config_file(world, tmp_path, monkeypatch):
    log = tmp_path / "log"
    spy = tmp_path / "bin/git"
    spy.parent.mkdir()
    spy.write_text(f'#!/bin/sh\n(echo "$@"; cat .git/config) >> {log} 2>&1\nexec {shutil.which("git")} "$@"\n')
    spy.chmod(0o755)
    monkeypatch.setenv("PATH", f"{spy.parent}{os.pathsep}{os.environ['PATH']}")
    world.pr()
    token = world.forge.tokens["owner"]
    assert "--force-with-lease" in log.read_text()
    assert token not in log.read_text()
    assert base64.b64encode(f"x-access-token:{token}".encode()).decode() not in log.read_text()


def test_finishes_a_run_that_was_cut_off_after_the_push(world, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Bot, "_create", interrupt)
        world.pr(status=130)
    commit = world.fetch()
    assert world.forge.pulls() == []
    assert "Opened" in world.pr().stderr
    assert (len(world.forge.pulls()), world.fetch()) == (1, commit)


def test_leaves_a_persons_commit_alone(world):
    world.pr()
    world.push({"NOTES": "reviewed"}, BRANCH)
    theirs, before = world.fetch(), world.forge.pulls()[0].body
    world.push({"src/more.cu": ANOTHER})
    assert "a person's commit" in world.pr().stderr
    assert world.fetch() == theirs
    assert [pull.body for pull in world.forge.pulls()] == [before]


@pytest.mark.parametrize("amendment", [("--no-edit", "--all"), ("--message", "Our own words")])
def test_an_amended_commit_is_a_persons(world, amendment):
    world.pr()
    world.fetch()
    world.maintainer.write({"src/k.cu": world.maintainer.read("src/k.cu") + b"// tidied\n"})
    world.maintainer.git("commit", "--amend", *amendment)
    world.maintainer.git("push", "--force", "origin", f"HEAD:{BRANCH}")
    theirs = world.fetch()
    assert "a person's commit" in world.pr().stderr
    assert world.fetch() == theirs


def test_a_commit_sealed_as_the_docs_say_is_the_bots(world):
    world.fetch("main")
    tree, parent = world.maintainer.git("rev-parse", "HEAD^{tree}", "HEAD").split()
    message = "From another release\n\n"
    seal = hashlib.sha256(f"{tree}\n{parent}\n{message}".encode()).hexdigest()[:16]
    old = world.maintainer.git("commit-tree", "-p", parent, "-m", f"{message}Ptxfix-Seal: {seal}", tree)
    world.maintainer.git("push", "origin", f"{old}:refs/heads/ptxfix/shared-cta")
    world.pr()
    assert world.fetch() != old


def test_a_persons_commit_that_was_merged_does_not_stop_it(world):
    world.pr()
    world.push({"src/more.cu": ANOTHER}, BRANCH)
    world.forge.merge(1)
    assert "Opened" in world.pr().stderr


@pytest.mark.parametrize("is_first_run", [True, False])
def test_the_lease_saves_a_commit_that_arrives_just_before_the_push(world, monkeypatch, is_first_run):
    if not is_first_run:
        world.pr()
        world.push({"src/more.cu": ANOTHER})
    push = Checkout.push

    def late(*arguments):
        world.push({"NOTES": "mine"}, BRANCH, start="main" if is_first_run else None)
        push(*arguments)

    monkeypatch.setattr(Checkout, "push", late)
    assert "someone pushed" in world.pr(status=2).stderr
    world.fetch()
    assert world.maintainer.read("NOTES") == b"mine"


@pytest.mark.parametrize("ending", ["close", "merge"])
def test_a_request_that_ends_during_the_run_is_left_alone(world, monkeypatch, ending):
    world.pr()
    commit = world.fetch()
    world.push({"src/more.cu": ANOTHER})
    at = Replica.at
    monkeypatch.setattr(Replica, "at", lambda *given: getattr(world.forge, ending)(1) or at(*given))
    assert "during this run" in world.pr().stderr
    assert (len(world.forge.pulls()), world.fetch()) == (1, commit)


def test_a_request_whose_proof_has_lapsed_says_so(world):
    world.pr()
    world.push({"src/k.cu": LOCAL + PEER_CALLER})
    assert "out of date" in world.pr().stderr
    assert world.forge.pulls()[0].body.startswith("**Do not merge")
    world.pr()
    assert world.forge.pulls()[0].body.count("Do not merge") == 1
    world.push({"src/k.cu": LOCAL})
    world.pr()
    assert "Do not merge" not in world.forge.pulls()[0].body


def test_unproven_sites_need_the_flag_and_are_announced_first(world):
    files = {"src/api.cuh": UNPROVEN, "ptxfix.toml": 'unproven = "assume"\n'}
    world.push(files)
    world.clone.write(files)
    world.pr()
    world.fetch()
    assert b"shared::cta" not in world.maintainer.read("src/api.cuh")
    assert "`src/api.cuh:6`" in world.forge.pulls()[0].body.partition("## What is left")[2]
    world.pr("--unproven", "assume")
    assert world.forge.pulls()[0].body.startswith("**Not proved: 1 of 2 edits.**")


def test_a_path_limits_the_fix(world):
    world.push({"other/more.cu": ANOTHER})
    world.pr("src")
    world.fetch()
    assert world.maintainer.git("diff", "--name-only", "HEAD^") == "src/k.cu"
    world.clone.write({"new/k.cu": LOCAL})
    assert "is not in the commit" in world.pr("new", status=2).stderr


@pytest.mark.parametrize("kind", ["--depth=1", "--filter=blob:none"])
def test_a_shallow_or_partial_clone_can_push_to_a_fork_that_is_behind(world, kind):
    world.log_in("outsider")
    world.pr("--fork")
    for number in range(3):
        world.push({"src/more.cu": f"// {number}\n{ANOTHER}"})
    shutil.rmtree(world.clone.root)
    origin = world.forge.folder / f"{world.forge.name}.git"
    world.maintainer.git("-C", str(origin), "config", "uploadpack.allowFilter", "true")
    world.maintainer.git("clone", "--no-checkout", kind, origin.as_uri(), str(world.clone.root))
    world.clone.git("remote", "set-url", "origin", world.forge.git_url())
    assert "Updated" in world.pr("--fork").stderr
    world.log_in("owner")
    assert "Opened" in world.pr().stderr


def test_line_ends_and_modes_stay_whatever_the_users_config(world, monkeypatch):
    world.fetch("main")
    world.maintainer.write({"src/more.cu": ANOTHER.replace("\n", "\r\n")})
    (world.maintainer.root / "src/more.cu").chmod(0o755)
    world.maintainer.commit()
    world.maintainer.git("push", "origin", "HEAD:main")
    with monkeypatch.context() as patch:
        for name, value in {"COUNT": "1", "KEY_0": "core.autocrlf", "VALUE_0": "true"}.items():
            patch.setenv(f"GIT_CONFIG_{name}", value)
        world.pr()
    world.fetch()
    windows = world.maintainer.read("src/more.cu")
    assert windows.count(b"\n") == windows.count(b"\r\n") > ANOTHER.count("\n")
    assert b"\r" not in world.maintainer.read("src/k.cu")
    assert world.maintainer.git("diff", "--summary", "HEAD^") == ""


def test_commits_as_the_user_or_else_as_itself(world, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    world.clone.git("config", "user.useConfigOnly", "true")
    assert "who you are" in world.pr("--signoff", status=2).stderr
    world.pr()
    world.fetch()
    assert world.maintainer.git("log", "-1", "--format=%an") == "ptxfix"
    world.clone.git("config", "user.name", "Someone")
    world.clone.git("config", "user.email", "someone@example.com")
    world.pr("--signoff")
    world.fetch()
    assert world.maintainer.git("log", "-1", "--format=%an %ae") == "Someone someone@example.com"


def test_verifies_before_it_pushes(world, tmp_path, few_headers):
    broken = tmp_path / "nvcc"
    broken.write_text(f"#!/bin/sh\nenv > {tmp_path}/environment\nexit 1\n")
    broken.chmod(0o755)
    world.pr("--nvcc", broken, verify=True, status=2)
    assert not world.has_branch()
    assert world.forge.tokens["owner"] not in (tmp_path / "environment").read_text()
    world.pr(verify=True)
    evidence = world.forge.pulls()[0].body.partition("## Evidence")[2].partition("## What is left")[0]
    assert "nvcc" in evidence
    assert "sm_120" in evidence
    assert tempfile.gettempdir() not in world.forge.pulls()[0].body
    assert "up to date" in world.pr(verify=True).stderr


def test_a_dry_run_needs_no_remote_and_prints_a_diff_that_applies(project):
    repository = project({"k.cu": LOCAL})
    result = repository.run("pr", "--dry-run")
    assert result.exit_code == 0
    assert result.stdout.startswith("Use .shared::cta")
    assert "## To reproduce" in result.stdout
    subprocess.run(["git", "apply"], cwd=repository.root, input=result.stdout_bytes, check=True)
    assert b"shared::cta" in repository.read("k.cu")
    assert "no remote named origin" in repository.run("pr").stderr
    assert "no commit at nowhere" in repository.run("pr", "--dry-run", "--base", "nowhere").stderr


def test_a_caller_in_a_submodule_counts(project):
    library = project({"share.cuh": PEER_CALLER}, name="library")
    repository = project({"k.cu": f'{LOCAL}#include "library/share.cuh"\n'})
    repository.git("-c", "protocol.file.allow=always", "submodule", "add", str(library.root))
    repository.commit()
    result = repository.run("pr", "--dry-run")
    assert result.stdout == ""
    assert "remote[" in result.stderr


@pytest.mark.parametrize("include", ['"lib/k.cuh"', "<lib/k.cuh>"])
def test_a_caller_in_the_superproject_counts(project, include):
    library = project({"k.cuh": HELPER, "k.cu": LOCAL.replace(HELPER, '#include "k.cuh"\n')}, name="library")
    outer = project({})
    outer.git("-c", "protocol.file.allow=always", "submodule", "add", str(library.root), "lib")
    assert "+++ b/k.cuh" in outer.run("pr", "--dry-run", "-I", "..", cwd="lib").stdout
    outer.write({"peer.cu": "#inc" + f"lude {include}\n{PEER_CALLER}"})
    result = outer.run("pr", "--dry-run", "-I", "..", cwd="lib")
    assert (result.stdout, outer.verdicts("-I", "..", cwd="lib")) == ("", ["remote"])
    assert "remote[" in result.stderr and f"{outer.root}/peer.cu" in result.stderr


def test_uncommitted_work_has_no_say_though_the_top_is_an_include_folder(project):
    repository = project({"k.cu": LOCAL})
    repository.write({"share.cu": f"#include <k.cu>\n{PEER_CALLER}"})
    assert "+++ b/k.cu" in repository.run("pr", "--dry-run", "-I", ".").stdout


def test_a_caller_in_an_include_folder_that_the_build_makes_counts(project):
    repository = project({"k.cu": LOCAL})
    repository.write({"build/share.cu": f'#include "../k.cu"\n{PEER_CALLER}'})
    assert "remote[" in repository.run("pr", "--dry-run", "-I", "build").stderr


def test_a_comment_that_assumes_is_not_enough(project):
    repository = project({"api.cuh": UNPROVEN.replace("  asm", "  // ptxfix: assume-local by contract\n  asm")})
    result = repository.run("pr", "--dry-run")
    assert (result.stdout, "only with --unproven" in result.stderr) == ("", True)
    assert "**Not proved: 1 of 1 edit.**" in repository.run("pr", "--dry-run", "--unproven", "trap").stdout


def test_the_projects_template_is_kept_unticked_and_then_left_to_people(world):
    template = "- [x] I signed\r\n- [ ] Tests pass\r\n/merge\r\ncc @team"
    world.push({".github/PULL_REQUEST_TEMPLATE.md": template, "CONTRIBUTING.md": "Use `git commit -s`."})
    assert "CONTRIBUTING.md asks for a sign-off" in world.pr().stderr
    (pull,) = world.forge.pulls()
    assert pull.body.endswith("\n\n- [ ] I signed\n- [ ] Tests pass\n`/merge`\ncc `@team`")
    pull.body = pull.body.replace("[ ] Tests", "[x] Tests")
    world.push({"src/more.cu": ANOTHER})
    assert "sign-off" not in world.pr("--signoff").stderr
    assert all(words in world.forge.pulls()[0].body for words in ("more.cu", "[x] Tests"))


def test_a_fork_that_lacks_a_workflow_change_gets_the_cure_named(world):
    world.log_in("outsider")
    world.pr("--fork")
    world.push({".github/workflows/ci.yml": "on: push"})
    hook = world.forge.folder / f"{world.forge.pulls()[0].head}.git/hooks/pre-receive"
    refusal = "refusing to allow a Personal Access Token to create or update workflow ci.yml"
    hook.write_text(f"#!/bin/sh\necho '{refusal}'\nexit 1\n")
    hook.chmod(0o755)
    assert (
        "gh repo sync outsider/kernels`), or give the token the `workflow` scope" in world.pr("--fork", status=2).stderr
    )


def test_the_steps_to_reproduce_need_only_nvcc_and_cuobjdump(project, few_headers):
    repository = project({"k.cu": LOCAL})
    path = os.pathsep.join([str(tool("nvcc").parent), str(tool("cuobjdump").parent), os.environ["PATH"]])

    def counted(body):
        script = body.partition("## To reproduce")[2].split("```")[1].removeprefix("sh")
        options = {"cwd": repository.root, "env": os.environ | {"PATH": path}, "capture_output": True}
        return subprocess.run(["sh", "-c", script], **options).stdout

    body = repository.run("pr", "--dry-run", "--verify").stdout
    assert counted(body) == b"1\n"
    repository.run("apply", "--no-verify")
    assert counted(body) == b"0\n"
    assert counted(repository.run("pr", "--dry-run").stdout) == b"1\n"


def test_include_folders_are_read_as_committed_or_else_where_they_are(project):
    repository = project({"include/fetch.cuh": HELPER, "k.cu": LOCAL.replace(HELPER, "#include <fetch.cuh>\n")})
    repository.write({"include/fetch.cuh": "", "build/share.cuh": '#include "../k.cu"\n'})
    output = repository.run("pr", "--dry-run", "-I", repository.root / "include", "-I", "build").stdout
    assert "+++ b/include/fetch.cuh" in output
    assert "-I include -I build" in output
    assert str(repository.root) not in output
