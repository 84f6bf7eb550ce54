"""Code that searches, cuts or copies text. What an edit has made longer, with a statement twice, may come out wrong."""

import os
import re
from collections.abc import Iterable, Iterator

from ptxfix._cuda.tree import Tree
from ptxfix._scripts.loaders import READS
from ptxfix._source import Source
from ptxfix._workspace import FileKind

# To replace a marker throughout is harmless.
_IN_PYTHON = re.compile(
    rb"""join\(.*(?:\.split|lines\(|open\()|\.(?:subn?|findall|count)\(|line\.\w*\(?\)?\.?startswith
       | replace\((?:[^,]*(?:\\n|asm|bulk)|.*,\ *\d\))""",
    re.VERBOSE,
)
_FILTER = rb"""(?<!\w)(?:tr|e?grep|awk|perl|cut|head|tail|sed(?!(?:\ -\w)*\ ['"]?s\W))\ +[-'"]|file\((?:READ|STRINGS)"""
_IN_ANY_LANGUAGE = re.compile(
    rb"""\.(?:r?find|replace|substr|erase|insert|split|lines)\w*\(
       | \b(?:getline|fread|memcpy|str(?:str|chr|tok|n?cpy|n?cat)|v?sn?printf|regex_\w+|format)\(
       | \b(?:replace|remove)(?:_if)?\(
       | for\s*\((?:const\ )?char\b|%b|(?<!\w)sed\ +[-'"]|\$\{\w+/
       | char\s+\w+\[\w+\]\s*=\s*R?"|string(?:_view)?\s*\w*[({]\w+,\ *\d"""
    % _FILTER,
    re.VERBOSE,
)


def sign_in(program: Source, kind: FileKind) -> re.Match[bytes] | None:
    """In Python, only text from a file counts, since its own strings are followed."""
    if kind is FileKind.PYTHON:
        return READS.search(program.text) and _IN_PYTHON.search(program.text)
    return _IN_ANY_LANGUAGE.search(program.text)


def of_file(source: Source, tree: Tree, jits: Iterable[Source]) -> Iterator[Source]:
    """The programs that name it and work on text, and the scripts that give it to a filter."""
    name, workspace = os.fsencode(source.path.name), tree.workspace
    scripts = tree.scripts.words.holding_phrase(name)
    in_python = (each for each in scripts if workspace.kind(each) is FileKind.PYTHON)
    yield from (each for each in (*jits, *in_python) if name in each.text and sign_in(each, workspace.kind(each)))
    for script in scripts:
        if any(name in line and re.search(_FILTER, line) for line in script.text.splitlines()):
            yield script
