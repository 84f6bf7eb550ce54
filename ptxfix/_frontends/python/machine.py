"""The state of one abstract run of Python code, and the simplest values in it.

Nothing is executed. A value is a tuple of atoms, one for each thing that it may be. Whatever an atom does not
model leads to an unknown result, and hands the operands to unknown code: they *escape*.
"""

import ast
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from ptxfix import _ir as ir
from ptxfix._errors import LimitError
from ptxfix._frontends.embedded.text import Literal, Text
from ptxfix._frontends.python.modules import Located, Module
from ptxfix._source import Span

if TYPE_CHECKING:
    from ptxfix._frontends.python.functions import Closure
    from ptxfix._frontends.python.scopes import Scope

Value = tuple["Atom", ...]
Key = tuple[Hashable, str]  # names a slot from one pass to the next: where it is made, and which one it is

_STEPS = 20_000
_ALTERNATIVES = 24
_MUTATORS = frozenset({"add", "append", "appendleft", "extend", "insert", "put", "setdefault", "update"})


class Items(NamedTuple):
    """A sequence: known places at both ends, and any number of `middle` between them."""

    head: tuple[Value, ...] = ()
    middle: Value = ()
    tail: tuple[Value, ...] = ()

    @property
    def every(self) -> Value:
        return union(*self.head, self.middle, *self.tail)

    def at(self, index: int) -> Value:
        known = self.head if index >= 0 or not self.middle else self.tail
        if -len(known) <= index < len(known):
            return known[index]
        return self.every if self.middle else ()

    def then(self, other: "Items") -> "Items":
        if not self.middle:
            return Items(self.head + other.head, other.middle, other.tail)
        if not other.middle:
            return Items(self.head, self.middle, self.tail + other.head)
        return Items(self.head, union(self.middle, *self.tail, *other.head, other.middle), other.tail)

    def after(self, count: int) -> "Items":
        if count <= len(self.head) or not self.middle:
            return self._replace(head=self.head[count:])
        return Items(middle=union(self.middle, *self.tail))


class Arguments(NamedTuple):
    items: Items = Items()
    keywords: dict[str, Value] = {}  # noqa: RUF012 - never changed
    unnamed: Value = ()  # values of `**keywords` whose names are unknown
    optional: frozenset[str] = frozenset()  # keywords that a `**dictionary` may or may not hold

    @classmethod
    def of(cls, *values: Value) -> "Arguments":
        return cls(Items(values))

    @property
    def every(self) -> Value:
        return union(self.items.every, *self.keywords.values(), self.unnamed)

    def get(self, position: int | None, *names: str) -> Value:
        for name in names:
            if name in self.keywords:
                return self.keywords[name]
        found = () if position is None else self.items.at(position)
        is_certain = position is not None and position < len(self.items.head)
        return found if is_certain or not names else union(found, self.unnamed)


class Atom:
    """One thing that a value may be. These defaults treat it as something unknown."""

    is_scalar = False  # whether the proof can follow it as one number

    @property
    def is_plain(self) -> bool:
        return self.is_scalar or isinstance(self, Constant)

    @property
    def is_none(self) -> bool | None:
        """None where it cannot be told."""
        return False

    def key(self, run: "Machine") -> Hashable | None:
        """The atom as a dictionary's key, if that is known."""
        return None

    def node(self, run: "Machine") -> ir.Node | None:
        """The atom as a number or an address. None where that would raise an exception."""
        return run.node(run.opaque("an object", (self,)))

    def escape(self, run: "Machine") -> None:
        """Account for all that unknown code could do with it."""

    def attribute(self, run: "Machine", name: str) -> Value:
        return run.opaque(f"the attribute `{name}`", (self,))

    def item(self, run: "Machine", index: Value) -> Value:
        return run.opaque("a subscript", (self, *index))

    def call(self, run: "Machine", arguments: Arguments) -> Value:
        return run.opaque("a call", (self, *arguments.every))

    def items(self, run: "Machine") -> Items:
        return Items(middle=run.opaque("an iteration", (self,)))

    def assign_attribute(self, run: "Machine", name: str, value: Value) -> None:
        self.write(run, run.opaque(f"an assignment to `.{name}`", (self, *value)))

    def assign_item(self, run: "Machine", index: Value, value: Value) -> None:
        self.write(run, run.opaque("an assignment to a subscript", (self, *value)))

    def write(self, run: "Machine", value: Value) -> None:
        """Store to it, as an instruction stores to its destination."""

    def operate(self, run: "Machine", operator: ast.operator, right: Value) -> Value | None:
        """None leaves the operator to arithmetic."""
        return None

    def operate_reflected(self, run: "Machine", operator: ast.operator, left: Value) -> Value | None:
        return None


