/* Convolution on the CPU as a matrix product (im2col). For a chunk of output positions, the inputs
 * under each window are copied into a row, ordered like a filter; BLAS multiplies the rows by the
 * filters. Chunks keep the scratch small and in cache, however large the image. */
#include <stdlib.h>
#include <string.h>

#include "kernels/core/util.h"
#include "kernels/cpu/blas.h"
#include "kernels/ops/conv/conv.h"
#include "kernels/ops/precision.h"
#include "kernels/ops/window/window.h"

#define CHUNK_BYTES (2 * MIB)

typedef struct GemmPlan {
    Convolution conv;
    DType wide;    /* what BLAS computes in */
    size_t size;   /* of one such element */
    bool widens;   /* operands are first converted or rounded into the workspace */
    int64_t chunk; /* output positions in one product */
    size_t rows_at, sums_at, image_at, filters_at; /* in the workspace */
} GemmPlan;

/* The product for `count` positions, whose sums have the layout of Y. */
static BlasGemm product_of(const GemmPlan *plan, int64_t count) {
    const Convolution *conv = &plan->conv;
    bool last = conv->window.channels_last;
    return (BlasGemm){.dtype = plan->wide,
                      .m = last ? count : conv->group_filters,
                      .n = last ? conv->group_filters : count,
                      .k = conv->w.item,
                      .transpose_b = true,
                      .alpha = 1};
}

static size_t reserve(const GemmPlan *plan, Kernel *kernel, int64_t count) {
    size_t offset = kernel->workspace_bytes;
    kernel->workspace_bytes += align_up((size_t)count * plan->size, 64);
    return offset;
}

static Status prepare_gemm(const Problem *problem, Kernel *kernel, Error *error) {
    GemmPlan plan = {0};
    const Convolution *conv = &plan.conv;
    TRY(conv_describe(problem, kernel, &plan.conv, error));
    plan.wide = dtype_widened(conv->dtype);
    plan.size = dtype_size(plan.wide);
    plan.widens = conv->tf32 || plan.wide != conv->dtype;
    int64_t fitting = (int64_t)(CHUNK_BYTES / plan.size) / (conv->w.item + conv->group_filters);
    plan.chunk = max_i64(1, min_i64(fitting, window_outputs(&conv->window)));
    BlasGemm product = product_of(&plan, plan.chunk);
    TRY(blas_check(&product, error));

    plan.rows_at = reserve(&plan, kernel, plan.chunk * conv->w.item);
    plan.sums_at = reserve(&plan, kernel, plan.chunk * conv->group_filters);
    plan.image_at = reserve(&plan, kernel, plan.widens ? conv->x.item : 0);
    plan.filters_at = reserve(&plan, kernel, plan.widens ? conv->filters * conv->w.item : 0);
    GemmPlan *state = malloc(sizeof *state);
    if (state == NULL)
        return FAIL_NO_MEMORY(error);
    *state = plan;
    kernel->state = state;
    return STATUS_OK;
}

/* Copies elements of FP32 or FP64. Constant sizes let the compiler make each copy one move. */
static void copy_strided(char *target, int64_t target_stride, const char *source,
                         int64_t source_stride, int64_t count, size_t size) {
    if (target_stride == 1 && source_stride == 1) {
        memcpy(target, source, count * size);
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        if (size == sizeof(float))
            memcpy(target + i * target_stride * size, source + i * source_stride * size,
                   sizeof(float));
        else
            memcpy(target + i * target_stride * size, source + i * source_stride * size,
                   sizeof(double));
    }
}

/* Some output positions, for one group of one image. */
typedef struct Chunk {
    int64_t image, group, first, count;
} Chunk;

