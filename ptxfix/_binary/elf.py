"""Sections and symbols of a 64-bit little-endian ELF file, a host's or a GPU's."""

from collections.abc import Iterator
from functools import cached_property
from struct import Struct
from typing import NamedTuple

from ptxfix._binary.bounds import BadBinaryError, cut, record, records

MAGIC = b"\x7fELF"
MAGIC_64 = MAGIC + b"\x02\x01"
OTHER_MAGICS = (MAGIC + b"\x01\x01", MAGIC + b"\x01\x02", MAGIC + b"\x02\x02")  # 32-bit or big-endian

PROGBITS = 1
_SYMTAB = 2
_STRTAB = 3
_RELOCATABLE = 1
_FUNCTION = 2
_EXTENDED_INDEX = 0xFFFF

_HEADER = Struct("<8xB7xHH12xQQI2xHHHHH")
_SECTION = Struct("<IIQ8xQQI20x")
_SECTION_TYPE = Struct("<4xI56x")
_SYMBOL = Struct("<IBBH16x")
# Sections and names can overlap, so a small file could ask for endless work. Real ones are read about once.
_MOST_REREADS = 8


class _FileHeader(NamedTuple):
    abi_version: int
    type: int
    machine: int
    segments_offset: int
    sections_offset: int
    flags: int
    segment_size: int
    segment_count: int
    section_size: int
    section_count: int
    names_index: int


class SectionHeader(NamedTuple):
    name_offset: int
    type: int
    flags: int
    offset: int
    size: int
    link: int


class FunctionSymbol(NamedTuple):
    name: str
    other: int  # st_other
    is_defined: bool


class Elf:
    def __init__(self, data: memoryview) -> None:
        if data[: len(MAGIC_64)] != MAGIC_64:
            raise BadBinaryError("not a 64-bit little-endian ELF file")
        self._data = data
        self._budget = _MOST_REREADS * len(data)
        self.header = header = _FileHeader._make(record(_HEADER, data, 0, "the ELF header"))
        self.is_relocatable = header.type == _RELOCATABLE
        segments = cut(data, header.segments_offset, header.segment_size * header.segment_count, "the segment table")
        self._table = self._section_table()
        self.tables_end = max(header.segments_offset + len(segments), header.sections_offset + len(self._table))

    def sections(self, section_type: int) -> Iterator[SectionHeader]:
        return (self._section(index) for index, each in enumerate(self._types) if each == section_type)

    def name(self, section: SectionHeader) -> str:
        return self._string(self._section_names, section.name_offset)

    def content(self, section: SectionHeader) -> memoryview:
        content = cut(self._data, section.offset, section.size, "an ELF section")
        self._spend(section.size)
        return content

    def functions(self) -> dict[int, FunctionSymbol]:
        """The function symbols, by their index in the symbol table."""
        symbols = records(_SYMBOL, self.content(self._symbol_table), "the symbol table")
        return {
            index: FunctionSymbol(self.symbol_string(name), other, section != 0)
            for index, (name, info, other, section) in enumerate(symbols)
            if info & 0xF == _FUNCTION
        }

    def symbol_string(self, offset: int) -> str:
        return self._string(self._symbol_names, offset)

    def _section_table(self) -> memoryview:
        what, offset = "the section table", self.header.sections_offset
        if not offset:
            return memoryview(b"")
        if self.header.section_size != _SECTION.size:
            raise BadBinaryError(f"malformed: ELF section headers of {self.header.section_size} bytes")
        # SectionHeader 0 holds the count where it does not fit the header.
        count = self.header.section_count or SectionHeader._make(record(_SECTION, self._data, offset, what)).size
        return cut(self._data, offset, count * _SECTION.size, what)

    def _section(self, index: int) -> SectionHeader:
        return SectionHeader._make(record(_SECTION, self._table, index * _SECTION.size, "a section header"))

    @cached_property
    def _types(self) -> list[int]:
        """A cubin has a dozen sections for each kernel, and few are wanted."""
        return [section_type for (section_type,) in _SECTION_TYPE.iter_unpack(self._table)]

    @cached_property
    def _symbol_table(self) -> SectionHeader:
        for table in self.sections(_SYMTAB):
            return table
        raise BadBinaryError("malformed: there is no symbol table")

    @cached_property
    def _symbol_names(self) -> bytes:
        return self._strings(self._symbol_table.link)

    @cached_property
    def _section_names(self) -> bytes:
        index = self.header.names_index
        return self._strings(self._section(0).link if index == _EXTENDED_INDEX else index)

    def _strings(self, index: int) -> bytes:
        section = self._section(index)
        if section.type != _STRTAB:
            raise BadBinaryError(f"malformed: ELF section {index} is not a string table")
        return bytes(self.content(section))

    def _string(self, strings: bytes, offset: int) -> str:
        end = strings.find(b"\0", offset)
        if end < 0:
            raise BadBinaryError("malformed: a name lies outside its string table")
        self._spend(end - offset)
        return strings[offset:end].decode(errors="backslashreplace")

    def _spend(self, size: int) -> None:
        self._budget -= size
        if self._budget < 0:
            raise BadBinaryError("malformed: ELF sections or names overlap many times over")
