// Storing a finished sum in Y, whose type is known only at run time.
#pragma once

#include "kernels/ops/epilogue.cuh"

extern "C" {
#include "kernels/ops/conv/algorithms/kernels.h"
}

template <typename T, typename Sum>
__device__ void result_store_as(const ConvResult &result, int64_t channel, int64_t index, Sum sum) {
    static_cast<T *>(result.y)[index] =
        epilogue_result<T>(result.activation, result.addends, channel, index, sum);
}

// Kept out of line: unrolled callers would otherwise hold dozens of copies of every activation.
template <typename Sum>
static __device__ __noinline__ void result_store(ConvResult result, int64_t channel, int64_t index,
                                                 Sum sum) {
    if constexpr (sizeof(Sum) == sizeof(double))
        result_store_as<double>(result, channel, index, sum);
    else if (result.dtype == DTYPE_FP32)
        result_store_as<float>(result, channel, index, sum);
    else if (result.dtype == DTYPE_FP16)
        result_store_as<__half>(result, channel, index, sum);
    else
        result_store_as<__nv_bfloat16>(result, channel, index, sum);
}
