"""The programs in `tests/cases`, and plans for files in memory."""

from pathlib import Path
from typing import NamedTuple

from ptxfix._engine import plan_workspace
from ptxfix._model import Options
from ptxfix._source import Source
from ptxfix._workspace import Workspace

TOP = Path(__file__).parents[1]
_FOLDER = TOP / "tests/cases"


def files_in(folder):
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


class Case(NamedTuple):
    name: str
    outcome: str  # "fix", "keep" or "report"
    syscalls_left: frozenset[str]
    repository: str  # the folder that ptxfix is given

    @property
    def files(self):
        """Those that ptxfix is given."""
        return files_in(_FOLDER / self.name / self.repository)

    @property
    def all_files(self):
        """With what lies outside the repository: a user, a dependency or a generated file."""
        return files_in(_FOLDER / self.name)


_ROWS = (line.split("\t") for line in (_FOLDER / "expected.tsv").read_text().splitlines()[1:])
CASES = {name: Case(name, outcome, frozenset({left} - {"-"}), folder) for name, outcome, left, folder in _ROWS}


def planned(files, **options):
    sources = (Source(Path(name), name, data) for name, data in files.items())
    return plan_workspace(Workspace.of(sources), Options(paths=(), **options))


def changed(plan):
    return {source.name: new for source, new, _ in plan.changes}
