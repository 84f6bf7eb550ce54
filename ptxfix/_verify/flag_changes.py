"""A patch's changes to the build's flags. Both sides are built with the old ones, so no build shows what they do."""

from collections.abc import Iterator, Sequence

from ptxfix._build.architectures import older_ptx, targets_in
from ptxfix._cuda.build_flags import settings_in
from ptxfix._cuda.lexer import words_of
from ptxfix._cuda.tree import Tree
from ptxfix._discreet import Discreet, say
from ptxfix._model import Site, macro_name
from ptxfix._source import Source, readable
from ptxfix._verify.evidence import EditResult, Fault, Outcome
from ptxfix._verify.revision import Revision
from ptxfix._workspace import FileKind


def faults(revisions: Sequence[Revision], sites: Sequence[Site], patched: Tree) -> Iterator[EditResult]:
    """`sites` are those of the patched tree."""
    workspace, given = patched.workspace, set(map(macro_name, patched.options.defines))
    for revision in revisions:
        script = workspace.load(revision.old.path)
        if script is None or not workspace.holds(script) or workspace.kind(script) is FileKind.CUDA:
            continue
        old, new = (older_ptx(targets_in(readable(each.text))) for each in (revision.old, revision.new))
        if new and not old and any(site.is_fixed for site in sites):
            yield _failed(script, Fault.WRONG, say("it brings the call back: sm_120 now runs compute_{} PTX", new))
        changed = {name for name, _ in _macros(revision.old) ^ _macros(revision.new)} - given
        for name in sorted(changed & _words_near(sites, patched)) if changed else ():
            why = say("it changes the flag for `{}`, which a copy's unit uses; give its value with -D", Discreet(name))
            yield _failed(script, Fault.UNPROVEN, why)


def _macros(script: Source) -> set[tuple[str, bytes]]:
    return {(name, value.text) for name, value in settings_in(script, is_cpp=False)}


def _words_near(sites: Sequence[Site], tree: Tree) -> set[str]:
    holders = filter(None, (tree.workspace.load(site.span.source.path) for site in sites))
    files = tree.own(frozenset().union(*map(tree.includes.near, holders)))
    return {readable(word) for each in files for word in words_of(each.text)}


def _failed(script: Source, fault: Fault, reason: Discreet) -> EditResult:
    return EditResult(script.name, 1, 1, Outcome.FAILED, reason, fault=fault)
