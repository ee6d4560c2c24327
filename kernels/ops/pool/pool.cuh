// What the forward and backward pooling kernels share. `Index` is as in window.cuh.
#pragma once

#include "kernels/cuda/vectors.cuh"
#include "kernels/ops/window/window.cuh"

extern "C" {
#include "kernels/ops/pool/pool_kernel.h"
}

// The items from `first` up to `end`.
template <typename Index> struct Range { Index first, end; };

// When `from` items and `to` items cover one length, those of the latter that `item` overlaps.
template <typename Index> __device__ Range<Index> overlapped(Index item, Index from, Index to) {
    return {item * to / from, ((item + 1) * to + from - 1) / from};
}

template <typename Index>
__device__ Span<Index> pool_span(const Pooling &pooling, const WindowAxis &axis, Index output) {
    if (!pooling.adaptive)
        return span_of(axis, output);
    Range<Index> range = overlapped(output, Index(axis.output), Index(axis.input));
    return {range.end - range.first, 0, range.first, range.end - range.first};
}

// Like clip_window.
template <typename Index>
__device__ Index clip_pool(const Pooling &pooling, Index output, Span<Index> spans[WINDOW_AXES]) {
    if (!pooling.adaptive)
        return clip_window(pooling.window, output, spans);
#pragma unroll
    for (int i = WINDOW_AXES - 1; i >= 0; i--) {
        Index size = Index(pooling.window.axes[i].output);
        spans[i] = pool_span(pooling, pooling.window.axes[i], output % size);
        output /= size;
    }
    return output;
}

inline bool fits_32_bits(const Pooling &pooling) {
    const Window &window = pooling.window;
    for (const WindowAxis &axis : window.axes) {
        if (axis.pad_begin + axis.input + axis.pad_end > INT32_MAX ||
            (pooling.adaptive && axis.input * axis.output > INT32_MAX))
            return false;
    }
    return pooling_inputs(&pooling) <= INT32_MAX && pooling_outputs(&pooling) <= INT32_MAX;
}

// Calls `launch(lanes, index)` with a std::integral_constant of the channels that a thread takes,
// and a value of the Index type.
template <typename T, typename Launcher> void with_layout(const Pooling &pooling, Launcher launch) {
    if (!fits_32_bits(pooling))
        launch(std::integral_constant<int, 1>(), uint64_t());
    else if (pooling.window.channels * sizeof(T) % VECTOR_BYTES == 0)
        launch(std::integral_constant<int, VECTOR_BYTES / sizeof(T)>(), uint32_t());
    else
        launch(std::integral_constant<int, 1>(), uint32_t());
}
