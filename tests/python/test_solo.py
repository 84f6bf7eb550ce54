"""Kernels that copy to a peer, at a distance that the host passes, and whose one cluster construct is out of the way.

Nothing speaks against the address, so only the graph can refuse the edit. Each program is also tried with a barrier
of the CTA's own in the same place, to show that it is refused for the construct.
"""

from textwrap import dedent, indent

import pytest

TIRX = "import tirx_kernels.tirx_lite as T\n"
COPY = """T.ptx["cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"](
    T.cuda.cvta_generic_to_shared(tile.ptr_to([0])) + distance, source, 16, tile.ptr_to([16])
)
"""
LOAD = f"def load(tile, distance, source):\n{indent(COPY, '    ')}"
MEET = "def meet():\n    BARRIER\n"
NOTHING = "def nothing():\n    pass\n"


def kernel(body="", *, name="main", copy=COPY, first=""):
    lines = f'tile = T.smem_pool().alloc((64,), "uint8")\n{dedent(body)}\n{copy}'
    return f"@T.kernel(warps=1)\ndef {name}({first}source, distance):\n{indent(lines, '    ')}\n"


def factory(parameters, body):
    return f"def make({parameters}):\n{indent(kernel(body), '    ')}\n    return main\n"


def caller(name, body="", callee="load"):
    return kernel(body, name=name, copy=f"{callee}(tile, distance, source)")


def in_a_class(body, more=""):
    return f"class Gemm:\n{indent(kernel(body, first='self, '), '    ')}\n{indent(more, '    ')}\n"


