"""Which functions a call, or an operator on a class, can enter, and what comes back."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

from ptxfix import _ir as ir
from ptxfix._ir import Kind
from ptxfix._proof.frames import UNKNOWN_SHAPE, Frame, Shape
from ptxfix._proof.integers import as_number
from ptxfix._proof.names import Meaning, Meanings
from ptxfix._proof.part import Part
from ptxfix._proof.places import OUTSIDE_ADVICE
from ptxfix._proof.shapes import given_arguments, template_arguments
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

_PACK_ELEMENTS = 32


class Argument(NamedTuple):
    node: ir.Node
    frame: Frame


class Arguments(NamedTuple):
    each: tuple[Argument, ...]
    known: int | None = None  # from this position on, a pack of unknown length hides which is which


class Binding(NamedTuple):
    """One way into a frame."""

    site: ir.Node
    caller: Frame
    arguments: Arguments
    receiver: Value | None


# A frame; an expression that stands for the call; or RUNTIME or DOUBT for code that cannot be read.
Entry = Frame | ir.Node | Number | Mark
Entries = Iterator[tuple[Entry, Trail]]
Receiver = tuple[Value, Trail] | None


class Calls(Part):
    def __init__(self, trace: "Trace") -> None:
        super().__init__(trace)
        self._may_be_outside = cache(lambda parameter: not trace.hunts and self.shapes.may_be_outside(parameter, set()))
        self._constructions: dict[ir.Call, ir.Store] = {}

    def results(self, node: ir.Node, frame: Frame) -> Found:
        expressions = self.trace.expressions
        for entry, way in self.entries(node, frame).items():
            if isinstance(entry, Number | Mark):
                yield entry, way
                yield from self.passed_through(node, frame)
                continue
            if isinstance(entry, ir.Node):
                found = expressions.evaluate(entry, frame).items()
            else:
                result = entry.function.result
                found = dict(self.trace.places.of_variable(result, entry)).items() if result else {}.items()
            is_by_name = isinstance(node, ir.Index) and way.advice == _BY_NAME_INDEX
            for value, trail in found:
                if not is_by_name or is_peer(value):
                    yield value, trail.through(way)

    def passed_through(self, call: ir.Node, frame: Frame) -> Found:
        """Code that cannot be read may return what it is given, and that may be no ordinary offset."""
        for argument in call.arguments if isinstance(call, ir.Call) and not self.trace.hunts else ():
            for given, trail in self.trace.expressions.value(argument, frame).items():
                place = place_in(given)
                inside = self.trace.memory.leaves(Object(place)) if place and not place.is_shared else ()
                for value in (given, *inside):
                    if (
                        value is Mark.DOUBT
                        or is_peer(value)
                        or (isinstance(value, Constant | Number) and as_number(value).is_whole_ranks)
                    ):
                        yield doubt(trail, argument.span, "what may be a rank goes into code that cannot be read")

    @question
    def entries(self, node: ir.Node, frame: Frame) -> Entries:
        if isinstance(node, ir.Call):
            for arguments in self.argument_lists(node.arguments, frame):
                yield from self._call(node, node.callee, frame, arguments)
        else:
            yield from self._operator(node, frame)

    def entries_toward(self, function: ir.Function, call: ir.Call, frame: Frame) -> dict[Entry, Trail]:
        """Like `entries`, for a search that cares about one function: `T::f(...)` need not meet every other `f`."""
        qualifier = call.callee.qualifier if isinstance(call.callee, ir.Name) else None
        owner = self.shapes.as_type(qualifier, frame) if qualifier and function.record and not function.this else None
        if not (owner and owner.is_vague and function.record):
            return self.entries(call, frame)
        meanings = [Meaning(each, is_certain=False) for each in self.program.members(function.record, function.name)]
        lists = () if self.trace.hunts else self.argument_lists(call.arguments, frame)
        return {entry: way for arguments in lists for entry, way in self.enter(meanings, call, frame, arguments, None)}

    def argument_lists(self, nodes: Sequence[ir.Node], frame: Frame) -> Iterator[Arguments]:
        """The arguments with their packs expanded, once for each length that the packs can have."""
        choices = [self._expanded(node, frame) for node in nodes]
        for chosen in product(*choices):
            each: list[Argument] = []
            known = None
            for node, expanded in zip(nodes, chosen, strict=True):
                if expanded is None:
                    known = len(each) if known is None else known
                each += [Argument(node, frame)] if expanded is None else expanded
            yield Arguments(tuple(each), known)

    def _expanded(self, node: ir.Node, frame: Frame) -> list[list[Argument] | None]:
        if not isinstance(node, ir.Expansion):
            return [[Argument(node, frame)]]
        parameters = frame.function.parameters
        if not parameters or not parameters[-1].is_pack or not _uses(node, parameters[-1]):
            return [None]
        lengths = {
            len(way.arguments.each) - len(parameters) + 1
            if isinstance(way, Binding) and way.arguments.known is None
            else None
            for way in self.trace.callers.ways(frame.whole)
        }
        return [
            None
            if length is None or length > _PACK_ELEMENTS
            else [Argument(node.pattern, self.frames.at_element(frame, element)) for element in range(length)]
            for length in sorted(lengths, key=lambda length: length or 0)
        ]

    def _call(self, call: ir.Call, callee: ir.Node, frame: Frame, arguments: Arguments) -> Entries:
        if isinstance(callee, ir.Member):
            yield from self._method(call, callee, frame, arguments)
            return
        if isinstance(callee, ir.Name):
            meanings = Meanings() if callee.parameter or callee.alias else self.names.meanings(callee, frame)
            is_type = self.shapes.as_type(callee, frame) is not None
            if is_type:
                yield self._construction(call, callee, frame), origin(call.span, "makes an object")
            if any(isinstance(each.declaration, ir.Function) for each in meanings.found) or not (
                is_type or callee.parameter or meanings.found
            ):
                receivers = (
                    self.trace.places.objects(callee.receiver, frame).items()
                    if callee.receiver and _has_methods(meanings)
                    else ()
                )
                is_ours = not any(each.is_certain for each in meanings.found) and self._has_owner_inside(callee, frame)
                for receiver in receivers or [None]:
                    yield from self._overloads(meanings, call, frame, arguments, receiver, by_name_suffices=is_ours)
            if not any(isinstance(each.declaration, ir.Variable) for each in meanings.found) and (
                is_type or not callee.parameter
            ):
                return
        for value, trail in self.trace.places.objects(callee, frame).items():
            if not (isinstance(value, Code) and isinstance(callee, ir.Name) and value.function.name == callee.name):
                yield from self._called_value(value, trail, call, frame, arguments)

    def _has_owner_inside(self, callee: ir.Name, frame: Frame) -> bool:
        """Whether `A::f` is surely a member of a class that the program declares, even if not of which."""
        if parameter := callee.outermost.parameter:
            return not self._may_be_outside(parameter)
        owner = (
            self.shapes.as_type(callee.qualifier, frame)
            if callee.qualifier and self.program.may_be_type(callee.qualifier)
            else None
        )
        return owner is not None and bool(owner.records) and not any(record.bases for record in owner.records)

    def _method(self, call: ir.Call, callee: ir.Member, frame: Frame, arguments: Arguments) -> Entries:
        for value, trail in self.trace.places.objects(callee.base, frame).items():
            shape = value.shape if isinstance(value, Place) else self.shapes.static(callee.base, frame)
            meanings = self.names.members(shape, callee.name, frame.function)
            if not meanings.found and shape.kind is not Kind.ARRAY:  # the class may be one that lookup missed
                meanings = self.names.members(UNKNOWN_SHAPE, callee.name, frame.function)
            fields = [each for each in meanings.found if isinstance(each.declaration, ir.Variable)]
            if fields:
                for held, through in self.trace.places.objects(callee, frame).items():
                    if not (isinstance(held, Code) and held.function.name == callee.name):
                        yield from self._called_value(held, through, call, frame, arguments)
            if not fields or len(fields) < len(meanings.found):
                is_sure = (isinstance(value, Place) and value.is_shared and shape.is_vague) or value is Mark.UNREACHED
                yield from self._overloads(meanings, call, frame, arguments, (value, trail), by_name_suffices=is_sure)

    def _called_value(self, value: Value, trail: Trail, call: ir.Call, frame: Frame, arguments: Arguments) -> Entries:
        if isinstance(value, Place) and value.shape.kind is Kind.POINTER:
            for held, through in self.trace.memory.load(value, trail, call):
                yield from self._called_value(held, through, call, frame, arguments)
        elif isinstance(value, Code):
            meaning = Meaning(value.function)
            entered = list(self.enter([meaning], call, frame, arguments, None, value.outer))
            yield from ((entry, way.through(trail)) for entry, way in entered)
            if not value.function.is_defined:
                yield self._unreadable(call)
        elif value is not Mark.NULL:
            shape = value.shape if isinstance(value, Place) else UNKNOWN_SHAPE
            meanings = self.names.members(shape, "operator()", frame.function)
            yield from self._overloads(meanings, call, frame, arguments, (value, trail))
            if isinstance(value, Mark):
                yield value, trail

    def _overloads(
        self,
        meanings: Meanings,
        call: ir.Call,
        frame: Frame,
        arguments: Arguments,
        receiver: Receiver,
        by_name_suffices: bool = False,
    ) -> Entries:
        if meanings.unreadable:
            yield Mark.DOUBT, origin(*meanings.unreadable)
        viable = self._viable(meanings.found, arguments, call)
        yield from self.enter(meanings.found, call, frame, arguments, receiver)
        defined = [(each, function) for each, function in viable if function.is_defined]
        is_covered = all(
            function.is_defined or any(_same_signature(function, other) for _, other in defined)
            for _, function in viable
        )
        if is_covered and any(each.is_certain for each, _ in defined):
            return
        if known := self.program.outside_call(call, frame.function):
            yield known, origin(call.span, "a library function")
        elif not (is_covered and defined and by_name_suffices):
            yield self._unreadable(call)

    def _unreadable(self, call: ir.Call) -> tuple[Entry, Trail]:
        name = f"`{call.callee.name}`" if isinstance(call.callee, ir.Name | ir.Member) else "a function"
        return RUNTIME, origin(call.span, f"{name}, whose code cannot be read", OUTSIDE_ADVICE)

    def _construction(self, call: ir.Call, name: ir.Name, frame: Frame) -> ir.Node:
        if call not in self._constructions:
            temporary = ir.Variable("", call.span, frame.function, ir.Type(Kind.NAMED, name=name))
            value = ir.Braces(call.span, call.arguments)
            self._constructions[call] = ir.Store(call.span, ir.Use(call.span, temporary), value, initialises=True)
            frame.function.links.add(self._constructions[call], call)
        return self._constructions[call]

    def enter(
        self,
        meanings: Sequence[Meaning],
        site: ir.Node,
        caller: Frame,
        arguments: Arguments,
        receiver: Receiver,
        outer: Frame | None = None,
    ) -> Iterator[tuple[Frame, Trail]]:
        viable = self._viable(meanings, arguments, site)
        defined = [(meaning, function) for meaning, function in viable if function.is_defined]
        for meaning, function in defined:
            way = receiver[1] if receiver and function.this else origin(site.span, "is called here")
            if not meaning.is_certain or len(defined) > 1 or arguments.known is not None:
                guess = origin(site.span, f"this may or may not call the `{function.name}` at {function.span}").step
                way = way._replace(guess=way.guess or guess)
            if way.guess and self.trace.hunts:
                continue
            frame = self.frames.callee(function, site, caller, outer, meaning.bound)
            given = self._with_defaults(function, arguments, meanings)
            binding = Binding(site, caller, given, receiver[0] if receiver else None)
            self.trace.callers.bind(frame, binding, way)
            yield frame, way

    def _with_defaults(self, function: ir.Function, arguments: Arguments, meanings: Sequence[Meaning]) -> Arguments:
        each = list(arguments.each)
        for position in range(len(each), len(function.parameters)) if arguments.known is None else ():
            if parameter := _defaulted(function, position, meanings):
                assert parameter.default
                each.append(Argument(parameter.default, self.frames.get(parameter.owner)))
        return arguments._replace(each=tuple(each))

    def _viable(
        self, meanings: Sequence[Meaning], arguments: Arguments, site: ir.Node
    ) -> list[tuple[Meaning, ir.Function]]:
        return [
            (meaning, meaning.declaration)
            for meaning in meanings
            if isinstance(meaning.declaration, ir.Function)
            and self._accepts(meaning.declaration, arguments, meanings, site)
        ]

    def _accepts(self, function: ir.Function, arguments: Arguments, meanings: Sequence[Meaning], site: ir.Node) -> bool:
        parameters = function.parameters
        known = arguments.each[: arguments.known]
        if len(known) > len(parameters) and not function.is_variadic and not (parameters and parameters[-1].is_pack):
            return False
        missing = range(len(known), len(parameters)) if arguments.known is None else ()
        if not all(parameters[each].is_pack or _defaulted(function, each, meanings) for each in missing):
            return False
        spelled = template_arguments(site) or ()
        is_short = len(spelled) < function.arguments_needed and not any(
            isinstance(each.extent, ir.Expansion) for each in spelled
        )
        if (
            is_short
            and isinstance(site, ir.Call)
            and not ir.is_operator(function.name)
            and _is_called_by_name(site, function)
        ):
            if all(each.declaration.is_defined for each in meanings if isinstance(each.declaration, ir.Function)):
                return False
        if len(meanings) == 1 and function.name != ir.CONSTRUCTOR:
            return True
        return not any(
            self._clashes(parameter, argument, site) for parameter, argument in zip(parameters, known, strict=False)
        )

    def _clashes(self, parameter: ir.Variable, argument: Argument, site: ir.Node) -> bool:
        """Whether no implicit conversion can exist."""
        declared = parameter.type
        deduces = declared.name and declared.name.parameter
        if declared.needs_lvalue and _is_scalar_rvalue(argument.node) and not parameter.is_pack:
            if declared.name is None or (
                deduces and deduces.owner is parameter.owner and not given_arguments(deduces, template_arguments(site))
            ):
                return self.shapes.static(*argument).is_scalar
        if deduces and not parameter.is_pack and deduces.type.name:
            needs_class = self.shapes.resolve(deduces.type, self.frames.get(deduces.owner)).kind is Kind.CLASS
            return (
                needs_class
                and self.shapes.static(*argument).is_scalar
                and not given_arguments(deduces, template_arguments(site))
            )
        if parameter.is_pack or deduces:
            return False
        given = self.shapes.static(*argument)
        if given.is_vague or given.kind is Kind.OUTSIDE:
            return False
        wanted = declared.kind
        if wanted is Kind.NAMED:
            shape = self.shapes.resolve(declared, self.frames.get(parameter.owner))
            if shape.kind is Kind.RECORD and given.kind is not Kind.RECORD:
                is_own = parameter.owner.name == ir.CONSTRUCTOR and parameter.owner.record in shape.records
                return is_own or not any(ir.CONSTRUCTOR in each.members for each, _ in self.names.lineage(shape))
            if shape.kind is Kind.RECORD and not self.names.derives(given, shape):
                lineage = [each for both in (shape, given) for each in self.names.lineage(both)]
                is_known = all(base.kind is Kind.RECORD for each in lineage for base in self.names.bases(*each))
                return is_known and not any(
                    {ir.CONSTRUCTOR, ir.CONVERSION} & {*each.members} or each.is_open for each, _ in lineage
                )
            if shape.kind is Kind.CLASS:
                return given.is_scalar
            wanted = shape.kind if shape.bits != 1 else Kind.UNKNOWN
        if given.kind is Kind.RECORD:
            return (
                wanted in (Kind.INTEGER, Kind.POINTER, Kind.FLOAT)
                and not self._conversions(given, parameter.owner).found
            )
        if given.kind in (Kind.POINTER, Kind.ARRAY):
            return wanted is Kind.FLOAT or (wanted is Kind.INTEGER and declared.bits != 1)
        return wanted is Kind.POINTER and not isinstance(argument.node, ir.Integer)

    def _operator(self, node: ir.Node, frame: Frame) -> Entries:
        operands = _operands(node)
        name = operator_name(node)
        if name is None:
            return
        rest = Arguments(tuple(Argument(each, frame) for each in operands[1:]))
        meets_class = False
        for value, trail in self.trace.places.objects(operands[0], frame).items():
            if isinstance(value, Place) and value.shape.kind is Kind.RECORD:
                meets_class = True
                meanings = self.names.members(value.shape, name, frame.function).found
                yield from self.enter(meanings, node, frame, rest, (value, trail))
            elif isinstance(value, Place) and value.shape.is_vague and value.is_shared and isinstance(node, ir.Index):
                meanings = self.names.members(value.shape, name, frame.function).found
                for entry, way in self.enter(meanings, node, frame, rest, (value, trail)):
                    yield entry, way._replace(advice=_BY_NAME_INDEX)
        if isinstance(node, ir.Operation) and len(operands) > 1:
            meets_class |= any(isinstance(each, Object) for each in self.trace.expressions.value(operands[1], frame))
        if meets_class and not isinstance(node, ir.Index):
            free = Meanings().add(self.program.lookup(ir.Name(node.span, name, frame.function))).found
            every = Arguments(tuple(Argument(each, frame) for each in operands))
            yield from self.enter(free, node, frame, every, None)

    def overloads(self, node: ir.Node, shape: Shape, frame: Frame) -> bool:
        return bool(self.names.members(shape, operator_name(node) or "", frame.function).found)

    def can_convert(self, value: Object, frame: Frame) -> bool:
        return bool(self._conversions(value.place.shape, frame.function).found)

    def _conversions(self, shape: Shape, viewpoint: ir.Function) -> Meanings:
        return self.names.members(shape, ir.CONVERSION, viewpoint)

    def conversions(self, value: Object, trail: Trail, node: ir.Node, frame: Frame) -> Found:
        meanings = self._conversions(value.place.shape, frame.function).found
        if not meanings:
            yield RUNTIME, origin(node.span, "an object whose conversion cannot be read", OUTSIDE_ADVICE)
        for entry, way in self.enter(meanings, node, frame, Arguments(()), (value.place, trail)):
            if result := entry.function.result:
                for found, through in self.trace.places.of_variable(result, entry):
                    loaded = (
                        self.trace.memory.load(found, through, node) if isinstance(found, Place) else [(found, through)]
                    )
                    yield from ((each, last.through(way)) for each, last in loaded)


_BY_NAME_INDEX = "name the element type"


def operator_name(node: ir.Node) -> str | None:
    match node:
        case ir.Index():
            return "operator[]"
        case ir.Dereference():
            return "operator->" if node.is_arrow else "operator*"
        case ir.AddressOf():
            return "operator&"
        case ir.Operation() if node.spelling or not node.operator[0].isalpha():
            return f"operator{node.spelling or node.operator}"
    return None


def _operands(node: ir.Node) -> list[ir.Node]:
    return list(node.children())


def _is_scalar_rvalue(node: ir.Node) -> bool:
    return isinstance(node, ir.Integer | ir.AddressOf | ir.Operation) or (
        isinstance(node, ir.Cast) and not node.type.reference
    )


def _is_called_by_name(call: ir.Call, function: ir.Function) -> bool:
    return isinstance(call.callee, ir.Name | ir.Member) and call.callee.name == function.name


def _has_methods(meanings: Meanings) -> bool:
    return any(isinstance(each.declaration, ir.Function) and each.declaration.this for each in meanings.found)


def _uses(node: ir.Node, variable: ir.Variable) -> bool:
    return (
        node.variable is variable
        if isinstance(node, ir.Use)
        else any(_uses(each, variable) for each in node.children())
    )


def _outline(declared: ir.Type) -> object:
    """Enough of a type to tell overloads apart. A name may be an alias, so all names count as one."""
    return declared.kind, declared.bits, declared.signed, declared.element and _outline(declared.element)


def _same_signature(first: ir.Function, second: ir.Function) -> bool:
    def outline(function: ir.Function) -> list[tuple[object, bool]]:
        return [(_outline(each.type), each.type.reference) for each in function.parameters]

    return outline(first) == outline(second)


def _defaulted(function: ir.Function, position: int, meanings: Sequence[Meaning]) -> ir.Variable | None:
    """A default argument may stand on another declaration of the function."""
    for other in (function, *(each.declaration for each in meanings)):
        is_prototype = isinstance(other, ir.Function) and not other.is_defined and _same_signature(function, other)
        if (other is function or is_prototype) and other.parameters[position].default:  # type: ignore[union-attr]
            return other.parameters[position]  # type: ignore[union-attr]
    return None
