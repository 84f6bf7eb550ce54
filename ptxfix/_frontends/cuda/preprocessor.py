"""Which `#if` arms are live and which macros are defined, for one file at a time and for every build at once.

A file is read apart from any translation unit, so what its includers or the build's flags may define is unknown.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path

from ptxfix._errors import LimitError
from ptxfix._frontends.cuda import conditions
from ptxfix._frontends.cuda.files import Arm, Directive, File
from ptxfix._frontends.cuda.includes import Includes
from ptxfix._frontends.cuda.macros import Expander, Macro
from ptxfix._frontends.cuda.targets import Known, Target
from ptxfix._frontends.cuda.tokens import Token, TokenKind
from ptxfix._source import Source

_DEFINE = re.compile(rb"#[ \t]*(?:define|undef)(?:[ \t]|\\\r?\n|/\*.*?\*/)+(\w+)")
_LOOKS_LIKE_A_MACRO = re.compile(r"[A-Z_][A-Z\d_]{4,}")
_UNKNOWN = "__ptxfix_unknown"

Truth = bool | None  # None is "it depends on the build"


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
        self._files: dict[Source, File] = {}
        self._directives: dict[tuple[str, Source], list[Directive]] = {}
        self._macros: dict[Directive, Macro | None] = {}
        self._holds: dict[tuple[Arm, Target | None], Truth] = {}
        self._live: dict[tuple[Arm | None, int], bool] = {}
        self._candidates_at: dict[tuple[str, File, int], list[tuple[Directive, bool]]] = {}
        self._surely_included: dict[tuple[Source, File, int], bool] = {}
        self._in_effect: dict[tuple[str, File, int], tuple[Macro | None, ...]] = {}
        self._depends_on_target = False

    def file(self, source: Source) -> File:
        if source not in self._files:
            self._files[source] = File(source)
        return self._files[source]

    @cached_property
    def defined_in(self) -> dict[str, list[Source]]:
        """A superset, by bytes alone, of the files that define or undefine each macro."""
        found: dict[str, list[Source]] = {}
        for source in self.includes.sources:
            for name in set(_DEFINE.findall(source.text)):
                found.setdefault(name.decode(), []).append(source)
        return found

    def macro(self, directive: Directive) -> Macro | None:
        if directive not in self._macros:
            self._macros[directive] = Macro.of(directive) if directive.name == "define" else None
        return self._macros[directive]

    def is_live(self, arm: Arm | None, targets: Sequence[Target] = ()) -> bool:
        """Whether some build may compile the arm."""
        key = (arm, id(targets))  # each set of targets is one constant
        if arm and key not in self._live:
            self._live[key] = any(self._liveness(arm, target) is not False for target in targets or self.targets)
        return arm is None or self._live[key]

    def is_certain(self, arm: Arm) -> bool:
        """Whether every build that reaches the arm's `#if` takes this arm."""
        return all(self._is_taken(arm, each) for each in self.targets if self._liveness(arm.parent, each) is not False)

    def may_skip(self, group: Sequence[Arm]) -> bool:
        return any(not any(self._condition(arm, target) for arm in group) for target in self.targets)

    def definitions(self, token: Token) -> Sequence[Macro | None]:
        """What a word may be defined as where it is used."""
        name = token.text
        if name in self._given:
            return (self._given[name],)
        if name in self._fallbacks and self._is_left_to_library(name):
            return (self._fallbacks[name],)
        if name not in self.defined_in:
            return ()
        file = self.file(token.extent.source)
        key = (name, file, file.directives_before(token.extent.start))
        if key not in self._in_effect:
            self._in_effect[key] = self._possible(name, file, token.extent.start)
        return self._in_effect[key]

    def _is_left_to_library(self, name: str) -> bool:
        """Portability macros have a definition for each compiler, and the library says what they come to."""
        return sum(len(self._in(name, source)) for source in self.defined_in.get(name, ())) != 1

    def _possible(self, name: str, file: File, offset: int) -> tuple[Macro | None, ...]:
        found: list[Macro | None] = []
        is_sure = is_in_reach = False
        for directive, is_included in self._candidates(name, file, offset):
            if not self.is_live(directive.arm) or self._needs_missing_flag(directive):
                continue
            found.append(self.macro(directive))
            is_in_reach |= is_included
            if directive.file is file and self._always_precedes(directive, offset) and not _is_restored(name, file):
                is_sure = True
                break
            is_sure |= is_included and all(self._liveness(directive.arm, each) for each in self.targets)
        looks_like_one = _LOOKS_LIKE_A_MACRO.fullmatch(name) is not None
        if not found and looks_like_one:  # a generated unit or `-include` may supply it
            elsewhere = (
                each
                for source in self.defined_in[name]
                if self.is_header(source) and source is not file.source
                for each in self._in(name, source)
            )
            found = [macro for each in elsewhere if (macro := self.macro(each)) and self.is_live(each.arm)]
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
        if (
            not guard
            or not words
            or (guard.name, *words[:-1]) not in (("ifdef",), ("if", "defined"))
            or "!" in (each.text for each in guard.tokens)
        ):
            return False
        is_missing = (
            words[-1] not in self._given and words[-1] not in self.defined_in and not self.targets[0].macro(words[-1])
        )
        return (
            is_missing
            and directive.tokens[0].text.islower()
            and any(each.text == words[-1] for each in directive.tokens[1:])
        )

    def _candidates(self, name: str, file: File, offset: int) -> list[tuple[Directive, bool]]:
        """The directives that may decide a macro here, latest first, and whether this file itself leads to each."""
        key = (name, file, file.directives_before(offset - 1))
        if key not in self._candidates_at:
            self._candidates_at[key] = self._find_candidates(name, file, offset)
        return self._candidates_at[key]

    def _find_candidates(self, name: str, file: File, offset: int) -> list[tuple[Directive, bool]]:
        source, includes = file.source, self.includes
        placed = [(each.start, each) for each in self._in(name, source) if each.start < offset]
        outside = []
        for other in self.defined_in.get(name, ()):
            if other is source or other not in includes.near(source):
                continue
            ways_in = [
                each.offset
                for each in includes.of(source)
                if each.offset < offset and not includes.above(other).isdisjoint(each.targets)
            ]
            ways_out = [
                each.offset for each in includes.of(other) if not includes.above(source).isdisjoint(each.targets)
            ]
            directives = self._in(name, other)
            for directive in (
                directives
                if _is_restored(name, self.file(other))
                else _lasting(directives, () if ways_in else ways_out)
            ):
                if ways_in:
                    placed.append((ways_in[-1], directive))
                else:
                    outside.append((directive, False))
        placed.sort(key=lambda each: (each[0], each[1].start), reverse=True)
        return [(directive, True) for _, directive in placed] + outside

    def _in(self, name: str, source: Source) -> list[Directive]:
        if (name, source) not in self._directives:
            file = self.file(source)
            starts = (found.start() for found in re.finditer(rb"%b\b" % re.escape(name.encode("latin-1")), source.text))
            directives = dict.fromkeys(filter(None, map(file.directive_at, starts)))
            _ = file.groups
            self._directives[name, source] = [
                each
                for each in directives
                if each.name in ("define", "undef") and each.tokens and each.tokens[0].text == name
            ]
        return self._directives[name, source]

    def _always_precedes(self, directive: Directive, offset: int) -> bool:
        arms = directive.arm.with_ancestors() if directive.arm else ()
        return all(offset < arm.end or self.is_certain(arm) for arm in arms)

    def is_header(self, source: Source) -> bool:
        return source.path.suffix.lower() not in (".cu", ".cpp", ".cc", ".c", ".cxx")

    def _liveness(self, arm: Arm | None, target: Target) -> Truth:
        result: Truth = True
        for each in reversed(list(arm.with_ancestors())) if arm else ():
            taken = self._is_taken(each, target)
            if taken is False:
                return False
            result = result and taken
        return result

    def _is_taken(self, arm: Arm, target: Target) -> Truth:
        result: Truth = True
        for earlier in arm.group[: arm.group.index(arm)]:
            holds = self._condition(earlier, target)
            if holds:
                return False
            result = result if holds is False else None
        own = self._condition(arm, target)
        return own and result

    def _condition(self, arm: Arm, target: Target) -> Truth:
        if (arm, None) in self._holds:
            return self._holds[arm, None]
        if (arm, target) not in self._holds:
            self._holds[arm, target] = None  # what a condition that depends on itself sees
            outer, self._depends_on_target = self._depends_on_target, False
            holds = self._holds[arm, target] = self._evaluate(arm, target)
            if not self._depends_on_target:
                self._holds[arm, None] = holds
                self._depends_on_target = outer
                return holds
        self._depends_on_target = True
        return self._holds[arm, target]

    def _evaluate(self, arm: Arm, target: Target, missing: str = "") -> Truth:
        directive = arm.directive

        def known(name: str) -> tuple[Truth, Sequence[Macro]]:
            return (False, ()) if name == missing else self._known(name, directive, target)

        if directive.name == "else" or _is_include_guard(arm):
            return True
        if directive.name.endswith("def"):
            is_defined = known(directive.tokens[0].text)[0] if directive.tokens else None
            return None if is_defined is None else is_defined != directive.name.endswith("ndef")

        def definitions(token: Token) -> Sequence[Macro | None]:
            is_defined, macros = known(token.text)
            return macros if is_defined and len(macros) == 1 and not target.macro(token.text) else ()

        plain = _words(directive.tokens, lambda name: (target.macro(name) or Known(None)).is_defined, target)
        if (value := conditions.evaluate(plain)) is not None:  # decided whatever the repository's macros are
            self._depends_on_target |= any(target.macro(each.text) for each in directive.tokens)
            return bool(value)
        try:
            words = _words(
                Expander(definitions, lambda *_: []).expand(_protected(directive.tokens)),
                lambda name: known(name)[0],
                target,
            )
        except (LimitError, RecursionError):
            return None
        value = conditions.evaluate(words)
        return None if value is None else bool(value)

    def _known(self, name: str, where: Directive, target: Target) -> tuple[Truth, Sequence[Macro]]:
        """Whether a macro is defined at a directive in one build, and as what."""
        if name in self._given:
            return True, (self._given[name],)
        if known := target.macro(name):
            self._depends_on_target = True
            return known.is_defined, ()
        candidates = self._candidates(name, where.file, where.start)
        if _is_restored(name, where.file):
            return None, ()
        possible: list[Macro | None] = []
        for directive, is_included in candidates:
            if is_included and directive.file is where.file and directive.arm and where.start < directive.arm.end:
                liveness: Truth = True
            else:
                liveness = self._liveness(directive.arm, target)
            if liveness is not False:
                possible.append(self.macro(directive))
            if liveness and is_included and self._is_surely_included(directive.file.source, where):
                macros = list({each.spelling: each for each in possible if each}.values())
                return (True if all(possible) else None if macros else False), macros
            if liveness is None and is_included and self._defines_if_missing(name, directive, target):
                if all(possible) and self._is_surely_included(directive.file.source, where):
                    return True, ()
        # One that is defined only for other targets is not one that the build's flags set.
        arms = (
            arm
            for directive, _ in candidates
            if directive.arm
            for each in directive.arm.with_ancestors()
            for arm in each.group
        )
        is_for_others = not possible and any(
            (arm, target) in self._holds and (arm, None) not in self._holds for arm in arms
        )
        return (False if is_for_others else None), ()

    def _defines_if_missing(self, name: str, directive: Directive, target: Target) -> bool:
        """After `#ifndef X` and `#define X`, it is defined either way."""
        arm = directive.arm
        if arm is None or arm is not arm.group[0] or not any(each.text == name for each in arm.directive.tokens):
            return False
        return bool(self._liveness(arm.parent, target) and self._evaluate(arm, target, missing=name))

    def _is_surely_included(self, goal: Source, where: Directive) -> bool:
        key = (
            goal,
            where.file,
            bisect_left(self.includes.of(where.file.source), where.start, key=lambda each: each.offset),
        )
        if key not in self._surely_included:
            self._surely_included[key] = False
            self._surely_included[key] = self._has_sure_path(goal, where)
        return self._surely_included[key]

    def _has_sure_path(self, goal: Source, where: Directive) -> bool:
        pending, seen = [(where.file.source, where.start)], {where.file.source}
        while pending:
            source, offset = pending.pop()
            if source is goal:
                return True
            for include in self.includes.of(source):
                if include.offset >= offset or len(include.targets) != 1:
                    continue
                (included,) = include.targets
                if included in seen or included not in self.includes.above(goal):
                    continue
                directive = self.file(source).directive_at(include.offset)
                arm = self.file(source).arm_at(include.offset)
                if (
                    directive
                    and directive.name == "include"
                    and all(self._liveness(arm, each) for each in self.targets)
                ):
                    seen.add(included)
                    pending.append((included, len(included.text)))
        return False


