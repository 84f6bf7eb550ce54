"""The forward trace: from a variable, through every alias of it, to all that can write it."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache, cached_property
from typing import Any, NamedTuple

from ptxfix import _ir as ir
from ptxfix._ir import Kind, Storage
from ptxfix._proof.arguments import Argument, Binding
from ptxfix._proof.expressions import TRUTH_OPERATORS
from ptxfix._proof.frames import UNKNOWN_SHAPE, Frame
from ptxfix._proof.part import Part
from ptxfix._proof.places import OUTSIDE_ADVICE
from ptxfix._proof.solver import question
from ptxfix._proof.stores import Write
from ptxfix._proof.values import (
    RANK_SHIFT,
    RUNTIME,
    Address,
    Cell,
    Code,
    Constant,
    Mark,
    Number,
    Object,
    Place,
    Trail,
    Value,
    origin,
    place_in,
)
from ptxfix._source import Span

# A write; a frame that is entered on the way; or RUNTIME or DOUBT, for what unseen code may write.
Effect = Write | Frame | Number | Mark
Effects = Iterator[tuple[Effect, Trail]]


class Spread(Part):
    @question
    def effects(self, cell: Cell) -> Effects:
        variable = cell.variable
        walk = _Walk(self, variable)
        if variable.type.const and not self._has_mutable_part(cell):
            for store in variable.owner.links.initialisers.get(variable, ()):
                walk.visit(store.target, cell.frame)
        else:
            walk.hold(cell)
        yield from walk.run()

    @question
    def of_code(self, function: ir.Function, node: ir.Node, frame: Frame) -> Effects:
        walk = _Walk(self, function)
        walk.visit(node, frame)
        yield from walk.run()

    def _has_mutable_part(self, cell: Cell) -> bool:
        """A `mutable` field may be anywhere inside, so look for the word."""
        return cell.variable.type.kind not in (Kind.INTEGER, Kind.POINTER) and self.program.has_mutable_fields(
            cell.variable.owner
        )

    @cached_property
    def rank_at(self) -> Callable[[Span], ir.Node]:
        return cache(lambda span: ir.Integer(span, 2**RANK_SHIFT))

    def is_misread_call(self, node: ir.Member, frame: Frame) -> bool:
        """`a.f<x && y>(z)` parses as comparisons. Only what `f` is can tell."""
        users = frame.function.links.parents[node]
        if not any(
            isinstance(each, ir.Operation) and each.operator == "<" and each.operands[0] is node for each in users
        ):
            return False
        values = self.trace.expressions.evaluate(node, frame)
        return any(isinstance(each, Code) and each.function.template_parameters for each in values)

    def refers_to(self, node: ir.Node, frame: Frame, function: ir.Function) -> bool:
        values = self.trace.expressions.evaluate(node, frame)
        return any(isinstance(each, Code) and each.function is function for each in values)


class _Visit(NamedTuple):
    node: ir.Node
    frame: Frame
    carrier: Argument  # the node itself, or the item that a list of values is followed for


class _Walk:
    """Climbs from each use for as long as the expression can still lead to the watched variable or function."""

    def __init__(self, spread: Spread, watched: ir.Variable | ir.Function) -> None:
        self._trace = spread.trace
        self._watched = watched
        self._is_shared = isinstance(watched, ir.Variable) and watched.storage is Storage.SHARED
        self._holders: set[ir.Variable | ir.Function] = {watched}  # these contain a pointer or reference to it
        self._followed: set[tuple[ir.Variable, Frame]] = set()
        self._seen: set[_Visit] = set()
        self._pending: list[_Visit] = []
        self._found: list[tuple[Effect, Trail]] = []

    def run(self) -> list[tuple[Effect, Trail]]:
        while self._pending:
            visit = self._pending.pop()
            for parent in visit.frame.function.links.parents.get(visit.node, ()):
                self._climb(visit, parent)
        return self._found

    def visit(self, node: ir.Node, frame: Frame, carrier: Argument | None = None) -> None:
        visit = _Visit(node, frame, carrier or Argument(node, frame))
        if visit not in self._seen:
            self._seen.add(visit)
            self._pending.append(visit)

    def hold(self, cell: Cell) -> None:
        self._holders.add(cell.variable)
        self._follow(*cell)

    def _follow(self, variable: ir.Variable, home: Frame) -> None:
        if (variable, home) in self._followed:
            return
        self._followed.add((variable, home))
        self._follow_uses(variable, home)
        if variable is variable.owner.result:
            self._follow_return(home)
        elif variable.owner.is_home:
            users = self._trace.program.users(variable.owner)
            for function, node in users.nodes:
                self._visit_if_led_here(node, self._trace.frames.get(function))
            for step in users.unreadable:
                self._escape(Mark.DOUBT, origin(*step))

    def _follow_uses(self, variable: ir.Variable, frame: Frame) -> None:
        for use in frame.function.links.uses.get(variable, ()):
            self.visit(use, frame)
        for inner in frame.function.lambdas:
            if variable in inner.links.uses and self._is_copied_by_hand(variable, frame):
                self._escape(Mark.DOUBT, origin(inner.span, "a capture may run the object's own copy constructor"))
            self._follow_uses(variable, self._trace.frames.get(inner, outer=frame.whole))

    def _is_copied_by_hand(self, variable: ir.Variable, frame: Frame) -> bool:
        shape = self._trace.places.own_place(variable, frame).shape
        return not self._is_shared and not shape.is_reference and any(each.copies_by_hand for each in shape.records)

    def _follow_return(self, frame: Frame) -> None:
        for way, trail in self._trace.callers.ways(frame.whole).items():
            if way is Mark.DOUBT:
                self._escape(way, trail)
        for binding in self._trace.callers.bindings(frame.whole):
            if frame.function.name != ir.CONVERSION:
                self.visit(binding.site, binding.caller)
            elif frame.function.result is not self._watched:
                self._escape(Mark.DOUBT, origin(frame.function.span, "a conversion hands out the variable's address"))

    def _climb(self, visit: _Visit, parent: ir.Node) -> None:
        node, frame, carrier = visit
        is_list = carrier.node is not node
        match parent:
            case ir.Store():
                self._store(visit, parent)
            case ir.Unmodelled():
                self._escape(Mark.DOUBT, origin(parent.span, parent.why, "write this part in a plainer form"))
            case ir.Braces():
                self.visit(parent, frame, carrier)
            case ir.Name():
                self._member_by_name(visit, parent)
            case ir.Expansion() | ir.Choice():
                self.visit(parent, frame, carrier if is_list else None)
            case ir.Call():
                self._call(visit, parent)
            case ir.Member():
                if self._trace.spread.is_misread_call(parent, frame):
                    self._escape(Mark.DOUBT, origin(parent.span, "a call that was read as a comparison"))
                if parent.name.isdigit():
                    self._enter(visit, self._trace.calls.entries(parent, frame), parent)
                for user in frame.function.links.parents[parent]:
                    if isinstance(user, ir.Call) and user.callee is parent:
                        self._call(visit, user)
                    elif isinstance(user, ir.Store) and user.initialises and user.target is parent:
                        self.visit(parent, frame)  # a reference member names something else, but is bound here
                self._visit_if_led_here(parent, frame)
            case _:
                self._operator(visit, parent)

    def _member_by_name(self, visit: _Visit, name: ir.Name) -> None:
        """A name has `*this` as its child wherever it could be a base's member."""
        names = self._trace.shapes.names
        found = [each.declaration for each in names.meanings(name, visit.frame).found]
        if any(isinstance(each, ir.Variable) and each.is_field for each in found):
            self._visit_if_led_here(name, visit.frame)
        unread = [each for each in names.unread_bases(name.owner) if name.qualifier or each.kind is Kind.OUTSIDE]
        may_be_unread = unread and not (name.qualifier and self._trace.program.is_namespace(name.qualifier))
        if any(isinstance(each, ir.Function) and each.this for each in found) or (may_be_unread and not found):
            self.visit(name, visit.frame, visit.carrier)

    def _operator(self, visit: _Visit, parent: ir.Node) -> None:
        node, frame, _ = visit
        expressions = self._trace.expressions
        names_it = isinstance(parent, ir.AddressOf) or (
            isinstance(parent, ir.Cast) and self._trace.shapes.resolve(parent.type, frame).is_reference
        )
        if self._meets_class(visit, parent) or self._trace.operators.for_enums(parent, frame):
            self._enter(visit, self._trace.calls.entries(parent, frame), parent)
        if isinstance(parent, ir.Operation) and parent.operator in TRUTH_OPERATORS:
            if isinstance(self._watched, ir.Function) and parent.operator == "<":
                self._escape(Mark.DOUBT, origin(parent.span, "a call that was read as a comparison"))
            return
        others = (each for each in parent.children() if each is not node)
        if isinstance(parent, ir.Operation) and any(
            self._trace.shapes.static(each, frame).kind is Kind.OUTSIDE for each in others
        ):
            self._escape(RUNTIME, origin(parent.span, "an operator whose code cannot be read", OUTSIDE_ADVICE))
        is_index = isinstance(parent, ir.Index) and parent.index is node
        if names_it or self._carries(node, frame) or (not is_index and self._is_vague_shared(node, frame)):
            self._visit_if_led_here(parent, frame)
            if not self._is_shared and Mark.DOUBT in expressions.evaluate(parent, frame) and self._carries(node, frame):
                self._escape(Mark.DOUBT, origin(parent.span, "the variable's address is lost from sight here"))

    def _meets_class(self, visit: _Visit, parent: ir.Node) -> bool:
        if isinstance(parent, ir.Cast):
            return False
        values = self._trace.expressions.value(visit.node, visit.frame)
        others = (self._trace.shapes.static(each, visit.frame) for each in parent.children() if each is not visit.node)
        return any(isinstance(each, Object) for each in values) or any(each.kind is Kind.RECORD for each in others)

    def _is_vague_shared(self, node: ir.Node, frame: Frame) -> bool:
        values = self._trace.expressions.evaluate(node, frame)
        return self._is_shared and any(
            isinstance(each, Place) and each.is_shared and each.shape.is_vague for each in values
        )

    def _store(self, visit: _Visit, store: ir.Store) -> None:
        node, frame, carrier = visit
        stores = self._trace.stores
        if node is store.target:
            self.visit(store, frame)
            for effect, trail in stores.effects(store, frame).items():
                if isinstance(effect, Write) and effect.place.cell.variable is self._watched:
                    self._found.append((effect, trail))
                elif isinstance(effect, Frame):
                    self._enter_object(effect, trail)
            return
        target = store.target
        if (
            store.initialises
            and isinstance(target, ir.Use)
            and self._trace.places.own_place(target.variable, frame).shape.is_reference
        ):
            self._follow(*self._trace.places.own_place(target.variable, frame).cell)
        carries = self._carries(*carrier)
        if not carries and not self._may_bind(store, frame, carrier.node is not node):
            return
        effects = stores.effects(store, frame)
        self._enter(visit, effects, store)
        for write in effects:
            if isinstance(write, Write) and write.value in (node, carrier.node):
                self._write(write, visit, carries)
        if carries and any(
            isinstance(each, Number | Mark) and each not in (Mark.NULL, Mark.UNREACHED)
            for each, _ in stores.targets(store, frame)
        ):
            self._escape(Mark.DOUBT, origin(store.span, "the variable's address is stored in unknown memory"))

    def _may_bind(self, store: ir.Store, frame: Frame, is_list: bool) -> bool:
        """Whether a store can take its value by reference: into a member, through a constructor, or unseen."""
        if is_list or (store.initialises and isinstance(store.target, ir.Member)):
            return True
        target = self._trace.shapes.static(store.target, frame)
        return target.kind is Kind.RECORD or (target.may_refer and store.initialises)

    def _write(self, write: Write, visit: _Visit, carries: bool) -> None:
        place = write.place
        is_item = write.value is visit.carrier.node
        if not is_item and place.shape.kind in (Kind.RECORD, Kind.ARRAY):
            return  # the list's items have writes of their own
        if place.shape.kind is Kind.OUTSIDE and not is_item:
            self._escape(RUNTIME, origin(write.site.span, "an object whose constructor cannot be read", OUTSIDE_ADVICE))
        if place.shape.may_refer and not self._is_copied(visit):
            self._escape(RUNTIME, origin(write.site.span, "a type that may be a reference", "name the type"))
        if not (carries or place.shape.is_reference):
            return
        if place.cell.variable is self._watched or place.cell.variable.storage is not Storage.PRIVATE:
            self._escape(
                Mark.DOUBT, origin(write.site.span, "the variable's address is kept where it cannot be followed")
            )
        else:
            self.hold(place.cell)

    def _call(self, visit: _Visit, call: ir.Call) -> None:
        node, frame, _ = visit
        entries = self._trace.calls.entries(call, frame)
        if node in entries:  # the expression that stands for the call
            self.visit(call, frame)
            return
        self._enter(visit, entries, call)
        for entry, trail in entries.items():
            if (entry is Mark.DOUBT or entry == RUNTIME) and not self._is_copied(visit):
                self._escape(entry, trail)
                for _, through in self._trace.calls.passed_through(call, frame):
                    self._spoil(visit, through)

    def _spoil(self, visit: _Visit, trail: Trail) -> None:
        """Unseen code was given a rank, and may store it here."""
        span = trail.step.span
        for value in self._trace.expressions.value(*visit.carrier) if self._is_shared else ():
            if place := place_in(value):
                rank = self._trace.spread.rank_at(span)
                self._found.append((Write(place.seen_as(UNKNOWN_SHAPE), rank, visit.frame, rank), trail))
        self._escape(Mark.DOUBT, trail)

    def _only_reads(self, visit: _Visit, parameter: ir.Variable, entry: Frame) -> bool:
        if not isinstance(visit.node, ir.Braces):
            return parameter.type.is_read_only
        lineage = self._trace.shapes.names.lineage(self._trace.shapes.of_variable(parameter, entry))
        return not any(
            field.type.reference or field.type.kind is Kind.POINTER for record, _ in lineage for field in record.fields
        )

    def _is_plain_number(self, argument: Argument) -> bool:
        """One is not followed to where only a cast could change it, which is most of the work for a counter."""
        return all(isinstance(each, Constant | Number) for each in self._trace.expressions.value(*argument))

    def _is_copied(self, visit: _Visit) -> bool:
        """Whether unseen code can get no more than the value of this argument."""
        values = self._trace.expressions.evaluate(*visit.carrier)
        return not self._carries(*visit.carrier) and not any(
            isinstance(each, Place) and self._leads_here(each) for each in values
        )

    def _enter(self, visit: _Visit, entries: Mapping[Any, Trail], site: ir.Node) -> None:
        for entry, trail in entries.items():
            if not isinstance(entry, Frame):
                continue
            self._found.append((entry, trail))
            self._enter_object(entry, trail)
            for binding in self._trace.callers.bindings(entry):
                if binding.site is site and binding.caller.whole is visit.frame.whole:
                    self._enter_parameters(visit, entry, binding)

    def _enter_parameters(self, visit: _Visit, entry: Frame, binding: Binding) -> None:
        carries = self._carries(*visit.carrier)
        node = visit.node.pattern if isinstance(visit.node, ir.Expansion) else visit.node
        for parameter in entry.function.parameters:
            is_copy = parameter.type.kind in (Kind.INTEGER, Kind.FLOAT, Kind.POINTER) and not parameter.type.reference
            if (is_copy and not carries) or (
                self._only_reads(visit, parameter, entry) and self._is_plain_number(visit.carrier)
            ):
                continue
            length = binding.pack_length(entry.function) if parameter.is_pack else None
            for element in [None] if length is None else range(length):
                frame = entry if element is None else self._trace.frames.at_element(entry, element)
                for argument in binding.arguments.given_to(parameter, element):
                    is_list = visit.carrier.node is not visit.node and not isinstance(visit.node, ir.Expansion)
                    is_it = argument.node in (node, visit.node, visit.carrier.node)
                    if is_it and (visit.frame.element is None or argument.frame.element in (None, visit.frame.element)):
                        passes_list = is_list and argument.node is not visit.carrier.node
                        self.visit(
                            entry.function.links.incoming[parameter], frame, visit.carrier if passes_list else None
                        )

    def _enter_object(self, entry: Frame, trail: Trail) -> None:
        this = entry.function.this
        if this and any(self._leads_here(each) for each in self._trace.callers.this(entry)):
            self._found.append((entry, trail))
            self._follow(this, entry)

    def _visit_if_led_here(self, node: ir.Node, frame: Frame) -> None:
        if any(self._leads_here(each) for each in self._trace.expressions.evaluate(node, frame)):
            self.visit(node, frame)

    def _leads_here(self, value: Value) -> bool:
        if isinstance(value, Code):
            return value.function is self._watched
        place = place_in(value)
        return place is not None and place.cell.variable in self._holders

    def _carries(self, node: ir.Node, frame: Frame) -> bool:
        """Whether a copy of the node's value still leads to what is watched."""
        return any(
            self._leads_here(each) and not (isinstance(each, Object) and each.place.cell.variable is self._watched)
            for each in self._trace.expressions.value(node, frame)
            if isinstance(each, Address | Object | Code)
        )

    def _escape(self, effect: Number | Mark, trail: Trail) -> None:
        if effect == RUNTIME and isinstance(self._watched, ir.Variable):
            trail = origin(
                trail.step.span, f"{trail.step.note} and may change `{self._watched.name or 'it'}`", trail.advice
            )
        self._found.append((effect, trail))
