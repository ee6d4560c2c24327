// What ConvolveBytes' kernels have in common: their arguments, and a thread's share of the sums.
#pragma once

#include "kernels/cuda/overlap.cuh"
#include "kernels/ops/conv/bytes/finish.cuh"

// Four neighbouring threads have so many filters. Tensor cores give each thread two columns in
// every eight, so filters are loaded in the order that makes those BYTES_RUN neighbours in Y.
constexpr int BAND = 64;

struct Arguments {
    ByteConv conv;
    Finish finish;
    int pixels, terms, filter_tiles;
    const char *x, *w;
    const float *bias, *scales;
    const int *sums;
    const void *residual;
    void *y;
};

inline Arguments arguments_of(const ByteConv &conv, int tile_filters, const void *const *inputs,
                              void *y) {
    return {conv,
            finish_of(conv),
            int(byte_conv_pixels(&conv)),
            int(byte_conv_terms(&conv)),
            int((conv.filters + tile_filters - 1) / tile_filters),
            static_cast<const char *>(inputs[BYTES_X]),
            static_cast<const char *>(inputs[BYTES_W]),
            static_cast<const float *>(inputs[BYTES_BIAS]),
            static_cast<const float *>(inputs[BYTES_SCALES]),
            static_cast<const int *>(inputs[BYTES_SUMS]),
            inputs[BYTES_RESIDUAL],
            y};
}

// Of one band: in each of GROUPS groups of 16 pixels, which start SPACING apart, a thread has two.
template <int GROUPS, int SPACING> struct Share {
    static constexpr int PIXELS = 2 * GROUPS;
    int first_pixel, filter;
    int sums[GROUPS][2 * BYTES_RUN];

    // Leaves the sums as they are.
    __device__ void start(int warp_pixel, int band_filter) {
        int lane = int(threadIdx.x) % 32;
        first_pixel = warp_pixel + lane / 4;
        filter = band_filter + lane % 4 * BYTES_RUN;
    }

    // For the share that lies so many pixels further on. Each of four neighbours takes one pixel.
    __device__ void prefetch_residual(const Arguments &a, int ahead) const {
        DType dtype = a.conv.residual.dtype;
        int size = is_byte(dtype) ? 1 : (dtype == DTYPE_BF16 ? 2 : 4), own = int(threadIdx.x) % 4;
        int there = pixel(own) + ahead;
        if (!a.residual || own >= PIXELS || there >= a.pixels || filter >= int(a.conv.filters))
            return;
        int64_t first = int64_t(there) * int(a.conv.filters) + filter - own * BYTES_RUN;
        for (int byte = 0; byte < BAND * size; byte += 64)
            overlap_prefetch(static_cast<const char *>(a.residual) + first * size + byte);
    }

    __device__ int &at(int p, int f) {
        return sums[p / 2][f / 2 * 4 + p % 2 * 2 + f % 2];
    }

    __device__ int pixel(int p) const {
        return first_pixel + p / 2 * SPACING + p % 2 * 8;
    }

    __device__ bool has(const Arguments &a, int p) const {
        return pixel(p) < a.pixels && filter < int(a.conv.filters);
    }

    __device__ int64_t index(const Arguments &a, int p) const {
        return int64_t(pixel(p)) * int(a.conv.filters) + filter;
    }

    // Padding holds the zero point, so sums over X's own bytes are off by that times the filter's.
    __device__ void take_away_zero_point(const Arguments &a) {
#pragma unroll
        for (int f = 0; f < BYTES_RUN; f++) {
            int offset = a.conv.x.zero_point * a.sums[filter + f];
#pragma unroll
            for (int p = 0; p < PIXELS; p++)
                at(p, f) -= offset;
        }
    }

    // The usual layers get code with no branches, which also needs fewer registers.
    __device__ void finish(const Arguments &a) {
        if (!has(a, 0))
            return;
        if (a.conv.x.zero_point != 0)
            take_away_zero_point(a);
        DType residual = a.conv.residual.dtype;
        bool is_usual = a.conv.y.dtype == DTYPE_UINT8 && !a.finish.activates;
        if (is_usual && residual == DTYPE_NONE)
            finish_as(a, DTYPE_NONE, DTYPE_UINT8, false);
        else if (is_usual && residual == DTYPE_UINT8)
            finish_as(a, DTYPE_UINT8, DTYPE_UINT8, false);
        else
            finish_as(a, residual, a.conv.y.dtype, a.finish.activates);
    }

    __device__ __forceinline__ void finish_as(const Arguments &a, DType residual_type, DType y_type,
                                              bool activates) {
        Coding residual = {residual_type, a.conv.residual.scale, a.conv.residual.zero_point};
        uint4 runs[PIXELS] = {}; // loaded together, so that their waits overlap
#pragma unroll
        for (int p = 0; p < PIXELS; p++)
            if (is_byte(residual.dtype) && has(a, p))
                runs[p] = __ldcg(reinterpret_cast<const uint4 *>(
                    static_cast<const char *>(a.residual) + index(a, p)));
        float gain = a.finish.early_gain;
        Numbers scales = {}, bias;
        add_floats<float>(scales, a.scales, filter, gain);
#pragma unroll
        for (float &number : bias)
            number = a.finish.early_origin;
        if (a.bias)
            add_floats<float>(bias, a.bias, filter, gain);
#pragma unroll
        for (int p = 0; p < PIXELS; p++) {
            if (!has(a, p))
                return;
            Numbers numbers;
#pragma unroll
            for (int f = 0; f < BYTES_RUN; f++)
                numbers[f] = float(at(p, f)) * scales[f] + bias[f];
            if (is_byte(residual.dtype))
                add_bytes(numbers, runs[p], residual, gain);
            else if (residual.dtype == DTYPE_BF16)
                add_floats<__nv_bfloat16>(numbers, a.residual, index(a, p), gain);
            else if (residual.dtype == DTYPE_FP32)
                add_floats<float>(numbers, a.residual, index(a, p), gain);
            if (activates)
                activate(numbers, a.conv.activation, a.finish);
            store(numbers, y_type, a.y, index(a, p));
        }
    }
};
