// Direct convolution: a thread for each output. It takes any problem, and is the fallback for those
// that cuDNN refuses.
#include "kernels/ops/window/window.cuh"

extern "C" {
#include "kernels/ops/conv/conv_kernel.h"
}

namespace {

template <typename T> __device__ typename Widened<T>::Type operand(T value, bool) {
    return value;
}

// TF32 keeps 10 fraction bits, and rounds ties away from zero.
__device__ float operand(float value, bool tf32) {
    if (!tf32 || isnan(value))
        return value;
    return __uint_as_float((__float_as_uint(value) + 0x1000U) & 0xffffe000U);
}

template <typename T>
__global__ void convolve(Convolution conv, int64_t count, const T *__restrict__ x,
                         const T *__restrict__ w, T *__restrict__ y) {
    int64_t positions = conv.y.item / conv.filters;
    FOR_EACH_INDEX (index, count) {
        int64_t filter = index / conv.y.channel % conv.filters;
        Span<uint64_t> spans[WINDOW_AXES];
        clip_window<uint64_t>(conv.window, index / conv.y.position % positions, spans);
        const T *image = x + index / conv.y.item * conv.x.item +
                         filter / conv.group_filters * conv.group_channels * conv.x.channel;
        const T *weights = w + filter * conv.w.item;

        typename Widened<T>::Type sum = 0;
        auto add_tap = [&](int64_t input, int64_t tap) {
            for (int64_t c = 0; c < conv.group_channels; c++)
                sum += operand(image[input * conv.x.position + c * conv.x.channel], conv.tf32) *
                       operand(weights[tap * conv.w.position + c * conv.w.channel], conv.tf32);
        };
        if (conv.group_channels > 0)
            for_each_tap(conv.window, spans, add_tap);
        y[index] = T(sum);
    }
}

} // namespace

cudaError_t conv_launch_direct(const Convolution *conv, const void *x, const void *w, void *y,
                               cudaStream_t stream) {
    int64_t count = convolution_outputs(conv);
    return with_float_type(conv->dtype, [&](auto zero) {
        using T = decltype(zero);
        convolve<<<grid_for(count), BLOCK_THREADS, 0, stream>>>(
            *conv, count, static_cast<const T *>(x), static_cast<const T *>(w),
            static_cast<T *>(y));
    });
}
