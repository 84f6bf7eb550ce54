"""The operators that may be overloaded for an enum, found by bytes. The parser then reads only those."""

import re
from functools import cache

from ptxfix._frontends.cuda.files import Context
from ptxfix._frontends.cuda.preprocessor import Preprocessor
from ptxfix._frontends.cuda.search import Occurrence, Search
from ptxfix._frontends.cuda.survey import Places, Survey
from ptxfix._source import Source
from ptxfix._workspace.words import WORD

_ENUM = re.compile(rb"enum\s(?:[^;{}:,.]{0,80}[\s\])])?(\w+)\s*(?::[\w\s:]*)?\{")
_TYPEDEF = re.compile(rb"typedef\s+enum\b[^;{}]*\{[^{}]*\}\s*(\w+)")
_OPERATOR = re.compile(rb"operator\s*([-+*/%&|^~<>]+=?)\s*\((?![\w:\s]*stream)([^;{})]*)")
# A template for enums, or a macro that may be given one.
_FOR_ANY_ENUM = re.compile(rb"(?i)is_\w*(?:enum|flag)|underlying_type|bit_?mask|<\s*\w*enum\w*\s|\\\r?\n|#\s*define\s")
_HEAD_BYTES = 300

Operator = tuple[Occurrence, frozenset[bytes] | None]  # with the words of its parameters, or None for any enum


class Enums:
    def __init__(self, preprocessor: Preprocessor, search: Search, survey: Survey) -> None:
        self._preprocessor = preprocessor
        self._search = search
        self._survey = survey
        self.operators = cache(self._operators)
        self._near = cache(self._read_near)
        self._names_in = cache(_names_in)
        self._operators_in = cache(self._read_operators)

    def _operators(self, name: str, viewpoint: Source) -> Places:
        found = self._near(viewpoint).get(name.removeprefix("operator").encode(), ())
        in_code = (each for each in found if each.file.context_at(each.start) is Context.CODE)
        uses = (use for each in in_code for use in self._search.followed(each))
        return self._survey.outside_bodies(uses, in_classes=False)

    def _read_near(self, viewpoint: Source) -> dict[bytes, list[Occurrence]]:
        near = self._survey.near(viewpoint)
        enums = frozenset[bytes]().union(*map(self._names_in, near))
        found: dict[bytes, list[Occurrence]] = {}
        for source in near if enums else ():
            for symbol, (occurrence, words) in self._operators_in(source):
                if words is None or not words.isdisjoint(enums):
                    found.setdefault(symbol, []).append(occurrence)
        return found

    def _read_operators(self, source: Source) -> list[tuple[bytes, Operator]]:
        found: list[tuple[bytes, Operator]] = []
        file, text = self._preprocessor.file(source), source.text
        for each in _OPERATOR.finditer(text):
            start = each.start()
            head = re.split(rb"[;}]", text[max(start - _HEAD_BYTES, 0) : start])[-1] + each[2]
            words = None if _FOR_ANY_ENUM.search(head) else frozenset(WORD.findall(each[2]))
            found.append((each[1], (Occurrence(file, start, start + len("operator")), words)))
        return found


def _names_in(source: Source) -> frozenset[bytes]:
    return frozenset((*_ENUM.findall(source.text), *_TYPEDEF.findall(source.text))) - {b"class", b"struct"}
