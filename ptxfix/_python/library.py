"""What is known of the kernel languages by name: TVM TIRx, CuTe DSL and Triton."""

import ast
import builtins
import re
import sys
from functools import cache
from typing import NamedTuple

from ptxfix._python.syntax import Function, argument, word_of

_LANGUAGES = frozenset({"tvm", "tvm_tirx", "cutlass", "triton"})
# None has a function that a Python kernel can run. The last three launch kernels that are written in C++.
_HOST_PACKAGES = frozenset({
    "cuda", "cupy", "ml_dtypes", "numpy", "pytest", "torch", "tvm_ffi", "typing_extensions",
    "deep_ep", "deep_gemm", "flash_mla",
})  # fmt: skip
_LINKS_CODE = re.compile(r".*\.(?:ffi|\w*extern\w*)$")
_RUNS_TEXT = re.compile(
    r"builtins\.(?:eval|exec|__import__)|importlib\.(?!metadata)|runpy|pydoc|pkgutil|pickle\.load|gc\.get"
    r"|sys\.(?:modules|_getframe)|inspect\.(?:stack|currentframe|getm)"
)

NAMESPACES = ("tirx", "tirx_lite", "cuda", "ptx", "cute", "arch", "nvvm")  # they hold cluster constructs
CODE_TAKERS = ("inline_asm", "inline_asm_elementwise", "inline_ptx", "inline_ptx_hl", "func_call")
KERNEL_MAKERS = ("kernel", "function", "prim_func", "jit")
SAME_STRING = frozenset(
    {"str", "bytes", "dedent", "cleandoc", "tuple", "list", "dict", "const_expr", "Template", "from_string"}
)
PATCHERS = frozenset({"setattr", "patch"})
MUTATOR = re.compile(r"append|extend|insert|add|update|setdefault|push|put|register\w*|set(?:_\w+)?|__set\w+")

MAPPING = re.compile(r"mapa|map_dsmem_ptr|map_shared_rank|remote_view|set_block_rank|_map_addr_into_cta|sm100_2sm_\w+")
PEER_SIGN = (
    rb"mapa|map_addr|dsmem|remote|peer|2sm|_shared_rank|_block_rank|F[EF]FFFFFF|f[ef]ffffff|<< ?24"  # in a file's text
)
ALLOCATION = re.compile(r"alloc_shared|shared_scalar|smem_pool|SMEMPool|SmemAllocator|alloc_smem|get_dyn_smem")

# Cluster constructs: as a method of any object, and in the name of anything from a library.
CLUSTER_METHOD = re.compile(
    rf"{MAPPING.pattern}|(?:barrier_)?cluster_(?:sync|arrive|wait)\w*|(?:cta_id|block_idx)_in_cluster|pipeline_init_\w+|ThreadBlockCluster"
)
_CLUSTER_WORD = re.compile(
    r"(?i)cluster|mcast|multicast|dsmem|mapa|ctarank|remote|peer|2sm|2cta|cta_pair|pipeline_init|\.TWO\b"
)
_HARMLESS_WORD = re.compile(
    r"(?i)shared_+cluster|(?:release|acquire|relaxed|acq_rel|sc|scope)[._]cluster|clusterlaunchcontrol.*"
    r"|max_active_clusters|ClusterPersistent\w*|.*Scope\.\w+"
)
# Keywords that speak of a cluster unless they are None, 1 or all ones; and those that do unless they are None.
CLUSTER_SIZES = ("cluster", "preferred_cluster", "fallback_cluster", "cluster_dims", "num_ctas", "cta_group")
PEER_KEYWORDS = (
    "cta_layout_vmnk", "remote", "peer_cta_rank_in_cluster", "peer_rank", "dst_rank",
    "mcast_mask", "multicast_mask", "cta_mask",
)  # fmt: skip
CLUSTER_STRING = re.compile(rf"{CLUSTER_METHOD.pattern}|\w*[cC]lusterCtaIdx.*|llvm\.nvvm\..*\bcluster.*")
# The position at which a call takes one of those without its keyword.
CLUSTER_POSITIONS = {
    "launch": 0, "LaunchConfig": 0, "Config": 3, "arrive": 1,
    "mbarrier_arrive": 1, "mbarrier_arrive_and_expect_tx": 2, "mbarrier_expect_tx": 2, "arrive_mbarrier": 1,
}  # fmt: skip
PEER_BIT_MASK = 0xFEFFFFFF


class Assembly(NamedTuple):
    """A call that takes PTX as text."""

    code: ast.expr | None
    operands: ast.expr | None
    constraints: ast.expr | None  # None where operands are named, as `{$r0}`


def is_kernel_language(module: str) -> bool:
    """Such a module is known by name, even where the tree holds its source."""
    parts = module.split(".")
    return parts[0] in _LANGUAGES or "tirx_lite" in parts


def is_builtin(name: str) -> bool:
    return name in vars(builtins) or name.startswith("__")


@cache
def is_known(name: str) -> bool:
    """Whether something from outside the tree emits no cluster construct, unless its name says so."""
    package = name.partition(".")[0]
    if package == "builtins" and not is_builtin(name.split(".")[1]):
        return False
    is_standard = package in sys.stdlib_module_names and not _RUNS_TEXT.match(name)
    return is_standard or package in _HOST_PACKAGES or (is_kernel_language(name) and not _LINKS_CODE.match(name))


@cache
def speaks_of_a_cluster(name: str) -> bool:
    return bool(CLUSTER_METHOD.fullmatch(name) or _CLUSTER_WORD.search(_HARMLESS_WORD.sub("", name)))


def is_entry(node: ast.AST) -> bool:
    """Whether it is a kernel that no other kernel can call."""
    if not isinstance(node, Function) or not node.decorator_list:
        return False
    calls = (each.value for each in node.body if isinstance(each, ast.Expr))
    return "kernel" in map(word_of, node.decorator_list) or "device_entry" in map(word_of, calls)


def makes_a_kernel(decorator: str) -> bool:
    """CuTe DSL's `jit` marks host code and helpers."""
    word = decorator.rpartition(".")[2]
    return is_kernel_language(decorator) and word in KERNEL_MAKERS and not (word == "jit" and "cutlass" in decorator)


def assembly(call: ast.Call) -> Assembly | None:
    match word_of(call):
        case "inline_asm":
            return Assembly(
                argument(call, 2, "asm_string"), argument(call, 1, "operands_"), argument(call, 3, "constraints")
            )
        case "inline_asm_elementwise":
            return Assembly(argument(call, 0, "asm"), argument(call, 2, "args"), argument(call, 1, "constraints"))
        case "inline_ptx" | "inline_ptx_hl":
            return Assembly(argument(call, 0, "ptx_code"), argument(call, None, "read_only_args"), None)
    return None


def tile_instruction(call: ast.Call) -> ast.expr | None:
    """That of `T.cuda.tile.apply(instruction, destination, source, mbar=...)`."""
    is_tile = isinstance(call.func, ast.Attribute) and (word_of(call.func.value), call.func.attr) == ("tile", "apply")
    return argument(call, 0, "instruction") if is_tile else None


def cpp_source(call: ast.Call) -> ast.expr | None:
    """The C++ that `T.cuda.func_call(name, *operands, source)` calls."""
    return (argument(call, None, "source_code") or argument(call, -1)) if word_of(call) == "func_call" else None
