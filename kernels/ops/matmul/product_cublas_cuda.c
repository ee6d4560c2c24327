/* Product by cuBLASLt. It is asked for the product as it is, and if that cannot run in the wanted
 * precision (FP8, INT8 and TF32 want whole tiles), for one of padded copies in the workspace. */
#include <stdlib.h>

#include "kernels/core/util.h"
#include "kernels/cuda/cublas_gemm.h"
#include "kernels/ops/epilogue.h"
#include "kernels/ops/matmul/launchers.h"
#include "kernels/ops/matmul/product.h"
#include "kernels/ops/precision.h"

typedef enum Form { FORM_AS_IT_IS, FORM_PADDED_WEIGHT, FORM_PADDED_ROWS_TOO, FORM_END } Form;

/* A part of the workspace; of no bytes where the tensor itself serves. */
typedef struct Scratch {
    size_t offset, bytes;
} Scratch;

typedef struct Arrangement {
    ProductLayout layout;
    CublasProblem asked;
    Epilogue rest; /* what cuBLASLt leaves undone */
    Padding paddings[2];
    Scratch operands[2], sums;
    size_t scratch_bytes; /* cuBLASLt's own workspace follows */
    CublasGemm *gemm;
} Arrangement;

static Arrangement arrange_as_it_is(const Problem *problem) {
    ProductLayout layout = product_layout(problem->node);
    return (Arrangement){
        .layout = layout,
        .asked = {.operand = layout.operand,
                  .output = layout.output,
                  .tf32 = precision_compute(problem->options, layout.operand) == PRECISION_TF32,
                  .batches = layout.batches,
                  .m = layout.m,
                  .n = layout.n,
                  .k = layout.k,
                  .transpose_a = layout.transpose_a,
                  .transpose_b = layout.transpose_b,
                  .stride_a = layout.stride_a,
                  .stride_b = layout.stride_b,
                  .alpha = layout.alpha,
                  .deterministic = problem->options->deterministic,
                  .workspace_limit = problem->options->workspace_limit},
        .rest = epilogue_of(problem->node),
    };
}

static Scratch reserve(Arrangement *plan, int64_t count, DType dtype) {
    Scratch scratch = {plan->scratch_bytes, (size_t)count * dtype_size(dtype)};
    plan->scratch_bytes += align_up(scratch.bytes, DEVICE_ALIGNMENT);
    return scratch;
}

/* Gives an operand `rows` rows that run along k. Returns its stride. */
static int64_t pad_operand(Arrangement *plan, int operand, int64_t rows) {
    const ProductLayout *layout = &plan->layout;
    bool shared = (operand == 0 ? layout->stride_a : layout->stride_b) == 0;
    Padding padding = {
        .element_bytes = (int)dtype_size(layout->operand),
        .count = shared ? 1 : layout->batches,
        .rows = operand == 0 ? layout->m : layout->n,
        .columns = layout->k,
        .transposed = operand == 0 ? layout->transpose_a : !layout->transpose_b,
        .padded_rows = rows,
        .padded_columns = plan->asked.k,
    };
    plan->paddings[operand] = padding;
    if (padding.transposed || rows != padding.rows || plan->asked.k != layout->k)
        plan->operands[operand] =
            reserve(plan, padding.count * rows * plan->asked.k, layout->operand);
    return shared ? 0 : rows * plan->asked.k;
}

static int64_t whole_tiles(int64_t size) {
    return divide_up(size, CUBLAS_SIZE_MULTIPLE) * CUBLAS_SIZE_MULTIPLE;
}

/* Past both of these, padding would be nearly all of the work: many tiny or very thin matrices. */
#define SMALL_SCRATCH (64 * MIB)
enum { MOST_GROWTH = 32 };

static Status pad(Arrangement *plan, Form form, Error *error) {
    const ProductLayout *layout = &plan->layout;
    CublasProblem *asked = &plan->asked;
    asked->m = form == FORM_PADDED_ROWS_TOO ? whole_tiles(layout->m) : layout->m;
    asked->n = whole_tiles(layout->n);
    asked->k = whole_tiles(layout->k);
    asked->transpose_a = false;
    asked->transpose_b = true;
    asked->stride_a = pad_operand(plan, 0, asked->m);
    asked->stride_b = pad_operand(plan, 1, asked->n);
    if (asked->m != layout->m || asked->n != layout->n) {
        asked->output = precision_sum_type(layout->operand);
        asked->alpha = 1;
        plan->sums = reserve(plan, layout->batches * asked->m * asked->n, asked->output);
    }

    int64_t matrices = layout->batches * layout->m * layout->n;
    for (int i = 0; i < 2; i++)
        matrices += plan->paddings[i].count * plan->paddings[i].rows * layout->k;
    size_t most = max_size(SMALL_SCRATCH, (size_t)matrices * MOST_GROWTH);
    if (plan->scratch_bytes > min_size(most, asked->workspace_limit))
        return FAIL(error, STATUS_UNSUPPORTED, "padding for cuBLASLt would take %zu bytes",
                    plan->scratch_bytes);
    asked->workspace_limit -= plan->scratch_bytes;
    return STATUS_OK;
}

