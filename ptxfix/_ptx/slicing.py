"""From instructions to terms, for one function as one call runs it."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache, partial
from typing import Protocol

from ptxfix._ptx.body import Opcode, Operation, Symbol, Unreadable
from ptxfix._ptx.facts import CONNECTIVES, TESTS, PathFacts, Select
from ptxfix._ptx.graph import Block, Edge, FlowGraph
from ptxfix._ptx.instructions import split_operands
from ptxfix._ptx.loops import Arrival, Merge
from ptxfix._ptx.memory import PRIVATE, Access, Load, Store
from ptxfix._ptx.module import NAME
from ptxfix._ptx.opcodes import Transfer, Type, add, special_register, transfer_of, width
from ptxfix._ptx.ranges import constant
from ptxfix._ptx.remainders import remainder
from ptxfix._ptx.terms import Leaf, Mapped, Opaque, Pooled, Term, origin_of
from ptxfix._ptx.values import BOUND, AddressBase, PtxValue, Space, Taint, resized, unknown, value_of

_NUMBER = re.compile(
    r"(?P<sign>-?)\s*(?:(?P<other>0[xX][0-9a-fA-F]{1,16}|0[bB][01]{1,64}|[1-9]\d{0,19})|(?P<octal>0[0-7]{0,22}))U?"
)
_DISPLACED = re.compile(r"([\w$%]+)\s*(?:\+\s*([-\w]+))?")
_VECTOR = re.compile(r"\.v\d")
_MATRIX = frozenset(("mma", "wmma", "wgmma", "tcgen05"))  # an address among their operands is only read through
_NO_STORE = frozenset(("ld", "ldu", "ldmatrix", "tex", "tld4", "mov", "cvta", "prefetch", "prefetchu"))


class Surroundings(Protocol):
    """What one function cannot tell by itself."""

    def space_of(self, name: str) -> str: ...
    def stores_for(self, load: Access) -> list[Store]: ...
    @property
    def shuffled(self) -> Callable[[], list[Term]]: ...


class Computed(Term):
    """An instruction of the table, or one that makes a predicate."""

    def __init__(
        self,
        opcode: Opcode,
        bits: int,
        transfer: Transfer | None,
        read: Callable[[], list[Term]],
        facts: Callable[[], PathFacts],
    ) -> None:
        self.bits, self.operation, self.signed = bits, opcode.operation, opcode.kind == "s"
        self._type, self._transfer, self._read, self._facts = Type(opcode.bits, self.signed), transfer, read, facts

    @cached_property
    def operands(self) -> Sequence[Term]:
        return self._read()

    @cached_property
    def inputs(self) -> Sequence[Term]:
        self._remainder = remainder(self)
        parts = (self._remainder.dividend, *self._remainder.rest) if self._remainder else ()
        return [each if each.is_fixed else self._facts().narrow(each) for each in (*self.operands, *parts)]

    @property
    def sources(self) -> Sequence[Term]:
        return self.inputs[: len(self.operands)]

    def evaluate(self) -> PtxValue | None:
        if self._transfer is None:
            return unknown(self.bits)
        values, count = [term.value for term in self.inputs if term.value], len(self.operands)
        if len(values) < len(self.inputs):
            return None
        if self.operation.startswith("mapa") and _is_own_rank(self.operands[1]):
            is_own = values[0].space is Space.OWN and values[0].range.is_within(BOUND)
            return values[0] if is_own else unknown(self.bits, Taint.ADDRESS)
        value = self._transfer.apply(self._type, *values[:count])
        exact = self._remainder and self._remainder.value(values[count], values[count + 1 :])
        return value_of(exact.range, exact.base, value.taints | exact.taints) if exact else value


class Activation:
    def __init__(self, graph: FlowGraph, surroundings: Surroundings, passed: dict[Symbol, object]) -> None:
        """`passed` gives the caller's variable for each parameter and result. Any other parameter is unknown."""
        self.graph, self.body, self._surroundings, self._passed = graph, graph.body, surroundings, passed
        self._terms: dict[tuple[Operation | Block | None, Symbol], Term] = {}
        self._facts = {graph.reachable[0]: PathFacts({}, {})}
        self._assumed: dict[Operation, PathFacts] = {}

    def reachable(self, wanted: Callable[[Opcode], bool]) -> list[Operation]:
        return [each for each in self.body.matching(wanted) if self.graph.block_at(each.start).order >= 0]

    def used(self, operation: Operation, operand: str, bits: int) -> Term:
        """An operand, as a thread that executes the instruction has it."""
        term = self._read(operand, operation.start, bits)
        return term if term.is_fixed else self._facts_at(operation).narrow(term)

    def access(self, operation: Operation, operand: str, space: str, size: int = 0, element: int = 0) -> Access:
        """`operand` is what stands between the brackets."""
        found = _DISPLACED.fullmatch(operand.strip())
        displacement = _number(found[2] or "0") if found else None
        if not found or displacement is None:
            return Access(space, self._opaque([operand], operation.start, 64, Taint.UNSEEN, Taint.STACK), size, None)
        variable = self.body.variable(found[1], operation.start)
        bits = (variable and variable.bits) or 64
        term = self.used(operation, found[1], bits)
        if amount := displacement + element * size:
            term = Mapped(bits, term, partial(add, Type(bits, False), b=_constant(bits, amount)))
        is_named = variable and variable.space in PRIVATE and space in PRIVATE
        return Access(space, term, size, self.identity(variable) if variable and is_named else None)

    def identity(self, variable: Symbol) -> object:
        return self._passed.get(variable, (self, variable))

    def stores(self) -> Iterator[Store]:
        for operation in self.reachable(lambda opcode: opcode.name not in _NO_STORE and self.body.names_memory(opcode)):
            opcode, origin = operation.opcode, origin_of(self.body.routine, operation)
            address = next((each[1:-1] for each in operation.operands if each.startswith("[")), "")
            values = [each for each in operation.operands[bool(operation.targets) :] if not each.startswith("[")]
            is_plain = opcode.name == "st" and opcode.bits and len(values) == 1
            if is_plain and bool(_VECTOR.search(opcode.text)) == values[0].startswith("{"):
                for element, text in enumerate(_elements(values[0])):
                    access = self.access(operation, address, opcode.space, opcode.bits // 8, element)
                    yield Store(access, self.used(operation, text, opcode.bits), origin)
            else:
                access = self.access(operation, address, opcode.space)
                yield Store(access, self._opaque(values, operation.start, 64), origin)

    # Operands

    def _read(self, text: str, offset: int, bits: int) -> Term:
        if variable := self.body.variable(text, offset):
            if variable.space != "reg":
                return Leaf(self._address_of(variable, bits))
            term = self._register(variable, offset)
            if term.bits > bits:  # `cvt` and `st` take the low bits of a wider register
                return Mapped(bits, term, partial(resized, bits=bits))
            return term if term.bits == bits else Opaque(bits, lambda: [term])
        if (number := _number(text)) is not None:
            return Leaf(_constant(bits, number))
        if (special := special_register(text, bits)) and not self.body.variable(text.partition(".")[0], offset):
            return Leaf(special, text)
        if not NAME.fullmatch(text):
            taints = () if text.startswith("{") or text[:1].isdigit() else (Taint.UNSEEN,)  # a vector, or a float
            return self._opaque([text], offset, bits, *taints)
        return Leaf(self._address_of(Symbol(text, self._surroundings.space_of(text), 0, -1), bits))

    def _address_of(self, variable: Symbol, bits: int) -> PtxValue:
        if variable.space == "shared" and bits in (32, 64):
            return PtxValue(constant(bits, 0), AddressBase(Space.OWN, variable), frozenset([Taint.ADDRESS]))
        if self._is_formal(variable):
            return unknown(bits, Taint.ARGUMENT if self.body.routine.is_kernel else Taint.UNSEEN)
        if variable.space in PRIVATE and bits in (32, 64):
            base = AddressBase(Space.STACK, self.identity(variable))
            return PtxValue(constant(bits, 0), base, frozenset([Taint.STACK]))
        return unknown(bits, Taint.GLOBAL if variable.space in ("global", "const") else Taint.UNDEFINED)

    def _is_formal(self, variable: Symbol) -> bool:
        """Whether it is a parameter that no caller in sight fills."""
        return variable not in self._passed and variable in self.body.parameters

    def _opaque(self, texts: Sequence[str], offset: int, bits: int, *taints: Taint) -> Term:
        def read() -> list[Term]:
            words = [word for text in texts for word in NAME.findall(text)]
            words += [text for text in texts if _number(text) is not None]
            variables = [(word, self.body.variable(word, offset)) for word in words]
            return [self._read(word, offset, (variable and variable.bits) or 64) for word, variable in variables]

        return Opaque(bits, read, *taints)

    def _register(self, register: Symbol, offset: int) -> Term:
        definition = self.graph.reaching(register, offset)
        if term := self._terms.get((definition, register)):
            return term
        bits = register.bits or 1  # a predicate or a vector, of which no value is kept
        if definition is None:
            term = Leaf(unknown(bits, Taint.UNDEFINED))
        elif isinstance(definition, Block):
            term = Merge(bits, definition, partial(self._arrival, register))
        else:
            term = self._written(definition, register, bits)
        self._terms[definition, register] = term
        return term

    # Facts

    def _arrival(self, register: Symbol, edge: Edge) -> Arrival:
        facts = self._assuming(self._facts_in(edge.source), edge.guard, edge.source.last)
        return Arrival(self._register(register, edge.source.last), facts)

    def _facts_in(self, block: Block) -> PathFacts:
        path = []
        while block not in self._facts and block.dominator:
            path.append(block)
            block = block.dominator
        facts = self._facts[block]
        for block in reversed(path):
            ways_in = [edge for edge in block.entries if not block.dominates(edge.source)]
            if len(ways_in) == 1:
                facts = self._assuming(facts, ways_in[0].guard, ways_in[0].source.last)
            self._facts[block] = facts
        return facts

    def _facts_at(self, operation: Operation) -> PathFacts:
        if operation not in self._assumed:
            facts = self._facts_in(self.graph.block_at(operation.start))
            self._assumed[operation] = self._assuming(facts, operation.guard, operation.start)
        return self._assumed[operation]

    def _assuming(self, facts: PathFacts, guard: str, offset: int) -> PathFacts:
        return facts.assuming(self._read(guard.lstrip("!"), offset, 1), guard[0] != "!") if guard else facts

    # Instructions

    def _written(self, operation: Operation, register: Symbol, bits: int) -> Term:
        block, at = self.graph.block_at(operation.start), operation.start
        term = _fitted(self._result(operation, register, bits), operation.opcode, bits)
        term.origin, term.block = origin_of(self.body.routine, operation), block
        if not operation.guard:
            return term

        def read() -> list[Term]:
            predicate, old = self._read(operation.guard.lstrip("!"), at, 1), self._register(register, at)
            return [old, term, predicate] if operation.guard[0] == "!" else [term, old, predicate]

        return Select(bits, read, partial(self._facts_in, block))

    def _result(self, operation: Operation, register: Symbol, bits: int) -> Term:
        opcode, (target, *sources), at = operation.opcode, operation.operands, operation.start
        facts = partial(self._facts_at, operation)
        is_whole, is_integer = target == register.name, opcode.kind in ("b", "s", "u")

        def reading(*widths: int) -> Callable[[], list[Term]]:
            if len(widths) != len(sources):
                raise Unreadable("an instruction has the wrong number of operands")
            return lambda: [self._read(text, at, each) for text, each in zip(sources, widths, strict=True)]

        if is_whole and (transfer := transfer_of(opcode)) and (len(sources) <= len(transfer.operands)):
            read = reading(*(width(letter, opcode.bits) for letter in transfer.operands))
            return Computed(opcode, width(transfer.result, opcode.bits), transfer, read, facts)
        if is_whole and is_integer and opcode.operation in TESTS:
            return Computed(opcode, 1, None, reading(opcode.bits, opcode.bits), facts)
        if is_whole and opcode.text in CONNECTIVES:
            read = reading(1, 1) if opcode.name in ("and", "or") else reading(1)
            return Computed(opcode, 1, None, read, facts)
        if is_whole and opcode.operation == "selp":
            return Select(opcode.bits, reading(opcode.bits, opcode.bits, 1), facts)
        if opcode.name == "ld" and opcode.bits and sources and _elements(target).count(register.name) == 1:
            return self._loaded(operation, sources[0], _elements(target).index(register.name))
        if opcode.operation.startswith("shfl.sync") and sources and target.partition("|")[0].strip() == register.name:
            return Pooled(32, self._surroundings.shuffled)
        return self._unmodelled(operation, bits)

    def _loaded(self, operation: Operation, operand: str, element: int) -> Term:
        space, bits = operation.opcode.space, operation.opcode.bits
        variable = self.body.variable("".join(NAME.findall(operand)[:1]), operation.start)
        is_kernel = self.body.routine.is_kernel
        if space == "param" and variable and (self._is_formal(variable) or (is_kernel and variable.space == "reg")):
            return Leaf(unknown(bits, Taint.ARGUMENT if is_kernel else Taint.UNSEEN))
        if space and space not in PRIVATE:
            return Leaf(unknown(bits, Taint.UNSEEN if space == "shared" else Taint.GLOBAL))
        access = partial(self.access, operation, operand[1:-1], space, bits // 8, element)
        return Load(access, bits, self._surroundings.stores_for)

    def _unmodelled(self, operation: Operation, bits: int) -> Term:
        opcode, sources = operation.opcode, operation.operands[1:]
        if opcode.name in _MATRIX or opcode.name == "call" or any(each.startswith("[") for each in sources):
            return Leaf(unknown(bits, Taint.GLOBAL if opcode.space == "global" else Taint.UNSEEN))
        return self._opaque(sources, operation.start, bits)


def _fitted(result: Term, opcode: Opcode, bits: int) -> Term:
    """`ld` and `cvt` extend their result to a wider register."""
    if result.bits < bits and opcode.name in ("ld", "cvt"):
        signed = opcode.kind == "s" if opcode.name == "ld" else opcode.operation.startswith("cvt.s")
        return Mapped(bits, result, partial(resized, bits=bits, signed=signed))
    return result if result.bits == bits else Opaque(bits, lambda: [result])


def _is_own_rank(term: Term) -> bool:
    anchor, distance = term.anchor
    return isinstance(anchor, Leaf) and anchor.name == "%cluster_ctarank" and not distance


def _elements(operand: str) -> tuple[str, ...]:
    return split_operands(operand[1:-1]) if operand.startswith("{") else (operand,)


def _constant(bits: int, number: int) -> PtxValue:
    return value_of(constant(bits, number), None, frozenset())


@lru_cache(maxsize=4096)
def _number(text: str) -> int | None:
    found = _NUMBER.fullmatch(text)
    if found is None:
        return None
    magnitude = int(found["octal"], 8) if found["octal"] else int(found["other"], 0)
    return -magnitude if found["sign"] else magnitude
