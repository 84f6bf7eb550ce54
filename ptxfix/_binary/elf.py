"""Sections and symbols of a 64-bit little-endian ELF file, a host's or a GPU's."""

from collections.abc import Iterator
from functools import cached_property
from struct import Struct
from typing import NamedTuple

from ptxfix._binary.bounds import MalformedError, cut, record, records

MAGIC = b"\x7fELF"
MAGIC_64 = MAGIC + b"\x02\x01"

PROGBITS = 1
_SYMTAB = 2
_STRTAB = 3
_RELOCATABLE = 1
_FUNCTION = 2
_EXTENDED_INDEX = 0xFFFF

_HEADER = Struct("<8xB7xHH20xQI6xHHH")
_SECTION = Struct("<IIQ8xQQI20x")
_SYMBOL = Struct("<IBBH16x")
# Sections and names can overlap, so a small file could ask for endless work. Real ones are read about once.
_MOST_REREADS = 8


class Section(NamedTuple):
    name_offset: int
    type: int
    flags: int
    offset: int
    size: int
    link: int


class Function(NamedTuple):
    name: str
    other: int  # st_other
    is_defined: bool


class Elf:
    def __init__(self, data: memoryview) -> None:
        if data[: len(MAGIC_64)] != MAGIC_64:
            raise MalformedError("not a 64-bit little-endian ELF file")
        self._data = data
        self._budget = _MOST_REREADS * len(data)
        header = record(_HEADER, data, 0, "the ELF header")
        self.abi_version: int = header[0]
        self.is_relocatable: bool = header[1] == _RELOCATABLE
        self.machine: int = header[2]
        self.flags: int = header[4]
        self._table_offset, self._entry_size, self._count, self._names_index = header[3], *header[5:]

    def sections(self, section_type: int) -> Iterator[Section]:
        return (Section._make(fields) for fields in self._table if fields[1] == section_type)

    def name(self, section: Section) -> str:
        return self._string(self._section_names, section.name_offset)

    def content(self, section: Section) -> memoryview:
        content = cut(self._data, section.offset, section.size, "an ELF section")
        self._spend(section.size)
        return content

    def functions(self) -> dict[int, Function]:
        """The function symbols, by their index in the symbol table."""
        table = next(self.sections(_SYMTAB), None)
        if table is None:
            raise MalformedError("malformed: there is no symbol table")
        names = self._strings(table.link)
        return {
            index: Function(self._string(names, name), other, section != 0)
            for index, (name, info, other, section) in enumerate(
                records(_SYMBOL, self.content(table), "a symbol table")
            )
            if info & 0xF == _FUNCTION
        }

    @cached_property
    def _table(self) -> list[tuple[int, ...]]:
        if not self._table_offset:
            return []
        if self._entry_size != _SECTION.size:
            raise MalformedError(f"malformed: ELF section headers of {self._entry_size} bytes")
        what = "the ELF section table"
        # Section 0 holds the count where it does not fit the header.
        count = self._count or Section._make(record(_SECTION, self._data, self._table_offset, what)).size
        return records(_SECTION, cut(self._data, self._table_offset, count * _SECTION.size, what), what)

    @cached_property
    def _section_names(self) -> bytes:
        is_extended = self._names_index == _EXTENDED_INDEX
        return self._strings(Section._make(self._table[0]).link if is_extended else self._names_index)

    def _strings(self, index: int) -> bytes:
        if index >= len(self._table) or (section := Section._make(self._table[index])).type != _STRTAB:
            raise MalformedError(f"malformed: ELF section {index} is not a string table")
        return bytes(self.content(section))

    def _string(self, strings: bytes, offset: int) -> str:
        end = strings.find(b"\0", offset)
        if end < 0:
            raise MalformedError("malformed: a name lies outside its string table")
        self._spend(end - offset)
        return strings[offset:end].decode(errors="backslashreplace")

    def _spend(self, size: int) -> None:
        self._budget -= size
        if self._budget < 0:
            raise MalformedError("malformed: ELF sections or names overlap many times over")
