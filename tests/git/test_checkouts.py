"""Checkouts as people have them."""

import shutil
from dataclasses import replace

import pytest

from tests import kernels

WITH_PEER = {**kernels.LOCAL, "far/peer.cu": kernels.REMOTE_CALLER.replace("copy.cuh", "../copy.cuh")}


def cloned(made, *options):
    made.git("clone", "--quiet", *options, made.root.as_uri(), "../clone")
    return replace(made, root=made.root.parent / "clone")


def worktree(made):
    made.git("worktree", "add", "--quiet", "../linked")
    return replace(made, root=made.root.parent / "linked")


def after(*arguments):
    def prepare(made):
        made.git(*arguments)
        return made

    return prepare


CHECKOUTS = {
    "worktree": worktree,
    "shallow": lambda made: cloned(made, "--depth=1"),
    "sparse": lambda made: cloned(made, "--sparse"),
    "sparse-index": after("sparse-checkout", "set", "--sparse-index"),
    "detached": after("checkout", "--quiet", "--detach"),
    "index-v4": after("update-index", "--index-version", "4"),
    "split-index": after("update-index", "--split-index"),
}


@pytest.mark.parametrize("kind", CHECKOUTS)
def test_the_fix_is_committed(project, kind):
    made = project({**kernels.LOCAL, "far/other.cu": "int x;\n"})
    made.commit("Second")
    checkout = CHECKOUTS[kind](made)
    assert checkout.run("apply", "--no-verify", "--commit").exit_code == 0
    assert checkout.git("diff", "--name-status", "HEAD~", "HEAD") == "M\tcopy.cuh"
    assert checkout.git("status", "--porcelain") == ""
    assert "local" not in checkout.verdicts()


@pytest.mark.parametrize("kind", CHECKOUTS)
def test_a_remote_caller_is_seen(project, kind):
    assert CHECKOUTS[kind](project(WITH_PEER)).verdicts() == ["remote"]


def test_what_a_partial_clone_lacks_blocks_the_proof_and_is_not_fetched(project):
    made = project(WITH_PEER)
    made.git("config", "uploadpack.allowFilter", "true")
    clone = cloned(made, "--sparse", "--filter=blob:none")
    report = clone.check()
    assert [site["verdict"] for site in report["sites"]] == ["unproven"]
    assert [each["path"] for each in report["skipped"]] == ["far/peer.cu"]


def test_a_site_outside_a_sparse_checkout_is_named_and_not_written(project):
    clone = cloned(project({"far/k.cu": kernels.whole()}), "--sparse")
    assert [each["path"] for each in clone.check()["skipped"]] == ["far/k.cu"]
    clone.run("apply", "--no-verify")
    assert clone.snapshot() == {}


def test_sha256_objects(project):
    made = project(kernels.LOCAL, git=False)
    made.git("init", "--quiet", "--object-format=sha256")
    made.commit()
    made.run("apply", "--no-verify", "--commit")
    assert made.git("diff", "--name-only", "HEAD~") == "copy.cuh"


def test_no_commit_yet(project):
    made = project(kernels.LOCAL, git=False)
    made.git("init", "--quiet")
    result = made.run("apply", "--no-verify", "--commit")
    assert (result.exit_code, "no commit yet" in result.stderr) == (2, True)
    made.run("apply", "--no-verify", "--patch", "../fix.patch")
    made.git("apply", "--check", "../fix.patch")
    assert made.run("apply", "--no-verify").exit_code == 0
    assert b"shared::cta" in made.read("copy.cuh")


def test_a_subfolder_as_the_working_directory(project):
    made = project({"sub/k.cu": kernels.whole(), "other/k.cu": kernels.whole("other_tile")})
    assert [site["path"] for site in made.check(cwd="sub")["sites"]] == ["sub/k.cu"]
    for place in ("k.cu:7", "sub/k.cu:7"):
        assert made.run("explain", place, cwd="sub").stdout.startswith("local[")
    made.run("apply", "--no-verify", "--commit", cwd="sub")
    assert made.git("diff", "--name-only", "HEAD~") == "sub/k.cu"


