"""What a place can hold: the join of every write that can reach a read."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from ptxfix import _ir as ir
from ptxfix._ir import Kind, Storage
from ptxfix._model import Step
from ptxfix._proof import arithmetic
from ptxfix._proof.arithmetic import ORDINARY_SCALE
from ptxfix._proof.frames import UNKNOWN_SHAPE, Shape
from ptxfix._proof.integers import as_number
from ptxfix._proof.names import Meaning
from ptxfix._proof.part import Part
from ptxfix._proof.places import UNRESOLVED_LOAD
from ptxfix._proof.solver import asked, question
from ptxfix._proof.stores import Write
from ptxfix._proof.values import (
    ELEMENT,
    PUNNED,
    RUNTIME,
    UNION,
    Address,
    Code,
    Constant,
    Found,
    Items,
    Mark,
    Number,
    Object,
    Place,
    Trail,
    Value,
    doubt,
    is_peer,
    origin,
)

if TYPE_CHECKING:
    from ptxfix._proof.trace import Trace

_LOADED_ADVICE = "another CTA can write this memory; compute the address from the `__shared__` object instead"


class Memory(Part):
    def __init__(self, trace: "Trace") -> None:
        super().__init__(trace)
        self._unwritten: dict[tuple[Place, ir.Use | None], None] = {}

    def loaded(self, found: Iterable[tuple[Value, Trail]], node: ir.Node) -> Found:
        """The same, with each place replaced by what it holds."""
        for value, trail in found:
            yield from self.load(value, trail, node) if isinstance(value, Place) else [(value, trail)]

    def load(self, place: Place, trail: Trail, node: ir.Node) -> Found:
        shape = place.shape
        if shape.kind is Kind.ARRAY and not shape.is_reference:
            yield Address(place.part(ELEMENT, shape.element or UNKNOWN_SHAPE)), trail
        elif shape.kind is Kind.RECORD and not shape.is_reference:
            yield Object(place), trail
        elif place.cell.variable.storage is Storage.PRIVATE:
            read = node if isinstance(node, ir.Use) and node.variable is place.cell.variable and node.moment else None
            for value, through in self.contents(place, read).items():
                yield value, through.through(trail)
        else:
            yield from self._load_common(place, node)

    def _load_common(self, place: Place, node: ir.Node) -> Found:
        """Memory that other CTAs can write proves nothing, but what is seen to be stored there can disprove."""
        if place.is_shared:
            note = UNRESOLVED_LOAD if place.shape.is_vague else "a value loaded from shared memory"
        else:
            note = "a value loaded from global memory"
        yield RUNTIME, origin(node.span, note, _LOADED_ADVICE)
        if place.shape.kind is Kind.FLOAT or (place.shape.is_vague and place.is_shared):
            return
        yield from self.stored_addresses(place).items()
        for value, trail in self.contents(_whole(place), None).items():
            if isinstance(value, Constant | Number) and as_number(value).scale >= ORDINARY_SCALE:
                yield as_number(value), trail._replace(guess=trail.guess or trail.step)

    @question
    def stored_addresses(self, place: Place) -> Found:
        for value, trail in self.contents(_whole(place), None).items():
            if is_peer(value):
                is_sure = place.cell.variable.type.extent is not None or bool(place.path)
                yield Mark.PEER, trail if is_sure else trail._replace(guess=trail.guess or trail.step)
            elif isinstance(value, Address | Place):
                yield doubt(
                    trail, trail.step.span, "an address is kept in memory that a peer can write", _LOADED_ADVICE
                )

    @question
    def contents(self, place: Place, read: ir.Use | None) -> Found:
        effects = self.trace.spread.effects(place.cell)
        writes = [effect for effect in effects if isinstance(effect, Write) and self._touches(effect.place, place)]
        reaching = _reaching(writes, read)
        for write in reaching:
            name = write.place.path[-1].removeprefix(UNION) if write.place.path else write.place.cell.variable.name
            is_named = name not in ("", ELEMENT, PUNNED) and not isinstance(write.value, ir.Incoming)
            for value, trail in self._written(write, place):
                if is_peer(value) and not trail.guess and not _is_surely_read(write, reaching, place, read):
                    trail = trail._replace(guess=Step(write.site.span, "is one of several values kept here"))
                named = trail.then(write.site.span, f"is stored in `{name}`") if is_named else trail
                yield value, named.through(effects[write])
        escapes = [(effect, trail) for effect, trail in effects.items() if effect is Mark.DOUBT or effect == RUNTIME]
        if not place.is_shared:
            yield from escapes
        self._unwritten.pop((place, read), None)
        if not escapes and not any(self._fills(write, place) for write in writes):
            self._unwritten[place, read] = None

    def _touches(self, written: Place, read: Place) -> bool:
        """A write to a base class leaves the fields of the derived one alone."""
        step = read.path[len(written.path) : len(written.path) + 1]
        if not _overlap(written, read) or not step or step == (PUNNED,) or PUNNED in written.path or read.is_shared:
            return _overlap(written, read)
        lineage = self.names.lineage(written.shape)
        is_known = lineage and not any(
            record.is_open or any(not base.records for base in self.names.bases(record, bound))
            for record, bound in lineage
        )
        return not is_known or any(step[0].removeprefix(UNION) in record.members for record, _ in lineage)

    def settle_unwritten(self) -> bool:
        unwritten, self._unwritten = self._unwritten, {}
        for place, read in unwritten:
            variable = place.cell.variable
            trail = origin(variable.span, f"`{variable.name or 'a value'}`, which no code that was read sets")
            self.solver.tell(asked(Memory.contents, self, place, read), [(RUNTIME, trail)])
        return bool(unwritten)

    def _fills(self, write: Write, place: Place) -> bool:
        """A list of values fills nothing itself: its items and constructors do."""
        if isinstance(write.value, ir.Braces) and write.value.is_default:
            return False
        if write.place.path == place.path or write.place.shape.kind not in (Kind.RECORD, Kind.ARRAY):
            return True
        values = self.trace.expressions.value(write.value, write.frame)
        return any(isinstance(each, Object | Number | Mark) for each in values)

    def _written(self, write: Write, place: Place) -> Found:
        expressions, target = self.trace.expressions, write.place
        is_exact = target.path == place.path[: len(target.path)] and PUNNED not in place.path
        if target.shape.is_reference and target.path == place.path:
            yield from expressions.evaluate(write.value, write.frame).items()
        elif target.is_shared:
            if target.shape.kind is not Kind.FLOAT:
                yield from self._blurred_values(write, place)
        elif not is_exact:
            is_punned = target.shape.is_scalar and (
                PUNNED in (*target.path, *place.path)
                or len(target.path) <= len(place.path)
                or any(each.startswith(UNION) for each in target.path)
            )
            for value, trail in self._blurred_values(write, place):
                yield (
                    doubt(trail, write.site.span, "it is written as bytes, or through a union")
                    if is_punned
                    else _as_bytes(value, trail, write.site)
                )
        elif rest := place.path[len(target.path) :]:
            for value, trail in expressions.value(write.value, write.frame).items():
                yield from self._projected(value, trail, write, rest, place)
        else:
            for value, trail in self._converted(write):
                yield self._as_read(value, place), trail

    def _as_read(self, value: Value, place: Place) -> Value:
        if isinstance(value, Address) and place.shape.kind is Kind.POINTER and value.view is None:
            return value._replace(view=place.shape.element)
        return value

    def _converted(self, write: Write) -> Found:
        expressions, shape = self.trace.expressions, write.place.shape
        for value, trail in expressions.value(write.value, write.frame).items():
            if shape.is_scalar:
                yield from expressions.converted(value, trail, shape, write.value, write.frame)
            elif isinstance(value, Items):
                yield from self._unpacked(value, trail, write)
            elif isinstance(value, Object | Code):
                yield value, trail
            else:
                yield arithmetic.converted(value, trail, shape, write.site.span)

    def _unpacked(self, items: Items, trail: Trail, write: Write) -> Found:
        """Braces for a type that is deduced, or whose constructors are unknown."""
        shape = write.place.shape
        if shape.kind is Kind.DEDUCED and len(items.braces.items) == 1:
            yield from self.trace.expressions.value(items.braces.items[0], items.frame).items()
            return
        yield RUNTIME, origin(write.site.span, "an object of a type that could not be resolved")
        yield from self.trace.templates.written_in(shape)
        for value, through in self.leaves(items).items():
            yield _as_bytes(value, through, write.site)

    def _projected(self, value: Value, trail: Trail, write: Write, rest: tuple[str, ...], place: Place) -> Found:
        """Part of a value that was written whole."""
        target = write.place.shape
        if isinstance(value, Object):
            source = value.place
            converts = target.kind is Kind.RECORD and not self.names.are_related(target, source.shape)
            if converts and self.trace.operators.can_convert(source.shape, write.frame):
                yield doubt(trail, write.site.span, "a conversion between classes is not modelled")
            elif self._is_copied_by_hand(target, rest):
                yield doubt(trail, write.site.span, "a member's own copy constructor or assignment is not followed")
            elif not converts:
                for step in rest:
                    source = source.part(step, place.shape)
                yield from self.load(source, trail, write.site)
        elif isinstance(value, Items):
            if target.kind not in (Kind.RECORD, Kind.ARRAY):
                yield from self._unpacked_part(value, trail, write, rest, place)
        elif isinstance(value, Number | Mark) and value is not Mark.NULL:
            yield value, trail._replace(guess=trail.guess or trail.step) if value is Mark.PEER else trail
        elif target.kind is not Kind.RECORD:
            yield _as_bytes(value, trail, write.site)

    def _is_copied_by_hand(self, whole: Shape, path: tuple[str, ...]) -> bool:
        """Whether a member on the way to a field has its own way of being copied."""
        shape = whole
        for step in path[:-1]:
            fields = (
                (field, bound)
                for record, bound in self.names.lineage(shape)
                for field in record.fields
                if field.name == step
            )
            shape = shape.element or next(
                (self.shapes.of_field(field, Meaning(field, bound)) for field, bound in fields), UNKNOWN_SHAPE
            )
            if any(each.copies_by_hand for each in shape.records):
                return True
        return False

    def _unpacked_part(self, items: Items, trail: Trail, write: Write, rest: tuple[str, ...], place: Place) -> Found:
        for value, through in self._unpacked(items, trail, write):
            if isinstance(value, Object):
                yield from self._projected(value, through, write, rest, place)
            else:
                yield value, through

    def _blurred_values(self, write: Write, place: Place) -> Found:
        """Every scalar in a value, with no regard to where in it that lies."""
        for value, trail in self.trace.expressions.value(write.value, write.frame).items():
            yield from self.leaves(value).items() if isinstance(value, Items | Object) else [(value, trail)]

    @question
    def leaves(self, whole: Items | Object) -> Found:
        found: Iterable[tuple[Value, Trail]]
        if isinstance(whole, Items):
            values = (self.trace.expressions.value(item, whole.frame) for item in whole.braces.items)
            found = [each for held in values for each in held.items()]
        elif whole.place.cell.variable.storage is Storage.PRIVATE:
            writes = self.trace.spread.effects(whole.place.cell)
            inside = (each for each in writes if isinstance(each, Write) and _overlap(each.place, whole.place))
            found = [
                each for write in inside for each in self.trace.expressions.value(write.value, write.frame).items()
            ]
        else:
            found = [(RUNTIME, origin(whole.place.cell.variable.span, "a value loaded from memory", _LOADED_ADVICE))]
        for value, trail in found:
            yield from self.leaves(value).items() if isinstance(value, Items | Object) else [(value, trail)]


def _is_surely_read(write: Write, reaching: list[Write], place: Place, read: ir.Use | None) -> bool:
    """Which element is read, and which write through an alias or to a field comes last, is not worked out."""
    if place.is_shared:
        return True
    owner = place.cell.variable.owner
    others = (each for each in reaching if each.site is not write.site)
    may_be_replaced = any(
        place.path or each.frame.function is not owner or _is_aliased(each)
        for each in others
        if len(each.place.path) >= len(place.path)
    )
    is_unordered = read is None and any(_may_hide(each, write) for each in reaching if each.site is not write.site)
    return not (may_be_replaced or is_unordered or ELEMENT in place.path or _is_later(write, read))


def _may_hide(other: Write, write: Write) -> bool:
    """For a read at no known moment: in a lambda, or in a function that jumps."""
    if not isinstance(other.site, ir.Store) or not isinstance(write.site, ir.Store):
        return False
    follows = not other.site.initialises and other.site.span.start > write.site.span.start
    return follows or (write.frame.function.may_jump and not write.site.initialises and not _is_aliased(write))


def _is_aliased(write: Write) -> bool:
    target = write.site.target if isinstance(write.site, ir.Store) else None
    return not (isinstance(target, ir.Use) and target.variable is write.place.cell.variable)


def _is_later(write: Write, read: ir.Use | None) -> bool:
    """Whether a write through an alias, or to what a lambda copies, may well come after the read."""
    variable = write.place.cell.variable
    if read is None or read.moment is None:
        return bool(variable.owner.lambdas) and isinstance(write.site, ir.Store) and not write.site.initialises
    sites = (link.site for link in write.frame.calls if link.caller is variable.owner)
    return write.moment is None and not read.moment.loops and next(sites, write.site).span.start > read.span.start


def _whole(place: Place) -> Place:
    return Place(place.cell, place.path, UNKNOWN_SHAPE)


def _as_bytes(value: Value, trail: Trail, site: ir.Node) -> tuple[Value, Trail]:
    if value is Mark.DOUBT:
        return value, trail
    if isinstance(value, Constant | Number):
        return Number(as_number(value).scale), trail
    if value is Mark.NULL or value is Mark.UNREACHED:
        return RUNTIME, trail
    return doubt(trail, site.span, "an address is written as bytes, through a union, or into an unknown type")


def _overlap(first: Place, second: Place) -> bool:
    for one, other in zip(first.path, second.path, strict=False):
        if PUNNED in (one, other) or (one != other and one.startswith(UNION) and other.startswith(UNION)):
            return True
        if one != other:
            return False
    return True


def _reaching(writes: list[Write], read: ir.Use | None) -> list[Write]:
    """Drop the plain assignments that come too late for a read, or that a later one always replaces."""
    if read is None or read.moment is None:
        return writes
    now = read.moment
    before = (write.moment for write in writes if write.moment and write.moment.order < now.order)
    last = max((moment for moment in before if moment.branches == now.branches[: len(moment.branches)]), default=None)
    function = read.variable.owner
    open_loops = set(now.loops) - set(last.loops if last else ())

    def reaches(moment: ir.Moment) -> bool:
        apart = set(moment.branches) - set(now.branches)
        if not apart.isdisjoint(function.exits):
            return False
        is_excluded = not apart.isdisjoint(function.excludes.get(each) for each in now.branches)
        is_earlier = (last is None or last.order <= moment.order) and moment.order < now.order
        return (is_earlier and not is_excluded) or not open_loops.isdisjoint(moment.loops)

    return [write for write in writes if write.moment is None or reaches(write.moment)]