STEP = "def step(self):\n    pass\n"
SOLO = LOAD + caller("main")
# The copy is in k.py. A string is that file alone.
HIDDEN = {
    "a helper": MEET + kernel("meet()"),
    "an alias": MEET + "other = meet\n" + kernel("other()"),
    "a table": MEET + "STEPS = {'a': [meet]}\n" + kernel("STEPS['a'][0]()"),
    "a lambda": "meet = lambda: BARRIER\n" + kernel("meet()"),
    "a default": MEET + "def run(step=meet):\n    step()\n" + kernel("run()"),
    "a decorator": "def met(f):\n    def g():\n        BARRIER\n        f()\n    return g\n@met\n"
    + NOTHING
    + kernel("nothing()"),
    "the kernel's decorator": "def met(f):\n    def g(*a):\n        BARRIER\n        f(*a)\n    return g\n"
    + kernel().replace("\ndef", "\n@met\ndef", 1),
    "a context manager": "class Pair:\n    def __enter__(self):\n        BARRIER\n" + kernel("with Pair():\n    pass"),
    "an operator": "class Rank:\n    def __radd__(self, a):\n        BARRIER\nR = Rank()\n" + kernel("1 + R"),
    "a base class": "class A:\n    def __init__(self):\n        BARRIER\nclass B(A):\n    pass\n" + kernel("B()"),
    "a metaclass": "class M(type):\n    def __call__(c):\n        BARRIER\nclass B(metaclass=M):\n    pass\n"
    + kernel("B()"),
    "a second definition": NOTHING + "if __debug__:\n    def nothing():\n        BARRIER\n" + kernel("nothing()"),
    "a global that is bound again": MEET
    + "step = None\ndef setup():\n    global step\n    step = meet\n"
    + kernel("step()"),
    "globals": MEET + kernel("globals()['me' + 'et']()"),
    "its own module": "import sys\n" + MEET + kernel("getattr(sys.modules[__name__], 'me' + 'et')()"),
    "a closure": "def make():\n    def meet():\n        BARRIER\n" + indent(kernel("meet()"), "    "),
    "a factory's argument": MEET + factory("step", "step()") + "built = make(meet)\n",
    "a partial": "import functools\n" + MEET + factory("step", "step()") + "p = functools.partial(make, meet)\n",
    "a subclass": in_a_class("self.step()", STEP) + "class Pair(Gemm):\n    def step(self):\n        BARRIER\n",
    "a mixin": in_a_class("self.step()", STEP)
    + "class M:\n    def step(self):\n        BARRIER\nclass P(M, Gemm):\n    pass\n",
    "a field of an instance": MEET + in_a_class("self.step()", STEP) + "gemm = Gemm()\ngemm.step = meet\n",
    "a subclass of a helper": "class Plan:\n"
    + indent(STEP, "    ")
    + "class Pair(Plan):\n    def step(self):\n        BARRIER\n"
    + kernel("for each in Plan.__subclasses__():\n    each().step()"),
    "a registry": "ALL = []\ndef register(f):\n    ALL.append(f)\n@register\n" + MEET + kernel("ALL[0]()"),
    "a registry under another name": MEET + "ALL = []\nSAME = ALL\nSAME.append(meet)\n" + kernel("ALL[0]()"),
    "a registry that is an argument": MEET
    + "ALL = []\ndef fill(steps):\n    steps.append(meet)\nfill(ALL)\n"
    + kernel("ALL[0]()"),
    "a registry with a method": MEET
    + "class R:\n    def install(self, f):\n        self.f = f\nALL = R()\nALL.install(meet)\n"
    + kernel("ALL.f()"),
    "a registry of subclasses": "class A:\n    ALL = []\n    def __init_subclass__(c):\n        c.ALL.append(c)\n"
    "class B(A):\n    def __init__(self):\n        BARRIER\n" + kernel("A.ALL[0]()"),
    "a dispatch by type": "import functools\n@functools.singledispatch\ndef step(a):\n    pass\n"
    "@step.register\ndef _(a: int):\n    BARRIER\n" + kernel("step(1)"),
    "a second kernel": SOLO + caller("other", "BARRIER"),
    "a second kernel made by a call": SOLO
    + caller("body", "BARRIER").partition("\n")[2]
    + "k = T.kernel(warps=1)(body)\n",
    "a second kernel made elsewhere": SOLO
    + "import outside\n@outside.build\ndef body(t, d, s):\n    BARRIER\n    load(t, d, s)\n",
    "a helper in a table": SOLO + "LOADS = {}\nLOADS['a'] = load\n" + caller("other", "BARRIER", "LOADS['a']"),
    "a helper that a function stores": SOLO
    + "LOADS = []\ndef keep(f):\n    LOADS.append(f)\nkeep(load)\n"
    + caller("other", "BARRIER", "LOADS[0]"),
    "a helper in an object": SOLO
    + "class R:\n    def install(self, f):\n        self.f = f\nALL = R()\nALL.install(load)\n"
    + caller("other", "BARRIER", "ALL.f"),
    "a helper passed to a factory": SOLO
    + "def make(f):\n"
    + indent(caller("other", "BARRIER", "f"), "    ")
    + "make(load)\n",
    "a helper passed to a kernel": SOLO
    + kernel("BARRIER", name="other", first="f, ", copy="f(tile, distance, source)")
    + "other(load, 0, 0)\n",
    "a kernel that calls a kernel": kernel() + caller("other", "BARRIER", "main"),
    "an import": {"k.py": "from sync import meet as m\n" + kernel("m()"), "sync.py": MEET},
    "an import in the kernel": {"k.py": kernel("import sync\nsync.meet()"), "sync.py": MEET},
    "a star import": {
        "k.py": "from api import *\n" + kernel("meet()"),
        "api.py": "from sync import *\n",
        "sync.py": MEET,
    },
    "a package": {
        "k.py": "import p\n" + kernel("p.sync.meet()"),
        "p/__init__.py": "from . import sync\n",
        "p/sync.py": MEET,
    },
    "a module as a value": {"k.py": "import sync\nS = sync\n" + kernel("getattr(S, 'me' + 'et')()"), "sync.py": MEET},
    "a module in a module as a value": {
        "k.py": "import api\nS = api\n" + kernel("getattr(S, 'sy' + 'nc').meet()"),
        "api.py": "import api, sync\n",
        "sync.py": MEET,
    },
    "a fallback import": {
        "k.py": "try:\n    from a import meet\nexcept ImportError:\n    from b import meet\n" + kernel("meet()"),
        "a.py": "def meet(): pass\n",
        "b.py": MEET,
    },
    "a module on another path": {
        "k.py": "import sync\n" + kernel("sync.meet()"),
        "sync.py": "def meet(): pass\n",
        "pair/sync.py": MEET,
    },
    "a patched module": {
        "k.py": "import sync\n" + kernel("sync.nothing()"),
        "sync.py": NOTHING,
        "plugin.py": "import sync\n" + MEET + "sync.nothing = meet\n",
    },
    "a patch on the line of its import": {
        "k.py": NOTHING + kernel("nothing()"),
        "plugin.py": MEET + "import k; k.nothing = meet\n",
    },
    "a patch by setattr": {
        "k.py": NOTHING + kernel("nothing()"),
        "plugin.py": "import k\n" + MEET + "setattr(k, 'nothing', meet)\n",
    },
    "a patch by its dotted name": {
        "k.py": NOTHING + kernel("nothing()"),
        "plugin.py": "from unittest import mock\n" + MEET + "mock.patch('k.nothing', meet).start()\n",
    },
    "a patched library": "def meet():\n    BARRIER\nT.cuda.warp_sync = meet\n" + kernel("T.cuda.warp_sync()"),
    "a plugin": {
        "k.py": "ALL = []\n" + kernel("ALL[0]()"),
        "plugin.py": "from k import ALL as A\n" + MEET + "A.append(meet)\n",
    },
    "a launcher two files away": {
        "k.py": factory("step", "step()"),
        "api.py": "import k\ndef build(**kw):\n    return k.make(**kw)\n",
        "app.py": "from api import build\n" + MEET + "build(step=meet)\n",
    },
    "a launcher that computes its import": {
        "k.py": factory("step", "step()"),
        "app.py": "import importlib\n" + MEET + "importlib.import_module('k').make(meet)\n",
    },
    "a lazy export": {
        "p/k.py": SOLO,
        "p/__init__.py": "import importlib\nAT = {'load': '.k'}\ndef __getattr__(n):\n"
        "    return getattr(importlib.import_module(AT[n], __name__), n)\n",
        "app.py": "from p import load\n" + caller("other", "BARRIER"),
    },
    "a caller that computes its import": {
        "k.py": SOLO,
        "app.py": "import importlib, sys\nm = importlib.import_module(sys.argv[1])\n"
        + caller("other", "BARRIER", "m.load"),
    },
    "a caller through two modules": {
        "k.py": SOLO,
        "api.py": "import k\n",
        "app.py": "import api\n" + caller("other", "BARRIER", "api.k.load"),
    },
    "a caller with a continued import": {
        "k.py": SOLO,
        "app.py": "from k \\\n  import (  # (all)\n  main,\n  load as fetch)\n" + caller("other", "BARRIER", "fetch"),
    },
    "a caller in text": {
        "k.py": SOLO,
        "app.py": f"exec({TIRX + 'from k import load' + chr(10) + caller('other', 'BARRIER')!r})\n",
    },
}
# Here the harmless twin is refused too, as code that cannot be read.
UNREADABLE = {
    "its own module",
    "a second kernel made elsewhere",
    "a patched module",
    "a patch on the line of its import",
    "a patched library",
    "a launcher that computes its import",
    "a lazy export",
    "a caller that computes its import",
    "a caller in text",
}


