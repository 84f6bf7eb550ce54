"""Copies that leave no opcode to read. Their files are named, so that none passes in silence."""

import re
from collections.abc import Iterator

from ptxfix._cuda.encodings import encodings_of
from ptxfix._cuda.tree import Tree
from ptxfix._model import Skipped
from ptxfix._source import Source, readable
from ptxfix._workspace import FORTRAN_SUFFIXES, FileKind

# These patterns start with a literal, which is searched for many times faster.
_OF_NVVM = re.compile(
    rb"cp(?:(?<=nvvm\.cp)\.async\.bulk\.[\w.]*?(?:shared\.cluster|g2s(?!\.cta))"
    rb"|(?<![\w`]cp)_async_bulk\w*_shared_cluster_global)(?![\w`])"
)
_OF_TVM = re.compile(rb"ptx_cp_async_bulk(?![\w`])"), re.compile(rb"bulk\.tensor\.g2c(?![\w`])")
_OF_NVGPU = re.compile(rb"nvgpu\.(?:tma[._]async[._]load|TmaAsyncLoadOp)(?![\w`])")
_OF_FORTRAN = re.compile(rb"tma_bulk_(?:load|g2s|ld[cir]\d)\b", re.IGNORECASE)
_OTHER_SEPARATORS = re.compile(rb"async\W{1,4}bulk\W.*shared\W{1,2}(?:cluster|[{%$]\w*)[^\w.]{1,5}global\b")
_ENCODED = encodings_of(b"ter.global")  # of `shared::cluster.global`
_COMMENT_START = re.compile(rb"(?:^|\s)(?:#|//)|^\s*[!;*]")


def skipped(source: Source, tree: Tree) -> Iterator[Skipped]:
    for sign, how in _signs(source, tree):
        for use in sign.finditer(source.text):
            line = source.line_of(use.start())
            before = source.text[source.line_starts[line - 1] : use.start()]
            is_own = b"def %b(" % use[0] in source.text and not before.endswith(b".")
            if not is_own and not _COMMENT_START.search(before):
                yield Skipped(source.name, f"line {line} {how.format(readable(use[0]))}; audit what it builds")
                return


def _signs(source: Source, tree: Tree) -> Iterator[tuple[re.Pattern[bytes], str]]:
    workspace, inside = tree.workspace, "uses `{}`, which emits its copy inside a compiler"
    if source.name.lower().endswith(FORTRAN_SUFFIXES):
        yield _OF_FORTRAN, inside
    if not tree.includes.is_cpp(source):
        of_tvm = _OF_TVM if workspace.kind(source) is FileKind.PYTHON else ()
        yield from ((each, inside) for each in (_OF_NVVM, *of_tvm) if workspace.says_bulk(source))
        yield _OF_NVGPU, inside
    if workspace.says_bulk(source):
        yield _OTHER_SEPARATORS, "spells a copy's opcode with other separators"
    yield from ((each, "holds PTX with a copy, encoded byte by byte") for each in _ENCODED)
