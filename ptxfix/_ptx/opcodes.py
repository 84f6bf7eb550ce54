"""What each integer instruction does to values. An opcode that is not in `TABLE` gives anything."""

import re
from collections.abc import Callable
from functools import lru_cache, partial
from math import gcd
from typing import NamedTuple

from ptxfix._ptx.body import Opcode
from ptxfix._ptx.ranges import Range, anything, between, constant, narrowest
from ptxfix._ptx.values import (
    WINDOW,
    AddressBase,
    PtxValue,
    Space,
    Taint,
    derived,
    peer,
    resized,
    share_a_base,
    value_of,
)


class Type(NamedTuple):
    bits: int
    signed: bool


class Transfer(NamedTuple):
    """`apply` takes the instruction's type and its operands' values."""

    apply: Callable[..., PtxValue]
    operands: str  # a letter for the width of each: "t" the type's, "w" twice that, "u" 32 bits
    result: str | int = "t"


def width(letter: str | int, bits: int) -> int:
    return letter if isinstance(letter, int) else {"t": bits, "w": 2 * bits, "u": 32}[letter]


# Numbers


def _multiply_wide(type: Type, a: Range, b: Range) -> Range:
    return a.resized(2 * type.bits, type.signed).times(b.resized(2 * type.bits, type.signed))


def _multiply_high(type: Type, a: Range, b: Range) -> Range:
    product = _multiply_wide(type, a, b).read(type.signed)
    return between(type.bits, product.low >> type.bits, product.high >> type.bits)


def _shift_left(type: Type, a: Range, amount: Range) -> Range:
    least, most = (min(each, type.bits) for each in amount.read(False)[1:3])
    return a.times(between(type.bits, 1 << least, 1 << most, 1 << least))


def _shift_right(type: Type, a: Range, amount: Range) -> Range:
    least, most = (min(each, type.bits) for each in amount.read(False)[1:3])
    _, low, high, stride = a.read(type.signed)
    stride = stride >> least if least == most and stride % (1 << least) == 0 else 1
    return between(type.bits, min(low >> least, low >> most), max(high >> least, high >> most), stride)


