"""The value of a parameter: the argument of the call that was entered, or else of every caller."""

from collections.abc import Iterator

from tree_sitter import Node

from ptxfix._cuda.heads import Kind
from ptxfix._cuda.occurrences import Declaration, parameters_of
from ptxfix._proof.trace import values
from ptxfix._proof.trace.conditions import under_conditions
from ptxfix._proof.trace.functions import Context, Function, arguments_of, callee_of, name_of
from ptxfix._proof.trace.tracer import Tracer
from ptxfix._proof.trace.values import Mark, Value
from ptxfix._source import readable


def of_parameter(trace: Tracer, parameter: Declaration, context: Context) -> Value:
    function, definition = parameter.scope, context.syntax.definition
    if parameter.holder not in parameters_of(function):
        return values.unknown(context.step(parameter.name, "is not followed"))
    entered = context.entering(function)
    if entered and entered.call and entered.caller:
        return _argument(trace, parameter, entered.call, entered.caller)
    if function.type == "function_definition" and definition.is_kernel and definition.kind is not Kind.CLASS:
        return values.outside(context.step(parameter.name, "is an argument of the kernel"))
    return trace.once((parameter.name, context.syntax), lambda: _from_callers(trace, parameter, context))


def _from_callers(trace: Tracer, parameter: Declaration, context: Context) -> Value:
    options = []
    for caller, call, is_certain in list(_calls(trace, parameter.scope, context)):
        value = under_conditions(trace.functions, _argument(trace, parameter, call, caller), call, caller, call)
        if context.syntax.definition.kind is Kind.CLASS:
            value = value.marked(Mark.BY_NAME, caller.step(call, ""))
        if trace.functions.has_namesakes(name_of(callee_of(call))):
            value = value.marked(Mark.INDIRECT, caller.step(call, ""))
        options.append(value if is_certain else value.uncertain())
    if not options:
        return values.unknown(context.step(parameter.name, "has no caller that the trace can see"))
    return values.any_of(options)


def _calls(trace: Tracer, function: Node, context: Context) -> Iterator[tuple[Context, Node, bool]]:
    if function.type != "lambda_expression":
        yield from trace.functions.calls_of(Function(context.syntax, function), name_of(function))
    elif variable := function.parent and function.parent.child_by_field_name("declarator"):
        for call in trace.functions.occurrences(context.syntax, name_of(variable)).calls:
            yield context, call, True


def _argument(trace: Tracer, parameter: Declaration, call: Node, caller: Context) -> Value:
    position, arguments = parameters_of(parameter.scope).index(parameter.holder), arguments_of(call)
    name = readable(name_of(parameter.name))
    is_in_a_pack = any(each.type == "parameter_pack_expansion" for each in arguments[: position + 1])
    if is_in_a_pack or parameter.holder.type.startswith("variadic"):
        value = values.total(trace.of(each, caller) for each in arguments).uncertain()
        return value.without(Mark.RUN_TIME).marked(Mark.GAVE_UP, caller.step(call, "passes a pack"))
    if call.has_error:
        return values.unknown(caller.step(call, "could not be parsed"))
    if position >= len(arguments):
        return values.unknown(caller.step(call, f"leaves `{name}` at its default"))
    argument = arguments[position]
    value = trace.once((argument, caller), lambda: trace.of(argument, caller))
    return value.via(caller.step(argument, f"is passed as `{name}` to `{readable(name_of(callee_of(call)))}`"))
