import os
from pathlib import Path

import pytest

from ptxfix._errors import PtxfixError
from ptxfix._limits import FILE_BYTES
from ptxfix._model import Exemption, Options
from ptxfix._source import Source
from ptxfix._workspace import FileKind, Workspace, reading, walk


def opened(made, *paths, **options):
    return Workspace.open(Options(tuple(made.root / path for path in paths or ["."]), **options))


def names(workspace):
    return [source.name for source in workspace.sources]


def selected(workspace):
    return [source.name for source in workspace.sources if workspace.is_selected(source)]


def exemption(workspace, name):
    (source,) = (source for source in workspace.sources if source.name == name)
    return workspace.exemption(source)


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("a.cu", "", FileKind.CUDA),
        ("A.CUH", "x", FileKind.CUDA),
        ("a.cu", b"int x;\0", FileKind.CUDA),
        ("cuda/barrier", "// header\n#ifndef BARRIER\n", FileKind.CUDA),
        ("a.py", "x", FileKind.PYTHON),
        ("tool", "#!/usr/bin/env python3\n", FileKind.PYTHON),
        ("a.ptx", "x", FileKind.PTX),
        ("a.cu.jinja", "x", FileKind.OTHER),
        ("a.cu.txt", "x", FileKind.OTHER),
        ("a.rs", "x", FileKind.OTHER),
        ("a.tmpl", "x".encode("utf-16"), FileKind.OTHER),
        ("kernel.txt", "__global__ void k();", FileKind.OTHER),
        ("notes.txt", "call load_tile", FileKind.BUILD),
        ("README.md", "__global__ void k();", None),
        ("LICENSE", "x", None),
        ("a.cu~", "x", None),
        ("a.cu.orig", "x", None),
        ("fix.mbox", f"From {'0' * 40} Mon\n+__global__", None),
        ("saved", "diff -u a b\n--- a\n+++ b\n", None),
        ("compare", "diff -u a b\nsed -i s/a/b/ k.cu\n", FileKind.OTHER),
        ("report.txt", "local[cluster-copy]: x\n__global__", None),
        ("program", b"\x7fELF\0\0\0" * 5000, None),
    ],
    ids=lambda value: str(value)[:20],
)
def test_kinds(project, name, content, kind):
    workspace = opened(project({name: content}, git=False))
    assert [workspace.kind(source) for source in workspace.sources] == ([kind] if kind else [])
    assert workspace.skipped == ()


def test_everything_is_read_and_little_is_selected(project):
    files = dict.fromkeys(["src/a.cu", "src/build/b.cu", "src/old/c.cu", "tests/d.cu"], "x")
    made = project({**files, ".gitignore": "build/\n"})
    workspace = opened(made, "src", exclude=("old/",))
    assert workspace.root == made.root
    assert names(workspace) == list(files)
    assert selected(workspace) == ["src/a.cu"]
    assert selected(opened(made, "src/build", "src/old/c.cu", exclude=("old/",))) == ["src/build/b.cu", "src/old/c.cu"]


def test_a_tracked_file_is_selected_whatever_the_ignore_rules_say(project):
    made = project({"a.cu": "x"})
    made.write({".gitignore": "*.cu\n", "b.cu": "x"})
    assert selected(opened(made)) == ["a.cu"]


def test_include_directories_are_read_but_not_selected(project):
    outside = project({"lib.h": "x"}, git=False, name="outside")
    workspace = opened(project({"a.cu": "x"}), include_dirs=(outside.root,))
    assert names(workspace) == [str(outside.root / "lib.h"), "a.cu"]
    assert selected(workspace) == ["a.cu"]


def test_a_virtual_environment_is_read_only_where_asked(project):
    made = project({"a.cu": "x", "env/pyvenv.cfg": "", "env/lib/pkg/b.h": "x", "env/lib/other/c.h": "x"}, git=False)
    assert names(opened(made)) == ["a.cu"]
    assert names(opened(made, include_dirs=(made.root / "env/lib/pkg",))) == ["a.cu", "env/lib/pkg/b.h"]


def test_the_projects_files_beside_a_virtual_environment_are_read(project):
    made = project(
        {"trial/pyvenv.cfg": "", "trial/lib/b.h": "x", "trial/a.cu": "x", "trial/include/c.h": "x"}, git=False
    )
    assert names(opened(made)) == ["trial/a.cu", "trial/include/c.h"]


def test_outside_git_the_project_is_found_from_its_signs(project, monkeypatch):
    made = project({"p/setup.py": "", "p/x/a.h": "", "q/include/b.h": "", "q/src/c.cu": ""}, git=False)
    assert opened(made, "p/x/a.h").root == made.root / "p"
    monkeypatch.chdir(made.root)
    assert opened(made, "q").root == made.root / "q"
    monkeypatch.chdir(made.root / "q")
    assert names(opened(made, "q/include")) == names(opened(made, "q/include/b.h")) == ["include/b.h", "src/c.cu"]


