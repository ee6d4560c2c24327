// Clipping a window to its input on the device. `Index` is an unsigned type that holds the padded
// size of each axis with a bit to spare: 32-bit arithmetic is several times cheaper on a GPU.
#pragma once

#include "kernels/cuda/common.cuh"
#include "kernels/ops/window/geometry.h"

// The taps of one window, along one axis, that fall on the input.
template <typename Index> struct Span {
    Index count;
    Index tap;    // the first of them, in the kernel
    Index input;  // where that one falls
    Index padded; // how many fall on the input or its padding
};

// How many taps of the window at `start` lie before `limit`, both counted from the padding's start.
template <typename Index>
__device__ Index taps_before(const WindowAxis &axis, Index start, Index limit) {
    Index distance = limit > start ? limit - start : 0;
    Index dilation = Index(axis.dilation);
    Index taps = dilation == 1 ? distance : (distance + dilation - 1) / dilation;
    return min(taps, Index(axis.kernel));
}

template <typename Index> __device__ Span<Index> span_of(const WindowAxis &axis, Index output) {
    Index start = output * Index(axis.stride);
    Index begin = Index(axis.pad_begin);
    Index end = begin + Index(axis.input);
    Index first = taps_before(axis, start, begin);
    return {taps_before(axis, start, end) - first, first,
            start + first * Index(axis.dilation) - begin,
            taps_before(axis, start, end + Index(axis.pad_end))};
}

// Clips the window at `output`, which may run on over many images. Returns the image's number.
template <typename Index>
__device__ Index clip_window(const Window &window, Index output, Span<Index> spans[WINDOW_AXES]) {
#pragma unroll
    for (int i = WINDOW_AXES - 1; i >= 0; i--) {
        Index size = Index(window.axes[i].output);
        Index rest = size == 1 ? output : output / size;
        spans[i] = span_of(window.axes[i], output - rest * size);
        output = rest;
    }
    return output;
}

// Calls `visit(input, tap)`, with positions in the image and the kernel, in row-major order.
template <typename Visitor>
__device__ void for_each_tap(const Window &window, const Span<uint64_t> spans[WINDOW_AXES],
                             Visitor visit) {
    if (spans[1].count == 0 || spans[2].count == 0)
        return;
    const WindowAxis *axes = window.axes;
    for (uint64_t d = 0; d < spans[0].count; d++) {
        for (uint64_t h = 0; h < spans[1].count; h++) {
            uint64_t row = (spans[0].input + d * axes[0].dilation) * axes[1].input +
                           spans[1].input + h * axes[1].dilation;
            uint64_t tap_row = (spans[0].tap + d) * axes[1].kernel + spans[1].tap + h;
            for (uint64_t w = 0; w < spans[2].count; w++)
                visit(row * axes[2].input + spans[2].input + w * axes[2].dilation,
                      tap_row * axes[2].kernel + spans[2].tap + w);
        }
    }
}
