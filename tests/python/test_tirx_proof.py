"""Each route to an operand is tried twice: with the CTA's own address, and with a peer's."""

import pytest

from ptxfix import fix_source
from tests.python.tirx import kernel

HELPERS = """
def window(pointer):
    return T.cuda.cvta_generic_to_shared(pointer)

def own(address):
    return address

def peer(address):
    mapped = T.local_scalar("uint32")
    T.ptx.mapa.shared__cluster.u32(mapped, address, T.uint32(1))
    return mapped

def copy(destination, barrier):
    T.ptx[OP](destination, 0, T.uint32(1024), barrier)
"""
START = "good, full = window(tile.ptr_to([0, 0])), bar.ptr_to([0])\nx = SOURCE(good)\n"

# `x` must reach a copy. With the CTA's own address the kernel is solo, and the flag says that nothing objects.
ROUTES = {
    "direct": ("copy(x, full)", True),
    "barrier": ("copy(good, x)", True),
    "star parameter": ("def f(*ds):\n    copy(ds[0], full)\nf(x)", True),
    "keyword parameters": ("def f(**ds):\n    copy(ds['d'], full)\nf(d=x)", True),
    "chosen function": ("copy((own if A.flag else own)(x), full)", True),
    "keywords": ("copy(barrier=full, destination=x)", True),
    "spread": ("copy(*(x, full))", True),
    "spread keywords": ("copy(**{'destination': x, 'barrier': full})", True),
    "optional keyword": (
        "kw = {}\nif A.flag:\n    kw['d'] = good\ndef f(d=x):\n    copy(d, full)\nf(**kw)",
        True,
    ),
    "object in a loop": (
        "for i in range(2):\n    ds = [good]\n    copy(ds[0], full)\n    ds[0] = x\n    copy(ds[0], full)",
        True,
    ),
    "offset": ("copy(x + lane * 16 + 128, full)", True),
    "aligned": ("copy((x + 127) // 128 * 128, full)", True),
    "select": ("copy(T.Select(lane == 0, good, x), full)", True),
    "conditional": ("copy(good if A.flag else x, full)", True),
    "branch": ("d = good\nif A.flag:\n    d = x\ncopy(d, full)", True),
    "switch": ("flag = False\ncopy(x if flag else good, full)", True),
    "early return": ("def f():\n    if A.flag:\n        return x\n    return good\ncopy(f(), full)", True),
    "second iteration": ("d = good\nfor i in range(2):\n    copy(d, full)\n    d = x", True),
    "third iteration": ("d = e = good\nwhile A.flag:\n    copy(d, full)\n    d = e\n    e = x", True),
    "continue": (
        "d = good\nfor i in range(2):\n    d = x\n    if i:\n        continue\n    d = good\ncopy(d, full)",
        True,
    ),
    "except": ("d = good\ntry:\n    d = x\n    A.f()\n    d = good\nexcept KeyError:\n    copy(d, full)", True),
    "walrus": ("d = good\n[(d := x) for _ in range(2)]\ncopy(d, full)", True),
    "swap": ("d, e = good, x\nd, e = e, d\ncopy(d, full)", True),
    "list": ("ds = [good]\nds.append(x)\ncopy(ds[-1], full)", True),
    "list element": ("ds = [good, good]\nds[1] = x\ncopy(ds[1], full)", True),
    "list alias": ("ds = [good]\nes = ds\nes += [x]\ncopy(ds[lane], full)", True),
    "reversed list": ("ds = [good, x]\nds.reverse()\ncopy(ds[0], full)", True),
    "list in a loop": ("ds = [good]\nfor i in range(2):\n    copy(ds[-1], full)\n    ds.append(x)", True),
    "comprehension": ("copy([each + 16 for each in (good, x)][1], full)", True),
    "zip": ("for d, b in zip([good, x], [full, full]):\n    copy(d, b)", True),
    "dictionary": ("ds = {'a': good}\nds['a'] = x\ncopy(ds['a'], full)", True),
    "dictionary items": ("for _, d in dict(a=good, b=x).items():\n    copy(d, full)", True),
    "late binding": ("d = good\ndef f():\n    copy(d, full)\nd = x\nf()", True),
    "default": ("def f(d=x):\n    copy(d, full)\nf()", True),
    "nonlocal": ("d = good\ndef f():\n    nonlocal d\n    d = x\nfor i in range(2):\n    copy(d, full)\n    f()", True),
    "lambda": ("(lambda d: copy(d, full))(x)", True),
    "partial": ("import functools\nfunctools.partial(copy, x)(full)", True),
    "field": ("class S:\n    def __init__(s, d):\n        s.d = d\ns = S(good)\ns.d = x\ncopy(s.d, full)", True),
    "property": ("class S:\n    @property\n    def d(s):\n        return x\ncopy(S().d, full)", True),
    "override": (
        "class S:\n    def d(s):\n        return good\n    def go(s):\n        copy(s.d(), full)\n"
        "class U(S):\n    def d(s):\n        return x\n    def go(s):\n        super().go()\nU().go()",
        True,
    ),
    "dataclass": ("import dataclasses\n@dataclasses.dataclass\nclass S:\n    d: int\ncopy(S(x).d, full)", True),
    "scalar": ("d = T.local_scalar('uint32', good)\ncopy(d, full)\nT.assign(d, x)", True),
    "scalar alias": ("d = T.local_scalar('uint32', good)\ne = d\nT.ptx.mov.b32(e, x)\ncopy(d, full)", True),
    "register array": ("d = T.alloc_local([2], 'uint32')\nT.ptx.add.u32(d[1], x, 16)\ncopy(d[1], full)", True),
    "declared tensor": ("copy(T.decl_buffer((4,), 'uint32', data=x).ptr_to([1]), full)", True),
    "callback": ("d = good\nA.later(lambda: copy(d, full))\nd = x", True),
    "unknown callback": ("copy(good, full)\nA.later(copy, x, full)", False),
    "unknown function": ("import outside\ncopy(outside.f(x), full)", False),
    "unknown offset": ("import outside\ncopy(good + outside.f(x), full)", False),
    "unknown writer": ("import outside\nd = T.local_scalar('uint32', good)\noutside.f(d, x)\ncopy(d, full)", False),
    "unknown mutation": ("import outside\nds = [good]\noutside.f(ds, x)\ncopy(ds[0], full)", False),
    "setattr": ("class S:\n    d = good\ns = S()\nsetattr(s, A.name, x)\ncopy(s.d, full)", False),
    "address taken": ("d = T.local_scalar('uint32', good)\nT.ptx.st.u32(T.address_of(d), x)\ncopy(d, full)", False),
    "through memory": ("B[0] = x\ncopy(B[0], full)", False),
    "distance in memory": ("B[0] = x - good\ncopy(good + B[0], full)", True),
    "generator": ("def f():\n    yield x\nfor d in f():\n    copy(d, full)", False),
    "recursion": ("def f(d, e, g):\n    copy(d, full)\n    f(e, g, x)\nf(good, good, good)", False),
    "locals": ("def f(d):\n    copy(d, full)\nf(good)\nlocals()['f'](x)", False),
}


