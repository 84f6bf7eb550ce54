"""Find the user's lines that lead to a copy in a library's own headers. Rules say which names do."""

import re
from collections.abc import Iterator, Sequence

from ptxfix._cuda import lookup
from ptxfix._cuda.calls import Call, calls_in
from ptxfix._cuda.copies import Copy
from ptxfix._cuda.tree import Tree
from ptxfix._finding import Finding
from ptxfix._model import Language, Skipped
from ptxfix._ptx.bulk import bulk_copies
from ptxfix._rulebook import Rule
from ptxfix._source import Source, Span

(COPY,) = bulk_copies("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes")
_UNICAST = re.compile(rb"shared::cluster\.global(?![\w.:]*multicast)")
_IS_PIPELINE = re.compile(rb"\bmake_pipeline\s*\(|\bpipeline\s*<[^<>]*>[\s&]*\w")
_PASTED_START = re.compile(rb"\b([A-Z]\w{7,})\s*##")
_IS_A_SIZE = re.compile(r"^(?:[\w :]*(?:sizeof|aligned_size_t)|\d|\w+ \* sizeof)")
_ON_THE_HOST = ("host", "seq", "omp", "tbb", "cpp")


class LibraryCalls:
    def __init__(self, tree: Tree, rules: Sequence[Rule]) -> None:
        self._tree = tree
        self._names = [(name, name.rpartition("::")[2].encode(), rule) for rule in rules for name in rule.form.calls]
        words = {word for _, word, _ in self._names}
        self._stems = [word for word in words if not any(other in word for other in words - {word})]

    def find(self, source: Source) -> Iterator[Copy]:
        tree, text = self._tree, source.text
        if tree.is_library(source) or not any(each in text for each in self._stems):
            return
        present = [each for each in self._names if each[1] in text and tree.workspace.is_selected(source)]
        for name, word, rule in present:
            if word == b"transform" and b"thrust" not in text:  # by far the commonest of these words
                continue
            calls = {each.name: each for each in calls_in(tree.file(source), re.compile(re.escape(word) + rb"\b"))}
            for call in calls.values():
                if self._may_be(call, name):
                    is_fixed = bool(rule.form.holder) and self._is_fixed(source, rule.form.holder.encode())
                    is_live = not is_fixed and tree.is_live(call.span)
                    finding = Finding(
                        call.span, COPY, Language.CUDA, is_live=is_live, is_fixed=is_fixed, library_call=name
                    )
                    yield Copy(finding, call.span)

    def pasted(self, source: Source) -> Iterator[Skipped]:
        tree = self._tree
        may_paste = b"##" in source.text and not tree.is_library(source) and tree.workspace.is_selected(source)
        for found in _PASTED_START.finditer(source.text) if may_paste else ():
            if any(word.startswith(found[1]) for _, word, _ in self._names):
                line = source.line_of(found.start())
                yield Skipped(source.name, f"line {line} may paste the name of a library's copy, which is not followed")

    def _may_be(self, call: Call, name: str) -> bool:
        """An unqualified name may be found through its arguments' types."""
        tree, (*namespaces, last) = self._tree, name.split("::")
        is_a_memcpy = last.startswith("memcpy_async")
        if is_a_memcpy and call.arguments and not _may_have_a_barrier(tree, call):
            return False
        if last.islower() and call.file.masked.startswith(b"::", call.span.end):  # a namespace of that name
            return False
        first_words = [each.text for each in call.arguments[0]] if call.arguments else []
        if "thrust" in first_words and first_words[-1] in _ON_THE_HOST:
            return False
        if any(lookup.is_in_namespace(tree, call, each) for each in namespaces):
            return True
        if last.isupper():  # such a name needs no namespace to tell it from others
            return not lookup.is_the_programs_own(tree, call)
        if namespaces and not any(each.startswith(f"{namespaces[0]}/") for each in self._headers_near(call)):
            return False
        if not (is_a_memcpy and call.arguments):
            return not call.qualifier and not lookup.is_the_programs_own(tree, call)
        if call.qualifier and lookup.is_in_namespace(tree, call, "cooperative_groups"):
            return False
        return not call.qualifier or not lookup.is_the_programs_own(tree, call)

    def _headers_near(self, call: Call) -> Iterator[str]:
        includes = self._tree.includes
        return (each.name for file in includes.near(call.file.source) for each in includes.of(file))

    def _is_fixed(self, source: Source, holder: bytes) -> bool:
        """Whether the library is here, and gives sm_12x the cta form."""
        tree = self._tree
        files = (each for each in tree.includes.near(source) if tree.is_library(each) and holder in each.text)
        classes = (each for file in files for each in tree.definitions(file) if each.title.text.startswith(holder))
        copies = [
            Span(each.source, *found.span())
            for each in classes
            for found in _UNICAST.finditer(each.source.text, each.start, each.end)
        ]
        return bool(copies) and not any(map(tree.is_live, copies))


def _may_have_a_barrier(tree: Tree, call: Call) -> bool:
    """Only then does `memcpy_async` make a bulk copy: not with a pipeline, nor in cooperative groups' form."""
    if len(call.arguments) < 4 or not call.arguments[-1]:
        words = {each.text.encode("latin-1") for each in call.tokens}
        return call.has_a_pack or "," in tree.preprocessor.brought_by(words, call.file.source)
    last = " ".join(each.text for each in call.arguments[-1])
    if not last.isidentifier():
        return not _IS_A_SIZE.search(last) or "[" in last
    name, around = last.encode("latin-1"), tree.definition_at(call.span)
    declaration = rb"(?<![^;{}(),])[^;{}(),]*[\w>&*]\s*\b%b\b\s*(?:[;,)\[({]|=[^;]*)" % re.escape(name)
    lines = (each for each in (around.code if around else b"").split(b";") if name in each)
    declarations = [found for line in lines for found in re.findall(declaration, line + b";")]
    return not declarations or not all(map(_IS_PIPELINE.search, declarations))
