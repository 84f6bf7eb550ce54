"""Which call a copy in nvcc's PTX comes from."""

import pytest

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("rank", "verdict"), [("tile", "local"), ("__cluster_map_shared_rank(tile, 1)", "unproven")])
def test_a_copy_is_not_taken_for_that_of_another_call_which_was_inlined_beside_it(project, rank, verdict):
    """The second trip's copies have the same `.loc`, whichever call they come from."""
    copy = "cuda::device::experimental::cp_async_bulk_global_to_shared"
    unit = f"""#include <cuda/barrier>
template <class Tiles>
__device__ void load(Tiles tiles, char* own, const char* from, cuda::barrier<cuda::thread_scope_block>& bar) {{
#pragma unroll
  for (int i = 0; i < 2; ++i) {{
    {copy}(tiles[i], from, 512, bar);
    {copy}(own + i * 512, from, 512, bar);
  }}
}}
struct Pair {{ char* tile; __device__ void* operator[](int i) const {{ return i ? {rank} : tile; }} }};
__global__ void __cluster_dims__(2, 1, 1) pair(const char* from) {{
  __shared__ alignas(128) char first[512], second[1024];
  __shared__ cuda::barrier<cuda::thread_scope_block> bar;
  __cluster_barrier_wait();
  load(Pair{{first}}, second, from, bar);
}}
"""
    assert project({"k.cu": unit}).verdicts() == [verdict] * 2
