"""Inline PTX in CuTe DSL and Triton."""

import pytest

from ptxfix import fix_source

OPCODE = "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
CUTE = f"""
import cutlass
import cutlass.cute as cute
from cutlass._mlir.dialects import llvm
from cutlass.cutlass_dsl import T, dsl_user_op

@dsl_user_op
def load(tile, source, bar, *, loc=None, ip=None):
    operands = [tile.toint().ir_value(), source.toint().ir_value(), cutlass.Int32(bar.toint()).ir_value()]
    llvm.inline_asm(T.i32(), operands, "{{ {OPCODE} [$1], [$2], 16, [$3];\\n mov.u32 $0, 0; }}", "=r,r,l,r")

@dsl_user_op
def mapa(pointer):
    address = llvm.inline_asm(T.i32(), [pointer.toint().ir_value()], "mapa.shared::cluster.u32 $0, $1, 1;", "=r,r")
    return cute.make_ptr(cutlass.Int64, address, cute.AddressSpace.smem)

@cute.struct
class Storage:
    bars: cute.struct.MemRange[cutlass.Int64, 2]

class Gemm:
    @cute.jit
    def __call__(self, a):
        self.kernel(a).launch(grid=(1, 1, 1), block=(32, 1, 1))

    @cute.kernel
    def kernel(self, a):
        smem = cutlass.utils.SmemAllocator()
        tile = smem.allocate_tensor(cutlass.Float32, cute.make_layout((4, 32)), 128)
        bars = smem.allocate(Storage).bars.data_ptr()
        for stage in cutlass.range(2):
            self.fetch(tile[stage, None].iterator, a.iterator, BARRIER)

    @cute.jit
    def fetch(self, tile, source, bar):
        with cute.arch.elect_one():
            load(tile, source, bar)
"""
TRITON = f"""
import triton
import triton.language as tl
@triton.jit
def k(source, n):
    asm = "{{ .reg .b32 to; .shared .b8 pool[64]; mov.u32 to, pool; {OPCODE} [to], [$1], 16, [to + 32]; }}"
    tl.inline_asm_elementwise(asm, "=r,l,r", [source, n], tl.int32, False, 1)
"""


@pytest.mark.parametrize(
    ("barrier", "verdict"),
    [
        ("bars + stage", "local"),
        ("cute.arch.alloc_smem(cutlass.Int64, 1)", "local"),
        ("mapa(bars)", "remote"),
        ("cute.arch.map_dsmem_ptr(bars, 1)", "remote"),
        ("bars + (1 << 21)", "unproven"),
        ("a.iterator", "unproven"),
    ],
)
def test_cute(barrier, verdict):
    code = CUTE.replace("BARRIER", barrier)
    result = fix_source(code, language="python", guard="none")
    assert [site.verdict for site in result.sites] == [verdict]
    assert result.text == (code.replace("cluster.global", "cta.global") if verdict == "local" else code)
    assert fix_source(code, language="python").text == code


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("launch(grid", "launch((2, 1, 1), grid"),
        (".launch(grid=(1, 1, 1), block=(32, 1, 1))", "(**a.options)"),
        ("smem = ", "cute.arch.mbarrier_expect_tx(a, 16, 1); smem = "),
        ("smem = ", "arrive = cute.arch.mbarrier_arrive; arrive(a, 1); smem = "),
    ],
)
def test_cute_may_be_given_a_size_or_a_peer_with_no_keyword(old, new):
    (site,) = fix_source(CUTE.replace("BARRIER", "bars").replace(old, new), language="python").sites
    assert "may run in a cluster" in site.reason


