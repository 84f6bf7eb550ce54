"""Which overloads a call cannot mean. Nothing is ranked: all that might compile stay candidates."""

from collections.abc import Sequence
from typing import NamedTuple

from ptxfix import _ir as ir
from ptxfix._ir import Kind
from ptxfix._proof.arguments import Argument, Arguments
from ptxfix._proof.frames import Shape
from ptxfix._proof.names import Meaning
from ptxfix._proof.part import Part
from ptxfix._proof.shapes import given_arguments, template_arguments


class Candidate(NamedTuple):
    function: ir.Function
    meaning: Meaning
    arguments: Arguments  # with the defaults filled in


class Overloads(Part):
    def candidates(self, meanings: Sequence[Meaning], arguments: Arguments, site: ir.Node) -> list[Candidate]:
        functions = {each: each.declaration for each in meanings if isinstance(each.declaration, ir.Function)}
        prototypes = [each for each in functions.values() if not each.is_defined]
        with_defaults = [each for each in functions.values() if any(one.default for one in each.parameters)]
        found = []
        for meaning, function in functions.items():
            filled = self._with_defaults(function, arguments, with_defaults)
            # A prototype may give the template's defaults.
            if filled is None or (not prototypes and _lacks_template_arguments(function, site)):
                continue
            is_alone = len(meanings) == 1 and function.name != ir.CONSTRUCTOR
            pairs = zip(function.parameters, arguments.each[: arguments.known], strict=False)
            if is_alone or not any(self._clashes(parameter, argument, site) for parameter, argument in pairs):
                found.append(Candidate(function, meaning, filled))
        return found

    def _with_defaults(
        self, function: ir.Function, arguments: Arguments, others: Sequence[ir.Function]
    ) -> Arguments | None:
        """None where the number of arguments does not fit."""
        parameters, each = function.parameters, list(arguments.each)
        takes_any_more = function.is_variadic or any(parameter.is_pack for parameter in parameters[-1:])
        if len(each[: arguments.known]) > len(parameters) and not takes_any_more:
            return None
        declarations = [function, *(other for other in others if _may_lend_defaults(other, function))]
        for position in range(len(each), len(parameters)) if arguments.known is None else ():
            defaults = (
                Argument(default, self.frames.get(other))
                for other in declarations
                if (default := other.parameters[position].default)
            )
            if argument := next(defaults, None):
                each.append(argument)
            elif not parameters[position].is_pack:
                return None
        return Arguments(tuple(each), arguments.known)

    def _clashes(self, parameter: ir.Variable, argument: Argument, site: ir.Node) -> bool:
        """Whether no implicit conversion can exist."""
        declared = parameter.type
        if parameter.is_pack:
            return False
        if template := declared.name and declared.name.parameter:
            is_deduced = template.owner is parameter.owner and not given_arguments(template, template_arguments(site))
            needs_class = self.shapes.resolve(template.type, self.frames.get(template.owner)).kind is Kind.CLASS
            rejects_scalar = needs_class or (declared.needs_lvalue and _is_rvalue(argument.node))
            return is_deduced and rejects_scalar and self.shapes.static(*argument).is_scalar
        given = self.shapes.static(*argument)
        if given.is_vague or given.kind is Kind.OUTSIDE:
            return False
        if declared.needs_lvalue and declared.name is None and _is_rvalue(argument.node) and given.is_scalar:
            return True
        wanted = self.shapes.resolve(declared, self.frames.get(parameter.owner)) if declared.name else None
        if wanted and wanted.kind is Kind.RECORD:
            return not self._may_become(given, wanted, parameter.owner)
        return self._clashes_with_scalar(wanted or Shape(declared.kind, declared.bits), given, argument)

    def _clashes_with_scalar(self, wanted: Shape, given: Shape, argument: Argument) -> bool:
        if wanted.kind is Kind.CLASS:
            return given.is_scalar
        if given.kind is Kind.RECORD:
            return wanted.is_scalar and not self.trace.operators.can_convert(given, argument.frame)
        if given.kind in (Kind.POINTER, Kind.ARRAY):
            return wanted.kind is Kind.FLOAT or (wanted.kind is Kind.INTEGER and wanted.bits != 1)
        return wanted.kind is Kind.POINTER and not isinstance(argument.node, ir.Integer)

    def _may_become(self, given: Shape, wanted: Shape, function: ir.Function) -> bool:
        if given.kind is not Kind.RECORD:
            is_own_copy = function.name == ir.CONSTRUCTOR and function.record in wanted.records
            return not is_own_copy and any(ir.CONSTRUCTOR in each.members for each, _ in self.names.lineage(wanted))
        if self.names.derives(given, wanted):
            return True
        return any(
            record.is_open
            or not {ir.CONSTRUCTOR, ir.CONVERSION}.isdisjoint(record.members)
            or any(base.kind is not Kind.RECORD for base in self.names.bases(record, bound))
            for record, bound in (*self.names.lineage(wanted), *self.names.lineage(given))
        )


def have_one_signature(first: ir.Function, second: ir.Function) -> bool:
    return [_outline(each.type) for each in first.parameters] == [_outline(each.type) for each in second.parameters]


def _may_lend_defaults(lender: ir.Function, function: ir.Function) -> bool:
    """A prototype does; and so do a template to its specialisations, and a virtual method to its overrides."""
    is_general = not function.template_parameters and (lender.template_parameters or lender.record)
    if len(lender.parameters) != len(function.parameters) or (lender.is_defined and not is_general):
        return False
    pairs = [(one.type, other.type) for one, other in zip(lender.parameters, function.parameters, strict=True)]
    return all(_may_be_one_type(*each) for each in pairs)


def _may_be_one_type(first: ir.Type, second: ir.Type) -> bool:
    if first.element and second.element:
        return _may_be_one_type(first.element, second.element)
    return Kind.NAMED in (first.kind, second.kind) or _outline(first) == _outline(second)


def _outline(declared: ir.Type) -> object:
    """Enough of a type to tell overloads apart. A name may be an alias, so all names count as one."""
    element = declared.element and _outline(declared.element)
    return declared.kind, declared.bits, declared.signed, declared.reference, element


def _lacks_template_arguments(function: ir.Function, site: ir.Node) -> bool:
    callee = site.callee if isinstance(site, ir.Call) else None
    if not isinstance(callee, ir.Name | ir.Member) or callee.name != function.name or ir.is_operator(function.name):
        return False
    spelled = callee.arguments or ()
    has_pack = any(isinstance(each.extent, ir.Expansion) for each in spelled)
    return len(spelled) < function.arguments_needed and not has_pack


def _is_rvalue(node: ir.Node) -> bool:
    if isinstance(node, ir.Cast):
        return not node.type.reference
    return isinstance(node, ir.Integer | ir.AddressOf | ir.Operation)
