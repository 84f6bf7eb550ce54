"""The value of a call."""

from tree_sitter import Node

from ptxfix._cuda.heads import Kind
from ptxfix._cuda.occurrences import returns_of
from ptxfix._library import Effect, Fact
from ptxfix._proof.trace import values
from ptxfix._proof.trace.conditions import under_conditions
from ptxfix._proof.trace.functions import Context, Function, arguments_of, callee_of, name_of
from ptxfix._proof.trace.outside import CONVERSION
from ptxfix._proof.trace.tracer import Tracer
from ptxfix._proof.trace.values import NOTHING, Mark, Value

_TYPES = ("primitive_type", "parenthesized_expression", "sized_type_specifier")
_OF_ONE_ARGUMENT = (Effect.SAME, Effect.TO_WINDOW, Effect.TO_GENERIC, Effect.ADDRESS_OF, Effect.ARRAY_START)


def of_call(trace: Tracer, call: Node, context: Context) -> Value:
    callee = callee_of(call)
    name, is_a_method = name_of(callee), callee.type == "field_expression"
    if callee.type in _TYPES or (CONVERSION.fullmatch(name) and not trace.functions.callees(context, call)):
        return trace.of(call.child_by_field_name("arguments"), context)
    if functions := _lambdas(trace, callee, context) or trace.functions.callees(context, call):
        value = values.one_of(_result(trace, each, call, context) for each in functions)
        if trace.functions.has_namesakes(name):
            value = value.marked(Mark.INDIRECT, context.step(callee, ""))
        is_given_something = is_a_method and arguments_of(call)  # its object may be of any class
        is_plain = trace.functions.is_plainly(functions, callee) and not is_given_something
        return value if is_plain else value.marked(Mark.BY_NAME, context.step(callee, ""))
    if fact := trace.outside.fact(b"." * is_a_method + name, callee):
        return _by_fact(trace, fact, call, context)
    return _not_entered(trace, call, context)


def _lambdas(trace: Tracer, callee: Node, context: Context) -> list[Function]:
    found = (each.value for each in trace.functions.variables_called(callee, context))
    return [Function(context.syntax, each) for each in found if each and each.type == "lambda_expression"]


def _result(trace: Tracer, function: Function, call: Node, context: Context) -> Value:
    if context.entering(function.node):  # recursion
        return NOTHING
    inner, options = Context(function.syntax, function.node, call, context), []
    for statement in returns_of(function.node):
        for returned in statement.named_children[:1]:
            value = under_conditions(trace.functions, trace.of(returned, inner), statement, inner)
            options.append(value.via(inner.step(returned, "is returned")))
    return values.one_of(options) if options else values.unknown(context.step(call, "is not followed"))


def _by_fact(trace: Tracer, fact: Fact, call: Node, context: Context) -> Value:
    arguments = arguments_of(call)
    receiver = callee_of(call).child_by_field_name("argument")
    chosen = arguments[fact.argument] if fact.argument < len(arguments) else receiver
    if fact.effect is Effect.MAP_TO_PEER:
        return values.mapped(trace.of(chosen, context), context.step(call, "maps the address into a peer CTA"))
    if fact.effect is Effect.UNKNOWN:
        return values.unknown(context.step(call, "has a result that is not known"), Mark.UNREADABLE)
    if fact.effect in _OF_ONE_ARGUMENT:
        return trace.of(chosen, context, -1 if fact.effect is Effect.ADDRESS_OF else 0)
    value = values.total(trace.of(each, context) for each in arguments).uncertain()
    is_a_guess = fact.name.endswith("*") and value.base is values.Base.SHARED
    return value.marked(Mark.BY_NAME, context.step(call, "is known only by its prefix")) if is_a_guess else value


def _not_entered(trace: Tracer, call: Node, context: Context) -> Value:
    """The result may come from anything that goes in."""
    callee, arguments = callee_of(call), arguments_of(call)
    receiver = callee.child_by_field_name("argument") if callee.type == "field_expression" else None
    if trace.functions.variables_called(callee, context):
        receiver = callee
    given = values.total(trace.of(each, context) for each in filter(None, (receiver, *arguments))).uncertain()
    if trace.outside.is_unreadable(call, context):
        unread = values.unknown(context.step(callee, "is code that cannot be read"), Mark.UNREADABLE)
        return values.total([given, unread])
    is_an_alias = any(each.kind is Kind.OBJECT for each in trace.functions.declaring(name_of(callee)))
    if is_an_alias and len(arguments) == 1 and not receiver:
        return given
    return values.total([given, values.unknown(context.step(call, "is not followed"))])
