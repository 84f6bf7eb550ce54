"""What a project asks of a contribution. It is read from HEAD, so no link and no untracked file has a say."""

import re
from collections.abc import Iterator

from ptxfix._git import listing
from ptxfix._git.repository import Repository
from ptxfix._source import Source

_FOLDER = r"(?:\.github/|\.gitea/|\.forgejo/|docs/)?"
_GUIDE = rf"{_FOLDER}contributing(?:\.\w+)?"
_TEMPLATE = rf"{_FOLDER}pull_request_template(?:\.md|\.txt)?|\.gitlab/merge_request_templates/default\.md"
_SIGN_OFF = re.compile(r"(?i:sign(?:ed)?[- ]?off|certificate of origin)|\bDCO\b|commit -s\b")


def sign_off_warnings(repository: Repository | None) -> list[str]:
    """For a commit on HEAD that has no Signed-off-by line."""
    guides = _documents(repository, _GUIDE) if repository and repository.head() else ()
    asking = [name for name, text in guides if _SIGN_OFF.search(text)]
    return [f"warning: {name} asks for a sign-off, and none was given; add --signoff" for name in asking[:1]]


def request_template(repository: Repository) -> str:
    return next((text for _, text in _documents(repository, _TEMPLATE)), "")


def _documents(repository: Repository, pattern: str) -> Iterator[tuple[str, str]]:
    for (mode, _, blob), name in listing.rows(repository.run("ls-tree", "-rz", "HEAD")):
        if mode.startswith(listing.REGULAR_FILE) and re.fullmatch(pattern, name, re.IGNORECASE):
            for data in listing.blobs(repository.top, [blob]).values():
                encoding = Source(repository.top / name, name, data).wide_encoding or "utf-8"
                yield name, data.decode(encoding, "replace").removeprefix("\ufeff")
