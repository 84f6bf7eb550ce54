"""Which `#if` arms are live, for every build at once."""

import re
from bisect import bisect_left
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

from ptxfix._cuda import conditions
from ptxfix._cuda.build_flags import BuildFlags
from ptxfix._cuda.defines import Defines
from ptxfix._cuda.files import Arm, Directive, File
from ptxfix._cuda.includes import Includes
from ptxfix._cuda.lexer import Token, TokenKind
from ptxfix._cuda.macros import Expander, Macro
from ptxfix._cuda.scripts import Scripts
from ptxfix._cuda.targets import Known, Target
from ptxfix._cuda.version_headers import VERSION_HEADERS, VersionHeaders
from ptxfix._errors import LimitError
from ptxfix._source import Source

_UNKNOWN = "__ptxfix_unknown"
_PTXFIX_COMMENT = re.compile(rb"\s*// On sm_12x,[\s/]+\.shared::cluster")
_IN_PTXFIX_GUARDS = re.compile(r"defined|__(?:CUDA|CUDA_ARCH|CUDACC_VER_M..OR|clang_major)__|(?:CUDA|CCCL)_VERSION")
_OF_THE_TARGET = {"__CUDA_ARCH__", "__CUDACC_VER_MAJOR__", "__CUDACC_VER_MINOR__", "CUDART_VERSION"}
_OF_THE_COMPILER = re.compile(r"defined|__(?:CUDA|HIP)\w+")
_TESTS_A_RELEASE = re.compile(rb"def(?:ined)?[\s(]+CCCL_VERSION|CCCL_VERSION\s*(?:>=|<)\s*[\d']+000\b")
_GUARD_NAME = re.compile(r"(?i)_(?:cuh|h|hh|hpp|hxx|inl|inc|included?|guard)_*$")

Truth = bool | None  # None is "it depends on the build"


