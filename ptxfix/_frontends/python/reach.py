"""Which top-level statements, in which files, could lead to a copy. Names decide it, so it errs on the side of more."""

import ast
import re
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from ptxfix._errors import LimitError
from ptxfix._frontends.python.modules import Module, Modules, bound_names, import_path, statements_in
from ptxfix._source import Source
from ptxfix._workspace import FileKind

_KERNEL = re.compile(rb"\w\.(?:function|prim_func|kernel)\s*[(\r\n]")
_REFLECTION = rb"""(?:getattr|vars)\(\s*(?:\w+\.)*(?:%b)\s*(?:\)|,\s*+[^"'])"""
_REACHES_GLOBALS = re.compile(rb"\n\s*global \w|globals\(\)|(?<![.\w])(?:eval|exec)\(")
_IMPORTS = re.compile(rb"""(?:\b(?:from|import(?:[\w. \t]+,)*)[ \t]+|["'/])$""")
_BYTES, _TIRX_BYTES = 300_000, 3_000_000  # of the files parsed for callers
_NAMES = 128
_MODULES = 24  # files parsed for the callers of one file


class Role(IntEnum):
    """The larger the role, the further the search goes on from a statement."""

    HOST = 1  # uses a kernel: followed for the arguments that it passes
    KERNEL = 2  # holds a whole kernel, so any caller can pass only host values
    HELPER = 3  # a part of a kernel: every caller matters


@dataclass
class Reach:
    statements: dict[Module, dict[ast.AST, Role]] = field(default_factory=dict)
    exposed: dict[tuple[Module, str], Role] = field(default_factory=dict)
    unreadable: set[tuple[Module, str]] = field(default_factory=set)  # names that code out of reach may use
    functions: set[ast.AST] = field(default_factory=set)  # the top-level functions and the methods among all this


def reach(modules: Modules, module: Module, seeds: list[ast.stmt], *, across_files: bool) -> Reach:
    """Raises LimitError where too much code leads to the seeds."""
    search = _Search(modules, across_files, module.uses_tirx)
    for statement in seeds:
        search.add(module, statement, Role.HELPER)
    for statement in module.tree.body:
        if _REACHES_GLOBALS.search(module.code(statement)):
            search.add(module, statement, Role.HOST)
    while search.pending:
        search.follow(*search.pending.pop())
        if len(search.found.exposed) > _NAMES:
            raise LimitError(f"more than {_NAMES} Python functions, classes and constants lead to the copy")
    search.found.functions = _leading_functions(search.found)
    return search.found


def _leading_functions(found: Reach) -> set[ast.AST]:
    """A method counts if it names an opcode, an exposed name, or another method that counts."""
    leading: set[ast.AST] = set()
    methods: dict[ast.FunctionDef | ast.AsyncFunctionDef, set[bytes]] = {}
    for module, statements in found.statements.items():
        for statement in statements:
            for node in (statement, *statements_in(statement)):
                if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                    if isinstance(statement, ast.ClassDef):
                        methods[node] = module.words(node)
                    else:
                        leading.add(node)
    names = {b"bulk", b"cp_async_bulk", *(name.encode() for _, name in found.exposed)}
    while new := [method for method, words in methods.items() if method not in leading and words & names]:
        leading.update(new)
        names |= {method.name.encode() for method in new if not method.name.startswith("__")}
    return leading


class _Importers(NamedTuple):
    """The files that may import one module, going by their bytes."""

    texts: dict[Source, bytes]
    starring: set[Source]
    reflect: bool  # whether one of them looks its names up at run time

    @classmethod
    def of(cls, modules: Modules, path: Path) -> "_Importers":
        word, folder = re.escape(path.name.encode()), path.parent
        # From outside its folder, an import names the folder too, or else the module stands alone in it.
        texts = {
            source: text
            for source, text in modules.naming(path.name.encode()).items()
            if folder in source.path.parents or folder.name.encode() in text or _stands_alone(word, text)
        }
        starred, renamed = re.compile(rb"%b\s+import\s+\*" % word), re.compile(rb"%b\s+as\s+(\w+)" % word)
        reflect = False
        for source, text in list(texts.items()):
            aliases = renamed.findall(text)
            if aliases and source.path.stem == "__init__":  # a package passes the module on under another name
                texts |= {each: text for alias in aliases for each, text in modules.naming(alias).items()}
            reflect |= re.search(_REFLECTION % b"|".join([word, *aliases]), text) is not None
        return cls(texts, {source for source, text in texts.items() if starred.search(text)}, reflect)


def _stands_alone(word: bytes, text: bytes) -> bool:
    """Whether an import or a string names the module with no package before it."""
    for found in re.finditer(rb"""%b(?:(?:\.py)?["']\s*[),]|\b)""" % word, text):
        line = text[text.rfind(b"\n", 0, found.start()) + 1 : found.start()][-200:]
        if _IMPORTS.search(line) and (line[-1:] in b" \t" or found[0][-1:] in b"),"):
            return True
    return False


