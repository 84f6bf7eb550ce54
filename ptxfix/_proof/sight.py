"""The cluster constructs that a kernel can see, whether or not it names them."""

import re
from collections.abc import Callable
from functools import cache, cached_property, partial
from itertools import tee

from ptxfix._cuda.asm import KEYWORDS
from ptxfix._cuda.definition import Definition
from ptxfix._cuda.heads import Kind
from ptxfix._cuda.lexer import starting_word, without_escapes, words_of
from ptxfix._cuda.preprocessor import PASTES
from ptxfix._library.names import Names
from ptxfix._model import Step
from ptxfix._proof import containment, fillers, switches
from ptxfix._proof.constructs import OPCODE, construct_in_text, may_hold_constructs
from ptxfix._proof.facts import TEMPLATE_LIBRARY, Facts
from ptxfix._proof.fragments import construct_in_a_fragment
from ptxfix._source import Source, readable
from ptxfix._workspace import FileKind

_MEETS_A_PEER = re.compile(rb"mapa\b|map_shared|barrier\.cluster")
_RETURNS_NOTHING = re.compile(rb"\bvoid\s+\w+\s*\(")
_JOINS_PIECES = KEYWORDS | {PASTES}


class Sight:
    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self._tree = facts.tree
        self.loose = cache(self._loose)
        self._in_fragments = cache(partial(construct_in_a_fragment, self._tree, facts.texts))
        self.forget()

    def forget(self) -> None:
        """All that refers to definitions."""
        self._in_file = cache(self._holders_in)

    @cached_property
    def has_constructs(self) -> bool:
        """Anywhere in the program. Without one, it does not matter what a pointer points to."""
        tree = self._tree
        sources = [each for each in tree.includes.sources if not tree.is_library(each)]
        names = self.facts.construct_names(frozenset(sources))
        sources = sorted({*sources, *self.facts.spare.anywhere}, key=lambda each: each.size)
        likely, again = tee(each for each in sources if may_hold_constructs(each.text, names))
        modules = (each for each in tree.includes.texts if tree.workspace.kind(each) is FileKind.PTX)
        is_linked_in = any(OPCODE.search(each.text) for each in modules)
        is_held = is_linked_in or any(self._in_file(each, names) for files in (likely, sources) for each in files)
        # A unit that is built for another chip can still be linked for this one.
        dead = (arm for source in again for arm in self.facts.dead_arms(source))
        return is_held or any(construct_in_text(arm.span, arm.span.text, names) for arm in dead)

    def in_a_filler(self, kernel_text: Source) -> Step | None:
        return self._in_scripts or next(fillers.mappings_in_named_headers(self.facts, kernel_text), None)

    @cached_property
    def _in_scripts(self) -> Step | None:
        return next(fillers.mappings_in_scripts(self.facts), None)

    def in_some_kernel(self, files: frozenset[Source]) -> Step | None:
        names = self.facts.construct_names(files)
        holders = self._holders(files, names).items()
        run = (step for each, step in holders if containment.callers(self.facts, each, files).has_kernel)
        return next(run, None) or self._switched_off(files, names)

    def anywhere_in(self, files: frozenset[Source]) -> Step | None:
        return next(iter(self._holders(files, self.facts.construct_names(files)).values()), None)

    def callable(self, files: frozenset[Source]) -> Step | None:
        """One that is in no kernel's own body."""
        holders = self._holders(files, self.facts.construct_names(files))
        return next((step for each, step in holders.items() if not each.is_only_a_kernel), None)

    def in_a_fragment(self, files: frozenset[Source]) -> Step | None:
        return self._in_fragments(self.facts.construct_names(files))

    def put_in(self, files: frozenset[Source]) -> Step | None:
        """One in a fragment, where a macro or a program gives that a way in."""
        facts, step = self.facts, self.in_a_fragment(files)
        is_a_tools = step and step.span.source not in self._texts  # a program in C++ may be given any file
        has_a_way_in = step and (is_a_tools or facts.open_name(files) or facts.writers.may_read_one_of(files))
        return step if has_a_way_in else self._called_by_a_script(files)

    def _called_by_a_script(self, files: frozenset[Source]) -> Step | None:
        """In a function of these files, by a statement that may end up in any of their kernels."""
        for holder, step in self._holders(files, self.facts.construct_names(files)).items():
            for name in sorted(holder.names) if holder.kind is Kind.FUNCTION and not holder.is_kernel else ():
                call = re.compile(starting_word(name) + rb"\([^\n]*\);")
                scripts = (each for each in self._tree.scripts.spelling(name) if not self._tree.includes.is_cpp(each))
                for script in (each for each in scripts if call.search(without_escapes(each.text))):
                    return step._replace(note=f"{step.note}, which {script.name} may call,")
        return None

    @cached_property
    def _texts(self) -> set[Source]:
        return {*self._tree.scripts.all, *self._tree.workspace.prose}

    def _loose(self, files: frozenset[Source]) -> Step | None:
        """One that counts for every kernel of these files, since names do not show all that can run it."""
        names = self.facts.construct_names(files)
        for holder, step in self._holders(files, names).items():
            if containment.callers(self.facts, holder, files).leak:
                return step._replace(note=f"{step.note}, which more than plain calls may lead to,")
        for use in switches.pasted_in_device_code(self._tree, files):
            return Step(use, "a name of which a build chooses a part")
        return self._switched_off(files, names) or self._added_to_a_library(files) or self.put_in(files)

    def mapping_in_a_fork(self, files: frozenset[Source]) -> Step | None:
        """A switch that none of our builds sets may turn it on."""
        library, names = self._tree.library, self.facts.construct_names(files)
        maps = re.compile(rb"mapa\b|%b" % library.mapping_functions)

        def is_unlisted(definition: Definition) -> bool:
            """A name that only a pattern lists does not tell that the function returns a peer's address."""
            returns_nothing = definition.kind is not Kind.FUNCTION or _RETURNS_NOTHING.search(definition.head)
            is_listed = any(readable(each) in library.mappings for each in definition.names) or (
                returns_nothing and any(names.among(definition.names))
            )
            return not is_listed and maps.search(definition.span.text) is not None

        return self._added_to_a_library(files, is_unlisted)

    def _added_to_a_library(self, files: frozenset[Source], counts: Callable[[Definition], bool] = bool) -> Step | None:
        """A fork or a later release of a library has names that `library.toml` lacks."""
        tree, names = self._tree, self._tree.library.constructs(())
        for header in sorted(filter(tree.is_library, files), key=lambda each: each.name):
            if TEMPLATE_LIBRARY.search(header.name):
                reached = list(self._in_file(header, names))
            else:  # libcu++ holds constructs in much that solo kernels use, but none of these
                holders = self._in_file(header, names) if _MEETS_A_PEER.search(header.text) else ()
                reached = [each for each in holders if _MEETS_A_PEER.search(each[0].span.text)]
            reached = [each for each in reached if counts(each[0])]
            for definition, step in reached:
                if any(not files.isdisjoint(tree.words.holding(name)) for name in definition.names):
                    return step
                users = (each for name in definition.names for each in tree.mentioning(name, files, is_a_librarys=True))
                known = dict(reached)
                reached += [(each, step) for each in users if each not in known]
        return None

    def _switched_off(self, files: frozenset[Source], names: Names) -> Step | None:
        arms = (arm for source in self._tree.own(files) for arm in self.facts.switched_off(source))
        return next(filter(None, (construct_in_text(arm, arm.text, names) for arm in arms)), None)

    def _holders(self, files: frozenset[Source], names: Names) -> dict[Definition, Step]:
        return {each: step for source in self._tree.own(files) for each, step in self._in_file(source, names)}

    def _holders_in(self, source: Source, names: Names) -> list[tuple[Definition, Step]]:
        tree = self._tree
        may_join = not tree.is_library(source) and (
            b"asm" in source.text
            or b"\\\n" in source.text
            or _JOINS_PIECES & tree.preprocessor.brought_by(words_of(source.text), source)
        )
        definitions = tree.definitions(source) if may_join or may_hold_constructs(source.text, names) else ()
        return [(each, steps[0]) for each in definitions if (steps := self.facts.constructs(each, names))]
