"""Which writes to a variable can reach a use, and what each stores."""

import re

from tree_sitter import Node

from ptxfix._cuda.occurrences import Declaration, Occurrences, Write, ancestors, encloses, parameters_of
from ptxfix._proof.trace import values
from ptxfix._proof.trace.conditions import under_conditions
from ptxfix._proof.trace.functions import Context, Function, GaveUpError, name_of, visible
from ptxfix._proof.trace.tracer import Tracer
from ptxfix._proof.trace.values import NOTHING, Base, Mark, Value
from ptxfix._source import readable

_MAY_REPEAT = ("for_statement", "while_statement", "do_statement", "for_range_loop", "lambda_expression")
_GOTO = re.compile(rb"goto\s")
_INDIRECTION = re.compile(rb"[*&]")
_BY_VALUE = re.compile(rb"(?=.*(?:\*|\b(?:u?int\w*|unsigned|long|short|size_t|bool)\b))[^&]*", re.DOTALL)


def reaching(trace: Tracer, variable: Declaration, use: Node, context: Context, depth: int) -> tuple[list[Value], bool]:
    """The values, and whether one of them always replaces the variable's first."""
    found = trace.functions.occurrences(context.syntax, name_of(variable.name))
    writes = [
        each
        for each in found.writes
        if each.name.type == "identifier" and _may_matter(each, depth)
        if variable in visible(found.declarations, each.name)
    ]
    sure = (each for each in reversed(writes) if each.depth == 0 and _always_precedes(each, use))
    last = next((each for each in sure if not context.syntax.varying_arm(each.name, use)), None)
    start = last.name if last else variable.name
    loops = (
        [each for each in ancestors(use) if each.type in _MAY_REPEAT and not encloses(each, start)] if writes else []
    )
    options, may_jump = [], bool(writes) and _GOTO.search(context.syntax.code) is not None
    for write in writes:
        is_between = start.start_byte <= write.name.start_byte and write.holder.end_byte <= use.start_byte
        if (
            may_jump
            or is_between
            or any(each.type == "lambda_expression" or encloses(each, write.name) for each in loops)
        ):
            value = written(trace, write, context, use)
            if value is not NOTHING:
                options.append(_as_an_element(value) if write.depth > 0 else value)
    for alias in found.aliases:
        for write in trace.functions.occurrences(context.syntax, name_of(alias)).writes:
            is_whole = write.depth == (alias.type != "reference_declarator") and not write.has_member
            if is_whole and write.holder.type == "assignment_expression":
                options.append(written(trace, write, context).uncertain())
    for view in found.views:
        writes = trace.functions.occurrences(context.syntax, name_of(view)).writes
        stored = (written(trace, each, context).uncertain() for each in writes if each.holder.type != "argument_list")
        options += filter(_may_be_a_peers, stored)
    return options, last is not None and not may_jump


def written(trace: Tracer, write: Write, context: Context, use: Node | None = None) -> Value:
    value = trace.once((write.name, context), lambda: _stored_by(trace, write, context))
    if value is NOTHING:
        return value
    step = context.step(write.holder, f"is stored in `{readable(name_of(write.name))}`")
    return under_conditions(trace.functions, value, write.holder, context, use).via(step)


def has_a_reference_to(trace: Tracer, found: Occurrences, context: Context) -> bool:
    """Whether a call may take the variable by reference, and so change it where the trace does not go."""
    arguments = (each for each in found.writes if each.holder.type == "argument_list")
    return not all(_is_by_value(trace, each, context) for each in arguments)


def _is_by_value(trace: Tracer, argument: Write, context: Context) -> bool:
    call, position = argument.holder.parent, argument.holder.named_children.index(argument.target)
    if call is None or call.type != "call_expression":
        return False
    try:
        callees = trace.functions.callees(context, call)
    except GaveUpError:
        return False
    if not callees:
        return trace.outside.takes_values(call)
    parameters = (parameters_of(each.node)[position : position + 1] for each in callees)
    return all(found and _BY_VALUE.fullmatch(found[0].text or b"") for found in parameters)


