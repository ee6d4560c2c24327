// ConvolveBytes as an implicit product of pixels by filters, on integer tensor cores.
//
// A block keeps STAGES slices of DEPTH terms in shared memory, and loads the later ones while it
// multiplies the first. Padding holds the zero point, so the sums over X's own bytes are off by the
// zero point times each filter's sum, which is taken away at the start.
#include "kernels/ops/conv/bytes/finish.cuh"
#include "kernels/ops/conv/bytes/instructions.cuh"

extern "C" {
#include "kernels/ops/conv/bytes/launchers.h"
}

namespace {

constexpr int DEPTH = 64, WARP_FILTERS = 64, COLUMN_GROUPS = WARP_FILTERS / 8;

struct Arguments {
    ByteConv conv;
    int pixels, terms, filter_tiles;
    const char *x, *w;
    const float *bias, *scales;
    const int *sums;
    const void *residual;
    void *y;
};

// Each warp has ROW_GROUPS times 16 pixels, and WARP_FILTERS filters.
template <int WARPS_DOWN, int WARPS_ACROSS_, int ROW_GROUPS_, int STAGES_, int RUN_ = BYTES_RUN>
struct Tile {
    static constexpr int WARPS_ACROSS = WARPS_ACROSS_, ROW_GROUPS = ROW_GROUPS_;
    static constexpr int STAGES = STAGES_, RUN = RUN_;
    static constexpr int THREADS = 32 * WARPS_DOWN * WARPS_ACROSS;
    static constexpr int PIXELS = 16 * ROW_GROUPS * WARPS_DOWN;
    static constexpr int FILTERS = WARP_FILTERS * WARPS_ACROSS;
    static constexpr int STAGE_BYTES = (PIXELS + FILTERS) * DEPTH;
    static constexpr int BLOCKS = (ROW_GROUPS == 2 && RUN == BYTES_RUN ? 512 : 256) / THREADS;
    static constexpr int ROWS_AT_ONCE = THREADS / (DEPTH / RUN); // that the block loads
};

// Turns each row's vectors round, so that the eight rows of a matrix lie in different banks.
__device__ int place(int row, int byte) {
    return row * DEPTH + (byte ^ (row >> 1 & 3) * VECTOR_BYTES);
}

// The filter that goes in a column, such that the columns that a thread sums are neighbours in Y.
__device__ int filter_in(int column) {
    return (column & ~63) | (column & 6) << 3 | (column & 56) >> 2 | (column & 1);
}

// A thread's share of loading the slices, in order: one run of terms, of several rows.
template <typename T> struct Loader {
    static constexpr int PIXELS = T::PIXELS / T::ROWS_AT_ONCE;
    int first_row, byte, first_filter;
    int term, channel, tap_row = 0, tap_column = 0;
    int corner[PIXELS], top[PIXELS], left[PIXELS]; // of each pixel's window

    __device__ Loader(const Arguments &a, int first_pixel, int filter) : first_filter(filter) {
        const WindowAxis &down = a.conv.window.axes[1], &across = a.conv.window.axes[2];
        first_row = int(threadIdx.x) / (DEPTH / T::RUN);
        term = channel = byte = int(threadIdx.x) % (DEPTH / T::RUN) * T::RUN;
#pragma unroll
        for (int i = 0; i < PIXELS; i++) {
            unsigned pixel = min(first_pixel + first_row + i * T::ROWS_AT_ONCE, a.pixels - 1);
            unsigned line = pixel / unsigned(across.output), image = line / unsigned(down.output);
            top[i] =
                int(line - image * unsigned(down.output)) * int(down.stride) - int(down.pad_begin);
            left[i] = int(pixel - line * unsigned(across.output)) * int(across.stride) -
                      int(across.pad_begin);
            corner[i] = int(image) * int(down.input) + top[i];
        }
    }

    __device__ void load_pixels(const Arguments &a, char *stage) {
        const Window &window = a.conv.window;
        const WindowAxis &down = window.axes[1], &across = window.axes[2];
        for (; channel >= int(window.channels); channel -= int(window.channels)) {
            bool wraps = ++tap_column == int(across.kernel);
            tap_row += wraps;
            tap_column = wraps ? 0 : tap_column;
        }
        int below = tap_row * int(down.dilation), beside = tap_column * int(across.dilation);
        uint32_t padding = four_times(a.conv.x.zero_point);
#pragma unroll
        for (int i = 0; i < PIXELS; i++) {
            char *target = stage + place(first_row + i * T::ROWS_AT_ONCE, byte);
            unsigned column = left[i] + beside;
            unsigned pixel = unsigned(corner[i] + below) * unsigned(across.input) + column;
            if (term < a.terms && unsigned(top[i] + below) < unsigned(down.input) &&
                column < unsigned(across.input))
                copy_async<T::RUN>(target,
                                   a.x + uint64_t(pixel) * unsigned(window.channels) + channel);
            else
                fill_run<T::RUN>(target, padding);
        }
    }

    __device__ void load_next(const Arguments &a, char *stage) {
        load_pixels(a, stage);
#pragma unroll
        for (int i = 0; i < T::FILTERS / T::ROWS_AT_ONCE; i++) {
            int column = first_row + i * T::ROWS_AT_ONCE;
            int filter = min(first_filter + filter_in(column), int(a.conv.filters) - 1);
            char *target = stage + place(T::PIXELS + column, byte);
            if (term < a.terms)
                copy_async<T::RUN>(target, a.w + int64_t(filter) * a.terms + term);
            else
                fill_run<T::RUN>(target, 0);
        }
        term += DEPTH;
        channel += DEPTH;
    }
};

// A warp's sums. A thread has BYTES_RUN filters from `filter`, of every eighth pixel from `pixel`.
template <typename T> struct Sums {
    static constexpr int PIXELS = 2 * T::ROW_GROUPS;
    int lane = threadIdx.x % 32, row, column; // the warp's first, in the tile
    int pixel, filter;
    int sums[T::ROW_GROUPS][COLUMN_GROUPS][4];

    __device__ Sums(const Arguments &a, int first_pixel, int first_filter) {
        int warp = int(threadIdx.x) / 32;
        row = warp / T::WARPS_ACROSS * 16 * T::ROW_GROUPS;
        column = warp % T::WARPS_ACROSS * WARP_FILTERS;
        pixel = first_pixel + row + lane / 4;
        filter = first_filter + column + lane % 4 * BYTES_RUN;
        const int *filter_sums = a.sums + min(filter, int(a.conv.filters) - BYTES_RUN);
#pragma unroll
        for (int first = 0; first < BYTES_RUN; first += 4) {
            auto pack = same_bits<Pack<int, 4>>(
                __ldg(reinterpret_cast<const uint4 *>(filter_sums + first)));
#pragma unroll
            for (int i = 0; i < 4 * PIXELS; i++)
                at(i / 4, first + i % 4) = -a.conv.x.zero_point * pack.lanes[i % 4];
        }
    }

    __device__ int &at(int own_pixel, int own_filter) {
        return sums[own_pixel / 2][own_filter / 2][own_pixel % 2 * 2 + own_filter % 2];
    }

    __device__ bool has(const Arguments &a, int own_pixel) const {
        return pixel + 8 * own_pixel < a.pixels && filter < int(a.conv.filters);
    }

    __device__ int64_t index(const Arguments &a, int own_pixel) const {
        return int64_t(pixel + 8 * own_pixel) * int(a.conv.filters) + filter;
    }

    template <bool SIGNED> __device__ void add_slice(const char *stage) {
#pragma unroll
        for (int byte = 0; byte < DEPTH; byte += 2 * VECTOR_BYTES) {
            uint32_t pixels[T::ROW_GROUPS][4], filters[4];
#pragma unroll
            for (int i = 0; i < T::ROW_GROUPS; i++)
                load_matrices(pixels[i], stage + place(row + 16 * i + lane % 16,
                                                       byte + lane / 16 * VECTOR_BYTES));
#pragma unroll
            for (int j = 0; j < COLUMN_GROUPS; j += 2) {
                int own = T::PIXELS + column + 8 * (j + lane / 16) + lane % 8;
                load_matrices(filters, stage + place(own, byte + lane / 8 % 2 * VECTOR_BYTES));
#pragma unroll
                for (int i = 0; i < T::ROW_GROUPS; i++) {
                    multiply<SIGNED>(sums[i][j], pixels[i], filters);
                    multiply<SIGNED>(sums[i][j + 1], pixels[i], filters + 2);
                }
            }
        }
    }

    __device__ void prefetch_residual(const Arguments &a) const {
        DType dtype = a.conv.residual.dtype;
        int size = is_byte(dtype) ? 1 : (dtype == DTYPE_BF16 ? 2 : 4);
#pragma unroll
        for (int p = 0; p < PIXELS; p++)
            if (a.residual && has(a, p))
                prefetch(static_cast<const char *>(a.residual) + index(a, p) * size);
    }

    __device__ void finish(const Arguments &a) {
        if (!has(a, 0))
            return;
        const Coding &residual = a.conv.residual;
        uint4 runs[PIXELS] = {}; // loaded together, so that their waits overlap
#pragma unroll
        for (int p = 0; p < PIXELS; p++)
            if (is_byte(residual.dtype) && has(a, p))
                runs[p] = __ldg(static_cast<const uint4 *>(a.residual) + index(a, p) / BYTES_RUN);
        Numbers scales = {}, bias = {};
        add_floats<float>(scales, a.scales, filter);
        if (a.bias)
            add_floats<float>(bias, a.bias, filter);
        float inverse = 1 / a.conv.y.scale;
#pragma unroll
        for (int p = 0; p < PIXELS; p++) {
            if (!has(a, p))
                return;
            Numbers numbers;
#pragma unroll
            for (int i = 0; i < BYTES_RUN; i++)
                numbers[i] = float(at(p, i)) * scales[i] + bias[i];
            if (is_byte(residual.dtype))
                add_bytes(numbers, runs[p], residual);
            else if (residual.dtype == DTYPE_BF16)
                add_floats<__nv_bfloat16>(numbers, a.residual, index(a, p));
            else if (residual.dtype == DTYPE_FP32)
                add_floats<float>(numbers, a.residual, index(a, p));
            activate_and_store(numbers, a.conv, inverse, a.y, index(a, p));
        }
    }
};

template <typename T, bool SIGNED>
__global__ void __launch_bounds__(T::THREADS, T::BLOCKS)
    convolve_bytes(const __grid_constant__ Arguments a) {
    __shared__ alignas(128) char stages[T::STAGES][T::STAGE_BYTES];
    int first_pixel = int(blockIdx.x) / a.filter_tiles * T::PIXELS;
    int first_filter = int(blockIdx.x) % a.filter_tiles * T::FILTERS;
    int slices = (a.terms + DEPTH - 1) / DEPTH;
    Loader<T> loader(a, first_pixel, first_filter);
    auto load = [&](int slice) {
        if (slice < slices)
            loader.load_next(a, stages[slice % T::STAGES]);
        close_copy_group();
    };
#pragma unroll
    for (int slice = 0; slice < T::STAGES - 1; slice++)
        load(slice);
    Sums<T> sums(a, first_pixel, first_filter);
    sums.prefetch_residual(a);
    for (int slice = 0; slice < slices; slice++) {
        await_copy_groups<T::STAGES - 2>();
        __syncthreads(); // this slice has come, and all have left the one whose place is refilled
        load(slice + T::STAGES - 1);
        sums.template add_slice<SIGNED>(stages[slice % T::STAGES]);
    }
    sums.finish(a);
}

template <typename T> cudaError_t launch_tiles(Arguments a, cudaStream_t stream) {
    a.filter_tiles = int((a.conv.filters + T::FILTERS - 1) / T::FILTERS);
    unsigned blocks = (a.pixels + T::PIXELS - 1) / T::PIXELS * unsigned(a.filter_tiles);
    auto kernel = a.conv.x.dtype == DTYPE_INT8 ? convolve_bytes<T, true> : convolve_bytes<T, false>;
    kernel<<<blocks, T::THREADS, 0, stream>>>(a);
    return cudaGetLastError();
}

} // namespace

