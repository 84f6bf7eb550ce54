"""A tree of C++ files, searched by name. A file is cut into definitions when a search first comes to it."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cache, cached_property, lru_cache
from itertools import filterfalse, islice

from ptxfix import _limits
from ptxfix._cuda.build_flags import BuildFlags, plain
from ptxfix._cuda.definition import Definition
from ptxfix._cuda.definitions import definitions_in, flag_macro, whole_file
from ptxfix._cuda.files import File
from ptxfix._cuda.includes import Include, Includes
from ptxfix._cuda.lexer import starting_word, words_of
from ptxfix._cuda.pastes import Pastes
from ptxfix._cuda.preprocessor import Preprocessor
from ptxfix._cuda.scripts import Scripts
from ptxfix._cuda.stand_ins import StandIns
from ptxfix._cuda.targets import BEFORE_SM_12X, FIXABLE_SM_12X, LATER, SM_12X
from ptxfix._cuda.word_index import WordIndex
from ptxfix._errors import LimitError
from ptxfix._library import library_of
from ptxfix._model import Guard, Options
from ptxfix._source import Source, Span, readable
from ptxfix._workspace import Workspace, has_a_fix

# Each library's folder, by a file that marks it.
_LIBRARY_MARKS = {
    "cutlass/cutlass.h": "cutlass/",
    "cute/config.hpp": "cute/",
    "cub/version.cuh": "cub/",
    "thrust/version.h": "thrust/",
    "cuda/std/version": "cuda/",
    "nv/target": "nv/",
}
_MAKERS = re.compile(rb"NVIDIA|LLVM|automatically generated")  # a file that a project added lacks the notice
_KEPT_SETS = 64


class Tree:
    def __init__(self, workspace: Workspace, options: Options) -> None:
        self.workspace = workspace
        self.library = library_of(options.library_files)
        self.options = options
        self._code: dict[Source, list[Definition]] = {}
        self._macros: dict[Source, list[Definition]] = {}
        self._named: dict[bytes, list[Definition]] = {}
        self._held = 0
        self.generation = 0  # counts the times that definitions were forgotten
        self.is_library = cache(self._is_library)
        self.matches = cache(lambda source, pattern: re.search(pattern, source.text) is not None)
        self.files_with = cache(self._files_with)
        self._holding_in = cache(self._holders)
        self.whole = cache(lambda source: whole_file(self.file(source), self.preprocessor))
        self._may_paste = lru_cache(_KEPT_SETS)(lambda name: self._pastes.may_make(name))
        self.own = lru_cache(_KEPT_SETS)(self._own)

    @cached_property
    def flags(self) -> BuildFlags:
        return BuildFlags(self.workspace, (each for each in self.workspace.sources if not self.is_library(each)))

    @cached_property
    def includes(self) -> Includes:
        return Includes(self.workspace, list(self.flags.forced))

    @cached_property
    def scripts(self) -> Scripts:
        return Scripts(self.includes, self.workspace.prose, self.is_library)

    @cached_property
    def preprocessor(self) -> Preprocessor:
        options = self.options
        targets = SM_12X + LATER + (() if options.guard is Guard.ARCH else BEFORE_SM_12X)
        return Preprocessor(self.includes, self.flags, self.scripts, targets, options.defines, self.library, self.words)

    def file(self, source: Source) -> File:
        return self.preprocessor.file(source)

    def is_live(self, span: Span) -> bool:
        """Whether a build for sm_12x, with a toolkit that has the cta form, may compile this."""
        return self.preprocessor.arms.is_live(self.file(span.source).arm_at(span.start), FIXABLE_SM_12X)

    def guards_cta_copies(self, source: Source) -> bool:
        """Whether a peer's address in a cta copy there would be reported."""
        return self.options.every_cta_copy or has_a_fix(source) or not self.workspace.exemption(source)

    def definitions(self, source: Source) -> list[Definition]:
        if source not in self._code:
            self._code[source], self._macros[source] = definitions_in(source, self.preprocessor)
            self._held += source.size
            for definition in () if self.is_library(source) else (*self._code[source], *self._macros[source]):
                for name in definition.names:
                    self._named.setdefault(name, []).append(definition)
        return [*self._code[source], *self._macros[source]]

    def definition_at(self, span: Span) -> Definition | None:
        if span.source not in self._code:
            self.definitions(span.source)
        for found in (self._macros[span.source], self._code[span.source]):
            index = bisect_right(found, span.start, key=lambda each: each.end)
            if index < len(found) and found[index].start <= span.start:
                return found[index]
        return None

    @cached_property
    def flag_macros(self) -> dict[bytes, list[Definition]]:
        """Each value that a build file gives a macro. One that the build works out may be any word of that file."""
        found: dict[bytes, list[Definition]] = {}
        words = cache(lambda value: words_of(value.text))
        for name, values in self.flags.values.items():
            spans = (each if plain(each) else Span(each.source, 0, each.source.size) for each in values if each.text)
            found[name.encode()] = [
                flag_macro(name.encode(), it, words(it), self.preprocessor) for it in dict.fromkeys(spans)
            ]
        return found

    def flag_macros_with(self, name: bytes) -> Iterator[Definition]:
        macros = (each for macros in self.flag_macros.values() for each in macros)
        return (
            each for each in macros if each.source.text.find(name, each.start, each.end) >= 0 and name in each.words
        )

    def index(self, files: frozenset[Source] = frozenset()) -> dict[bytes, list[Definition]]:
        """The definitions by name, of these files and of others."""
        for source in self._own(files.difference(self._code) - self._library_headers):
            self.definitions(source)
        return self._named

    def named(self, name: bytes, files: frozenset[Source]) -> list[Definition]:
        return [each for each in self.index(self._spelling(name, files)).get(name, ()) if each.source in files]

    def mentioning(self, name: bytes, files: frozenset[Source], *, is_a_librarys: bool = False) -> Iterator[Definition]:
        """A library's own name is sought in its headers too. Raises LimitError where macros cannot be expanded."""
        holders = (each for each in files if name in each.text) if is_a_librarys else self._spelling(name, files)
        for source in sorted(holders, key=lambda each: each.name):
            yield from self._holding_in(source, name, not is_a_librarys and source in self._may_paste(name))

    def _holders(self, source: Source, name: bytes, may_paste: bool) -> list[Definition]:
        text, found = source.text, self.definitions(source)
        return [
            each for each in found if (may_paste or text.find(name, each.start, each.end) >= 0) and each.holds(name)
        ]

    def includes_a_library(self, files: frozenset[Source]) -> bool:
        """A known one, which may give device code any name."""
        return any(self.library.has_device_code(each.name) for source in files for each in self.includes.of(source))

    def missing_includes(self, files: frozenset[Source]) -> Iterator[tuple[Source, Include]]:
        """Those of code that cannot be read, and that is neither the toolkit's nor a known library's."""
        for source in self.own(files):
            for include in self.includes.of(source):
                if not self.library.is_known(include.name) and self._stand_ins.are_all(source, include):
                    directive = self.file(source).directive_at(include.offset)
                    if include.offset < 0 or (
                        directive and self.preprocessor.arms.is_live(self.file(source).arm_at(include.offset))
                    ):
                        yield source, include

    def make_room(self, source: Source) -> None:
        """In a large tree, forget all definitions if they have grown many and this file's are not among them."""
        if self.workspace.is_large and self._held > _limits.HELD_BYTES and source not in self._code:
            self._code, self._macros, self._named, self._held = {}, {}, {}, 0
            self.preprocessor.forget()
            self.whole.cache_clear()
            self._holding_in.cache_clear()
            self.generation += 1

    def _own(self, files: Iterable[Source]) -> list[Source]:
        """Those that are no library's, in order."""
        return sorted((each for each in files if not self.is_library(each)), key=lambda each: each.name)

    def _is_library(self, source: Source) -> bool:
        """A header of CUTLASS or CCCL. These are known by the names in `library.toml`, whether they are here or not."""
        return source.path.as_posix().startswith(self._library_folders) and bool(_MAKERS.search(source.text, 0, 4096))

    @cached_property
    def _library_headers(self) -> set[Source]:
        return set(filter(self.is_library, self.includes.sources))

    @cached_property
    def _library_folders(self) -> tuple[str, ...]:
        paths = (each.path.as_posix() for each in self.workspace.sources if each.name.endswith(tuple(_LIBRARY_MARKS)))
        return tuple(
            path.removesuffix(mark) + folder
            for path in paths
            for mark, folder in _LIBRARY_MARKS.items()
            if path.endswith(f"/{mark}")
        )

    def spelling(self, name: bytes) -> frozenset[Source]:
        """The files that hold a name, or may paste it together."""
        return frozenset(self.words.holding(name)) | self._may_paste(name)

    def _spelling(self, name: bytes, files: frozenset[Source]) -> frozenset[Source]:
        return files.intersection(self.words.holding(name)) | (files & self._may_paste(name))

    def _files_with(self, name: bytes, following: bytes = b"") -> frozenset[Source]:
        """Raises LimitError."""
        return few(self.holding(name, following), name)

    def holding(self, name: bytes, following: bytes) -> Iterator[Source]:
        """Of all the program's C++ files, those in which this pattern follows the name."""
        pattern = re.compile(starting_word(name) + rb"\b" + following)
        return (each for each in self.words.holding(name) if pattern.search(each.text))

    @cached_property
    def words(self) -> WordIndex:
        return WordIndex(filterfalse(self.is_library, self.includes.sources))

    def code_and_scripts_with(self, words: Iterable[bytes]) -> list[Source]:
        indexes = (self.words, self.scripts.words)
        return list(dict.fromkeys(each for word in words for index in indexes for each in index.holding(word)))

    @cached_property
    def symbols(self) -> list[bytes]:
        """The words that may be mangled names."""
        return sorted(each for each in self.words if each.startswith(b"_Z"))

    @cached_property
    def _stand_ins(self) -> StandIns:
        return StandIns(self.workspace, self.includes, self.library)

    @cached_property
    def _pastes(self) -> Pastes:
        return Pastes(self._own(self.includes.sources), self.words, self.preprocessor)


def few(holders: Iterable[Source], name: bytes) -> frozenset[Source]:
    """The files of other units in which a name is sought. Raises LimitError."""
    found = frozenset(islice(holders, _limits.NAMESAKE_FILES + 1))
    if len(found) > _limits.NAMESAKE_FILES:
        raise LimitError(f"over {_limits.NAMESAKE_FILES} files hold the name `{readable(name)}`")
    return found