@pytest.mark.parametrize(
    ("files", "here", "asked"),
    [
        (["p/CMakeLists.txt", "p/a/CMakeLists.txt", "p/a/k.cu"], "p/a", "p/a"),
        (["p/Makefile", "p/a/b/k.cu"], ".", "p/a/b"),
        (["p/GNUmakefile", "p/a/setup.py", "p/a/k.cu"], "p", "p/a"),
        (["p/.hg/store", "p/a/setup.py", "p/a/k.cu"], "p/a", "p/a"),
        (["p/include/a/k.cuh"], ".", "p/include/a"),
    ],
)
def test_outside_git_the_callers_beside_a_folder_are_read(project, monkeypatch, files, here, asked):
    made = project(dict.fromkeys([*files, "p/other/pair.cu", "q/unrelated.cu"], ""), git=False)
    monkeypatch.chdir(made.root / here)
    assert opened(made, asked).root == made.root / "p"


@pytest.mark.parametrize(
    ("here", "modules", "is_read"),
    [(".", "", True), ("ops", "", False), ("ops", '[submodule "ops"]\n  path = ops # kernels\n', True)],
)
def test_the_checkout_around_another_is_read_if_it_uses_it(project, monkeypatch, here, modules, is_read):
    made = project({"pair.cu": "x", "ops/k.cu": "x", ".gitmodules": modules})
    made.git("init", "ops")
    monkeypatch.chdir(made.root / here)
    assert (str(made.root / "pair.cu") in names(opened(made, "ops"))) is is_read


def test_two_repositories_are_read_without_their_neighbours(project):
    one, two, _ = (project({"a.cu": "x"}, name=name) for name in ("one", "two", "three"))
    assert names(Workspace.open(Options((one.root, two.root)))) == ["one/a.cu", "two/a.cu"]


def test_load_reads_an_included_file_once(project):
    made = project({"a.cu": "x", "table.md": "y"})
    workspace = opened(made)
    assert workspace.load(made.root / "sub/../a.cu") is workspace.sources[0]
    assert workspace.load(made.root / "table.md").text == b"y"
    assert workspace.load(made.root / "table.md") is workspace.load(made.root / "table.md")
    assert [workspace.load(made.root / name) for name in ("none.h", "x" * 5000, "a\0b", ".")] == [None] * 4


def test_a_workspace_in_memory_never_reads_the_disk():
    source = Source(Path("k.cu"), "k.cu", b"x")
    workspace = Workspace.of([source])
    assert workspace.load(Path("sub/../k.cu")) is source
    assert workspace.load(Path(__file__)) is None
    assert (workspace.is_selected(source), workspace.exemption(source)) == (True, None)


