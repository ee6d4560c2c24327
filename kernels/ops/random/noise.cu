// Noise on a GPU.
#include "kernels/cuda/common.cuh"

extern "C" {
#include "kernels/ops/random/launchers.h"
}

namespace {

template <typename T> __global__ void fill(Noise noise, const Draws *draws, T *output) {
    uint64_t key = draw_key(noise.seed, draws);
    FOR_EACH_INDEX (index, noise.count)
        output[index] = T(noise_at(&noise, key, index));
}

} // namespace

cudaError_t noise_launch(const Noise *noise, const Draws *draws, void *output,
                         cudaStream_t stream) {
    unsigned grid = grid_for(noise->count);
    if (noise->dtype == DTYPE_FP64)
        fill<<<grid, BLOCK_THREADS, 0, stream>>>(*noise, draws, static_cast<double *>(output));
    else
        fill<<<grid, BLOCK_THREADS, 0, stream>>>(*noise, draws, static_cast<float *>(output));
    return cudaGetLastError();
}
