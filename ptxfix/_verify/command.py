"""`--verify-command`: a Python kernel is built only by running its module, so the user says how."""

import os
import shutil
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from ptxfix._audit.inputs import Input, under
from ptxfix._audit.result import Audit, Provenance
from ptxfix._audit.scan import audit
from ptxfix._binary.module import is_multicast
from ptxfix._binary.names import family
from ptxfix._build.builds import Builds
from ptxfix._build.options import BuildOptions
from ptxfix._build.processes import Processes
from ptxfix._discreet import Discreet, say, withheld
from ptxfix._errors import PtxfixError
from ptxfix._temporary import temporary_folder
from ptxfix._verify.change import Changeset
from ptxfix._verify.evidence import Count, Evidence, Family, Fault, Outcome, UnitResult
from ptxfix._verify.revision import Side

_NAME = say("--verify-command")
# Each is pointed at an empty folder, so that a JIT compiles afresh and leaves its binaries where we look.
_OUTPUTS = ("PTXFIX_OUT", "TRITON_CACHE_DIR", "CUPY_CACHE_DIR", "CUDA_TILE_CACHE_DIR", "TORCH_EXTENSIONS_DIR")


def with_command(
    evidence: Evidence, keys: Collection[str], builds: Builds, change: Changeset, build: BuildOptions
) -> Evidence:
    """The evidence, with the edits that have these keys judged by what the user's command builds."""
    before, after = (_built(side, builds, change, build) for side in Side)
    if isinstance(before, str):
        raise PtxfixError(f"{_NAME} fails on the tree as it is: {before}")
    if isinstance(after, str):
        return _judged(evidence, keys, Outcome.FAILED, say("{} fails after the edit{}", _NAME, withheld(f": {after}")))
    was, now = (_unicast(each) for each in (before, after))
    if not was or not after.examined:
        reason = say("{} left no sm_12x kernel that makes the call before the edit", _NAME)
        return _judged(evidence, keys, Outcome.PROBE, reason)
    evidence = replace(evidence, units=(*evidence.units, _measured(before, after, builds)))
    if now >= was or (now and not evidence.left):
        return _judged(evidence, keys, Outcome.FAILED, say("kernels that {} builds still make the call", _NAME))
    if len(keys) > 1:
        warning = say("the binaries of {} do not show which of the {} edits in Python they hold", _NAME, len(keys))
        evidence = replace(evidence, warnings=(*evidence.warnings, warning))
    return _judged(evidence, keys, Outcome.UNIT, Discreet())


def _built(side: Side, builds: Builds, change: Changeset, build: BuildOptions) -> Audit | str:
    """An audit of the files that the command wrote, or its error."""
    with temporary_folder() as scratch:
        tree, out, temporary = scratch / "tree", scratch / "out", scratch / "tmp"
        # Real files this time: the command may write to them, and Python follows a script's link to find its imports.
        for path in filter(Path.is_file, builds.tree().files):
            shutil.copy(path, _room(tree / path.relative_to(builds.root)))
        for revision in (each for each in change.real if each.old.path.is_relative_to(builds.root)):
            file = _room(tree / revision.old.path.relative_to(builds.root))
            if revision.absent is not side:
                file.write_bytes(revision.on(side).data)
        out.mkdir()
        temporary.mkdir()
        sources = set(tree.rglob("*"))
        imports = os.pathsep.join(filter(None, (str(tree), os.environ.get("PYTHONPATH"))))
        variables = dict.fromkeys(_OUTPUTS, str(out)) | {"TMPDIR": str(temporary), "PYTHONPATH": imports}
        finished = Processes(build.timeout).run(["/bin/sh", "-c", build.command or ""], tree, os.environ | variables)
        if finished.status is None:
            return f"it took more than {build.timeout} s"
        if finished.status:
            last = finished.errors.decode(errors="replace").strip().rpartition("\n")[2]
            return last.replace(f"{tree}/", "")[:300] or f"it exited with status {finished.status}"
        written = (
            each for each in under(scratch, Provenance(_NAME)) if isinstance(each, Input) and each.path not in sources
        )
        return audit(written, None, lambda _: None)


def _room(file: Path) -> Path:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.unlink(missing_ok=True)
    return file


def _unicast(found: Audit) -> int:
    return sum(not all(map(is_multicast, kernel.syscalls)) for kernel in found.kernels)


def _measured(before: Audit, after: Audit, builds: Builds) -> UnitResult:
    old, new = (
        [(family(each.name), call) for each in found.kernels for call in each.syscalls] for found in (before, after)
    )
    families = (
        Family(builds.tracked.quote(key[0], "a kernel"), key[1], Count(old.count(key), new.count(key)), None, None)
        for key in sorted({*old, *new})
    )
    return UnitResult(
        say("the output of {}", _NAME),
        is_probe=False,
        target=", ".join(sorted({code.arch for code in after.examined})),
        flags=(),
        stand_ins=(),
        kernels=after.examined.total(),
        affected=Count(len(before.kernels), len(after.kernels)),
        dropped_setmaxnreg=None,
        families=tuple(families),
        other_targets=(),
        new_warnings=None,
    )


def _judged(evidence: Evidence, keys: Collection[str], outcome: Outcome, reason: Discreet) -> Evidence:
    fault = None if outcome.passed else Fault.WRONG
    edits = (
        replace(edit, outcome=outcome, reason=reason, fault=fault) if edit.key in keys and edit.outcome.passed else edit
        for edit in evidence.edits
    )
    return replace(evidence, edits=tuple(edits))
