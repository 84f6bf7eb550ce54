"""How a generator, a JIT or a build's flag may give a copy callers that no unit shows."""

from collections.abc import Iterator, Sequence

from ptxfix._proof.facts import Facts
from ptxfix._scripts import reshaping
from ptxfix._scripts.paths import leading_to, leading_with_their_folders
from ptxfix._source import Source


def doubts(facts: Facts, source: Source) -> Iterator[str]:
    """About the copies in this file, each as a reason."""
    includes = facts.tree.includes
    if (construct := facts.construct_in_generated_code) and facts.written_includes.may_include(source):
        yield f"text may include its file, and call it from a cluster, by {construct.located}"
    if mapping := facts.mappings.in_a_file_for_text(source):
        yield f"text may include its file together with the one that holds {mapping.located}"
    jits = list(facts.jits.taking(source))
    yield from _from_jits(facts, source, jits)
    for script in reshaping.of_file(source, facts.tree, jits):
        yield f"{script.name} searches or reshapes its file's text, so an edit could change the outcome"
    for span, note in facts.hidden_text:
        if not facts.tree.workspace.is_a_sample(span.source) or leading_to([span.source], [source]):
            yield f"{note}, at {span.path}:{span.line}, cannot be read and may call it"
    for script in leading_with_their_folders(facts.tree.flags.forcing, includes.texts, includes.above(source)):
        yield f"{script.name} works out a header for `-include`, which may hold any code"
    for file in facts.uncommenting(source):
        yield f"a script may make {file.name} include it, and call it from there"


def _from_jits(facts: Facts, source: Source, taking: Sequence[Source]) -> Iterator[str]:
    """One that takes the file may bring in any mapping. Any other may still pick one of the file's own units."""
    tree, mappings = facts.tree, facts.mappings
    jits = [(each, mappings.for_a_jit(each)) for each in taking]
    in_its_units = next(filter(None, map(mappings.in_file, tree.own(tree.includes.near(source)))), None)
    if in_its_units and (driver := facts.jits.driver_near(source)):
        jits.append((driver, in_its_units))
    return (f"{jit.name} may compile its file at run time, and bring in {it.located}" for jit, it in jits if it)