def edited(project, files, barrier, name):
    files = {"k.py": files} if isinstance(files, str) else files
    texts = {path: TIRX * path.endswith(".py") + text.replace("BARRIER", barrier) for path, text in files.items()}
    made = project(texts, git=False, name=name)
    before = made.snapshot()
    made.run("apply", "--no-verify", "--guard", "none")
    return made.snapshot() != before


@pytest.mark.parametrize("way", HIDDEN)
def test_a_hidden_barrier(project, way):
    assert not edited(project, HIDDEN[way], "T.cuda.cluster_sync()", "pair")
    assert edited(project, HIDDEN[way], "T.cuda.cta_sync()", "solo") == (way not in UNREADABLE)


@pytest.mark.parametrize(
    "construct",
    [
        "T.ptx.barrier.cluster.arrive()",
        "b = T.ptx.barrier; b.cluster.wait()",
        "T.ptx['barrier.' + 'clus' + 'ter.arrive']()",
        "T.ptx[f'barrier.{source.scope}.arrive']()",
        "T.ptx[source.opcode]()",
        "getattr(T.cuda, 'cluster_sync')()",
        "getattr(T.cuda, source.scope + '_sync')()",
        "getattr(T.ptx.barrier, source.scope).arrive()",
        "from tvm.backend.cuda.op import cluster_sync as meet; meet()",
        "c = T.cuda; c.mov_sreg(32, 'cluster_ctarank')",
        "T.cta_id_in_cluster([2])",
        "T.ptx.getctarank.u32(tile, tile)",
        "T.ptx.st.async_.shared__cluster.b32(tile, 0, tile)",
        "T.ptx.tcgen05.alloc.cta_group__2.sync.aligned(tile)",
        "T.ptx[f'tcgen05.alloc.cta_group::{source.n}'](tile)",
        "T.MBarrier(tile, 1).arrive(0, remote=0)",
        "T.device_entry(launch=T.cuda.LaunchConfig(2, 32, 2))",
        "T.device_entry(launch=T.cuda.LaunchConfig(**{'cluster': 2}))",
        "T.cuda.func_call('f', '__device__ void f() { cooperative_groups::this_cluster().sync(); }')",
        "T.cuda.func_call('f', '__device__ void f() { asm(\"barrier.cluster.arrive;\"); }')",
        "T.cuda.func_call('f', '__device__ void f() { asm(\"barrier.\" \"cluster.arrive;\"); }')",
        "T.cuda.func_call('f', '#define WAIT(s) asm(\"barrier.\" #s \".wait;\")')",
        "T.cuda.func_call('f', '#define WAIT(s) __ ## s ## _barrier_wait()')",
        "T.cuda.func_call('f', '#include \"pair.cuh\"')",
        "T.cuda.func_call('f', '#include <pair/sync.cuh>')",
        "T.cuda.func_call('f', open('pair.cuh').read())",
        "T.cuda.func_call('f', '__device__ void f() {' + source.body + '}')",
        "T.cuda.func_call('f', r'__device__ void f() { asm(\"// meet\\n barrier.cluster.arrive;\"); }')",
        "T.cuda.func_call('f', r'__device__ void f() { asm(\"\\tbarrier.cluster.arrive;\"); }')",
        "import outside; outside.meet()",
        "import outside; assert outside.meet()",
        "import outside; print(outside.meet())",
        "eval(source.text)",
    ],
)
def test_each_spelling_of_a_construct(project, construct):
    assert not edited(project, kernel("BARRIER"), construct, "pair")


