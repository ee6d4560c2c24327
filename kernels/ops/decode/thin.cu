// A product of a few rows and a large weight, on tensor cores. Its time is that of fetching the
// weight, so a block asks for all of its share at once, before the kernel ahead of it has even
// finished. Its warps split the inputs between them, and add up their sums in shared memory.
#include <algorithm>

#include "kernels/cuda/overlap.cuh"
#include "kernels/ops/decode/thin_norm.cuh"
#include "kernels/ops/epilogue.cuh"

namespace {

constexpr int RESULTS_PER_THREAD = 2;

// A thread's results within a group of FEATURES features.
template <typename T, int FEATURES> struct Results {
    // As bits, since converting them would wait for the loads.
    uint32_t biases[RESULTS_PER_THREAD], residuals[RESULTS_PER_THREAD];

    // Calls visit(i, place in the group, feature, index in Y) for each.
    template <typename Visit>
    static __device__ void each(const ThinLayout &layout, int group, Visit visit) {
#pragma unroll
        for (int i = 0; i < RESULTS_PER_THREAD; i++) {
            int place = int(i * blockDim.x + threadIdx.x);
            int row = place / FEATURES, feature = group * FEATURES + place % FEATURES;
            if (row < layout.rows && feature < layout.outputs)
                visit(i, place, feature, int64_t(row) * layout.outputs + feature);
        }
    }

    static __device__ void prefetch(const ThinLayout &layout, const ThinData &data, int group) {
        size_t size = layout.wide_y ? sizeof(float) : sizeof(T);
        int feature = group * FEATURES + int(threadIdx.x);
        if (data.addends.bias && threadIdx.x < FEATURES && feature < layout.outputs)
            overlap_prefetch(static_cast<const char *>(data.addends.bias) + feature * size);
    }

    static __device__ uint32_t load_bits(const ThinLayout &layout, const void *addend,
                                         int64_t index) {
        if (!addend)
            return 0;
        return layout.wide_y ? __ldcg(static_cast<const uint32_t *>(addend) + index)
                             : __ldcg(static_cast<const uint16_t *>(addend) + index);
    }

    static __device__ float number(const ThinLayout &layout, uint32_t bits) {
        return layout.wide_y ? same_bits<float>(bits) : float(same_bits<T>(uint16_t(bits)));
    }

    __device__ void load(const ThinLayout &layout, const ThinData &data, int group) {
        each(layout, group, [&](int i, int, int feature, int64_t index) {
            biases[i] = load_bits(layout, data.addends.bias, feature);
            residuals[i] = load_bits(layout, data.addends.residual, index);
        });
    }

    // `sums` is [warps, rows, FEATURES].
    __device__ void store(const ThinLayout &layout, const ThinData &data, int group,
                          const float *sums) const {
        each(layout, group, [&](int i, int place, int, int64_t index) {
            float sum = 0;
#pragma unroll
            for (int warp = 0; warp < MOST_WARPS; warp++)
                if (warp < int(blockDim.x / WARP))
                    sum += sums[warp * layout.rows * FEATURES + place];
            float addend = number(layout, biases[i]) + number(layout, residuals[i]);
            sum = epilogue_activate<float>(layout.activation, fmaf(layout.alpha, sum, addend));
            if (layout.wide_y)
                static_cast<float *>(data.y)[index] = sum;
            else
                static_cast<T *>(data.y)[index] = T(sum);
        });
    }
};

template <int TILES, int HALVES>
__device__ void share_sums(const ThinLayout &layout, const TileSums *tiles, float *sums) {
#pragma unroll
    for (int half = 0; half < HALVES; half++) {
        int row = half * TILE + lane_row();
        float *first = sums + (threadIdx.x / WARP * layout.rows + row) * TILES * TILE;
#pragma unroll
        for (int tile = 0; tile < TILES; tile++)
            if (row < layout.rows)
                reinterpret_cast<float2 *>(first + tile * TILE)[threadIdx.x % QUAD] = {
                    tiles[tile].numbers[half][0], tiles[tile].numbers[half][1]};
    }
}

template <typename T, int HALVES, int CHUNKS>
__device__ void load_normed(const ThinLayout &layout, const ThinData &data, const float4 *staged,
                            Rows<T, HALVES, CHUNKS> &rows) {
    NormedRows<T, HALVES, CHUNKS> wide;
    if (layout.wide_x)
        wide.template load<float>(layout, data);
    else
        wide.template load<T>(layout, data);
    wide.normalise(layout, staged, rows);
}

template <typename T, int TILES, int CHUNKS, int HALVES, bool NORMED>
__global__ void __launch_bounds__(MOST_WARPS *WARP)
    multiply_thin(ThinLayout layout, ThinData data, int groups, int passes) {
    extern __shared__ float4 thin_memory[];
    float *sums = reinterpret_cast<float *>(thin_memory) + (NORMED ? 2 * layout.inputs : 0);
    Weights<T, TILES, CHUNKS> weights;
    Rows<T, HALVES, CHUNKS> rows;
    Results<T, TILES * TILE> results;
    overlap_allow();
    weights.load(layout, data, blockIdx.x, 0);
    results.prefetch(layout, data, blockIdx.x);
    if constexpr (NORMED)
        stage_affine(layout, data, thin_memory);

    overlap_wait();
    results.load(layout, data, blockIdx.x);
    if constexpr (NORMED)
        load_normed(layout, data, thin_memory, rows);
    else
        rows.load(layout, data, 0);
    for (int group = blockIdx.x;; group += gridDim.x) {
        TileSums tiles[TILES] = {};
        for (int pass = 0; pass < passes; pass++) {
#pragma unroll
            for (int piece = 0; piece < CHUNKS * TILES; piece++) {
                int chunk = piece / TILES, tile = piece % TILES;
                multiply_tile<T>(tiles[tile], rows.pieces[0][chunk],
                                 HALVES > 1 ? rows.pieces[HALVES - 1][chunk] : uint4{},
                                 weights.pieces[tile][chunk]);
            }
            int next_pass = pass + 1 < passes ? pass + 1 : 0;
            int next_group = next_pass > 0 ? group : group + int(gridDim.x);
            if (next_group >= groups)
                break;
            weights.load(layout, data, next_group, next_pass);
            if (!NORMED && passes > 1)
                rows.load(layout, data, next_pass);
        }
        share_sums<TILES, HALVES>(layout, tiles, sums);
        __syncthreads();
        results.store(layout, data, group, sums);
        if (group + int(gridDim.x) >= groups)
            break;
        results.load(layout, data, group + int(gridDim.x));
        __syncthreads();
    }
}

int divide_up(int a, int b) {
    return (a + b - 1) / b;
}

template <typename T, int TILES, int CHUNKS, int HALVES, bool NORMED>
cudaError_t launch_tiles(const ThinLayout &layout, ThinData data, int multiprocessors,
                         cudaStream_t stream) {
    static_assert(!NORMED || MOST_WARPS * CHUNKS * CHUNK == THIN_MAX_NORMED_INPUTS);
    int results = layout.rows * TILES * TILE, shares = divide_up(layout.inputs, CHUNKS * CHUNK);
    int passes = divide_up(shares, MOST_WARPS);
    int warps = std::max(divide_up(shares, passes), divide_up(results, RESULTS_PER_THREAD * WARP));
    int groups = divide_up(layout.outputs, TILES * TILE);
    // As many blocks as can run at once, whatever registers they take.
    int blocks = std::min(groups, multiprocessors * (MOST_WARPS / warps));
    size_t floats = size_t(warps) * results + (NORMED ? 2 * layout.inputs : 0);
    return overlap_launch(multiply_thin<T, TILES, CHUNKS, HALVES, NORMED>,
                          {unsigned(blocks), unsigned(warps * WARP), floats * sizeof(float), stream,
                           layout.starts_early},
                          layout, data, groups, passes);
}

// Each block reads all of X, so groups are wide unless that would leave the device idle. The sizes
// are the fastest for GPT-2's layers on an H200.
template <typename T, int HALVES>
cudaError_t launch_halves(const ThinLayout &layout, ThinData data, int multiprocessors,
                          cudaStream_t stream) {
    constexpr int long_row = 1024;
    if (layout.norm != THIN_NORM_NONE)
        return launch_tiles<T, 2, 3, HALVES, true>(layout, data, multiprocessors, stream);
    if (layout.outputs > 2 * TILE * multiprocessors)
        return launch_tiles<T, 3, 3, HALVES, false>(layout, data, multiprocessors, stream);
    if (layout.inputs > long_row) // fewer warps, as far as registers allow
        return launch_tiles<T, 1, 12 / HALVES, HALVES, false>(layout, data, multiprocessors,
                                                              stream);
    return launch_tiles<T, 1, 6, HALVES, false>(layout, data, multiprocessors, stream);
}

template <typename T>
cudaError_t launch_typed(const ThinLayout &layout, ThinData data, int multiprocessors,
                         cudaStream_t stream) {
    return layout.rows > TILE ? launch_halves<T, 2>(layout, data, multiprocessors, stream)
                              : launch_halves<T, 1>(layout, data, multiprocessors, stream);
}

} // namespace

cudaError_t thin_launch(const ThinLayout *layout, ThinData data, int multiprocessors,
                        cudaStream_t stream) {
    if (layout->dtype == DTYPE_FP16)
        return launch_typed<__half>(*layout, data, multiprocessors, stream);
    return launch_typed<__nv_bfloat16>(*layout, data, multiprocessors, stream);
}
