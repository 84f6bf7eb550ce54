"""Memory as kernel languages present it. Every address is kept in the form that a copy takes."""

import ast
from dataclasses import dataclass, replace

from ptxfix import _ir as ir
from ptxfix._frontends.python import arithmetic
from ptxfix._frontends.python.containers import Sequence
from ptxfix._frontends.python.library import element_bytes, integer_type
from ptxfix._frontends.python.machine import (
    Arguments,
    Atom,
    Constant,
    Items,
    Machine,
    Native,
    Number,
    Value,
    known_integer,
)

_BYTE = ir.Type(ir.Kind.INTEGER, 8)
_VIEWS = frozenset({"view", "local", "permute", "reshape", "rearrange", "partition", "sub", "tile", "chunk"})
_FACTS = frozenset(
    {"ty", "dtype", "shape", "layout", "scope", "stages", "rows", "cols", "bits", "swizzle", "element_type"}
)
_DESCRIPTORS = frozenset({"mma_desc", "encode"})
_ADDRESS_OF_INDICES = frozenset({"ptr_to", "m8n8", "m8n8x4"})


def shared_memory(run: Machine, name: str = "") -> ir.Node:
    """The address of a new object in the running CTA's shared memory."""
    span, variable = run.span, run.variable(name or "shared", _BYTE, ir.Storage.SHARED)
    run.newest = None if name else variable
    return ir.Operation(span, ir.TO_WINDOW, (ir.AddressOf(span, ir.Use(span, variable)),))


def peer(run: Machine, address: Value) -> Value:
    return (Number(ir.Operation(run.span, ir.MAP_TO_PEER, (run.node(address),))),)


def displaced(run: Machine, address: ir.Node, count: Value, *factors: Value) -> ir.Node:
    for factor in factors:
        count = arithmetic.apply(run, "*", count, factor)
    return ir.Operation(run.span, "+", (address, run.node(count)))


@dataclass(eq=False)
class Tensor(Atom):
    address: ir.Node | None  # None for registers
    contents: ir.Variable  # all elements as one
    shape: tuple[Value, ...] = ()
    size: int = 1  # of an element, in bytes

    @classmethod
    def in_registers(cls, run: Machine, dtype: Value, name: str = "") -> "Tensor":
        contents = run.variable(name, integer_type(dtype) or ir.DEDUCED)
        run.newest = None if name else contents
        return cls(None, contents)

    @classmethod
    def at(cls, run: Machine, address: ir.Node, shape: Value, dtype: Value) -> "Tensor":
        contents = run.variable("")
        run.store(contents, run.loaded())
        extents = run.items(shape)
        return cls(address, contents, () if extents.middle else extents.head, element_bytes(dtype))

    def address_of(self, run: Machine, indices: Items) -> ir.Node:
        if self.address is None:
            self.escape(run)
            return ir.Unmodelled(run.span, "the address of a local variable")
        address, size = self.address, (Constant(self.size, run.span),)
        for axis, index in enumerate(indices.head):
            extents = (extent for extent in self.shape[axis + 1 :] if known_integer(extent))
            address = displaced(run, address, index, *extents, size)
        rest = indices.after(len(indices.head)).every
        return displaced(run, address, rest, size) if rest else address

    def node(self, run: Machine) -> ir.Node:
        return self.address_of(run, Items())

    def escape(self, run: Machine) -> None:
        if self.address is None:
            run.store(self.contents, ir.Unmodelled(run.span, "the variable is handed to code that may change it"))

    def write(self, run: Machine, value: Value) -> None:
        run.store(self.contents, node := run.node(value))
        if self.address:
            run.stored_in_memory.append(node)

    def assign_item(self, run: Machine, index: Value, value: Value) -> None:
        self.write(run, value)

    def item(self, run: Machine, index: Value) -> Value:
        return (Element(self, _indices(run, index)),)

    def items(self, run: Machine) -> Items:
        return Items(middle=(Element(self),))

    def attribute(self, run: Machine, name: str) -> Value:
        if name in ("data", "buf", "source", "value"):
            return (self,)
        if name in _ADDRESS_OF_INDICES:
            return (Native(self._pointer, (self,)),)
        if name in _VIEWS:
            return (Native(self._view, (self,)),)
        if name in _DESCRIPTORS:
            return (Native(lambda run, arguments: run.unmodelled("a matrix descriptor")),)
        return run.runtime(f"a tensor's `{name}`") if name in _FACTS else super().attribute(run, name)

    def _pointer(self, run: Machine, arguments: Arguments) -> Value:
        given = arguments.items
        indices = _indices(run, given.at(0)) if len(given.head) == 1 and not given.middle else given
        return (Number(self.address_of(run, indices)),)

    def _view(self, run: Machine, arguments: Arguments) -> Value:
        if self.address is None:  # other types or lanes regroup the bits
            run.store(self.contents, ir.Unmodelled(run.span, "the variable is also seen through a view"))
        dtype = tuple(atom for atom in arguments.every if not atom.is_plain)
        return (replace(self, shape=(), size=element_bytes(dtype) if dtype else self.size),)


