"""What a name means, and where a variable is read, across the files of a tree."""

import ast
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from ptxfix import _limits
from ptxfix._python import library
from ptxfix._python.imports import Imports, Spelling, module_path, without_imports
from ptxfix._python.module import (
    PythonModule,
    UnreadableError,
    binds_a_variable,
    definition_of,
    is_loop_variable,
    literal_of,
    spelled,
)
from ptxfix._python.peer_texts import PeerTexts
from ptxfix._python.syntax import Function, is_prose, parent, scope_of, word_of
from ptxfix._python.unseen_callers import UnseenCallers
from ptxfix._python.unseen_changes import UnseenChanges
from ptxfix._source import Source, Span
from ptxfix._workspace import FileKind, Workspace

Meaning = ast.AST | Path | str  # the node that binds it, a module, or the dotted name of something outside the tree
_NO_MEMBER = rb"(?!\._?[A-Za-z]| import | as )"
_REFLECTION = re.compile(
    rb"globals\b|eval(?<![\w.]eval)\b|exec(?<![\w.]exec)\b|modules\W+(?:get\W+)?__name__|(?:vars|locals)\(\)"
)


class Repository:
    """What is worked out once for all of a tree's Python."""

    def __init__(self, workspace: Workspace) -> None:
        self.imports = Imports(workspace)
        texts = PeerTexts(workspace)
        self.unseen_callers = UnseenCallers(self.imports, texts)
        self.unseen_changes = UnseenChanges(self.imports, texts)
        modules = [each for each in workspace.sources if each.name.endswith(".py")]
        self.has_a_method = cache(lambda name: any(b" def %b(" % name.encode() in each.text for each in modules))


