"""The one small language that every front end lowers to, and that the proof reads.

A function is a bag of stores and calls over expression trees. An expression means what it would in C++: it may
name a place, which is read where a value is needed. Parameters, results and temporaries are all variables.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from ptxfix._source import Span


class FastEnum(Enum):
    """Enum hashes its members in Python, and a trace hashes millions."""

    __hash__ = object.__hash__


class Kind(FastEnum):
    DEDUCED = auto()  # whatever is stored in it: `auto`, or an untyped variable
    VOID = auto()
    INTEGER = auto()
    FLOAT = auto()
    POINTER = auto()
    ARRAY = auto()
    NAMED = auto()  # an alias, a class or a template parameter, which the program resolves
    RECORD = auto()
    CLASS = auto()  # some class that is no number or pointer, and that none converts to
    OUTSIDE = auto()  # named, but declared in code that cannot be read
    UNKNOWN = auto()


@dataclass(frozen=True, eq=False, slots=True)
class Type:
    kind: Kind
    bits: int = 0
    signed: bool = False
    element: "Type | None" = None
    extent: "Node | None" = None
    name: "Name | None" = None
    record: "Record | None" = None
    reference: bool = False
    may_refer: bool = False  # it is read as a value, though it may be a reference
    is_enum: bool = False
    const: bool = False
    needs_lvalue: bool = False  # a reference that no temporary can bind
    is_read_only: bool = False  # a reference to const


DEDUCED = Type(Kind.DEDUCED)
UNKNOWN = Type(Kind.UNKNOWN)
UINT32 = Type(Kind.INTEGER, 32)
UINT64 = Type(Kind.INTEGER, 64)


class Storage(Enum):
    PRIVATE = auto()  # one thread's own
    SHARED = auto()
    GLOBAL = auto()
    TEMPLATE = auto()  # a template parameter


@dataclass(eq=False, slots=True)
class Variable:
    name: str  # empty for a temporary
    span: Span
    owner: "Function"
    type: Type = DEDUCED
    storage: Storage = Storage.PRIVATE
    default: "Node | None" = None
    is_pack: bool = False
    is_field: bool = False


class Moment(NamedTuple):
    """Where in structured control flow something happens. Without one, it may happen at any time."""

    order: int
    branches: tuple[int, ...]  # the conditional blocks around it, outermost first
    loops: tuple[int, ...]


class Condition(NamedTuple):
    test: "Node"
    holds: bool


@dataclass(eq=False, slots=True)
class Node:
    span: Span

    def children(self) -> tuple["Node", ...]:
        return ()


@dataclass(eq=False, slots=True)
class Integer(Node):
    value: int
    bits: int = 32
    signed: bool = True
    is_from_macro: bool = False


@dataclass(eq=False, slots=True)
class Null(Node):
    pass


@dataclass(eq=False, slots=True)
class Runtime(Node):
    """A value that only the run decides. It is an ordinary offset, and no proof of an address."""

    what: str  # completes "the address comes from ..."


@dataclass(eq=False, slots=True)
class Unmodelled(Node):
    """A value that the front end does not understand. It spoils any proof that it reaches, even as an offset."""

    why: str
    operands: tuple[Node, ...] = ()  # what it may change

    def children(self) -> tuple[Node, ...]:
        return self.operands


@dataclass(eq=False, slots=True)
class Use(Node):
    variable: Variable
    moment: Moment | None = None


@dataclass(eq=False, slots=True)
class Name(Node):
    """Something declared outside the function, for the program to look up."""

    name: str
    owner: "Function"
    qualifier: "Name | None" = None
    arguments: "tuple[Type, ...] | None" = None  # of a template; a value is the `extent` of an UNKNOWN type
    parameter: Variable | None = None  # set where the name is a template parameter
    alias: Type | None = None  # set where the name is already known to be this type
    argument_of: "Name | None" = None
    receiver: Node | None = None  # `*this`, in case a qualified name turns out to be a base's method

    @property
    def path(self) -> tuple[str, ...]:
        return (*self.qualifier.path, self.name) if self.qualifier else (self.name,)

    @property
    def outermost(self) -> "Name":
        return self.qualifier.outermost if self.qualifier else self

    def children(self) -> tuple[Node, ...]:
        return (self.receiver,) if self.receiver else ()


@dataclass(eq=False, slots=True)
class Incoming(Node):
    """What callers pass for a parameter. `Links` adds the store that binds it."""

    parameter: Variable


@dataclass(eq=False, slots=True)
class Member(Node):
    base: Node
    name: str
    arguments: tuple[Type, ...] | None = None

    def children(self) -> tuple[Node, ...]:
        return (self.base,)


@dataclass(eq=False, slots=True)
class Index(Node):
    base: Node
    index: Node

    def children(self) -> tuple[Node, ...]:
        return self.base, self.index


@dataclass(eq=False, slots=True)
class Dereference(Node):
    pointer: Node
    is_arrow: bool = False

    def children(self) -> tuple[Node, ...]:
        return (self.pointer,)


@dataclass(eq=False, slots=True)
class AddressOf(Node):
    place: Node

    def children(self) -> tuple[Node, ...]:
        return (self.place,)


@dataclass(eq=False, slots=True)
class Operation(Node):
    """A C operator on one or two operands, or one of the operations named below."""

    operator: str
    operands: tuple[Node, ...]
    spelling: str = ""

    def children(self) -> tuple[Node, ...]:
        return self.operands


TO_WINDOW = "to-window"  # a generic address to a shared one, as `cvta.to.shared`; the CTA's rank stays in it
TO_GENERIC = "to-generic"
MAP_TO_PEER = "map-to-peer"  # as `mapa`
VARYING = "varying"  # its operand, as a loop changes it: no longer a known constant
OVERLOAD = "overload"  # does nothing, unless an operand's class defines the operator in `spelling`
MIX = "mix"  # some function of any number of operands: no larger than they are, and never a proved address


@dataclass(eq=False, slots=True)
class Cast(Node):
    operand: Node
    type: Type

    def children(self) -> tuple[Node, ...]:
        return (self.operand,)


@dataclass(eq=False, slots=True)
class SizeOf(Node):
    type: Type


@dataclass(eq=False, slots=True)
class Choice(Node):
    """Any one of the options."""

    options: tuple[Node, ...]
    conditions: tuple[Condition, ...] = ()  # one for each option, if any

    def children(self) -> tuple[Node, ...]:
        return self.options


@dataclass(eq=False, slots=True)
class Braces(Node):
    """The arguments of a constructor, or the elements of an aggregate."""

    items: tuple[Node, ...]
    designators: tuple[str, ...] = ()
    is_default: bool = False  # none were written, so a scalar stays unset

    def children(self) -> tuple[Node, ...]:
        return self.items


@dataclass(eq=False, slots=True)
class Expansion(Node):
    """An argument that stands for any number of them: `pack...`."""

    pattern: Node

    def children(self) -> tuple[Node, ...]:
        return (self.pattern,)


@dataclass(eq=False, slots=True)
class Closure(Node):
    """A function as a value. Called at once, it is a direct call."""

    function: "Function"


@dataclass(eq=False, slots=True)
class Call(Node):
    callee: Node
    arguments: tuple[Node, ...]

    def children(self) -> tuple[Node, ...]:
        return self.callee, *self.arguments


@dataclass(eq=False, slots=True)
class Store(Node):
    target: Node
    value: Node
    moment: Moment | None = None
    initialises: bool = False  # binds a reference, where an assignment would write through it
    is_compound: bool = False  # as `+=`, which on a class is a call and no store
    conditions: tuple[Condition, ...] = ()  # of the `if` statements around it

    def children(self) -> tuple[Node, ...]:
        return self.target, self.value


@dataclass(eq=False)
class Function:
    """Also the home of a class's or a namespace's variable, whose initialiser is its body."""

    name: str
    span: Span
    scope: tuple[str, ...] = ()
    parameters: list[Variable] = field(default_factory=list)
    template_parameters: list[Variable] = field(default_factory=list)
    result: Variable | None = None  # `return` stores to it
    this: Variable | None = None
    body: list[Node] = field(default_factory=list)  # stores, calls, and the operands of copies
    is_kernel: bool = False
    may_jump: bool = False  # with `goto` or code that does not parse, so its statements have no known order
    is_variadic: bool = False
    is_defined: bool = True
    is_internal: bool = False  # `static`, so no other translation unit links to it
    arguments_needed: int = 0  # the template arguments that a call must spell out
    excludes: dict[int, int] = field(default_factory=dict)  # each `else` branch, to its `if` branch
    exits: set[int] = field(default_factory=set)  # the branches that can only end in `return`
    parent: "Function | None" = None  # a lambda's, whose variables it may use
    lambdas: list["Function"] = field(default_factory=list)
    record: "Record | None" = None  # the class that it is a member of
    written_in: "Record | None" = None  # for a friend, or the home of a class inside a method
    defines: "Record | None" = None  # the class that it is the home of
    is_home: bool = False  # of a variable outside any function
    is_initialised: bool = False  # the home of a field with a default value
    fill_body: Callable[[], None] | None = None  # lets a front end lower only the bodies that a trace enters

    @cached_property
    def links(self) -> "Links":
        if self.fill_body:
            self.fill_body()
        return Links(self)


@dataclass(eq=False)
class Alias:
    name: str
    type: Type
    home: Function  # holds its scope and its template parameters


@dataclass(eq=False)
class Record:
    name: str
    home: Function  # holds its scope and its template parameters
    is_union: bool = False
    pattern: tuple[Type, ...] | None = None  # the arguments that a specialisation is for
    first_unsure: int | None = None  # from this field on, values in braces cannot be matched to fields
    inherits_constructors: bool = False
    inherited: set[str] = field(default_factory=set)  # named by `using Base::name`
    is_open: bool = False  # has virtual methods, or members that were not read
    bases: list[Type] = field(default_factory=list)
    fields: list[Variable] = field(default_factory=list)  # in order, without the static ones
    members: "dict[str, list[Declaration]]" = field(default_factory=dict)

    @cached_property
    def type(self) -> Type:
        return Type(Kind.RECORD, record=self)

    @property
    def copies_by_hand(self) -> bool:
        constructors = (each for each in self.members.get(CONSTRUCTOR, ()) if isinstance(each, Function))
        takes = (each.parameters[0].type.name for each in constructors if len(each.parameters) == 1)
        return "operator=" in self.members or any(name and name.name == self.name for name in takes)

    def lose_layout(self) -> None:
        self.first_unsure = len(self.fields) if self.first_unsure is None else self.first_unsure

    def position_of(self, parameter: Variable) -> int | None:
        """Which of the template's arguments a parameter is, if it is a whole one."""
        if self.pattern is None:
            return self.home.template_parameters.index(parameter)
        return next(
            (at for at, each in enumerate(self.pattern) if each.name and each.name.parameter is parameter), None
        )


