"""Names from outside the tree, and what is known of Python's own."""

import re
from dataclasses import dataclass

from ptxfix import _ir as ir
from ptxfix._frontends.python.containers import Dictionary, Sequence, Tuple
from ptxfix._frontends.python.functions import Closure, Instance, Partial
from ptxfix._frontends.python.machine import (
    Arguments,
    Atom,
    Items,
    Library,
    Machine,
    Model,
    Native,
    Value,
    union,
)
from ptxfix._frontends.python.strings import String, exact, texts

PYTHON = Library()
PLAIN_BASES = frozenset({"builtins.object", "abc.ABC", "typing.Generic", "typing.NamedTuple", "typing.Protocol"})
SUPPRESS = Atom()  # a `contextlib.suppress(...)`
_INTEGER_TYPE = re.compile(r"(u)?(?:int|i|(?<=u))(8|16|32|64)", re.IGNORECASE)
_TYPE_BITS = re.compile(r"[a-zA-Z]+(\d{1,3})(?:_?[eE]\d[mM]\d\w*?)?(?:x(\d{1,2}))?")
_WIDEST_BYTES = 8


@dataclass(frozen=True)
class External(Atom):
    path: str

    @property
    def is_none(self) -> None:
        return None

    def node(self, run: Machine) -> ir.Node:
        return ir.Unmodelled(run.span, f"`{self.path}` is defined outside the scanned code")

    def attribute(self, run: Machine, name: str) -> Value:
        return external(run, f"{self.path}.{name}")

    def item(self, run: Machine, index: Value) -> Value:
        return (self,) if self.path.startswith(("typing.", "T.", "cute.struct")) else super().item(run, index)

    def call(self, run: Machine, arguments: Arguments) -> Value:
        if model := run.library.functions.get(self.path):
            return model(run, arguments)
        return run.opaque(f"a call to `{self.path.removeprefix('builtins.')}`", arguments.every)


def external(run: Machine, path: str) -> Value:
    path = run.library.aliases.get(path, path)
    made = run.library.objects.get(path)
    return made(run) if made else (External(path),)


def integer_type(dtype: Value) -> ir.Type | None:
    found = _INTEGER_TYPE.fullmatch(_type_name(dtype))
    return ir.Type(ir.Kind.INTEGER, int(found[2]), signed=not found[1]) if found else None


