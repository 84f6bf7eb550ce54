"""Which functions a call can enter, and what comes back."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING

from ptxfix import _ir as ir
from ptxfix._ir import Kind
from ptxfix._proof.arguments import Arguments, Binding
from ptxfix._proof.frames import UNKNOWN_SHAPE, Frame
from ptxfix._proof.integers import as_number
from ptxfix._proof.names import Meaning, Meanings
from ptxfix._proof.operators import ANY_CLASS_ADVICE
from ptxfix._proof.overloads import have_one_signature
from ptxfix._proof.part import Part
from ptxfix._proof.places import OUTSIDE_ADVICE
from ptxfix._proof.solver import question
from ptxfix._proof.values import (
    RUNTIME,
    Code,
    Constant,
    Found,
    Mark,
    Number,
    Object,
    Place,
    Trail,
    Value,
    doubt,
    is_peer,
    origin,
    place_in,
)

if TYPE_CHECKING:
    from ptxfix._proof.trace import Trace

# A frame; an expression that stands for the call; or RUNTIME or DOUBT for code that cannot be read.
Entry = Frame | ir.Node | Number | Mark
Entries = Iterator[tuple[Entry, Trail]]
Receiver = tuple[Value, Trail] | None


class Calls(Part):
    def __init__(self, trace: "Trace") -> None:
        super().__init__(trace)
        self._may_be_outside = cache(lambda parameter: not trace.hunts and self.shapes.may_be_outside(parameter, set()))
        self._guess_note = cache(lambda each: f"this may or may not call the `{each.name}` at {each.span}")
        self._constructions: dict[ir.Call, ir.Store] = {}

    def results(self, node: ir.Node, frame: Frame) -> Found:
        for entry, way in self.entries(node, frame).items():
            if isinstance(entry, Number | Mark):
                yield entry, way
                yield from self.passed_through(node, frame)
                continue
            is_function = isinstance(entry, Frame)
            found = (
                self.returned(entry)
                if isinstance(entry, Frame)
                else self.trace.expressions.evaluate(entry, frame).items()
            )
            is_of_any_class = is_function and isinstance(node, ir.Index) and way.advice == ANY_CLASS_ADVICE
            yield from ((value, trail.through(way)) for value, trail in found if not is_of_any_class or is_peer(value))

    def returned(self, entry: Frame) -> Found:
        if entry.function.result:
            yield from self.trace.places.of_variable(entry.function.result, entry)

    def passed_through(self, call: ir.Node, frame: Frame) -> Found:
        """Code that cannot be read may return what it is given, and that may be no ordinary offset."""
        for argument in call.arguments if isinstance(call, ir.Call) and not self.trace.hunts else ():
            for given, trail in self.trace.expressions.value(argument, frame).items():
                place = place_in(given)
                inside = self.trace.memory.leaves(Object(place)) if place and not place.is_shared else ()
                if any(map(_may_hold_a_rank, (given, *inside))):
                    yield doubt(trail, argument.span, "what may be a rank goes into code that cannot be read")

    @question
    def entries(self, node: ir.Node, frame: Frame) -> Entries:
        if not isinstance(node, ir.Call):
            yield from self.trace.operators.entries(node, frame)
            return
        for arguments in self.trace.packs.argument_lists(node.arguments, frame):
            if isinstance(node.callee, ir.Member):
                yield from self._method(node, node.callee, frame, arguments)
            elif isinstance(node.callee, ir.Name):
                yield from self._named(node, node.callee, frame, arguments)
            elif isinstance(node.callee, ir.Runtime):  # a library's function, and so no functor of the program
                yield _unreadable(node)
            else:
                yield from self._values_called(node, frame, arguments)

    def entries_toward(self, function: ir.Function, call: ir.Call, frame: Frame) -> dict[Entry, Trail]:
        """Like `entries`, for a search that cares about one function: `T::f(...)` need not meet every other `f`."""
        qualifier = call.callee.qualifier if isinstance(call.callee, ir.Name) else None
        owner = self.shapes.as_type(qualifier, frame) if qualifier and function.record and not function.this else None
        if not (owner and owner.is_vague and function.record):
            return self.entries(call, frame)
        meanings = [Meaning(each, is_certain=False) for each in self.program.members(function.record, function.name)]
        lists = () if self.trace.hunts else self.trace.packs.argument_lists(call.arguments, frame)
        return {entry: way for arguments in lists for entry, way in self.enter(meanings, call, frame, arguments, None)}

    def enter(
        self,
        meanings: Sequence[Meaning],
        site: ir.Node,
        caller: Frame,
        arguments: Arguments,
        receiver: Receiver,
        outer: Frame | None = None,
    ) -> Iterator[tuple[Frame, Trail]]:
        defined = [
            each for each in self.trace.overloads.candidates(meanings, arguments, site) if each.function.is_defined
        ]
        for function, meaning, given in defined:
            way = receiver[1] if receiver and function.this else origin(site.span, "is called here")
            if not way.guess and (not meaning.is_certain or len(defined) > 1 or arguments.known is not None):
                guess = origin(site.span, self._guess_note(function))
                way = way._replace(guess=guess.step)
            if not (way.guess and self.trace.hunts):
                frame = self.frames.callee(function, site, caller, outer, meaning.bound)
                self.trace.callers.bind(frame, Binding(site, caller, given, receiver[0] if receiver else None), way)
                yield frame, way

    def _named(self, call: ir.Call, callee: ir.Name, frame: Frame, arguments: Arguments) -> Entries:
        meanings = Meanings() if callee.parameter or callee.alias else self.names.meanings(callee, frame)
        if self._fits_built_in(callee, arguments):
            meanings = Meanings([each for each in meanings.found if not _loses_to_built_in(each.declaration, callee)])
        is_type = self.shapes.as_type(callee, frame) is not None
        if is_type:
            yield self._construction(call, callee, frame), origin(call.span, "makes an object")
        if meanings.has(ir.Function) or not (is_type or callee.parameter or meanings.found):
            has_methods = any(
                isinstance(each.declaration, ir.Function) and each.declaration.this for each in meanings.found
            )
            receivers = self.trace.places.objects(callee.receiver, frame) if callee.receiver and has_methods else {}
            is_ours = not any(each.is_certain for each in meanings.found) and self._has_owner_inside(callee, frame)
            for receiver in receivers.items() or [None]:
                yield from self._one_of(meanings, call, frame, arguments, receiver, is_ours=is_ours)
        if meanings.has(ir.Variable) or (callee.parameter and not is_type):
            yield from self._values_called(call, frame, arguments)

    def _fits_built_in(self, callee: ir.Name, arguments: Arguments) -> bool:
        """Whether CUDA's own `min` or `max` matches a call exactly."""
        if callee.name not in ("min", "max") or callee.qualifier or callee.arguments or len(arguments.each) != 2:
            return False
        shapes = {self.shapes.static(*each) for each in arguments.each}
        return len(shapes) == 1 and all(each.kind is Kind.INTEGER and each.bits >= 32 for each in shapes)

    def _has_owner_inside(self, callee: ir.Name, frame: Frame) -> bool:
        """Whether `A::f` is surely a member of a class that the program declares, even if not of which."""
        if parameter := callee.outermost.parameter:
            return not self._may_be_outside(parameter)
        if callee.qualifier is None or not self.program.may_be_type(callee.qualifier):
            return False
        owner = self.shapes.as_type(callee.qualifier, frame)
        return owner is not None and bool(owner.records) and not any(record.bases for record in owner.records)

    def _method(self, call: ir.Call, callee: ir.Member, frame: Frame, arguments: Arguments) -> Entries:
        for value, trail in self.trace.places.objects(callee.base, frame).items():
            if isinstance(value, Code) and callee.name == "operator()":
                yield from self._value_called(value, trail, call, frame, arguments)
                continue
            shape = value.shape if isinstance(value, Place) else self.shapes.static(callee.base, frame)
            meanings = self.names.members(shape, callee.name, frame.function)
            if not meanings.found and shape.kind is not Kind.ARRAY:  # the class may be one that lookup missed
                meanings = self.names.members(UNKNOWN_SHAPE, callee.name, frame.function)
            if meanings.has(ir.Variable):
                yield from self._values_called(call, frame, arguments)
            if meanings.has(ir.Function) or not meanings.has(ir.Variable):
                is_ours = value is Mark.UNREACHED or (isinstance(value, Place) and value.is_shared and shape.is_vague)
                yield from self._one_of(meanings, call, frame, arguments, (value, trail), is_ours=is_ours)

    def _values_called(self, call: ir.Call, frame: Frame, arguments: Arguments) -> Entries:
        """Of a callee that is a variable or an expression. Functions of its own name are entered by name."""
        own_name = call.callee.name if isinstance(call.callee, ir.Name | ir.Member) else None
        for value, trail in self.trace.places.objects(call.callee, frame).items():
            if not (isinstance(value, Code) and value.function.name == own_name):
                yield from self._value_called(value, trail, call, frame, arguments)

    def _value_called(self, value: Value, trail: Trail, call: ir.Call, frame: Frame, arguments: Arguments) -> Entries:
        if isinstance(value, Place) and value.shape.kind is Kind.POINTER:
            for held, through in self.trace.memory.load(value, trail, call):
                yield from self._value_called(held, through, call, frame, arguments)
        elif isinstance(value, Code):
            for entry, way in self.enter([Meaning(value.function)], call, frame, arguments, None, value.outer):
                yield entry, way.through(trail)
            if not value.function.is_defined:
                yield _unreadable(call)
        elif value is not Mark.NULL:
            shape = value.shape if isinstance(value, Place) else UNKNOWN_SHAPE
            meanings = self.names.members(shape, "operator()", frame.function)
            yield from self._one_of(meanings, call, frame, arguments, (value, trail), is_ours=False)
            if isinstance(value, Mark):
                yield value, trail

    def _one_of(
        self,
        meanings: Meanings,
        call: ir.Call,
        frame: Frame,
        arguments: Arguments,
        receiver: Receiver,
        *,
        is_ours: bool,
    ) -> Entries:
        """`is_ours` says that the callee is in the program, so that matches by name alone cover it."""
        if meanings.unreadable:
            yield Mark.DOUBT, origin(*meanings.unreadable)
        yield from self.enter(meanings.found, call, frame, arguments, receiver)
        candidates = self.trace.overloads.candidates(meanings.found, arguments, call)
        defined = [each for each in candidates if each.function.is_defined]
        prototypes = (each.function for each in candidates if not each.function.is_defined)
        have_bodies = all(any(have_one_signature(each, other.function) for other in defined) for each in prototypes)
        if have_bodies and any(each.meaning.is_certain for each in defined):
            return
        if known := self.program.outside_call(call, frame.function):
            yield known, origin(call.span, "a library function")
        elif not (have_bodies and defined and is_ours):
            yield _unreadable(call)

    def _construction(self, call: ir.Call, name: ir.Name, frame: Frame) -> ir.Node:
        if call not in self._constructions:
            temporary = ir.Variable("", call.span, frame.function, ir.Type(Kind.NAMED, name=name))
            value = ir.Braces(call.span, call.arguments)
            self._constructions[call] = ir.Store(call.span, ir.Use(call.span, temporary), value, initialises=True)
            frame.function.links.add(self._constructions[call], call)
        return self._constructions[call]


def _loses_to_built_in(declaration: ir.Declaration, callee: ir.Name) -> bool:
    """Anything does, unless it stands in a class or a namespace around the call, and so hides the built-in one."""
    home = ir.home(declaration)
    return not home.record and (not home.scope or home.scope != callee.owner.scope[: len(home.scope)])


def _unreadable(call: ir.Call) -> tuple[Entry, Trail]:
    name = f"`{call.callee.name}`" if isinstance(call.callee, ir.Name | ir.Member) else "a function"
    return RUNTIME, origin(call.span, f"{name}, whose code cannot be read", OUTSIDE_ADVICE)


def _may_hold_a_rank(value: Value) -> bool:
    if isinstance(value, Constant | Number):
        return as_number(value).is_whole_ranks
    return value is Mark.DOUBT or is_peer(value)
