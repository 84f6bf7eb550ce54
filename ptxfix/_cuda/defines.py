"""Where each macro is defined or undefined, whichever `#if` arms are live."""

import re
import sys
from collections.abc import Sequence, Set

from ptxfix._cuda.files import Directive, File
from ptxfix._cuda.includes import Includes
from ptxfix._cuda.lexer import BLANKS, offsets_of, respelled
from ptxfix._cuda.macros import Macro
from ptxfix._source import Source

_DEFINE = re.compile(rb"#%b(?:define|undef)\b%b([\w$\x80-\xff]+)" % (BLANKS, BLANKS))


class Defines:
    def __init__(self, includes: Includes) -> None:
        self.includes = includes
        self._searched: set[Source] = set()
        self._definers: dict[bytes, set[Source]] = {}
        self._near_searched: set[Source] = set()
        self.forget()

    def forget(self) -> None:
        """All that refers to files."""
        self._files: dict[Source, File] = {}
        self._directives: dict[tuple[str, Source], list[Directive]] = {}
        self._macros: dict[Directive, Macro | None] = {}
        self._candidates_at: dict[tuple[str, File, int], list[tuple[Directive, bool]]] = {}

    def file(self, source: Source) -> File:
        if source not in self._files:
            self._files[source] = File(source)
        return self._files[source]

    def among(self, words: Set[bytes], source: Source) -> set[bytes]:
        """The words that may be macros in a unit with this file."""
        near = self._search_near(source)
        return {word for word in words & self._definers.keys() if not self._definers[word].isdisjoint(near)}

    def definers(self, name: str, source: Source) -> set[Source]:
        """A superset, by bytes alone, of the files that define or undefine a macro in the units with this file."""
        near = self._search_near(source)
        return self._definers.get(name.encode("latin-1"), set()) & near

    def _search_near(self, source: Source) -> frozenset[Source]:
        near = self.includes.near(source)
        if source not in self._near_searched:
            self._near_searched.add(source)
            for each in near - self._searched:
                for name in _DEFINE.findall(respelled(each.text)):
                    self._definers.setdefault(name, set()).add(each)
            self._searched |= near
        return near

    def macro(self, directive: Directive) -> Macro | None:
        if directive not in self._macros:
            self._macros[directive] = Macro.of(directive) if directive.name == "define" else None
        return self._macros[directive]

    def candidates(self, name: str, file: File, offset: int) -> list[tuple[Directive, bool]]:
        """The directives that may decide a macro here, latest first, and whether this file itself leads to each."""
        key = (name, file, file.directives_before(offset - 1))
        if key not in self._candidates_at:
            self._candidates_at[key] = self._find_candidates(name, file, offset)
        return self._candidates_at[key]

    def _find_candidates(self, name: str, file: File, offset: int) -> list[tuple[Directive, bool]]:
        source, includes = file.source, self.includes
        placed = [(each.start, each) for each in self.of(name, source) if each.start < offset]
        outside = []
        for other in sorted(self.definers(name, source) - {source}, key=lambda each: each.name):
            ways_in = [
                each.offset
                for each in includes.of(source)
                if each.offset < offset and not includes.above(other).isdisjoint(each.targets)
            ]
            ways_out = [
                each.offset for each in includes.of(other) if not includes.above(source).isdisjoint(each.targets)
            ]
            directives = self.of(name, other)
            if ways_in and ways_out:  # they include each other, so either may be read first
                outside += [(each, False) for each in directives]
                continue
            if name not in self.file(other).restored_macros:
                directives = _lasting(directives, () if ways_in else ways_out)
            for directive in directives:
                if ways_in:
                    placed.append((ways_in[-1], directive))
                else:
                    outside.append((directive, False))
        placed.sort(key=lambda each: (each[0], each[1].start), reverse=True)
        return [(directive, True) for _, directive in placed] + outside

    def of(self, name: str, source: Source) -> list[Directive]:
        if (name, source) not in self._directives:
            file = self.file(source)
            starts = offsets_of(name.encode("latin-1"), file.masked)
            directives = dict.fromkeys(filter(None, map(file.directive_at, starts)))
            _ = file.groups  # gives each directive its arm
            self._directives[name, source] = [
                each
                for each in directives
                if each.name in ("define", "undef") and each.tokens and each.tokens[0].text == name
            ]
        return self._directives[name, source]


def _lasting(directives: Sequence[Directive], includes: Sequence[int]) -> list[Directive]:
    """Those of a file's directives that can be in effect at one of these includes, or with none after the file."""
    lasting: dict[Directive, None] = {}
    for offset in includes or [sys.maxsize]:
        before = [each for each in directives if each.start < offset]
        for position, directive in enumerate(before):
            later = before[position + 1 :]
            if not any(
                each.arm is None or (directive.arm and each.arm in directive.arm.with_ancestors()) for each in later
            ):
                lasting[directive] = None
    return list(lasting)
