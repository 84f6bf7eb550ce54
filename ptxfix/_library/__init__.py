"""What is known of outside code: its cluster constructs, functions, macros and headers. It is data."""

import re
from collections.abc import Iterable, Sequence
from enum import StrEnum
from fnmatch import translate
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from ptxfix._library.names import Names
from ptxfix._toml import Table, read_text

_SHIPPED = Path(__file__).with_name("library.toml")
_FACT = re.compile(r"([a-z-]+)(?: (\d+))?")


class Effect(StrEnum):
    """What a function does to an address."""

    MAP_TO_PEER = "map-to-peer"
    TO_WINDOW = "to-window"
    TO_GENERIC = "to-generic"
    SAME = "same"
    ADDRESS_OF = "address-of"
    ARRAY_START = "array-start"
    EITHER = "either"
    SWAP = "swap"
    ARITHMETIC = "arithmetic"
    BY_VALUE = "by-value"
    READS = "reads"
    UNKNOWN = "unknown"


class Fact(NamedTuple):
    name: str  # as its file gives it
    effect: Effect
    argument: int
    is_shipped: bool

    def __str__(self) -> str:
        return f"{self.name} = {self.effect}" + f" {self.argument}" * bool(self.argument)


class Library:
    """The shipped facts and a user's. The shipped ones are asked first, so that no file can weaken one."""

    def __init__(self, files: Iterable[tuple[Path, str]]) -> None:
        self._shipped = Table.parse(_SHIPPED, read_text(_SHIPPED))
        self._facts: dict[str, list[Fact]] = {}
        self._macros: dict[str, str] = {}
        self.types: set[str] = set()
        self._is_listed = cache(self._is_among)
        self._add(self._shipped)
        for path, text in files:
            table = Table.parse(path, text)
            table.allow(("functions", "types", "macros"))
            self._add(table)
        self._prefixes = sorted((name[:-1] for name in self._facts if name.endswith("*")), key=len, reverse=True)

    @property
    def macros(self) -> str:
        """As directives."""
        return "".join(self._macros.values())

    @property
    def pasting_macros(self) -> Sequence[str]:
        return self._shipped.table("pasting").strings("macros")

    def fact(self, name: str, qualifier: str = "") -> Fact | None:
        """`name` starts with a dot for a method. A mapping counts under any qualifier, which may be an alias."""
        keys = (name, *(f"{prefix}*" for prefix in self._prefixes if name.startswith(prefix) and (prefix or qualifier)))
        facts = (
            fact
            for key in keys
            for fact in self._facts.get(key, ())
            if not qualifier or fact.effect is Effect.MAP_TO_PEER or f"{qualifier}::" in fact.name
        )
        return min(facts, key=lambda fact: fact.effect is not Effect.MAP_TO_PEER, default=None)

    def constructs(self, headers: Iterable[str]) -> Names:
        """The names of cluster constructs in code that includes these headers."""
        folders = {"", *(part for header in headers for part in re.split("[/.]", header))}
        table = self._shipped.table("constructs")
        keys = tuple(key for key in table.values if not folders.isdisjoint(key.split() or [""]))
        return _names((*(name for key in keys for name in table.strings(key)), *self._users_mappings))

    def is_toolkit(self, header: str) -> bool:
        return self._is_listed("toolkit", header)

    def is_host_only(self, header: str) -> bool:
        return self._is_listed("host-only", header)

    def has_device_code(self, header: str) -> bool:
        """Whether it is a known library's, and may give device code any name."""
        return self._is_listed("device", header) or (header.startswith("cuda/") and self.is_toolkit(header))

    def is_known(self, header: str) -> bool:
        return self.is_toolkit(header) or self.is_host_only(header) or self.has_device_code(header)

    def is_known_dependency(self, url: str) -> bool:
        *owners, name = re.split("[/:]", url.rstrip("/").removesuffix(".git").lower())
        return not {name, "/".join([*owners[-1:], name])}.isdisjoint(
            self._shipped.table("dependencies").strings("known")
        )

    def _is_among(self, kind: str, header: str) -> bool:
        listed = self._shipped.values["headers"][kind]
        return header in listed or _globs_pattern(tuple(listed)).match(header) is not None

    @cached_property
    def mappings(self) -> list[str]:
        """The last word of each function that gives a peer's address."""
        return sorted({fact.name.rpartition("::")[2].strip(".*") for fact in self._mappings})

    @cached_property
    def mapping_functions(self) -> bytes:
        """A pattern for those that only C++ spells, since they are no opcode too."""
        return "|".join(re.escape(each) for each in self.mappings if each != "mapa").encode()

    @cached_property
    def _users_mappings(self) -> tuple[str, ...]:
        return tuple(fact.name.rpartition("::")[2] for fact in self._mappings if not fact.is_shipped)

    @property
    def _mappings(self) -> list[Fact]:
        return [fact for facts in self._facts.values() for fact in facts if fact.effect is Effect.MAP_TO_PEER]

    def _add(self, file: Table) -> None:
        is_shipped = file is self._shipped
        functions, types, macros = map(file.table, ("functions", "types", "macros"))
        for name in functions.values:
            value = _FACT.fullmatch(functions.string(name))
            if not value or value[1] not in list(Effect):
                raise functions.error(name, f"the effect of `{name}` is none of: {', '.join(Effect)}")
            fact = Fact(name, Effect(value[1]), int(value[2] or 0), is_shipped)
            self._facts.setdefault(name.rpartition("::")[2], []).append(fact)
        self.types.update(name.rpartition("::")[2] for name in types.values if types.string(name))
        for name in macros.values:
            if "\n" in name + macros.string(name):
                raise macros.error(name, f"the value of `{name}` must be a string of one line")
            word = name.partition("(")[0]
            if is_shipped or not (word.startswith("__") or self.constructs(()).search(word.encode())):
                self._macros.setdefault(word, f"#define {name} {macros.string(name)}\n")


def is_reserved(macro: str) -> bool:
    """Whether the toolkit's or the system's headers may read it. Those that nvcc sets are given only to clang."""
    return macro.startswith("_") and not macro.startswith(("__CUDACC", "__CUDA_ARCH", "__NVCC"))


def library_of(files: Iterable[Path] = ()) -> Library:
    """By their text, which may change between two calls of the API."""
    return _parsed(tuple((path, read_text(path)) for path in files))


@lru_cache(maxsize=8)
def _parsed(files: tuple[tuple[Path, str], ...]) -> Library:
    return Library(files)


@cache
def _globs_pattern(globs: tuple[str, ...]) -> re.Pattern[str]:
    """Plain names are left out, since they would take long to compile."""
    return re.compile("|".join(translate(each) for each in globs if "*" in each or "[" in each))


_names = cache(Names)
