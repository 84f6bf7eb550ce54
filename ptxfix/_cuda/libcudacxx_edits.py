"""The edits that make a libcu++ call copy to `space_shared`."""

import re
from collections.abc import Sequence
from itertools import takewhile

from ptxfix._cuda.calls import Call
from ptxfix._cuda.lexer import Token, TokenKind, covering
from ptxfix._finding import Spelling
from ptxfix._source import Edit, Span

_HAS_SPACE_SHARED = "CCCL_VERSION >= 2008000"
_IN_PTX = re.compile(r"(?:(?:::)?cuda::)?ptx::")
_USING_THE_TAG = re.compile(rb"using\s[\w\s:,]*\bspace_cluster")


def spelling_of(call: Call, unit: Span) -> Spelling | None:
    edits = _from_experimental(call) if call.is_experimental else _to_space_shared(call)
    return (
        Spelling(edits, _trap(call) if not call.has_arms and len(call.arguments) > 3 else (), unit, _HAS_SPACE_SHARED)
        if edits
        else None
    )


def _to_space_shared(call: Call) -> tuple[Edit, ...]:
    argument = call.arguments[0]
    if not any(each.text.startswith("space_global") for each in (*call.arguments, [])[1]):
        return ()
    name = list(takewhile(lambda each: each.kind is TokenKind.WORD or each.text == "::", argument))
    if not name or name[-1].text not in ("space_cluster", "space_cluster_t"):
        return _in_place_of_a_variable(argument)
    new = name[-1].text.replace("cluster", "shared")
    # Any other scope, and a `using`, may have that one name alone.
    if _IN_PTX.fullmatch("".join(each.text for each in name[:-1])) and not _USING_THE_TAG.search(call.file.masked):
        return (Edit(name[-1].span, new.encode()),)
    return (Edit(covering(name[0].span, name[-1].span), f"::cuda::ptx::{new}".encode()),)


def _in_place_of_a_variable(tag: Sequence[Token]) -> tuple[Edit, ...]:
    """It stays in use, or the compiler would warn."""
    is_a_name = tag and all(each.kind is TokenKind.WORD or each.text in ("::", ".", "->") for each in tag)
    return (_before(tag, b"((void)"), _after(tag, b", ::cuda::ptx::space_shared)")) if is_a_name else ()


def _from_experimental(call: Call) -> tuple[Edit, ...]:
    rank = re.search(r"_(\d)d_", call.name.text)
    if "tensor" in call.name.text and not rank:  # a macro pastes it
        return ()
    if len(call.arguments) != (3 + int(rank[1]) if rank else 4) or not all(call.arguments) or call.has_arms:
        return ()
    destination, source, *coordinates, barrier = call.arguments
    if any(each[0].text == "{" or each[-1].text in ("...", "__VA_ARGS__") for each in call.arguments):
        return ()  # these cannot stand in a cast
    edits = [
        Edit(call.span, b"::cuda::ptx::cp_async_bulk_tensor" if rank else b"::cuda::ptx::cp_async_bulk"),
        _before(destination, b"::cuda::ptx::space_shared, ::cuda::ptx::space_global, "),
        _before(barrier, b"::cuda::device::barrier_native_handle("),
        _after(barrier, b")"),
    ]
    # The new function takes any pointer and a reference, so the old one's conversions are spelled out.
    if rank:
        edits += [_before(source, b"static_cast<const ::CUtensorMap*>("), _after(source, b")")]
    elif any(each.kind is TokenKind.WORD for each in coordinates[0]):
        edits += [_before(coordinates[0], b"static_cast<unsigned>("), _after(coordinates[0], b")")]
    for position, each in enumerate(coordinates if rank else ()):
        is_last = position == len(coordinates) - 1
        edits += [_before(each, b"{" * (position == 0) + b"static_cast<int>("), _after(each, b")" + b"}" * is_last)]
    return tuple(edits)


def _trap(call: Call) -> tuple[Edit, ...]:
    """Pass each address through a lambda that checks it, so that it is evaluated once."""
    test = b"if (__cluster_query_shared_rank(%b) != __clusterRelativeBlockRank()) __trap();"
    to_pointer = b"[](auto* p) { %b return p; }(" % (test % b"p")
    to_barrier = b"[](auto& b) -> auto& { %b return b; }(" % (test % b"&b") if call.is_experimental else to_pointer
    edits = dict(_from_experimental(call) if call.is_experimental else ())
    for argument, opening in ((call.arguments[call.destination_index], to_pointer), (call.arguments[-1], to_barrier)):
        start, end = _before(argument, opening), _after(argument, b")")
        edits[start.span] = edits.get(start.span, b"") + start.text
        edits[end.span] = end.text + edits.get(end.span, b"")
    return tuple(Edit(*each) for each in edits.items())


def _before(argument: Sequence[Token], text: bytes) -> Edit:
    return Edit(argument[0].span._replace(end=argument[0].span.start), text)


def _after(argument: Sequence[Token], text: bytes) -> Edit:
    return Edit(argument[-1].span._replace(start=argument[-1].span.end), text)
