// Converting a table, and finding what is not finite in it.
#include "kernels/cuda/common.cuh"

extern "C" {
#include "kernels/ops/learn/table_kernels.h"
}

namespace {

template <typename T> __device__ T element_of(const void *data, int64_t index) {
    return static_cast<const T *>(data)[index];
}

// One kernel serves every type: the branch is uniform, and costs nothing beside the memory.
__device__ double load(const Table &table, int64_t index) {
    switch (table.dtype) {
    case DTYPE_FP64:
        return element_of<double>(table.data, index);
    case DTYPE_FP32:
        return element_of<float>(table.data, index);
    case DTYPE_FP16:
        return float(element_of<__half>(table.data, index));
    case DTYPE_BF16:
        return float(element_of<__nv_bfloat16>(table.data, index));
    case DTYPE_INT8:
        return element_of<int8_t>(table.data, index);
    case DTYPE_INT16:
        return element_of<int16_t>(table.data, index);
    case DTYPE_INT32:
        return element_of<int32_t>(table.data, index);
    case DTYPE_INT64:
        return double(element_of<int64_t>(table.data, index));
    case DTYPE_UINT16:
        return element_of<uint16_t>(table.data, index);
    case DTYPE_UINT32:
        return element_of<uint32_t>(table.data, index);
    case DTYPE_UINT64:
        return double(element_of<uint64_t>(table.data, index));
    default:
        return element_of<uint8_t>(table.data, index);
    }
}

template <typename T> __global__ void table_convert(Table table, T *target) {
    FOR_EACH_INDEX (index, table.rows * table.columns)
        target[index] = T(load(table, index));
}

constexpr int FIND_SHARE = 8; // elements for each thread

template <typename T>
__global__ void table_find(const T *data, int64_t count, bool allow_nan,
                           unsigned long long *first) {
    int64_t found = count;
#pragma unroll 4
    FOR_EACH_INDEX (index, count) {
        typename Widened<T>::Type element = data[index];
        if (allow_nan ? isinf(element) : !isfinite(element))
            found = min(found, index);
    }
    if (found < count)
        atomicMin(first, static_cast<unsigned long long>(found));
}

} // namespace

cudaError_t table_launch_convert(const Table *table, DType dtype, void *target,
                                 cudaStream_t stream) {
    unsigned grid = grid_for(table->rows * table->columns);
    if (dtype == DTYPE_FP32)
        table_convert<<<grid, BLOCK_THREADS, 0, stream>>>(*table, static_cast<float *>(target));
    else if (dtype == DTYPE_FP64)
        table_convert<<<grid, BLOCK_THREADS, 0, stream>>>(*table, static_cast<double *>(target));
    else
        table_convert<<<grid, BLOCK_THREADS, 0, stream>>>(*table, static_cast<int64_t *>(target));
    return cudaGetLastError();
}

cudaError_t table_launch_find(const Table *table, bool allow_nan, int64_t *index,
                              cudaStream_t stream) {
    cudaError_t result = cudaMemsetAsync(index, 0xff, sizeof *index, stream);
    if (result != cudaSuccess)
        return result;
    int64_t count = table->rows * table->columns;
    return with_float_type(table->dtype, [&](auto zero) {
        using T = decltype(zero);
        table_find<<<grid_for(count / FIND_SHARE), BLOCK_THREADS, 0, stream>>>(
            static_cast<const T *>(table->data), count, allow_nan,
            reinterpret_cast<unsigned long long *>(index));
    });
}
