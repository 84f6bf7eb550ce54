"""Every place that may refer to a function, a class or a variable. Each is understood, or counts as unreadable."""

import re
from collections.abc import Callable, Iterable
from functools import cache, partial

from ptxfix import _ir as ir
from ptxfix._errors import LimitError
from ptxfix._frontends.cuda.lookup import Names
from ptxfix._frontends.cuda.outline import Chunk
from ptxfix._frontends.cuda.search import Occurrence
from ptxfix._frontends.cuda.syntax import Unit
from ptxfix._frontends.cuda.tree import Tree
from ptxfix._frontends.cuda.units import Units
from ptxfix._model import Step
from ptxfix._program import Mentions
from ptxfix._source import Source, Span

_BEFORE_MEMBER = re.compile(rb"(?:\.|->|::)\s*(?:template\s+)?$")
_NAMESPACE_HEAD = re.compile(rb"namespace[\w\s:]*$")


class MentionFinder:
    def __init__(self, tree: Tree, units: Units, names: Names) -> None:
        self._tree = tree
        self._includes = tree.preprocessor.includes
        self._units = units
        self._names = names
        self._batches: dict[tuple[str, Source, object, str], list[Callable[[], Mentions]]] = {}

    def batches(self, name: str, home: ir.Function, spelled: str = "") -> list[Callable[[], Mentions]]:
        """One for each file that holds the word, then one for other kinds of file, and one for pasted names.

        `spelled` narrows the search to the home's own class and the places that read so.
        """
        key = (name, home.span.source, (home.record, bool(home.defines or home.this), self._is_linked(home)), spelled)
        if key not in self._batches:
            own, sources = home.span.source, self._tree.search.files_with(name)
            if home.defines or home.this:  # an object's class is declared wherever its methods are called
                nears = [self._includes.near(each) for each in self._class_homes(name, home)]
                sources = [each for each in sources if any(each in near for near in nears)]
            if spelled:
                sources = [each for each in sources if each is own or spelled.encode("latin-1") in each.text]
            # A forwarded pack is the caller most likely to end a trace, and so to spare it the other files.
            forwarding = [each for each in self._tree.survey.forwarding(name) if each in sources] if sources[1:] else []
            sources = list(dict.fromkeys([*forwarding, *sorted(sources, key=lambda each: each is not own)]))
            batches = [partial(self._in_file, name, home, each, spelled) for each in sources]
            self._batches[key] = [
                cache(each)
                for each in (*batches, partial(self._in_text, name, home), partial(self._pasted, name, home))
            ]
        return self._batches[key]

    def _class_homes(self, name: str, home: ir.Function) -> set[Source]:
        """A virtual method is also called where only a base is known."""
        homes = {home.span.source, *([home.record.home.span.source] if home.record else [])}
        if home.this and home.record and home.record.bases:
            virtual = re.compile(rb"virtual\b[^;{]*\b%b\b" % re.escape(name.encode("latin-1")))
            homes |= {each for each in self._tree.survey.holders(name, home.span.source) if virtual.search(each.text)}
        return homes

    def _is_linked(self, home: ir.Function) -> bool:
        """Whether a prototype can reach it from another translation unit."""
        file = self._tree.preprocessor.file(home.span.source)
        chunk = self._tree.scopes.outline(file).chunk_at(home.span.start)
        is_inline = chunk is not None and b"inline" in chunk.head.partition(b"(")[0]
        return not (home.is_internal or home.defines or is_inline)

    def _in_file(self, name: str, home: ir.Function, source: Source, spelled: str) -> Mentions:
        def is_wanted(text: bytes, start: int, end: int) -> bool:
            is_inside = home.record is not None and home.record.home.span.encloses(Span(source, start, end))
            return is_inside or text.endswith(spelled.encode("latin-1"), 0, end)

        occurrences = self._tree.search.in_code(name, source, is_wanted if spelled else None)
        mentions = self._at(name, home, (each for each in occurrences if self._can_reach(each.file.source, name, home)))
        mentions.unreadable += _that_can_call(home, self._tree.stray_names.in_literals(name, source))
        return mentions

    def _can_reach(self, source: Source, name: str, home: ir.Function) -> bool:
        """Not a file that shares no unit with the home, and has a definition of its own, as generated kernels do."""
        is_near = source in self._includes.near(home.span.source)
        if is_near or home.record or self._tree.reads_everything or self._is_linked(home):
            return True
        settled = self._tree.settled_names
        if (name, source) not in settled:
            settled[name, source] = self._names.is_settled_in(name, source)
        return not settled[name, source]

    def _pasted(self, name: str, home: ir.Function) -> Mentions:
        own = home.span.source
        is_linked = self._is_linked(home) and not self._tree.preprocessor.is_header(own)
        viewpoints = [own, *(self._tree.survey.holders(name, own) if is_linked else ())]
        uses = (each for source in viewpoints for each in self._tree.pasting.uses_that_make(name, source))
        mentions = self._at(name, home, uses)
        mentions.unreadable += self._tree.stray_names.spliced(name)
        return mentions

    def _in_text(self, name: str, home: ir.Function) -> Mentions:
        return Mentions(unreadable=_that_can_call(home, self._tree.stray_names.in_other_files(name)))

    def _at(self, name: str, home: ir.Function, occurrences: Iterable[Occurrence]) -> Mentions:
        mentions = Mentions()
        chunks: dict[Chunk, Occurrence] = {}
        for occurrence in occurrences:
            if chunk := self._tree.scopes.outline(occurrence.file).chunk_at(occurrence.start):
                chunks.setdefault(chunk, occurrence)
            elif not _NAMESPACE_HEAD.search(occurrence.file.masked, max(occurrence.start - 80, 0), occurrence.start):
                note = f"`{name}` is named in code whose brackets do not match"
                mentions.unreadable.append(Step(occurrence.span, note))
        for chunk, occurrence in chunks.items():
            try:
                for unit in self._units.of(chunk):
                    _collect(name, home, unit, mentions)
            except LimitError as error:
                mentions.unreadable.append(Step(occurrence.span, f"`{name}` is named here, where {error}"))
        return mentions


def _that_can_call(home: ir.Function, steps: Iterable[Step]) -> list[Step]:
    """Text outside a class can call its members only through an object or the class's name."""

    def can_call(span: Span) -> bool:
        before = span.source.text[max(span.start - 24, 0) : span.start]
        defines_class = home.record is not None and home.record.name.encode("latin-1") in span.source.text
        return home.record is None or not span.text or defines_class or _BEFORE_MEMBER.search(before) is not None

    return list({step.span.source: step for step in reversed(list(steps)) if can_call(step.span)}.values())


def _collect(name: str, home: ir.Function, unit: Unit, mentions: Mentions) -> None:
    linked = set()
    for function in unit.lowered(name):
        for node in function.links.named.get(name, ()):
            linked.add(node)
            mentions.nodes.append((function, node))
            if isinstance(node, ir.Member):
                mentions.template_ids.append(ir.Name(node.span, name, function, arguments=node.arguments))
    for each in unit.names.get(name, ()):
        mentions.template_ids.append(each)
        is_understood = each in linked or each in unit.instantiations
        means_something_else = each.parameter or each.alias
        if not is_understood and not means_something_else and not home.defines:
            mentions.loose.append(each)
    if name in unit.unreadable:
        mentions.unreadable.append(unit.unreadable[name])
