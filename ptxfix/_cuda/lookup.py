"""Whether a name, as a call spells it, may be a library's."""

import re
from itertools import filterfalse

from ptxfix._cuda.calls import Call
from ptxfix._cuda.heads import Kind
from ptxfix._cuda.tree import Tree

_DECLARED = rb"(?:\w(?<!return)(?<!else)\s|[>*&])\s*%b\b"
_UNDER_THE_QUALIFIER = rb"namespace\s+(?:\w+::)*cuda\b|define\s+%b\b"


def is_in_namespace(tree: Tree, call: Call, namespace: str) -> bool:
    """By its qualifier, by an alias of the namespace, or by a `using`."""
    name, space = (re.escape(each.encode("latin-1")) for each in (call.name.text, namespace))
    if call.qualifier == namespace:
        return True
    pattern = rb"using\s+(?:namespace[\w:\s]*\b%b\s*;|[\w:\s,]*\b%b\s*::\s*%b\b)" % (space, space, name)
    if call.qualifier:
        alias = re.escape(call.qualifier.encode("latin-1"))
        renamed = rb"(?:namespace\s+%b\s*=|define\s+%b)[\w:\s]*\b%b\b" % (alias, alias, space)
        pattern = rb"%b|namespace\s+(?:\w+::)*%b\s*\{(?s:.*?)%b" % (renamed, alias, pattern)
    files = filterfalse(tree.is_library, tree.includes.near(call.file.source))
    return any(tree.matches(each, pattern) for each in files if namespace.encode() in each.text)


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
    declaring = [each for each in holders if re.search(_DECLARED % name, tree.file(each).masked)]
    is_qualified = next(each.text for each in call.tokens if each.text != "::") == "cuda"
    return any(not is_qualified or tree.matches(each, _UNDER_THE_QUALIFIER % name) for each in declaring)
