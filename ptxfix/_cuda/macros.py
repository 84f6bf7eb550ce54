"""Macro definitions, and their expansion as the C preprocessor does it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ptxfix import _limits
from ptxfix._cuda.files import Directive
from ptxfix._cuda.lexer import Token, TokenKind, closing, covering, split
from ptxfix._errors import LimitError
from ptxfix._source import Span

_PARENTHESES = {"(": 1, ")": -1}


@dataclass(eq=False)
class Macro:
    directive: Directive
    name: str
    parameters: tuple[str, ...] | None
    is_variadic: bool
    body: tuple[Token, ...]

    @classmethod
    def of(cls, directive: Directive) -> "Macro | None":
        tokens = directive.tokens
        if not tokens or tokens[0].kind is not TokenKind.WORD:
            return None
        if len(tokens) < 2 or tokens[1].text != "(" or tokens[1].follows_space:
            return cls(directive, tokens[0].text, None, False, tuple(tokens[1:]))
        end = closing(tokens, 1)
        if end is None:
            return None
        names = [each[0].text.replace("...", "__VA_ARGS__") for each in split(tokens[2:end]) if each]
        return cls(directive, tokens[0].text, tuple(names), tokens[end - 1].text == "...", tuple(tokens[end + 1 :]))

    @cached_property
    def spelling(self) -> tuple[object, ...]:
        return (self.parameters, *(token.text for token in self.body))

    @cached_property
    def operators(self) -> set[str]:
        return {each.text for each in self.body} & {"#", "##", "__VA_OPT__"}

    @cached_property
    def replacement(self) -> list[Token]:
        """Its body, in which each token knows this definition."""
        definition = self.directive.span
        return [Token(each.text, each.kind, each.span, each.follows_space, definition) for each in self.body]


# Gives the definitions that a word may have where it stands. None among them is "it may be no macro".
Definitions = Callable[[Token], Sequence[Macro | None]]
# Picks one of so many definitions of a macro.
Chooser = Callable[[str, int], int]


class Expander:
    def __init__(self, definitions: Definitions, choose: Chooser) -> None:
        self._definitions = definitions
        self._choose = choose
        self._made = 0
        self._depth = 0

    def expand(self, tokens: Sequence[Token]) -> list[Token]:
        self._depth += 1
        if self._depth > _limits.NESTING:
            raise LimitError(f"macros nest more than {_limits.NESTING} deep")
        pending, done, word = list(reversed(tokens)), list[Token](), TokenKind.WORD
        while pending:
            token = pending.pop()
            macros = self._definitions(token) if token.kind is word and token.text not in token.hidden else ()
            if not macros or not self._replace(token, macros, pending):
                done.append(token)
        self._depth -= 1
        return done

    def _replace(self, name: Token, macros: Sequence[Macro | None], pending: list[Token]) -> bool:
        macro = macros[self._choose(name.text, len(macros)) if len(macros) > 1 else 0]
        call = _take_call(pending) if macro and macro.parameters is not None else []
        if macro is None or (macro.parameters is not None and not call):
            return False
        replacement = self._substituted(name, macro, call)
        self._made += len(replacement) + 1
        if self._made > _limits.MACRO_TOKENS:
            raise LimitError(f"macros expand to more than {_limits.MACRO_TOKENS:,} tokens")
        pending += reversed(replacement)
        return True

    def _substituted(self, name: Token, macro: Macro, call: list[Token]) -> list[Token]:
        is_called = macro.parameters is not None
        use = covering(name.extent, call[-1].extent) if is_called else name.extent
        arguments = _arguments(macro, call[1:-1]) if is_called else {}
        hidden = (name.hidden & call[-1].hidden if is_called else name.hidden) | {macro.name}
        unions = _Unions(hidden)
        result = [
            Token(
                each.text,
                each.kind,
                each.span,
                each.follows_space,
                each.definition,
                use,
                unions[each.hidden],
                each.parts,
            )
            for each in (self._with_arguments(macro, arguments) if arguments or macro.operators else macro.replacement)
        ]
        if result:
            result[0].follows_space = name.follows_space
        return result

    def _with_arguments(self, macro: Macro, arguments: dict[str, list[Token]]) -> list[Token]:
        body = macro.replacement
        if "__VA_OPT__" in macro.operators:
            body = _with_optional_parts(body, bool(self.expand(arguments.get("__VA_ARGS__", []))))
        result: list[Token] = []
        expanded: dict[str, list[Token]] = {}
        left_is_empty = False
        for index, token in enumerate(body):
            if not macro.operators and token.text not in arguments:
                result.append(token)
                continue
            before = body[index - 1].text if index else ""
            after = body[index + 1].text if index + 1 < len(body) else ""
            if token.text == "##" or (token.text == "#" and after in arguments):
                continue
            if token.text not in arguments:
                piece = [token]
            elif before == "#":
                piece = [_stringified(token, arguments[token.text])]
            elif "##" in (before, after):
                piece = arguments[token.text]
            else:
                if token.text not in expanded:
                    expanded[token.text] = self.expand(arguments[token.text])
                piece = expanded[token.text]
                if piece and piece[0].follows_space != token.follows_space:
                    piece = [replace(piece[0], follows_space=token.follows_space), *piece[1:]]
            if before == "##" and result and result[-1].text == "," and token.text in arguments:
                result[-1:] = [result[-1], *piece] if piece else []
            elif before == "##" and piece and result and not left_is_empty:
                result[-1:] = [_pasted(result[-1], piece[0]), *piece[1:]]
            else:
                result += piece
            left_is_empty = not piece and (left_is_empty or before != "##")
        return result


class _Unions(dict[frozenset[str], frozenset[str]]):
    """Of one set with others. A macro's tokens have few distinct sets among them, and share the results."""

    def __init__(self, added: frozenset[str]) -> None:
        self._added = added

    def __missing__(self, key: frozenset[str]) -> frozenset[str]:
        union = self[key] = key | self._added
        return union


