"""Macros that a build sets, and that may stand for any name of the program."""

import re
from collections.abc import Iterator

from ptxfix._cuda.definition import Definition
from ptxfix._cuda.heads import Kind
from ptxfix._cuda.lexer import TokenKind, words_of
from ptxfix._cuda.preprocessor import PASTES
from ptxfix._cuda.tree import Tree
from ptxfix._source import Source, Span

OF_THE_TOOLCHAIN = re.compile(
    rb"__CUDA_ARCH\w*|__CUDACC_\w+|__cplusplus|__cpp_\w+|__GNUC\w+|__cccl_\w+|__nvvm_reflect|[A-Z\d_]+_VER(?:SION)?\w*"
)


def open_names(tree: Tree, files: frozenset[Source]) -> Iterator[Span]:
    """Where code uses a macro that an `#if` tests, other than as a number."""
    for name in sorted({name for source in tree.own(files) for name in _tested_in(tree, source)}):
        macros = [each for each in tree.named(name, files) if each.kind is Kind.MACRO]
        is_a_number = bool(macros) and all(each.code.strip() and not _has_a_name(each) for each in macros)
        for user in tree.mentioning(name, files):
            if user not in macros and (not is_a_number or _pastes(user, name)):
                yield user.mention(name) or user.title


def _tested_in(tree: Tree, source: Source) -> set[bytes]:
    arms = (arm for group in tree.file(source).groups for arm in group if tree.preprocessor.arms.varies(arm))
    words = (token for arm in arms for each in arm.group for token in each.directive.tokens)
    names = {each.text for each in words if each.kind is TokenKind.WORD} - {"defined"}
    own = (each.encode("latin-1") for each in names if each[:2] != "__" and not tree.preprocessor.is_given(each))
    return {each for each in own if not OF_THE_TOOLCHAIN.fullmatch(each)}


def _has_a_name(macro: Definition) -> bool:
    return any(not word[:1].isdigit() and word not in (b"true", b"false") for word in words_of(macro.code))


def _pastes(user: Definition, name: bytes) -> bool:
    if user.kind is Kind.MACRO:
        return PASTES in user.from_macros
    return any(name in words_of(use.text) for use in user.uses_of(PASTES))
