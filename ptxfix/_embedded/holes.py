"""The parts of a template that only a run fills, and the C++ that stands in for each."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ptxfix._cuda.includes import HOLE_HEADER
from ptxfix._embedded.text import HOLE, Text, TextPiece

NAME = "ptxfix_hole"
UNREAD = f'\n#include "{HOLE_HEADER}"\n'  # like a hole, a header that is not there may hold anything
VALUE = f"{NAME}()"  # a call of code that cannot be read

_PLACEHOLDER = re.compile(
    r"""(?P<kept>//[^\n]*|/\*.*?\*/)
      | \$\{[^{}\n]*\} | \{\{\s*[A-Za-z_][^;\n]*?\}\} | \{%-?\s*[a-z]+\s[^%]*%\} | \{\#.*?\#\} | @\w+@ | \$[A-Za-z_]\w*
      | (?:^|(?<=[-+*/(\[<;.]))[ \t]*(?:\{[A-Za-z_]\w*\}|%[sd]\b(?![^"\n]*"\s*[,):]))
      | (?<=[._:])(?:\{\w*\}|%d(?=d))""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
# Elsewhere `{name}` may be a C++ initialiser, so it is a field only in what is a template already.
_ANY_PLACEHOLDER = re.compile(
    _PLACEHOLDER.pattern + r"| \{[A-Za-z_]\w*\} | (?<![\w>{])\{\d*\}(?=\))", _PLACEHOLDER.flags
)
_DOUBLED_BRACE = re.compile(r"\)\s*\{\{")
_DECLARATOR = re.compile(r"[*&]*[ \t]+[*&]*[A-Za-z_]|[\w(]|::|<\w")  # after it, the hole is a type or part of a name
_TYPE_WORD = re.compile(r"(?:\b(?:const|typedef|__shared__|sizeof\s*\()\s*|\w|_cast<|#\s*if.*)\Z")
_OPERAND_SO_FAR = re.compile(r"[a-z][\w.:]*[ \t]+[^;{}]*\Z")


class Hole(NamedTuple):
    at: int
    stand_in: str
    is_code: bool = False  # it stands for statements, or for an instruction
    is_in_ptx: bool = False


def with_holes(text: Text) -> Text:
    """A placeholder of a template language is a hole too."""
    parts, done = [], 0
    is_template = _DOUBLED_BRACE.search(text.string) or any(
        not each["kept"] for each in _PLACEHOLDER.finditer(text.string)
    )
    for found in (_ANY_PLACEHOLDER if is_template else _PLACEHOLDER).finditer(text.string):
        if not found["kept"]:
            start = found.end() - len(found[0].lstrip())
            parts += [text.slice(done, start), Text((TextPiece(HOLE),))]
            done = found.end()
    return Text.joined([*parts, text.slice(done)]) if parts else text


def holes_in(string: str, masked: str) -> Iterator[Hole]:
    """`masked` is the lexer's mask of the string."""
    for index in (found.start() for found in re.finditer(HOLE, string)):
        line = masked[masked.rfind("\n", 0, index) + 1 : index]
        after = string[index + 1 : index + 80].partition("\n")[0]
        if masked[index] == " ":
            yield Hole(index, NAME)
        elif masked[index] == "\x01":
            is_rank = string[index - 1 : index + 2] == f".{HOLE}d"
            is_operand = _OPERAND_SO_FAR.search(string, masked.rfind('"', 0, index), index) is not None
            yield Hole(index, "2") if is_rank else Hole(index, "$", is_code=not is_operand, is_in_ptx=True)
        elif not line.lstrip().startswith("#") and _is_statement(masked[:index].rstrip(), line, after):
            yield Hole(index, " ", is_code=True)
        elif line.lstrip().startswith("#") and not re.match(r"\s*#\s*(?:define\s+\w+\W|if|elif|pragma)", line):
            yield Hole(index, NAME, is_code=True)
        else:
            yield Hole(index, NAME if _DECLARATOR.match(after) or _TYPE_WORD.search(line) else VALUE)


def _is_statement(before: str, line: str, after: str) -> bool:
    """Whether a hole stands for statements, and not for a type or a value."""
    if not line.strip() and after.strip() in ("", ";"):
        return not before.endswith((",", "=", "("))
    starts_one = not before or before.endswith((";", "{", "}", ")", "else"))
    return starts_one and not re.match(r"[ \t]*[\w*&,(]", after)
