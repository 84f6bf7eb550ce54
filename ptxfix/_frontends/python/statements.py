"""Follow Python statements: both arms of each branch, and each loop's body once."""

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

from ptxfix._frontends.python import arithmetic
from ptxfix._frontends.python.containers import Dictionary, Sequence
from ptxfix._frontends.python.expressions import Expressions
from ptxfix._frontends.python.functions import Class, Closure, Definition, Instance
from ptxfix._frontends.python.library import PLAIN_BASES, SUPPRESS, External, external
from ptxfix._frontends.python.machine import Arguments, Constant, Deferred, Items, Machine, Slot, Value, union
from ptxfix._frontends.python.modules import bound_names, statements_in
from ptxfix._frontends.python.reach import Reach
from ptxfix._frontends.python.scopes import Names, Scope
from ptxfix._frontends.python.tensors import declared, rebound

_BUILTIN = "builtins."


class Importer(Protocol):
    closures: list[Closure]
    reach: Reach

    def module(self, name: str, level: int) -> Value: ...

    def starred(self, name: str, scope: Scope) -> Value: ...

    def import_all(self, module: Value, scope: Scope) -> None: ...


@dataclass(eq=False)
class _Imported(Deferred):
    """Spares the run every module whose names it never reads."""

    module: Value
    name: str

    def read(self, run: Machine) -> Value:
        module, self.module = self.module, ()  # an import that leads back to itself has no value
        value = run.attribute(module, self.name)
        self.module = module
        return value


