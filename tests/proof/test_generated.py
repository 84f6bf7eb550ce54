"""The proof against programs whose answer is known by construction."""

import pytest

from tests.audit.kernels import run, tool
from tests.proof.batch import write_probes, write_unit
from tests.proof.generator import COPIES, LINKS, PEERS, POINTER, ROOTS, generate
from tests.proof.scoring import fault, outcome

SEEDS = range(300)
LEAST_SHARE_PROVED = 0.5


def alone(link):
    """Programs with this one link: remote ones, and local ones with and without decoys."""
    first = list(LINKS).index(link) * 4
    labels = [(False, False), (False, True), *[(True, False), (True, True)] * (not LINKS[link].is_remote)]
    return [
        generate(seed, [link], is_local=is_local, decoys=decoys)
        for seed, (is_local, decoys) in enumerate(labels, first)
    ]


def through(peer):
    link = "pointer-casts" if PEERS[peer].takes == POINTER else "widened"
    return generate(1000 + list(PEERS).index(peer), [link], is_local=False, peers=[peer])


def test_random_chains_get_no_wrong_verdict_and_enough_are_proved():
    results = [(program, outcome(program)) for program in map(generate, SEEDS)]
    assert list(filter(None, (fault(*each) for each in results))) == []
    local = [result for program, result in results if program.is_local]
    assert local.count("local") >= LEAST_SHARE_PROVED * len(local) > 0


@pytest.mark.parametrize("seed", [3727, 5700, 5833, 8176])
def test_a_peer_that_is_overwritten_near_a_goto_or_a_lambda_is_not_called_remote(seed):
    assert outcome(generate(seed)) == "unproven"


@pytest.mark.parametrize("link", LINKS)
def test_no_link_gets_a_wrong_verdict(link):
    for program in alone(link):
        assert fault(program, outcome(program)) is None, program


@pytest.mark.parametrize("peer", PEERS)
def test_no_way_to_a_peer_is_proved_local(peer):
    assert outcome(through(peer)) in ("remote", "unproven")


def test_every_piece_compiles(tmp_path):
    programs = [program for link in LINKS for program in alone(link)[:2]]
    programs += map(through, PEERS)
    used = {kind for program in programs for kind in (*program.kinds, program.injection.partition(" ")[0])}
    assert used == {*ROOTS, *LINKS, *PEERS, *COPIES}
    write_unit(programs, tmp_path / "all.cu")
    ptx = compiled(tmp_path / "all.cu", "sm_120")
    assert ptx.count(".entry ") == len(programs) <= ptx.count("cp.async.bulk")


def test_probes_take_the_place_of_every_copy(tmp_path):
    programs = list(map(generate, SEEDS[:30]))
    write_probes(programs, tmp_path / "probes.cu")
    ptx = compiled(tmp_path / "probes.cu", "sm_90")
    assert "cp.async.bulk" not in ptx
    assert ptx.count("getctarank") >= 2 * len(programs)


def compiled(unit, arch):
    run(tool("nvcc"), "-std=c++17", "-w", f"-arch={arch}", "-ptx", unit, "-o", unit.with_suffix(".ptx"))
    return unit.with_suffix(".ptx").read_text()
