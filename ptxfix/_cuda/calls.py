"""Calls of a library's functions as they are written, before any macro is expanded."""

import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ptxfix._cuda.files import Arm, File, Region
from ptxfix._cuda.lexer import DEPTH_CHANGE, OPENERS, Token, TokenKind, closing, covering, tokenize
from ptxfix._source import Span

_CONTINUES_NAME = re.compile(rb"[\w.>]")
_IS_NO_USE = re.compile(rb"\b(?:void|fulfillment|using|namespace)\s*$")
_IS_UNEVALUATED = re.compile(rb"\b(?:(?:decltype|noexcept)\s*\(|requires\s*(?:\([^()]*\)\s*)?\{)\s*$")
_QUALIFIER = re.compile(rb"(?:(?:::\s*)?\w+\s*::\s*|::\s*)*$")
_OPENING = re.compile(rb"(?:[\s\\]|\#\#\s*\w+)*+(?:<[^;()]*>[\s\\]*)?\(")
_PARENTHESIS = re.compile(rb"[()]")
_ANGLE_CHANGE = {"<": 1, ">": -1, ">>": -2}


@dataclass
class Call:
    """A call as it is written, macros unexpanded."""

    file: File
    tokens: Sequence[Token]  # from the qualifier to the closing parenthesis
    name: Token
    arguments: list[list[Token]]  # none where the name is not called on the spot
    has_arms: bool = False  # an `#if` stands among the arguments
    arm: Arm | None = None  # the one that this reading takes, if any

    @property
    def qualifier(self) -> str:
        words = [each.text for each in self.tokens[: self.tokens.index(self.name)] if each.kind is TokenKind.WORD]
        return words[-1] if words else ""

    @property
    def is_experimental(self) -> bool:
        return any(each.text.endswith("global_to_shared") for each in self.tokens[: self.tokens.index(self.name) + 6])

    @property
    def span(self) -> Span:
        return covering(self.tokens[0].span, self.name.span)

    @property
    def has_a_pack(self) -> bool:
        """It may stand for any number of arguments, or for none."""
        return any(each.text in ("...", "__VA_ARGS__") for each in self.tokens)

    @property
    def is_evaluated(self) -> bool:
        start = self.span.start
        return not _IS_UNEVALUATED.search(self.file.masked[max(start - 80, 0) : start])

    @property
    def destination_index(self) -> int:
        """The `cuda::ptx` forms take the two state spaces first."""
        return 0 if self.is_experimental else 2


def calls_in(file: File, name: re.Pattern[bytes], floor: int = 0, ceiling: int = sys.maxsize) -> Iterator[Call]:
    for found in name.finditer(file.source.text, floor, ceiling):
        start, masked = found.start(), file.masked
        if file.region_at(start) is not Region.CODE or _CONTINUES_NAME.match(masked, max(start - 1, 0), start):
            continue
        qualifier = _QUALIFIER.search(masked, max(start - 120, 0), start)
        first = qualifier.start() if qualifier else start
        directive = file.directive_at(start)
        if not _IS_NO_USE.search(masked[max(first - 40, 0) : first]) and (not directive or directive.name == "define"):
            yield from _readings(file, first, start, _end_of_call(masked, found.end()))


def _end_of_call(masked: bytes, after_name: int) -> int:
    opening, depth = _OPENING.match(masked, after_name), 0
    for each in _PARENTHESIS.finditer(masked, opening.end() - 1) if opening else ():
        depth += 1 if each[0] == b"(" else -1
        if depth == 0:
            return each.end()
    return after_name


def _readings(file: File, first: int, start: int, end: int) -> Iterator[Call]:
    """One for each `#if` arm among the arguments."""
    if file.directive_at(start):
        tokens = tokenize(file.source, file.masked, first, end)
    else:
        tokens = [each for piece in file.pieces(first, end) if isinstance(piece, list) for each in piece]
    name = next((each for each in tokens if each.span.start == start), None)
    if name is None:
        return
    arms = {token: file.arm_at(token.span.start) for token in tokens}
    inner: list[Arm | None] = [each for each in dict.fromkeys(arms.values()) if each and each.directive.start > start]
    has_else = inner and all(each and each.group[-1].directive.name == "else" for each in inner)
    for arm in inner if has_else else [*inner, None]:
        kept = [each for each in tokens if _goes_with(arms[each], arm, start)]
        opening = next((index for index, each in enumerate(kept) if each.text == "("), None)
        last = closing(kept, opening) if opening else None
        arguments = _arguments(kept[opening + 1 : last]) if opening and last else []
        yield Call(file, kept, name, arguments, bool(inner), arm)


def _arguments(tokens: Sequence[Token]) -> list[list[Token]]:
    """A comma in `f<a, b>` parts none."""
    arguments: list[list[Token]] = [[]]
    texts, index = [*(each.text for each in tokens), ","], 0
    while index < len(tokens):
        text = texts[index]
        is_spaced = tokens[index].follows_space
        end = (closing(tokens, index) if text in OPENERS else _end_of_angles(texts, index, is_spaced)) or index
        if text == ",":
            arguments.append([])
        else:
            arguments[-1] += tokens[index : end + 1]
        index = end + 1
    return arguments


def _end_of_angles(texts: Sequence[str], start: int, is_spaced: bool) -> int | None:
    angles = brackets = 0
    for at in range(start, len(texts) - 1) if texts[start] == "<" else ():
        brackets += DEPTH_CHANGE.get(texts[at], 0)
        angles += 0 if brackets else _ANGLE_CHANGE.get(texts[at], 0)
        if texts[at] == "?" and not brackets and is_spaced:  # so the `<` compares
            return None
        if angles <= 0:
            return at if not texts[at + 1][0].isalnum() else None
    return None


def _goes_with(arm: Arm | None, taken: Arm | None, start: int) -> bool:
    """In a group that `taken` is no part of, the arm at the same position stands for the choice."""
    if arm is None or arm.directive.start < start:
        return True
    if taken is None:
        return arm.directive.name == "else" and _goes_with(arm.parent, taken, start)
    path = list(taken.with_ancestors())
    position = taken.group.index(taken)
    rival = next((each for each in path if each.group is arm.group), arm.group[min(position, len(arm.group) - 1)])
    return rival is arm and _goes_with(arm.parent, taken, start)
