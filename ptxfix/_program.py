"""What the proof may ask about the code outside the function that it is in."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ptxfix._ir import Call, Declaration, Function, Name, Node, Record, Type
from ptxfix._model import Step
from ptxfix._source import Source


@dataclass
class Mentions:
    """Places that may refer to a function or a class."""

    nodes: list[tuple[Function, Node]] = field(default_factory=list)
    template_ids: list[Name] = field(default_factory=list)
    loose: list[Name] = field(default_factory=list)  # in no expression: in a type, or a default argument
    unreadable: list[Step] = field(default_factory=list)


@dataclass(frozen=True)
class Lookup:
    """Everything that a name may mean. Those not `certain` match by name alone."""

    certain: tuple[Declaration, ...] = ()
    possible: tuple[Declaration, ...] = ()
    unreadable: Step | None = None  # a declaration that may be meant, and could not be read


class Program:
    """A closed set of functions that call each other directly, as `Call(Closure(function), ...)`.

    A language with names and classes overrides the other methods.
    """

    def __init__(self, functions: Iterable[Function] = ()) -> None:
        self._mentions: dict[Function | Record, Mentions] = {}
        self.traces: dict[bool, Any] = {}  # the proof's own work, kept here so that it goes when the program does
        self.add_callers(functions)

    @property
    def why_incomplete(self) -> str:
        """Set once it has refused to read more. Its answers may then lack anything, so nothing can be proved."""
        return ""

    def add_callers(self, functions: Iterable[Function]) -> None:
        for function in functions:
            for closure in function.links.closures:
                self._mentions.setdefault(closure.function, Mentions()).nodes.append((function, closure))

    def add_unreadable_caller(self, function: Function, where: Step) -> None:
        self._mentions.setdefault(function, Mentions()).unreadable.append(where)

    def mentions(
        self, declaration: Function | Record, *, only_plain_calls: bool = False
    ) -> Sequence[Callable[[], Mentions]]:
        """In batches, the likeliest first, so that a trace that fails early need not read them all."""
        return [lambda: self._mentions.get(declaration, Mentions())]

    def lookup(self, name: Name) -> Lookup:
        """A name at namespace level."""
        return Lookup()

    def members(self, record: Record, name: str) -> Sequence[Declaration]:
        """A class's own members, wherever they are defined."""
        return record.members.get(name, ())

    def members_named(self, name: str, viewpoint: Function) -> Lookup:
        """The members of every class that the code at `viewpoint` could meet."""
        return Lookup()

    def may_hold_peers(self, source: Source) -> bool:
        """False only where nothing that surely makes a peer's address is spelled in a unit with this file."""
        return True

    def has_mutable_fields(self, viewpoint: Function) -> bool:
        return False

    def earlier_declarations(self, template: Function) -> Sequence[Function]:
        """Of a function or a class's home. These have no body, but may give defaults to its template parameters."""
        return ()

    def is_tuple_like(self, record: str) -> bool:
        """Whether a structured binding may take a class of this name apart with `get`."""
        return False

    def enum_operators(self, name: str, viewpoint: Function) -> Sequence[Function]:
        """The operators with this name, outside any class, that may take an enum."""
        return ()

    def address_operators(self, viewpoint: Function) -> Sequence[Function]:
        """Each unary `operator&` outside any class."""
        return ()

    def is_crowded(self, name: str) -> bool:
        """Whether so many files may declare a name that a use of it is hardly ever a certain link."""
        return False

    def is_namespace(self, name: Name) -> bool:
        return False

    def may_be_type(self, name: Name) -> bool:
        """A quick test, which may say yes too often."""
        return True

    def outside_type(self, name: Name) -> Type | None:
        """What is known of a type that the program does not declare."""
        return None

    def outside_call(self, call: Call, viewpoint: Function) -> Node | None:
        """What is known of a function that the program does not define, as an expression over the call's arguments."""
        return None

    def neighbours(self, function: Function) -> Sequence[Function] | None:
        """Every function that could call this one without naming it, or None if there are too many to read."""
        return ()

    def users(self, home: Function) -> Mentions:
        """The places that may refer to the variable that lives in `home`."""
        return Mentions()
