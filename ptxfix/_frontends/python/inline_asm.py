"""Inline PTX in CuTe DSL and Triton, and CuTe DSL's shared memory."""

from dataclasses import dataclass

from ptxfix import _ir as ir
from ptxfix._frontends.embedded.opcodes import parsable
from ptxfix._frontends.embedded.text import HOLE
from ptxfix._frontends.python import arithmetic, assembly, tensors
from ptxfix._frontends.python.containers import Tuple
from ptxfix._frontends.python.library import (
    External,
    counter,
    decorator,
    element_bytes,
    first_argument,
    integer_type,
    no_effect,
    ordinary,
)
from ptxfix._frontends.python.machine import (
    Arguments,
    Atom,
    Items,
    Library,
    Machine,
    Model,
    Native,
    Number,
    Value,
    union,
)
from ptxfix._frontends.python.strings import String, exact
from ptxfix._frontends.python.tensors import Pointer

CUTE = Library(
    aliases={
        "cutlass.cute": "cute",
        "cute.core": "cute",
        "cute.typing": "cutlass",
        "cutlass.cutlass_dsl": "cutlass",
        "cutlass.base_dsl.typing": "cutlass",
        "cutlass.utils.smem_allocator": "cutlass.utils",
        "cutlass._mlir.dialects.llvm": "llvm",
        "cutlass.experimental.primitives": "cute.arch",
        "triton.language": "tl",
    }
)
_INTEGERS = [f"{kind}{bits}" for kind in ("Int", "Uint") for bits in (8, 16, 32, 64)]


@dataclass(eq=False)
class Region(Atom):
    """A tensor, an array or a struct that lies at an address."""

    address: Value
    extent: Value = ()  # its layout, whose strides bound every offset into it

    def node(self, run: Machine) -> ir.Node:
        return ir.Runtime(run.span, "a value loaded from memory")

    def attribute(self, run: Machine, name: str) -> Value:
        if name in ("iterator", "ptr"):
            return self.address
        if name == "data_ptr":
            return (Native(lambda run, arguments: self.address),)
        if name == "get_tensor":
            return (Native(lambda run, arguments: (Region(self.address, arguments.every),)),)
        if name in ("shape", "layout", "stride", "element_type", "dtype"):
            return run.runtime(f"a tensor's `{name}`", self.extent)
        return super().attribute(run, name)

    def item(self, run: Machine, index: Value) -> Value:
        offset = run.runtime("an index", union(index, self.extent))
        return (Region(run.each(self.address, lambda atom: _moved(run, atom, offset)), self.extent),)

    def assign_item(self, run: Machine, index: Value, value: Value) -> None:
        pass


@dataclass(eq=False)
class Struct(Region):
    def attribute(self, run: Machine, name: str) -> Value:
        return super().attribute(run, name) if name in ("data_ptr", "get_tensor", "ptr") else (self,)


class Allocator(Atom):
    def attribute(self, run: Machine, name: str) -> Value:
        def allocate(run: Machine, arguments: Arguments) -> Value:
            start = _allocated(run, arguments)
            if name == "allocate_tensor":
                return (Region(start, arguments.get(1, "layout")),)
            is_bytes = all(atom.is_plain for atom in arguments.get(0, "size_or_type"))
            return start if name == "allocate_array" or is_bytes else (Struct(start),)

        is_known = name in ("allocate", "allocate_array", "allocate_tensor")
        return (Native(allocate),) if is_known else super().attribute(run, name)


def _moved(run: Machine, address: Atom, offset: Value) -> Value:
    return (Pointer(tensors.displaced(run, run.node((address,)), offset), size=getattr(address, "size", 1)),)


@CUTE.model("cute.arch", "alloc_smem get_dyn_smem")
def _allocated(run: Machine, arguments: Arguments) -> Value:
    return (Pointer(tensors.shared_memory(run), size=element_bytes(arguments.get(0, "element_type"))),)


def _conversion(name: str) -> Model:
    return lambda run, arguments: arithmetic.cast(run, arguments.get(0), integer_type((External(name),)))


def _same_bits(run: Machine, value: Value) -> Value:
    return (Native(lambda run, arguments: (Number(run.node(value)),)),)


for _name in _INTEGERS:
    CUTE.add("cutlass", _name, _conversion(_name))
    CUTE.add("cute", _name, _conversion(_name))