@pytest.mark.parametrize(
    "harmless",
    [
        "T.ptx.fence.mbarrier_init.release.cluster()",
        "T.ptx['tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64'](tile)",
        "T.ptx['clusterlaunchcontrol.try_cancel.async.shared::cta.multicast::cluster::all.b128'](tile, tile)",
        "T.device_entry(launch=T.cuda.LaunchConfig(grid=2, cluster=(1, 1, 1)))",
        "T.device_entry(launch=T.cuda.LaunchConfig(grid=2, cluster=None))",
        "import sys; sys.modules.get('torch')",
        "T.cuda.grid_sync()",
        "assert source, 'needs no barrier.cluster.arrive'",
    ],
)
def test_what_ordinary_kernels_hold(project, harmless):
    assert edited(project, kernel("BARRIER"), harmless, "solo")


def test_a_name_from_a_star_import_of_unknown_code(project):
    assert not edited(project, "from outside import *\n" + kernel("meet()"), "", "pair")


def test_a_cluster_kernel_beside_it_does_not_count(project):
    other = kernel("BARRIER", name="other", copy="")
    assert edited(project, kernel() + other + "def run():\n    main(), other()\n", "T.cuda.cluster_sync()", "both")


def test_a_helper_that_only_tests_call(project):
    assert not edited(
        project, {"k.py": LOAD, "tests/test_k.py": "from k import load\n" + caller("main")}, "", "library"
    )


OPCODE = '"cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"'


def issuing(opcode, name="other", body="BARRIER"):
    return kernel(body, name=name, copy=COPY.replace(OPCODE, opcode))


OWNER = f"OP = {OPCODE}\n" + issuing("OP", "main", "")
IN_A_CLASS = f"class Ops:\n    OP = {OPCODE}\n" + issuing("Ops.OP", "main", "")
SHARED = {
    "an import": (OWNER, "from k import OP as LOAD\n" + issuing("LOAD")),
    "a star import": (OWNER, "from k import *\n" + issuing("OP")),
    "getattr": (OWNER, "import k\n" + issuing("getattr(k, 'OP')")),
    "the module's table": (OWNER, "import k\n" + issuing("vars(k)['OP']")),
    "a table": (OWNER, "import k\nOPS = {}\nOPS['a'] = k.OP\n" + issuing("OPS[source.kind]")),
    "a default": (OWNER, "import k\ndef op(text=k.OP):\n    return text\n" + issuing("op()")),
    "a lambda": (OWNER, "import k\nop = lambda: k.OP\n" + issuing("op()")),
    "a generator": (OWNER, "import k\ndef ops():\n    yield k.OP\n" + issuing("next(ops())")),
    "a record": (OWNER, "import k, types\nplan = types.SimpleNamespace(op=k.OP)\n" + issuing("plan.op")),
    "an assertion": (OWNER, "import k\nassert (op := k.OP)\n" + issuing("op")),
    "a call in an assertion": (OWNER, "import k, outside\nassert outside.build(k.OP)\n"),
    "a log": (OWNER, "import k\ndef debug(text):\n    return text\n" + issuing("debug(k.OP)")),
    "a subclass": (IN_A_CLASS, "import k\nclass Pair(k.Ops):\n    pass\n" + issuing("Pair.OP")),
    "a class's table": (IN_A_CLASS, "import k\n" + issuing("getattr(k.Ops, source.kind)")),
}


@pytest.mark.parametrize("way", SHARED)
def test_a_constant_that_a_cluster_kernel_shares_stays(project, way):
    texts = (TIRX + each.replace("BARRIER", "T.cuda.cluster_sync()") for each in SHARED[way])
    made = project(dict(zip(("k.py", "other.py"), texts, strict=True)), git=False)
    other = made.read("other.py")
    made.run("apply", "--no-verify", "--guard", "none")
    assert f"OP = {OPCODE}".encode() in made.read("k.py")
    assert made.read("other.py") == other


