"""How the bot knows its own commits. Branches outlive releases, so this format never changes: see docs/bot.md."""

import hashlib

from ptxfix._git.remote import Commit

_TRAILER = b"Ptxfix-Seal: "


def sealed(commit: Commit) -> Commit:
    """The commit with a last line that any amend, rebase or squash makes wrong."""
    ids = "".join(f"{each}\n" for each in (commit.tree, *commit.parents))
    digest = hashlib.sha256(ids.encode() + commit.message).hexdigest()[:16]
    return commit._replace(message=commit.message + _TRAILER + digest.encode() + b"\n")


def is_sealed(commit: Commit) -> bool:
    return commit == sealed(commit._replace(message=commit.message.rpartition(_TRAILER)[0]))
