// What hand-written kernels share: element types, and the shape of a one-dimensional launch.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <stdint.h>

#include <type_traits>

extern "C" {
#include "kernels/core/dtype.h"
}

// The type in which arithmetic on T is carried.
template <typename T> struct Widened { using Type = float; };
template <> struct Widened<double> { using Type = double; };

// A launcher that returns nothing has left its result with the runtime.
template <typename Launcher, typename... Types>
cudaError_t result_of_launch(Launcher launch, Types... values) {
    if constexpr (std::is_void_v<decltype(launch(values...))>) {
        launch(values...);
        return cudaGetLastError();
    } else {
        return launch(values...);
    }
}

// Calls `launch` with a value of the floating type that `dtype` names, and returns the launch's
// result: `with_float_type(dtype, [&](auto zero) { kernel<decltype(zero)><<<...>>>(...); })`.
template <typename Launcher> cudaError_t with_float_type(DType dtype, Launcher launch) {
    switch (dtype) {
    case DTYPE_FP16:
        return result_of_launch(launch, __half());
    case DTYPE_BF16:
        return result_of_launch(launch, __nv_bfloat16());
    case DTYPE_FP32:
        return result_of_launch(launch, float());
    case DTYPE_FP64:
        return result_of_launch(launch, double());
    default:
        return cudaErrorInvalidValue;
    }
}

constexpr int BLOCK_THREADS = 256;

// Blocks for a FOR_EACH_INDEX loop over `count` items.
inline unsigned grid_for(int64_t count) {
    constexpr int64_t most = 1 << 20;
    int64_t blocks = (count + BLOCK_THREADS - 1) / BLOCK_THREADS;
    return static_cast<unsigned>(blocks < 1 ? 1 : (blocks > most ? most : blocks));
}

#define FOR_EACH_INDEX(index, count)                                                      \
    for (int64_t index = blockIdx.x * int64_t(blockDim.x) + threadIdx.x; index < (count); \
         index += gridDim.x * int64_t(blockDim.x))
