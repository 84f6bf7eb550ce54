"""The family of a kernel: its demangled name without template arguments or parameters.

Only the front of a mangled name is needed. Full demanglers also expand the rest, which in a damaged file can nest
until their stack overflows, or double in length with every few characters.
"""

import re

_STATIC_PREFIX = re.compile(r"__nv_static_(\d{1,4})_")  # of a static function in relocatable code
_START = re.compile(r"_ZZ?(?P<nested>N[rVK]*[RO]?)?")
_PART = re.compile(r"(?P<tag>B)?L?(?P<length>[1-9]\d{0,4})|(?P<std>St)|S(?P<earlier>[0-9A-Z]?)_")
_INVENTED_NAMESPACE = re.compile(r"(?P<digits>\d{2,3})(?P<kind>_GLOBAL__N_|_INTERNAL)_[0-9a-f]{8}_(?P<file>\d{1,3})_")
_LONGEST_HASHES = 64  # what such a namespace's name holds besides the file's
# `template <class Op> void launcher(typename Op::Params)`, which says nothing without its Op.
_LAUNCHER_END = re.compile(r"EvNT_\d+[A-Za-z_]+E\Z")


def family(symbol: str) -> str:
    """`ns::scale` for every `void ns::scale<T, N>(T*)`. A name that is not mangled is its own family."""
    symbol = _without_static_prefix(symbol)
    start = _START.match(symbol)
    if start is None:
        return symbol
    parts, end = _qualified_name(symbol, start.end(), bool(start["nested"]), [])
    if parts and symbol.startswith("I", end) and _LAUNCHER_END.search(symbol[-80:]):
        is_nested = symbol.startswith("N", end + 1)
        operator, _ = _qualified_name(symbol, end + 1 + is_nested, is_nested, parts)
        if operator:
            return f"{_spelled(parts)}<{_spelled(operator)}>"
    return _spelled(parts) or symbol


def stable_name(symbol: str) -> str:
    """What two builds' names for one function share. nvcc hashes the source's path into names that are local to it."""
    symbol = _without_static_prefix(symbol)
    pieces, position = [], 0
    while found := _INVENTED_NAMESPACE.search(symbol, position):
        # The name before it may end in a digit, as in `3fp845_GLOBAL__N_`.
        digits = found["digits"]
        if len(digits) == 3 and int(digits) > int(found["file"]) + _LONGEST_HASHES:
            digits = digits[1:]
        pieces += [symbol[position : found.start("kind") - len(digits)], found["kind"]]
        position = max(found.end(), found.start("kind") + int(digits))
    return "".join(pieces) + symbol[position:]


def _without_static_prefix(symbol: str) -> str:
    prefix = _STATIC_PREFIX.match(symbol)
    return (prefix and symbol[prefix.end() + int(prefix[1]) + 1 :]) or symbol


def _qualified_name(symbol: str, position: int, is_nested: bool, earlier: list[str]) -> tuple[list[str], int]:
    """The parts of a name, and where it ends. It may start with a reference to the first parts of `earlier`."""
    parts: list[str] = []
    while part := _PART.match(symbol, position):
        position = part.end()
        if part["std"]:
            parts.append("std")
        elif part["length"]:
            position += int(part["length"])
            if position > len(symbol):
                return [], position
            if not part["tag"]:
                parts.append(symbol[part.end() : position])
            if not is_nested:
                break
        elif not parts:
            parts = earlier[: int(part["earlier"], 36) + 2 if part["earlier"] else 1]
    return parts, position


def _spelled(parts: list[str]) -> str:
    kept = (part for part in parts if not part.startswith("_INTERNAL_"))
    return "::".join("(anonymous namespace)" if part.startswith("_GLOBAL__N") else part for part in kept)
