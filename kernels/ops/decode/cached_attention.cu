// CachedAttention on a GPU. A block takes one head of one item, and reads only the keys that are
// filled. A few lanes share each key, so that a warp's loads are whole rows, and each such group
// keeps a running softmax of its own, which the block merges at the end.
#include "kernels/cuda/overlap.cuh"
#include "kernels/cuda/vectors.cuh"
#include "kernels/ops/decode/launchers.h"

namespace {

constexpr int WARP = 32;
constexpr int MOST_WARPS = 16;
constexpr int PIECE = 8; // a lane's elements of a row
constexpr int KEYS_IN_FLIGHT = 4;
constexpr int LINE_BYTES = 128;
constexpr int MOST_PREFETCHED_BYTES = 128 * 1024;

template <typename T> struct alignas(VECTOR_BYTES) Piece { T numbers[PIECE]; };

// A lane's part of any row. ALIGNED says that it is whole or empty, and lies on a vector's bounds.
template <typename T, bool ALIGNED> struct Part {
    static constexpr int VECTORS = sizeof(Piece<T>) / VECTOR_BYTES;
    struct Vectors {
        uint4 bits[VECTORS];
    };
    int first, count;

    __device__ Vectors load(const T *row, bool wanted) const {
        Vectors vectors = {};
        if constexpr (ALIGNED) {
#pragma unroll
            for (int i = 0; i < VECTORS; i++)
                if (wanted && count > 0)
                    vectors.bits[i] = __ldcg(reinterpret_cast<const uint4 *>(row + first) + i);
            return vectors;
        } else {
            Piece<T> piece;
#pragma unroll
            for (int i = 0; i < PIECE; i++)
                piece.numbers[i] = wanted && i < count ? row[first + i] : T(0.0F);
            return same_bits<Vectors>(piece);
        }
    }

    __device__ void store(T *row, Vectors vectors) const {
        Piece<T> piece = same_bits<Piece<T>>(vectors);
#pragma unroll
        for (int i = 0; i < PIECE; i++)
            if (i < count)
                row[first + i] = piece.numbers[i];
    }
};

// A softmax so far, and the values that it has weighed.
struct Mixture {
    float top = -INFINITY, total = 0;
    float sums[PIECE] = {};

    // What scores are taken from. Keys that are all hidden must give 0, not NaN.
    __device__ float base() const {
        return top == -INFINITY ? 0 : top;
    }

    __device__ void raise_top(float score) {
        float earlier = top;
        top = fmaxf(top, score);
        float factor = __expf(earlier - base());
        total *= factor;
#pragma unroll
        for (int i = 0; i < PIECE; i++)
            sums[i] *= factor;
    }

    template <typename T> __device__ void add(float score, Piece<T> value) {
        float weight = __expf(score - base());
        total += weight;
#pragma unroll
        for (int i = 0; i < PIECE; i++)
            sums[i] = fmaf(weight, float(value.numbers[i]), sums[i]);
    }

    __device__ void merge_warp(int lanes) {
        float highest = top;
        for (int distance = lanes; distance < WARP; distance *= 2)
            highest = fmaxf(highest, __shfl_xor_sync(~0U, highest, distance));
        raise_top(highest);
        for (int distance = lanes; distance < WARP; distance *= 2) {
            total += __shfl_xor_sync(~0U, total, distance);
#pragma unroll
            for (int i = 0; i < PIECE; i++)
                sums[i] += __shfl_xor_sync(~0U, sums[i], distance);
        }
    }
};

template <typename T> __device__ float dot(Piece<T> a, Piece<T> b) {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < PIECE; i++)
        sum = fmaf(float(a.numbers[i]), float(b.numbers[i]), sum);
    return sum;
}

template <typename T>
__device__ void merge_block(const CachedAttention &layout, Mixture own, int lanes, T *y) {
    __shared__ float tops[MOST_WARPS], totals[MOST_WARPS];
    extern __shared__ float warp_sums[];
    int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP, warps = blockDim.x / WARP;
    own.merge_warp(lanes);
    tops[warp] = own.top;
    totals[warp] = own.total;
#pragma unroll
    for (int i = 0; i < PIECE; i++)
        if (lane < lanes)
            warp_sums[(warp * lanes + lane) * PIECE + i] = own.sums[i];
    __syncthreads();
    if (int(threadIdx.x) >= layout.head_size)
        return;
#pragma unroll
    for (int i = 0; i < MOST_WARPS; i++)
        own.top = fmaxf(own.top, i < warps ? tops[i] : -INFINITY);
    float sum = 0, total = 0;
#pragma unroll
    for (int i = 0; i < MOST_WARPS; i++) {
        float factor = i < warps ? __expf(tops[i] - own.base()) : 0;
        total = fmaf(factor, i < warps ? totals[i] : 0, total);
        sum = fmaf(factor, i < warps ? warp_sums[i * lanes * PIECE + threadIdx.x] : 0, sum);
    }
    y[threadIdx.x] = T(total == 0 ? layout.unseeing : sum / total);
}

__device__ int read_length(const CachedAttention &layout, const CachedTensors &tensors) {
    int64_t length = *const_cast<const volatile int64_t *>(tensors.length);
    return length < 0 ? 0 : length < layout.capacity ? int(length) : layout.capacity - 1;
}

