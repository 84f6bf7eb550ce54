"""The exact abstract value of `%r0` after a few lines of PTX. `%r8` is `tile`, and `%r9` may be anything."""

import pytest

from tests.ptx.kernels import COPY, call, destinations, function, module, spelled

TID = "mov.u32 %r1, %tid.x;"
SLOT = "mov.u64 %rd1, depot;"
ARITHMETIC = {
    "": "tile + 0",
    "mov.u32 %r0, 0x10;": "16",
    "mov.u32 %r0, 010;": "8",
    "mov.u32 %r0, %r9;": "any",
    "mov.u32 %r0, %laneid;": "0..31",
    f"{TID} mad.lo.s32 %r0, %r1, 16, %r8;": "tile + 0..16368 by 16",
    f"{TID} shr.u32 %r1, %r1, 5; shl.b32 %r0, %r1, 10;": "0..31744 by 1024",
    f"{TID} add.s32 %r0, %r1, 2147483647;": "2147483647..2147484670",
    f"{TID} sub.s32 %r1, %r1, 1; shr.u32 %r0, %r1, 28;": "0..15",
    f"{TID} sub.s32 %r1, %r1, 1; shr.s32 %r0, %r1, 28;": "-1..0",
    "and.b32 %r0, %r9, 48;": "0..48 by 16",
    "min.u32 %r0, %r9, 6;": "0..6",
    "min.s32 %r0, %r9, 6;": "-2147483648..6",
    "rem.u32 %r0, %r9, 6;": "0..5",
    "rem.s32 %r0, %r9, 6;": "-5..5",
    "and.b32 %r1, %r9, 7; rem.u32 %r0, %r9, %r1;": "any",
    "bfe.u32 %r0, %r9, 4, 3;": "0..7",
    "bfe.u32 %r0, %r9, 4, 259;": "any",
    "cvt.s32.s8 %r0, %r9;": "-128..127",
    "ld.global.u8 %r0, [%rd9];": "0..255",
    "ld.const.u32 %r0, [%rd9];": "any",
    "add.sat.s32 %r0, %r8, 1;": "any",
    "frobnicate.b32 %r0, %r8;": "any",
    "mov.b64 {%r0, %r1}, %rd9;": "any",
    f"{TID} shfl.sync.idx.b32 %r0|%p1, %r1, 0, 31, -1;": "0..1023",
}
ADDRESSES = {
    "add.s32 %r0, %r8, 127; and.b32 %r0, %r0, -128;": "tile + 0..127",
    "neg.s32 %r1, %r8; and.b32 %r1, %r1, 1023; add.s32 %r0, %r8, %r1;": "tile + 0..1023",
    "xor.b32 %r0, %r8, 112;": "tile + -112..112",
    "and.b32 %r0, %r8, 65535;": "0..65535",
    "and.b32 %r0, %r8, 0xFEFFFFFF;": "peer",
    "mapa.shared::cluster.u32 %r0, %r8, 1;": "peer",
    "mov.u32 %r1, %cluster_ctarank; mapa.shared::cluster.u32 %r0, %r8, %r1;": "tile + 0",
    "cvt.u64.u32 %rd1, %r8; cvta.shared.u64 %rd1, %rd1; add.s64 %rd1, %rd1, 8; cvta.to.shared.u64 %rd1, %rd1;"
    "cvt.u32.u64 %r0, %rd1;": "tile + 8",
    "cvta.shared.u64 %rd1, tile; cvt.u32.u64 %r0, %rd1;": "any",
    "add.s32 %r1, %r8, 64; sub.s32 %r0, %r1, %r8;": "64",
    "sub.s32 %r1, %r9, %r8; add.s32 %r0, %r8, %r1;": "any",
    "setp.eq.s32 %p1, %r9, 0; mov.u32 %r1, bar; selp.b32 %r0, %r8, %r1, %p1;": "own + 0",
}
CONDITIONS = {
    "setp.ge.u32 %p1, %r9, 6; @%p1 ret; mov.u32 %r0, %r9;": "0..5",
    "setp.ge.s32 %p1, %r9, 6; @%p1 exit; mov.u32 %r0, %r9;": "-2147483648..5",
    "add.s32 %r0, %r9, 1; setp.hi.u32 %p1, 6, %r9; @!%p1 trap;": "1..6",
    "setp.lt.s32 %p1, %r9, 0; setp.gt.s32 %p2, %r9, 3; or.pred %p1, %p1, %p2; @%p1 ret; mov.u32 %r0, %r9;": "0..3",
    "setp.lt.s32 %p1, %r9, 0; setp.gt.s32 %p2, %r9, 3; and.pred %p1, %p1, %p2; @%p1 ret; mov.u32 %r0, %r9;": "any",
    "setp.lt.u32 %p1, %r9, 4; selp.b32 %r0, %r9, 9, %p1;": "0..9",
    "setp.lt.u32 %p1, %r9, 4; ld.global.u32 %r9, [%rd9]; selp.b32 %r0, %r9, 9, %p1;": "any",
    "setp.lt.u32 %p1, %r9, 4; @%p1 bra ON; ON: mov.u32 %r0, %r9;": "any",
    "setp.eq.s32 %p1, %r9, 0; mov.u32 %r0, %r9; @%p1 mov.u32 %r0, 4; @!%p1 mov.u32 %r0, 8;": "4..8 by 4",
    "setp.lt.u32 %p1, %r9, 4; tex.1d.v4.s32.s32 {%r1, %r2, %r3, %r4}|%p1, [%rd9, {%r9}];"
    "selp.b32 %r0, %r9, 0, %p1;": "any",
    "T: .branchtargets A, B; brx.idx %r9, T; A: add.s32 %r0, %r0, 8; B: add.s32 %r0, %r0, 8;": "tile + 8..16 by 8",
    "{ .reg .b32 %r0; mov.u32 %r0, 1; }": "tile + 0",
    "{ mov.u32 %r0, 1; .reg .b32 %r0; mov.u32 %r0, 2; }": "1",
    "{ bra L; add.s32 %r0, %r0, 1; L: } { bra L; add.s32 %r0, %r0, 2; L: add.s32 %r0, %r0, 4; }": "tile + 4",
    "bra OVER; mapa.shared::cluster.u32 %r0, %r0, 1; OVER:": "tile + 0",
}
REMAINDERS = {
    "mul.hi.u32 %r1, %r9, -1431655765; shr.u32 %r1, %r1, 2; mul.lo.s32 %r1, %r1, 6; sub.s32 %r0, %r9, %r1;": "0..5",
    "mul.hi.u32 %r1, %r9, -1431655765; shr.u32 %r1, %r1, 2; mul.lo.s32 %r1, %r1, 5; sub.s32 %r0, %r9, %r1;": "any",
    "mul.wide.u32 %rd1, %r9, -858993459; shr.u64 %rd1, %rd1, 34; cvt.u32.u64 %r1, %rd1;"
    "mad.lo.s32 %r0, %r1, -5, %r9;": "0..4",
    "mul.hi.u32 %r1, %r9, 613566757; sub.s32 %r2, %r9, %r1; shr.u32 %r2, %r2, 1; add.s32 %r2, %r2, %r1;"
    "shr.u32 %r2, %r2, 2; mul.lo.s32 %r2, %r2, 7; sub.s32 %r0, %r9, %r2;": "0..6",
    "mul.wide.u32 %rd1, %r9, 613566757; shr.u64 %rd1, %rd1, 32; cvt.u32.u64 %r1, %rd1; sub.s32 %r2, %r9, %r1;"
    "shr.u32 %r2, %r2, 1; add.s32 %r2, %r2, %r1; shr.u32 %r2, %r2, 2; mad.lo.s32 %r0, %r2, -7, %r9;": "0..6",
    "mul.hi.s32 %r1, %r9, 1431655766; shr.u32 %r2, %r1, 31; add.s32 %r1, %r1, %r2; mul.lo.s32 %r1, %r1, 3;"
    "sub.s32 %r0, %r9, %r1;": "-2..2",
    "shr.s32 %r1, %r9, 31; shr.u32 %r1, %r1, 30; add.s32 %r1, %r9, %r1; and.b32 %r1, %r1, -4;"
    "sub.s32 %r0, %r9, %r1;": "-3..3",
}
STACK = {
    f"{SLOT} st.local.v2.u32 [%rd1], {{4, %r8}}; ld.local.u32 %r0, [%rd1+4];": "tile + 0",
    f"{SLOT} st.local.v2.u32 [%rd1], {{4, 12}}; st.local.u32 [%rd1+8], %r9; and.b64 %rd2, %rd9, 4;"
    "add.s64 %rd1, %rd1, %rd2; ld.local.u32 %r0, [%rd1];": "4..12 by 8",
    "st.local.u32 [depot], 4; st.local.u8 [depot+3], 1; ld.local.u32 %r0, [depot];": "any",
    "st.local.u32 [depot], 4; st.local.u32 [%rd9], 4; ld.local.u32 %r0, [depot];": "any",
    "st.local.u32 [depot], 4; st.u32 [%rd9], 8; ld.local.u32 %r0, [depot];": "any",
    "st.local.u32 [depot], 4; cvta.local.u64 %rd1, depot; st.u32 [%rd1], 8; ld.local.u32 %r0, [depot];": "4..8 by 4",
    "st.local.u32 [depot], 4; cvta.local.u64 %rd1, depot; st.global.u64 [%rd9], %rd1; ld.u32 %r0, [%rd1];": "any",
    ".reg .v2 .b32 two; st.local.u32 [depot+4], 4; st.local.v2.u32 [depot], two; ld.local.u32 %r0, [depot+4];": "any",
    "ld.local.u32 %r0, [depot];": "any",
    "st.local.u32 [depot], 4; st.local.u32 [depot+2*2-4], 8; ld.local.u32 %r0, [depot];": "any",
    "st.local.u32 [depot], 4; mov.u32 %r1, depot; call.uni elsewhere, (%r1); ld.local.u32 %r0, [depot];": "any",
    "st.shared.u32 [tile], 4; ld.shared.u32 %r0, [tile];": "any",
}