def _take_call(pending: list[Token]) -> list[Token]:
    """Remove and return a parenthesised list, if one comes next."""
    if not pending or pending[-1].text != "(":
        return []
    depth = 0
    for index in range(len(pending) - 1, -1, -1):
        depth += _PARENTHESES.get(pending[index].text, 0)
        if depth == 0:
            call = pending[index:][::-1]
            del pending[index:]
            return call
    return []


def _arguments(macro: Macro, inside: list[Token]) -> dict[str, list[Token]]:
    names = macro.parameters or ()
    pieces = split(inside, brackets="(")
    arguments = {name: pieces[position] if position < len(pieces) else [] for position, name in enumerate(names)}
    if macro.is_variadic and len(pieces) > len(names):
        arguments[names[-1]] = inside[sum(len(each) + 1 for each in pieces[: len(names) - 1]) :]
    return arguments


def _with_optional_parts(body: list[Token], has_rest: bool) -> list[Token]:
    for index, token in enumerate(body[:-1]):
        if token.text == "__VA_OPT__" and body[index + 1].text == "(" and (end := closing(body, index + 1)):
            kept = body[index + 2 : end] if has_rest else []
            return [*body[:index], *kept, *_with_optional_parts(body[end + 1 :], has_rest)]
    return body


def _stringified(parameter: Token, argument: list[Token]) -> Token:
    return replace(parameter, text='""', kind=TokenKind.STRING, parts=tuple(argument))


def _pasted(left: Token, right: Token) -> Token:
    text = left.text + right.text
    kind = right.kind if right.kind is TokenKind.STRING else left.kind
    nowhere = Span(left.span.source, left.span.start, left.span.start)  # no run of bytes spells it
    return Token(text, kind, nowhere, left.follows_space, left.definition, left.use, parts=right.parts)