@pytest.mark.parametrize(
    ("code", "verdict"),
    [
        ("def run(): k[(1,)](0, 0, num_ctas=1)", "local"),
        ("def run(options): k[(1,)](0, 0, **options)", "unproven"),
        ("def run(): triton.autotune([triton.Config({}, 4, 2)], [])(k)", "local"),
        ("def run(): triton.autotune([triton.Config({}, 4, 2, 2)], [])(k)", "unproven"),
        ("    tl.barrier(cluster=True)", "unproven"),
        ("import functools\ndef run(options): functools.partial(k[(1,)], **options)(0, 0)", "unproven"),
        (
            '    tl.inline_asm_elementwise("// a step\\n" + open("step.s").read(), "=r", [], tl.int32, False, 1)',
            "unproven",
        ),
        ("ONE = 2\ndef run(): k[(1,)](0, 0, num_ctas=ONE)", "unproven"),
        ("from triton import Config as C\ndef run(): triton.autotune([C({}, 4, 2, 2)], [])(k)", "unproven"),
    ],
)
def test_tritons_cluster_sizes(code, verdict):
    assert [site.verdict for site in fix_source(TRITON + code, language="python").sites] == [verdict]


@pytest.mark.parametrize(("size", "verdict"), [(1, "local"), (2, "unproven")])
def test_data_may_give_any_launch_a_size(project, size, verdict):
    assert project({"k.py": TRITON, "best.json": f'{{"num_ctas": {size}}}'}, git=False).verdicts() == [verdict]


@pytest.mark.parametrize(
    "code",
    [
        'llvm.call_intrinsic(None, "llvm.nvvm.cp.async.bulk.global.to.shared.cluster", [])',
        'run("cp async bulk shared::cluster global".replace(" ", "."))',
    ],
)
def test_a_copy_with_no_opcode_to_read_is_named(project, code):
    assert [each["path"] for each in project({"k.py": code}, git=False).check()["skipped"]] == ["k.py"]


def test_a_launch_in_a_module_that_names_no_language(project):
    helper = "def go(kernel, options):\n    start = kernel.launch\n    start(**options)\n"
    code = CUTE.replace("BARRIER", "bars").replace(".launch(grid=(1, 1, 1), block=(32, 1, 1))", "; go(0, 0)")
    (site,) = project({"k.py": f"from util import go\n{code}", "util.py": helper}, git=False).check()["sites"]
    assert "`kernel.launch`" in site["reason"]


@pytest.mark.parametrize(
    ("statement", "verdict"),
    [("", "local"), ("tl.tensor.far = far", "unproven"), ("setattr(tl, far.__name__, far)", "unproven")],
)
@pytest.mark.parametrize("construct", ["mapa.u32 $0, $1, 1;", "barrier.cluster.wait;"])
def test_a_construct_may_be_added_to_the_language(project, statement, verdict, construct):
    other = f'import triton.language as tl\ndef far(a): return run("{construct}")\n{statement}\n'
    assert project({"k.py": f"{TRITON}# far\n", "other.py": other}, git=False).verdicts() == [verdict]


def test_named_operands():
    code = f"""
import cutlass.cute as cute
@cute.kernel
def k(a):
    p = cute.arch.get_dyn_smem(cute.Int8).toint()
    cute.arch.inline_ptx("{OPCODE} [{{$r0}}], [{{$r1}}], 16, [{{$r2}}];", read_only_args=[p, a, p + 16])
"""
    assert [site.verdict for site in fix_source(code, language="python").sites] == ["local"]


@pytest.mark.parametrize(
    ("before", "verdict"),
    [
        (".shared .b8 pool[64]; mov.u32 to, pool;", "local"),
        (".shared .b8 pool[64]; mov.u32 to, pool; mapa.shared::cluster.u32 to, to, 1;", "remote"),
        ("mov.u32 to, $2;", "unproven"),
    ],
)
def test_triton(before, verdict):
    code = f"""
import triton
import triton.language as tl
@triton.jit
def k(source, n):
    tl.inline_asm_elementwise(
        asm="{{ .reg .b32 to; {before} {OPCODE} [to], [$1], 16, [to + 32]; }}",
        constraints="=r,l,r", args=[source, n], dtype=tl.int32, is_pure=False, pack=1,
    )
"""
    assert [(site.line, site.verdict) for site in fix_source(code, language="python").sites] == [(7, verdict)]


def test_no_trap_is_suggested_where_none_can_be_written(project):
    printed = project({"k.py": CUTE.replace("BARRIER", "a.iterator")}).run("check").stdout
    assert "ptxfix explain" in printed
    assert "--unproven trap" not in printed