CUTE = f"""import cutlass
import cutlass.cute as cute
from cutlass._mlir.dialects import llvm

class Loader:
    @cute.jit
    def load(self, distance):
        to = cute.arch.alloc_smem(cutlass.Int8, 64).toint() + distance
        llvm.inline_asm(None, [to.ir_value()], {OPCODE} " [$0], [$1], 16, [$0];", "r,l")

class Gemm:
    @cute.kernel
    def kernel(self, distance):
        Loader().load(distance)
        pass

    @cute.jit
    def __call__(self, distance):
        self.kernel(distance).launch(grid=(2, 1, 1))
"""
PAIR = "class Pair:\n    def __init__(self, loader):\n        self.loader = loader\n"
PAIR += "    @cute.kernel\n    def k(self, d):\n"
PAIR += "        cute.arch.cluster_wait()\n        self.loader.load(d)\n"


@pytest.mark.parametrize(
    "code",
    [
        CUTE.replace("grid=", "cluster="),
        CUTE.replace("grid=(2, 1, 1)", "cluster=self.shape"),
        CUTE.replace("grid=(2, 1, 1)", "**dict(cluster=(2, 1, 1))"),
        CUTE.replace("grid=(2, 1, 1)", "(2, 1, 1), (32, 1, 1), (2, 1, 1)"),
        CUTE.replace("self.kernel(distance).launch(grid=(2, 1, 1))", "start(self.kernel(distance))")
        + "def start(k):\n    k.launch(cluster=(2, 1, 1))\n",
        CUTE.replace("pass", "cute.arch.cluster_arrive_relaxed()"),
        CUTE.replace("pass", "cute.arch.block_idx_in_cluster()"),
        CUTE.replace("pass", "cute.arch.mbarrier_arrive(distance, peer_cta_rank_in_cluster=1)"),
        CUTE.replace("pass", "cute.arch.mbarrier_arrive(distance, 1)"),
        CUTE.replace("pass", "cutlass.pipeline.pipeline_init_wait(self.shape)"),
        CUTE.replace("pass", "pipeline = cutlass.pipeline; pipeline.pipeline_init_wait(self.shape)"),
        CUTE.replace("pass", "dsl = cutlass; dsl.pipeline.pipeline_init_wait(self.shape)"),
        CUTE.replace("pass", "cutlass.pipeline.agent_sync(cutlass.pipeline.Agent.ThreadBlockCluster)"),
        CUTE.replace("pass", "llvm.inline_asm(None, [], 'barrier.cluster.wait;', '')"),
        CUTE.replace("pass", "llvm.call_intrinsic(None, 'llvm.nvvm.barrier.cluster.wait', [])"),
        CUTE.replace("pass", "llvm.call_intrinsic(None, 'llvm.nvvm.read.ptx.sreg.cluster.ctarank', [])"),
        CUTE.replace("pass", "cute.ffi(name='meet')()"),
        CUTE + PAIR + "Pair(Loader())\n",
        CUTE + PAIR + "def loader():\n    return Loader()\ndef run():\n    Gemm()(0), Pair(loader())\n",
    ],
    ids=lambda _: "",
)
def test_cute(project, code):
    assert not edited(project, code, "", "pair")


def test_a_solo_kernel_of_cute(project):
    assert edited(project, CUTE, "", "solo")


def with_app(kernels, app):
    return {"k.py": kernels, "app.py": app}


