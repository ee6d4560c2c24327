// Checking a forest, and predicting with it.
#include "kernels/ops/learn/forest/cuda/block.cuh"

namespace {

constexpr int INSPECTED_BY_THREAD = 8;

__global__ void forest_inspect(const __grid_constant__ Forest forest, Inspection *inspection) {
    uint64_t checksum = 0;
    FOR_EACH_INDEX (word, int64_t(forest.word_count))
        checksum += forest_checksum_term(&forest, word);
    checksum = block_reduce(checksum, uint64_t(0), [](uint64_t a, uint64_t b) { return a + b; });
    if (threadIdx.x == 0)
        add_atomically(&inspection->checksum, checksum);
    FOR_EACH_INDEX (item, int64_t(forest_item_count(&forest.header))) {
        if (!forest_item_is_sound(&forest, item)) {
            atomicMin(reinterpret_cast<unsigned long long *>(&inspection->first_flaw),
                      static_cast<unsigned long long>(item));
            return;
        }
    }
}

// A block takes WARP rows down several trees, so that their features stay in its cache.
__global__ void forest_walk(const __grid_constant__ Ballot ballot) {
    uint32_t row = blockIdx.x * WARP + threadIdx.x % WARP, warps = blockDim.x / WARP;
    uint32_t tree = blockIdx.y * warps + threadIdx.x / WARP;
    for (; row < ballot.rows && tree < ballot.trees; tree += gridDim.y * warps)
        if (!ballot_walk(&ballot, tree, row))
            *ballot.too_deep = 1;
}

__global__ void forest_count_votes(const __grid_constant__ Ballot ballot) {
    FOR_EACH_INDEX (row, ballot.rows)
        ballot_count(&ballot, row);
}

} // namespace

cudaError_t forest_launch_inspect(const Forest *forest, Inspection *inspection,
                                  cudaStream_t stream) {
    unsigned grid = grid_for(forest->word_count / INSPECTED_BY_THREAD);
    forest_inspect<<<grid, BLOCK_THREADS, 0, stream>>>(*forest, inspection);
    return cudaGetLastError();
}

cudaError_t forest_launch_vote(const Ballot *ballot, cudaStream_t stream) {
    constexpr unsigned ENOUGH_BLOCKS = 4096, WARPS = BLOCK_THREADS / WARP;
    dim3 grid((ballot->rows + WARP - 1) / WARP);
    grid.y = min((ballot->trees + WARPS - 1) / WARPS, (ENOUGH_BLOCKS + grid.x - 1) / grid.x);
    forest_walk<<<grid, BLOCK_THREADS, 0, stream>>>(*ballot);
    forest_count_votes<<<grid_for(ballot->rows), BLOCK_THREADS, 0, stream>>>(*ballot);
    return cudaGetLastError();
}
