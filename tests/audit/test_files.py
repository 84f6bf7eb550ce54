"""Wheels and folders, and what is in them that cannot be read."""

import io
import os
import struct
import zipfile

import pytest

from ptxfix._audit import containers
from tests.audit.kernels import BEFORE, code, run


def zipped(members, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def test_a_wheel_names_its_package_and_member(library, audit, tmp_path):
    wheel = tmp_path / "fast_ops-1.2.post1-cp312-abi3-linux_x86_64.whl"
    wheel.write_bytes(zipped({"ops/_C.abi3.so": library.read_bytes(), "ops/__init__.py": "", "ops/notes": "text"}))
    found = audit(wheel)
    assert (found.kernels, found.skipped) == (BEFORE, {})
    assert (found.values("file"), found.values("origin")) == ({f"{wheel}!ops/_C.abi3.so"}, {"fast-ops 1.2.post1"})


def test_nothing_is_written_by_a_members_name(cubin, audit, tmp_path, monkeypatch):
    scratch = tmp_path / "a" / "scratch"
    scratch.mkdir(parents=True)
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    monkeypatch.chdir(scratch)
    names = ["../up.cubin", f"{tmp_path}/absolute.cubin", "here.cubin"]
    (tmp_path / "k.whl").write_bytes(zipped(dict.fromkeys(names, cubin.read_bytes())))
    before = set(tmp_path.rglob("*"))
    assert len(audit(tmp_path / "k.whl").values("file")) == len(names)
    assert set(tmp_path.rglob("*")) == before


def test_one_bad_member_does_not_hide_the_others(cubin, audit, tmp_path):
    (tmp_path / "k.whl").write_bytes(zipped({"a.cubin": cubin.read_bytes()[:900], "b.cubin": cubin.read_bytes()}))
    found = audit(tmp_path / "k.whl")
    assert (found.exit_code, found.kernels, list(found.skipped)) == (1, BEFORE, [f"{tmp_path}/k.whl!a.cubin"])


def test_nesting_is_followed_to_its_limit(cubin, audit, tmp_path):
    data = cubin.read_bytes()
    for _ in range(containers.NESTING):
        data = zipped({"in.whl": data})
    (tmp_path / "within.whl").write_bytes(data)
    (tmp_path / "past.whl").write_bytes(zipped({"in.whl": data}))
    assert audit(tmp_path / "within.whl").kernels == BEFORE
    assert "nested past the limit" in "".join(audit(tmp_path / "past.whl").skipped.values())


@pytest.mark.parametrize(("size", "limit"), [(2**30, "200 times its packed size"), (2**40, "4 GiB")])
def test_a_member_past_a_limit_is_refused_unread(cubin, audit, tmp_path, size, limit):
    with zipfile.ZipFile(tmp_path / "k.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
        wheel.writestr("k.cubin", cubin.read_bytes())
        wheel.getinfo("k.cubin").file_size = size
    found = audit(tmp_path / "k.whl")
    assert found.exit_code == 2
    assert found.skipped[f"{tmp_path}/k.whl!k.cubin"].endswith(f"past the limit of {limit}")


def test_a_folder_reads_each_file_once_by_its_own_name(library, audit, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libk.so.1").write_bytes(library.read_bytes())
    (tmp_path / "lib/libk.so").symlink_to("libk.so.1")
    (tmp_path / "alias").symlink_to("lib")
    (tmp_path / "lib/up").symlink_to("..")
    (tmp_path / "loop").symlink_to("loop")
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "libc.so").write_text("/* GNU ld script */ GROUP ( libc.so.6 )")
    (tmp_path / "weights.pt").write_bytes(b"PK\x03\x04 is not opened")
    (tmp_path / "arm32.so").write_bytes(b"\x7fELF\x01\x01" + bytes(60))
    found = audit(tmp_path, tmp_path / "lib/libk.so")
    assert (len(found.report["kernels"]), found.skipped) == (len(BEFORE), {})
    assert found.values("file") == {f"{tmp_path}/lib/libk.so.1"}


@pytest.mark.parametrize("stub", [b"MZ\x90\0", b"MZx\0", b"MZP\0"])
@pytest.mark.slow
def test_a_dll_from_any_linker(build, audit, tmp_path, stub):
    (tmp_path / "k.dll").write_bytes(stub + bytes(508) + build("k.fatbin", *code("sm_120")).read_bytes())
    assert audit(tmp_path).kernels == BEFORE


@pytest.mark.parametrize("form", ["pe-x86-64", "pe-bigobj-x86-64", "pei-x86-64"])
@pytest.mark.slow
def test_a_windows_object_whole_and_cut_short(build, audit, tmp_path, form):
    if form not in run("objcopy", "--info"):
        pytest.skip(f"this objcopy cannot write {form}")
    run(
        "objcopy",
        "-I",
        "binary",
        "-B",
        "i386:x86-64",
        "-O",
        form,
        build("k.fatbin", *code("sm_120")),
        tmp_path / "k.obj",
    )
    run("ar", "rcS", tmp_path / "k.lib", tmp_path / "k.obj")
    found = audit(tmp_path / "k.lib")
    assert (found.kernels, found.skipped) == (BEFORE, {})
    for size in (56, 2000):
        (tmp_path / "cut.obj").write_bytes((tmp_path / "k.obj").read_bytes()[: size + 10])
        assert "truncated" in audit(tmp_path / "cut.obj").skipped[f"{tmp_path}/cut.obj"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("folder/notes.txt", b"text"),
        ("pure-1-py3-none-any.whl", zipped({"a.py": ""})),
        ("k.lib", b"!<arch>\n"),
        ("libc.so", b"GROUP ( libc.so.6 )"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.slow
def test_a_named_path_with_nothing_to_read_is_not_clean(build, audit, tmp_path, name, content):
    (tmp_path / "folder").mkdir()
    (tmp_path / name).write_bytes(content)
    named = tmp_path / name.partition("/")[0]
    found = audit(build("k.cubin", *code("sm_90")), named)
    assert (found.exit_code, list(found.skipped)) == (2, [str(named)])


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("empty.so", b"", "the file is empty"),
        ("lfs.cubin", b"version https://git-lfs.example/spec/v1\n", "not an ELF file"),
        ("short.so.1", b"\x7fELF\x02\x01\x01", "truncated"),
        ("shorter", b"\x7fELF", "truncated"),
        ("cut.whl", zipped({"a": "b"})[:-30], "truncated"),
        ("bzip.whl", zipped({"a.so": "b"}, zipfile.ZIP_BZIP2), "zip method 12"),
        ("cut.a", b"!<arch>\nk.o/", "truncated"),
        ("whole.obj", b"\0\0\xff\xff\1\0\x64\x86" + bytes(60), "/GL"),
        ("k.cubin.zst", b"\x28\xb5\x2f\xfd", "unpack it"),
        ("new.fatbin", struct.pack("<IHHQ", 0xBA55ED50, 2, 16, 0), "unknown version 2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_named_and_not_clean(audit, cli, tmp_path, name, content, reason):
    (tmp_path / name).write_bytes(content)
    found = audit(tmp_path)
    ((path, why),) = found.skipped.items()
    assert found.exit_code == 2 and path.startswith(f"{tmp_path}/{name}") and reason in why
    for form in ("text", "markdown"):
        output = " ".join(cli(tmp_path, "--format", form).stdout.split())
        assert name in output and "The audit is incomplete" in output


def test_a_named_file_must_be_code(audit, tmp_path):
    (tmp_path / "k.py").write_text("print()")
    os.mkfifo(tmp_path / "pipe")
    assert list(audit(tmp_path).skipped) == [str(tmp_path)]
    assert audit(tmp_path / "k.py").exit_code == 2
    assert audit(tmp_path / "pipe").skipped == {f"{tmp_path}/pipe": "not a regular file"}


def test_a_broken_link_to_a_library_is_named(audit, tmp_path):
    (tmp_path / "libk.so").symlink_to("gone.so")
    assert audit(tmp_path).skipped == {f"{tmp_path}/libk.so": "No such file or directory"}


def test_a_folder_that_cannot_be_listed_is_named(audit, tmp_path, monkeypatch):
    def refuse(path):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(os, "scandir", refuse)  # permissions do not stop root
    assert audit(tmp_path).skipped == {str(tmp_path): "Permission denied"}
