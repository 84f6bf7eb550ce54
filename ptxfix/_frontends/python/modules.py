"""Parse Python files, and find the file that an import names."""

import ast
import codecs
import re
import warnings
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ptxfix._frontends.embedded.text import Literal
from ptxfix._frontends.python.literals import attribute_literal, string_literal
from ptxfix._source import Source, Span
from ptxfix._workspace import FileKind, Workspace

_WORD = re.compile(rb"[A-Za-z_\x80-\xff][\w\x80-\xff]*")
_MESSAGE = re.compile(
    r"print\w*|_?assert\w*|debug|info|warn(?:ing)?(?:_once)?|error|exception|critical|skip|\w+Error|help|reason|description|msg|message"
)
_KEPT = 12

Located = ast.expr | ast.stmt | ast.arg
Spelled = ast.Constant | ast.JoinedStr | ast.Attribute


@dataclass(eq=False)
class Module:
    source: Source
    tree: ast.Module
    _literals: dict[Spelled, Literal] = field(default_factory=dict)

    def span(self, node: Located) -> Span:
        starts = self.source.line_starts
        end = starts[min(node.end_lineno or node.lineno, len(starts)) - 1] + (node.end_col_offset or 0)
        return Span(self.source, starts[min(node.lineno, len(starts)) - 1] + node.col_offset, end)

    def code(self, statement: ast.stmt) -> bytes:
        """A statement's text, with its decorators."""
        return self.source.text[slice(*self._extent(statement))]

    def literal(self, node: Spelled) -> Literal:
        if node not in self._literals:
            span = self.span(node)
            self._literals[node] = (
                attribute_literal(node, span) if isinstance(node, ast.Attribute) else string_literal(node, span)
            )
        return self._literals[node]

    def paths_to(self, text: bytes) -> Iterator[list[ast.AST]]:
        """For each string or attribute that holds the text, the nodes from a top-level statement down to it."""
        offsets = [found.start() for found in re.finditer(re.escape(text), self.source.text)]
        pending: list[tuple[list[ast.AST], list[int]]] = [([self.tree], offsets)] if offsets else []
        while pending:
            path, inside = pending.pop()
            if isinstance(path[-1], Spelled):
                yield path[1:]
            for child in () if isinstance(path[-1], ast.JoinedStr) else reversed(list(ast.iter_child_nodes(path[-1]))):
                start, end = self._extent(child)
                if within := inside[bisect_left(inside, start) : bisect_left(inside, end)]:
                    pending.append(([*path, child], within))

    def strings_with(self, text: bytes) -> Iterator[ast.Constant | ast.JoinedStr]:
        """The strings that hold the text, but for documentation and messages."""
        for *around, node in self.paths_to(text):
            if isinstance(node, ast.Constant | ast.JoinedStr) and not _is_prose(around):
                yield node

    def statement_at(self, node: Located) -> ast.stmt:
        return self.statement_at_offset(self.span(node).start)

    def statement_at_offset(self, offset: int) -> ast.stmt:
        body = self.tree.body
        return body[bisect_right(body, offset, hi=len(body) - 1, key=lambda statement: self.span(statement).end)]

    def is_used(self, definition: ast.AST) -> bool:
        """Whether the file has the function's name anywhere but in its definition."""
        name = getattr(definition, "name", "")
        return not name or self.source.text.count(f"{name}(".encode()) > 1

    def _extent(self, node: ast.AST) -> tuple[int, int]:
        if not isinstance(node, ast.expr | ast.stmt):
            return 0, len(self.source.text)
        return self.span(next(iter(getattr(node, "decorator_list", ())), node)).start, self.span(node).end

    @cached_property
    def uses_tirx(self) -> bool:
        return re.search(rb"tvm_tirx|tvm\.script|tirx_lite", self.source.text) is not None

    @cached_property
    def rebound_globals(self) -> set[str]:
        nodes = statements_in(self.tree) if b"global " in self.source.text else ()
        return {name for node in nodes if isinstance(node, ast.Global) for name in node.names}

    def words(self, statement: ast.stmt) -> set[bytes]:
        return set(_WORD.findall(self.code(statement)))

    def mentioning(self, name: str) -> list[ast.stmt]:
        """The top-level statements whose text holds the name."""
        word = name.encode()
        return [statement for statement, words in self._words.items() if word in words]

    @cached_property
    def _words(self) -> dict[ast.stmt, set[bytes]]:
        return {statement: self.words(statement) for statement in self.tree.body}

    @cached_property
    def imports(self) -> list[ast.Import | ast.ImportFrom]:
        return [node for node in statements_in(self.tree) if isinstance(node, ast.Import | ast.ImportFrom)]


def _is_prose(around: list[ast.AST]) -> bool:
    if isinstance(around[-1], ast.Expr):
        return True
    for node in reversed(around):
        if isinstance(node, ast.stmt):
            return isinstance(node, ast.Raise | ast.Assert)
        name = getattr(node.func, "attr", getattr(node.func, "id", "")) if isinstance(node, ast.Call) else ""
        if _MESSAGE.fullmatch(name or "") or (isinstance(node, ast.keyword) and _MESSAGE.fullmatch(node.arg or "")):
            return True
    return False