FACTORY = factory("step", "step()")
WRAPPER = FACTORY + "def b(s):\n    return make(s)\n"
# Ways in which Python brings in a construct, code that cannot be read, or a rank, and no plain name shows it.
UNNAMED = {
    "a package as a value": {
        "k.py": "import p.sync\ndef go(m):\n    m.sync.meet()\n" + kernel("go(p)"),
        "p/sync.py": MEET,
    },
    "an unknown callback": "import outside\n" + FACTORY + "make(outside.meet)\n",
    "an unknown callback in a record": "import outside\n"
    + FACTORY
    + 'def b(o):\n    make(o["step"])\nb({"step": outside.meet})\n',
    "an unknown object": "import outside\n" + FACTORY + "step = outside.Meet()\nmake(step)\n",
    "an unknown mixin": "import outside\n"
    + in_a_class("self.step()", STEP)
    + "class P(outside.Pair, Gemm):\n    pass\n",
    "an unknown step in a table": "import outside\nALL = []\nALL.append(outside.meet)\n" + kernel("ALL[0]()"),
    "an unknown base of a subclass": "import outside\n"
    + in_a_class("self.step()", STEP)
    + "class P(Gemm):\n    pass\nclass Q(outside.Pair, P):\n    pass\n",
    "a size that is patched": {
        "k.py": "N = 1\n" + kernel("T.device_entry(launch=T.cuda.LaunchConfig(grid=2, cluster=N))"),
        "app.py": "import k\nk.N = 2\n",
    },
    "ptx as an argument": "def go(p, s):\n    p[s.op]()\n" + kernel("go(T.ptx, source)"),
    "ptx attributes by an argument": "def go(p):\n    p.barrier.cluster.arrive()\n" + kernel("go(T.ptx)"),
    "attrgetter": "import operator\n" + kernel("operator.attrgetter('cuda.cluster_sync')(T)()"),
    "a library's table": kernel("vars(T.cuda)[source.name]()"),
    "a library patched elsewhere": {
        "k.py": kernel("T.cuda.warp_sync()"),
        "plugin.py": MEET + "T.cuda.warp_sync = meet\n",
    },
    "a library patched in a function": MEET
    + "def setup():\n    T.cuda.warp_sync = meet\n"
    + kernel("T.cuda.warp_sync()"),
    "a cached table": MEET
    + "import functools\n@functools.cache\ndef steps():\n    return []\ndef setup():\n    steps().append(meet)\n"
    + kernel("steps()[0]()"),
    "a class's list": MEET
    + "class R:\n    ALL = []\n    def __init__(self, f=None):\n        self.ALL.append(f)\ndef setup():\n    R(meet)\n"
    + kernel("R().ALL[0]()"),
    "builtins": {"k.py": kernel("print()"), "app.py": "import builtins\n" + MEET + "builtins.print = meet\n"},
    "a factory's result in a table": "LOADS = {}\ndef make():\n"
    + indent(LOAD + caller("main"), "    ")
    + "    return load\ndef setup():\n    LOADS['a'] = make()\n"
    + caller("other", "BARRIER", "LOADS['a']"),
    "a computed module and name": {
        "k.py": FACTORY,
        "app.py": "import importlib, sys\n" + MEET + "getattr(importlib.import_module('k'), sys.argv[1])(meet)\n",
    },
    "a walrus in a default": MEET + "def a(x=(step := meet)):\n    pass\nstep = None\n" + kernel("step()"),
    "an unknown callback through a wrapper": "import outside\n"
    + FACTORY
    + "def build(s):\n    return make(s)\ndef app():\n    build(outside.meet)\n",
    "an unknown callback to a kernel": "import outside\n" + kernel("f()", first="f, ") + "main(outside.meet, 0, 0)\n",
    "an unknown callback from a function": "import outside\ndef pick():\n    return outside.meet\n"
    + FACTORY
    + "make(pick())\n",
    "a factory's list in a table": "LOADS = {}\ndef make():\n"
    + indent(LOAD + caller("main"), "    ")
    + "    both = [main, load]\n    return both\ndef setup():\n    LOADS['a'] = make()[1]\n"
    + caller("other", "BARRIER", "LOADS['a']"),
    "a helper put into a module": {
        "k.py": SOLO + "import app\napp.f = load\n",
        "app.py": "f = None\n" + caller("other", "BARRIER", "f"),
    },
    "a helper put into a library": {
        "k.py": SOLO + "T.cuda.fetch = load\n",
        "app.py": caller("other", "BARRIER", "T.cuda.fetch"),
    },
    "a patch on one line": {"k.py": kernel("T.cuda.warp_sync()"), "app.py": MEET + "if 1: T.cuda.warp_sync = meet\n"},
    "a patch through an alias": {
        "k.py": kernel("T.cuda.warp_sync()"),
        "app.py": MEET + "c = T.cuda\nc.warp_sync = meet\n",
    },
    "a patch of an imported library": {
        "k.py": kernel("T.cuda.warp_sync()"),
        "app.py": "import k, pair\nk.T = pair\n",
        "pair.py": "class cuda:\n    def warp_sync():\n        BARRIER\n",
    },
    "a frame": MEET + "import sys\n" + kernel("sys._getframe().f_globals['me' + 'et']()"),
    "locals at the top": MEET + "ALL = locals()\n" + kernel("ALL['me' + 'et']()"),
    "an import by pydoc": {"k.py": "import pydoc\n" + kernel("pydoc.locate('sync.meet')()"), "sync.py": MEET},
    "an import by pkgutil": {
        "k.py": "import pkgutil\n" + kernel("pkgutil.resolve_name('sync:meet')()"),
        "sync.py": MEET,
    },
    "a function of the library by name": "import tvm\n"
    + kernel("tvm.get_global_func('my.meet')()")
    + "@tvm.register_global_func('my.meet')\n"
    + MEET,
    "an opcode's tail": kernel("T.ptx['mbarrier.arrive' + source.how](tile)\nT.ptx['st' + source.how](tile)"),
    "an alias of inline_asm": CUTE.replace("pass", "run = llvm.inline_asm; run(None, [], self.text, '')"),
    "a renamed inline_asm": "from cutlass._mlir.dialects.llvm import inline_asm as run\n"
    + CUTE.replace("pass", "run(None, [], self.text, '')"),
    "a partial func_call": "import functools\n" + kernel("functools.partial(T.cuda.func_call, 'f')(source.code)"),
    "an instance that sets its class": MEET
    + "class C:\n    def __init__(s, f):\n        setattr(type(s), 'step', f)\ndef s():\n    C(meet)\n"
    + kernel("C.step()"),
    "a singleton": MEET
    + "class C:\n    it = None\n    def __new__(k):\n        k.it = k.it or object.__new__(k)\n"
    + "        return k.it\ndef s():\n    C().step = meet\n"
    + kernel("C().step()"),
    "a constant patched in a tuple": {
        "k.py": "STEP = None\n" + kernel("STEP and STEP()"),
        "app.py": "import k\n" + MEET + "k.STEP, x = meet, 1\n",
    },
    "a constant patched with a type": {
        "k.py": "STEP = None\n" + kernel("STEP and STEP()"),
        "app.py": "import k\n" + MEET + "k.STEP: object = meet\n",
    },
    "monkeypatch": {
        "k.py": NOTHING + kernel("nothing()"),
        "t.py": MEET + "def test(monkeypatch):\n    monkeypatch.setattr('k.nothing', meet)\n",
    },
    "a library patched by mock": {
        "k.py": kernel("T.cuda.warp_sync()"),
        "t.py": "from unittest.mock import patch\n" + MEET + "patch.object(T.cuda, 'warp_sync', meet).start()\n",
    },
    "a replaced module": {
        "k.py": "import sync\n" + kernel("sync.nothing()"),
        "sync.py": NOTHING,
        "pair.py": "def nothing():\n    BARRIER\n",
        "app.py": "import sys, pair\nsys.modules['sync'] = pair\n",
    },
    "a deep import": {
        "k.py": SOLO,
        "app.py": "def f():\n"
        + " " * 90
        + "import k\n"
        + " " * 90
        + "return k.load\n"
        + caller("other", "BARRIER", "f()"),
    },
    "a caller in YAML": {"k.py": SOLO, "a.yaml": "code: |\n  import k\n  T.cuda.cluster_sync()\n  k.load(a, b, c)\n"},
    "a caller that runs its file": {"k.py": SOLO, "app.py": "exec(open('k.py').read())\n" + caller("other", "BARRIER")},
    "a function of unknown code": "import outside\ndef meet():\n    outside.meet()\n" + FACTORY + "make(meet)\n",
    "a class's import": {"k.py": "class C:\n    from sync import meet\n" + kernel("C.meet()"), "sync.py": MEET},
    "an unknown star that hides": "def meet(): pass\nfrom outside import *\n" + kernel("meet()"),
    "a factory put in a table": MEET + "ALL = {}\n" + FACTORY + "ALL['a'] = make\ndef go():\n    ALL['a'](meet)\n",
    "a remote arrive by keywords": kernel("T.MBarrier(tile, 1).arrive(0, **{'remote': 1})"),
    "a factory's wrapper in a table": MEET
    + "ALL = {}\n"
    + FACTORY
    + "def b(s):\n    return make(s)\nALL['a'] = b\ndef go():\n    ALL['a'](meet)\n",
    "a helper by a spec": with_app(
        SOLO,
        "import importlib.util as u\nm = u.module_from_spec(u.spec_from_file_location('x', 'k.py'))\n"
        + caller("other", "BARRIER", "m.load"),
    ),
    "a wrapper in another file's table": {
        "k.py": "import t\n" + WRAPPER + "t.ALL['a'] = b\n",
        "t.py": "ALL = {}\n",
        "app.py": "import t\n" + MEET + "t.ALL['a'](meet)\n",
    },
    "a registered wrapper": MEET
    + "ALL = []\ndef reg(f):\n    ALL.append(f)\n"
    + FACTORY
    + "@reg\ndef b(s):\n    return make(s)\ndef go():\n    ALL[0](meet)\n",
    "a step from a table": MEET + "ALL = {}\nALL['a'] = meet\n" + FACTORY + "make(ALL['a'])\n",
    "a step from a plugin's table": {
        "k.py": "ALL = {}\n" + FACTORY + "def go():\n    make(ALL['a'])\n",
        "p.py": "import k\n" + MEET + "k.ALL['a'] = meet\n",
    },
    "a rank in a property": "class C:\n    @property\n    def far(s):\n        return 1 << 24\n"
    + kernel(copy=COPY.replace("+ distance", "+ C().far")),
    "a rank in a lambda": "far = lambda: 1 << 24\n" + kernel(copy=COPY.replace("+ distance", "+ far()")),
    "a rank by a walrus": kernel(copy=COPY.replace("+ distance", "+ (d := 1 << 24)")),
    "a rank in a dict's comprehension": kernel(copy=COPY.replace("+ distance", "+ {r: r << 24 for r in range(2)}[1]")),
    "an import in a class": with_app(SOLO, "class C:\n    from k import load\n" + caller("other", "BARRIER", "C.load")),
    "a module in a class": with_app(SOLO, "class C:\n    import k\n" + caller("other", "BARRIER", "C.k.load")),
}


