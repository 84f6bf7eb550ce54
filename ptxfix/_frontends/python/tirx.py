"""TVM TIRx, as a script (`T`) and as traced by `tirx_kernels.tirx_lite`."""

import re
from dataclasses import dataclass

from ptxfix import _ir as ir
from ptxfix._frontends.embedded.cuda_code import HostCall
from ptxfix._frontends.embedded.text import HOLE
from ptxfix._frontends.python import arithmetic, tensors
from ptxfix._frontends.python.containers import Fields
from ptxfix._frontends.python.functions import Closure
from ptxfix._frontends.python.library import (
    counter,
    decorator,
    first_argument,
    integer_type,
    no_effect,
    ordinary,
)
from ptxfix._frontends.python.machine import (
    Arguments,
    Atom,
    Constant,
    Library,
    Machine,
    Model,
    Native,
    Number,
    Use,
    Value,
    union,
)
from ptxfix._frontends.python.strings import String, exact
from ptxfix._frontends.python.tensors import Tensor
from ptxfix._frontends.python.tirx_ptx import Opcode, apply_to_tile

# The many places that the same names can be imported from.
_HOMES = (
    "tvm.script.tirx tvm.script.tir tvm.tirx tvm.script.ir_builder.tirx tvm.backend.cuda.lang tirx_kernels.tirx_lite"
    " T.script T.builder T.ir_builder T.ir T.lang T.pipeline T.alloc_pool T.ring T.entry"
)
TIRX = Library(aliases={"tvm_tirx": "tvm", **dict.fromkeys(_HOMES.split(), "T")})
TIRX.objects["T.ptx"] = lambda run: (Opcode(),)

_OPERATORS = {
    "+": "Add ptr_byte_offset handle_add_byte_offset",
    "-": "Sub",
    "*": "Mul",
    "/": "Div FloorDiv floordiv truncdiv ceildiv",
    "%": "Mod FloorMod floormod truncmod",
    "&": "BitwiseAnd bitwise_and",
    "|": "BitwiseOr bitwise_or",
    "^": "BitwiseXor bitwise_xor",
    "<<": "LShift shift_left",
    ">>": "RShift shift_right",
}
_MAY_BIND = re.compile(rf"&\s*\w*\s*[,);=]|#\s*define|{HOLE}")
_INTEGERS = [f"{kind}{bits}" for kind in ("int", "uint", "i", "u") for bits in (8, 16, 32, 64)]
_COORDINATES = (
    "cta_id cta_id_in_cluster cluster_id cluster_cta_id cta_pair_id thread_id thread_id_in_wg warp_id warp_id_in_wg"
    " warpgroup_id lane_id tid_in_role warp_id_in_role block_idx block_dim grid_dim cluster_dim thread_idx thread_rank"
    " linear_thread_id thread_in_warpgroup warp_in_warpgroup"
)


class Helper(Atom):
    """An object of TIRx's library, with these fields and methods."""

    def __init__(self, run: Machine, kind: str, inert: str, **members: Value) -> None:
        self._kind = kind
        self._fields = Fields(run)
        self._inert = inert.split()  # methods that change no address
        for name, value in members.items():
            self._fields.write(run, name, value)

    def attribute(self, run: Machine, name: str) -> Value:
        if name in self._inert:
            return (Native(no_effect),)
        return self._fields.read(run, name) or run.unmodelled(f"`{self._kind}.{name}` is not modelled")

    def escape(self, run: Machine) -> None:
        if self._kind != "SMEMPool":  # whatever else is allocated from a pool, what comes out of it stays in it
            self._fields.escape(run, f"a `{self._kind}` that is handed to code")

    def assign_attribute(self, run: Machine, name: str, value: Value) -> None:
        tensors.rebound(run, self._fields.read(run, name), value)
        self._fields.write(run, name, value)


def _operator(symbol: str) -> Model:
    return lambda run, arguments: arithmetic.apply(run, symbol, arguments.get(0), arguments.get(1))


