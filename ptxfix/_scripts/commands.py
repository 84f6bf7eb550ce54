"""What the commands of a script or a page may do, by their words alone."""

import os
import re
from collections.abc import Iterator
from functools import cache, cached_property

from ptxfix._cuda.tree import Tree
from ptxfix._scripts import paths
from ptxfix._scripts.loaders import splices
from ptxfix._source import Source, Span
from ptxfix._workspace import CPP_SUFFIX, FileKind

MOVER = rb"\b(?:cp|mv|ln|rsync|install(?=\ )|copy\w*|COPY_FILE)"
_SCRIPT = rb"\.(?:py|sh|pl|rb|js|lua)\b"
# An editor of text, a script that is inline or given a variable, a file that is opened to be written, or C++ that is
# put out or piped in.
_WRITES_ITSELF = re.compile(
    rb"""(?i:\b(?:g?sed|perl|[gm]?awk|m4|envsubst|tee(?!(?:\ -a)?\ [\w./-]+\.(?:log|out|txt)$))\b(?!\.))
       | (?<![.\w])(?:ed|ex|cpp)\ - | cc\ -E | \bpatch\ +[-<$] | nvcc\b.*<\( | (?i:replace)\w*\( | %b.*\$
       | \b(?i:configure_file)\b | \b(?i:file)\s*\(\s*(?:READ|WRITE|APPEND|CO[PN]|GENERATE|RENAME)
       | \b(?:Set-Content|Out-File|Copy-Item)\b | open\(.*["']> | \b(?:python3?|node|ruby)\ +-[ce\s]
       | (?:%b\ .*|\s>>?\ *\S*)(?:%b|\$[<^a-z]|\ \.$) | \s>>?\ *"?\$ | (?:nvcc|ptxas)\b.*\ -(?!\S)"""
    % (_SCRIPT, MOVER, CPP_SUFFIX),
    re.VERBOSE | re.MULTILINE,
)
_WRITES = re.compile(rb"%b | \bOUTPUT\b | %b" % (_SCRIPT, _WRITES_ITSELF.pattern), _WRITES_ITSELF.flags)
_PYTHON_WRITES = (  # apart, since each is then found by its first byte
    re.compile(rb"""["'](?:(?:[wa]|r[bt]?\+)[bt+]*["']\s*[,)]|(?:sed|perl|patch|cp)["' ])"""),
    re.compile(
        rb"\.(?:write_(?:text|bytes)\(|(?<=\bshutil\.)(?:copy|move)|(?<=\bos\.)(?:replace|rename)|(?<=\bfileinput\.))"
    ),
    re.compile(rb"FileInput\("),
)
CPP_FILE = re.compile(CPP_SUFFIX)
_EDITS_WHAT_IT_FINDS = re.compile(rb"(?:xargs|-exec) .*\b(?:sed|perl) ")
_EDITOR = re.compile(rb"\b(?:sed|perl) ")
_IN_PLACE = re.compile(_EDITOR.pattern + rb".*-p?i")
_RUNS_PYTHON = re.compile(rb"(?:python[\d.]* +(?:-\w+ +)*|[Rr]un +`?+(?!python)|\./)(?:[\w.-]*[/.](?!py\b))*([\w-]+)")
_UNIT_SUFFIX = re.compile(rb"\.cu\b")
_UNIT = re.compile(rb"(?<![\w$}%)*-])[\w-]+\.cu(?![\w.])")
BUILD_SYSTEM_FILE = re.compile(
    r"(?i:file|^makefile\.\w+|^cmakelists\.txt|\.(?:cmake|mk|make|ninja|bazel)|^meson\.build|^BUILD|^MANIFEST\.in)$"
)
_RECIPE = re.compile(rb"(?m)^\t.*|^ +command *=.*|\bCOMMAND\b[^()]*|\$\(shell .*")
_TAKES_ANY_FILE = re.compile(rb"\b(?:custom_target|run_command|generator|genrule|run_binary)\(")  # in Meson or Bazel
_WRITES_NO_HEADER = re.compile(rb"(?i)\s*(?:command\W+)?[@-]*(?:\S*(?:cc|cxx|\+\+|ncu|nsys)|(?:rm|mkdir|echo|ar)\s)")
_PROGRAM_SUFFIXES = (".py", ".sh", ".bash", ".ps1", ".bat", ".cmd", ".pl", ".rb", ".js", ".lua", ".rs")