def statements_in(node: ast.AST, *, same_scope: bool = False) -> Iterator[ast.AST]:
    for name in ("body", "handlers", "cases", "orelse", "finalbody"):
        block = getattr(node, name, ())
        for child in block if isinstance(block, list) else ():
            yield child
            if not (same_scope and isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)):
                yield from statements_in(child, same_scope=same_scope)


def bound_names(statement: ast.AST) -> set[str]:
    """The names that a statement binds in its own scope, but for those of `:=`."""
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return {statement.name}
    names: set[str] = set()
    for node in (statement, *statements_in(statement, same_scope=True)):
        targets: list[ast.expr] = []
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                names.add(node.name)
            case ast.Import() | ast.ImportFrom():
                names.update(alias.asname or alias.name.partition(".")[0] for alias in node.names)
            case ast.Assign():
                targets = node.targets
            case ast.AugAssign() | ast.AnnAssign() | ast.For() | ast.AsyncFor():
                targets = [node.target]
            case ast.With() | ast.AsyncWith():
                targets = [item.optional_vars for item in node.items if item.optional_vars]
        leaves = (leaf for target in targets for leaf in ast.walk(target))
        names.update(leaf.id for leaf in leaves if isinstance(leaf, ast.Name) and isinstance(leaf.ctx, ast.Store))
    return names


class Modules:
    """The Python files of a workspace, each parsed when it is first needed."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.errors: dict[Source, str] = {}
        self._resolved: dict[tuple[Path, str, int], list[Path]] = {}
        self._naming: dict[bytes, dict[Source, bytes]] = {}
        self._parsed: dict[Source, Module | None] = {}

    @cached_property
    def by_path(self) -> dict[Path, Source]:
        """By the path that an import names: a package's folder, or a file's path less its suffix."""
        sources = (source for source in self.workspace.sources if self.workspace.kind(source) is FileKind.PYTHON)
        return {import_path(source): source for source in sources}

    def release(self) -> None:
        """Syntax trees are large: keep only the last few."""
        self._parsed = dict(list(self._parsed.items())[-_KEPT:])

    def parsed(self, source: Source) -> Module | None:
        if source in self._parsed:
            self._parsed[source] = self._parsed.pop(source)
        else:
            try:
                self._parsed[source] = Module(source, _parse(source.text))
            except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
                self._parsed[source] = None
                where = f" at line {error.lineno}" if isinstance(error, SyntaxError) and error.lineno else ""
                self.errors[source] = f"does not parse as Python{where}: {getattr(error, 'msg', error)}"
        return self._parsed[source]

    def naming(self, stem: bytes) -> dict[Source, bytes]:
        """The files that may name a module, with their text."""
        if stem not in self._naming:
            word = re.escape(stem)
            in_a_path = re.compile(
                rb"""%b\b(?:(?<=[."'/]%b)|\.|\s+import\b|\s*(?:as\s|[,)#;]|$))""" % (word, word), re.M
            )
            texts = self._texts.items()
            self._naming[stem] = {each: text for each, text in texts if stem in text and in_a_path.search(text)}
        return self._naming[stem]

    @cached_property
    def _texts(self) -> dict[Source, bytes]:
        """Of the files that could call Python code. In a large tree, `Source.text` reads the disk each time."""
        kind = self.workspace.kind
        texts = (
            (each, each.text) for each in self.workspace.sources if kind(each) in (FileKind.PYTHON, FileKind.OTHER)
        )
        return {each: text for each, text in texts if b"import" in text}

    def resolve(self, importer: Source, name: str, level: int = 0) -> list[Path]:
        """The paths in the tree that an import may name."""
        key = (importer.path.parent, name, level)
        if key not in self._resolved:
            self._resolved[key] = self._resolve(importer, name, level)
        return self._resolved[key]

    def _resolve(self, importer: Source, name: str, level: int) -> list[Path]:
        parts = name.split(".") if name else []
        if level:
            return [parent.joinpath(*parts) for parent in list(importer.path.parents)[level - 1 : level]]
        roots = self._roots.get(parts[0], set())
        near = [root for root in importer.path.parents if root in roots and self.exists(root.joinpath(*parts))]
        far = [root for root in sorted(roots) if root not in self.by_path and self.exists(root.joinpath(*parts))]
        return [root.joinpath(*parts) for root in near[:1] or far]

    def exists(self, path: Path) -> bool:
        return path.parent in self._roots.get(path.name, ())

    @cached_property
    def _roots(self) -> dict[str, set[Path]]:
        """The folders that hold a module or a package of each name."""
        roots: dict[str, set[Path]] = {}
        for path in self.by_path:
            while path.name and path.parent not in roots.setdefault(path.name, set()):
                roots[path.name].add(path.parent)
                path = path.parent
        return roots


def import_path(source: Source) -> Path:
    return source.path.parent if source.path.stem == "__init__" else source.path.with_suffix("")


def _parse(text: bytes) -> ast.Module:
    # Columns count UTF-8 bytes, so each byte that is not UTF-8 becomes one ASCII letter.
    code = re.sub("[\udc80-\udcff]", "x", text.removeprefix(codecs.BOM_UTF8).decode(errors="surrogateescape"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(code)
