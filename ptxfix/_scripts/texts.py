"""The text that each file may turn into CUDA: a program's strings, or all of a template."""

import re
from collections.abc import Iterator
from functools import cache, cached_property, lru_cache

from ptxfix._cuda.lexer import RAW_STRING, without_escapes
from ptxfix._cuda.tree import Tree
from ptxfix._cuda.word_index import WordIndex
from ptxfix._source import Source
from ptxfix._workspace import FileKind

_PYTHON_STRING = re.compile(
    rb"""#[^\n]*|'''(?:[^'\\]++|\\.|'(?!''))*+'''|\"\"\"(?:[^"\\]++|\\.|"(?!""))*+\"\"\"|'(?:[^'\\\n]++|\\.)*+'|"(?:[^"\\\n]++|\\.)*+\"""",
    re.DOTALL,
)
_CPP_STRING = re.compile(rb'"\x01*+"')
_ASM_OR_INCLUDE = re.compile(rb"\b(?:asm|__asm__|__asm)\b[^;]*;|#[ \t]*(?:include|error|warning|pragma)[^\n]*")
_QUOTED = re.compile(rb'''"(?<!'")(?<!'\\")(?<!#include ")(?:[^"\\\n]++|\\\r?\n|\\.)*+"''')  # quicker than the lexer
_PLAIN_ASM = re.compile(rb'\n[ \t]*+asm(?: volatile)? ?\((?:\s*+"(?:[^"\\\n]++|\\.)*+")++')
_SIGNS_OF_A_GENERATOR = rb"""R"|nvrtc|"#include|"__global__|__global__ void "|);"|); "|);\n|}"|" <<""".split(b"|")
_FILE_OR_INSTANCE = re.compile(rb'\.cuh?"|\w<[\w ,:<>]*"')  # in a string that is handed to a JIT
_KEPT_TEXTS = 64
# What follows a class's name, or that of a function which is not called.
AS_A_VALUE = rb"(\s*(?:::|[;,)>{.*&])|\s+\w+\s*[;,({=\[])"
# Its group is the start of the file's name, which a field or the end of the string cuts off.
COMPUTED_INCLUDE = re.compile(
    rb"""#[ \t]*include[ \t]*(?:\\?["<](?:[\w.+-]*/)*([\w+-]*)[{@%$'"]|["'](?![\w.])|[{%$@])"""
)
_SHOWS_CPP = re.compile(rb"""__(?:global|device)__|#include|\w<[\w{%$"']|\w\([^()\n]*\);""")
_FREE_NAME = re.compile(rb"""(?<![\w.])(?<!->)(\w++)(?=\s*[(<"']|%b)""" % AS_A_VALUE)


class Texts:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self.of = lru_cache(_KEPT_TEXTS)(self._of)
        self.free_names = lru_cache(_KEPT_TEXTS)(self._free_names)
        self.may_write = cache(self._is_a_writer)

    def _free_names(self, source: Source) -> set[bytes]:
        """Those that its strings use as code would, other than as members. Most strings are no C++."""
        text = without_escapes(self.of(source))
        return {each[1] for each in _FREE_NAME.finditer(text)} if _SHOWS_CPP.search(text) else set()

    def strings(self, source: Source) -> Iterator[tuple[int, int]]:
        """Where a program's strings start and end. A template is one."""
        kind, text = self.kind(source), source.text
        if kind is FileKind.PYTHON:
            return (each.span() for each in _PYTHON_STRING.finditer(text) if text[each.start()] != ord("#"))
        if kind is FileKind.CUDA:
            masked = _ASM_OR_INCLUDE.sub(lambda found: b" " * len(found[0]), self._tree.file(source).masked)
            return (each.span() for each in _CPP_STRING.finditer(masked))
        return iter([(0, len(text))])

    def _of(self, source: Source) -> bytes:
        """Its strings, at the same offsets."""
        text, kept = source.text, bytearray(b" " * len(source.text))
        for start, end in self.strings(source):
            kept[start:end] = text[start:end]
        return bytes(kept)

    def kind(self, source: Source) -> FileKind:
        """A file that C++ includes as it stands is C++, whatever its name."""
        includes = self._tree.includes
        is_cpp = includes.is_cpp(source) and not includes.is_configured(source)
        return FileKind.CUDA if is_cpp else self._tree.workspace.kind(source)

    def is_a_program(self, source: Source) -> bool:
        """And no file of settings."""
        return self.kind(source) is not FileKind.BUILD or source.name.endswith(".js")

    def _is_a_writer(self, source: Source) -> bool:
        """C++ counts only where a string may become CUDA."""
        if self.kind(source) is FileKind.CUDA:
            has_a_sign = any(each in source.text for each in _SIGNS_OF_A_GENERATOR)
            return has_a_sign or _FILE_OR_INSTANCE.search(_strings_in(source)) is not None
        return self.kind(source) is not FileKind.BUILD

    def holding(self, name: bytes) -> list[Source]:
        """The texts that may spell a word, or a file's name."""
        holders = (each for index in (self._tree.scripts.words, self.in_strings) for each in index.holding_phrase(name))
        return list(filter(self.may_write, dict.fromkeys(holders)))

    @cached_property
    def in_strings(self) -> WordIndex:
        """The C++ files, by the words of their strings."""
        return WordIndex((each for each in self.sources if self.kind(each) is FileKind.CUDA), _strings_in)

    @cached_property
    def sources(self) -> list[Source]:
        tree = self._tree
        return [each for each in tree.workspace.sources if not tree.is_library(each)]


def _strings_in(source: Source) -> bytes:
    """At least those of `Texts.strings`, at less cost."""
    text = source.text
    return text if RAW_STRING.search(text) else b" ".join(set(_QUOTED.findall(_PLAIN_ASM.sub(b"\n", text))))
