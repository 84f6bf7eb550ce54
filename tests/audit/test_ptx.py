"""PTX that the driver would compile. ptxas stands in for the driver's compiler."""

import pytest

from ptxfix._audit.loading import loaded
from ptxfix._audit.ptx import read_ptx
from ptxfix._binary.cubin import read_cubin
from ptxfix._binary.fatbin import Architecture, Image, ImageKind
from tests.audit.kernels import BEFORE, UNICAST, code, run, tool

HEAD = ".version 8.7\n.target sm_90\n.address_size 64\n"
REGISTERS = ".reg .b16 %h; .reg .b32 %r; .reg .b64 %d;"
COMPLETE = "mbarrier::complete_tx::bytes"
COPY = f"cp.async.bulk.shared::cluster.global.{COMPLETE} [%r], [%d], 16, [%r];"


def expected(text):
    return {name: calls for name, calls in read_ptx(memoryview(text.encode())).syscalls.items() if calls}


@pytest.mark.slow
def test_a_guarded_fix_does_not_reach_older_ptx(build, audit, cli):
    file = build("k.fatbin", *code("sm_90", "compute_90"), "-DFIXED")
    found = audit(file)
    assert (found.exit_code, found.kernels, found.values("arch")) == (1, BEFORE, {"compute_90"})
    assert "the driver's compile is expected to make the call" in " ".join(cli(file).stdout.split())


@pytest.mark.slow
def test_a_ptx_file(build, audit):
    found = audit(build("k.ptx", *code("sm_120")))
    assert (found.kernels, found.values("arch")) == (BEFORE, {"compute_120"})


@pytest.mark.slow
def test_the_card_decides_between_a_cubin_and_ptx(build, audit):
    file = build("k.fatbin", *code("sm_120a", "compute_90"), "-DFIXED")
    assert audit(file).values("arch") == {"sm_120"}
    assert audit(file, "--gpu", "GB10").values("arch") == {"compute_90"}


@pytest.mark.parametrize("name", ["k.cubin", "k.fatbin", "k.ptx"])
@pytest.mark.slow
def test_a_card_counts_only_the_code_that_it_can_load(build, audit, name):
    specific, plain = build(name, *code("sm_120a")), build(name, *code("sm_120"))
    assert audit(specific, "--gpu", "GB10").kernels == {}
    assert audit(specific, "--gpu", "5090").kernels == audit(plain, "--gpu", "GB10").kernels == BEFORE


@pytest.mark.parametrize(
    ("held", "card", "chosen"),
    [
        ("sm_90 sm_100a", None, ""),
        ("sm_120 sm_121 compute_90 compute_120", None, "sm_120 sm_121"),
        ("sm_90a compute_90a compute_100f compute_80", None, ""),
        ("compute_90 compute_100 compute_100a", None, "compute_100"),
        ("compute_90 compute_120 compute_120a", None, "compute_120a"),
        ("compute_90 compute_120 compute_120a", 121, "compute_120"),
        ("compute_90 compute_121", None, "compute_90"),
        ("compute_121", None, "compute_121"),
        ("sm_121 compute_121", None, "sm_121"),
        ("sm_121 compute_90", None, "sm_121 compute_90"),
        ("sm_120f compute_90", 121, "sm_120f"),
        ("sm_120 sm_121 compute_120", 120, "sm_120"),
        ("sm_120 sm_120a sm_121", 121, "sm_121"),
        ("sm_121 compute_121", 120, ""),
        ("compute_130", None, ""),
    ],
)
def test_what_a_card_loads(held, card, chosen):
    def image(name):
        kind, _, target = name.partition("_")
        number = target.rstrip("af")
        return Image(
            ImageKind.CUBIN if kind == "sm" else ImageKind.PTX,
            Architecture(int(number), target[len(number) :]),
            None,
            None,
        )

    assert loaded(list(map(image, held.split())), card) == list(map(image, chosen.split()))