@dataclass(eq=False)
class Number(Atom):
    """An expression of the kernel, or a value of which nothing is known."""

    expression: ir.Node
    homes: tuple[ir.Variable, ...] = ()  # what a change to it, or to a part of it, is stored in
    is_scalar = True

    @property
    def is_none(self) -> bool | None:
        return None if self.homes else False

    def node(self, run: "Machine") -> ir.Node:
        return self.expression

    def part(self, run: "Machine") -> "Number":
        return Number(ir.Operation(run.span, ir.MIX, (self.expression,)), self.homes)

    def attribute(self, run: "Machine", name: str) -> Value:
        if member := run.library.number_members.get(name):
            return member(run, (self,))
        if name in _MUTATORS:
            return (Native(lambda run, arguments: self._mutate(run, arguments.every)),)
        return (self.part(run),)

    def item(self, run: "Machine", index: Value) -> Value:
        return (self.part(run),)

    def items(self, run: "Machine") -> Items:
        return Items(middle=(self.part(run),))

    def assign_attribute(self, run: "Machine", name: str, value: Value) -> None:
        self._mutate(run, value)

    def assign_item(self, run: "Machine", index: Value, value: Value) -> None:
        self._mutate(run, value)

    def write(self, run: "Machine", value: Value) -> None:
        for home in self.homes:
            run.store(home, run.node(value))

    def _mutate(self, run: "Machine", value: Value) -> Value:
        run.escape(tuple(atom for atom in value if not atom.is_scalar))
        self.write(run, value)
        return (self.part(run),)


@dataclass(frozen=True)
class Constant(Atom):
    value: int | None  # a bool too
    span: Span = field(compare=False)

    @property
    def is_none(self) -> bool:
        return self.value is None

    def key(self, run: "Machine") -> Hashable:
        return self

    def node(self, run: "Machine") -> ir.Node | None:
        return None if self.value is None else integer(self.span, int(self.value))

    def attribute(self, run: "Machine", name: str) -> Value:
        return () if self.value is None else (Number(ir.Operation(run.span, ir.MIX, (run.node((self,)),))),)

    def item(self, run: "Machine", index: Value) -> Value:
        return ()

    def items(self, run: "Machine") -> Items:
        return Items()

    def call(self, run: "Machine", arguments: Arguments) -> Value:
        return ()


@dataclass(eq=False)
class Native(Atom):
    """A function of Python or of a kernel language, as far as it is modelled."""

    model: Callable[["Machine", Arguments], Value]
    receiver: Value = ()

    def call(self, run: "Machine", arguments: Arguments) -> Value:
        return self.model(run, arguments)

    def escape(self, run: "Machine") -> None:
        run.escape(self.receiver)


class Birth(NamedTuple):
    clock: int
    is_within_reach: bool  # whether the run follows all the code that can name the object


class Deferred(Atom):
    """Stands for a value that is worked out only when a name is read."""

    def read(self, run: "Machine") -> Value:
        raise NotImplementedError


class Slot(Deferred):
    """A field, an element or a shared name. It holds every value that was ever written to it.

    The run visits a loop's body once, so a read may miss a write that comes first in a later iteration. Such a slot is
    noted as stale, and the run is repeated with an unknown in it that stands for all its values.
    """

    def __init__(self, run: "Machine", key: Key, birth: Birth | None = None) -> None:
        self._key = key
        self._born, self._is_within_reach = birth or run.birth
        self._read_at = -1
        self._has_leaked = False
        self._value: Value = ()
        self._is_unstable = key in run.unstable
        self._numbers: ir.Variable | None = None
        if self._is_unstable:
            self.collect_numbers(run, "")

    def collect_numbers(self, run: "Machine", name: str) -> None:
        """Keep numbers in an IR variable, where a late write needs no second run."""
        self._numbers = run.variable(name)
        varying = ir.Operation(run.span, ir.VARYING, (ir.Use(run.span, self._numbers),))
        self._value = (Number(varying, (self._numbers,)),)

    @property
    def was_read(self) -> bool:
        return self._read_at >= 0

    def read(self, run: "Machine") -> Value:
        self._read_at = run.clock
        return self._value

    def leak(self, run: "Machine") -> None:
        """Unknown code can read it from now on."""
        self._has_leaked = True
        run.escape(self._value)

    def write(self, run: "Machine", value: Value) -> None:
        if self._has_leaked or (run.is_within_reach and not self._is_within_reach):  # such as a registry
            run.escape(value)
        if self._numbers:
            numbers: Value = tuple(atom for atom in value if isinstance(atom, Number | Constant))
            value = tuple(atom for atom in value if atom not in numbers)
            if self._is_unstable and value:
                numbers += run.opaque("a value that changes from one use to the next", value)
            if numbers:
                run.store(self._numbers, run.node(numbers, otherwise=integer(run.span, 0)))
        if new := tuple(atom for atom in value if atom not in self._value):
            if not self._is_unstable and any(self._born < end and start <= self._read_at for start, end in run.repeats):
                run.stale.add(self._key)
            self._value = run.join(self._value, new)


