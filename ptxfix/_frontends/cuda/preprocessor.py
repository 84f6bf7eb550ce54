"""Which macros are in effect at a place, for one file at a time and for every build at once.

A file is read apart from any translation unit, so what its includers or the build's flags may define is unknown.
"""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from ptxfix._frontends.cuda.arms import Arms
from ptxfix._frontends.cuda.defines import Defines, is_restored
from ptxfix._frontends.cuda.files import Directive, File
from ptxfix._frontends.cuda.includes import Includes
from ptxfix._frontends.cuda.macros import Macro
from ptxfix._frontends.cuda.targets import Target
from ptxfix._frontends.cuda.tokens import Token, TokenKind
from ptxfix._source import Source

_LOOKS_LIKE_A_MACRO = re.compile(r"[A-Z_][A-Z\d_]{4,}")
_KEYWORDS_SINCE_2011 = ("constexpr", "noexcept", "nullptr", "static_assert")  # every toolkit with bulk copies has them


class Preprocessor:
    def __init__(self, includes: Includes, targets: Sequence[Target], defines: Iterable[str], fallbacks: str) -> None:
        self.includes = includes
        self.targets = targets
        lines = (
            f"#define {name} {value if is_set else 1}\n"
            for name, is_set, value in (each.partition("=") for each in defines)
        )
        self._given = _given_macros("".join(lines))
        self._fallbacks = _given_macros(fallbacks)
        self.defines = Defines(includes)
        self.arms = Arms(self.defines, targets, self._given)
        self._in_effect: dict[tuple[str, File, int], tuple[Macro | None, ...]] = {}

    def file(self, source: Source) -> File:
        return self.defines.file(source)

    def definitions(self, token: Token) -> Sequence[Macro | None]:
        """What a word may be defined as where it is used."""
        name = token.text
        if name in self._given:
            return (self._given[name],)
        if name in self._fallbacks and self._is_left_to_library(name):
            return (self._fallbacks[name],)
        if name not in self.defines.defined_in:
            return ()
        file = self.file(token.extent.source)
        key = (name, file, file.directives_before(token.extent.start))
        if key not in self._in_effect:
            self._in_effect[key] = self._possible(name, file, token.extent.start)
        return self._in_effect[key]

    def may_take_effect(self, directive: Directive) -> bool:
        arm = directive.file.arm_at(directive.start)
        is_for_old_compilers = arm is not None and directive.tokens[0].text in _KEYWORDS_SINCE_2011
        return not is_for_old_compilers and self.arms.is_live(arm) and not self._needs_missing_flag(directive)

    def reaches_any_file(self, macro: Macro) -> bool:
        """Even one that shares no unit with it: a generated unit or `-include` may supply it."""
        return self.is_header(macro.directive.file.source) and _LOOKS_LIKE_A_MACRO.fullmatch(macro.name) is not None

    def _is_left_to_library(self, name: str) -> bool:
        """Portability macros have a definition for each compiler, and the library says what they come to."""
        return sum(len(self.defines.of(name, source)) for source in self.defines.defined_in.get(name, ())) != 1

    def _possible(self, name: str, file: File, offset: int) -> tuple[Macro | None, ...]:
        found: list[Macro | None] = []
        is_sure = is_in_reach = False
        for directive, is_included in self.defines.candidates(name, file, offset):
            if not self.may_take_effect(directive):
                continue
            found.append(self.defines.macro(directive))
            is_in_reach |= is_included
            if directive.file is file and self._always_precedes(directive, offset) and not is_restored(name, file):
                is_sure = True
                break
            is_sure |= is_included and all(self.arms.liveness(directive.arm, each) for each in self.targets)
        looks_like_one = _LOOKS_LIKE_A_MACRO.fullmatch(name) is not None
        if not found and looks_like_one:
            elsewhere = (
                each
                for source in self.defines.defined_in[name]
                if self.is_header(source) and source is not file.source
                for each in self.defines.of(name, source)
            )
            found = [macro for each in elsewhere if (macro := self.defines.macro(each)) and self.arms.is_live(each.arm)]
        if name in self._fallbacks and not any(found):
            return (self._fallbacks[name],)
        if not is_sure and not looks_like_one and not (is_in_reach and name.isupper()):
            found.append(None)
        distinct = {each.spelling if each else None: each for each in reversed(found)}
        return tuple(distinct.values()) if any(found) else ()

    def _needs_missing_flag(self, directive: Directive) -> bool:
        """`#ifdef FLAG` around a definition that spells out FLAG's value is for a build that gives one with -D."""
        guard = directive.arm.directive if directive.arm else None
        words = [each.text for each in guard.tokens if each.kind is TokenKind.WORD] if guard else []
        if not guard or not words:
            return False
        flag, is_negated = words[-1], any(each.text == "!" for each in guard.tokens)
        if is_negated or (guard.name, *words[:-1]) not in (("ifdef",), ("if", "defined")):
            return False
        is_missing = flag not in self._given and flag not in self.defines.defined_in and not self.targets[0].macro(flag)
        name, *body = directive.tokens
        return is_missing and name.text.islower() and any(each.text == flag for each in body)

    def _always_precedes(self, directive: Directive, offset: int) -> bool:
        arms = directive.arm.with_ancestors() if directive.arm else ()
        return all(offset < arm.end or self.arms.is_certain(arm) for arm in arms)

    def is_header(self, source: Source) -> bool:
        return source.path.suffix.lower() not in (".cu", ".cpp", ".cc", ".c", ".cxx")


def _given_macros(text: str) -> dict[str, Macro]:
    file = File(Source(Path("<built in>"), "<built in>", text.encode()))
    macros = (Macro.of(directive, is_given=True) for directive in file.directives)
    return {macro.name: macro for macro in macros if macro}
