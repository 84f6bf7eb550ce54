"""What the bytes and the braces of a tree say about a name, with nothing parsed."""

import re
from collections.abc import Callable, Iterable
from functools import cache, cached_property, lru_cache
from itertools import islice
from operator import attrgetter

from ptxfix import _ir as ir
from ptxfix import _limits
from ptxfix._frontends.cuda import byte_tests
from ptxfix._frontends.cuda.imports import Imports
from ptxfix._frontends.cuda.outline import Chunk
from ptxfix._frontends.cuda.preprocessor import Preprocessor
from ptxfix._frontends.cuda.scopes import Scopes
from ptxfix._frontends.cuda.search import Occurrence, Search
from ptxfix._source import Source
from ptxfix._workspace.words import WORD

_CROWD = 12
_TUPLE_SIZE = re.compile(rb"(?:struct|class)\s[\w\s:]*tuple_size\s*<([^;{]*)")
_HEAD = rb"(?:[^;{/]|//[^\n]*+|/\*.*?\*/|/){0,400}?"
_MEMBER_SPECIALISED = (
    rb"template\s*<\s*(?:>|[^;{]*?\b(?:struct|class)\s+(?=[\w:]+::))%b::\s*(?:template\s+)?%%b\b" % _HEAD
)
_SPECIALISING_MACRO = re.compile(rb"define\s+\w+\((?:[^\n]|\\\r?\n)*?template\s*<\s*>(?:[^\n;{]|\\\r?\n)*?::")
_MUTABLE_FIELD = re.compile(rb"mutable\b\s*+(?!noexcept|constexpr|\{|->)")

Places = dict[Chunk, Occurrence]


