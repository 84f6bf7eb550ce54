import json
import sys
import venv

import pytest

from tests.audit.kernels import BEFORE


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    venv.create(tmp_path / "env", symlinks=True)
    return next((tmp_path / "env").glob("lib/python*/site-packages"))


def install(site, name, version, files, **metadata):
    files = files | {f"{name}-{version}.dist-info/METADATA": f"Name: {name}\nVersion: {version}\n".encode()}
    files |= {f"{name}-{version}.dist-info/{key}.json": json.dumps(value).encode() for key, value in metadata.items()}
    files[f"{name}-{version}.dist-info/RECORD"] = "".join(f'"{file}",,\n' for file in [*files, "gone.so"]).encode()
    for file, content in files.items():
        (site / file).parent.mkdir(parents=True, exist_ok=True)
        (site / file).write_bytes(content)


def test_names_the_distribution_and_runs_none_of_it(site, library, audit, cli, tmp_path):
    trap = f"import pathlib; pathlib.Path({str(tmp_path / 'ran')!r}).touch()\n".encode()
    files = dict.fromkeys(["ops/__init__.py", "ops.pth", "sitecustomize.py"], trap)
    install(site, "ops", "1.2", files | {"ops/a, b.so": library.read_bytes()})
    install(site, "pure", "3", {"pure.py": b""})
    found = audit("--env", tmp_path / "env/bin/python")
    assert (found.exit_code, found.kernels, found.skipped) == (1, BEFORE, {})
    assert (found.values("origin"), found.values("file")) == ({"ops 1.2"}, {f"{site}/ops/a, b.so"})
    text = " ".join(cli("--env", tmp_path / "env").stdout.split())
    assert "2 distributions" in text and "ops 1.2: 5 of 7 kernels" in text
    assert not (tmp_path / "ran").exists()


def test_the_default_is_the_active_environment(site, cubin, audit, tmp_path, monkeypatch):
    install(site, "ops", "1", {"k.cubin": cubin.read_bytes()})
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "env"))
    assert audit("--env").kernels == BEFORE
    monkeypatch.delenv("VIRTUAL_ENV")
    monkeypatch.setattr(sys, "executable", str(tmp_path / "env/bin/python"))
    assert audit("--env").kernels == BEFORE


def test_code_that_no_record_lists(site, cubin, audit, tmp_path):
    for folder in ("source tree", "source tree/.venv", site / "built"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "k.cubin").write_bytes(cubin.read_bytes())
    (tmp_path / "source tree/.venv/pyvenv.cfg").touch()
    link = {"url": (tmp_path / "source tree").as_uri(), "dir_info": {"editable": True}}
    install(site, "editable", "0", {}, direct_url=link)
    install(tmp_path / "elsewhere", "linked", "2", {"k.cubin": cubin.read_bytes()})
    (site / "more.pth").write_text(f"{tmp_path}/elsewhere\n")
    assert {(kernel["origin"], kernel["file"]) for kernel in audit("--env", tmp_path / "env").report["kernels"]} == {
        ("editable 0", f"{tmp_path}/source tree/k.cubin"),
        ("linked 2", f"{tmp_path}/elsewhere/k.cubin"),
        (f"{site} (listed by no distribution)", f"{site}/built/k.cubin"),
    }


@pytest.mark.parametrize(("file", "content"), [("RECORD", b"\xff\xfe"), ("METADATA", b"\xff"), ("METADATA", b"")])
def test_broken_metadata_hides_no_code(site, cubin, audit, tmp_path, file, content):
    install(site, "ops", "1", {"k.cubin": cubin.read_bytes()})
    (site / "ops-1.dist-info" / file).write_bytes(content)
    assert audit("--env", tmp_path / "env").kernels == BEFORE


@pytest.mark.parametrize(
    ("name", "message", "is_run"),
    [("app", "not named like a Python", False), ("python3", "does not answer as a Python", True)],
)
def test_what_is_no_interpreter(cli, tmp_path, name, message, is_run):
    (tmp_path / name).write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    (tmp_path / name).chmod(0o755)
    result = cli("--env", tmp_path / name)
    assert (result.exit_code, (tmp_path / "ran").exists()) == (2, is_run) and message in result.stderr
    assert "is neither" in cli("--env", tmp_path).stderr
