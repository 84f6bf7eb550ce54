"""The strings that an expression may be, as code builds opcodes and CUDA out of constants."""

import ast
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import count, product
from math import prod

from ptxfix import _limits
from ptxfix._embedded.text import HOLE, Text, TextPiece
from ptxfix._embedded.virtual import is_cuda
from ptxfix._python import library
from ptxfix._python.module import literal_of
from ptxfix._python.syntax import argument, arguments, parent, word_of
from ptxfix._python.values import Values, is_field

UNKNOWN = Text.computed(HOLE)
_INSTRUCTION = Text((TextPiece(""),))  # the text of `T.ptx`; it starts that of each attribute or item of it
_SAME_METHODS = frozenset(
    {
        "encode",
        "decode",
        "strip",
        "lstrip",
        "rstrip",
        "values",
        "items",
        "copy",
        "get",
        "substitute",
        "safe_substitute",
        "render",
    }
)
_ADDED_BY_AN_EDIT = "#if defined(__CUDA_ARCH__) && __CUDACC_VER_MAJOR__ >= // .,; #else #endif"
_CHANGED_BY_AN_EDIT = re.compile(r"\n|[;){]\s+\S|\basm\b|cluster|cta\b|bulk|_async")
_FIELDS = {
    "{}": re.compile(r"\{\{|\}\}|\{([^{}]*)\}"),
    "%": re.compile(r"%%|%(?:\((\w+)\)|[-#0 +\d.]*)[a-zA-Z]"),
}

Texts = Sequence[Text]  # all that something may be; a container stands for its elements


def is_instruction(text: Text) -> bool:
    return bool(text.pieces) and text.pieces[0] is _INSTRUCTION.pieces[0]


