"""Functions, classes and modules of the scanned code, as values."""

import ast
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from ptxfix._frontends.python.containers import Dictionary, Fields, Tuple
from ptxfix._frontends.python.machine import Arguments, Atom, Items, Machine, Native, Value, union
from ptxfix._frontends.python.modules import Module

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_OPERATOR_METHODS = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.FloorDiv: "floordiv", ast.Mod: "mod",
    ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor", ast.LShift: "lshift", ast.RShift: "rshift",
}  # fmt: skip
_UNSEEN = "code that ptxfix cannot follow may call"
_ATTRIBUTE_HOOKS = ("__getattr__", "__getattribute__", "__setattr__", "__new__", "__init_subclass__", "__del__")


@dataclass(eq=False)
class Closure(Atom):
    definition: Definition
    module: Module
    defaults: dict[str, Value]
    evaluate: Callable[["Closure", dict[str, Value]], Value]  # the body, given the parameters
    born_on_device: bool
    is_generator: bool
    may_lead_to_a_copy: bool  # on its own, or through what it captured; a call with its arguments known may anyway
    binding: str = "instance"  # what a class binds it to: "instance", "class", "static" or "property"
    is_parsed: bool = False  # TIRx reads it as a script, where `name = value` can be a store
    is_kernel: bool = False
    was_called: bool = False
    was_called_blind: bool = False
    owner: "Class | None" = None
    passed: dict[str, Value] = field(default_factory=dict)  # by the calls that were put off until the blind one
    _depth: int = 0

    @property
    def name(self) -> str:
        return getattr(self.definition, "name", "lambda")

    def call(self, run: Machine, arguments: Arguments) -> Value:
        if self._depth > 1 or self.is_generator:
            return run.opaque(f"a call to `{self.name}`", (self, *arguments.every))
        parameters = self._parameters(run, arguments)
        if not run.on_device and (shortcut := run.shortcut(self, parameters)) is not None:
            return shortcut
        return self._run(run, {name: run.named(name, value) for name, value in parameters.items()})

    def attribute(self, run: Machine, name: str) -> Value:
        if name in ("__name__", "__doc__", "__annotations__", "cache_clear"):
            return run.runtime(f"`{name}`")
        return (self,) if name == "__wrapped__" else super().attribute(run, name)

    def assign_attribute(self, run: Machine, name: str, value: Value) -> None:
        run.escape(value)

    def item(self, run: Machine, index: Value) -> Value:
        return (self,)  # Triton's `kernel[grid]`

    def escape(self, run: Machine) -> None:
        self.call_later(run, (), _UNSEEN)

    def call_later(self, run: Machine, bound: Value, why: str) -> None:
        if not self.may_lead_to_a_copy:
            return
        is_on_device = run.on_device
        run.entry_points.append(lambda: run.escape(self.call_blind(run, bound, why, on_device=is_on_device)))

    def call_blind(self, run: Machine, bound: Value, why: str, *, on_device: bool = False) -> Value:
        """Call it with unknown arguments. `why` completes "a parameter of `f`, which ..."."""
        self.was_called_blind = True
        saved = run.module, run.syntax, run.on_device
        run.module, run.on_device = self.module, (on_device or self.born_on_device) and not self.is_kernel
        signature = self.definition.args
        listed = [*signature.posonlyargs, *signature.args, signature.vararg, *signature.kwonlyargs, signature.kwarg]
        parameters: dict[str, Value] = {}
        for parameter in filter(None, listed):
            run.syntax = parameter
            what = f"`{parameter.arg}`, a parameter of `{self.name}`, which {why}"
            unknown = run.unmodelled(what) if run.on_device else run.runtime(what)
            parameters[parameter.arg] = (
                bound
                if bound and not parameters
                else run.join(unknown, self.defaults.get(parameter.arg, ()), self.passed.get(parameter.arg, ()))
            )
        result = self._run(run, parameters)
        run.module, run.syntax, run.on_device = saved
        return result

    def _parameters(self, run: Machine, arguments: Arguments) -> dict[str, Value]:
        signature, items = self.definition.args, arguments.items
        positional = [parameter.arg for parameter in (*signature.posonlyargs, *signature.args)]
        names = [*positional, *(parameter.arg for parameter in signature.kwonlyargs)]
        parameters = {}
        for position, name in enumerate(names):
            value = arguments.get(position if position < len(positional) else None, name)
            is_given = name in arguments.keywords.keys() - arguments.optional or position < min(
                len(items.head), len(positional)
            )
            parameters[name] = value if is_given else union(value, self.defaults.get(name, ()))
        if signature.vararg:
            parameters[signature.vararg.arg] = (Tuple(run, items.after(len(positional))),)
        if signature.kwarg:
            extra = {name: value for name, value in arguments.keywords.items() if name not in names}
            parameters[signature.kwarg.arg] = (Dictionary.of(run, extra, arguments.unnamed),)
        return parameters

    def _run(self, run: Machine, parameters: dict[str, Value]) -> Value:
        module, syntax, was_on_device = run.module, run.syntax, run.on_device
        run.module, run.on_device = self.module, run.on_device or self.is_kernel
        self.was_called = True
        self._depth += 1
        result = self.evaluate(self, parameters)
        self._depth -= 1
        run.module, run.syntax = module, syntax
        if self.is_kernel:
            run.on_device = was_on_device
        return result


