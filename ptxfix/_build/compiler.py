"""One unit, one tree, one target: preprocess, compile to PTX, assemble. Each step is cached by what goes into it."""

import os
import re
import shutil
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ptxfix._build.cache import Cache, digest
from ptxfix._build.flags import Flags
from ptxfix._build.nvcc import NoCompilerError, Nvcc, no_working_nvcc
from ptxfix._build.processes import Finished, Processes
from ptxfix._build.tree import SAFE_ARGUMENT, Places, ScratchTree
from ptxfix._build.unit import Unit
from ptxfix._discreet import Discreet, say, withheld
from ptxfix._errors import PtxfixError
from ptxfix._git.tracked import Tracked

ERROR = re.compile(r"^(?:(?P<file>\S.*?)(?:\((?P<line>\d+)\)|:(?P<row>\d+)(?::\d+)?): )?.*\b(?:error|fatal)\b.*$", re.M)
_LINE_MARKER = re.compile(rb'\n# \d+ "(.*)"[ \d]*(?=\n)')  # `^` would make it ten times as slow
_MISSING_HEADER = re.compile(r"^(.+?)(?::\d+)*: fatal error: (?:(.+): No such file|'(.+)' file not found)", re.M)
_FEATURE_MACRO = re.compile(r"-D__CUDA_ARCH_\w*(?:FEAT|SPECIFIC)[\w=]*")
_INCLUDE_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH")
_COMPILER_VARIABLES = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN", *_INCLUDE_VARIABLES)
# Added lines move `__LINE__`, which is no change to the code.
_NO_LINES = ("-D__LINE__=0",)
_STATES = 6  # of the headers, remembered for one command


# The digest of each file that the preprocessor read or looked for; its status and log; the two digests of its output.
_State = tuple[dict[str, str | None], int | None, str, str, str]


class Preprocessed(NamedTuple):
    failure: Discreet  # empty after a success
    log: Discreet
    tokens: str  # a digest that ignores where each token stands
    whole: str  # one that does not
    own_files: tuple[Path, ...] = ()  # those that are neither the toolkit's, the system's nor an installed package's
    missing: str = ""  # the header that was not found
    includer: Path = Path()


class Output(NamedTuple):
    failure: Discreet  # empty after a success
    content: str  # bytes, as Latin-1
    log: Discreet


