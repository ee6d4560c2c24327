// From the number of a point in a nest of loops to its offsets.
#pragma once

#include "kernels/cuda/overlap.cuh"
#include "kernels/ops/linalg/contract/launcher.h"

__device__ inline uint32_t quotient(uint32_t number, const Loop &loop) {
    return (__umulhi(number, loop.multiplier) + number) >> loop.shift;
}

__device__ inline uint64_t quotient(uint64_t number, const Loop &loop) {
    bool narrow = (number | loop.size) <= INT32_MAX;
    return narrow ? quotient(uint32_t(number), loop) : number / loop.size;
}

// The offsets of the points first, first + step, and so on.
template <int COUNT, typename Index>
__device__ void locate(const Loop *loops, int loop_count, Index first, Index step,
                       Index (&offsets)[COUNT][ROLE_COUNT]) {
    Index numbers[COUNT];
    for (int item = 0; item < COUNT; item++) {
        numbers[item] = first + item * step;
        for (int role = 0; role < ROLE_COUNT; role++)
            offsets[item][role] = 0;
    }
    for (int i = 0; i < loop_count; i++) {
        const Loop loop = loops[i];
        for (int item = 0; item < COUNT; item++) {
            Index rest = quotient(numbers[item], loop);
            Index turn = numbers[item] - rest * Index(loop.size);
            numbers[item] = rest;
            for (int role = 0; role < ROLE_COUNT; role++)
                offsets[item][role] += turn * Index(loop.strides[role]);
        }
    }
}

// Brings a stroke's loops into shared memory in one round trip, and returns them.
__device__ inline const Loop *fetch_loops(const Loop *all, const Stroke &stroke) {
    __shared__ Loop loops[2 * STROKE_MAX_LOOPS];
    if (int(threadIdx.x) < stroke.kept_loops + stroke.summed_loops + stroke.slice_loops)
        loops[threadIdx.x] = all[stroke.first_loop + threadIdx.x];
    __syncthreads();
    return loops;
}

// Where an operand starts in the wave's slice; null for one that the stroke lacks.
template <typename T>
__device__ void find_operands(const WaveArguments &wave, const Stroke &stroke, const Loop *loops,
                              T *(&data)[ROLE_COUNT]) {
    uint64_t slice[1][ROLE_COUNT];
    locate(loops + stroke.kept_loops + stroke.summed_loops, stroke.slice_loops,
           uint64_t(wave.slice), uint64_t(0), slice);
    for (int role = 0; role < ROLE_COUNT; role++) {
        const int buffer = stroke.buffers[role];
        data[role] = buffer == NO_BUFFER ? nullptr
                                         : static_cast<T *>(wave.buffers[buffer]) +
                                               stroke.offsets[role] + slice[0][role];
    }
}
