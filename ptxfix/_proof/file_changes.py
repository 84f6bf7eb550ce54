"""How a build may change which code a unit reads: by writing a file, by a patch, or by putting in another file."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache, cached_property, lru_cache

from ptxfix._cuda.includes import is_header
from ptxfix._cuda.tree import Tree
from ptxfix._source import Source
from ptxfix._workspace import CPP_SUFFIX, FileKind

_MOVER = rb"\b(?:cp|mv|ln|rsync|install(?=\ )|copy\w*|COPY_FILE)"
# An editor of text, another script, a file that is opened to be written, or one of C++ that is moved or put out.
_WRITES = re.compile(
    rb"""(?i:\b(?:g?sed|perl|[gm]?awk|m4|tee|envsubst)\b(?!\.)) | \bpatch\ +[-<$] | \.(?:py|sh|pl|rb|js|lua)\b
       | \b(?i:configure_file)\b | \b(?i:file)\s*\(\s*(?:READ|WRITE|APPEND|CO[PN]|GENERATE|RENAME)
       | \bOUTPUT\b | \b(?:Set-Content|Out-File|Copy-Item)\b | open\(.*["']>
       | (?:%b\ .*|\s>>?\ *\S*)(?:%b|\$[<^]|\ \.$) | \s>>?\ *"?\$"""
    % (_MOVER, CPP_SUFFIX),
    re.VERBOSE | re.MULTILINE,
)
_PYTHON_WRITES = re.compile(
    rb"""["'][wa][bt+]*["']\s*[,)]|\.write_(?:text|bytes)\(|\b(?:shutil\.(?:copy|move)|os\.(?:replace|rename))"""
    rb"""|["'](?:sed|perl|patch|cp)["' ]"""
)
_EDITS_ANY_FILE = re.compile(rb"^(?=.*\b(?:sed|perl|awk) )(?=.*[$*]).*%b" % CPP_SUFFIX, re.MULTILINE)
_MOVES_A_FILE = re.compile(rb"(?:%b[ (]|-include \S*\$).*%b" % (_MOVER, CPP_SUFFIX))
_PICKS_A_FILE = re.compile(rb"(?:=|-include) *[\w./-]+%b" % CPP_SUFFIX)
_CUTS_A_PAGE = re.compile(rb"\.(?:md|rst|org|html|tex) (?=.*> *\S+%b)" % CPP_SUFFIX)
_JOINS_UNITS = re.compile(rb"UNITY_BUILD[ =:]|unity[= ]on|\bcat .*\.cu\b")
_FILE_NAME = re.compile(rb"[\w-]+\.\w+")
_PROGRAMS = (".py", ".sh", ".bash", ".ps1", ".bat", ".cmd", ".pl", ".rb", ".js", ".lua", ".rs")
_KEPT_SETS = 64


class FileChanges:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self.spare_for = lru_cache(_KEPT_SETS)(self._spare_for)
        self._as_a_writer = cache(self._with_its_programs)
        self._rewriting_one = cache(lambda source: list(self._scripts_that_write(source)))

    @cached_property
    def _build_files(self) -> list[Source]:
        """The scripts that are neither Python nor templates of C++."""
        tree = self._tree
        texts = (each for each in tree.includes.texts if tree.workspace.kind(each) in (FileKind.BUILD, FileKind.OTHER))
        own = (each for each in texts if not tree.is_library(each) and each not in tree.scripts.unused_headers)
        return [each for each in own if b"__global__" not in each.text and not each.name.endswith(".json")]

    @cached_property
    def spare_files(self) -> frozenset[Source]:
        """Those that a build may force into any unit, copy over another, or join to another."""
        tree = self._tree
        counts = Counter(each.path.name for each in tree.includes.sources)
        may_join = any(_JOINS_UNITS.search(each.text) for each in self._build_files)

        def is_spare(source: Source) -> bool:
            name = source.path.name
            return name in self._picked or (self.may_move and counts[name] > 1) if is_header(source) else may_join

        return tree.scripts.unused_headers.union(filter(is_spare, tree.own(frozenset(tree.includes.sources))))

    @property
    def may_move(self) -> bool:
        """Whether a script moves a file of C++, or forces in one whose name it computes."""
        return bool(self._moves)

    def _spare_for(self, files: frozenset[Source]) -> frozenset[Source]:
        """A header that some unit includes is copied only over one of its own name, unless a script picks it."""
        unused, names = self._tree.scripts.unused_headers, {each.path.name for each in files} | self._picked
        return frozenset(
            each for each in self.spare_files if each in unused or not is_header(each) or each.path.name in names
        )

    @cached_property
    def _picked(self) -> set[str]:
        lines = (line for each in self._build_files for line in _PICKS_A_FILE.findall(each.text))
        lists = (*map(_FILE_NAME.findall, lines), *(names for _, names in self._moves))
        return {os.fsdecode(name) for names in lists for name in names}

    @cached_property
    def applied_patches(self) -> list[Source]:
        """A script spells the name, the folder or a wildcard of each. Others are diffs that someone saved."""

        def is_spelled(patch: Source) -> bool:
            spellings = (patch.path.name, f"*{patch.path.suffix}", *patch.name.split("/")[-2:-1])
            return any(os.fsencode(each) in script.text for each in spellings for script in scripts)

        words = (b"patch", b"patches", b"apply", b"am")
        scripts = [each for word in words for each in self._tree.scripts.spelling(word)]
        scripts += self._tree.workspace.instructions
        return list(filter(is_spelled, self._tree.workspace.patches))

    @cached_property
    def cutting_prose(self) -> list[Source]:
        """Prose is not read, but a build may cut a unit out of it."""
        return [each for each in self._build_files if _CUTS_A_PAGE.search(each.text)]

    def copying(self, header: Source) -> Iterator[Source]:
        """The scripts that may put it, or a header that includes it, in the place of another."""
        tree = self._tree
        names = {os.fsencode(each.path.name) for each in tree.includes.above(header) if is_header(each)}
        for script, moved in self._moves:
            if not names.isdisjoint(moved[:-1]):
                yield script

    @cached_property
    def _moves(self) -> list[tuple[Source, list[bytes]]]:
        """The file names in each command that moves C++."""
        scripts = (*self._build_files, *self._tree.workspace.instructions)
        return [(each, _FILE_NAME.findall(line)) for each in scripts for line in _MOVES_A_FILE.findall(each.text)]

    def naming_a_header(self, files: frozenset[Source]) -> Iterator[Source]:
        """The programs that do, with or without a sign of writing. No compiler is given a header's name."""
        tree = self._tree
        for header in filter(is_header, tree.own(files)):
            holders = tree.scripts.words.holding_phrase(os.fsencode(header.path.name))
            yield from (each for each in holders if each.name.endswith(_PROGRAMS))

    def rewriting(self, files: frozenset[Source]) -> list[Source]:
        """The scripts and patches that may change one of these files, and the programs that they run to do so."""
        by_name = (script for each in self._tree.own(files) for script in self._rewriting_one(each))
        return list(dict.fromkeys([*by_name, *self._editing_any_file]))

    @cached_property
    def _editing_any_file(self) -> list[Source]:
        """By a wildcard or a variable."""
        scripts = (
            each for each in self._build_files if any(word in each.text for word in (b"sed ", b"perl ", b"awk "))
        )
        return [each for each in scripts if _EDITS_ANY_FILE.search(each.text.replace(b"\\\n", b" "))]

    def _scripts_that_write(self, source: Source) -> Iterator[Source]:
        """Those that name it and show a sign of writing."""
        tree, name = self._tree, os.fsencode(source.path.name)
        for script in (each for each in tree.scripts.words.holding_phrase(name) if not tree.includes.is_cpp(each)):
            yield from self._as_a_writer(script)
        for page in (each for each in tree.workspace.instructions if name in each.text):
            yield from [page] * any(name in line and _WRITES.search(line) for line in page.text.splitlines())
        yield from (each for each in self.applied_patches if re.search(rb"\+\+\+ .*%b" % re.escape(name), each.text))

    def _with_its_programs(self, script: Source) -> list[Source]:
        """Nothing, if it writes no file."""
        if self._tree.workspace.kind(script) is FileKind.PYTHON:
            return [script] if _PYTHON_WRITES.search(script.text) else []
        names = set(map(os.fsdecode, _FILE_NAME.findall(script.text)))
        makes_a_unit = any(each.endswith(".cu") and not self._tree.includes.has_file(each) for each in names)
        if not makes_a_unit and not _WRITES.search(script.text):
            return []
        return [script, *(each for each in self._tree.includes.texts if each.path.name in names)]
