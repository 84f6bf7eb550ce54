"""Python that reads C++ by a name which it computes, and hands the text to a compiler. It may change any file."""

import os
import re
from collections.abc import Iterable

from ptxfix._cuda.tree import Tree
from ptxfix._scripts.paths import COMPUTED_FILE
from ptxfix._source import Source, Span
from ptxfix._workspace import JITS, FileKind

NAMES_A_COMPILER = re.compile(rb"%b|Nvrtc|[\"']nvcc(?: |[\"'],)" % b"|".join(JITS))
COMPILER_WORDS = (*JITS, b"nvrtcCreateProgram", b"compile_using_nvrtc", b"_compile_kernel", b"Program")
COMPILES = re.compile(
    rb"""(?:RawModule|RawKernel|SourceModule|load_inline|CreateProgram|using_nvrtc|\bnvrtc\.\w+)\("""
    rb"""|Program\(.*["']c\+\+|nvrtcCreateProgram[,)]|_compile_kernel\((?<=cuda\._compile_kernel\()"""
)
_RUNNER_WORDS = b"subprocess system popen".split()
_NVCC_COMMAND = re.compile(rb"""["']nvcc(?:["']\)*,\s*(?:f?["']-\w|\*)| (?:.* )?-\w)""")
_READER_WORDS = b"open read_text read_bytes".split()
READS = re.compile(
    rb"\.read(?:lines|_text|_bytes)?\(|open\((?:(?<=\bin open\()|(?<=\bjoin\(open\())"
    rb"|ifstream\b|fread\b(?<!\wfread)|FileInput\b|fileinput\b"
)
_EDITS = re.compile(rb"(?:(?<!os\.)replace|substitute|partition|\.(?:subn?|format|render|insert|split))\(|[dt]\(\) *%")
_IMPORT = re.compile(rb"^[ \t]*(?:from|import) ([\w.]+)", re.MULTILINE)
_DEFINITION = re.compile(rb"^(?:def|class) +(\w+)", re.MULTILINE)


def splices(program: Source) -> bool:
    """Whether it reads a file and changes the text. What it puts in may come from anywhere."""
    return bool(READS.search(program.text)) and edits_text(program)


def edits_text(program: Source) -> bool:
    return _EDITS.search(program.text) is not None


def loaders(tree: Tree) -> list[Span]:
    """The reading and the compiling may each be left to another module."""
    jits = compiling(tree)
    readers = (each for each in python_with(tree, _READER_WORDS) if jits and READS.search(each.text))
    reading = doing(tree, readers, COMPUTED_FILE)
    both = sorted(jits.keys() & reading.keys(), key=lambda each: each.name)
    return [span for each in both for span in (jits[each], reading[each], Span(each, 0, 0))]


def imported_by(tree: Tree, module: Source) -> set[Source]:
    """By the last two parts of each name, wherever the package lies."""
    paths = (os.fsdecode(b"/".join(each.strip(b".").split(b".")[-2:])) for each in _IMPORT.findall(module.text))
    endings = (f"{path}{ending}" for path in paths for ending in (".py", "/__init__.py"))
    return {
        it
        for each in endings
        for it in tree.includes.named(each.rpartition("/")[2])
        if f"/{it.name}".endswith(f"/{each}")
    }


def it_or_an_importer_does(tree: Tree, module: Source, action: re.Pattern[bytes]) -> bool:
    users = python_with(tree, [os.fsencode(module.path.stem)])
    doers = (each for each in (module, *users) if action.search(each.text))
    return any(each is module or module in imported_by(tree, each) for each in doers)


def compiling(tree: Tree) -> dict[Source, Span]:
    runners = python_with(tree, _RUNNER_WORDS)
    return doing(tree, python_with(tree, COMPILER_WORDS), COMPILES) | doing(tree, runners, _NVCC_COMMAND)


def opening_by_suffix(tree: Tree, suffix: bytes) -> list[Span]:
    """Where one module both computes such a name and names a compiler, however it reads and compiles."""
    pattern = re.compile(rb"""(?:open|glob|Path)\([^\n]*(?:[*}]|%%s|\+ *["'])%b["']""" % re.escape(suffix))
    modules = (each for each in python_with(tree, [suffix[1:]]) if any(suffix + it in each.text for it in (b'"', b"'")))
    matches = ((each, pattern.search(each.text)) for each in modules)
    return [Span(each, *found.span()) for each, found in matches if found and NAMES_A_COMPILER.search(each.text)]


def doing(tree: Tree, modules: Iterable[Source], action: re.Pattern[bytes]) -> dict[Source, Span]:
    """Where each module does it, or has it done by a function that it imports."""
    found: dict[Source, Span] = {}
    for module in modules:
        package = module.path.parent.name if module.path.stem == "__init__" else module.path.stem
        imports = re.compile(rb"^[ \t]*(?:from|import) .*\b%b\b" % re.escape(os.fsencode(package)), re.MULTILINE)
        for place in action.finditer(module.text):
            name = _DEFINITION.findall(module.text, 0, place.start())[-1:]
            users = (each for each in python_with(tree, name) if imports.search(each.text))
            found |= dict.fromkeys((module, *users), Span(module, *place.span()))
    return found


def python_with(tree: Tree, words: Iterable[bytes]) -> list[Source]:
    holders = dict.fromkeys(each for word in words for each in tree.scripts.spelling(word))
    return [each for each in holders if tree.workspace.kind(each) is FileKind.PYTHON]