@pytest.mark.parametrize("way", UNNAMED)
def test_what_no_plain_name_shows(project, way):
    assert not edited(project, UNNAMED[way], "T.cuda.cluster_sync()", "pair")
    assert project({}, git=False, name="pair").verdicts() == ["unproven"]


@pytest.mark.parametrize(("link", "target", "module"), [("ops.py", "lib/k.py", "ops"), ("api", "lib", "api.k")])
def test_a_caller_may_import_the_file_through_a_link(project, link, target, module):
    app = f"{TIRX}from {module} import load\n" + caller("other", "T.cuda.cta_sync()")
    made = project({"lib/k.py": TIRX + SOLO, "app.py": app}, git=False)
    assert made.verdicts() == ["local"]
    (made.root / link).symlink_to(target)
    assert made.verdicts() == ["unproven"]


@pytest.mark.parametrize(
    ("name", "imports", "callee"),
    [
        ("app.py", "from renamed.k import load", "load"),
        ("app.py", "from renamed.k import *", "load"),
        ("app.py", "from renamed import fetch", "fetch"),
        ("other/lib/app.py", "from .k import load", "load"),
        ("README.md", "from lib.k import load", "load"),
        ("app.py", "from lib.k import \uff4coad", "\uff4coad"),
    ],
)
def test_a_cluster_kernel_may_import_the_file_by_a_path_that_a_build_makes(project, name, imports, callee):
    files = {"lib/__init__.py": "from .k import load as fetch\n", "lib/k.py": TIRX + SOLO}
    apps = {it: f"{TIRX}{imports}\n" + caller("other", f"T.cuda.{it}_sync()", callee) for it in ("cta", "cluster")}
    verdicts = [project(files | {name: app}, git=False, name=each).verdicts() for each, app in apps.items()]
    assert verdicts == [["local"], ["unproven"]]


