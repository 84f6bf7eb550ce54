"""Code that uses a name which none of its includes defines, and that the build must join or link to other files."""

import re
from collections.abc import Iterator
from itertools import chain

from ptxfix._cuda import libcudacxx
from ptxfix._cuda.definition import Definition
from ptxfix._cuda.files import Region
from ptxfix._cuda.heads import BODY_FOLLOWS, Kind
from ptxfix._cuda.lexer import starting_word
from ptxfix._cuda.tree import Tree, few
from ptxfix._proof import pointers
from ptxfix._source import Source, Span

NOTE = "a use of the name with no `#include` that leads to its definition"
_DECLARES = re.compile(
    rb"""(?:(?!/[/*])[^\n"])*
         (?: (?:__device__|__global__|[A-Z_]{4})[\w\ ]*\ (?:void|auto)
           | \b(?:struct|class|typename|using) | \#\s*define )
         [\ \t&*]+""",
    re.VERBOSE,
)


def uses(tree: Tree, name: bytes, *, is_called: bool) -> Iterator[Span]:
    """Raises LimitError."""
    yield from chain(_mangled(tree, name), _called_in_ptx(tree, name)) if is_called else ()
    holders = list(tree.holding(name, rb"\s*+[(<]" if is_called else b""))
    defining = frozenset(
        each for each in holders if _plainly_defines(each, name, BODY_FOLLOWS if is_called else rb"(?!\s*<)")
    )
    yield from (use for each in tree.own(defining) for use in _with_no_base(tree, each, name)) if is_called else ()
    others = (each for each in holders if each not in defining and defining.isdisjoint(tree.includes.near(each)))
    for user in tree.mentioning(name, few(others, name)):
        in_sight = tree.mentioning(name, tree.includes.near(user.source))
        is_used = (
            pointers.calls(user, name) and not pointers.declares(user, name)
            if is_called
            else user.kind is not Kind.MACRO
        )
        if is_used and not any(_may_define(each, name, user, is_called=is_called) for each in in_sight):
            yield user.mention(name) or user.title


def _with_no_base(tree: Tree, source: Source, name: bytes) -> Iterator[Span]:
    """Where every overload in sight only hands the call on, the one that does the work is elsewhere."""
    word = re.escape(name)
    if not libcudacxx.CALL.match(name) and re.search(
        rb"%b%b(?:[^{}]|\{[^{}]*\})*?(?<![\w.>])%b\s*\(" % (word, BODY_FOLLOWS, word), source.text
    ):
        bodies = [
            each for each in tree.mentioning(name, tree.includes.near(source)) if name in each.names and each.body
        ]
        inside = re.compile(rb"(?<![\w.>:])%b\s*\(" % word)
        if bodies and all(each.kind is Kind.FUNCTION and inside.search(each.code, len(each.head)) for each in bodies):
            yield bodies[0].title


def _mangled(tree: Tree, name: bytes) -> Iterator[Span]:
    symbols = (each for each in tree.symbols if b"%d%b" % (len(name), name) in each)
    for symbol, source in ((each, source) for each in symbols for source in tree.words.holding(each)):
        yield Span(source, start := source.text.find(symbol), start + len(symbol))


def _called_in_ptx(tree: Tree, name: bytes) -> Iterator[Span]:
    call = re.compile(rb"call(?:\.uni)?\s(?:[\s\"]|\\[nt]|\([^()]*\)\s*,)*%b\b" % re.escape(name))
    for source in tree.words.holding(name):
        for found in call.finditer(source.text) if b"asm" in source.text else ():
            if tree.file(source).region_at(found.start()) is Region.LITERAL:
                yield Span(source, *found.span())


def in_libraries(tree: Tree, name: bytes, definition: Definition) -> Iterator[Span]:
    """A fork may call a function or a macro of the program's, and its kernels may use a class."""
    spellings = (name, *(b"%b::%b" % (each, name) for each in definition.namespaces[-1:]))
    use = b"(?:%b)" % b"|".join(starting_word(each, not_after=rb"\w.>:") for each in spellings)
    headers = (each for each in tree.includes.near(definition.source) if tree.is_library(each) and name in each.text)
    for header in sorted(headers, key=lambda each: each.name):
        has_a_kernel = b"__global__" in header.text
        sought = re.compile(use + (rb"\b" if has_a_kernel else rb"\s*[(<]"))
        if (has_a_kernel or definition.kind in (Kind.FUNCTION, Kind.MACRO)) and sought.search(header.text):
            code = tree.file(header).masked
            is_its_own = b"__global__" not in code and re.search(starting_word(name) + BODY_FOLLOWS, code)
            if (found := sought.search(code)) and not is_its_own:
                yield Span(header, found.start(), found.start() + len(name))


def included_by_libraries(tree: Tree, source: Source) -> Iterator[Span]:
    """Only a fork includes a file of the project's, and it may use all that is in it."""
    for header, include in tree.includes.leading_to(source):
        if tree.is_library(header) and not any(map(tree.is_library, include.targets)):
            yield Span(header, include.offset, include.offset + len("#include"))


def _plainly_defines(source: Source, name: bytes, following: bytes) -> bool:
    """This spares most files the lexer."""
    text = source.text
    found = re.finditer(rb"%b\b%b" % (re.escape(name), following), text)
    return any(_DECLARES.fullmatch(text, text.rfind(b"\n", 0, each.start()) + 1, each.start()) for each in found)


def _may_define(definition: Definition, name: bytes, user: Definition, *, is_called: bool) -> bool:
    if is_called and _only_declares(definition, name):
        return False
    is_an_instance = definition.kind is Kind.FUNCTION and name + b"<" in definition.head
    is_out_of_reach = definition.is_host_function and not user.is_host_function
    return (name in definition.names and not is_an_instance and not is_out_of_reach) or (
        definition.kind is Kind.CLASS and definition is not user
    )


def _only_declares(definition: Definition, name: bytes) -> bool:
    """Of a function, which another unit may then define."""
    if definition.kind in (Kind.MACRO, Kind.OBJECT) or (definition.kind is Kind.CLASS and name in definition.names):
        return False
    return "{" not in definition.from_macros and not re.search(re.escape(name) + BODY_FOLLOWS, definition.code)
