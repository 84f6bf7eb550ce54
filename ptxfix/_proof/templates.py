"""The values of template parameters, which can be offsets and masks."""

from collections.abc import Iterator

from ptxfix import _ir as ir
from ptxfix._proof import arithmetic
from ptxfix._proof.arguments import Binding
from ptxfix._proof.frames import Frame, Shape
from ptxfix._proof.integers import as_number
from ptxfix._proof.part import Part
from ptxfix._proof.shapes import given_arguments, template_arguments
from ptxfix._proof.solver import question
from ptxfix._proof.values import RUNTIME, Constant, Found, Mark, Number, doubt, origin


class Templates(Part):
    def value(self, parameter: ir.Variable, frame: Frame) -> Found:
        bound, home = frame.argument(parameter), self.frames.home_of(parameter, frame)
        if bound and bound.value and not parameter.is_pack:
            values = dict(self._argument(parameter, *bound.value))
        else:
            values = self._given(parameter, home)
        shape = self.shapes.resolve(parameter.type, home)
        for value, trail in values.items():
            if shape.is_scalar:
                value, trail = arithmetic.converted(value, trail, shape, parameter.span)
            yield value, trail.then(parameter.span, f"is the template argument `{parameter.name}`")

    def written_in(self, shape: Shape) -> Found:
        """The numbers among the arguments of an outside template or base, any of which it may stand for."""
        outside = [each for each in (shape, *self.names.unread_bases_of(shape)) if each.kind is ir.Kind.OUTSIDE]
        for argument in (argument for each in outside for argument in each.arguments or ()):
            for value, trail in self.trace.expressions.operand(*argument.value).items() if argument.value else ():
                if isinstance(value, Constant | Number):
                    yield Number(as_number(value).scale), trail

    @question
    def _given(self, parameter: ir.Variable, home: Frame) -> Found:
        if home.calls:
            yield from self._among(parameter, template_arguments(home.calls[-1].site), self.frames.caller(home), home)
            return
        if parameter.owner.parent:  # a lambda has no name to search for
            for way, trail in self.trace.callers.ways(home).items():
                if isinstance(way, Binding):
                    yield from self._among(parameter, template_arguments(way.site), way.caller, home)
                else:
                    yield (Mark.DOUBT if way is Mark.DOUBT else RUNTIME), trail
            yield from self._among(parameter, None, home, home)
            return
        is_named = False
        for batch in self.program.mentions(parameter.owner.defines or parameter.owner):
            mentions = batch()
            # A string that names a template leaves its arguments to the run, like any other run-time value.
            for step in mentions.unreadable:
                yield RUNTIME, origin(*step)
            for name in mentions.template_ids:
                if name.arguments is not None or not parameter.owner.defines:
                    is_named = True
                    yield from self._among(parameter, name.arguments, self.frames.get(name.owner), home)
                elif name.argument_of and parameter.owner.defines not in ir.enclosing_records(name.owner):
                    yield doubt(None, name.span, f"the template `{name.name}` is passed on, which is not followed")
        if not is_named:
            yield RUNTIME, origin(parameter.span, f"`{parameter.name}`, which no code that was read gives")

    def _among(
        self, parameter: ir.Variable, arguments: tuple[ir.Type, ...] | None, caller: Frame, home: Frame
    ) -> Found:
        nodes = [node for each in given_arguments(parameter, arguments) if (node := each.extent or each.name)]
        for node in nodes:
            yield from self._argument(parameter, node, caller)
        if nodes:
            return
        sources = list(_deduced_from(parameter))
        if parameter.default and not sources:
            yield from self._argument(parameter, parameter.default, home)
            return
        yield from self._earlier_defaults(parameter)
        yield RUNTIME, origin(parameter.span, f"the deduced `{parameter.name}`")
        for name, position in sources:
            shape = self.shapes.as_type(name, home)
            if shape is None and home.calls and isinstance(site := home.calls[-1].site, ir.Call):
                for argument in site.arguments:
                    yield from self.written_in(self.shapes.static(argument, caller))
            for record in shape.records if shape else ():
                for other in record.home.template_parameters[position : position + 1]:
                    yield from self._given(other, self.frames.get(record.home)).items()

    def _earlier_defaults(self, parameter: ir.Variable) -> Found:
        for other in self.program.earlier_declarations(parameter.owner):
            for own, twin in zip(parameter.owner.template_parameters, other.template_parameters, strict=False):
                if own is parameter and twin.default:
                    yield from self._argument(parameter, twin.default, self.frames.get(other))

    def _argument(self, parameter: ir.Variable, node: ir.Node, frame: Frame) -> Found:
        """An object stays one, unless the parameter is a number."""
        expressions = self.trace.expressions
        if isinstance(node, ir.Store):
            frame.function.links.add(node)  # a temporary, which no statement holds
        if self.shapes.resolve(parameter.type, self.frames.get(parameter.owner)).is_scalar:
            yield from expressions.operand(node, frame).items()
        else:
            yield from expressions.value(node, frame).items()


def _deduced_from(parameter: ir.Variable) -> Iterator[tuple[ir.Name, int]]:
    """The class templates in a function's signature that take this parameter as an argument."""
    for declared in parameter.owner.parameters:
        name = (declared.type.element or declared.type).name
        for position, argument in enumerate(name.arguments or () if name else ()):
            if name and argument.name and argument.name.parameter is parameter:
                yield name, position
