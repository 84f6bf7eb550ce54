"""The two grounds, what speaks against a copy, and damaged text."""

import pytest

from ptxfix import _limits
from ptxfix._ptx.module import Frame, Module
from ptxfix._ptx.proof import cluster_constructs, judge
from tests.ptx.kernels import COPY, OPCODE, REGISTERS, call, function, judged, module, outcome

MAPPED = "mapa.shared::cluster.u32 %r0, %r8, 1;"
MOVED = "add.s32 %r0, %r8, %r9;"
LOADED = "ld.shared.u32 %r1, [bar]; add.s32 %r0, %r8, %r1;"
SOMETIMES = "setp.gt.s32 %p1, %r9, 0; @%p1"
NO_PEER = "cannot meet a peer"
# The outcome in a kernel that declares a cluster of two, and in one that declares nothing.
OUTCOMES = {
    "add.s32 %r0, %r8, 8388607;": ("bounded", "bounded"),
    "and.b32 %r1, %r9, 8388607; sub.s32 %r0, %r8, %r1;": ("bounded", "bounded"),
    "and.b32 %r1, %r9, 16777215; add.s32 %r0, %r8, %r1;": ("unproven", NO_PEER),
    "bar.warp.sync -1; nanosleep.u32 -1; mov.u32 %r0, %r8;": ("bounded", "bounded"),
    MOVED: ("unproven", NO_PEER),
    LOADED: ("unproven", NO_PEER),
    MAPPED: ("remote", "remote"),
    f"{SOMETIMES} {MAPPED}": ("remote", "remote"),
    f"{MAPPED} mov.u32 %r0, %r8;": ("bounded", "bounded"),
    f"{MAPPED} {SOMETIMES} mov.u32 %r0, %r8; @!%p1 mov.u32 %r0, bar;": ("bounded", "bounded"),
    f"{MAPPED} st.local.u32 [depot], %r0; st.local.u32 [depot], %r8; ld.local.u32 %r0, [depot];": ("objects",) * 2,
    f"{MAPPED} sub.s32 %r1, %r0, %r8; add.s32 %r0, %r8, %r1;": ("objects", "objects"),
    "add.s32 %r0, %r8, 16777216;": ("remote", "remote"),
    "xor.b32 %r0, %r8, 16777216;": ("remote", "remote"),
    "xor.b32 %r0, %r8, 16777216; xor.b32 %r0, %r0, 16777216;": ("objects", "objects"),
    "shl.b32 %r1, %r9, 12; shl.b32 %r1, %r1, 12; add.s32 %r0, %r8, %r1;": ("remote", "remote"),
    f"{MOVED} add.s32 %r0, %r0, 16777216;": ("objects", "objects"),
    "xor.b32 %r0, %r8, %r9;": ("unproven", "unproven"),
    "mov.u32 %r0, 1024;": ("objects", "objects"),
    "and.b32 %r0, %r8, 65535;": ("objects", "objects"),
    "mov.u32 %r0, %r9;": ("objects", "objects"),
    "ld.global.u32 %r0, [%rd9];": ("objects", "objects"),
    "ld.u32 %r0, [%rd9];": ("objects", "objects"),
    "mov.u32 %r0, count;": ("objects", "objects"),
    "mov.u32 %r0, nowhere;": ("unproven", "unproven"),
    "and.b32 %r0, %r9, 7; setp.gt.u32 %p1, %r0, 7; @!%p1 ret;": ("unproven", "unproven"),
    f"{SOMETIMES} mov.u32 %r0, %r9;": ("objects", "objects"),
    f"{SOMETIMES} mov.u32 %r0, 0;": ("unproven", "unproven"),
    "st.shared.u32 [bar], %r8; ld.shared.u32 %r0, [bar];": ("unproven", "unproven"),
    f"{MOVED} st.global.u32 [%rd9], %r8;": ("objects", "objects"),
    f"{MOVED} atom.exch.b32 %r1, [%rd9], %r8;": ("objects", "objects"),
    f"{MOVED} st.global.u32 [%rd9], %r9;": ("unproven", NO_PEER),
    f"{MOVED} barrier.cluster.arrive;": ("unproven", "unproven"),
    f"{MOVED} st.async.shared::cluster.mbarrier::complete_tx::bytes.u32 [%r8], 1, [%r8];": ("unproven", "unproven"),
    f"{MOVED} mapa.shared::cluster.u32 %r1, %r8, 1; mbarrier.arrive.shared::cluster.b64 _, [%r1];": (
        "unproven",
        "unproven",
    ),
    f"{MAPPED} st.shared.u32 [bar], %r0; {LOADED}": ("unproven", "unproven"),
    f"st.shared.u32 [bar], 16777216; {LOADED}": ("unproven", "unproven"),
    "mov.u32 %r1, %cluster_ctarank; mad.lo.s32 %r0, %r1, %r9, %r8;": ("unproven", "unproven"),
    MOVED + call("elsewhere", "%r9", "%r1"): ("unproven", "unproven"),
    call("elsewhere", "%r8", "%r0"): ("objects", "objects"),
    call("elsewhere", "%r9", "%r1") + "add.s32 %r0, %r8, %r1;": ("objects", "objects"),
    MOVED + call("vprintf", "%r9", "%r1"): ("unproven", NO_PEER),
    f"mov.u32 %r1, %cluster_ctarank; setp.ne.s32 %p1, %r1, 0; @%p1 ret; {MOVED}": ("unproven", "unproven"),
    "add.s32 %r0, %r8, %r5;": ("unproven", "unproven"),
    f"{MAPPED} ret;": ("bounded", "bounded"),
}