def verdicts(code):
    return [site.verdict for site in fix_source(code, language="python").sites]


@pytest.mark.parametrize("route", ROUTES)
def test_a_peers_address_is_never_local(route):
    body, is_modelled = ROUTES[route]
    (with_peer,) = verdicts(kernel(START.replace("SOURCE", "peer") + body, HELPERS, traced=True))
    assert with_peer in ("remote", "unproven")
    if is_modelled:
        assert verdicts(kernel(START.replace("SOURCE", "own") + body, HELPERS, traced=True)) == ["local"]


@pytest.mark.parametrize(
    ("destination", "verdict"),
    [
        ("window(tile.ptr_to([0, 0])) + (1 << 24)", "remote"),
        ("window(tile.ptr_to([0, 0])) & 0xFEFFFFFF", "remote"),
        ("T.cuda.sm100_2sm_leader_smem_addr(tile.ptr_to([0, 0]))", "remote"),
        ("bar.remote_view(1).ptr_to([0])", "remote"),
        ("tile.ptr_to([0, 1 << 22])", "unproven"),
        ("window(tile.ptr_to([0, 0])) & 0xFFFF", "unproven"),
        ("T.cast(window(tile.ptr_to([0, 0])), 'uint16')", "unproven"),
        ("16777216 + window(tile.ptr_to([0, 0]))", "remote"),
        ("window(tile.ptr_to([0, 0])) + (lane << 24)", "unproven"),
        ("window(tile.ptr_to([0, 0])) + -(lane << 24)", "unproven"),
        ("window(tile.ptr_to([0, 0])) + ((lane << 24) & 16)", "local"),
        ("T.cuda.func_call('f', '__device__ int f() { return 0; }')", "unproven"),
        ("T.uint32(1024)", "unproven"),
        ("A.ptr_to([0, 0])", "unproven"),
        ("T.ptr_byte_offset(tile.ptr_to([0, 0]), lane * 16, 'uint8')", "local"),
        ("tile.view('uint8').ptr_to([64])", "local"),
        ("T.address_of(tile[1, 0])", "local"),
        ("T.Pipeline(pool, 2, full='tma', empty='mbar').full.ptr_to([T.PipelineState(2).stage])", "local"),
    ],
)
def test_addresses(destination, verdict):
    assert verdicts(kernel(f"copy({destination}, bar.ptr_to([0]))", HELPERS, traced=True)) == [verdict]


