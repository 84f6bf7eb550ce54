"""Find the libcu++ calls that are a bulk copy, with no `asm` in the caller's code."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from ptxfix._cuda import lookup, spellings, statements
from ptxfix._cuda.calls import Call, calls_in
from ptxfix._cuda.copies import Copy, is_fixed
from ptxfix._cuda.files import Region
from ptxfix._cuda.lexer import TokenKind
from ptxfix._cuda.libcudacxx_edits import spelling_of
from ptxfix._cuda.tree import Tree
from ptxfix._errors import LimitError
from ptxfix._finding import Finding
from ptxfix._model import Exemption, Language, Skipped
from ptxfix._ptx.bulk import CLUSTER, BulkCopy, bulk_copies
from ptxfix._source import Source

CALL = re.compile(
    rb"cp_async_bulk(?:_ignore_oob|_tensor(?:_tile_gather4)?|(?:_tensor_\dd)?_global_to_shared|_tensor_(?=\s*##))?\b"
)
_PASTED = re.compile(
    rb"ptx\s*::\s*(?:cp_?(?:async_?(?:bulk_?)?)?\s*##|\w*CAT\w*\(\s*cp)"
    rb"|cuda\s*::\s*(?:device\s*::\s*)?(?:memcpy\w*\s*##|\w+\s*##\s*_?async|\w*CAT\w*\(\s*memcpy)"
)
_SPACE = re.compile(r"\bspace_(cluster|shared|global)(?:_t)?\b")
_CTA_WHERE_IT_EXISTS = re.compile(r"< __cccl_ptx_isa >= 860 , [\w: ]*space_shared_t ,")
_OWN_TAG = re.compile(rb"[\w&*]\s+space_(?:shared|global)\s*[=({](?!=)")
_SPACE_TYPE = re.compile(r"space_\w+_t")
_EXPLICIT_CONVERSION = rb"explicit[\w\s]*\soperator\s+(?!bool\b)[\w:]"
_LOAD_ARGUMENTS = 6
_IS_THE_LIBRARY = "this is libcu++ itself, whose callers are the sites to judge"
_MAY_BE_ANY_FORM = "its callers may make it a multicast, or a copy from shared memory"
_HAS_A_NAMESAKE = "the program has a function of that name, which this may call instead of libcu++'s"
_NO_CAST = "a cast could pick a class's explicit conversion; call `cuda::ptx` instead, and ptxfix can edit that"
_NO_TAG = "pass `space_cluster` by name, and ptxfix can edit the call"
_NO_ARGUMENTS = "write each argument out, or call `cuda::ptx` instead, and ptxfix can edit the call"


def pasted(tree: Tree, source: Source) -> Iterator[Skipped]:
    may_paste = not tree.is_library(source) and (b"##" in source.text or b"CAT" in source.text)
    for found in _PASTED.finditer(source.text) if may_paste else ():
        if tree.workspace.is_watched(source) and tree.file(source).region_at(found.start()) is Region.CODE:
            line = source.line_of(found.start())
            yield Skipped(source.name, f"line {line} pastes the name of a libcu++ function, which is not followed")


def find(tree: Tree, source: Source) -> Iterator[Copy | Skipped]:
    for _, readings in groupby(calls_in(tree.file(source), CALL), key=lambda each: each.name):
        calls = sorted(readings, key=lambda each: not _is_live(tree, each))
        if not calls[0].arguments:
            yield from _uncalled(tree, calls[0])
            continue
        by_opcode: dict[str, Call] = {}
        for call in calls:
            if call.is_evaluated and may_load(tree, call):
                by_opcode.setdefault(copy_of(call).instruction.opcode, call)  # a live reading comes first
        for call in by_opcode.values():
            yield _copy(tree, call)


def may_load(tree: Tree, call: Call) -> bool:
    """Whether it can be libcu++'s copy into shared memory, and not a store or a function of the same name."""
    if call.is_experimental:
        return is_theirs(tree, call)
    to, origin = _spaces(call)
    if to or origin:
        is_declaration = bool(call.arguments[0]) and _SPACE_TYPE.fullmatch(call.arguments[0][-1].text)
        return to != "global" and not is_declaration
    words = (each for argument in call.arguments for each in argument if each.kind is TokenKind.WORD)
    may_expand = call.has_a_pack or any(map(tree.preprocessor.definitions, words))
    if len(call.arguments) < _LOAD_ARGUMENTS and not may_expand:
        return False
    return is_theirs(tree, call) or (not call.qualifier and _sees_their_tags(tree, call))


def _sees_their_tags(tree: Tree, call: Call) -> bool:
    """An argument of such a type leads the call to their namespace."""
    return any(tree.matches(each, _SPACE.pattern.encode()) for each in tree.own(tree.includes.near(call.file.source)))


def is_theirs(tree: Tree, call: Call) -> bool:
    """Whether the name may be libcu++'s."""
    namespace = "experimental" if call.is_experimental else "ptx"
    return lookup.is_in_namespace(tree, call, namespace) or not lookup.is_the_programs_own(tree, call)


