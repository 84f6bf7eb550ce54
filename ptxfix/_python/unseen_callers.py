"""The texts that may use a peer, and that may call into a module in ways that its imports do not show."""

import os
import re
import unicodedata
from functools import cache, cached_property

from ptxfix._cuda.lexer import offsets_of, words_of
from ptxfix._cuda.word_index import WordIndex
from ptxfix._python import library
from ptxfix._python.imports import Imports
from ptxfix._python.module import UnreadableError
from ptxfix._python.peer_texts import PeerTexts
from ptxfix._source import Source, readable

_LOADS_ANY_NAME = re.compile(rb"""resolve_name\(|entry_points\(|(?:import_module|__import__)\(\s*(?!f?["'])\w""")
_IMPORTED = re.compile(rb"import\b(\s*\([^)]*|(?:[\w \t,.*]|\\\r?\n)*)")
_CONSTRUCT = re.compile(library.CLUSTER_METHOD.pattern.encode())
_RUNS_A_FILE = re.compile(rb"""exec\((?<![\w.]exec\()(?!f?["']def )""")


class UnseenCallers:
    """`refuse` raises UnreadableError if it finds one."""

    def __init__(self, imports: Imports, texts: PeerTexts) -> None:
        self._imports = imports
        self._workspace = imports.workspace
        self._texts = texts
        self._imported = cache(_imported)
        self.refuse = cache(self._refuse)

    def _refuse(self, module: Source, name: str) -> None:
        """Of one of its variables. `package_dir`, `__path__` or a build may give a module any name."""
        is_linked = any(str(each) in self._workspace.links for each in (module.path, *module.path.parents))
        loaders = self._imports.index.loaders.get(module.path.stem, ())
        if is_linked or any(_RUNS_A_FILE.search(each.text) for each in loaders):
            raise UnreadableError(f"a link or an `exec` runs {module.name} under another name")
        word, member = name.encode(), os.fsencode(f"{module.path.stem}.{name}")
        holders = self._words.holding(word)
        named = (each for each in holders if {word, b"*"} & self._imported(each) or list(offsets_of(member, each.text)))
        strays = (each for each in named if not self._has_an_origin(each, name, module))
        unseen = (*self._loading_any_name, *self._in_other_letters.holding(word))
        for text in (each for each in (*strays, *unseen) if each is not module):
            raise UnreadableError(f"a cluster may be used in {text.name}, which may import `{name}`")

    def _has_an_origin(self, text: Source, name: str, module: Source) -> bool:
        """Whether each import that may give it the name leads to a known package, or to a file that spells it."""
        imports, stem, folders = self._imports, module.path.stem, module.name.split("/")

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
        loaders = (each for each in self._texts.all if _LOADS_ANY_NAME.search(each.text))
        return [each for each in loaders if _CONSTRUCT.search(each.text)]

    @cached_property
    def _in_other_letters(self) -> WordIndex:
        """Python takes a fullwidth letter for the plain one."""
        return WordIndex((each for each in self._texts.all if not each.text.isascii()), _normalised_words)

    @cached_property
    def _words(self) -> WordIndex:
        return WordIndex(self._texts.all)


def _imported(source: Source) -> set[bytes]:
    """The words after each `import`, in a string or in prose too, and any `*`."""
    lists = b" ".join(_IMPORTED.findall(source.text))
    return words_of(lists) | {b"*"} if b"*" in lists else words_of(lists)


def _normalised_words(source: Source) -> bytes:
    words = (each for each in words_of(source.text) if not each.isascii())
    return unicodedata.normalize("NFKC", readable(b" ".join(words))).encode()
