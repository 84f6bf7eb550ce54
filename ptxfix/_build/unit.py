"""What nvcc is asked to compile."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from ptxfix._build.flags import Flags
from ptxfix._discreet import Discreet, joined, say
from ptxfix._git.tracked import Tracked
from ptxfix._library import library_of


@dataclass(frozen=True, eq=False)
class Unit:
    """A translation unit in one configuration, with the headers that we supplied."""

    path: Path  # the real file that it stands for
    text: bytes  # what nvcc is given: an `#include` of that file, or a probe
    flags: Flags = field(default_factory=Flags)
    found: tuple[Path, ...] = ()  # folders of the tree that hold a header which the flags do not lead to
    passed_over: tuple[Path, ...] = ()  # others that hold one of those headers too
    installed: tuple[Path, ...] = ()  # folders of the environment
    stand_ins: tuple[str, ...] = ()  # missing headers that an empty file stands in for
    is_ptx: bool = False

    @property
    def include_dirs(self) -> list[Path]:
        return [*self.flags.include_dirs, *self.found]

    @property
    def is_whole(self) -> bool:
        """Whether its device code is what a real build compiles."""
        return all(map(library_of().is_host_only, self.stand_ins))

    def shown_flags(self, tracked: Tracked) -> tuple[Discreet, ...]:
        if self.is_ptx:
            return ()
        flags, path, quote = self.flags, tracked.path, tracked.quote

        def valued(flag: str, name: Callable[[str], Discreet]) -> Discreet:
            first, _, value = flag.partition("=")
            return joined("=", [name(first), Discreet(value) if value in ("", "true") else quote(value, "VALUE")])

        # The standard and the names of switches come from our own lists.
        shown = [Discreet(f"-std={flags.std}")] if flags.std else []
        shown += [valued(each, Discreet) for each in flags.switches]
        shown += [say("-I{}", path(folder, "FOLDER")) for folder in (*self.include_dirs, *self.installed)]
        for name, definition in flags.macros.items():
            macro = valued(definition or name, lambda first: quote(first, "NAME"))
            shown.append(say("-D{}", macro) if definition else say("-U{}", macro))
        shown += [say("-include={}", path(header, "FILE")) for header in flags.prefixes]
        return tuple(shown)
