"""A C++ repository as the proof sees it. Nothing is parsed until a trace asks."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from ptxfix import _ir as ir
from ptxfix import _limits
from ptxfix._errors import LimitError
from ptxfix._frontends.cuda.files import Directive
from ptxfix._frontends.cuda.includes import Includes
from ptxfix._frontends.cuda.library import Library
from ptxfix._frontends.cuda.lookup import Names, home
from ptxfix._frontends.cuda.mentions import MentionFinder
from ptxfix._frontends.cuda.preprocessor import Preprocessor
from ptxfix._frontends.cuda.search import Occurrence, Search
from ptxfix._frontends.cuda.syntax import Unit
from ptxfix._frontends.cuda.targets import BEFORE_SM_12X, LATER, SM_12X
from ptxfix._frontends.cuda.units import Units
from ptxfix._model import Guard, Options, Step
from ptxfix._program import Lookup, Mentions, Program
from ptxfix._source import Source, Span
from ptxfix._workspace import Workspace

_NEIGHBOUR_BYTES = 1_500_000  # how much code is searched for a call that names nothing
_MUTABLE_FIELD = re.compile(rb"\bmutable\s+(?!noexcept|constexpr)\w")
_BASES = 32
_RANK_SPELLINGS = (b"<< 24", b"<<24", b"1000000", b"16777216", b"FEFFFFFF", b"feffffff", b"FEffffff")


class CudaProgram(Program):
    def __init__(self, workspace: Workspace, options: Options) -> None:
        super().__init__()
        self._workspace = workspace
        self._library = Library(options.library_files)
        targets = SM_12X + LATER + (() if options.guard is Guard.ARCH else BEFORE_SM_12X)
        self.preprocessor = Preprocessor(
            Includes(workspace, options.include_dirs), targets, options.defines, self._library.macros
        )
        self.search = Search(self.preprocessor, reads_everything=options.parse_everything)
        self.units = Units(self.preprocessor, self._unit, lambda *each: self.names.names_a_type(*each))
        self.names: Names = Names(self.preprocessor, self.search, self.units, reads_everything=options.parse_everything)
        self._finder = MentionFinder(workspace, self.preprocessor, self.search, self.units)
        self._wants_every_copy = options.parse_everything or options.every_cta_copy
        self._named = {path.resolve() for path in options.paths}
        self._near_peers: dict[Source, bool] = {}
        self._with_peers: dict[Source, bool] = {}
        self._specialised: dict[tuple[str, str], bool] = {}
        self._known_calls: dict[ir.Call, ir.Node | None] = {}

    def may_hold_peers(self, source: Source) -> bool:
        if self._wants_every_copy:
            return True
        if source not in self._near_peers:
            self._near_peers[source] = any(map(self._makes_peers, self.preprocessor.includes.near(source)))
        return self._near_peers[source]

    def _makes_peers(self, source: Source) -> bool:
        if source not in self._with_peers:
            words = (b"mapa", *self._library.peer_makers, *_RANK_SPELLINGS)
            self._with_peers[source] = any(word in source.text for word in words)
        return self._with_peers[source]

    def why_not_traced(self, source: Source) -> str:
        """Bulk that people rarely edit would take most of a check's time and memory."""
        if self._workspace.exemption(source):
            if not self._has_too_much_bulk and _size(self.preprocessor.includes.near(source)) <= _NEIGHBOUR_BYTES:
                return ""
            why = "it lies in a large library that is not ours to edit"
        elif len(source.text) > _limits.LARGE_FILE_BYTES and source.path not in self._named and self._has_too_much_bulk:
            why = f"it lies in one of many files of over {_limits.LARGE_FILE_BYTES >> 10} KiB"
        else:
            return ""
        return f"{why}, so it was not traced; name its file to trace it"

    @cached_property
    def _has_too_much_bulk(self) -> bool:
        with_copies = (each for each in self.preprocessor.includes.sources if b"async.bulk" in each.text)
        bulk = (
            each for each in with_copies if len(each.text) > _limits.LARGE_FILE_BYTES or self._workspace.exemption(each)
        )
        return _size(bulk) > _limits.BULK_BYTES

    def unreadable_use(self, directive: Directive, uses: Sequence[Occurrence]) -> str:
        """Why a macro, or one that uses it, may be used in more places than these."""
        macro = self.preprocessor.defines.macro(directive)
        macros = dict.fromkeys([*filter(None, [macro]), *(each for use in uses for each in use.via)])
        steps = (step for each in macros for step in self._finder.outside_code(each.name, each.directive.span.source))
        return next((f"{step.note} ({step.span})" for step in steps), "")

    def functions_named(self, name: str) -> list[ir.Function]:
        return [each for each in self.names.declared(name, None, in_classes=False)[0] if isinstance(each, ir.Function)]

    def mentions(
        self, declaration: ir.Function | ir.Record, *, only_plain_calls: bool = False
    ) -> Sequence[Callable[[], Mentions]]:
        if (
            isinstance(declaration, ir.Function)
            and not declaration.name.replace("$", "_").isidentifier()
            and declaration.name.isascii()
        ):
            return ()
        if not declaration.name:
            return ()
        static_in = declaration.record if isinstance(declaration, ir.Function) and not declaration.this else None
        spelled = f"{static_in.name}::{declaration.name}" if only_plain_calls and static_in else ""
        if only_plain_calls and not spelled and self.is_crowded(declaration.name):
            return ()
        found = self._finder.batches(declaration.name, home(declaration), spelled)
        if only_plain_calls or isinstance(declaration, ir.Record):  # the last two are for strings and pasted names
            found = found[: -2 if only_plain_calls else -1]
        return [*found, *super().mentions(declaration)] if declaration in self._mentions else found

    def users(self, home: ir.Function) -> Mentions:
        found = [batch() for batch in self._finder.batches(home.name, home)]
        return Mentions(
            [node for each in found for node in each.nodes],
            unreadable=[step for each in found for step in each.unreadable],
        )

    def lookup(self, name: ir.Name) -> Lookup:
        if not name.name:
            return Lookup()
        return self._with_unread(
            self.names.lookup(name, is_known_outside=self._library.knows(name.name)), name.name, name.span
        )

    def members(self, record: ir.Record, name: str) -> Sequence[ir.Declaration]:
        own = record.members.get(name, [])
        is_template = any(record.home.template_parameters or home(each).template_parameters for each in own)
        is_specialised = is_template and self._is_specialised(
            record.name, record.name if name == ir.CONSTRUCTOR else name
        )
        if not is_specialised and all(home(each).is_defined for each in own):
            return own
        self.names.declared(record.name if name in (ir.CONSTRUCTOR, ir.DESTRUCTOR) else name, None, in_classes=False)
        defined = self.units.declared.get(name, ())
        outside = (
            each
            for each in defined
            if (owner := home(each).record) and owner.name == record.name and each not in owner.members.get(name, ())
        )
        return [*own, *outside]

    def _is_specialised(self, record: str, name: str) -> bool:
        if (record, name) not in self._specialised:
            pattern = re.compile(rb"template\s*<\s*>[^;{(]*::\s*%b\b" % re.escape(name.encode("latin-1")))
            self._specialised[record, name] = any(pattern.search(each.text) for each in self.search.files_with(record))
        return self._specialised[record, name]

    def members_named(self, name: str, viewpoint: ir.Function) -> Lookup:
        return self._with_unread(self.names.members_named(name, viewpoint.span.source), name, viewpoint.span)

    def has_mutable_fields(self, viewpoint: ir.Function) -> bool:
        return not self.preprocessor.includes.near(viewpoint.span.source).isdisjoint(self._with_mutable_fields)

    @cached_property
    def _with_mutable_fields(self) -> list[Source]:
        return [
            each
            for each in self.search.files_with("mutable")
            if _MUTABLE_FIELD.search(self.preprocessor.file(each).masked)
        ]

    def is_crowded(self, name: str) -> bool:
        return self.names.is_crowded(name)

    def is_namespace(self, name: ir.Name) -> bool:
        imports = self.names.imports(name.owner.span.source)
        return name.name in imports.declared or name.name in imports.aliases or name.name in self._library.namespaces

    def may_be_type(self, name: ir.Name) -> bool:
        return self.names.names_a_type(name.name, name.owner.span.source)

    def outside_type(self, name: ir.Name) -> ir.Type | None:
        return self._library.type(name, self._namespace_of(name))

    def outside_call(self, call: ir.Call, viewpoint: ir.Function) -> ir.Node | None:
        if call not in self._known_calls:
            known = self._library.call(
                call, self._namespace_of(call.callee) if isinstance(call.callee, ir.Name) else ""
            )
            if known:
                viewpoint.links.add(known, call)
            self._known_calls[call] = known
        return self._known_calls[call]

    def neighbours(self, function: ir.Function) -> Sequence[ir.Function] | None:
        near = self.names.near(function.span.source)
        if _size(near) > _NEIGHBOUR_BYTES:
            return None
        outlines = (self.units.outline(self.preprocessor.file(source)) for source in near)
        try:
            units = [unit for outline in outlines for chunk in outline.chunks for unit in self.units.of(chunk)]
        except LimitError:
            return None
        if any(unit.undeclared for unit in units):
            return None
        return [each for unit in units for each in unit.lowered(None)]

    def _namespace_of(self, name: ir.Name) -> str:
        if name.qualifier is None or not self._library.knows(name.name):
            return name.qualifier.name if name.qualifier else ""
        aliases = self.names.imports(name.owner.span.source).aliases
        return min(aliases.get(name.qualifier.name, {name.qualifier.name}))

    def _with_unread(self, lookup: Lookup, name: str, span: Span) -> Lookup:
        for skipped in self._workspace.unread_mentioning(name.encode("latin-1")):
            why = f"{skipped.path} may declare `{name}`, and was not read: {skipped.reason}"
            return Lookup(lookup.certain, lookup.possible, Step(span, why))
        return lookup

    def _unit(self) -> Unit:
        return Unit(self._member, self._record)

    def _member(self, record: ir.Record, name: str) -> ir.Declaration | None:
        pending, seen = [record], set[ir.Record]()
        while pending and len(seen) < _BASES:
            current = pending.pop(0)
            if current.members.get(name):
                return current.members[name][0]
            if name in current.inherited and not current.members.get(name):
                return current.home
            seen.add(current)
            bases = (self._record(base.name) if base.name else base.record for base in current.bases)
            pending += [base for base in bases if base and base not in seen]
        return None

    def _record(self, name: ir.Name, depth: int = 0) -> ir.Record | None:
        """The class that a name plainly stands for."""
        if name.alias or name.parameter or depth > _BASES:
            return name.alias.record if name.alias else None
        found = self.lookup(name)
        nested = self.members_named(name.name, name.owner).possible if not found.certain else ()
        for each in (*found.certain, *nested, *found.possible):
            if isinstance(each, ir.Record):
                return each
            if isinstance(each, ir.Alias):
                return self._record(each.type.name, depth + 1) if each.type.name else each.type.record
        return None


def _size(sources: Iterable[Source]) -> int:
    return sum(len(each.text) for each in sources)
