// Permutes a tensor through shared memory: a block reads a tile in the source's order, and writes
// it in the target's. Offsets within a tile are the same for all tiles, so a thread works its own
// out once, and keeps them in registers.
#include "kernels/ops/linalg/contract/loops.cuh"

namespace {

constexpr int ITEMS = TILE_MAX_SIZE / STROKE_THREADS;
constexpr int MOST_BLOCKS = 2048;

// Spreads places that lie a power of two apart over the banks.
__device__ uint32_t padded(uint32_t place) {
    return place + place / 32;
}

template <typename T>
__global__ void __launch_bounds__(STROKE_THREADS, sizeof(T) == 4   ? 4
                                                  : sizeof(T) == 8 ? 3
                                                                   : 2)
    permute_kernel(const __grid_constant__ WaveArguments wave) {
    __shared__ T tile[TILE_MAX_SIZE + TILE_MAX_SIZE / 32];
    overlap_allow();
    const Stroke &stroke = wave.first;
    const Loop *loops = fetch_loops(wave.loops, stroke);
    T *data[ROLE_COUNT];
    find_operands(wave, stroke, loops, data);

    // The loops give the points in the target's order. Their sources are sorted through the tile.
    const int count = (stroke.tile_size + STROKE_THREADS - 1 - int(threadIdx.x)) / STROKE_THREADS;
    uint32_t within[ITEMS][ROLE_COUNT], *sources = reinterpret_cast<uint32_t *>(tile);
    locate(loops, stroke.tile_loops, uint32_t(threadIdx.x), uint32_t(STROKE_THREADS), within);
    for (int item = 0; item < ITEMS; item++)
        if (item < count)
            sources[within[item][ROLE_B]] = within[item][ROLE_A];
    __syncthreads();
    for (int item = 0; item < ITEMS; item++) {
        within[item][ROLE_B] = padded(within[item][ROLE_B]);
        if (item < count)
            within[item][ROLE_A] = sources[threadIdx.x + item * STROKE_THREADS];
    }

    overlap_wait();
    const uint64_t tiles = stroke.outputs / stroke.tile_size;
    for (uint64_t number = blockIdx.x; number < tiles; number += gridDim.x) {
        uint64_t start[1][ROLE_COUNT];
        locate(loops + stroke.tile_loops, stroke.kept_loops - stroke.tile_loops, number,
               uint64_t(0), start);
        const T *source = data[ROLE_A] + start[0][ROLE_A];
        T *target = data[ROLE_C] + start[0][ROLE_C], values[ITEMS] = {};
        for (int item = 0; item < ITEMS; item++)
            if (item < count)
                values[item] = source[within[item][ROLE_A]];
        __syncthreads();
        for (int item = 0; item < ITEMS; item++)
            tile[padded(threadIdx.x + item * STROKE_THREADS)] = values[item];
        __syncthreads();
        for (int item = 0; item < ITEMS; item++)
            if (item < count)
                target[within[item][ROLE_C]] = tile[within[item][ROLE_B]];
    }
}

} // namespace

cudaError_t permute_launch(size_t element_bytes, const WaveArguments *arguments,
                           cudaStream_t stream) {
    const int64_t tiles = arguments->first.outputs / arguments->first.tile_size;
    const OverlapLaunch how = {unsigned(tiles < MOST_BLOCKS ? tiles : MOST_BLOCKS), STROKE_THREADS,
                               0, stream, arguments->overlaps};
    if (element_bytes == sizeof(float))
        return overlap_launch(permute_kernel<float>, how, *arguments);
    if (element_bytes == sizeof(float2))
        return overlap_launch(permute_kernel<float2>, how, *arguments);
    return overlap_launch(permute_kernel<float4>, how, *arguments);
}