@dataclass(eq=False)
class Element(Atom):
    """An element of a tensor, or a region of it."""

    tensor: Tensor
    indices: Items = Items()  # noqa: RUF009 - immutable
    is_declared: bool = False  # a scalar variable of the kernel
    is_scalar = True

    def region(self, run: Machine) -> Tensor:
        if self.tensor.address is None:
            return self.tensor
        shape = self.tensor.shape[len(self.indices.head) :]
        return replace(self.tensor, address=self.tensor.address_of(run, self.indices), shape=shape)

    def node(self, run: Machine) -> ir.Node:
        return ir.Use(run.span, self.tensor.contents)

    def escape(self, run: Machine) -> None:
        self.tensor.escape(run)

    def write(self, run: Machine, value: Value) -> None:
        self.tensor.write(run, value)

    def assign_item(self, run: Machine, index: Value, value: Value) -> None:
        self.write(run, value)

    def item(self, run: Machine, index: Value) -> Value:
        return self.region(run).item(run, index)

    def attribute(self, run: Machine, name: str) -> Value:
        if member := run.library.number_members.get(name):
            return member(run, (self,))
        return (self.tensor,) if name in ("buf", "source") else self.region(run).attribute(run, name)


@dataclass(eq=False)
class Pointer(Number):
    """An address that `+` moves by whole elements."""

    size: int = 1

    def operate(self, run: Machine, operator: ast.operator, right: Value) -> Value | None:
        if not isinstance(operator, ast.Add | ast.Sub):
            return None
        return (Pointer(displaced(run, self.expression, right, (Constant(self.size, run.span),)), size=self.size),)


def address(run: Machine, place: Value) -> Value:
    def of(atom: Atom) -> Value:
        if isinstance(atom, Element | Tensor):
            return (Number(run.node((atom.region(run) if isinstance(atom, Element) else atom,))),)
        atom.write(run, run.unmodelled("its address is taken"))
        return run.runtime("memory that the kernel did not allocate")

    return run.each(place, of)


def may_be_a_register(atom: Atom) -> bool:
    return atom.tensor.address is None if isinstance(atom, Element) else isinstance(atom, Number)


def scalar(run: Machine, dtype: Value, name: str = "") -> Element:
    return Element(Tensor.in_registers(run, dtype, name), is_declared=True)


def declared(run: Machine, name: str, annotation: Value, value: Value) -> Value:
    """`name: T.uint32 = value` in a TIRx script makes a variable."""
    if not all(atom.is_plain for atom in value):
        return value
    made = scalar(run, annotation, name)
    if value:
        made.write(run, value)
    return (made,)


def rebound(run: Machine, old: Value, new: Value, *, copies: bool = False) -> Value:
    """What a name holds after `name = new` in a TIRx script."""
    variables = tuple(atom for atom in old if isinstance(atom, Element) and atom.is_declared)
    is_declaration = all(isinstance(atom, Element) and atom.tensor.contents is run.newest for atom in new)
    if variables and not is_declaration and all(atom.is_plain for atom in new):
        for variable in variables:
            variable.write(run, new)
        if len(variables) == len(old):
            return variables
    else:
        variables = ()

    def held(atom: Atom) -> Value:
        is_value = type(atom) is Number or (copies and isinstance(atom, Element) and atom.is_declared)
        if not is_value:
            return (atom,)
        made = run.held(run.node((atom,)))  # some versions let an instruction write to it
        return (Number(made.expression, made.homes + getattr(atom, "homes", ())),)

    return variables + run.each(new, held)


def _indices(run: Machine, index: Value) -> Items:
    return run.items(index) if all(isinstance(atom, Sequence) for atom in index) else Items((index,))