class Program:
    """The files that the copies of one file lead to."""

    def __init__(self, repository: Repository, source: Source) -> None:
        self.imports = repository.imports
        self.repository = repository
        self.module = cache(lambda each: PythonModule(each, self._count))
        self.reflections = cache(self._reflections)
        self.source = source
        self._opened = {source}
        self._most_bytes = source.size + _limits.PYTHON_BYTES
        self._meanings: dict[ast.AST, list[Meaning]] = {}
        self._variable = cache(self._variable_in)
        self._takers = cache(self._takers_of)

    def meanings(self, node: ast.AST) -> list[Meaning]:
        """Of a name, or of an attribute of a module. Imports are followed to their end."""
        if node not in self._meanings:
            self._meanings[node] = []  # for an alias of itself
            try:
                found = self._variable(scope_of(node), node.id) if isinstance(node, ast.Name) else []
                if isinstance(node, ast.Attribute):
                    found = [each for holder in self.meanings(node.value) for each in self._member(holder, node.attr)]
            finally:
                del self._meanings[node]
            self._meanings[node] = found
        return self._meanings[node]

    def outside_name(self, node: ast.AST) -> str:
        return next((each for each in self.meanings(node) if isinstance(each, str)), "")

    def may_run_a_method(self, call: ast.Call) -> bool:
        """Of the tree's, on an object whose class is not known."""
        if not isinstance(call.func, ast.Attribute) or self.outside_name(call.func):
            return False
        return self.repository.has_a_method(call.func.attr)

    def readers(self, binder: ast.AST, followed_by: bytes = b"", sign: bytes = b"") -> Iterator[ast.AST]:
        """The nodes that may read a variable, nearest first. One that takes its whole module is among them.

        The patterns spare parsing: one is what must follow the name, and one what another file must hold.
        """
        definition, name = definition_of(binder), word_of(binder)
        if binder not in definition.binders:
            yield from (each for each in definition.words[name] if binder in self.meanings(each))
            return
        source = definition.module.source
        self.repository.unseen_callers.refuse(source, name)
        yield from self._readers_in((source, name), binder, followed_by)
        yield from self.reflections(definition.module)
        spellings = sorted(self.imports.spellings(source, name) - {(source, name)}, key=_smallest_first)
        for file, word in spellings:
            if word != name and self.imports.index.passes_on(file, word):
                self.repository.unseen_callers.refuse(file, word)
            if word.encode() not in file.text or not re.search(sign, file.text):
                continue
            if not followed_by or spelled(word, followed_by).search(without_imports(file.text)):
                yield from self._readers_in((file, word), binder, followed_by)
        exporters = (file for file, word in spellings if not followed_by and self.imports.index.passes_on(file, word))
        yield from (each for file in (source, *exporters) if not sign for each in self._takers(module_path(file)))

    def dynamic_readers(self, binder: ast.AST) -> Iterator[ast.AST]:
        """In files that compute what they import, whichever modules they spell."""
        name = word_of(binder)
        as_a_member = re.compile(rf"""{name}(?<=[."']{name})\b""".encode())
        for file in () if name.startswith("__") else self.imports.index.dynamic:
            yield from self._readers_in((file, name), binder) if as_a_member.search(file.text) else ()

    def _readers_in(self, spelling: Spelling, binder: ast.AST, followed_by: bytes = b"") -> Iterator[ast.AST]:
        (file, word), home = spelling, definition_of(binder).span.source
        is_dynamic = file is not home and file in self.imports.index.dynamic
        for definition in self.module(file).holding(spelled(word, followed_by)):
            for node in definition.words.get(word, ()):
                meanings = self.meanings(node)
                is_lost = any(isinstance(each, str) and each.startswith((".", "builtins.")) for each in meanings)
                is_lost |= _becomes_a_field(node)
                if binder in meanings or is_lost or (is_dynamic and isinstance(node, ast.Attribute) and not meanings):
                    yield node
            for string in definition.strings if file is not home else ():
                if word in (value := literal_of(string).value) and not is_prose(string):
                    if re.search(rf"\bimport\s+(?:\([^)]*|.*)(?:\b{word}\b|\b{re.escape(home.path.stem)}\b|\*)", value):
                        raise UnreadableError(f"a string in {file.name} may become Python that calls it")
                    if (is_dynamic or followed_by) and value.rpartition(".")[2] == word:
                        yield string

    def _takers_of(self, path: Path) -> list[ast.AST]:
        """The nodes whose value is the module, as in `getattr(module, name)`, or that load it by its name."""
        found: list[ast.AST] = []
        for file, word in sorted(self.imports.holders(path), key=_smallest_first):
            for definition in self.module(file).holding(spelled(word, _NO_MEMBER), in_code=True):
                nodes = definition.words.get(word, ())
                found += filter(_becomes_a_field, nodes)
                found += (node for node in nodes if path in self.meanings(node) and not _gives_a_member(node))
        loads = re.compile(
            rb"""(?:import_module\(|__import__\(|modules\[)\s*f?["'][\w.{}]*\b%b["']"""
            % re.escape(path.name.encode(errors="replace"))
        )
        for file in self.imports.index.loaders.get(path.name, ()):
            found += (definition.nodes[0] for definition in self.module(file).holding(loads))
        return found

    def _reflections(self, module: PythonModule) -> list[ast.AST]:
        """The nodes that can get at any variable of the module without its name."""
        words = ("globals", "eval", "exec", "modules", "vars", "locals")
        return [
            node
            for each in module.holding(_REFLECTION, in_code=True)
            for word in words
            for node in each.words.get(word, ())
        ]

    def _variable_in(self, scope: ast.AST, name: str) -> list[Meaning]:
        """Only a function hides the variables around it: a class's body may read them first."""
        definition = definition_of(scope)
        binders, is_declared = list(filter(binds_a_variable, definition.words[name])), name in definition.declared
        own = [each for each in binders if scope_of(each) is scope]
        if isinstance(scope, ast.Module):
            inner = self._bound(binders if is_declared else list(filter(is_loop_variable, own)))
            is_bound = any(map(is_loop_variable, binders))
            return [*inner, *self._global(definition.module, name)] or ([] if is_bound else [f"builtins.{name}"])
        hides = not (isinstance(scope, ast.ClassDef) or is_declared or all(map(is_loop_variable, own)))
        return list(dict.fromkeys([*self._bound(own), *([] if hides else self._variable(scope_of(scope), name))]))

    def _global(self, module: PythonModule, name: str, seen: frozenset[object] = frozenset()) -> list[Meaning]:
        if (module, name) in seen:
            return []
        seen |= {(module, name)}
        found = list(self._bound(list(module.binders(name)), seen))
        stars = (each for each in module.binders("*") if isinstance(each, ast.alias))
        for origin in (each for star in stars for each in self.imported(star)):
            if isinstance(origin, str) and not (library.is_known(origin) and (found or library.is_builtin(name))):
                found.append(f"{origin}.{name}")
            elif isinstance(origin, Path) and (source := self.imports.files.get(origin)):
                found += self._global(self.module(source), name, seen)
        return found

    def _bound(self, binders: list[ast.AST], seen: frozenset[object] = frozenset()) -> Iterator[Meaning]:
        for node in binders:
            yield from self.imported(node, seen) if isinstance(node, ast.alias) else [node]
            if isinstance(statement := parent(node), ast.Assign):  # as `arch = cute.arch`
                yield from (each for each in self.meanings(statement.value) if isinstance(each, Path | str | Function))

    def imported(self, alias: ast.alias, seen: frozenset[object] = frozenset()) -> list[Meaning]:
        """What an import binds. For `*`, that is its module."""
        statement, name, level = parent(alias), alias.name if alias.asname else word_of(alias), 0
        if isinstance(statement, ast.ImportFrom):
            name, level = statement.module or "", statement.level
        origins: list[Meaning] = [*self.imports.resolve(definition_of(alias).span.source.path.parent, name, level)]
        if isinstance(statement, ast.Import) or alias.name == "*":
            return origins or [name]
        return [each for origin in origins or [name] for each in self._member(origin, alias.name, seen)]

    def _member(self, holder: Meaning, name: str, seen: frozenset[object] = frozenset()) -> list[Meaning]:
        if not isinstance(holder, Path):
            return [f"{holder}.{name}"] if isinstance(holder, str) else []
        if library.is_kernel_language(f".{name}"):
            return [name]
        source = self.imports.files.get(holder)
        found = self._global(self.module(source), name, seen) if source else []
        if self.imports.exists(holder / name):
            found.append(holder / name)
        return found if found or name.startswith("__") else [f".{holder.name}.{name}"]

    def _count(self, span: Span) -> None:
        if self.imports.workspace.kind(span.source) is not FileKind.PYTHON:
            raise UnreadableError(f"{span.path} may become Python that calls it")
        if span.source is not self.source:
            self.repository.unseen_changes.refuse_edits(span.source)
        self._opened.add(span.source)
        if span.source is not self.source and sum(each.size for each in self._opened) > self._most_bytes:
            size = _limits.PYTHON_BYTES // 10**6
            raise UnreadableError(f"its callers, and what they name, fill more than {size} MB of other files")


def _smallest_first(spelling: Spelling) -> tuple[int, str, str]:
    return spelling[0].size, spelling[0].name, spelling[1]


def _becomes_a_field(node: ast.AST) -> bool:
    """An import in the body of a class does."""
    return isinstance(node, ast.alias) and isinstance(scope_of(node), ast.ClassDef)


def _gives_a_member(node: ast.AST) -> bool:
    """Whether only one member is taken from it, by name."""
    outer = parent(node)
    return isinstance(outer, ast.Attribute) and not outer.attr.startswith("__")