class CachedNvcc:
    """What the compiler says may quote any file on the machine, so all of it leaves here withheld."""

    def __init__(self, nvcc: Nvcc, places: Places, processes: Processes, tracked: Tracked) -> None:
        self._nvcc = nvcc
        self._places = places
        self._processes = processes
        self._tracked = tracked
        # The compiler runs inside a copy of the repository, so a relative folder on PATH would find its programs.
        path = os.pathsep.join(folder for folder in os.get_exec_path() if Path(folder).is_absolute())
        self._environment = os.environ | {"PATH": path, "TMPDIR": str(places.base), "LC_ALL": "C"}
        self._environment.pop("PTXFIX_HOOK", None)  # under `ptxfix run` the old code would be fixed as well
        self._host = shutil.which("g++", path=path)
        identity = [str(nvcc.path), nvcc.version, self._host, self._host and Path(self._host).stat().st_mtime]
        self.cache = Cache([*identity, *map(os.environ.get, _COMPILER_VARIABLES)])
        self._digest = cache(_digest_of)
        self._listing = cache(lambda folder: digest(os.fsencode("\n".join(map(str, places.files_in(folder))))))
        self._real = cache(places.real)
        self._known: dict[object, Preprocessed] = {}

    def check(self, tree: ScratchTree) -> None:
        """Without this, a missing host compiler would look like a project that does not build."""
        arguments = ["-arch=sm_120", "-cubin", *self._arguments(Unit(Path(), b"__global__ void k() {}\n"), tree)]
        if failure := self._output(arguments, tree, keeps_failure=False).failure:
            if self._host is None:
                raise NoCompilerError(say("nvcc needs g++, and none is on PATH: install it (`apt install g++`)"))
            raise no_working_nvcc(f"{self._nvcc.path} cannot compile an empty kernel: {failure.private}")

    def preprocess(self, unit: Unit, target: str, tree: ScratchTree) -> Preprocessed:
        if unit.is_ptx:
            return Preprocessed(Discreet(), Discreet(), digest(unit.text), digest(unit.text))
        arguments = (_virtual(target), "-E", *self._feature_macros(target), *_NO_LINES, *self._arguments(unit, tree))
        if (arguments, tree) not in self._known:  # each step asks again, and a unit may read thousands of files
            self._known[arguments, tree] = self._preprocessed(arguments, unit, tree)
        return self._known[arguments, tree]

    def _preprocessed(self, arguments: tuple[str, ...], unit: Unit, tree: ScratchTree) -> Preprocessed:
        implied = (each for name in _INCLUDE_VARIABLES for each in os.environ.get(name, "").split(os.pathsep))
        folders = (*unit.include_dirs, *filter(Path.is_absolute, map(Path, implied)))
        outside = [folder for folder in folders if not folder.is_relative_to(self._places.root)]
        key = [arguments, tree.listing, *map(self._listing, outside)]  # a new file can hide one that was found before
        states: list[_State] = self.cache.get(key) or []
        state = next((each for each in states if self._still_holds(each[0], tree)), None)
        if state is None:
            finished = self._processes.run([self._nvcc.path, *arguments], tree.folder, self._environment)
            state = self._state(finished, unit, tree)
            if _is_repeatable(finished):
                self.cache.put(key, [state, *states][:_STATES])
        seen, status, log, tokens, whole = state
        read = dict.fromkeys(self._real(name) for name, content in seen.items() if content and name[0] != "/")
        reached = filter(Path.is_absolute, read)
        own_files = tuple(file for file in reached if not any(map(file.is_relative_to, unit.installed)))
        result = Preprocessed(self._failure(status, log), withheld(log), tokens, whole, own_files)
        if found := _MISSING_HEADER.search(log):
            return result._replace(missing=found[2] or found[3], includer=self._places.real(found[1]))
        return result

    def compile(self, unit: Unit, target: str, tree: ScratchTree, *, for_comparison: bool = False) -> Output:
        """The PTX. It says where each instruction comes from, unless it is to be compared."""
        if unit.is_ptx:
            return Output(Discreet(), unit.text.decode("latin-1"), Discreet())
        source = self.preprocess(unit, target, tree)
        if source.failure:
            return Output(source.failure, "", source.log)
        placing = _NO_LINES if for_comparison else ("-lineinfo",)
        return self._output([_virtual(target), "-ptx", *placing, *self._arguments(unit, tree)], tree, source.whole)

    def assemble(self, unit: Unit, ptx: str, target: str, tree: ScratchTree) -> Output:
        """The cubin, with the resources of each kernel in the log."""
        file = _written(tree, "module.ptx", ptx.encode("latin-1"))
        return self._output([f"-arch={target}", "-cubin", "-Xptxas=-v", *unit.flags.switches, file], tree)

    def _feature_macros(self, target: str) -> list[str]:
        """`nvcc -E` leaves out the macros that tell sm_120a from sm_120, so ask what a compile would define."""
        arguments = ["-dryrun", _virtual(target), "-ptx", "unit.cu"]
        macros: list[str] | None = self.cache.get(arguments) if target[-1] in "af" else []
        if macros is None:
            finished = self._processes.run([self._nvcc.path, *arguments], self._places.base, self._environment)
            macros = sorted(set(_FEATURE_MACRO.findall(self._log(finished))))
            if finished.status == 0:
                self.cache.put(arguments, macros)
        return macros

    def _state(self, finished: Finished, unit: Unit, tree: ScratchTree) -> _State:
        pieces = _LINE_MARKER.split(b"\n" + finished.output)
        code, quoted = pieces[::2], dict.fromkeys(pieces[1::2])
        names = [os.fsdecode(re.sub(rb"\\(.)", rb"\1", name)) for name in quoted if not name.startswith(b"<")]
        log = self._log(finished)
        if found := _MISSING_HEADER.search(log):
            folders = {*map(self._places.argument, (*unit.include_dirs, *unit.installed)), str(Path(found[1]).parent)}
            folders.update(str(Path(name).parent) for name in names if name.endswith(("/cuda_runtime.h", "/stdlib.h")))
            names += [f"{folder}/{found[2] or found[3]}" for folder in sorted(folders)]
        seen = {name: self._digest(tree.folder / name) for name in names}
        tokens = b" ".join(b"".join(code).split())
        digests = (digest(tokens), digest(finished.output)) if finished.status == 0 else ("", "")
        return seen, finished.status, log, *digests

    def _still_holds(self, seen: dict[str, str | None], tree: ScratchTree) -> bool:
        return all(self._digest(tree.folder / name) == content for name, content in seen.items())

    def _output(
        self, arguments: list[str], tree: ScratchTree, source: str = "", *, keeps_failure: bool = True
    ) -> Output:
        if not (known := self.cache.get([arguments, source])):
            with tempfile.TemporaryDirectory(dir=self._places.base) as folder:
                file = Path(folder, "out")
                command = [str(self._nvcc.path), *arguments, "-o", str(file)]
                finished = self._processes.run(command, tree.folder, self._environment)
                content = file.read_bytes().decode("latin-1") if file.exists() else ""
            status, log = finished.status, self._log(finished)
            if "-ptx" in arguments:
                # nvcc has ptxas check its PTX. We want the PTX all the same, and assemble it ourselves.
                if content and (error := ERROR.search(log)) and error[0].startswith("ptxas"):
                    status = 0
                content, log = self._places.portable(content), re.sub(r"(?m)^ptxas.*", "", log)
            if status == 0 and not content:
                status = 1
            known = (status, content if status == 0 else "", log)
            if _is_repeatable(finished) and (keeps_failure or status == 0):
                self.cache.put([arguments, source], known)
        status, content, log = known
        return Output(self._failure(status, log), content, withheld(log))

    def _log(self, finished: Finished) -> str:
        log = self._places.portable(os.fsdecode(finished.errors))
        if "No space left on device" in log:
            raise PtxfixError(f"the disk that holds {self._places.base.parent} is full; set TMPDIR to another")
        return log

    def _failure(self, status: int | None, log: str) -> Discreet:
        """The first error for the terminal, and for the public only its place, if that is in a tracked file."""
        if status is None:
            return say("the build took more than {} s (the setting build-timeout allows more)", self._processes.timeout)
        if status == 0:
            return Discreet()
        first = ERROR.search(log)
        line = " ".join((first[0] if first else log.strip().rpartition("\n")[2]).split())
        line = self._places.shown(re.sub(r"^ptxas \S+, line \d+; ", "ptxas ", line))[:300]
        public = say("the compiler reports an error")
        if first and first["file"] and (path := self._places.real(first["file"])).is_absolute():
            public = say("{} in {}", public, self._tracked.path(path))
        return Discreet(public, line or f"nvcc exited with status {status}")

    def _arguments(self, unit: Unit, tree: ScratchTree) -> list[str]:
        flags, places = unit.flags, self._places
        arguments = [*([f"-std={flags.std}"] if flags.std else []), *flags.switches]
        arguments += [f"-I{places.argument(folder)}" for folder in unit.include_dirs]
        # After the toolkit's own, since a wheel may hold another version of those.
        arguments += [f"-isystem={places.argument(folder)}" for folder in unit.installed]
        if unit.stand_ins:
            folder = f"empty-{digest(os.fsencode(repr(unit.stand_ins)))[:16]}"
            for name in unit.stand_ins:
                tree.write(f"{folder}/{name}", b"")
            arguments.append(f"-isystem={folder}")
        arguments += _macro_arguments(flags, tree)
        arguments += [f"-include={places.argument(header)}" for header in flags.prefixes]
        tree.add_links()
        return [*arguments, _written(tree, "unit.cu", unit.text)]