Declaration = Function | Variable | Record | Alias
CONSTRUCTOR = "constructor()"
DESTRUCTOR = "destructor()"
CONVERSION = "operator T"


def home(declaration: Declaration) -> Function:
    if isinstance(declaration, Function):
        return declaration
    return declaration.owner if isinstance(declaration, Variable) else declaration.home


def enclosing_records(function: Function) -> list[Record]:
    """The classes whose members a function can name without a qualifier, innermost first."""
    while function.parent:
        function = function.parent
    records, record = [], function.record or function.written_in
    while record:
        records.append(record)
        record = record.home.record or record.home.written_in
    return records


def is_operator(name: str) -> bool:
    return name.startswith("operator") and not name.isidentifier()


class Operands(NamedTuple):
    """The two addresses of one copy, as shared addresses (see TO_WINDOW), in the function that makes it."""

    function: Function
    destination: Node
    barrier: Node


class Links:
    """A finished function's expressions, indexed upward. Those of its lambdas are in their own links."""

    def __init__(self, function: Function) -> None:
        self.parents: dict[Node, list[Node]] = {}
        self.uses: dict[Variable, list[Use]] = {}
        self.named: dict[str, list[Name | Member]] = {}
        self.closures: list[Closure] = []
        self.incoming: dict[Variable, Incoming] = {}
        self.initialisers: dict[Variable, list[Store]] = {}
        for parameter in function.parameters:
            span = parameter.span
            self.incoming[parameter] = Incoming(span, parameter)
            self.add(Store(span, Use(span, parameter), self.incoming[parameter], Moment(-1, (), ()), initialises=True))
        for node in function.body:
            self.add(node)

    def add(self, root: Node, parent: Node | None = None) -> None:
        parents, pending = self.parents, [(root, parent)]
        while pending:
            node, parent = pending.pop()
            if node not in parents:
                parents[node] = [parent] if parent else []
                self._index(node)
                for child in node.children():
                    pending.append((child, node))
            elif parent:
                parents[node].append(parent)

    def _index(self, node: Node) -> None:
        if isinstance(node, Use):
            self.uses.setdefault(node.variable, []).append(node)
        elif isinstance(node, (Name, Member)):
            self.named.setdefault(node.name, []).append(node)
        elif isinstance(node, Closure):
            self.closures.append(node)
        elif isinstance(node, Store) and node.initialises and isinstance(node.target, Use):
            self.initialisers.setdefault(node.target.variable, []).append(node)