CUTE.number_members |= {
    "ir_value": _same_bits,
    "toint": _same_bits,
    "align": lambda run, value: (Native(lambda run, arguments: value),),
    "llvm_ptr": lambda run, value: value,
    "to": lambda run, value: (
        Native(lambda run, arguments: arithmetic.cast(run, value, integer_type(arguments.get(0)))),
    ),
}
CUTE.add("cutlass", "dsl_user_op", decorator())
CUTE.add("cute", "jit struct", decorator())
CUTE.add("triton", "jit", decorator())
CUTE.add("cute", "kernel", decorator(is_kernel=True))
CUTE.add("cutlass.utils", "SmemAllocator", lambda run, arguments: (Allocator(),))
CUTE.add("cutlass", "range range_constexpr range_dynamic", counter)
CUTE.add("cutlass", "const_expr", first_argument)
CUTE.add("cute.arch", "make_warp_uniform shuffle_sync", first_argument)
CUTE.add("cute", "make_layout make_ordered_layout make_composed_layout size cosize size_in_bytes ceil_div", ordinary)
CUTE.add(
    "cute.arch",
    "thread_idx block_idx block_dim grid_dim lane_idx warp_idx cluster_idx block_idx_in_cluster elect_one elect_sync"
    " barrier sync_threads sync_warp mbarrier_init mbarrier_wait mbarrier_arrive mbarrier_expect_tx"
    " mbarrier_arrive_and_expect_tx",
    no_effect,
)
CUTE.add("cute.arch", "map_dsmem_ptr mapa", lambda run, arguments: tensors.peer(run, arguments.get(0)))
CUTE.add(
    "cute", "make_tensor", lambda run, arguments: (Region(arguments.get(0, "iterator"), arguments.get(1, "layout")),)
)
CUTE.add("llvm", "ptrtoint inttoptr", lambda run, arguments: (Number(run.node(arguments.get(1))),))


@CUTE.model("cute", "recast_ptr")
def _recast(run: Machine, arguments: Arguments) -> Value:
    return (Pointer(run.node(arguments.get(0, "ptr")), size=element_bytes(arguments.get(2, "dtype"))),)


@CUTE.model("cute", "make_ptr")
def _make_ptr(run: Machine, arguments: Arguments) -> Value:
    return (Pointer(run.node(arguments.get(1, "value")), size=element_bytes(arguments.get(0, "dtype"))),)


@CUTE.model("cute", "compile")
def _compile(run: Machine, arguments: Arguments) -> Value:
    run.call(arguments.get(0), Arguments(arguments.items.after(1)))
    return run.runtime("a compiled kernel")


@CUTE.model("llvm", "inline_asm")
def _llvm_asm(run: Machine, arguments: Arguments) -> Value:
    return _numbered(
        run, arguments.get(2, "asm_string"), arguments.get(3, "constraints"), arguments.get(1, "operands_")
    )


@CUTE.model("tl", "inline_asm_elementwise")
def _triton_asm(run: Machine, arguments: Arguments) -> Value:
    code, constraints, operands = arguments.get(0, "asm"), arguments.get(1, "constraints"), arguments.get(2, "args")
    is_packed = run.node(arguments.get(5, "pack"))
    is_one_to_one = isinstance(is_packed, ir.Integer) and is_packed.value == 1
    return _numbered(run, code, constraints if is_one_to_one else (), operands)


@CUTE.model("cute.arch", "inline_ptx inline_ptx_hl")
def _named_asm(run: Machine, arguments: Arguments) -> Value:
    inputs = run.items(arguments.get(None, "read_only_args")).head
    _issue(run, arguments.get(0), {f"$r{position}": run.node(value) for position, value in enumerate(inputs)})
    return run.unmodelled("the result of inline PTX with named operands")


def _numbered(run: Machine, code: Value, constraints: Value, operands: Value) -> Value:
    """`$0` and up: first the outputs that the constraints list, then the operands."""
    counts = {
        each.count("=") if (each := exact((atom,))) and not any(map(str.isdecimal, each)) else None
        for atom in constraints
    }
    if len(counts) != 1 or (count := counts.pop()) is None:
        _issue(run, code, {})
        return run.unmodelled("the result of inline PTX whose constraints are not understood")
    outputs = [ir.Use(run.span, run.variable("")) for _ in range(count)]
    nodes = [*outputs, *(run.held(run.node(value)).expression for value in run.items(operands).head)]
    if not _issue(run, code, {f"${position}": node for position, node in enumerate(nodes)}):
        return run.unmodelled("the result of inline PTX that is not known in full")
    results = tuple((Number(output),) for output in outputs)
    return results[0] if count == 1 else (Tuple(run, Items(results)),)


def _issue(run: Machine, code: Value, operands: dict[str, ir.Node]) -> bool:
    """Whether all of the code is known."""
    strings = [atom for atom in code if isinstance(atom, String)]
    for string in strings:
        text = string.text
        copies = assembly.lower(run, parsable(text.string), operands.get)
        for copy, found in copies:
            instruction = copy.instruction
            if HOLE in text.string[: instruction.start] + text.string[instruction.end :]:
                hole = ir.Unmodelled(run.span, "a part of the PTX that only the run decides")
                found = found._replace(destination=hole, barrier=hole)
            assembly.record(run, text, copy, found)
        if not copies:
            string.inspect(run)
    return len(strings) == len(code) and not any(HOLE in string.text.string for string in strings)
