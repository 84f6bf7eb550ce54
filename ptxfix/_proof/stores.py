"""What a store does: the plain writes that it makes, and the constructors that it runs."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from ptxfix import _ir as ir
from ptxfix._ir import Kind
from ptxfix._proof.arguments import Argument, Arguments
from ptxfix._proof.frames import UNKNOWN_SHAPE, Bound, Frame
from ptxfix._proof.names import Meaning, bound_by
from ptxfix._proof.part import Part
from ptxfix._proof.solver import question
from ptxfix._proof.values import ELEMENT, PUNNED, Found, Items, Object, Place, Trail, origin

_NESTED_OBJECTS = 6


class Write(NamedTuple):
    place: Place
    value: ir.Node
    frame: Frame
    site: ir.Node
    moment: ir.Moment | None = None  # only for a plain assignment to a whole variable


Effects = Iterator[tuple[Write | Frame, Trail]]


class Stores(Part):
    @cached_property
    def _empty(self) -> dict[ir.Node, ir.Braces]:
        return {}

    def targets(self, store: ir.Store, frame: Frame) -> Found:
        """Where a store writes. One that binds a reference to a place writes nothing."""
        target, places = store.target, self.trace.places
        if store.initialises and isinstance(target, ir.Member):
            yield from places.slots(target, frame)
        elif store.initialises and isinstance(target, ir.Use):
            own = places.own_place(target.variable, frame)
            for value, trail in places.of_variable(target.variable, frame):
                if isinstance(value, Place) and value.cell == own.cell and not value.path:
                    yield value, trail
        elif store.initialises and isinstance(target, ir.Cast):  # a base, in a constructor's list
            base = self.shapes.resolve(target.type, frame)._replace(is_reference=False)
            for value, trail in self.trace.expressions.evaluate(target.operand, frame).items():
                yield (value.seen_as(base) if isinstance(value, Place) else value), trail
        elif store.is_compound:
            classes = {
                each.cell for each in places.objects(target, frame) if isinstance(each, Place) and each.shape.records
            }
            for value, trail in self.trace.expressions.evaluate(target, frame).items():
                if not (isinstance(value, Place) and value.cell in classes and not value.shape.is_scalar):
                    yield value, trail
        else:
            yield from self.trace.expressions.evaluate(target, frame).items()

    @question
    def effects(self, store: ir.Store, frame: Frame) -> Effects:
        way = self.trace.expressions.under(store.conditions, store, frame)
        for place, trail in self.targets(store, frame) if way else ():
            trail = trail.through(way or trail)
            if not isinstance(place, Place):
                continue
            is_direct = isinstance(store.target, ir.Use) and store.target.variable is place.cell.variable
            moment = store.moment if is_direct and frame.function is place.cell.variable.owner else None
            write = Write(place, store.value, frame, store, moment)
            for effect, through in self._assigned(write, store.initialises, 0):
                yield effect, through.through(trail)

    def _assigned(self, write: Write, initialises: bool, depth: int) -> Effects:
        place, plain = write.place, origin(write.site.span, "is written here")
        yield write, plain
        if place.shape.is_reference or place.shape.is_scalar or depth > _NESTED_OBJECTS:
            return
        if place.shape.kind not in (Kind.RECORD, Kind.ARRAY):
            if not initialises and place.shape.is_vague and not place.is_shared:
                yield from self._assignment_operators(write)
            return
        for value in self.trace.expressions.value(write.value, write.frame):
            if isinstance(value, Items):
                for arguments in self.trace.packs.argument_lists(value.braces.items, value.frame):
                    yield from self._from_list(write, arguments, value.braces.designators, depth)
            elif place.shape.kind is Kind.RECORD:
                single = Arguments((Argument(write.value, write.frame),))
                yield from self._constructed(write, single, depth, is_copy=isinstance(value, Object))
        if not initialises and depth == 0:
            yield from self._assignment_operators(write)

    def _assignment_operators(self, write: Write) -> Effects:
        assert isinstance(write.site, ir.Store)
        arguments = Arguments((Argument(write.value, write.frame),))
        for place, trail in self.trace.places.objects(write.site.target, write.frame).items():
            if isinstance(place, Place) and place.shape.kind is Kind.RECORD:
                meanings = self.names.members(place.shape, "operator=", write.frame.function).found
                yield from self.trace.calls.enter(meanings, write.site, write.frame, arguments, (place, trail))

    def _from_list(self, write: Write, arguments: Arguments, designators: tuple[str, ...], depth: int) -> Effects:
        place = write.place
        if place.shape.kind is Kind.ARRAY:
            element = place.part(ELEMENT, place.shape.element or UNKNOWN_SHAPE)
            extent = place.shape.extent
            is_full = extent is None or self.shapes.constants.value(*extent) == len(arguments.each)
            for argument in (*arguments.each, *[self._rest(write)] * (not is_full or not arguments.each)):
                yield from self._assigned(Write(element, *argument, write.site), True, depth + 1)
            return
        if len(arguments.each) == 1:  # it may be a copy
            node, frame = arguments.each[0]
            for value in self.trace.expressions.value(node, frame):
                if isinstance(value, Object) and self.names.are_related(value.place.shape, place.shape):
                    yield Write(place, node, frame, write.site), origin(node.span, "is copied")
                    yield from self._constructed(write, arguments, depth, is_copy=True)
                    return
        yield from self._constructed(write, arguments, depth, is_copy=False)
        for record in place.shape.records:
            if ir.CONSTRUCTOR not in record.members and not record.inherits_constructors:
                yield from self._aggregate(write, record, arguments, designators, depth)

    def _rest(self, write: Write) -> Argument:
        """What goes to the parts that braces leave out: zero, which as an address names CTA 0."""
        is_default = isinstance(write.value, ir.Braces) and not write.value.items
        return Argument(
            write.value if is_default else self._empty.setdefault(write.site, ir.Braces(write.site.span, ())),
            write.frame,
        )

    def _aggregate(
        self, write: Write, record: ir.Record, arguments: Arguments, designators: tuple[str, ...], depth: int
    ) -> Effects:
        place = write.place
        bound = bound_by(record, place.shape)
        fields = [each for name in designators for each in record.fields if each.name == name] or record.fields
        parts = [self.trace.places.field(place, Meaning(field, bound)) for field in fields]
        sure = _matched(record, parts, arguments) if not designators else len(parts)
        pairs = list(zip(parts[:sure], arguments.each, strict=False))
        rest = (
            [place.part(PUNNED, UNKNOWN_SHAPE)]
            if record.bases
            else [
                each if each.shape.is_scalar or each.shape.is_reference else each.part(PUNNED, UNKNOWN_SHAPE)
                for each in parts[sure:]
            ]
        )
        pairs += [
            (part, argument) for argument in arguments.each[sure:] for part in rest if self._may_take(part, argument)
        ]
        left_out = (
            each
            for each in record.fields
            if each not in fields[: len(arguments.each)] and not each.owner.is_initialised
        )
        is_zeroed = (
            not record.is_union and depth < 2 and not (isinstance(write.value, ir.Braces) and write.value.is_default)
        )
        pairs += [
            (self.trace.places.field(place, Meaning(each, bound)), self._rest(write))
            for each in left_out
            if is_zeroed and not each.type.reference
        ]
        for part, argument in pairs:
            yield from self._assigned(Write(part, *argument, write.site), True, depth + 1)
        yield from self._defaults(
            write, record, bound, {field.name for field in fields[: min(sure, len(arguments.each))]}, depth
        )

    def _may_take(self, part: Place, argument: Argument) -> bool:
        given = self.shapes.static(*argument)
        if part.shape.is_scalar and given.kind is Kind.RECORD:
            return self.trace.operators.can_convert(given, argument.frame)
        return not (part.shape.is_reference and part.shape.kind is Kind.RECORD and given.is_scalar)

    def _constructed(self, write: Write, arguments: Arguments, depth: int, *, is_copy: bool) -> Effects:
        place, calls = write.place, self.trace.calls
        this = (place, origin(write.site.span, "the object that is made here"))
        for record in place.shape.records:
            constructors = [
                Meaning(each, bound_by(record, place.shape)) for each in self.program.members(record, ir.CONSTRUCTOR)
            ]
            if is_copy:
                constructors = [each for each in constructors if not _takes_scalar(each.declaration)]
            entered = list(calls.enter(constructors, write.site, write.frame, arguments, this))
            yield from entered
            given = [_initialised_fields(frame.function) for frame, _ in entered]
            if given or ((constructors or record.inherits_constructors) and not is_copy):
                bound = bound_by(record, place.shape)
                yield from self._defaults(write, record, bound, set.intersection(*given or [set()]), depth)
                if record.inherits_constructors:
                    for base in self.names.bases(record, bound):
                        yield from self._constructed(
                            write._replace(place=place.seen_as(base)), arguments, depth + 1, is_copy=is_copy
                        )
        for name in (ir.DESTRUCTOR, ir.CONVERSION):  # they run with no call to be seen
            for record, bound in self.names.lineage(place.shape):
                hidden = [Meaning(each, bound) for each in self.program.members(record, name)]
                yield from calls.enter(hidden, write.site, write.frame, Arguments(), this)

    def _defaults(self, write: Write, record: ir.Record, bound: Bound, given: set[str], depth: int) -> Effects:
        """Default member initialisers, and the default constructors of members and bases."""
        this = (write.place, origin(write.site.span, "the object that is made here"))
        homes = [Meaning(each.owner, bound) for each in record.fields if each.name not in given and each.owner.this]
        for home in homes:
            yield from self.trace.calls.enter([home], write.site, write.frame, Arguments(), this)
        for base in self.names.bases(record, bound) if depth <= _NESTED_OBJECTS else ():
            if base.kind is Kind.RECORD and not any(each.name in given for each in base.records):
                yield from self._from_list(write._replace(place=write.place.seen_as(base)), Arguments(), (), depth + 1)


def _matched(record: ir.Record, parts: list[Place], arguments: Arguments) -> int:
    """How many of the values in braces surely go to the field at the same position."""
    elided = (
        position
        for position, (part, argument) in enumerate(zip(parts, arguments.each, strict=False))
        if not part.shape.is_reference and not isinstance(argument.node, ir.Braces)
        if part.shape.kind is Kind.ARRAY or (not part.shape.is_scalar and len(arguments.each) > len(parts))
    )
    limits = (record.first_unsure, arguments.known, next(elided, None), 0 if record.bases else None)
    return min((each for each in limits if each is not None), default=len(parts))


def _takes_scalar(constructor: ir.Declaration) -> bool:
    first = constructor.parameters[:1] if isinstance(constructor, ir.Function) else []
    return any(each.type.kind in (Kind.INTEGER, Kind.FLOAT, Kind.POINTER) for each in first)


def _initialised_fields(constructor: ir.Function) -> set[str]:
    """The fields and bases in a constructor's initialiser list."""
    names = set()
    for node in constructor.links.parents:
        match node:
            case ir.Store(
                initialises=True, target=ir.Member(name=name) | ir.Cast(type=ir.Type(name=ir.Name(name=name)))
            ):
                names.add(name)
    return names