cudaError_t byte_conv_launch(const ByteConv *conv, ByteTile tile, const void *const *inputs,
                             void *y, cudaStream_t stream) {
    Arguments a = {};
    a.conv = *conv;
    a.pixels = int(byte_conv_pixels(conv));
    a.terms = int(byte_conv_terms(conv));
    a.x = static_cast<const char *>(inputs[BYTES_X]);
    a.w = static_cast<const char *>(inputs[BYTES_W]);
    a.bias = static_cast<const float *>(inputs[BYTES_BIAS]);
    a.scales = static_cast<const float *>(inputs[BYTES_SCALES]);
    a.sums = static_cast<const int *>(inputs[BYTES_SUMS]);
    a.residual = inputs[BYTES_RESIDUAL];
    a.y = y;
    if (conv->window.channels % BYTES_RUN != 0)
        return launch_tiles<Tile<4, 1, 2, 3, BYTES_SHORT_RUN>>(a, stream);
    switch (tile) {
    case BYTE_TILE_128_128:
        return launch_tiles<Tile<2, 2, 4, 3>>(a, stream);
    case BYTE_TILE_64_64:
        return launch_tiles<Tile<2, 1, 2, 4>>(a, stream);
    case BYTE_TILE_64_128:
        return launch_tiles<Tile<2, 2, 2, 4>>(a, stream);
    case BYTE_TILE_256_64:
        return launch_tiles<Tile<4, 1, 4, 2>>(a, stream);
    default:
        return launch_tiles<Tile<4, 1, 2, 3>>(a, stream);
    }
}
