"""Definitions linked by name. The graph may only err toward too many edges."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ptxfix._python import library
from ptxfix._python.imports import module_path
from ptxfix._python.module import TopStatement, definition_of, span_of, spelled
from ptxfix._python.program import Meaning, Program
from ptxfix._python.syntax import Function, binds, call_of, parent, scope_of, word_of

_REACHES_THE_CLASS = frozenset({"classmethod", "type", "__class__", "__new__"})
_CONTAINERS = ast.List | ast.Dict | ast.Set | ast.comprehension


class Links(NamedTuple):
    callees: list[TopStatement]  # all that a definition names in the tree
    outside: dict[str, list[ast.AST]]  # what else it names, and where


class Graph:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.links = cache(self._links)
        self._users: dict[TopStatement, list[TopStatement]] = {}

    def callees(self, definition: TopStatement) -> list[TopStatement]:
        return self.links(definition).callees

    def users(self, definition: TopStatement) -> Iterator[TopStatement]:
        """A search may stop early, so they are kept only once all have been found."""
        if definition in self._users:
            yield from self._users[definition]
            return
        found: dict[TopStatement, None] = {}
        for user in (definition_of(each) for binder in definition.binders for each in self.program.readers(binder)):
            found[user] = None
            yield user
        self._users[definition] = list(found)

    def dynamic_users(self, definition: TopStatement) -> Iterator[TopStatement]:
        return (definition_of(each) for binder in definition.binders for each in self.program.dynamic_readers(binder))

    def tables(self, definition: TopStatement) -> list[TopStatement]:
        """The mutable variables that it names, or that its decorators do."""
        decorators = vars(definition.nodes[0])["decorator_list"] if definition.name else ()
        named = (each for it in decorators for each in self.program.meanings(it.func if type(it) is ast.Call else it))
        holders = [definition, *(definition_of(each) for each in named if isinstance(each, ast.AST))]
        return [each for holder in holders for each in self.callees(holder) if not each.name and _is_mutable(each)]

    def writers(self, definition: TopStatement) -> Iterator[TopStatement]:
        """What may change its value: any user of a table or an object, and whatever replaces anything else."""
        if _is_mutable(definition):
            yield from self.users(definition)
        for binder in definition.binders:
            as_a_member = rf"""(?<=[."']{re.escape(word_of(binder))})""".encode()
            readers = self.program.readers(binder, rb"(?!\()" if definition.name else as_a_member)
            yield from (definition_of(each) for each in readers if self._may_change(each, binder))

    def _may_change(self, reader: ast.AST, binder: ast.AST) -> bool:
        """A store, a patch or a lookup by a string. Whatever holds a function or a class may add to it."""
        if binder not in self.program.meanings(reader):
            return True
        if binds(reader):
            return isinstance(reader, ast.Attribute)
        return bool(definition_of(binder).name) and not call_of(reader)

    def patchers(self, definition: TopStatement) -> Iterator[TopStatement]:
        """What may replace a library that it names, or a function of one."""
        outside, program = self.links(definition).outside, self.program
        words = {
            word for nodes in outside.values() for word in span_of(nodes[0]).text.decode(errors="replace").split(".")
        }
        for word in sorted(words):
            for file in program.imports.patchers.get(word, ()):
                for each in program.module(file).holding(spelled(word, rb"""(?: ?=(?!=)|["'],)""")):
                    stores = (
                        node for node in each.words.get(word, ()) if isinstance(node, ast.Attribute) and binds(node)
                    )
                    if not library.PATCHERS.isdisjoint(each.words) or any(map(program.meanings, stores)):
                        yield each

    def _links(self, definition: TopStatement) -> Links:
        callees, outside = dict[TopStatement, None](), defaultdict(list)
        for node, meaning in self._named(definition):
            if isinstance(meaning, str):
                outside[meaning].append(node)
            elif isinstance(meaning, ast.AST):
                callees[definition_of(meaning)] = None
            else:  # a module or a package that is used as a value
                files = (file for path, file in self.program.imports.files.items() if path.is_relative_to(meaning))
                callees |= dict.fromkeys(each for file in files for each in self.program.module(file).definitions)
        return Links(list(callees), dict(outside))

    def _named(self, definition: TopStatement) -> Iterator[tuple[ast.AST, Meaning]]:
        program, module = self.program, definition.module
        yield from self._followed(each for each in definition.nodes if type(each) is ast.Name and not binds(each))
        for alias in (
            it for it in definition.nodes if type(it) is ast.alias and not isinstance(scope_of(it), Function)
        ):
            yield from ((alias, each) for each in program.imported(alias))
        for node in program.reflections(module):
            if definition_of(node) is definition:
                yield node, module_path(module.source)

    def _followed(self, nodes: Iterable[ast.AST]) -> Iterator[tuple[ast.AST, Meaning]]:
        """Follows `a.b.c` for as long as each part is a member of a module."""
        for node in nodes:
            outer = parent(node)
            is_last = not isinstance(outer, ast.Attribute) or not self.program.meanings(outer)
            yield from (
                (node, each) for each in self.program.meanings(node) if is_last or not isinstance(each, Path | str)
            )
            yield from () if is_last else self._followed([outer])


def _is_mutable(definition: TopStatement) -> bool:
    """A function or a class is if it may keep what it is given: in a global, a cache, a default or the class."""
    if not definition.name:
        return any(isinstance(each, _CONTAINERS | ast.Call | ast.ClassDef) for each in definition.nodes)
    top = definition.nodes[0]
    if isinstance(top, ast.ClassDef) and not _REACHES_THE_CLASS.isdisjoint(definition.words):
        return True
    return any(
        isinstance(each, ast.Global)
        or (parent(each) is top and "cache" in word_of(each))
        or (isinstance(each, _CONTAINERS) and not isinstance(scope_of(each), Function | ast.Lambda))
        for each in definition.nodes
    )
