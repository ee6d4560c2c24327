/* Product on the CPU: OpenBLAS, and plain loops for wide integers and whatever else it cannot take.
 */
#include <stdlib.h>
#include <string.h>

#include "kernels/cpu/blas.h"
#include "kernels/ops/epilogue.h"
#include "kernels/ops/matmul/product.h"
#include "kernels/ops/precision.h"

/* OpenBLAS knows only FP32 and FP64. Other operands, and a result of another type, pass through the
 * workspace, one matrix at a time. Sums of 8-bit products are exact in FP64. */
typedef struct BlasProduct {
    ProductLayout layout;
    Epilogue rest; /* without the bias, which the sums start from */
    BlasGemm gemm;
    int64_t a_count, b_count, y_count; /* elements in the workspace, in this order */
} BlasProduct;

static Status prepare_blas(const Problem *problem, Kernel *kernel, Error *error) {
    ProductLayout layout = product_layout(problem->node);
    bool quantized = dtype_in(layout.operand, TYPES_QUANTIZED);
    if (!quantized && !dtype_in(layout.operand, TYPES_FLOAT))
        return FAIL(error, STATUS_UNSUPPORTED, "OpenBLAS does not multiply wide integers");
    Precision compute = precision_compute(problem->options, layout.operand);
    BlasProduct product = {
        .layout = layout,
        .rest = epilogue_of(problem->node),
        .gemm = {.dtype = quantized ? DTYPE_FP64 : dtype_widened(layout.operand),
                 .m = layout.m,
                 .n = layout.n,
                 .k = layout.k,
                 .transpose_a = layout.transpose_a,
                 .transpose_b = layout.transpose_b,
                 .alpha = layout.alpha,
                 .beta = layout.has_bias ? 1 : 0},
    };
    product.rest.bias_input = -1;
    TRY(blas_check(&product.gemm, error));
    TRY(product_note_precision(problem, compute, kernel, error));
    if (compute == PRECISION_FP8)
        kernel->accumulate = PRECISION_FP64;
    if (compute != precision_of(product.gemm.dtype)) {
        product.a_count = layout.m * layout.k;
        product.b_count = layout.k * layout.n;
    }
    if (layout.output != product.gemm.dtype)
        product.y_count = layout.m * layout.n;
    kernel->workspace_bytes = (size_t)(product.a_count + product.b_count + product.y_count) *
                              dtype_size(product.gemm.dtype);

    kernel->state = malloc(sizeof product);
    if (!kernel->state)
        return FAIL_NO_MEMORY(error);
    memcpy(kernel->state, &product, sizeof product);
    return STATUS_OK;
}

static void *in_workspace(const BlasProduct *product, const Launch *launch, int64_t element) {
    return (char *)launch->workspace + element * dtype_size(product->gemm.dtype);
}

/* Matrix `batch` of operand `input`, in a type that OpenBLAS takes. */
static const void *blas_operand(const Kernel *kernel, const Launch *launch, int input,
                                int64_t batch) {
    const BlasProduct *product = kernel->state;
    DType dtype = product->layout.operand;
    int64_t stride = input == 0 ? product->layout.stride_a : product->layout.stride_b;
    int64_t count = input == 0 ? product->a_count : product->b_count;
    if (product->layout.k == 0)
        return NULL;
    const char *matrix = (const char *)launch->inputs[input] + batch * stride * dtype_size(dtype);
    if (count == 0)
        return matrix;

    void *widened = in_workspace(product, launch, input == 0 ? 0 : product->a_count);
    if (batch > 0 && stride == 0)
        return widened;
    if (product->gemm.dtype == DTYPE_FP64)
        dtype_convert(DTYPE_FP64, widened, dtype, matrix, count);
    else
        precision_widen(widened, dtype, matrix, count, kernel->compute);
    return widened;
}

static void fill_with_bias(const BlasProduct *product, char *sums, const void *bias) {
    size_t row_bytes = (size_t)product->layout.n * dtype_size(product->gemm.dtype);
    dtype_convert(product->gemm.dtype, sums, product->layout.output, bias, product->layout.n);
    for (int64_t row = 1; row < product->layout.m; row++)
        memcpy(sums + row * row_bytes, sums, row_bytes);
}

/* Stores the sums of matrix `batch` as results. Integers wrap round. */
static void finish_matrix(const BlasProduct *product, const Launch *launch, const void *sums,
                          int64_t batch) {
    DType output = product->layout.output;
    int64_t count = product->layout.m * product->layout.n;
    for (int64_t i = 0, index = batch * count; i < count; i++, index++) {
        double sum = dtype_load(product->gemm.dtype, sums, i);
        if (output == DTYPE_INT32)
            dtype_store_integer(output, launch->outputs[0], index, (int64_t)sum);
        else
            dtype_store(output, launch->outputs[0], index,
                        epilogue_finish(&product->rest, launch, index, sum));
    }
}

