"""A file is cut by its text where Python's own parser would cut it."""

import argparse
import ast
import dataclasses
import inspect
import typing
from pathlib import Path

import pytest

from ptxfix._python.module import PythonModule
from ptxfix._source import Source

AWKWARD = b'''\xef\xbb\xbf"""It's a (docstring
def no(): pass
"""
@first(
    1,
)
# why
@second
async def a(): pass
if a:
    b = "#("
else:
    c = [
1]
d = \\
2
\x0cclass E: pass
else_ = """\\""""
'''
TEXTS = {
    "awkward": AWKWARD,
    "windows": AWKWARD.replace(b"\n", b"\r\n"),
    **{module.__name__: Path(module.__file__).read_bytes() for module in (argparse, dataclasses, inspect, typing)},
}


@pytest.mark.parametrize("name", TEXTS)
def test_each_definition_is_one_statement_and_knows_its_name(name):
    module = PythonModule(Source(Path("k.py"), "k.py", TEXTS[name]), lambda _: None)
    found = [(each.name, ast.dump(each.nodes[0])) for each in module.definitions if each.nodes]
    assert found == [(getattr(each, "name", ""), ast.dump(each)) for each in ast.parse(TEXTS[name]).body]
