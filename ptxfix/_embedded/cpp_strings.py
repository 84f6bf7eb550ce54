"""The string literals of a C++ file."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from ptxfix._cuda import lexer
from ptxfix._cuda.lexer import Token, TokenKind
from ptxfix._embedded.text import Literal, Run


def string_literals(tokens: Sequence[Token]) -> Iterator[Literal]:
    """Adjacent strings are one literal."""
    for is_string, group in groupby(tokens, lambda token: token.kind is TokenKind.STRING):
        if is_string:
            parts = list(group)
            runs = [run for part in parts for run in _runs(part)]
            yield Literal.of_runs(lexer.covering(parts[0].span, parts[-1].span), runs)


def _runs(token: Token) -> list[Run]:
    if not lexer.is_raw(token):
        return [Run(each.value, each.start, each.end, _escaped) for each in lexer.characters(token)]
    start, end = token.text.find("(") + 1, token.text.rfind(")")
    closing, offset = token.text[end:], token.span.start
    return [Run(token.text[start:end], offset + start, offset + end, lambda text: None if closing in text else text)]


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
