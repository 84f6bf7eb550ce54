"""Run, abstractly, all the Python code that can lead to the copies of one file."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ptxfix._errors import LimitError
from ptxfix._frontends.python.functions import Closure
from ptxfix._frontends.python.inline_asm import CUTE
from ptxfix._frontends.python.library import PYTHON, External, external
from ptxfix._frontends.python.machine import Atom, Key, Machine, Value, union
from ptxfix._frontends.python.modules import Module, Modules
from ptxfix._frontends.python.reach import Reach, Role
from ptxfix._frontends.python.scopes import Scope
from ptxfix._frontends.python.statements import Statements
from ptxfix._frontends.python.strings import String
from ptxfix._frontends.python.tirx import TIRX

LIBRARY = PYTHON | TIRX | CUTE
# These are modelled by name even where the tree holds them: their bodies only forward to compiled code.
_LANGUAGES = ("tvm.", "tvm_tirx.", "tirx_kernels.tirx_lite.", "cutlass.", "triton.")
_PASSES = 5
_TIRX_STEPS = 250_000


def interpret(modules: Modules, module: Module, reach: Reach) -> Machine:
    """Raises LimitError where the code is too large or too tangled."""
    unstable: frozenset[Key] = frozenset()
    # A TIRx kernel spells out each instruction, so it takes work in proportion to its size, and repays it.
    tirx_bytes = sum(len(each.source.text) for each in reach.statements if each.uses_tirx)
    for _ in range(_PASSES):
        run = Machine(module, LIBRARY, unstable, min(2 * tirx_bytes, _TIRX_STEPS))
        try:
            Interpreter(run, modules, reach).follow()
        except RecursionError as error:
            raise LimitError("the Python code nests too deeply to follow") from error
        if not run.stale:
            return run
        unstable |= run.stale
    raise LimitError("the Python code's values do not settle")


class Interpreter:
    def __init__(self, run: Machine, modules: Modules, reach: Reach) -> None:
        self.run = run
        self.modules = modules
        self.closures: list[Closure] = []
        self.reach = reach
        self._scopes: dict[Module, Scope] = {}
        self._starred: dict[Scope, Value] = {}
        self._current: Role | None = None
        run.shortcut = self._shortcut

    def follow(self) -> None:
        for module in self.reach.statements:
            self.scope_of(module)
        for module, name in self.reach.exposed:
            if (module, name) in self.reach.unreadable or _is_called_in_a_string(module, name):
                self._leak_name(module, name)
        # Callers come first, so that a helper that they call is never taken for one that nobody calls.
        for _ in self._uncalled():
            while self.run.entry_points:
                with self.run.repeating(at_any_time=True):
                    self.run.entry_points.pop()()
        values = (value for scope in self._scopes.values() for value in scope.names.values())
        self.run.module_strings = [atom.text for value in values for atom in value if isinstance(atom, String)]

    def module(self, name: str, level: int) -> Value:
        is_language = not level and f"{name}.".startswith(_LANGUAGES)
        paths = [] if is_language else self.modules.resolve(self.run.module.source, name, level)
        if paths:
            return union(*map(self.package, paths))
        first, *rest = name.split(".")
        value = external(self.run, first)
        for part in rest:
            value = self.run.attribute(value, part)
        return value

    def package(self, path: Path) -> Value:
        for language in _LANGUAGES:
            parts = tuple(language.split(".")[:-1])
            if path.parts[-len(parts) :] == parts and len(parts) > 1:
                return external(self.run, language[:-1])
        return (Package(self, path),)

    def import_all(self, module: Value, scope: Scope) -> None:
        self._starred[scope] = self._starred.get(scope, ()) + module
        for name in list(scope.history):
            if found := self._exported(module, name):
                scope.bind(self.run, name, union(found, scope.names.get(name, ())))

    def starred(self, name: str, scope: Scope) -> Value:
        while scope.parent:
            scope = scope.parent
        return self._exported(self._starred.get(scope, ()), name)

    def scope_of(self, module: Module) -> Scope:
        if module not in self._scopes:
            run = self.run
            scope = self._scopes[module] = Scope()
            saved, repeats = (run.module, run.syntax, run.on_device, run.is_within_reach), run.repeats
            run.module, run.on_device, run.is_within_reach, run.repeats = module, False, False, []
            patched = {key[1] for key in run.unstable if key[0] is module}
            scope.share(run, module, module.rebound_globals | patched)
            statements = Statements(run, self, scope)
            for statement in module.tree.body:
                run.is_within_reach = statement in self.reach.statements.get(module, ())
                statements.block([statement])
            scope.has_ended = True
            run.module, run.syntax, run.on_device, run.is_within_reach = saved
            run.step()
            run.repeats = [(start, run.clock) for start, _ in repeats]  # a module's objects are older than any loop
        return self._scopes[module]

    def _exported(self, modules: Value, name: str) -> Value:
        found = []
        for atom in modules:
            if isinstance(atom, Package):
                found.append(atom.own(self.run, name))
            elif isinstance(atom, External) and (path := f"{atom.path}.{name}"):
                library = self.run.library
                is_known = path in library.functions or path in library.objects or path in library.aliases
                found.append(external(self.run, path) if is_known else ())
        return union(*found)

    def _leak_name(self, module: Module, name: str) -> None:
        value = self.scope_of(module).read(self.run, name)
        self.run.module, self.run.syntax = module, next(iter(module.mentioning(name)), module.tree.body[0])
        self.run.escape(value)

    def _uncalled(self) -> Iterator[None]:
        """Queues one entry point at a time, until all the code that matters has been called."""
        yield
        while candidates := list(self._candidates()):
            _, closure, role = min(candidates, key=lambda each: each[0])
            self.run.entry_points.append(partial(self._enter, closure, role))
            yield

    def _shortcut(self, closure: Closure, parameters: dict[str, Value]) -> Value | None:
        """Host code builds a kernel many times over, so its arguments are gathered for one call."""
        role = self.reach.statements.get(closure.module, {}).get(closure.definition)
        if role is Role.KERNEL and not closure.is_kernel and self._current is not Role.KERNEL:
            closure.was_called_blind = False
            closure.passed |= {name: union(closure.passed.get(name, ()), value) for name, value in parameters.items()}
            return self.run.runtime(f"the result of `{closure.name}`")
        if self._current is Role.HOST and closure.module not in self.reach.statements and not closure.owner:
            return self.run.opaque(f"a call to `{closure.name}`", union(*parameters.values()))
        return None

    def _candidates(self) -> Iterator[tuple[tuple[int, ...], Closure, Role]]:
        called = {closure.definition for closure in self.closures if closure.was_called}
        for closure in (each for each in self.closures if each.may_lead_to_a_copy):
            roles = self.reach.statements.get(closure.module, {})
            is_entry = roles.get(closure.definition, Role.HELPER) is not Role.HELPER and not closure.was_called_blind
            if (is_entry or closure.definition not in called) and (
                role := roles.get(closure.module.statement_at(closure.definition))
            ):
                yield (role, closure.module.is_used(closure.definition), -closure.definition.lineno), closure, role

    def _enter(self, closure: Closure, role: Role) -> None:
        is_entry = role is not Role.HELPER and closure.definition in closure.module.tree.body
        why = "host code calls" if is_entry else "no code in the tree calls"
        bound: Value = ()
        if closure.owner and closure.binding != "static":
            bound = (closure.owner if closure.binding == "class" else closure.owner.call_blind(self.run, why),)
        self._current = role
        result = closure.call_blind(self.run, bound, why)
        self._current = None
        self.run.module, self.run.syntax = closure.module, closure.definition
        self.run.escape(tuple(atom for atom in result if role is not Role.HELPER or isinstance(atom, String)))


@dataclass(frozen=True)
class Package(Atom):
    interpreter: Interpreter
    path: Path

    @property
    def _module(self) -> Module | None:
        source = self.interpreter.modules.by_path.get(self.path)
        return self.interpreter.modules.parsed(source) if source else None

    def own(self, run: Machine, name: str) -> Value:
        if not (module := self._module) or not module.tree.body:
            return ()
        scope = self.interpreter.scope_of(module)
        return scope.read(run, name) or self.interpreter.starred(name, scope)

    def attribute(self, run: Machine, name: str) -> Value:
        module, modules = self._module, self.interpreter.modules
        is_inner = modules.exists(self.path / name)
        if is_inner and not (module and module.mentioning(name)):
            return self.interpreter.package(self.path / name)
        inner = self.interpreter.package(self.path / name) if is_inner else ()
        return union(self.own(run, name), inner) or (External(f"{self.path.name}/{name}"),)

    def assign_attribute(self, run: Machine, name: str, value: Value) -> None:
        run.escape(value)
        if (module := self._module) and module.tree.body:
            self.interpreter.scope_of(module).patch(run, module, name, value)

    def escape(self, run: Machine) -> None:
        if (module := self._module) and module.tree.body:
            self.interpreter.scope_of(module).leak(run)


def _is_called_in_a_string(module: Module, name: str) -> bool:
    """As a template of Python code would call it."""
    return any(f"{name}(" in module.literal(node).value for node in module.strings_with(f"{name}(".encode()))