@pytest.mark.parametrize(("body", "value"), (ARITHMETIC | ADDRESSES | CONDITIONS | REMAINDERS | STACK).items())
def test_straight_code(body, value):
    assert list(map(spelled, destinations(module(body)))) == [value]


def loop(start, step, test):
    return f"{start} AGAIN: {COPY} {step} {test} @%p1 bra AGAIN;"


ZERO, TOGETHER = "mov.u32 %r1, 0;", "add.s32 %r1, %r1, 1; add.s32 %r0, %r0, 512;"
FOREVER = "ld.global.u32 %r7, [%rd9]; setp.ne.s32 %p1, %r7, 0;"
LOOPS = {
    loop(ZERO, TOGETHER, "setp.lt.s32 %p1, %r1, 6;"): "tile + 0..2560 by 512",
    loop(ZERO, TOGETHER, "setp.ne.s32 %p1, %r1, 6;"): "tile + 0..2560 by 512",
    loop(ZERO, TOGETHER, "setp.lt.s32 %p1, %r1, %r9;"): "tile + any by 512",
    loop(f"{ZERO} and.b32 %r2, %r9, 7;", TOGETHER, "setp.lt.u32 %p1, %r1, %r2;"): "tile + 0..3072 by 512",
    loop(f"{ZERO} and.b32 %r2, %r9, 7;", TOGETHER, "setp.ne.u32 %p1, %r1, %r2;"): "tile + any by 512",  # 0 is passed
    loop(ZERO, "add.s32 %r1, %r1, 4; add.s32 %r0, %r0, 8;", "setp.ne.s32 %p1, %r1, 6;"): "tile + any by 8",
    loop(
        ZERO, TOGETHER, "ld.global.u8 %r2, [%rd9]; add.s32 %r2, %r2, 1; setp.ne.u32 %p1, %r1, %r2;"
    ): "tile + any by 512",
    loop(
        "mov.u32 %r1, 4;", "sub.s32 %r1, %r1, 1; add.s32 %r0, %r0, 8;", "setp.gt.s32 %p1, %r1, 0;"
    ): "tile + 0..24 by 8",
    loop("add.s32 %r1, %r8, 2048;", "add.s32 %r0, %r0, 512;", "setp.ne.s32 %p1, %r0, %r1;"): "tile + 0..1536 by 512",
    loop(
        "mov.u32 %r0, 0;", "setp.eq.s32 %p2, %r0, 40; add.s32 %r1, %r0, 1; selp.b32 %r0, 0, %r1, %p2;", FOREVER
    ): "0..40",
    loop(
        "mov.u32 %r0, 0;", "add.s32 %r1, %r0, 1; setp.eq.s32 %p2, %r1, %r9; selp.b32 %r0, 0, %r1, %p2;", FOREVER
    ): "any",
    loop(
        "add.s32 %r1, %r8, 5120;", "add.s32 %r0, %r0, 512; setp.eq.s32 %p2, %r0, %r1; @%p2 mov.u32 %r0, %r8;", FOREVER
    ): "tile + 0..4608 by 512",
    f"{ZERO} mov.u32 %r2, %r8; AGAIN: mul.hi.u32 %r3, %r1, -1431655765; shr.u32 %r3, %r3, 1; mul.lo.s32 %r3, %r3, 48;"
    f"sub.s32 %r0, %r2, %r3; {COPY} add.s32 %r1, %r1, 1; add.s32 %r2, %r2, 16; bra AGAIN;": "tile + 0..32 by 16",
    loop("", "mapa.shared::cluster.u32 %r0, %r8, 1;", FOREVER): "peer",
}


