"""A function, a class, a variable, an alias or a macro, with the words that it holds."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from ptxfix._cuda.files import Arm, Directive, File
from ptxfix._cuda.heads import BODY_FOLLOWS, WORD, Kind, flattened
from ptxfix._cuda.lexer import Token, TokenKind, offsets_of, words_of
from ptxfix._cuda.preprocessor import PASTES, Preprocessor
from ptxfix._errors import LimitError
from ptxfix._source import Source, Span, readable

PASTED_BY_A_LIBRARY = re.compile(rb"C(?:AT[A-Z\d_]*|(?<=\d_C))\(\s*([A-Za-z_]\w*)")  # or by `UINT32_C`
_PARENTHESIS = re.compile(rb"[()]")
_OPENS_ARGUMENTS = re.compile(rb"[\s\\]*+\(")
_SPECIALISATION = re.compile(rb"template\s*<\s*>")
_BODY_FOLLOWS = re.compile(rb"(?:(?<=operator)[^;{(]*(?:\(\s*\))?)?" + BODY_FOLLOWS)
_KERNEL_MARKS = ("__global__", "global")
_IN_THE_KERNEL_MARK = {b"__global__", b"__location__", b"__annotate__", b"global"}  # as the toolkit defines it
_MAY_BE_DEVICE_CODE = ("__device__", "__global__", "constexpr", "consteval", "device", "global")
_ATTRIBUTE_MACRO = re.compile(rb"\b_*[A-Z][A-Z\d_]{2,}\b")


@dataclass(eq=False)
class Definition:
    preprocessor: Preprocessor = field(repr=False)
    file: File = field(repr=False)
    start: int
    body: int | None
    end: int
    kind: Kind
    names: set[bytes]  # all that it may answer to
    namespaces: tuple[bytes, ...] = ()
    directive: Directive | None = None  # of a macro

    @property
    def source(self) -> Source:
        return self.file.source

    @property
    def span(self) -> Span:
        return Span(self.source, self.start, self.end)

    @cached_property
    def title(self) -> Span:
        """Its own name, for people."""
        flat = WORD.findall(flattened(self.head))
        name = next((each for each in reversed(flat) if each in self.names), b"")
        return self.mention(name) or self.span._replace(end=self.start)

    @property
    def name(self) -> str:
        from_a_macro = min(self.names) if self.kind is Kind.FUNCTION and len(self.names) == 1 else b""
        return readable(self.title.text or from_a_macro) or self.source.name

    @cached_property
    def code(self) -> bytes:
        """The masked text, less directives and the arms that no build takes."""
        file, is_live = self.file, self.preprocessor.arms.is_live
        if self.directive:
            return file.masked[self.start : self.end] if is_live(self.directive.arm) else b""
        pieces, done = [], self.start
        first, last = file.directives_before(self.start - 1), file.directives_before(self.end - 1)
        for start, end in (*((each.start, each.end) for each in file.directives[first:last]), (self.end, self.end)):
            text = file.masked[done:start]
            pieces += [text if is_live(file.arm_at(done)) else b" " * len(text), b" " * (end - start)]
            done = end
        return b"".join(pieces)

    @property
    def head(self) -> bytes:
        return self.code if self.body is None else self.code[: self.body - self.start]

    @cached_property
    def written_words(self) -> set[bytes]:
        words = words_of(self.code)
        macro = self.directive and self.preprocessor.defines.macro(self.directive)
        return words - {each.encode("latin-1") for each in macro.parameters or ()} if macro else words

    @cached_property
    def words(self) -> set[bytes]:
        """With those that its macros paste together. Raises LimitError."""
        if self.directive or PASTES not in self.from_macros:
            return self.written_words
        tokens = (token for use in self.uses_of(PASTES) for variant in self.expanded(use) for token in variant)
        made = {word for token in tokens for word in (token.text, *token.hidden)}  # a pasted macro is gone by now
        return self.written_words | {word.encode("latin-1") for word in made}

    @cached_property
    def open_starts(self) -> tuple[bytes, ...]:
        """How the names start that it pastes together with a part that only a build knows. Raises LimitError."""
        starts = set(PASTED_BY_A_LIBRARY.findall(self.code))
        if self.unread_splices:
            return (b"",)
        if self.directive:  # a parameter may be any start
            return tuple(each if each in self.written_words - self.macro_names else b"" for each in starts)
        if self._pastes_to_a_macro:
            return (b"",)
        if PASTES in self.from_macros:
            parts = self._pasted_parts
            flags = self.preprocessor.flags.values
            made = self.words - self.written_words - parts
            if any(each.decode("latin-1") in flags for each in parts):
                starts.update(part for word in made for part in parts if len(part) > 2 and word.startswith(part))
            unknown = [each for each in parts if len(each) > 2 and each.isupper()]  # these may be macros out of sight
            starts.update(word[: word.find(each, 1)] for word in made for each in unknown if each in word[1:])
        return tuple(starts)

    @cached_property
    def from_macros(self) -> frozenset[str]:
        """Every token that a macro may bring into it."""
        return self._from_macros_in(self.written_words)

    def holds(self, name: bytes) -> bool:
        """As `name in words`, which costs more."""
        if name in self.written_words:
            return True
        is_started = (
            bool(self.directive) or self._pastes_to_a_macro or not self._pasted_parts.isdisjoint(_starts_of(name))
        )
        return is_started and (name in self.words or name.startswith(self.open_starts))

    @cached_property
    def _pastes_to_a_macro(self) -> bool:
        """A library's macro expands its first part, so that any name may come of it."""
        starts = PASTED_BY_A_LIBRARY.findall(self.code)
        return bool(self.unread_splices) or (bool(starts) and not self.macro_names.isdisjoint(starts))

    @property
    def unread_splices(self) -> set[bytes]:
        """The macros in it that cannot be expanded, and that may join any words."""
        return self.written_words & self.preprocessor.unread_splices

    @cached_property
    def _pasted_parts(self) -> set[bytes]:
        if self.directive or (PASTES not in self.from_macros and not PASTED_BY_A_LIBRARY.search(self.code)):
            return set()
        return {*self.written_words, *(each.encode("latin-1") for each in self.from_macros)}

    def says(self, word: str) -> bool:
        return word.encode() in self.written_words or word in self.from_macros

    def head_says(self, word: str) -> bool:
        return word.encode() in self.head_words or word in self._from_head_macros

    @cached_property
    def is_kernel(self) -> bool:
        is_marked = self.head_says("__global__") or (self.head_says("global") and _has_attributes(self))
        return is_marked and self.kind is not Kind.MACRO

    @cached_property
    def is_only_a_kernel(self) -> bool:
        """No device code can call it, in any build."""
        if self.kind is not Kind.FUNCTION or not self.is_kernel or self.head_says("__device__"):
            return False
        if "device" in self._from_macros_in(_IN_THE_KERNEL_MARK):
            return False
        head = self.span._replace(end=self.start + len(self.head))
        if b"__global__" in self.head_words and b"#" not in self.file.masked[head.start : head.end]:
            return True
        if self.file.arm_at(head.start) is not self.file.arm_at(head.end):
            return False
        try:
            return all(any(each.text in _KERNEL_MARKS for each in tokens) for tokens in self.expanded(head))
        except LimitError:
            return False

    @property
    def is_device_function(self) -> bool:
        return self.kind is Kind.FUNCTION and self.head_says("__device__")

    @cached_property
    def is_template(self) -> bool:
        """Whether its users choose some of the code that it runs."""
        return self.kind in (Kind.MACRO, Kind.LOOSE) or self.says("template") or self.head_says("auto")

    @cached_property
    def is_host_function(self) -> bool:
        """Not so one with an unknown macro in its head, or one that another declaration may mark `__device__`."""
        if self.kind is not Kind.FUNCTION or any(map(self.head_says, _MAY_BE_DEVICE_CODE)):
            return False
        attributes = set(_ATTRIBUTE_MACRO.findall(flattened(self.head).partition(b"@")[0]))
        has_only_known_macros = self.preprocessor.macros_among(attributes, self.source) == attributes
        return has_only_known_macros and not (self.body and self._may_inherit_a_mark())

    def _may_inherit_a_mark(self) -> bool:
        """A definition need not repeat the `__device__` of its prototype, nor a specialisation its template's."""
        with_bodies = _SPECIALISATION.search(self.head) is not None
        near = self.preprocessor.defines.includes.near(self.source)
        names = self.names & {self.title.text} or self.names  # a method also answers to its class's name
        holders = ((name, each) for name in names for each in near.intersection(self.preprocessor.words.holding(name)))
        return any(_marks(self.preprocessor, *each, with_bodies=with_bodies) for each in holders)

    @cached_property
    def holds_device_code(self) -> bool:
        is_for_the_host = self.kind is Kind.CLASS or self.is_host_function
        return not is_for_the_host or self.says("__device__") or self.says("__global__")

    @cached_property
    def arms(self) -> list[Arm]:
        """Those around it, and those in it."""
        file = self.file
        around = file.arm_at(self.start)
        inside = file.directives[file.directives_before(self.start) : file.directives_before(self.end - 1)]
        opened = (file.arm_at(each.end) for each in inside if each.name.startswith(("if", "el")))
        return [*(around.with_ancestors() if around else ()), *filter(None, opened)]

    def mentions(self, word: bytes) -> Iterator[int]:
        """Offsets into `code`."""
        return offsets_of(word, self.code)

    def mention(self, word: bytes) -> Span | None:
        at = next(self.mentions(word), None)
        return None if at is None else Span(self.source, self.start + at, self.start + at + len(word))

    @cached_property
    def macro_names(self) -> set[bytes]:
        return self.preprocessor.macros_among(self.written_words, self.source)

    @cached_property
    def macro_uses(self) -> list[Span]:
        """The outermost ones, each with its arguments."""
        names = self.macro_names
        if not names or self.directive:
            return []
        uses, done = list[Span](), 0
        for at, name in sorted((offset, each) for each in names for offset in self.mentions(each)):
            span = Span(self.source, self.start + at, self.start + at + len(name))
            if at >= done and self.preprocessor.definitions(word_at(span, name.decode())):
                done = end_of_arguments(self.code, at + len(name))
                uses.append(span._replace(end=self.start + done))
        return uses

    def uses_of(self, *tokens: str) -> list[Span]:
        """The macro uses that may bring one of these tokens."""
        words = (words_of(self.code[use.start - self.start : use.end - self.start]) for use in self.macro_uses)
        brought = map(self._from_macros_in, words)
        return [use for use, each in zip(self.macro_uses, brought, strict=True) if not each.isdisjoint(tokens)]

    def use_around(self, offset: int) -> Span | None:
        index = bisect_right(self.macro_uses, offset, key=lambda use: use.start) - 1
        return self.macro_uses[index] if index >= 0 and offset < self.macro_uses[index].end else None

    def expanded(self, span: Span) -> list[list[Token]]:
        if span not in self._expansions:
            self._expansions[span] = self.preprocessor.variants(span)
        return self._expansions[span]

    @cached_property
    def _expansions(self) -> dict[Span, list[list[Token]]]:
        return {}

    @cached_property
    def head_words(self) -> set[bytes]:
        return self.written_words if self.kind is Kind.LOOSE else words_of(self.head)

    @cached_property
    def _from_head_macros(self) -> frozenset[str]:
        return self._from_macros_in(self.head_words)

    def _from_macros_in(self, words: set[bytes]) -> frozenset[str]:
        return self.preprocessor.brought_by(words, self.source)


