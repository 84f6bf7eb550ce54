"""A declaration's tokens as the compiler may see them.

Where builds differ by whole statements, all of them are kept in one variant, marked as conditional.
Any other difference makes a variant of its own.
"""

from collections.abc import Hashable, Iterator, Sequence

from ptxfix import _limits
from ptxfix._errors import LimitError
from ptxfix._frontends.cuda.files import Arm, Directive, File
from ptxfix._frontends.cuda.macros import Expander
from ptxfix._frontends.cuda.plain import EITHER, INCLUDE, without_decoration
from ptxfix._frontends.cuda.preprocessor import Preprocessor
from ptxfix._frontends.cuda.tokens import DEPTH_CHANGE, Token, TokenKind

_MAKE_NO_DIFFERENCE = {"static", "constexpr", "const", "explicit", "noexcept", "consteval", "extern"}

Piece = tuple[Arm | None, list[Token]]


class _UndecidedError(Exception):
    def __init__(self, question: Hashable, count: int) -> None:
        self.question, self.count = question, count


def variants(preprocessor: Preprocessor, file: File, start: int, end: int) -> list[list[Token]]:
    pieces = list(_live_pieces(preprocessor, file, start, end))
    found: list[list[Token]] = []
    pending: list[dict[Hashable, int]] = [{}]
    while pending:
        choices = pending.pop()
        try:
            found.append(_Variant(preprocessor, choices).of(pieces))
        except _UndecidedError as undecided:
            pending += [choices | {undecided.question: each} for each in reversed(range(undecided.count))]
        if len(found) + len(pending) > _limits.FUNCTION_VARIANTS:
            raise LimitError(f"`#if` and macros give a declaration more than {_limits.FUNCTION_VARIANTS} forms")
    return found


def _live_pieces(preprocessor: Preprocessor, file: File, start: int, end: int) -> Iterator[Piece]:
    for piece in file.pieces(start, end):
        if isinstance(piece, Directive):
            marker = Token(INCLUDE, TokenKind.WORD, piece.span)
            piece = [marker, marker.respelled(";")] if piece.name.startswith("include") else []
        if piece and preprocessor.arms.is_live(arm := file.arm_at(piece[0].span.start)):
            yield arm, piece


class _Variant:
    def __init__(self, preprocessor: Preprocessor, choices: dict[Hashable, int]) -> None:
        self._preprocessor = preprocessor
        self._choices = choices

    def of(self, pieces: Sequence[Piece]) -> list[Token]:
        paths = [list(arm.with_ancestors())[::-1] if arm else [] for arm, _ in pieces]
        common = 0
        while paths and all(len(path) > common and path[common] is paths[0][common] for path in paths):
            common += 1
        tokens: list[Token] = []
        self._select([(path[common:], piece) for path, (_, piece) in zip(paths, pieces, strict=True)], tokens)
        return Expander(self._preprocessor.definitions, self._choose).expand(tokens)

    def _decide(self, question: Hashable, count: int) -> int:
        if question not in self._choices:
            raise _UndecidedError(question, count)
        return self._choices[question]

    def _select(self, pieces: list[tuple[list[Arm], list[Token]]], tokens: list[Token]) -> None:
        index = 0
        while index < len(pieces):
            path, piece = pieces[index]
            if not path:
                tokens += piece
                index += 1
                continue
            group, first = path[0].group, index
            while index < len(pieces) and pieces[index][0] and pieces[index][0][0].group is group:
                index += 1
            arms = {
                arm: [(each[1:], piece) for each, piece in pieces[first:index] if each[0] is arm]
                for arm in group
                if self._preprocessor.arms.is_live(arm)
            }
            self._select_arms(group, arms, tokens, pieces[index][1][0].text if index < len(pieces) else "")

    def _select_arms(
        self,
        group: list[Arm],
        arms: dict[Arm, list[tuple[list[Arm], list[Token]]]],
        tokens: list[Token],
        following: str,
    ) -> None:
        options = list(arms.values())
        if len(arms) == 1 and self._preprocessor.arms.is_certain(next(iter(arms))):
            self._select(options[0], tokens)
            return
        between_statements = bool(tokens) and tokens[-1].text in (";", "{", "}", ":") and following != "else"
        if between_statements and all(
            _are_statements([each for _, piece in option for each in piece]) for option in options
        ):
            start = len(tokens)
            for option in options:
                self._select(option, tokens)
            tokens[start:] = [each.as_conditional() for each in tokens[start:]]
            return
        if self._preprocessor.arms.may_skip(group):
            options.append([])
        # The same condition goes the same way each time, unless a macro is set in between.
        file = group[0].directive.file
        settings = sum(
            each.name in ("define", "undef") for each in file.directives[: file.directives_before(group[0].end)]
        )
        question = (
            settings,
            len(options),
            *(" ".join(arm.directive.span.text.decode("latin-1").split()) for arm in group),
        )
        self._select(options[self._decide(question, len(options))], tokens)

    def _choose(self, name: Token, options: list[list[Token]], is_statement: bool) -> list[Token]:
        distinct = list({_essence(each): each for each in sorted(options, key=len, reverse=True)}.values())
        if len(distinct) == 1:
            return [each.as_conditional() for each in distinct[0]]
        if is_statement and all(_are_statements([*each, name.respelled(";")]) for each in distinct):
            joined = [token for each in distinct for token in (*each, name.respelled(";"))][:-1]
        elif all(len(each) == 1 and each[0].kind is TokenKind.NUMBER for each in distinct):
            tests = [
                token
                for each in distinct[1:]
                for token in (name.respelled(EITHER), name.respelled("?"), *each, name.respelled(":"))
            ]
            joined = [name.respelled("("), *tests, *distinct[0], name.respelled(")")]
        else:
            joined = distinct[self._decide((name.text, len(distinct)), len(distinct))]
        return [each.as_conditional() for each in joined]


def _essence(tokens: list[Token]) -> tuple[str, ...]:
    return tuple(
        each.text + "".join(part.text for part in each.parts)
        for each in without_decoration(tokens)
        if each.text not in _MAKE_NO_DIFFERENCE
    )


def _are_statements(tokens: Sequence[Token]) -> bool:
    depth = 0
    for token in tokens:
        depth += DEPTH_CHANGE.get(token.text, 0)
        if depth < 0:
            return False
    return not tokens or (depth == 0 and tokens[-1].text in (";", "}") and tokens[0].text != "else")
