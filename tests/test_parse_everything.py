"""No verdict changes for speed: the byte filters only leave out what cannot matter."""

import pytest

from ptxfix._engine import plan
from ptxfix._model import Options
from tests.corpus import CASES, planned
from tests.packages import unpacked
from tests.proof.generator import generate


def outcome(found):
    """Not the reasons: where several things stop a trace, either may be met first."""
    sites = [(site.key, site.rule, site.verdict) for site in found.sites]
    return sites, [new for _, new in found.changes]


@pytest.mark.parametrize("name", CASES)
def test_cases(name):
    files = CASES[name].files
    assert outcome(planned(files)) == outcome(planned(files, parse_everything=True))


@pytest.mark.parametrize("first", range(0, 100, 25))
def test_generated_programs(first):
    for program in map(generate, range(first, first + 25)):
        files = {name: text.encode() for name, text in program.files.items()}
        assert outcome(planned(files)) == outcome(planned(files, parse_everything=True)), program.seed


def test_transformer_engine():
    paths = (unpacked("transformer-engine-torch"),)
    quick = plan(Options(paths))
    assert quick.fixes
    assert outcome(quick) == outcome(plan(Options(paths, parse_everything=True)))
