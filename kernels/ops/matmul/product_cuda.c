/* Product on our own GPU kernels: gemv is asked before cuBLASLt, and the plain one after it. */
#include "kernels/core/util.h"
#include "kernels/cuda/context.h"
#include "kernels/ops/matmul/launchers.h"
#include "kernels/ops/matmul/product.h"
#include "kernels/ops/precision.h"

typedef cudaError_t (*ProductLauncher)(const ProductLayout *layout, ProductData data,
                                       cudaStream_t stream);

static Status launch_ours(ProductLauncher launcher, const char *doing, const Kernel *kernel,
                          const Launch *launch, Error *error) {
    ProductLayout layout = product_layout(kernel->node);
    ProductData data = {launch->inputs[0],
                        launch->inputs[1],
                        {launch->inputs[2], launch->inputs[3]},
                        launch->outputs[0],
                        value_is_settled(kernel->node->inputs[1])};
    cudaError_t result = launcher(&layout, data, cuda_stream(launch->stream)->handle);
    return cuda_check(launch->stream->device, result, doing, error);
}

static Status prepare_plain(const Problem *problem, Kernel *kernel, Error *error) {
    DType operand = problem->node->inputs[0]->dtype;
    return product_note_precision(problem, precision_of(operand), kernel, error);
}

static Status launch_plain(const Kernel *kernel, const Launch *launch, Error *error) {
    return launch_ours(product_plain_launch, "launching the plain product", kernel, launch, error);
}

static const Candidate product_plain = {
    .op = &product_op,
    .device = DEVICE_CUDA,
    .algorithm = "plain",
    .provider = "tensorpost",
    .last_resort = true,
    .prepare = prepare_plain,
    .launch = launch_plain,
};
CANDIDATE_REGISTER(product_plain);

/* Past these, latency no longer decides: a long row wants more than one warp, and many rows against
 * a large weight want tensor cores. */
#define GEMV_MAX_ROW_BYTES (32 * KIB)
#define GEMV_MAX_BYTES_MULTIPLIED (128 * MIB)

static Status prepare_gemv(const Problem *problem, Kernel *kernel, Error *error) {
    ProductLayout layout = product_layout(problem->node);
    Precision compute = precision_compute(problem->options, layout.operand);
    if (compute != PRECISION_FP32 && compute != PRECISION_FP16 && compute != PRECISION_BF16)
        return FAIL(error, STATUS_UNSUPPORTED, "gemv does not run in %s", precision_name(compute));
    if (layout.batches != 1 || layout.m > GEMV_MAX_ROWS || layout.transpose_a ||
        !layout.transpose_b)
        return FAIL(error, STATUS_UNSUPPORTED,
                    "gemv takes at most %d rows against a weight that is stored [out, in]",
                    GEMV_MAX_ROWS);
    size_t row_bytes = (size_t)layout.k * dtype_size(layout.operand);
    if (row_bytes == 0 || row_bytes % GEMV_LOAD_BYTES != 0)
        return FAIL(error, STATUS_UNSUPPORTED, "gemv takes rows that are a multiple of %d bytes",
                    GEMV_LOAD_BYTES);
    if (row_bytes > GEMV_MAX_ROW_BYTES ||
        row_bytes * (size_t)(layout.m * layout.n) > GEMV_MAX_BYTES_MULTIPLIED)
        return FAIL(error, STATUS_UNSUPPORTED, "the weight is too large for gemv");
    return product_note_precision(problem, compute, kernel, error);
}

static Status launch_gemv(const Kernel *kernel, const Launch *launch, Error *error) {
    return launch_ours(product_gemv_launch, "launching gemv", kernel, launch, error);
}

static const Candidate product_gemv = {
    .op = &product_op,
    .device = DEVICE_CUDA,
    .algorithm = "gemv",
    .provider = "tensorpost",
    .preference = 2,
    .prepare = prepare_gemv,
    .launch = launch_gemv,
};
CANDIDATE_REGISTER(product_gemv);
