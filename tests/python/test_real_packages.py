"""The Python kernels of pinned packages."""

import ast
import re
import shutil
from pathlib import Path

import pytest

from ptxfix import _engine, fix_source
from ptxfix._model import Guard, Options, Unproven
from tests.packages import unpacked

SNAPSHOT = Path(__file__).with_name("tirx_kernels.tsv")
pytestmark = pytest.mark.slow


def test_tirx_kernels():
    """Each copy that could have a cta form is local, or names the construct that keeps it from that."""
    plan = _engine.plan(Options((unpacked("tirx-kernels"),), Guard.NONE))
    plain = [site for site in plan.sites if site.verdict != "cluster"]
    rows = []
    for site in plain:
        constructs = (
            f"{each.construct.note} at line {each.construct.span.line}" for each in site.kernels if each.construct
        )
        rows.append(f"{site.span.path}:{site.span.line}\t{site.verdict}\t{next(constructs, '-')}")
    assert rows == SNAPSHOT.read_text().splitlines()
    assert (len(plan.sites), plan.skipped) == (160, ())
    assert len(plan.fixes) == sum(site.verdict == "local" for site in plain)
    for source, new, _ in plan.changes:
        ast.parse(new)
        assert new.replace(b"shared::cta", b"shared::cluster") == source.data.replace(
            b"shared::cta", b"shared::cluster"
        )
    assert not any(word in site.opcode for site in plain for word in ("multicast", "cta_group"))


def test_a_peer_at_each_link_of_a_real_chain():
    code = (unpacked("tirx-kernels") / "tirx_kernels/ported/deepep/combine.py").read_text()
    code = code.replace("txl.cta_id_in_cluster([cluster])", "pass").replace("clusterCtaIdx.x", "")  # solo, then
    # The file is alone here, and what its launcher passes from a missing module could be a callback.
    code = re.sub(r"from (?:\.|tirx_kernels\.runner|deep_ep)[\w.]* import", "from torch import", code)
    peer = "txl.cuda.sm100_2sm_leader_smem_addr"
    mutations = {
        "tok_off = warp * COMBINE_TOKEN_SMEM": "tok_off = warp * COMBINE_TOKEN_SMEM + (1 << 24)",
        'tma_mbar = smem.view("uint64").ptr_to(': f"tma_mbar = {peer}(",
        "smem = txl.smem_pool().alloc(": f"smem = txl.smem_pool({peer}(0)).alloc(",
        "smem.ptr_to([tok_off]),": f"{peer}(smem.ptr_to([tok_off])),",
    }
    assert [site.verdict for site in fix_source(code, language="python").sites] == ["local"]
    for old, new in mutations.items():
        (site,) = fix_source(code.replace(old, new), language="python").sites
        assert site.verdict != "local", new


def test_flashinfers_spellings(tmp_path):
    """One file of each kind, alone, so that helpers have no callers."""
    expected = {
        "kda_kernels/tirx/split.py": {"local"},
        "kda_kernels/tirx/fused.py": {"cluster"},
        "gdn_kernels/_umma_helpers.py": {"unproven"},
        "fused_moe/cute_dsl/blackwell/utils.py": {"cluster"},
        "fused_moe/cute_dsl/rubin/inline_ptx.py": {"cluster"},
        "attention/prims_ts/variants/q_token_kv_block_sparse_metadata/prims/ptx_intrinsics.py": {"unproven"},
    }
    for name in expected:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(unpacked("flashinfer-python") / "flashinfer" / name, tmp_path / name)
    plan = _engine.plan(Options((tmp_path,), Guard.NONE, Unproven.ASSUME))
    assert {name: {site.verdict for site in plan.sites if site.span.path == name} for name in expected} == expected
    assert plan.changes
    for _, new, _ in plan.changes:
        ast.parse(new)
