"""C's arithmetic on known constants, and on the sizes of unknown numbers."""

import operator
from collections.abc import Callable

from ptxfix._proof.values import RANK_SHIFT, RUNTIME, Constant, Number

_MAX_SCALE = 32
_EXACT: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "/": lambda left, right: abs(left) // abs(right) * (-1 if (left < 0) != (right < 0) else 1),
    "%": lambda left, right: abs(left) % abs(right) * (-1 if left < 0 else 1),
}


def wrapped(value: int, bits: int, signed: bool) -> Constant:
    if bits == 1:
        return Constant(int(value != 0))
    value %= 2**bits
    return Constant(value - 2**bits if signed and value >= 2 ** (bits - 1) else value, bits, signed)


def unary(symbol: str, operand: Constant | Number) -> Constant | Number:
    if isinstance(operand, Number):
        return Number(operand.scale) if symbol == "~" else operand
    bits, signed = _promoted(operand)
    return wrapped({"-": -operand.value, "~": ~operand.value}.get(symbol, operand.value), bits, signed)


def binary(symbol: str, left: Constant | Number, right: Constant | Number) -> Constant | Number:
    if isinstance(left, Constant) and isinstance(right, Constant):
        return _folded(symbol, left, right)
    if symbol in "*&" and isinstance(left, Constant):
        left, right = right, left
    size, other = as_number(left), as_number(right)
    if isinstance(right, Constant) and symbol not in "+-|^":
        return _by_constant(symbol, size, right)
    if symbol == "*":
        return Number(min(size.scale + other.scale, _MAX_SCALE), size.is_whole_ranks or other.is_whole_ranks)
    if symbol == "<<":  # a count built from constants may be as large as they are
        return Number(min(size.scale + (2**other.scale if other.scale else 0), _MAX_SCALE))
    if symbol in ("/", "%", ">>"):
        return Number(size.scale)
    return Number(max(size.scale, other.scale), symbol != "&" and (size.is_whole_ranks or other.is_whole_ranks))


def as_number(value: Constant | Number) -> Number:
    return value.as_number if isinstance(value, Constant) else value


def _by_constant(symbol: str, size: Number, constant: Constant) -> Constant | Number:
    other = constant.as_number
    if symbol in "*&" and constant.value == 0:
        return constant
    if symbol == "*":
        return Number(min(size.scale + other.scale, _MAX_SCALE), size.is_whole_ranks or other.is_whole_ranks)
    if symbol == "<<":
        return Number(min(size.scale + constant.magnitude, _MAX_SCALE), constant.value == RANK_SHIFT)
    if symbol == ">>":
        return Number(max(size.scale - constant.magnitude, 0))
    if symbol == "/":
        return Number(max(size.scale - max(constant.magnitude.bit_length() - 1, 0), 0))
    if symbol == "%":
        return Number(min(size.scale, other.scale))
    mask = constant.value % 2**constant.bits
    lowest = max((mask & -mask).bit_length() - 1, 0)
    return Number(min(max(min(size.scale, mask.bit_length()), lowest), _MAX_SCALE))


def _folded(symbol: str, left: Constant, right: Constant) -> Constant | Number:
    bits, signed = _promoted(left)
    if symbol in ("<<", ">>"):
        if not 0 <= right.value < bits:
            return Number(_MAX_SCALE)
        return wrapped(left.value << right.value if symbol == "<<" else left.value >> right.value, bits, signed)
    other_bits, other_signed = _promoted(right)
    signed = signed and other_signed if bits == other_bits else signed if bits > other_bits else other_signed
    bits = max(bits, other_bits)
    first, second = (wrapped(each.value, bits, signed).value for each in (left, right))
    return RUNTIME if symbol in "/%" and second == 0 else wrapped(_EXACT[symbol](first, second), bits, signed)


def _promoted(constant: Constant) -> tuple[int, bool]:
    return (32, True) if constant.bits < 32 else (constant.bits, constant.signed)
