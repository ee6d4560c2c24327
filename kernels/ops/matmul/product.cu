// Our own GPU kernels for Product: one for a few rows against a weight, and one that takes
// anything.
#include <cuda_fp8.h>

#include "kernels/cuda/overlap.cuh"
#include "kernels/ops/matmul/result.cuh"

namespace {

template <typename T, typename Sum, typename Narrow>
__global__ void multiply_plain(ProductLayout layout, ProductData data, MatrixSteps a_steps,
                               MatrixSteps b_steps) {
    const T *a = static_cast<const T *>(data.a), *b = static_cast<const T *>(data.b);
    FOR_EACH_INDEX (index, layout.batches * layout.m * layout.n) {
        int64_t column = index % layout.n, row = index / layout.n % layout.m;
        int64_t batch = index / layout.n / layout.m;
        int64_t in_a = batch * layout.stride_a + row * a_steps.row;
        int64_t in_b = batch * layout.stride_b + column * b_steps.column;
        Sum sum = 0;
        for (int64_t i = 0; i < layout.k; i++)
            sum += Sum(a[in_a + i * a_steps.column]) * Sum(b[in_b + i * b_steps.row]);
        Sum addend = load_addend<Narrow, Sum>(layout, data, column, index);
        store_result<Narrow>(layout, data, index, sum, addend);
    }
}

template <typename T, typename Sum, typename Narrow = T>
void launch_plain(const ProductLayout &layout, ProductData data, cudaStream_t stream) {
    unsigned blocks = grid_for(layout.batches * layout.m * layout.n);
    multiply_plain<T, Sum, Narrow><<<blocks, BLOCK_THREADS, 0, stream>>>(
        layout, data, matrix_steps(layout.m, layout.k, layout.transpose_a),
        matrix_steps(layout.k, layout.n, layout.transpose_b));
}

constexpr int WARP = 32;
constexpr int GEMV_WARPS = 4; // small blocks, so that a thousand features fill the device
constexpr int GEMV_THREADS = GEMV_WARPS * WARP;
constexpr int LOADS_IN_FLIGHT = 8; // with these a warp covers 4 KiB of a row at once

// Past the end of the row it gives zeros, which keeps branches out of the way of the loads.
__device__ uint4 load_chunk(const uint4 *row, int chunk, int chunks) {
    return chunk < chunks ? row[chunk] : uint4{};
}

template <typename T> __device__ float add_products(float sum, uint4 a, uint4 b) {
    constexpr int count = GEMV_LOAD_BYTES / sizeof(T);
    T left[count], right[count];
    memcpy(static_cast<void *>(left), &a, sizeof left);
    memcpy(static_cast<void *>(right), &b, sizeof right);
#pragma unroll
    for (int i = 0; i < count; i++)
        sum = fmaf(float(left[i]), float(right[i]), sum);
    return sum;
}

__device__ float warp_sum(float value) {
#pragma unroll
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        value += __shfl_xor_sync(~0U, value, distance);
    return value;
}

// A warp takes FEATURES rows of the weight against all the rows of A. So little arithmetic leaves
// the time to memory latency, so a lane asks for all its weights, and its addends, before using
// any. The launch bounds keep the compiler from queueing those loads again to save registers. Rows
// and features past the end repeat the last one, and are not stored.
template <typename T, int ROWS, int FEATURES>
__global__ void __launch_bounds__(GEMV_THREADS, 1)
    multiply_few_rows(ProductLayout layout, ProductData data) {
    int lane = int(threadIdx.x % WARP);
    int64_t first = (int64_t(blockIdx.x) * GEMV_WARPS + threadIdx.x / WARP) * FEATURES;
    int chunks = int(layout.k * sizeof(T) / GEMV_LOAD_BYTES);
    auto row_of = [=](const void *matrix, int64_t row, int64_t rows) {
        return static_cast<const uint4 *>(matrix) + (row < rows ? row : rows - 1) * chunks;
    };

    uint4 weights[LOADS_IN_FLIGHT][FEATURES];
    auto load_weights = [&](int start) {
#pragma unroll
        for (int load = 0; load < LOADS_IN_FLIGHT; load++) {
#pragma unroll
            for (int feature = 0; feature < FEATURES; feature++)
                weights[load][feature] = load_chunk(row_of(data.b, first + feature, layout.n),
                                                    start + load * WARP, chunks);
        }
    };
    if (!data.b_is_settled)
        overlap_wait();
    load_weights(lane);
    overlap_wait();
    overlap_allow();

    int own_row = lane / FEATURES;
    int64_t own_feature = first + lane % FEATURES;
    bool stores = own_row < layout.m && own_feature < layout.n;
    int64_t own_index = own_row * layout.n + own_feature;
    float addend = stores ? load_addend<T, float>(layout, data, own_feature, own_index) : 0;

    float sums[ROWS][FEATURES] = {};
    for (int start = lane; start < chunks; start += LOADS_IN_FLIGHT * WARP) {
        if (start > lane)
            load_weights(start);
#pragma unroll
        for (int load = 0; load < LOADS_IN_FLIGHT; load++) {
#pragma unroll
            for (int row = 0; row < ROWS; row++) {
                uint4 x = load_chunk(row_of(data.a, row, layout.m), start + load * WARP, chunks);
#pragma unroll
                for (int feature = 0; feature < FEATURES; feature++)
                    sums[row][feature] =
                        add_products<T>(sums[row][feature], x, weights[load][feature]);
            }
        }
    }

    float own_sum = 0;
#pragma unroll
    for (int owner = 0; owner < ROWS * FEATURES; owner++) {
        float sum = warp_sum(sums[owner / FEATURES][owner % FEATURES]);
        own_sum = lane == owner ? sum : own_sum;
    }
    if (stores)
        store_result<T>(layout, data, own_index, own_sum, addend);
}

// From four rows on, reading A again for each feature costs more than having half the warps.
template <typename T, int ROWS>
cudaError_t launch_few_rows(const ProductLayout &layout, ProductData data, cudaStream_t stream) {
    if constexpr (ROWS > 1) {
        if (layout.m <= ROWS / 2)
            return launch_few_rows<T, ROWS / 2>(layout, data, stream);
    }
    constexpr int features = ROWS >= 4 ? 2 : 1, per_block = GEMV_WARPS * features;
    unsigned blocks = unsigned((layout.n + per_block - 1) / per_block);
    return overlap_launch(multiply_few_rows<T, ROWS, features>,
                          {blocks, GEMV_THREADS, 0, stream, true}, layout, data);
}

} // namespace

