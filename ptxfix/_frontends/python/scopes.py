"""The names of one call, class body or module."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from ptxfix._frontends.python.machine import Deferred, Machine, Slot, Value, union

Names = dict[str, Value]


@dataclass(eq=False)
class Scope:
    """`names` follows the flow of control. Once the scope has ended, a name stands for all that it ever was."""

    parent: "Scope | None" = None
    declared: frozenset[str] = frozenset()  # local to a function, even before they are bound
    names: Names = field(default_factory=dict)
    history: dict[str, list[Value]] = field(default_factory=dict)
    shared: dict[str, Slot] = field(default_factory=dict)  # what `global` and `nonlocal` let other functions bind
    has_ended: bool = False

    def holder(self, name: str) -> "Scope | None":
        scope: Scope | None = self
        while scope and not (
            name in scope.names or name in scope.declared or name in scope.history or name in scope.shared
        ):
            scope = scope.parent
        return scope

    def read(self, run: Machine, name: str) -> Value:
        if name in self.shared:
            return self.shared[name].read(run)
        value = self.ever(run, name) if self.has_ended else self.names.get(name, ())
        while any(isinstance(atom, Deferred) for atom in value):
            value = union(*(atom.read(run) if isinstance(atom, Deferred) else (atom,) for atom in value))
        return value

    def peek(self, name: str) -> Value:
        """What the name is bound to, leaving out what a later iteration may bind."""
        return tuple(atom for atom in self.names.get(name, ()) if not isinstance(atom, Deferred))

    def marks(self) -> dict[str, int]:
        return {name: len(values) for name, values in self.history.items()}

    def share(self, run: Machine, owner: Hashable, names: Iterable[str]) -> None:
        self.shared = {name: Slot(run, (owner, name)) for name in names}

    def patch(self, run: Machine, owner: Hashable, name: str, value: Value) -> None:
        """Another module assigns to the name. The next pass shares it from the start."""
        if name in self.shared:
            self.shared[name].write(run, value)
        else:
            run.stale.add((owner, name))

    def ever(self, run: Machine, name: str, since: int = 0) -> Value:
        values = self.history.get(name, [])[since:]
        return values[0] if len(values) == 1 else run.join(*values)

    def bind(self, run: Machine, name: str, value: Value) -> None:
        if name in self.shared:
            self.shared[name].write(run, value)
        else:
            self.names[name] = value
            self.history.setdefault(name, []).append(value)

    def leak(self, run: Machine) -> None:
        """Hand every name to unknown code."""
        run.entry_points.append(
            lambda: run.escape(union(*(self.read(run, name) for name in [*self.history, *self.shared])))
        )

    def merge(self, run: Machine, states: Iterable[Names]) -> None:
        """Go on from any one of these states."""
        merged, *others = states
        for other in others:
            for name, value in other.items():
                if (known := merged.get(name)) is not value:
                    merged[name] = run.join(known or (), value)
        self.names = merged
