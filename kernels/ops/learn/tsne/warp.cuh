// What t-SNE's kernels ask of a warp. Blocks are one-dimensional, and all 32 lanes take part.
#pragma once

#include <cuda_runtime.h>

constexpr int LANES = 32;
constexpr unsigned ALL_LANES = 0xFFFFFFFF;

inline unsigned blocks_for(int items, int per_block) {
    return unsigned((items - 1) / per_block + 1);
}

static __device__ __forceinline__ int lane_index() {
    return int(threadIdx.x % LANES);
}

// In the whole grid. The shuffle shows the compiler that lanes agree on it, so that it need not
// prepare for their parting at every branch that follows from it.
static __device__ __forceinline__ int warp_index() {
    return int(blockIdx.x * (blockDim.x / LANES) + __shfl_sync(ALL_LANES, threadIdx.x / LANES, 0));
}

// How many of the lanes in `mask` come before this one.
static __device__ __forceinline__ int lanes_before(unsigned mask) {
    return __popc(mask & ((1U << lane_index()) - 1));
}

template <typename T> static __device__ __forceinline__ T warp_sum(T value) {
    for (int apart = LANES / 2; apart > 0; apart /= 2)
        value += __shfl_xor_sync(ALL_LANES, value, apart);
    return value;
}