def element_bytes(dtype: Value) -> int:
    """The size of an element, or a large one where the type is unknown."""
    sizes = [_TYPE_BITS.fullmatch(_type_name((atom,))) for atom in dtype]
    return max((-(-int(size[1]) * int(size[2] or 1) // 8) if size else _WIDEST_BYTES for size in sizes), default=4)


def _type_name(dtype: Value) -> str:
    return (
        dtype[0].path.rpartition(".")[2] if len(dtype) == 1 and isinstance(dtype[0], External) else exact(dtype) or ""
    )


def first_argument(run: Machine, arguments: Arguments) -> Value:
    return arguments.get(0)


def no_effect(run: Machine, arguments: Arguments) -> Value:
    return run.runtime("a value that only the run decides")


def ordinary(run: Machine, arguments: Arguments) -> Value:
    """A function that only reads its arguments, and whose result is no larger than they are."""
    return run.runtime("a value that only the run decides", arguments.every)


def counter(run: Machine, arguments: Arguments) -> Value:
    """A loop, as the value of its counter."""
    return run.runtime("a loop's counter", arguments.items.every)


def decorator(**marks: bool | str) -> Model:
    """A decorator that returns its function, and may itself be called with options first."""

    def decorate(run: Machine, arguments: Arguments) -> Value:
        decorated = arguments.get(0)
        if not decorated or any(atom.is_plain or isinstance(atom, String) for atom in decorated):
            run.escape(arguments.every)
            return (Native(decorate),)
        run.escape(arguments.items.after(1).every)
        for atom in decorated:
            if isinstance(atom, Closure):
                vars(atom).update(marks)
        return decorated

    return decorate


PYTHON.add("functools", "cache lru_cache total_ordering", decorator())
PYTHON.add("dataclasses", "dataclass", decorator())
PYTHON.add("abc", "abstractmethod", decorator())
PYTHON.add("typing", "final override no_type_check", decorator())
PYTHON.add("builtins", "staticmethod", decorator(binding="static"))
PYTHON.add("builtins", "classmethod", decorator(binding="class"))
PYTHON.add("builtins", "property", decorator(binding="property"))
PYTHON.add("functools", "cached_property", decorator(binding="property"))
PYTHON.add("builtins", "print isinstance issubclass hasattr callable id bool any all", no_effect)
PYTHON.add("logging", "debug info warning error", no_effect)
PYTHON.add("warnings", "warn", no_effect)
PYTHON.add("builtins", "abs float round divmod", ordinary)
PYTHON.add("builtins", "range", counter)
PYTHON.add("contextlib", "suppress", lambda run, arguments: (SUPPRESS,))
PYTHON.add("textwrap", "dedent", first_argument)
PYTHON.add("inspect", "cleandoc", first_argument)
PYTHON.add("typing", "cast", lambda run, arguments: arguments.get(1))
PYTHON.add("functools", "wraps", lambda run, arguments: (Native(decorator()),))
PYTHON.add("builtins", "str", lambda run, arguments: tuple(map(String, texts(run, arguments.get(0)))))


@PYTHON.model("builtins", "int")
def _int(run: Machine, arguments: Arguments) -> Value:
    value = arguments.get(0)
    return value if all(atom.is_plain for atom in value) else run.unmodelled("`int` of something that is no number")


@PYTHON.model("builtins", "len")
def _len(run: Machine, arguments: Arguments) -> Value:
    def length(atom: Atom) -> Value:
        own = atom.special(run, "len") if isinstance(atom, Instance) else None
        return own or run.runtime("a length", (atom,) if atom.is_plain else ())

    return run.each(arguments.get(0), length)


@PYTHON.model("builtins", "min max")
def _extreme(run: Machine, arguments: Arguments) -> Value:
    run.escape(arguments.get(None, "key"))
    options = run.items(arguments.get(0)).every if len(arguments.items.head) == 1 else arguments.items.every
    return run.join(options, arguments.get(None, "default"))


@PYTHON.model("builtins", "sum")
def _sum(run: Machine, arguments: Arguments) -> Value:
    terms = union(run.items(arguments.get(0)).every, arguments.get(1))
    return run.runtime("a sum", terms) if all(atom.is_plain for atom in terms) else run.opaque("a sum", terms)


@PYTHON.model("builtins", "list")
def _list(run: Machine, arguments: Arguments) -> Value:
    return (Sequence(run, run.items(arguments.get(0))),)


@PYTHON.model("builtins", "tuple")
def _tuple(run: Machine, arguments: Arguments) -> Value:
    return (Tuple(run, run.items(arguments.get(0))),)


@PYTHON.model("builtins", "set frozenset sorted reversed")
def _reordered(run: Machine, arguments: Arguments) -> Value:
    run.escape(arguments.get(None, "key"))
    return (Sequence(run, Items(middle=run.items(arguments.get(0)).every)),)


@PYTHON.model("builtins", "dict")
def _dict(run: Machine, arguments: Arguments) -> Value:
    made = Dictionary.of(run, arguments.keywords, arguments.unnamed)
    made.merge(run, arguments.items.every)
    return (made,)


@PYTHON.model("builtins", "enumerate")
def _enumerate(run: Machine, arguments: Arguments) -> Value:
    count = Tuple(run, Items(middle=run.runtime("a loop's counter", arguments.get(1, "start"))))
    return _zip(run, Arguments.of((count,), arguments.get(0)))


@PYTHON.model("builtins", "zip")
def _zip(run: Machine, arguments: Arguments) -> Value:
    if arguments.items.middle:
        return run.opaque("`zip`", arguments.every)
    columns = [run.items(column) for column in arguments.items.head]
    lengths = [len(column.head) for column in columns if not column.middle]
    if not lengths:
        return (Tuple(run, Items(middle=(Tuple(run, Items(tuple(column.every for column in columns))),))),)
    rows = (Tuple(run, Items(tuple(column.at(row) for column in columns))) for row in range(min(lengths)))
    return (Tuple(run, Items(tuple((row,) for row in rows))),)


@PYTHON.model("functools", "partial")
def _partial(run: Machine, arguments: Arguments) -> Value:
    return (Partial(arguments.get(0), arguments._replace(items=arguments.items.after(1))),)


@PYTHON.model("builtins", "getattr")
def _getattr(run: Machine, arguments: Arguments) -> Value:
    name = exact(arguments.get(1))
    if name is None:
        return run.opaque("`getattr`", arguments.every)
    return run.join(run.attribute(arguments.get(0), name), arguments.get(2))


@PYTHON.model("builtins", "globals locals vars exec eval")
def _reflect(run: Machine, arguments: Arguments) -> Value:
    scope = run.visible if len(arguments.items.head) < 2 else None
    while scope:
        scope.leak(run)
        scope = scope.parent
    return run.opaque("reflection", arguments.every)
