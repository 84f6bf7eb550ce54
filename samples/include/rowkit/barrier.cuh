#pragma once

#include <cstdint>

namespace rowkit {

__device__ __forceinline__ uint32_t window_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

__device__ __forceinline__ void open_barrier(uint64_t* barrier) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(window_address(barrier)) : "memory");
  asm volatile("fence.proxy.async;" ::: "memory");
}

// Arrives, and holds the phase open until `bytes` more bytes have landed.
__device__ __forceinline__ void await_bytes(uint64_t* barrier, uint32_t bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(window_address(barrier)), "r"(bytes)
               : "memory");
}

__device__ __forceinline__ void wait_for_phase(uint64_t* barrier, uint32_t parity) {
  uint32_t done = 0;
  while (!done) {
    asm volatile(
        "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
        : "=r"(done)
        : "r"(window_address(barrier)), "r"(parity)
        : "memory");
  }
}

}  // namespace rowkit
