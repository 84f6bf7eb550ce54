"""The units that may take in a kernel's file with no `#include` that leads to it, and choose what the kernel calls."""

from collections.abc import Iterator

from ptxfix._cuda.definition import Definition
from ptxfix._cuda.includes import is_header
from ptxfix._cuda.tree import few
from ptxfix._model import Step
from ptxfix._proof import strays
from ptxfix._proof.launchers import Launchers
from ptxfix._proof.sight import Sight
from ptxfix._source import Source, Span


def signs(sight: Sight, kernel: Definition, files: frozenset[Source]) -> Iterator[Step]:
    """`files` are those of the kernel's known units. Raises LimitError."""
    facts, tree = sight.facts, sight.facts.tree
    open_units = facts.missing_headers.beside_any_header
    if construct := sight.anywhere_in(frozenset(each for each in open_units - files if not is_header(each))):
        yield construct._replace(note=f"{construct.note}, in a unit that may include any header,")
    for name in Launchers.of(facts, kernel, files).names:
        users = tree.mentioning(name, few((tree.spelling(name) - files) & open_units, name))
        place = next((each.title for each in users), None) or facts.stray_use(name, name not in kernel.names)
        if place and sight.has_constructs:
            yield Step(place, strays.NOTE)
        for page in facts.listings.calling(name, facts.construct_names(files)):
            yield Step(Span(page, 0, 0), "a launch that is not read as code")