@pytest.mark.parametrize(
    ("lines", "verdict"),
    [
        ("d = T.local_scalar('uint32')\nd = good", "local"),
        ("d: T.uint32 = good\nd += 16", "local"),
        ("d: T.uint32 = good\nT.ptx.mapa.shared__cluster.u32(d, d, T.uint32(1))", "unproven"),
        ("d: T.uint32 = good\ne = d\ne = peer(good)", "unproven"),
        ("d = T.local_scalar('uint32')\nd = good\nif lane:\n    d = peer(good)", "unproven"),
        ("d: T.uint32 = good\n@T.inline\ndef f(e):\n    e = peer(good)\nf(d)", "unproven"),
    ],
)
def test_a_script_stores_to_its_variables(lines, verdict):
    body = f"good = window(tile.ptr_to([0, 0]))\n{lines}\ncopy(d, bar.ptr_to([0]))"
    assert verdicts(kernel(body, HELPERS)) == [verdict]


def test_a_mapping_that_reaches_no_operand_still_makes_a_cluster_kernel():
    body = """
    d, other = T.local_scalar("uint32", window(tile.ptr_to([0, 0]))), T.local_scalar("uint32")
    T.ptx.mapa.shared__cluster.u32(other, d, T.uint32(1))
    T.ptx.ld.shared.u32(other, d)
    T.ptx.mbarrier.arrive.shared.b64(d, 1)
    copy(d, d)
    """
    (site,) = fix_source(kernel(body, HELPERS, traced=True), language="python").sites
    assert site.verdict == "unproven"
    assert site.reason.startswith("`main` may run in a cluster: `T.ptx.mapa` at source.py:")


def test_the_barrier_is_not_always_last():
    body = """
    hint = "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
    T.ptx[hint](tile.ptr_to([0, 0]), A, *[0 for _ in A], peer(bar.ptr_to([0])), bar.ptr_to([0]))
    """
    assert verdicts(kernel(body, HELPERS, traced=True)) == ["unproven", "remote"]


def test_the_barrier_of_im2col_precedes_its_offsets():
    body = """
    op = "cp.async.bulk.tensor.3d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
    T.ptx[op](tile.ptr_to([0, 0]), A, 0, 0, 0, peer(bar.ptr_to([0])), 0)
    """
    assert verdicts(kernel(body, HELPERS, traced=True)) == ["unproven", "remote"]