template <typename T> __device__ void prefetch(const T *keys, const T *values, int64_t count) {
    int64_t all = count * int64_t(sizeof(T));
    int bytes = all < MOST_PREFETCHED_BYTES ? int(all) : MOST_PREFETCHED_BYTES;
    for (int at = threadIdx.x * LINE_BYTES; at < bytes; at += blockDim.x * LINE_BYTES) {
        overlap_prefetch(reinterpret_cast<const char *>(keys) + at);
        overlap_prefetch(reinterpret_cast<const char *>(values) + at);
    }
}

template <typename T, bool ALIGNED>
__global__ void __launch_bounds__(MOST_WARPS *WARP)
    attend_to_cache(CachedAttention layout, CachedTensors tensors, int lanes) {
    overlap_allow();
    int64_t item = blockIdx.x / layout.heads, size = layout.head_size;
    int head = blockIdx.x % layout.heads, sharing = layout.heads / layout.key_heads;
    auto new_head = [=](const void *tensor, HeadsPlace place, int which) {
        return static_cast<const T *>(tensor) + item * place.stride + place.offset + which * size;
    };
    const T *new_key = new_head(tensors.k, layout.k, head / sharing);
    const T *new_value = new_head(tensors.v, layout.v, head / sharing);
    int64_t cached = (item * layout.key_heads + head / sharing) * layout.capacity * size;
    T *keys = static_cast<T *>(tensors.keys) + cached;
    T *values = static_cast<T *>(tensors.values) + cached;
    int64_t bias_row = item * layout.bias_item_stride + head * layout.bias_head_stride;
    int group = threadIdx.x / lanes, groups = blockDim.x / lanes,
        first = threadIdx.x % lanes * PIECE;
    Part<T, ALIGNED> part = {first, layout.head_size - first};
    prefetch(keys, values, read_length(layout, tensors) * size);

    overlap_wait();
    auto query = part.load(new_head(tensors.q, layout.q, head), true);
    int length = read_length(layout, tensors);
    Mixture mixture;
    for (int start = 0; start <= length; start += KEYS_IN_FLIGHT * groups) {
        decltype(query) key[KEYS_IN_FLIGHT], value[KEYS_IN_FLIGHT];
        float scores[KEYS_IN_FLIGHT], sums[KEYS_IN_FLIGHT], top = -INFINITY;
#pragma unroll
        for (int i = 0; i < KEYS_IN_FLIGHT; i++) {
            int row = start + i * groups + group;
            key[i] = part.load(row < length ? keys + row * size : new_key, row <= length);
            value[i] = part.load(row < length ? values + row * size : new_value, row <= length);
            scores[i] = row <= length && tensors.bias ? __ldcg(tensors.bias + bias_row + row) : 0;
        }
#pragma unroll
        for (int i = 0; i < KEYS_IN_FLIGHT; i++)
            sums[i] = dot(same_bits<Piece<T>>(query), same_bits<Piece<T>>(key[i]));
        for (int distance = 1; distance < lanes; distance *= 2) {
#pragma unroll
            for (int i = 0; i < KEYS_IN_FLIGHT; i++)
                sums[i] += __shfl_xor_sync(~0U, sums[i], distance);
        }
#pragma unroll
        for (int i = 0; i < KEYS_IN_FLIGHT; i++) {
            int row = start + i * groups + group;
            scores[i] = row <= length ? fmaf(sums[i], layout.scale, scores[i]) : -INFINITY;
            top = fmaxf(top, scores[i]);
            if (row == length && head % sharing == 0) {
                part.store(keys + row * size, key[i]);
                part.store(values + row * size, value[i]);
            }
        }
        mixture.raise_top(top);
#pragma unroll
        for (int i = 0; i < KEYS_IN_FLIGHT; i++)
            mixture.add(scores[i], same_bits<Piece<T>>(value[i]));
    }
    merge_block(layout, mixture, lanes, static_cast<T *>(tensors.y) + blockIdx.x * size);
}

template <typename T>
cudaError_t launch_heads(const CachedAttention &layout, CachedTensors tensors, int multiprocessors,
                         cudaStream_t stream) {
    int lanes = 1;
    while (lanes * PIECE < layout.head_size)
        lanes *= 2;
    bool aligned = layout.head_size % PIECE == 0;
    for (HeadsPlace place : {layout.q, layout.k, layout.v})
        aligned = aligned && place.stride % PIECE == 0 && place.offset % PIECE == 0;
    unsigned blocks = unsigned(layout.batch * layout.heads);
    unsigned warps = blocks > unsigned(multiprocessors) ? MOST_WARPS / 2 : MOST_WARPS;
    size_t shared_bytes = size_t(warps) * lanes * PIECE * sizeof(float);
    return overlap_launch(aligned ? attend_to_cache<T, true> : attend_to_cache<T, false>,
                          {blocks, warps * WARP, shared_bytes, stream, true}, layout, tensors,
                          lanes);
}

} // namespace

cudaError_t cached_attention_launch(const CachedAttention *layout, CachedTensors tensors,
                                    int multiprocessors, cudaStream_t stream) {
    if (layout->dtype == DTYPE_FP16)
        return launch_heads<__half>(*layout, tensors, multiprocessors, stream);
    if (layout->dtype == DTYPE_BF16)
        return launch_heads<__nv_bfloat16>(*layout, tensors, multiprocessors, stream);
    return launch_heads<float>(*layout, tensors, multiprocessors, stream);
}