def _may_be_a_peers(value: Value) -> bool:
    return Mark.PEER in value.marks or Mark.MAYBE_PEER in value.marks


def _may_matter(write: Write, depth: int) -> bool:
    is_given_by_address = write.depth == -1 and write.holder.type == "argument_list"
    return not write.has_member and (write.depth in (0, depth) or is_given_by_address)


def _as_an_element(value: Value) -> Value:
    """Unless it is an address, it is taken for data."""
    if value.base is Base.SHARED:
        return value.uncertain()
    return value.uncertain()._replace(base=Base.NOTHING).without(Mark.GAVE_UP, Mark.UNREADABLE)


def _always_precedes(write: Write, use: Node) -> bool:
    statement = (_asm_around(write) or write.holder).parent
    if write.holder.type == "argument_list" or statement is None or statement.type != "expression_statement":
        return False
    block = statement.parent
    is_in_its_block = block is not None and block.type == "compound_statement" and encloses(block, use)
    return is_in_its_block and statement.end_byte <= use.start_byte


def _asm_around(write: Write) -> Node | None:
    outputs = write.holder.parent if write.holder.type == "gnu_asm_output_operand" else None
    return outputs and outputs.parent


def _stored_by(trace: Tracer, write: Write, context: Context) -> Value:
    holder = write.holder
    if holder.type == "assignment_expression":
        value = trace.of(holder.child_by_field_name("right"), context)
        symbol = readable((holder.child_by_field_name("operator") or holder).text or b"").removesuffix("=")
        if symbol:
            return values.applied(symbol, trace.of(write.target, context), value, context.step(holder, ""))
        return value
    if holder.type == "field_initializer":
        return trace.of(holder.named_children[-1], context)
    if holder.parent and (statement := _asm_around(write)):
        register = f"%{holder.parent.named_children.index(holder)}"
        return trace.in_asm(statement, context, register, len(statement.text or b""))
    return _stored_by_a_callee(trace, write, context)


def _stored_by_a_callee(trace: Tracer, write: Write, context: Context) -> Value:
    call = write.holder.parent
    is_deep = context.caller is not None and context.caller.caller is not None
    if call is None or call.type != "call_expression" or is_deep:
        return NOTHING
    try:
        callees = trace.functions.callees(context, call)
    except GaveUpError:
        return NOTHING.marked(Mark.GAVE_UP, context.step(call, "is not followed"))
    if not callees and write.depth <= 0 and trace.outside.is_unreadable(call, context):
        return NOTHING.marked(Mark.UNREADABLE, context.step(call, "is given to code that cannot be read"))
    if not callees and not trace.outside.is_known(call):
        return NOTHING.marked(Mark.BY_NAME, context.step(call, "is given to code that is not here"))
    options = []
    for function in callees:
        for each in _through_a_parameter(trace, function, write):
            value = written(trace, each, Context(function.syntax, function.node, call, context))
            is_an_element = each.depth > max(-write.depth, 0)  # and most likely data
            if value is not NOTHING and (not is_an_element or _may_be_a_peers(value)):
                options.append(value)
    return values.one_of(options).uncertain() if options else NOTHING


def _through_a_parameter(trace: Tracer, function: Function, argument: Write) -> list[Write]:
    position, parameters = argument.holder.named_children.index(argument.target), parameters_of(function.node)
    text = (parameters[position].text or b"") if position < len(parameters) else b""
    depths = {max(-argument.depth, 0)} if (b"*" if argument.depth < 0 else b"&") in text else set()
    depths |= {1} if b"*" in text or b"[" in text else set()
    if not depths or (text.startswith(b"const") and len(_INDIRECTION.findall(text)) < 2):
        return []
    return [
        each
        for each in trace.functions.occurrences(function.syntax, name_of(parameters[position])).writes
        if encloses(function.node, each.name) and each.name.type == "identifier"
        if each.depth in depths and not each.has_member
    ]
