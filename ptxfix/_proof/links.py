"""The links between definitions that no name in their code spells, for the walks to callers and to callees."""

import re
from collections.abc import Iterable, Iterator

from ptxfix._cuda import outline
from ptxfix._cuda.definition import Definition
from ptxfix._cuda.heads import UNSPELLED, Kind, UnevenError, flattened, is_class
from ptxfix._cuda.includes import Include, is_header
from ptxfix._cuda.tree import Tree
from ptxfix._source import readable

# A range-for and a structured binding call these, and so do the standard library and CuTe.
IMPLIED = frozenset(
    {UNSPELLED, *b"begin end rbegin rend get swap iter_move iter_swap size data copy_unpack mma_unpack".split()}
)
# CuTe calls these unqualified, so it may find the program's.
CUTE_ALGORITHMS = frozenset(b"copy copy_if copy_aligned prefetch fill clear gemm axpby".split())
_LIBRARY_NAMESPACES = frozenset({b"std", b"cuda", b"cute", b"cutlass", b"cub", b"thrust", b"cooperative_groups"})
_OF_A_LIBRARY = re.compile(rb"\b(?:struct|class)\s+(?:::\s*)?(?:%b)\s*::" % b"|".join(sorted(_LIBRARY_NAMESPACES)))
INSTANTIATION = re.compile(rb"template\s+(?:struct|class|__device__)\b")
_OF_THE_RUNTIME = re.compile(rb"malloc|free|vprintf|mem(?:cpy|set)|__\w+|cuda[A-Z]\w+")
_INTERNAL = ("static", "inline", "__forceinline__", "__inline__", "constexpr")
_WEAK = ("weak", "__weak__", "nv_weak", "__nv_weak__")
_LOCAL_PROTOTYPE = re.compile(
    rb"(?:__device__|extern|friend)\b(?!\s*__shared__)[^;{}()=]*?(\w+)\s*+\((?:[^;{}()]++|\([^()]*+\))*+\)[^;{}=]*+;"
)
_NO_METHOD = re.compile(rb"^[^@]*$|^(?:(?!operator)[^@])*=|= ?(?:default|delete)|\b(?:static_assert|using|typedef)\b")


def needs_no_name(tree: Tree, definition: Definition) -> bool:
    """It changes what other names mean, or extends a library, whose templates may call it out of sight."""
    if definition.code.startswith(b"using") and definition.head_says("enum"):
        return True
    if not definition.names:
        return definition.says("namespace")
    if definition.kind is Kind.CLASS and b"enum" in definition.head:  # a list may bring in its enumerators
        return bool(definition.macro_names or any(includes_within(tree, definition)))
    is_an_overload = definition.kind is Kind.FUNCTION and any(map(tree.library.fact, map(readable, definition.names)))
    if is_an_overload and definition.head_says("__device__") and len(definition.names) == 1:
        return True
    if is_of_the_runtime(definition.names) and definition.kind is Kind.FUNCTION and is_defined_for_others(definition):
        return True
    if definition.kind is Kind.CLASS and b"::" in definition.head and _OF_A_LIBRARY.search(definition.head):
        return True
    return not _LIBRARY_NAMESPACES.isdisjoint(definition.namespaces[:1]) and not definition.is_kernel


def is_of_the_runtime(names: Iterable[bytes]) -> bool:
    """nvcc calls these itself."""
    return any(map(_OF_THE_RUNTIME.fullmatch, names))


def runs_unnamed(tree: Tree, definition: Definition) -> bool:
    return not definition.names.isdisjoint(IMPLIED) or needs_no_name(tree, definition)


def is_defined_for_others(definition: Definition) -> bool:
    """Whether it is device code that another unit may use. Of a class, only the members defined outside it are."""
    has_value = definition.body is not None or "{" in definition.from_macros or definition.kind is not Kind.FUNCTION
    return has_value and definition.kind is not Kind.CLASS and _is_external(definition)


def prototypes(definition: Definition) -> set[bytes]:
    """The names of the device code that it declares, and leaves to be defined elsewhere."""
    if definition.kind is Kind.MACRO or not definition.holds_device_code:
        return set()
    if definition.body is None:
        is_device_code = definition.kind is Kind.FUNCTION or (
            definition.says("__device__") and b"=" not in definition.code
        )
        is_declaration = definition.says("extern") or (is_device_code and "{" not in definition.from_macros)
        return definition.names if is_declaration and _is_external(definition) else set()
    body = definition.code[definition.body - definition.start :]
    if definition.kind is Kind.CLASS:
        inner = set(_LOCAL_PROTOTYPE.findall(body)) if b"friend" in body or b"extern" in body else set()
        return inner | definition.names if methods_with_no_body(definition) else inner
    inner = set(_LOCAL_PROTOTYPE.findall(body)) if b"extern" in body or b"__device__" in body else set()
    return inner | definition.names if is_weak(definition) else inner


def is_weak(definition: Definition) -> bool:
    return any(map(definition.head_says, _WEAK))


def includes_within(tree: Tree, definition: Definition) -> Iterator[Include]:
    """Those that put a file into the body of a function or a class."""
    file = definition.file
    if definition.body is not None and file.directives_before(definition.start) < file.directives_before(
        definition.end
    ):
        for include in tree.includes.of(definition.source):
            is_inside = definition.start <= include.offset < definition.end and file.directive_at(include.offset)
            if is_inside and tree.preprocessor.arms.is_live(file.arm_at(include.offset)):
                yield include


def _is_external(definition: Definition) -> bool:
    if definition.kind is Kind.MACRO or definition.is_only_a_kernel or definition.is_host_function:
        return False
    if definition.head_says("used") and definition.head_says("__attribute__"):
        return True
    if definition.kind is Kind.OBJECT:
        return definition.says("__device__") or definition.says("__constant__")
    if definition.head_says("template") and INSTANTIATION.search(definition.source.text):
        return not definition.head_says("static")
    if is_header(definition.source) and definition.kind is Kind.FUNCTION and definition.body:
        return not any(map(definition.head_says, _INTERNAL))
    return definition.kind is not Kind.FUNCTION or definition.head_words.isdisjoint(map(str.encode, _INTERNAL))


def methods_with_no_body(definition: Definition) -> list[bytes]:
    """The heads of a class's, or the macros that may spell one; in a nested class too."""
    return list(_bare_heads(definition, definition.code[len(definition.head) :]))


def _bare_heads(definition: Definition, body: bytes) -> Iterator[bytes]:
    inside = body[1 : body.rfind(b"}")]
    try:
        members = [each.parts(inside) for each in outline.pieces(inside)]
    except UnevenError:
        members = []
        yield b""
    for head, rest in members:
        if rest:
            yield from _bare_heads(definition, rest) if is_class(head) else ()
        elif head.strip(b"; \t\r\n") in definition.macro_names or (
            b"(" in head and not _NO_METHOD.search(flattened(head))
        ):
            yield head
