// Cumulate. The threads that share a line each total a stretch of it; each then starts from the
// totals of the stretches before its own. The order is fixed, so every run gives the same bits.
#include "kernels/cuda/common.cuh"
#include "kernels/ops/select/launchers.h"

namespace {

template <typename Total> __device__ Total combine(bool multiplies, Total a, Total b) {
    return multiplies ? a * b : a + b;
}

// `sharing` threads, a power of two up to a block's, take each line.
template <typename T, typename Total>
__global__ void cumulate_lines(CumulateLayout layout, int sharing, T *__restrict__ y,
                               const T *__restrict__ x) {
    __shared__ Total totals[BLOCK_THREADS];
    const Total identity = layout.multiplies ? 1 : 0;
    int thread = int(threadIdx.x), part = thread % sharing, lines_each = BLOCK_THREADS / sharing;
    int64_t lines = layout.outer * layout.inner, stretch = (layout.length + sharing - 1) / sharing;
    int64_t first = part * stretch, stride = layout.reverse ? -layout.inner : layout.inner;
    int64_t steps = layout.length - first < stretch ? layout.length - first : stretch;

    for (int64_t base = int64_t(blockIdx.x) * lines_each; base < lines;
         base += int64_t(gridDim.x) * lines_each) {
        int64_t line = base + thread / sharing, count = line < lines ? steps : 0;
        int64_t start = cumulate_place(&layout, line, first);
        Total total = identity;
        for (int64_t i = 0; part + 1 < sharing && i < count; i++)
            total = combine(layout.multiplies, total, Total(x[start + i * stride]));
        totals[thread] = total;
        __syncthreads();
        total = identity;
        for (int earlier = thread - part; earlier < thread; earlier++)
            total = combine(layout.multiplies, total, totals[earlier]);
        __syncthreads();
        for (int64_t i = 0; i < count; i++) {
            Total before = total;
            total = combine(layout.multiplies, total, Total(x[start + i * stride]));
            y[start + i * stride] = T(layout.exclusive ? before : total);
        }
    }
}

template <typename T, typename Total>
cudaError_t launch(const CumulateLayout &layout, void *y, const void *x, cudaStream_t stream) {
    constexpr int64_t shortest_stretch = 8, wide = 1024; // a wide tensor has lines enough
    int sharing = 1;
    while (layout.inner < wide && sharing < BLOCK_THREADS &&
           sharing * shortest_stretch < layout.length)
        sharing *= 2;
    cumulate_lines<T, Total>
        <<<grid_for(layout.outer * layout.inner * sharing), BLOCK_THREADS, 0, stream>>>(
            layout, sharing, static_cast<T *>(y), static_cast<const T *>(x));
    return cudaGetLastError();
}

} // namespace

cudaError_t cumulate_launch(const CumulateLayout *layout, void *y, const void *x,
                            cudaStream_t stream) {
    if (layout->dtype == DTYPE_FP32)
        return launch<float, double>(*layout, y, x, stream);
    if (layout->dtype == DTYPE_FP64)
        return launch<double, double>(*layout, y, x, stream);
    return launch<uint64_t, uint64_t>(*layout, y, x, stream);
}