class Survey:
    def __init__(self, preprocessor: Preprocessor, search: Search, scopes: Scopes, *, reads_everything: bool) -> None:
        self._includes = preprocessor.includes
        self._preprocessor = preprocessor
        self._search = search
        self._scopes = scopes
        self._keep = None if reads_everything else byte_tests.may_declare
        self._places: dict[tuple[str, Source, bool], Places] = {}
        self.own_imports = cache(lambda source: Imports().read(source.text))
        self._imports: dict[Source, Imports] = {}
        self._specialised: dict[tuple[str, str], bool] = {}
        self.forwarding = cache(self._forwarding)
        self.too_many_members = cache(self._too_many_members)
        self._holder_sets = lru_cache(256)(lambda word: frozenset(search.files_with(word)))
        self._crowded: dict[str, bool] = {}
        self._declarers = cache(self._find_declarers)
        self._has_classes: dict[tuple[str, Source], bool] = {}

    def may_declare(self, name: str, source: Source, *, in_classes: bool) -> Places:
        """The declarations to parse, in order to know what one file declares under a name."""
        key = (name, source, in_classes)
        if key not in self._places:
            word = _word_of(name)
            keep = byte_tests.operator_test(name) if word == "operator" else self._keep
            self._places[key] = self.outside_bodies(self._search.in_code(word, source, keep), in_classes=in_classes)
        return self._places[key]

    def holders(self, name: str, viewpoint: Source | None) -> list[Source]:
        """The files that spell a name: near a viewpoint, or with none anywhere."""
        word = _word_of(name)
        if viewpoint is None:
            return self._search.files_with(word)
        return sorted(self._includes.near(viewpoint) & self._holder_sets(word), key=attrgetter("name"))

    def _too_many_members(self, name: str, viewpoint: Source) -> Occurrence | None:
        """One of the places, if the classes that may declare a name are more code than is searched."""
        size = 0
        for source in self.holders(name, viewpoint):
            for chunk, occurrence in self.may_declare(name, source, in_classes=True).items():
                size += chunk.end - chunk.start
                if size > _limits.NAMESAKE_BYTES:
                    return occurrence
        return None

    def outside_bodies(self, occurrences: Iterable[Occurrence], *, in_classes: bool) -> Places:
        places: Places = {}
        for occurrence in occurrences:
            chunk = self._scopes.outline(occurrence.file).chunk_at(occurrence.start)
            classes = chunk.classes_around(occurrence.start) if chunk and chunk not in places else None
            if chunk is None or classes is None:
                continue
            look_back = max(chunk.start, occurrence.start - byte_tests.LOOK_BACK)
            if in_classes or not classes or b"friend" in chunk.outline.code[look_back : occurrence.start]:
                places[chunk] = occurrence
        return places

    def near(self, source: Source) -> list[Source]:
        return sorted(self._includes.near(source), key=lambda each: each.name)

    def imports(self, source: Source) -> Imports:
        """Of all the files that can meet this one."""
        if source not in self._imports:
            imports = self._imports[source] = Imports()
            for each in self._includes.near(source):
                imports.add(self.own_imports(each))
            imports.resolve(self._macro_words)
        return self._imports[source]

    def _macro_words(self, name: str) -> set[str]:
        defines = self._preprocessor.defines
        directives = (each for source in defines.defined_in.get(name, ()) for each in defines.of(name, source))
        return {each.tokens[-1].text for each in directives}

    def _forwarding(self, name: str) -> list[Source]:
        """The files that call `X::name(pack...)`, smallest first."""
        call = re.compile(rb"::%b\([^;]*\.\.\.\)" % re.escape(name.encode("latin-1")))
        callers = (each for each in self._search.files_with(name) if call.search(each.text))
        return sorted(callers, key=attrgetter("size"))

    def is_crowded(self, name: str) -> bool:
        if name not in self._crowded:
            declarers = (
                source
                for source in self._search.files_with(name)
                if any(
                    byte_tests.is_after_type(source.text, start, start + len(name))
                    for start in self._search.offsets(name, source, as_declared=True)
                )
            )
            self._crowded[name] = next(islice(declarers, _CROWD, None), None) is not None
        return self._crowded[name]

    def names_a_type(self, word: str, viewpoint: Source) -> bool:
        return not self._includes.near(viewpoint).isdisjoint(self._declarers(word, byte_tests.declares_type))

    def names_a_template(self, word: str, viewpoint: Source) -> bool:
        return not self._includes.near(viewpoint).isdisjoint(self._declarers(word, byte_tests.declares_template))

    def _find_declarers(self, word: str, declares: Callable[[bytes, int], bool]) -> list[Source]:
        return [
            source
            for source in self._search.files_with(word)
            if any(declares(source.text, start) for start in self._search.offsets(word, source, as_declared=True))
        ]

    def has_classes(self, namespace: str, viewpoint: Source) -> bool:
        if (namespace, viewpoint) not in self._has_classes:
            holders = self.near(viewpoint)
            if namespace:
                holders = [each for each in holders if b"namespace" in each.text and namespace.encode() in each.text]
            outlines = (self._scopes.outline(self._preprocessor.file(each)) for each in holders)
            self._has_classes[namespace, viewpoint] = any(
                chunk.keyword and (chunk.scope or ("",))[-1] == namespace for each in outlines for chunk in each.chunks
            )
        return self._has_classes[namespace, viewpoint]

    def is_specialised(self, record: str, name: str) -> bool:
        if (record, name) not in self._specialised:
            pattern = re.compile(_MEMBER_SPECIALISED % re.escape(_word_of(name).encode("latin-1")), re.DOTALL)
            texts = (each.text for each in self._search.files_with(record))
            self._specialised[record, name] = any(
                pattern.search(text) or _SPECIALISING_MACRO.search(text) for text in texts
            )
        return self._specialised[record, name]

    @cached_property
    def address_operators(self) -> Places:
        holders, test = self._search.files_with("operator"), byte_tests.is_unary_and
        found = (each for source in holders for each in self._search.in_code("operator", source, test))
        return self.outside_bodies(found, in_classes=False)

    @cached_property
    def tuple_like(self) -> set[str]:
        """The words in each specialisation of `tuple_size`."""
        arguments = (
            found for each in self._search.files_with("tuple_size") for found in _TUPLE_SIZE.findall(each.text)
        )
        return {word.decode() for each in arguments for word in WORD.findall(each)}

    def has_mutable_fields(self, viewpoint: Source) -> bool:
        return not self._includes.near(viewpoint).isdisjoint(self._with_mutable_fields)

    @cached_property
    def _with_mutable_fields(self) -> list[Source]:
        return [
            each
            for each in self._search.files_with("mutable")
            if _MUTABLE_FIELD.search(self._preprocessor.file(each).masked)
        ]


def _word_of(name: str) -> str:
    return "operator" if ir.is_operator(name) else name
