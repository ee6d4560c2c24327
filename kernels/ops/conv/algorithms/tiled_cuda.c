/* Winograd's algorithm and the FFT on a GPU, for every problem that they fit on the CPU. */
#include <stdlib.h>

#include "kernels/cuda/cublas_gemm.h"
#include "kernels/ops/conv/algorithms/chunks.h"
#include "kernels/ops/conv/algorithms/kernels.h"
#include "kernels/ops/conv/algorithms/tiled.h"

/* Products with fewer channels than this, as in a depthwise layer, leave cuBLASLt's tiles empty. */
enum { LIBRARY_MIN_CHANNELS = 8 };

typedef struct CudaTiledPlan {
    TiledPlan base;
    CublasGemm *gemm; /* NULL when our own kernel multiplies */
    size_t library_at;
} CudaTiledPlan;

/* Leaves `gemm` NULL where cuBLASLt does not suit the product, or refuses it. */
static Status plan_product(const Problem *problem, CudaTiledPlan *plan, Error *error) {
    const Tiling *tiling = &plan->base.tiling;
    int64_t channels = tiling->conv.group_channels;
    CublasProblem product = {
        .operand = plan->base.element,
        .output = plan->base.element,
        .batches = tiling->points * tiling->conv.groups,
        .m = tiling->chunk_slots,
        .n = tiling->chunk_filters,
        .k = channels,
        .transpose_b = true,
        .stride_a = tiling->chunk_slots * channels,
        .stride_b = tiling->chunk_filters * channels,
        .alpha = 1,
        .deterministic = problem->options->deterministic,
        .workspace_limit = chunks_library_limit(problem),
    };
    if (channels < LIBRARY_MIN_CHANNELS || product.batches > CHUNKS_MAX_BATCHES)
        return STATUS_OK;
    Status status = cublas_gemm_create(problem->device, &product, 0, &plan->gemm, error);
    return status == STATUS_UNSUPPORTED ? STATUS_OK : status;
}

static Status prepare_tiled(const Problem *problem, Kernel *kernel, Error *error) {
    CudaTiledPlan plan = {0};
    TRY(tiled_plan(problem, kernel, &plan.base, error));
    TRY(plan_product(problem, &plan, error));
    if (plan.gemm != NULL) {
        plan.library_at = chunks_reserve(kernel, cublas_gemm_workspace(plan.gemm));
        kernel->provider = "cublaslt";
    }
    Status status = chunks_keep_plan(kernel, &plan, sizeof plan, error);
    if (status != STATUS_OK)
        cublas_gemm_destroy(plan.gemm);
    return status;
}

static void destroy_tiled(void *state) {
    cublas_gemm_destroy(((CudaTiledPlan *)state)->gemm);
    free(state);
}

static Status run_pass(const TiledPlan *plan, const TileStage *stage, const Launch *launch,
                       Error *error) {
    const Convolution *conv = &plan->tiling.conv;
    cudaError_t result = tiled_launch_pass(
        &plan->tiling, stage, launch->inputs[stage->data == TILE_FILTERS ? 1 : 0],
        tiled_buffer(plan, launch, stage->data),
        conv_result(conv, launch->outputs[0], epilogue_data(&conv->epilogue, launch)),
        cuda_stream(launch->stream)->handle);
    return cuda_check(launch->stream->device, result, "transforming a convolution's tiles", error);
}

static Status multiply(const TiledPlan *base, const Launch *launch, Error *error) {
    const CudaTiledPlan *plan = (const CudaTiledPlan *)base;
    const void *input = tiled_buffer(base, launch, TILE_INPUT);
    const void *filters = tiled_buffer(base, launch, TILE_FILTERS);
    void *sums = tiled_buffer(base, launch, TILE_SUMS);
    if (plan->gemm != NULL)
        return cublas_gemm_launch(plan->gemm, launch->stream, input, filters, NULL, sums,
                                  (char *)launch->workspace + plan->library_at, error);
    cudaError_t result = tiled_launch_product(&base->tiling, input, filters, sums,
                                              cuda_stream(launch->stream)->handle);
    return cuda_check(launch->stream->device, result, "multiplying a convolution's tiles", error);
}

static Status launch_tiled(const Kernel *kernel, const Launch *launch, Error *error) {
    static const TiledBackend backend = {run_pass, multiply};
    return tiled_launch(kernel->state, &backend, launch, error);
}

#define TILED_CANDIDATE(name)                           \
    static const Candidate conv_tiled_##name##_cuda = { \
        .op = &convolve_op,                             \
        .device = DEVICE_CUDA,                          \
        .algorithm = #name,                             \
        .provider = "tensorpost",                       \
        .preference = TILED_PREFERENCE,                 \
        .prepare = prepare_tiled,                       \
        .launch = launch_tiled,                         \
        .destroy = destroy_tiled,                       \
    };                                                  \
    CANDIDATE_REGISTER(conv_tiled_##name##_cuda)

TILED_CANDIDATE(winograd);
TILED_CANDIDATE(fft);
