// Warp-wide arithmetic in FP64. On A100, H100 and B200 its tensor cores are as fast as plain FP32,
// so a fit need give up no accuracy for speed.
#pragma once

#include "kernels/cuda/vectors.cuh"

extern "C" {
#include "kernels/ops/learn/table_layout.h"
}

constexpr int WARP = 32;
constexpr unsigned WHOLE_WARP = 0xffffffffU;

// A warp is 8 groups of 4 members.
constexpr int GROUPS = 8, MEMBERS = 4;

__device__ inline int lane_index() {
    return threadIdx.x % WARP;
}

__device__ inline int lane_group() {
    return lane_index() / MEMBERS;
}

__device__ inline int lane_member() {
    return lane_index() % MEMBERS;
}

__device__ inline int64_t warp_index() {
    return (blockIdx.x * int64_t(blockDim.x) + threadIdx.x) / WARP;
}

__host__ __device__ inline int64_t parts_of(int64_t count, int64_t size) {
    return (count + size - 1) / size;
}

// Blocks of BLOCK_THREADS that hold at least so many warps.
inline unsigned grid_of_warps(int64_t warps) {
    return unsigned(parts_of(warps, BLOCK_THREADS / WARP));
}

// Sums over the lanes whose numbers differ only in the bits from FIRST up to END.
template <int FIRST = 1, int END = WARP, typename T> __device__ T warp_sum(T value) {
#pragma unroll
    for (int distance = FIRST; distance < END; distance *= 2)
        value += __shfl_xor_sync(WHOLE_WARP, value, distance);
    return value;
}

template <typename T> __device__ T warp_largest(T value) {
#pragma unroll
    for (int distance = 1; distance < WARP; distance *= 2)
        value = fmax(value, __shfl_xor_sync(WHOLE_WARP, value, distance));
    return value;
}

// C += A B for an A of 8 x 4 and a B of 4 x 8. A lane holds A[group][member], B[member][group],
// and C[group][2 member] with its right neighbour.
__device__ inline void tile_multiply(double (&c)[2], double a, double b) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
        : "+d"(c[0]), "+d"(c[1])
        : "d"(a), "d"(b));
#else
#pragma unroll 1
    for (int k = 0; k < MEMBERS; k++) {
        double left = __shfl_sync(WHOLE_WARP, a, k, MEMBERS);
        int source = 2 * lane_member() * MEMBERS + k;
        c[0] = fma(left, __shfl_sync(WHOLE_WARP, b, source), c[0]);
        c[1] = fma(left, __shfl_sync(WHOLE_WARP, b, source + MEMBERS), c[1]);
    }
#endif
}

// The same for two of A at once, which Hopper needs for its full rate.
__device__ inline void tile_multiply(double (&c)[2], double (&d)[2], double a, double a_of_d,
                                     double b) {
#if __CUDA_ARCH__ >= 900
    asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
        "{%0, %1, %2, %3};"
        : "+d"(c[0]), "+d"(c[1]), "+d"(d[0]), "+d"(d[1])
        : "d"(a), "d"(a_of_d), "d"(b));
#else
    tile_multiply(c, a, b);
    tile_multiply(d, a_of_d, b);
#endif
}

// A lane reads a row four columns at a time.
constexpr int QUAD = 4;

// Columns past the end repeat earlier ones. ALIGNED says that `columns` is a multiple of 4.
template <bool ALIGNED, typename T>
__device__ void load_quad(const T *row, int column, int columns, T (&quad)[QUAD]) {
    constexpr int LANES = ALIGNED ? VECTOR_BYTES / sizeof(T) : 1;
    using Item = Pack<T, LANES>;
#pragma unroll
    for (int i = 0; i < QUAD; i += LANES) {
        const T *source =
            row + (ALIGNED ? min(column, columns - QUAD) + i : min(column + i, columns - 1));
        Item item = same_bits<Item>(*reinterpret_cast<const Bits<Item> *>(source));
#pragma unroll
        for (int j = 0; j < LANES; j++)
            quad[i + j] = item.lanes[j];
    }
}

// Calls `launch` with the elements of an FP32 or FP64 table, and returns the launch's result.
template <typename Launcher> cudaError_t with_elements(const Table &table, Launcher launch) {
    if (table.dtype == DTYPE_FP32)
        launch(static_cast<const float *>(table.data));
    else
        launch(static_cast<const double *>(table.data));
    return cudaGetLastError();
}
