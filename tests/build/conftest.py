"""A compiler that a test can watch or spoil, and the builds of a project."""

import shlex
import stat
from contextlib import ExitStack

import pytest

from ptxfix._build.builds import open_builds
from ptxfix._build.nvcc import find_nvcc
from ptxfix._build.options import BuildOptions
from ptxfix._model import Options


@pytest.fixture(autouse=True)
def _few_headers(few_headers):
    """Every kernel here is small."""


@pytest.fixture
def wrapped_nvcc(tmp_path):
    """`wrapped_nvcc(script)` is an nvcc that runs this shell text first."""

    def make(script):
        path = tmp_path / "wrapped-nvcc"
        path.write_text(f'#!/bin/sh\n{script}\nexec {shlex.quote(str(find_nvcc(None).path))} "$@"\n')
        path.chmod(path.stat().st_mode | stat.S_IXUSR)
        return path

    return make


@pytest.fixture
def builds(project):
    """`builds(files)` opens the builds of a new project, or of one that is made already."""
    with ExitStack() as stack:

        def make(files, *, include_dirs=(), defines=(), progress=lambda _: None, **build):
            root = (project(files) if isinstance(files, dict) else files).root
            options = Options((root,), include_dirs=include_dirs, defines=defines)
            return stack.enter_context(open_builds(root, options, BuildOptions(**build), progress))

        yield make
