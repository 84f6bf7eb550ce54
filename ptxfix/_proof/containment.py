"""Whether names alone show all that can run some code.

They do for a plain function that is only ever called, by plain functions and plain kernels. Every other shape is a
leak, so C++ that is misread errs on the safe side.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ptxfix._cuda.definition import Definition
from ptxfix._cuda.heads import Kind, flattened
from ptxfix._cuda.lexer import mask, offsets_of, printed, words_of
from ptxfix._cuda.preprocessor import PASTES
from ptxfix._proof import links
from ptxfix._proof.facts import Facts
from ptxfix._source import Source, Span, readable

_PLAIN_HEAD = re.compile(rb'[\w :*&"\x01]+[ *&](\w+) *@ *(?:noexcept *)?;?')
_CALL = re.compile(rb"\s*+(?:<[\w\s,:*]*+>\s*+)?\(")
_LAMBDA = re.compile(rb"<:(?!:\s*\w)|(?:\breturn|[^\w\])\s\[])\s*+\[(?!\[)|\](?<!\]\])\s*+[({\w]")
_NUMBER_TYPE = re.compile(rb"u?int\w+_t|size_t")
_CLASS_KEYS = frozenset({b"struct", b"class", b"union"})
_OWN_MACRO = re.compile(rb"[A-Z][A-Z\d_]*")  # another may replace a word in the toolkit's headers


class Callers(NamedTuple):
    has_kernel: bool  # some kernel is among them, or may be
    leak: Span | None = None  # where code may come to it in a way that no plain call spells


def callers(facts: Facts, start: Definition, files: frozenset[Source]) -> Callers:
    reached = [start]
    for definition in reached:
        if _may_define_more(definition) or not _has_a_plain_head(facts, definition, files):
            return Callers(True, definition.title)
        for name in () if definition.is_only_a_kernel else definition.names:
            if place := next(_switched_off_uses(facts, name, files), None):
                return Callers(True, place)
            for user in facts.tree.mentioning(name, files):
                if definition.kind is not Kind.MACRO and not _only_calls(user, name):
                    return Callers(True, user.mention(name) or user.title)
                reached += [user] * (user not in reached)
    if not start.is_only_a_kernel and (place := facts.open_name(files)):
        return Callers(True, place)
    return Callers(any(each.is_kernel for each in reached))


def _may_define_more(definition: Definition) -> bool:
    """A lambda or a class, which can be handed to code that never names it."""
    body = definition.code if definition.kind is Kind.MACRO else definition.code[len(definition.head) :]
    texts = [body, *_expansions(definition, "[", *map(readable, _CLASS_KEYS))]
    is_open = body.count(b"{") != body.count(b"}")
    return is_open or any(_LAMBDA.search(b"=" + each) or words_of(each) & _CLASS_KEYS for each in texts)


def _expansions(definition: Definition, *tokens: str) -> Iterator[bytes]:
    """Of the macros that may bring one of these tokens."""
    return (mask(printed(each)) for use in definition.uses_of(*tokens) for each in definition.expanded(use))


def _has_a_plain_head(facts: Facts, definition: Definition, files: frozenset[Source]) -> bool:
    if definition.kind is Kind.MACRO:
        return all(map(_OWN_MACRO.fullmatch, definition.names))
    shape = b"{" not in definition.head and _PLAIN_HEAD.fullmatch(flattened(definition.head))
    if not shape or definition.names != {shape[1]} or facts.holders(definition.source):
        return False
    if definition.is_kernel:
        return definition.is_only_a_kernel and b"__global__" in definition.head_words
    is_implied = links.runs_unnamed(facts.tree, definition) or may_be_a_hook(facts, definition, files)
    return definition.head_says("__device__") and not is_implied


def may_be_a_hook(facts: Facts, function: Definition, files: frozenset[Source]) -> bool:
    """A library's templates may find a function of ours by the types of its arguments."""
    types = (
        each
        for word in function.head_words
        if not _NUMBER_TYPE.fullmatch(word)
        for each in facts.tree.named(word, files)
    )
    return facts.sees_templates(files) and (
        function.is_template or b"<" in function.head or any(each.kind is not Kind.FUNCTION for each in types)
    )


def _only_calls(user: Definition, name: bytes) -> bool:
    mentions = [(text, at) for text in (user.code, *_expansions(user, PASTES)) for at in offsets_of(name, text)]
    return bool(mentions) and all(_CALL.match(text, at + len(name)) for text, at in mentions)


def _switched_off_uses(facts: Facts, name: bytes, files: frozenset[Source]) -> Iterator[Span]:
    """In the arms that are dead only by the program's own macros."""
    for source in sorted(files.intersection(facts.tree.words.holding(name)), key=lambda each: each.name):
        masked = facts.tree.file(source).masked
        yield from (arm for arm in facts.switched_off(source) if name in words_of(masked[arm.start : arm.end]))