def _conversion(dtype: str) -> Model:
    def convert(run: Machine, arguments: Arguments) -> Value:
        if not arguments.get(0):
            return run.runtime("a variable of the kernel")
        return arithmetic.cast(run, arguments.get(0), integer_type((String.computed(dtype),)))

    return convert


for _symbol, _names in _OPERATORS.items():
    TIRX.add("T", _names, _operator(_symbol))
for _name in _INTEGERS:
    TIRX.add("T", _name, _conversion(_name))
TIRX.add("T", _COORDINATES, no_effect)
TIRX.add("T.cuda", _COORDINATES, no_effect)
TIRX.add("T", "serial unroll parallel vectorized grid range_ thread_binding", counter)
TIRX.add(
    "T",
    "If Then Else While Break Continue Return Assert if_ then_ else_ while_ break_ continue_ assert_ static_assert attr"
    " func_attr evaluate emit_ keep_alive assume device_entry And Or Not EQ NE LT LE GT GE and_ or_ not_ logical_and"
    " logical_or logical_not bool boolean isnan isinf isfinite isnullptr popcount clz handle tvm_storage_sync",
    no_effect,
)
TIRX.add(
    "T.cuda",
    "cta_sync warp_sync warpgroup_sync cluster_sync grid_sync thread_fence elect_sync mbarrier_wait nano_sleep printf"
    " mbarrier_wait_acquire_cluster trap_when_assert_failed ffs_u32 clock64 mov_sreg any_sync ballot_sync LaunchConfig",
    no_effect,
)
TIRX.add("T", "abs fabs float16 bfloat16 float32 float64 exp exp2 log log2 sqrt rsqrt floor ceil", ordinary)
TIRX.add("T.cuda", "make_float2 float2_x float2_y get_tmem_addr atomic_add warp_sum warp_min warp_max", ordinary)
TIRX.add("T", "meta_var bind_ Bind constexpr likely uniform", first_argument)
TIRX.add(
    "T.cuda",
    "cvta_generic_to_shared smem_addr_from_uint64",
    lambda run, arguments: (Number(run.node(arguments.get(0))),),
)
TIRX.add(
    "T",
    "tvm_warp_shuffle tvm_warp_shuffle_up tvm_warp_shuffle_xor",
    lambda run, arguments: (Number(run.node(arguments.get(1))),),
)
TIRX.add("T.cuda", "_shfl_sync", lambda run, arguments: (Number(run.node(arguments.get(1))),))
TIRX.add("T", "bitwise_not BitwiseNot", lambda run, arguments: arithmetic.unary(run, "~", arguments.get(0)))
TIRX.add("T", "address_of", lambda run, arguments: tensors.address(run, arguments.get(0)))
TIRX.add("T", "tensor_data_ptr", first_argument)
TIRX.add("T.cuda", "sm100_2sm_leader_smem_addr", lambda run, arguments: tensors.peer(run, arguments.get(0)))
TIRX.add("T.cuda.tile", "apply", apply_to_tile)
TIRX.add("T", "inline macro", decorator(is_parsed=True))
TIRX.add("T", "meta_class", decorator())
TIRX.add("tvm.script", "ir_module", decorator())
TIRX.number_members["astype"] = lambda run, value: (
    Native(lambda run, arguments: arithmetic.cast(run, value, integer_type(arguments.get(0)))),
)


def _entry(*, is_parsed: bool) -> Model:
    def trace(run: Machine, arguments: Arguments) -> Value:
        kernels = tuple(atom for atom in arguments.get(0) if isinstance(atom, Closure))
        run.escape(tuple(atom for atom in arguments.every if atom not in kernels))
        if not kernels:
            return (Native(trace),)
        for kernel in kernels:
            kernel.is_kernel, kernel.is_parsed = True, is_parsed
            kernel.call_blind(run, (), "is a kernel")
        return run.runtime("a kernel")

    return trace


TIRX.add("T", "function prim_func jit", _entry(is_parsed=True))
TIRX.add("T", "kernel", _entry(is_parsed=False))


@TIRX.model("T", "cast")
def _cast(run: Machine, arguments: Arguments) -> Value:
    return arithmetic.cast(run, arguments.get(0, "value"), integer_type(arguments.get(1, "dtype", "ty")))