class Arms:
    def __init__(
        self,
        defines: Defines,
        targets: Sequence[Target],
        given: Mapping[str, Macro],
        scripts: Scripts,
        flags: BuildFlags,
    ) -> None:
        """`given` are the user's `-D`."""
        self._scripts = scripts
        self._flags = flags
        self._defines = defines
        self._includes = defines.includes
        self._targets = targets
        self._given = given
        self._live: dict[tuple[Source, int, int], bool] = {}
        self._version_headers = VersionHeaders(defines.includes, self._always_runs, scripts.is_library)
        self.forget()

    def forget(self) -> None:
        """All that refers to files."""
        self._holds: dict[tuple[Arm, Target | None], Truth] = {}
        self._certain: dict[Arm, bool] = {}
        self._surely_included: dict[tuple[Source, File, int], bool] = {}
        self._depends_on_target = False
        self._of_the_target = cache(
            lambda each: () if _OF_THE_TARGET & self._given.keys() else _only_of_the_target(each)
        )

    def is_live(self, arm: Arm | None, targets: Sequence[Target] = ()) -> bool:
        """Whether some build may compile the arm."""
        if arm is None:
            return True
        key = (arm.directive.file.source, arm.directive.start, id(targets))  # each set of targets is one constant
        if key not in self._live:
            self._live[key] = any(self.liveness(arm, each) is not False for each in self._telling(arm, targets))
        return self._live[key]

    def is_certain(self, arm: Arm) -> bool:
        """Whether every build that reaches the arm's `#if` takes this arm."""
        if arm not in self._certain:
            targets = (each for each in self._telling(arm) if self.liveness(arm.parent, each) is not False)
            self._certain[arm] = all(self._is_taken(arm, each) for each in targets)
        return self._certain[arm]

    def is_always_taken(self, arm: Arm | None) -> bool:
        return arm is None or all(self.liveness(arm, each) for each in self._telling(arm))

    def _telling(self, arm: Arm, targets: Sequence[Target] = ()) -> Iterator[Target]:
        """The first target stands for all, unless a condition around the arm turns out to depend on it."""
        first, *others = targets or self._targets
        yield first
        arms = (
            each for ancestor in arm.with_ancestors() for each in ancestor.group[: ancestor.group.index(ancestor) + 1]
        )
        for each in arms:
            self._condition(each, first)
            if (each, None) not in self._holds:
                yield from others
                return

    def varies(self, arm: Arm) -> bool:
        """Whether some builds compile the arm and some do not, other than by a guard that ptxfix wrote."""
        return self.is_live(arm) and not self.is_certain(arm) and not is_ptxfix_guard(arm)

    def is_switched_off(self, arm: Arm) -> bool:
        """Dead, and not by the chip alone. Macros can be set in ways that are not seen."""
        return not self.is_live(arm) and not self._is_dead_by(arm, ())

    def may_be_switched_on(self, arm: Arm) -> bool:
        """Likewise, in a build that has the user's `-D`."""
        return not self.is_live(arm) and not self._is_dead_by(arm, self._given) and not is_ptxfix_guard(arm)

    def _is_dead_by(self, arm: Arm, macros: Container[str]) -> bool:
        """By conditions that name no others, except the compiler's own."""

        def is_about_the_chip(arm: Arm) -> bool:
            tokens = (each for other in arm.group[: arm.group.index(arm) + 1] for each in other.directive.tokens)
            names = [each.text for each in tokens if each.kind is TokenKind.WORD and each.text not in macros]
            is_redefined = any(self._defines.definers(each, arm.directive.file.source) for each in names)
            return all(map(_OF_THE_COMPILER.fullmatch, names)) and not is_redefined

        arms = filter(is_about_the_chip, arm.with_ancestors())
        return any(all(self._is_taken(each, target) is False for target in self._targets) for each in arms)

    def may_skip(self, group: Sequence[Arm]) -> bool:
        return any(not any(self._condition(arm, target) for arm in group) for target in self._targets)

    def liveness(self, arm: Arm | None, target: Target) -> Truth:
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
        if (arm, target) not in self._holds and (words := self._of_the_target(arm.directive)):
            self._holds[arm, target] = _holds_for(words, target)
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

        def builtin(name: str) -> Known | None:
            return self._builtin(name, directive, target)

        if directive.name == "else" or self._is_include_guard(arm):
            return True
        if directive.name in ("elifdef", "elifndef"):
            return None  # some compilers pass over these
        if directive.name.endswith("def"):
            is_defined = known(directive.tokens[0].text)[0] if directive.tokens else None
            return None if is_defined is None else is_defined != directive.name.endswith("ndef")

        def definitions(token: Token) -> Sequence[Macro | None]:
            is_defined, macros = known(token.text)
            is_settled = is_defined and len(macros) == 1 and not builtin(token.text)
            return macros if is_settled and not self._may_hide_a_switch(macros[0]) else ()

        plain = _words(directive.tokens, lambda name: (builtin(name) or Known(None)).is_defined, target)
        if (value := conditions.evaluate(tuple(plain))) is not None:  # decided whatever the repository's macros are
            self._depends_on_target |= any(target.macro(each.text) for each in directive.tokens)
            return bool(value)
        try:
            expanded = Expander(definitions, lambda *_: 0).expand(_protected(directive.tokens))
            words = _words(expanded, lambda name: known(name)[0], target)
        except (LimitError, RecursionError):
            return None
        value = conditions.evaluate(tuple(words))
        return None if value is None else bool(value)

    def _may_hide_a_switch(self, macro: Macro) -> bool:
        """By pasting it, as `IS_ENABLED(CONFIG_X)` does."""
        pastes = any(each.text == "##" for each in macro.body)
        return pastes and not self._scripts.is_library(macro.directive.file.source)

    def _is_include_guard(self, arm: Arm) -> bool:
        """One that a flag or another file may set is a switch like any other."""
        if not _is_guard(arm, self._includes, self._scripts.is_library(arm.directive.file.source)):
            return False
        source = arm.directive.file.source
        name = next(each.text for each in reversed(arm.directive.tokens) if each.kind is TokenKind.WORD)
        is_shared = not self._scripts.is_library(source) and self._defines.definers(name, source) - {source}
        is_given = name in self._flags.values or self._scripts.may_set(name.encode("latin-1"), source)
        return not is_shared and not is_given

    def _builtin(self, name: str, where: Directive, target: Target) -> Known | None:
        known = target.macro(name)
        if known and not known.is_defined and self._may_be_defined(name, where.file.source):
            known = Known(None, 1)
        if known and name == "CCCL_VERSION" and not _tests_releases(where):
            return known._replace(is_defined=None)
        if known and name in VERSION_HEADERS and not self._version_headers.precede(name, where.span):
            arm = where.file.arm_at(where.end)
            return known if arm and is_ptxfix_guard(arm) else known._replace(is_defined=None)
        return known

    def _may_be_defined(self, name: str, source: Source) -> bool:
        """A macro of another chip or compiler, by a flag or by the program."""
        is_given = name in self._flags.values or self._scripts.lists_feature(name)
        return is_given or not all(map(self._scripts.is_library, self._defines.definers(name, source)))

    def _always_runs(self, source: Source, offset: int) -> bool:
        file = self._defines.file(source)
        return file.directive_at(offset) is not None and self.is_always_taken(file.arm_at(offset))

    def _known(self, name: str, where: Directive, target: Target) -> tuple[Truth, Sequence[Macro]]:
        """Whether a macro is defined at a directive in one build, and as what."""
        if name in self._given:
            return True, (self._given[name],)
        if known := self._builtin(name, where, target):
            self._depends_on_target = True
            return known.is_defined, ()
        candidates = self._defines.candidates(name, where.file, where.start)
        if name in where.file.restored_macros or (
            candidates and self._scripts.may_change(name.encode("latin-1"), where.file.source)
        ):
            return None, ()
        if not self._scripts.is_library(where.file.source) and all(each.name == "undef" for each, _ in candidates):
            return None, ()  # a header that is not here may define it again
        possible: list[Macro | None] = []
        settled: set[File] = set()  # in each of these, a directive that surely runs hides the earlier ones
        for directive, is_included in candidates:
            is_own = directive.file is where.file
            is_around = is_included and is_own and directive.arm is not None and where.start < directive.arm.end
            liveness = directive.file not in settled and (is_around or self.liveness(directive.arm, target))
            if liveness is not False:
                possible.append(self._defines.macro(directive))
            if liveness and is_included and self._is_surely_included(directive.file.source, where):
                settled.add(directive.file)
                if is_own:  # a header hides no other file's, since it may have been included earlier
                    break
            is_a_default = liveness is None and is_included and self._defines_if_missing(name, directive, target)
            if is_a_default and all(possible) and self._is_surely_included(directive.file.source, where):
                return True, ()
        if settled:
            macros = list({each.spelling: each for each in possible if each}.values())
            return (True if all(possible) else None if macros else False), macros
        # A library's macro that is defined only for other targets is not one that the build's flags set.
        arms = (
            arm
            for directive, _ in candidates
            if directive.arm
            for each in directive.arm.with_ancestors()
            for arm in each.group
        )
        is_for_others = (
            self._scripts.is_library(where.file.source)
            and not possible
            and any((arm, target) in self._holds and (arm, None) not in self._holds for arm in arms)
        )
        return (False if is_for_others else None), ()

    def _defines_if_missing(self, name: str, directive: Directive, target: Target) -> bool:
        """After `#ifndef X` and `#define X`, it is defined either way."""
        arm = directive.arm
        if arm is None or arm is not arm.group[0] or not any(each.text == name for each in arm.directive.tokens):
            return False
        return bool(self.liveness(arm.parent, target) and self._evaluate(arm, target, missing=name))

    def _is_surely_included(self, goal: Source, where: Directive) -> bool:
        key = (
            goal,
            where.file,
            bisect_left(self._includes.of(where.file.source), where.start, key=lambda each: each.offset),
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
            for include in self._includes.of(source):
                if include.offset >= offset or len(include.targets) != 1:
                    continue
                (included,) = include.targets
                if included in seen or included not in self._includes.above(goal):
                    continue
                directive = self._defines.file(source).directive_at(include.offset)
                arm = self._defines.file(source).arm_at(include.offset)
                if directive and directive.name == "include" and self.is_always_taken(arm):
                    seen.add(included)
                    pending.append((included, len(included.text)))
        return False


def _tests_releases(directive: Directive) -> bool:
    """The targets stand for each release of CCCL, and not for each of its patches."""
    text = directive.span.text
    return 0 < len(_TESTS_A_RELEASE.findall(text)) == text.count(b"CCCL_VERSION")


def _only_of_the_target(directive: Directive) -> tuple[str, ...]:
    """The words of a condition that tests the chip and the compiler alone, as most do."""
    words = tuple(each.text for each in directive.tokens)
    names = {each for each in words if each.isidentifier()} - {"defined"}
    return words if directive.name in ("if", "elif") and names and names <= _OF_THE_TARGET else ()


@cache
def _holds_for(words: tuple[str, ...], target: Target) -> Truth:
    text = re.sub(r"defined (?:\( \w+ \)|\w+)", "1", " ".join(words))
    value = conditions.evaluate(
        tuple(str(known.value) if (known := target.macro(each)) else each for each in text.split())
    )
    return None if value is None else bool(value)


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
            result[index] = replace(token, kind=TokenKind.MARK)
    return result


def is_ptxfix_guard(arm: Arm) -> bool:
    opening = arm.group[0].directive
    if len(arm.group) != 2 or not _PTXFIX_COMMENT.match(opening.file.source.text, opening.end):
        return False
    return all(_IN_PTXFIX_GUARDS.fullmatch(each.text) for each in opening.tokens if each.kind is TokenKind.WORD)


def _is_guard(arm: Arm, includes: Includes, is_a_librarys: bool) -> bool:
    directive, file = arm.directive, arm.directive.file
    names = [each.text for each in directive.tokens if each.text not in ("(", ")")]
    is_negative = directive.name == "ifndef" or names[:2] == ["!", "defined"]
    index = file.directives_before(directive.start)
    if not is_negative or len(names) not in (1, 3) or len(arm.group) > 1 or index >= len(file.directives):
        return False
    following = file.directives[index]
    defined, *value = [each.text for each in following.tokens] or [""]
    if following.name != "define" or defined != names[-1]:
        return False
    if not file.masked[following.end : arm.end].strip() or file.masked[arm.end :].split()[1:]:
        return False
    is_named_so = _GUARD_NAME.search(defined) is not None
    if (is_named_so and not value) or (value and not (is_named_so and value == ["1"])):
        return not value
    # Or else it may give a default, which a file that names the macro too may set otherwise.
    name, source = defined.encode("latin-1"), file.source
    word = re.compile(rb"%b\b" % re.escape(name))
    others = () if is_a_librarys else (each for each in includes.near(source) if each.path.name != source.path.name)
    return len(word.findall(file.masked)) == 2 and not any(
        name in each.text and word.search(each.text) for each in others
    )
