/* Winograd's algorithm and the FFT on the CPU: a line at a time, with products by BLAS. */
#include "kernels/cpu/blas.h"
#include "kernels/ops/conv/algorithms/chunks.h"
#include "kernels/ops/conv/algorithms/tiled.h"
#include "kernels/ops/conv/algorithms/transforms.h"

/* One part of a line, real or imaginary. */
typedef struct LinePart {
    const TiledPlan *plan;
    const TileStage *stage;
    TileLine line;
    int part;
} LinePart;

static int64_t buffer_index(const LinePart *at, int j) {
    return (at->line.first + j * at->line.step) * at->plan->tiling.parts + at->part;
}

static void read_part(const LinePart *at, const Launch *launch, double *values) {
    const TileStage *stage = at->stage;
    if (!stage->at_tensor || stage->data == TILE_SUMS) {
        const void *buffer = tiled_buffer(at->plan, launch, stage->data);
        for (int j = 0; j < stage->pass.radix; j++)
            values[j] = dtype_load(at->plan->real, buffer, buffer_index(at, j));
        return;
    }
    const Tiling *tiling = &at->plan->tiling;
    const void *tensor = launch->inputs[stage->data == TILE_FILTERS ? 1 : 0];
    TensorLine line = tile_locate(tiling, stage, &at->line, at->part);
    for (int j = 0; j < stage->pass.radix; j++) {
        int64_t index = tile_tensor_index(stage, &line, j);
        values[j] = index < 0 ? 0 : dtype_load(tiling->conv.dtype, tensor, index);
    }
}

static void write_part(const LinePart *at, const Launch *launch, const double *values) {
    const TileStage *stage = at->stage;
    if (!stage->at_tensor || stage->data != TILE_SUMS) {
        void *buffer = tiled_buffer(at->plan, launch, stage->data);
        for (int j = 0; j < stage->pass.radix; j++)
            dtype_store(at->plan->real, buffer, buffer_index(at, j), values[j]);
        return;
    }
    const Convolution *conv = &at->plan->tiling.conv;
    TensorLine line = tile_locate(&at->plan->tiling, stage, &at->line, at->part);
    for (int j = 0; j < stage->pass.radix; j++) {
        int64_t index = tile_tensor_index(stage, &line, j);
        if (index >= 0)
            dtype_store(conv->output_dtype, launch->outputs[0], index,
                        epilogue_finish(&conv->epilogue, launch, index, values[j]));
    }
}

static Status run_pass(const TiledPlan *plan, const TileStage *stage, const Launch *launch,
                       Error *error) {
    (void)error;
    const Tiling *tiling = &plan->tiling;
    double values[2][FOURIER_MAX_RADIX] = {{0}};
    for (int64_t number = 0; number < stage->lines; number++) {
        LinePart at = {plan, stage, tile_line(tiling, stage, number)};
        for (at.part = 0; at.part < tiling->parts; at.part++)
            read_part(&at, launch, values[at.part]);
        if (tiling->fourier)
            transform_fourier(stage, at.line.phase, values[0], values[1], stage->pass.radix);
        else
            transform_winograd(stage->data, values[0]);
        for (at.part = 0; at.part < tiling->parts; at.part++)
            write_part(&at, launch, values[at.part]);
    }
    return STATUS_OK;
}

/* The plan's bound on workspace keeps every size within BLAS's. */
static Status multiply(const TiledPlan *plan, const Launch *launch, Error *error) {
    (void)error;
    const Tiling *tiling = &plan->tiling;
    BlasGemm gemm = {.dtype = plan->element,
                     .m = tiling->chunk_slots,
                     .n = tiling->chunk_filters,
                     .k = tiling->conv.group_channels,
                     .transpose_b = true,
                     .alpha = 1};
    const char *input = tiled_buffer(plan, launch, TILE_INPUT);
    const char *filters = tiled_buffer(plan, launch, TILE_FILTERS);
    char *sums = tiled_buffer(plan, launch, TILE_SUMS);
    int64_t size = (int64_t)dtype_size(plan->element);
    for (int64_t i = 0; i < tiling->points * tiling->conv.groups; i++)
        blas_gemm(&gemm, input + i * gemm.m * gemm.k * size, filters + i * gemm.n * gemm.k * size,
                  sums + i * gemm.m * gemm.n * size);
    return STATUS_OK;
}

static Status prepare_tiled(const Problem *problem, Kernel *kernel, Error *error) {
    TiledPlan plan;
    TRY(tiled_plan(problem, kernel, &plan, error));
    return chunks_keep_plan(kernel, &plan, sizeof plan, error);
}

static Status launch_tiled(const Kernel *kernel, const Launch *launch, Error *error) {
    static const TiledBackend backend = {run_pass, multiply};
    return tiled_launch(kernel->state, &backend, launch, error);
}

#define TILED_CANDIDATE(name)                    \
    static const Candidate conv_##name##_cpu = { \
        .op = &convolve_op,                      \
        .device = DEVICE_CPU,                    \
        .algorithm = #name,                      \
        .provider = "tensorpost",                \
        .preference = TILED_PREFERENCE,          \
        .last_resort = true,                     \
        .prepare = prepare_tiled,                \
        .launch = launch_tiled,                  \
    };                                           \
    CANDIDATE_REGISTER(conv_##name##_cpu)

TILED_CANDIDATE(winograd);
TILED_CANDIDATE(fft);
