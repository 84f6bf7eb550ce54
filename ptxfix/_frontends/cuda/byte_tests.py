"""Quick tests on the bytes around a word, which spare the parser most of the places that hold it."""

import re
from collections.abc import Callable

from ptxfix import _ir as ir

_ENDS_DECLARATOR = re.compile(rb"\s*(?:[(=;\[{,}/)\\]|:(?!:)|__attribute__|__align__|alignas)")
_INTRODUCES_TYPE = re.compile(
    rb"\b(?:struct|class|union|enum)\b(?:\s++|/\*[^/]*+/|\w++\s*+\([^;{}]*\)|[A-Z_][A-Z\d_]{2,}+|\[\[[^\]]*+\]\]|\w*+::)*+$"
)
_SPECIALISES = re.compile(rb"template\s*<[^;{}]*$")
_EXPLICIT = re.compile(rb"template\s*<\s*>[^(]*(?:__\w+\s*\([^;]*\)[^(]*)?$")
_CLASS_KEY = re.compile(rb"\b(?:struct|class|union)\b")
_FUNCTION = re.compile(rb"[^;{}()]*>\s*[(=]")
_VARIABLE = re.compile(rb"[^;{}]*>\s*[(={]")
COMMENT = re.compile(rb"//[^\n]*+|/\*(?s:.*?)\*/")
_ENDS_TEMPLATE_NAME = re.compile(rb"\w+\s*(?:[({=;]|:(?!:)|final\b)")
_ONLY_USES = re.compile(rb"(?:[;=.!|+?\[(]|->|\breturn|\bnamespace|\bpublic|\bprivate|\bprotected|\) ?:)\s*$")
_UNARY_AND = re.compile(rb"\s*&\s*\((?:[^,()<]|<[^()]*>(?![^()]*,))++\)")
LOOK_BACK = 200


def may_declare(text: bytes, start: int, end: int) -> bool:
    """A test on the bytes around a word, which passes every declaration of it and few uses."""
    before = text[max(start - LOOK_BACK, 0) : start]
    if not _ENDS_DECLARATOR.match(text, end):
        if b"typedef" in before[-60:]:
            return True
        if b"/" in before:
            before = COMMENT.sub(b" ", text[max(start - 5 * LOOK_BACK, 0) : start])[-2 * LOOK_BACK :]
        return bool(_INTRODUCES_TYPE.search(before)) or _may_specialise(before, text[end : end + LOOK_BACK])
    tail = before.rstrip()
    last_line = tail.rpartition(b"\n")[2]
    is_tail_misleading = b"//" in last_line or b"#" in last_line or tail.endswith(b"\\")
    return is_tail_misleading or not _ONLY_USES.search(tail[-10:]) or _may_be_macro_argument(tail)


def declares_type(text: bytes, start: int) -> bool:
    before = text[max(start - LOOK_BACK, 0) : start]
    tail = before.rstrip()
    if tail.endswith((b"namespace", b"/", b"<", b'"')) and not tail.endswith(b"*/"):
        return False
    return (
        tail.endswith((b"using", b"}"))
        or b"typedef" in before.rpartition(b";")[2]
        or bool(_INTRODUCES_TYPE.search(before))
    )


def declares_template(text: bytes, start: int) -> bool:
    head = _SPECIALISES.search(COMMENT.sub(b" ", text[max(start - 3 * LOOK_BACK, 0) : start]))
    if head is None or not _ENDS_TEMPLATE_NAME.match(text, start):
        return False
    return head[0].count(b"(") == head[0].count(b")") and head[0].count(b"<") <= head[0].count(b">")


def is_after_type(text: bytes, start: int, end: int) -> bool:
    before = text[max(start - 40, 0) : start].rstrip()
    is_word = (
        (before[-1:].isalnum() or before.endswith((b"auto)", b"&", b">")))
        and not before.endswith((b"return", b"else", b"->", b"&&", b"namespace"))
        and b"//" not in before
    )
    return is_word and _ENDS_DECLARATOR.match(text, end) is not None


def _may_be_macro_argument(before: bytes) -> bool:
    return re.search(rb"[A-Z\d_]\s*\($", before[-8:]) is not None


def _may_specialise(before: bytes, after: bytes) -> bool:
    """A function's or a variable's template."""
    head = _SPECIALISES.search(before) if after.lstrip().startswith(b"<") else None
    if head is None:
        return False
    is_explicit = _EXPLICIT.match(head[0]) and not _CLASS_KEY.search(head[0])
    is_constant = b"const" in head[0] and b"(" not in head[0] and not _CLASS_KEY.search(head[0].rpartition(b">")[2])
    return bool(is_explicit or (_VARIABLE if is_constant else _FUNCTION).match(COMMENT.sub(b" ", after)))


def operator_test(name: str) -> Callable[[bytes, int, int], bool]:
    symbol = name.removeprefix("operator").encode()
    pattern = re.compile(
        rb"\s*" + rb"\s*".join(re.escape(bytes([each])) for each in symbol) + rb"\s*[(<]"
        if name != ir.CONVERSION
        else rb"\s+\w"
    )
    return lambda text, _, end: pattern.match(text, end) is not None


def is_unary_and(text: bytes, _: int, end: int) -> bool:
    """After `operator`: an `&` with one parameter."""
    return _UNARY_AND.match(text, end) is not None
