"""The compiler flags that we know. Nothing else from a repository reaches nvcc, so nothing in it is ever run."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ptxfix._errors import PtxfixError
from ptxfix._limits import FILE_BYTES
from ptxfix._model import macro_name
from ptxfix._source import Source

STANDARD = re.compile(r"(?:c|gnu)?(?:\+\+)?(03|11|14|17|20|23)")
_MACRO = re.compile(r"[A-Za-z_]\w*(?:\([\w,. ]*\))?(?:=[^\r\n]*)?")

_SPELLINGS = {
    "include": "-I --include-path -isystem --system-include -iquote",
    "define": "-D --define-macro",
    "undefine": "-U --undefine-macro",
    "prefix": "-include --pre-include",
    "std": "-std --std",
    "file": "-optf --options-file",
    "host": "-Xcompiler --compiler-options",
    "ptxas": "-Xptxas --ptxas-options",
    "language": "-x --x",
    "gencode": "-gencode --generate-code",
    "arch": "-arch --gpu-architecture",
    "code": "-code --gpu-code",
    "valued": "-maxrregcount --maxrregcount -ftz --ftz -prec-div --prec-div -prec-sqrt --prec-sqrt -fmad --fmad "
    "-rdc --relocatable-device-code -default-stream --default-stream -diag-suppress --diag-suppress "
    "-static-global-template-stub --static-global-template-stub",
    # Dropped, and known only so that a value such as `-Xlinker -DX` is not taken for a flag.
    "dropped": "-o -MF -MT -ccbin --compiler-bindir -Xlinker --linker-options -Xnvlink -Xcudafe -Xcicc -Xfatbin "
    "-Xarchive -run-args --run-args",
}
_KINDS = {spelling: kind for kind, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_ATTACHED = ("-isystem", "-iquote", "-I", "-D", "-U")
_SWITCH = re.compile(
    r"--?(?:expt-relaxed-constexpr|(?:expt-)?extended-lambda|use_fast_math|extra-device-vectorization|restrict"
    r"|allow-unsupported-compiler)"
)
_PLAIN_VALUE = re.compile(r"[\w,-]+")
_PTXAS_OPTION = re.compile(r"-O[0-3]|--?(?:opt-level|register-usage-level|maxrregcount|dlcm|def-load-cache)=\w+")
_FILE_DEPTH = 8


@dataclass
class Flags:
    include_dirs: list[Path] = field(default_factory=list)
    macros: dict[str, str | None] = field(default_factory=dict)  # by name: as `-D` spells it, or None after `-U`
    prefixes: list[Path] = field(default_factory=list)  # headers to include first; a relative one is searched for
    std: str | None = None
    switches: list[str] = field(default_factory=list)
    targets: list[tuple[str, str]] = field(default_factory=list)  # what the project builds: (virtual, code)
    language: str = ""
    dropped: list[str] = field(default_factory=list)

    def __add__(self, other: "Flags") -> "Flags":
        """As one command line, on which the right side comes last."""
        return Flags(
            list(dict.fromkeys(self.include_dirs + other.include_dirs)),
            self.macros | other.macros,
            list(dict.fromkeys(self.prefixes + other.prefixes)),
            other.std or self.std,
            list(dict.fromkeys(self.switches + other.switches)),
            self.targets + other.targets,
        )


def standard(name: str) -> str | None:
    """`c++17` for each way to say so."""
    found = STANDARD.fullmatch(name)
    return f"c++{found[1]}" if found else None


def read_flags(arguments: Sequence[str], directory: Path) -> Flags:
    """The known flags among these arguments. Relative paths start at `directory`."""
    flags = Flags()
    virtual, codes = "", []
    for kind, name, value in _classified(arguments, directory, 0):
        if kind == "arch":
            virtual = value
        elif kind == "code":
            codes += value.split(",")
        elif not _take(flags, kind, name, value, directory):
            flags.dropped.append(f"{name} {value}".strip())
    if virtual:
        flags.targets += [(virtual, code) for code in codes] or implied_targets(virtual)
    return flags


def implied_targets(arch: str) -> list[tuple[str, str]]:
    """What `-arch` alone builds. For sm_90a that includes plain compute_90 PTX."""
    virtual = arch.replace("sm_", "compute_")
    plain = re.sub(r"(?<=\d)[af]$", "", virtual)
    return [(virtual, arch), (plain, plain)]


def generated_code(text: str) -> list[tuple[str, str]]:
    """The targets in each `arch=...,code=...` or `-arch ... -code ...` of a text."""
    found = re.findall(r"arch(?:itecture)?[= ](compute_\w+)(?:,| +-| +--gpu-)code[= ]([\w,\[\]\\\"']+)", text)
    return [(virtual, code) for virtual, codes in found for code in re.findall(r"(?:sm|compute)_\w+", codes)]


def split_command(command: str) -> list[str]:
    """Raises ValueError for an open quote. A Windows command keeps its backslashes as separators."""
    if re.search(r"(?:^|[\s\"=]|-I)[A-Za-z]:\\\w", command):
        command = re.sub(r'\\(?!")', "/", command)
    return shlex.split(command)


def read_text(path: Path) -> str:
    """A text file as people save it: with a byte-order mark or none, in UTF-8 or UTF-16."""
    try:
        if not path.is_file() or path.stat().st_size > 16 * FILE_BYTES:
            raise PtxfixError(f"{path} is {'too large' if path.is_file() else 'not a file'}")
        return Source(path, path.name, path.read_bytes()).text.decode("utf-8-sig", "surrogateescape")
    except (OSError, UnicodeError) as error:
        raise PtxfixError(f"cannot read {path}: {error}") from error


def _take(flags: Flags, kind: str, name: str, value: str, directory: Path) -> bool:
    match kind:
        case "include" if "\0" not in value:
            flags.include_dirs += [(directory / each).resolve() for each in value.split(",") if each]
        case "prefix" if "\0" not in value:
            paths = (Path(each) for each in value.split(","))
            flags.prefixes += [(directory / each).resolve() if (directory / each).is_file() else each for each in paths]
        case "define" | "undefine" if all(map(_MACRO.fullmatch, macros := _listed(value))):
            flags.macros |= {macro_name(each): each if kind == "define" else None for each in macros}
        case "std" if standard(value):
            flags.std = standard(value)
        case "language":
            flags.language = value
        case "gencode":
            flags.targets += generated_code(value)
        case "valued" if _PLAIN_VALUE.fullmatch(value):
            flags.switches.append(f"{name}={value}")
        case "ptxas" if _PTXAS_OPTION.fullmatch(value):
            flags.switches.append(f"-Xptxas={value}")
        case "" if _SWITCH.fullmatch(name):
            flags.switches.append(name)
        case "" if name in ("-dc", "--device-c"):
            flags.switches.append("-rdc=true")
        case _:
            return False
    return True


def _listed(macros: str) -> list[str]:
    """nvcc splits `-DA,B` at each comma that is neither escaped nor quoted. Other compilers take `F(a,b)` too."""
    items = re.findall(r"""(?:"[^"]*"|\([^()]*\)|\\,|[^,])+""", macros)
    return [each.replace("\\,", ",") for each in items]


