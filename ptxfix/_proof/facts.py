"""What each definition and each file holds by itself, worked out once for all kernels."""

import os
import re
from collections.abc import Iterator
from functools import cache, cached_property, lru_cache
from itertools import chain

from ptxfix._cuda.definition import Definition
from ptxfix._cuda.files import Arm
from ptxfix._cuda.heads import Kind
from ptxfix._cuda.lexer import words_in_text, words_of
from ptxfix._cuda.tree import Tree
from ptxfix._library.names import Names
from ptxfix._model import Step
from ptxfix._proof import links, pointers, strays, switches
from ptxfix._proof.constructs import construct_in_text, constructs_in
from ptxfix._proof.fragments import construct_in_a_kernels_text
from ptxfix._proof.listings import Listings
from ptxfix._proof.mappings import Mappings
from ptxfix._proof.namesakes import Namesakes
from ptxfix._scripts.file_changes import FileChanges
from ptxfix._scripts.hidden_text import encoded_kernels, kernels_that_load_cpp
from ptxfix._scripts.jits import Jits
from ptxfix._scripts.missing_headers import MissingHeaders
from ptxfix._scripts.spare_files import SpareFiles
from ptxfix._scripts.texts import Texts
from ptxfix._scripts.writers import Writers
from ptxfix._scripts.written_includes import WrittenIncludes
from ptxfix._source import Source, Span, readable

TEMPLATE_LIBRARY = re.compile(r"(?:^|/)(?:cute|cutlass|cub|thrust)/")
_KEPT_TEXTS = 64
_PIECE = re.compile(rb"""cluster(?<=["']cluster)["']|this_[{%$@]""")
_COMMENTED_INCLUDE = re.compile(rb'//\s*#\s*include\s*["<].*')
_STATEMENT = re.compile(rb"\) *;|#define \S.*|__cluster\w*\(")


