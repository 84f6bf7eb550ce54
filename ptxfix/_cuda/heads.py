"""What a declaration is, and which names it may declare. It may answer to more names than it has, never to fewer."""

import re
from enum import Enum, auto

_WORD = rb"[A-Za-z_$\x80-\xff][\w$\x80-\xff]*+"
BODY_FOLLOWS = rb"\s*+(?:<[^;(){}]*>\s*+)?\((?:[^;{}()]++|\([^()]*+\))*+\)[^;{}=]*+\{"  # a function's name
WORD = re.compile(_WORD)
UNSPELLED = b"operator"  # what a definition answers to if it can be used with no name

# These read a head that `flattened` has made: one blank between words, and `@` for what stood in parentheses.
_PATH = rb"(?<![\w$])((?:%b ?:: ?)*+~? ?%b)" % (_WORD, _WORD)
_CALLED = re.compile(_PATH + rb" *@")
_DECLARED = re.compile(_PATH + rb" *(?=[@;,={]|$)")
_ONE_NAME_BEFORE_PARENTHESES = re.compile(
    rb" *(?:(?:__\w+__|static|extern|inline|const\w*|volatile|template|typename|struct|class) +)*+(?:::)?[\w$]+"
    rb"(?: *:: *[\w$]+)*+(?: +const| *[*&])* *@"
)
_CLASS = re.compile(rb"\b(struct|class|union|enum)\b((?:[^@=:]|::|(?<=[A-Z\d_])@)*+)(?::.*)?$")
_OPERATOR = re.compile(rb"((?:%b *:: *)*)\boperator$" % _WORD)
_INITIALISER = re.compile(rb"=[^,]*|(?<=@) *:(?!:).*")
_DECLARES_NOTHING = re.compile(rb" *(?:;|using namespace\b|namespace\b|static_assert\b)")
_FURTHER_OBJECT = re.compile(rb",\s*(\w+)\s*(?:=(?!=)|[{\[])")
_IN_PARENTHESES = re.compile(rb"\( ?(?:[\w :]*[*&][ *&]*(?:const )?)?(%b) ?(?:\[[^()]*\] ?)?\)? ?[(\[]" % _WORD)
# A friend that is defined in its class.
_FRIEND = re.compile(rb"\bfriend\b(?![^;{(]*\boperator\b)[^;{}()]*\b(%b)%b" % (_WORD, BODY_FOLLOWS))
_NO_ANGLE = re.compile(rb"->|<<|<=| >=")
_NESTED = (
    (re.compile(rb"\[[^\[\]]*\]"), b" "),
    (re.compile(rb"\([^()]*\)"), b"@"),
    (re.compile(rb"<[^<>]*>"), b" "),
)
_ATTRIBUTE = re.compile(rb"\b(?:alignas|decltype|noexcept|requires|__\w+__|__declspec|_Pragma) ?@")
KEYWORDS = frozenset(
    b"void bool char short int long unsigned signed float double auto const volatile constexpr static inline extern "
    b"typename template struct class union enum final override typedef using explicit friend sizeof noexcept std "
    b"__device__ __host__ __global__ __forceinline__".split()
)
STATEMENTS = frozenset(b"if else for while do switch return asm __asm__ case break".split())
_DEEPEST = 32


class Kind(Enum):
    FUNCTION = auto()
    CLASS = auto()  # with all its members
    OBJECT = auto()  # a variable or an alias
    MACRO = auto()
    LOOSE = auto()  # code of no known shape, such as an unknown macro's use


class UnevenError(Exception):
    """The braces of a file do not match, or it holds statements: it is a part of something else."""


def declared(head: bytes, rest: bytes) -> tuple[Kind, set[bytes]]:
    """`rest` starts at the declaration's first brace, if it has one. Raises UnevenError for a statement."""
    head = b" ".join(head.split())
    if rest and not head:  # an `#include` brings it
        raise UnevenError
    flat = flattened(head)
    if (
        b"operator" in head
        and b"(" in head
        and (found := _OPERATOR.search(flattened(b"".join(head.partition(b"operator")[:2]))))
    ):
        return Kind.FUNCTION, {*WORD.findall(found[1]), UNSPELLED}
    if _DECLARES_NOTHING.match(flat):
        return Kind.OBJECT, set()
    kind, names = _of_class(found, rest) if rest and (found := _CLASS.search(flat)) else _of_other(head, flat, rest)
    if b"<" in flat.partition(b"=")[0] or (flat.startswith(b"template") and b">" in flat):  # a comparison misled us
        names.update(WORD.findall(head))
    return kind, names - KEYWORDS or {UNSPELLED}


def is_class(head: bytes) -> bool:
    has_keyword = b"struct" in head or b"class" in head or b"union" in head or b"enum" in head
    return has_keyword and _CLASS.search(flattened(head)) is not None


def flattened(head: bytes) -> bytes:
    """With `@` for what stands in parentheses, and without template arguments, extents and attributes."""
    head = _NO_ANGLE.sub(b" ", b" ".join(head.split()))
    for pattern, stand_in in _NESTED:
        for _ in range(_DEEPEST):
            head, count = pattern.subn(stand_in, head)
            if not count:
                break
    return _ATTRIBUTE.sub(b" ", head)


def closing_brace(code: bytes, opening: int) -> int:
    """The offset after it. Raises UnevenError."""
    position, depth = opening, 0
    while (found := code.find(b"}", position)) >= 0:
        depth += code.count(b"{", position, found) - 1
        position = found + 1
        if depth == 0:
            return position
    raise UnevenError


def _of_class(head: re.Match[bytes], rest: bytes) -> tuple[Kind, set[bytes]]:
    own = WORD.findall(head[2])
    names = {*own, *_names_after(rest)} - KEYWORDS
    friends = set(_FRIEND.findall(rest)) if b"friend" in rest else set()
    is_open = (head[1] == b"enum" and b"class" not in own) or not names  # its members are named without it
    return Kind.CLASS, names.union(WORD.findall(rest)) if is_open else names | friends


def _of_other(head: bytes, flat: bytes, rest: bytes) -> tuple[Kind, set[bytes]]:
    words = WORD.findall(flat)
    if words and words[0] in STATEMENTS:
        raise UnevenError
    is_object = b"=" in flat or b"typedef" in words or b"@" not in flat
    if len(words) == 1 and not is_object:  # no type stands before it
        return Kind.LOOSE, set(WORD.findall(head))
    bare = _INITIALISER.sub(b" ", flat)
    names = {word for path in (_DECLARED if is_object else _CALLED).findall(bare) for word in WORD.findall(path)}
    if names <= KEYWORDS or (is_object and b"@" in bare) or b"@@" in bare.replace(b" ", b""):
        names.update(_IN_PARENTHESES.findall(head))
    if _ONE_NAME_BEFORE_PARENTHESES.match(flat) and (rest or head).endswith(b";"):  # that name may be a type
        names.update(WORD.findall(head.partition(b"=")[0].partition(b")")[0]))
    if b"typedef" in words and b"@" in bare:
        names.update(WORD.findall(head.partition(b"(")[2].partition(b")")[0]))
    if is_object:  # two comparisons may have been taken for template arguments
        names.update(_FURTHER_OBJECT.findall(head) if b"template" not in words else ())
    if is_object and rest:
        names.update(_names_after(rest))
    return Kind.OBJECT if is_object else Kind.FUNCTION, names


def _names_after(body: bytes) -> list[bytes]:
    """The variables and aliases that follow a closing brace."""
    return WORD.findall(_INITIALISER.sub(b" ", flattened(body[closing_brace(body, 0) :])))
