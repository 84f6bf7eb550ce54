"""From one copy to its `Reading`: find the kernels that reach it, tell which are solo, and collect the objections."""

from collections.abc import Iterator
from functools import cache, lru_cache, partial
from itertools import islice

from ptxfix._cuda.copies import Copy
from ptxfix._cuda.definition import Definition
from ptxfix._cuda.includes import is_header
from ptxfix._cuda.tree import Tree
from ptxfix._errors import LimitError
from ptxfix._finding import Objection, Reading, Weight
from ptxfix._model import Kernel, Step
from ptxfix._proof import containment, objections, other_builds, unseen_units
from ptxfix._proof.exports import Exports
from ptxfix._proof.facts import Facts
from ptxfix._proof.launchers import unseen_instances
from ptxfix._proof.reach import Reach, Roots
from ptxfix._proof.sight import Sight
from ptxfix._proof.solo import Callees
from ptxfix._proof.trace import operands
from ptxfix._proof.trace.expressions import Trace
from ptxfix._proof.trace.functions import Functions
from ptxfix._proof.trace.operands import Traced
from ptxfix._proof.trace.outside import OutsideCode
from ptxfix._proof.trace.values import Mark
from ptxfix._source import Source, Span
from ptxfix._workspace import has_a_fix

_NOT_ALL_SEEN = frozenset({Mark.GAVE_UP, Mark.RUN_TIME, Mark.UNREADABLE, Mark.FLAG, Mark.BY_NAME})
_LOST = frozenset({Mark.GAVE_UP, Mark.UNREADABLE, Mark.BY_NAME, Mark.INDIRECT})


