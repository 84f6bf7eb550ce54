"""The configurations in which a project builds a unit: from its compile database, build files, settings and flags."""

import re
from collections.abc import Iterable, Sequence, Set
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

from ptxfix._build.architectures import older_ptx, targets_in
from ptxfix._build.combinations import combinations
from ptxfix._build.database import find_database, read_database
from ptxfix._build.files import BuildFiles
from ptxfix._build.files.script import UNKNOWN, Statement
from ptxfix._build.flags import Flags, read_flags, standard
from ptxfix._build.options import BuildOptions
from ptxfix._build.tree import Places
from ptxfix._discreet import Discreet, joined, say, withheld
from ptxfix._errors import PtxfixError
from ptxfix._git.tracked import Tracked
from ptxfix._library import is_reserved
from ptxfix._limits import COMBINATIONS, CONFIGURATIONS
from ptxfix._model import Options, macro_name

_USUAL_SWITCHES = ["--expt-relaxed-constexpr", "--extended-lambda"]
_RDC = "-rdc=true"
_STANDARDS = ("c++17", "c++20")


class Configuration(NamedTuple):
    flags: Flags
    standards: tuple[str, ...]  # to try in turn
    is_listed: bool = False  # in the compile database. We make up the others, so some are ones that nobody can build
    left_out: Set[str] = frozenset()  # the macros that some other combination defines
    is_overridden: bool = False  # as it is written, the build file chooses other flags


class Configurations(NamedTuple):
    known: list[Configuration]  # the likeliest first
    doubt: Discreet  # why they may not be all


