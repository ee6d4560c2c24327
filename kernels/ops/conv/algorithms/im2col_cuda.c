/* Convolution on a GPU as a matrix product. For a chunk of output positions, the inputs under each
 * window are copied out (im2col), and cuBLASLt multiplies them by the filters, a group to a matrix.
 * In a 1 x 1 convolution X is that matrix already. */
#include <inttypes.h>
#include <stdlib.h>

#include "kernels/cuda/cublas_gemm.h"
#include "kernels/ops/conv/algorithms/chunks.h"
#include "kernels/ops/conv/algorithms/kernels.h"
#include "kernels/ops/precision.h"

/* Tensor cores want rows that start on 16 bytes. */
enum { POSITION_MULTIPLE = 8 };

typedef struct Im2colPlan {
    Convolution conv;
    CublasGemm *gemm;
    int64_t chunk; /* positions in one product; 0 when X goes to Y in one product, with no copies */
    size_t windows_at, sums_at, library_at;
} Im2colPlan;

static bool is_pointwise(const Convolution *conv) {
    for (int i = 0; i < WINDOW_AXES; i++) {
        const WindowAxis *axis = &conv->window.axes[i];
        if (axis->kernel != 1 || axis->stride != 1 || axis->pad_begin != 0 || axis->pad_end != 0)
            return false;
    }
    return conv->groups == 1;
}

/* Matrices of `positions` windows times filters, each giving sums in the layout of Y. */
static CublasProblem product_of(const Problem *problem, const Convolution *conv, int64_t positions,
                                int64_t filters_stride) {
    bool last = conv->window.channels_last;
    int64_t windows_stride = positions * conv->w.item;
    return (CublasProblem){
        .operand = conv->dtype,
        .output = dtype_widened(conv->dtype),
        .tf32 = conv->tf32,
        .batches = conv->groups,
        .m = last ? positions : conv->group_filters,
        .n = last ? conv->group_filters : positions,
        .k = conv->w.item,
        .transpose_b = last,
        .stride_a = last ? windows_stride : filters_stride,
        .stride_b = last ? filters_stride : windows_stride,
        .alpha = 1,
        .deterministic = problem->options->deterministic,
        .workspace_limit = chunks_library_limit(problem),
    };
}

static Status create_gemm(const Problem *problem, const CublasProblem *product, Im2colPlan *plan,
                          Error *error) {
    if (product->batches > CHUNKS_MAX_BATCHES)
        return FAIL(error, STATUS_UNSUPPORTED, "gemm takes up to %d groups, not %" PRId64,
                    CHUNKS_MAX_BATCHES, product->batches);
    return cublas_gemm_create(problem->device, product, 0, &plan->gemm, error);
}

/* With channels first, each image is a matrix of its own, and all share the filters. */
static Status plan_pointwise(const Problem *problem, Im2colPlan *plan, Error *error) {
    const Convolution *conv = &plan->conv;
    int64_t matrices = conv->window.channels_last ? 1 : conv->window.batch;
    int64_t positions = conv->window.batch / matrices * window_outputs(&conv->window);
    CublasProblem product = product_of(problem, conv, positions, 0);
    product.batches = matrices;
    product.output = conv->output_dtype;
    return create_gemm(problem, &product, plan, error);
}

static Status plan_chunks(const Problem *problem, Kernel *kernel, Im2colPlan *plan, Error *error) {
    const Convolution *conv = &plan->conv;
    size_t window_bytes = (size_t)(conv->groups * conv->w.item) * dtype_size(conv->dtype);
    size_t sum_bytes = (size_t)conv->filters * dtype_size(dtype_widened(conv->dtype));
    int64_t positions = conv->window.batch * window_outputs(&conv->window);
    int64_t most = chunks_budget(problem) / (int64_t)(window_bytes + sum_bytes);
    int64_t multiple = most >= POSITION_MULTIPLE ? POSITION_MULTIPLE : 1;
    plan->chunk = multiple * chunks_even(divide_up(positions, multiple), most / multiple);
    plan->windows_at = chunks_reserve(kernel, window_bytes * plan->chunk);
    plan->sums_at = chunks_reserve(kernel, sum_bytes * plan->chunk);
    CublasProblem product =
        product_of(problem, conv, plan->chunk, conv->group_filters * conv->w.item);
    return create_gemm(problem, &product, plan, error);
}