@dataclass(frozen=True)
class Partial(Atom):
    """A bound method, or a `functools.partial`."""

    callee: Value
    given: Arguments = field(hash=False)

    def call(self, run: Machine, arguments: Arguments) -> Value:
        given = self.given
        keywords, unnamed = given.keywords | arguments.keywords, given.unnamed + arguments.unnamed
        return run.call(
            self.callee,
            Arguments(given.items.then(arguments.items), keywords, unnamed, given.optional | arguments.optional),
        )

    def escape(self, run: Machine) -> None:
        run.escape(self.callee + self.given.every)

    def item(self, run: Machine, index: Value) -> Value:
        return (self,)


class Class(Atom):
    def __init__(self, run: Machine, name: str, bases: Value, members: dict[str, Value], annotated: list[str]) -> None:
        self.name = name
        self.bases = [base for base in bases if isinstance(base, Class)]
        self.is_open: bool = len(self.bases) < len(bases) or any(base.is_open for base in self.bases)
        self.is_open |= any(hook in members for hook in _ATTRIBUTE_HOOKS)
        self.annotated: list[str] = list(
            dict.fromkeys([*(name for base in self.bases for name in base.annotated), *annotated])
        )
        self.members = Fields(run)
        for key, value in members.items():
            self.members.write(run, key, value)
            for atom in value:
                if isinstance(atom, Closure):
                    atom.owner = atom.owner or self

    @property
    def lineage(self) -> list["Class"]:
        return list(dict.fromkeys([self, *(each for base in self.bases for each in base.lineage)]))

    def member(self, run: Machine, name: str) -> Value:
        """With several bases, all that any of them has under the name."""
        own = self.members.read(run, name)
        return own if name in self.members.keys else union(own, *(base.member(run, name) for base in self.bases))

    def methods(self, run: Machine) -> Iterator[Closure]:
        names = dict.fromkeys(key for each in self.lineage for key in each.members.keys if isinstance(key, str))
        return (atom for name in names for atom in self.member(run, name) if isinstance(atom, Closure))

    def attribute(self, run: Machine, name: str) -> Value:
        found = run.each(self.member(run, name), lambda atom: _bound(run, atom, None, self))
        return found or run.runtime(f"the attribute `{name}` of `{self.name}`")

    def assign_attribute(self, run: Machine, name: str, value: Value) -> None:
        self.members.write(run, name, value)

    def item(self, run: Machine, index: Value) -> Value:
        return (self,)

    def call(self, run: Machine, arguments: Arguments) -> Value:
        made = Instance(run, self)
        if self.member(run, "__init__"):
            run.call(made.attribute(run, "__init__"), arguments)
        else:  # a dataclass or a named tuple
            for position, name in enumerate(self.annotated):
                made.fields.write(run, name, arguments.get(position, name))
            if not self.annotated:
                run.escape(arguments.every)
            if self.member(run, "__post_init__"):
                run.call(made.attribute(run, "__post_init__"), Arguments())
        if self.is_open:
            run.escape((made,))
        return (made,)

    def call_blind(self, run: Machine, why: str) -> "Instance":
        made = Instance(run, self)
        for name in self.annotated:
            made.fields.write(run, name, run.runtime(f"the field `{name}` of a `{self.name}`"))
        for name in ("__init__", "__post_init__"):
            for atom in self.member(run, name):
                if isinstance(atom, Closure):
                    atom.call_blind(run, (made,), why)
        return made

    def escape(self, run: Machine) -> None:
        if any(method.may_lead_to_a_copy for method in self.methods(run)):
            run.entry_points.append(lambda: run.escape((self.call_blind(run, _UNSEEN),)))