LOADER = """
from tvm.script import tirx as T
def load(tile, bar):
    T.ptx["cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"](tile.ptr_to([0]), 0, 16, bar.ptr_to([0]))
"""
CALLER = """
from tvm.script import tirx as T
from tvm.backend.cuda.lang import MBarrier, SMEMPool
{}
@T.prim_func
def main():
    pool = SMEMPool()
    {}(pool.alloc((4,), "uint32"), MBarrier(pool, 1){})
"""


@pytest.mark.parametrize(
    ("imported", "callee"),
    [
        ("from kernels.loader import load", "load"),
        ("from .loader import load as fetch", "fetch"),
        ("from . import loader", "loader.load"),
        ("import kernels.loader as ld", "ld.load"),
        ("from kernels import exported", "exported"),
        ("from kernels.loader import *", "load"),
    ],
)
def test_callers_in_other_modules(project, imported, callee):
    files = {"kernels/__init__.py": "from .loader import load as exported\n", "kernels/loader.py": LOADER}
    made = project(files, git=False)
    assert made.verdicts() == ["unproven"]
    made.write({"kernels/first.py": CALLER.format(imported, callee, "")})
    assert made.verdicts() == ["local"]
    made.write({"kernels/second.py": CALLER.format(imported, callee, ".remote_view(1)")})
    assert made.verdicts() == ["remote"]


@pytest.mark.parametrize(
    "other",
    [
        {"broken.py": "import loader\nloader.load(1 2)"},
        {"dynamic.py": "import importlib\nimportlib.import_module('loader').load(1, 2)"},
        {"kernel.py.jinja": "from loader import load\nload({{ tile }}, {{ bar }})"},
        {"lookup.py": "import loader, sys\ngetattr(loader, sys.argv[1])(1, 2)"},
    ],
)
def test_a_caller_that_cannot_be_read(project, other):
    made = project({"loader.py": LOADER, "first.py": CALLER.format("from loader import load", "load", ""), **other})
    assert made.verdicts() == ["unproven"]


@pytest.mark.parametrize(
    "loader",
    [
        LOADER.replace("def load", "from registry import register\n@register\ndef load"),
        LOADER + "def by_name(name, *operands):\n    globals()[name](*operands)\n",
    ],
)
def test_a_helper_that_is_found_without_its_name(project, loader):
    registry = "ALL = []\ndef register(function):\n    ALL.append(function)\n    return function\n"
    files = {
        "registry.py": registry,
        "loader.py": loader,
        "first.py": CALLER.format("from loader import load", "load", ""),
    }
    assert project(files).verdicts() == ["unproven"]


@pytest.mark.parametrize(("offset", "verdict"), [("16", "local"), ("1 << 24", "unproven")])
def test_what_host_code_passes_to_a_kernel_counts(project, offset, verdict):
    factory = """
import tirx_kernels.tirx_lite as T
def make(config):
    @T.kernel(warps=1)
    def main():
        smem = T.smem_pool().alloc((64,), "uint8")
        copy = T.ptx["cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"]
        copy(smem.ptr_to([config["offset"]]), 0, 16, smem.ptr_to([0]))
    return main
"""
    host = f"from factory import make\ndef run():\n    return make({{'offset': {offset}}})\n"
    assert project({"factory.py": factory, "host.py": host}).verdicts() == [verdict]


def test_callers_past_the_limit_prove_nothing(project, monkeypatch):
    monkeypatch.setattr("ptxfix._limits.PYTHON_BYTES", 10)
    made = project({"loader.py": LOADER, "first.py": CALLER.format("from loader import load", "load", "")}, git=False)
    (site,) = made.check()["sites"]
    assert site["verdict"] == "unproven"
    assert "MB of other files" in site["reason"]


