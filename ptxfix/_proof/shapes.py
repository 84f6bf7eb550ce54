"""Types, resolved as far as a calling context allows. Where several fit, all count."""

import re
from collections.abc import Iterator, Sequence

from ptxfix import _ir as ir
from ptxfix._ir import Kind, enclosing_records
from ptxfix._program import Program
from ptxfix._proof.constants import Constants
from ptxfix._proof.frames import DEDUCED_SHAPE, UNKNOWN_SHAPE, Frame, Frames, Shape
from ptxfix._proof.names import Meaning, Names

_GIVES_A_VALUE = re.compile(r"remove_(?:reference|cvref)|decay|make_|underlying|add_pointer")
_TYPE_DEPTH = 24
_BATCHES_FOR_A_TYPE = 12  # a template used in more files than this is not worth reading for one type


class Shapes:
    def __init__(self, program: Program, frames: Frames, *, guesses: bool) -> None:
        self._program = program
        self._frames = frames
        self._resolved: dict[tuple[ir.Type, Frame], Shape] = {}
        self._variables: dict[tuple[ir.Variable, Frame], Shape] = {}
        self._depth = 0
        self.constants = Constants(frames, self)
        self.names = Names(program, frames, self, guesses=guesses)

    def resolve(self, declared: ir.Type, frame: Frame) -> Shape:
        key = (declared, frame.whole)
        if key not in self._resolved:
            if self._depth >= _TYPE_DEPTH:
                return UNKNOWN_SHAPE
            self._resolved[key] = UNKNOWN_SHAPE  # what a type that depends on itself sees
            self._depth += 1
            shape = self._resolve(*key)
            self._depth -= 1
            if declared.reference or declared.may_refer or declared.is_enum:
                shape = shape._replace(
                    is_reference=shape.is_reference or declared.reference,
                    may_refer=shape.may_refer or declared.may_refer,
                    is_enum=shape.is_enum or declared.is_enum,
                )
            self._resolved[key] = shape
        return self._resolved[key]

    def of_variable(self, variable: ir.Variable, home: Frame) -> Shape:
        """A parameter whose type is deduced takes its argument as it is."""
        if (variable, home) not in self._variables:
            innermost, function, frame = variable.type, variable.owner, home
            while innermost.element:
                innermost = innermost.element
            parameter = innermost.name and innermost.name.parameter
            is_own = parameter and parameter.owner is function and variable in function.parameters
            if parameter and is_own and not self._is_given(parameter, home):
                frame = self._frames.get(function, bound=((parameter, DEDUCED_SHAPE),))
            shape = self.resolve(variable.type, frame)
            self._variables[variable, home] = self._narrowed(variable, home) if shape == DEDUCED_SHAPE else shape
        return self._variables[variable, home]

    def _narrowed(self, variable: ir.Variable, home: Frame) -> Shape:
        """An `auto` variable cuts down what is assigned to it later, if it starts as something narrow."""
        stores = variable.owner.links.initialisers.get(variable, ())
        if len(stores) != 1 or isinstance(stores[0].value, ir.Call | ir.Incoming):
            return DEDUCED_SHAPE
        shape = self.static(stores[0].value, home)
        return shape if shape.kind is Kind.FLOAT or (shape.kind is Kind.INTEGER and shape.bits < 32) else DEDUCED_SHAPE

    def given(self, parameter: ir.Variable, home: Frame) -> tuple[ir.Node, Frame] | None:
        """The one expression that a call gives for a template's value parameter."""
        if not home.calls or parameter.owner is not home.function:
            return None
        found = given_arguments(parameter, template_arguments(home.calls[-1].site))
        if len(found) == 1 and (node := found[0].extent or found[0].name):
            return node, self._frames.caller(home)
        is_deduced = any(_mentions(each.type, parameter) for each in home.function.parameters)
        return (parameter.default, home) if parameter.default and not found and not is_deduced else None

    def of_field(self, field: ir.Variable, meaning: Meaning) -> Shape:
        return self.resolve(field.type, self._frames.get(field.owner, bound=meaning.bound))

    def as_type(self, name: ir.Name, frame: Frame) -> Shape | None:
        """The type that a name stands for, or None where it is not known to be one."""
        if name.alias:
            return self.resolve(name.alias, frame)
        if name.parameter:
            # A parameter that a concept constrains looks like a value of a type that nothing declares.
            declared = name.parameter.type
            is_type = declared is ir.DEDUCED or self.resolve(declared, frame).kind in (Kind.OUTSIDE, Kind.CLASS)
            return self._of_parameter(name.parameter, frame) if is_type else None
        meanings = self.names.meanings(name, frame)
        types = [each for each in meanings.found if isinstance(each.declaration, ir.Record | ir.Alias)]
        if not types:
            known = self._program.outside_type(name)
            return self.resolve(known, frame) if known else None
        if meanings.unreadable:
            return UNKNOWN_SHAPE
        arguments = self.arguments(name, frame)
        return joined([self._instance(each, arguments, name, frame) for each in self._selected(types, arguments)])

    def _selected(self, types: list[Meaning], arguments: tuple[Shape, ...]) -> list[Meaning]:
        """Less the specialisations that constant arguments rule out, and the template that a full one replaces."""
        kept: list[Meaning] = []
        exact: list[Meaning] = []
        for meaning in types:
            record = meaning.declaration
            matches: list[bool | None] = [None]
            if isinstance(record, ir.Record) and record.pattern and len(record.pattern) == len(arguments):
                home = self._frames.get(record.home)
                matches = [self._matches(*pair, home) for pair in zip(record.pattern, arguments, strict=True)]
            if False not in matches:
                (exact if all(matches) and meaning.is_certain else kept).append(meaning)
        return exact or kept or types

    def _matches(self, pattern: ir.Type, argument: Shape, home: Frame) -> bool | None:
        wanted = self.constants.value(pattern.extent, home) if pattern.extent and argument.value else None
        given = self.constants.value(*argument.value) if argument.value and wanted is not None else None
        return None if given is None else given == wanted

    def arguments(self, name: ir.Name, frame: Frame) -> tuple[Shape, ...]:
        """Up to the first pack, after which positions are not known."""
        shapes: list[Shape] = []
        for each in name.arguments or ():
            if isinstance(each.extent, ir.Expansion):
                return (*shapes, UNKNOWN_SHAPE)
            shapes.append(self._argument(each, frame))
        return tuple(shapes)

    def _argument(self, given: ir.Type, frame: Frame) -> Shape:
        """In a form that does not depend on the frame unless it must, so that instances are shared."""
        shape, node, parameter = (
            self.resolve(given, frame),
            given.extent or given.name,
            given.name and given.name.parameter,
        )
        if parameter and not parameter.is_pack and (passed_on := frame.argument(parameter)):
            return passed_on
        if (
            shape.kind not in (Kind.UNKNOWN, Kind.OUTSIDE)
            or node is None
            or (given.name and (shape.arguments or self.as_type(given.name, frame)))
        ):
            return shape
        return UNKNOWN_SHAPE._replace(
            value=(node, self._frames.get(frame.function) if isinstance(node, ir.Integer) else frame.whole)
        )

    def static(self, node: ir.Node, frame: Frame, depth: int = 0) -> Shape:
        """An expression's type where it is plain to see."""
        match node:
            case _ if depth > _TYPE_DEPTH:
                pass
            case ir.Integer():
                return Shape(Kind.INTEGER, node.bits, node.signed)
            case ir.Cast():
                return self.resolve(node.type, frame)._replace(is_reference=False)
            case ir.AddressOf() if self.static(node.place, frame, depth + 1).kind is not Kind.RECORD:
                return Shape(Kind.POINTER, element=UNKNOWN_SHAPE)
            case ir.Store():
                return self.static(node.target, frame, depth + 1)
            case ir.Use():
                return self._static_variable(node.variable, self._frames.home_of(node.variable, frame), depth)
            case ir.Call(callee=ir.Name(parameter=None) as callee):
                return self._static_call(node, callee, frame, depth)
            case ir.Member():
                owner = self.static(node.base, frame, depth + 1)
                members = self.names.members(owner, node.name, frame.function).found if owner.records else []
                fields = [
                    self.of_field(each.declaration, each)
                    for each in members
                    if isinstance(each.declaration, ir.Variable)
                ]
                return joined(fields)._replace(is_reference=False) if len(fields) == len(members) else UNKNOWN_SHAPE
            case ir.Operation(operator=ir.TO_WINDOW):
                return Shape(Kind.INTEGER, 64)
            case ir.Operation(operator="+" | "-" | "*" | "&" | "|" | "^"):
                return _of_arithmetic([self.static(each, frame, depth + 1) for each in node.operands])
        return UNKNOWN_SHAPE

    def _static_call(self, call: ir.Call, callee: ir.Name, frame: Frame, depth: int) -> Shape:
        found = self.names.meanings(callee, frame).found
        if not found:
            known = self._program.outside_call(call, frame.function)
            return self.static(known, frame, depth + 1) if known else UNKNOWN_SHAPE
        results = [each.declaration.result if isinstance(each.declaration, ir.Function) else None for each in found]
        shapes = {
            self.resolve(each.type, self._frames.get(each.owner))
            if each
            and (
                each.type.kind is Kind.INTEGER
                or (each.type.kind is Kind.POINTER and not each.owner.template_parameters)
            )
            else UNKNOWN_SHAPE
            for each in results
        }
        is_sure = len(shapes) == 1 and any(each.is_certain for each in found)
        return shapes.pop()._replace(is_reference=False) if is_sure else UNKNOWN_SHAPE

    def _static_variable(self, variable: ir.Variable, home: Frame, depth: int) -> Shape:
        shape = self.resolve(variable.type, home)._replace(is_reference=False)
        initialisers = variable.owner.links.initialisers.get(variable, ())
        if shape.kind is Kind.DEDUCED and len(initialisers) == 1:
            return self.static(initialisers[0].value, home, depth + 1)
        return shape

    def _resolve(self, declared: ir.Type, frame: Frame) -> Shape:
        if name := declared.name:
            if shape := self.as_type(name, frame):
                return shape
            qualifier = self.as_type(name.qualifier, frame) if name.qualifier else None
            if name.parameter or (qualifier and qualifier.is_vague):
                return UNKNOWN_SHAPE
            return Shape(
                Kind.OUTSIDE, arguments=self.arguments(name, frame) or None, may_refer=_is_trait(name, qualifier)
            )
        if declared.record:
            return Shape(Kind.RECORD, records=(declared.record,))
        if declared.element is None:
            return Shape(declared.kind, declared.bits, declared.signed)
        element = self.resolve(declared.element, frame)._replace(is_reference=False)
        return Shape(declared.kind, element=element, extent=(declared.extent, frame) if declared.extent else None)

    def _instance(self, meaning: Meaning, arguments: tuple[Shape, ...], name: ir.Name, frame: Frame) -> Shape:
        declaration = meaning.declaration
        if isinstance(declaration, ir.Alias):
            given = tuple(zip(declaration.home.template_parameters, arguments, strict=False))
            return self.resolve(declaration.type, self._frames.get(declaration.home, bound=given + meaning.bound))
        assert isinstance(declaration, ir.Record)
        parameters = declaration.home.template_parameters
        if name.arguments is None and declaration in enclosing_records(name.owner):
            own = [shape for each in parameters if (shape := frame.argument(each))]
            is_known = parameters and len(own) == len(parameters) and declaration.pattern is None
            return Shape(Kind.RECORD, records=(declaration,), arguments=tuple(own) if is_known else None)
        is_recursive = any(each.name == declaration.name for each in enclosing_records(name.owner))
        is_template = (parameters or declaration.pattern is not None) and not is_recursive
        return Shape(Kind.RECORD, records=(declaration,), arguments=arguments if is_template else None)

    def _is_given(self, parameter: ir.Variable, home: Frame) -> bool:
        if home.calls:
            return bool(given_arguments(parameter, template_arguments(home.calls[-1].site)))
        return any(each and given_arguments(parameter, each.arguments) for each in self._uses(parameter.owner))

    def _of_parameter(self, parameter: ir.Variable, frame: Frame) -> Shape:
        if shape := frame.argument(parameter):
            return UNKNOWN_SHAPE if parameter.is_pack and shape != DEDUCED_SHAPE else shape._replace(value=None)
        home = self._frames.home_of(parameter, frame)
        if parameter.is_pack:
            return UNKNOWN_SHAPE
        if home.calls:
            site, caller = home.calls[-1].site, self._frames.caller(home)
            given = given_arguments(parameter, template_arguments(site))
            return self.resolve(given[0], caller) if given else self._deduced(parameter, site, caller, home)
        shapes = []
        for use in self._uses(parameter.owner.defines or parameter.owner):
            given = given_arguments(parameter, use.arguments) if use else ()
            if use is None or (given and given[0].name and given[0].name.outermost.parameter):
                return UNKNOWN_SHAPE
            shapes.append(
                self.resolve(given[0], self._frames.get(use.owner)) if given else self._default(parameter, home)
            )
            if shapes[-1].is_vague:
                return UNKNOWN_SHAPE
        return joined(shapes)

    def may_be_outside(self, parameter: ir.Variable, seen: set[ir.Variable]) -> bool:
        """Whether the program gives a template parameter some type that it does not declare."""
        seen.add(parameter)
        for use in filter(None, self._uses(parameter.owner.defines or parameter.owner)):
            for given in given_arguments(parameter, use.arguments):
                name = given.extent.pattern if isinstance(given.extent, ir.Expansion) else given.name
                if isinstance(name, ir.Name) and (inner := name.outermost.parameter):
                    if inner not in seen and self.may_be_outside(inner, seen):
                        return True
                elif self.resolve(given, self._frames.get(use.owner)).kind is Kind.OUTSIDE:
                    return True
        return False

    def _deduced(self, parameter: ir.Variable, site: ir.Node, caller: Frame, home: Frame) -> Shape:
        arguments = site.arguments if isinstance(site, ir.Call) else ()
        for declared, argument in zip(home.function.parameters, arguments, strict=False):
            if declared.is_pack or isinstance(argument, ir.Expansion):
                break
            if declared.type.name and declared.type.name.parameter is parameter:
                shape = self.static(argument, caller)
                decays = shape.kind is Kind.ARRAY and not declared.type.reference
                return Shape(Kind.POINTER, element=shape.element) if decays else shape
        return self._default(parameter, home)

    def _default(self, parameter: ir.Variable, home: Frame) -> Shape:
        can_be_deduced = any(_mentions(each.type, parameter) for each in home.function.parameters)
        if isinstance(parameter.default, ir.SizeOf) and not can_be_deduced:
            return self.resolve(parameter.default.type, home)
        return UNKNOWN_SHAPE

    def _uses(self, template: ir.Function | ir.Record) -> Iterator[ir.Name | None]:
        """Every place that names a template. None stands for those that cannot be read."""
        batches = self._program.mentions(template)
        if len(batches) > _BATCHES_FOR_A_TYPE:
            yield None
            return
        for batch in batches:
            mentions = batch()
            yield from [None] * bool(mentions.unreadable)
            for name in mentions.template_ids:
                if name.arguments is not None or template not in enclosing_records(name.owner):
                    yield name


