"""Which macros are in effect at a place, for one file at a time and for every build at once.

A file is read apart from any translation unit, so what its includers or the build's flags may define is unknown.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence, Set
from functools import cache
from pathlib import Path

from ptxfix import _limits
from ptxfix._closure import closure
from ptxfix._cuda.arms import Arms
from ptxfix._cuda.build_flags import BuildFlags
from ptxfix._cuda.defines import Defines
from ptxfix._cuda.files import Arm, Directive, File
from ptxfix._cuda.includes import Includes
from ptxfix._cuda.lexer import Token, TokenKind
from ptxfix._cuda.macros import Definitions, Expander, Macro
from ptxfix._cuda.scripts import Scripts
from ptxfix._cuda.targets import Target
from ptxfix._cuda.word_index import WordIndex
from ptxfix._errors import LimitError
from ptxfix._library import Library
from ptxfix._source import Source, Span

BUILT_IN = "<built in>"
PASTES = "##"
_KEYWORDS_SINCE_2011 = ("constexpr", "noexcept", "nullptr", "static_assert")  # every toolkit with bulk copies has them


class _UndecidedError(Exception):
    def __init__(self, question: Hashable, count: int) -> None:
        self.question, self.count = question, count


class Preprocessor:
    def __init__(
        self,
        includes: Includes,
        flags: BuildFlags,
        scripts: Scripts,
        targets: Sequence[Target],
        given: Iterable[str],
        library: Library,
        words: WordIndex,
    ) -> None:
        """`given` are the user's `-D`."""
        self.flags = flags
        self.words = words
        settings = (each.partition("=") for each in given)
        lines = (f"#define {name} {value if is_set else 1}\n" for name, is_set, value in settings)
        self._given = {macro.name: macro for macro in _macros_in("".join(lines))}
        self._fallbacks = {macro.name: macro for macro in _macros_in(library.macros)}
        self.unread_splices = {each.encode() for each in (*library.pasting_macros, *flags.with_parameters)}
        self.defines = Defines(includes)
        self.arms = Arms(self.defines, targets, self._given, scripts, flags)
        self._from_flags = cache(lambda name: _macros_in(flags.definitions(name)))
        self._everywhere = {name.encode() for name in (*self._given, *self._fallbacks, *flags.values)}
        self.forget()

    def forget(self) -> None:
        """All that is large, and can be worked out again."""
        self.defines.forget()
        self.arms.forget()
        self._in_effect: dict[tuple[str, File, int], tuple[Macro | None, ...]] = {}
        self._spelled = cache(self._spelled_by)
        self._in_bodies = cache(self._tokens_in_bodies)

    def file(self, source: Source) -> File:
        return self.defines.file(source)

    def macros_among(self, words: Set[bytes], source: Source) -> set[bytes]:
        return self._everywhere.intersection(words) | self.defines.among(words, source)

    def brought_by(self, words: Set[bytes], source: Source) -> frozenset[str]:
        """Every token that the macros among these words may bring into a file, whichever arms are live."""
        return frozenset().union(*(self._spelled(name.decode(), source) for name in self.macros_among(words, source)))

    def definitions(self, token: Token) -> Sequence[Macro | None]:
        """What a word may be defined as where it is used."""
        name = token.text
        if name in self._given:
            return (self._given[name],)
        if name not in self.flags.values and not self.defines.definers(name, token.extent.source):
            return (self._fallbacks[name],) if name in self._fallbacks else ()
        file = self.file(token.extent.source)
        key = (name, file, file.directives_before(token.extent.start))
        if key not in self._in_effect:
            self._in_effect[key] = self._possible(name, file, token.extent.start)
        return self._in_effect[key]

    def is_given(self, name: str) -> bool:
        return name in self._given

    def may_override(self, name: str, macros: Iterable[Macro | None]) -> bool:
        """Whether a build can give the macro a value other than these, as it can after `#ifndef NAME`."""
        # The test around a macro with parameters is there to define it only once.
        directives = (
            each.directive for each in macros if each and (each.parameters is None or name in self.flags.values)
        )
        return name not in self._given and any(
            each.file.source.name == BUILT_IN if name in self.flags.values and not each.arm else is_default(name, each)
            for each in directives
        )

    def variants(self, span: Span, definitions: Definitions | None = None) -> list[list[Token]]:
        """The tokens of a short stretch of code, for each way in which its `#if` groups and its macros may go."""
        file = self.file(span.source)
        pieces = [each for each in file.pieces(span.start, span.end) if isinstance(each, list) and each]
        found: list[list[Token]] = []
        pending: list[dict[Hashable, int]] = [{}]
        while pending:
            choices = pending.pop()

            def choose(question: Hashable, count: int, choices: dict[Hashable, int] = choices) -> int:
                if question not in choices:
                    raise _UndecidedError(question, count)
                return min(choices[question], count - 1)

            try:
                taken = (each for each in pieces if self._is_chosen(file.arm_at(each[0].span.start), span, choose))
                tokens = [token for piece in taken for token in piece]
                found.append(Expander(definitions or self.definitions, choose).expand(tokens))
            except _UndecidedError as undecided:
                pending += [choices | {undecided.question: each} for each in reversed(range(undecided.count))]
            if len(found) + len(pending) > _limits.VARIANTS:
                raise LimitError(f"`#if` and macros give {span.path}:{span.line} more than {_limits.VARIANTS} forms")
        return found

    def _is_chosen(self, arm: Arm | None, span: Span, choose: Callable[[Hashable, int], int]) -> bool:
        inner = [each for each in arm.with_ancestors() if each.directive.start >= span.start] if arm else []
        for each in reversed(inner):
            options: list[Arm | None] = [other for other in each.group if self.arms.is_live(other)]
            options += [None] * self.arms.may_skip(each.group)
            if not options or options[choose(each.group[0], len(options)) if len(options) > 1 else 0] is not each:
                return False
        return True

    def _spelled_by(self, name: str, source: Source) -> frozenset[str]:
        def in_bodies(name: str) -> set[str]:
            return self._in_bodies(name, frozenset(self.defines.definers(name, source)))

        return frozenset(closure(in_bodies(name), in_bodies))

    def _tokens_in_bodies(self, name: str, definers: frozenset[Source]) -> set[str]:
        if name in self._fallbacks or name in self._given:
            macros = [self._given.get(name) or self._fallbacks[name]]
        else:
            macros = self._from_flags(name) if name in self.flags.values else []
        sources = () if name in self._given else definers
        directives = (each for source in sources for each in self.defines.of(name, source))
        macros = [*macros, *filter(None, map(self.defines.macro, directives))]
        return {
            token.text
            for macro in macros
            for before, token in zip((None, *macro.body), macro.body, strict=False)
            if token.text not in (macro.parameters or ())
            and not (token.text == PASTES and before and before.text == ",")
        }

    def _possible(self, name: str, file: File, offset: int) -> tuple[Macro | None, ...]:
        found: list[Macro | None] = []
        is_sure = False
        for directive, is_included in self.defines.candidates(name, file, offset):
            arm = directive.arm
            if not self.arms.is_live(arm) or (arm and name in _KEYWORDS_SINCE_2011):
                continue
            found.append(self.defines.macro(directive))
            if directive.file is file and self._always_precedes(directive, offset) and name not in file.restored_macros:
                is_sure = True
                break
            is_sure |= is_included and self.arms.is_always_taken(arm)
        if name in self._fallbacks and sum(map(bool, found)) != 1:  # one for each compiler, and we know the outcome
            return (self._fallbacks[name],)
        if not is_sure:
            found += self._from_flags(name)
            # Code in which a word in capitals is no macro seldom compiles, and then makes no copy.
            found += [None] * (not name.isupper() or len(name) < 3)
        distinct = {each.spelling if each else None: each for each in reversed(found)}
        return tuple(reversed(distinct.values())) if any(found) else ()

    def _always_precedes(self, directive: Directive, offset: int) -> bool:
        arms = directive.arm.with_ancestors() if directive.arm else ()
        return all(offset < arm.end or self.arms.is_certain(arm) for arm in arms) and not is_default(
            directive.tokens[0].text, directive
        )


def is_default(name: str, directive: Directive) -> bool:
    """Whether a `#define` with a value stands under a test of its own macro."""
    arms = directive.arm.with_ancestors() if directive.arm and len(directive.tokens) > 1 else ()
    tests = (token for arm in arms for each in arm.group for token in each.directive.tokens)
    return any(token.kind is TokenKind.WORD and token.text == name for token in tests)


def _macros_in(directives: str) -> list[Macro]:
    file = File(Source(Path(BUILT_IN), BUILT_IN, directives.encode()))
    return list(filter(None, map(Macro.of, file.directives)))
