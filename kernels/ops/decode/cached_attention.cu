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

    // Leaves `vectors` alone unless the row is wanted.
    __device__ void load(Vectors &vectors, const T *row, bool wanted) const {
        if (!wanted || count <= 0)
            return;
        if constexpr (ALIGNED) {
#pragma unroll
            for (int i = 0; i < VECTORS; i++)
                vectors.bits[i] = __ldcg(reinterpret_cast<const uint4 *>(row + first) + i);
        } else {
            Piece<T> piece;
#pragma unroll
            for (int i = 0; i < PIECE; i++)
                piece.numbers[i] = i < count ? __ldcg(row + first + i) : T(0.0F);
            vectors = same_bits<Vectors>(piece);
        }
    }

    __device__ void store(T *row, Vectors vectors) const {
        Piece<T> piece = same_bits<Piece<T>>(vectors);
#pragma unroll
        for (int i = 0; i < (ALIGNED ? VECTORS : PIECE); i++) {
            if (ALIGNED && count > 0)
                reinterpret_cast<uint4 *>(row + first)[i] = vectors.bits[i % VECTORS];
            else if (i < count)
                row[first + i] = piece.numbers[i];
        }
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

// One head of one item, as a thread sees it. In a round, each group of lanes takes a few rows.
template <typename T, bool ALIGNED> struct Head {
    using Vectors = typename Part<T, ALIGNED>::Vectors;
    const CachedAttention &layout;
    int lanes, group, groups;
    Part<T, ALIGNED> part;
    const T *new_query, *new_key, *new_value;
    T *keys, *values;
    const float *bias;
    bool appends; // of the heads that share a cache, the first does
    Vectors query, key[KEYS_IN_FLIGHT], value[KEYS_IN_FLIGHT];
    float biases[KEYS_IN_FLIGHT];

    __device__ Head(const CachedAttention &whole, const CachedTensors &tensors, int lanes_of_row)
        : layout(whole), lanes(lanes_of_row), group(threadIdx.x / lanes),
          groups(blockDim.x / lanes) {
        int64_t item = blockIdx.x / layout.heads, size = layout.head_size;
        int head = blockIdx.x % layout.heads, sharing = layout.heads / layout.key_heads;
        auto new_head = [=](const void *tensor, HeadsPlace place, int which) {
            return static_cast<const T *>(tensor) + item * place.stride + place.offset +
                   which * size;
        };
        int first = threadIdx.x % lanes * PIECE;
        part = {first, layout.head_size - first};
        new_query = new_head(tensors.q, layout.q, head);
        new_key = new_head(tensors.k, layout.k, head / sharing);
        new_value = new_head(tensors.v, layout.v, head / sharing);
        int64_t cached = (item * layout.key_heads + head / sharing) * layout.capacity * size;
        keys = static_cast<T *>(tensors.keys) + cached;
        values = static_cast<T *>(tensors.values) + cached;
        int64_t bias_row = item * layout.bias_item_stride + head * layout.bias_head_stride;
        bias = tensors.bias ? tensors.bias + bias_row : nullptr;
        appends = head % sharing == 0;
    }

    __device__ int64_t offset_of(int row) const {
        return int64_t(row) * layout.head_size;
    }

    // What earlier steps left. Rows from `length` on are zeros.
    __device__ void load_cached(int start, int length) {
#pragma unroll
        for (int i = 0; i < KEYS_IN_FLIGHT; i++) {
            int row = start + i * groups + group;
            key[i] = value[i] = {};
            part.load(key[i], keys + offset_of(row), row < length);
            part.load(value[i], values + offset_of(row), row < length);
        }
    }

    // What this step made.
    __device__ void load_fresh(int start, int length) {
#pragma unroll
        for (int i = 0; i < KEYS_IN_FLIGHT; i++) {
            int row = start + i * groups + group;
            part.load(key[i], new_key, row == length);
            part.load(value[i], new_value, row == length);
            biases[i] = row <= length && bias ? __ldcg(bias + row) : 0;
        }
    }

    __device__ void attend(int start, int length, Mixture &mixture) const {
        float scores[KEYS_IN_FLIGHT], top = -INFINITY;
#pragma unroll
        for (int i = 0; i < KEYS_IN_FLIGHT; i++)
            scores[i] = dot(same_bits<Piece<T>>(query), same_bits<Piece<T>>(key[i]));
        for (int distance = 1; distance < lanes; distance *= 2) {
#pragma unroll
            for (int i = 0; i < KEYS_IN_FLIGHT; i++)
                scores[i] += __shfl_xor_sync(~0U, scores[i], distance);
        }
#pragma unroll
        for (int i = 0; i < KEYS_IN_FLIGHT; i++) {
            int row = start + i * groups + group;
            scores[i] = row <= length ? fmaf(scores[i], layout.scale, biases[i]) : -INFINITY;
            top = fmaxf(top, scores[i]);
            if (row == length && appends) {
                part.store(keys + offset_of(row), key[i]);
                part.store(values + offset_of(row), value[i]);
            }
        }
        mixture.raise_top(top);
#pragma unroll
        for (int i = 0; i < KEYS_IN_FLIGHT; i++)
            mixture.add(scores[i], same_bits<Piece<T>>(value[i]));
    }
};

// Rows below any length that has been stored are final. So the first round's are fetched before
// the wait, by a length that may be the last step's, and again only if it was.
template <typename T, bool ALIGNED>
__global__ void __launch_bounds__(MOST_WARPS *WARP)
    attend_to_cache(CachedAttention layout, CachedTensors tensors, int lanes) {
    overlap_allow();
    Head<T, ALIGNED> head(layout, tensors, lanes);
    int guess = read_length(layout, tensors), round = KEYS_IN_FLIGHT * head.groups;
    head.load_cached(0, guess);
    prefetch(head.keys + head.offset_of(round), head.values + head.offset_of(round),
             head.offset_of(max(guess - round, 0)));
    head.query = {};

    overlap_wait();
    head.part.load(head.query, head.new_query, true);
    head.load_fresh(0, guess);
    int length = read_length(layout, tensors);
    Mixture mixture;
    for (int start = 0; start <= length; start += round) {
        if (start > 0 || length != guess) {
            head.load_cached(start, length);
            head.load_fresh(start, length);
        }
        head.attend(start, length, mixture);
    }
    merge_block(layout, mixture, lanes, static_cast<T *>(tensors.y) + head.offset_of(blockIdx.x));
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
