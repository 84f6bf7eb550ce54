"""Which file an import names, and which files can name a module's variables. No file is parsed for it."""

import re
import string
import sys
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from ptxfix._closure import closure
from ptxfix._python import library
from ptxfix._source import Source
from ptxfix._workspace import FileKind, Workspace

_IMPORT = re.compile(rb"import\b(?:[ \t]|\\\r?\n)*+(\((?:#[^\r\n]*|[^)#])*+|(?:[^\\\r\n#;]++|\\\r?\n)*+)")
_IMPORTED = re.compile(r"#[^\r\n]*|([\w.]+|\*)(?:[\s\\]+as[\s\\]+(\w+))?")
_FROM = re.compile(rb"from[\s\\]*+(\.*)[ \t]*([\w.]*)[\s\\]*(?=import\b)")
_STARTS_A_STATEMENT = re.compile(rb"(?:\A|[\r\n;:\xbf\"']|\\n)[ \t\f]*\Z")
_STORE = re.compile(rb"[\n;] *+(?:(?:if|else|try)\b[^\n:]*: *)?(?!self\.)(?:\w++\.)++(\w++) ?=(?!=)")
_PATCH = re.compile(rb"""(?:setattr|patch|patch\.object)\((?:[\w.]+, )?["'](?:\w+\.)*(\w+)""")
_WORDS = (string.ascii_letters + string.digits + "_ ").encode()
_LOADER = re.compile(rb"importlib|runpy|pkgutil|mock")
_LOADING = (b"__import__", b"sys.modules", b"exec(", b"monkeypatch")
_MODULE_NAME = re.compile(rb"""["'][\w./{}]*?(?:(\w++)[./])?(\w++)["']""")

Spelling = tuple[Source, str]  # a file, and the word for something in it


def module_path(source: Source) -> Path:
    """The path that an import names: a package's folder, or a file's path less its suffix."""
    return source.path.parent if source.path.stem == "__init__" else source.path.with_suffix("")


def without_imports(text: bytes) -> bytes:
    return _IMPORT.sub(b"", text)


def _may_say(file: Source, word: str) -> bool:
    return word.encode() in file.text or b"import *" in file.text


class _Import(NamedTuple):
    file: Source
    name: str  # dotted
    level: int
    word: str  # that stands for the module in the file; "" where only names are taken from it


class _Index:
    """The import statements of every file, as its text shows them."""

    def __init__(self) -> None:
        self.imports: dict[str, list[_Import]] = defaultdict(list)  # by the last word of the module
        self.of_file: dict[Source, list[_Import]] = defaultdict(list)  # those that give it a word
        self.dynamic: dict[Source, None] = {}  # the files that get at modules by a string, as `import_module` does
        self.loaders: dict[str, list[Source]] = defaultdict(list)  # those of them whose strings end in each word
        self._words: dict[Source, dict[str, set[str]]] = {}  # that each file imports, and their new names

    def add(self, file: Source) -> None:
        text, words = file.text, self._words.setdefault(file, {})
        origins = {each.end(): (each[2].decode(), len(each[1])) for each in _FROM.finditer(text)}
        for statement in (found := list(_IMPORT.finditer(text))):
            origin, level = origins.get(statement.start(), ("", 0))
            if origin or level:
                last = origin.rpartition(".")[2] or file.path.parts[-level - 1 :][0]
                self.imports[last].append(_Import(file, origin, level, ""))
            elif not _STARTS_A_STATEMENT.search(text[max(statement.start() - 40, 0) : statement.start()]):
                continue
            for name, rename in _IMPORTED.findall(statement[1].decode(errors="replace")):
                last, first = name.rpartition(".")[2], name.partition(".")[0]
                words.setdefault(last, set()).add(rename or last)
                words.setdefault(rename, set())
                taken = _Import(file, f"{origin}.{name}".lstrip("."), level, rename or last)
                self.imports[last].append(taken)
                self.of_file[file].append(taken)
                if first != name and not rename:
                    words.setdefault(first, set())
                    self.imports[first].append(_Import(file, first, 0, first))
        statements = " ".join(name for name, _ in origins.values()).encode() + b" ".join(each[0] for each in found)
        if _LOADER.search(statements) or any(each in text for each in _LOADING):
            self.dynamic[file] = None
            for word in {word for ending in _MODULE_NAME.findall(text) for word in ending}:
                self.loaders[word.decode()].append(file)

    def renamed(self, files: Iterable[Source], word: str) -> set[Spelling]:
        return {(file, each) for file in files for each in (word, *self._words[file].get(word, ()))}

    def passes_on(self, file: Source, word: str) -> bool:
        return word in self._words[file] or "*" in self._words[file]