static void gather_rows(const GemmPlan *plan, const Chunk *chunk, const char *image, char *rows) {
    const Convolution *conv = &plan->conv;
    int64_t group_start = chunk->group * conv->group_channels * conv->x.channel;
    memset(rows, 0, chunk->count * conv->w.item * plan->size);
    for (int64_t row = 0; row < chunk->count && conv->group_channels > 0; row++) {
        WindowWalk walk = window_walk(&conv->window, chunk->first + row);
        for (; !walk.done; window_step(&walk)) {
            int64_t to = row * conv->w.item + window_walk_tap(&walk) * conv->w.position;
            int64_t from = group_start + window_walk_input(&walk) * conv->x.position;
            copy_strided(rows + to * plan->size, conv->w.channel, image + from * plan->size,
                         conv->x.channel, conv->group_channels, plan->size);
        }
    }
}

static void store_sums(const GemmPlan *plan, const Chunk *chunk, const char *sums, char *y) {
    const Convolution *conv = &plan->conv;
    BlasGemm product = product_of(plan, chunk->count);
    int64_t start = chunk->image * conv->y.item + chunk->first * conv->y.position +
                    chunk->group * conv->group_filters * conv->y.channel;
    int64_t stride = conv->window.channels_last ? conv->y.position : conv->y.channel;
    for (int64_t row = 0; row < product.m; row++) {
        char *target = y + (start + row * stride) * dtype_size(conv->output_dtype);
        const char *source = sums + row * product.n * plan->size;
        if (conv->output_dtype == plan->wide)
            memcpy(target, source, product.n * plan->size);
        else
            dtype_convert(conv->output_dtype, target, plan->wide, source, product.n);
    }
}

static void convolve_chunk(const GemmPlan *plan, const Launch *launch, const Chunk *chunk,
                           const char *image, const char *filters) {
    const Convolution *conv = &plan->conv;
    char *rows = (char *)launch->workspace + plan->rows_at;
    char *sums = (char *)launch->workspace + plan->sums_at;
    gather_rows(plan, chunk, image, rows);
    filters += chunk->group * conv->group_filters * conv->w.item * plan->size;
    BlasGemm product = product_of(plan, chunk->count);
    if (conv->window.channels_last)
        blas_gemm(&product, rows, filters, sums);
    else
        blas_gemm(&product, filters, rows, sums);
    store_sums(plan, chunk, sums, launch->outputs[0]);
}

/* `count` operands as BLAS wants them: in place, or converted into the workspace at `offset`. */
static const char *operands_of(const Kernel *kernel, const Launch *launch, const char *source,
                               int64_t count, size_t offset) {
    const GemmPlan *plan = kernel->state;
    if (!plan->widens)
        return source;
    void *target = (char *)launch->workspace + offset;
    precision_widen(target, plan->conv.dtype, source, count, kernel->compute);
    return target;
}

static Status launch_gemm(const Kernel *kernel, const Launch *launch, Error *error) {
    (void)error;
    const GemmPlan *plan = kernel->state;
    const Convolution *conv = &plan->conv;
    const char *filters = operands_of(kernel, launch, launch->inputs[1],
                                      conv->filters * conv->w.item, plan->filters_at);
    int64_t positions = window_outputs(&conv->window);
    for (int64_t n = 0; n < conv->window.batch; n++) {
        const char *x =
            (const char *)launch->inputs[0] + n * conv->x.item * dtype_size(conv->dtype);
        const char *image = operands_of(kernel, launch, x, conv->x.item, plan->image_at);
        for (int64_t group = 0; group < conv->groups; group++) {
            for (int64_t first = 0; first < positions; first += plan->chunk) {
                Chunk chunk = {n, group, first, min_i64(plan->chunk, positions - first)};
                convolve_chunk(plan, launch, &chunk, image, filters);
            }
        }
    }
    return STATUS_OK;
}

static const Candidate conv_gemm_cpu = {
    .op = &convolve_op,
    .device = DEVICE_CPU,
    .algorithm = "gemm",
    .provider = "openblas",
    .preference = 1,
    .prepare = prepare_gemm,
    .launch = launch_gemm,
};
CANDIDATE_REGISTER(conv_gemm_cpu);
