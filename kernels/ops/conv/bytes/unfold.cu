// UnfoldRows on a GPU. A thread writes one vector, from the five aligned words that hold it.
#include "kernels/cuda/vectors.cuh"

extern "C" {
#include "kernels/ops/conv/bytes/launchers.h"
}

namespace {

constexpr int WORDS = VECTOR_BYTES / sizeof(uint32_t);

__device__ uint4 load_unaligned(const uint8_t *bytes) {
    unsigned skipped = reinterpret_cast<uintptr_t>(bytes) % sizeof(uint32_t);
    const uint32_t *aligned = reinterpret_cast<const uint32_t *>(bytes - skipped);
    Pack<uint32_t, WORDS> words;
#pragma unroll
    for (int i = 0; i < WORDS; i++)
        words.lanes[i] = __funnelshift_r(aligned[i], aligned[i + 1], 8 * skipped);
    return same_bits<uint4>(words);
}

__global__ void unfold_rows(Unfolding unfolding, const uint8_t *__restrict__ x, uint4 *y) {
    unsigned parts = unsigned(unfolding.width) / VECTOR_BYTES;
    unsigned row_vectors = unsigned(unfolding.windows) * parts;
    unsigned vector = blockIdx.x * blockDim.x + threadIdx.x;
    int first = int(vector / parts * unfolding.step - unfolding.before) +
                int(vector % parts) * VECTOR_BYTES;
    bool is_inside = first >= 0 && first + VECTOR_BYTES + 4 <= unfolding.row_bytes;
    for (int64_t r = blockIdx.y; vector < row_vectors && r < unfolding.rows; r += gridDim.y) {
        const uint8_t *row = x + r * unfolding.row_bytes;
        if (is_inside) {
            y[r * row_vectors + vector] = load_unaligned(row + first);
            continue;
        }
        Pack<uint8_t, VECTOR_BYTES> bytes;
#pragma unroll
        for (int i = 0; i < VECTOR_BYTES; i++)
            bytes.lanes[i] = unfolding_byte(&unfolding, row, first + i);
        y[r * row_vectors + vector] = same_bits<uint4>(bytes);
    }
}

} // namespace

cudaError_t unfold_rows_launch(const Unfolding *unfolding, const void *x, void *y,
                               cudaStream_t stream) {
    constexpr int64_t most_rows = 4096;
    dim3 grid(grid_for(unfolding->windows * unfolding->width / VECTOR_BYTES),
              unsigned(unfolding->rows < most_rows ? unfolding->rows : most_rows));
    unfold_rows<<<grid, BLOCK_THREADS, 0, stream>>>(*unfolding, static_cast<const uint8_t *>(x),
                                                    static_cast<uint4 *>(y));
    return cudaGetLastError();
}