def _words(tokens: Sequence[Token], is_defined: Callable[[str], Truth], target: Target) -> list[str]:
    words: list[str] = []
    pending = list(reversed(tokens))
    while pending:
        token = pending.pop()
        if token.text == "defined":
            operand = [pending.pop() for _ in range(min(3 if pending and pending[-1].text == "(" else 1, len(pending)))]
            truth = is_defined(operand[len(operand) // 2].text) if operand else None
            words.append(_UNKNOWN if truth is None else str(int(truth)))
        elif token.kind is TokenKind.WORD and token.text not in ("and", "or", "not", "true", "false"):
            known = Known(is_defined(token.text), (target.macro(token.text) or Known(None)).value)
            words += _value_words(known)
        else:
            words.append(token.text)
    return words


def _value_words(known: Known) -> list[str]:
    if known.is_defined is False:
        return ["0"]
    return [str(known.value)] if known.is_defined and known.value is not None else [_UNKNOWN]


def _protected(tokens: Sequence[Token]) -> list[Token]:
    """Keep the operands of `defined` from being expanded."""
    result = list(tokens)
    for index, token in enumerate(tokens):
        before = [each.text for each in tokens[max(index - 2, 0) : index]]
        if token.kind is TokenKind.WORD and (before[-1:] == ["defined"] or before == ["defined", "("]):
            result[index] = token.respelled(token.text)
    return result


def _lasting(directives: Sequence[Directive], includes: Sequence[int]) -> list[Directive]:
    """Those of a file's directives that can be in effect at one of these includes, or with none after the file."""
    lasting: dict[Directive, None] = {}
    for offset in includes or [float("inf")]:
        before = [each for each in directives if each.start < offset]
        for position, directive in enumerate(before):
            later = before[position + 1 :]
            if not any(
                each.arm is None or (directive.arm and each.arm in directive.arm.with_ancestors()) for each in later
            ):
                lasting[directive] = None
    return list(lasting)


def _is_restored(name: str, file: File) -> bool:
    return b'pop_macro("%b")' % name.encode() in file.source.text


def _is_include_guard(arm: Arm) -> bool:
    directive, file = arm.directive, arm.directive.file
    names = [each.text for each in directive.tokens if each.text not in ("(", ")")]
    is_negative = directive.name == "ifndef" or names[:2] == ["!", "defined"]
    index = file.directives_before(directive.start)
    if not is_negative or len(names) not in (1, 3) or len(arm.group) > 1 or index >= len(file.directives):
        return False
    following = file.directives[index]
    defines_it = following.name == "define" and [each.text for each in following.tokens[:1]] == names[-1:]
    return defines_it and bool(file.masked[following.end : arm.end].strip()) and not file.masked[arm.end :].split()[1:]


def _given_macros(text: str) -> dict[str, Macro]:
    file = File(Source(Path("<built in>"), "<built in>", text.encode()))
    macros = (Macro.of(directive, is_given=True) for directive in file.directives)
    return {macro.name: macro for macro in macros if macro}
