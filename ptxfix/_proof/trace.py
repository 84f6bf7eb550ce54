"""The parts of one trace. They ask each other questions in cycles, which the solver resolves."""

from ptxfix._program import Program
from ptxfix._proof.arguments import Packs
from ptxfix._proof.callers import Callers
from ptxfix._proof.calls import Calls
from ptxfix._proof.expressions import Expressions
from ptxfix._proof.frames import Frames
from ptxfix._proof.memory import Memory
from ptxfix._proof.operators import Operators
from ptxfix._proof.overloads import Overloads
from ptxfix._proof.places import Places
from ptxfix._proof.shapes import Shapes
from ptxfix._proof.solver import Solver
from ptxfix._proof.spread import Spread
from ptxfix._proof.stores import Stores
from ptxfix._proof.templates import Templates


class Trace:
    """One that `hunts` follows only the links that are certain. It can show a peer's address, and prove nothing."""

    def __init__(self, program: Program, *, hunts: bool = False) -> None:
        self.hunts = hunts
        self.program = program
        self.solver = Solver(program)
        self.frames = Frames()
        self.shapes = Shapes(program, self.frames, guesses=not hunts)
        self.expressions = Expressions(self)
        self.places = Places(self)
        self.memory = Memory(self)
        self.stores = Stores(self)
        self.packs = Packs(self)
        self.overloads = Overloads(self)
        self.operators = Operators(self)
        self.calls = Calls(self)
        self.callers = Callers(self)
        self.spread = Spread(self)
        self.templates = Templates(self)

    def advance(self) -> bool:
        """Do some more work, if any is left. Only at rest can it be said that a caller or a write is missing."""
        return self.solver.advance() or self.callers.settle_uncalled() or self.memory.settle_unwritten()
