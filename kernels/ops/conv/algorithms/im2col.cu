// The kernels on either side of an im2col convolution's matrix product: one gathers its windows,
// and one stores its sums.
#include "kernels/ops/conv/algorithms/result.cuh"

namespace {

// Where an item is in [groups, positions, width] with channels last, or [groups, width, positions].
struct Place {
    int64_t group, row, column;
    int64_t image, position; // of the row
};

__device__ Place place_of(const Convolution &conv, Im2colChunk chunk, int64_t width,
                          int64_t index) {
    bool last = conv.window.channels_last;
    int64_t inner = last ? width : chunk.count, outer = last ? chunk.count : width;
    int64_t within = index % inner, line = index / inner % outer;
    int64_t row = last ? line : within;
    const WindowAxis *axes = conv.window.axes;
    int64_t positions = axes[0].output * axes[1].output * axes[2].output;
    return {index / inner / outer, row, last ? within : line, (chunk.first + row) / positions,
            (chunk.first + row) % positions};
}

// A thread copies all the taps of one position for one Unit, which is `pack` neighbouring channels.
template <typename Unit>
__global__ void gather_windows(const __grid_constant__ Convolution conv, Im2colChunk chunk,
                               int pack, int64_t count, const Unit *__restrict__ x,
                               Unit *__restrict__ windows) {
    const WindowAxis &deep = conv.window.axes[0], &high = conv.window.axes[1];
    const WindowAxis &wide = conv.window.axes[2];
    bool last = conv.window.channels_last;
    int64_t width = conv.group_channels / pack, length = conv.w.item / pack;
    int64_t x_step = conv.x.position / pack, tap_step = last ? width : chunk.count;
    FOR_EACH_INDEX (index, count) {
        Place at = place_of(conv, chunk, width, index);
        int64_t from =
            at.image * (conv.x.item / pack) + (at.group * width + at.column) * conv.x.channel;
        int64_t to = at.group * length * chunk.count +
                     (last ? at.row * length + at.column
                           : at.column * conv.w.channel * chunk.count + at.row);
        int64_t front = at.position / wide.output / high.output * deep.stride - deep.pad_begin;
        int64_t top = at.position / wide.output % high.output * high.stride - high.pad_begin;
        int64_t left = at.position % wide.output * wide.stride - wide.pad_begin;
        for (int64_t i = 0; i < deep.kernel; i++) {
            for (int64_t j = 0; j < high.kernel; j++) {
                int64_t plane = front + i * deep.dilation, row = top + j * high.dilation;
                bool inside = at.image < conv.window.batch && plane >= 0 && plane < deep.input &&
                              row >= 0 && row < high.input;
                int64_t start =
                    inside ? from + (plane * high.input + row) * wide.input * x_step : 0;
                for (int64_t k = 0; k < wide.kernel; k++, to += tap_step) {
                    int64_t column = left + k * wide.dilation;
                    bool found = inside && column >= 0 && column < wide.input;
                    windows[to] = found ? x[start + column * x_step] : Unit{};
                }
            }
        }
    }
}

template <typename Sum>
__global__ void store_sums(const __grid_constant__ Convolution conv, Im2colChunk chunk,
                           int64_t count, const Sum *sums, ConvResult result) {
    FOR_EACH_INDEX (index, count) {
        Place at = place_of(conv, chunk, conv.group_filters, index);
        int64_t filter = at.group * conv.group_filters + at.column;
        int64_t y =
            at.image * conv.y.item + filter * conv.y.channel + at.position * conv.y.position;
        if (at.image < conv.window.batch)
            result_store(result, filter, y, sums[index]);
    }
}

template <typename Unit>
cudaError_t launch_gather(const Convolution &conv, Im2colChunk chunk, const void *x, void *windows,
                          cudaStream_t stream) {
    int pack = static_cast<int>(sizeof(Unit) / dtype_size(conv.dtype));
    int64_t count = conv.window.channels / pack * chunk.count;
    gather_windows<<<grid_for(count), BLOCK_THREADS, 0, stream>>>(
        conv, chunk, pack, count, static_cast<const Unit *>(x), static_cast<Unit *>(windows));
    return cudaGetLastError();
}

} // namespace

cudaError_t im2col_launch_gather(const Convolution *conv, Im2colChunk chunk, const void *x,
                                 void *windows, cudaStream_t stream) {
    size_t size = dtype_size(conv->dtype);
    if (conv->window.channels_last && conv->group_channels * size % sizeof(uint4) == 0)
        return launch_gather<uint4>(*conv, chunk, x, windows, stream);
    if (size == sizeof(uint16_t))
        return launch_gather<uint16_t>(*conv, chunk, x, windows, stream);
    if (size == sizeof(uint32_t))
        return launch_gather<uint32_t>(*conv, chunk, x, windows, stream);
    return launch_gather<uint64_t>(*conv, chunk, x, windows, stream);
}

cudaError_t im2col_launch_store(const Convolution *conv, Im2colChunk chunk, const void *sums,
                                ConvResult result, cudaStream_t stream) {
    int64_t count = conv->filters * chunk.count;
    return with_float_type(dtype_widened(conv->dtype), [&](auto zero) {
        using Sum = typename Widened<decltype(zero)>::Type;
        store_sums<<<grid_for(count), BLOCK_THREADS, 0, stream>>>(
            *conv, chunk, count, static_cast<const Sum *>(sums), result);
    });
}