class Statements(Expressions):
    """Each handler returns whether control can reach the next statement."""

    def __init__(self, run: Machine, importer: Importer, scope: Scope, closure: Closure | None = None) -> None:
        super().__init__(run, scope, closure)
        self._importer = importer
        self._results: list[Value] = []
        self._outer_names: dict[str, Scope] = {}
        self._enclosing: Scope | None = None  # set in a class body, whose names its functions cannot see
        self._is_script = bool(closure and closure.is_parsed)

    def block(self, statements: list[ast.stmt]) -> bool:
        for statement in statements:
            self.run.syntax, self.run.newest = statement, None
            handler: Callable[[ast.stmt], bool | None] = getattr(self, f"_{type(statement).__name__}", _passes)
            if handler(statement) is False:
                return False
        return True

    def unbound(self, name: str) -> Value:
        return self._importer.starred(name, self.scope) or external(self.run, _BUILTIN + name)

    def define(self, definition: Definition) -> Closure:
        def evaluate(closure: Closure, parameters: dict[str, Value]) -> Value:
            local, shared = _names_of(definition)
            scope = Scope(enclosing, local)
            scope.share(run, definition, shared)
            for name, value in parameters.items():
                scope.bind(run, name, value)
            result = Statements(run, self._importer, scope, closure)._body(definition)
            scope.has_ended = True
            return result

        run, signature = self.run, definition.args
        enclosing = self._enclosing or self.scope
        positional = [*signature.posonlyargs, *signature.args]
        given = [
            *zip(positional[len(positional) - len(signature.defaults) :], signature.defaults, strict=True),
            *zip(signature.kwonlyargs, signature.kw_defaults, strict=True),
        ]
        defaults = {parameter.arg: self.value(default) for parameter, default in given if default}
        leads = (
            self.closure is not None
            or isinstance(definition, ast.Lambda)
            or definition in self._importer.reach.functions
        )
        closure = Closure(definition, run.module, defaults, evaluate, run.on_device, _is_generator(definition), leads)
        closure.is_parsed = self._is_script
        self._importer.closures.append(closure)
        return closure

    def assign(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name(id=name) if any(isinstance(atom, Constant) and type(atom.value) is bool for atom in value):
                # A switch is there to be flipped, so both of its arms count.
                self._bind(
                    name,
                    self.run.runtime(f"the switch `{name}`", value)
                    + tuple(atom for atom in value if not atom.is_plain),
                )
            case ast.Name(id=name):
                self._bind(name, self.run.named(name, value))
            case ast.Attribute():
                for atom in self.value(target.value):
                    if self._is_script and isinstance(atom, Instance):
                        rebound(self.run, atom.fields.read_own(self.run, target.attr), value)
                    atom.assign_attribute(self._at(target), target.attr, value)
            case ast.Subscript():
                base, index = self.value(target.value), self.value(target.slice)
                for atom in base:
                    atom.assign_item(self._at(target), index, value)
            case ast.Tuple() | ast.List():
                self._unpack(target.elts, self.run.items(value))

    def _unpack(self, targets: list[ast.expr], items: Items) -> None:
        star = next((position for position, each in enumerate(targets) if isinstance(each, ast.Starred)), len(targets))
        for position, target in enumerate(targets):
            if isinstance(target, ast.Starred):
                self.assign(target.value, (Sequence(self.run, Items(middle=items.after(star).every)),))
            else:
                self.assign(target, items.at(position if position < star else position - len(targets)))

    def _bind(self, name: str, value: Value) -> None:
        self._outer_names.get(name, self.scope).bind(self.run, name, value)

    def _body(self, definition: Definition) -> Value:
        if isinstance(definition, ast.Lambda):
            return self.value(definition.body)
        if self.block(definition.body):
            self._results.append((Constant(None, self.run.module.span(definition)),))
        return self.run.join(*self._results)

    def _Expr(self, node: ast.Expr) -> None:
        if not isinstance(node.value, ast.Constant):
            self.value(node.value)

    def _Return(self, node: ast.Return) -> bool:
        self._results.append(self.value(node.value) if node.value else (Constant(None, self.run.span),))
        return self._is_script  # a script's `return` may only be one more statement of the kernel

    def _Assert(self, node: ast.Assert) -> None:
        self.value(node.test)

    def _Raise(self, node: ast.Raise) -> bool:
        return False

    def _Assign(self, node: ast.Assign) -> None:
        value = self.value(node.value)
        self.run.syntax = node
        if isinstance(node.value, ast.GeneratorExp) and not isinstance(node.targets[0], ast.Tuple | ast.List):
            value = self.run.opaque("a generator", value)  # it runs later, when its names may have changed
        for target in node.targets:
            self._assign_or_store(target, value, is_call=isinstance(node.value, ast.Call))

    def _assign_or_store(self, target: ast.expr, value: Value, *, is_call: bool) -> None:
        """In a TIRx script, assigning to a declared scalar stores to it."""
        if self._is_script and isinstance(target, ast.Tuple | ast.List):
            items = self.run.items(value)
            if not any(isinstance(each, ast.Starred) for each in target.elts):
                for position, each in enumerate(target.elts):
                    self._assign_or_store(each, items.at(position), is_call=is_call)
                return
        if self._is_script and isinstance(target, ast.Name):
            holder = self.scope.holder(target.id)
            value = rebound(self.run, holder.peek(target.id) if holder else (), value, copies=not is_call)
        self.assign(target, value)

    def _AnnAssign(self, node: ast.AnnAssign) -> None:
        value = self.value(node.value) if node.value else ()
        if self._is_script and isinstance(node.target, ast.Name):
            annotation = self.value(node.annotation)
            value = declared(self._at(node.target), node.target.id, annotation, value)
        self.run.syntax = node
        if node.value or value:
            self.assign(node.target, value)

    def _AugAssign(self, node: ast.AugAssign) -> None:
        old, operand = self.value(node.target), self.value(node.value)
        self.run.syntax = node
        for atom in old:
            if type(atom) is Sequence:
                atom.shuffle(self.run, self.run.items(operand).every)
            elif isinstance(atom, Dictionary):
                atom.merge(self.run, operand)
            elif isinstance(atom, Instance):
                self.run.escape((atom, *operand))
        changed = tuple(atom for atom in old if type(atom) in (Sequence, Dictionary))
        others = tuple(atom for atom in old if atom not in changed)
        result = arithmetic.binary(self.run, node.op, others, operand) if others else ()
        self._assign_or_store(node.target, changed + result, is_call=False)

    def _Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            for atom in self.value(target.value) if isinstance(target, ast.Subscript) else ():
                if isinstance(atom, Sequence):
                    atom.shuffle(self.run)

    def _Global(self, node: ast.Global) -> None:
        scope = self.scope
        while scope.parent:
            scope = scope.parent
        self._outer_names |= dict.fromkeys(node.names, scope)

    def _Nonlocal(self, node: ast.Nonlocal) -> None:
        self._outer_names |= {name: holder for name in node.names if (holder := self.scope.holder(name))}

    def _If(self, node: ast.If) -> bool:
        truth = self.test(node.test)
        if truth is not None:
            return self.block(node.body if truth else node.orelse)
        self.run.undecided += not self._is_script
        goes_on = self._any_of([node.body, node.orelse])
        self.run.undecided -= not self._is_script
        return goes_on

    def _Match(self, node: ast.Match) -> bool:
        subject = self.value(node.subject)
        for pattern in (each for case in node.cases for each in ast.walk(case.pattern)):
            if name := getattr(pattern, "name", None) or getattr(pattern, "rest", None):
                self._bind(name, self.run.opaque("a pattern", subject))
        guarded = [
            [ast.copy_location(ast.Expr(case.guard), case.guard), *case.body] if case.guard else case.body
            for case in node.cases
        ]
        return self._any_of([*guarded, []])

    def _any_of(self, arms: list[list[ast.stmt]]) -> bool:
        before = self.scope.names
        states: list[Names] = []
        for arm in arms:
            self.scope.names = dict(before)
            if self.block(arm):
                states.append(self.scope.names)
        self.scope.merge(self.run, states or [before])
        return bool(states)

    def _For(self, node: ast.For | ast.AsyncFor) -> None:
        elements = self.iterations(self.value(node.iter))
        with self._loop(node):
            for element in elements:
                self.assign(node.target, element)
                self.block(node.body)
        self._any_of([node.orelse, []])

    _AsyncFor = _For

    def _While(self, node: ast.While) -> None:
        with self._loop(node):
            self.value(node.test)
            self.block(node.body)
        self._any_of([node.orelse, []])

    @contextmanager
    def _loop(self, node: ast.stmt) -> Iterator[None]:
        """A name that the body binds also holds, from its start, whatever the body will give it."""
        run, scope = self.run, self.scope
        carried = {name: Slot(run, (node, name)) for name in _bound_in(node) if name not in scope.shared}
        with self._any_point(), run.repeating():
            marks = scope.marks()
            for name, slot in carried.items():
                slot.collect_numbers(run, name)
                scope.names[name] = (*scope.names.get(name, ()), slot)
            yield
            run.syntax = node
            for name, slot in carried.items():
                if slot.was_read:
                    slot.write(run, scope.ever(run, name, marks.get(name, 0)))

    @contextmanager
    def _any_point(self) -> Iterator[None]:
        """Go on as if control may have left the block anywhere."""
        scope = self.scope
        before, marks = dict(scope.names), scope.marks()
        yield
        changed = (name for name, values in scope.history.items() if len(values) > marks.get(name, 0))
        scope.merge(self.run, [before, {name: scope.ever(self.run, name, marks.get(name, 0)) for name in changed}])

    def _Try(self, node: ast.Try | ast.TryStar) -> None:
        with self._any_point():
            with self._any_point():
                self.block([*node.body, *node.orelse])
            for handler in node.handlers:
                if handler.name:
                    self._bind(handler.name, self.run.opaque("an exception"))
            self._any_of([handler.body for handler in node.handlers])
        self.block(node.finalbody)

    _TryStar = _Try

    def _With(self, node: ast.With | ast.AsyncWith) -> None:
        managers: Value = ()
        for item in node.items:
            manager = self.value(item.context_expr)
            managers += manager
            entered = self._at(item.context_expr).each(
                manager, lambda atom: (isinstance(atom, Instance) and atom.special(self.run, "enter")) or (atom,)
            )
            if item.optional_vars:
                self.assign(item.optional_vars, entered)
        may_swallow = any(isinstance(atom, Instance) or atom is SUPPRESS for atom in managers)
        with self._any_point() if may_swallow else nullcontext():
            self.block(node.body)
        for atom in managers:
            if isinstance(atom, Instance):
                atom.special(self.run, "exit", *[self.run.runtime("an exception")] * 3)

    _AsyncWith = _With

    def _Import(self, node: ast.Import) -> None:
        for alias in node.names:
            name = alias.name if alias.asname else alias.name.partition(".")[0]
            self._bind(alias.asname or name, self._importer.module(name, 0))

    def _ImportFrom(self, node: ast.ImportFrom) -> None:
        module = self._importer.module(node.module or "", node.level)
        for alias in node.names:
            if alias.name == "*":
                self._importer.import_all(module, self.scope)
            else:
                self._bind(alias.asname or alias.name, (_Imported(module, alias.name),))

    def _FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        self._decorate(node, (self.define(node),))

    _AsyncFunctionDef = _FunctionDef

    def _ClassDef(self, node: ast.ClassDef) -> None:
        bases = union(*map(self.value, [*node.bases, *(keyword.value for keyword in node.keywords)]))
        bases = tuple(base for base in bases if not (isinstance(base, External) and base.path in PLAIN_BASES))
        body = Statements(self.run, self._importer, Scope(self.scope))
        body._enclosing = self.scope
        body.block(node.body)
        annotated = [
            each.target.id
            for each in node.body
            if isinstance(each, ast.AnnAssign) and isinstance(each.target, ast.Name)
        ]
        self.run.syntax = node
        made = Class(
            self.run, node.name, bases, {name: body.scope.read(self.run, name) for name in body.scope.names}, annotated
        )
        self._decorate(node, (made,))

    def _decorate(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, value: Value) -> None:
        for expression in reversed(node.decorator_list):
            decorator = self.value(expression)
            value = self._at(expression).call(decorator, Arguments.of(value))
        self._bind(node.name, value)


def _passes(node: ast.stmt) -> None:
    """`pass` changes nothing, and a loop already allows for `break` and `continue`."""


@lru_cache(maxsize=2048)
def _bound_in(statement: ast.stmt) -> frozenset[str]:
    named = (node.target.id for node in ast.walk(statement) if isinstance(node, ast.NamedExpr))
    return frozenset({*bound_names(statement), *named})


@lru_cache(maxsize=2048)
def _names_of(definition: Definition) -> tuple[frozenset[str], frozenset[str]]:
    """The function's local names, and those of them that inner functions rebind."""
    if isinstance(definition, ast.Lambda):
        return frozenset(), frozenset()
    own = list(statements_in(definition, same_scope=True))
    outer = {name for node in own if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
    local = {name for statement in definition.body for name in bound_names(statement)}
    local |= {node.arg for node in ast.walk(definition.args) if isinstance(node, ast.arg)}
    rebound = {name for node in statements_in(definition) if isinstance(node, ast.Nonlocal) for name in node.names}
    return frozenset(local - outer), frozenset(rebound & local - outer)


@lru_cache(maxsize=2048)
def _is_generator(definition: Definition) -> bool:
    own = () if isinstance(definition, ast.Lambda) else statements_in(definition, same_scope=True)
    yields = (isinstance(getattr(node, "value", None), ast.Yield | ast.YieldFrom) for node in own)
    return isinstance(definition, ast.AsyncFunctionDef) or any(yields)
