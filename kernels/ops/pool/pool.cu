// Pooling kernels. They are bound by memory, so a thread takes 16 bytes of channels where it can,
// and issues a whole tile of its window's loads before it uses any of them.
#include "kernels/ops/pool/pool.cuh"

namespace {

constexpr int TILE = 3; // covers the usual 2 x 2 and 3 x 3 windows in one round

// 16-bit floats are compared in pairs, which takes one instruction and no unpacking.
template <typename T> struct Paired { using Type = T; };
template <> struct Paired<__half> { using Type = __half2; };
template <> struct Paired<__nv_bfloat16> { using Type = __nv_bfloat162; };

// Bytes go four at a time.
template <bool SIGNED> struct Quad { unsigned bits; };
template <> struct Paired<int8_t> { using Type = Quad<true>; };
template <> struct Paired<uint8_t> { using Type = Quad<false>; };

template <typename T> __device__ T lowest() {
    if constexpr (std::is_same_v<T, Quad<true>> || std::is_same_v<T, Quad<false>>)
        return {std::is_same_v<T, Quad<true>> ? 0x80808080U : 0};
    else if constexpr (std::is_integral_v<T>)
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

template <bool SIGNED> __device__ Quad<SIGNED> larger(Quad<SIGNED> a, Quad<SIGNED> b) {
    return {SIGNED ? __vmaxs4(a.bits, b.bits) : __vmaxu4(a.bits, b.bits)};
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
        Index image = clip_pool(pooling, pixel, spans);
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

// The first of the largest values, or the first NaN, and its position in the image.
template <typename T, int LANES, typename Index> struct Search {
    static constexpr Index NOWHERE = ~Index(0);
    Maximum<T, LANES> maximum;
    Index found[LANES];

    __device__ Search() {
#pragma unroll
        for (int i = 0; i < LANES; i++)
            found[i] = NOWHERE;
    }

    __device__ void take(Pack<T, LANES> values, Index position) {
#pragma unroll
        for (int i = 0; i < LANES; i++) {
            T &best = maximum.best.lanes[i];
            if (found[i] == NOWHERE || (best == best && !(values.lanes[i] <= best))) {
                best = values.lanes[i];
                found[i] = position;
            }
        }
    }
};

template <typename T, int LANES, typename Index>
__global__ void pool_with_indices(Pooling pooling, Index count, Index width, Index image_size,
                                  const Bits<Pack<T, LANES>> *__restrict__ x,
                                  Bits<Pack<T, LANES>> *y, Pack<int64_t, LANES> *indices) {
    const WindowAxis *axes = pooling.window.axes;
    FOR_EACH_INDEX (index, int64_t(count)) {
        Span<Index> spans[WINDOW_AXES];
        Index pixel = Index(index) / width;
        Index first =
            clip_pool(pooling, pixel, spans) * image_size + (Index(index) - pixel * width);
        auto tap = [&](int i, Index step) {
            return spans[i].input + step * Index(axes[i].dilation);
        };
        Search<T, LANES, Index> search;
        for (Index d = 0; spans[1].count != 0 && spans[2].count != 0 && d < spans[0].count; d++) {
            for (Index h = 0; h < spans[1].count; h++) {
                Index row = (tap(0, d) * Index(axes[1].input) + tap(1, h)) * Index(axes[2].input);
                for (Index w = 0; w < spans[2].count; w++) {
                    Index position = row + tap(2, w);
                    search.take(same_bits<Pack<T, LANES>>(x[first + position * width]), position);
                }
            }
        }
        Pack<int64_t, LANES> flat;
#pragma unroll
        for (int i = 0; i < LANES; i++) {
            Index found = search.found[i];
            if (found != search.NOWHERE && pooling.column_major)
                found = Index(column_major(pooling.window, found));
            flat.lanes[i] =
                found == search.NOWHERE ? -1 : int64_t(first + found * width) * LANES + i;
        }
        indices[index] = flat;
        if (y != nullptr)
            y[index] = same_bits<Bits<Pack<T, LANES>>>(search.maximum.best);
    }
}

template <typename T, int LANES, typename Index>
void launch_search(const Pooling &pooling, const void *x, void *y, void *indices,
                   cudaStream_t stream) {
    using Item = Bits<Pack<T, LANES>>;
    int64_t count = pooling_outputs(&pooling) / LANES;
    int64_t width = pooling.window.channels / LANES;
    pool_with_indices<T, LANES, Index><<<grid_for(count), BLOCK_THREADS, 0, stream>>>(
        pooling, Index(count), Index(width), Index(window_inputs(&pooling.window) * width),
        static_cast<const Item *>(x), static_cast<Item *>(y),
        static_cast<Pack<int64_t, LANES> *>(indices));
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
    with_layout<T>(pooling, [&](auto lanes, auto index) {
        if constexpr (decltype(lanes)::value == 1)
            launch_items<Reducer, T, 1, decltype(index)>(pooling, x, y, stream);
        else
            launch_items<Reducer, Lane, VECTOR_BYTES / sizeof(Lane), uint32_t>(pooling, x, y,
                                                                               stream);
    });
}

template <typename T>
void launch_max(const Pooling &pooling, const void *x, void *y, int64_t *indices,
                cudaStream_t stream) {
    if (indices == nullptr) {
        launch_values<Maximum, T, typename Paired<T>::Type>(pooling, x, y, stream);
        return;
    }
    with_layout<T>(pooling, [&](auto lanes, auto index) {
        launch_search<T, decltype(lanes)::value, decltype(index)>(pooling, x, y, indices, stream);
    });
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