def test_an_ignored_caller_outside_the_paths_still_counts(project):
    made = project({**WITH_PEER, ".gitignore": "far/\n"})
    assert made.verdicts("copy.cuh") == ["remote"]


@pytest.fixture
def with_submodule(project):
    library = project(kernels.LOCAL, name="library")
    made = project({})
    made.git("-c", "protocol.file.allow=always", "submodule", "--quiet", "add", str(library.root), "lib")
    made.commit()
    return made


def test_a_submodule_is_edited_only_when_asked_for(with_submodule):
    (site,) = with_submodule.check()["sites"]
    assert (site["exemption"], site["origin"].endswith("library"), site["fixable"]) == ("submodule", True, False)
    assert with_submodule.run("apply", "--no-verify").exit_code == 0
    assert with_submodule.git("status", "--porcelain") == ""
    with_submodule.run("apply", "--no-verify", "--commit", "lib")
    assert with_submodule.git("-C", "lib", "diff", "--name-only", "HEAD~") == "copy.cuh"


def test_a_submodules_callers_are_in_its_superproject(with_submodule):
    with_submodule.write({"peer.cu": kernels.REMOTE_CALLER.replace("copy.cuh", "lib/copy.cuh")})
    assert with_submodule.verdicts(cwd="lib") == ["remote"]


def test_a_submodule_that_is_not_checked_out_is_named(with_submodule):
    assert cloned(with_submodule).check()["skipped"] == [{"path": "lib", "reason": "the submodule is not checked out"}]


@pytest.mark.parametrize("paths", [[], ["link"], ["link.cu"]])
def test_nothing_is_written_through_a_link_that_leaves_the_tree(project, paths):
    outside = project({"a/k.cu": kernels.whole(), "k.cu": kernels.whole("other_tile")}, git=False, name="outside")
    before = outside.snapshot()
    made = project({"ptxfix.toml": 'edit = ["*"]'})
    (made.root / "link").symlink_to(outside.root / "a")
    (made.root / "link.cu").symlink_to(outside.root / "k.cu")
    assert {site["exemption"] for site in made.check(*paths)["sites"]} == {"vendored"}
    made.run("apply", "--no-verify", *paths)
    assert outside.snapshot() == before


def test_a_link_inside_the_tree_stays_a_link(project):
    made = project({"src/k.cu": kernels.whole()})
    (made.root / "alias.cu").symlink_to("src/k.cu")
    made.run("apply", "--no-verify", "alias.cu")
    assert (made.root / "alias.cu").is_symlink()
    assert made.read("src/k.cu").count(b"shared::cta.global") == 1


def test_no_program_that_the_repository_names_is_run(project):
    made = project({**kernels.LOCAL, ".gitattributes": "*.cu filter=spy diff=spy\n"})
    spy, mark = made.root.parent / "spy", made.root.parent / "ran"
    spy.write_text(f"#!/bin/sh\ntouch '{mark}'\ncat\n")
    spy.chmod(0o755)
    for hook in ("pre-commit", "commit-msg", "post-commit", "reference-transaction", "post-index-change"):
        (made.root / ".git/hooks" / hook).symlink_to(spy)
    for key in ("core.fsmonitor", "filter.spy.clean", "filter.spy.smudge", "diff.spy.textconv", "gpg.program"):
        made.git("config", key, str(spy))
    made.git("config", "commit.gpgSign", "true")
    made.write({"own.cu": kernels.CALLER})  # a new time, so that git has to hash it again
    for arguments in (["--patch", "../fix.patch"], ["--commit"]):
        assert made.run("apply", "--no-verify", *arguments).exit_code == 0
    assert not mark.exists()


def with_a_submodule(project, files):
    plugin = project({"notes.txt": "none"}, name="plugin")
    made = project(files)
    made.git("-c", "protocol.file.allow=always", "submodule", "add", "--quiet", str(plugin.root), "apps/plugin")
    made.commit()
    return made


def emptied(made):
    made.git("submodule", "deinit", "--force", "apps/plugin")


def removed(made):
    emptied(made)
    (made.root / "apps/plugin").rmdir()


def littered(made):
    emptied(made)
    made.write({"apps/plugin/.DS_Store": "Bud1"})


def downloaded(made):
    emptied(made)
    shutil.rmtree(made.root / ".git")


