"""All that a kernel can call, by names alone, and the cluster constructs in that.

The links may only err toward too many. A class is one definition, so to name it is to reach all its members.
"""

import os
import re
from collections import deque
from collections.abc import Iterable, Iterator

from ptxfix._cuda.build_flags import plain
from ptxfix._cuda.definition import Definition
from ptxfix._cuda.heads import UNSPELLED, Kind
from ptxfix._cuda.preprocessor import is_default
from ptxfix._errors import LimitError
from ptxfix._model import Step
from ptxfix._proof import links, pointers, prototypes
from ptxfix._proof.containment import may_be_a_hook
from ptxfix._proof.launchers import Launchers
from ptxfix._proof.sight import Sight
from ptxfix._proof.switches import joins_words
from ptxfix._scripts.loaders import READS, it_or_an_importer_does
from ptxfix._scripts.writers import Writer
from ptxfix._source import Source, Span, readable
from ptxfix._workspace import FileKind

_FIELD = re.compile(rb"\{\{[^{}\n]*\}|\{\s*[\w.]*\s*\}|%[sd(]|\$[{(\w]|@\w|[\"']\s*[+%]")


class Callees:
    """A walk from one kernel. To iterate gives its constructs, nearest first, and walks only as far as that takes."""

    def __init__(self, sight: Sight, files: frozenset[Source]) -> None:
        self._sight = sight
        self._facts = sight.facts
        self._tree = sight.facts.tree
        self.files = files
        self.spare = frozenset[Source]()
        self._widened: frozenset[Source] | None = None  # the files for which that and the scripts have been added
        self._linked: object = None  # what the words were linked under
        self._reached: dict[Definition, None] = {}
        self.words: set[bytes] = set()
        self._starts: tuple[bytes, ...] = ()  # of the names that are pasted together
        self._pending: deque[Definition] = deque()
        self._undefined: dict[Step, bool] = {}  # device code with no definition elsewhere, and whether it has a default
        self._enters_kernels = False
        self._parameter_words: set[bytes] = set()
        self._found: list[Step] = []
        self._rest: Iterator[Step] = iter(())
        self.cut_short: Step | None = None  # by a limit

    @classmethod
    def of_kernel(cls, sight: Sight, kernel: Definition, files: frozenset[Source]) -> "Callees":
        walk = cls(sight, files)
        walk._rest = walk._within_limits(walk._from_kernel(kernel), kernel.title)
        return walk

    @classmethod
    def of_text(cls, sight: Sight, writer: Writer, copy_file: Source) -> "Callees":
        """For a string or a template, whose words may all end up in a kernel."""
        source = writer.span.source
        includes = sight.facts.tree.includes
        # It ends up in a unit that it, or other text, writes; or in a file that it opens.
        above = includes.above(copy_file)
        joined = (each for each in above if not includes.is_cpp(each) or os.fsencode(each.path.name) in source.text)
        walk = cls(sight, includes.below(frozenset([source, copy_file, *joined])))
        walk._rest = walk._within_limits(walk._from_text(source, is_code=writer.is_code), Span(source, 0, 0))
        return walk

    @classmethod
    def of_unit(cls, sight: Sight, unit: Source) -> "Callees":
        tree = sight.facts.tree
        walk = cls(sight, tree.includes.below(frozenset([unit])))
        walk._add(each for source in tree.own(walk.files) for each in tree.definitions(source))
        walk._rest = walk._within_limits(walk._walk(), Span(unit, 0, 0))
        return walk

    def __iter__(self) -> Iterator[Step]:
        yield from tuple(self._found)
        for step in self._rest:
            self._found.append(step)
            yield step

    @property
    def first(self) -> Step | None:
        return next(iter(self), None)

    def everything(self) -> Iterator[Definition]:
        """Those that have been reached already come first."""
        known = tuple(self._reached)
        yield from known
        self._found += self._rest
        self._found += self._within_limits(self._from_hooks(), Span(known[0].source, 0, 0)) if known else ()
        yield from tuple(self._reached)[len(known) :]

    def foreign_code(self) -> Step | None:
        """Code that the kernel may call, and whose text is nowhere in the tree."""
        undefined = (step for step, has_a_default in self._undefined.items() if not has_a_default)
        return self._facts.missing_headers.foreign(self.files) or next(undefined, None)

    def open_text(self) -> Step | None:
        """Where a build or a macro puts code together, or a build may replace a weak function."""
        facts, files = self._facts, self.files
        step = facts.missing_headers.first(files) or next(iter(self._undefined), None) or facts.open_text(files)
        return step or (self._sight.callable(files) if any(map(joins_words, self._reached)) else None)

    def _within_limits(self, steps: Iterator[Step], place: Span) -> Iterator[Step]:
        try:
            yield from steps
        except LimitError as error:
            self.cut_short = Step(place, f"code that was not read, since {error},")
            yield self.cut_short

    def _from_kernel(self, kernel: Definition) -> Iterator[Step]:
        """What is no kernel itself runs the template kernels that it names. Its own constructs need no index."""
        self._enters_kernels, self._parameter_words = not kernel.is_only_a_kernel, kernel.head_words
        yield from self._facts.constructs(kernel, self._facts.construct_names(self.files))
        twins = (each for name in sorted(kernel.names) for each in self._tree.named(name, self.files))
        self._add([kernel, *(each for each in twins if _may_declare_size(each, kernel))])
        yield from self._walk()
        launchers, writers, _ = Launchers.of(self._facts, kernel, self.files)
        self._add(launchers)
        yield from self._walk()
        for writer in writers:
            yield from self._from_text(writer.span.source, is_code=writer.is_code)
        yield from filter(None, [self._sight.loose(self.files)])

    def _from_hooks(self) -> Iterator[Step]:
        """The functions that a library's templates may call. `Sight.loose` has counted their constructs."""
        tree, files = self._tree, self.files
        own = (each for source in tree.own(files) for each in tree.definitions(source))
        self._add(each for each in own if each.is_device_function and may_be_a_hook(self._facts, each, files))
        return self._walk()

    def _from_text(self, source: Source, *, is_code: bool) -> Iterator[Step]:
        """A program may put any name into code, by a field or by joining pieces."""
        self._enters_kernels = True
        self.files |= self._tree.includes.below(frozenset([source]))
        yield from self._reach_words(source, is_whole=False)
        yield from self._in_other_headers(source) if is_code else ()
        if it_or_an_importer_does(self._tree, source, READS):
            yield from filter(None, [self._sight.in_a_fragment(self.files) or self._sight.callable(self.files)])
        if is_code:
            yield from filter(None, [self._sight.callable(self.files)])
            if b"__global__" in source.text:
                yield from filter(None, [self._sight.in_a_filler(source)])
            for other in self._facts.writers.working_with(source):
                yield from self._from_text(other, is_code=False)
        yield from self._walk()
        yield from filter(None, [self._sight.loose(self.files)])

    def _in_other_headers(self, text: Source) -> Iterator[Step]:
        """Those that other text may put before it."""
        namesakes = self._facts.namesakes_with_constructs.outside(self._facts.texts.free_names(text), self.files)
        return (sign for header, sign in namesakes if self._facts.written_includes.names_a_way_to(header))

    def _reach_words(self, source: Source, *, is_whole: bool) -> Iterator[Step]:
        words, construct = self._facts.as_text(source, is_whole, self._facts.construct_names(self.files))
        yield from filter(None, [construct])
        self._tree.index(self.files)
        self._link(words)

    def _walk(self) -> Iterator[Step]:
        """What a build may add comes last, since it takes the most reading."""
        facts, tree = self._facts, self._tree
        while True:
            files = self.files  # they grow when a call leads into another unit
            if self._linked != (files, self.spare, self._enters_kernels):
                self._linked, self.words, known = (files, self.spare, self._enters_kernels), set(), self.words
                tree.index(files | self.spare)
                self._add(each for source in tree.own(files) for each in facts.unnamed(source))
                self._link(known | links.IMPLIED | self._starting(self._starts))
            elif self._pending:
                yield from self._visit(self._pending.popleft())
            elif self._widened is not files:
                self._widened, self.spare = files, facts.spare.of(files)
                for origin in facts.missing_headers.origins(files):
                    yield from self._reach_words(origin, is_whole=False)
                yield from self._from_editors()
            else:
                return

    def _from_editors(self) -> Iterator[Step]:
        """A script may put in its own words or a fragment, and make code of a comment or a dead arm."""
        facts, files = self._facts, self.files
        for script in facts.changes.rewriting(files):
            yield from self._reach_words(script, is_whole=False)
            yield from filter(None, [self._sight.in_a_fragment(files)])
            if script in facts.changes.generators.writing_headers:  # its settings may name any function
                yield from filter(None, [self._sight.callable(files)])
        for program in facts.changes.generators.naming_a_header(files, facts.texts):
            if b"__device__" in facts.texts.of(program) and self._tree.workspace.kind(program) is not FileKind.PYTHON:
                yield from filter(None, [self._sight.callable(files)])
        for source in filter(facts.is_edited, self._tree.own(files)):
            words, construct = facts.not_compiled(source, facts.construct_names(files))
            yield from filter(None, [construct])
            self._link(words)

    def _visit(self, definition: Definition) -> Iterator[Step]:
        facts, tree, files = self._facts, self._tree, self.files
        yield from facts.constructs(definition, facts.construct_names(files))
        self._link(definition.words)
        if starts := definition.open_starts:
            self._starts += starts
            self._link(self._starting(starts))
        if (place := facts.pointer_type(definition)) and self._may_point_to_a_construct(definition):
            yield Step(place, pointers.NOTE)
        if self._has_a_field(definition):
            yield from filter(None, [self._sight.callable(files)])
        if values := facts.given_values(definition):
            self._link(values)
            if facts.construct_names(files).search(b" ".join(sorted(values))):
                yield Step(definition.title, "a macro that a script defines")
        for script in self._setting(definition):
            yield from self._reach_words(script, is_whole=tree.includes.is_cpp(script))
        yield from self._included(definition)
        for name in facts.prototypes(definition):
            yield from self._link_across_units(name, definition)
            for module in (each for each in tree.scripts.spelling(name) if tree.workspace.kind(each) is FileKind.PTX):
                yield from self._reach_words(module, is_whole=True)

    def _may_point_to_a_construct(self, holder: Definition) -> bool:
        """A pointer that the kernel is given may also lead into a library that is linked to it."""
        is_given = holder.is_kernel or holder.says("virtual") or not holder.names.isdisjoint(self._parameter_words)
        return self._sight.has_constructs or (is_given and self._tree.scripts.link_device_code)

    def _starting(self, starts: tuple[bytes, ...]) -> set[bytes]:
        return {name for name in self._tree.index() if name.startswith(starts)} if starts else set()

    def _link(self, words: set[bytes] | frozenset[bytes]) -> None:
        if not (new := words - self.words):
            return
        self.words |= new
        index, flags = self._tree.index(), self._tree.flag_macros
        files, spare = self.files, self.spare
        named = (each for word in sorted(index.keys() & new) for each in index[word])
        found = (each for each in named if each.source in files or (each.source in spare and self._may_step_in(each)))
        self._add(each for each in found if not each.is_only_a_kernel or (self._enters_kernels and each.is_template))
        self._add(each for word in sorted(flags.keys() & new) for each in flags[word])

    def _may_step_in(self, spare: Definition) -> bool:
        """A macro applies only where its header is included, as it may be in the place of one that has it too."""
        if spare.kind is not Kind.MACRO:
            return (
                spare.kind is Kind.OBJECT
                or spare.says("__device__")
                or (spare.is_template and not spare.is_host_function)
            )
        rivals = (each for name in spare.names for each in self._tree.index()[name] if each.source in self.files)
        return self._facts.spare.may_replace_any or self._tree.library.is_toolkit(spare.source.path.name) or any(rivals)

    def _setting(self, definition: Definition) -> list[Source]:
        """The scripts that spell a macro whose value a build may choose. That may be any of their words."""
        if definition.kind is not Kind.MACRO or not definition.names:
            return []
        (name,), tree = definition.names, self._tree
        if definition.directive:
            return tree.scripts.spelling(name) if is_default(readable(name), definition.directive) else []
        scripts = [] if plain(definition.span) else tree.scripts.spelling(name)  # a flag that the build works out
        return [each for each in scripts if tree.workspace.kind(each) is FileKind.BUILD]

    def _has_a_field(self, definition: Definition) -> bool:
        """Whether the build may put any name into a template's field."""
        is_a_template = self._tree.workspace.kind(definition.source) is not FileKind.CUDA
        return is_a_template and _FIELD.search(definition.source.text, definition.start, definition.end) is not None

    def _included(self, definition: Definition) -> Iterator[Step]:
        tree = self._tree
        for include in links.includes_within(tree, definition):
            if not include.targets and not tree.library.is_known(include.name):
                place = Span(definition.source, include.offset, include.offset + len("#include"))
                yield Step(place, "code that cannot be read")
            self._add(
                tree.whole(each)
                for each in tree.includes.below(frozenset(include.targets))
                if not tree.is_library(each)
            )

    def _link_across_units(self, name: bytes, prototype: Definition) -> Iterator[Step]:
        """The other unit may be built for another chip, so its dead arms count."""
        tree, facts = self._tree, self._facts
        is_a_class = prototype.kind is Kind.CLASS and name in prototype.names
        holders = tree.files_with(name, rb"\s*+(?:<[^;{}]*>\s*+)?::" if is_a_class else b"")
        named = (*tree.named(name, holders), *tree.named(UNSPELLED, holders))
        found = [each for each in named if (each.body or each.kind is not Kind.FUNCTION) and each.holds(name)]
        found = [each for each in found if not each.is_only_a_kernel]
        if not prototypes.is_defined(tree, name, prototype, found):
            place = prototype.mention(name) or prototype.title
            step = Step(place, "device code that no file defines")
            self._undefined[step] = prototypes.has_a_default(tree, name, prototype)
        if elsewhere := [each for each in found if each.source not in self.files and links.is_defined_for_others(each)]:
            self.files = self.files.union(*(tree.includes.near(each.source) for each in elsewhere))
            left_out = (facts.not_compiled(each.source, facts.construct_names(self.files))[1] for each in elsewhere)
            yield from filter(None, left_out)

    def _add(self, definitions: Iterable[Definition]) -> None:
        for definition in definitions:
            if definition not in self._reached:
                self._reached[definition] = None
                self._pending.append(definition)


def _may_declare_size(twin: Definition, kernel: Definition) -> bool:
    """A prototype may, and so may the template that the kernel specialises."""
    return None in (twin.body, kernel.body) or (twin.is_template and kernel.is_template)
