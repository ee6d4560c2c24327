// The best cut of one feature in one window, by a block of at least BINS threads.
#pragma once

#include "kernels/ops/learn/forest/cuda/block.cuh"

// Classes come in runs, so any number of them can be binned a few at a time, in one pass.
constexpr uint32_t CLASSES_AT_ONCE = 12;

struct alignas(16) Histogram {
    uint64_t targets[BINS];
    uint32_t rows[BINS];
    uint32_t weights[CLASSES_AT_ONCE][BINS];
};

// By one warp: each bin gains all those before it.
template <typename T> __device__ void accumulate_bins(T *bins) {
    constexpr int SHARE = BINS / WARP;
    struct alignas(16) Share {
        T bins[SHARE];
    };
    unsigned lane = threadIdx.x % WARP;
    Share own = reinterpret_cast<Share *>(bins)[lane];
#pragma unroll
    for (int i = 1; i < SHARE; i++)
        own.bins[i] += own.bins[i - 1];
    T through = own.bins[SHARE - 1];
#pragma unroll
    for (unsigned distance = 1; distance < WARP; distance *= 2) {
        T earlier = __shfl_up_sync(ALL_LANES, through, distance);
        through += lane >= distance ? earlier : 0;
    }
    T before = through - own.bins[SHARE - 1];
#pragma unroll
    for (int i = 0; i < SHARE; i++)
        own.bins[i] += before;
    reinterpret_cast<Share *>(bins)[lane] = own;
}

// Shared memory adds only 32 bits natively, so the carry is passed by hand.
__device__ inline void add_with_carry(uint64_t *sum, uint32_t term) {
    uint32_t *halves = reinterpret_cast<uint32_t *>(sum);
    if (atomicAdd(halves, term) + term < term)
        atomicAdd(halves + 1, 1U);
}

// Samples [first, end), whose labels, if they are classes, start at `label` and span `width`.
struct Stretch {
    uint32_t first, end, label, width;
};

// Leaves the histogram accumulated. load(i) gives a Keyed.
template <typename Load>
__device__ void fill_histogram(const Training &training, Histogram &histogram, Stretch stretch,
                               Window window, Load load) {
    bool counts_rows = training.min_samples_leaf > 1, classifies = training.classes > 0;
    __syncthreads();
    if (threadIdx.x < BINS) {
        histogram.targets[threadIdx.x] = 0;
        histogram.rows[threadIdx.x] = 0;
        for (uint32_t i = 0; i < stretch.width; i++)
            histogram.weights[i][threadIdx.x] = 0;
    }
    __syncthreads();
    for_each_loaded(
        stretch.first + threadIdx.x, stretch.end, blockDim.x, load, [&](uint32_t, Keyed item) {
            uint32_t bin = window_bin(window, item.key);
            uint32_t weight = item.sample.weight, label = item.sample.label;
            atomicAdd(&histogram.weights[classifies ? label - stretch.label : 0][bin], weight);
            if (!classifies)
                add_with_carry(&histogram.targets[bin], weight * label);
            if (counts_rows)
                atomicAdd(&histogram.rows[bin], 1U);
        });
    __syncthreads();
    uint32_t warp = threadIdx.x / WARP, warps = blockDim.x / WARP;
    for (uint32_t i = warp; i < stretch.width; i += warps)
        accumulate_bins(histogram.weights[i]);
    if (!classifies && warp == warps - 1)
        accumulate_bins(histogram.targets);
    if (counts_rows && warp == warps - 2)
        accumulate_bins(histogram.rows);
    __syncthreads();
}

__device__ inline void add_histogram(const Training &training, const Histogram &histogram,
                                     uint32_t width, uint32_t bin, Sides &sides) {
    sides.left_rows += histogram.rows[bin];
    if (training.classes == 0) {
        sides.left_weight = histogram.weights[0][bin];
        sides.left = histogram.targets[bin];
        sides.right = histogram.targets[BINS - 1] - sides.left;
        return;
    }
    for (uint32_t i = 0; i < width; i++)
        sides_add_class(&sides, histogram.weights[i][bin], histogram.weights[i][BINS - 1]);
}

// Thread b weighs the cut after bin b. Every thread gets the best.
template <typename Load>
__device__ Cut search_window(const Training &training, const Sample *samples, uint32_t count,
                             Window window, Cut trial, Load load) {
    __shared__ Histogram histogram;
    Sides sides = {}, whole = {};
    for (uint32_t first = 0; first < count;) {
        Stretch stretch = {first, count, 0, 1};
        if (training.classes) {
            stretch.label = samples[first].label;
            stretch.end = find_label(samples, first, count, stretch.label + CLASSES_AT_ONCE);
            stretch.width = samples[stretch.end - 1].label - stretch.label + 1;
        }
        fill_histogram(training, histogram, stretch, window, load);
        if (threadIdx.x < BINS) {
            add_histogram(training, histogram, stretch.width, threadIdx.x, sides);
            add_histogram(training, histogram, stretch.width, BINS - 1, whole);
        }
        first = stretch.end;
    }
    Cut cut = cut_none();
    if (threadIdx.x < BINS - 1)
        cut = window_cut(window, threadIdx.x, sides_gain(&training, sides, whole), trial);
    return block_best(cut);
}
