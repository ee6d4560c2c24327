/* Product on the CPU: OpenBLAS, and plain loops for integers and whatever else it cannot take. */
#include <stdlib.h>
#include <string.h>

#include "kernels/cpu/blas.h"
#include "kernels/ops/matmul/product.h"
#include "kernels/ops/precision.h"

/* OpenBLAS knows only FP32 and FP64. Other operands, and a narrow result, pass through the
 * workspace as floats, one matrix at a time. */
typedef struct BlasProduct {
    ProductLayout layout;
    BlasGemm gemm;
    int64_t a_floats, b_floats, y_floats; /* in the workspace, in this order */
} BlasProduct;

static Status prepare_blas(const Problem *problem, Kernel *kernel, Error *error) {
    ProductLayout layout = product_layout(problem->node);
    if (!dtype_in(layout.operand, TYPES_FLOAT))
        return FAIL(error, STATUS_UNSUPPORTED, "OpenBLAS does not multiply integers");
    Precision compute = precision_compute(problem->options, layout.operand);
    BlasProduct product = {
        .layout = layout,
        .gemm = {.dtype = dtype_widened(layout.operand),
                 .m = layout.m,
                 .n = layout.n,
                 .k = layout.k,
                 .transpose_a = layout.transpose_a,
                 .transpose_b = layout.transpose_b,
                 .alpha = layout.alpha,
                 .beta = layout.has_bias ? 1 : 0},
    };
    TRY(blas_check(&product.gemm, error));
    TRY(product_note_precision(problem, compute, kernel, error));
    if (compute != precision_of(product.gemm.dtype)) {
        product.a_floats = layout.m * layout.k;
        product.b_floats = layout.k * layout.n;
    }
    if (layout.output != product.gemm.dtype)
        product.y_floats = layout.m * layout.n;
    kernel->workspace_bytes =
        (size_t)(product.a_floats + product.b_floats + product.y_floats) * sizeof(float);

    kernel->state = malloc(sizeof product);
    if (!kernel->state)
        return FAIL_NO_MEMORY(error);
    memcpy(kernel->state, &product, sizeof product);
    return STATUS_OK;
}

/* Matrix `batch` of operand `input`, in a type that OpenBLAS takes. */
static const void *blas_operand(const Kernel *kernel, const Launch *launch, int input,
                                int64_t batch) {
    const BlasProduct *product = kernel->state;
    DType dtype = product->layout.operand;
    int64_t stride = input == 0 ? product->layout.stride_a : product->layout.stride_b;
    int64_t floats = input == 0 ? product->a_floats : product->b_floats;
    if (product->layout.k == 0)
        return NULL;
    const char *matrix = (const char *)launch->inputs[input] + batch * stride * dtype_size(dtype);
    if (floats == 0)
        return matrix;

    float *widened = (float *)launch->workspace + (input == 0 ? 0 : product->a_floats);
    if (batch == 0 || stride != 0)
        precision_widen(widened, dtype, matrix, floats, kernel->compute);
    return widened;
}

static void fill_with_bias(const BlasProduct *product, char *sums, const void *bias) {
    size_t row_bytes = (size_t)product->layout.n * dtype_size(product->gemm.dtype);
    dtype_convert(product->gemm.dtype, sums, product->layout.output, bias, product->layout.n);
    for (int64_t row = 1; row < product->layout.m; row++)
        memcpy(sums + row * row_bytes, sums, row_bytes);
}

static Status launch_blas(const Kernel *kernel, const Launch *launch, Error *error) {
    (void)error;
    const BlasProduct *product = kernel->state;
    const ProductLayout *layout = &product->layout;
    size_t y_bytes = (size_t)(layout->m * layout->n) * dtype_size(layout->output);

    for (int64_t batch = 0; batch < layout->batches; batch++) {
        void *y = (char *)launch->outputs[0] + batch * y_bytes, *sums = y;
        if (product->y_floats > 0)
            sums = (float *)launch->workspace + product->a_floats + product->b_floats;
        if (layout->has_bias)
            fill_with_bias(product, sums, launch->inputs[2]);
        blas_gemm(&product->gemm, blas_operand(kernel, launch, 0, batch),
                  blas_operand(kernel, launch, 1, batch), sums);
        if (sums != y)
            dtype_convert(layout->output, y, DTYPE_FP32, sums, product->y_floats);
    }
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
    if (dtype_in(operand, TYPES_FLOAT))
        kernel->accumulate = PRECISION_FP64;
    return STATUS_OK;
}

/* The terms of one result: where they start in A and B, and how far apart they are. */
typedef struct Terms {
    int64_t a, a_step, b, b_step;
} Terms;

static void sum_reals(const ProductLayout *layout, const Launch *launch, Terms at, int64_t index) {
    double sum = 0;
    for (int64_t i = 0; i < layout->k; i++)
        sum += dtype_load(layout->operand, launch->inputs[0], at.a + i * at.a_step) *
               dtype_load(layout->operand, launch->inputs[1], at.b + i * at.b_step);
    sum *= layout->alpha;
    if (layout->has_bias)
        sum += dtype_load(layout->output, launch->inputs[2], index % layout->n);
    dtype_store(layout->output, launch->outputs[0], index, sum);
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
        sum += (uint64_t)dtype_load_integer(dtype, launch->inputs[2], index % layout->n);
    dtype_store_integer(dtype, launch->outputs[0], index, (int64_t)sum);
}

static Status launch_plain(const Kernel *kernel, const Launch *launch, Error *error) {
    (void)error;
    ProductLayout layout = product_layout(kernel->node);
    MatrixSteps a = matrix_steps(layout.m, layout.k, layout.transpose_a);
    MatrixSteps b = matrix_steps(layout.k, layout.n, layout.transpose_b);
    for (int64_t index = 0; index < layout.batches * layout.m * layout.n; index++) {
        int64_t column = index % layout.n, row = index / layout.n % layout.m;
        int64_t batch = index / layout.n / layout.m;
        Terms at = {batch * layout.stride_a + row * a.row, a.column,
                    batch * layout.stride_b + column * b.column, b.row};
        if (dtype_in(layout.operand, TYPES_FLOAT))
            sum_reals(&layout, launch, at, index);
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
    .prepare = prepare_plain,
    .launch = launch_plain,
};
CANDIDATE_REGISTER(product_plain);
