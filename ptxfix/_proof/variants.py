"""The flags that any script may give a unit, besides those that its build files are seen to give."""

import platform
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from ptxfix._build.flags import Flags
from ptxfix._cuda.build_flags import plain
from ptxfix._cuda.lexer import words_of
from ptxfix._cuda.tree import Tree
from ptxfix._library import is_reserved
from ptxfix._model import macro_name
from ptxfix._source import Source, Span
from ptxfix._workspace import FileKind, Workspace

_STANDARD = re.compile(
    rb"""(?:(?:c|gnu)\+\+["']?|(?:CUDA|CXX)_STANDARD\W+|(?:cuda|cxx)_std[_=])(03|11|14|17|20|23|[$%{])"""
)
# As other build systems and prose spell it.
_OTHER_SPELLING = re.compile(rb"(?:\+\+|xx|pp|XX|PP)(14|1y|20|2a|latest)\b")
_NVCCS_OWN = "17"
_COMPUTED = ("14", "20")
_OF_THE_TOOLKIT = (b"_GLIBCXX_", b"__CUDA_NO_", b"_LIBCUDACXX_", b"_CCCL_")
_OF_TORCH_EXTENSIONS = ("HALF_OPERATORS", "HALF_CONVERSIONS", "HALF2_OPERATORS", "BFLOAT16_CONVERSIONS")
_FAST_MATH = (b"-use_fast_math", b"-ftz")
_PLAIN_CHAR = re.compile(rb"(?<!signed )\bchar\b|\bCHAR_M|'\\[x23]")
# A plain `char` is unsigned on an Arm host, as that of the GB10 is, and signed on x86.
_OTHER_SIGN = "signed" if platform.machine() == "aarch64" else "unsigned"
_OTHER_CHAR = {"cicc": f"--{_OTHER_SIGN}_chars", "compiler": f"-f{_OTHER_SIGN}-char"}  # by the tool that takes it
_EXPORTED = re.compile(rb"INTERFACE\s[^()]*")  # in CMake, what a library's users are built with
_ASSERTS = re.compile(rb"(?i:(?<!static_)assert)|NDEBUG")


