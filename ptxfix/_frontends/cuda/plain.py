"""CUDA tokens to the plain C++ that tree-sitter's grammar reads without a slip."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from ptxfix import _limits
from ptxfix._errors import LimitError
from ptxfix._frontends.cuda import asm
from ptxfix._frontends.cuda.angles import ANGLE_CHANGE, calls_member_template, with_plain_arguments
from ptxfix._frontends.cuda.tokens import DEPTH_CHANGE, OPENERS, Token, TokenKind, closing

EITHER = "__ptxfix_either"
INCLUDE = "__ptxfix_include"
BROKEN = "__ptxfix_broken"

_DECORATIONS = frozenset({
    "__device__", "__host__", "__forceinline__", "__noinline__", "__inline__", "__inline", "__forceinline", "inline",
    "__restrict__", "__restrict", "__constant__", "__managed__", "__grid_constant__", "__inline_hint__", "register",
    "volatile", "__extension__", "__nv_pure__",
})  # fmt: skip
_DECORATIONS_WITH_ARGUMENTS = frozenset({
    "__attribute__", "__declspec", "__launch_bounds__", "__cluster_dims__", "__block_size__", "__maxnreg__",
    "__align__", "__builtin_align__", "alignas", "_Pragma", "__pragma", "static_assert",
})  # fmt: skip
_MAY_DECORATE = _DECORATIONS | _DECORATIONS_WITH_ARGUMENTS | {"[", "<<"}
_MAY_MISLEAD = asm.KEYWORDS | {"operator", "decltype", "typename", "template"}
_UNARY_TOO = frozenset({"+", "-", "*", "&", "&&", "(", "++", "--"})
_STAND_INS = {
    "__shared__": "thread_local", "__global__": "__thread", "and": "&&", "or": "||", "not": "!", "xor": "^",
    "bitand": "&", "bitor": "|", "compl": "~", "and_eq": "&=", "or_eq": "|=", "xor_eq": "^=", "not_eq": "!=",
    "__typeof__": "decltype", "__typeof": "decltype",
}  # fmt: skip
_STARTS_DECLARATION = frozenset({
    "void", "bool", "char", "short", "int", "long", "unsigned", "signed", "float", "double", "auto", "static",
    "constexpr", "explicit", "template", "typename", "struct", "class", "friend", "virtual", "extern", "for", "while",
    "do", "if", "__global__", "__shared__",
})  # fmt: skip
_ATTRIBUTE_MACRO = re.compile(r"_*[A-Z][A-Z\d]*_[A-Z\d_]+")
_OPERATORS = re.compile(r"[-+*/%&|^~!=<>,]+")
_PARENTHESISED_DECLARATOR = re.compile(
    r"(?:typename |:: |\w+ (?:< [^;=]*? >+ )?:: )*(?P<type>\w+) (?:< [^;=]*? >+ )?"
    r"\( (?P<mark>[&*]) (?P<name>\w+) \) (?P<extents>(?:\[ [^;]*? \] )*)= "
)
_STARTS_STATEMENT = frozenset({"if", "while", "switch", "return", "else", "do"})


@dataclass
class Plain:
    """Each token stands in the text as one word."""

    tokens: list[Token] = field(default_factory=list)
    words: list[str] = field(default_factory=list)
    asms: dict[Token, asm.Asm] = field(default_factory=dict)  # by keyword; each reads as a call with its operands

    def add(self, token: Token, word: str | None = None) -> None:
        self.tokens.append(token)
        self.words += [word] if word else _words([token])

    def blank_statement(self, index: int) -> bool:
        """Hide the statement around a token from the parser, so that an error in it spoils nothing else."""
        start, depth = index, 0
        while start > 0 and not (depth == 0 and self.words[start - 1] in (";", "{", "}")):
            start -= 1
            depth = max(depth + (self.words[start] == ")") - (self.words[start] == "("), 0)
        depth = 0
        for end in range(start, len(self.words)):
            depth += DEPTH_CHANGE.get(self.words[end], 0)
            opens_block = self.words[end] == "{" and depth == 1 and self.words[end - 1] in (")", "else", "const")
            if depth < 0 or opens_block:
                return False  # the head of a block, which cannot go without the block
            if depth == 0 and self.words[end] == ";":
                is_new = start > 0 and index <= end and end > start and self.words[start] != BROKEN
                if is_new:
                    self.words[start:end] = [BROKEN, *[""] * (end - start - 1)]
                return is_new
        return False


def _words(tokens: Sequence[Token]) -> list[str]:
    string = TokenKind.STRING
    return ['""' if token.kind is string else _STAND_INS.get(token.text, token.text) for token in tokens]


def without_decoration(tokens: Sequence[Token]) -> list[Token]:
    kept: list[Token] = []
    done = 0
    for index in [at for at, token in enumerate(tokens) if token.text in _MAY_DECORATE]:
        if index < done:
            continue
        kept += tokens[done:index]
        text = tokens[index].text
        following = tokens[index + 1].text if index + 1 < len(tokens) else ""
        if text in _DECORATIONS_WITH_ARGUMENTS and following == "(":
            index = closing(tokens, index + 1) or len(tokens)
        elif text == "[" and following == "[":
            index = closing(tokens, index) or len(tokens)
        elif text == "<<" and following == "<" and kept and kept[-1].text != "operator":
            index = _end_of_launch(tokens, index)
        elif text not in _DECORATIONS:
            kept.append(tokens[index])
        done = index + 1
    return [*kept, *tokens[done:]]


def plain(tokens: Sequence[Token], is_type: Callable[[str], bool], is_template: Callable[[str], bool]) -> Plain:
    result = Plain()
    tokens = without_decoration(tokens)
    _check_nesting(tokens)
    _add(with_plain_arguments(tokens, is_template), result, is_type)
    return result


def _add(tokens: Sequence[Token], result: Plain, is_type: Callable[[str], bool]) -> None:
    texts = [token.text for token in tokens] + [""] * 4
    variables = {
        text
        for before, text, after in zip(texts, texts[1:], texts[2:], strict=False)
        if after in ("=", ",", ")", ";", ":") and _is_scalar_type(before)
    }
    words, done = _words(tokens), 0
    for index in _may_be_misread(texts):
        if index < done:
            continue
        result.tokens += tokens[done:index]
        result.words += words[done:index]
        token, text = tokens[index], texts[index]
        if text in asm.KEYWORDS and (statement := asm.Asm.at(tokens, index)):
            _add_asm(statement, result, is_type)
            index += len(statement.tokens) - 1
        elif text == "operator" and (length := _operator_length(texts, index + 1)):
            _add_operator(token, texts, index, index + 1 + length, result)
            index += length
        elif text == "decltype" and (end := _end_of_braced_decltype(tokens, texts, index)):
            result.add(token, "__ptxfix_type")
            index = end
        elif text == "(" and _would_read_as_cast(tokens, texts, index) and not is_type(texts[index + 1]):
            result.add(tokens[index + 1])
            index += 2
        elif text == "(" and (end := _misread_operand(tokens, texts, index, is_type)):
            result.add(token)
            result.add(token)
            _add(tokens[index + 1 : end], result, is_type)
            result.add(tokens[end])
            index = end - 1
        elif token.kind is TokenKind.WORD and calls_member_template(texts, index, index + 1):
            result.add(token.respelled("template"))
            result.add(token)
        elif token.kind is TokenKind.WORD and _would_read_as_template(texts, index, variables):
            for each in (token.respelled("("), token, token.respelled(")")):
                result.add(each)
        elif texts[index - 1] in (";", "{", "}") and _would_read_as_call(texts, index, is_type):
            result.add(token.respelled("register"))
            if text != "typename":
                result.add(token)
        elif token.kind is not TokenKind.WORD or not _is_noise(tokens, texts, index):
            result.add(token)
        done = index + 1
    result.tokens += tokens[done:]
    result.words += words[done:]


def _may_be_misread(texts: Sequence[str]) -> list[int]:
    """A quick test that passes every token which `_add` changes, and few others."""
    found, opened, starts = set[int](), [], [0]
    for index, text in enumerate(texts):
        if text == "(":
            opened.append(index)
            if texts[index + 1] in ("&", "*"):
                found.update(starts)
        elif text == ")":
            opening = opened.pop() if opened else None
            if opening is not None and texts[index + 1] in _UNARY_TOO:
                found.add(opening)
        elif text == ";":
            starts = [index + 1]
        elif text in ("{", "}"):
            starts.append(index + 1)
        elif text == "<":
            found.add(max(index - 1, 0))
        elif text in _MAY_MISLEAD or text.isupper():
            found.add(index)
    return sorted(found)


def _add_operator(token: Token, texts: Sequence[str], start: int, end: int, result: Plain) -> None:
    if calls_member_template(texts, start, end):
        result.add(token.respelled("template"))
    result.add(token.respelled("".join(texts[start:end]), TokenKind.WORD), "__ptxfix_operator")


def _add_asm(statement: asm.Asm, result: Plain, is_type: Callable[[str], bool]) -> None:
    keyword, last = statement.tokens[0], statement.tokens[-1]
    result.asms[keyword] = statement
    result.add(keyword, "__ptxfix_asm")
    result.add(keyword.respelled("("))
    for position, operand in enumerate(statement.operands):
        if position:
            result.add(keyword.respelled(","))
        _add(operand.expression, result, is_type)
    result.add(last)


def _end_of_braced_decltype(tokens: Sequence[Token], texts: Sequence[str], index: int) -> int | None:
    """The `)` of `decltype(x){...}`."""
    end = closing(tokens, index + 1) if texts[index + 1] == "(" else None
    return end if end and texts[end + 1] == "{" else None


def _is_noise(tokens: Sequence[Token], texts: Sequence[str], index: int) -> bool:
    text, following, then = texts[index : index + 3]
    if text == "typename":
        return following == "::" or then in ("::", "<")
    if text == "template":
        return texts[index - 1] in (".", "->", "::")
    if index + 1 >= len(tokens) or tokens[index + 1].kind is not TokenKind.WORD or not _ATTRIBUTE_MACRO.fullmatch(text):
        return False
    # An attribute macro from a header that is not here. A type's name could stand in none of these places.
    if following == "const" and then.isidentifier():
        then, following = texts[index + 3], then
        return then in ("*", "&", "::", "<") or then.isidentifier()
    is_then_word = index + 2 < len(tokens) and tokens[index + 2].kind is TokenKind.WORD
    is_before_type = is_then_word or then in ("*", "&", "&&", "::", "<")
    return following in _STARTS_DECLARATION or (is_before_type and following not in ("const", "operator", *_STAND_INS))


def _would_read_as_cast(tokens: Sequence[Token], texts: Sequence[str], index: int) -> bool:
    """`(a) & b`, which macros make all the time."""
    if texts[index + 2] != ")" or texts[index + 3] not in _UNARY_TOO:
        return False
    before = tokens[index - 1] if index else None
    is_call = before and (before.text in (")", "]", ">") or (before.kind is TokenKind.WORD and before.text != "return"))
    return tokens[index + 1].kind is TokenKind.WORD and not is_call


def _misread_operand(
    tokens: Sequence[Token], texts: Sequence[str], index: int, is_type: Callable[[str], bool]
) -> int | None:
    """Where `(f(x))` or `(A::n)` ends, if an operator follows. Doubled parentheses keep it from reading as a cast."""
    before = tokens[index - 1] if index else None
    if before and (before.text in ("]", ">") or (before.kind is TokenKind.WORD and before.text != "return")):
        return None
    end = closing(tokens, index)
    if end is None or texts[end + 1] not in ("+", "-", "*", "&", "&&") or texts[index + 1] == "(":
        return None
    if texts[end - 1] in (")", "]"):
        is_declarator = any(
            texts[at] == "(" and texts[at + 1] in "*&" and texts[at + 2] == ")" for at in range(index, end)
        )
        return None if is_declarator or texts[index + 1] == "decltype" else end
    is_qualified = texts[end - 2] == "::" and texts[index + 1] != "typename"
    return end if is_qualified and not is_type(texts[end - 1]) else None


def _would_read_as_call(texts: Sequence[str], index: int, is_type: Callable[[str], bool]) -> bool:
    """`Tile (&tiles)[2] = ...`, which a specifier in front makes a declaration for sure."""
    found = _PARENTHESISED_DECLARATOR.match(" ".join(texts[index : index + 64]))
    if not found or texts[index] in _STARTS_STATEMENT or found["name"] == "this":
        return False
    is_unlike_a_call = (found["mark"] == "&" or bool(found["extents"])) and found["name"] not in texts[:index]
    return texts[index] == "typename" or is_unlike_a_call or is_type(found["type"])


def _is_scalar_type(word: str) -> bool:
    return word in ("int", "auto", "unsigned", "long", "short", "float") or word.endswith("_t")


def _would_read_as_template(texts: Sequence[str], index: int, variables: set[str]) -> bool:
    """`i < limit<T>`, where `i` is a variable. Anything that could be a call of a template is left alone."""
    if texts[index + 1] != "<" or texts[index] not in variables or texts[index - 1] in (".", "->", "::", "template"):
        return False
    depth = 0
    for at in range(index + 1, len(texts) - 1):
        depth += ANGLE_CHANGE.get(texts[at], 0)
        if depth <= 0 or texts[at] in (";", "{"):
            return depth > 0 or texts[at + 1] not in ("(", "::", "{")
    return False


def _operator_length(texts: Sequence[str], index: int) -> int:
    if OPENERS.get(texts[index]) == texts[index + 1]:
        return 2
    return 1 if _OPERATORS.fullmatch(texts[index]) else 0


def _end_of_launch(tokens: Sequence[Token], start: int) -> int:
    for index in range(start, len(tokens) - 2):
        if [each.text for each in tokens[index : index + 3]] == [">>", ">", "("]:
            return index + 1
        if tokens[index].text == ";":
            break
    return start


def _check_nesting(tokens: Sequence[Token]) -> None:
    depths = accumulate(filter(None, map(DEPTH_CHANGE.get, [token.text for token in tokens])))
    if max(depths, default=0) > _limits.NESTING:
        raise LimitError(f"brackets nest more than {_limits.NESTING} deep")
