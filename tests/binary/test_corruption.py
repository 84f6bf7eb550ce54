"""Damaged files give a message, never a traceback or a hang. PTXFIX_FUZZ_ROUNDS sets how many each seed makes."""

import os
import random
import sqlite3
import struct
import zipfile
from contextlib import closing

import lz4.block
import pytest
import zstandard

from ptxfix._audit import inputs, scan
from ptxfix._audit.ptx import read_ptx
from ptxfix._binary.cubin import read_cubin
from ptxfix._errors import PtxfixError
from ptxfix._report.audit import Report, as_json, as_markdown, as_text
from tests.audit.kernels import BEFORE, code, run
from tests.audit.test_ptx import HEAD
from tests.binary.test_formats import compressed

pytestmark = pytest.mark.slow

ROUNDS = int(os.environ.get("PTXFIX_FUZZ_ROUNDS", "150"))
EDGES = [0, 1, 0x7F, 0xFF, 0xFFFF, 2**31 - 1, 2**31, 2**32 - 1, 2**63 - 1, 2**63, 2**64 - 1]
BUILDS = {
    "cubin": ("k.cubin", *code("sm_120")),
    "relocatable": ("k.cubin", *code("sm_120"), "-rdc=true"),
    "plain": ("k.fatbin", *code("sm_90", "sm_120"), *compressed("none")),
    "lz4": ("k.fatbin", *code("sm_90", "sm_120"), *compressed("speed")),
    "zstd": ("k.fatbin", *code("sm_90", "sm_120"), *compressed("size")),
    "group": ("k.fatbin", *code("sm_120f", "sm_121a"), "--concat", *compressed("size")),
    "ptx": ("k.ptx", *code("sm_120")),
    "object": ("k.o", *code("sm_120"), "-rdc=true"),
    "library": ("libk.so", *code("sm_120")),
}


@pytest.fixture(params=[*BUILDS, "archive", "thin", "wheel", "cupy", "cutile"])
def whole(request, build, tmp_path):
    if request.param in ("archive", "thin"):
        run("ar", "rcT" if request.param == "thin" else "rc", tmp_path / "k.a", build(*BUILDS["object"]))
        return tmp_path / "k.a"
    if request.param == "cupy":
        names = b"\x93CUPYNE\0" + struct.pack("<II1s", 1, 1, b"k")
        (tmp_path / "k.cubin").write_bytes(b"f" * 40 + names + build(*BUILDS["cubin"]).read_bytes())
        return tmp_path / "k.cubin"
    if request.param == "cutile":
        with closing(sqlite3.connect(tmp_path / "cache.db")) as database, database:
            database.execute("CREATE TABLE cache (key TEXT PRIMARY KEY, blob BLOB)")
            database.execute("INSERT INTO cache VALUES ('k', ?)", [build(*BUILDS["cubin"]).read_bytes()])
        return tmp_path / "cache.db"
    if request.param == "wheel":
        with zipfile.ZipFile(tmp_path / "k.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
            wheel.write(build(*BUILDS["zstd"]), "k.fatbin")
        return tmp_path / "k.whl"
    return build(*BUILDS[request.param])


def damaged(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 8, 64])):
        # Headers and tables lie at the two ends.
        near = int(chance.expovariate(1 / chance.choice([64, 512, 4096]))) % len(data)
        at = chance.choice([near, len(data) - 1 - near, chance.randrange(len(data))])
        width = chance.choice([1, 2, 4, 8])
        at -= at % width
        value = chance.choice([chance.choice(EDGES), chance.getrandbits(64), chance.randrange(len(data))])
        data[at : at + width] = value.to_bytes(8, "little")[:width]
    return data


def audited(file, data):
    file.unlink(missing_ok=True)
    file.write_bytes(data)
    return scan.audit(inputs.named(file), 120, lambda _: None)


@pytest.mark.no_cover
def test_seeded_damage(whole, tmp_path):
    chance, data, refused = random.Random(f"{whole.name} {ROUNDS}"), whole.read_bytes(), 0
    for _ in range(ROUNDS):
        audit = audited(tmp_path / f"damaged{whole.suffix}", damaged(data, chance))
        refused += bool(audit.skipped)
        for render in (as_text, as_markdown, as_json):
            assert "\x07" not in render(Report(audit))
    assert 0 < refused < ROUNDS


