"""Whether the header that defines a version macro has been read before a test of it. Until then the test is false."""

from collections.abc import Callable

from ptxfix._cuda.includes import Include, Includes
from ptxfix._source import Source, Span

_OF_CCCL = ("cuda/", "cub/", "thrust/")
VERSION_HEADERS = {"CUDA_VERSION": ("cuda.h", "cudaTypedefs.h"), "CCCL_VERSION": _OF_CCCL, "__cccl_ptx_isa": _OF_CCCL}


class VersionHeaders:
    def __init__(
        self, includes: Includes, always_runs: Callable[[Source, int], bool], is_library: Callable[[Source], bool]
    ) -> None:
        """`always_runs` tells whether every build reads the directive at an offset."""
        self._includes = includes
        self._always_runs = always_runs
        self._is_library = is_library
        self._within: dict[tuple[str, Source], bool] = {}
        self._before: dict[tuple[str, Source], bool] = {}

    def precede(self, macro: str, place: Span) -> bool:
        """In every unit."""
        return self._is_included(macro, place.source, place.start) or self._precede_file(macro, place.source)

    def _precede_file(self, macro: str, source: Source) -> bool:
        if (macro, source) not in self._before:
            self._before[macro, source] = False  # what a cycle sees
            places = (Span(includer, each.offset, each.offset) for includer, each in self._includes.leading_to(source))
            is_a_root = source in self._includes.roots(source)
            self._before[macro, source] = not is_a_root and all(self.precede(macro, each) for each in places)
        return self._before[macro, source]

    def _is_included(self, macro: str, source: Source, end: int) -> bool:
        earlier = (each for each in self._includes.of(source) if each.offset < end)
        return any(self._brings(macro, each) and self._always_runs(source, each.offset) for each in earlier)

    def _brings(self, macro: str, include: Include) -> bool:
        names = VERSION_HEADERS[macro]
        is_in_its_folder = include.name.partition("/")[0] + "/" in names and all(map(self._is_library, include.targets))
        if include.name in names or is_in_its_folder:
            return True
        return bool(include.targets) and all(self._is_within(macro, each) for each in include.targets)

    def _is_within(self, macro: str, header: Source) -> bool:
        if (macro, header) not in self._within:
            self._within[macro, header] = False  # what a cycle sees
            self._within[macro, header] = self._is_included(macro, header, header.size)
        return self._within[macro, header]