class Project:
    def __init__(self, places: Places, tracked: Tracked, options: Options, build: BuildOptions) -> None:
        self._root = places.root
        self._tracked = tracked
        self._files = BuildFiles(places.root, places.files)
        self.warnings: list[Discreet] = []
        settings = read_flags(build.nvcc_flags, places.root)
        if settings.dropped:
            dropped = joined(", ", dict.fromkeys(tracked.quote(each, "a flag") for each in settings.dropped))
            self.warnings.append(say("nvcc-flags: left out as unknown or unsafe: {}", dropped))
        if build.std and not standard(build.std):
            raise PtxfixError(f"{build.std!r} is no C++ standard; give one such as c++17 or c++20")
        self._include_dirs = Flags(include_dirs=[path.resolve() for path in options.include_dirs])
        macros: dict[str, str | None] = {macro_name(define): define for define in options.defines}
        self._given = settings + Flags(macros=macros, std=standard(build.std or ""))
        self.database = self._read_database(build)

    def configurations(self, path: Path, words: Set[str]) -> Configurations:
        """Only the macros among `words`, those of the files that the unit reads, can make a difference to it."""
        statements = self._files.statements(path)
        entries = self.database.get(path, [])
        bases = entries or [self._inferred(statements)]
        named = {name for each in statements for name in each.flags.macros} - self._given.macros.keys()
        known = [self._configuration(base, named, is_listed=bool(entries)) for base in bases]
        varied = {name for name in named if _may_be_spelled(name, words)}
        optional = [each for each in statements if each.flags.prefixes or not varied.isdisjoint(each.flags.macros)]
        ways = combinations(optional, varied)
        for way, base in product(ways, bases):
            macros = {name: each for name, each in base.macros.items() if name not in varied} | dict(sorted(way.macros))
            prefixes = list(dict.fromkeys([*(base.prefixes if entries else ()), *way.prefixes]))
            made = self._configuration(replace(base, macros=macros, prefixes=prefixes), named, is_listed=bool(entries))
            if len(known) <= CONFIGURATIONS and all(each.flags != made.flags for each in known):
                known.append(made._replace(is_listed=False, is_overridden=way.overrides(optional)))
        if len(known) > CONFIGURATIONS or len(ways) >= COMBINATIONS:
            cure = say("give the macros that vary with -D")
            return Configurations(known, say("its build has over {} configurations; {}", CONFIGURATIONS, cure))
        return Configurations(known, self._unreadable([] if entries else statements, words))

    def folders(self, path: Path) -> list[Path]:
        """Each include folder that the build files name, under whatever condition."""
        return list(dict.fromkeys(each for one in self._files.statements(path) for each in one.flags.include_dirs))

    def targets(self, path: Path) -> list[str]:
        flags = self.database.get(path) or [each.flags for each in self._files.statements(path)]
        return [code for each in (self._given, *flags) for _, code in each.targets]

    def forbids_warnings(self, path: Path) -> bool:
        """Our own builds never do."""
        listed = (flag for each in self.database.get(path, ()) for flag in each.dropped)
        texts = (*listed, *map(self._files.text, self._files.of(path)))
        return any("-Werror" in each or "WARNING_AS_ERROR" in each for each in texts)

    def older_ptx(self, paths: Iterable[Path]) -> list[Discreet]:
        """Warnings for the builds of these files in which `__CUDA_ARCH__` is below 1200 on an sm_12x card."""
        paths = list(paths)
        builds = [(say("nvcc-flags"), self._given.targets)]
        for path in paths:
            builds.append((say("the compile database"), sum(self.database.get(path, ()), Flags()).targets))
        if not any(targets for _, targets in builds):
            files = dict.fromkeys(file for path in paths for file in self._files.of(path))
            builds = [(self._tracked.path(file, "a build file"), targets_in(self._files.text(file))) for file in files]
        cure = say("build for compute_120, or use --guard toolkit")
        warnings = (
            say("{} runs compute_{} PTX on sm_120, which the arch guard does not reach; {}", origin, virtual, cure)
            for origin, targets in builds
            if (virtual := older_ptx(targets))
        )
        return list(dict.fromkeys(warnings))

    def _inferred(self, statements: Sequence[Statement]) -> Flags:
        likely = sum((each.flags for each in statements if each.is_likely), Flags())
        # A folder outside is only searched for a missing header: it may be another toolkit's.
        folders = [each for each in likely.include_dirs if each.is_relative_to(self._root) and each.is_dir()]
        # One build file may serve many targets, so take only what none of them can be harmed by.
        switches = _USUAL_SWITCHES + [each for each in likely.switches if each.endswith("use_fast_math")][:1]
        if any(_RDC in each.flags.switches for each in statements):
            switches.append(_RDC)
        std = max((each.flags.std or "" for each in statements), default="")
        return Flags(folders, likely.macros, likely.prefixes, std if std > _STANDARDS[0] else None, switches)

    def _configuration(self, base: Flags, named: Set[str], *, is_listed: bool) -> Configuration:
        flags = self._include_dirs + base + self._given
        guesses = _STANDARDS[1:] if flags.std else _STANDARDS
        standards = (flags.std,) if flags.std and (is_listed or self._given.std) else guesses
        return Configuration(flags, standards, is_listed, left_out=named - flags.macros.keys())

    def _unreadable(self, statements: Sequence[Statement], words: Set[str]) -> Discreet:
        names = (name for each in statements for name in each.unreadable if name not in self._given.macros)
        for name in (name for name in names if not name.startswith("__CUDA")):  # a build gives those only to clang
            if UNKNOWN not in name and _may_be_spelled(name, words):
                macro = self._tracked.quote(name, "a macro")
                return say("its build files compute the value of {}; give it with -D, or use --compile-commands", macro)
            if UNKNOWN in name and any(map(re.compile(re.escape(name).replace(UNKNOWN, ".*")).fullmatch, words)):
                return say("its build files compute the name of a macro; --compile-commands gives the true flags")
        return Discreet()

    def _read_database(self, build: BuildOptions) -> dict[Path, list[Flags]]:
        checkout = (build.checkout or self._root).resolve()
        if build.compile_commands:
            return read_database(build.compile_commands, checkout, self._root)
        found = find_database(checkout)
        try:
            return read_database(found, checkout, self._root) if found else {}
        except PtxfixError as error:  # nobody asked for this one
            why = withheld(str(error).replace(f"{checkout}/", ""), "compile_commands.json cannot be read")
            self.warnings.append(say("flags were inferred, because {}", why))
            return {}


def _may_be_spelled(name: str, words: Set[str]) -> bool:
    """Whole, pasted together at an underscore, or by the toolkit's headers."""
    cuts = (found.start() + after for found in re.finditer("_", name) for after in (0, 1))
    return name in words or is_reserved(name) or any(name[:cut] in words and name[cut:] in words for cut in cuts)
