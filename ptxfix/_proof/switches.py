"""Macros that a build sets, and that may stand for any name of the program."""

import re
from collections import Counter
from collections.abc import Iterator

from ptxfix._cuda.build_flags import plain
from ptxfix._cuda.definition import Definition
from ptxfix._cuda.heads import KEYWORDS, STATEMENTS, Kind
from ptxfix._cuda.lexer import TokenKind, words_of
from ptxfix._cuda.preprocessor import PASTES
from ptxfix._cuda.tree import Tree
from ptxfix._source import Source, Span, readable

OF_THE_TOOLCHAIN = re.compile(
    rb"__CUDA_ARCH\w*|__CUDACC_\w+|__cplusplus|__cpp_\w+|__GNUC\w+|__cccl_\w+|__nvvm_reflect|[A-Z\d_]+_VER(?:SION)?\w*"
)
_CALLED = re.compile(rb"(?<![\w.>])(\w+)\s*\(")
_JOINS_WORDS = re.compile(r"(?<!\S)##(?!\S)|(?<![A-Z])(?:CON)?CAT(?:ENATE)?(?![A-Z])")
_OPERATORS = {b"defined", b"and", b"or", b"not"}
_OF_LIBRARIES = (b"CUTE_", b"CUTLASS_", b"CUB_", b"CUDA", b"NV_", b"THRUST_", b"INT", b"UINT")
_CALLED_OR_CHOSEN = re.compile(rb"(?<![\w.>])([A-Z][A-Z\d_]{2,})\s*\(|<\s*([A-Z][A-Z\d_]{2,})\s*>")


def open_names(tree: Tree, files: frozenset[Source]) -> Iterator[Span]:
    """Where code uses such a macro, other than as a number."""
    for name in _switches(tree, files):
        yield from _uses_as_code(tree, name, files)
        yield from _pasted(tree, name, files)
    has_a_library = tree.includes_a_library(files)  # whose names no file need define
    for definition in (each for it in tree.own(files) for each in tree.definitions(it) if each.holds_device_code):
        yield from _undefined(tree, definition, files)
        if not has_a_library and (definition.says("__device__") or definition.is_kernel):
            yield from _left_to_a_script(tree, definition, files)


def joins_words(user: Definition) -> bool:
    """Whether a macro does so for the device. It may make a name that our preprocessor does not foresee."""
    if user.kind is Kind.MACRO or not (user.holds_device_code or b"<<<" in user.code):
        return False
    return _JOINS_WORDS.search(" ".join([*map(readable, user.written_words), *user.from_macros])) is not None


def set_to_any_code(tree: Tree, files: frozenset[Source]) -> Iterator[Span]:
    """Of those, the uses of the macros that a build is likely to set."""
    return _for_the_device(tree, (use for name in _offered(tree, files) for use in _uses_as_code(tree, name, files)))


def pasted_in_device_code(tree: Tree, files: frozenset[Source]) -> Iterator[Span]:
    """Where a build chooses a part of a name, and so may make it a construct's."""
    return _for_the_device(tree, (use for name in _offered(tree, files) for use in _pasted(tree, name, files)))


def _for_the_device(tree: Tree, uses: Iterator[Span]) -> Iterator[Span]:
    """Less those in a host function, whose head may be a macro such as `PYBIND11_MODULE`."""
    for use in uses:
        user = tree.definition_at(use) or tree.whole(use.source)
        is_a_function = user.is_host_function or (user.kind is Kind.LOOSE and user.body is not None)
        if not is_a_function or user.says("__device__") or user.says("__global__") or b"<<<" in user.code:
            yield use


def _offered(tree: Tree, files: frozenset[Source]) -> Iterator[bytes]:
    """Less those with parameters that no script spells, whose `#ifndef` is there to define them only once."""
    for name in _switches(tree, files):
        macros = _macros(tree, name, files)
        has_parameters = macros and all(each.span.text.startswith(b"(") for each in macros)
        is_spelled = name in tree.flag_macros or not all(map(tree.includes.is_cpp, tree.scripts.spelling(name)))
        if is_spelled or not has_parameters:
            yield name


