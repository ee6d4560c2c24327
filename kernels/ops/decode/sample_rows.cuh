// What Sample's kernels share: a row's scratch memory, and its largest logit.
#pragma once

#include <algorithm>

#include "kernels/cuda/overlap.cuh"
#include "kernels/ops/decode/launchers.h"

constexpr int WARP = 32;
constexpr int THREADS = SAMPLE_BINS; // a thread for each bin
constexpr int WORDS_PER_THREAD = 4;
constexpr int DIGITS_PER_LOAD = sizeof(uint4) / sizeof(uint16_t);
constexpr uint16_t NO_DIGIT = UINT16_MAX;

// With NaN among its logits, `logit` is NaN.
template <typename Wide> struct Largest {
    Wide logit;
    int word;

    __device__ void meet(Wide other, int other_word) {
        if (other != other || other > logit || (other == logit && other_word < word))
            *this = {other, other_word};
    }

    __device__ void meet_warp() {
        for (int distance = WARP / 2; distance > 0; distance /= 2) {
            Wide other = __shfl_xor_sync(~0U, logit, distance);
            meet(other, __shfl_xor_sync(~0U, word, distance));
        }
    }
};

// A row is cut into at most a warp's worth of slices, each for one block.
struct Scratch {
    char *memory;
    int slices, padded_words;
    size_t row_bytes;

    static constexpr size_t LARGEST_BYTES = WARP * sizeof(Largest<double>);

    Scratch(const SampleLayout &layout, void *workspace) : memory(static_cast<char *>(workspace)) {
        slices = std::min((layout.words - 1) / (THREADS * WORDS_PER_THREAD) + 1, WARP);
        padded_words = (layout.words + DIGITS_PER_LOAD - 1) / DIGITS_PER_LOAD * DIGITS_PER_LOAD;
        size_t for_drawing = size_t(slices) * SAMPLE_BINS * sizeof(Tally) +
                             size_t(padded_words) * (sizeof(int) + sizeof(uint16_t));
        row_bytes = LARGEST_BYTES + (layout.greedy ? 0 : for_drawing);
    }

    // By slice.
    template <typename Wide> __device__ Largest<Wide> *largest(unsigned row) const {
        return reinterpret_cast<Largest<Wide> *>(memory + row * row_bytes);
    }

    // By slice, and then by first digit.
    __device__ Tally *tallies(unsigned row) const {
        return reinterpret_cast<Tally *>(memory + row * row_bytes + LARGEST_BYTES);
    }

    // The words that have one first digit.
    __device__ int *members(unsigned row) const {
        return reinterpret_cast<int *>(tallies(row) + slices * SAMPLE_BINS);
    }

    // By word.
    __device__ uint16_t *first_digits(unsigned row) const {
        return reinterpret_cast<uint16_t *>(members(row) + padded_words);
    }
};

template <typename T> struct Row {
    using Wide = typename Widened<T>::Type;
    const SampleLayout &layout;
    const Scratch &scratch;
    unsigned row;
    const T *logits;

    __device__ Row(const SampleLayout &whole, const Scratch &memory, const T *all, unsigned index)
        : layout(whole), scratch(memory), row(index), logits(all + int64_t(index) * whole.words) {
    }

    // Calls visit(logit, word) on this thread's words of a slice.
    template <typename Visit> __device__ void each(int slice, Visit visit) const {
        constexpr int run = THREADS * WORDS_PER_THREAD;
        for (int first = slice * run + int(threadIdx.x); first < layout.words;
             first += scratch.slices * run) {
            T loaded[WORDS_PER_THREAD];
#pragma unroll
            for (int i = 0; i < WORDS_PER_THREAD; i++)
                loaded[i] = logits[min(first + i * THREADS, layout.words - 1)];
#pragma unroll
            for (int i = 0; i < WORDS_PER_THREAD; i++)
                if (first + i * THREADS < layout.words)
                    visit(Wide(loaded[i]), first + i * THREADS);
        }
    }

    // The first of the largest, once each slice has its own.
    __device__ Largest<Wide> largest() const {
        auto own = scratch.largest<Wide>(row)[min(int(threadIdx.x % WARP), scratch.slices - 1)];
        own.meet_warp();
        return own;
    }

    static __device__ float distance(Wide top, Wide logit) {
        return logit == top ? 0 : float(top - logit);
    }
};
