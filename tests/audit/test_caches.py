import hashlib
import os
import sqlite3
import struct
import sys
from contextlib import closing

import pytest

from tests.audit.kernels import BEFORE, TENSOR, code, run

VARIABLES = [
    "XDG_CACHE_HOME",
    "TRITON_HOME",
    "TRITON_CACHE_DIR",
    "CUDA_TILE_CACHE_DIR",
    "CUPY_CACHE_DIR",
    "FLASHINFER_WORKSPACE_BASE",
    "FLASHINFER_CUBIN_DIR",
    "TORCH_EXTENSIONS_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "VLLM_CACHE_ROOT",
    "DG_JIT_CACHE_DIR",
    "TILELANG_CACHE_DIR",
    "CUTE_DSL_CACHE_DIR",
    "LOGNAME",
    "LNAME",
    "USERNAME",
]
TRITON = """
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

@triton.jit
def by_descriptor(source, out):
    tl.store(out + tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :], source.load([0, 0]))

@triton.jit
def by_pointer(source, out):
    tl.store(out + tl.arange(0, 32), tl.load(source + tl.arange(0, 32)))

for kernel, source in ((by_descriptor, "tensordesc<fp32[32,32]>"), (by_pointer, "*fp32")):
    program = triton.compiler.ASTSource(kernel, {"source": source, "out": "*fp32"})
    triton.compile(program, target=GPUTarget("cuda", 120, 32))
"""
CUTILE = """
import io
import cuda.tile as ct
from cuda.tile.compilation import ArrayConstraint, CallingConvention, KernelSignature, export_kernel

@ct.kernel
def copy(source, out):
    ct.store(out, (ct.bid(0), 0), ct.load(source, (ct.bid(0), 0), (64, 64)))

array = ArrayConstraint(
    ct.float16, 2, index_dtype=ct.int32, stride_lower_bound_incl=0, alias_groups=(), may_alias_internally=False
)
signature = KernelSignature([array, array], CallingConvention.cutile_python_v1())
export_kernel(copy, [signature], io.BytesIO(), gpu_code="sm_120", output_format="cubin")
"""


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USER", "someone")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    return tmp_path


def put(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)


def execute(home, script):
    (home / "script.py").write_text(script)
    run(sys.executable, home / "script.py")


def snapshot(folder):
    return {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in folder.rglob("*") if file.is_file()}


@pytest.mark.slow
def test_what_triton_3_6_compiled(home, audit, cli):
    execute(home, TRITON)
    found = audit("--caches")
    assert (found.kernels, len(found.report["kernels"]), found.skipped) == ({"by_descriptor": [TENSOR]}, 1, {})
    text = cli("--caches").stdout
    assert "Triton cache: 1 of 2 kernels" in text and "Upgrade Triton" in text and "ptxfix apply" not in text


@pytest.mark.slow
def test_what_cutile_compiled(home, cli):
    execute(home, CUTILE)
    before = snapshot(home)
    result = cli("--caches")
    assert result.exit_code == 0 and "none of 1 kernel for sm_12x" in result.stdout
    assert snapshot(home) == before


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_cutiles_database_is_left_as_it_was(home, cubin, audit, monkeypatch, journal):
    folder = home / "odd ?#% name"
    folder.mkdir()
    monkeypatch.setenv("CUDA_TILE_CACHE_DIR", str(folder))
    with closing(sqlite3.connect(folder / "cache.db")) as database, database:
        database.execute(f"PRAGMA journal_mode={journal}")
        database.execute("CREATE TABLE cache (key TEXT PRIMARY KEY, blob BLOB)")
        database.executemany("INSERT INTO cache VALUES (?, ?)", [("bad", b"?"), ("good", cubin.read_bytes())])
    before = snapshot(folder)
    found = audit("--caches")
    assert (found.values("file"), list(found.skipped)) == ({f"{folder}/cache.db!good"}, [f"{folder}/cache.db!bad"])
    assert snapshot(folder) == before


@pytest.mark.parametrize("content", [b"", b"SQLite format 3\0" + bytes(200)], ids=["empty", "damaged"])
def test_a_broken_database_is_not_clean(home, audit, content):
    put(home / ".cache/cutile-python/cache.db", content)
    assert audit("--caches").exit_code == 2


