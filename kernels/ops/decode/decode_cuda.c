/* The GPU candidates of a decoding step's ops, and the thin kernel as one for any Product. */
#include "kernels/cuda/context.h"
#include "kernels/ops/decode/decode.h"
#include "kernels/ops/decode/launchers.h"
#include "kernels/ops/epilogue.h"
#include "kernels/ops/index/candidates.h"
#include "kernels/ops/matmul/product.h"
#include "kernels/ops/precision.h"

static Status prepare_sample(const Problem *problem, Kernel *kernel, Error *error) {
    (void)error;
    SampleLayout layout = sample_layout(problem->node);
    kernel->workspace_bytes = sample_workspace(&layout);
    return STATUS_OK;
}

static Status launch_sample(const Kernel *kernel, const Launch *launch, Error *error) {
    SampleLayout layout = sample_layout(kernel->node);
    FaultSlot fault = {launch->fault, launch->step};
    cudaError_t result =
        sample_launch(&layout, launch->outputs[0], launch->inputs[0], launch->workspace,
                      launch->draws, fault, cuda_stream(launch->stream)->handle);
    return cuda_check(launch->stream->device, result, "launching Sample", error);
}

OWN_CANDIDATE(sample_op, DEVICE_CUDA, "radix_select", prepare_sample, launch_sample);

static Status launch_attention(const Kernel *kernel, const Launch *launch, Error *error) {
    CachedAttention layout = cached_attention_layout(kernel->node);
    Device *device = launch->stream->device;
    cudaError_t result = cached_attention_launch(&layout, cached_attention_tensors(launch),
                                                 cuda_device(device)->multiprocessors,
                                                 cuda_stream(launch->stream)->handle);
    return cuda_check(device, result, "launching attention over a cache", error);
}

OWN_CANDIDATE(cached_attention_op, DEVICE_CUDA, "kv_cache", cached_attention_prepare,
              launch_attention);

/* For both ops, whose first inputs are alike. */
static ThinLayout thin_layout(const Node *node) {
    const Value *const *inputs = node->inputs;
    const Shape *w = &inputs[THIN_W]->shape;
    ThinLayout layout = {
        .dtype = inputs[THIN_W]->dtype,
        .wide_x = inputs[THIN_X]->dtype == DTYPE_FP32,
        .wide_y = node->outputs[0]->dtype == DTYPE_FP32,
        .rows = (int)inputs[THIN_X]->shape.dims[0],
        .inputs = (int)w->dims[1],
        .outputs = (int)w->dims[0],
        .alpha = node->op == &product_op ? (float)node_real(node, "alpha") : 1,
        .activation = epilogue_activation(node),
    };
    if (node->op == &product_op)
        return layout;
    layout.norm = (ThinNorm)node_int(node, "norm");
    layout.epsilon = (float)node_real(node, "epsilon");
    layout.starts_early = value_is_settled(inputs[THIN_W]) &&
                          value_is_settled(inputs[THIN_SCALE]) &&
                          value_is_settled(inputs[THIN_SHIFT]);
    return layout;
}

static Status prepare_thin(const Problem *problem, Kernel *kernel, Error *error) {
    DType dtype = problem->node->inputs[THIN_W]->dtype;
    kernel->compute = precision_of(dtype);
    kernel->accumulate = PRECISION_FP32;
    return precision_check_strict(problem->options, dtype, kernel->compute, error);
}

static Status launch_thin(const Kernel *kernel, const Launch *launch, Error *error) {
    ThinLayout layout = thin_layout(kernel->node);
    const void *const *inputs = launch->inputs;
    ThinData data = {inputs[THIN_X],
                     inputs[THIN_W],
                     {inputs[THIN_BIAS], inputs[THIN_RESIDUAL]},
                     .y = launch->outputs[0]};
    if (layout.norm != THIN_NORM_NONE) {
        data.scale = inputs[THIN_SCALE];
        data.shift = inputs[THIN_SHIFT];
    }
    Device *device = launch->stream->device;
    cudaError_t result = thin_launch(&layout, data, cuda_device(device)->multiprocessors,
                                     cuda_stream(launch->stream)->handle);
    return cuda_check(device, result, "launching a thin product", error);
}

OWN_CANDIDATE(thin_linear_op, DEVICE_CUDA, "thin", prepare_thin, launch_thin);

static Status prepare_product(const Problem *problem, Kernel *kernel, Error *error) {
    const Node *node = problem->node;
    ProductLayout layout = product_layout(node);
    if (node->outputs[0]->shape.rank != 2 || layout.transpose_a || !layout.transpose_b ||
        !thin_fits(layout.operand, layout.m, layout.k, layout.n))
        return FAIL(error, STATUS_UNSUPPORTED,
                    "thin takes at most %d rows against a 16-bit weight that is stored [out, in], "
                    "with a multiple of %d inputs",
                    THIN_MAX_ROWS, THIN_INPUTS_MULTIPLE);
    return prepare_thin(problem, kernel, error);
}

/* It follows cuBLASLt, so only the tuner or a request chooses it. */
static const Candidate product_thin = {
    .op = &product_op,
    .device = DEVICE_CUDA,
    .algorithm = "thin",
    .provider = "tensorpost",
    .prepare = prepare_product,
    .launch = launch_thin,
};
CANDIDATE_REGISTER(product_thin);
