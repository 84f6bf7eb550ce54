"""Whether a name, as a call spells it, may be a library's."""

import re
from functools import lru_cache
from itertools import filterfalse

from ptxfix._closure import closure
from ptxfix._cuda.calls import Call
from ptxfix._cuda.heads import Kind
from ptxfix._cuda.lexer import words_of
from ptxfix._cuda.tree import Tree
from ptxfix._source import Source

_DECLARED = rb"(?:\w(?<!return)(?<!else)\s|[>*&])\s*%(name)b\b|%(name)b\s*\([^;{}]*\)[\s\w]*\{"
_PASTED = rb"(?<!::)\bcp_async\w*\s*##"
_UNDER_THE_QUALIFIER = rb"namespace\s+(?:\w+::)*cuda\b|define\s+%b\b"
_KEPT_FILES = 4096
_ALIAS = re.compile(rb"(?:namespace\s+(?=\w+\s*=)|define\s+)(\w+)[\s=]+([\w: \t]+)")


def is_in_namespace(tree: Tree, call: Call, namespace: str) -> bool:
    """By its qualifier, by an alias of the namespace, or by a `using`."""
    if call.qualifier == namespace:
        return True
    files = list(filterfalse(tree.is_library, tree.includes.near(call.file.source)))
    spaces = closure([namespace.encode()], lambda space: {it for each in files for it in _aliases(each, space)})
    qualifier, name = (each.encode("latin-1") for each in (call.qualifier, call.name.text))
    space = b"(?:%b)" % b"|".join(sorted(spaces))
    pattern = rb"using\s+(?:namespace[\w:\s]*\b%b\s*;|[\w:\s,]*\b%b\s*::\s*%b\b)" % (space, space, re.escape(name))
    if qualifier:
        pattern = rb"namespace\s+(?:\w+::)*%b\s*\{(?s:.*?)%b" % (re.escape(qualifier), pattern)
    return qualifier in spaces or any(tree.matches(each, pattern) for each in files if b"using" in each.text)


@lru_cache(maxsize=_KEPT_FILES)
def _aliases(source: Source, namespace: bytes) -> list[bytes]:
    aliases = _ALIAS.findall(source.text) if namespace in source.text else ()
    return [alias for alias, meaning in aliases if namespace in words_of(meaning)]


def is_the_programs_own(tree: Tree, call: Call) -> bool:
    """Whether the program has a function or a method of this name."""
    name, files = call.name.text.encode("latin-1"), tree.includes.near(call.file.source)
    method = re.compile(rb"(?:void|auto|bool)\s+%b\s*\(" % re.escape(name))
    return any(
        (name in each.names and each.kind is not Kind.OBJECT) or method.search(each.code)
        for each in tree.mentioning(name, files)
    )


def may_mean_the_programs(tree: Tree, call: Call) -> bool:
    """Whether a call that looks like libcu++'s may go to a function, an object or a macro of the program's."""
    name, files = call.name.text.encode("latin-1"), tree.includes.near(call.file.source)
    holders = tree.own(files.intersection(tree.words.holding(name)))
    declaring = [each for each in holders if re.search(_DECLARED % {b"name": name}, tree.file(each).masked)]
    if call.is_experimental:  # its edit calls another function, and so passes over every overload
        return bool(declaring) or any(tree.matches(each, _PASTED) for each in tree.own(files))
    is_qualified = next(each.text for each in call.tokens if each.text != "::") == "cuda"
    return any(not is_qualified or tree.matches(each, _UNDER_THE_QUALIFIER % name) for each in declaring)