@pytest.mark.parametrize(("body", "value"), LOOPS.items())
def test_loops(body, value):
    assert list(map(spelled, destinations(module(body, copy="")))) == [value]


NEXT = function("next", "add.s32 %r0, %r0, 16;")


@pytest.mark.parametrize(
    ("before", "body", "value"),
    [
        (NEXT, call("next") + call("next"), "tile + 32"),
        (NEXT, call("next", "%r9", "%r1") + call("next"), "tile + 16"),
        (NEXT, "mov.u64 %rd1, next;" + call("%rd1"), "any"),
        (f".weak {NEXT}", call("next"), "any"),
        (NEXT, call("elsewhere", "%r9", "%r1") + call("next"), "tile + 16"),
        (function("again", call("again")), call("again"), "any"),
        ("", f"st.local.u32 [depot], 4; {call('elsewhere')} ld.local.u32 %r0, [depot];", "any"),
        ("", f"st.local.u32 [depot], 4; mov.u32 %r0, depot; {call('elsewhere')} ld.local.u32 %r0, [depot];", "any"),
    ],
)
def test_calls(before, body, value):
    assert list(map(spelled, destinations(module(body, before=before)))) == [value]


def test_diverged_lanes_trade_between_two_shuffles():
    shuffle = "shfl.sync.idx.b32 {}, {}, 0, 31, -1;".format
    apart = f"setp.eq.s32 %p1, %r9, 0; @%p1 bra B; {shuffle('%r1', '%r9')} ret; B: {shuffle('%r0', '%r8')}"
    assert [spelled(*destinations(module(body))) for body in (shuffle("%r0", "%r8"), apart)] == ["tile + 0", "any"]
