"""Small units for a copy that no real unit emits, from the most to the least like the real code."""

import os
import re
from collections.abc import Iterator

from ptxfix._ptx.bulk import BulkCopy
from ptxfix._source import Span
from ptxfix._verify.outline import Kind, Scope, closing, outline
from ptxfix._verify.revision import Side, Subject

KERNEL = "ptxfix_probe"
_ARGUMENT = "struct ptxfix_any { void* at; template <class T> __device__ operator T&() const { return *(T*)at; } };\n"
# Each with a word that calls for it, since some take seconds to compile.
_USUAL_HEADERS = {
    "cstdint": "",
    "cuda.h": "",
    "cuda_bf16.h": "bfloat",
    "cuda_fp16.h": "half",
    "cuda/barrier": "barrier<",
    "cuda/ptx": "cp_async_bulk",
}
_OPERAND = re.compile(r'"[=+&]*(?P<constraint>[rlhnfd])"\s*\(')
# One letter each, so that they fit wherever an operand stood.
_STAND_INS = (
    "unsigned r = *(unsigned*)p; unsigned long long l = *p; unsigned short h = *p; float f = *p; double d = *p;"
)
_VALUE_PARAMETER = re.compile(r"(?:const\s+)?(?:std::)?(?:bool|u?int\w*|unsigned|long|short|size_t|auto)\b")


def including(place: str) -> bytes:
    return os.fsencode(f'#include "{place}"\n')


def probes(subject: Subject, place: str) -> Iterator[tuple[str, dict[Side, bytes]]]:
    """What each probe is, and its text on both sides. `place` is how the compiler names the subject's file."""
    revision = subject.revision
    side = Side.AFTER if revision.absent is Side.BEFORE else Side.BEFORE
    anchor = subject.anchor if side is Side.BEFORE else subject.places[0]
    scopes = outline(anchor.source).scopes(anchor.start)
    edits = _edits_around(subject)
    if scopes and scopes[-1].kind is Kind.FUNCTION and side is Side.BEFORE:
        function = scopes[-1]
        name = "::".join(scope.name for scope in scopes if scope.name)
        yield f"{name} in its file", dict.fromkeys(Side, including(place) + _caller(scopes))
        whole = Span(anchor.source, function.start, function.end)
        cut = _pieces(subject, [whole, *edits], place)
        yield (
            f"{name}, cut out",
            {each: _headers(cut[Side.BEFORE]) + cut[each] + _caller([function]) for each in Side},
        )
    else:
        yield "the file alone", dict.fromkeys(Side, including(place))
    opening = f'#include <cuda.h>\nextern "C" __global__ void {KERNEL}(unsigned long long* p) {{\n{_STAND_INS}\n'
    uses = "".join(_use(macro.name, macro.parameters) for macro in outline(anchor.source).macros_in(anchor))
    cut = _pieces(subject, edits, place)
    yield (
        "the statement alone",
        {each: opening.encode() + _plain(cut[each]) + f"\n{uses}}}\n".encode() for each in Side},
    )


def instruction_probe(copy: BulkCopy, space: str) -> str:
    """A PTX module that holds one instruction with this copy's modifiers, and this destination."""
    words = [space if modifier is copy.space else modifier.name for modifier in copy.instruction.modifiers]
    rank = next((int(word[0]) for word in words if re.fullmatch("[1-5]d", word)), 1)
    is_gather, is_wide = "tile::gather4" in words, any(word.startswith("im2col::w") for word in words)
    coordinates, offsets = (
        ", ".join(["r"] * (5 if is_gather else rank)),
        ", ".join(["h"] * (2 if is_wide else rank - 2)),
    )
    operands = ["[r]", *([f"[l, {{{coordinates}}}]"] if "tensor" in words else ["[l]", "r"]), "[r]"]
    operands += [f"{{{offsets}}}"] * (is_wide or "im2col" in words)
    operands += ["h"] * ("multicast::cluster" in words) + ["l"] * ("L2::cache_hint" in words)
    return (
        f".version 8.6\n.target {'sm_100' if is_gather or is_wide else 'sm_90'}\n.address_size 64\n"
        f".visible .entry {KERNEL}(.param .u64 p) {{\n.reg .u64 l; .reg .u32 r; .reg .u16 h;\n"
        "ld.param.u64 l, [p]; ld.global.u32 r, [l]; ld.global.u16 h, [l];\n"
        f"cp.{'.'.join(words)} {', '.join(operands)};\nret;\n}}\n"
    )