class Instance(Atom):
    def __init__(self, run: Machine, of: Class) -> None:
        self.of = of
        self.fields = Fields(run)

    def attribute(self, run: Machine, name: str) -> Value:
        if name == "__class__":
            return (self.of,)
        inherited = run.each(self.of.member(run, name), lambda atom: _bound(run, atom, self, self.of))
        if not inherited and (name in ("_replace", "_asdict") or (name.startswith("__") and name.endswith("__"))):
            return super().attribute(run, name)
        return union(self.fields.read(run, name), inherited)

    def assign_attribute(self, run: Machine, name: str, value: Value) -> None:
        if any(isinstance(atom, Closure) and atom.binding == "property" for atom in self.of.member(run, name)):
            run.escape((self, *value))
        self.fields.write(run, name, value)

    def special(self, run: Machine, name: str, *values: Value) -> Value | None:
        """The result of a special method, if the class has it."""
        if not self.of.member(run, f"__{name}__"):
            return None
        return run.call(self.attribute(run, f"__{name}__"), Arguments.of(*values))

    def call(self, run: Machine, arguments: Arguments) -> Value:
        return run.call(self.attribute(run, "__call__"), arguments)

    def item(self, run: Machine, index: Value) -> Value:
        found = self.special(run, "getitem", index)
        return self.fields.read(run, None) if found is None else found

    def assign_item(self, run: Machine, index: Value, value: Value) -> None:
        self.special(run, "setitem", index, value)

    def items(self, run: Machine) -> Items:
        if self.of.annotated and not self.of.member(run, "__iter__"):
            return Items(tuple(self.attribute(run, name) for name in self.of.annotated))
        return super().items(run)

    def operate(self, run: Machine, operator: ast.operator, right: Value) -> Value | None:
        return self.special(run, _OPERATOR_METHODS.get(type(operator), ""), right)

    def escape(self, run: Machine) -> None:
        self.fields.escape(run, f"a field of a `{self.of.name}` that is handed to code")
        for method in self.of.methods(run):
            if method.name not in ("__init__", "__post_init__"):
                method.call_later(run, self.bound_by(method), _UNSEEN)

    def bound_by(self, method: Closure) -> Value:
        return {"static": (), "class": (self.of,)}.get(method.binding, (self,))


@dataclass(eq=False)
class Super(Atom):
    owner: Class
    receiver: Value

    def attribute(self, run: Machine, name: str) -> Value:
        def inherited(receiver: Atom) -> Value:
            if not isinstance(receiver, Instance):
                return run.opaque("`super()`", (receiver, *self.owner.bases))
            siblings = [each for each in receiver.of.lineage if self.owner not in each.lineage]
            siblings = [each for each in siblings if each not in self.owner.lineage]
            found = union(*(base.member(run, name) for base in [*self.owner.bases, *siblings]))
            outside = Native(lambda run, arguments: run.opaque(f"the inherited `{name}`", arguments.every))
            return run.each(found, lambda atom: _bound(run, atom, receiver, receiver.of)) or (outside,)

        return run.each(self.receiver, inherited)


def _bound(run: Machine, member: Atom, instance: Instance | None, of: Class) -> Value:
    if not isinstance(member, Closure) or member.binding == "static":
        return (member,)
    receiver = of if member.binding == "class" else instance
    if receiver is None:
        return (member,)
    if member.binding == "property":
        return member.call(run, Arguments.of((receiver,)))
    return (Partial((member,), Arguments.of((receiver,))),)
