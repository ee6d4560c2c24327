/* Flash attention on a GPU by cuDNN's fused engines, which run on tensor cores. */
#include <math.h>
#include <stdlib.h>

#include "kernels/core/util.h"
#include "kernels/cuda/context.h"
#include "kernels/cuda/cudnn_plan.h"
#include "kernels/ops/attention/flash.h"
#include "kernels/ops/attention/flash_graph_cuda.h"
#include "kernels/ops/attention/launchers.h"

enum {
    ENGINES_TO_TUNE = 3, /* each takes about a second to compile */
    SCRATCH_ALIGNMENT = 256,
    MOST_GRID_ROWS = 65535, /* the engines put the batch and the heads on a grid's short axes */
};

typedef struct Fused {
    CudnnPlan *plan;
    Flash flash;
    int argument_count;
    FlashSlot slots[CUDNN_BUILDER_MAX_ARGUMENTS];
    /* Where in the workspace, after the engine's own, a slot's scratch lies, if it has any. */
    bool has_scratch[SLOT_COUNT];
    size_t scratch[SLOT_COUNT];
} Fused;

static Status check_fits(const Problem *problem, const Flash *flash, Error *error) {
    bool backward = problem->node->op == &flash_backward_op;
    const char *reason = NULL;
    /* Its FP32 engine is marked as using tensor cores, and on Hopper does not, so there is no
     * telling whether it would multiply in FP32 or in TF32. */
    if (dtype_size(flash->dtype) > 2)
        reason = "is given only FP16, BF16 and FP8";
    else if (flash->softcap != 0 || !((float)flash->scale > 0))
        reason = "is given no softcap, and only a positive scale";
    else if (max_i64(flash->head_size, flash->value_size) > FLASH_FUSED_MAX_HEAD_SIZE)
        reason = "is not given heads so large";
    else if (max_i64(flash->batch, flash->heads) > MOST_GRID_ROWS ||
             flash->queries + flash->keys > INT32_MAX)
        reason = "is not given so many items, heads or tokens";
    else if (backward && problem->node->outputs[FLASH_BIAS])
        reason = "would hold the scores for the gradient of a bias";
    else if (backward && flash->bias_dtype != DTYPE_NONE && flash->bias_rows < flash->queries)
        reason = "gives wrong gradients, in version 9.19, for a mask that all queries share";
    else if (backward && problem->options->deterministic)
        reason = "sums the gradient of Q in no fixed order";
    else if (backward && flash->queries == 1 && flash->keys == 1)
        reason = "has no backward pass for one query and one key";
    return reason ? FAIL(error, STATUS_UNSUPPORTED, "cuDNN's attention %s", reason) : STATUS_OK;
}

/* A generous bound that is linear in the lengths, to keep out any engine that holds the scores. */
static size_t most_workspace(const Flash *flash) {
    const size_t bytes_per_element = 32, floor = 64 * MIB;
    int64_t rows = flash->batch * flash->heads * (flash->queries + flash->keys);
    return floor +
           (size_t)rows * (size_t)(flash->head_size + flash->value_size) * bytes_per_element;
}

static void add_scratch(Fused *fused, Kernel *kernel, FlashSlot slot, size_t bytes) {
    fused->has_scratch[slot] = true;
    fused->scratch[slot] = align_up(kernel->workspace_bytes, SCRATCH_ALIGNMENT);
    kernel->workspace_bytes = fused->scratch[slot] + bytes;
}

/* The engines write all three gradients, wanted or not. */
static void add_backward_scratch(Fused *fused, Kernel *kernel) {
    const Flash *flash = &fused->flash;
    const Node *node = kernel->node;
    size_t row_bytes = (size_t)(flash->batch * flash->heads * flash->queries) * sizeof(float);
    add_scratch(fused, kernel, SLOT_MEANS, row_bytes);
    add_scratch(fused, kernel, SLOT_DQ_SUMS, row_bytes * (size_t)flash->head_size);
    for (int i = FLASH_Q; i <= FLASH_V; i++)
        if (!node->outputs[i])
            add_scratch(fused, kernel, SLOT_DQ + i, value_bytes(node->inputs[i]));
}