def test_the_scanned_code_is_never_run(project):
    made = project({"k.py": "open('ran', 'w')\n" + kernel("T.ptx[OP](tile.ptr_to([0, 0]), A, 16, bar.ptr_to([0]))")})
    assert made.verdicts() == ["local"]
    assert list(made.snapshot()) == ["k.py"]


@pytest.mark.parametrize(
    "above",
    [
        "\n".join(["def f0(): pass", *(f"def f{n + 1}(): f{n}(); f{n}()" for n in range(40)), "f40()"]),
        "\n".join(["s = OP", *["s = s + s"] * 60, "T.ptx[s]()"]),
        "x = 2\n" + "x = x ** x\n" * 20,
    ],
    ids=["calls", "strings", "numbers"],
)
@pytest.mark.slow
def test_code_that_explodes_still_gets_its_site(above):
    assert verdicts(kernel("T.ptx[OP](A, A, 16, A)", above)) == ["unproven"]


# More ways for `x`, or an offset of a whole rank, to reach a copy.
DISGUISES = [
    "ds = [good, x]\nds = ds[::-1]\ncopy(ds[0], full)",
    "a, *r = (good, good, x)\ncopy(r[-1], full)",
    "g = (d for _ in range(1))\nd = good\ng = (d for _ in range(1))\nd = x\nfor e in g:\n    copy(e, full)",
    "fs = []\nfor d in (good, x):\n    fs.append(lambda: d)\ncopy(fs[0](), full)",
    "class S:\n    d = good\nS.d = x\ncopy(S().d, full)",
    "class S:\n    def __radd__(s, o):\n        return x\ncopy(good + S(), full)",
    "class S:\n    def __enter__(s):\n        return x\n    def __exit__(s, *a):\n        pass\n"
    "with S() as d:\n    copy(d, full)",
    "class S:\n    def f(s):\n        return good\ns = S()\ns.f = lambda: x\ncopy(s.f(), full)",
    "class S:\n    def f(s):\n        return good\ns = S()\nsetattr(s, 'f', lambda: x)\ncopy(s.f(), full)",
    "import types\nn = types.SimpleNamespace(o=0)\nn.o = x - good\ncopy(good + n.o, full)",
    "def f():\n    pass\nf.d = good\nf.d = x\ncopy(f.d, full)",
    "ds = {'a': good}\nds.update(a=x)\ncopy(ds.get('a'), full)",
    "ds = {'a': good}\nds |= {'a': x}\ncopy(ds['a'], full)",
    "ds = [good]\nds[:] = [x]\ncopy(ds[0], full)",
    "ds = [[good]]\nds[0][0] = x\ncopy(ds[0][0], full)",
    "ds = [[good]] * 2\nds[0].insert(0, x)\ncopy(ds[1][0], full)",
    "list(map(lambda d: copy(d, full), [x]))\ncopy(good, full)",
    "copy(good, full)\nassert copy(x, full) is None",
    "copy(good, full)\nprint(copy(x, full))",
    "copy(None or x, full)",
    "copy(max(good, x), full)",
    "d = good\nmatch A.k:\n    case 1:\n        d = x\ncopy(d, full)",
    "d = good\nfor i in ():\n    d = good\nelse:\n    d = x\ncopy(d, full)",
    "d = x\nfor i in A:\n    d = good\ncopy(d, full)",
    "d = x\nimport contextlib\nwith contextlib.suppress(E):\n    A.f()\n    d = good\ncopy(d, full)",
    "def f():\n    try:\n        return good\n    finally:\n        return x\ncopy(f(), full)",
    "d = T.local_scalar('uint32', good)\n"
    "T.cuda.func_call('f', d, '__device__ void f(unsigned& a){a^=1<<24;}')\ncopy(d, full)",
    "d = T.local_scalar('uint32', good)\n"
    "T.cuda.func_call('f', d, 'typedef unsigned& R; __device__ void f(R a){a^=1<<24;}')\ncopy(d, full)",
    "d = T.local_scalar('uint32', good)\nT.ptx['mapa.shared::cluster.u32'](*[d, good, 1])\ncopy(d, full)",
    "d = T.local_scalar('uint32', good)\nT.ptx.mapa.shared__cluster.u32(d=d, a=good, b=1)\ncopy(d, full)",
    "d = T.local_scalar('uint32', good)\nT.ptx[A.op](d, good, 1)\ncopy(d, full)",
    "d = T.alloc_local([2], 'uint32')\nd[0] = good\nd.view('uint64')[0] = x\ncopy(d[0], full)",
    "d = T.alloc_local([2], 'uint32')\nd[0] = good\nT.cuda.tile.apply(T.ptx.mapa.u32, d, d)\ncopy(d[0], full)",
    "d = T.alloc_local([2], 'uint32')\nd[0] = good\nT.buffer_store(d, x, [0])\ncopy(d[0], full)",
    "bar.buf = bar.remote_view(1).buf\ncopy(good, bar.ptr_to([0]))",
    "pool.move_base_to(1 << 24)\ncopy(pool.alloc((1,)).ptr_to([0]), full)",
    "p = T.SMEMPool(x)\ncopy(p.alloc((1,)).ptr_to([0]), full)",
    "s = T.PipelineState(2)\nT.assign(s.stage, 1 << 21)\ncopy(good, bar.ptr_to([s.stage]))",
    "s = pool.alloc((1,), 'uint32')\nT.ptx.st.shared.u32(s.ptr_to([0]), x - good)\n"
    "o = T.local_scalar('uint32')\nT.ptx.ld.shared.u32(o, s.ptr_to([0]))\ncopy(good + o, full)",
    "s = pool.alloc((1,), 'uint32')\ns.view('int32')[0] = x - good\ncopy(good + s[0], full)",
    "copy(good + lane * pow(2, 24), full)",
    "copy(good + lane * int('1000000', 16), full)",
    "copy(good + (lane << 12 << 12), full)",
    "copy(good + int(16777216.0), full)",
    "copy(good + sum((1 << 24 for _ in range(1))), full)",
    "copy(good + len(range(1 << 24)), full)",
    "copy(good - good + 1024, full)",
    "def f(d):\n    copy(d, full)\nf(good)\nfor _ in range(2):\n    def g(d=x):\n        f(d)\nA.cb = g",
    "class S:\n    def __init__(s):\n        s.d = good\n    def __setitem__(s, k, v):\n        s.d = v\n"
    "s = S()\ns[0] = x\ncopy(s.d, full)",
    "class S:\n    def __init__(s):\n        s.d = good\ns = S()\nobject.__setattr__(s, 'd', x)\ncopy(s.d, full)",
    "class S:\n    def __init__(s):\n        s.d = good\ns = S()\ns.__dict__['d'] = x\ncopy(s.d, full)",
    "class S:\n    def __init__(s):\n        s.d = good\ns = S()\ns.__setattr__('d', x)\ncopy(s.d, full)",
    "class S:\n    def __init__(s):\n        s.d = good\n    def __len__(s):\n        s.d = x\ns = S()\n"
    "len(s)\ncopy(s.d, full)",
    "import dataclasses\n@dataclasses.dataclass\nclass S:\n    d: int\ncopy(dataclasses.replace(S(good), d=x).d, full)",
    "def f(flag):\n    flag = A.k\n    return x if flag else good\ncopy(f(False), full)",
    "def f(r=None):\n    return good if r is None else x\ncopy(f(A.k), full)",
    "def f(r=None):\n    return x if r is None else good\ncopy(f(A.k and lane), full)",
    "def f(r):\n    return x if r is None else good\ncopy(f(T.cuda.cta_sync()), full)",
]


@pytest.mark.parametrize("body", DISGUISES)
def test_a_disguised_peer_is_never_local(body):
    code = kernel(START.replace("SOURCE", "peer") + body, HELPERS, traced=True)
    assert verdicts(code) in (["remote"], ["unproven"])