def _classified(arguments: Sequence[str], directory: Path, depth: int) -> Iterator[tuple[str, str, str]]:
    """Each flag's kind, name and value. An options file gives way to what it holds."""
    rest = iter(arguments)
    for argument in rest:
        name, equals, value = argument.partition("=")
        if argument.startswith("@"):
            name, value = "-optf", argument[1:]
        elif name in _KINDS:
            value = value if equals else next(rest, "")
        elif attached := next((each for each in _ATTACHED if argument.startswith(each)), None):
            name, value = attached, argument[len(attached) :]
        else:
            name, value = argument, ""
        kind = _KINDS.get(name, "")
        if kind == "file" and depth < _FILE_DEPTH and (held := _options_in(value, directory)) is not None:
            yield from _classified(held, directory, depth + 1)
        elif kind in ("host", "ptxas"):
            for option in re.split(r"[,\s]+", value.strip("\"'")):
                is_shared = kind == "host" and option[:2] in _ATTACHED and option[2:]
                yield (_KINDS[option[:2]], option[:2], option[2:]) if is_shared else (kind, name, option)
        else:
            yield kind, name, value


def _options_in(files: str, directory: Path) -> list[str] | None:
    try:
        held = [argument for file in files.split(",") for argument in split_command(read_text(directory / file))]
    except (PtxfixError, ValueError):
        return None
    return [argument for argument in held if files not in argument]  # a file that names itself
