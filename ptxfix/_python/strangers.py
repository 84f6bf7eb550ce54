"""The texts that may use a peer, and that may meet a module in ways that its imports do not show."""

import os
import re
import unicodedata
from functools import cache, cached_property

from ptxfix._cuda.lexer import offsets_of, words_of
from ptxfix._cuda.word_index import WordIndex
from ptxfix._python import library
from ptxfix._python.imports import Imports, module_path
from ptxfix._python.module import UnreadableError
from ptxfix._source import Source, readable
from ptxfix._workspace import FileKind

_MAPS = re.compile(library.MAPPING.pattern.encode())
_SIGNS = (b"mapa", b"map_dsmem", b"shared_rank", b"block_rank", b"remote_view", b"2sm_")  # these are found faster
_LOADS_ANY_NAME = re.compile(rb"""resolve_name\(|entry_points\(|(?:import_module|__import__)\(\s*(?!f?["'])\w""")
_CLUSTER = re.compile(rb"cluster(?<!shared::cluster)(?<!shared__cluster)")
_IMPORTED = re.compile(rb"import\b(\s*\([^)]*|(?:[\w \t,.*]|\\\r?\n)*)")
_CONSTRUCT = re.compile(library.CLUSTER_METHOD.pattern.encode())
_NUM_CTAS = re.compile(rb"""num_ctas["']?\s*[:=]\s*+(?!1\b)""")
_LANGUAGE = rb"(?:tl|gl|triton|cute|cutlass|T|tvm)\b"
_EXTENDS_A_LANGUAGE = re.compile(
    rb"(?:setattr|vars)\(%b|[\n;] *+%b(?:\.\w+)*(?:\.__dict__|\.\w+ *=(?!=))" % (_LANGUAGE, _LANGUAGE)
)
_DATA = (".json", ".yaml", ".yml", ".toml", ".txt", ".ini", ".cfg")
_RUNS_A_FILE = re.compile(rb"""exec\((?<![\w.]exec\()(?!f?["']def )""")


class Strangers:
    """Each `refuse_` raises UnreadableError if it finds one."""

    def __init__(self, imports: Imports) -> None:
        self.imports = imports
        self._workspace = imports.workspace
        self.refuse_changers = cache(self._refuse_changers)
        self.refuse_callers = cache(self._refuse_callers)
        self._imported = cache(_imported)

    def _refuse_changers(self, module: Source) -> None:
        for text in (each for each in self._mapping if self._may_change(each, module)):
            raise UnreadableError(f"a peer's address is made in {text.name}, which may change {module.name}")

    def refuse_clusters(self, module: Source) -> None:
        """Those that no name in a kernel or its launchers leads to."""
        for text in self._extending_a_language:
            raise UnreadableError(f"a peer's address is made in {text.name}, which adds to a kernel language")
        for data in self._sizes_in_data if b"triton" in module.text else ():
            raise UnreadableError(f"{data.name} gives `num_ctas`, which any launch may take")

    def _refuse_callers(self, module: Source, name: str) -> None:
        """Of one of its variables. `package_dir`, `__path__` or a build may give a module any name."""
        is_linked = any(str(each) in self._workspace.links for each in (module.path, *module.path.parents))
        loaders = self.imports.index.loaders.get(module.path.stem, ())
        if is_linked or any(_RUNS_A_FILE.search(each.text) for each in loaders):
            raise UnreadableError(f"a link or an `exec` runs {module.name} under another name")
        word, member = name.encode(), os.fsencode(f"{module.path.stem}.{name}")
        holders = self._words.holding(word)
        named = (each for each in holders if {word, b"*"} & self._imported(each) or list(offsets_of(member, each.text)))
        strays = (each for each in named if not self._has_an_origin(each, name, module))
        unseen = (*self._loading_any_name, *self._in_other_letters.holding(word))
        for text in (each for each in (*strays, *unseen) if each is not module):
            raise UnreadableError(f"a cluster may be used in {text.name}, which may import `{name}`")

    def _may_change(self, text: Source, module: Source) -> bool:
        """As a patch of it, as data that it names, or as a variant of it that nothing imports."""
        if text in self._workspace.patches:
            return os.fsencode(module.path.name) in text.text
        if self._workspace.kind(text) is not FileKind.PYTHON:
            return text.name.endswith(_DATA) and os.fsencode(text.path.name) in module.text
        is_a_variant = text is not module and f"{text.path.stem}_".startswith(f"{module.path.stem}_")
        return is_a_variant and module.path.stem != "__init__" and not self.imports.importers(module_path(text))

    def _has_an_origin(self, text: Source, name: str, module: Source) -> bool:
        """Whether each import that may give it the name leads to a known package, or to a file that spells it."""
        imports, stem, folders = self.imports, module.path.stem, module.name.split("/")

        def is_plain(dotted: str, level: int, word: str) -> bool:
            original = (dotted.rpartition(".")[2] if word == name else name).encode()
            modules = (dotted, dotted.rpartition(".")[0])
            paths = (path for each in modules for path in imports.resolve(text.path.parent, each, level))
            files = filter(None, map(imports.files.get, paths))
            is_outside = not level and library.is_known(dotted) and dotted.partition(".")[0] not in folders
            return is_outside or any(original in each.text for each in files)

        statements = imports.index.of_file.get(text, ())
        own = [each for each in statements if {name, stem, "*"} & {each.word, each.name.rpartition(".")[2]}]
        return bool(own) and all(is_plain(each.name, each.level, each.word) for each in own)

    @cached_property
    def _loading_any_name(self) -> list[Source]:
        loaders = (each for each in self._texts if _LOADS_ANY_NAME.search(each.text))
        return [each for each in loaders if _CONSTRUCT.search(each.text)]

    @cached_property
    def _in_other_letters(self) -> WordIndex:
        """Python takes a fullwidth letter for the plain one."""
        return WordIndex((each for each in self._texts if not each.text.isascii()), _normalised_words)

    @cached_property
    def _extending_a_language(self) -> list[Source]:
        return [each for each in self._mapping if _EXTENDS_A_LANGUAGE.search(each.text)]

    @cached_property
    def _sizes_in_data(self) -> list[Source]:
        return [each for each in self._workspace.sources if each.name.endswith(_DATA) and _NUM_CTAS.search(each.text)]

    @cached_property
    def _words(self) -> WordIndex:
        return WordIndex(self._texts)

    @cached_property
    def _texts(self) -> list[Source]:
        workspace = self._workspace
        scripts = (each for each in workspace.sources if workspace.kind(each) not in (FileKind.CUDA, FileKind.PTX))
        texts = (*scripts, *workspace.patches, *workspace.instructions)
        return [each for each in texts if _CLUSTER.search(each.text) or _maps(each)]

    @cached_property
    def _mapping(self) -> list[Source]:
        return list(filter(_maps, self._texts))


def _imported(source: Source) -> set[bytes]:
    """The words after each `import`, in a string or in prose too, and any `*`."""
    lists = b" ".join(_IMPORTED.findall(source.text))
    return words_of(lists) | {b"*"} if b"*" in lists else words_of(lists)


def _normalised_words(source: Source) -> bytes:
    words = (each for each in words_of(source.text) if not each.isascii())
    return unicodedata.normalize("NFKC", readable(b" ".join(words))).encode()


def _maps(source: Source) -> bool:
    return any(sign in source.text for sign in _SIGNS) and _MAPS.search(source.text) is not None
