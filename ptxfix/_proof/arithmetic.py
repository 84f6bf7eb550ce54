"""Which operations keep an address in its CTA."""

from ptxfix import _ir as ir
from ptxfix._ir import Kind
from ptxfix._proof import integers
from ptxfix._proof.frames import Shape
from ptxfix._proof.values import (
    ELEMENT,
    PUNNED,
    RANK_SHIFT,
    RUNTIME,
    Address,
    Constant,
    Form,
    Mark,
    Number,
    Place,
    Trail,
    Value,
    doubt,
    is_peer,
    origin,
)
from ptxfix._source import Span

# No shared object nears 2^22 bytes, and a few offsets of that size add up to a rank.
ORDINARY_SCALE = RANK_SHIFT - 2
_MASK_ADVICE = "use a constant mask that keeps bits 24 and up, or add an offset instead"

Traced = tuple[Value, Trail]


def unary(node: ir.Operation, value: Value, trail: Trail) -> Traced:
    symbol, span = node.operator, node.span
    if symbol == ir.MAP_TO_PEER:
        return _peer(value, Trail(trail.then(span, "maps the address into a peer CTA").step, guess=trail.guess))
    if value is Mark.DOUBT or value is Mark.PEER:
        return value, trail
    if symbol in (ir.TO_WINDOW, ir.TO_GENERIC):
        return _change_space(symbol, value, trail, span)
    if isinstance(value, Constant | Number):
        keeps_constant = symbol not in (ir.VARYING, ir.MIX)
        return integers.unary(symbol, value) if keeps_constant else integers.as_number(value), trail
    if symbol in (ir.VARYING, "+") or value is Mark.NULL:
        return value, trail
    if value is Mark.UNREACHED:
        return RUNTIME, trail
    if is_peer(value):
        return Mark.PEER, trail._replace(guess=trail.guess or trail.then(span, "is changed here").step)
    return doubt(trail, span, "the address goes through an operation that is not modelled")


def binary(node: ir.Node, symbol: str, left: Traced, right: Traced, stride: int = 0) -> Traced:
    """`stride` is the log2 of the size of what a pointer operand points at."""
    if left[0] is Mark.UNREACHED or right[0] is Mark.UNREACHED:
        return _unreached(node, symbol, left, right)
    if symbol in "+*&|^" and _rank(right[0]) > _rank(left[0]):
        left, right = right, left
    (first, trail), (second, other) = left, right
    if symbol in "&%" and isinstance(second, Constant) and 0 <= second.value < 2**ORDINARY_SCALE:
        if not isinstance(first, Constant | Number):
            return RUNTIME, Trail(trail.then(node.span, "only the low bits of an address").step)
    elif second is Mark.DOUBT:
        return right
    if first is Mark.DOUBT:
        return left
    if first is Mark.NULL and isinstance(second, Constant | Number):
        # Null with an ordinary offset is no address of any CTA, so no working copy is given it.
        is_ordinary = symbol in "+-" and integers.as_number(second).scale < ORDINARY_SCALE
        return left if is_ordinary else (integers.as_number(second), other)
    if isinstance(first, Constant | Number) and isinstance(second, Constant | Number):
        larger = integers.as_number(second).scale > integers.as_number(first).scale
        return integers.binary(symbol, first, second), (other if larger else trail).through(trail).through(other)
    if isinstance(second, Constant | Number):
        if isinstance(first, Address):
            return _on_address(node.span, symbol, first, trail, second, other, stride)
        if first is Mark.PEER:
            return left
    return _of_two_addresses(node.span, symbol, left, right)


def converted(value: Value, trail: Trail, shape: Shape, span: Span) -> Traced:
    """A scalar, as a cast or a store to a variable of this shape leaves it."""
    if isinstance(value, Constant):
        if shape.kind is Kind.POINTER and value.value == 0:
            return Mark.NULL, trail
        if shape.kind is Kind.INTEGER:
            return integers.wrapped(value.value, shape.bits, shape.signed), trail
        return (value if shape.kind is Kind.DEDUCED else _of_unknown_type(value)), trail
    if value is Mark.NULL and shape.kind is Kind.INTEGER:
        return Constant(0), trail
    if shape.kind is Kind.INTEGER and shape.bits == 1:
        return RUNTIME, Trail(trail.then(span, "a truth value").step)
    if not isinstance(value, Address) or shape.kind is Kind.DEDUCED:
        return value, trail
    if shape.kind is Kind.POINTER:
        form = Form.WINDOW if value.form is Form.WINDOW else Form.POINTER
        keeps_view = shape.element is None or shape.element.kind is Kind.DEDUCED
        return Address(value.place, form, value.view if keeps_view else shape.element, value.divisor), trail
    if shape.kind is Kind.INTEGER and shape.bits >= (32 if value.form is Form.WINDOW else 64):
        return Address(
            value.place, Form.WINDOW if value.form is Form.WINDOW else Form.GENERIC, None, value.divisor
        ), trail
    if shape.kind in (Kind.INTEGER, Kind.FLOAT):
        return doubt(trail, span, "the address is narrowed, which can drop its CTA's rank", "keep all of its bits")
    return doubt(trail, span, "the address is converted to a type that could not be resolved", "name the type")


def _of_unknown_type(constant: Constant) -> Constant | Number:
    """A small constant fits any type, but may turn unsigned; assuming that it does is the cautious side for masks."""
    return Constant(constant.value, 32, signed=False) if 0 <= constant.value < 2**31 else constant.as_number


