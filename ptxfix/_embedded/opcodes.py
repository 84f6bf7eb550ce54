"""Bulk copies in text that may have holes and format fields in it."""

import re
from collections.abc import Iterator
from dataclasses import replace

from ptxfix._cuda.library_calls import COPY
from ptxfix._embedded.text import HOLE, Text
from ptxfix._finding import Finding, Objection, Reading, Weight
from ptxfix._model import Language
from ptxfix._ptx.bulk import CLUSTER, BulkCopy, bulk_copies, bulk_copy
from ptxfix._ptx.instructions import Instruction, Modifier, code_of, instruction_at

_UNKNOWN = "$"  # a hole, as a character that PTX allows in a word
_LONGEST = 1024  # of one instruction
_FIELD = rf"""{HOLE}|\$?\{{\{{?[^{{}};\n]*\}}\}}?|%(?:\(\w+\))?\d*[sdiuv]|@\w+@|\$\w+|\$\(\w+\)|\#\{{\w+\}}|\\\(\w+\)"""
_WORD_START = r"(?:\b|(?<=\\[nt]))"  # in the text of a template, an escape may stand before a word
_OPCODE = re.compile(rf"{_WORD_START}cp\.(?:reduce\.)?async\.bulk(?:[\w.:]|{_FIELD})*")
_RANK_HOLE = re.compile(rf"(?<=\.){HOLE}(?=d\b)")
_NAMED_OPERAND = re.compile(r"\{(\$[a-z]\d+)\}")
# What stands before a statement, or before a value in a file of settings; and what stands after an opcode in either.
_STATEMENT_START = re.compile(
    rf"""(?:\A|[;{{}}\n"'`{HOLE}]|\\[nt]|^\s*-|[\w"'$]\s*[:=]\s*(?:\[[^\]\n]*)?|@\s*!?\s*[%$\w]+)\s*\Z""", re.MULTILINE
)
_AFTER_AN_OPCODE = re.compile(rf"""\.?\s*(?:\Z|[\["'\\\]}}#]|{_FIELD})|\r?\n|,\s*(?:[\w.:]+\s*[,\]}}]|\w+:)""")
_ADDRESS = re.compile(r"(?:\s|\\t)*\[")
# The start of a line that ends in a comment.
_COMMENT = re.compile(r"""(?:(?<!:)//|(?:^|[\s"])#\s|^\s*(?:\*\s|/\*))(?:(?!\\n|\*/).)*\Z""")
# Of a load's opcode.
_TAIL = re.compile(r"""(?:\A|(?<=["']))(?![\w.]*cp\.async)[\w.]{0,24}?(\.?shared::cluster\.global\b[\w.:]*)""")
# Of a load's whose start is spelled in any way, with its operands.
_END = re.compile(r"(\.global\.mbarrier::complete_tx[\w.:]*)(?=(?:\s|\\[t\r\n])*\[)")
_ENDS_IN_CTA = re.compile(r"::cta\W*\Z")
_ATTRIBUTES = re.compile(r"shared__cluster\.global_[\w.]*")  # the same, as TIRx spells it
_LIBRARY_CALL = re.compile(
    rf"""{_WORD_START}cp_async_bulk(?:\w|{_FIELD})*?(?:_global_to_shared(?=\s*[(<"']|\Z)
         |(?=\s*\([^;()]*?space_(?:cluster|{_FIELD})[^;]*?space_global))""",
    re.VERBOSE,
)
_MEMCPY = re.compile(
    rf"""(?:::)?cuda::(?:device::)?memcpy_async(?:_tx)?(?=\s*(?:[(<"'{HOLE}]|\Z)|\r?\n)
       | {_WORD_START}(?<![:.])memcpy_async(?:_tx(?=\s*\()|(?=\s*\([^;]*bar))""",
    re.VERBOSE,
)
_NOT_CODE = re.compile(r"//[^\n]*|/\*.*?\*/|\b(?:printf|assert)\s*\([^;]*", re.DOTALL)
_DEFINE = re.compile(r"^[ \t]*#[ \t]*define(?:\\\r?\n|[^\n])*", re.MULTILINE)


def parsable(string: str) -> str:
    """Plain PTX of the same length. A tensor's rank may stay unknown, as every rank has a cta form."""

    def without_fields(opcode: re.Match[str]) -> str:
        return re.sub(_FIELD, lambda field: _UNKNOWN * len(field[0]), opcode[0])

    string = _OPCODE.sub(without_fields, _RANK_HOLE.sub("2", string))
    return _NAMED_OPERAND.sub(r" \1 ", string).replace(HOLE, _UNKNOWN)


def written_copies(string: str) -> list[BulkCopy]:
    """The copies in a string that is PTX or a bare opcode. A comment has none, nor has a sentence that mentions one."""
    if "async." not in string:
        return []
    found, ptx = [], parsable(string)
    for start in (each.start() for each in _OPCODE.finditer(string)):
        instruction = instruction_at(code_of(" " * start + ptx[start : start + _LONGEST]), start)
        if instruction and _is_code(string, instruction) and (copy := _copy_of(instruction)):
            found.append(replace(copy, source_space=copy.source_space or "global"))
    return found


