"""Find the user's lines that lead to a copy in a library's own headers. Rules say which names do."""

import re
from collections.abc import Iterator, Sequence

from ptxfix._cuda import lookup
from ptxfix._cuda.calls import Call, calls_in
from ptxfix._cuda.copies import Copy
from ptxfix._cuda.tree import Tree
from ptxfix._finding import Finding
from ptxfix._model import Language
from ptxfix._ptx.bulk import bulk_copies
from ptxfix._rulebook import Rule
from ptxfix._source import Source, Span

(COPY,) = bulk_copies("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes")
_UNICAST = re.compile(rb"shared::cluster\.global(?![\w.:]*multicast)")
_IS_PIPELINE = re.compile(rb"make_pipeline|\bpipeline\s*<")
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

    def _may_be(self, call: Call, name: str) -> bool:
        """An unqualified name may be found through its arguments' types."""
        *namespaces, last = name.split("::")
        if last.startswith("memcpy_async") and not (_may_have_a_barrier(self._tree, call) or _is_left_to_a_macro(call)):
            return False
        first_words = [each.text for each in call.arguments[0]] if call.arguments else []
        if "thrust" in first_words and first_words[-1] in _ON_THE_HOST:
            return False
        if any(lookup.is_in_namespace(self._tree, call, each) for each in namespaces):
            return True
        if call.qualifier:
            return False
        if namespaces and not any(each.startswith(f"{namespaces[0]}/") for each in self._headers_near(call)):
            return False
        takes_a_barrier = last.startswith("memcpy_async") and "cuda/barrier" in self._headers_near(call)
        return takes_a_barrier or not lookup.is_the_programs_own(self._tree, call)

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


def _is_left_to_a_macro(call: Call) -> bool:
    """The name alone, in a macro's body or as its argument."""
    file, (_, start, end) = call.file, call.span
    return not call.arguments and (file.directive_at(start) is not None or file.masked.startswith((b")", b","), end))


def _may_have_a_barrier(tree: Tree, call: Call) -> bool:
    """Only then does `memcpy_async` make a bulk copy: not with a pipeline, nor in cooperative groups' form."""
    if len(call.arguments) < 4 or not call.arguments[-1]:
        words = {each.text.encode("latin-1") for each in call.tokens}
        is_open = not words.isdisjoint((b"...", b"__VA_ARGS__"))
        return is_open or "," in tree.preprocessor.brought_by(words, call.file.source)
    last = " ".join(each.text for each in call.arguments[-1])
    if not last.isidentifier():
        return not _IS_A_SIZE.search(last) or "[" in last
    name, around = last.encode("latin-1"), tree.definition_at(call.span)
    declaration = rb"(?<![^;{}(),])[^;{}(),]*[\w>&*]\s*\b%b\b\s*(?:[;,)\[({]|=[^;]*)" % re.escape(name)
    lines = (each for each in (around.code if around else b"").split(b";") if name in each)
    declarations = [found for line in lines for found in re.findall(declaration, line + b";")]
    return not declarations or not all(map(_IS_PIPELINE.search, declarations))