def test_an_overlay_leaves_the_original_alone(project):
    made = project({"a.cu": "old", "b.cu": "b"})
    workspace = opened(made)
    other = workspace.overlaid({"a.cu": b"new", "b.cu": None, "c.cu": b"c"})
    assert {source.name: source.data for source in other.sources} == {"a.cu": b"new", "c.cu": b"c"}
    assert other.load(made.root / "b.cu") is None
    assert [source.data for source in workspace.sources] == [b"old", b"b"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-be"])
def test_an_oversized_file_is_searched_across_chunks(project, encoding):
    made = project({}, git=False)
    with (made.root / "big.h").open("wb") as file:
        file.seek(FILE_BYTES - 4)
        file.write(" load_tile ".encode(encoding))
    workspace = opened(made)
    assert [each.path for each in workspace.unread_mentioning(b"load_tile")] == ["big.h"]
    assert "over the limit of 32 MiB" in workspace.skipped[0].reason
    assert workspace.unread_mentioning(b"store_tile") == ()


def test_a_broken_wide_file_is_unread(project):
    workspace = opened(project({"a.cu": "load_tile();".encode("utf-16")[:-1]}, git=False))
    assert workspace.sources == ()
    assert "utf-16" in workspace.unread_mentioning(b"load_tile")[0].reason


def test_what_cannot_be_read_may_mention_anything(project, monkeypatch):
    made = project({"a.cu": "x", "closed/b.cu": "x"}, git=False)
    scandir = os.scandir

    def refuse(path, *_, **__):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(reading, "open", refuse, raising=False)  # file modes do not stop root
    monkeypatch.setattr(os, "scandir", lambda path: refuse(path) if str(path).endswith("closed") else scandir(path))
    assert [each.path for each in opened(made).unread_mentioning(b"anything")] == ["a.cu", "closed"]


def test_a_large_tree_stays_on_disk_and_notices_a_change(project, monkeypatch):
    monkeypatch.setattr(reading, "HELD_BYTES", -1)
    made = project({"a.cu": "a" * 20_000, "b.cu": "b" * 20_000}, git=False)
    first, second = opened(made).sources
    assert first.text == first.data == b"a" * 20_000
    made.write({"b.cu": "changed"})
    with pytest.raises(PtxfixError, match=r"b\.cu changed"):
        second.line(1)


def test_links_give_one_source_for_each_real_file(project):
    made = project({"src/a.cu": "x"}, git=False)
    links = {"alias.cu": "src/a.cu", "again": "src", "src/up": "..", "above": "..", "loop.h": "loop.h"}
    for name, target in links.items():
        (made.root / name).symlink_to(target)
    os.mkfifo(made.root / "pipe.cu")
    workspace = opened(made)
    assert names(workspace) == ["src/a.cu"]
    assert [each.path for each in workspace.skipped] == ["above", "loop.h"]


def test_a_link_to_a_huge_folder_is_named(project, monkeypatch):
    monkeypatch.setattr(walk, "LINKED_FILES", 1)
    made = project({})
    (made.root / "data").symlink_to(project({"a.h": "", "b.h": ""}, git=False, name="outside").root)
    assert [each.path for each in opened(made).skipped] == ["data"]


def test_a_named_file_that_is_no_code_is_named(project):
    assert opened(project({"README.md": "x"}), "README.md").skipped == (("README.md", "is not source code"),)


@pytest.mark.parametrize(
    ("name", "content", "kind", "origin"),
    [
        ("third_party/lib/a.h", "", Exemption.VENDORED, "third_party/lib"),
        ("x/3rdparty/cutlass/a.h", "", Exemption.VENDORED, "NVIDIA/cutlass"),
        ("csrc/cutlass-3.5/include/a.h", "", Exemption.VENDORED, "NVIDIA/cutlass"),
        ("a.py", "# Vendored from upstream\n", Exemption.VENDORED, "Vendored from upstream"),
        ("a.h", "/* Licence\n */\n#pragma once\n// Generated by gen.py\n", Exemption.GENERATED, "Generated by gen.py"),
        ("a.h", "\ufeff// This file was automatically generated.\r\n", Exemption.GENERATED, "automatically"),
        ("a.py", '"""Kernels. DO NOT EDIT."""\n', Exemption.GENERATED, "DO NOT EDIT"),
        ("generated/a.h", "", Exemption.GENERATED, "folder"),
        ("gemm_0123456789abcdef01_kernel.cu", "", Exemption.GENERATED, "hash"),
    ],
)
def test_code_that_is_not_ours(project, name, content, kind, origin):
    made = project({name: content, "setup.py": ""}, git=False)
    found = exemption(opened(made), name)
    assert found[0] is kind
    assert origin in found[1]
    assert exemption(opened(made, name), name) is None
    assert exemption(opened(made, edit=(name,)), name) is None


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("include/cutlass/arch/a.h", ""),
        ("external_api.h", ""),
        ("a.h", "// The address must be generated by mapa.\n"),
        ("a.h", "// These helpers do not modify the tensor map.\n"),
        ("gen.py", 'import os\nHEADER = """// Generated by gen.py. Do not edit."""\n'),
    ],
)
def test_code_that_only_looks_as_if_it_were_not_ours(project, name, content):
    assert exemption(opened(project({name: content}, git=False)), name) is None


def test_a_path_lifts_only_the_exemptions_that_cover_it(project):
    made = project({"vendor/cutlass/include/a.h": "", "vendor/cutlass/deps/b.h": ""})
    for path in ("vendor", "vendor/cutlass"):
        assert exemption(opened(made, path), "vendor/cutlass/include/a.h") is None
        assert exemption(opened(made, path), "vendor/cutlass/deps/b.h")[0] is Exemption.VENDORED


def test_settings_and_attributes_mark_more_code(project):
    attributes = "made/** linguist-generated\nvendor/** -linguist-vendored\n"
    made = project({".gitattributes": attributes, "made/a.h": "", "vendor/b.h": "", "theirs/c.h": ""})
    workspace = opened(made, vendored=("/theirs",))
    assert exemption(workspace, "made/a.h")[0] is Exemption.GENERATED
    assert exemption(workspace, "vendor/b.h") is None
    assert exemption(workspace, "theirs/c.h")[0] is Exemption.VENDORED
    assert exemption(opened(made, "made"), "made/a.h") is None
    assert exemption(opened(made, "theirs", vendored=("/theirs",)), "theirs/c.h") is None