cudaError_t product_plain_launch(const ProductLayout *layout, ProductData data,
                                 cudaStream_t stream) {
    if (dtype_in(layout->operand, TYPES_FLOAT))
        return with_float_type(layout->operand, [&](auto zero) {
            using T = decltype(zero);
            launch_plain<T, typename Widened<T>::Type>(*layout, data, stream);
        });
    // Unsigned arithmetic wraps round, and gives signed types the same bits.
    if (layout->operand == DTYPE_FP8E4M3)
        launch_plain<__nv_fp8_e4m3, float, __nv_bfloat16>(*layout, data, stream);
    else if (layout->operand == DTYPE_INT8)
        launch_plain<int8_t, uint32_t, uint32_t>(*layout, data, stream);
    else if (dtype_size(layout->operand) == sizeof(uint32_t))
        launch_plain<uint32_t, uint32_t>(*layout, data, stream);
    else
        launch_plain<uint64_t, uint64_t>(*layout, data, stream);
    return cudaGetLastError();
}

cudaError_t product_gemv_launch(const ProductLayout *layout, ProductData data,
                                cudaStream_t stream) {
    if (layout->operand == DTYPE_FP32)
        return launch_few_rows<float, GEMV_MAX_ROWS>(*layout, data, stream);
    if (layout->operand == DTYPE_FP16)
        return launch_few_rows<__half, GEMV_MAX_ROWS>(*layout, data, stream);
    return launch_few_rows<__nv_bfloat16, GEMV_MAX_ROWS>(*layout, data, stream);
}
