// What a block of whole warps does together. Every thread of it must make each call.
#pragma once

#include <math.h>
#include <string.h>

#include "kernels/cuda/common.cuh"

extern "C" {
#include "kernels/ops/learn/forest/cuda/launchers.h"
}

constexpr unsigned WARP = 32, ALL_LANES = 0xffffffff, MOST_THREADS = 1024;

inline unsigned threads_for(Tier tier) {
    return tier == TIER_SMALL ? WARP : (tier == TIER_MEDIUM ? unsigned(BINS) : MOST_THREADS);
}

__device__ inline void add_atomically(uint64_t *sum, uint64_t term) {
    atomicAdd(reinterpret_cast<unsigned long long *>(sum), static_cast<unsigned long long>(term));
}

template <typename T, typename Combine> __device__ T warp_reduce(T value, Combine combine) {
    constexpr int WORDS = sizeof(T) / sizeof(uint32_t);
#pragma unroll
    for (int distance = WARP / 2; distance > 0; distance /= 2) {
        uint32_t words[WORDS];
        memcpy(words, &value, sizeof value);
#pragma unroll
        for (int i = 0; i < WORDS; i++)
            words[i] = __shfl_xor_sync(ALL_LANES, words[i], distance);
        T other;
        memcpy(&other, words, sizeof other);
        value = combine(value, other);
    }
    return value;
}

// Every thread gets the result. Combining with `nothing` changes no value.
template <typename T, typename Combine>
__device__ T block_reduce(T value, T nothing, Combine combine) {
    __shared__ T partial[WARP + 1];
    value = warp_reduce(value, combine);
    if (blockDim.x == WARP)
        return value;
    if (threadIdx.x % WARP == 0)
        partial[threadIdx.x / WARP] = value;
    __syncthreads();
    if (threadIdx.x < WARP) {
        value =
            warp_reduce(threadIdx.x < blockDim.x / WARP ? partial[threadIdx.x] : nothing, combine);
        if (threadIdx.x == 0)
            partial[WARP] = value;
    }
    __syncthreads();
    return partial[WARP];
}

__device__ inline Cut block_best(Cut cut) {
    return block_reduce(cut, cut_none(), [](Cut a, Cut b) { return cut_better(a, b); });
}

// Calls use(i, load(i)) for i = first, first + stride, ... below `end`, with several loads in
// flight.
template <typename Load, typename Use>
__device__ void for_each_loaded(uint32_t first, uint32_t end, uint32_t stride, Load load, Use use) {
    constexpr uint32_t AHEAD = 4;
    for (uint32_t base = first; base < end; base += AHEAD * stride) {
        decltype(load(0)) loaded[AHEAD];
#pragma unroll
        for (uint32_t k = 0; k < AHEAD; k++)
            loaded[k] = load(min(base + k * stride, end - 1));
#pragma unroll
        for (uint32_t k = 0; k < AHEAD; k++)
            if (base + k * stride < end)
                use(base + k * stride, loaded[k]);
    }
}

// A stable partition of `count` items: calls place(item, target) for each, and returns how many go
// left. Each warp takes a stretch of its own, so the warps need to meet only once.
template <typename Load, typename GoesLeft, typename Place>
__device__ uint32_t block_partition(uint32_t count, Load load, GoesLeft goes_left, Place place) {
    __shared__ uint32_t lefts[WARP];
    uint32_t lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    uint32_t stretch = (count + blockDim.x - 1) / blockDim.x * WARP;
    uint32_t first = warp * stretch + lane, end = warp * stretch + stretch;
    auto load_within = [&](uint32_t i) { return load(min(i, count - 1)); };

    uint32_t own = 0, left = 0, left_count = 0;
    for_each_loaded(first, end, WARP, load_within,
                    [&](uint32_t i, auto item) { own += i < count && goes_left(item); });
    own = warp_reduce(own, [](uint32_t a, uint32_t b) { return a + b; });
    if (lane == 0)
        lefts[warp] = own;
    __syncthreads();
    for (uint32_t other = 0; other < blockDim.x / WARP; other++) {
        left += other < warp ? lefts[other] : 0;
        left_count += lefts[other];
    }
    for_each_loaded(first, end, WARP, load_within, [&](uint32_t i, auto item) {
        bool is_left = i < count && goes_left(item);
        unsigned lanes = __ballot_sync(ALL_LANES, is_left);
        uint32_t lefts_before = left + __popc(lanes & ((1U << lane) - 1));
        if (i < count)
            place(item, is_left ? lefts_before : left_count + i - lefts_before);
        left += __popc(lanes);
    });
    __syncthreads();
    return left_count;
}

// A sample beside its key in one feature.
struct Keyed {
    Sample sample;
    uint32_t key;
};

__device__ inline uint64_t seed_of(const Batch &batch, Branch branch) {
    uint32_t rows = batch.training.rows;
    return branch_seed(&batch.training, batch.first_tree + branch.start / rows, branch.start % rows,
                       branch.count);
}
