"""Which places an lvalue names: variables, members, elements, and what pointers point at."""

from ptxfix import _ir as ir
from ptxfix._ir import Kind, Storage
from ptxfix._proof import arithmetic
from ptxfix._proof.frames import UNKNOWN_SHAPE, Frame, Shape
from ptxfix._proof.names import Meaning, Meanings, bound_by
from ptxfix._proof.part import Part
from ptxfix._proof.solver import question
from ptxfix._proof.values import (
    ELEMENT,
    PUNNED,
    RUNTIME,
    UNION,
    Address,
    Cell,
    Code,
    Constant,
    Form,
    Found,
    Items,
    Mark,
    Number,
    Object,
    Place,
    Trail,
    Value,
    Values,
    doubt,
    origin,
)

OUTSIDE_ADVICE = "add the code that declares it with -I, or describe it in a library file"


class Places(Part):
    def of_variable(self, variable: ir.Variable, frame: Frame) -> Found:
        if variable.storage is Storage.TEMPLATE:
            yield from self.trace.templates.value(variable, frame)
        elif variable is variable.owner.this:
            yield from self.trace.callers.this(self.frames.home_of(variable, frame)).items()
        else:
            place = self.own_place(variable, frame)
            if place.shape.is_reference:
                yield from self._referents(place).items()
            else:
                yield place, _declared(variable)

    def own_place(self, variable: ir.Variable, frame: Frame) -> Place:
        if variable.storage is not Storage.PRIVATE:
            home = self.frames.get(variable.owner)
        else:
            home = (
                frame if variable.is_pack and frame.function is variable.owner else self.frames.home_of(variable, frame)
            )
        return Place(Cell(variable, home), (), self.shapes.of_variable(variable, home))

    @question
    def _referents(self, reference: Place) -> Found:
        """A reference names what it was bound to, or else its own copy of a value."""
        variable, home = reference.cell
        shape = reference.shape._replace(is_reference=False)
        stores = variable.owner.links.initialisers.get(variable)
        if not stores and shape.is_vague:  # it only looked as if it might be a reference
            yield reference.seen_as(shape), _declared(variable)
        elif not stores:
            yield RUNTIME, origin(variable.span, f"`{variable.name}`, which is bound in code that cannot be read")
        for store in stores or ():
            for value, trail in self.trace.expressions.evaluate(store.value, home).items():
                if not self.trace.expressions.under(store.conditions, store, home):
                    continue
                if isinstance(value, Place) and self.binds(shape, value.shape):
                    named = trail.then(store.span, f"is bound to `{variable.name}`") if _is_local(variable) else trail
                    yield self._refined(value, shape), named
                elif (isinstance(value, Mark) and value is not Mark.NULL) or (
                    isinstance(value, Number) and variable.type.needs_lvalue
                ):
                    yield value, trail
                else:
                    yield reference.seen_as(shape), _declared(variable)

    def binds(self, wanted: Shape, given: Shape) -> bool:
        """Whether a reference binds to the place itself, rather than to a converted copy."""
        if wanted.is_scalar and given.is_scalar:
            return (wanted.kind, wanted.bits) == (given.kind, given.bits)
        if wanted.kind is Kind.RECORD and given.kind is Kind.RECORD:
            return self.names.are_related(wanted, given) or not any(
                ir.CONSTRUCTOR in record.members for record in wanted.records
            )
        return (
            wanted.is_vague or given.is_vague or wanted.kind is given.kind or Kind.OUTSIDE in (wanted.kind, given.kind)
        )

    def _refined(self, place: Place, shape: Shape) -> Place:
        knows_more = place.shape.is_vague or (place.shape.kind is Kind.ARRAY and place.is_shared)
        return place.seen_as(shape) if knows_more and place.is_shared and not shape.is_vague else place

    def of_name(self, name: ir.Name, frame: Frame) -> Found:
        if name.parameter:
            yield from self.of_variable(name.parameter, frame)
            return
        meanings = self.names.meanings(name, frame)
        found = list(self._declared_values(meanings, name, frame))
        yield from found
        if not any(each.is_certain for each in meanings.found) or self._may_be_inherited(name, meanings):
            yield RUNTIME, origin(name.span, f"`{name.name}`, which is declared outside the program", OUTSIDE_ADVICE)
            for each in filter(None, (name, name.qualifier)):
                yield from self.trace.templates.written_in(self.shapes.resolve(ir.Type(Kind.NAMED, name=each), frame))
            for base in () if name.qualifier else self.names.unread_bases(name.owner):
                yield from self.trace.templates.written_in(base)
        elif name.qualifier and any(ir.home(each.declaration).record for each in meanings.found):
            owner = self.shapes.as_type(name.qualifier, frame)  # one specialisation may inherit what another declares
            yield from self.trace.templates.written_in(owner) if owner and owner.records[1:] else ()

    def _may_be_inherited(self, name: ir.Name, meanings: Meanings) -> bool:
        """A member of a base that cannot be read hides a variable outside the class."""
        variables = (each.declaration for each in meanings.found if isinstance(each.declaration, ir.Variable))
        if name.qualifier or all(each.owner.record for each in variables):
            return False
        return any(base.kind is Kind.OUTSIDE for base in self.names.unread_bases(name.owner))

    def _declared_values(self, meanings: Meanings, node: ir.Name | ir.Member, frame: Frame) -> Found:
        if meanings.unreadable:
            yield doubt(None, *meanings.unreadable)
        for meaning in meanings.found:
            declaration, guess = meaning.declaration, guessed(meaning, meanings, node)
            if isinstance(declaration, ir.Function):
                yield Code(declaration), origin(node.span, "a function").through(guess)
            elif isinstance(declaration, ir.Variable) and not declaration.is_field:
                for value, trail in self.of_variable(declaration, self._instance(declaration, meaning, node, frame)):
                    yield value, trail.through(guess)
            elif isinstance(declaration, ir.Variable) and isinstance(node, ir.Name) and node.receiver:
                for value, trail in self.objects(node.receiver, frame).items():
                    if not isinstance(value, Place):
                        yield _within(value, trail, node)
                    elif (field := self.field(value, meaning)).shape.is_reference:
                        yield from self.trace.memory.load(field, trail.through(guess), node)
                    else:
                        yield field, trail.through(guess)
            elif isinstance(declaration, ir.Variable) and isinstance(node, ir.Name) and meaning.is_certain:
                yield doubt(None, node.span, f"the field `{node.name}` is named without its object")

    def _instance(self, variable: ir.Variable, meaning: Meaning, node: ir.Node, frame: Frame) -> Frame:
        arguments = self.shapes.arguments(node, frame) if isinstance(node, ir.Name) else ()
        given = tuple(zip(variable.owner.template_parameters, arguments, strict=False))
        return self.frames.get(variable.owner, bound=given + meaning.bound)

    def of_member(self, node: ir.Member, frame: Frame) -> Found:
        for value, trail in self.slots(node, frame):
            if isinstance(value, Place) and value.shape.is_reference:
                yield from self.trace.memory.load(value, trail, node)
            else:
                yield value, trail

    def slots(self, node: ir.Member, frame: Frame) -> Found:
        """The member itself, even where it is a reference."""
        for value, trail in self.objects(node.base, frame).items():
            if not isinstance(value, Place):
                yield _within(value, trail, node)
                continue
            meanings = (
                self._by_position(value, int(node.name))
                if node.name.isdigit()
                else self.names.members(value.shape, node.name, frame.function)
            )
            yield from self._declared_values(meanings, node, frame)
            for meaning in meanings.found:
                if isinstance(meaning.declaration, ir.Variable) and meaning.declaration.is_field:
                    yield self.field(value, meaning), trail.through(guessed(meaning, meanings, node))
            if not meanings.found:
                is_foreign = value.shape.kind in (Kind.RECORD, Kind.ARRAY) and not value.is_shared
                yield value.part(PUNNED if is_foreign else node.name, Shape(Kind.OUTSIDE)), trail

    def _by_position(self, place: Place, position: int) -> Meanings:
        """For a structured binding. A class with a `get` of its own is left to the cautious reading."""
        plain = (each for each in place.shape.records if each.first_unsure is None and "get" not in each.members)
        found = [
            Meaning(field, bound_by(record, place.shape))
            for record in plain
            for field in record.fields[position : position + 1]
        ]
        return Meanings(found if len(found) == len(place.shape.records) else [])

    def field(self, place: Place, meaning: Meaning) -> Place:
        variable = meaning.declaration
        assert isinstance(variable, ir.Variable)
        in_union = variable.owner.record is not None and variable.owner.record.is_union
        return place.part(UNION + variable.name if in_union else variable.name, self.shapes.of_field(variable, meaning))

    def objects(self, node: ir.Node, frame: Frame) -> Values:
        """Like `evaluate`, but a place of a deduced type takes the class of what it holds."""
        values = self.trace.expressions.evaluate(node, frame)
        is_plain = not any(
            isinstance(each, Object) or (isinstance(each, Place) and each.shape.is_vague) for each in values
        )
        return values if is_plain else self._objects(node, frame)

    @question
    def _objects(self, node: ir.Node, frame: Frame) -> Found:
        for value, trail in self.trace.expressions.evaluate(node, frame).items():
            if not (isinstance(value, Place) and value.shape.is_vague and not value.is_shared):
                yield (value.place if isinstance(value, Object) else value), trail
                continue
            for held, through in self.trace.memory.load(value, trail, node):
                if isinstance(held, Object):
                    yield value.seen_as(held.place.shape), through
                elif isinstance(held, Number | Items):
                    yield value, through
                else:
                    yield held, through

    def of(self, node: ir.Index | ir.Dereference | ir.AddressOf, frame: Frame) -> Found:
        """The built-in meaning of `[]`, `*` and `&`. That of a class's operator is a call."""
        if isinstance(node, ir.AddressOf):
            for value, trail in self.trace.expressions.evaluate(node.place, frame).items():
                yield (Address(value) if isinstance(value, Place) else value), trail
        elif isinstance(node, ir.Dereference):
            for value, trail in self._pointers(node, node.pointer, frame):
                yield self.pointee(value, trail, node)
        else:
            yield from self._elements(node, frame)

    def _elements(self, node: ir.Index, frame: Frame) -> Found:
        expressions = self.trace.expressions
        pointers = dict(self._pointers(node, node.base, frame))
        is_swapped = self.shapes.static(node.index, frame).kind in (Kind.POINTER, Kind.ARRAY)
        for pointer, trail in pointers.items():
            # An index matters only where the result can be a shared address.
            if is_swapped or (isinstance(pointer, Address) and pointer.place.is_shared) or pointer is Mark.UNREACHED:
                offsets = expressions.operand(node.index, frame)
                for moved, through in expressions.combined(node, "+", {pointer: trail}, offsets, frame):
                    yield self.pointee(moved, through, node)
            elif isinstance(node.index, ir.Integer) and node.index.value == 0:
                yield self.pointee(pointer, trail, node)
            else:
                yield self.pointee(*arithmetic.binary(node, "+", (pointer, trail), (RUNTIME, trail)), node)

    def _pointers(self, site: ir.Node, node: ir.Node, frame: Frame) -> Found:
        expressions = self.trace.expressions
        for value, trail in expressions.evaluate(node, frame).items():
            if isinstance(value, Place) and value.shape.is_vague and value.is_shared:
                yield from self._unresolved_array(value, trail, node)
        for value, trail in expressions.value(node, frame).items():
            if isinstance(value, Object):
                if not self.trace.operators.is_overloaded(site, value.place.shape, frame):
                    yield from expressions.converted(value, trail, Shape(Kind.DEDUCED), node, frame)
            elif not (value == RUNTIME and trail.step.note == UNRESOLVED_LOAD):
                yield value, trail

    def _unresolved_array(self, place: Place, trail: Trail, node: ir.Node) -> Found:
        """Shared memory of an unknown type is indexed. Unless an address is ever stored there, it is no pointer."""
        yield Address(place.part(ELEMENT, UNKNOWN_SHAPE)), trail
        yield from self.trace.memory.stored_addresses(place).items()

    def pointee(self, pointer: Value, trail: Trail, node: ir.Node) -> tuple[Value, Trail]:
        if isinstance(pointer, Address):
            if pointer.form is Form.WINDOW and not pointer.place.is_peer:
                return doubt(trail, node.span, "a shared address is used as a pointer")
            return (self.viewed(pointer.place, pointer.view) if pointer.view else pointer.place), trail
        return (pointer, trail) if isinstance(pointer, Code) else _within(pointer, trail, node)

    def viewed(self, place: Place, view: Shape) -> Place:
        """The place as a cast shows it. A private variable under another type is just bytes."""
        own = place.shape
        if view.kind is Kind.DEDUCED or view == own or (view.is_vague and not place.is_shared):
            return place
        if place.is_shared:
            return place.seen_as(view)
        if own.kind is Kind.RECORD and view.kind is Kind.RECORD and self.names.are_related(own, view):
            is_downcast = self.names.derives(view, own)
            return place.seen_as(view) if is_downcast else place
        if own.kind is view.kind and (own.kind is Kind.POINTER or (own.kind is Kind.INTEGER and own.bits == view.bits)):
            return place
        return Place(place.cell, (PUNNED,), view)


UNRESOLVED_LOAD = "a value of an unknown type, loaded from shared memory"


def guessed(meaning: Meaning, meanings: Meanings, node: ir.Node) -> Trail:
    """A trail that carries no more than whether this meaning is a guess."""
    trail = origin(node.span, "matches by name alone")
    return trail if meaning.is_certain and len(meanings.found) == 1 else trail._replace(guess=trail.step)


def _within(value: Value, trail: Trail, node: ir.Node) -> tuple[Value, Trail]:
    """Memory that is not ours to model stays as unknown as the pointer to it."""
    if isinstance(value, Constant | Number):
        return RUNTIME, trail
    if isinstance(value, Mark):
        return value, trail
    return doubt(trail, node.span, "this access is not modelled")


def _is_local(variable: ir.Variable) -> bool:
    return bool(variable.name) and variable not in variable.owner.links.incoming


def _declared(variable: ir.Variable) -> Trail:
    if variable.storage is Storage.SHARED:
        return origin(variable.span, f"`{variable.name}` is the running CTA's shared memory")
    return origin(variable.span, f"`{variable.name or 'this value'}`, which is not in shared memory")
