"""Tell from a file's name, and then from its bytes, whether it could hold code."""

import re
from enum import Enum, auto

from ptxfix._limits import SETTINGS_BYTES


class FileKind(Enum):
    CUDA = auto()  # C and C++ too
    PYTHON = auto()
    PTX = auto()
    BUILD = auto()  # configuration that may give the compiler flags
    OTHER = auto()  # a code template, or text in no language that we read


class Hint(Enum):
    """What a name says when it does not give the kind."""

    NO_CODE = auto()
    RARELY_CODE = auto()  # notes, settings and data
    AMBIGUOUS = auto()  # what a build leaves, or another language's code
    BARE = auto()  # no extension: a header, a script or a binary
    UNKNOWN = auto()


_NEVER_BUILT = (
    "sarif rej swp ptxfix-new png jpg jpeg gif webp ico bmp svg pdf mp4 mov wav ttf otf woff woff2"
    " zip gz bz2 xz zst tar tgz 7z whl jar o obj a so dll dylib exe pyc pyd bc cubin fatbin"
    " npy npz pt pth onnx safetensors gguf nsys-rep ncu-rep"
)
_NEVER_BUILT_SUFFIXES = frozenset(_NEVER_BUILT.split())
_SUFFIXES: dict[FileKind | Hint, str] = {
    FileKind.CUDA: "cu cuh cuda cup c cc cp cpp cxx c++ cppm ixx h hh hp hpp hxx h++ hip hu"
    " inl inc ipp tpp tcc txx icc impl",
    FileKind.PYTHON: "py pyw",
    FileKind.PTX: "ptx",
    Hint.RARELY_CODE: "txt ipynb yaml yml toml cmake cfg json jsonl csv tsv ini ninja js xml",
    Hint.AMBIGUOUS: "d pyi",
    Hint.NO_CODE: (
        # prose
        "md markdown mdx rst adoc tex bib dox html htm css drawio nblink po"
        # data, logs and what a build leaves
        " log out lock md5 sha256 sum map sass lib bin pkl parquet h5 db sqlite"
        # other versions of code, which no build reads
        f" patch diff orig bak {_NEVER_BUILT}"
    ),
}
CPP_SUFFIX = rb"\.(?:%b)(?![\w+-])" % "|".join(map(re.escape, _SUFFIXES[FileKind.CUDA].split())).encode()
PATCH_SUFFIXES = (".patch", ".diff")
UNIT_SUFFIXES = (".cu", ".cpp", ".cc", ".c", ".cxx")
FORTRAN_SUFFIXES = (".cuf", ".f90", ".f95", ".f03", ".f08", ".f")
TEMPLATE_SUFFIXES = (".j2", ".jinja", ".jinja2", ".mako", ".tmpl", ".tpl", ".template")
_TEMPLATE_OF_CPP = re.compile(rf"{CPP_SUFFIX.decode()}\.\w+$")
_BY_SUFFIX = {suffix: meaning for meaning, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_PROSE_NAME = re.compile(
    r"LICEN[CS]E|COPYING|NOTICE|README|AUTHORS|CHANGE(?:S|LOG)|NEWS|CODEOWNERS|METADATA|RECORD|PKG-INFO|TAGS|tags"
)
_SCRIPT_NAME = re.compile(r"(?:[A-Z]\w*|make|just)file|BUILD|WORKSPACE|SCons\w+|PKGBUILD")
_COMMAND = re.compile(rb"^(?![ \t]*(?://|/?\*)).*\bnvcc +-", re.MULTILINE)
_KERNEL = re.compile(rb"__(?:global|device)__")
_INSTANCE = re.compile(rb'<(?<=\w<)[\w ,:]+>"')  # of a template, for a JIT
_COPY = re.compile(rb"shared::cluster\.global[\w.:]* \[[%$]")  # with operands; a rule's examples have them too
_MORE_THAN_DATA = re.compile(rb'-D|-include|_definitions|_DEFINITIONS|async[._]bulk|shared__cluster|mapa\.|"nbformat"')
_C_HEADER = re.compile(rb"^[ \t]*#[ \t]*(?:include[ \t]*[<\"]|pragma\b|ifndef\b)|^#define\b", re.MULTILINE)
_PYTHON_SCRIPT = re.compile(rb"#![^\n]*python")
# A saved diff or report quotes the code that it is about, and calls none of it.
DIFF = re.compile(rb"From [0-9a-f]{40}|diff --git |(?:diff -.*\n)?--- .*\n\+\+\+ ")
QUOTED_CODE = re.compile(
    rb'%b|(?:local|unproven|remote|cluster|error)\[[\w-]+\]: |\{\s*"version": 1,\s*"root":' % DIFF.pattern
)


def by_name(name: str) -> FileKind | Hint:
    stem, _, suffix = name.rpartition(".")
    if not stem:
        is_prose = _PROSE_NAME.fullmatch(name) or name.startswith(".git")
        return Hint.NO_CODE if is_prose else Hint.UNKNOWN if _SCRIPT_NAME.fullmatch(name) else Hint.BARE
    meaning = _BY_SUFFIX.get(suffix.lower(), Hint.UNKNOWN)
    if meaning is Hint.RARELY_CODE and "." in stem and isinstance(by_name(stem), FileKind):
        return Hint.UNKNOWN  # kernel.cu.txt
    if meaning is Hint.UNKNOWN and name.endswith("~"):
        return Hint.NO_CODE
    return meaning


def by_content(hint: FileKind | Hint, text: bytes) -> FileKind | None:
    """The kind of a file with this name and text, or None if it holds no code."""
    if isinstance(hint, FileKind):
        return hint
    if hint is Hint.NO_CODE or is_binary(text) or QUOTED_CODE.match(text):
        return None
    if hint is Hint.AMBIGUOUS:
        return FileKind.OTHER if b"shared::cluster" in text or _KERNEL.search(text) else None
    if hint is Hint.RARELY_CODE:
        if _KERNEL.search(text) or _INSTANCE.search(text) or (_COPY.search(text) and b"[examples]" not in text):
            return FileKind.OTHER
        return FileKind.BUILD if len(text) <= SETTINGS_BYTES or _MORE_THAN_DATA.search(text) else None
    if hint is Hint.BARE and text.startswith(b"#!"):
        return FileKind.PYTHON if _PYTHON_SCRIPT.match(text) else FileKind.OTHER
    if hint is Hint.BARE and (_C_HEADER.search(text) or _KERNEL.search(text)) and not _COMMAND.search(text):
        return FileKind.CUDA
    return FileKind.OTHER


def may_be_built(name: str) -> bool:
    """Of a file that was taken for no code. One with no suffix is a program, or a licence."""
    stem, _, suffix = name.rpartition(".")
    return bool(stem and suffix) and suffix.lower() not in _NEVER_BUILT_SUFFIXES


def is_binary(text: bytes) -> bool:
    return text.find(b"\0", 0, 8000) >= 0


def is_a_template_of_cpp(name: str) -> bool:
    """Such as `config.h.in`."""
    return _TEMPLATE_OF_CPP.search(name) is not None
