"""A kernel with all that it calls. Each call gets terms of its own, as if it had been inlined."""

import re
from functools import cache, cached_property
from typing import NamedTuple

from ptxfix import _limits
from ptxfix._ptx.body import Body, Operation, declaration
from ptxfix._ptx.graph import FlowGraph
from ptxfix._ptx.instructions import split_operands
from ptxfix._ptx.memory import PRIVATE, Access, Store
from ptxfix._ptx.module import Module, Routine
from ptxfix._ptx.slicing import Activation
from ptxfix._ptx.terms import Leaf, Term, origin_of
from ptxfix._ptx.values import Taint, unknown

_VARIABLE = re.compile(r"(\.(?:shared|global|const)\b[^;=(){}]*+)([;=]?)")
_HARMLESS = frozenset(("vprintf", "__assertfail", "malloc", "free"))  # they write to no stack, and meet no peer


class Declarations:
    """What the kernels of a module share."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self._graphs: dict[Routine, FlowGraph] = {}

    def graph(self, routine: Routine) -> FlowGraph:
        graph = self._graphs.get(routine) or FlowGraph(Body(self.module, routine))
        if not routine.is_kernel:
            self._graphs[routine] = graph
        return graph

    @cached_property
    def spaces(self) -> dict[str, str]:
        variables = (declaration(text) for text, end in _VARIABLE.findall(self.module.outside) if end)
        functions = dict.fromkeys(self.module.functions, "const")
        return functions | {name: space for space, _, names in variables for name, _ in names}


class _Calls(NamedTuple):
    activations: list[Activation]
    unfollowed: list[tuple[Activation, Operation]]


class CallTree:
    def __init__(self, declarations: Declarations, root: Routine) -> None:
        self._declarations, self._module, self.root = declarations, declarations.module, root
        self._top = Activation(declarations.graph(root), self, {})
        self.shuffled = cache(self._shuffled)

    def running(self, routine: Routine) -> list[Activation]:
        """The routine, once for each call that was followed."""
        if routine.is_kernel:
            return [self._top]
        return [each for each in self._calls.activations if each.body.routine is routine]

    @cached_property
    def is_whole(self) -> bool:
        """Whether no code runs that was not followed."""
        return all(self._is_harmless(call) for _, call in self._calls.unfollowed)

    @cached_property
    def called_blindly(self) -> set[Routine]:
        """The functions that an unfollowed call may reach."""
        callees = {self._named_callee(caller, call) for caller, call in self._calls.unfollowed}
        first = callees | self._module.address_taken if None in callees else callees
        return {routine for callee in first if callee for routine in self._module.reached_from(callee)}

    @cached_property
    def stores(self) -> list[Store]:
        """An unfollowed call may store its arguments anywhere, and anything in its results."""
        stores = [store for activation in self._calls.activations for store in activation.stores()]
        unseen = Leaf(unknown(64, Taint.UNSEEN))
        anywhere, given = Access("", unseen, 0, None), set()
        for caller, call in self._calls.unfollowed:
            results, _, arguments = _parts(call)
            origin = origin_of(caller.body.routine, call)
            is_harmless = self._is_harmless(call)
            result = unseen if is_harmless else Leaf(unknown(64, Taint.UNSEEN, Taint.UNSEEN_RESULT))
            stores += [Store(caller.access(call, each, "param"), result, origin) for each in results]
            if is_harmless:
                continue
            for each in arguments:
                access = caller.access(call, each, "param")
                if access.variable:
                    given.add(access.variable)
                else:
                    stores.append(Store(anywhere, access.address, origin))
        return stores + [each._replace(access=anywhere) for each in stores if each.access.variable in given]

    def space_of(self, name: str) -> str:
        return self._declarations.spaces.get(name, "")

    def stores_for(self, load: Access) -> list[Store]:
        """Those that may write what it reads, or give its address away. With none, a load gives anything."""
        if not (load.space or self._has_generic_stack):
            return []
        if load.variable:
            return self._by_variable.get(load.variable, []) + self._by_variable[None]
        return [store for stores in self._by_variable.values() for store in stores]

    def _shuffled(self) -> list[Term]:
        """Lanes that have diverged trade values between different `shfl` instructions, so all count."""
        sent = [
            activation.used(shuffle, "".join(shuffle.operands[1:2]), 32)
            for activation in self._calls.activations
            for shuffle in activation.reachable(lambda opcode: opcode.name == "shfl")
        ]
        return sent if self.is_whole and self.root.is_kernel else [*sent, Leaf(unknown(32, Taint.UNSEEN))]

    @cached_property
    def _by_variable(self) -> dict[object, list[Store]]:
        """The stores that matter to the stack, by the variable that each names."""
        may_escape = self._has_generic_stack or not self.is_whole
        found: dict[object, list[Store]] = {None: []}
        for store in self.stores:
            if may_escape or store.access.space in ("", *PRIVATE):
                found.setdefault(store.access.variable, []).append(store)
        return found

    @cached_property
    def _has_generic_stack(self) -> bool:
        return any(
            each.reachable(lambda opcode: opcode.name == "cvta" and opcode.space in PRIVATE)
            for each in self._calls.activations
        )

    @cached_property
    def _calls(self) -> _Calls:
        found, unfollowed = [(self._top, {self.root})], []
        for caller, callers in found:
            for call in caller.reachable(lambda opcode: opcode.name == "call"):
                if len(found) < _limits.PTX_CALLS and (callee := self._callee(caller, call, callers)):
                    found.append((callee, callers | {callee.body.routine}))
                else:
                    unfollowed.append((caller, call))
        return _Calls([activation for activation, _ in found], unfollowed)

    def _callee(self, caller: Activation, call: Operation, callers: set[Routine]) -> Activation | None:
        results, _, arguments = _parts(call)
        callee = self._named_callee(caller, call)
        # The linker may take another module's body for a `.weak` function.
        if not callee or callee.linkage == "weak" or callee in callers:
            return None
        graph = self._declarations.graph(callee)
        formals = [*graph.body.results, *graph.body.parameters]
        actuals = [caller.body.variable(each, call.start) for each in (*results, *arguments)]
        passed = [caller.identity(each) for each in actuals if each and each.space == "param"]
        is_matched = len(formals) == len(actuals) == len(passed) and all(each.space == "param" for each in formals)
        return Activation(graph, self, dict(zip(formals, passed, strict=True))) if is_matched else None

    def _named_callee(self, caller: Activation, call: Operation) -> Routine | None:
        """None for a call through a register, or to another module."""
        name = _parts(call)[1]
        return None if caller.body.variable(name, call.start) else self._module.functions.get(name)

    def _is_harmless(self, call: Operation) -> bool:
        name = _parts(call)[1]
        return name in _HARMLESS and name not in self._module.functions


def _parts(call: Operation) -> tuple[tuple[str, ...], str, tuple[str, ...]]:
    """Its results, what it calls, and its arguments."""
    operands = call.operands if "".join(call.operands).startswith("(") else ("()", *call.operands)
    results, name, arguments, *_ = *operands, "", ""
    return split_operands(results[1:-1]), name, split_operands(arguments[1:-1])
