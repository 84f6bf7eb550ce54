"""Both proofs against programs whose answer is known by construction. `benchmarks.generated` runs many more."""

import pytest

from tests.proof.batch import compiled
from tests.proof.generator import (
    CALLS,
    CONSTRUCTS,
    COPIES,
    LINKS,
    PEERS,
    POINTER,
    ROOTS,
    SHIFTS,
    Shape,
    generate,
)
from tests.proof.probes import probed
from tests.proof.program import Label
from tests.proof.scoring import from_both, from_ptx, from_source, solo_or_not

pytestmark = pytest.mark.no_cover  # the hard programs run the same code
SEEDS = range(150)
LEAST_SHARE_PROVED = 0.9


def with_link(link):
    """A remote program with this one link, and a local one with decoys."""
    seed = 2 * list(LINKS).index(link)
    labels = [False] if LINKS[link].is_remote else [False, True]
    return [generate(seed + each, Shape.DECLARED, links=[link], is_local=each, decoys=each) for each in labels]


def with_peer(peer):
    link = "pointer-casts" if (PEERS | SHIFTS)[peer].takes == POINTER else "widened"
    shape = Shape.DECLARED if peer in PEERS else Shape.HIDDEN
    return generate(1000 + [*PEERS, *SHIFTS].index(peer), shape, links=[link], is_local=False, peer=peer)


def behind(call, shape=Shape.HIDDEN):
    return generate(2000 + list(CALLS).index(call), shape, links=["local"], calls=[call], is_local=shape is Shape.SOLO)


def with_construct(construct):
    seed = 3000 + list(CONSTRUCTS).index(construct)
    return generate(seed, Shape.HIDDEN, links=["local"], calls=["plain-call"], construct=construct, is_local=True)


def wrong(outcomes):
    return [str(each) for each in outcomes if each.is_wrong]


def share_proved(outcomes, *labels):
    verdicts = [each.verdict for each in outcomes if each.program.label in labels]
    return verdicts.count("local") / len(verdicts)


@pytest.fixture(scope="module")
def every_piece(tmp_path_factory):
    """Programs that between them use each piece, and their PTX."""
    programs = [program for link in LINKS for program in with_link(link)]
    programs += [*map(with_peer, PEERS | SHIFTS), *map(behind, CALLS), *map(with_construct, CONSTRUCTS)]
    used = {kind for program in programs for kind in program.kinds}
    assert used == {*ROOTS, *LINKS, *PEERS, *SHIFTS, *COPIES, *CALLS, *CONSTRUCTS}
    return programs, compiled(programs, tmp_path_factory.mktemp("pieces"))


@pytest.mark.slow
def test_with_no_compiler_no_verdict_is_wrong_and_solo_kernels_are_proved():
    outcomes = [from_source(generate(seed)) for seed in SEEDS]
    assert wrong(outcomes) == []
    assert share_proved(outcomes, Label.SOLO) >= LEAST_SHARE_PROVED


@pytest.mark.parametrize("seed", [3727, 5700, 5833, 8176])
def test_a_peer_that_is_overwritten_near_a_goto_or_a_lambda_is_not_called_remote(seed):
    assert from_source(generate(seed, Shape.DECLARED)).verdict == "unproven"


@pytest.mark.parametrize("link", LINKS)
def test_no_link_gets_a_wrong_verdict(link):
    assert wrong(map(from_source, with_link(link))) == []


@pytest.mark.parametrize("call", CALLS)
def test_no_call_hides_a_barrier(call):
    assert from_source(behind(call)).verdict in ("remote", "unproven")


# A pointer or a pasted name may lead to any construct of the unit.
DIRECT_CALLS = [name for name, call in CALLS.items() if call.has_hole and not call.is_indirect and "pasted" not in name]


@pytest.mark.parametrize("call", DIRECT_CALLS)
def test_a_call_with_no_construct_behind_it_leaves_a_kernel_solo(call):
    assert from_source(behind(call, Shape.SOLO)).verdict == "local"


@pytest.mark.slow
def test_ptx_alone_gives_no_wrong_verdict_and_proves_most(every_piece):
    outcomes = from_ptx(*every_piece)
    assert wrong(outcomes) == []
    assert share_proved(outcomes, Label.CLUSTER) >= LEAST_SHARE_PROVED


@pytest.mark.slow
def test_no_kernel_with_a_construct_in_its_ptx_is_solo(every_piece):
    outcomes = solo_or_not(*every_piece)
    assert wrong(outcomes) == []
    in_one_unit = (each for each in outcomes if len(each.program.units) == 1)
    assert {each.verdict for each in in_one_unit} == {"not solo with a construct in the PTX"}


@pytest.mark.slow
def test_check_with_nvcc_gives_no_wrong_verdict_and_proves_cluster_kernels(tmp_path):
    """A batch is one unit, so an `#if` or a remote copy in it would stop the proof of the others."""
    programs = [each for each in map(generate, SEEDS[:40]) if "#if" not in str(each)]
    assert wrong(from_both([each for each in programs if not each.is_local], tmp_path / "remote")) == []
    outcomes = from_both([each for each in programs if each.is_local], tmp_path / "local")
    assert wrong(outcomes) == []
    assert share_proved(outcomes, Label.CLUSTER) > 0.5


@pytest.mark.slow
def test_probes_take_the_place_of_every_copy(tmp_path):
    programs = [generate(seed) for seed in SEEDS[:20]]
    ptx = compiled([probed(programs)], tmp_path, "sm_90")[0]
    assert "cp.async.bulk" not in ptx
    assert ptx.count("getctarank") >= 2 * len(programs)