def test_every_form_gets_the_syscall_that_ptxas_gives_it(tmp_path):
    copies = [
        f"cp.async.bulk.shared::cta.global.{COMPLETE} [%r], [%d], 16, [%r];",
        "cp.async.bulk.global.shared::cta.bulk_group [%d], [%r], 16;",
        "cp.async.bulk.prefetch.L2.global [%d], 16;",
        f"cp.reduce.async.bulk.shared::cluster.shared::cta.{COMPLETE}.add.u32 [%r], [%r], 16, [%r];",
        f"cp.async.bulk /* a */ .shared::cluster // b\n .global.{COMPLETE} [%r], [%d], 16, [%r];",
        f"// {COPY}\n",
    ]
    for multicast, mask in (("", ""), (".multicast::cluster", ", %h")):
        copies.append(f"cp.async.bulk.shared::cluster.global.{COMPLETE}{multicast} [%r], [%d], 16, [%r]{mask};")
        for rank, mode in [*((rank, "") for rank in range(1, 6)), (2, ".tile"), (3, ".im2col"), (5, ".im2col")]:
            offsets = f", {{{', '.join(['%h'] * (rank - 2))}}}" if mode == ".im2col" else ""
            opcode = f"cp.async.bulk.tensor.{rank}d.shared::cluster.global{mode}.{COMPLETE}{multicast}"
            copies.append(f"{opcode} [%r], [%d, {{{', '.join(['%r'] * rank)}}}], [%r]{offsets}{mask};")
    text = HEAD + "".join(f".entry k{number}() {{ {REGISTERS} {copy} }}\n" for number, copy in enumerate(copies))
    (tmp_path / "k.ptx").write_text(text)
    run(tool("ptxas", "nvidia-cuda-nvcc"), "-w", "-arch=sm_120", tmp_path / "k.ptx", "-o", tmp_path / "k.cubin")
    compiled = read_cubin((tmp_path / "k.cubin").read_bytes()).syscalls
    assert expected(text) == {name: calls for name, calls in compiled.items() if calls}
    assert len(expected(text)) == len(copies) - 5


def test_calls_in_each_spelling():
    text = f"""{HEAD}
        .func (.param .b32 result) load(.param .b32 a);
        .func (.param .b32 result) load(.param .b32 a) {{ {COPY} }}
        .func again() {{ call again; call.uni (r), load, (a); }}
        .func unused() {{ {COPY} }}
        .func other() {{ }}
        .global .u64 table[1] = {{other}};
        .entry recursive() .maxntid 128, 1, 1 .pragma "nounroll"; {{ @p call again; }}
        .entry split() {{ {{ call.uni (r),
            load,
            (a); }} }}
        .entry labelled() {{ recall: bra recall; }}
        .entry pointer() {{ p: .callprototype ()_ (); call %d, (), p; }}
    """
    assert expected(text) == {"recursive": (UNICAST,), "split": (UNICAST,)}


@pytest.mark.parametrize(
    "text", ["", "// nothing", HEAD + ".entry k(.param .b32", HEAD + ".entry k()", HEAD + ".entry k() { { }"]
)
def test_truncated_ptx_is_not_clean(audit, tmp_path, text):
    (tmp_path / "k.ptx").write_text(text)
    found = audit(tmp_path)
    assert (found.exit_code, list(found.skipped)) == (2, [f"{tmp_path}/k.ptx"])


def test_ptx_as_an_editor_may_save_it(audit, tmp_path):
    text = f"// caf\xe9\n{HEAD}.entry k() {{ {COPY} }}".replace("\n", "\r\n")
    (tmp_path / "K.PTX").write_bytes(b"\xef\xbb\xbf" + text.encode("latin-1"))
    assert audit(tmp_path).kernels == {"k": [UNICAST]}


def test_ptx_past_its_limit_is_not_clean(audit, tmp_path, monkeypatch):
    monkeypatch.setattr("ptxfix._audit.ptx.PTX_BYTES", 10)
    (tmp_path / "k.ptx").write_text(HEAD)
    (reason,) = audit(tmp_path / "k.ptx").skipped.values()
    assert "past the limit" in reason


def test_too_many_different_syscalls_are_refused(audit, tmp_path):
    calls = "".join(f"call {UNICAST}{number};" for number in range(300))
    (tmp_path / "k.ptx").write_text(f"{HEAD}.entry k() {{ {calls} }}")
    (reason,) = audit(tmp_path / "k.ptx").skipped.values()
    assert "different bulk-copy syscalls" in reason
