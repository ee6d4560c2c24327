// Dropout's mask. A thread draws one run, and stores it as one word.
#include "kernels/cuda/common.cuh"

extern "C" {
#include "kernels/ops/dropout/mask_kernel.h"
}

namespace {

constexpr int THREAD_RUNS = 4; // which share the work on the key

__global__ void draw_mask(DropoutMask mask, const Draws *draws, uint8_t *kept) {
    uint64_t key = draw_key(mask.seed, draws);
    int64_t whole = mask.count / DROPOUT_RUN;
    FOR_EACH_INDEX (run, whole)
        reinterpret_cast<uint32_t *>(kept)[run] = dropout_draw_run(&mask, key, run);
    if (blockIdx.x == 0 && threadIdx.x < mask.count % DROPOUT_RUN)
        kept[whole * DROPOUT_RUN + threadIdx.x] =
            uint8_t(dropout_draw_run(&mask, key, whole) >> 8 * threadIdx.x);
}

} // namespace

cudaError_t dropout_launch_mask(const DropoutMask *mask, const Draws *draws, void *kept,
                                cudaStream_t stream) {
    unsigned blocks = grid_for(mask->count / (int64_t(DROPOUT_RUN) * THREAD_RUNS));
    draw_mask<<<blocks, BLOCK_THREADS, 0, stream>>>(*mask, draws, static_cast<uint8_t *>(kept));
    return cudaGetLastError();
}
