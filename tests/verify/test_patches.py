"""`ptxfix verify PATCH`."""

import codecs

import pytest

from ptxfix._errors import PtxfixError
from ptxfix._verify.patches import read_patch
from tests.verify.programs import HELPER, REMOTE_CALL, blind_patch, kernel, library, patch_to, reviewed

UNPROVEN = {"k.cu": HELPER + kernel("load(*(void**)src, src, &bar);")}


@pytest.mark.slow
def test_a_blind_patch_passes_on_a_local_copy_with_a_warning(project):
    made = project(library())
    before = made.snapshot()
    report = reviewed(made, blind_patch(made))
    assert [(edit["outcome"], edit["source_proof"], edit["ptx_proof"]) for edit in report["edits"]] == [
        ("unit", "local", "local")
    ]
    assert ["before 12.8" in warning for warning in report["warnings"]] == [True]
    assert made.snapshot() == before


@pytest.mark.parametrize(
    ("files", "fault", "words"),
    [({"k.cu": HELPER + kernel(REMOTE_CALL)}, "wrong", "is wrong"), (UNPROVEN, "unproven", "could not be proved")],
)
@pytest.mark.slow
def test_a_blind_patch_fails_on_any_other_copy(project, files, fault, words):
    made = project(files)
    patch = blind_patch(made)
    assert [(edit["outcome"], edit["fault"]) for edit in reviewed(made, patch)["edits"]] == [("failed", fault)]
    assert made.run("verify", patch).stdout.endswith(f"The patch FAILS: it {words}.\n")


@pytest.mark.parametrize("undo", [("::cta", "::cluster"), (">= 1200", ">= 1300")], ids=["opcode", "guard"])
@pytest.mark.slow
def test_a_patch_that_brings_the_call_back_fails(project, undo):
    made = project(library())
    made.run("apply", "--no-verify")
    made.commit()
    report = reviewed(made, patch_to(made, {"load.cuh": made.read("load.cuh").decode().replace(*undo)}))
    assert [(edit["fault"], "brings the call back" in edit["reason"]) for edit in report["edits"]] == [("wrong", True)]


@pytest.mark.parametrize(("files", "flags"), [(library(), ["--guard", "toolkit"]), (UNPROVEN, ["--unproven", "trap"])])
@pytest.mark.slow
def test_our_own_patches_pass_with_no_warning(project, files, flags):
    made = project(files)
    patch = made.root.parent / "fix.patch"
    made.run("apply", "--no-verify", "--patch", patch, *flags)
    report = reviewed(made, patch)
    assert ([edit["outcome"] for edit in report["edits"]], report["warnings"]) == (["unit"], [])


@pytest.mark.slow
def test_a_new_caller_with_a_peers_address_fails(project):
    fixed = HELPER.replace("::cluster", "::cta")
    made = project({"k.cu": fixed + kernel()})
    assert not reviewed(made, patch_to(made, {"k.cu": fixed + kernel() + kernel(REMOTE_CALL, "far")}))["passed"]


@pytest.mark.slow
def test_a_peers_address_fails_in_a_copy_that_only_the_compiler_sees(project):
    outside = project({"dep.cuh": HELPER.replace("::cluster", "::cta")}, git=False, name="dependency")
    include = "#include <dep.cuh>\n"
    made = project({"k.cu": include + kernel(), "ptxfix.toml": f'nvcc-flags = ["-I{outside.root}"]\n'})
    (edit,) = reviewed(made, patch_to(made, {"k.cu": include + kernel(REMOTE_CALL)}))["edits"]
    assert (edit["fault"], edit["ptx_proof"]) == ("wrong", "remote")
    harmless = made.run("verify", "--format", "markdown", patch_to(made, {"k.cu": include + kernel(name="other")}))
    assert harmless.stdout.endswith("The patch passes.\n")


@pytest.mark.slow
def test_a_patch_that_makes_a_kernel_call_through_a_dependency_fails(project):
    outside = project({"dep.cuh": HELPER}, git=False, name="dependency")
    made = project({"k.cu": "#include <dep.cuh>\n", "ptxfix.toml": f'nvcc-flags = ["-I{outside.root}"]\n'})
    (edit,) = reviewed(made, patch_to(made, {"k.cu": "#include <dep.cuh>\n" + kernel()}))["edits"]
    assert "1 more of the kernels" in edit["reason"]


@pytest.mark.slow
def test_a_patch_that_breaks_the_build_fails(project):
    made = project(library())
    (edit,) = reviewed(made, patch_to(made, {"k.cu": '#include "gone.h"\n' + library()["k.cu"]}))["edits"]
    assert "no longer builds" in edit["reason"]