class Commands:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self.sign_of_writing = cache(self._sign_of_writing)

    @cached_property
    def build_files(self) -> list[Source]:
        """The scripts that are neither Python nor templates of C++."""
        tree = self._tree
        texts = (each for each in tree.includes.texts if tree.workspace.kind(each) in (FileKind.BUILD, FileKind.OTHER))
        own = (each for each in texts if not tree.is_library(each) and each not in tree.scripts.unused_headers)
        scripts = (each for each in own if not each.name.endswith(".json"))
        return [each for each in scripts if b"__global__" not in each.text or not self._is_a_template(each)]

    def _is_a_template(self, text: Source) -> bool:
        return self._tree.includes.is_configured(text) or CPP_FILE.search(os.fsencode(text.name)) is not None

    @cached_property
    def changing_any_file(self) -> list[Source]:
        scripts = (each for each in self.build_files if _takes_any_file(each.text) and _WRITES_ITSELF.search(each.text))
        pages = (page for page, line in self.editors_in_prose if _IN_PLACE.search(line) and _takes_any_file(line))
        return [*scripts, *dict.fromkeys(pages), *self._editors_that_a_page_runs()]

    def _editors_that_a_page_runs(self) -> Iterator[Source]:
        """In Python. One that a script runs counts through that script, and one that compiles is among `loaders`."""
        tree = self._tree
        stems = {os.fsdecode(stem) for page in tree.workspace.prose for stem in _RUNS_PYTHON.findall(page.text)}
        for program in (each for stem in sorted(stems) for each in tree.includes.named(f"{stem}.py")):
            if paths.COMPUTED_FILE.search(program.text) and splices(program) and self.writes(program):
                yield program

    @cached_property
    def editors_in_prose(self) -> list[tuple[Source, bytes]]:
        """Each command with its page."""
        pages = (each for each in self._tree.workspace.prose if b"sed " in each.text or b"perl " in each.text)
        return [(page, line) for page in pages for line in lines_of(page) if _EDITOR.search(line)]

    def writes(self, script: Source) -> bool:
        return self.sign_of_writing(script).end > 0

    def _sign_of_writing(self, script: Source) -> Span:
        """For people: its first, or else the script's start."""
        patterns = _PYTHON_WRITES if self._tree.workspace.kind(script) is FileKind.PYTHON else [_WRITES]
        signs = filter(None, (each.search(script.text) for each in patterns))
        return next((Span(script, each.start(), each.end()) for each in signs), Span(script, 0, 0))

    def page_writes_a_unit(self, page: Source) -> bool:
        return any(self.names_a_missing_unit(line) and may_write(line) for line in lines_of(page) if b".cu" in line)

    def names_a_missing_unit(self, text: bytes) -> bool:
        names = _UNIT.findall(paths.without_comments(text)) if _UNIT_SUFFIX.search(text) else ()
        return not all(self._tree.includes.named(os.fsdecode(each)) for each in names)


def _takes_any_file(text: bytes) -> bool:
    is_computed = CPP_FILE.search(text) and paths.COMPUTED_NAME.search(text)
    return bool(is_computed or ((b"xargs" in text or b"-exec" in text) and _EDITS_WHAT_IT_FINDS.search(text)))


def may_write(command: bytes) -> bool:
    return _WRITES.search(command) is not None


def runs_an_editor(script: Source) -> bool:
    return _EDITOR.search(paths.without_comments(script.text)) is not None


def hands_on(header: bytes, script: Source) -> bool:
    """Whether a command may be given the header, by a variable too, or is there to make it. No compiler needs it."""
    text, name = paths.without_comments(script.text), re.escape(header)
    if script.name.endswith(_PROGRAM_SUFFIXES) or text.startswith(b"#!"):
        return header in text
    if header not in text or not BUILD_SYSTEM_FILE.search(script.path.name):
        return False
    is_a_target = re.search(rb"(?m)^\S*%b\b[^:=\n]*:(?!=)" % name, text)
    commands = (each for recipe in _RECIPE.findall(text.replace(b"\\\n", b" ")) for each in re.split(rb"&&|;", recipe))
    is_given = any(header in each or (b"$" in each and not _WRITES_NO_HEADER.match(each)) for each in commands)
    return bool(is_a_target or is_given or _TAKES_ANY_FILE.search(text))


def lines_of(page: Source) -> list[bytes]:
    """Its lines, as a shell joins them."""
    return page.text.replace(b"\\\r\n", b" ").replace(b"\\\n", b" ").splitlines()
