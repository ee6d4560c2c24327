// The pools backward. Each element of dX gathers from the windows that hold it, in a fixed order,
// so there are no atomics and nothing has to be cleared.
#include "kernels/ops/pool/pool.cuh"

namespace {

// The windows along one axis that reach over `input`. A dilated one may still miss it.
template <typename Index>
__device__ Range<Index> windows_over(const Pooling &pooling, const WindowAxis &axis, Index input) {
    if (pooling.adaptive)
        return overlapped(input, Index(axis.input), Index(axis.output));
    Index place = input + Index(axis.pad_begin);
    Index reach = Index((axis.kernel - 1) * axis.dilation);
    Index stride = Index(axis.stride);
    return {place <= reach ? 0 : (place - reach - 1) / stride + 1,
            min(place / stride + 1, Index(axis.output))};
}

// One element of dX, or a vector of its channels.
template <typename Index> struct Target {
    Index image;
    Index places[WINDOW_AXES];
    Range<Index> windows[WINDOW_AXES];

    __device__ Target(const Pooling &pooling, Index pixel) {
#pragma unroll
        for (int i = WINDOW_AXES - 1; i >= 0; i--) {
            const WindowAxis &axis = pooling.window.axes[i];
            if (i < WINDOW_AXES - pooling.window.rank) {
                places[i] = 0;
                windows[i] = {0, 1};
                continue;
            }
            Index rest = pixel / Index(axis.input);
            places[i] = pixel - rest * Index(axis.input);
            windows[i] = windows_over(pooling, axis, places[i]);
            pixel = rest;
        }
        image = pixel;
    }

    // What a mean divides by along axis `i`; 0 when the window has no tap on this element.
    __device__ Index divisor(const Pooling &pooling, int i, Index window) const {
        const WindowAxis &axis = pooling.window.axes[i];
        Span<Index> span = pool_span(pooling, axis, window);
        if (axis.dilation != 1 &&
            (places[i] + Index(axis.pad_begin) - window * Index(axis.stride)) %
                Index(axis.dilation))
            return 0;
        return pooling.kind == POOL_AVERAGE_PADDED ? span.padded : span.count;
    }
};

// Calls `visit(pixel, divisor)` for each window that may hold the target.
template <bool MEAN, typename Wide, typename Index, typename Visitor>
__device__ void for_each_window(const Pooling &pooling, const Target<Index> &target,
                                Visitor visit) {
    const WindowAxis *axes = pooling.window.axes;
    const Range<Index> *windows = target.windows;
    auto divisor = [&](int i, Index window) {
        return MEAN ? Wide(target.divisor(pooling, i, window)) : Wide(1);
    };
    for (Index d = windows[0].first; d < windows[0].end; d++) {
        Index plane = target.image * Index(axes[0].output) + d;
        Wide depth = divisor(0, d);
        for (Index h = windows[1].first; h < windows[1].end; h++) {
            Index row = plane * Index(axes[1].output) + h;
            Wide area = depth * divisor(1, h);
            for (Index w = windows[2].first; w < windows[2].end; w++)
                visit(row * Index(axes[2].output) + w, area * divisor(2, w));
        }
    }
}

// `width` is the number of vectors at one position, and `period` that in one request's X.
template <bool MEAN, typename T, int LANES, typename Index>
__global__ void gather(Pooling pooling, Index count, Index width, Index period,
                       const Bits<Pack<T, LANES>> *__restrict__ dy,
                       const Pack<int64_t, LANES> *__restrict__ indices,
                       Bits<Pack<T, LANES>> *__restrict__ dx) {
    using Wide = typename Widened<T>::Type;
    using Vector = Pack<T, LANES>;
    FOR_EACH_INDEX (index, int64_t(count)) {
        Index pixel = width == 1 ? Index(index) : Index(index) / width;
        Index channel = Index(index) - pixel * width;
        int64_t own = int64_t(period == count ? Index(index) : Index(index) % period) * LANES;
        Wide sums[LANES] = {};
        for_each_window<MEAN, Wide>(
            pooling, Target<Index>(pooling, pixel), [&](Index from, Wide divisor) {
                if (divisor == 0)
                    return;
                Vector values = same_bits<Vector>(dy[from * width + channel]);
                Pack<int64_t, LANES> chosen = {};
                if constexpr (!MEAN)
                    chosen = indices[from * width + channel];
                Wide share = 1 / divisor;
#pragma unroll
                for (int i = 0; i < LANES; i++)
                    sums[i] +=
                        MEAN || chosen.lanes[i] == own + i ? Wide(values.lanes[i]) * share : 0;
            });
        Vector result;
#pragma unroll
        for (int i = 0; i < LANES; i++)
            result.lanes[i] = T(sums[i]);
        dx[index] = same_bits<Bits<Vector>>(result);
    }
}

template <typename T, int LANES, typename Index>
void launch(const Pooling &pooling, const void *dy, const void *indices, void *dx,
            cudaStream_t stream) {
    using Item = Bits<Pack<T, LANES>>;
    int64_t count = pooling_inputs(&pooling) / LANES;
    auto kernel =
        pooling.kind == POOL_MAX ? gather<false, T, LANES, Index> : gather<true, T, LANES, Index>;
    kernel<<<grid_for(count), BLOCK_THREADS, 0, stream>>>(
        pooling, Index(count), Index(pooling.window.channels / LANES),
        Index(pooling.request_inputs / LANES), static_cast<const Item *>(dy),
        static_cast<const Pack<int64_t, LANES> *>(indices), static_cast<Item *>(dx));
}

} // namespace

cudaError_t pool_launch_backward(const Pooling *pooling, const void *dy, const void *indices,
                                 void *dx, cudaStream_t stream) {
    return with_float_type(pooling->dtype, [&](auto zero) {
        using T = decltype(zero);
        with_layout<T>(*pooling, [&](auto lanes, auto index) {
            launch<T, decltype(lanes)::value, decltype(index)>(*pooling, dy, indices, dx, stream);
        });
    });
}