static Status launch_blas(const Kernel *kernel, const Launch *launch, Error *error) {
    (void)error;
    const BlasProduct *product = kernel->state;
    const ProductLayout *layout = &product->layout;
    size_t y_bytes = (size_t)(layout->m * layout->n) * dtype_size(layout->output);

    for (int64_t batch = 0; batch < layout->batches; batch++) {
        void *sums = (char *)launch->outputs[0] + batch * y_bytes;
        if (product->y_count > 0)
            sums = in_workspace(product, launch, product->a_count + product->b_count);
        if (layout->has_bias)
            fill_with_bias(product, sums, launch->inputs[2]);
        blas_gemm(&product->gemm, blas_operand(kernel, launch, 0, batch),
                  blas_operand(kernel, launch, 1, batch), sums);
        if (product->y_count > 0)
            finish_matrix(product, launch, sums, batch);
    }
    if (product->y_count == 0)
        epilogue_apply(&product->rest, launch);
    return STATUS_OK;
}

static const Candidate product_blas = {
    .op = &product_op,
    .device = DEVICE_CPU,
    .algorithm = "gemm",
    .provider = "openblas",
    .preference = 1,
    .prepare = prepare_blas,
    .launch = launch_blas,
};
CANDIDATE_REGISTER(product_blas);

static Status prepare_plain(const Problem *problem, Kernel *kernel, Error *error) {
    DType operand = problem->node->inputs[0]->dtype;
    TRY(product_note_precision(problem, precision_of(operand), kernel, error));
    if (!dtype_in(operand, TYPES_INTEGER))
        kernel->accumulate = PRECISION_FP64;
    return STATUS_OK;
}

/* The terms of one result: where they start in A and B, and how far apart they are. */
typedef struct Terms {
    int64_t a, a_step, b, b_step;
} Terms;

static double sum_reals(const ProductLayout *layout, const Launch *launch, Terms at) {
    double sum = 0;
    for (int64_t i = 0; i < layout->k; i++)
        sum += dtype_load(layout->operand, launch->inputs[0], at.a + i * at.a_step) *
               dtype_load(layout->operand, launch->inputs[1], at.b + i * at.b_step);
    return sum * layout->alpha;
}

/* Unsigned arithmetic wraps round, and gives signed types the same bits. */
static void sum_integers(const ProductLayout *layout, const Launch *launch, Terms at,
                         int64_t index) {
    DType dtype = layout->operand;
    uint64_t sum = 0;
    for (int64_t i = 0; i < layout->k; i++)
        sum += (uint64_t)dtype_load_integer(dtype, launch->inputs[0], at.a + i * at.a_step) *
               (uint64_t)dtype_load_integer(dtype, launch->inputs[1], at.b + i * at.b_step);
    if (layout->has_bias)
        sum += (uint64_t)dtype_load_integer(layout->output, launch->inputs[2], index % layout->n);
    dtype_store_integer(layout->output, launch->outputs[0], index, (int64_t)sum);
}

static Status launch_plain(const Kernel *kernel, const Launch *launch, Error *error) {
    (void)error;
    ProductLayout layout = product_layout(kernel->node);
    Epilogue epilogue = epilogue_of(kernel->node);
    MatrixSteps a = matrix_steps(layout.m, layout.k, layout.transpose_a);
    MatrixSteps b = matrix_steps(layout.k, layout.n, layout.transpose_b);
    for (int64_t index = 0; index < layout.batches * layout.m * layout.n; index++) {
        int64_t column = index % layout.n, row = index / layout.n % layout.m;
        int64_t batch = index / layout.n / layout.m;
        Terms at = {batch * layout.stride_a + row * a.row, a.column,
                    batch * layout.stride_b + column * b.column, b.row};
        if (dtype_in(layout.output, TYPES_FLOAT))
            dtype_store(layout.output, launch->outputs[0], index,
                        epilogue_finish(&epilogue, launch, index, sum_reals(&layout, launch, at)));
        else
            sum_integers(&layout, launch, at, index);
    }
    return STATUS_OK;
}

static const Candidate product_plain = {
    .op = &product_op,
    .device = DEVICE_CPU,
    .algorithm = "plain",
    .provider = "tensorpost",
    .last_resort = true,
    .prepare = prepare_plain,
    .launch = launch_plain,
};
CANDIDATE_REGISTER(product_plain);
