"""Pinned header libraries, with the flag that rewrites the most: `--unproven assume`."""

from collections import Counter

import pytest

from ptxfix._engine import plan
from ptxfix._model import Options, Unproven
from tests.packages import unpacked

pytestmark = pytest.mark.slow


def assumed(*paths):
    return plan(Options(paths, unproven=Unproven.ASSUME))


def test_only_the_open_copies_of_cutlass_change():
    found = assumed(unpacked("nvidia-cutlass"))
    sites = [site for site in found.sites if "shared::cluster" in site.opcode]
    kinds = Counter((site.span.source.path.name, "open" if site.is_open else site.verdict) for site in sites)
    assert kinds == {
        ("copy_sm90_tma.hpp", "open"): 4,
        ("copy_sm90_tma.hpp", "unaffected"): 5,
        ("copy_sm90_tma.hpp", "cluster"): 8,
        ("copy_sm100_tma.hpp", "cluster"): 16,
    }
    assert found.fixes == tuple(site for site in sites if site.is_open)
    assert not any(word in site.opcode for site in found.fixes for word in ("multicast", "cta_group"))
    ((source, new, _),) = found.changes
    assert source.path.name == "copy_sm90_tma.hpp"
    assert new.count(b"shared::cta.global") == source.data.count(b"shared::cta.global") + 4


def test_the_overloads_of_cccl_keep_their_promise():
    """Naming the files makes generated code ours to edit, so only their signatures protect them."""
    generated = next(unpacked("nvidia-cuda-cccl").rglob("__ptx/instructions/generated"))
    found = assumed(generated / "cp_async_bulk.h", generated / "cp_async_bulk_tensor.h")
    unicast = [site for site in found.sites if site.rule == "cluster-copy" and site.verdict != "unaffected"]
    assert [site.exemption for site in unicast] == ["cluster-api"] * 6
    assert not found.changes


def test_tilelang_keeps_its_guards_and_its_vendored_copies():
    found = assumed(unpacked("tilelang"))
    assert Counter((site.span.source.path.name, site.verdict) for site in found.sites) == {
        ("copy_sm90.h", "unaffected"): 7,
        ("copy_sm90.h", "cluster"): 7,
        ("copy_sm100.h", "cluster"): 5,
        ("ptx.cc", "unaffected"): 1,
        ("ptx.cc", "unproven"): 1,
        ("thrust.cu", "unproven"): 2,
        ("copy_sm90_tma.hpp", "unproven"): 4,
        ("copy_sm90_tma.hpp", "unaffected"): 5,
        ("copy_sm90_tma.hpp", "cluster"): 8,
        ("copy_sm100_tma.hpp", "cluster"): 16,
    }
    assert not found.changes