def has_operands(string: str) -> bool:
    """Whether the string holds a whole copy, which is code wherever the string stands."""
    return any(_ADDRESS.match(string, each.instruction.opcode_end) for each in written_copies(string))


def without_holes(copy: BulkCopy) -> BulkCopy:
    return _copy_of(copy.instruction) or copy


def has_hole(string: str, copy: BulkCopy) -> bool:
    """Whether the opcode itself is not known in full."""
    return _UNKNOWN in parsable(string)[copy.instruction.opcode_start : copy.instruction.opcode_end]


def names_a_library_call(string: str) -> bool:
    return bool(_LIBRARY_CALL.search(string) or _memcpy_calls(string))


def text_findings(text: Text, why: str, *, in_cuda: bool = False) -> Iterator[Finding]:
    """The cluster-form copies of text in which no proof can start: opcodes, and calls of libcu++."""
    string = text.string
    copies = [each for each in written_copies(string) if each.destination_space == CLUSTER]
    places = {(each.instruction.opcode_start, each.instruction.opcode_end): each for each in copies}
    places |= {tail.span(): bulk_copies(f"cp.async.bulk.{tail[1].strip('.')}")[0] for tail in _TAIL.finditer(string)}
    for tail in _ATTRIBUTES.finditer(string):
        places[tail.span()] = bulk_copies(f"cp.async.bulk.{as_ptx(tail[0])}")[0]
    places |= {span: copy for span, copy in _by_their_ends(string) if not any(a <= span[0] < b for a, b in places)}
    memcpy_calls = _memcpy_calls(string)
    places |= dict.fromkeys([*memcpy_calls, *(call.span() for call in _LIBRARY_CALL.finditer(string))], COPY)
    patterns = (_NOT_CODE, _DEFINE) if in_cuda else ()
    elsewhere = [found.span() for pattern in patterns for found in pattern.finditer(string)] if places else []
    reading = Reading((), Objection(Weight.DOUBT, why, advice="make the change by hand, or audit what it builds"))
    for (start, end), copy in places.items():
        if not any(low <= start < high for low, high in elsewhere) and (span := text.span(start, end)):
            call = "cuda::memcpy_async" if (start, end) in memcpy_calls else ""
            yield Finding(span, copy, Language.EMBEDDED_CUDA, advice=why, library_call=call, study=lambda: reading)


def _by_their_ends(string: str) -> Iterator[tuple[tuple[int, int], BulkCopy]]:
    for end in _END.finditer(string):
        at = end.start()
        if not _ENDS_IN_CTA.search(string, max(at - 16, 0), at) and not _is_commented(string, at):
            yield end.span(), bulk_copies(f"cp.async.bulk.{CLUSTER}{end[1]}")[0]


def as_ptx(attributes: str) -> str:
    """`async_.bulk.shared__cluster`, as PTX spells it."""
    return ".".join(word.rstrip("_").replace("__", "::") for word in attributes.split("."))


def _memcpy_calls(string: str) -> list[tuple[int, int]]:
    """With a pipeline, and no barrier, it makes no bulk copy."""
    if "memcpy_async" not in string or ("pipe" in string and "bar" not in string):
        return []
    return [call.span() for call in _MEMCPY.finditer(string) if _starts_a_statement(string, call.start(), also="()")]


def _is_code(string: str, instruction: Instruction) -> bool:
    start, end = instruction.opcode_start, instruction.opcode_end
    if _ADDRESS.match(string, end):
        return not _is_commented(string, start)
    return _starts_a_statement(string, start) and _AFTER_AN_OPCODE.match(string, end) is not None


def _starts_a_statement(string: str, start: int, also: str = "") -> bool:
    before = string[max(start - 80, 0) : start].rstrip(" \t")
    return bool(_STATEMENT_START.search(before) or before.endswith(tuple(also))) and not _is_commented(string, start)


def _is_commented(string: str, start: int) -> bool:
    return _COMMENT.search(string[string.rfind("\n", 0, start) + 1 : start]) is not None


def _copy_of(instruction: Instruction) -> BulkCopy | None:
    """The copy that the known words make. Where a hole may be the destination's space, it is the cluster form."""
    hole = next((each for each in instruction.modifiers if _UNKNOWN in each.name), None)
    if hole is None:
        return bulk_copy(instruction)
    named = (
        each._replace(name=re.sub(r"^\$+d$", "2d", each.name).replace(_UNKNOWN, "")) for each in instruction.modifiers
    )
    words = [each for each in named if each.name]
    spaces = [each for each in words if each.name.startswith(("shared", "global"))]
    if any(each.name.endswith("_group") or each.name == "prefetch" for each in words):
        return None
    if all(each.name in ("global", "shared::") and each.start >= hole.start for each in spaces):
        words = [each for each in words if each.name != "shared::"]
        words.insert(sum(each.start <= hole.start for each in words), Modifier(CLUSTER, hole.start))
    return bulk_copy(replace(instruction, modifiers=tuple(words)))
