"""Released wheels."""

from collections import Counter

import pytest

from ptxfix._binary.names import stable_name
from tests.packages import fetched

pytestmark = pytest.mark.slow


def test_transformer_engine(audit, cli):
    found = audit(fetched("transformer-engine-cu13"))
    kernels = found.report["kernels"]
    assert (found.exit_code, len(kernels), len(found.kernels), found.skipped) == (1, 7996, 7252, {})
    assert Counter(syscall.partition("tensor_")[2] for kernel in kernels for syscall in kernel["syscalls"]) == {
        "2d_tile_unicast": 7970,
        "4d_tile_unicast": 20,
        "2d_tile_multicast": 6,
    }
    assert len(set(map(stable_name, found.kernels))) == 7252
    assert "/libtransformer_engine.so: 7,996 of 22,185 (sm_120)" in cli(fetched("transformer-engine-cu13")).stdout


def test_vllm(cli):
    result = cli(fetched("vllm"))
    assert result.exit_code == 1
    assert "- vllm/_flashkda_C.abi3.so: 128 of 132 (sm_120)" in result.stdout
    assert "Affected: 128 of" in result.stdout and "skipped" not in result.stdout
