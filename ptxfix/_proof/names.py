"""What a name means once classes, their bases and their template arguments are taken into account."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from ptxfix import _ir as ir
from ptxfix._ir import Kind, enclosing_records
from ptxfix._model import Step
from ptxfix._program import Lookup, Program
from ptxfix._proof.frames import DEDUCED_SHAPE, UNKNOWN_SHAPE, Bound, Frame, Frames, Shape

if TYPE_CHECKING:
    from ptxfix._proof.shapes import Shapes

_BASES = 64  # a class template can derive from itself without end


class Meaning(NamedTuple):
    declaration: ir.Declaration
    bound: Bound = ()
    is_certain: bool = True


@dataclass
class Meanings:
    found: list[Meaning] = field(default_factory=list)
    unreadable: Step | None = None

    def add(self, lookup: Lookup) -> "Meanings":
        known = {meaning.declaration for meaning in self.found}
        self.found += [Meaning(each) for each in lookup.certain if each not in known]
        self.found += [Meaning(each, is_certain=False) for each in lookup.possible if each not in known]
        self.unreadable = self.unreadable or lookup.unreadable
        return self

    def has(self, kind: type) -> bool:
        return any(isinstance(each.declaration, kind) for each in self.found)

    @property
    def are_functions(self) -> bool:
        return all(isinstance(each.declaration, ir.Function) for each in self.found)


class Names:
    def __init__(self, program: Program, frames: Frames, shapes: "Shapes", *, guesses: bool) -> None:
        self._guesses = guesses
        self._program = program
        self._frames = frames
        self._shapes = shapes
        self._meanings: dict[tuple[ir.Name, Frame], Meanings] = {}
        self._lineages: dict[Shape, list[tuple[ir.Record, Bound]]] = {}

    def meanings(self, name: ir.Name, frame: Frame) -> Meanings:
        key = (name, frame.whole)
        if key not in self._meanings:
            self._meanings[key] = Meanings()
            if not self._guesses and not name.qualifier and self._program.is_crowded(name.name):
                return self._meanings[key]
            self._meanings[key] = (
                self._qualified(name, name.qualifier, frame.whole) if name.qualifier else self._unqualified(*key)
            )
        return self._meanings[key]

    def members(self, shape: Shape, name: str, viewpoint: ir.Function) -> Meanings:
        """A class's members with this name, or for an unknown class those of every class."""
        result, lineage = Meanings(), self.lineage(shape)
        seen = set[Shape]()
        visible = set(self._nearest_with(name, shape, seen))
        for record, bound in lineage:
            is_hidden = record not in visible and len(seen) < _BASES
            for declaration in self._program.members(record, name):
                if not is_hidden or isinstance(declaration, ir.Function):
                    result.found.append(Meaning(declaration, bound, not is_hidden))
        is_open = result.are_functions and any(record.is_open for record, _ in lineage)
        has_vague_base = not result.found and any(_may_be_ours(base) for each in lineage for base in self.bases(*each))
        return result.add(self._by_name(name, viewpoint)) if shape.is_vague or is_open or has_vague_base else result

    def _nearest_with(self, name: str, shape: Shape, seen: set[Shape]) -> Iterator[ir.Record]:
        """Along each line of descent, and for each of several classes that a shape may be."""
        seen.add(shape)
        for record in shape.records:
            if name in record.members:
                yield record
            if name not in record.members or name in record.inherited:
                bases = self.bases(record, bound_by(record, shape))
                for base in [each for each in bases if each not in seen and len(seen) < _BASES]:
                    yield from self._nearest_with(name, base, seen)

    def _by_name(self, name: str, viewpoint: ir.Function) -> Lookup:
        return self._program.members_named(name, viewpoint) if self._guesses else Lookup()

    def lineage(self, shape: Shape) -> list[tuple[ir.Record, Bound]]:
        """The classes that an object of this shape is, derived before base."""
        if shape not in self._lineages:
            self._lineages[shape] = []
            self._lineages[shape] = list(self._ancestors(shape))
        return self._lineages[shape]

    def _ancestors(self, shape: Shape) -> Iterator[tuple[ir.Record, Bound]]:
        pending, seen = [shape], dict[ir.Record, Bound]()
        while pending:
            current = pending.pop(0)
            for record in current.records:
                bound = bound_by(record, current)
                if seen.get(record, bound) != bound:  # a base of itself, with other arguments
                    bound = ()
                if seen.get(record) != bound:
                    seen[record] = bound
                    yield record, bound
                    pending += self.bases(record, bound)

    def bases(self, record: ir.Record, bound: Bound) -> list[Shape]:
        """A trait such as `conditional_t` may stand for any class that it is given."""
        written = [self._shapes.resolve(base, self._frames.get(record.home, bound=bound)) for base in record.bases]
        given = (each for base in written if base.may_refer for each in base.arguments or ())
        return [*written, *(each for each in given if each.records)]

    def derives(self, derived: Shape, base: Shape) -> bool:
        return any(record in base.records for record, _ in self.lineage(derived))

    def are_related(self, first: Shape, second: Shape) -> bool:
        return self.derives(first, second) or self.derives(second, first)

    def _unqualified(self, name: ir.Name, frame: Frame) -> Meanings:
        outermost = frame
        while outermost.outer:
            outermost = outermost.outer
        for record in enclosing_records(name.owner):
            shape = Shape(Kind.RECORD, records=(record,))
            if any(name.name in each.members for each, _ in self.lineage(shape)):
                found = self.members(shape, name.name, name.owner)
                found.found = [each._replace(bound=each.bound or outermost.bound) for each in found.found]
                # C++ does not look in a base that depends on a template's parameter.
                is_named_here = name.name in record.members or name.name in record.inherited
                may_be_skipped = record.home.template_parameters and not is_named_here
                is_unsure = may_be_skipped or (found.are_functions and record.is_open)
                return found.add(self._program.lookup(name)) if is_unsure else found
        found = Meanings().add(self._program.lookup(name))
        is_plain = not any(each.home.template_parameters for each in enclosing_records(name.owner))
        if is_plain and not found.found and any(map(_may_be_ours, self.unread_bases(name.owner))):
            found.add(self._by_name(name.name, name.owner))
        return found

    def unread_bases(self, function: ir.Function) -> list[Shape]:
        """Of the classes around a function, the bases whose members are not known."""
        return self.unread_bases_of(Shape(Kind.RECORD, records=tuple(enclosing_records(function))))

    def unread_bases_of(self, shape: Shape) -> list[Shape]:
        return [base for each in self.lineage(shape) for base in self.bases(*each) if not base.records]

    def _qualified(self, name: ir.Name, qualifier: ir.Name, frame: Frame) -> Meanings:
        is_named = not (qualifier.parameter or qualifier.alias or qualifier.arguments is not None)
        is_namespace = is_named and self._program.is_namespace(qualifier)
        owner = (
            None
            if is_namespace and not self._program.may_be_type(qualifier)
            else self._shapes.as_type(qualifier, frame)
        )
        if owner is None or owner.kind is Kind.OUTSIDE:
            found = Meanings().add(self._program.lookup(name))
            may_be_a_missed_class = not found.found and qualifier.name and not is_namespace
            return found.add(self._by_name(name.name, name.owner)) if may_be_a_missed_class else found
        found = self.members(owner if owner.kind is Kind.RECORD else UNKNOWN_SHAPE, name.name, name.owner)
        if not is_namespace and owner.kind is not Kind.INTEGER:
            return found
        as_namespace = self._program.lookup(name)
        return found.add(
            Lookup(as_namespace.certain, () if found.found else as_namespace.possible, as_namespace.unreadable)
        )


def _may_be_ours(base: Shape) -> bool:
    """An outside template may derive from a class that it is given."""
    return base.is_vague or (base.kind is Kind.OUTSIDE and any(each.records for each in base.arguments or ()))


def bound_by(record: ir.Record, shape: Shape) -> Bound:
    parameters = record.home.template_parameters
    if shape.arguments == ():  # deduced from a constructor's arguments
        return tuple((each, DEDUCED_SHAPE) for each in parameters if not each.default and each.type is ir.DEDUCED)
    positions = ((each, record.position_of(each)) for each in parameters if not each.is_pack)
    given = shape.arguments or ()
    return tuple((each, given[at]) for each, at in positions if at is not None and at < len(given))