@pytest.mark.parametrize(("body", "outcomes"), OUTCOMES.items())
def test_outcomes(body, outcomes):
    assert (outcome(judged(body)), outcome(judged(body, directives=""))) == outcomes


def test_the_barrier_counts_as_much_as_the_destination():
    judgement = judged(MAPPED, copy=f"{OPCODE} [tile+16], [%rd9], 16, [%r0+8];")
    assert (judgement.verdict, judgement.reason) == ("remote", "the barrier is a peer's address")
    assert [(operand, [step.note for step in steps]) for operand, steps in judgement.chains] == [
        ("barrier", [MAPPED[:-1], "mov.u32 %r8, tile"]),
        ("destination", []),
    ]


@pytest.mark.parametrize(
    ("directives", "expected"),
    [
        (".maxntid 128, 1, 1 .minnctapersm 1", NO_PEER),
        (".explicitcluster .reqnctapercluster 1, 1, 1", NO_PEER),
        (".explicitcluster", "unproven"),
        (".reqnctapercluster 1, 2", "unproven"),
        (".reqnctapercluster 16", "unproven"),
        (".somethingnew", "unproven"),
    ],
)
def test_declared_cluster_sizes(directives, expected):
    assert outcome(judged(MOVED, directives=directives)) == expected


@pytest.mark.parametrize(
    ("linkage", "body", "outcomes"),
    [
        ("", call("pull"), {"k": "bounded"}),
        ("", call("pull") + MAPPED + call("pull"), {"k": "remote"}),
        (".visible", call("pull"), {"pull": "unproven", "k": "bounded"}),
        (".weak", call("pull"), {"pull": "unproven", "k": "unproven"}),
        ("", call("pull") + "mov.u64 %rd1, pull;", {"pull": "unproven", "k": "bounded"}),
        ("", "", {"pull": "unproven"}),
    ],
)
def test_a_function_that_others_may_call_has_unknown_parameters(linkage, body, outcomes):
    text = module(body, before=function("pull", COPY, linkage), copy="")
    assert {each.root.name: outcome(each) for each in judge(Module(text))} == outcomes


def test_a_function_that_any_kernel_may_call_can_meet_a_peer():
    pull = function("pull", f"mov.u32 %r1, tile; add.s32 %r0, %r1, %r0; {COPY}", ".visible")
    assert "any kernel may call its function" in judged("", before=pull, copy="").reason


def test_recursion_has_unknown_parameters():
    pull = function("pull", f"{COPY} add.s32 %r0, %r0, 4194304; {call('pull')}")
    assert outcome(judged(call("pull"), before=pull, copy="")) == "unproven"


def test_a_barrier_in_a_called_function_counts():
    meet = function("meet", "barrier.cluster.arrive;")
    assert outcome(judged(MOVED + call("meet", "%r9", "%r1"), before=meet, directives="")) == "unproven"


@pytest.mark.parametrize(
    ("body", "count"),
    [
        ("barrier.sync 0; bar.sync 0; fence.mbarrier_init.release.cluster;", 0),
        ("clusterlaunchcontrol.try_cancel.async.shared::cta.multicast::cluster::all.b128 [%r0], [%r0];", 0),
        ("cp.async.bulk.global.shared::cta.bulk_group [%rd9], [%r0], 16; // mapa.u64", 0),
        ("barrier.cluster.arrive; barrier.cluster.wait;", 2),
        (f"{MAPPED} getctarank.u64 %r1, %rd9; mov.u32 %r1, %clusterid.x;", 3),
        (f"{OPCODE}.multicast::cluster [%r0], [%rd9], 16, [bar], 3;", 1),
        (OPCODE.replace("global", "shared::cta") + " [%r0], [%r0], 16, [bar];", 1),
        ("red.async.relaxed.cluster.global.add.u32 [%rd9], 1; tcgen05.alloc.cta_group::2.b32 [%r0], 32;", 2),
    ],
)
def test_cluster_constructs(body, count):
    whole = Module(module(body, directives=""))
    assert len(cluster_constructs(whole, whole.routines[0])) == count


