"""The programs in `tests/cases`, and plans for files in memory."""

from pathlib import Path
from typing import NamedTuple

from ptxfix._engine import plan_workspace
from ptxfix._model import Options
from ptxfix._source import Source
from ptxfix._workspace import Workspace

TOP = Path(__file__).parents[1]
_FOLDER = TOP / "tests/cases"


class Case(NamedTuple):
    name: str
    outcome: str  # "fix" or "keep"
    syscalls_left: frozenset[str]

    @property
    def files(self):
        folder = _FOLDER / self.name
        paths = sorted(path for path in folder.rglob("*") if path.is_file())
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


_ROWS = (line.split("\t") for line in (_FOLDER / "expected.tsv").read_text().splitlines()[1:])
CASES = {name: Case(name, outcome, frozenset({left} - {"-"})) for name, outcome, left in _ROWS}


def planned(files, **options):
    sources = (Source(Path(name), name, data) for name, data in files.items())
    return plan_workspace(Workspace.of(sources), Options(paths=(), **options))


def changed(plan):
    return {source.name: new for source, new in plan.changes}
