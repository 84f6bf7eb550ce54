"""What may fill the fields of a kernel's text. It may come from any script, by ways that are not followed."""

import os
import re
from collections.abc import Iterator
from itertools import product

from ptxfix._cuda.includes import is_header
from ptxfix._cuda.lexer import offsets_of
from ptxfix._model import Step
from ptxfix._proof.facts import Facts
from ptxfix._scripts.loaders import imported_by
from ptxfix._scripts.paths import file_names
from ptxfix._source import Source, Span

_MAY_FILL = "which may fill a field of its text,"
# Such a module's mappings go into its own kernels.
_IN_A_KERNEL_LANGUAGE = re.compile(rb"(?m)^\s*(?:import|from) (?:cutlass|triton|tilelang|tvm)")


def mappings_in_scripts(facts: Facts) -> Iterator[Step]:
    """Spelled in any way."""
    tree, workspace = facts.tree, facts.tree.workspace
    pages = (each for each in workspace.prose if tree.scripts.words.holding_phrase(os.fsencode(each.path.name)))
    scripts = [each for each in (*tree.includes.texts, *pages) if _may_fill(facts, each)]
    for word, script in product(tree.library.mappings, scripts):
        places = (Span(script, at, at + len(word)) for at in offsets_of(word.encode(), script.text))
        yield from (Step(each, f"`{word}`, {_MAY_FILL}") for each in places)


def mappings_in_named_headers(facts: Facts, kernel_text: Source) -> Iterator[Step]:
    """Those that the modules around the text name, or any that these import."""
    tree, around = facts.tree, {kernel_text, *facts.writers.working_with(kernel_text)}
    modules = around.union(*(imported_by(tree, each) for each in around)) - {kernel_text}
    names = {name for each in modules for name in file_names(each.text)}
    headers = frozenset(each for name in names for each in tree.includes.named(name) if is_header(each))
    steps = filter(None, map(facts.mappings.in_file, tree.own(tree.includes.below(headers))))
    return (each._replace(note=f"{each.note}, {_MAY_FILL}") for each in steps)


def _may_fill(facts: Facts, script: Source) -> bool:
    workspace = facts.tree.workspace
    is_the_projects = not workspace.is_a_sample(script) and not workspace.dependency(script)
    return is_the_projects and not _IN_A_KERNEL_LANGUAGE.search(script.text)
