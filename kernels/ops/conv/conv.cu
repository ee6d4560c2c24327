// Direct convolution and its gradients. They take any problem, and are the fallback for those that
// cuDNN refuses. Each sum has a fixed order, so results repeat exactly.
#include <cuda_fp8.h>

#include "kernels/ops/window/window.cuh"

extern "C" {
#include "kernels/ops/conv/conv_kernel.h"
}

namespace {

// An operand in the type in which it is multiplied and summed.
template <typename T> __device__ typename Widened<T>::Type operand(T value, bool) {
    return static_cast<typename Widened<T>::Type>(value);
}

__device__ int32_t operand(int8_t value, bool) {
    return value;
}

// TF32 keeps 10 fraction bits, and rounds ties away from zero.
__device__ float operand(float value, bool tf32) {
    if (!tf32 || isnan(value))
        return value;
    return __uint_as_float((__float_as_uint(value) + 0x1000U) & 0xffffe000U);
}

template <typename T> using Sum = decltype(operand(T(), false));

// A thread for each element of Y.
template <typename T, typename Result>
__global__ void convolve(Convolution conv, int64_t count, const T *__restrict__ x,
                         const T *__restrict__ w, Result *__restrict__ y) {
    int64_t positions = conv.y.item / conv.filters;
    FOR_EACH_INDEX (index, count) {
        int64_t filter = index / conv.y.channel % conv.filters;
        Span<uint64_t> spans[WINDOW_AXES];
        clip_window<uint64_t>(conv.window, index / conv.y.position % positions, spans);
        const T *image = x + index / conv.y.item * conv.x.item +
                         filter / conv.group_filters * conv.group_channels * conv.x.channel;
        const T *weights = w + filter * conv.w.item;

        Sum<T> sum = 0;
        auto add_tap = [&](int64_t input, int64_t tap) {
            for (int64_t c = 0; c < conv.group_channels; c++)
                sum += operand(image[input * conv.x.position + c * conv.x.channel], conv.tf32) *
                       operand(weights[tap * conv.w.position + c * conv.w.channel], conv.tf32);
        };
        if (conv.group_channels > 0)
            for_each_tap(conv.window, spans, add_tap);
        y[index] = Result(sum);
    }
}

// A thread for each element of dX, which gathers from the windows that cover it.
template <typename T>
__global__ void convolve_data(Convolution conv, int64_t count, const T *__restrict__ dy,
                              const T *__restrict__ w, T *__restrict__ dx) {
    const Window &window = conv.window;
    int64_t taps = conv.filters > 0 ? window_taps(&window) : 0;
    FOR_EACH_INDEX (index, count) {
        int64_t image = index / conv.x.item;
        int64_t channel = index / conv.x.channel % window.channels;
        int64_t input = index / conv.x.position % window_inputs(&window);
        int64_t first = channel / conv.group_channels * conv.group_filters;
        channel %= conv.group_channels;
        Sum<T> sum = 0;
        for (int64_t tap = 0; tap < taps; tap++) {
            int64_t output = window_output_at(&window, input, tap);
            for (int64_t f = first; output >= 0 && f < first + conv.group_filters; f++)
                sum += operand(dy[layout_at(&conv.y, image, f, output)], conv.tf32) *
                       operand(w[layout_at(&conv.w, f, channel, tap)], conv.tf32);
        }
        dx[index] = T(sum);
    }
}

// The sum of a number from each thread of the block, in thread 0.
template <typename Number> __device__ Number sum_over_block(Number own) {
    __shared__ Number sums[BLOCK_THREADS];
    sums[threadIdx.x] = own;
    for (unsigned half = BLOCK_THREADS / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half)
            sums[threadIdx.x] += sums[threadIdx.x + half];
    }
    Number sum = sums[threadIdx.x];
    __syncthreads();
    return sum;
}

