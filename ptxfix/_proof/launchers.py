"""The code and the text that may choose the arguments of a template kernel, however indirectly."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from ptxfix._cuda.definition import Definition
from ptxfix._cuda.heads import UNSPELLED, Kind
from ptxfix._proof import links
from ptxfix._proof.facts import Facts
from ptxfix._scripts.writers import Writer
from ptxfix._source import Source


class Launchers(NamedTuple):
    definitions: dict[Definition, None]  # nearest first
    writers: list[Writer]
    names: list[bytes]  # by which code chooses the arguments

    @classmethod
    def of(cls, facts: Facts, kernel: Definition, files: frozenset[Source]) -> "Launchers":
        """Raises LimitError."""
        tree, found = facts.tree, dict[Definition, None]()
        names = sorted(kernel.names) if kernel.is_template else []
        for name in names:
            everything = (each for source in files for each in tree.definitions(source))
            for user in everything if name in links.IMPLIED else tree.mentioning(name, files):
                is_an_overload = user.is_only_a_kernel and name in user.names and user.code.count(name) == 1
                if user is not kernel and not is_an_overload:
                    found[user] = None
                    is_open = user.is_template or user.kind is not Kind.FUNCTION or name in user.head_words
                    if is_open and name not in links.IMPLIED:
                        unnamed = {UNSPELLED} if links.needs_no_name(tree, user) else set()
                        names += sorted((user.names | unnamed).difference(names))
        writers = ((name, each) for name in names for each in facts.writers.naming(name))
        return cls(found, [each for name, each in writers if name in kernel.names or each.gives_arguments], names)


def unseen_instances(facts: Facts, kernel: Definition, files: frozenset[Source]) -> Iterator[Source]:
    """The files by which a JIT or a generator may give it arguments, or make changes, that no unit shows."""
    tree, writers = facts.tree, facts.writers
    yield from (each.span.source for each in chain(writers.including(kernel.source), writers.opening(kernel.source)))
    if not kernel.is_template:
        return
    for name in sorted(kernel.names):
        yield from (each for each in tree.scripts.spelling(name) if not tree.includes.is_cpp(each))
        yield from [place.source] if (place := facts.stray_use(name, True)) else ()
    launchers = Launchers.of(facts, kernel, files)
    yield from (each.span.source for each in launchers.writers)
    code = (each.source for each in launchers.definitions if each.kind is not Kind.MACRO)
    yield from (each for each in code if not tree.includes.units(each))  # a header may be compiled
    names = kernel.names.union(*(each.names for each in launchers.definitions if each.is_template))
    yield from (page for page in tree.workspace.prose if any(name + b"<" in page.text for name in names))
    yield from facts.jits.all
