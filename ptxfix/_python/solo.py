"""The kernels that can reach a copy, and whether each is solo.

Python builds a kernel by running code, so a kernel holds whatever its own names lead to, and whatever the code that
launches it may hand it: a subclass, a callback or an opcode. A builder is a definition that is a kernel or holds one.
"""

import ast
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import chain, tee
from pathlib import Path

from ptxfix._finding import Objection, Reading, Weight
from ptxfix._model import Kernel, Step
from ptxfix._python import library
from ptxfix._python.constructs import ConstructFinder
from ptxfix._python.graph import Graph
from ptxfix._python.module import TopStatement, UnreadableError, definition_of, span_of
from ptxfix._python.strings import Strings
from ptxfix._python.syntax import Function, statement_of, word_of

ADVICE = "if no caller passes a peer's address, say so with `# ptxfix: assume-local REASON`"


def doubt(why: str | Exception) -> Objection:
    reason = "the code around it is nested too deeply" if isinstance(why, RecursionError) else str(why)
    return Objection(Weight.DOUBT, reason, advice=ADVICE)


class KernelFinder:
    def __init__(self, strings: Strings, library_files: tuple[Path, ...]) -> None:
        self._graph = Graph(strings.values.program)
        self._constructs = ConstructFinder(self._graph, strings, library_files)
        self._reach = cache(self._reach_of)

    def reaching(self, nodes: Iterable[ast.AST]) -> Reading:
        return self._reach(tuple(dict.fromkeys(map(definition_of, nodes))))

    def _reach_of(self, roots: tuple[TopStatement, ...]) -> Reading:
        try:
            kernels = self._kernels(roots)
        except (UnreadableError, RecursionError) as error:
            return Reading((), doubt(error))
        if not kernels:
            return Reading((), doubt("no kernel in the scanned code reaches it"))
        workspace = self._graph.program.imports.workspace
        if workspace.only_samples_use(roots[0].span.source, (each.span.source for each in kernels)):
            return Reading(kernels, doubt("only tests and examples reach it, so its users are elsewhere"))
        return Reading(kernels)

    def _kernels(self, roots: tuple[TopStatement, ...]) -> tuple[Kernel, ...]:
        """All of them if they are solo. One construct settles the matter, so the search ends there."""
        graph, constructs, builders = self._graph, self._constructs, list[TopStatement]()
        callers, below, helpers = tee(_nearest_first(roots, self._callers), 3)
        for definition in chain(callers, _nearest_first(below, self._users)):
            construct = constructs.spelled_in(definition)
            if not construct and definition not in builders and self._kernels_in(definition):
                builders.append(definition)
                construct = self._first_in(_nearest_first([definition], graph.callees))
            if construct:
                return self._named(definition, construct)
        callees, again = tee(_nearest_first(builders, graph.callees))
        _refuse(map(constructs.unreadable_in, callees))
        for module in dict.fromkeys(each.span.source for each in again):
            graph.program.repository.unseen_changes.refuse_clusters(module)
        construct = self._handed_to(builders, list(helpers)) if builders else None
        return tuple(kernel for builder in builders for kernel in self._named(builder, construct))

    def _handed_to(self, builders: list[TopStatement], helpers: list[TopStatement]) -> Step | None:
        """From a launcher, or from code that changes what a kernel names. A helper's holder may hand it on too."""
        graph, constructs = self._graph, self._constructs
        held = list(_nearest_first([*builders, *helpers], graph.callees))
        writers = [each for definition in held for each in (*graph.writers(definition), *graph.patchers(definition))]
        launchers = _nearest_first([*builders, *helpers, *writers], self._launchers)
        if construct := self._first_in(chain(held, _nearest_first(launchers, self._handed_on))):
            return construct
        # A factory gets code only as an argument. An object or a kernel also gets it in ways that are not followed.
        objects = [each for each in builders if _is_entry(each) or not isinstance(each.nodes[0], Function)]
        subclasses = _nearest_first(builders, graph.writers)
        _refuse(map(constructs.unreadable_in, chain(writers, subclasses, *map(graph.users, objects))))
        _refuse(map(constructs.unreadable_argument, builders))
        return None

    def _named(self, definition: TopStatement, construct: Step | None) -> tuple[Kernel, ...]:
        """A helper stands for the kernels that call it."""
        name = definition.name or definition.span.path
        kernels = (Kernel(word_of(each) or name, span_of(each), construct) for each in self._kernels_in(definition))
        return tuple(kernels) or (Kernel(name, definition.span, construct),)

    def _first_in(self, definitions: Iterable[TopStatement]) -> Step | None:
        return next(filter(None, map(self._constructs.first_in, definitions)), None)

    def _callers(self, definition: TopStatement) -> Iterable[TopStatement]:
        """They end at a kernel, or at the class or factory that holds one."""
        graph = self._graph
        return [] if self._kernels_in(definition) else chain(graph.users(definition), graph.dynamic_users(definition))

    def _users(self, definition: TopStatement) -> Iterable[TopStatement]:
        """What a factory returns may serve other kernels too."""
        return [] if _is_entry(definition) else self._graph.users(definition)

    def _launchers(self, definition: TopStatement) -> Iterable[TopStatement]:
        """Through a table, a launcher can be given a callback, or be called without its name."""
        return chain(self._graph.users(definition), self._graph.tables(definition))

    def _handed_on(self, definition: TopStatement) -> list[TopStatement]:
        """A launcher cannot put one kernel inside another."""
        return [each for each in self._graph.callees(definition) if not _is_entry(each)]

    def _kernels_in(self, definition: TopStatement) -> list[ast.AST]:
        """Where a call makes a kernel of a function, its statement stands for it."""
        program, words = self._graph.program, definition.words
        functions = [each for each in definition.nodes if type(each) is ast.FunctionDef]
        decorators = (
            each.func if isinstance(each, ast.Call) else each for it in functions for each in it.decorator_list
        )
        named = (*decorators, *(node for word in library.KERNEL_MAKERS for node in words.get(word, ())))
        makers = (statement_of(each) for each in named if library.makes_a_kernel(program.outside_name(each)))
        return list(dict.fromkeys([*makers, *filter(library.is_entry, functions)]))


def _refuse(unreadable: Iterable[Step | None]) -> None:
    for step in filter(None, unreadable):
        raise UnreadableError(f"its kernel may use a cluster: {step.note}, at {step.span.path}:{step.span.line}")


def _is_entry(definition: TopStatement) -> bool:
    return bool(definition.name) and library.is_entry(definition.nodes[0])


def _nearest_first(
    roots: Iterable[TopStatement], step: Callable[[TopStatement], Iterable[TopStatement]]
) -> Iterator[TopStatement]:
    """Lazily, since a search often ends early and each step may parse code."""
    seen: set[TopStatement] = set()
    pending = [roots]
    for group in pending:
        for definition in group:
            if definition not in seen:
                seen.add(definition)
                yield definition
                pending.append(chain.from_iterable(map(step, [definition])))