def _marks(preprocessor: Preprocessor, name: bytes, source: Source, *, with_bodies: bool) -> bool:
    """Whether a head there holds both the name and `__device__`. This goes by text, which spares cutting the file."""
    code = preprocessor.file(source).masked
    for at in offsets_of(name, code):
        words = words_of(code[max(code.rfind(each, 0, at) for each in b";{}") + 1 : at])
        is_marked = b"__device__" in words or "__device__" in preprocessor.brought_by(words, source)
        if is_marked and (with_bodies or not _BODY_FOLLOWS.match(code, at + len(name))):
            return True
    return False


def _has_attributes(definition: Definition) -> bool:
    return definition.head_says("__attribute__") or b"[[" in definition.head


@lru_cache(maxsize=256)
def _starts_of(name: bytes) -> frozenset[bytes]:
    return frozenset(name[:length] for length in range(1, len(name)))


def word_at(span: Span, name: str) -> Token:
    return Token(name, TokenKind.WORD, span)


def end_of_arguments(code: bytes, position: int) -> int:
    """After the parenthesised lists that follow, if any do."""
    while opening := _OPENS_ARGUMENTS.match(code, position):
        depth = 0
        for each in _PARENTHESIS.finditer(code, opening.end() - 1):
            depth += 1 if each[0] == b"(" else -1
            if depth == 0:
                position = each.end()
                break
        else:
            break
    return position
