/* Convolution and its gradients on the CPU as matrix products (im2col). For a chunk of output
 * positions, the inputs under each window form a row, ordered like a filter. Then
 *
 *     Y = rows W'        dW = dY' rows        rows = dY W, added back to where they lie in dX.
 *
 * Chunks keep the scratch small and in cache, however large the image. */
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
    DType wide;                       /* what BLAS computes in */
    size_t size;                      /* of one such element */
    bool widens;                      /* operands and sums pass through the workspace */
    int64_t chunk;                    /* output positions in one product */
    size_t rows_at, x_at, w_at, y_at; /* in the workspace; of X and Y, one image */
} GemmPlan;

/* The product for `count` positions, which reads or writes them where they lie in Y. */
static BlasGemm product_of(const GemmPlan *plan, int64_t count) {
    const Convolution *conv = &plan->conv;
    bool last = conv->window.channels_last;
    int64_t filters = conv->group_filters, terms = conv->w.item;
    int64_t lead = last ? conv->y.position : conv->y.channel;
    DType wide = plan->wide;
    if (conv->direction == CONV_BACKWARD_DATA)
        return (BlasGemm){wide, count, terms, filters, !last, .lda = lead, .alpha = 1};
    if (conv->direction == CONV_BACKWARD_FILTER)
        return (BlasGemm){wide, filters, terms, count, last, .lda = lead, .alpha = 1, .beta = 1};
    return (BlasGemm){wide,      last ? count : filters, last ? filters : count,
                      terms,     .transpose_b = true,    .ldc = lead,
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
    /* FP64 holds sums of integers exactly. */
    plan.wide = conv->dtype == DTYPE_INT8 ? DTYPE_FP64 : dtype_widened(conv->dtype);
    plan.size = dtype_size(plan.wide);
    plan.widens = conv->tf32 || plan.wide != conv->dtype;
    int64_t fitting = (int64_t)(CHUNK_BYTES / plan.size) / (conv->w.item + conv->group_filters);
    plan.chunk = max_i64(1, min_i64(fitting, window_outputs(&conv->window)));
    BlasGemm product = product_of(&plan, plan.chunk);
    TRY(blas_check(&product, error));

    plan.rows_at = reserve(&plan, kernel, plan.chunk * conv->w.item);
    plan.x_at = reserve(&plan, kernel, plan.widens ? conv->x.item : 0);
    plan.w_at = reserve(&plan, kernel, plan.widens ? conv->filters * conv->w.item : 0);
    plan.y_at = reserve(&plan, kernel, plan.widens ? conv->y.item : 0);
    GemmPlan *state = malloc(sizeof *state);
    if (state == NULL)
        return FAIL_NO_MEMORY(error);
    *state = plan;
    kernel->state = state;
    return STATUS_OK;
}

static void add_strided(const GemmPlan *plan, void *target, int64_t target_stride,
                        const void *source, int64_t source_stride) {
    int64_t count = plan->conv.group_channels;
    if (plan->wide == DTYPE_FP32) {
        for (int64_t i = 0; i < count; i++)
            ((float *)target)[i * target_stride] += ((const float *)source)[i * source_stride];
    } else {
        for (int64_t i = 0; i < count; i++)
            ((double *)target)[i * target_stride] += ((const double *)source)[i * source_stride];
    }
}

/* Some output positions, for one group of one image. */
typedef struct Chunk {
    int64_t group, first, count;
} Chunk;

/* Adds the image's windows to the rows, or for the gradient at X, the rows to the image. */
static void add_windows(const GemmPlan *plan, const Chunk *chunk, char *image, char *rows) {
    const Convolution *conv = &plan->conv;
    int64_t channel = chunk->group * conv->group_channels;
    for (int64_t row = 0; row < chunk->count && conv->group_channels > 0; row++) {
        WindowWalk walk = window_walk(&conv->window, chunk->first + row);
        for (; !walk.done; window_step(&walk)) {
            char *tap = rows + layout_at(&conv->w, row, 0, window_walk_tap(&walk)) * plan->size;
            char *x =
                image + layout_at(&conv->x, 0, channel, window_walk_input(&walk)) * plan->size;
            if (conv->direction == CONV_BACKWARD_DATA)
                add_strided(plan, x, conv->x.channel, tap, conv->w.channel);
            else
                add_strided(plan, tap, conv->w.channel, x, conv->x.channel);
        }
    }
}

/* W and one image of X and of Y, in the wide type. The direction says which one is written. */
typedef struct Arrays {
    char *x, *w, *y;
} Arrays;

static void multiply_chunk(const GemmPlan *plan, const Chunk *chunk, Arrays arrays, char *rows) {
    const Convolution *conv = &plan->conv;
    int64_t filter = chunk->group * conv->group_filters;
    char *w = arrays.w + filter * conv->w.item * plan->size;
    char *y = arrays.y + layout_at(&conv->y, 0, filter, chunk->first) * plan->size;
    BlasGemm product = product_of(plan, chunk->count);
    if (conv->direction == CONV_BACKWARD_DATA) {
        blas_gemm(&product, y, w, rows);
        add_windows(plan, chunk, arrays.x, rows);
        return;
    }
    memset(rows, 0, chunk->count * conv->w.item * plan->size);
    add_windows(plan, chunk, arrays.x, rows);
    if (conv->direction == CONV_BACKWARD_FILTER)
        blas_gemm(&product, y, rows, w);
    else if (conv->window.channels_last)
        blas_gemm(&product, rows, w, y);
    else
        blas_gemm(&product, w, rows, y);
}

static void multiply_image(const GemmPlan *plan, const Launch *launch, Arrays arrays) {
    const Convolution *conv = &plan->conv;
    int64_t positions = conv->filters > 0 ? window_outputs(&conv->window) : 0;
    for (int64_t first = 0; first < positions; first += plan->chunk) {
        for (int64_t group = 0; group < conv->groups; group++) {
            Chunk chunk = {group, first, min_i64(plan->chunk, positions - first)};
            multiply_chunk(plan, &chunk, arrays, (char *)launch->workspace + plan->rows_at);
        }
    }
}

/* The `index`th run of `count` elements of a tensor, and where its wide copy lies if it has one. */
typedef struct Part {
    int64_t index, count;
    size_t offset;
} Part;

static char *read_part(const GemmPlan *plan, const Launch *launch, int input, Part part) {
    DType dtype = plan->conv.dtype;
    char *source = (char *)launch->inputs[input] + part.index * part.count * dtype_size(dtype);
    if (!plan->widens)
        return source;
    void *target = (char *)launch->workspace + part.offset;
    if (plan->wide == DTYPE_FP32)
        precision_widen(target, dtype, source, part.count,
                        plan->conv.tf32 ? PRECISION_TF32 : PRECISION_FP32);
    else
        dtype_convert(plan->wide, target, dtype, source, part.count);
    return target;
}

static char *output_part(const GemmPlan *plan, const Launch *launch, Part part) {
    size_t size = dtype_size(plan->conv.output_dtype);
    return (char *)launch->outputs[0] + part.index * part.count * size;
}

/* Zeros, in which to sum a part of the output. */
static char *begin_sums(const GemmPlan *plan, const Launch *launch, Part part) {
    char *sums =
        plan->widens ? (char *)launch->workspace + part.offset : output_part(plan, launch, part);
    return memset(sums, 0, part.count * plan->size);
}

static void store_sums(const GemmPlan *plan, const Launch *launch, Part part) {
    if (plan->widens)
        dtype_convert(plan->conv.output_dtype, output_part(plan, launch, part), plan->wide,
                      (char *)launch->workspace + part.offset, part.count);
}

static Status launch_gemm(const Kernel *kernel, const Launch *launch, Error *error) {
    (void)error;
    const GemmPlan *plan = kernel->state;
    const Convolution *conv = &plan->conv;
    bool for_w = conv->direction == CONV_BACKWARD_FILTER;
    bool for_y = conv->direction == CONV_FORWARD;
    Part w = {0, conv->filters * conv->w.item, plan->w_at};
    Arrays arrays = {.w = for_w ? begin_sums(plan, launch, w) : read_part(plan, launch, 1, w)};
    for (int64_t n = 0; n < conv->window.batch; n++) {
        Part x = {n, conv->x.item, plan->x_at}, y = {n, conv->y.item, plan->y_at};
        arrays.y = for_y ? begin_sums(plan, launch, y) : read_part(plan, launch, 0, y);
        arrays.x = for_y || for_w ? read_part(plan, launch, for_w ? 1 : 0, x)
                                  : begin_sums(plan, launch, x);
        multiply_image(plan, launch, arrays);
        if (!for_w)
            store_sums(plan, launch, for_y ? y : x);
    }
    if (for_w)
        store_sums(plan, launch, w);
    epilogue_apply(&conv->epilogue, launch);
    return STATUS_OK;
}

#define GEMM_CANDIDATE(name)                   \
    static const Candidate name##_gemm_cpu = { \
        .op = &name##_op,                      \
        .device = DEVICE_CPU,                  \
        .algorithm = "gemm",                   \
        .provider = "openblas",                \
        .preference = 1,                       \
        .prepare = prepare_gemm,               \
        .launch = launch_gemm,                 \
    };                                         \
    CANDIDATE_REGISTER(name##_gemm_cpu)

GEMM_CANDIDATE(convolve);
GEMM_CANDIDATE(convolve_data);
GEMM_CANDIDATE(convolve_filter);
