// Bringing operands to the layout and sizes that tensor cores need, and their result back.
#include "kernels/ops/matmul/result.cuh"

namespace {

constexpr int TILE = 32;
constexpr int LINES_AT_ONCE = BLOCK_THREADS / TILE;

// A block passes tiles through shared memory, so that a warp reads neighbours and writes
// neighbours whichever way round the source is stored.
template <typename T>
__global__ void pad_matrices(Padding p, const T *source, T *target, int64_t down, int64_t across) {
    __shared__ uint32_t tile[TILE][TILE + 1];
    int lane = int(threadIdx.x % TILE), first_line = int(threadIdx.x / TILE);
    for (int64_t index = blockIdx.x; index < p.count * down * across; index += gridDim.x) {
        int64_t left = index % across * TILE, top = index / across % down * TILE;
        int64_t matrix = index / across / down;
        const T *from = source + matrix * p.rows * p.columns;
        T *to = target + matrix * p.padded_rows * p.padded_columns;
#pragma unroll
        for (int step = 0; step < TILE; step += LINES_AT_ONCE) {
            int line = first_line + step;
            int y = p.transposed ? lane : line, x = p.transposed ? line : lane;
            int64_t row = top + y, column = left + x;
            int64_t at = p.transposed ? column * p.rows + row : row * p.columns + column;
            tile[y][x] = row < p.rows && column < p.columns ? from[at] : 0;
        }
        __syncthreads();
        for (int line = first_line; line < TILE; line += LINES_AT_ONCE)
            if (top + line < p.padded_rows && left + lane < p.padded_columns)
                to[(top + line) * p.padded_columns + left + lane] = T(tile[line][lane]);
        __syncthreads();
    }
}

template <typename T>
void launch_pad(const Padding &p, const void *source, void *target, cudaStream_t stream) {
    int64_t down = (p.padded_rows + TILE - 1) / TILE, across = (p.padded_columns + TILE - 1) / TILE;
    unsigned blocks = grid_for(p.count * down * across * BLOCK_THREADS);
    pad_matrices<T><<<blocks, BLOCK_THREADS, 0, stream>>>(p, static_cast<const T *>(source),
                                                          static_cast<T *>(target), down, across);
}

template <typename Sum, typename Narrow>
__global__ void crop_sums(ProductLayout layout, ProductData data, const void *sums,
                          int64_t padded_rows, int64_t padded_columns) {
    FOR_EACH_INDEX (index, layout.batches * layout.m * layout.n) {
        int64_t column = index % layout.n, line = index / layout.n;
        int64_t row = line / layout.m * padded_rows + line % layout.m;
        Sum sum = static_cast<const Sum *>(sums)[row * padded_columns + column];
        Sum addend = load_addend<Narrow, Sum>(layout, data, column, index);
        store_result<Narrow>(layout, data, index, sum, addend);
    }
}

} // namespace

cudaError_t product_pad_launch(const Padding *padding, const void *source, void *target,
                               cudaStream_t stream) {
    if (padding->element_bytes == 1)
        launch_pad<uint8_t>(*padding, source, target, stream);
    else
        launch_pad<uint32_t>(*padding, source, target, stream);
    return cudaGetLastError();
}

cudaError_t product_crop_launch(const ProductLayout *layout, ProductData data, const void *sums,
                                int64_t padded_rows, int64_t padded_columns, cudaStream_t stream) {
    auto kernel = layout->output == DTYPE_INT32 ? crop_sums<uint32_t, uint32_t>
                                                : crop_sums<float, __nv_bfloat16>;
    unsigned blocks = grid_for(layout->batches * layout->m * layout->n);
    kernel<<<blocks, BLOCK_THREADS, 0, stream>>>(*layout, data, sums, padded_rows, padded_columns);
    return cudaGetLastError();
}
