"""The value of a name: a local variable, one at namespace level, or a field."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from ptxfix import _limits
from ptxfix._cuda.definition import Definition
from ptxfix._cuda.heads import Kind
from ptxfix._cuda.occurrences import PARAMETERS, Declaration
from ptxfix._proof.trace import values, writes
from ptxfix._proof.trace.conditions import BUILT_IN, under_conditions
from ptxfix._proof.trace.functions import Context, name_of, qualifier_of, receiver_of, visible
from ptxfix._proof.trace.parameters import of_parameter
from ptxfix._proof.trace.tracer import Tracer
from ptxfix._proof.trace.values import NOTHING, NUMBER, Base, Mark, Trail, Value
from ptxfix._source import readable

_ASSIGNED = rb"\s*+(?:\[[^\]]*\]\s*+)*(?:[-+|^&]?=(?!=)|[({])"
_NUMBER_TYPE = re.compile(rb"\b(?:unsigned|int|long|u?int(?:32|ptr)_t|size_t)\b")
_OF_MANY_VALUES = {"structured_binding_declarator", "array_declarator"}


def of_name(trace: Tracer, node: Node, context: Context, depth: int) -> Value:
    name = name_of(node)
    if name in BUILT_IN:
        return NUMBER
    declarations = trace.functions.occurrences(context.syntax, name).declarations
    if node.type != "qualified_identifier" and (found := visible(declarations, node)):
        return values.one_of(_variable(trace, each, node, context, depth) for each in found)
    key = ("name", node.text, depth, context.syntax, receiver_of(context.call))
    value = trace.once(key, lambda: _outer_name(trace, node, context, depth))
    is_plain = node.type == "identifier" and value.constant is not None and len(trace.functions.declaring(name)) == 1
    return value if is_plain else value.marked(Mark.INDIRECT, context.step(node, ""))


def of_field(trace: Tracer, name: bytes, depth: int, receiver: bytes = b"", owner: bytes = b"") -> Value:
    """All that is stored in any member of this name."""

    def joined() -> Value:
        options = list(_stored_in_fields(trace, name, depth, receiver, owner))
        value = values.any_of(options)
        if not options or value.constant is not None:
            return value
        is_shared = any(each.base is Base.SHARED for each in options)  # other objects may have other addresses
        value = value.uncertain()._replace(base=Base.SHARED if is_shared else Base.UNKNOWN)
        return value.marked(Mark.INDIRECT, value.trail.step) if value.trail else value

    return trace.once(("field", name, depth, receiver, owner), joined)


def _stored_in_fields(trace: Tracer, name: bytes, depth: int, receiver: bytes, owner: bytes) -> Iterator[Value]:
    functions = trace.functions
    for syntax in functions.holding(name, _ASSIGNED, _limits.TRACED_NAMESAKES, owner):
        found, context = functions.occurrences(syntax, name), Context(syntax)
        for each in found.declarations:
            if each.holder.type in ("field_declaration", "enumerator") and each.value:
                yield trace.of(each.value, context).via(context.step(each.name, f"initialises `{readable(name)}`"))
        for write in found.writes if syntax.definition.holds_device_code else ():
            is_bare = write.name.type == "identifier"
            is_whole = write.depth == max(depth, 0) and not write.has_member
            if (
                not is_whole
                or write.holder.type == "argument_list"
                or (is_bare and visible(found.declarations, write.name))
            ):
                continue
            if not is_bare or functions.may_run_on(receiver, syntax, write.name):
                yield writes.written(trace, write, context)


def _outer_name(trace: Tracer, node: Node, context: Context, depth: int) -> Value:
    name, own = name_of(node), context.syntax.definition
    objects = (each for each in trace.functions.declaring(name) if each.kind not in (Kind.MACRO, Kind.FUNCTION))
    options = [value for each in objects for value in _at_namespace_level(trace, each, name, depth)]
    if not options or node.type == "qualified_identifier" or own.kind is Kind.CLASS:
        is_own = own.kind is Kind.CLASS and trace.functions.occurrences(context.syntax, name).declarations
        owner = qualifier_of(node) or (own.title.text if is_own else b"")
        options.append(of_field(trace, name, depth, receiver_of(context.call), owner))
    value = values.one_of(each for each in options if each is not NOTHING)
    if value.base is not Base.NOTHING or value.marks:
        return value
    if name.isupper() and len(name) > 2:
        return NUMBER.marked(Mark.FLAG, context.step(node, f"depends on `{readable(name)}`, which no file defines"))
    return values.unknown(context.step(node, "is not followed"))


def _at_namespace_level(trace: Tracer, definition: Definition, name: bytes, depth: int) -> Iterator[Value]:
    context = Context(trace.functions.syntax(definition))
    is_in_memory = any(map(definition.says, ("__constant__", "__device__"))) and not definition.says("constexpr")
    for each in trace.functions.occurrences(context.syntax, name).declarations:
        value = _variable(trace, each, each.name, context, depth)
        if is_in_memory and not each.is_shared:
            loaded = values.outside(context.step(each.name, "is in global memory"))
            value = loaded._replace(marks={**value.uncertain().marks, **loaded.marks})
        yield value


def _variable(trace: Tracer, variable: Declaration, use: Node, context: Context, depth: int) -> Value:
    if variable.is_shared:
        return _shared_variable(trace, variable, use, context, depth)
    if variable.scope.type == "template_declaration":
        return NUMBER.marked(Mark.INDIRECT, context.step(use, ""))
    options, is_overwritten = writes.reaching(trace, variable, use, context, depth)
    if not is_overwritten and variable.holder.type in PARAMETERS:
        options.append(of_parameter(trace, variable, context))
    elif not is_overwritten and variable.value:
        options.append(_initial(trace, variable, use, context, depth))
    value = values.one_of(options)
    found = trace.functions.occurrences(context.syntax, name_of(variable.name))
    if not options or not found.is_plain or found.views or writes.has_a_reference_to(trace, found, context):
        value = value.marked(Mark.INDIRECT, context.step(use, ""))
    return value.marked(Mark.BY_NAME, context.step(use, "")) if found.is_handed_on else value


def _shared_variable(trace: Tracer, variable: Declaration, use: Node, context: Context, depth: int) -> Value:
    own = Value(Base.SHARED, Trail(context.step(variable.name, "is the running CTA's shared memory")))
    if depth < variable.shapes.count("array_declarator"):
        return own
    is_a_number = _NUMBER_TYPE.search(variable.holder.text or b"")  # then it is what is stored there, not its address
    own = own.marked(Mark.BY_NAME if is_a_number else Mark.INDIRECT, context.step(use, ""))
    if "pointer_declarator" not in variable.shapes:
        return own
    stored, _ = writes.reaching(trace, variable, use, context, depth)
    return values.total([own, *stored]).uncertain()


def _initial(trace: Tracer, variable: Declaration, use: Node, context: Context, depth: int) -> Value:
    value = trace.once((variable.name, context, depth), lambda: trace.of(variable.value, context, depth))
    if not _OF_MANY_VALUES.isdisjoint(variable.shapes):
        value = value.uncertain()
    if context.syntax.varying_arm(variable.name, use):
        value = under_conditions(trace.functions, value, variable.name, context, use)
    return value.via(context.step(variable.name, f"is the value of `{readable(name_of(variable.name))}`"))
