// How Product's kernels finish a sum. The result and the epilogue's addends have the sum's type,
// or the 16-bit type Narrow.
#pragma once

#include <type_traits>

#include "kernels/ops/epilogue.cuh"
#include "kernels/ops/matmul/launchers.h"

__device__ inline bool result_is_narrow(const ProductLayout &layout) {
    return layout.output == DTYPE_FP16 || layout.output == DTYPE_BF16;
}

template <typename Narrow, typename Sum>
__device__ Sum load_addend(const ProductLayout &layout, const ProductData &data, int64_t column,
                           int64_t index) {
    return result_is_narrow(layout) ? epilogue_addend<Narrow, Sum>(data.addends, column, index)
                                    : epilogue_addend<Sum, Sum>(data.addends, column, index);
}

template <typename Narrow, typename Sum>
__device__ void store_result(const ProductLayout &layout, const ProductData &data, int64_t index,
                             Sum sum, Sum addend) {
    Sum result = Sum(layout.alpha) * sum + addend;
    if constexpr (std::is_floating_point_v<Sum>)
        result = epilogue_activate<Sum>(layout.activation, result);
    if (result_is_narrow(layout))
        static_cast<Narrow *>(data.y)[index] = Narrow(result);
    else
        static_cast<Sum *>(data.y)[index] = result;
}