def _macro_arguments(flags: Flags, tree: ScratchTree) -> list[str]:
    defined = list(filter(None, flags.macros.values()))
    arguments = [f"-D{each}" for each in defined if SAFE_ARGUMENT.fullmatch(each)]
    arguments += [f"-U{name}" for name, definition in flags.macros.items() if definition is None]
    if odd := [each.partition("=") for each in defined if not SAFE_ARGUMENT.fullmatch(each)]:
        lines = "".join(f"#define {name} {value}\n\n" for name, _, value in odd)  # in a header, past the shell
        arguments.append(f"-include={_written(tree, 'defines.h', os.fsencode(lines))}")
    return arguments


def _written(tree: ScratchTree, name: str, content: bytes) -> str:
    """A file of ours, named for its content. It lies at the top, where `#include "src/..."` finds the tree."""
    name = f"{digest(content)[:16]}-{name}"
    tree.write(name, content)
    return name


def _digest_of(path: Path) -> str | None:
    try:
        return digest(path.read_bytes()) if path.is_file() else None
    except (OSError, ValueError):
        return None


def _virtual(target: str) -> str:
    """`-arch=sm_120a` would stand for compute_120 as well, and `-E` would then show that one."""
    return f"-arch={target.replace('sm_', 'compute_')}"


def _is_repeatable(finished: Finished) -> bool:
    """Whether the input alone decided the result, and not the clock or the machine's memory."""
    is_killed = re.search(rb"Killed|died due to signal|[Oo]ut of memory|Cannot allocate", finished.errors)
    return finished.status is not None and finished.status >= 0 and not is_killed