def test_steps_and_copies_know_their_lines_and_the_calls_that_inlined_them():
    inlined = ".loc {}, function_name $L__info_string0, inlined_at {}\n".format
    body = f".loc 1 30 5\n{inlined('2 7 3', '1 30 5')}{inlined('2 2 1', '2 7 3')}{MAPPED}\n.loc 1 31 5\n"
    (judgement,) = judge(Module(module(body) + '.file 1 "k.cu"\n.file 2 "caf\\303\\251.cuh"\n'))
    assert judgement.found.frames == (Frame("k.cu", 31),)
    assert judgement.chains[0].steps[0].frames == (Frame("café.cuh", 2), Frame("café.cuh", 7), Frame("k.cu", 30))


DAMAGED = {
    "cut short": module("")[:-3],
    "a lost semicolon": module(f"st.global.u32 [%rd9], %r9 {MAPPED}"),
    "a lost semicolon after a declaration": module(f".reg .b32 more {MAPPED}"),
    "a statement after a line number": module(f".loc 1 2 3 {MAPPED}"),
    "an undeclared target": module(MAPPED.replace("%r0", "%q0")),
    "a target with a leading zero": module(MAPPED.replace("%r0", "%r00")),
    "a lost target": module(MAPPED.replace("%r0", "")),
    "no operands at all": module("mapa.shared::cluster.u32;"),
    "a load with two types": module("ld.global.u32.u16 %r1, [%rd9]; add.s32 %r0, %r8, %r1;"),
    "a lost operand": module("add.s32 %r0, %r8;"),
    "a lost label": module("bra NOWHERE;"),
    "a label twice": module("A: A:"),
    "a lost list of targets": module("A: brx.idx %r9, A;"),
    "a count in octal": module("{ .reg .b32 inner<010>; }"),
    "a register declared twice": module(REGISTERS),
    "a brace too many": module("", copy=f"A: {COPY} }} {MAPPED} bra A;"),
    "deep braces": module("{" * 5000 + "}" * 5000),
    "a preprocessor line": module("\n#if 0\n"),
    "a stray byte": module("\0"),
    "a copy with no barrier": module("", copy=f"{OPCODE} [%r0], [%rd9];"),
    "a copy inside another statement": module("", copy=f"mov.u32 %r1,{COPY}"),
    "a number too long": module(f"add.s32 %r0, %r8, {'9' * 5000};"),
}


@pytest.mark.parametrize("text", DAMAGED.values(), ids=DAMAGED)
def test_damaged_text_is_never_local(text):
    (judgement,) = judge(Module(text))
    assert judgement.verdict != "local"


@pytest.mark.slow
def test_a_long_chain_needs_no_deep_recursion():
    step = "setp.eq.s32 %p1, %r9, {0}; @%p1 bra L{0}; add.s32 %r0, %r0, 16; L{0}: xor.b32 %r0, %r0, 16;".format
    assert outcome(judged("".join(map(step, range(1500))))) == "bounded"


@pytest.mark.slow
def test_calls_that_multiply_are_cut_off(monkeypatch):
    monkeypatch.setattr(_limits, "PTX_CALLS", 100)
    levels = [function("f0", "")] + [function(f"f{n}", call(f"f{n - 1}") * 2) for n in range(1, 40)]
    assert outcome(judged(call("f39"), before="".join(levels))) == "unproven"


def test_an_analysis_past_its_limit_proves_nothing(monkeypatch):
    monkeypatch.setattr(_limits, "PTX_STEPS", 20)
    assert "too many steps" in judged("add.s32 %r0, %r0, 1;" * 20).reason


def test_a_result_in_a_register_replaces_what_the_callers_variable_held():
    callee = ".func (.reg .b32 far) on_peer(.reg .b32 own) { mapa.shared::cluster.u32 far, own, 1; ret; }"
    body = "{ .param .b32 x; st.param.b32 [x], %r0; call (x), on_peer, (x); ld.param.b32 %r0, [x]; }"
    assert judged(body, before=callee).verdict == "unproven"


@pytest.mark.parametrize(
    ("body", "name", "other"),
    [
        ("{ .reg .b32 NAME; mov.u32 NAME, 0; { .reg .b32 m<4>; mov.u32 m1, %r9; OFFSET } }", "m01", "n01"),
        ("{ .reg .v2 .b32 %tid; mov.b32 %tid.x, %r9; OFFSET }", "%tid.x", "%ntid.x"),
    ],
    ids=["a leading zero", "a special register"],
)
def test_a_register_may_hide_another_name(body, name, other):
    bodies = (body.replace("OFFSET", "add.u32 %r0, %r0, NAME;").replace("NAME", each) for each in (other, name))
    assert [judged(each).verdict for each in bodies] == ["local", "unproven"]
