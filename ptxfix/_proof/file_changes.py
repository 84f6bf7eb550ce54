"""The scripts and patches that may change a unit's files, or write a unit of their own."""

import os
import re
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import chain

from ptxfix._cuda.includes import is_header
from ptxfix._cuda.tree import Tree
from ptxfix._proof import paths
from ptxfix._proof.loaders import edits_text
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
       | \b(?:Set-Content|Out-File|Copy-Item)\b | open\(.*["']> | \b(?:python3?|node|ruby)\ +-[ce\s] | nvcc\b.*\ -(?!\S)
       | (?:%b\ .*|\s>>?\ *\S*)(?:%b|\$[<^]|\ \.$) | \s>>?\ *"?\$"""
    % (_SCRIPT, MOVER, CPP_SUFFIX),
    re.VERBOSE | re.MULTILINE,
)
_WRITES = re.compile(rb"%b | \bOUTPUT\b | %b" % (_SCRIPT, _WRITES_ITSELF.pattern), _WRITES_ITSELF.flags)
_PYTHON_WRITES = (  # apart, since each is then found by its first byte
    re.compile(rb"""["'](?:[wa][bt+]*["']\s*[,)]|(?:sed|perl|patch|cp)["' ])"""),
    re.compile(
        rb"\.(?:write_(?:text|bytes)\(|(?<=\bshutil\.)(?:copy|move)|(?<=\bos\.)(?:replace|rename)|(?<=\bfileinput\.))"
    ),
)
_APPLIES_ANY = re.compile(rb"""(?i:git)\w*\b.*\b(?:apply|am)\b|(?:^|[\t|;&"'] *)patch(?: +[-<$]|$)""", re.MULTILINE)
_CPP_WRITES = re.compile(rb'\bo?fstream\b(?!>)|"(?:[wa]|rb?\+)[b+]*"\s*\)')
_MAIN = re.compile(rb"int\s+main\b")
_CHECKS_OUT = re.compile(rb"git\b.*\b(?:checkout|restore|show)\b.*")
_GLOBS_UNITS = re.compile(rb"""glob\(.*[*?]\.cu\b|(?:listdir|iterdir|walk)\(.*["\']\.cu""")
_CPP_FILE = re.compile(CPP_SUFFIX)
_ANY_PTX = re.compile(rb"%b\.ptx\b" % paths.COMPUTED_STEM)
_ANY_FILE = re.compile(rb"%b|(?:xargs|-exec) .*\b(?:sed|perl) " % paths.COMPUTED_NAME.pattern)
_IN_PLACE = re.compile(rb"\b(?:sed|perl) .*-p?i")
_UNIT_SUFFIX = re.compile(rb"\.cu\b")
_UNIT = re.compile(rb"(?<![\w$}%)*-])[\w-]+\.cu(?![\w.])")
_TEXT_OF_A_HEADER = re.compile(rb"#pragma once|#define [\w{%]|__device__|constexpr [\w: ]+ [\w{}%]+ *=")
_COMPUTED_HEADER = re.compile(rb"""["'/](?:\{[^{}]*\}|%s|\*)?\.(?:h|hpp|cuh|inc)["']""")
_HAS_RECIPES = re.compile(r"(?i)make|\.mk$|file$")
_PROGRAMS = (".py", ".sh", ".bash", ".ps1", ".bat", ".cmd", ".pl", ".rb", ".js", ".lua", ".rs")


class FileChanges:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self.sign_of_writing = cache(self._sign_of_writing)
        self._as_a_writer = cache(self._with_its_programs)
        self._naming_one = cache(lambda source: list(self._scripts_that_write(source)))

    @cached_property
    def build_files(self) -> list[Source]:
        """The scripts that are neither Python nor templates of C++."""
        tree = self._tree
        texts = (each for each in tree.includes.texts if tree.workspace.kind(each) in (FileKind.BUILD, FileKind.OTHER))
        own = (each for each in texts if not tree.is_library(each) and each not in tree.scripts.unused_headers)
        scripts = (each for each in own if not each.name.endswith(".json"))
        return [each for each in scripts if b"__global__" not in each.text or not self._is_a_template(each)]

    def _is_a_header(self, source: Source) -> bool:
        return is_header(source) and self._tree.includes.is_cpp(source)

    def _is_a_template(self, text: Source) -> bool:
        return self._tree.includes.is_configured(text) or _CPP_FILE.search(os.fsencode(text.name)) is not None

    @cached_property
    def applied_patches(self) -> list[Source]:
        """All, if a script applies any; else those whose name, folder or wildcard it spells. Others were only saved."""

        def is_spelled(patch: Source) -> bool:
            spellings = (patch.path.name, f"*{patch.path.suffix}", *patch.name.split("/")[-2:-1])
            return any(os.fsencode(each) in script.text for each in spellings for script in scripts)

        words = (b"patch", b"patches", b"apply", b"am")
        scripts = [each for word in words for each in self._tree.scripts.spelling(word)]
        scripts += self._tree.workspace.prose
        patches = self._tree.workspace.patches
        if patches and any(_APPLIES_ANY.search(each.text) for each in scripts):
            return list(patches)
        return list(filter(is_spelled, patches))

    def rewriting(self, files: frozenset[Source]) -> list[Source]:
        """The scripts and patches that may change one of these files, and the programs that they run to do so."""
        unnamed = map(self._as_a_writer, paths.leading_to(self._changing_any_file, self._tree.own(files)))
        generators = self.header_generators if any(map(self._is_a_header, files)) else ()
        return list(dict.fromkeys(chain(self.naming(files), generators, *unnamed)))

    @cached_property
    def header_generators(self) -> list[Source]:
        """The programs that write a header's text, to a file whose name they are given or work out."""
        tree = self._tree
        holders = (
            each for word in (b"pragma", b"define", b"__device__", b"constexpr") for each in tree.scripts.spelling(word)
        )
        programs = (each for each in dict.fromkeys(holders) if tree.workspace.kind(each) is FileKind.PYTHON)
        unnamed = (each for each in programs if not _CPP_FILE.search(each.text) or _COMPUTED_HEADER.search(each.text))
        writing = (each for each in unnamed if _TEXT_OF_A_HEADER.search(each.text) and self.writes(each))
        return [each for each in writing if not tree.workspace.dependency(each)]

    def checking_out(self, files: frozenset[Source]) -> Iterator[Source]:
        """The scripts that take one of them from another revision, which is not read."""
        names = {each.path.name for each in files}
        return (script for script, taken in self._checked_out.items() if not names.isdisjoint(taken))

    @cached_property
    def _checked_out(self) -> dict[Source, list[str]]:
        scripts = self._tree.scripts.spelling(b"git")
        return {each: paths.file_names(b"\n".join(_CHECKS_OUT.findall(each.text))) for each in scripts}

    def may_edit(self, files: frozenset[Source]) -> bool:
        """Whether a build file may change one of them."""
        own = self._tree.own(files)
        return any(each.path.name in self._edited for each in own) or bool(
            paths.leading_to(self._changing_any_file, own)
        )

    @cached_property
    def _edited(self) -> set[str]:
        scripts = (each for each in self.build_files if _CPP_FILE.search(each.text) and self._as_a_writer(each))
        return {name for each in scripts for name in paths.file_names(each.text)}

    def naming(self, files: frozenset[Source]) -> Iterator[Source]:
        """Those that do so by its name."""
        return (script for each in self._tree.own(files) for script in self._naming_one(each))

    @cached_property
    def changing_ptx(self) -> list[Source]:
        """The scripts and programs that may change any PTX file, whose name they need not spell."""
        workspace = self._tree.workspace
        others = [each for each in workspace.sources if workspace.kind(each) is not FileKind.PTX]
        holders = [each for each in others if b".ptx" in each.text]
        editors = (each for each in others if self.loading_ptx and b"ptx" in each.text.lower() and edits_text(each))
        return [*editors, *(each for each in holders if _ANY_PTX.search(each.text) and self.writes(each))]

    @cached_property
    def loading_ptx(self) -> list[Source]:
        """The programs, as against build scripts, that name a PTX file."""
        workspace = self._tree.workspace
        holders = (each for each in workspace.sources if b".ptx" in each.text and not each.name.endswith(".sh"))
        return [each for each in holders if workspace.kind(each) not in (FileKind.PTX, FileKind.BUILD)]

    def naming_a_header(self, files: frozenset[Source]) -> Iterator[Source]:
        """The programs that do, with or without a sign of writing. No compiler is given a header's name."""
        tree = self._tree
        for name in (os.fsencode(each.path.name) for each in tree.own(files) if is_header(each)):
            yield from (each for each in tree.scripts.words.holding_phrase(name) if each.name.endswith(_PROGRAMS))

    @cached_property
    def tools(self) -> list[Source]:
        """The programs in plain C++ that write files, whose names they may compute."""
        holders = {each for word in (b"ofstream", b"fstream", b"fopen") for each in self._tree.words.holding(word)}
        programs = (each for each in self._tree.own(frozenset(holders)) if _MAIN.search(each.text))
        return [each for each in programs if _CPP_WRITES.search(each.text) and not each.name.endswith(".cu")]

    def generators(self, files: frozenset[Source]) -> list[Source]:
        """The scripts that write a unit of their own, and may take these files into it."""
        return paths.leading_to(self._generators, self._tree.own(files))

    def may_join(self, files: frozenset[Source]) -> bool:
        """Whether a generator may make one unit of several."""
        return any(each in self.build_files or _GLOBS_UNITS.search(each.text) for each in self.generators(files))

    @cached_property
    def _generators(self) -> list[Source]:
        tree = self._tree
        texts = (each for each in tree.scripts.spelling(b"cu") if not tree.includes.is_cpp(each))
        scripts = (each for each in texts if not each.name.endswith(".json"))
        pages = (each for each in tree.workspace.prose if any(map(self._writes_a_unit, _commands(each))))
        return [*(each for each in scripts if self._names_a_missing_unit(each.text) and self.writes(each)), *pages]

    @cached_property
    def _changing_any_file(self) -> list[Source]:
        """Python is left to `loaders`."""
        scripts = (
            each for each in self.build_files if _ANY_FILE.search(each.text) and _WRITES_ITSELF.search(each.text)
        )
        pages = (each for each in self._tree.workspace.prose if b" -i" in each.text or b" -pi" in each.text)
        return [*scripts, *(page for page in pages if any(map(_edits_any_file, _commands(page))))]

    def _scripts_that_write(self, source: Source) -> Iterator[Source]:
        """Those that name it and show a sign of writing."""
        tree, name = self._tree, os.fsencode(source.path.name)
        is_data = tree.includes.is_cpp(source) and not _CPP_FILE.search(name)  # only its writer has cause to name it
        for script in (each for each in tree.scripts.words.holding_phrase(name) if not tree.includes.is_cpp(each)):
            is_given = is_data or (self._is_a_header(source) and script in self.build_files and _hands_on(name, script))
            yield from self._as_a_writer(script) or (self._and_its_programs(script) if is_given else ())
        for page in (each for each in tree.workspace.prose if name in each.text):
            yield from [page] * any(name in line and (is_data or _WRITES.search(line)) for line in _commands(page))
        yield from (
            each for each in self.applied_patches if re.search(rb"(?:\+\+\+|---) .*%b" % re.escape(name), each.text)
        )

    def _with_its_programs(self, script: Source) -> list[Source]:
        """Nothing, if it writes no file."""
        if self._tree.workspace.kind(script) is FileKind.PYTHON:
            return [script] if self.writes(script) else []
        if not self._names_a_missing_unit(script.text) and not self.writes(script):
            return []
        return self._and_its_programs(script)

    def _and_its_programs(self, script: Source) -> list[Source]:
        names = sorted(set(paths.file_names(script.text)))
        includes = self._tree.includes
        pages = (each for each in self._tree.workspace.prose if each.path.name in names)
        return [script, *pages, *(each for name in names for each in includes.named(name) if not includes.is_cpp(each))]

    def writes(self, script: Source) -> bool:
        return self.sign_of_writing(script).end > 0

    def _sign_of_writing(self, script: Source) -> Span:
        """For people: its first, or else the script's start."""
        patterns = _PYTHON_WRITES if self._tree.workspace.kind(script) is FileKind.PYTHON else [_WRITES]
        signs = filter(None, (each.search(script.text) for each in patterns))
        return next((Span(script, each.start(), each.end()) for each in signs), Span(script, 0, 0))

    def _writes_a_unit(self, line: bytes) -> bool:
        return self._names_a_missing_unit(line) and _WRITES.search(line) is not None

    def _names_a_missing_unit(self, text: bytes) -> bool:
        names = _UNIT.findall(paths.without_comments(text)) if _UNIT_SUFFIX.search(text) else ()
        return not all(self._tree.includes.named(os.fsdecode(each)) for each in names)


def _hands_on(header: bytes, script: Source) -> bool:
    """Whether a command may be given the header, or is there to make it. No compiler needs to be."""
    text, name = paths.without_comments(script.text), re.escape(header)
    if script.name.endswith(_PROGRAMS) or text.startswith(b"#!"):
        return header in text
    command = rb"(?m)^\t.*%b|^\S*%b\b[^:=\n]*:(?!=)|\bCOMMAND\b[^()]*%b" % ((name,) * 3)
    return bool(_HAS_RECIPES.search(script.path.name) and re.search(command, text))


def _commands(page: Source) -> list[bytes]:
    """Its lines, as a shell joins them."""
    return page.text.replace(b"\\\r\n", b" ").replace(b"\\\n", b" ").splitlines()


def _edits_any_file(command: bytes) -> bool:
    return bool(_IN_PLACE.search(command) and _ANY_FILE.search(command))
