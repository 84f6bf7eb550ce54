"""What a new build fixed, kept and added."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ptxfix._audit.result import Audit
from ptxfix._binary.names import stable_name
from ptxfix._errors import PtxfixError
from ptxfix._model import Skipped


class Baseline(NamedTuple):
    names: list[str]  # of the kernels that made the call
    skipped: list[Skipped]

    @classmethod
    def of(cls, audit: Audit) -> "Baseline":
        return cls([kernel.name for kernel in audit.kernels], list(audit.skipped))


class Comparison(NamedTuple):
    """Distinct names. Files and architectures are not compared, since a new version renames and retargets them."""

    fixed: list[str]
    kept: list[str]
    added: list[str]
    gone: list[str]  # not in the new build's sm_12x code, which is no evidence of a fix


def saved_report(path: Path) -> Baseline:
    """From the output of `--format json`."""
    try:
        report = json.loads(path.read_bytes())
        if report["version"] != 1:
            raise ValueError("its version is not 1")
        names = [str(kernel["name"]) for kernel in report["kernels"]]
        return Baseline(names, [Skipped(str(each["path"]), str(each["reason"])) for each in report["skipped"]])
    except (OSError, ValueError, TypeError, KeyError, RecursionError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise PtxfixError(f"{str(path)!r} is not a report of `ptxfix audit --format json`: {cause}") from None


def compare(old: Baseline, new: Audit) -> Comparison:
    before = _by_stable_name(old.names)
    after = _by_stable_name(kernel.name for kernel in new.kernels)
    clean = _by_stable_name(new.clean_names)
    left = before.keys() - after.keys()
    return Comparison(
        fixed=sorted(clean[key] for key in left & clean.keys()),
        kept=sorted(after[key] for key in after.keys() & before.keys()),
        added=sorted(after[key] for key in after.keys() - before.keys()),
        gone=sorted(before[key] for key in left - clean.keys()),
    )


def _by_stable_name(names: Iterable[str]) -> dict[str, str]:
    return {stable_name(name): name for name in sorted(names)}
