"""What speaks against a copy, in words."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ptxfix._cuda.includes import is_header
from ptxfix._cuda.tree import Tree
from ptxfix._finding import Objection, Weight
from ptxfix._model import Chain, Kernel, Step
from ptxfix._proof import generated_code
from ptxfix._proof.facts import Facts
from ptxfix._proof.reach import Reach
from ptxfix._proof.trace.values import Base, Mark, Trail, Value
from ptxfix._source import Source

_TRIGRAPH = rb"\?\?[/=<>]"
_YOUR_CHOICE = "if no caller passes a peer's address, use --unproven trap or assume"
_GIVE_THE_FLAG = "if a macro is the cause, give it with -D or `defines`, to prove the copy with and without it"
IN_A_LIBRARY = Objection(
    Weight.DOUBT,
    "it is in a library's header, whose real callers are elsewhere",
    advice=_YOUR_CHOICE,
)
_POSSIBILITIES = {
    Mark.MAYBE_PEER: "a peer's address may reach the {}",
    Mark.RANK: "a number that can change the rank reaches the {}",
}
_NO_OWN_BASE = {
    Base.NUMBER: "a plain number is given as the {}",
    Base.OUTSIDE: "an address from outside the kernel is given as the {}",
}


def weightiest(found: Sequence[Objection]) -> Objection | None:
    """A suspicion that no build may settle keeps its own words and chains, which say more."""
    objection = max(found, key=lambda each: each.weight, default=None)
    if objection and objection.weight is Weight.DOUBT and found[0].weight < Weight.DOUBT:
        advice = found[0].advice or objection.advice
        return Objection(Weight.DOUBT, f"{found[0].reason}; {objection.reason}", found[0].chains, advice)
    return objection


def chains(traced: Mapping[str, Value]) -> tuple[Chain, ...]:
    return tuple(Chain(name, tuple(value.trail.steps())) for name, value in traced.items() if value.trail)


def from_trace(traced: Mapping[str, Value]) -> Iterator[Objection]:
    yield from _on(Weight.CERTAINTY, "a peer's address reaches the {}", _marked(traced, Mark.PEER))
    for mark, words in _POSSIBILITIES.items():
        yield from _on(Weight.POSSIBILITY, words, _marked(traced, mark), _YOUR_CHOICE)
    yield from _on(Weight.SUSPICION, "code that cannot be read has a say in the {}", _marked(traced, Mark.UNREADABLE))
    for base, words in _NO_OWN_BASE.items():
        yield from _on(
            Weight.SUSPICION, words, {name: each.trail for name, each in traced.items() if each.base is base}
        )


def from_flags(traced: Mapping[str, Value]) -> Iterator[Objection]:
    """For a copy that needs the compiler."""
    for each in _on(Weight.DOUBT, "the {} may differ from build to build", _marked(traced, Mark.FLAG), _GIVE_THE_FLAG):
        yield replace(each, reason=f"{each.reason}: it {each.chains[0].steps[-1].note}")


def from_flag(kernel: Kernel, place: Step) -> Objection:
    reason = f"`{kernel.name}` needs the compiler, and {place.located} may change it"
    advice = _YOUR_CHOICE if place.note.startswith(("a script", "a program")) else _GIVE_THE_FLAG
    return Objection(Weight.DOUBT, reason, (Chain("destination", (place,)),), advice)


def from_lost_trace(kernel: Kernel, mapping: Step) -> Objection:
    reason = (
        f"`{kernel.name}` can make a peer's address, by {mapping.located}, and some build may give that to the copy"
    )
    return Objection(Weight.POSSIBILITY, reason, (Chain("destination", (mapping,)),), _YOUR_CHOICE)


def from_place(facts: Facts, source: Source, reach: Reach, callers: Sequence[Source]) -> Iterator[Objection]:
    """Callers that are not here, or that cannot be read."""
    tree, workspace, patches = facts.tree, facts.tree.workspace, facts.changes.revisions.applied_patches
    callable_from_outside = [each for each in reach.definitions if not each.is_only_a_kernel]
    for name in sorted(
        {name for each in callable_from_outside for name in each.names} | {source.path.name.encode(errors="replace")}
    ):
        for unread in workspace.unread_mentioning(name):
            yield Objection(Weight.DOUBT, f"{unread.path} may call it, and {unread.reason}")
            return
        for patch in (
            each for each in patches if re.search(rb"\n[+>!](?!\+\+ )[^\n]*\b%b\b" % re.escape(name), each.text)
        ):
            yield Objection(Weight.DOUBT, f"a build applies {patch.name}, which may add a caller")
            return
        for text in facts.listings.calling(name, facts.construct_names(tree.includes.near(source))):
            yield Objection(Weight.DOUBT, f"{text.name} may call it from a cluster, and is not read as code")
            return
    for patch in (each for each in patches if os.fsencode(source.path.name) in each.text):
        yield Objection(Weight.DOUBT, f"a build applies {patch.name}, which an edit here may stop from applying")
    for script in facts.changes.revisions.checking_out(tree.includes.near(source)):
        yield Objection(Weight.DOUBT, f"{script.name} takes a file of its unit from another revision")
    for file in (each for each in tree.own(tree.includes.near(source)) if tree.matches(each, _TRIGRAPH)):
        yield Objection(Weight.DOUBT, f"{file.name} holds a trigraph, which only some builds read as one")
    yield from (Objection(Weight.DOUBT, each) for each in generated_code.doubts(facts, source))
    yield from _from_submodules(tree, source, is_callable=bool(callable_from_outside))
    if is_header(source):
        yield from _from_a_header(facts, source, callers)
    elif not callers and (way := next(iter(reach.unnamed), None)):
        yield Objection(Weight.DOUBT, f"no kernel names it, but one may come to it by {way.note}")


def _from_submodules(tree: Tree, source: Source, *, is_callable: bool) -> Iterator[Objection]:
    """One may include a header. It takes a build to join it to a unit, and that has to spell its folder."""
    for folder, submodule in tree.workspace.missing_submodules.items():
        is_built = tree.scripts.words.holding_phrase(os.fsencode(folder.rpartition("/")[2]))
        is_used = any(each.name.startswith(f"{folder}/") for each in tree.includes.near(source))
        may_call = is_callable and (is_header(source) or is_built)
        if (is_used or may_call) and not tree.library.is_known_dependency(submodule.url):
            reason = f"the submodule {folder} may {'change' if is_used else 'call'} it, and {submodule.state}"
            advice = "run `git submodule update --init`" + ", or `git add` its folder" * submodule.is_stale
            yield Objection(Weight.DOUBT, reason, advice=advice)


def _from_a_header(facts: Facts, source: Source, callers: Sequence[Source]) -> Iterator[Objection]:
    for span, _ in facts.mappings.in_open_templates:
        yield Objection(Weight.DOUBT, f"a template may include its header, and call it from {span.path}:{span.line}")
    for script in facts.changes.generators.redirecting_to_a_unit(source):
        yield Objection(Weight.DOUBT, f"{script.name} makes a unit of text that cannot be read, which may call it")
    for script in facts.spare.copying(source):
        yield Objection(Weight.DOUBT, f"{script.name} may copy its header over another, whose callers are not followed")
    if facts.tree.workspace.only_samples_use(source, callers):
        users = "only tests, examples or benchmarks reach" if callers else "no kernel reaches"
        yield replace(IN_A_LIBRARY, reason=f"it is in a header and {users} it, so its users may be elsewhere")


def _marked(traced: Mapping[str, Value], mark: Mark) -> dict[str, Trail | None]:
    return {name: value.marks.get(mark) for name, value in traced.items()}


def _on(weight: Weight, words: str, trails: Mapping[str, Trail | None], advice: str = "") -> Iterator[Objection]:
    if found := tuple(Chain(name, tuple(trail.steps())) for name, trail in trails.items() if trail):
        yield Objection(weight, words.format(" and the ".join(each.operand for each in found)), found, advice)
