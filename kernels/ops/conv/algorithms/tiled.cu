// The passes of Winograd's algorithm and the FFT. A thread holds one line in its registers, and
// neighbouring threads take neighbouring lanes, so the buffers are read and written in whole rows.
#include "kernels/ops/conv/algorithms/result.cuh"
#include "kernels/ops/conv/algorithms/transforms.h"

namespace {

constexpr int PASS_THREADS = 128;

template <typename Real, int PARTS> struct alignas(sizeof(Real) * PARTS) Element {
    Real parts[PARTS];
};

template <typename T, typename Real, int RADIX>
TILE_FUNCTION void load_as(const TileStage &stage, const TensorLine &line, const void *tensor,
                           Real (&values)[RADIX]) {
    UNROLLED
    for (int j = 0; j < RADIX; j++) {
        int64_t index = tile_tensor_index(&stage, &line, j);
        values[j] = index < 0 ? Real(0) : Real(static_cast<const T *>(tensor)[index]);
    }
}

template <typename Real, int RADIX>
TILE_FUNCTION void load_part(DType dtype, const TileStage &stage, const TensorLine &line,
                             const void *tensor, Real (&values)[RADIX]) {
    if constexpr (sizeof(Real) == sizeof(double))
        load_as<double>(stage, line, tensor, values);
    else if (dtype == DTYPE_FP32)
        load_as<float>(stage, line, tensor, values);
    else if (dtype == DTYPE_FP16)
        load_as<__half>(stage, line, tensor, values);
    else
        load_as<__nv_bfloat16>(stage, line, tensor, values);
}

template <typename Real, int RADIX>
TILE_FUNCTION void store_part(const TileStage &stage, const TensorLine &line,
                              const ConvResult &result, const Real (&values)[RADIX]) {
    UNROLLED
    for (int j = 0; j < RADIX; j++) {
        int64_t index = tile_tensor_index(&stage, &line, j);
        if (index >= 0)
            result_store(result, line.channel, index, values[j]);
    }
}

// PARTS is 2 for the FFT, and 1 for Winograd's algorithm.
template <typename Real, int PARTS, int RADIX>
__global__ void __launch_bounds__(PASS_THREADS)
    transform_lines(const __grid_constant__ Tiling tiling, const __grid_constant__ TileStage stage,
                    const void *tensor, Element<Real, PARTS> *buffer, ConvResult result) {
    int64_t number = blockIdx.x * int64_t(blockDim.x) + threadIdx.x;
    if (number >= stage.lines)
        return;
    TileLine line = tile_line(&tiling, &stage, number);
    Real values[PARTS][RADIX];
    if (stage.at_tensor && stage.data != TILE_SUMS) {
        UNROLLED
        for (int part = 0; part < PARTS; part++)
            load_part(tiling.conv.dtype, stage, tile_locate(&tiling, &stage, &line, part), tensor,
                      values[part]);
    } else {
        UNROLLED
        for (int j = 0; j < RADIX; j++) {
            Element<Real, PARTS> element = buffer[line.first + j * line.step];
            for (int part = 0; part < PARTS; part++)
                values[part][j] = element.parts[part];
        }
    }

    if constexpr (PARTS == 2)
        transform_fourier(&stage, line.phase, values[0], values[1], RADIX);
    else
        transform_winograd(stage.data, values[0]);

    if (stage.at_tensor && stage.data == TILE_SUMS) {
        UNROLLED
        for (int part = 0; part < PARTS; part++)
            store_part(stage, tile_locate(&tiling, &stage, &line, part), result, values[part]);
        return;
    }
    UNROLLED
    for (int j = 0; j < RADIX; j++) {
        Element<Real, PARTS> element;
        for (int part = 0; part < PARTS; part++)
            element.parts[part] = values[part][j];
        buffer[line.first + j * line.step] = element;
    }
}

template <typename Real, int PARTS>
__global__ void multiply(int64_t count, int64_t slots, int64_t filters, int64_t channels,
                         const Element<Real, PARTS> *input, const Element<Real, PARTS> *weights,
                         Element<Real, PARTS> *sums) {
    FOR_EACH_INDEX (index, count) {
        int64_t row = index / filters;
        int64_t filter = row / slots * filters + index % filters;
        Element<Real, PARTS> sum = {};
        for (int64_t c = 0; c < channels; c++) {
            Element<Real, PARTS> a = input[row * channels + c], b = weights[filter * channels + c];
            sum.parts[0] += a.parts[0] * b.parts[0];
            if constexpr (PARTS == 2) {
                sum.parts[0] -= a.parts[1] * b.parts[1];
                sum.parts[1] += a.parts[0] * b.parts[1] + a.parts[1] * b.parts[0];
            }
        }
        sums[index] = sum;
    }
}

// Calls `launch` with an element of the buffers.
template <typename Launcher> cudaError_t with_element(const Tiling *tiling, Launcher launch) {
    if (tiling->conv.dtype == DTYPE_FP64)
        tiling->fourier ? launch(Element<double, 2>()) : launch(Element<double, 1>());
    else
        tiling->fourier ? launch(Element<float, 2>()) : launch(Element<float, 1>());
    return cudaGetLastError();
}

// Tries the radixes from RADIX down. The bound on workspace keeps the grid within CUDA's.
template <int RADIX, typename Real, int PARTS>
void launch_pass(const Tiling &tiling, const TileStage &stage, const void *tensor,
                 Element<Real, PARTS> *buffer, ConvResult result, cudaStream_t stream) {
    if constexpr (PARTS == 2 && RADIX > 2) {
        if (stage.pass.radix < RADIX)
            return launch_pass<RADIX / 2>(tiling, stage, tensor, buffer, result, stream);
    }
    auto blocks = static_cast<unsigned>(stage.lines / PASS_THREADS + 1);
    transform_lines<Real, PARTS, RADIX>
        <<<blocks, PASS_THREADS, 0, stream>>>(tiling, stage, tensor, buffer, result);
}

} // namespace

cudaError_t tiled_launch_pass(const Tiling *tiling, const TileStage *stage, const void *tensor,
                              void *buffer, ConvResult result, cudaStream_t stream) {
    return with_element(tiling, [&](auto element) {
        using E = decltype(element);
        constexpr int radix =
            sizeof(E) > sizeof(element.parts[0]) ? FOURIER_MAX_RADIX : WINOGRAD_RADIX;
        launch_pass<radix>(*tiling, *stage, tensor, static_cast<E *>(buffer), result, stream);
    });
}

cudaError_t tiled_launch_product(const Tiling *tiling, const void *input, const void *filters,
                                 void *sums, cudaStream_t stream) {
    const Convolution &conv = tiling->conv;
    int64_t count = tiling->points * conv.groups * tiling->chunk_slots * tiling->chunk_filters;
    return with_element(tiling, [&](auto element) {
        using E = decltype(element);
        multiply<<<grid_for(count), BLOCK_THREADS, 0, stream>>>(
            count, tiling->chunk_slots, tiling->chunk_filters, conv.group_channels,
            static_cast<const E *>(input), static_cast<const E *>(filters), static_cast<E *>(sums));
    });
}
