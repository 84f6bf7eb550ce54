"""What ptxfix says of a generated program, and whether it may say that."""

from ptxfix._engine import plan_workspace
from ptxfix._model import Options
from ptxfix._workspace import Workspace


def outcome(program):
    """The verdict on the program's one copy, or else how many were found."""
    sites = plan_workspace(Workspace.of(program.sources()), Options(paths=())).sites
    return str(sites[0].verdict) if len(sites) == 1 else f"{len(sites)} sites"


def fault(program, result):
    """Doubt is always allowed."""
    if result in ("unproven", "local" if program.is_local else "remote"):
        return None
    return f"seed {program.seed}: {result}, though it is {'local' if program.is_local else program.injection}"