@pytest.mark.slow
def test_a_good_copy_does_not_excuse_another_file_that_breaks(project):
    made = project(library(**{"other.cu": '#include "other.h"\n', "other.h": "int x;\n"}))
    patch = patch_to(made, {"load.cuh": HELPER.replace("::cluster", "::cta"), "other.h": "not code\n"})
    assert [(edit["path"], edit["outcome"]) for edit in reviewed(made, patch)["edits"]] == [
        ("load.cuh", "unit"),
        ("other.cu", "failed"),
    ]


def test_a_patch_that_does_not_apply_exits_2(project):
    made = project(library())
    patch = blind_patch(made)
    made.write({"load.cuh": "// empty\n"})
    result = made.run("verify", patch)
    assert (result.exit_code, "does not apply" in result.stderr) == (2, True)


OLD, NEW = b"one\ntwo\n\nthree\n", b"one\n2\n\nthree\n"
DIFF = b"--- a/k.cu\n+++ b/k.cu\n@@ -1,4 +1,4 @@\n one\n-two\n+2\n \n three\n"


def applied(root, patch):
    return {each.old.name: None if each.absent == "after" else each.new.data for each in read_patch(patch, root, root)}


@pytest.mark.parametrize(
    "patch",
    [
        DIFF,
        codecs.BOM_UTF8 + DIFF,
        DIFF.replace(b"\n", b"\r\n"),
        DIFF.replace(b"\n", b"\r\n").decode().encode("utf-16"),
        DIFF.decode().encode("utf-16-be"),
        DIFF.removesuffix(b"\n"),
        DIFF.replace(b"\n \n", b"\n\n"),
        DIFF.replace(b"a/k.cu", b"k.cu").replace(b"b/k.cu", b"k.cu"),
        DIFF.replace(b"a/k.cu", b"old/k.cu\t2020-01-01").replace(b"b/k.cu", b"new/k.cu\t2020-01-01"),
        DIFF.replace(b"a/k.cu", b"k.cu.orig").replace(b"b/k.cu", b"k.cu"),
        DIFF.replace(b"-1,4 +1,4", b"-7,4 +7,4"),
        b"From 0 Mon Sep 17 00:00:00 2001\nSubject: Gr\xf6\xdfe\n\n---\n k.cu | 2 +-\n\n" + DIFF + b"-- \n2.39.0\n\n",
    ],
)
def test_patches_are_read_as_people_save_them(project, patch):
    assert applied(project({"k.cu": OLD}, git=False).root, patch) == {"k.cu": NEW}


def test_a_patch_applies_to_a_file_with_other_line_ends_and_from_a_subfolder(project):
    root = project({"src/k.cu": OLD.replace(b"\n", b"\r\n")}, git=False).root
    (revision,) = read_patch(DIFF, root, root / "src")
    assert (revision.old.name, revision.new.data) == ("src/k.cu", b"one\r\n2\n\r\nthree\r\n")


@pytest.mark.parametrize("flags", [(), ("--binary",), ("--color=always",), ("-U0",), ("--no-prefix",)], ids=str)
def test_each_form_of_git_diff_beside_a_picture(project, flags):
    made = project({"src/k.cu": OLD, "a.png": b"\x89\0\0old"})
    made.write({"src/k.cu": NEW, "a.png": b"\x89\0\0new"})
    patch = made.git("diff", *flags).encode()
    made.git("checkout", ".")
    assert applied(made.root, patch)["src/k.cu"] == NEW


def test_a_series_with_renames_odd_names_and_no_final_newline(project):
    made = project({"caf\xe9 a.cu": OLD, "gone.cu": b"gone\n", "old.cu": OLD * 9})
    made.write({"caf\xe9 a.cu": NEW, "new dir/b.cu": b"b"})
    made.commit()
    made.write({"caf\xe9 a.cu": NEW + b"end"})
    made.git("rm", "--quiet", "gone.cu")
    made.git("mv", "old.cu", "moved.cu")
    made.commit()
    series = made.git("format-patch", "--stdout", "HEAD~2").encode()
    made.git("reset", "--hard", "--quiet", "HEAD~2")
    expected = {
        "caf\xe9 a.cu": NEW + b"end",
        "new dir/b.cu": b"b",
        "gone.cu": None,
        "old.cu": None,
        "moved.cu": OLD * 9,
    }
    assert applied(made.root, series) == expected


