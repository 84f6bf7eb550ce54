"""Functions, classes, aliases and variables outside functions, from syntax to IR."""

from dataclasses import dataclass, replace
from itertools import pairwise

from ptxfix import _ir as ir
from ptxfix._errors import LimitError
from ptxfix._frontends.cuda.expressions import Expressions
from ptxfix._frontends.cuda.plain import INCLUDE
from ptxfix._frontends.cuda.statements import Body
from ptxfix._frontends.cuda.syntax import UNSURE, Node, Scope, Syntax, Unit, child_of_type, descend
from ptxfix._frontends.cuda.types import SPECIFIERS, Declarator, may_be_class
from ptxfix._ir import Kind, Storage
from ptxfix._model import Step

_NO_EFFECT = ("access_specifier", "namespace_alias_definition", "requires_clause")


@dataclass(frozen=True)
class _Where:
    namespace: tuple[str, ...]
    scope: Scope
    record: ir.Record | None = None
    templates: tuple[Node, ...] = ()  # the parameter lists in front of the declaration
    is_local: bool = False
    written_in: ir.Record | None = None


class Declarations:
    def __init__(self, syntax: Syntax, unit: Unit) -> None:
        self._syntax = syntax
        self._unit = unit

    def read(self, namespace: tuple[str, ...]) -> None:
        root = self._syntax.root
        for node in [root] if root.is_error else root.named_children:
            self._declaration(node, _Where(namespace, Scope()))

    def local_type(self, node: Node, function: ir.Function, scope: Scope) -> ir.Type:
        around = next(iter(ir.enclosing_records(function)), None)
        seen = scope if node.type == "enum_specifier" else scope.without_automatic_variables()
        declared = self._specifier(node, _Where(function.scope, seen, is_local=True, written_in=around))
        if name := descend(node, "name"):
            scope.names[self._syntax.text(name)] = declared
        return declared

    def lambda_(self, node: Node, function: ir.Function, scope: Scope, outer: Expressions) -> None:
        expressions = Expressions(outer.syntax, self._unit, function, scope)
        expressions.hidden_declarations = outer.hidden_declarations
        if listed := descend(node, "template_parameters"):
            function.template_parameters = expressions.types.template_parameters(listed)
        self._signature(expressions, descend(node, "declarator"), ir.DEDUCED)
        self._unit.functions.append((function, None))
        Body(expressions, self).lower(descend(node, "body") or node)

    def _home(self, name: str, node: Node, where: _Where) -> Expressions:
        """A function for a declaration to live in, with its template parameters in scope."""
        function = ir.Function(name, self._syntax.span(node), where.namespace, record=where.record)
        function.written_in = where.written_in
        expressions = Expressions(self._syntax, self._unit, function, Scope(where.scope))
        for listed in where.templates:
            function.template_parameters = expressions.types.template_parameters(listed)
        return expressions

    def _add(self, name: str, declaration: ir.Declaration, where: _Where) -> None:
        if where.record:
            where.record.members.setdefault(name, []).append(declaration)
        if not where.is_local:
            self._unit.declarations.append(declaration)

    def _give_up(self, node: Node, where: _Where) -> None:
        for token in self._syntax.tokens(node):
            self._unit.unreadable.setdefault(
                token.text, Step(token.place, f"`{token.text}` is named in code that does not parse")
            )
        self._unit.undeclared |= self._syntax.words(node)
        if where.record:
            where.record.is_open = True
            where.record.inherited.update(self._syntax.words(node) if "using" in self._syntax.words(node) else ())
            where.record.lose_layout()

    def _declaration(self, node: Node, where: _Where) -> None:
        kind = node.type
        if self._syntax.text(node) == INCLUDE or self._syntax.is_blanked(node) or self._has_broken_head(node):
            self._give_up(node, where)
        elif kind == "template_declaration" and (listed := descend(node, "parameters")):
            self._declaration(node.named_children[-1], replace(where, templates=(*where.templates, listed)))
        elif kind in ("linkage_specification", "namespace_definition", "declaration_list", "friend_declaration"):
            self._enclosure(node, where)
        elif kind in SPECIFIERS:
            self._specifier(node, where)
        elif kind == "alias_declaration":
            name = self._syntax.text(descend(node, "name") or node)
            home = self._home(name, node, where)
            self._add(name, ir.Alias(name, home.types.of(descend(node, "type") or node), home.function), where)
        elif kind in ("function_definition", "declaration", "field_declaration", "type_definition"):
            self._declarators(node, where)
        elif kind == "concept_definition":
            self._concept(node, where)
        elif kind == "template_instantiation":
            types = self._home("", node, where).types
            if named := types.declarator(descend(node, "declarator"), types.specified(node)).name:
                self._unit.instantiations.add(types.name(named))
        elif kind == "using_declaration" and where.record:
            words = [token.text for token in self._syntax.tokens(node)]
            where.record.inherits_constructors |= words[-2] in words[:-2]
            where.record.inherited.update(word for word, following in pairwise(words) if following in (",", ";"))
        elif kind not in (*_NO_EFFECT, "using_declaration") and self._syntax.words(node):
            self._give_up(node, where)

    def _concept(self, node: Node, where: _Where) -> None:
        """All that matters is whether it asks for a nested type, which rules out pointers and numbers."""
        function, name = self._home("", node, where).function, self._syntax.text(descend(node, "name") or node)
        text = " ".join(token.text for token in self._syntax.tokens(node))
        subject = function.template_parameters[0].name if function.template_parameters else ""
        needs_class = (
            text.startswith(f"concept {name} = requires {{ {subject} :: ") and "||" not in text and " or " not in text
        )
        self._add(name, ir.Alias(name, ir.Type(Kind.CLASS if needs_class else Kind.OUTSIDE), function), where)

    def _has_broken_head(self, node: Node) -> bool:
        """An error inside a body or a class is dealt with where it is."""
        if not node.has_error:
            return False
        if node.is_error or not node.children:
            return True
        inner = (
            *SPECIFIERS,
            "function_definition",
            "compound_statement",
            "field_declaration_list",
            "template_declaration",
            "declaration_list",
        )
        return any(each.has_error and each.type not in inner and not each.is_missing for each in node.children)

    def _enclosure(self, node: Node, where: _Where) -> None:
        name = descend(node, "name")
        if name and node.type == "namespace_definition":
            where = replace(
                where, namespace=(*where.namespace, *(each.text for each in self._syntax.tokens(name)[::2]))
            )
        if node.type == "linkage_specification":  # every namespace then declares the same function
            where = replace(where, namespace=(*where.namespace, UNSURE)) if where.namespace else where
        if node.type == "friend_declaration":
            members = [each for each in node.named_children if each.type in ("function_definition", "declaration")]
            where = replace(where, record=None, written_in=where.record)
        else:
            members = [body] if (body := descend(node, "body")) else node.named_children
        for each in members:
            self._declaration(each, where)

    def _specifier(self, node: Node, where: _Where) -> ir.Type:
        named, body = descend(node, "name"), descend(node, "body")
        home = self._home("", node, where)
        if body is None:
            if named and where.templates:
                self._unit.announced.setdefault(self._syntax.text(named), []).append(home.function)
            if where.record and named and node.parent and not descend(node.parent, "declarator"):
                where.record.members.setdefault(self._syntax.text(named), [])  # it is defined outside the class
            return home.types.base(node) if named and not where.templates else ir.UNKNOWN
        name = home.types.name(named, is_use=False) if named else None
        if node.type == "enum_specifier":
            return self._enumeration(node, body, name, home, where)
        record = ir.Record(name.name if name else "", home.function, is_union=node.type == "union_specifier")
        home.function.name, home.function.defines = record.name, record
        if name and name.qualifier and name.qualifier.name:
            home.function.record = self._unit.find_owner(name.qualifier, name.name)
            home.function.scope += () if home.function.record else _qualifiers(name)
        record.pattern = name.arguments if name else None
        for base in (child_of_type(node, "base_class_clause") or body).named_children:
            if base.parent != body and base.type not in ("access_specifier", "virtual"):
                record.bases.append(home.types.base(base))
        if name:
            self._add(record.name, record, where)
        inside = _Where(where.namespace, home.scope, record, is_local=where.is_local)
        if where.is_local and name:
            home.scope.names[record.name] = record.type
        for member in body.named_children:
            self._declaration(member, inside)
        return record.type

    def _enumeration(self, node: Node, body: Node, name: ir.Name | None, home: Expressions, where: _Where) -> ir.Type:
        base = descend(node, "base")
        underlying = home.types.base(base) if base else ir.Type(Kind.INTEGER, 64, signed=True)
        declared = replace(underlying, const=True, is_enum=True)
        if name:
            self._add(name.name, ir.Alias(name.name, declared, home.function), where)
        previous: ir.Variable | None = None
        for each in body.named_children:
            expressions = self._home(self._syntax.text(each), each, where)
            function, span = expressions.function, self._syntax.span(each)
            if name:
                function.scope += (name.name,) * (self._syntax.tokens(node)[1].text in ("class", "struct"))
            variable = ir.Variable(function.name, span, function, declared)
            if value := descend(each, "value"):
                lowered = expressions.lower(value)
            else:
                lowered = (
                    ir.Operation(span, "+", (ir.Use(span, previous), ir.Integer(span, 1)))
                    if previous
                    else ir.Integer(span, 0)
                )
            function.body.append(ir.Store(span, ir.Use(span, variable), lowered, initialises=True))
            self._add(variable.name, variable, where)
            if where.is_local and where.record is None:
                where.scope.names[variable.name] = [variable]
            previous = variable
        return declared

    def _declarators(self, node: Node, where: _Where) -> None:
        specifier = descend(node, "type")
        defines_type = specifier is not None and specifier.type in SPECIFIERS and descend(specifier, "body") is not None
        declarators = node.children_by_field_name("declarator")
        announces_type = specifier is not None and specifier.type in SPECIFIERS and not declarators
        defined = self._specifier(specifier, where) if specifier and (defines_type or announces_type) else None
        if defined and defined.record and where.record and not defined.record.name and not declarators:
            self._adopt(defined.record, where.record)
        for each in declarators:
            home = self._home("", node, where)
            declarator = home.types.declarator(each, home.types.specified(node, defined))
            if each.type == "operator_cast" or (
                declarator.name
                and declarator.name.type == "qualified_identifier"
                and "operator" in self._syntax.words(declarator.name)
            ):
                self._conversion(node, each, home, where)
            elif declarator.name is None:
                continue
            elif node.type == "type_definition":
                name = self._syntax.text(declarator.name)
                self._add(name, ir.Alias(name, declarator.type, home.function), where)
            elif declarator.function:
                self._function(node, declarator, home, where)
            else:
                self._variable(node, each, declarator, home, where)

    def _adopt(self, inner: ir.Record, outer: ir.Record) -> None:
        """The members of an anonymous union or struct are members of the class around it."""
        outer.lose_layout()
        outer.fields += inner.fields
        for name, members in inner.members.items():
            outer.members.setdefault(name, []).extend(members)
        inner.is_union |= outer.is_union

    def _conversion(self, node: Node, declarator: Node, home: Expressions, where: _Where) -> None:
        if where.record is None:
            self._give_up(node, where)
            return
        result = home.types.declarator(descend(declarator, "declarator"), home.types.specified(declarator))
        home.function.name = ir.CONVERSION
        self._define(node, result, home, where, is_method=True)

    def _function(self, node: Node, declarator: Declarator, home: Expressions, where: _Where) -> None:
        assert declarator.name
        function = home.function
        name = home.types.name(declarator.name, is_use=False)
        is_static = "static" in home.types.specifiers(node)
        if name.qualifier and name.qualifier.name:
            is_static = self._place_out_of_line(name, home, where)
        function.name = name.name
        record = function.record
        if name.name == "~":
            function.name = ir.DESTRUCTOR
        elif record and name.name == record.name:
            function.name, declarator = ir.CONSTRUCTOR, declarator._replace(type=ir.Type(Kind.VOID))
        elif descend(node, "type") is None:  # a call, in a file that some function includes
            self._give_up(node, where)
            return
        if record and (
            "virtual" in home.types.specifiers(node)
            or {"override", "final"} & self._syntax.words(declarator.function or node)
        ):
            record.is_open = True
        if not child_of_type(node, "default_method_clause", "delete_method_clause"):
            self._define(node, declarator, home, where, is_method=record is not None and not is_static)

    def _place_out_of_line(self, name: ir.Name, home: Expressions, where: _Where) -> bool:
        """Attach `A::f` to its class or namespace. Says whether it is static."""
        assert name.qualifier
        function = home.function
        record = function.record = self._unit.find_owner(name.qualifier, name.name)
        if record is None:
            function.scope += _qualifiers(name)
            return True
        if record.home.template_parameters and where.templates:
            own = self._home("", where.templates[0], replace(where, templates=where.templates[:1])).function
            for parameter, declared in zip(own.template_parameters, record.home.template_parameters, strict=False):
                home.scope.names[parameter.name] = [declared]
                for each in self._unit.names.get(parameter.name, ()):  # those in the head were read already
                    each.parameter = declared if each.owner is function and each.parameter else each.parameter
            self._unit.names[name.qualifier.name].remove(name.qualifier)  # it gives the template no arguments
            if len(where.templates) == 1:
                function.template_parameters = []
        declared_inside = [each for each in record.members.get(name.name, ()) if isinstance(each, ir.Function)]
        return bool(declared_inside) and not any(each.this for each in declared_inside)

    def _define(self, node: Node, declarator: Declarator, home: Expressions, where: _Where, *, is_method: bool) -> None:
        function, body = home.function, descend(node, "body")
        function.is_kernel = "__global__" in home.types.specifiers(node)
        function.is_defined = body is not None
        function.is_internal = "static" in home.types.specifiers(node)
        deducible = self._syntax.words(declarator.function or node)
        for position, each in enumerate(function.template_parameters, 1):
            if not (each.default or each.is_pack or each.name in deducible):
                function.arguments_needed = position
        if is_method:
            function.this = ir.Variable("this", function.span, function)
        self._signature(home, declarator.function, declarator.type)
        self._add(function.name, function, where)
        if body is None:
            return

        def fill_body() -> None:
            try:
                Body(home, self).lower(body, child_of_type(node, "field_initializer_list"))
            except RecursionError:
                raise LimitError(f"the function at {function.span} nests too deeply") from None

        function.fill_body = fill_body
        self._unit.functions.append((function, self._syntax.words(node)))

    def _signature(self, home: Expressions, declarator: Node | None, result: ir.Type) -> None:
        function, listed = home.function, descend(declarator, "parameters")
        for each in listed.children if listed else ():
            function.is_variadic |= each.type == "..."
            if not each.type.endswith("parameter_declaration"):
                continue
            named, declared, callable_, is_pack = home.types.declarator(
                descend(each, "declarator"), home.types.specified(each)
            )
            if callable_ or (declared.kind is Kind.ARRAY and not declared.reference):
                declared = ir.Type(Kind.POINTER, element=declared.element or ir.UNKNOWN)
            if declared.kind is Kind.VOID:
                continue
            variable = ir.Variable(
                self._syntax.text(named) if named else "", self._syntax.span(named or each), function, declared
            )
            default = descend(each, "default_value")
            variable.default, variable.is_pack = (
                home.lower(default) if default else None,
                is_pack or "variadic" in each.type,
            )
            function.parameters.append(variable)
            home.scope.names[variable.name] = [variable]
        if declarator and (trailing := child_of_type(declarator, "trailing_return_type")):
            result = home.types.of(trailing.named_children[0])
        if result.kind is Kind.UNKNOWN:  # `decltype` of what it returns, as a rule
            result = replace(ir.DEDUCED, reference=True)
        if result.kind is not Kind.VOID:
            function.result = ir.Variable("", function.span, function, replace(result, const=False))

    def _variable(self, node: Node, own: Node, declarator: Declarator, home: Expressions, where: _Where) -> None:
        assert declarator.name
        function, specifiers = home.function, home.types.specifiers(node)
        name = home.types.name(declarator.name, is_use=False)
        function.name, function.is_home = name.name, True
        if name.qualifier:
            function.record = self._unit.find_owner(name.qualifier, name.name)
        variable = ir.Variable(name.name, name.span, function, declarator.type)
        value, width = descend(own, "value"), None
        following = own.next_sibling
        while following and following.type not in (",", ";"):
            if following.type == "bitfield_clause":
                width = following
            elif following.is_named:
                value = following
            following = following.next_sibling
        target: ir.Node = ir.Use(name.span, variable)
        if where.record and not specifiers:
            variable.is_field, function.is_home = True, False
            variable.type = ir.Type(Kind.INTEGER, 16) if width else _of_field(variable.type)
            if self._syntax.token(own).is_conditional:
                where.record.lose_layout()
            where.record.fields.append(variable)
            function.is_initialised = value is not None
            if value or may_be_class(variable.type):
                function.this = ir.Variable("this", name.span, function)
                target = ir.Member(name.span, ir.Dereference(name.span, ir.Use(name.span, function.this)), name.name)
        elif "__shared__" in specifiers:
            variable.storage = Storage.SHARED
        elif not _is_constant(variable.type):
            variable.storage = Storage.GLOBAL
        function.is_defined = variable.is_field or value is not None or not _is_constant(variable.type)
        self._add(name.name, variable, where)

        def fill_body() -> None:
            Body(home, self)
            if value or function.this:
                lowered = home.lower(value) if value else ir.Braces(name.span, (), is_default=True)
                function.body.append(ir.Store(name.span, target, lowered, initialises=True))

        function.fill_body = fill_body
        self._unit.functions.append((function, self._syntax.words(node)))


def _qualifiers(name: ir.Name) -> tuple[str, ...]:
    return tuple(filter(None, name.path[:-1]))


def _of_field(declared: ir.Type) -> ir.Type:
    """What is assigned to a field would be lost if a `decltype` there were taken for a reference."""
    is_unsure = (
        declared.kind is Kind.UNKNOWN and declared.reference and not (declared.needs_lvalue or declared.is_read_only)
    )
    return replace(declared, const=False, reference=declared.reference and not is_unsure, may_refer=is_unsure)


def _is_constant(declared: ir.Type) -> bool:
    return _is_constant(declared.element) if declared.kind is Kind.ARRAY and declared.element else declared.const
