"""Names and types, resolved as far as a calling context allows. Where several fit, all count."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ptxfix import _ir as ir
from ptxfix._ir import Kind
from ptxfix._model import Step
from ptxfix._program import Lookup, Program
from ptxfix._proof.frames import Frame, Frames
from ptxfix._proof.values import DEDUCED_SHAPE, UNKNOWN_SHAPE, Shape

_TYPE_DEPTH = 24
_BATCHES_FOR_A_TYPE = 12  # a template used in more files than this is not worth reading for one type

Bound = tuple[tuple[ir.Variable, Shape], ...]  # template parameters and their types


class Meaning(NamedTuple):
    declaration: ir.Declaration
    bound: Bound = ()
    is_certain: bool = True


@dataclass
class Meanings:
    found: list[Meaning] = field(default_factory=list)
    unreadable: Step | None = None

    def add(self, lookup: Lookup) -> "Meanings":
        known = {meaning.declaration for meaning in self.found}
        self.found += [Meaning(each) for each in lookup.certain if each not in known]
        self.found += [Meaning(each, is_certain=False) for each in lookup.possible if each not in known]
        self.unreadable = self.unreadable or lookup.unreadable
        return self


class Shapes:
    def __init__(self, program: Program, frames: Frames) -> None:
        self._program = program
        self._frames = frames
        self._resolved: dict[tuple[ir.Type, Frame, Bound], Shape] = {}
        self._meanings: dict[tuple[ir.Name, Frame, Bound], Meanings] = {}
        self._depth = 0

    def resolve(self, declared: ir.Type, frame: Frame, bound: Bound = ()) -> Shape:
        key = (declared, frame.whole, bound)
        if key not in self._resolved:
            self._resolved[key] = UNKNOWN_SHAPE  # what a type that depends on itself sees
            if self._depth < _TYPE_DEPTH:
                self._depth += 1
                try:
                    shape = self._resolve(*key)
                finally:
                    self._depth -= 1
                self._resolved[key] = shape._replace(is_reference=True) if declared.reference else shape
        return self._resolved[key]

    def of_variable(self, variable: ir.Variable, home: Frame) -> Shape:
        innermost, function = variable.type, variable.owner
        while innermost.element:
            innermost = innermost.element
        parameter = innermost.name and innermost.name.parameter
        if parameter and parameter.owner is function and variable in function.parameters and not self._is_given(parameter, home):
            return self.resolve(variable.type, home, ((parameter, DEDUCED_SHAPE),))
        return self.resolve(variable.type, home)

    def of_member(self, meaning: Meaning) -> Shape:
        variable = meaning.declaration
        assert isinstance(variable, ir.Variable)
        return self.resolve(variable.type, self._frames.get(variable.owner), meaning.bound)

    def meanings(self, name: ir.Name, frame: Frame, bound: Bound = ()) -> Meanings:
        key = (name, frame.whole, bound)
        if key not in self._meanings:
            self._meanings[key] = Meanings()
            self._meanings[key] = self._look_up(name, frame.whole, bound)
        return self._meanings[key]

    def members(self, shape: Shape, name: str, viewpoint: ir.Function) -> Meanings:
        """A class's members with this name, or for an unknown class those of every class."""
        result = Meanings()
        lineage = list(self.lineage(shape))
        for record, bound in lineage:
            hidden = any(each.is_certain for each in result.found) and record not in shape.records
            for declaration in self._program.members(record, name):
                if not hidden or isinstance(declaration, ir.Function):
                    result.found.append(Meaning(declaration, bound, not hidden))
        methods_only = all(isinstance(each.declaration, ir.Function) for each in result.found)
        is_open = any(record.is_open for record, _ in lineage) and methods_only
        if shape.is_vague or is_open or (not result.found and self._has_vague_base(lineage)):
            result.add(self._program.members_named(name, viewpoint))
        return result

    def lineage(self, shape: Shape) -> Iterable[tuple[ir.Record, Bound]]:
        """The classes that an object of this shape is, derived before base."""
        pending, seen = [shape], set()
        while pending:
            current = pending.pop(0)
            for record in current.records:
                if record not in seen:
                    seen.add(record)
                    bound = self.bound(record, current)
                    yield record, bound
                    pending += self.bases(record, bound)

    def bases(self, record: ir.Record, bound: Bound) -> list[Shape]:
        return [self.resolve(base, self._frames.get(record.home), bound) for base in record.bases]

    def bound(self, record: ir.Record, shape: Shape) -> Bound:
        parameters = record.home.template_parameters
        if shape.arguments is None or record.is_specialisation:
            return ()
        given = tuple((each, argument) for each, argument in zip(parameters, shape.arguments, strict=False))
        return given if shape.arguments else tuple((each, DEDUCED_SHAPE) for each in parameters if not each.default)

    def are_related(self, first: Shape, second: Shape) -> bool:
        def derives(derived: Shape, base: Shape) -> bool:
            return any(record in base.records for record, _ in self.lineage(derived))

        return derives(first, second) or derives(second, first)

    def as_type(self, name: ir.Name, frame: Frame, bound: Bound = ()) -> Shape | None:
        """The type that a name stands for, or None where it is not known to be one."""
        if name.alias:
            return self.resolve(name.alias, frame, bound)
        if name.parameter:
            return self._of_parameter(name.parameter, frame, bound) if name.parameter.type is ir.DEDUCED else None
        meanings = self.meanings(name, frame, bound)
        types = [each for each in meanings.found if isinstance(each.declaration, ir.Record | ir.Alias)]
        if not types:
            known = self._program.outside_type(name)
            return self.resolve(known, frame, bound) if known else None
        if meanings.unreadable:
            return UNKNOWN_SHAPE
        arguments = tuple(self.resolve(each, frame, bound) for each in name.arguments or ())
        return joined([self._instance(each, arguments, name) for each in types])

    def static(self, node: ir.Node, frame: Frame, depth: int = 0) -> Shape:
        """An expression's type where it is plain to see."""
        match node:
            case ir.Integer():
                return Shape(Kind.INTEGER, node.bits, node.signed)
            case ir.Cast():
                return self.resolve(node.type, frame)._replace(is_reference=False)
            case ir.AddressOf():
                is_class = self.static(node.place, frame, depth + 1).kind is Kind.RECORD
                return UNKNOWN_SHAPE if is_class else Shape(Kind.POINTER, element=UNKNOWN_SHAPE)
            case ir.Store():
                return self.static(node.target, frame, depth + 1)
            case ir.Use() if depth < _TYPE_DEPTH:
                return self._static_variable(node.variable, self._frames.home_of(node.variable, frame), depth)
            case ir.Call(callee=ir.Name() as callee) if not self.meanings(callee, frame).found:
                known = self._program.outside_call(node, frame.function)
                return self.static(known, frame, depth + 1) if known else UNKNOWN_SHAPE
            case ir.Operation(operator=ir.TO_WINDOW):
                return Shape(Kind.INTEGER, 64)
            case ir.Operation(operator="+" | "-" | "*" | "&" | "|" | "^") if depth < _TYPE_DEPTH:
                operands = [self.static(each, frame, depth + 1) for each in node.operands]
                if all(each.kind is Kind.INTEGER for each in operands):
                    return max([*operands, Shape(Kind.INTEGER, 32, signed=True)], key=lambda each: each.bits)
                if operands[0].kind in (Kind.POINTER, Kind.ARRAY) and operands[-1].kind is Kind.INTEGER:
                    return Shape(Kind.POINTER, element=operands[0].element)
        return UNKNOWN_SHAPE

    def _static_variable(self, variable: ir.Variable, home: Frame, depth: int) -> Shape:
        shape = self.resolve(variable.type, home)._replace(is_reference=False)
        initialisers = variable.owner.links.initialisers.get(variable, ())
        if shape.kind is Kind.DEDUCED and len(initialisers) == 1:
            return self.static(initialisers[0].value, home, depth + 1)
        return shape

    def _resolve(self, declared: ir.Type, frame: Frame, bound: Bound) -> Shape:
        if declared.name:
            if shape := self.as_type(declared.name, frame, bound):
                return shape
            qualifier = declared.name.qualifier and self.as_type(declared.name.qualifier, frame, bound)
            return UNKNOWN_SHAPE if declared.name.parameter or (qualifier and qualifier.is_vague) else Shape(Kind.OUTSIDE)
        if declared.record:
            return Shape(Kind.RECORD, records=(declared.record,))
        if declared.element is None:
            return Shape(declared.kind, declared.bits, declared.signed)
        element = self.resolve(declared.element, frame, bound)._replace(is_reference=False)
        return Shape(declared.kind, element=element, extent=declared.extent)

    def _look_up(self, name: ir.Name, frame: Frame, bound: Bound) -> Meanings:
        if name.qualifier is None:
            for record in _enclosing_records(name.owner):
                shape = Shape(Kind.RECORD, records=(record,))
                if any(name.name in each.members for each, _ in self.lineage(shape)):
                    found = self.members(shape, name.name, name.owner)
                    found.found = [each._replace(bound=each.bound + bound) for each in found.found]
                    functions = all(isinstance(each.declaration, ir.Function) for each in found.found)
                    return found.add(self._program.lookup(name)) if functions and record.is_open else found
            return Meanings().add(self._program.lookup(name))
        owner = self.as_type(name.qualifier, frame, bound)
        if owner is None or owner.kind is Kind.OUTSIDE:
            return Meanings().add(self._program.lookup(name))
        found = self.members(owner if owner.kind is Kind.RECORD else UNKNOWN_SHAPE, name.name, name.owner)
        is_surely_a_class = name.qualifier.parameter or name.qualifier.alias or name.qualifier.arguments is not None
        if is_surely_a_class and owner.kind is not Kind.INTEGER:
            return found
        as_namespace = self._program.lookup(name)
        return found.add(Lookup(as_namespace.certain, () if found.found else as_namespace.possible, as_namespace.unreadable))

    def _instance(self, meaning: Meaning, arguments: tuple[Shape, ...], name: ir.Name) -> Shape:
        declaration = meaning.declaration
        if isinstance(declaration, ir.Alias):
            given = tuple(zip(declaration.home.template_parameters, arguments, strict=False))
            return self.resolve(declaration.type, self._frames.get(declaration.home), given + meaning.bound)
        assert isinstance(declaration, ir.Record)
        is_own_name = name.arguments is None and declaration in _enclosing_records(name.owner)
        has_arguments = declaration.home.template_parameters and not is_own_name
        return Shape(Kind.RECORD, records=(declaration,), arguments=arguments if has_arguments else None)

    def _has_vague_base(self, lineage: Sequence[tuple[ir.Record, Bound]]) -> bool:
        return any(base.is_vague for record, bound in lineage for base in self.bases(record, bound))

    def _is_given(self, parameter: ir.Variable, home: Frame) -> bool:
        if home.calls:
            return bool(given_arguments(parameter, template_arguments(home.calls[-1].site)))
        uses = self._uses(parameter.owner)
        return uses is not None and any(given_arguments(parameter, each.arguments) for each in uses)

    def _of_parameter(self, parameter: ir.Variable, frame: Frame, bound: Bound) -> Shape:
        for each, shape in bound:
            if each is parameter:
                return UNKNOWN_SHAPE if parameter.is_pack and shape != DEDUCED_SHAPE else shape
        home = self._frames.home_of(parameter, frame)
        if parameter.is_pack:
            return UNKNOWN_SHAPE
        if home.calls:
            site, caller = home.calls[-1].site, self._frames.caller(home)
            if given := given_arguments(parameter, template_arguments(site)):
                return self.resolve(given[0], caller)
            return self._deduced(parameter, site, caller, home)
        uses = self._uses(parameter.owner.defines or parameter.owner)
        shapes = [
            self.resolve(given[0], self._frames.get(use.owner))
            if (given := given_arguments(parameter, use.arguments))
            else UNKNOWN_SHAPE
            for use in uses or ()
        ]
        return joined(shapes)

    def _deduced(self, parameter: ir.Variable, site: ir.Node, caller: Frame, home: Frame) -> Shape:
        arguments = site.arguments if isinstance(site, ir.Call) else ()
        for declared, argument in zip(home.function.parameters, arguments, strict=False):
            if declared.is_pack or isinstance(argument, ir.Expansion):
                break
            if declared.type.name and declared.type.name.parameter is parameter:
                shape = self.static(argument, caller)
                decays = shape.kind is Kind.ARRAY and not declared.type.reference
                return Shape(Kind.POINTER, element=shape.element) if decays else shape
        can_be_deduced = any(_mentions(each.type, parameter) for each in home.function.parameters)
        if isinstance(parameter.default, ir.SizeOf) and not can_be_deduced:
            return self.resolve(parameter.default.type, home)
        return UNKNOWN_SHAPE

    def _uses(self, template: ir.Function | ir.Record) -> list[ir.Name] | None:
        """Every place that names a template, or None where they cannot all be read."""
        batches = self._program.mentions(template)
        if len(batches) > _BATCHES_FOR_A_TYPE:
            return None
        mentions = [batch() for batch in batches]
        if any(each.unreadable for each in mentions):
            return None
        names = (name for each in mentions for name in each.template_ids)
        return [name for name in names if name.arguments is not None or template not in _enclosing_records(name.owner)]