class _Search:
    def __init__(self, modules: Modules, across_files: bool, is_tirx: bool) -> None:
        self._bytes = _TIRX_BYTES if is_tirx else _BYTES
        self._across_files = across_files
        self.modules = modules
        self.found = Reach()
        self._importers: dict[Module, _Importers] = {}
        self._parsed: set[Source] = set()
        self.pending: list[tuple[Module, str, Role]] = []

    def add(self, module: Module, statement: ast.stmt, role: Role) -> None:
        is_function = isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef)
        if (
            role is Role.HELPER
            and (is_function or isinstance(statement, ast.ClassDef))
            and _KERNEL.search(module.code(statement))
        ):
            role = Role.KERNEL
        roles = self.found.statements.setdefault(module, {})
        roles[statement] = max(role, roles.get(statement, role))
        if role is not Role.HOST:
            for name in bound_names(statement) | _changed_names(statement):
                self._expose(module, name, role)

    def follow(self, module: Module, name: str, role: Role) -> None:
        self._follow_within(module, name, role)
        if not self._across_files:
            return
        word = name.encode()
        if module not in self._importers:
            self._importers[module] = _Importers.of(self.modules, import_path(module.source))
        importers = self._importers[module]
        for source, text in importers.texts.items():
            is_named = word in text and re.search(rb"\b%b\b" % re.escape(word), text) is not None
            if source is not module.source and (is_named or source in importers.starring):
                self._follow_into(source, module, name, role, is_named=is_named)
        if role is Role.HELPER and (importers.reflect or self.modules.workspace.unread_mentioning(word)):
            self.found.unreadable.add((module, name))

    def _expose(self, module: Module, name: str, role: Role) -> None:
        if self.found.exposed.get((module, name), 0) < role:
            self.found.exposed[module, name] = role
            self.pending.append((module, name, role))

    def _follow_within(self, module: Module, name: str, role: Role) -> None:
        for statement in module.mentioning(name):
            if isinstance(statement, ast.Import | ast.ImportFrom):
                for alias in statement.names:
                    if alias.name == name:
                        self._expose(module, alias.asname or name, role)
            elif not isinstance(statement, ast.Expr) or not isinstance(statement.value, ast.Constant):
                is_function = isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef)
                self.add(module, statement, Role.HOST if role is Role.KERNEL and is_function else role)

    def _follow_into(self, source: Source, owner: Module, name: str, role: Role, *, is_named: bool) -> None:
        is_readable = (
            self.modules.workspace.kind(source) is FileKind.PYTHON and len(self._parsed | {source}) <= _MODULES
        )
        if is_readable and sum(len(each.text) for each in self._parsed | {source}) > self._bytes:
            if role is Role.HELPER:
                raise LimitError(f"more than {self._bytes // 1000:,} kB of Python may call the copy's helpers")
            is_readable = False
        importer = self.modules.parsed(source) if is_readable else None
        self._parsed |= {source} if importer else set()
        if importer and self._imports(importer, owner, starred=True):
            self._expose(importer, name, role)
        elif importer and is_named and self._imports(importer, owner):
            self._follow_within(importer, name, role)
        elif is_named and not (importer and self._imports_a_namesake(importer, name)):
            subclass = rb"\bclass\s+\w+\([^)]*\b%b\b" % re.escape(name.encode())
            if role is Role.HELPER or re.search(subclass, source.text):
                self.found.unreadable.add((owner, name))

    def _imports(self, importer: Module, owner: Module, *, starred: bool = False) -> bool:
        target = import_path(owner.source)
        for node in importer.imports:
            if isinstance(node, ast.Import):
                paths = [path for alias in node.names for path in self.modules.resolve(importer.source, alias.name)]
            else:
                paths = self.modules.resolve(importer.source, node.module or "", node.level)
            if starred and node.names[0].name == "*" and target in paths:
                return True
            if not starred and any(path == target or path in target.parents for path in paths):
                return True
        return False

    def _imports_a_namesake(self, importer: Module, name: str) -> bool:
        """Whether the file has the name from another place in the tree, or defines it."""
        return any(
            name in bound_names(node)
            and (
                not isinstance(node, ast.ImportFrom)
                or self.modules.resolve(importer.source, node.module or "", node.level)
            )
            for node in importer.tree.body
            if isinstance(node, ast.ImportFrom | ast.FunctionDef | ast.ClassDef)
        )


def _changed_names(statement: ast.stmt) -> set[str]:
    """Top-level objects that the statement may put a value into, as `TABLE.append(...)` does."""
    names = {name for node in statements_in(statement) if isinstance(node, ast.Global) for name in node.names}
    changes = statement.targets if isinstance(statement, ast.Assign) else []
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        changes = [statement.value.func] if isinstance(statement.value.func, ast.Attribute) else []
    return names | {node.id for change in changes for node in ast.walk(change) if isinstance(node, ast.Name)}