def _switches(tree: Tree, files: frozenset[Source]) -> Iterator[bytes]:
    """Those that an `#if` tests, or that a build file sets."""
    tested = {name for source in tree.own(files) for name in _tested_in(tree, source)}
    given = {name for name in tree.flag_macros if not files.isdisjoint(tree.words.holding(name))}
    for name in sorted(each for each in tested | given if not tree.preprocessor.is_given(each.decode("latin-1"))):
        if _macros(tree, name, files) or not (name.startswith(b"__") or OF_THE_TOOLCHAIN.fullmatch(name)):
            yield name


def _macros(tree: Tree, name: bytes, files: frozenset[Source]) -> list[Definition]:
    return [each for each in tree.named(name, files) if each.kind is Kind.MACRO]


def _uses_as_code(tree: Tree, name: bytes, files: frozenset[Source]) -> Iterator[Span]:
    """A zero that is passed on may be a null pointer."""
    macros = _macros(tree, name, files)
    flags = filter(None, map(plain, tree.flags.values.get(name.decode("latin-1"), ())))
    values = [*(each.code for each in macros), *flags]
    is_a_number = values and all(map(_is_a_number, values))
    may_be_null = any(each.strip() in (b"0", b"false") for each in values)
    passed = re.compile(rb"(?:(?<!if)(?<!if )\(|[<,])\s*%b\s*[,>)]" % re.escape(name))
    for user in (each for each in tree.mentioning(name, files) if each not in macros):
        if not is_a_number or (may_be_null and passed.search(user.code)):
            yield user.mention(name) or user.title


def _tested_in(tree: Tree, source: Source) -> set[bytes]:
    arms = (arm for group in tree.file(source).groups for arm in group if tree.preprocessor.arms.varies(arm))
    words = (token for arm in arms for each in arm.group for token in each.directive.tokens)
    return {each.text.encode("latin-1") for each in words if each.kind is TokenKind.WORD} - _OPERATORS


def _is_a_number(value: bytes) -> bool:
    words = words_of(value)
    return bool(words) and all(each[:1].isdigit() or each in (b"true", b"false") for each in words)


def _pasted(tree: Tree, number: bytes, files: frozenset[Source]) -> Iterator[Span]:
    """Where it may become a part of a name, by itself or through the macros that hold it."""
    names = [number]
    for name in names:
        for user in tree.mentioning(name, files):
            names += user.names.difference(names) if user.kind is Kind.MACRO else ()
            yield from (use for use in user.uses_of(PASTES) if name in words_of(use.text))


def _undefined(tree: Tree, user: Definition, files: frozenset[Source]) -> Iterator[Span]:
    """Words in capitals that only a flag can give a meaning."""
    uses = Counter(each[1] or each[2] for each in _CALLED_OR_CHOSEN.finditer(user.code))
    for word in sorted((uses.keys() & user.written_words) - user.macro_names):
        is_declared = len(list(user.mentions(word))) > uses[word] or tree.named(word, files)
        if not is_declared and not word.startswith(_OF_LIBRARIES) and not tree.library.fact(word.decode()):
            yield user.mention(word) or user.title


def _left_to_a_script(tree: Tree, user: Definition, files: frozenset[Source]) -> Iterator[Span]:
    """Other words that it calls, that no file defines, and that a script holds beside one of the unit's functions."""
    for word in sorted(set(_CALLED.findall(user.code)) & user.written_words - KEYWORDS - STATEMENTS):
        scripts = tree.scripts.spelling(word)
        if scripts and not tree.named(word, files) and not tree.library.fact(word.decode("latin-1")):
            index, spelled = tree.index(files), set().union(*(words_of(each.text) for each in scripts))
            named = (each for name in spelled & index.keys() for each in index[name] if each.source in files)
            if any(each.kind is Kind.FUNCTION and each.head_says("__device__") for each in named):
                yield user.mention(word) or user.title
