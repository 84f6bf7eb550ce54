"""What a build may do out of the include graph's sight, going by the words of its scripts and build files."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from functools import cached_property

from ptxfix._cuda.includes import Includes, is_header
from ptxfix._cuda.word_index import WordIndex
from ptxfix._source import Source
from ptxfix._workspace import FileKind, Workspace

_TEMPLATE_OF_CPP = re.compile(r"\.(?:cuh?|h|hh|hpp|inl|inc)\.\w+$")
_WRITES = re.compile(
    rb"\b(?:sed|cp|mv|ln|rsync|perl|patch|awk|tee|configure_file|WRITE|APPEND|OUTPUT|(?i:copy)\w*)\b|\s>"
)
_STATEMENT = re.compile(rb".+(?:\n[ \t].*)*")  # a line with those indented under it, as a rule or a CMake command is
_PYTHON_WRITES = re.compile(rb"""["'][wa][bt+]*["']\s*[,)]|\.write_(?:text|bytes)\(|\bshutil\.(?:copy|move)""")
_EDITORS = (b"sed", b"perl", b"awk")
_COPIERS = (b"cp", b"mv", b"ln", b"rsync", b"-E copy", b"-E copy_if_different", b"COPY_FILE")
_MOVERS = (*_COPIERS, b"cat", b"-include", b"--pre-include", b"configure_file")
_VARIABLE = re.compile(rb"\$[({][^)}]*[)}]|\$[\w@<^*]+|\{\w*\}|%")
_WILDCARD = re.compile(rb"[\w.*-]*\*[\w.*-]*")
_FILE_NAME = re.compile(rb"[\w-]+\.\w+")
_LINKS_DEVICE_CODE = re.compile(rb"rdc|dlink|dc|declare_device|\w*(?:[rR]elocatable|SEPARABLE_COMPILATION)\w*")
_JOINS_UNITS = re.compile(rb"UNITY_BUILD[ =:]|unity[= ]on")
_CHANGES_THE_LANGUAGE = re.compile(rb"""-Xcicc[ ="',]+--|-f(?:un)?signed-char""")


class Scripts:
    def __init__(self, workspace: Workspace, includes: Includes, is_library: Callable[[Source], bool]) -> None:
        self._workspace = workspace
        self._includes = includes
        self.is_library = is_library

    @cached_property
    def spare_files(self) -> frozenset[Source]:
        """Those that a build may force into any unit, copy over another, or join to another."""
        includes = self._includes
        names = Counter(each.path.name for each in includes.sources)
        is_one_written = any(re.search(rb"\.(?:cuh|h|hpp)\b", line) for _, line in self._commands(_COPIERS))
        named = (
            each
            for each in self._unused_headers
            if is_one_written
            or names[each.path.name] != 1
            or includes.is_named_by_a_macro(each)
            or any(self._naming(each))
        )
        is_joined = any(self._matching(_JOINS_UNITS, b"UNITY_BUILD", b"CMAKE_UNITY_BUILD", b"unity"))
        loose = (each for each in includes.sources if not self.is_library(each) and not includes.is_included(each))
        moved = (each for each in loose if (is_joined and not is_header(each)) or self._is_moved(each))
        return frozenset([*named, *moved])

    @cached_property
    def _unused_headers(self) -> frozenset[Source]:
        """Those with no kernel that no C++ includes."""
        includes = self._includes
        headers = (each for each in includes.sources if is_header(each))
        templates = (each for each in includes.texts if _TEMPLATE_OF_CPP.search(each.name))
        unused = (each for each in (*headers, *templates) if not includes.is_included(each))
        return frozenset(each for each in unused if not self.is_library(each) and b"__global__" not in each.text)

    @cached_property
    def link_device_code(self) -> bool:
        """Whether a kernel may call into another unit."""
        return any(map(_LINKS_DEVICE_CODE.fullmatch, self.words)) or bool(self.words.holding_phrase(b"-device-c"))

    @cached_property
    def changing_the_language(self) -> list[Source]:
        return list(self._matching(_CHANGES_THE_LANGUAGE, b"Xcicc", b"funsigned", b"fsigned"))

    def spelling(self, word: bytes) -> list[Source]:
        """The scripts, templates and unused headers that hold a word."""
        return self.words.holding(word)

    def may_change(self, name: bytes, source: Source) -> bool:
        """What a macro means in this file. A library's own configuration is taken as it stands."""
        return not self.is_library(source) and any(each is not source for each in self.spelling(name))

    def may_set(self, name: bytes, source: Source) -> bool:
        """With a flag, which no header gives."""
        return not self.is_library(source) and not all(map(self._includes.is_cpp, self.spelling(name)))

    def rewriting(self, source: Source) -> Iterator[Source]:
        """The scripts and patches that may change a file, and the programs that they run to do so."""
        name = os.fsencode(source.path.name)
        for script in self._naming(source):
            lines = [line for line in script.text.splitlines() if name in line]
            if self._workspace.kind(script) is FileKind.PYTHON:
                yield from [script] * any(map(_PYTHON_WRITES.search, [script.text] if is_header(source) else lines))
                continue
            statements = [each for each in _STATEMENT.findall(script.text) if name in each]
            for writing in filter(_WRITES.search, statements if is_header(source) else lines):
                yield script
                yield from (each for file in _FILE_NAME.findall(writing) for each in self._programs.get(file, ()))
        yield from (script for script, wildcard in self._edited if fnmatchcase(name, wildcard))
        yield from (each for each in self.applied_patches if re.search(rb"\+\+\+ .*%b" % re.escape(name), each.text))

    @cached_property
    def words(self) -> WordIndex:
        includes = self._includes
        cpp = (each for each in includes.sources if includes.is_configured(each) or each in self._unused_headers)
        sources = (each for each in (*includes.texts, *cpp) if not self.is_library(each))
        return WordIndex(sources, lambda each: each.text.replace(b"\\n", b" ").replace(b"-D", b" "))

    def _matching(self, pattern: re.Pattern[bytes], *words: bytes) -> Iterator[Source]:
        return (each for word in words for each in self.spelling(word) if pattern.search(each.text))

    def _naming(self, source: Source) -> Iterator[Source]:
        scripts = self.words.holding_phrase(os.fsencode(source.path.name))
        return (each for each in scripts if not self._includes.is_cpp(each))

    def _is_moved(self, source: Source) -> bool:
        name = os.fsencode(source.path.name)
        return name in self._moved or any(fnmatchcase(name, each) for each in self._moved_by_wildcard)

    @cached_property
    def _moved(self) -> set[bytes]:
        return {name for _, line in self._commands(_MOVERS) for name in _FILE_NAME.findall(line)}

    @cached_property
    def _moved_by_wildcard(self) -> set[bytes]:
        """A bare variable, or `*.h`, is how files are installed; a choice among some has a part of their name."""
        lines = [line for _, line in self._commands(_MOVERS)]
        found = ((each, line) for line in lines for each in _WILDCARD.findall(line) if b"." in each)
        return {each for each, line in found if each.partition(b".")[0].strip(b"*") or b"cat " in line}

    @cached_property
    def _edited(self) -> set[tuple[Source, bytes]]:
        """The wildcards on the lines that run an editor."""
        found = ((script, each) for script, line in self._commands(_EDITORS) for each in _WILDCARD.findall(line))
        return {(script, each) for script, each in found if re.search(rb"\.[ch]", each)}

    def _commands(self, commands: tuple[bytes, ...]) -> Iterator[tuple[Source, bytes]]:
        """The lines that run one of these, with `*` for each variable."""
        for command in commands:
            pattern = re.compile(rb"%b(?<![\w#.]%b)[ (=]" % (command, command))
            scripts = (each for each in self.words.holding_phrase(command) if not self._includes.is_cpp(each))
            for script in (each for each in scripts if self._workspace.kind(each) is not FileKind.PYTHON):
                lines = (line for line in script.text.replace(b"\\\n", b" ").splitlines() if pattern.search(line))
                yield from ((script, _VARIABLE.sub(b"*", line)) for line in lines)

    @cached_property
    def _programs(self) -> dict[bytes, list[Source]]:
        found: dict[bytes, list[Source]] = {}
        for each in self._includes.texts:
            found.setdefault(os.fsencode(each.path.name), []).append(each)
        return found

    @cached_property
    def applied_patches(self) -> list[Source]:
        """A script spells the name, the folder or a wildcard of each. Others are diffs that someone saved."""

        def spellings(patch: Source) -> tuple[str, ...]:
            return patch.path.name, f"*{patch.path.suffix}", *patch.name.split("/")[-2:-1]

        scripts = [each.text for word in (b"patch", b"apply", b"am") for each in self.spelling(word)]
        return [
            patch
            for patch in self._workspace.patches
            if any(os.fsencode(each) in text for each in spellings(patch) for text in scripts)
        ]
