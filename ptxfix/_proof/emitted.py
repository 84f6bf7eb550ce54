"""The copies in nvcc's PTX: where in the source each comes from, and whether it speaks against a site."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from ptxfix._binary.names import family
from ptxfix._model import Kernel, Verdict
from ptxfix._ptx.bulk import CLUSTER, BulkCopy
from ptxfix._ptx.module import Frame, Module, ModuleCopy, Routine
from ptxfix._ptx.proof import Judgement, cluster_constructs, judge, weakest
from ptxfix._source import Source, Span


class Line(NamedTuple):
    path: Path
    number: int

    def span(self, source: Source | None) -> Span | None:
        """The line's code, if the file has such a line."""
        if source is None or not 0 < self.number <= len(source.line_starts):
            return None
        start, text = source.line_starts[self.number - 1], source.line(self.number).rstrip()
        return Span(source, start + len(text) - len(text.lstrip()), start + len(text))


class Instance(NamedTuple):
    """One copy as one kernel makes it."""

    found: ModuleCopy
    root: Routine
    lines: tuple[Line, ...]  # its own, and then each call that it was inlined into

    @property
    def copy(self) -> BulkCopy:
        return self.found.copy

    @property
    def is_cluster_form(self) -> bool:
        return self.copy.destination_space == CLUSTER


class Emitted:
    """The copies from global memory in one build. Those between shared memories make no call."""

    def __init__(self, ptx: str, real: Callable[[str], Path], own_path: Path | None = None) -> None:
        """`real` gives the path of a file that the PTX names. A `.ptx` file is its own source, at `own_path`."""
        self.module = Module(ptx)
        self.ptx = ptx
        self._real = cache(real)
        self._has_construct = cache(lambda root: bool(cluster_constructs(self.module, root)))
        self.instances: list[Instance] = []
        source = own_path and Source(own_path, "", ptx.encode("latin-1"))
        for found in self.module.copies:
            if found.copy.source_space == "global":
                own = [Line(source.path, source.line_of(found.copy.instruction.opcode_start))] if source else []
                lines = tuple(own or self.lines(found.frames))
                self.instances += [Instance(found, root, lines) for root in self.module.roots_of(found.routine)]

    @property
    def cluster_operands(self) -> int:
        """How often any instruction names the cluster's state space."""
        return self.ptx.count(CLUSTER)

    def line_of(self, found: ModuleCopy) -> int:
        """In the PTX itself, as ptxas counts."""
        return self.ptx.count("\n", 0, found.copy.instruction.opcode_start) + 1

    def lines(self, frames: Iterable[Frame]) -> list[Line]:
        return [Line(self._real(frame.file), frame.line) for frame in frames]

    def at(self, places: Iterable[Span], *, unicast: bool = True) -> list[Instance]:
        """The instances that these statements emit. One macro may serve both a unicast copy and a multicast."""
        lines = _lines_of(places)
        return [each for each in self.instances if each.copy.is_unicast_load == unicast and lines & set(each.lines)]

    def is_surely_at(self, instance: Instance, places: Iterable[Span]) -> bool:
        """Not if a function on the way there was also inlined elsewhere."""
        lines, found = _lines_of(places), instance.found
        inliners = self.module.inliners(found.routine)
        within = sum(1 for _ in takewhile(lambda line: line not in lines, instance.lines))
        return all(len(inliners[frame]) == 1 for frame in found.frames[1:within])

    def lookalikes(
        self, places: Iterable[Span], own: Sequence[Instance], copy: BulkCopy, kernels: Sequence[Kernel]
    ) -> list[Instance]:
        """Those that may be the copy's too: LLVM may merge two statements, and give the result no line or either's."""
        holders, lines = {each.root for each in own}, _lines_of(places)
        return [
            each
            for each in self.into(copy.destination_space)
            if each.copy.family == copy.family
            and (
                not (each.lines and each.lines[0].number)
                or (each.root not in holders and any(_holds(each.root, kernel) for kernel in kernels))
                or not lines.isdisjoint(self.lines(each.found.possible_frames))
            )
        ]

    def into(self, space: str) -> list[Instance]:
        """The unicast copies with that destination."""
        return [each for each in self.instances if each.copy.is_unicast_load and each.copy.destination_space == space]

    def has(self, kernel: Kernel) -> bool:
        """Whether the kernel, or the functor that stands for one, was compiled."""
        is_whole_unit = any(kernel.name.endswith(each.path.name) for each in (kernel.span.source, *kernel.units))
        return (
            is_whole_unit or any(_holds(each, kernel) for each in self.module.routines) or bool(self.at([kernel.span]))
        )

    def judgement(self, instance: Instance) -> Judgement:
        return self._judgements[instance.found, instance.root]

    def against(
        self, instances: Iterable[Instance], kernels: Sequence[Kernel], asked: Sequence[Kernel]
    ) -> Judgement | None:
        """The weightiest judgement against a site that these kernels reach, of which `asked` need a proof on PTX."""

        def counts(each: Judgement) -> bool:
            # The source has seen the callers of a function that PTX shows only as an entry from another module.
            objects = each.objects and (each.root.is_kernel or each.verdict is Verdict.REMOTE)
            return objects or (each.verdict is not Verdict.LOCAL and not self.is_solo(each.root, kernels, asked))

        counted = [each for each in map(self.judgement, instances) if counts(each)]
        return weakest(counted) if counted else None

    def is_solo(self, root: Routine, kernels: Sequence[Kernel], asked: Sequence[Kernel]) -> bool:
        """Whether it is surely none of the kernels that are asked about, and its PTX bears that out."""
        name = family(root.name).partition("<")[0].rpartition("::")[2]
        is_named = root.is_kernel and any(_word(kernel) == name for kernel in kernels)
        is_asked = bool(asked) and (not is_named or any(_holds(root, kernel) for kernel in asked))
        return not is_asked and not self._has_construct(root)

    @cached_property
    def _judgements(self) -> dict[tuple[ModuleCopy, Routine], Judgement]:
        judgements = judge(self.module, lambda found: found.copy.is_unicast_load)
        return {(each.found, each.root): each for each in judgements}


def _lines_of(places: Iterable[Span]) -> set[Line]:
    paths = ((each.source.path.resolve(), each) for each in places)
    return {Line(path, number) for path, place in paths for number in range(place.line, place.end_line + 1)}


def _word(kernel: Kernel) -> str:
    return kernel.name.partition("<")[0].rpartition("::")[2]


def _holds(routine: Routine, kernel: Kernel) -> bool:
    """Whether it is the kernel, or has the kernel's name among its template arguments."""
    word = _word(kernel)
    is_argument = re.search(rf"(?<!\d){len(word)}{re.escape(word)}", routine.name)
    return bool(is_argument) or word in re.split(r"[:<>]+", family(routine.name))