def cut_short(made):
    (made.root / "apps/plugin/notes.txt").unlink()


def moved_on(made):
    replace(made, root=made.root / "apps/plugin").commit()


@pytest.mark.parametrize("change", [emptied, removed, littered, downloaded, cut_short, moved_on])
def test_a_submodule_that_is_not_as_recorded_may_hold_a_caller(project, change):
    made = with_a_submodule(project, kernels.LOCAL)
    assert made.verdicts("--compile", "none") == ["local"]
    change(made)
    (site,) = made.check("--compile", "none")["sites"]
    assert (site["verdict"], "the submodule apps/plugin may call it" in site["reason"]) == ("unproven", True)


@pytest.mark.parametrize(("folder", "verdict"), [("apps/plugin", "unproven"), ("docs", "local")])
def test_a_missing_submodule_may_call_into_a_unit_if_the_build_names_it(project, folder, verdict):
    unit = kernels.CALLER.replace('#include "copy.cuh"', kernels.HELPER)
    made = with_a_submodule(project, {"k.cu": unit, "CMakeLists.txt": f"add_subdirectory({folder})"})
    emptied(made)
    assert made.verdicts("--compile", "none") == [verdict]


def test_a_caller_that_git_was_told_to_skip_is_read(project):
    made = project(WITH_PEER)
    made.git("update-index", "--skip-worktree", "far/peer.cu")
    (made.root / "far/peer.cu").unlink()
    assert made.verdicts("--compile", "none") == ["remote"]


def test_a_patch_outside_a_sparse_checkout_is_read(project):
    patch = "--- a/k.cu\n+++ b/k.cu\n@@ -1,0 +1 @@\n+load_tile(a, b, c);\n"
    made = project(kernels.LOCAL | {"far/pair.patch": patch, "build.sh": "git ap" + "ply far/pair.patch"})
    (site,) = cloned(made, "--sparse").check("--compile", "none")["sites"]
    assert "far/pair.patch, which may add a caller" in site["reason"]


def test_a_submodule_that_was_moved_keeps_its_superproject(project):
    made = with_a_submodule(project, {"pair.cu": kernels.REMOTE_CALLER})
    made.write({f"apps/plugin/{name}": text for name, text in kernels.LOCAL.items()})
    (made.root / "apps/plugin").rename(made.root / "apps/moved")
    assert made.verdicts("--compile", "none", cwd="apps/moved") == ["remote"]


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "git lfs pull"),
        (f"// \u5bf9\u7b49\u4e00\n{kernels.REMOTE_CALLER}".encode("utf-16-le"), "wide encoding"),
    ],
    ids=["lfs", "utf-16"],
)
def test_a_unit_whose_text_is_not_there_to_read_may_be_a_caller(project, data, reason):
    (site,) = project(kernels.LOCAL | {"pair.cu": data}).check("--compile", "none")["sites"]
    assert (site["verdict"], reason in site["reason"]) == ("unproven", True)


@pytest.mark.parametrize("name", ["ops.txz", "ops.7z", "ops-1.0-any.whl", "ops.bundle", "ops.tar.gz.aa"])
@pytest.mark.parametrize(("spelled", "verdict"), [("far/{}", "unproven"), ("far/* ", "unproven"), ("other", "local")])
def test_an_archive_that_a_script_may_unpack_is_not_read(project, name, spelled, verdict):
    made = project(kernels.LOCAL | {f"far/{name}": b"\0\1", "setup.sh": f"unpack {spelled.format(name)}\n"})
    assert [each.verdicts("--compile", "none") for each in (made, cloned(made, "--sparse"))] == [[verdict]] * 2


def test_device_code_that_a_build_fetched_counts_only_if_its_folder_is_given(project):
    files = {"own.cu": "#include <tile/sizes.cuh>\n" + kernels.CALLER, ".gitignore": "deps/\n", "build.sh": "-Ideps"}
    made = project(kernels.LOCAL | files | {"deps/tile/sizes.cuh": "__device__ inline int size() { return 1; }"})
    assert [made.verdicts("--compile", "none", *each) for each in ((), ("-I", "deps"))] == [["unproven"], ["local"]]
