"""The `ptxfix:` comments that settle one site."""

import re
from typing import NamedTuple

from ptxfix._source import Span, readable

IGNORE = "ignore"
ASSUME_LOCAL = "assume-local"
_COMMENT = re.compile(rb"(?://|/\*|#)[ \t]*ptxfix:[ \t]*([\w-]*)[ \t:,-]*(.*?)[ \t]*(?:\*/.*|\\)?\r?$", re.MULTILINE)
_STARTS_COMMENT = (b"//", b"/*", b"* ", b"# ")


class Comment(NamedTuple):
    span: Span
    word: str
    reason: str

    @property
    def fault(self) -> str:
        if self.word not in (IGNORE, ASSUME_LOCAL):
            return f"{self.span}: `ptxfix: {self.word}` is neither `{IGNORE}` nor `{ASSUME_LOCAL}`, so it has no effect"
        return "" if self.reason else f"{self.span}: `ptxfix: {self.word}` gives no reason, so it has no effect"


def comment_for(statement: Span) -> Comment | None:
    """The comment on a statement's own lines, or in the comment lines right above it."""
    source = statement.source
    first, last = statement.line, statement.end_line
    while first > 1 and source.line(first - 1).lstrip().startswith(_STARTS_COMMENT):
        first -= 1
    found = _COMMENT.search(
        source.text, source.line_starts[first - 1], source.line_starts[last - 1] + len(source.line(last))
    )
    return Comment(Span(source, *found.span()), found[1].decode(), readable(found[2])) if found else None
