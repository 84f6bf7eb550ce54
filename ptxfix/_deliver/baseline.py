"""Set a plan against HEAD. A patch or a commit must hold the fix alone, and be right without uncommitted work."""

from collections.abc import Callable
from pathlib import Path

from ptxfix._errors import PtxfixError
from ptxfix._git import listing
from ptxfix._git.listing import IndexEntry
from ptxfix._git.location import top_of
from ptxfix._git.repository import BlobChange, Repository
from ptxfix._model import Change, Plan
from ptxfix._report.text import some
from ptxfix._workspace import Workspace
from ptxfix._workspace.kinds import Hint, by_name

Replan = Callable[[Workspace], Plan]


def repository_of(plan: Plan) -> Repository | None:
    """The one checkout that holds all the changed files, or None outside git."""
    tops = {top_of(change.source.path.parent) for change in plan.changes} or {top_of(plan.root)}
    if len(tops) > 1:
        names = " and ".join(sorted(str(top or "a folder outside git") for top in tops))
        raise PtxfixError(f"the fix spans {names}; make a patch or a commit for each by itself")
    top = tops.pop()
    return Repository(top) if top else None


def against_commit(plan: Plan, repository: Repository, commit: str) -> list[BlobChange]:
    """A file that the commit has in its fixed form already gives a change whose two sides are equal."""
    names = [change.source.path.relative_to(repository.top).as_posix() for change in plan.changes]
    entries = repository.committed(commit, names)
    contents = listing.blobs(repository.top, {entry.blob for entry in entries.values()})
    blobs = []
    for name, change in zip(names, plan.changes, strict=True):
        if name not in entries:
            raise PtxfixError(f"{name} is not committed yet; commit it first, or fix it in place with plain `apply`")
        blobs.append(_blob_change(repository, name, change, entries[name], contents.get(entries[name].blob)))
    return blobs


def against_files(plan: Plan, repository: Repository | None) -> list[BlobChange]:
    """For a folder outside git, or a repository with no commit yet."""
    blobs = []
    for source, new, _ in plan.changes:
        name, old = source.name, source.data
        if repository:
            name = source.path.relative_to(repository.top).as_posix()
            old, new = repository.as_stored(name, old), repository.as_stored(name, new)
        blobs.append(BlobChange(name, "100755" if source.path.stat().st_mode & 0o100 else "100644", old, new))
    return blobs


def check_proof_holds(plan: Plan, repository: Repository, commit: str, replan: Replan) -> None:
    """Plan again without the uncommitted work, which may be what took a remote caller away."""
    dirty = [name for name in repository.uncommitted() if by_name(Path(name).name) is not Hint.NO_CODE]
    entries = repository.committed(commit, dirty)
    contents = listing.blobs(repository.top, {entry.blob for entry in entries.values()})
    fixed = {change.source.path for change in plan.changes}
    files = {
        str(repository.top / name): contents.get(entries[name].blob) if name in entries else None
        for name in dirty
        if repository.top / name not in fixed
    }
    if not files:
        return
    committed = replan(Workspace.open(plan.options).overlaid(files))
    bases = {site.key: site.basis for site in committed.fixes}
    for site in plan.fixes:
        if bases.get(site.key) is not site.basis:
            raise PtxfixError(
                f"the fix at {site.key} rests on uncommitted work ({some(dirty)}); "
                "commit that first, or fix the files in place with plain `apply`"
            )


def _blob_change(
    repository: Repository, name: str, change: Change, entry: IndexEntry, stored: bytes | None
) -> BlobChange:
    old, new = change.source.data, change.new_data
    if stored not in (old, new):
        old, new = repository.as_stored(name, old), repository.as_stored(name, new)
    if stored is None or stored not in (old, new):
        if listing.attributes(repository.top, name, "filter").get("filter", "unset") != "unset":
            raise PtxfixError(f"git stores {name} through a filter, which ptxfix does not run; use plain `apply`")
        raise PtxfixError(
            f"{name} has uncommitted changes; commit or stash them, or fix it in place with plain `apply`"
        )
    return BlobChange(name, entry.mode, stored, new)