// A block for each element of dW: there are few of them, and each is a sum over all of Y's
// positions.
template <typename T>
__global__ void convolve_filter(Convolution conv, int64_t count, const T *__restrict__ dy,
                                const T *__restrict__ x, T *__restrict__ dw) {
    const Window &window = conv.window;
    int64_t outputs = window_outputs(&window);
    for (int64_t index = blockIdx.x; index < count; index += gridDim.x) {
        int64_t filter = index / conv.w.item;
        int64_t channel = filter / conv.group_filters * conv.group_channels +
                          index / conv.w.channel % conv.group_channels;
        int64_t tap = index / conv.w.position % window_taps(&window);
        Sum<T> sum = 0;
        for (int64_t term = threadIdx.x; term < window.batch * outputs; term += BLOCK_THREADS) {
            int64_t image = term / outputs, output = term % outputs;
            int64_t input = window_input_at(&window, output, tap);
            if (input >= 0)
                sum += operand(dy[layout_at(&conv.y, image, filter, output)], conv.tf32) *
                       operand(x[layout_at(&conv.x, image, channel, input)], conv.tf32);
        }
        sum = sum_over_block(sum);
        if (threadIdx.x == 0)
            dw[index] = T(sum);
    }
}

template <typename T>
__global__ void widen(const T *__restrict__ source, float *__restrict__ target, int64_t count) {
    FOR_EACH_INDEX (index, count)
        target[index] = float(operand(source[index], false));
}

// Like with_float_type, with the quantised types too.
template <typename Launcher> cudaError_t with_operand_type(DType dtype, Launcher launch) {
    if (dtype == DTYPE_INT8)
        launch(int8_t());
    else if (dtype == DTYPE_FP8E4M3)
        launch(__nv_fp8_e4m3());
    else
        return with_float_type(dtype, launch);
    return cudaGetLastError();
}

template <typename T, typename Result>
void launch_forward(const Convolution &conv, const void *x, const void *w, void *y,
                    cudaStream_t stream) {
    int64_t count = convolution_outputs(&conv);
    convolve<<<grid_for(count), BLOCK_THREADS, 0, stream>>>(conv, count, static_cast<const T *>(x),
                                                            static_cast<const T *>(w),
                                                            static_cast<Result *>(y));
}

template <typename T>
void launch_backward(const Convolution &conv, const T *dy, const T *other, T *result,
                     cudaStream_t stream) {
    if (conv.direction == CONV_BACKWARD_DATA) {
        int64_t count = conv.window.batch * conv.x.item;
        convolve_data<<<grid_for(count), BLOCK_THREADS, 0, stream>>>(conv, count, dy, other,
                                                                     result);
    } else {
        int64_t count = conv.filters * conv.w.item;
        convolve_filter<<<grid_for(count * BLOCK_THREADS), BLOCK_THREADS, 0, stream>>>(
            conv, count, dy, other, result);
    }
}

} // namespace

cudaError_t conv_launch_direct(const Convolution *conv, const void *first, const void *second,
                               void *result, cudaStream_t stream) {
    if (conv->output_dtype != conv->dtype)
        return with_operand_type(conv->dtype, [&](auto zero) {
            launch_forward<decltype(zero), float>(*conv, first, second, result, stream);
        });
    return with_float_type(conv->dtype, [&](auto zero) {
        using T = decltype(zero);
        if (conv->direction == CONV_FORWARD)
            launch_forward<T, T>(*conv, first, second, result, stream);
        else
            launch_backward(*conv, static_cast<const T *>(first), static_cast<const T *>(second),
                            static_cast<T *>(result), stream);
    });
}

cudaError_t conv_launch_widen(DType dtype, const void *source, float *target, int64_t count,
                              cudaStream_t stream) {
    return with_operand_type(dtype, [&](auto zero) {
        widen<<<grid_for(count), BLOCK_THREADS, 0, stream>>>(
            static_cast<const decltype(zero) *>(source), target, count);
    });
}