class Facts:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.texts = Texts(tree)
        self.writers = Writers(tree, self.texts)
        self.written_includes = WrittenIncludes(tree, self.texts, self.writers)
        self.jits = Jits(tree, self.texts)
        self.listings = Listings(tree)
        self.changes = FileChanges(tree)
        self.spare = SpareFiles(tree, self.changes)
        self.missing_headers = MissingHeaders(tree, self.changes)
        self.mappings = Mappings(tree, self.texts, self.writers, self.written_includes)
        self.namesakes_with_constructs = Namesakes(tree, self.mappings, self.first_construct)
        self.namesakes_with_mappings = Namesakes(tree, self.mappings, self.mappings.in_definition)
        self.may_gain_code = cache(self._may_gain_code)
        self.construct_names = lru_cache(_KEPT_TEXTS)(self._construct_names)
        self.open_text = cache(self._open_text)
        self.stray_use = cache(lambda name, is_called: next(strays.uses(tree, name, is_called=is_called), None))
        self.included_by_libraries = cache(lambda source: list(strays.included_by_libraries(tree, source)))
        self.open_name = lru_cache(_KEPT_TEXTS)(lambda files: next(switches.open_names(tree, files), None))
        self.joined_name = lru_cache(_KEPT_TEXTS)(self._joined_name)
        self.as_text = lru_cache(_KEPT_TEXTS)(self._as_text)
        self.is_edited = cache(self._is_edited)
        self.switched_off = cache(self._switched_off)
        self.sees_templates = lru_cache(_KEPT_TEXTS)(self._sees_templates)
        self._values_of = cache(self._values_in_scripts)
        self.forget()

    def forget(self) -> None:
        """All that refers to definitions, or grows with them."""
        tree = self.tree
        self.constructs = cache(lambda definition, names: list(constructs_in(tree, definition, names)))
        self.pointer_type = cache(pointers.pointer_type)
        self.address_taken = cache(pointers.address_taken)
        self.prototypes = cache(links.prototypes)
        self.unnamed = cache(
            lambda source: [each for each in tree.definitions(source) if links.needs_no_name(tree, each)]
        )
        self.given_values = cache(self._given_values)
        self.holders = cache(self._holders)
        self.not_compiled = cache(self._not_compiled)

    @cached_property
    def construct_in_generated_code(self) -> Step | None:
        """In a kernel's text, or in a header that a program may bring in."""
        own = construct_in_a_kernels_text(self.texts, self.tree.library.constructs(()))
        headers = () if own else self.namesakes_with_constructs.headers()
        return own or next((sign for header, sign in headers if self.written_includes.may_bring_in(header)), None)

    @cached_property
    def hidden_text(self) -> list[Step]:
        return [*encoded_kernels(self.tree), *kernels_that_load_cpp(self.tree)]

    def first_construct(self, definition: Definition) -> Step | None:
        return next(iter(self.constructs(definition, self.tree.library.constructs(()))), None)

    def _may_gain_code(self, source: Source) -> bool:
        """Whether a build may put files into its units that no `#include` shows."""
        includes, may_add_to = self.tree.includes, self.spare.may_add_to
        if may_add_to(frozenset([source])):  # this spares a large tree the walk of each unit
            return True
        is_joined = any(each.path.name in self.writers.joined_files for each in includes.above(source))
        return is_joined or may_add_to(includes.near(source))

    def _given_values(self, definition: Definition) -> set[bytes]:
        """The words that a script may give as the value of a word that no header defines as a macro."""
        words = definition.written_words - definition.macro_names if definition.holds_device_code else set()
        tested = {each.text.encode("latin-1") for arm in definition.arms for each in arm.directive.tokens}
        macros = {word for word in words if word in tested or (len(word) > 2 and word.isupper())}
        renamed = words & self.tree.scripts.assignments.keys()
        return set().union(*map(self._values_of, macros), *map(self.tree.scripts.assignments.__getitem__, renamed))

    def _values_in_scripts(self, name: bytes) -> set[bytes]:
        setting = rb"""%b(?:=|["'][,:]\s*["'])(.*)""" % re.escape(name)
        values = (value for each in self.tree.scripts.spelling(name) for value in re.findall(setting, each.text))
        return words_of(b" ".join(values))

    def _sees_templates(self, files: frozenset[Source]) -> bool:
        names = (each.name for source in self.tree.own(files) for each in self.tree.includes.of(source))
        return any(map(TEMPLATE_LIBRARY.search, names))

    def _open_text(self, files: frozenset[Source]) -> Step | None:
        """Where a build may put in code, whose words it may join from any pieces."""
        for use in switches.set_to_any_code(self.tree, files):
            return Step(use, f"`{readable(use.text)}`, which a build may set to any code,")
        scripts = chain(
            (each for each in self.changes.naming(files) if each in self.changes.commands.build_files),
            self.writers.splicing(files),
        )
        return next((Step(Span(each, 0, 0), "a script that may change its text") for each in scripts), None)

    def _joined_name(self, files: frozenset[Source]) -> Span | None:
        users = (each for source in self.tree.own(files) for each in self.tree.definitions(source))
        return next((each.title for each in users if switches.joins_words(each)), None)

    def _as_text(self, source: Source, is_whole: bool, names: Names) -> tuple[set[bytes], Step | None]:
        """The words of a file, or of its strings, and the first construct among them."""
        is_a_patch = not self.tree.workspace.holds(source)
        text = source.text if is_whole or is_a_patch else self.texts.of(source)
        pieces = (Step(Span(source, *each.span()), "a piece of a construct's name") for each in _PIECE.finditer(text))
        return words_in_text(text), construct_in_text(Span(source, 0, len(text)), text, names) or next(pieces, None)

    def dead_arms(self, source: Source) -> Iterator[Arm]:
        is_live = self.tree.preprocessor.arms.is_live
        return (arm for group in self.tree.file(source).groups for arm in group if not is_live(arm))

    def _is_edited(self, source: Source) -> bool:
        alone = frozenset([source])
        return bool(self.changes.rewriting(alone)) or any(self.writers.splicing(alone)) or self.writers.may_splice_any

    def uncommenting(self, header: Source) -> Iterator[Source]:
        """The files in which a script may switch on an `#include` that leads to the header."""
        for name in sorted({os.fsencode(each.path.name) for each in self.tree.includes.above(header)}):
            for source in self.tree.words.holding_phrase(name):
                if any(name in each for each in _COMMENTED_INCLUDE.findall(source.text)) and self.is_edited(source):
                    yield source

    def _not_compiled(self, source: Source, names: Names) -> tuple[set[bytes], Step | None]:
        """As `as_text`, for its dead arms and the statements in its comments."""
        if include := _COMMENTED_INCLUDE.search(source.text):
            return set(), Step(Span(source, *include.span()), "an `#include` that a script may switch on")
        text, masked = source.text, self.tree.file(source).masked
        found = (each for each in _STATEMENT.finditer(text) if masked[each.start()] == ord(" "))
        lines = (Span(source, text.rfind(b"\n", 0, each.start()) + 1, each.end()) for each in found)
        pieces = [*lines, *(arm.span for arm in self.dead_arms(source))]
        constructs = (construct_in_text(each, each.text, names) for each in pieces)
        return words_of(b" ".join(each.text for each in pieces)), next(filter(None, constructs), None)

    def _switched_off(self, source: Source) -> list[Span]:
        return [arm.span for arm in self.dead_arms(source) if self.tree.preprocessor.arms.is_switched_off(arm)]

    def _holders(self, source: Source) -> list[Definition]:
        """The functions and classes that a file is a part of, since they include it in their bodies."""
        tree, found = self.tree, []
        above = tree.includes.above(source)
        for includer in sorted(above, key=lambda each: each.name):
            is_cpp = tree.includes.is_cpp(includer) and not tree.is_library(includer)
            for include in tree.includes.of(includer) if is_cpp else ():
                if not above.isdisjoint(include.targets) and includer.text.find(b"{", 0, max(include.offset, 0)) >= 0:
                    holder = tree.definition_at(Span(includer, include.offset, include.offset))
                    found += [holder] if holder and (holder.kind is not Kind.LOOSE or holder.body) else []
        return found

    def _construct_names(self, files: frozenset[Source]) -> Names:
        tree = self.tree
        includes = (each for source in tree.own(files) for each in tree.includes.of(source))
        headers = {
            each.name
            for each in includes
            if tree.library.has_device_code(each.name) or all(map(tree.is_library, each.targets))
        }
        return tree.library.constructs(headers)