class Strings:
    def __init__(self, values: Values) -> None:
        self.values = values
        self._known: dict[ast.AST, Texts] = {}

    def of(self, node: ast.AST | None) -> Texts:
        if node is None:
            return [UNKNOWN]
        if node not in self._known:
            self._known[node] = [UNKNOWN]  # for a string that is made from itself
            texts = list(dict.fromkeys(self._evaluated(node)))
            self._known[node] = texts if len(texts) <= _limits.STRING_VARIANTS else [UNKNOWN]
        return self._known[node]

    def exact(self, node: ast.AST | None) -> str | None:
        strings = {text.string for text in self.of(node)}
        return strings.pop() if len(strings) == 1 and HOLE not in "".join(strings) else None

    def _any(self, nodes: Iterable[ast.AST | None]) -> Texts:
        return [text for node in nodes for text in self.of(node)]

    def _evaluated(self, node: ast.AST) -> Texts:
        match node:
            case ast.Constant(value=None):
                return []
            case ast.Constant(value=str() | bytes()):
                return [Text.of(literal_of(node))]
            case ast.JoinedStr():
                return self._interpolated(node)
            case _ if (number := self.values.number(node)) is not None:
                return [Text.computed(str(number))]
            case ast.BinOp(left, ast.Add(), right) | ast.AugAssign(left, ast.Add(), right):
                return _joined([self.of(left), self.of(right)])
            case ast.BinOp(left, ast.Mod(), right):
                return self._formatted(left, "%", lambda key: self._operand(right, key))
            case ast.IfExp():
                return self._any((node.body, node.orelse))
            case ast.BoolOp(values=options) | ast.Tuple(elts=options) | ast.List(elts=options) | ast.Dict(_, options):
                return self._any(options)
            case ast.ListComp(elt=inner) | ast.GeneratorExp(elt=inner) | ast.DictComp(value=inner) | ast.Starred(inner):
                return self.of(inner)
            case ast.Name() | ast.Attribute():
                return self._named(node)
            case ast.Subscript(whole, index) if not isinstance(index, ast.Slice):
                is_bare = any(is_instruction(text) and not text.string for text in self.of(whole))
                return _extended([_INSTRUCTION], self.of(index)) if is_bare else self.of(whole)
            case ast.Call():
                return self._called(node)
        return [UNKNOWN]

    def _named(self, node: ast.Name | ast.Attribute) -> Texts:
        values = self.values
        if values.program.outside_name(node).endswith(".ptx") or (
            word_of(node) == "ptx" and type(node) is not ast.Name
        ):
            return [_INSTRUCTION]
        if isinstance(node, ast.Attribute) and (stems := list(filter(is_instruction, self.of(node.value)))):
            return _extended(stems, [Text.of(literal_of(node))])
        given: list[ast.AST | None] = [each for binder in values.binders(node) for each in values.given(binder)]
        # A dataclass may be made with another value than a field's default.
        given += [None for each in values.binders(node) if is_field(each) and isinstance(parent(each), ast.AnnAssign)]
        return self._any([*given, *(each for read in values.changes(node) for each in values.added(read))] or [None])

    def _called(self, call: ast.Call) -> Texts:
        name = word_of(call)
        if name in library.SAME_STRING:
            return self._any(arguments(call))
        match call.func, call.args:
            case ast.Attribute(own), [] | [_] | [_, _] if name in _SAME_METHODS and not (call.args and "strip" in name):
                return self._any([own, *call.args[1:]])
            case ast.Attribute(own, "format"), _:
                return self._formatted(
                    own, "{}", lambda key: argument(call, *(key, "") if isinstance(key, int) else (None, key))
                )
            case ast.Attribute(own, "join"), [ast.List(parts) | ast.Tuple(parts)]:
                if not any(isinstance(each, ast.Starred) for each in parts):
                    return _joined([self.of(part) for each in parts for part in (own, each)][1:])
            case ast.Attribute(own, "replace"), [old, new] if sought := self.exact(old):
                may_differ = sought.strip() in _ADDED_BY_AN_EDIT or _CHANGED_BY_AN_EDIT.search(sought)
                if not may_differ or not any(map(is_cuda, self.of(own))):
                    return [each for text in self.of(own) for each in _replaced(text, sought, self.of(new))]
        return self._any(
            each for function in self.values.functions(call.func) for each in self.values.returned(function)
        ) or [UNKNOWN]

    def _formatted(self, form: ast.expr, special: str, value: Callable[[int | str], ast.expr | None]) -> Texts:
        """`special` has the characters that mark a field. Doubled, they stand for themselves."""
        results: list[Text] = []
        for text in self.of(form):
            text = Text(tuple(piece._replace(escapes=(*piece.escapes, special)) for piece in text.pieces))
            parts, done, positions = list[Texts](), 0, count()
            for field in _FIELDS[special].finditer(text.string):
                parts.append([text.slice(done, field.start() + (field[0] in ("{{", "}}", "%%")))])
                if field[0] not in ("{{", "}}", "%%"):
                    key = field[1] or str(next(positions))
                    is_plain = special == "{}" or (field[0][-1] in "sdi" and (field[1] or len(field[0]) == 2))
                    parts.append(self.of(value(int(key) if key.isdecimal() else key) if is_plain else None))
                done = field.end()
            results += _joined([*parts, [text.slice(done)]])
        return results

    def _operand(self, right: ast.expr, key: int | str) -> ast.expr | None:
        """Of `%`."""
        if isinstance(right, ast.Dict):
            return next(
                (value for each, value in zip(right.keys, right.values, strict=True) if self.exact(each) == key), None
            )
        items = right.elts if isinstance(right, ast.Tuple) else [right]
        return items[key] if isinstance(key, int) and key < len(items) else None

    def _interpolated(self, node: ast.JoinedStr) -> Texts:
        whole, parts, done = Text.of(literal_of(node)), list[Texts](), 0
        for field in (each for each in node.values if isinstance(each, ast.FormattedValue)):
            at = whole.string.index(HOLE, done)
            is_plain = field.format_spec is None and field.conversion in (-1, ord("s"))
            parts += [[whole.slice(done, at)], self.of(field.value if is_plain else None)]
            done = at + 1
        return _joined([*parts, [whole.slice(done)]])


def _extended(stems: Texts, words: Texts) -> Texts:
    dot = Text.computed(".")
    return [Text.joined([stem, dot, word] if stem.string else [stem, word]) for stem in stems for word in words]


def _replaced(text: Text, old: str, news: Texts) -> Texts:
    cuts = [0, *(edge for each in re.finditer(re.escape(old), text.string) for edge in each.span()), len(text.string)]
    kept = [text.slice(start, end) for start, end in zip(cuts[::2], cuts[1::2], strict=True)]
    return [text for new in news for text in _joined([[part] for each in kept for part in (new, each)][1:])]


def _joined(parts: Sequence[Texts]) -> Texts:
    """Past the limits, the parts that vary are holes."""
    parts = [each or [UNKNOWN] for each in parts]
    if prod(map(len, parts)) > _limits.STRING_VARIANTS:
        parts = [each if len(each) == 1 else [UNKNOWN] for each in parts]
    if sum(max(len(text.pieces) for text in each) for each in parts) > _limits.STRING_PIECES:
        return [UNKNOWN]
    return [Text.joined(choice) for choice in product(*parts)]