class Use(NamedTuple):
    """A place where a string that may hold a copy is put to work."""

    text: Text
    span: Span
    details: object = None  # what the kernel language knows of it; None where the string escapes


Model = Callable[["Machine", Arguments], Value]


@dataclass
class Library:
    """What is known of code outside the tree, by dotted name."""

    aliases: dict[str, str] = field(default_factory=dict)
    functions: dict[str, Model] = field(default_factory=dict)
    objects: dict[str, Callable[["Machine"], Value]] = field(default_factory=dict)
    number_members: dict[str, Callable[["Machine", Value], Value]] = field(default_factory=dict)

    def add(self, prefix: str, names: str, model: Model) -> None:
        self.functions |= {f"{prefix}.{name}": model for name in names.split()}

    def model(self, prefix: str, names: str) -> Callable[[Model], Model]:
        def register(model: Model) -> Model:
            self.add(prefix, names, model)
            return model

        return register

    def __or__(self, other: "Library") -> "Library":
        return Library(*(vars(self)[name] | table for name, table in vars(other).items()))


class Machine:
    def __init__(self, module: Module, library: Library, unstable: frozenset[Key], extra_steps: int = 0) -> None:
        self.library = library
        self.module = module
        self.syntax: Located = module.tree.body[0]
        self.function = ir.Function(module.source.path.stem, module.span(self.syntax))  # holds all the IR of the run
        self.stores: dict[ir.Variable, list[ir.Store]] = {}
        self.stored_in_memory: list[ir.Node] = []
        self.memory = ir.Variable("", self.function.span, self.function)  # those of them that may be a peer's address
        self.uses: list[Use] = []
        self.module_strings: list[Text] = []  # what the top-level names hold at the end
        self.undecided = 0  # how many branches that Python decides, and the run cannot, lie around this point
        self.inspected: set[Literal] = set()  # strings whose exact text the code depends on
        self.visible: Scope | None = None  # where the current call is written
        self.newest: ir.Variable | None = None  # an allocation that awaits its name
        self.shortcut: Callable[[Closure, dict[str, Value]], Value | None] = lambda closure, parameters: None
        self.is_complete = True  # whether `uses` lists every use
        self.is_within_reach = True
        self.on_device = False
        self.unstable = unstable
        self.stale: set[Key] = set()
        self.clock = 0
        self._steps = _STEPS + extra_steps
        self._span: tuple[Located | None, Span] = (None, Span(module.source, 0, 0))
        self.repeats: list[tuple[int, int]] = []  # reads since [0] of slots older than [1] may follow a write now
        self.entry_points: list[Callable[[], None]] = []
        self._escaped: set[Atom] = set()

    @property
    def span(self) -> Span:
        if self._span[0] is not self.syntax:
            self._span = self.syntax, self.module.span(self.syntax)
        return self._span[1]

    @property
    def birth(self) -> Birth:
        return Birth(self.clock, self.is_within_reach)

    def step(self) -> None:
        self.clock += 1
        if self.clock > self._steps:
            raise LimitError(f"following the Python code took more than {self._steps:,} steps")

    @contextmanager
    def repeating(self, *, at_any_time: bool = False) -> Iterator[None]:
        self.step()
        self.repeats.append((0 if at_any_time else self.clock, self.clock))
        yield
        self.repeats.pop()

    def variable(self, name: str, type: ir.Type = ir.DEDUCED, storage: ir.Storage = ir.Storage.PRIVATE) -> ir.Variable:
        return ir.Variable(name, self.span, self.function, type, storage)

    def store(self, variable: ir.Variable, node: ir.Node) -> None:
        span = self.span
        self.stores.setdefault(variable, []).append(ir.Store(span, ir.Use(span, variable), node))

    def held(self, node: ir.Node, name: str = "") -> Number:
        """The node in a variable of its own, which also receives any later change."""
        variable = self.variable(name)
        self.store(variable, node)
        return Number(ir.Use(variable.span, variable), (variable,))

    def runtime(self, what: str, operands: Value = ()) -> Value:
        """An ordinary value: some function of the operands, which it leaves alone."""
        nodes = [node for atom in operands if (node := atom.node(self))]
        node = ir.Runtime(self.span, what)
        return (self.held(ir.Operation(node.span, ir.MIX, (node, *nodes)) if nodes else node),)

    def loaded(self) -> ir.Node:
        span = self.span
        return ir.Operation(span, ir.MIX, (ir.Runtime(span, "a value loaded from memory"), ir.Use(span, self.memory)))

    def unmodelled(self, why: str) -> Value:
        return (self.held(ir.Unmodelled(self.span, why)),)

    def named(self, name: str, value: Value) -> Value:
        """The value under a name, so that a chain shows the name."""
        if self.newest:
            self.newest.name, self.newest = name, None
        return tuple(
            Number(self.held(atom.expression, name).expression, atom.homes) if type(atom) is Number else atom
            for atom in value
        )

    def opaque(self, what: str, operands: Value = ()) -> Value:
        """The result of code that is not modelled. Outside a kernel it is an ordinary host value."""
        self.escape(operands)
        if self.on_device:
            return self.unmodelled(f"{what} that ptxfix does not model")
        numbers = tuple(atom for atom in operands if atom.is_plain)
        return self.runtime(f"{what} in host code", numbers)

    def escape(self, value: Value) -> None:
        for atom in value:
            if atom not in self._escaped:
                self._escaped.add(atom)
                atom.escape(self)

    def node(self, value: Value, otherwise: ir.Node | None = None) -> ir.Node:
        nodes = tuple(node for atom in value if (node := atom.node(self)))
        if not nodes:
            return otherwise or ir.Unmodelled(self.span, "a value that the Python code never sets")
        return nodes[0] if len(nodes) == 1 else ir.Choice(self.span, nodes)

    def join(self, *values: Value) -> Value:
        """Their union, kept small."""
        atoms = union(*values)
        if len(atoms) <= 3:
            return atoms
        kinds = (Number, Constant) if len(atoms) > _ALTERNATIVES // 2 else Number
        numbers = tuple(atom for atom in atoms if isinstance(atom, kinds) and getattr(atom, "value", 0) is not None)
        if len(numbers) > 1:
            homes = {home: None for atom in numbers if isinstance(atom, Number) for home in atom.homes}
            atoms = (*(atom for atom in atoms if atom not in numbers), Number(self.node(numbers), tuple(homes)))
        return atoms if len(atoms) <= _ALTERNATIVES * 4 else self.opaque("a choice among very many values", atoms)

    def call(self, callee: Value, arguments: Arguments) -> Value:
        if not callee:
            self.escape(arguments.every)
        return self.each(callee, lambda atom: atom.call(self, arguments))

    def attribute(self, base: Value, name: str) -> Value:
        return self.each(base, lambda atom: atom.attribute(self, name))

    def items(self, value: Value) -> Items:
        options = [atom.items(self) for atom in value if not isinstance(atom, Constant)]
        if len(options) <= 1:
            return options[0] if options else Items()
        shapes = {(len(each.head), bool(each.middle), len(each.tail)) for each in options}
        shortest = min(len(each.head) for each in options)
        head = tuple(self.join(*(each.head[i] for each in options)) for i in range(shortest))
        if len(shapes) > 1:
            return Items(head, self.join(*(each.after(shortest).every for each in options)))
        tail = tuple(self.join(*column) for column in zip(*(each.tail for each in options), strict=True))
        return Items(head, self.join(*(each.middle for each in options)), tail)

    def each(self, value: Value, action: Callable[[Atom], Value]) -> Value:
        if len(value) == 1:
            return action(value[0])
        module, syntax, results = self.module, self.syntax, []
        for atom in value:
            results.append(action(atom))
            self.module, self.syntax = module, syntax
        return self.join(*results)


def union(*values: Iterable[Atom]) -> Value:
    return tuple({atom: None for value in values for atom in value})


def integer(span: Span, value: int) -> ir.Integer:
    return ir.Integer(span, value) if -(2**31) <= value < 2**31 else ir.Integer(span, value, bits=64)


def known_integer(value: Value) -> int | None:
    return value[0].value if len(value) == 1 and isinstance(value[0], Constant) else None