static Status prepare_im2col(const Problem *problem, Kernel *kernel, Error *error) {
    Im2colPlan plan = {0};
    TRY(chunks_describe(problem, kernel, &plan.conv, error));
    if (plan.conv.group_channels == 0)
        return FAIL(error, STATUS_UNSUPPORTED, "gemm needs at least one channel");
    Status status =
        is_pointwise(&plan.conv) ? plan_pointwise(problem, &plan, error) : STATUS_UNSUPPORTED;
    TRY(status == STATUS_UNSUPPORTED ? plan_chunks(problem, kernel, &plan, error) : status);

    plan.library_at = chunks_reserve(kernel, cublas_gemm_workspace(plan.gemm));
    kernel->compute = cublas_gemm_precision(plan.gemm);
    status = precision_check_strict(problem->options, plan.conv.dtype, kernel->compute, error);
    if (status == STATUS_OK)
        status = chunks_keep_plan(kernel, &plan, sizeof plan, error);
    if (status != STATUS_OK)
        cublas_gemm_destroy(plan.gemm);
    return status;
}

static void destroy_im2col(void *state) {
    cublas_gemm_destroy(((Im2colPlan *)state)->gemm);
    free(state);
}

static Status multiply(const Im2colPlan *plan, const Launch *launch, const void *windows,
                       void *sums, Error *error) {
    bool last = plan->conv.window.channels_last;
    const void *filters = launch->inputs[1];
    return cublas_gemm_launch(plan->gemm, launch->stream, last ? windows : filters,
                              last ? filters : windows, NULL, sums,
                              (char *)launch->workspace + plan->library_at, error);
}

static Status launch_chunk(const Im2colPlan *plan, const Launch *launch, Im2colChunk chunk,
                           Error *error) {
    const Convolution *conv = &plan->conv;
    Device *device = launch->stream->device;
    cudaStream_t stream = cuda_stream(launch->stream)->handle;
    void *windows = (char *)launch->workspace + plan->windows_at;
    void *sums = (char *)launch->workspace + plan->sums_at;
    TRY(cuda_check(device, im2col_launch_gather(conv, chunk, launch->inputs[0], windows, stream),
                   "gathering a convolution's windows", error));
    TRY(multiply(plan, launch, windows, sums, error));
    ConvResult y = conv_result(conv, launch->outputs[0], epilogue_data(&conv->epilogue, launch));
    return cuda_check(device, im2col_launch_store(conv, chunk, sums, y, stream),
                      "storing a convolution's sums", error);
}

static Status launch_im2col(const Kernel *kernel, const Launch *launch, Error *error) {
    const Im2colPlan *plan = kernel->state;
    if (plan->chunk == 0) {
        TRY(multiply(plan, launch, launch->inputs[0], launch->outputs[0], error));
        return epilogue_launch_cuda(&plan->conv.epilogue, launch, error);
    }
    int64_t positions = plan->conv.window.batch * window_outputs(&plan->conv.window);
    for (int64_t first = 0; first < positions; first += plan->chunk)
        TRY(launch_chunk(plan, launch, (Im2colChunk){first, plan->chunk}, error));
    return STATUS_OK;
}

static const Candidate conv_im2col_cuda = {
    .op = &convolve_op,
    .device = DEVICE_CUDA,
    .algorithm = "gemm",
    .provider = "cublaslt",
    .preference = 3, /* after cuDNN's implicit GEMM, and before the slow direct kernel */
    .prepare = prepare_im2col,
    .launch = launch_im2col,
    .destroy = destroy_im2col,
};
CANDIDATE_REGISTER(conv_im2col_cuda);
