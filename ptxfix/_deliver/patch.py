"""The fix as a patch for `git am`. The tree stays untouched."""

import os
from contextlib import suppress
from email.utils import formataddr, formatdate
from pathlib import Path
from typing import NamedTuple

from ptxfix._deliver import baseline, files
from ptxfix._deliver.dependency import top_of_dependency
from ptxfix._errors import PtxfixError
from ptxfix._git.process import GitError
from ptxfix._git.repository import NOBODY, BlobChange, Repository, diff
from ptxfix._model import Plan
from ptxfix._report.diff import unified
from ptxfix._report.message import commit_message
from ptxfix._verify.evidence import Evidence
from ptxfix._workspace.kinds import DIFF, PATCH_SUFFIXES


class Patch(NamedTuple):
    data: bytes
    top: Path  # the checkout that takes it, or else the folder that its names are relative to
    in_git: bool
    dependency: Path | None  # where the fix is a dependency's, the names are relative to this

    @property
    def needs_keep_cr(self) -> bool:
        """`git am` drops carriage returns unless it is told not to."""
        return b"\r\n" in self.data


def check(plan: Plan, file: Path, replan: baseline.Replan) -> None:
    """Raise whatever would stop the patch, before any time goes into verifying it."""
    if not file.parent.is_dir():
        raise PtxfixError(f"cannot write {file}: its folder does not exist")
    if file.is_file() and not _is_a_patch(Path(os.path.realpath(file))):
        raise PtxfixError(f"--patch would overwrite {file}, which is no patch; it takes the name of the patch to write")
    repository = _repository(plan)
    if plan.fixes and repository and (head := repository.head()):
        baseline.against_commit(plan, repository, head)
        baseline.check_proof_holds(plan, repository, head, replan)


def make(plan: Plan, evidence: Evidence | None, *, signoff: bool = False) -> Patch:
    repository = _repository(plan)
    inside = top_of_dependency(plan)
    top = repository.top if repository else inside or plan.root
    message = commit_message(plan, evidence, inside or top)
    if signoff:
        message = message.signed_off(*Repository(top).identity("COMMITTER"))
    blobs = _blobs(plan, repository)
    if inside:
        names = (change.source.path.relative_to(inside).as_posix() for change in plan.changes)
        blobs = [blob._replace(name=name) for blob, name in zip(blobs, names, strict=True)]
    needs_git = repository or inside or any(change.source.wide_encoding for change in plan.changes)
    changes = diff(blobs, like=repository) if needs_git else unified(plan)
    mail = (
        f"From {'0' * 40} Mon Sep 17 00:00:00 2001\n"  # the fixed date by which tools know a git patch
        f"From: {_author(Repository(top))}\n"
        f"Date: {formatdate(localtime=True)}\n"
        "MIME-Version: 1.0\n"
        "Content-Type: text/plain; charset=UTF-8\n"
        "Content-Transfer-Encoding: 8bit\n"
        f"Subject: [PATCH] {message}"
        "---\n"
    )
    if b"\r\n" in changes:
        mail += "This patch holds CRLF line ends: apply it with `git am --keep-cr`.\n"
    return Patch(f"{mail}\n".encode() + changes, top, repository is not None, inside)


def write(patch: Patch, file: Path) -> None:
    if file.exists() and not file.is_file():  # a pipe or a device, which must not be replaced
        try:
            file.write_bytes(patch.data)
        except OSError as error:
            raise PtxfixError(f"cannot write {file}: {error.strerror}") from error
    else:
        files.write_one(Path(os.path.realpath(file)), patch.data)


def _is_a_patch(file: Path) -> bool:
    """Or empty, as `mktemp` leaves one."""
    if file.name.endswith(PATCH_SUFFIXES) or not file.stat().st_size:
        return True
    with file.open("rb") as stream:
        return DIFF.match(stream.read(4096)) is not None


def _repository(plan: Plan) -> Repository | None:
    """A dependency may lie in a checkout that does not track it, as in a virtual environment."""
    repository = baseline.repository_of(plan)
    if repository and top_of_dependency(plan) and (head := repository.head()):
        names = [change.source.path.relative_to(repository.top).as_posix() for change in plan.changes]
        return repository if repository.committed(head, names) else None
    return repository


def _blobs(plan: Plan, repository: Repository | None) -> list[BlobChange]:
    if not repository or not (head := repository.head()):
        return baseline.against_files(plan, repository)
    blobs = baseline.against_commit(plan, repository, head)
    for blob in blobs:
        if blob.old == blob.new:
            raise PtxfixError(f"HEAD has the fix to {blob.name} already, and an uncommitted change undoes it")
    return blobs


def _author(repository: Repository) -> str:
    with suppress(GitError, UnicodeError):
        return formataddr(repository.identity("AUTHOR"))
    return formataddr(NOBODY)