class Variants:
    """`files` are those that a unit reads."""

    def __init__(self, tree: Tree, defines: Iterable[str], *, may_set_standard: bool) -> None:
        self._tree = tree
        self._given = set(map(macro_name, defines))
        self._spelled = _spelled_flags(tree.workspace, may_set_standard=may_set_standard)

    def of(self, flags: Flags, files: Sequence[Source]) -> Iterator[Flags]:
        """With those that change code with no `#if`: the standard, fast math, `NDEBUG`, `char` and the toolkit's."""
        choices, files = [Flags()], self._tree.own(frozenset(files))  # a vendored header's count too
        if "NDEBUG" not in self._given and any(_ASSERTS.search(each.text) for each in files):
            choices.append(Flags(macros={"NDEBUG": None if flags.macros.get("NDEBUG") else "NDEBUG"}))
        made = [flags + Flags()]
        combined = (one + other for one in (Flags(), *self._spelled) for other in choices)
        other_host = Flags(switches=[f"-X{tool}={flag}" for tool, flag in _OTHER_CHAR.items()])
        hosts = [other_host] * any(_PLAIN_CHAR.search(each.text) for each in files)
        gnu = replace(flags + Flags(), std=None)  # nvcc's default
        switches = list(self._toolkit_switches())
        # One command may give them all.
        together = (sum(switches, each) for each in (Flags(), *self._spelled) if switches)
        for each in (*(flags + each for each in (*combined, *hosts, *switches, *together)), gnu):
            if each not in made:
                made.append(each)
                yield each

    def open_macros(self, builds: Sequence[Flags], files: Sequence[Source]) -> list[str]:
        """Those whose values neither these builds nor the source proof, which skips libraries, have all seen."""
        tree = self._tree
        unweighed = {name for each in builds for name in each.macros} - tree.flags.values.keys()
        unbuilt = {name for name in tree.flags.values if not self._has_each_value(builds, name)}
        found = _named_in(unweighed, self._own(files)) | _named_in(unbuilt, filter(tree.is_library, files))
        return sorted(found - self._given - {"NDEBUG"})

    def _toolkit_switches(self) -> Iterator[Flags]:
        """And those that a dependency sets for its users. A value that the build works out is tried as off and on."""
        scripts, flags = self._tree.scripts, self._tree.flags.values
        words = (each for each in scripts.words if each.startswith(_OF_THE_TOOLKIT) and each.isupper())
        values = {each.decode("latin-1"): {b"0", b"1"} for each in words if self._own(scripts.spelling(each))}
        for name, spans in flags.items():
            given = (each for each in spans if (is_reserved(name) if self._own([each.source]) else _is_exported(each)))
            if options := {it for each in map(plain, given) for it in ([each] if each else [b"0", b"1"])}:
                values[name] = options
        implied = {"__CUDACC_DEBUG__": scripts.words.holding_phrase(b"-G"), "__CUDACC_RDC__": scripts.link_device_code}
        values |= {name: {b"1"} for name, is_spelled in implied.items() if is_spelled}
        for name in sorted(values.keys() - self._given):
            yield from (Flags(macros={name: f"{name}={each.decode('latin-1')}"}) for each in sorted(values[name]))
        if self._own(scripts.spelling(b"cpp_extension")):  # torch adds these flags by itself
            names = (f"__CUDA_NO_{each}__" for each in _OF_TORCH_EXTENSIONS)
            yield Flags(macros={name: name for name in names if name not in self._given})

    def _has_each_value(self, builds: Sequence[Flags], name: str) -> bool:
        definitions = filter(None, (each.macros.get(name) for each in builds))
        built = {each.partition("=")[2].encode() or b"1" for each in definitions}
        spelled = (each for each in self._tree.flags.values[name] if self._own([each.source]))
        return built.issuperset(map(plain, spelled))

    def _own(self, files: Iterable[Source]) -> list[Source]:
        return [each for each in files if not self._tree.workspace.dependency(each)]


def _is_exported(value: Span) -> bool:
    return any(each.start() < value.start <= each.end() for each in _EXPORTED.finditer(value.source.text))


def _named_in(names: set[str], files: Iterable[Source]) -> set[str]:
    """A build may add to a name that ends in `_`."""
    whole = {name.encode() for name in names}
    starts = tuple(each for each in whole if each.endswith(b"_") and not each.startswith(b"_"))
    words = (word for each in files if whole for word in words_of(each.text))
    return {word.decode("latin-1") for word in words if word in whole or word.startswith(starts)}


def _spelled_flags(workspace: Workspace, *, may_set_standard: bool) -> list[Flags]:
    scripts = (each for each in workspace.sources if workspace.kind(each) is not FileKind.CUDA or _has_a_flag(each))
    years, has_fast_math = {_NVCCS_OWN}, False
    for source in (*scripts, *workspace.prose):
        text = b" ".join(_EXPORTED.findall(source.text)) if workspace.dependency(source) else source.text
        may_name_one = any(each in text for each in (b"++", b"_STANDARD", b"_std"))
        for year in map(bytes.decode, _STANDARD.findall(text) if may_name_one else ()):
            years.update([year] if year.isdigit() else _COMPUTED)
        years.update("14" if each.startswith(b"1") else "20" for each in _OTHER_SPELLING.findall(text))
        has_fast_math |= any(each in text for each in _FAST_MATH)
    standards = [Flags(std=f"c++{year}") for year in sorted(years) if may_set_standard]
    fast = [each + Flags(switches=["--use_fast_math"]) for each in standards or [Flags()]]
    return standards + fast * has_fast_math


def _has_a_flag(cpp: Source) -> bool:
    return any(each in cpp.text for each in (b"nvcc ", b"-std", *_FAST_MATH))
