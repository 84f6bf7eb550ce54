"""The values of template parameters, which can be offsets and masks."""

from collections.abc import Iterator

from ptxfix import _ir as ir
from ptxfix._proof import arithmetic
from ptxfix._proof.frames import Frame
from ptxfix._proof.part import Part
from ptxfix._proof.shapes import given_arguments, template_arguments
from ptxfix._proof.solver import question
from ptxfix._proof.values import RUNTIME, Found, doubt, origin


class Templates(Part):
    @question
    def value(self, parameter: ir.Variable, home: Frame) -> Found:
        shape = self.shapes.resolve(parameter.type, home)
        for value, trail in self._values(parameter, home):
            converted, through = arithmetic.converted(value, trail, shape, parameter.span) if shape.is_scalar else (value, trail)
            yield converted, through.then(parameter.span, f"is the template argument `{parameter.name}`")

    def _values(self, parameter: ir.Variable, home: Frame) -> Found:
        if home.calls:
            for binding in self.trace.callers.bindings(home):
                yield from self._given(parameter, template_arguments(binding.site), binding.caller, home)
            return
        yield from self._everywhere(parameter, home)

    def _everywhere(self, parameter: ir.Variable, home: Frame) -> Found:
        template = parameter.owner.defines or parameter.owner
        is_named = False
        for batch in self.program.mentions(template):
            mentions = batch()
            # A string that names a kernel leaves its arguments to the run, like any other run-time value.
            for step in mentions.unreadable:
                yield RUNTIME, origin(*step)
            for name in mentions.template_ids:
                if name.arguments is not None or not parameter.owner.defines:
                    is_named = True
                    yield from self._given(parameter, name.arguments, self.frames.get(name.owner), home)
        if not is_named:
            yield RUNTIME, origin(parameter.span, f"`{parameter.name}`, which no code that was read gives")

    def _given(self, parameter: ir.Variable, arguments: tuple[ir.Type, ...] | None, caller: Frame, home: Frame) -> Found:
        nodes = [each.extent or each.name for each in given_arguments(parameter, arguments)]
        for node in filter(None, nodes):
            yield from self.trace.expressions.operand(node, caller).items()
        if any(nodes):
            return
        sources = list(_deduced_from(parameter))
        if parameter.default and not sources:
            yield from self.trace.expressions.operand(parameter.default, home).items()
            return
        yield RUNTIME, origin(parameter.span, f"the deduced `{parameter.name}`")
        for name, position in sources:
            for record in (self.shapes.as_type(name, home) or self.shapes.resolve(ir.UNKNOWN, home)).records:
                for other in record.home.template_parameters[position : position + 1]:
                    yield from self.value(other, self.frames.get(record.home)).items()


def _deduced_from(parameter: ir.Variable) -> Iterator[tuple[ir.Name, int]]:
    """The class templates in a function's signature that take this parameter as an argument."""
    for declared in parameter.owner.parameters:
        name = (declared.type.element or declared.type).name
        for position, argument in enumerate(name.arguments or () if name else ()):
            if name and argument.name and argument.name.parameter is parameter:
                yield name, position