def joined(shapes: Sequence[Shape]) -> Shape:
    distinct = list(dict.fromkeys(shapes))
    if len(distinct) == 1:
        return distinct[0]
    if len({(each.kind, each.is_reference) for each in distinct}) != 1:
        return UNKNOWN_SHAPE
    first = distinct[0]
    if first.kind is Kind.RECORD:
        records = tuple(dict.fromkeys(record for each in distinct for record in each.records))
        agree = len({each.arguments for each in distinct if each.arguments is not None}) <= 1
        return first._replace(records=records, arguments=max((each.arguments for each in distinct), key=bool) if agree else None)
    if first.element:
        return first._replace(element=joined([each.element for each in distinct if each.element]))
    return min(distinct, key=lambda each: (each.bits, each.signed))


def template_arguments(site: ir.Node) -> tuple[ir.Type, ...] | None:
    is_named = isinstance(site, ir.Call) and isinstance(site.callee, ir.Name | ir.Member)
    return site.callee.arguments if is_named else None  # type: ignore[attr-defined]


def given_arguments(parameter: ir.Variable, arguments: tuple[ir.Type, ...] | None) -> tuple[ir.Type, ...]:
    position = parameter.owner.template_parameters.index(parameter)
    defined = parameter.owner.defines
    if defined and defined.is_specialisation:  # its parameters may stand anywhere in the arguments
        return () if parameter.type is ir.DEDUCED else arguments or ()
    return (arguments or ())[position : None if parameter.is_pack else position + 1]


def _enclosing_records(function: ir.Function) -> list[ir.Record]:
    while function.parent:
        function = function.parent
    records, record = [], function.record
    while record:
        records.append(record)
        record = record.home.record
    return records


def _mentions(declared: ir.Type | None, parameter: ir.Variable) -> bool:
    if declared is None or declared.name is None:
        return declared is not None and _mentions(declared.element, parameter)
    return declared.name.parameter is parameter or any(_mentions(each, parameter) for each in declared.name.arguments or ())
