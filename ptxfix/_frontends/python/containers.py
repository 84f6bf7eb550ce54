"""Tuples, lists, dictionaries and the fields of objects."""

import ast
from collections.abc import Hashable
from dataclasses import dataclass

from ptxfix import _ir as ir
from ptxfix._frontends.python.machine import (
    Arguments,
    Atom,
    Constant,
    Items,
    Machine,
    Native,
    Slot,
    Value,
    known_integer,
    union,
)

NOTHING: Value = ()


@dataclass(eq=False)
class Slice(Atom):
    bounds: tuple[Value, Value, Value]  # each is empty where it is left out

    def node(self, run: Machine) -> ir.Node:
        return run.node(self.bounds[0] or (Constant(0, run.span),))

    @property
    def known(self) -> slice | None:
        bounds = [known_integer(bound) for bound in self.bounds]
        is_known = all(bound is not None or not value for bound, value in zip(bounds, self.bounds, strict=True))
        return slice(*bounds) if is_known and bounds[2] != 0 else None


class Sequence(Atom):
    """A tuple, a list or a set."""

    def __init__(self, run: Machine, initial: Items) -> None:
        self._initial = initial
        self._appended = Slot(run, (run.syntax, "appended"))
        self._anywhere = Slot(run, (run.syntax, "anywhere"))

    def items(self, run: Machine) -> Items:
        appended, anywhere = self._appended.read(run), self._anywhere.read(run)
        if anywhere:
            return Items(middle=run.join(self._initial.every, appended, anywhere))
        return self._initial.then(Items(middle=appended))

    def node(self, run: Machine) -> ir.Node:
        return run.node(run.runtime("a sequence", tuple(atom for atom in self.items(run).every if atom.is_plain)))

    def escape(self, run: Machine) -> None:
        if not isinstance(self, Tuple):
            self._anywhere.write(run, run.opaque("a list that is handed to code"))
        self._appended.leak(run)
        self._anywhere.leak(run)
        run.escape(self._initial.every)

    def item(self, run: Machine, index: Value) -> Value:
        items = self.items(run)

        def chosen(atom: Atom) -> Value:
            if isinstance(atom, Slice):
                known = None if items.middle else atom.known
                return (Sequence(run, Items(items.head[known]) if known else Items(middle=items.every)),)
            position = known_integer((atom,))
            return run.join(items.every) if position is None else items.at(position)

        return run.each(index, chosen)

    def assign_item(self, run: Machine, index: Value, value: Value) -> None:
        is_range = any(isinstance(atom, Slice) for atom in index)
        self.shuffle(run, run.items(value).every if is_range else value)

    def shuffle(self, run: Machine, added: Value = ()) -> Value:
        """Forget the order of the elements."""
        self._anywhere.write(run, union(added, self._initial.every))
        return NOTHING

    def extend(self, run: Machine, added: Value) -> Value:
        self._appended.write(run, added)
        return NOTHING

    def operate(self, run: Machine, operator: ast.operator, right: Value) -> Value | None:
        if isinstance(operator, ast.Add):
            return (Sequence(run, self.items(run).then(run.items(right))),)
        added = () if isinstance(operator, ast.Mult) else run.items(right).every
        return (Sequence(run, Items(middle=union(self.items(run).every, added))),)

    def operate_reflected(self, run: Machine, operator: ast.operator, left: Value) -> Value | None:
        unknown = () if isinstance(operator, ast.Mult) else run.items(left).every
        return (Sequence(run, Items(middle=union(unknown, self.items(run).every))),)

    def attribute(self, run: Machine, name: str) -> Value:
        def method(run: Machine, arguments: Arguments) -> Value:
            match name:
                case "append" | "add":
                    return self.extend(run, arguments.get(0))
                case "extend" | "update":
                    return self.extend(run, run.items(arguments.get(0)).every)
                case "insert":
                    return self.shuffle(run, arguments.get(1))
                case "pop" | "remove" | "reverse" | "clear":
                    return self.shuffle(run) or self.items(run).every
                case "copy":
                    return (Sequence(run, self.items(run)),)
                case "index" | "count":
                    return run.runtime("a position in a sequence")
            return run.opaque(f"the method `{name}`", (self, *arguments.every))

        return (Native(method, (self,)),)


class Tuple(Sequence):
    """A sequence that no code can change."""