@pytest.mark.parametrize("names", [b"", b"\x93CUPYNE\0" + struct.pack("<II2sI1s", 2, 2, b"_Z", 1, b"k")], ids=len)
def test_cupys_layout(home, cubin, audit, names):
    payload = names + cubin.read_bytes()[:-1]  # CuPy 14 drops the last byte
    put(home / ".cupy/kernel_cache/1f.cubin", hashlib.sha1(payload).hexdigest().encode() + payload)
    found = audit("--caches")
    assert (found.kernels, found.values("origin"), found.skipped) == (BEFORE, {"CuPy cache"}, {})


@pytest.mark.parametrize(
    ("variable", "folder", "tool"),
    [
        (None, ".cache/flashinfer/0.7/120a/cached_ops", "FlashInfer"),
        ("FLASHINFER_WORKSPACE_BASE", "moved/.cache/flashinfer", "FlashInfer"),
        ("FLASHINFER_CUBIN_DIR", "moved", "FlashInfer cubin"),
        (None, ".cache/torch_extensions/py312_cu130", "torch extensions"),
        ("XDG_CACHE_HOME", "moved/torch_extensions", "torch extensions"),
        ("TORCH_EXTENSIONS_DIR", "moved", "torch extensions"),
        ("TRITON_HOME", "moved/.triton/cache", "Triton"),
        ("TRITON_CACHE_DIR", "moved", "Triton"),
        ("CUPY_CACHE_DIR", "moved", "CuPy"),
        ("TORCHINDUCTOR_CACHE_DIR", "moved", "torch.compile"),
        (None, "torchinductor_someone", "torch.compile"),
        (None, ".cache/vllm", "vLLM"),
        ("VLLM_CACHE_ROOT", "moved", "vLLM"),
        (None, ".deep_gemm/cache", "DeepGEMM"),
        ("DG_JIT_CACHE_DIR", "moved", "DeepGEMM"),
        (None, ".tilelang/cache", "TileLang"),
        ("TILELANG_CACHE_DIR", "moved", "TileLang"),
        (None, "someone/cutlass_python_cache", "CuTe DSL"),
        ("CUTE_DSL_CACHE_DIR", "moved", "CuTe DSL"),
    ],
)
@pytest.mark.slow
def test_each_cache_is_found_and_its_objects_are_not_counted_twice(
    home, build, library, audit, monkeypatch, variable, folder, tool
):
    if variable:
        monkeypatch.setenv(variable, str(home / "moved"))
    put(home / folder / "op/op.so", library.read_bytes())
    put(home / folder / "op/k.cuda.o", build("k.o", *code("sm_120")).read_bytes())
    found = audit("--caches")
    assert (found.values("origin"), found.values("file")) == ({f"{tool} cache"}, {f"{home}/{folder}/op/op.so"})


def test_a_user_with_no_name(home, cubin, audit, monkeypatch):
    monkeypatch.delenv("USER")
    monkeypatch.setattr(os, "getuid", lambda: 987_654)
    put(home / "torchinductor_uid_987654/k.cubin", cubin.read_bytes())
    put(home / "cutlass_python_cache/k.cubin", cubin.read_bytes())
    assert audit("--caches").values("origin") == {"torch.compile cache", "CuTe DSL cache"}


@pytest.mark.slow
def test_cute_dsls_layout(home, build, audit):
    """MLIR bytecode with the fatbin as a string, and a checksum."""
    file = home / "someone/cutlass_python_cache/cute_dsl_0e.mlir"
    put(file, b"ML\xefR\rMLIR23.0.0git\0" + build("k.fatbin", *code("sm_120a")).read_bytes() + bytes(900))
    assert audit("--caches").kernels == audit(file).kernels == BEFORE
    file.write_bytes(file.read_bytes()[:4000])
    assert list(audit("--caches").skipped) == [str(file)]


def test_no_cache_at_all(home, cli):
    result = cli("--caches")
    assert result.exit_code == 0 and f"Triton cache: none at {home}/.triton/cache" in " ".join(result.stdout.split())
    assert not list(home.iterdir())


def test_a_cache_that_cannot_be_looked_at_is_not_clean(home, audit):
    (home / ".triton").symlink_to(".triton")
    assert audit("--caches").skipped == {f"{home}/.triton/cache": "Too many levels of symbolic links"}


def test_a_named_database_must_be_cutiles(audit, tmp_path):
    with closing(sqlite3.connect(tmp_path / "other.db")) as database:
        database.execute("CREATE TABLE notes (text)")
    assert list(audit(tmp_path / "other.db").skipped.values()) == ["a database, but not cuTile's cache"]
