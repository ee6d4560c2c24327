// Applies an epilogue in place. It is bound by memory, so a thread moves 16 bytes at a time.
#include "kernels/ops/epilogue.cuh"
#include "kernels/ops/epilogue_kernel.h"

namespace {

template <typename T> struct alignas(16) Vector {
    static constexpr int width = 16 / sizeof(T);
    T lanes[width];
};

template <typename T> __device__ Vector<T> load_vector(const void *array, int64_t first) {
    return *reinterpret_cast<const Vector<T> *>(static_cast<const T *>(array) + first);
}

// The remainder of a division, which costs several times more in 64 bits.
__device__ int64_t divide(int64_t number, int64_t divisor, int64_t *quotient) {
    bool small = (number | divisor) >> 32 == 0;
    *quotient = small ? uint32_t(number) / uint32_t(divisor) : number / divisor;
    return number - *quotient * divisor;
}

// The bias of each element of the vector that starts at element `first`.
template <typename T>
__device__ Vector<T> load_bias(const Epilogue &epilogue, const void *bias, int64_t first) {
    int64_t line = first, outer;
    int64_t position = epilogue.inner == 1 ? 0 : divide(first, epilogue.inner, &line);
    int64_t channel = divide(line, epilogue.channels, &outer);
    if (epilogue.inner == 1 && epilogue.channels % Vector<T>::width == 0)
        return load_vector<T>(bias, channel);

    Vector<T> vector;
    T current = static_cast<const T *>(bias)[channel];
#pragma unroll
    for (int lane = 0; lane < Vector<T>::width; lane++) {
        vector.lanes[lane] = current;
        if (++position < epilogue.inner)
            continue;
        position = 0;
        channel = channel + 1 == epilogue.channels ? 0 : channel + 1;
        current = static_cast<const T *>(bias)[channel];
    }
    return vector;
}

template <typename T>
__global__ void apply_epilogue(Epilogue epilogue, EpilogueData data, T *y, int64_t count) {
    using Sum = typename Widened<T>::Type;
    constexpr int width = Vector<T>::width;
    FOR_EACH_INDEX (index, count / width) {
        int64_t first = index * width;
        Vector<T> vector = load_vector<T>(y, first), residual = {}, bias = {};
        if (data.residual)
            residual = load_vector<T>(data.residual, first);
        if (data.bias)
            bias = load_bias<T>(epilogue, data.bias, first);
#pragma unroll
        for (int lane = 0; lane < width; lane++) {
            Sum sum = Sum(vector.lanes[lane]) + Sum(bias.lanes[lane]) + Sum(residual.lanes[lane]);
            vector.lanes[lane] = T(epilogue_activate<T>(epilogue.activation, sum));
        }
        reinterpret_cast<Vector<T> *>(y)[index] = vector;
    }
    FOR_EACH_INDEX (left_over, count % width) {
        int64_t index = count - 1 - left_over, channel = index / epilogue.inner % epilogue.channels;
        y[index] = epilogue_result<T>(epilogue.activation, data, channel, index, Sum(y[index]));
    }
}

} // namespace

cudaError_t epilogue_kernel_launch(const Epilogue *epilogue, EpilogueData data, void *y,
                                   cudaStream_t stream) {
    int64_t count = epilogue->outer * epilogue->channels * epilogue->inner;
    return with_float_type(epilogue->dtype, [&](auto zero) {
        using T = decltype(zero);
        apply_epilogue<T><<<grid_for(count / Vector<T>::width), BLOCK_THREADS, 0, stream>>>(
            *epilogue, data, static_cast<T *>(y), count);
    });
}