class Study:
    """It keeps what it learns of some definitions for the next copy."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._facts = Facts(tree)
        self._sight = Sight(self._facts)
        self._exports = Exports(self._sight)
        self.forget()

    def forget(self) -> None:
        """All that refers to definitions."""
        tree, facts, sight = self._tree, self._facts, self._sight
        facts.forget()
        sight.forget()
        self._functions = lru_cache(maxsize=1)(partial(Functions, tree))  # syntax trees are large
        self._reach = cache(lambda definition: Reach(facts, definition))
        self._callees = cache(lambda kernel, roots: Callees.of_kernel(sight, kernel, tree.includes.below(roots)))
        self._unseen_unit = cache(lambda kernel, files: next(unseen_units.signs(sight, kernel, files), None))
        self._of_text = cache(partial(Callees.of_text, sight))
        self._of_unit = cache(lambda unit: Callees.of_unit(sight, unit))
        self._varying = cache(self._what_varies)

    def _what_varies(self, callees: Callees) -> Step | None:
        step = next(other_builds.varying(self._facts, callees), None)
        return step or self._sight.put_in(callees.files) or self._sight.mapping_in_a_fork(callees.files)

    def reading(self, copy: Copy, *, wants_kernels: bool) -> Reading:
        """Without `wants_kernels`, only a peer's address is sought."""
        source = copy.spelled.source
        try:
            if copy.doubt:
                return Reading((), Objection(Weight.DOUBT, copy.doubt))
            if self._tree.is_library(source):
                return self._in_a_library(source) if wants_kernels else Reading(())
            return self._in_the_program(copy, wants_kernels=wants_kernels)
        except LimitError as error:
            return Reading((), Objection(Weight.DOUBT, f"the code around it was not read: {error}"))

    def _in_the_program(self, copy: Copy, *, wants_kernels: bool) -> Reading:
        tree, source = self._tree, copy.spelled.source
        reach = self._reach(tree.definition_at(copy.spelled) or tree.whole(source)) if wants_kernels else None
        files = tree.includes.near(source)
        functions = self._functions(files)
        outside = OutsideCode(functions, self._facts, files)
        traced = operands.traced(Trace(functions, outside), copy.emissions)
        found, kernels = list(objections.from_trace(traced)), dict[object, Kernel]()
        facts = tuple(str(each) for each in outside.facts_used if not each.is_shipped)
        for key, kernel, callees in self._kernels(reach, source, traced, is_described=bool(facts)) if reach else ():
            kernels[key] = kernel
            if kernel.construct or found:
                found += self._against_compiling(kernel, callees, traced)
                if not kernel.units or any(each.weight >= Weight.DOUBT for each in found):
                    break  # no build can settle it, whatever the other kernels are
        else:
            callers = [each.span.source for each in kernels.values()]
            found += objections.from_place(self._facts, source, reach, callers) if reach else ()
        return Reading(tuple(kernels.values()), objections.weightiest(found), objections.chains(traced), facts)

    def _kernels(
        self, reach: Reach, source: Source, traced: Traced, *, is_described: bool
    ) -> Iterator[tuple[object, Kernel, Callees | None]]:
        """A later one replaces an earlier one with its key. `is_described` if the user's facts stand for a header."""
        is_all_seen = all(_NOT_ALL_SEEN.isdisjoint(value.marks) for value in traced.values())
        for definition in reach:
            if self._is_in_this_project(definition.source, source):
                roots = reach.definitions[definition]
                callees = self._callees(definition, roots)
                # Other text that is not known may hold a barrier, which is harmless only if the trace saw everything.
                is_traced = is_all_seen and roots <= self._tree.includes.roots(source)
                construct = self._construct(callees)
                foreign = None if is_described and is_traced else callees.foreign_code()
                construct = construct or foreign or (None if is_traced else callees.open_text())
                yield definition, self._kernel(definition, roots, construct, source), callees
                if step := self._unseen_unit(definition, callees.files):
                    yield step, Kernel(step.span.path, step.span, step), None
        for step, roots in reach.unnamed.items() if reach.unnamed and self._sight.has_constructs else ():
            units = self._units(roots, source) if roots else ()
            kernel = Kernel(step.span.path, step.span, step, units)
            yield from ((step, kernel, self._of_unit(unit)) for unit in units) if units else [(step, kernel, None)]
        for call in reach.library_calls:
            yield call, Kernel(call.path, call, Step(call, "a library's use of that code")), None
        yield from self._whole_units(next(iter(reach.definitions)), is_described=is_described)
        for writer in self._facts.writers.of(source, reach.definitions):
            construct = self._construct(self._of_text(writer, source))
            construct = construct or self._facts.writers.unseen_caller(writer, reach.definitions)
            if construct or writer.is_code:
                yield writer, Kernel(writer.span.path, writer.span, construct), None

    def _construct(self, callees: Callees) -> Step | None:
        return (
            callees.first
            or self._exports.construct_for(callees)
            or self._facts.namesakes_with_constructs.sign_for(callees.words, callees.files)
        )

    def _whole_units(self, start: Definition, *, is_described: bool) -> Iterator[tuple[object, Kernel, Callees | None]]:
        """Those with a construct, in which names do not show every kernel that reaches the copy, or may be changed."""
        facts, includes = self._facts, self._tree.includes
        roots = (each for each in includes.roots(start.source) if self._is_in_this_project(each, start.source))
        for root in sorted(roots, key=lambda each: each.name):
            files = includes.below(frozenset([root]))
            construct = self._sight.in_some_kernel(files)
            if construct and facts.changes.may_rename_in(files):
                yield root, Kernel(root.name, Span(root, 0, 0), construct), None
            elif construct and (leak := self._leak(start, files)):
                yield self._whole_unit(root, leak, construct, start.source)
            elif not (is_described or start.is_only_a_kernel) and (header := facts.missing_headers.foreign(files)):
                yield self._whole_unit(root, header.span, header, start.source)  # it may hold a kernel

    def _leak(self, start: Definition, files: frozenset[Source]) -> Span | None:
        leak = containment.callers(self._facts, start, files).leak
        return leak or (None if start.is_only_a_kernel else self._facts.joined_name(files))

    def _whole_unit(
        self, root: Source, place: Span, construct: Step, copy_file: Source
    ) -> tuple[object, Kernel, Callees | None]:
        units = self._units(frozenset([root]), copy_file)
        return root, Kernel(root.name, place, construct, units), self._of_unit(root) if units else None

    def _kernel(self, definition: Definition, roots: Roots, construct: Step | None, source: Source) -> Kernel:
        callees = self._callees(definition, roots)
        if builder := construct and next(unseen_instances(self._facts, definition, callees.files), None):
            return Kernel(definition.name, definition.title, construct, other_builder=builder)
        return Kernel(definition.name, definition.title, construct, self._units(roots, source))

    def _against_compiling(self, kernel: Kernel, callees: Callees | None, traced: Traced) -> list[Objection]:
        """Why the builds at hand could not speak for all builds."""
        if not kernel.units or not callees:
            return []
        if found := list(objections.from_flags(traced)):
            return found
        if place := self._varying(callees):
            return [objections.from_flag(kernel, place)]
        is_lost = any(_LOST.intersection(value.marks) for value in traced.values())
        if is_lost or any(map(other_builds.may_hide_a_mapping, callees.everything())):
            # The PTX shows nothing of a mapping that this build's constants leave out.
            mappings = filter(None, map(self._facts.mappings.in_definition, callees.everything()))
            return [objections.from_lost_trace(kernel, each) for each in islice(mappings, 1)]
        return []

    def _in_a_library(self, header: Source) -> Reading:
        """CUTLASS and CCCL are left to the compiler, so any kernel of a unit that includes the header may reach it."""
        tree, dependency = self._tree, self._tree.workspace.dependency
        if not dependency(header):
            return Reading((), objections.IN_A_LIBRARY)
        written = (each.span for each in self._facts.writers.including(header))
        kernels = [
            Kernel(span.path, span, Step(span, "a unit that is written at run time"))
            for span in written
            if not dependency(span.source)
        ]
        doubt = None
        is_asked_for = not tree.workspace.exemption(header) or has_a_fix(header)
        for unit in (each for each in tree.includes.units(header) if not dependency(each)):
            span = Span(unit, 0, 0)
            kernel = Kernel(unit.path.name, span, Step(span, "a library's templates"), (unit,))
            if is_asked_for and not doubt and (place := self._varying(self._of_unit(unit))):
                doubt = objections.from_flag(kernel, place)
            kernels.append(kernel)
        return Reading(tuple(kernels), doubt if kernels else objections.IN_A_LIBRARY)

    def _units(self, roots: Roots, copy_file: Source) -> tuple[Source, ...]:
        """None if one is a header, which only the build can compile, or calls the copy in another unit's PTX."""
        units = [each for each in roots if self._is_in_this_project(each, copy_file)]
        is_linked = not self._tree.includes.roots(copy_file).issuperset(units)
        return () if is_linked or any(map(is_header, units)) else tuple(sorted(units, key=lambda each: each.name))

    def _is_in_this_project(self, file: Source, copy_file: Source) -> bool:
        """A dependency is fixed for the project that uses it, whose build leaves out the dependency's own tests."""
        workspace = self._tree.workspace
        is_a_dependency = workspace.dependency(copy_file) and workspace.dependency(file)
        return not (is_a_dependency and workspace.is_a_sample(file))
