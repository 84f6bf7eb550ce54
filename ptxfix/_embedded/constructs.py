"""Cluster constructs in a string of PTX or C++, wherever in it they stand."""

import re
from collections.abc import Sequence
from pathlib import Path

from ptxfix._embedded.text import HOLE
from ptxfix._library import library_of

_PTX = re.compile(
    rf"""\bmapa\b | getctarank | \bbarrier\s*\.\s*(?:cluster|{HOLE}\.|$) | (?:%|^)n?cluster(?:id|_n?ctaid|_n?ctarank)
      | is_explicit_cluster | \.multicast\b(?!::cluster::all) | cta_group::(?!1)
      | shared::cluster(?:[\w.:]*\.shared|\.u(?:32|64)\b) | (?<!\w)__\w*{HOLE}
      | \b(?:st|red)[._]async\b(?!\.(?:mmio|release)) | __block_size__ | [(:\[]cluster_dims\( | 0[xX](?i:feffffff)""",
    re.VERBOSE,
)
HEADER = re.compile(r'#\s*include\s*[<"]([^>"\n]+)')
_INSTRUCTION_SCOPE = re.compile(r"cluster\b(?:(?<=\.shared::cluster)|(?<=\w\.cluster)|(?<=multicast::cluster))")
# A pasted name, or an `asm` whose text is more than literals.
_MADE_BY_A_MACRO = re.compile(r'##|(?<!\w)_*asm_*\b[\s\w]*\((?:[\s\\]|//.*|"(?:[^"\\]|\\.)*")*+(?![:)])')
_SEAM = re.compile(r'"\s*"')  # between two strings of C++


def construct_in(string: str, library_files: Sequence[Path] = ()) -> tuple[int, int] | None:
    """Where the first one starts and ends. Comments count: strings nest, so it is not known where one ends."""
    code = string.replace("\\n", "  ").replace("\\t", "  ")  # an escape would join the word after it
    if found := _PTX.search(code):
        return found.span()
    if (seam := _SEAM.search(code)) and _PTX.search(_SEAM.sub("", code)):
        return seam.span()
    if "(" not in code and "__cluster" not in code:
        return None
    code = _INSTRUCTION_SCOPE.sub("_" * len("cluster"), code)
    named = library_of(library_files).constructs(HEADER.findall(code)).search(code.encode("ascii", "replace"))
    return named.span() if named else None


def is_whole_cpp(string: str) -> bool:
    """Whether all that the code can run is spelled in it, or is in a known library."""
    return (
        HOLE not in string
        and not _MADE_BY_A_MACRO.search(string)
        and all(map(library_of().is_known, HEADER.findall(string)))
    )
