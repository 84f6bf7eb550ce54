"""A change as files that nvcc can take. CUDA in a string, and a Python kernel's opcode, each become a file."""

import ast
from collections.abc import Iterable
from dataclasses import replace

from ptxfix._frontends.embedded_sources import embedded_sources
from ptxfix._model import Basis, Language, Site
from ptxfix._ptx.bulk import CLUSTER, CTA, bulk_copies
from ptxfix._source import Edit, Source, Span
from ptxfix._verify.outline import outline
from ptxfix._verify.probes import instruction_probe
from ptxfix._verify.revision import Revision, Side, Subject

_MARK = "/*ptxfix*/"


class Change:
    def __init__(self, revisions: Iterable[Revision]) -> None:
        self.real = tuple(revisions)
        self._by_path = {revision.old.path: revision for revision in self.real}

    @property
    def revisions(self) -> list[Revision]:
        """The real files, and those that were made for subjects so far."""
        return list(self._by_path.values())

    def edited(self, site: Site) -> Subject:
        """A site of the old tree, with its own edits."""
        revision = self._revision(site.span.source)
        written = (self._revision(edit.span.source).written[edit] for edit in site.edits)
        places = (revision.forward(site.span), *(each for each in written if _is_own(each, revision)))
        subject = Subject(site.span, revision, site.span, places, site.opcode, site.basis)
        return self._lifted(subject, site.language, Side.BEFORE)

    def patched(self, span: Span, opcode: str, language: Language) -> Subject:
        """A copy of the new tree."""
        revision = self._revision(span.source)
        place = Span(revision.new, span.start, span.end)
        return self._lifted(Subject(span, revision, revision.backward(place), (place,), opcode), language, Side.AFTER)

    def staying(self, site: Site) -> Subject:
        """A site of either tree that keeps its form. It adds no file to build."""
        if site.span.source.path not in self._by_path:
            return Subject(site.span, Revision(site.span.source, ()), site.span, (site.span,), site.opcode)
        known = dict(self._by_path)
        is_new = site.span.source.data == self._revision(site.span.source).new.data
        subject = self.patched(site.span, site.opcode, site.language) if is_new else self.edited(site)
        self._by_path = known
        return subject

    def _revision(self, source: Source) -> Revision:
        return self._by_path.get(source.path) or Revision(source, ())

    def _lifted(self, subject: Subject, language: Language, side: Side) -> Subject:
        if language not in (Language.PYTHON, Language.EMBEDDED_CUDA):
            return subject
        if fault := _new_syntax_error(subject.revision):
            return replace(subject, fault=fault)
        return (language is Language.EMBEDDED_CUDA and self._in_string(subject, side)) or self._alone(subject)

    def _in_string(self, subject: Subject, side: Side) -> Subject | None:
        """The subject in the text of its string, if that can be had on both sides."""
        host = subject.revision
        spans = {Side.BEFORE: subject.anchor, Side.AFTER: subject.places[0]}
        start = spans[side]._replace(end=spans[side].start)
        marked = Source(host.old.path, host.old.name, start.source.edited([Edit(start, _MARK.encode())]))
        text = next((text for _, text in embedded_sources(marked) if _MARK in text), None)
        strings = {each: _string_at(span) for each, span in spans.items()}
        old, new = strings[Side.BEFORE], strings[Side.AFTER]
        if text is None or old is None or new is None:
            return None
        revision = self._added(host.old, f"{old[0].line}.cu", old[1], new[1])
        offset = _encoded(text).index(_MARK.encode())
        found = Span(revision.on(side), offset, offset + 1)
        if side is Side.AFTER:
            return replace(subject, revision=revision, anchor=revision.backward(found), places=(found,))
        statement = outline(revision.old).statements(found) or found
        beside = (now for edit, now in revision.written.items() if outline(revision.old).touch(edit.span, statement))
        return replace(subject, revision=revision, anchor=found, places=(revision.forward(statement), *beside))

    def _alone(self, subject: Subject) -> Subject:
        """Only a run would build a Python kernel or fill a template, so the instruction is assembled alone."""
        copies = bulk_copies(subject.opcode)
        if not copies:
            return subject
        old, new = (instruction_probe(copies[0], space) for space in (CLUSTER, CTA))
        revision = self._added(subject.revision.old, f"{subject.shown.line}:{subject.shown.column}.ptx", old, new)
        (edit,) = revision.edits
        basis = Basis.ASSUMED if subject.basis is Basis.TRAP else subject.basis  # the probe has no operands to check
        return replace(subject, revision=revision, anchor=edit.span, places=(revision.written[edit],), basis=basis)

    def _added(self, host: Source, suffix: str, old: str, new: str) -> Revision:
        """It stands beside its host, where its includes are found."""
        path = host.path.with_name(f"{host.path.name}:{suffix}")
        if path not in self._by_path:
            self._by_path[path] = Revision.between(Source(path, f"{host.name}:{suffix}", _encoded(old)), _encoded(new))
        return self._by_path[path]


def _is_own(written: Span, revision: Revision) -> bool:
    """A macro that an edit brings in may serve other sites too, so it says nothing about where this one is."""
    names = {macro.name for macro in outline(written.source).macros_in(written)}
    is_shared = names and names.isdisjoint(macro.name for macro in outline(revision.old).macros)
    return not is_shared or outline(written.source).statements(written) is not None


def _string_at(place: Span) -> tuple[Span, str] | None:
    strings = embedded_sources(place.source)
    return next(((span, text) for span, text in strings if span.start <= place.start < span.end), None)


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")


def _new_syntax_error(revision: Revision) -> str:
    def error(source: Source) -> str:
        try:
            ast.parse(source.text)
        except (SyntaxError, ValueError, RecursionError) as fault:
            return f"{source.name} no longer parses: {fault}"
        return ""

    return "" if revision.old.path.suffix.lower() != ".py" or error(revision.old) else error(revision.new)
