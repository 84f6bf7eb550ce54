"""The patterns in settings, which are written as in `.gitignore`."""

import re
from collections.abc import Callable, Sequence

from ptxfix._errors import PtxfixError


def matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    """Whether a name, relative to the root, matches. A folder's name ends in a slash."""
    if not patterns:
        return lambda name: False
    from pathspec import GitIgnoreSpec  # slow to import, and most runs have no pattern

    try:
        return GitIgnoreSpec.from_lines(patterns).match_file
    except (ValueError, re.error) as error:
        raise PtxfixError(f"bad pattern: {error}") from error
