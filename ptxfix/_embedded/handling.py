"""What may make the outcome of an edit differ, where the way from a text to its compiler is not followed."""

import re
from functools import lru_cache

from ptxfix._model import Step
from ptxfix._scripts import reshaping
from ptxfix._source import Source, Span
from ptxfix._workspace import Workspace

_ENGINES_WITH_DIRECTIVES = (b"Cheetah", b"line_statement_prefix", b"line_comment_prefix")
_TRIMS_LINES = re.compile(rb"\{[{%]-|-[}%]\}")


def may_break_directives(host: Source, workspace: Workspace) -> bool:
    """Whether a template engine may take the `#if` of an edit for its own, or join text to its line."""
    return host.name.endswith(".vm") or bool(_TRIMS_LINES.search(host.text)) or _has_such_an_engine(workspace)


@lru_cache(maxsize=1)
def work_on_text(workspace: Workspace) -> Step | None:
    """Anywhere in the program, since any of it may be given the text."""
    for source in workspace.sources:
        if found := reshaping.sign_in(source, workspace.kind(source)):
            return Step(
                Span(source, *found.span()), f"{source.name} works on text, so an edit could change the outcome"
            )
    return None


@lru_cache(maxsize=1)
def _has_such_an_engine(workspace: Workspace) -> bool:
    return any(sign in each.text for each in workspace.sources for sign in _ENGINES_WITH_DIRECTIVES)