static Status plan_engine(const Problem *problem, Fused *fused, Kernel *kernel, Error *error) {
    bool backward = problem->node->op == &flash_backward_op;
    CudnnBuilder builder = {.error = error};
    (backward ? flash_graph_backward : flash_graph_forward)(&builder, &fused->flash, fused->slots);
    fused->argument_count = builder.argument_count;
    CudnnQuery query = cudnn_query(problem->device, problem->options, fused->flash.dtype);
    query.workspace_limit = min_size(query.workspace_limit, most_workspace(&fused->flash));
    query.skip = problem->choice;
    CudnnEngine engine = {0};
    TRY(cudnn_plan_create(&builder, &query, &fused->plan, &engine));
    kernel->workspace_bytes = engine.workspace_bytes;
    if (backward)
        add_backward_scratch(fused, kernel);
    if (fused->flash.dtype == DTYPE_FP8E4M3) {
        add_scratch(fused, kernel, SLOT_LARGEST_WEIGHT, sizeof(float));
        add_scratch(fused, kernel, SLOT_LARGEST_Y, sizeof(float));
    }
    return STATUS_OK;
}

static Status prepare(const Problem *problem, Kernel *kernel, Error *error) {
    Flash flash = flash_layout(problem->node);
    TRY(check_fits(problem, &flash, error));
    TRY(flash_note_precision(problem, precision_of(flash.dtype), kernel, error));
    Fused *fused = calloc(1, sizeof *fused);
    if (!fused)
        return FAIL_NO_MEMORY(error);
    fused->flash = flash;
    Status status = plan_engine(problem, fused, kernel, error);
    if (status == STATUS_OK)
        kernel->state = fused;
    else
        free(fused);
    return status;
}

static void destroy(void *state) {
    Fused *fused = state;
    cudnn_plan_destroy(fused->plan);
    free(fused);
}

static Status launch_engine(const Fused *fused, const FlashTensors *t, const Launch *launch,
                            Error *error) {
    _Alignas(32) float scale = (float)fused->flash.scale, one = 1, minus_infinity = -INFINITY;
    _Alignas(32) int32_t diagonal = (int32_t)fused->flash.diagonal;
    const void *addresses[SLOT_COUNT] = {
        [SLOT_Q] = t->q,
        [SLOT_K] = t->k,
        [SLOT_V] = t->v,
        [SLOT_BIAS] = t->bias,
        [SLOT_Y] = t->y,
        [SLOT_LSE] = t->lse,
        [SLOT_DY] = t->dy,
        [SLOT_DQ] = t->dq,
        [SLOT_DK] = t->dk,
        [SLOT_DV] = t->dv,
        [SLOT_SCALE] = &scale,
        [SLOT_ONE] = &one,
        [SLOT_MINUS_INFINITY] = &minus_infinity,
        [SLOT_DIAGONAL] = &diagonal,
        [SLOT_FACTOR] = t->factor,
    };
    if (t->factor) {
        const float *constants = launch->inputs[FLASH_CONSTANTS];
        addresses[SLOT_UNIT] = constants + FLASH_ONE;
        addresses[SLOT_GAIN] = constants + FLASH_GAIN;
        addresses[SLOT_INVERSE_GAIN] = constants + FLASH_INVERSE_GAIN;
    }
    const void *arguments[CUDNN_BUILDER_MAX_ARGUMENTS];
    for (int i = 0; i < fused->argument_count; i++) {
        FlashSlot slot = fused->slots[i];
        arguments[i] = fused->has_scratch[slot] ? (char *)launch->workspace + fused->scratch[slot]
                                                : addresses[slot];
    }
    return cudnn_plan_launch(fused->plan, launch, arguments, error);
}

/* cuDNN promises nothing for a row that a bias masks whole, so such rows are then put right. */
static Status launch_fused(const Kernel *kernel, const Launch *launch, Error *error) {
    const Fused *fused = kernel->state;
    FlashTensors tensors = flash_tensors(kernel->node, launch);
    TRY(launch_engine(fused, &tensors, launch, error));
    if (kernel->node->op != &flash_op || !tensors.bias)
        return STATUS_OK;
    cudaError_t result =
        flash_launch_clear_masked(&fused->flash, &tensors, cuda_stream(launch->stream)->handle);
    return cuda_check(launch->stream->device, result, "clearing attention's masked rows", error);
}

#define FUSED_CANDIDATE(name, flash_kind)                                                  \
    FLASH_CANDIDATE(name, .op = &(flash_kind), .device = DEVICE_CUDA, .provider = "cudnn", \
                    .preference = 1, .choices = ENGINES_TO_TUNE, .prepare = prepare,       \
                    .launch = launch_fused, .destroy = destroy)

FUSED_CANDIDATE(forward_fused, flash_op);
FUSED_CANDIDATE(backward_fused, flash_backward_op);