def test_a_package_of_the_tree_may_have_a_languages_name(project):
    app = f"{TIRX}from triton.k import load\n" + caller("other", "T.cuda.cluster_sync()")
    assert project({"triton/k.py": TIRX + SOLO, "app.py": app}, git=False).verdicts() == ["unproven"]


@pytest.mark.parametrize(
    ("code", "verdict"),
    [('open("other.py").read()', "local"), ('"def f(): ...", {"k": 0}', "local"), ('open("k.py").read()', "unproven")],
)
def test_a_file_that_runs_its_text_may_change_any_of_its_names(project, code, verdict):
    files = {"k.py": TIRX + SOLO, "app.py": f"exec({code})\n"}
    assert project(files, git=False).verdicts() == [verdict]


FAR = "def far(tile):\n    return T.ptx.MAPPING(tile, 1)\n"
STRANGERS = {
    "a package under another name": {"app.py": f"{TIRX}from renamed.k import load\n{FAR}"},
    "an entry point": {"app.py": f"{TIRX}from importlib.metadata import entry_points\nentry_points()\n{FAR}"},
    "a module that a setting names": {"app.py": f"{TIRX}import importlib\nimportlib.import_module(NAME)\n{FAR}"},
    "a variant that nothing imports": {"k_pair.py": TIRX + FAR},
    "a patch": {"pair.patch": "+++ b/k.py\n+    tile = T.ptx.MAPPING(tile, 1)\n"},
    "data that it names": {"k.py": f"{TIRX}{SOLO}STEPS = 'steps.json'\n", "steps.json": '["MAPPING"]'},
}


@pytest.mark.parametrize("way", STRANGERS)
def test_a_mapping_that_no_import_leads_to(project, way):
    def verdicts(word):
        files = {name: text.replace("MAPPING", word) for name, text in STRANGERS[way].items()}
        return project({"k.py": TIRX + SOLO} | files, git=False, name=word).verdicts()

    assert [verdicts("add"), verdicts("mapa")] == [["local"], ["unproven"]]
