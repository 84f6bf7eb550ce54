// Multiplies each row by one row of weights, which a cluster loads once for both of its blocks.
#include "rowkit/copy.cuh"

namespace rowkit {

__global__ void __cluster_dims__(2, 1, 1) scale_rows(float* matrix, const float* weights) {
  __shared__ alignas(128) float scale[kRowFloats];
  __shared__ uint64_t landed;

  if (threadIdx.x == 0) {
    open_barrier(&landed);
    await_bytes(&landed, kRowBytes);
  }
  __cluster_barrier_arrive();
  __cluster_barrier_wait();

  if (threadIdx.x == 0 && __clusterRelativeBlockRank() == 0) broadcast_row(scale, weights, &landed, 0b11);
  wait_for_phase(&landed, 0);
  matrix[blockIdx.x * kRowFloats + threadIdx.x] *= scale[threadIdx.x];

  __cluster_barrier_arrive();
  __cluster_barrier_wait();
}

}  // namespace rowkit