def joined(shapes: Sequence[Shape]) -> Shape:
    distinct = list(dict.fromkeys(shapes))
    if len({(each.kind, each.is_reference) for each in distinct}) != 1:
        return UNKNOWN_SHAPE._replace(may_refer=any(each.is_reference or each.may_refer for each in distinct))
    first = distinct[0]
    if first.kind is Kind.RECORD:
        records = tuple(dict.fromkeys(record for each in distinct for record in each.records))
        return first._replace(
            records=records, arguments=first.arguments if len({each.arguments for each in distinct}) == 1 else None
        )
    if first.element:
        return first._replace(element=joined([each.element for each in distinct if each.element]))
    narrowest = min(distinct, key=lambda each: (each.bits, each.signed))
    would_hide_a_rank = narrowest.bits < 32 and any(each.bits >= 32 for each in distinct)
    return UNKNOWN_SHAPE if would_hide_a_rank else narrowest


def template_arguments(site: ir.Node) -> tuple[ir.Type, ...] | None:
    callee = site.callee if isinstance(site, ir.Call) else None
    return callee.arguments if isinstance(callee, ir.Name | ir.Member) else None


def given_arguments(parameter: ir.Variable, arguments: tuple[ir.Type, ...] | None) -> tuple[ir.Type, ...]:
    """Those of a template's arguments that may be this parameter's."""
    arguments, record = arguments or (), parameter.owner.defines
    listed = parameter.owner.template_parameters
    position = None if parameter not in listed else record.position_of(parameter) if record else listed.index(parameter)
    if position is None or any(isinstance(each.extent, ir.Expansion) for each in arguments[:position]):
        return arguments if parameter.type is not ir.DEDUCED else (ir.UNKNOWN,) * bool(arguments)
    return arguments[position : None if parameter.is_pack else position + 1]


def _is_trait(name: ir.Name, owner: Shape | None) -> bool:
    """As `trait_t<T>` or `Trait<T>::type`."""
    is_member = owner is not None or (name.qualifier is not None and name.qualifier.arguments is not None)
    is_alias = name.arguments is not None and name.name.endswith("_t")
    return is_member or (is_alias and not _GIVES_A_VALUE.match(name.name))


def _of_arithmetic(operands: Sequence[Shape]) -> Shape:
    if all(each.kind is Kind.INTEGER for each in operands):
        return max([*operands, Shape(Kind.INTEGER, 32, signed=True)], key=lambda each: each.bits)
    if operands[0].kind in (Kind.POINTER, Kind.ARRAY) and operands[-1].kind is Kind.INTEGER:
        return Shape(Kind.POINTER, element=operands[0].element)
    return UNKNOWN_SHAPE


def _mentions(declared: ir.Type | None, parameter: ir.Variable) -> bool:
    if declared is None or declared.name is None:
        return declared is not None and _mentions(declared.element, parameter)
    return declared.name.parameter is parameter or any(
        _mentions(each, parameter) for each in declared.name.arguments or ()
    )
