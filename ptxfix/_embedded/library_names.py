"""The names that lead to a copy in a library's headers, where a string or a template spells them."""

import re
from collections.abc import Iterator, Sequence

from ptxfix._cuda.files import Region
from ptxfix._cuda.lexer import starting_word
from ptxfix._cuda.library_calls import COPY
from ptxfix._cuda.tree import Tree
from ptxfix._finding import Finding
from ptxfix._model import Language
from ptxfix._rulebook import Rule
from ptxfix._source import Source, Span

_COMMENT = re.compile(rb"//|(?:^|\s)#\s")


class LibraryNames:
    def __init__(self, tree: Tree, rules: Sequence[Rule]) -> None:
        """`memcpy_async` is left to `opcodes`, since only its arguments tell whether it makes a bulk copy."""
        self._tree = tree
        self._names = {name: _use_of(name) for rule in rules for name in rule.form.calls if "memcpy_async" not in name}

    def find(self, source: Source) -> Iterator[Finding]:
        tree, text = self._tree, source.text
        is_cpp = tree.includes.is_cpp(source)
        if not (b'R"' in text or b'"#include' in text if is_cpp else b"#include" in text):
            return
        for name, use in self._names.items():
            for span in (Span(source, *each.span()) for each in use.finditer(text)):
                is_text = not is_cpp or tree.file(source).region_at(span.start) is Region.LITERAL
                if is_text and not _COMMENT.search(text[text.rfind(b"\n", 0, span.start) + 1 : span.start]):
                    yield Finding(span, COPY, Language.EMBEDDED_CUDA, library_call=name)


def _use_of(name: str) -> re.Pattern[bytes]:
    """A name in capitals needs no namespace to tell it from others."""
    last = name.rpartition("::")[2]
    return re.compile(starting_word((last if last.isupper() else name).encode()) + rb"(?=\s*(?:[(<>{,;]|::))")