def is_plainly_unicast(call: Call) -> bool:
    """With its source and all its arguments spelled out, so that none can bring a mask."""
    is_spelled = _spaces(call)[1] == "global" and len(call.arguments) >= _LOAD_ARGUMENTS and not call.has_a_pack
    return call.is_experimental or (is_spelled and copy_of(call).is_unicast_load)


def copy_of(call: Call) -> BulkCopy:
    name = call.name.text
    rank = re.search(r"_(\dd)_", name)
    family = f"cp.async.bulk.tensor.{rank[1] if rank else '1d'}" if "tensor" in name else "cp.async.bulk"
    spaces, suffix = "shared::cluster.global", ""
    if not call.is_experimental:
        to, origin = _spaces(call)
        destination = "shared::cta" if to == "shared" else "shared::cluster"
        source = "shared::cta" if origin == "shared" else "global"
        spaces = f"{destination}.{source}"
        words = {each.text for argument in call.arguments for each in argument}
        if name.endswith("ignore_oob"):
            suffix = ".ignore_oob"
        elif len(call.arguments) - call.has_a_pack > _LOAD_ARGUMENTS:
            suffix = ".cta_group::2" if any(word.startswith("cta_group") for word in words) else ".multicast::cluster"
    return bulk_copies(f"{family}.{spaces}.mbarrier::complete_tx::bytes{suffix}")[0]


def _copy(tree: Tree, call: Call) -> Copy:
    file, is_live = call.file, _is_live(tree, call)
    was_fixed = not is_live and is_fixed(file, call.span.start)
    finding = Finding(call.span, copy_of(call), Language.CUDA, is_live=is_live, is_fixed=was_fixed)
    if _is_libcudacxx(file.source):
        return Copy(replace(finding, exemption=Exemption.CLUSTER_API), call.span, doubt=_IS_THE_LIBRARY)
    if not is_live or not finding.copy.is_unicast_load:
        return Copy(finding, call.span)
    whole = call.span._replace(end=call.tokens[-1].span.end)
    try:
        if lookup.may_mean_the_programs(tree, call):
            return Copy(replace(finding, advice=_HAS_A_NAMESAKE), call.span, doubt=_HAS_A_NAMESAKE)
        emissions = statements.ending_up(tree, whole)
    except LimitError as error:
        return Copy(finding, call.span, doubt=str(error))
    macro = file.directive_at(call.span.start)
    spelling = spelling_of(call, macro.span if macro else spellings.guardable(file, emissions[0].statement))
    if _may_convert_otherwise(tree, call):
        finding = replace(finding, advice=_NO_CAST)
    elif spelling:
        finding = replace(finding, spelling=spelling)
    else:
        finding = replace(finding, advice=_NO_ARGUMENTS if call.is_experimental else _NO_TAG)
    doubt = _MAY_BE_ANY_FORM if finding.copy.destination_space == CLUSTER and not is_plainly_unicast(call) else ""
    return Copy(statements.placed(finding, emissions), call.span, tuple(emissions), doubt)


def _may_convert_otherwise(tree: Tree, call: Call) -> bool:
    """The edit casts the numbers that the experimental function converted implicitly."""
    files = tree.own(tree.includes.near(call.file.source)) if call.is_experimental else ()
    return any(tree.matches(each, _EXPLICIT_CONVERSION) for each in files)


def _uncalled(tree: Tree, call: Call) -> Iterator[Skipped]:
    """The name alone, for a macro to call."""
    source = call.file.source
    if is_theirs(tree, call) and _is_live(tree, call) and not _is_libcudacxx(source):
        yield Skipped(source.name, f"line {call.span.line} hands `{call.name.text}` on, which is not followed")


def _is_live(tree: Tree, call: Call) -> bool:
    return tree.is_live(call.span._replace(start=call.arm.directive.end) if call.arm else call.span)


def _is_libcudacxx(source: Source) -> bool:
    return b"_BEGIN_NAMESPACE_CUDA" in source.text


def _spaces(call: Call) -> tuple[str, str]:
    """Of the destination and the source, where their tags are spelled out."""
    texts = [" ".join(each.text for each in argument) for argument in (*call.arguments, [])[:2]]
    to, origin = map(_space_in, texts)
    if _OWN_TAG.search(call.file.masked):  # a variable of that name may hold any tag
        to, origin = (
            each if each == "cluster" or "ptx" in text.split() else ""
            for each, text in zip((to, origin), texts, strict=True)
        )
    return to, origin


def _space_in(text: str) -> str:
    """A choice among tags may give the cluster form, unless it does so only for toolkits with no other."""
    spaces: list[str] = _SPACE.findall(text)
    if _CTA_WHERE_IT_EXISTS.search(text):
        return "shared"
    if "cluster" in spaces:
        return "cluster"
    return spaces[0] if spaces and re.fullmatch(r"[\w: (){}]*", text) else ""