def test_a_truncated_file_is_never_clean(whole, tmp_path):
    data = whole.read_bytes()
    start = data.index(b".entry") + 20 if whole.suffix == ".ptx" else 0  # PTX that is cut between functions is whole
    for size in [*range(start, start + 7), start + 60, len(data) - 5, *range(start + 100, len(data), len(data) // 20)]:
        audit = audited(tmp_path / f"cut{whole.suffix}", data[:size])
        assert audit.skipped or (whole.suffix in (".ptx", ".db") and audit.kernels), (
            size
        )  # what is left may be readable


def test_a_library_that_is_cut_between_members_is_not_clean(build, tmp_path):
    run("ar", "rcT", tmp_path / "k.a", build(*BUILDS["object"]))
    without_member = (tmp_path / "k.a").read_bytes()[:-60]
    (skipped,) = audited(tmp_path / "cut.a", without_member).skipped
    assert "past its end" in skipped.reason


def fatbin(payload, flags=0, raw_size=0, header_size=64):
    entry = struct.pack("<HHIQI8xI8xQ8xQ", 2, 0x101, header_size, len(payload), len(payload), 120, flags, raw_size)
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entry) + len(payload)) + entry + payload


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (fatbin(zstandard.compress(bytes(100)), 0x8000, 2**40), "past the limit of 1 GiB"),
        (fatbin(zstandard.compress(bytes(2**26)), 0x8000, 100), "to its stated 100 bytes"),
        (fatbin(zstandard.compress(bytes(100)), 0x8000, 101), "to its stated 101 bytes"),
        (fatbin(lz4.block.compress(bytes(2**20), store_size=False), 0x2000, 100), "does not decompress"),
        (fatbin(b"", 0x2000, 100), "does not decompress"),
        (fatbin(b"", 0x8000, 100), "does not decompress"),
        (fatbin(b"\0", 0x2000, 0), "not a 64-bit"),
        (fatbin(b"12345678", 0x1000), "compressed in an unknown way"),
        (fatbin(b"", header_size=0), "a header of 0 bytes"),
        (fatbin(b"not ELF!"), "not a 64-bit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_entry_that_lies(tmp_path, data, reason):
    (skipped,) = audited(tmp_path / "k.fatbin", data).skipped
    assert reason in skipped.reason


def test_what_comes_before_the_damage_is_still_reported(cubin, tmp_path):
    whole = fatbin(cubin.read_bytes())
    audit = audited(tmp_path / "k.fatbin", whole + bytes(8) + whole[:-1])
    assert ({kernel.name for kernel in audit.kernels}, len(audit.skipped)) == (set(BEFORE), 1)


def test_a_syscall_with_no_known_caller_is_not_clean(cubin):
    data = cubin.read_bytes()
    for section_type in (0x70000000, 0x70000001):
        data = data.replace(struct.pack("<I", section_type), struct.pack("<I", 0x7000FFFF))
    with pytest.raises(PtxfixError, match="does not say which function calls it"):
        read_cubin(data)


def test_many_symbols_with_one_huge_name():
    names, symbols = b"k" * 2**20 + b"\0", struct.pack("<IBBH16x", 0, 2, 0x10, 1) * 40_000
    tables = ((3, 64, len(names), 0), (2, 64 + len(names), len(symbols), 0))
    header = struct.pack(
        "<6s2xB7xHH20xQI6xHHH", b"\x7fELF\2\1", 8, 2, 190, 64 + len(names + symbols), 120 << 8, 64, 2, 0
    )
    with pytest.raises(PtxfixError, match="overlap many times"):
        read_cubin(header + names + symbols + b"".join(struct.pack("<4xI16xQQI20x", *each) for each in tables))


@pytest.mark.parametrize("piece", [".func (", ".func .attribute(", "call (", "/*", '"', "cp ", ".entry k ", ".target "])
def test_repeated_openings_in_ptx_take_linear_time(piece):
    """At this size, a pattern that rescans would not end."""
    with pytest.raises(PtxfixError, match="ends inside a function"):
        read_ptx(memoryview(f"{HEAD}{{ {piece * 200_000}".encode()))