@TIRX.model("T", "Cast IntImm")
def _cast_type_first(run: Machine, arguments: Arguments) -> Value:
    return arithmetic.cast(run, arguments.get(1, "value"), integer_type(arguments.get(0, "dtype")))


@TIRX.model("T", "reinterpret")
def _reinterpret(run: Machine, arguments: Arguments) -> Value:
    """The type came first until it became the keyword `ty`."""
    return (Number(run.node(arguments.get(0 if "ty" in arguments.keywords else 1, "value"))),)


@TIRX.model("T", "Select select if_then_else")
def _select(run: Machine, arguments: Arguments) -> Value:
    return (Number(run.node(union(arguments.get(1), arguments.get(2)))),)


@TIRX.model("T", "min max Min Max")
def _extreme(run: Machine, arguments: Arguments) -> Value:
    return (Number(run.node(arguments.items.every)),)


@TIRX.model("T", "assign")
def _assign(run: Machine, arguments: Arguments) -> Value:
    for target in arguments.get(0, "dst"):
        target.write(run, arguments.get(1, "value"))
    return ()


TIRX.add("T", "buffer_store", _assign)


@TIRX.model("T", "local_scalar")
def _local_scalar(run: Machine, arguments: Arguments) -> Value:
    made = tensors.scalar(run, arguments.get(0, "dtype"))
    if any(not atom.is_none for atom in arguments.get(1, "init")):
        made.write(run, arguments.get(1, "init"))
    return (made,)


@TIRX.model("T", "alloc_local")
def _alloc_local(run: Machine, arguments: Arguments) -> Value:
    return (Tensor.in_registers(run, arguments.get(1, "dtype")),)


@TIRX.model("T", "alloc_shared")
def _alloc_shared(run: Machine, arguments: Arguments) -> Value:
    run.on_device = True
    return (Tensor.at(run, tensors.shared_memory(run), arguments.get(0, "shape"), arguments.get(1, "dtype")),)


@TIRX.model("T", "shared_scalar")
def _shared_scalar(run: Machine, arguments: Arguments) -> Value:
    tensor = Tensor.at(run, tensors.shared_memory(run), (), arguments.get(0, "dtype"))
    return (tensors.Element(tensor, is_declared=True),)


@dataclass(eq=False)
class _TensorType(Atom):
    arguments: Arguments


TIRX.add("T", "Tensor Buffer", lambda run, arguments: (_TensorType(arguments),))


def _described(run: Machine, arguments: Arguments) -> Arguments:
    """The shape, type and scope, which newer versions wrap in `ty_args=[T.Tensor(...)]`."""
    types = run.items(arguments.get(None, "ty_args")).every
    return types[0].arguments if len(types) == 1 and isinstance(types[0], _TensorType) else arguments


@TIRX.model("T", "alloc_buffer alloc_tensor")
def _alloc_tensor(run: Machine, arguments: Arguments) -> Value:
    described = _described(run, arguments)
    if described.get(2, "data"):
        return _decl_tensor(run, arguments)
    scope = exact(described.get(None, "scope"))
    if scope in ("shared", "shared.dyn"):
        return _alloc_shared(run, described)
    return _alloc_local(run, described) if scope == "local" else run.opaque("an allocation", arguments.every)


@TIRX.model("T", "decl_buffer decl_tensor")
def _decl_tensor(run: Machine, arguments: Arguments) -> Value:
    described = _described(run, arguments)
    data = arguments.get(2 if described is arguments else 0, "data")
    if not data or any(atom.is_none for atom in data):
        return run.opaque("a tensor with no data", arguments.every)
    made = Tensor.at(run, run.node(data), described.get(0, "shape"), described.get(1, "dtype"))
    offsets = [(described.get(3, "elem_offset"), made.size), (described.get(4, "byte_offset"), 1)]
    offsets.append((run.items(described.get(None, "strides")).every, made.size))
    for count, size in offsets:
        if made.address and any(not atom.is_none for atom in count):
            made.address = tensors.displaced(run, made.address, count, (Constant(size, run.span),))
    for atom in data:
        if isinstance(atom, Tensor):
            run.store(made.contents, ir.Use(run.span, atom.contents))
    return (made,)