@pytest.mark.parametrize(
    "name", ["b/../out.cu", "/tmp/out.cu", "{root}/k.cu", "b/link/out.cu", "b/.git/hooks/pre-commit"]
)
def test_a_path_that_leaves_the_tree_is_refused(project, name):
    made = project({}, git=False)
    (made.root / "link").symlink_to(made.root.parent)
    with pytest.raises(PtxfixError, match="leaves the tree"):
        applied(made.root, f"--- /dev/null\n+++ {name.format(root=made.root)}\n@@ -0,0 +1 @@\n+x\n".encode())


@pytest.mark.parametrize(
    ("patch", "message"),
    [
        (b"", "does not apply"),
        (DIFF[:-12], "does not apply"),
        (b"diff --git a/k b/k\nnew file mode 120000\n", "a link"),
    ],
)
def test_what_is_no_patch_gets_a_message(tmp_path, patch, message):
    with pytest.raises(PtxfixError, match=message):
        applied(tmp_path, patch)


@pytest.mark.slow
def test_a_patch_that_removes_an_included_header_fails(project):
    made = project(library())
    made.git("rm", "--quiet", "load.cuh")
    (edit,) = reviewed(made, patch_to(made, {}))["edits"]
    assert (edit["path"], "no longer builds" in edit["reason"]) == ("k.cu", True)


@pytest.mark.slow
def test_renaming_a_fixed_header_draws_no_warning_about_toolkits(project):
    made = project(library())
    made.run("apply", "--commit", "--no-verify")
    made.git("mv", "load.cuh", "fetch.cuh")
    report = reviewed(made, patch_to(made, {"k.cu": library()["k.cu"].replace("load.cuh", "fetch.cuh")}))
    assert (report["passed"], report["warnings"]) == (True, [])
    assert "alters the code of no unit" in report["edits"][0]["reason"]


@pytest.mark.slow
def test_a_copy_that_only_the_compiler_proved_is_proved_again(project):
    def unit(more=""):
        body = f"__cluster_barrier_arrive(); __cluster_barrier_wait(); void* to = buf;\n{more}\nload(to, src, &bar);"
        return {"k.cu": HELPER.replace("::cluster", "::cta") + kernel(body)}

    made = project(unit())
    peer = "#ifdef PAIR\nto = __cluster_map_shared_rank(to, 1);\n#endif"
    assert [reviewed(made, patch_to(made, unit(each)))["passed"] for each in ("__syncthreads();", peer)] == [
        True,
        False,
    ]


@pytest.mark.slow
def test_a_kernel_that_gains_the_call_fails_though_another_loses_it(project):
    def header(first, second):
        helpers = HELPER + HELPER.replace("::cluster", "::cta").replace("load", "fixed")
        return helpers + kernel(f"{first}(buf, src, &bar);", "one") + kernel(f"{second}(buf, src, &bar);", "two")

    units = {"a.cu": '#define NONE\n#include "k.cuh"\n', "b.cu": '// the larger unit\n#include "k.cuh"\n'}
    made = project({"k.cuh": f"#ifndef NONE\n{header('load', 'fixed')}#endif\n", **units})
    report = reviewed(made, patch_to(made, {"k.cuh": f"#ifndef NONE\n{header('fixed', 'load')}#endif\n"}))
    assert ["brings the call back" in edit["reason"] for edit in report["edits"]] == [True]


@pytest.mark.slow
def test_a_change_to_other_instructions_is_said_not_to_be_judged(project):
    made = project(library())
    doubled = made.read("load.cuh").decode().replace("::cluster", "::cta").replace("16, [", "32, [")
    assert any("not judged" in each for each in reviewed(made, patch_to(made, {"load.cuh": doubled}))["warnings"])


@pytest.mark.parametrize(
    ("flags", "faults"),
    [
        ("-DROWS=2 -DOTHER", []),
        ("-DROWS=4", ["unproven"]),
        ("-DROWS=2 -gencode arch=compute_90,code=sm_120", ["wrong"]),
    ],
)
@pytest.mark.slow
def test_a_change_to_the_builds_flags_fails_where_it_may_reach_a_copy(project, flags, faults):
    made = project({"k.cu": HELPER + kernel() + "int rows = ROWS;\n", "Makefile": "all:\n\tnvcc -DROWS=2 -c k.cu\n"})
    made.run("apply", "--no-verify")
    made.commit()
    report = reviewed(made, patch_to(made, {"Makefile": f"all:\n\tnvcc {flags} -c k.cu\n"}))
    assert [edit["fault"] for edit in report["edits"]] == faults
