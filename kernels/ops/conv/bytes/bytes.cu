// ConvolveBytes as an implicit product of pixels by filters, on integer tensor cores.
//
// A block keeps STAGES slices of DEPTH terms in shared memory, and loads the later ones while it
// multiplies the first.
#include "kernels/ops/conv/bytes/instructions.cuh"
#include "kernels/ops/conv/bytes/share.cuh"

extern "C" {
#include "kernels/ops/conv/bytes/launchers.h"
}

namespace {

constexpr int DEPTH = 64, STAGES = 3, GROUPS = 2;

// The warps lie one below another, each with GROUPS times 16 pixels of one band.
template <int WARPS> struct Tile {
    static constexpr int THREADS = 32 * WARPS, PIXELS = 16 * GROUPS * WARPS;
    static constexpr int ROWS_AT_ONCE = THREADS / (DEPTH / VECTOR_BYTES); // that the block loads
};

// Turns each row's vectors round, so that the eight rows of a matrix lie in different banks.
__device__ int place(int row, int byte) {
    return row * DEPTH + (byte ^ (row >> 1 & 3) * VECTOR_BYTES);
}

// The filter that goes in a column of a band.
__device__ int filter_in(int column) {
    return (column & 6) << 3 | (column & 56) >> 2 | (column & 1);
}

// A thread's share of loading the slices, in order: one run of terms, of several rows.
template <typename T> struct Loader {
    static constexpr int PIXELS = T::PIXELS / T::ROWS_AT_ONCE;
    int first_row, byte, first_filter;
    int term, channel, tap_row = 0, tap_column = 0;
    int corner[PIXELS], top[PIXELS], left[PIXELS]; // of each pixel's window

    __device__ Loader(const Arguments &a, int first_pixel, int filter) : first_filter(filter) {
        const WindowAxis &down = a.conv.window.axes[1], &across = a.conv.window.axes[2];
        first_row = int(threadIdx.x) / (DEPTH / VECTOR_BYTES);
        term = channel = byte = int(threadIdx.x) % (DEPTH / VECTOR_BYTES) * VECTOR_BYTES;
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
#pragma unroll
        for (int i = 0; i < PIXELS; i++) {
            char *target = stage + place(first_row + i * T::ROWS_AT_ONCE, byte);
            unsigned column = left[i] + beside;
            unsigned pixel = unsigned(corner[i] + below) * unsigned(across.input) + column;
            if (term < a.terms && unsigned(top[i] + below) < unsigned(down.input) &&
                column < unsigned(across.input))
                copy_vector(target, a.x + uint64_t(pixel) * unsigned(window.channels) + channel);
            else
                fill_vector(target, a.conv.x.zero_point);
        }
    }

    __device__ void load_next(const Arguments &a, char *stage) {
        load_pixels(a, stage);
#pragma unroll
        for (int i = 0; i < BAND / T::ROWS_AT_ONCE; i++) {
            int column = first_row + i * T::ROWS_AT_ONCE;
            int filter = min(first_filter + filter_in(column), int(a.conv.filters) - 1);
            char *target = stage + place(T::PIXELS + column, byte);
            if (term < a.terms)
                copy_vector(target, a.w + int64_t(filter) * a.terms + term);
            else
                fill_vector(target, 0);
        }
        term += DEPTH;
        channel += DEPTH;
    }
};

template <bool SIGNED>
__device__ void add_slice(Share<GROUPS, 16> &share, const char *pixels, const char *filters) {
    int lane = int(threadIdx.x) % 32;
#pragma unroll
    for (int byte = 0; byte < DEPTH; byte += 2 * VECTOR_BYTES) {
        uint32_t a[GROUPS][4], b[4];
#pragma unroll
        for (int i = 0; i < GROUPS; i++)
            load_matrices(a[i],
                          pixels + place(16 * i + lane % 16, byte + lane / 16 * VECTOR_BYTES));
#pragma unroll
        for (int j = 0; j < BAND / 8; j += 2) {
            int column = 8 * (j + lane / 16) + lane % 8;
            load_matrices(b, filters + place(column, byte + lane / 8 % 2 * VECTOR_BYTES));
#pragma unroll
            for (int i = 0; i < GROUPS; i++) {
                multiply<SIGNED>(&share.sums[i][4 * j], a[i], b);
                multiply<SIGNED>(&share.sums[i][4 * j + 4], a[i], b + 2);
            }
        }
    }
}

template <typename T, bool SIGNED>
__global__ void __launch_bounds__(T::THREADS, 512 / T::THREADS)
    convolve_bytes(const __grid_constant__ Arguments a) {
    __shared__ alignas(128) char stages[STAGES][(T::PIXELS + BAND) * DEPTH];
    int first_pixel = int(blockIdx.x) / a.filter_tiles * T::PIXELS;
    int first_filter = int(blockIdx.x) % a.filter_tiles * BAND;
    int slices = (a.terms + DEPTH - 1) / DEPTH, row = int(threadIdx.x) / 32 * 16 * GROUPS;
    Loader<T> loader(a, first_pixel, first_filter);
    auto load = [&](int slice) {
        if (slice < slices)
            loader.load_next(a, stages[slice % STAGES]);
        close_copy_group();
    };
#pragma unroll
    for (int slice = 0; slice < STAGES - 1; slice++)
        load(slice);
    Share<GROUPS, 16> share = {};
    share.start(first_pixel + row, first_filter);
    share.prefetch_residual(a, 0);
    for (int slice = 0; slice < slices; slice++) {
        await_copy_groups<STAGES - 2>();
        __syncthreads(); // this slice has come, and all have left the one whose place is refilled
        load(slice + STAGES - 1);
        const char *stage = stages[slice % STAGES];
        add_slice<SIGNED>(share, stage + row * DEPTH, stage + T::PIXELS * DEPTH);
    }
    share.finish(a);
}

template <typename T> cudaError_t launch_tiles(const Arguments &a, cudaStream_t stream) {
    auto kernel = a.conv.x.dtype == DTYPE_INT8 ? convolve_bytes<T, true> : convolve_bytes<T, false>;
    // Blocks that read the same pixels are neighbours, so that all but the first find them cached.
    unsigned blocks = (a.pixels + T::PIXELS - 1) / T::PIXELS * unsigned(a.filter_tiles);
    kernel<<<blocks, T::THREADS, 0, stream>>>(a);
    return cudaGetLastError();
}

} // namespace

cudaError_t byte_conv_launch(const ByteConv *conv, bool small_tiles, const void *const *inputs,
                             void *y, cudaStream_t stream) {
    Arguments a = arguments_of(*conv, BAND, inputs, y);
    return small_tiles ? launch_tiles<Tile<2>>(a, stream) : launch_tiles<Tile<4>>(a, stream);
}