/* cuBLASLt does not promise that its GELU has FP32's accuracy, so it is kept for narrower work. */
static void hand_over_epilogue(Arrangement *plan) {
    CublasProblem *asked = &plan->asked;
    Epilogue *rest = &plan->rest;
    asked->has_bias = rest->bias_input >= 0;
    asked->has_residual = rest->residual_input >= 0;
    rest->bias_input = rest->residual_input = -1;
    if (rest->activation == ACTIVATION_RELU)
        asked->activation = CUBLAS_RELU;
    if (rest->activation == ACTIVATION_GELU_TANH && dtype_size(asked->operand) <= 2)
        asked->activation = CUBLAS_GELU_TANH;
    if (asked->activation != CUBLAS_NO_ACTIVATION)
        rest->activation = ACTIVATION_NONE;
}

/* Tries with the epilogue in cuBLASLt, then without. On success plan->gemm is the first choice. */
static Status try_form(const Problem *problem, Form form, Arrangement *plan, Error *error) {
    Arrangement bare = arrange_as_it_is(problem);
    if (form != FORM_AS_IT_IS)
        TRY(pad(&bare, form, error));
    if (bare.sums.bytes == 0 && !epilogue_is_empty(&bare.rest)) {
        *plan = bare;
        hand_over_epilogue(plan);
        Status status = cublas_gemm_create(problem->device, &plan->asked, 0, &plan->gemm, error);
        if (status != STATUS_UNSUPPORTED || !dtype_in(bare.layout.output, TYPES_FLOAT))
            return status;
    }
    *plan = bare;
    return cublas_gemm_create(problem->device, &plan->asked, 0, &plan->gemm, error);
}

/* The first form that runs in the wanted precision; failing that, TF32 falls back to FP32. */
static Status arrange(const Problem *problem, Arrangement *plan, Error *error) {
    DType operand = problem->node->inputs[0]->dtype;
    Precision wanted = precision_compute(problem->options, operand);
    bool may_pad = wanted == PRECISION_TF32 || dtype_in(operand, TYPES_QUANTIZED);
    for (Form form = FORM_AS_IT_IS; may_pad && form < FORM_END; form++) {
        Status status = try_form(problem, form, plan, error);
        if (status == STATUS_OK && cublas_gemm_precision(plan->gemm) == wanted)
            return STATUS_OK;
        if (status != STATUS_OK &&
            (status != STATUS_UNSUPPORTED || (form == FORM_END - 1 && wanted != PRECISION_TF32)))
            return status;
        cublas_gemm_destroy(plan->gemm);
        plan->gemm = NULL;
    }
    return try_form(problem, FORM_AS_IT_IS, plan, error);
}

static Status settle(const Problem *problem, Arrangement *plan, Kernel *kernel, Error *error) {
    TRY(arrange(problem, plan, error));
    if (problem->choice > 0) {
        cublas_gemm_destroy(plan->gemm);
        plan->gemm = NULL;
        TRY(cublas_gemm_create(problem->device, &plan->asked, problem->choice, &plan->gemm, error));
    }
    kernel->workspace_bytes = plan->scratch_bytes + cublas_gemm_workspace(plan->gemm);
    return product_note_precision(problem, cublas_gemm_precision(plan->gemm), kernel, error);
}

static void destroy(void *state) {
    Arrangement *plan = state;
    cublas_gemm_destroy(plan->gemm);
    free(plan);
}

static Status prepare(const Problem *problem, Kernel *kernel, Error *error) {
    Arrangement *plan = calloc(1, sizeof *plan);
    if (!plan)
        return FAIL_NO_MEMORY(error);
    Status status = settle(problem, plan, kernel, error);
    if (status == STATUS_OK)
        kernel->state = plan;
    else
        destroy(plan);
    return status;
}

static Status launch_product(const Kernel *kernel, const Launch *launch, Error *error) {
    const Arrangement *plan = kernel->state;
    Device *device = launch->stream->device;
    cudaStream_t stream = cuda_stream(launch->stream)->handle;
    char *workspace = launch->workspace;
    const void *operands[] = {launch->inputs[0], launch->inputs[1]};
    for (int i = 0; i < 2; i++) {
        if (plan->operands[i].bytes == 0)
            continue;
        void *padded = workspace + plan->operands[i].offset;
        TRY(cuda_check(device, product_pad_launch(&plan->paddings[i], operands[i], padded, stream),
                       "padding an operand", error));
        operands[i] = padded;
    }

    ProductData data = {.addends = {launch->inputs[2], launch->inputs[3]}, .y = launch->outputs[0]};
    void *sums = plan->sums.bytes > 0 ? workspace + plan->sums.offset : data.y;
    TRY(cublas_gemm_launch_onto(plan->gemm, launch->stream, operands[0], operands[1],
                                data.addends.bias, data.addends.residual, sums,
                                workspace + plan->scratch_bytes, error));
    if (plan->sums.bytes == 0)
        return epilogue_launch_cuda(&plan->rest, launch, error);
    cudaError_t result =
        product_crop_launch(&plan->layout, data, sums, plan->asked.m, plan->asked.n, stream);
    return cuda_check(device, result, "cropping a padded product", error);
}

static const Candidate product_cublas = {
    .op = &product_op,
    .device = DEVICE_CUDA,
    .algorithm = "gemm",
    .provider = "cublaslt",
    .preference = 1,
    .choices = 16,
    .prepare = prepare,
    .launch = launch_product,
    .destroy = destroy,
};
CANDIDATE_REGISTER(product_cublas);
