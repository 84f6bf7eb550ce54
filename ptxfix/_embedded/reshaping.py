"""What may make the outcome of an edit differ, where the way from a text to its compiler is not followed."""

import re
from functools import lru_cache

from ptxfix._model import Step
from ptxfix._scripts.loaders import reshapes
from ptxfix._source import Source, Span
from ptxfix._workspace import FileKind, Workspace

_ENGINES_WITH_DIRECTIVES = (b"Cheetah", b"line_statement_prefix", b"line_comment_prefix")
_TRIMS_LINES = re.compile(rb"\{[{%]-|-[}%]\}")
_WORKS_ON_TEXT = re.compile(
    rb"""\.(?:r?find|replace|substr|erase|insert|split|lines)\w*\(
       | \b(?:getline|str(?:str|chr|tok|n?cpy|n?cat)|v?sn?printf|regex_\w+|format|(?:replace|remove)(?:_if)?)\(
       | (?<!\w)(?:sed|tr|e?grep|awk|perl|cut|head|tail)\ +[-'"]|\$\{\w+/|file\((?:READ|STRINGS)
       | char\s+\w+\[\w+\]\s*=\s*R?"|string(?:_view)?\s*\w*[({]\w+,\ *\d""",
    re.VERBOSE,
)


def may_break_directives(host: Source, workspace: Workspace) -> bool:
    """Whether a template engine may take the `#if` of an edit for its own, or join text to its line."""
    return host.name.endswith(".vm") or bool(_TRIMS_LINES.search(host.text)) or _has_such_an_engine(workspace)


@lru_cache(maxsize=1)
def work_on_text(workspace: Workspace) -> Step | None:
    """Code that searches, cuts or copies any text. A longer one, with a statement twice, may come out wrong."""
    for source in workspace.sources:
        is_python = workspace.kind(source) is FileKind.PYTHON
        if found := reshapes(source) if is_python else _WORKS_ON_TEXT.search(source.text):
            return Step(
                Span(source, *found.span()), f"{source.name} works on text, so an edit could change the outcome"
            )
    return None


@lru_cache(maxsize=1)
def _has_such_an_engine(workspace: Workspace) -> bool:
    return any(sign in each.text for each in workspace.sources for sign in _ENGINES_WITH_DIRECTIVES)