class Fields:
    """Slots by key, for a dictionary or an object."""

    def __init__(self, run: Machine) -> None:
        self._origin, self._birth = run.syntax, run.birth
        self._slots: dict[Hashable, Slot] = {}
        self._any_key = Slot(run, (run.syntax, "any key"))  # what was written under an unknown key
        self._every = Slot(run, (run.syntax, "every"))
        self.keys: dict[Hashable, None] = {}

    def read(self, run: Machine, key: Hashable | None) -> Value:
        if key is None:
            return self._every.read(run)
        return union(self.read_own(run, key), self._any_key.read(run))

    def read_own(self, run: Machine, key: Hashable) -> Value:
        return self._slot(run, key).read(run)

    def write(self, run: Machine, key: Hashable | None, value: Value) -> None:
        (self._any_key if key is None else self._slot(run, key)).write(run, value)
        self._every.write(run, value)
        self.keys[key] = None

    def escape(self, run: Machine, what: str) -> None:
        self.write(run, None, run.opaque(what))
        self._every.leak(run)

    def _slot(self, run: Machine, key: Hashable) -> Slot:
        if key not in self._slots:
            self._slots[key] = Slot(run, ((self._origin, key), "field"), self._birth)
        return self._slots[key]


class Dictionary(Atom):
    def __init__(self, run: Machine) -> None:
        self.fields = Fields(run)
        self._keys = Slot(run, (run.syntax, "keys"))

    @classmethod
    def of(cls, run: Machine, keywords: dict[str, Value], unnamed: Value = ()) -> "Dictionary":
        made = cls(run)
        made._update(run, Arguments(keywords=keywords, unnamed=unnamed))
        return made

    def escape(self, run: Machine) -> None:
        self.fields.escape(run, "a dictionary that is handed to code")
        self._keys.leak(run)

    def node(self, run: Machine) -> None:
        return None

    def item(self, run: Machine, index: Value) -> Value:
        return run.each(index, lambda atom: self.fields.read(run, atom.key(run)))

    def assign_item(self, run: Machine, index: Value, value: Value) -> None:
        self._keys.write(run, index)
        for atom in index:
            self.fields.write(run, atom.key(run), value)

    def items(self, run: Machine) -> Items:
        return Items(middle=self._keys.read(run))

    def merge(self, run: Machine, other: Value) -> None:
        for atom in other:
            if isinstance(atom, Dictionary):
                self._keys.write(run, atom._keys.read(run))
                for key in list(atom.fields.keys):
                    self.fields.write(run, key, atom.fields.read(run, key))
            elif not isinstance(atom, Constant):
                pair = run.items(atom.items(run).every)
                self.assign_item(run, pair.at(0), pair.at(1))

    def operate(self, run: Machine, operator: ast.operator, right: Value) -> Value | None:
        made = Dictionary(run)
        made.merge(run, (self, *right))
        return (made,)

    def attribute(self, run: Machine, name: str) -> Value:
        def method(run: Machine, arguments: Arguments) -> Value:
            key, default = arguments.get(0), arguments.get(1) or (Constant(None, run.span),)
            match name:
                case "setdefault":
                    self.assign_item(run, key, default)
                    return self.item(run, key)
                case "get" | "pop":
                    return run.join(self.item(run, key), default)
                case "update":
                    return self._update(run, arguments)
                case "copy":
                    return self.operate(run, ast.BitOr(), ()) or ()
                case "keys":
                    return (Tuple(run, self.items(run)),)
                case "values":
                    return (Tuple(run, Items(middle=self.fields.read(run, None))),)
                case "items":
                    pair = Tuple(run, Items((self._keys.read(run), self.fields.read(run, None))))
                    return (Tuple(run, Items(middle=(pair,))),)
            return run.opaque(f"the method `{name}`", (self, *arguments.every))

        return (Native(method, (self,)),)

    def _update(self, run: Machine, arguments: Arguments) -> Value:
        self.merge(run, arguments.items.every)
        if arguments.keywords or arguments.unnamed:
            self._keys.write(run, run.runtime("the name of a keyword"))
        for key, value in arguments.keywords.items():
            self.fields.write(run, key, value)
        if arguments.unnamed:
            self.fields.write(run, None, arguments.unnamed)
        return NOTHING
