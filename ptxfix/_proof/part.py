from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ptxfix._proof.trace import Trace


class Part:
    """One job of a trace, with the others at hand."""

    def __init__(self, trace: "Trace") -> None:
        self.trace = trace
        self.solver = trace.solver
        self.program = trace.program
        self.frames = trace.frames
        self.shapes = trace.shapes
        self.names = trace.shapes.names