def _divide(type: Type, a: Range, b: Range) -> Range:
    a, b = a.read(type.signed), b.read(type.signed)
    if b.low <= 0:
        return anything(type.bits)
    corners = [abs(x) // y * (1 if x > 0 else -1) for x in (a.low, a.high) for y in (b.low, b.high)]
    return between(type.bits, min(corners), max(corners))


def _remainder(type: Type, a: Range, b: Range) -> Range:
    a, b = a.read(type.signed), b.read(type.signed)
    if b.low <= 0:
        return anything(type.bits)
    # PTX leaves the sign to the machine where the dividend is negative.
    return between(type.bits, 0, min(a.high, b.high - 1)) if a.low >= 0 else between(type.bits, 1 - b.high, b.high - 1)


def _extreme(pick: Callable[[int, int], int], type: Type, a: Range, b: Range) -> Range:
    a, b = a.read(type.signed), b.read(type.signed)
    return between(type.bits, pick(a.low, b.low), pick(a.high, b.high), gcd(a.stride, b.stride, a.low - b.low))


def _absolute(type: Type, a: Range) -> Range:
    _, low, high, _ = a.read(True)
    return between(type.bits, max(low, -high, 0), max(high, -low))


def _bit_field(type: Type, a: Range, start: Range, length: Range) -> Range:
    most = min(length.read(False).high, type.bits)  # ptxas does not cut a length to 8 bits
    return between(type.bits, -(1 << most >> 1), 1 << most >> 1) if type.signed else between(type.bits, 0, 2**most - 1)


def _count_bits(type: Type, a: Range) -> Range:
    return between(32, 0, type.bits)


def _cleared(a: Range, mask: Range) -> Range:
    """`a & mask` is `a` less some of the bits that the mask lacks."""
    return a.minus(between(a.bits, 0, constant(a.bits, -1).minus(mask).read(False).high))


def _and(a: Range, b: Range) -> Range:
    if not a.stride and not b.stride:
        return constant(a.bits, a.low & b.low)
    step = max(a.alignment, b.alignment)
    least = between(a.bits, 0, min(a.read(False).high, b.read(False).high) // step * step, step)
    aligned = (_multiples(_cleared(*pair), step) for pair in ((a, b), (b, a)))
    return narrowest(least, *aligned)


def _multiples(found: Range, step: int) -> Range:
    return between(found.bits, found.low + -found.low % step, found.high - found.high % step, step)


def _flipped(operation: str, a: Range, b: Range) -> Range:
    """`a | b` adds some of the bits of `b` to `a`, and `a ^ b` may also take some away."""
    most = b.read(False).high
    return a.plus(between(a.bits, -most if operation == "xor" else 0, most, b.alignment))


def _or(operation: str, a: Range, b: Range) -> Range:
    if not a.stride and not b.stride:
        return constant(a.bits, a.low | b.low if operation == "or" else a.low ^ b.low)
    first, second = a.read(False).high, b.read(False).high
    if first < b.alignment or second < a.alignment:
        return a.plus(b)
    step = min(a.alignment, b.alignment)
    filled = between(a.bits, 0, (1 << max(first, second).bit_length()) - step, step)
    return narrowest(filled, _flipped(operation, a, b), _flipped(operation, b, a))


def _numeric(compute: Callable[..., Range], divides: bool = False) -> Callable[..., PtxValue]:
    """Reads an address as any number. A large constant that only divides puts nothing in the rank bits."""

    def apply(type: Type, *values: PtxValue) -> PtxValue:
        taints = derived(type.bits, *values).taints
        if divides and Taint.ADDRESS not in taints:
            taints -= {Taint.RANK_BITS}
        return value_of(compute(type, *(value.number for value in values)), None, taints)

    return apply


# Addresses


def add(type: Type, a: PtxValue, b: PtxValue) -> PtxValue:
    if b.base:
        a, b = b, a
    # More rank bits may well turn a peer's address back into the CTA's own.
    if a.base and (not b.is_offset or (a.base.space is Space.PEER and Taint.RANK_BITS in b.taints)):
        return derived(a.range.bits, a, b)
    return value_of(a.range.plus(b.range), a.base, a.taints | b.taints)


def subtract(type: Type, a: PtxValue, b: PtxValue) -> PtxValue:
    if not b.base:
        return add(type, a, b._replace(range=constant(type.bits, 0).minus(b.range)))
    if share_a_base(a, b):
        return value_of(a.range.minus(b.range), None, (a.taints | b.taints) - {Taint.ADDRESS})
    if a.space is b.space is Space.OWN and type.bits == 32:
        return value_of(a.range.minus(b.range).plus(between(32, -WINDOW, WINDOW)), None, a.taints | b.taints)
    return derived(type.bits, a, b)


def _multiply_add(multiply: Callable[..., PtxValue], type: Type, a: PtxValue, b: PtxValue, c: PtxValue) -> PtxValue:
    return add(type, multiply(type, a, b), c)


def _bitwise(operation: str, type: Type, a: PtxValue, b: PtxValue) -> PtxValue:
    if b.base or not (a.base or a.range.stride):
        a, b = b, a  # the address first, the constant last
    taints, mask = a.taints | b.taints, b.number
    if operation == "and" and 0 <= mask.low <= mask.high < WINDOW:
        return value_of(_and(a.number, mask), None, taints - {Taint.ADDRESS})  # the rank is gone
    if a.base and not b.base:
        return _masked_address(operation, a, b)
    if operation == "and" and not mask.stride and Taint.ADDRESS not in taints:
        taints = a.taints | b.taints - {Taint.RANK_BITS}  # such a mask sets no bit
    return value_of(_and(a.number, mask) if operation == "and" else _or(operation, a.number, mask), None, taints)


def _masked_address(operation: str, address: PtxValue, mask: PtxValue) -> PtxValue:
    bits, taints, base = address.range.bits, address.taints | mask.taints, address.base
    assert base
    changed = constant(bits, -1).minus(mask.range) if operation == "and" else mask.range
    if changed.read(False).high >= WINDOW and not base.is_generic:
        changed, base = changed.resized(32), base._replace(variable=None)  # the high half does not count
    _, least, most, _ = changed.read(False)
    if most < WINDOW:
        moves = between(bits, 0 if operation == "or" else -most, 0 if operation == "and" else most)
        return value_of(address.range.plus(moves), base, taints)
    if base.space is Space.OWN and least == most and most & 0x0F00_0000:
        return peer(bits, taints | {Taint.RANK_BITS})
    return PtxValue(anything(bits), None, taints)


def _convert_address(space: Space, to_generic: bool, type: Type, a: PtxValue) -> PtxValue:
    if a.space is Space.PEER:
        return a
    if a.base and a.base.space is space and a.base.is_generic != to_generic and type.bits == 64:
        return a._replace(base=AddressBase(space, a.base.variable, to_generic))
    return derived(type.bits, a)


def _convert(bits: int, type: Type, a: PtxValue) -> PtxValue:
    return resized(a, bits, type.signed)


def _map_address(type: Type, a: PtxValue, rank: PtxValue) -> PtxValue:
    return peer(type.bits, a.taints | rank.taints)


_multiply = _numeric(lambda type, a, b: a.times(b))
TABLE = {
    "mov": Transfer(lambda type, a: a, "t"),
    "add": Transfer(add, "tt"),
    "sub": Transfer(subtract, "tt"),
    "mul.lo": Transfer(_multiply, "tt"),
    "mul.hi": Transfer(_numeric(_multiply_high, divides=True), "tt"),
    "mul.wide": Transfer(_numeric(_multiply_wide), "tt", "w"),
    "mad.lo": Transfer(partial(_multiply_add, _multiply), "ttt"),
    "mad.wide": Transfer(partial(_multiply_add, _numeric(_multiply_wide)), "ttw", "w"),
    "div": Transfer(_numeric(_divide, divides=True), "tt"),
    "rem": Transfer(_numeric(_remainder, divides=True), "tt"),
    "shl": Transfer(_numeric(_shift_left), "tu"),
    "shr": Transfer(_numeric(_shift_right, divides=True), "tu"),
    "bfe": Transfer(_numeric(_bit_field, divides=True), "tuu"),
    "neg": Transfer(_numeric(lambda type, a: constant(type.bits, 0).minus(a)), "t"),
    "not": Transfer(_numeric(lambda type, a: constant(type.bits, -1).minus(a)), "t"),
    "abs": Transfer(_numeric(_absolute), "t"),
    "min": Transfer(_numeric(partial(_extreme, min)), "tt"),
    "max": Transfer(_numeric(partial(_extreme, max)), "tt"),
    "popc": Transfer(_numeric(_count_bits), "t", "u"),
    "clz": Transfer(_numeric(_count_bits), "t", "u"),
    **{name: Transfer(partial(_bitwise, name), "tt") for name in ("and", "or", "xor")},
    **{f"cvt.{kind}{bits}": Transfer(partial(_convert, bits), "t", bits) for kind in "us" for bits in (8, 16, 32, 64)},
    "cvta.local": Transfer(partial(_convert_address, Space.STACK, True), "t"),
    "cvta.to.local": Transfer(partial(_convert_address, Space.STACK, False), "t"),
    "cvta.shared": Transfer(partial(_convert_address, Space.OWN, True), "t"),
    "cvta.to.shared": Transfer(partial(_convert_address, Space.OWN, False), "t"),
    "mapa": Transfer(_map_address, "tu"),
    "mapa.shared": Transfer(_map_address, "tu"),
}


@lru_cache(maxsize=4096)
def transfer_of(opcode: Opcode) -> Transfer | None:
    """A modifier that the table does not spell, such as `.sat`, makes it another opcode."""
    is_integer = opcode.kind in ("b", "s", "u") and opcode.bits <= 64
    return TABLE.get(re.sub("::(?:cta|cluster)$", "", opcode.operation)) if is_integer else None


CLUSTER_REGISTER = r"%(?:n?clusterid|cluster_n?cta(?:id|rank)|is_explicit_cluster)\b"
_SPECIAL_REGISTERS = {
    r"%tid\.[xyz]": (0, 1023),
    r"%ntid\.[xyz]": (1, 1024),
    r"%ctaid\.x": (0, 2**31 - 2),
    r"%nctaid\.x": (1, 2**31 - 1),
    r"%ctaid\.[yz]": (0, 65534),
    r"%nctaid\.[yz]": (1, 65535),
    r"%laneid": (0, 31),
    r"%warpid": (0, 63),
    r"WARP_SZ": (32, 32),
    r"%cluster_cta(?:rank|id\.[xyz])": (0, 15),
    r"%cluster_ncta(?:rank|id\.[xyz])": (1, 16),
    r"%(?:dynamic|total)_smem_size": (0, WINDOW - 1),
    rf"(?:{CLUSTER_REGISTER}|%(?:clock|globaltimer|n?smid|gridid|lanemask_|envreg|pm\d|nwarpid))[\w.]*": (0, 2**64),
}


@lru_cache(maxsize=4096)
def special_register(name: str, bits: int) -> PtxValue | None:
    found = next((each for pattern, each in _SPECIAL_REGISTERS.items() if re.fullmatch(pattern, name)), None)
    return PtxValue(between(bits, *found)) if found else None