class Imports:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.resolve = cache(self._resolve)
        self.holders = cache(self._holders)
        self.importers = cache(self._importers_of)

    @cached_property
    def files(self) -> dict[Path, Source]:
        sources = (each for each in self.workspace.sources if self.workspace.kind(each) is FileKind.PYTHON)
        return {module_path(source): source for source in sources}

    def exists(self, path: Path) -> bool:
        return path.parent in self._folders.get(path.name, ())

    def spellings(self, source: Source, name: str) -> set[Spelling]:
        """Where a variable of this file may be named. Templates, notebooks and broken files count."""

        def onward(found: Spelling) -> set[Spelling]:
            file, word = found
            is_lazy = file in self.index.dynamic and b"__getattr__" in file.text and word.encode() in file.text
            if found != (source, name) and not is_lazy and not self.index.passes_on(file, word):
                return set()
            path = module_path(file)
            files = [*(each.file for each in self.importers(path)), *(each for each, _ in self.holders(path))]
            return self.index.renamed([*files, *self.index.loaders.get(path.name, ())], word)

        return closure([(source, name)], onward)

    def _holders(self, path: Path) -> set[Spelling]:
        """Where the module itself may be named, as it is in `api.kernels.load` by a file that imports only `api`."""

        def onward(found: Spelling) -> set[Spelling]:
            importers = self.importers(module_path(found[0])) if self.index.passes_on(*found) else ()
            return self.index.renamed((each.file for each in importers if _may_say(each.file, found[1])), found[1])

        direct = {(each.file, each.word) for each in self.importers(path) if each.word}
        above = {(each.file, each.word) for folder in path.parents for each in self.importers(folder) if each.word}
        spelled = (
            file for file, word in above for it in (word, path.parent.name) if f"{it}.{path.name}".encode() in file.text
        )
        return closure(direct, onward) | {(file, path.name) for file in spelled}

    def _importers_of(self, path: Path) -> list[_Import]:
        found = self.index.imports.get(path.name, ())
        return [each for each in found if path in self.resolve(each.file.path.parent, each.name, each.level)]

    def _resolve(self, folder: Path, name: str, level: int = 0) -> list[Path]:
        """The paths in the tree that an import may name. Since `sys.path` is unknown, there may be several."""
        parts, above = name.split(".") if name else [], [folder, *folder.parents]
        if library.is_kernel_language("." * level + name):
            return []
        if level or not parts:
            return [each.joinpath(*parts) for each in above[level - 1 : level]]
        roots = [root for root in sorted(self._folders.get(parts[0], ())) if self.exists(root.joinpath(*parts))]
        if parts[0] in sys.stdlib_module_names:
            roots = [root for root in roots if root in above and root not in self.files]
        outside_packages = [root for root in roots if root not in self.files or root == folder]
        return [root.joinpath(*parts) for root in outside_packages or roots]

    @cached_property
    def _folders(self) -> dict[str, set[Path]]:
        """The folders that hold a module or a package of each name."""
        folders: dict[str, set[Path]] = {}
        for path in self.files:
            while path.name and path.parent not in folders.setdefault(path.name, set()):
                folders[path.name].add(path.parent)
                path = path.parent
        return folders

    @cached_property
    def patchers(self) -> dict[str, list[Source]]:
        """The files that set an attribute of this name."""
        found = defaultdict(list)
        for file in self.files.values():
            text = file.text  # the two quick looks spare most of a large tree's bytes the patterns
            stores = _STORE.findall(text) if b".=" in text.translate(None, _WORDS) else []
            patches = _PATCH.findall(text) if file in self.index.dynamic or b"setattr(" in text else []
            for word in {*stores, *patches}:
                found[word.decode()].append(file)
        return found

    @cached_property
    def index(self) -> _Index:
        index, workspace = _Index(), self.workspace
        for source in workspace.sources:
            if workspace.kind(source) not in (FileKind.CUDA, FileKind.PTX):
                index.add(source)
        return index