def _headers(code: bytes) -> bytes:
    return "".join(f"#include <{name}>\n" for name, word in _USUAL_HEADERS.items() if word.encode() in code).encode()


def _edits_around(subject: Subject) -> list[Span]:
    """In the old file: the copy's statement or `#define`, its edits, and any edit that touches these."""
    revision, shape = subject.revision, outline(subject.revision.old)
    spans = [subject.anchor, *map(revision.backward, subject.places)]
    spans += [Span(revision.old, macro.start, macro.end) for span in spans for macro in shape.macros_in(span)]
    spans += filter(None, [shape.statements(span) for span in spans])
    for edit in (*revision.edits, *reversed(revision.edits)):
        if any(shape.touch(span, edit.span) for span in spans):
            spans.append(edit.span)
    return spans


def _pieces(subject: Subject, spans: list[Span], place: str) -> dict[Side, bytes]:
    """These parts of the old file, and what became of them, each marked with its true line."""
    revision = subject.revision
    merged: list[Span] = []
    for span in sorted(spans, key=lambda each: each.start):
        if merged and not revision.old.text[merged[-1].end : span.start].strip():
            merged[-1] = merged[-1]._replace(end=max(merged[-1].end, span.end))
        else:
            merged.append(span)

    def grown(span: Span) -> Span:
        within = [now for edit, now in revision.written.items() if span.encloses(edit.span)]
        parts = [revision.forward(span), *within]
        return Span(revision.new, min(each.start for each in parts), max(each.end for each in parts))

    def marked(span: Span) -> bytes:
        return os.fsencode(f'\n#line {span.line} "{place}"\n') + span.text + b'\n#line 1 "probe"\n'

    return {Side.BEFORE: b"".join(map(marked, merged)), Side.AFTER: b"".join(marked(grown(each)) for each in merged)}


def _plain(code: bytes) -> bytes:
    """With each asm operand replaced by a variable of the probe."""
    text = code.decode("latin-1")
    for found in reversed(list(_OPERAND.finditer(text))):
        end = closing(text, found.end() - 1) - 1
        line_ends = "".join(re.findall(r"\\?\r?\n", text[found.end() : end]))
        text = text[: found.end()] + found["constraint"].replace("n", "16") + line_ends + text[end:]
    return text.encode("latin-1")


def _use(macro: str, parameters: tuple[str, ...] | None) -> str:
    return f"{macro};\n" if parameters is None else f"{macro}({', '.join('r' for _ in parameters)});\n"


def _caller(scopes: list[Scope]) -> bytes:
    """A kernel that calls the last scope, a function, with arguments that convert to whatever it takes."""
    *outer, function = scopes
    namespaces = [scope for scope in outer if scope.kind is Kind.NAMESPACE]
    owner = "::".join(_instance(scope) for scope in outer if scope.kind is Kind.RECORD)
    callee = f"(({owner}*)p)->{_instance(function)}" if owner else _instance(function)
    arguments = ", ".join(
        f"ptxfix_any{{p[{index}]}}" for index, each in enumerate(function.parameters) if "..." not in each
    )
    if "__global__" in function.head:
        body = f"void* {KERNEL}() {{ return (void*){callee}; }}"
    else:
        body = f"__global__ void {KERNEL}(void** p) {{ {callee}({arguments}); }}"
    opening = "".join(f"{scope.head} {{ " for scope in namespaces if scope.name)
    return f"\n{_ARGUMENT}{opening}{body}{' }' * opening.count('{')}\n".encode("latin-1")


def _instance(scope: Scope) -> str:
    """Its name, with a guess for each template argument that has no default."""
    needed = [each for each in scope.template_parameters if "=" not in each and "..." not in each]
    guesses = ", ".join("1" if _VALUE_PARAMETER.match(each) else "float" for each in needed)
    return f"{scope.name}<{guesses}>" if scope.template_parameters else scope.name
