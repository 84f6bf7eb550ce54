"""A C++ repository as the proof sees it. Nothing is parsed until a trace asks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from ptxfix import _ir as ir
from ptxfix._errors import LimitError
from ptxfix._frontends.cuda.lookup import Names
from ptxfix._frontends.cuda.mentions import MentionFinder
from ptxfix._frontends.cuda.syntax import Unit
from ptxfix._frontends.cuda.tree import Tree
from ptxfix._frontends.cuda.units import Units
from ptxfix._ir import home
from ptxfix._model import Step
from ptxfix._program import Lookup, Mentions, Program
from ptxfix._source import Source, Span

_ALIASES = 8


class CudaProgram(Program):
    def __init__(self, tree: Tree) -> None:
        super().__init__()
        self.tree = tree
        self.units = Units(tree, self._unit)
        self.names = Names(tree, self.units)
        self._library = tree.library
        self._survey = tree.survey
        self._finder = MentionFinder(tree, self.units, self.names)
        self._known_calls: dict[ir.Call, ir.Node | None] = {}

    @property
    def why_incomplete(self) -> str:
        return self.units.refusal

    def may_hold_peers(self, source: Source) -> bool:
        return self.tree.may_hold_peers(source)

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
        is_specialised = is_template and self._survey.is_specialised(
            record.name, record.name if name == ir.CONSTRUCTOR else name
        )
        is_only_announced = not own and name in record.members
        if not (is_specialised or is_only_announced) and all(home(each).is_defined for each in own):
            return own
        self.names.declared(record.name if name in (ir.CONSTRUCTOR, ir.DESTRUCTOR) else name, None, in_classes=False)
        defined = self.units.declared.get(name, ())
        outside = (each for each in defined if _is_defined_outside(each, record, name))
        return [*own, *outside]

    def members_named(self, name: str, viewpoint: ir.Function) -> Lookup:
        return self._with_unread(self.names.members_named(name, viewpoint.span.source), name, viewpoint.span)

    def has_mutable_fields(self, viewpoint: ir.Function) -> bool:
        return self._survey.has_mutable_fields(viewpoint.span.source)

    def earlier_declarations(self, template: ir.Function) -> Sequence[ir.Function]:
        if not template.name.isidentifier():
            return ()
        if template.record:
            found: Sequence[ir.Declaration] = template.record.members.get(template.name, ())
        else:
            found = self.names.declared(template.name, template.span.source, in_classes=False)[0]
        if template.defines:
            return self.units.announced.get(template.name, ())
        return [each for each in found if isinstance(each, ir.Function) and not each.is_defined]

    def is_tuple_like(self, record: str) -> bool:
        return record in self._survey.tuple_like

    def enum_operators(self, name: str, viewpoint: ir.Function) -> Sequence[ir.Function]:
        return self.names.free_functions_at(name, self.tree.enums.operators(name, viewpoint.span.source))

    def address_operators(self, viewpoint: ir.Function) -> Sequence[ir.Function]:
        near, places = self.tree.preprocessor.includes.near(viewpoint.span.source), self._survey.address_operators
        nearby = {chunk: each for chunk, each in places.items() if chunk.file.source in near}
        return self.names.free_functions_at("operator&", nearby)

    def is_crowded(self, name: str) -> bool:
        return self._survey.is_crowded(name)

    def is_namespace(self, name: ir.Name) -> bool:
        imports = self._survey.imports(name.owner.span.source)
        return name.name in imports.declared or name.name in imports.aliases or name.name in self._library.namespaces

    def may_be_type(self, name: ir.Name) -> bool:
        return self._survey.names_a_type(name.name, name.owner.span.source)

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
        homes = self._declared_in(function)
        if any(map(self.tree.has_many_neighbours, homes)):
            return None
        near = dict.fromkeys(each for source in homes for each in self._survey.near(source))
        outlines = (self.tree.scopes.outline(self.tree.preprocessor.file(each)) for each in near)
        try:
            units = [unit for outline in outlines for chunk in outline.chunks for unit in self.units.of(chunk)]
        except LimitError:
            return None
        if any(unit.undeclared for unit in units):
            return None
        return [each for unit in units for each in unit.lowered(None)]

    def _declared_in(self, function: ir.Function) -> list[Source]:
        """Its own file, and those through which other translation units know of it."""
        own = function.span.source
        if function.record:
            return [own, function.record.home.span.source]
        if self.tree.has_many_neighbours(own):
            return [own]
        found = self.names.declared(function.name, own, in_classes=False)[0]
        return [own, *(home(each).span.source for each in found if not home(each).is_defined)]

    def _namespace_of(self, name: ir.Name) -> str:
        if name.qualifier is None or not self._library.knows(name.name):
            return name.qualifier.name if name.qualifier else ""
        aliases = self._survey.imports(name.owner.span.source).aliases
        return min(aliases.get(name.qualifier.name, {name.qualifier.name}))

    def _with_unread(self, lookup: Lookup, name: str, span: Span) -> Lookup:
        for skipped in self.tree.workspace.unread_mentioning(name.encode("latin-1")):
            why = f"{skipped.path} may declare `{name}`, and was not read: {skipped.reason}"
            return Lookup(lookup.certain, lookup.possible, Step(span, why))
        return lookup

    def _unit(self) -> Unit:
        return Unit(self._owner)

    def _owner(self, qualifier: ir.Name, member: str) -> ir.Record | None:
        """The class of a member that is defined outside it. Where several fit, one that has what any of them has."""
        records = list(dict.fromkeys(self._records(qualifier)))
        key = ir.CONSTRUCTOR if member == qualifier.name else ir.DESTRUCTOR if member == "~" else member
        records = [each for each in records if key in each.members] or records
        if len(records) < 2:
            return records[0] if records else None
        joined = replace(records[0], bases=[], fields=[], members={}, inherited=set())
        for each in records:
            joined.bases += each.bases
            joined.fields += each.fields
            joined.inherited |= each.inherited
            for name, declarations in each.members.items():
                joined.members.setdefault(name, []).extend(declarations)
        return joined

    def _records(self, name: ir.Name, depth: int = 0) -> Iterator[ir.Record]:
        """The classes that a name may stand for."""
        if name.alias or name.parameter or depth > _ALIASES:
            yield from [name.alias.record] if name.alias and name.alias.record else ()
            return
        found = self.lookup(name)
        nested = self.members_named(name.name, name.owner).possible if not found.certain else ()
        for each in found.certain or (*nested, *found.possible):
            if isinstance(each, ir.Record):
                yield each
            elif isinstance(each, ir.Alias) and each.type.name:
                yield from self._records(each.type.name, depth + 1)
            elif isinstance(each, ir.Alias) and each.type.record:
                yield each.type.record


def _is_defined_outside(declaration: ir.Declaration, record: ir.Record, name: str) -> bool:
    """Whether it reads `Record::name`, outside the class."""
    owner = home(declaration).record
    return owner is not None and owner.name == record.name and declaration not in owner.members.get(name, ())
