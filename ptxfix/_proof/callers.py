"""Who calls a function, and what they pass."""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from ptxfix import _ir as ir
from ptxfix._model import Step
from ptxfix._proof.arguments import Binding
from ptxfix._proof.frames import Frame
from ptxfix._proof.operators import operator_name
from ptxfix._proof.part import Part
from ptxfix._proof.solver import asked, question
from ptxfix._proof.values import RUNTIME, Address, Found, Mark, Number, Place, Trail, Values, doubt, origin

if TYPE_CHECKING:
    from ptxfix._proof.trace import Trace

_UNREADABLE_ADVICE = "check that caller, then settle the site with `// ptxfix: assume-local`"
_KERNEL_ADVICE = "compute the address inside the kernel, from a `__shared__` object"

# A call that was read; or RUNTIME, DOUBT or UNCALLED, which then stands for every argument.
Way = Binding | Number | Mark
Ways = Iterator[tuple[Way, Trail]]


class Callers(Part):
    def __init__(self, trace: "Trace") -> None:
        super().__init__(trace)
        self._searched: list[Frame] = []

    def bindings(self, frame: Frame) -> dict[Binding, Trail]:
        return {way: trail for way, trail in self.ways(frame).items() if isinstance(way, Binding)}

    def bind(self, frame: Frame, way: Way, trail: Trail) -> None:
        self.solver.tell(asked(Callers.ways, self, frame), [(way, trail)])

    @question
    def ways(self, frame: Frame) -> Ways:
        """A frame with a context is told its ways in by the calls that enter it. For one without, search."""
        function = frame.function
        if frame.calls:
            return
        if function.is_kernel:
            yield RUNTIME, origin(function.span, f"an argument of the kernel `{function.name}`", _KERNEL_ADVICE)
            return
        self._searched.append(frame)
        if function.parent and frame.outer:
            closure = next(each for each in function.parent.links.closures if each.function is function)
            yield from self._through_value(function, closure, frame.outer)
        else:
            self._search(frame, 0)

    def settle_uncalled(self) -> bool:
        uncalled = [frame for frame in dict.fromkeys(self._searched) if not self.ways(frame)]
        self._searched = []
        for frame in uncalled:
            name = f"`{frame.function.name}`" if frame.function.name else "this lambda"
            self.bind(frame, Mark.UNREACHED, origin(frame.function.span, f"nothing in the program calls {name}"))
        return bool(uncalled)

    def passed(self, node: ir.Incoming, frame: Frame, evaluate: Callable[[ir.Node, Frame], Values]) -> Found:
        note = f"is passed as `{node.parameter.name}` to `{frame.function.name or 'a lambda'}`"
        for way, through in self.ways(frame.whole).items():
            if not isinstance(way, Binding):
                yield way, through
                continue
            for argument in way.arguments.given_to(node.parameter, frame.element):
                for value, trail in evaluate(*argument).items():
                    yield value, trail.then(argument.node.span, note).through(through)

    @question
    def this(self, frame: Frame) -> Found:
        for way, trail in self.ways(frame).items():
            if not isinstance(way, Binding):
                yield way, trail
            elif way.receiver is None:
                yield doubt(trail, way.site.span, "the object of this call is not known")
            else:
                yield (Address(way.receiver) if isinstance(way.receiver, Place) else way.receiver), trail

    def _search(self, frame: Frame, batch: int) -> None:
        self.solver.ask((Callers._batch, self, frame, batch), patiently=batch > 0)

    def _batch(self, frame: Frame, index: int) -> tuple[()]:
        function = frame.function
        if index == 0 and self._is_called_unnamed(function):
            for way, trail in self._implicit(function):
                self.bind(frame, way, trail)
        batches = self.program.mentions(function, only_plain_calls=self.trace.hunts)
        if index < len(batches):
            mentions = batches[index]()
            for step in mentions.unreadable:
                self.bind(frame, Mark.DOUBT, origin(*step, _UNREADABLE_ADVICE))
            for name in mentions.loose:
                if self.trace.spread.refers_to(name, self.frames.get(name.owner), function) and name.parameter is None:
                    why = f"`{function.name}` is passed on as a template argument or a default, which is not followed"
                    self.bind(frame, Mark.DOUBT, origin(name.span, why, _UNREADABLE_ADVICE))
            for caller, node in mentions.nodes:
                self._mention(frame, caller, node)
        if index + 1 < len(batches) or (index < max(len(batches), 1) and function.record):
            self._search(frame, index + 1)
        elif function.record and not self.trace.hunts:
            for step in self._exposures(function, function.record):
                self.bind(frame, RUNTIME, origin(step.span, f"a caller in {step.note}", _UNREADABLE_ADVICE))
        return ()

    def _is_called_unnamed(self, function: ir.Function) -> bool:
        if function.name == "get":  # by a structured binding
            first = [each.type.name.name for each in function.parameters[:1] if each.type.name]
            return any(map(self.program.is_tuple_like, [function.record.name] if function.record else first))
        return (
            function.is_initialised or function.name in (ir.CONSTRUCTOR, ir.DESTRUCTOR) or ir.is_operator(function.name)
        )

    def _exposures(self, function: ir.Function, record: ir.Record) -> Iterator[Step]:
        """Where code that cannot be read gets hold of a class, and so may call its members."""
        is_implicit = not function.name.isidentifier()
        if record.is_open and any(base.kind is ir.Kind.OUTSIDE for base in self.names.bases(record, ())):
            yield Step(record.home.span, f"the base of `{record.name}`, which cannot be read")
        for mentions in (batch() for batch in self.program.mentions(record)):
            yield from mentions.unreadable if is_implicit else ()
            for name in mentions.template_ids:
                template, home = name.argument_of, self.frames.get(name.owner)
                is_standard = template and template.qualifier and template.qualifier.name == "std" and not is_implicit
                if (
                    template
                    and not is_standard
                    and not template.parameter
                    and not self.names.meanings(template, home).found
                ):
                    yield Step(template.span, f"`{template.name}`, which cannot be read and is given `{record.name}`")
            for owner in dict.fromkeys(name.owner for name in mentions.template_ids) if function.this else ():
                yield from self._escapes(record, self.frames.get(owner))

    def _escapes(self, record: ir.Record, frame: Frame) -> Iterator[Step]:
        for node in list(frame.function.links.parents):
            passes_it = isinstance(node, ir.Call) and any(self._is(record, each, frame) for each in node.arguments)
            if passes_it and (way := self.trace.calls.entries(node, frame).get(RUNTIME)):
                yield Step(node.span, f"{way.step.note}, and which is given a `{record.name}`")

    def _is(self, record: ir.Record, node: ir.Node, frame: Frame) -> bool:
        shape = self.shapes.static(node.place if isinstance(node, ir.AddressOf) else node, frame)
        return any(each is record for each, _ in self.names.lineage(shape.element or shape))

    @question
    def _mention(self, frame: Frame, caller: ir.Function, node: ir.Node) -> Ways:
        home, function = self.frames.get(caller), frame.function
        calls = [each for each in caller.links.parents[node] if isinstance(each, ir.Call) and each.callee is node]
        ways: list[tuple[Way, Trail]] = [
            way
            for call in calls
            for way in self._entering(function, self.trace.calls.entries_toward(function, call, home))
            if way[0].caller is home
        ]
        if not calls and not isinstance(node, ir.Member) and self.trace.spread.refers_to(node, home, function):
            ways += self._through_value(function, node, home)
        if isinstance(node, ir.Member) and self.trace.spread.is_misread_call(node, home):
            ways.append((Mark.DOUBT, origin(node.span, "a call that was read as a comparison", _UNREADABLE_ADVICE)))
        for way, trail in ways:
            self.bind(frame, way, trail)
        return iter(())

    def _through_value(self, function: ir.Function, node: ir.Node, frame: Frame) -> Ways:
        """Follow a function that is used as a value forward, to wherever it is called."""
        effects = self.trace.spread.of_code(function, node, frame)
        yield from self._entering(function, effects)
        for effect, trail in effects.items():
            if effect is Mark.DOUBT or effect == RUNTIME:
                step = trail.step
                yield (
                    RUNTIME if effect == RUNTIME else Mark.DOUBT,
                    origin(step.span, f"a caller behind {step.note}", _UNREADABLE_ADVICE),
                )

    def _entering(self, function: ir.Function, entries: Iterable[object]) -> Iterator[tuple[Binding, Trail]]:
        for entry in entries:
            if isinstance(entry, Frame) and entry.function is function:
                yield from self.bindings(entry).items()

    def _implicit(self, function: ir.Function) -> Ways:
        """Operators and constructors are called without being named, so every expression is a suspect."""
        neighbours = self.program.neighbours(function)
        if neighbours is None or function.name in (ir.CONVERSION, "operator,"):
            why = f"`{function.name}` is called without being named, from more code than can be searched"
            yield Mark.DOUBT, origin(function.span, why, _UNREADABLE_ADVICE)
            return
        is_stored = function.is_initialised or function.name in (ir.CONSTRUCTOR, ir.DESTRUCTOR, "operator=")
        for caller in neighbours:
            home = self.frames.get(caller)
            for node in list(caller.links.parents):
                if (isinstance(node, ir.Call) and (is_stored or function.name == "operator()")) or operator_name(
                    node
                ) == function.name:
                    yield from self._entering(function, self.trace.calls.entries(node, home))
                    if operator_name(node) and self._has_unknown_object(function, node, home):
                        yield (
                            Mark.DOUBT,
                            origin(
                                node.span, "an operator is applied to an object of an unknown class", _UNREADABLE_ADVICE
                            ),
                        )
                elif isinstance(node, ir.Unmodelled) and any(
                    self._may_be(function.record, each, home) for each in node.operands
                ):
                    yield Mark.DOUBT, origin(node.span, node.why, _UNREADABLE_ADVICE)
            for node in list(caller.links.parents) if is_stored else ():
                if function.name == ir.CONSTRUCTOR and self._may_construct_unseen(function, node, home):
                    yield Mark.DOUBT, origin(node.span, "an object of an unknown class is made", _UNREADABLE_ADVICE)
                if isinstance(node, ir.Store):
                    yield from self._entering(function, self.trace.stores.effects(node, home))

    def _may_construct_unseen(self, constructor: ir.Function, node: ir.Node, frame: Frame) -> bool:
        """As `decltype(x) y(a, b)` does, or a pack of types."""
        match node:
            case ir.Store(initialises=True, value=ir.Braces(items=given), target=ir.Use() | ir.Cast() as target):
                declared = target.type if isinstance(target, ir.Cast) else target.variable.type
            case ir.Call(callee=ir.Name(parameter=ir.Variable(is_pack=True)), arguments=given):
                declared = ir.UNKNOWN
            case _:
                return False
        is_plain_parameter = declared.name and declared.name.parameter and not declared.name.parameter.is_pack
        needed = sum(each.default is None for each in constructor.parameters)
        fits = max(needed, 1) <= len(given) <= len(constructor.parameters)
        return fits and not is_plain_parameter and self.shapes.resolve(declared, frame).kind is ir.Kind.UNKNOWN

    def _has_unknown_object(self, function: ir.Function, node: ir.Node, frame: Frame) -> bool:
        first = node.children()[0]
        values = (
            self.trace.expressions.value(first, frame)
            if isinstance(first, ir.Dereference) or (function.record and self._is(function.record, first, frame))
            else ()
        )
        return any(isinstance(each, Number) or each in (Mark.DOUBT, Mark.PEER) for each in values)

    def _may_be(self, record: ir.Record | None, node: ir.Node, frame: Frame) -> bool:
        shape = self.shapes.static(node, frame)
        return (shape.element or shape).is_vague or (record is not None and self._is(record, node, frame))
