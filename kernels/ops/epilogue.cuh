// The epilogue (epilogue.h) for hand-written kernels, which apply it to a sum before storing that.
#pragma once

#include "kernels/cuda/common.cuh"

extern "C" {
#include "kernels/ops/epilogue_layout.h"
}

// T is the type that the result will be stored in.
template <typename T, typename Sum> __device__ Sum epilogue_activate(Activation activation, Sum x) {
    constexpr Sum root_half = 0.7071067811865476;
    switch (activation) {
    case ACTIVATION_RELU:
        return x < 0 ? Sum(0) : x;
    case ACTIVATION_GELU:
        // erfc keeps the negative tail's relative accuracy, at a cost that 16 bits do not repay.
        if constexpr (sizeof(T) == 2)
            return x * (Sum(0.5) + Sum(0.5) * erf(x * root_half));
        else
            return x * (Sum(0.5) * erfc(x * -root_half));
    case ACTIVATION_GELU_TANH:
        return x / (1 + exp(x * (Sum(-1.5957691216057308) - Sum(0.07135481627260025) * x * x)));
    case ACTIVATION_SILU:
        return x / (1 + exp(-x));
    case ACTIVATION_SIGMOID:
        return 1 / (1 + exp(-x));
    case ACTIVATION_TANH:
        return tanh(x);
    default:
        return x;
    }
}

// The bias of `channel` plus the residual of element `index`, which both have the type T.
template <typename T, typename Sum>
__device__ Sum epilogue_addend(const EpilogueData &data, int64_t channel, int64_t index) {
    Sum bias = data.bias ? Sum(static_cast<const T *>(data.bias)[channel]) : Sum(0);
    return data.residual ? bias + Sum(static_cast<const T *>(data.residual)[index]) : bias;
}

// What to store as element `index` of the result, which lies in `channel` and sums to `sum`.
template <typename T, typename Sum>
__device__ T epilogue_result(Activation activation, const EpilogueData &data, int64_t channel,
                             int64_t index, Sum sum) {
    return T(epilogue_activate<T>(activation, sum + epilogue_addend<T, Sum>(data, channel, index)));
}