def _unreached(node: ir.Node, symbol: str, left: Traced, right: Traced) -> Traced:
    """Dead code is harmless only while it would pass an address on as it came."""
    uncalled, (other, _) = (left, right) if left[0] is Mark.UNREACHED else (right, left)
    other = RUNTIME if other is Mark.UNREACHED else other
    if isinstance(other, Constant | Number) and integers.as_number(other).scale < ORDINARY_SCALE:
        aligns = symbol == "&" and isinstance(other, Constant) and other.value % 2**other.bits >= 2**31
        if symbol in "+-" or aligns:
            return uncalled
    first, second = ((RUNTIME, trail) if value is Mark.UNREACHED else (value, trail) for value, trail in (left, right))
    return binary(node, symbol, first, second)


def _rank(value: Value) -> int:
    return 0 if isinstance(value, Constant) else 1 if isinstance(value, Number) else 2


def _peer(value: Value, trail: Trail) -> Traced:
    if isinstance(value, Address) and value.place.is_shared:
        return value._replace(place=value.place._replace(is_peer=True)), trail
    return Mark.PEER, trail


def _change_space(symbol: str, value: Value, trail: Trail, span: Span) -> Traced:
    if value is Mark.NULL:
        return Mark.UNREACHED, origin(trail.cause.span, "a null pointer is never given to the copy")
    if not isinstance(value, Address):
        return (value.as_number if isinstance(value, Constant) else value), trail
    if (value.form is Form.WINDOW) == (symbol == ir.TO_WINDOW):
        return (value, trail) if value.place.is_peer else doubt(trail, span, "the address is converted twice")
    return Address(value.place, Form.WINDOW if symbol == ir.TO_WINDOW else Form.POINTER, None, value.divisor), trail


def _on_address(
    span: Span, symbol: str, address: Address, trail: Trail, number: Constant | Number, other: Trail, stride: int
) -> Traced:
    if address.place.is_peer:
        undoes = symbol not in "+-" or integers.as_number(number).scale >= ORDINARY_SCALE
        return address, trail._replace(
            guess=trail.guess or trail.then(span, "is changed here").step
        ) if undoes else trail
    if symbol in "+-" and address.divisor == 1:
        return _offset(span, address, trail, number, other, stride if address.form is Form.POINTER else 0)
    if isinstance(number, Constant):
        if symbol in "&|^" and address.divisor == 1:
            return _masked(span, symbol, address, trail, number, other)
        factor = 2**number.value if symbol in ("<<", ">>") and 0 <= number.value < 64 else number.value
        if (
            symbol in ("/", ">>")
            and address.divisor == 1
            and 0 < factor < 2**ORDINARY_SCALE
            and factor.bit_count() == 1
        ):
            return address._replace(divisor=factor), trail
        if symbol in ("*", "<<") and factor == address.divisor:
            return address._replace(divisor=1), trail.then(span, f"is aligned to {factor} bytes")
    return doubt(trail, span, f"`{symbol}` on an address is not known to keep its CTA's rank", _MASK_ADVICE)


def _offset(span: Span, address: Address, trail: Trail, number: Constant | Number, other: Trail, stride: int) -> Traced:
    if number == Constant(0):
        return address, trail
    size = integers.as_number(number)
    if size.is_whole_ranks and stride == 0:
        return _peer(address, other.then(span, "adds a multiple of 2^24, which is a CTA's rank").through(trail))
    if size.scale + stride >= ORDINARY_SCALE:
        stop = doubt(
            trail, other.cause.span, "an offset built from this can reach another CTA", "keep the offset small"
        )
        return Mark.DOUBT, stop[1].then(span, "is added to the address")
    return address._replace(place=_moved(address)), trail


def _moved(address: Address) -> Place:
    """In a private variable, only stepping through an array stays at the same path."""
    place = address.place
    if place.is_shared or (
        place.path[-1:] == (ELEMENT,) and address.form is Form.POINTER and place.shape == (address.view or place.shape)
    ):
        return place
    return Place(place.cell, (PUNNED,), place.shape)


def _masked(span: Span, symbol: str, address: Address, trail: Trail, mask: Constant, other: Trail) -> Traced:
    width = 32 if address.form is Form.WINDOW else 64
    changed = (~mask.value if symbol == "&" else mask.value) % 2**width
    if changed < 2**ORDINARY_SCALE:
        return address._replace(place=_moved(address)), trail
    if changed % 2**RANK_SHIFT == 0 and changed < 2 ** (RANK_SHIFT + 4):
        return _peer(address, other.then(span, "changes the bits that hold the CTA's rank").through(trail))
    return doubt(trail, span, "the mask can change the bits that hold the CTA's rank", _MASK_ADVICE)


def _of_two_addresses(span: Span, symbol: str, left: Traced, right: Traced) -> Traced:
    (first, trail), (second, other) = left, right
    if symbol == "-" and isinstance(first, Address) and isinstance(second, Address):
        comparable = (first.form is Form.WINDOW) == (second.form is Form.WINDOW) and first.divisor == second.divisor
        if comparable and first.place.is_shared and second.place.is_shared:
            if first.place.is_peer == second.place.is_peer is False:
                return RUNTIME, Trail(trail.then(span, "the distance between two addresses").step)
            if first.place.is_peer != second.place.is_peer:
                peer = trail if first.place.is_peer else other
                return Number(RANK_SHIFT, is_whole_ranks=True), peer.then(span, "gives the distance to the peer")
    return doubt(trail, span, "an address is combined with a value that is not an ordinary offset")
