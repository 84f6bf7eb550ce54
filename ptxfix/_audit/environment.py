"""The files of a Python environment, by the distribution that installed them. None of its code is run."""

import csv
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from importlib.metadata import Distribution, distributions
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from ptxfix._audit.inputs import Input, under
from ptxfix._audit.result import Provenance
from ptxfix._errors import PtxfixError
from ptxfix._model import Skipped
from ptxfix._workspace.walk import is_an_environment

# Run with -S, since an ordinary start executes the `import` lines of every .pth file. That also skips the step in
# which `site` notices a virtual environment, so it is done here.
_LIST_SITES = """
import json, os, re, site, sys
root = os.path.dirname(os.path.dirname(sys.executable))
prefixes, is_isolated = [sys.base_prefix, sys.base_exec_prefix], False
if os.path.isfile(os.path.join(root, "pyvenv.cfg")):
    with open(os.path.join(root, "pyvenv.cfg"), "rb") as config:
        is_isolated = re.search(rb"(?i)include-system-site-packages *= *false", config.read())
    sys.prefix = sys.exec_prefix = root
    prefixes = [root] if is_isolated else [root] + prefixes
user = [] if is_isolated or os.environ.get("PYTHONNOUSERSITE") else [site.getusersitepackages()]
print(json.dumps(site.getsitepackages(prefixes) + user))
"""
_START_SECONDS = 30


class Environment:
    def __init__(self, python: str) -> None:
        """`python` is an interpreter or an environment's folder. Empty means the active environment, else our own."""
        self.python = _interpreter(python or os.environ.get("VIRTUAL_ENV") or sys.executable)
        self._sites = [site for site in dict.fromkeys(_sites(self.python)) if site.is_dir()]
        path = [*os.environ.get("PYTHONPATH", "").split(os.pathsep), *map(str, self._sites), *self._added_by_pth()]
        folders = dict.fromkeys(os.path.realpath(folder) for folder in path if os.path.isdir(folder))  # noqa: PTH112
        self.distributions = list(distributions(path=list(folders)))

    def inputs(self) -> Iterator[Input | Skipped]:
        for distribution in self.distributions:
            try:
                yield from _installed_by(distribution)
            except (OSError, ValueError, csv.Error) as error:
                place = str(distribution.locate_file(""))
                yield Skipped(place, f"the metadata of a distribution here cannot be read ({error})")
        # System packages often list no files, and some packages compile into their own folder.
        for site in self._sites:
            yield from under(site, Provenance(f"{site} (listed by no distribution)"))

    def _added_by_pth(self) -> Iterator[str]:
        for site in self._sites:
            for file in sorted(site.glob("*.pth")):
                try:
                    lines = os.fsdecode(file.read_bytes()).splitlines()
                except OSError:
                    continue  # as Python itself does
                yield from (str(site / line.rstrip()) for line in lines if not line.startswith(("#", "import ")))


def _interpreter(python: str) -> Path:
    candidates = [f"{python}/bin/python", f"{python}/Scripts/python.exe"] if Path(python).is_dir() else [python]
    for candidate in candidates:
        if found := shutil.which(candidate):
            return Path(found).absolute()  # not resolved: the link is what makes it a virtual environment
    raise PtxfixError(f"--env takes a Python interpreter or an environment's folder, and {python!r} is neither")


def _sites(python: Path) -> list[Path]:
    problem = f"{str(python)!r} does not answer as a Python interpreter"
    # `--env build/app` is an easy slip for `--env -- build/app`, and what is audited must never be run.
    if not python.name.lower().startswith(("python", "pypy")):
        raise PtxfixError(f"{str(python)!r} is not named like a Python interpreter; put paths to audit before --env")
    try:
        command = [str(python), "-I", "-S", "-c", _LIST_SITES]
        done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, timeout=_START_SECONDS)
        return [Path(site) for site in json.loads(done.stdout)]
    except OSError as error:
        raise PtxfixError(f"{problem} ({error.strerror})") from error
    except (subprocess.TimeoutExpired, ValueError, TypeError) as error:
        raise PtxfixError(problem) from error


def _installed_by(distribution: Distribution) -> Iterator[Input | Skipped]:
    headers = metadata.json if (metadata := distribution.metadata) else {}
    origin = Provenance(f"{headers.get('name', 'an unnamed distribution')} {headers.get('version', '')}".rstrip())
    for row in csv.reader((distribution.read_text("RECORD") or "").splitlines()):
        if row and os.path.lexists(path := os.path.normpath(str(distribution.locate_file(row[0])))):
            yield Input(Path(path), origin)
    if project := _editable_project(distribution):
        yield from under(project, origin, prune=is_an_environment)


def _editable_project(distribution: Distribution) -> Path | None:
    """An editable install's extensions lie in its source tree."""
    match json.loads(distribution.read_text("direct_url.json") or "{}"):
        case {"url": str(url), "dir_info": {"editable": True}}:
            project = Path(url2pathname(urlsplit(url).path))
            return project if project.is_dir() else None
    return None
