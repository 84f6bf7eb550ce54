"""Calls through a pointer: the types that allow one, and the places where a function's address may be taken."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain

from ptxfix._cuda.definition import Definition
from ptxfix._cuda.heads import UNSPELLED, Kind, UnevenError, closing_brace
from ptxfix._cuda.lexer import mask, offsets_of, printed, starting_word
from ptxfix._cuda.tree import Tree
from ptxfix._source import Source, Span

NOTE = "a call through a pointer"
_POINTER_TYPE = re.compile(  # first of all, `R (*name)(`
    rb"""\((?<![=(,;]\ \()\s*+(?:[\w:]+::\s*+)?[*&][\s*&]*+(?:const\s*+)?\w*+\s*+(?:\[[^\]]*\]\s*+)*\)\s*+\(
       | ::\s*+\* | \.\*(?<![^\w]\d\.\*)(?<![^\w]\d\d\.\*) | ->\*                                        # to a member
       | <(?<!std::function<)\s*+void\s*+\( | nvstd\s*+:: | (?:function_ref|add_pointer_t)\s*+<[^;<>]*\(
       | using\s++\w++\s*+=\s*+(?:(?!decltype|__attr)[\w:]++[\s*&]*+)++\(               # a function's type
       | typedef\s++(?:(?!decltype|__attr|__align|alignas)[\w:]++[\s*&]*+)++\(
    """,
    re.VERBOSE,
)
_DEDUCED = re.compile(
    rb"decltype\s*+\(\s*+(?:&[\w:\s]++\)|[\w:\s]++\)\s*+\*)|__device__\s++(?:const\s++)?auto\b[^(=;]*+="
)
_TEMPLATE_PARAMETERS = re.compile(rb"template\s*+" + rb"<(?:[^<>]++|" * 6 + rb"<[^<>]*+>" + rb")*+>" * 6)
_ADDRESS_OF_A_MEMBER = rb"&(?<![\w)\]&] &)(?<![\w&]&)\s*+%b\b[^;(){}]*::"
_STATIC_MEMBER = re.compile(rb"\bstatic\b[^;(){}=]*?(\w++)\s*+\(")
_TEMPLATE = re.compile(rb"\b(\w++)\s*+<")
_ENDS_AN_INSTANCE = re.compile(rb"[^;(){}]*>(?=\s*+[;,)}])")
_NOT_OURS = (b".", b"->", b"std::", b"cute::", b"cg::", b"cub::")
_UNDER_A_MACRO = re.compile(rb"\bvirtual\s+[A-Z_]{3,}\s+\w+\W+\w|\b[A-Z_]{3,}\s+virtual\b")
_METHOD = re.compile(rb"\)[\w\s]*+\{")
_LAMBDA = re.compile(rb"\[\s*+\](?<![\w\]]\[\])\s*+(?:\w++\s*+)*+[(<{]")
_CLASS = re.compile(starting_word(b"struct", b"class", b"union") + rb"\b(?=[^;{}()]*+\{)")
_AFTER_CALLEE = re.compile(rb"\s*+(?:<[^;{}]*?>\s*+)?(?:\(|::)")
_BEFORE_A_NEW_NAME = re.compile(rb"(?:\b(?!return|else|case)\w++(?: [*&]*+|[*&]++ )|> |auto ?&* ?\[[\w ,]*|\.|->)$")


def pointer_type(definition: Definition) -> Span | None:
    """Where it holds a type through which a function may be called that it does not name."""
    if definition.says("virtual") and (definition.says("__device__") or _UNDER_A_MACRO.search(definition.code)):
        return definition.mention(b"virtual") or definition.title
    code = definition.code
    if definition.holds_device_code and (deduced := _DEDUCED.search(code)):
        return _at(definition, *deduced.span())
    if not _POINTER_TYPE.search(code) or (definition.kind is Kind.FUNCTION and not definition.holds_device_code):
        return None
    code = _TEMPLATE_PARAMETERS.sub(lambda each: b" " * len(each[0]), code)  # these are settled when it is built
    for found in _POINTER_TYPE.finditer(code):
        depth = code.count(b"{", 0, found.start()) - code.count(b"}", 0, found.start())
        is_a_field = depth == 1 or (depth > 1 and not _METHOD.search(code, 0, found.start()))
        if definition.holds_device_code or is_a_field:
            return _at(definition, *found.span())
    return None


def address_taken(user: Definition, used: Definition, name: bytes) -> Span | None:
    """Where one definition may make a pointer to another, or to a lambda that names it."""
    first = next(user.mentions(name), None)
    if first is None or name == UNSPELLED or used.is_kernel or used.is_host_function:
        return None
    if place := local_function(user, name):
        return place
    if used.kind is Kind.CLASS and (member := re.search(_ADDRESS_OF_A_MEMBER % re.escape(name), user.code)):
        return _at(user, *member.span())
    return _as_a_value(user, name) if used.kind is Kind.FUNCTION and user is not used else None


def members_taken(tree: Tree, definition: Definition, files: frozenset[Source]) -> Iterator[Span]:
    """Where a pointer is made to a class's static function, or to a template's instance for the class."""
    if definition.kind is not Kind.CLASS:
        return
    for name in sorted(set(_STATIC_MEMBER.findall(definition.code))):
        yield from filter(None, (_member_taken(user, name) for user in tree.mentioning(name, files)))
    for name in sorted(definition.names):
        for template, place in (each for user in tree.mentioning(name, files) for each in _instances(user, name)):
            if any(each.is_device_function for each in tree.named(template, files)):
                yield place


def _member_taken(user: Definition, name: bytes) -> Span | None:
    """Of any class, since a template's parameter may stand for it."""
    found = re.search(rb"::\s*+%b\s*+[;,)}]" % re.escape(name), user.code)
    return found and _at(user, *found.span())


def _instances(user: Definition, argument: bytes) -> Iterator[tuple[bytes, Span]]:
    """The templates that are given this argument, and not called."""
    code = user.code
    for at in user.mentions(argument):
        if end := _ENDS_AN_INSTANCE.match(code, at):
            start = max(code.rfind(mark, 0, at) for mark in b";(){}") + 1
            yield from ((each[1], _at(user, each.start(), end.end())) for each in _TEMPLATE.finditer(code, start, at))


def local_function(definition: Definition, word: bytes) -> Span | None:
    """A lambda with no capture or a function's own class that holds the word. Either can give a plain pointer."""
    code = definition.code
    found = _local_bodies(code, len(definition.head) if definition.kind is Kind.FUNCTION else len(code))
    return next((_at(definition, at, at + 1) for at, start, end in found if code.find(word, start, end) >= 0), None)


@lru_cache(maxsize=256)
def _local_bodies(code: bytes, first_class: int) -> list[tuple[int, int, int]]:
    """Where each lambda or class starts, and the range of its body."""
    bodies = []
    for found in chain(_LAMBDA.finditer(code), _CLASS.finditer(code, first_class)):
        if (start := code.find(b"{", found.start())) >= 0:
            try:
                bodies.append((found.start(), start, closing_brace(code, start)))
            except UnevenError:
                bodies.append((found.start(), found.start(), len(code)))
    return bodies


def is_called(code: bytes, end: int) -> bool:
    """Of the name that ends there."""
    return _AFTER_CALLEE.match(code, end) is not None


def calls(user: Definition, name: bytes) -> bool:
    """As a function, and not as a method or as a library's."""
    code = user.code
    return any(is_called(code, at + len(name)) and not code.endswith(_NOT_OURS, 0, at) for at in user.mentions(name))


def declares(user: Definition, name: bytes) -> bool:
    """As a variable or a method of its own. Only in a class may a use come first."""
    mentions = (at for at in user.mentions(name) if not user.code.startswith(b"<", at + len(name)))
    before = [text for at in mentions if not (text := _before(user.code, at)).endswith((b".", b"->"))]
    return any(map(_BEFORE_A_NEW_NAME.search, before if user.kind is Kind.CLASS else before[:1]))


def _before(code: bytes, at: int) -> bytes:
    return b" ".join((code[max(at - 80, 0) : at] + b"x").split())[:-1]


def _as_a_value(user: Definition, name: bytes) -> Span | None:
    code, taken = user.code, None
    for at in (each for each in user.mentions(name) if not is_called(code, each + len(name))):
        before = _before(code, at)
        if _BEFORE_A_NEW_NAME.search(before):
            if before.endswith((b".", b"->")):
                continue
            return taken if user.kind is not Kind.CLASS else None  # a variable of that name hides the function
        place = _at(user, at, at + len(name))
        use = user.use_around(place.start)
        texts = [mask(printed(tokens)) for tokens in user.expanded(use)] if use else []
        if not use or any(not is_called(text, each + len(name)) for text in texts for each in offsets_of(name, text)):
            taken = taken or place
    return taken


def _at(definition: Definition, start: int, end: int) -> Span:
    return Span(definition.source, definition.start + start, definition.start + end)