@TIRX.model("T", "SMEMPool smem_pool")
def _pool(run: Machine, arguments: Arguments) -> Value:
    def alloc(run: Machine, arguments: Arguments) -> Value:
        address = tensors.displaced(run, base, pool.attribute(run, "offset"))
        return (Tensor.at(run, address, arguments.get(0, "shape"), arguments.get(1, "dtype")),)

    def move(run: Machine, arguments: Arguments) -> Value:
        pool.assign_attribute(run, "offset", arguments.get(0, "offset"))
        return ()

    run.on_device = True
    given = arguments.get(0, "ptr", "base")
    own = (Number(tensors.shared_memory(run)),) if not given or any(atom.is_none for atom in given) else ()
    base, offset = run.node(given + own), Number(ir.Runtime(run.span, "an offset into the pool"))
    pool = Helper(
        run, "SMEMPool", "commit", offset=(offset,), max_offset=(offset,), bytes=(offset,), ptr=(Number(base),)
    )
    for name, value in {"alloc": alloc, "alloc_tcgen05_mma_AB": alloc, "move_base_to": move}.items():
        pool.assign_attribute(run, name, (Native(value),))
    pool.assign_attribute(run, "pool", (pool,))
    return (pool,)


@TIRX.model("T", "MBarrier TMABar TCGen05Bar")
def _barriers(run: Machine, arguments: Arguments) -> Value:
    described = Arguments.of((), (String.computed("uint64"),))
    return _barriers_in(run, run.call(run.attribute(arguments.get(0, "pool"), "alloc"), described))


def _barriers_in(run: Machine, buffer: Value) -> Value:
    def pointer(run: Machine, arguments: Arguments) -> Value:
        return run.call(run.attribute(made.attribute(run, "buf"), "ptr_to"), arguments)

    def remote_view(run: Machine, arguments: Arguments) -> Value:
        address = run.node(tensors.peer(run, made.attribute(run, "buf")))
        return _barriers_in(run, (Tensor.at(run, address, (), (String.computed("uint64"),)),))

    members = {"ptr_to": (Native(pointer),), "remote_view": (Native(remote_view),)}
    made = Helper(run, "MBarrier", "init wait arrive", buf=buffer, depth=run.runtime("a number of stages"), **members)
    return (made,)


@TIRX.model("T", "Pipeline")
def _pipeline(run: Machine, arguments: Arguments) -> Value:
    full, empty = _barriers(run, arguments), _barriers(run, arguments)
    return (Helper(run, "Pipeline", "", full=full, empty=empty, stages=arguments.get(1, "stages")),)


@TIRX.model("T", "PipelineState RingState")
def _pipeline_state(run: Machine, arguments: Arguments) -> Value:
    stage, phase = tensors.scalar(run, (), "stage"), tensors.scalar(run, (), "phase")
    stage.write(run, run.runtime("a pipeline's stage", arguments.get(None, "stage")))
    phase.write(run, run.runtime("a pipeline's phase"))
    depth = arguments.get(0, "depth")
    return (Helper(run, "PipelineState", "init advance", stage=(stage,), phase=(phase,), depth=depth),)


@TIRX.model("T.cuda", "func_call")
def _func_call(run: Machine, arguments: Arguments) -> Value:
    operands, code = arguments.items.after(1), arguments.get(None, "source_code")
    if not code:
        code = operands.at(-1)
        operands = (
            operands._replace(tail=operands.tail[:-1])
            if operands.middle
            else operands._replace(head=operands.head[:-1])
        )
    call = HostCall(
        exact(arguments.get(0)),
        None if operands.middle else tuple(map(run.node, operands.head)),
        run.function,
        run.span,
    )
    run.uses += [Use(atom.text, run.span, call) for atom in code if isinstance(atom, String)]
    if not all(isinstance(atom, String) and not _MAY_BIND.search(atom.text.string) for atom in code):
        run.escape(operands.every)  # it may take a reference
    return run.unmodelled("the result of C++ code that Python calls")
