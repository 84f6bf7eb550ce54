"""The family of a kernel: its demangled name without template arguments or parameters.

Only the front of a mangled name is needed. Full demanglers also expand the rest, which in a damaged file can nest
until their stack overflows, or double in length with every few characters.
"""

import re

_STATIC_PREFIX = re.compile(r"__nv_static_(\d{1,4})_")  # of a static function in relocatable code
_START = re.compile(r"_ZZ?(?P<nested>N[rVK]*[RO]?)?")
_PART = re.compile(r"(?P<tag>B)?L?(?P<length>[1-9]\d{0,4})|(?P<std>St)|S(?P<earlier>[0-9A-Z]?)_")
# `template <class Op> void launcher(typename Op::Params)`, which says nothing without its Op.
_LAUNCHER_END = re.compile(r"EvNT_\d+[A-Za-z_]+E\Z")


def family(symbol: str) -> str:
    """`ns::scale` for every `void ns::scale<T, N>(T*)`. A name that is not mangled is its own family."""
    if prefix := _STATIC_PREFIX.match(symbol):
        symbol = symbol[prefix.end() + int(prefix[1]) + 1 :] or symbol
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
    # The namespaces that nvcc invents hold a hash of the file's path, which differs from build to build.
    kept = (part for part in parts if not part.startswith("_INTERNAL_"))
    return "::".join("(anonymous namespace)" if part.startswith("_GLOBAL__N") else part for part in kept)
