// Blend's GPU kernel: a thread for each result.
#include "kernels/cuda/common.cuh"
#include "kernels/ops/resample/launchers.h"

namespace {

// Dividing costs several times more in 64 bits.
__device__ int64_t quotient(int64_t a, int64_t b, bool small) {
    return small ? int64_t(uint32_t(a) / uint32_t(b)) : a / b;
}

template <typename From, typename To>
__global__ void blend_axis(BlendLayout layout, int64_t count, To *__restrict__ y,
                           const From *__restrict__ x, const int64_t *__restrict__ sources,
                           const void *__restrict__ weights) {
    using Sum = typename Widened<From>::Type;
    bool small = count <= INT32_MAX;
    FOR_EACH_INDEX (element, count) {
        int64_t row = quotient(element, layout.inner, small);
        BlendPlace at = blend_place(&layout, element, row, quotient(row, layout.results, small));
        Sum sum = 0;
        for (int64_t tap = at.taps; tap < at.taps + layout.taps; tap++)
            sum += Sum(x[at.line + sources[tap] * layout.inner]) *
                   static_cast<const Sum *>(weights)[tap];
        y[element] = To(sum);
    }
}

} // namespace

cudaError_t blend_launch(const BlendLayout *layout, void *y, const void *x, const int64_t *sources,
                         const void *weights, cudaStream_t stream) {
    int64_t count = layout->outer * layout->results * layout->inner;
    return with_float_type(layout->from, [&](auto from) {
        using From = decltype(from);
        return with_float_type(layout->to, [&](auto to) {
            using To = decltype(to);
            blend_axis<From, To><<<grid_for(count), BLOCK_THREADS, 0, stream>>>(
                *layout, count, static_cast<To *>(y), static_cast<const From *>(x), sources,
                weights);
        });
    });
}
