"""Evaluate Python expressions abstractly."""

import ast
import math
from abc import ABC, abstractmethod
from collections.abc import Callable

from ptxfix import _ir as ir
from ptxfix._frontends.embedded.text import HOLE, Text
from ptxfix._frontends.python import arithmetic
from ptxfix._frontends.python.containers import Dictionary, Sequence, Slice, Tuple
from ptxfix._frontends.python.functions import Closure, Definition, Instance, Super
from ptxfix._frontends.python.library import External
from ptxfix._frontends.python.machine import Arguments, Atom, Constant, Items, Machine, Number, Value, integer, union
from ptxfix._frontends.python.scopes import Scope
from ptxfix._frontends.python.strings import UNKNOWN_TEXT, String, concatenated, texts

Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp
_UNROLLED = 4


class Expressions(ABC):
    def __init__(self, run: Machine, scope: Scope, closure: Closure | None) -> None:
        self.run = run
        self.scope = scope
        self.closure = closure

    @abstractmethod
    def assign(self, target: ast.expr, value: Value) -> None: ...

    @abstractmethod
    def define(self, definition: Definition) -> Closure: ...

    @abstractmethod
    def unbound(self, name: str) -> Value: ...

    def value(self, node: ast.expr) -> Value:
        self.run.step()
        method: Callable[[ast.expr], Value] = getattr(self, f"_{type(node).__name__}", self._other)
        return method(node)

    def test(self, node: ast.expr) -> bool | None:
        """Whether it is true, where the arguments of this call decide that."""
        value = self.value(node)
        truths = set(map(_truth_of, value))
        self.run.escape(
            tuple(atom for atom in value if isinstance(atom, Instance) and atom.of.member(self.run, "__bool__"))
        )
        return truths.pop() if len(truths) == 1 else None

    def load(self, name: str) -> Value:
        holder = self.scope.holder(name)
        if holder is None:
            return self.unbound(name)
        return holder.read(self.run, name)

    def iterations(self, iterable: Value) -> list[Value]:
        """A short sequence is taken one element at a time, which keeps the parts of each element together."""
        items = self.run.items(iterable)
        is_short = not items.middle and len(items.head) <= _UNROLLED
        has_parts = any(isinstance(atom, Sequence | Instance | Dictionary) for atom in items.every)
        return list(items.head) if is_short and has_parts else [self.run.join(items.every)]

    def _at(self, node: ast.expr) -> Machine:
        self.run.syntax = node
        return self.run

    def _other(self, node: ast.expr) -> Value:
        parts = [self.value(child) for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
        return self._at(node).opaque("an expression", union(*parts))

    def _Constant(self, node: ast.Constant) -> Value:
        module = self.run.module
        if isinstance(node.value, str | bytes):
            return (String(Text.of(module.literal(node))),)
        if isinstance(node.value, float) and math.isfinite(node.value):
            size = integer(module.span(node), min(math.ceil(node.value), 2**63))
            return (Number(ir.Operation(size.span, ir.MIX, (size,))),)
        if node.value is None or (isinstance(node.value, int) and node.value.bit_length() <= 64):
            return (Constant(node.value, module.span(node)),)
        return self._at(node).unmodelled("a constant that is no 64-bit number")

    def _JoinedStr(self, node: ast.JoinedStr) -> Value:
        whole, parts, position = Text.of(self.run.module.literal(node)), [], 0
        for part in node.values:
            if isinstance(part, ast.FormattedValue):
                value = self.value(part.value)
                is_plain = part.format_spec is None and part.conversion in (-1, ord("s"))
                parts.append(texts(self.run, value) if is_plain else [UNKNOWN_TEXT])
                if not is_plain:
                    self.run.escape(tuple(atom for atom in value if isinstance(atom, String)))
                position += len(HOLE)
            elif isinstance(part, ast.Constant):
                parts.append([whole.slice(position, position := position + len(str(part.value)))])
        return concatenated(self._at(node), parts)

    def _Name(self, node: ast.Name) -> Value:
        self.run.syntax = node
        return self.load(node.id)

    def _NamedExpr(self, node: ast.NamedExpr) -> Value:
        value = self.value(node.value)
        name = node.target.id
        holder = self.scope.holder(name)
        # It may stand in a comprehension or under a condition, so it adds to what the name was.
        if holder and holder.parent and holder is not self.scope and not holder.has_ended:
            holder.bind(self.run, name, union(holder.names.get(name, ()), value))
        self.scope.bind(self.run, name, union(self.scope.names.get(name, ()), value))
        return value

    def _Attribute(self, node: ast.Attribute) -> Value:
        base = self.value(node.value)
        return self._at(node).attribute(base, node.attr)

    def _Subscript(self, node: ast.Subscript) -> Value:
        base, index = self.value(node.value), self.value(node.slice)
        return self._at(node).each(base, lambda atom: atom.item(self.run, index))

    def _Slice(self, node: ast.Slice) -> Value:
        lower, upper, step = (self.value(bound) if bound else () for bound in (node.lower, node.upper, node.step))
        return (Slice((lower, upper, step)),)

    def _BinOp(self, node: ast.BinOp) -> Value:
        left, right = self.value(node.left), self.value(node.right)
        return arithmetic.binary(self._at(node), node.op, left, right)

    def _UnaryOp(self, node: ast.UnaryOp) -> Value:
        if isinstance(node.op, ast.Not):
            truth = self.test(node.operand)
            return self._truth(node, None if truth is None else not truth)
        operand = self.value(node.operand)
        if isinstance(node.op, ast.UAdd):
            return operand
        return arithmetic.unary(self._at(node), "-" if isinstance(node.op, ast.USub) else "~", operand)

    def _BoolOp(self, node: ast.BoolOp) -> Value:
        results, ends_on = [], isinstance(node.op, ast.Or)
        for operand in node.values:
            value = self.value(operand)
            truths = set(map(_truth_of, value))
            if truths != {not ends_on} or operand is node.values[-1]:
                results.append(value)
            if truths == {ends_on}:
                break
        return self._at(node).join(*results)

    def _Compare(self, node: ast.Compare) -> Value:
        values = [self.value(operand) for operand in (node.left, *node.comparators)]
        other = node.comparators[0]
        if len(node.ops) == 1 and isinstance(node.ops[0], ast.Is | ast.IsNot) and getattr(other, "value", 0) is None:
            answers = {atom.is_none for atom in values[0]}
            if len(answers) == 1 and None not in answers:
                return self._truth(node, answers.pop() is isinstance(node.ops[0], ast.Is))
            return self._truth(node, None)
        for atom in union(*values):
            for each in atom.items(self.run).every if isinstance(atom, Sequence) else (atom,):
                if isinstance(each, String):
                    each.inspect(self.run)
        return self._truth(node, None)

    def _truth(self, node: ast.expr, truth: bool | None) -> Value:
        span = self.run.module.span(node)
        return (Number(ir.Runtime(span, "a condition")) if truth is None else Constant(truth, span),)

    def _IfExp(self, node: ast.IfExp) -> Value:
        truth = self.test(node.test)
        arms = [self.value(arm) for arm, needs in ((node.body, True), (node.orelse, False)) if truth in (needs, None)]
        return self._at(node).join(*arms)

    def _Lambda(self, node: ast.Lambda) -> Value:
        return (self.define(node),)

    def _items(self, nodes: list[ast.expr]) -> Items:
        items = Items()
        for node in nodes:
            if isinstance(node, ast.Starred):
                value = self.value(node.value)
                items = items.then(self._at(node).items(value))
            else:
                items = items.then(Items((self.value(node),)))
        return items

    def _Tuple(self, node: ast.Tuple) -> Value:
        items = self._items(node.elts)
        return (Tuple(self._at(node), items),)

    def _List(self, node: ast.List) -> Value:
        items = self._items(node.elts)
        return (Sequence(self._at(node), items),)

    def _Set(self, node: ast.Set) -> Value:
        items = self._items(node.elts)
        return (Sequence(self._at(node), Items(middle=items.every)),)

    def _Dict(self, node: ast.Dict) -> Value:
        made = Dictionary(self._at(node))
        for key, value in zip(node.keys, node.values, strict=True):
            if key:
                made.assign_item(self.run, self.value(key), self.value(value))
            else:
                made.merge(self.run, self.value(value))
        return (made,)

    def _comprehend(self, node: Comprehension) -> Value:
        def generate(clauses: list[ast.comprehension]) -> None:
            if not clauses:
                parts = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
                results.append([self.value(part) for part in parts])
                return
            for element in self.iterations(self.value(clauses[0].iter)):
                self.assign(clauses[0].target, element)
                for condition in clauses[0].ifs:
                    self.value(condition)
                generate(clauses[1:])

        results: list[list[Value]] = []
        outer = self.scope
        self.scope = Scope(outer)
        with self.run.repeating():
            generate(node.generators)
        self.scope.has_ended, self.scope = True, outer
        if not isinstance(node, ast.DictComp):
            return (Sequence(self._at(node), Items(middle=self.run.join(*(each for (each,) in results)))),)
        made = Dictionary(self._at(node))
        for key, value in results:
            made.assign_item(self.run, key, value)
        return (made,)

    _ListComp = _SetComp = _GeneratorExp = _DictComp = _comprehend

    def _Call(self, node: ast.Call) -> Value:
        callee = self.value(node.func)
        if callee == (External("builtins.super"),) and self.closure and self.closure.owner:
            first = [*self.closure.definition.args.posonlyargs, *self.closure.definition.args.args][:1]
            return (Super(self.closure.owner, union(*(self.load(each.arg) for each in first))),)
        items, keywords, unnamed = self._items(node.args), {}, []
        for keyword in node.keywords:
            value = self.value(keyword.value)
            if keyword.arg:
                keywords[keyword.arg] = value
                continue
            spread = Dictionary(self._at(keyword.value))
            spread.merge(self.run, value)
            if len(value) == 1 and None not in spread.fields.keys:
                keywords |= {str(key): spread.fields.read(self.run, key) for key in spread.fields.keys}
            else:
                unnamed.append(spread.fields.read(self.run, None))
        optional = frozenset(keywords.keys() - {keyword.arg for keyword in node.keywords})
        self.run.visible = self.scope
        return self._at(node).call(callee, Arguments(items, keywords, union(*unnamed), optional))


def _truth_of(atom: Atom) -> bool | None:
    """Only `None`, `True` and `False` decide anything."""
    return bool(atom.value) if isinstance(atom, Constant) and isinstance(atom.value, bool | None) else None
