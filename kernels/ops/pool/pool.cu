// Pooling kernels. They are bound by memory, so a thread takes 16 bytes of channels where it can,
// and issues a whole tile of its window's loads before it uses any of them.
#include <type_traits>

#include "kernels/ops/window/window.cuh"

extern "C" {
#include "kernels/ops/pool/pool_kernel.h"
}

namespace {

constexpr int TILE = 3; // covers the usual 2 x 2 and 3 x 3 windows in one round
constexpr int VECTOR_BYTES = 16;

template <typename T, int LANES> struct alignas(sizeof(T) * LANES) Pack { T lanes[LANES]; };

// Assigning a Pack of pairs would copy them one at a time, so whole vectors move as uint4.
template <typename Item> using Bits = std::conditional_t<sizeof(Item) == VECTOR_BYTES, uint4, Item>;

// `from` is a copy: through a reference, memcpy would read device memory a byte at a time.
template <typename To, typename From> __device__ To same_bits(From from) {
    To to;
    memcpy(static_cast<void *>(&to), &from, sizeof to);
    return to;
}

// 16-bit floats are compared in pairs, which takes one instruction and no unpacking.
template <typename T> struct Paired { using Type = T; };
template <> struct Paired<__half> { using Type = __half2; };
template <> struct Paired<__nv_bfloat16> { using Type = __nv_bfloat162; };

template <typename T> __device__ T lowest() {
    if constexpr (std::is_integral_v<T>)
        return std::is_signed_v<T> ? T(INT8_MIN) : T(0);
    else if constexpr (std::is_same_v<T, __half2> || std::is_same_v<T, __nv_bfloat162>)
        return T(-INFINITY, -INFINITY);
    else
        return T(-INFINITY);
}

// The larger of two values; NaN if either is.
template <typename T> __device__ T larger(T a, T b) {
    if constexpr (std::is_same_v<T, __half2> || std::is_same_v<T, __nv_bfloat162>)
        return __hmax2_nan(a, b);
    else
        return b > a || b != b ? b : a;
}

template <typename T, int LANES> struct Maximum {
    Pack<T, LANES> best;

    __device__ Maximum() {
#pragma unroll
        for (int i = 0; i < LANES; i++)
            best.lanes[i] = lowest<T>();
    }

    __device__ void take(const Pack<T, LANES> &pack, bool /* a repeat changes nothing */) {
#pragma unroll
        for (int i = 0; i < LANES; i++)
            best.lanes[i] = larger(best.lanes[i], pack.lanes[i]);
    }

    template <typename Index> __device__ Pack<T, LANES> finish(PoolKind, const Span<Index> *) {
        return best;
    }
};

template <typename T, int LANES> struct Average {
    using Wide = typename Widened<T>::Type;
    Wide sums[LANES] = {};

    __device__ void take(const Pack<T, LANES> &pack, bool repeat) {
#pragma unroll
        for (int i = 0; i < LANES; i++)
            sums[i] += repeat ? 0 : Wide(pack.lanes[i]);
    }

    template <typename Index>
    __device__ Pack<T, LANES> finish(PoolKind kind, const Span<Index> *spans) {
        Wide count = 1;
#pragma unroll
        for (int i = 0; i < WINDOW_AXES; i++)
            count *= Wide(kind == POOL_AVERAGE_PADDED ? spans[i].padded : spans[i].count);
        Pack<T, LANES> means;
#pragma unroll
        for (int i = 0; i < LANES; i++)
            means.lanes[i] = T(count == 0 ? count : sums[i] / count);
        return means;
    }
};

// Takes in the `rows` x `columns` taps that start at x[first]. Where a tile overhangs them
// it repeats the last, so that no branch comes between its loads.
template <typename Item, typename Reducer, typename Index>
__device__ void take_plane(Reducer &reducer, const Bits<Item> *__restrict__ x, Index first,
                           Index rows, Index row_step, Index columns, Index column_step) {
    for (Index row = 0; row < rows; row += TILE) {
        for (Index column = 0; column < columns; column += TILE) {
            Item tile[TILE * TILE];
#pragma unroll
            for (int i = 0; i < TILE * TILE; i++) {
                Index h = min(row + i / TILE, rows - 1);
                Index w = min(column + i % TILE, columns - 1);
                tile[i] = same_bits<Item>(x[first + h * row_step + w * column_step]);
            }
#pragma unroll
            for (int i = 0; i < TILE * TILE; i++)
                reducer.take(tile[i], row + i / TILE >= rows || column + i % TILE >= columns);
        }
    }
}

// `width` is the number of items, each a Pack of channels, at one position. Asking for only four
// blocks on a multiprocessor leaves the compiler the registers to hold a whole tile.
template <typename Reducer, typename Item, typename Index>
__global__ void __launch_bounds__(BLOCK_THREADS, 4)
    pool(Pooling pooling, Index count, Index width, const Bits<Item> *__restrict__ x,
         Bits<Item> *__restrict__ y) {
    const WindowAxis *axes = pooling.window.axes;
    Index row_size = Index(axes[2].input) * width;
    Index plane_size = Index(axes[1].input) * row_size;
    FOR_EACH_INDEX (index, int64_t(count)) {
        Span<Index> spans[WINDOW_AXES];
        Index pixel = Index(index) / width;
        Index image = clip_window(pooling.window, pixel, spans);
        Index first = (image * Index(axes[0].input) + spans[0].input) * plane_size +
                      spans[1].input * row_size + spans[2].input * width +
                      (Index(index) - pixel * width);
        Index planes = spans[1].count == 0 || spans[2].count == 0 ? 0 : spans[0].count;
        Reducer reducer;
        for (Index d = 0; d < planes; d++)
            take_plane<Item>(reducer, x, first + d * Index(axes[0].dilation) * plane_size,
                             spans[1].count, Index(axes[1].dilation) * row_size, spans[2].count,
                             Index(axes[2].dilation) * width);
        y[index] = same_bits<Bits<Item>>(reducer.finish(pooling.kind, spans));
    }
}

__device__ int64_t column_major(const Window &window, int64_t position) {
    int64_t result = 0;
#pragma unroll
    for (int i = WINDOW_AXES - 1; i >= 0; i--) {
        result = result * window.axes[i].input + position % window.axes[i].input;
        position /= window.axes[i].input;
    }
    return result;
}

// Finds the first of the largest values, or the first NaN.
template <typename T>
__global__ void pool_with_indices(Pooling pooling, int64_t count, int64_t image_size,
                                  const T *__restrict__ x, T *y, int64_t *indices) {
    int64_t channels = pooling.window.channels;
    FOR_EACH_INDEX (index, count) {
        Span<uint64_t> spans[WINDOW_AXES];
        int64_t image = clip_window<uint64_t>(pooling.window, index / channels, spans);
        int64_t first = image * image_size + index % channels;
        T best = lowest<T>();
        int64_t found = -1;
        for_each_tap(pooling.window, spans, [&](int64_t input, int64_t) {
            T value = x[first + input * channels];
            if (found < 0 || (best == best && !(value <= best))) {
                best = value;
                found = input;
            }
        });
        if (found >= 0 && pooling.column_major)
            found = column_major(pooling.window, found);
        indices[index] = found < 0 ? -1 : first + found * channels;
        if (y != nullptr)
            y[index] = best;
    }
}

bool fits_32_bits(const Pooling &pooling) {
    const Window &window = pooling.window;
    for (const WindowAxis &axis : window.axes) {
        if (axis.pad_begin + axis.input + axis.pad_end > INT32_MAX)
            return false;
    }
    return window.batch * window_inputs(&window) * window.channels <= INT32_MAX &&
           pooling_outputs(&pooling) <= INT32_MAX;
}

template <template <typename, int> class Reducer, typename T, int LANES, typename Index>
void launch_items(const Pooling &pooling, const void *x, void *y, cudaStream_t stream) {
    using Item = Pack<T, LANES>;
    int64_t channels = sizeof(Item) / dtype_size(pooling.dtype);
    int64_t count = pooling_outputs(&pooling) / channels;
    pool<Reducer<T, LANES>, Item><<<grid_for(count), BLOCK_THREADS, 0, stream>>>(
        pooling, Index(count), Index(pooling.window.channels / channels),
        static_cast<const Bits<Item> *>(x), static_cast<Bits<Item> *>(y));
}

// `Lane` is what a 16-byte vector of T is cut into.
template <template <typename, int> class Reducer, typename T, typename Lane = T>
void launch_values(const Pooling &pooling, const void *x, void *y, cudaStream_t stream) {
    if (!fits_32_bits(pooling))
        launch_items<Reducer, T, 1, uint64_t>(pooling, x, y, stream);
    else if (pooling.window.channels * sizeof(T) % VECTOR_BYTES == 0)
        launch_items<Reducer, Lane, VECTOR_BYTES / sizeof(Lane), uint32_t>(pooling, x, y, stream);
    else
        launch_items<Reducer, T, 1, uint32_t>(pooling, x, y, stream);
}

template <typename T>
void launch_max(const Pooling &pooling, const void *x, void *y, int64_t *indices,
                cudaStream_t stream) {
    if (indices == nullptr) {
        launch_values<Maximum, T, typename Paired<T>::Type>(pooling, x, y, stream);
        return;
    }
    int64_t count = pooling_outputs(&pooling);
    pool_with_indices<<<grid_for(count), BLOCK_THREADS, 0, stream>>>(
        pooling, count, window_inputs(&pooling.window) * pooling.window.channels,
        static_cast<const T *>(x), static_cast<T *>(y), indices);
}

} // namespace

cudaError_t pool_launch(const Pooling *pooling, const void *x, void *y, int64_t *indices,
                        cudaStream_t stream) {
    if (pooling->dtype == DTYPE_INT8 || pooling->dtype == DTYPE_UINT8) {
        auto launch = pooling->dtype == DTYPE_INT8 ? launch_max<int8_t> : launch_max<uint8_t>;
        launch(*pooling, x, y, indices, stream);
        return cudaGetLastError();
    }
    return with_float_type(pooling->dtype, [&](auto zero) {
        if (pooling->kind == POOL_MAX)
            launch_max<decltype(zero)>(*pooling, x, y, indices, stream);
        else
            launch_values<Average, decltype(zero)>(*pooling, x, y, stream);
    });
}
