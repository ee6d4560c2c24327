/* Matrix products by cuBLASLt.
 *
 * It has a bias epilogue only for column-major results. A row-major matrix is its own transpose in
 * column-major terms, so it is asked for Y^T = B^T A^T: our B is its A, and the other way round. */
#include "kernels/cuda/cublas_gemm.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

#include "kernels/core/util.h"

#define TYPES_64_BIT (TYPE(FP64) | TYPE(COMPLEX128))
#define MOST_WORKSPACE (32 * MIB)
enum { ADDRESS_ALIGNMENT = 256, MOST_ALGORITHMS = 16 };

struct CublasGemm {
    CublasProblem problem;
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t a, b, y;
    cublasLtMatmulHeuristicResult_t chosen;
    Precision precision;
};

static Status check(cublasStatus_t result, const char *call, Error *error) {
    if (result == CUBLAS_STATUS_SUCCESS)
        return STATUS_OK;
    Status status = STATUS_INTERNAL;
    if (result == CUBLAS_STATUS_NOT_SUPPORTED || result == CUBLAS_STATUS_ARCH_MISMATCH ||
        result == CUBLAS_STATUS_INVALID_VALUE)
        status = STATUS_UNSUPPORTED;
    else if (result == CUBLAS_STATUS_ALLOC_FAILED)
        status = STATUS_OUT_OF_MEMORY;
    return FAIL(error, status, "cuBLASLt failed in %s: %s", call, cublasLtGetStatusString(result));
}

/* `value` is a variable of exactly the attribute's type. */
#define SET(kind, object, attribute, value, error)                                              \
    check(cublasLt##kind##SetAttribute(object, attribute, &(value), sizeof(value)), #attribute, \
          error)

static cudaDataType_t data_type(DType dtype) {
    switch (dtype) {
    case DTYPE_FP16:
        return CUDA_R_16F;
    case DTYPE_BF16:
        return CUDA_R_16BF;
    case DTYPE_FP64:
        return CUDA_R_64F;
    case DTYPE_COMPLEX64:
        return CUDA_C_32F;
    case DTYPE_COMPLEX128:
        return CUDA_C_64F;
    case DTYPE_FP8E4M3:
        return CUDA_R_8F_E4M3;
    case DTYPE_INT8:
        return CUDA_R_8I;
    case DTYPE_INT32:
        return CUDA_R_32I;
    default:
        return CUDA_R_32F;
    }
}

static Status check_8_bits(const CublasProblem *p, Error *error) {
    if (p->transpose_a || !p->transpose_b || p->n % CUBLAS_SIZE_MULTIPLE != 0 ||
        p->k % CUBLAS_SIZE_MULTIPLE != 0)
        return FAIL(error, STATUS_UNSUPPORTED,
                    "cuBLASLt multiplies %s only against a weight stored [out, in], both in "
                    "multiples of %d",
                    dtype_name(p->operand), CUBLAS_SIZE_MULTIPLE);
    bool is_bare = p->alpha == 1 && !p->has_residual && p->activation == CUBLAS_NO_ACTIVATION;
    if ((p->has_bias && dtype_size(p->output) > 2) || (p->operand == DTYPE_INT8 && !is_bare))
        return FAIL(error, STATUS_UNSUPPORTED, "cuBLASLt has no such epilogue from %s to %s",
                    dtype_name(p->operand), dtype_name(p->output));
    return STATUS_OK;
}

static Status check_problem(const CublasProblem *problem, Error *error) {
    if (problem->operand == DTYPE_FP8E4M3 || problem->operand == DTYPE_INT8)
        TRY(check_8_bits(problem, error));
    else if (!dtype_in(problem->operand, TYPES_FLOAT | TYPES_COMPLEX))
        return FAIL(error, STATUS_UNSUPPORTED, "cuBLASLt does not multiply %s",
                    dtype_name(problem->operand));
    const int64_t sizes[] = {problem->batches, problem->m, problem->n, problem->k};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        if (sizes[i] < 1 || sizes[i] > INT_MAX)
            return FAIL(error, STATUS_UNSUPPORTED,
                        "cuBLASLt takes sizes from 1 to %d, not %" PRId64, INT_MAX, sizes[i]);
    }
    return STATUS_OK;
}

static Status describe_epilogue(CublasGemm *gemm, Error *error) {
    static const uint32_t epilogues[][2] = {
        [CUBLAS_NO_ACTIVATION] = {CUBLASLT_EPILOGUE_DEFAULT, CUBLASLT_EPILOGUE_BIAS},
        [CUBLAS_RELU] = {CUBLASLT_EPILOGUE_RELU, CUBLASLT_EPILOGUE_RELU_BIAS},
        [CUBLAS_GELU_TANH] = {CUBLASLT_EPILOGUE_GELU, CUBLASLT_EPILOGUE_GELU_BIAS},
    };
    uint32_t epilogue = epilogues[gemm->problem.activation][gemm->problem.has_bias];
    TRY(SET(MatmulDesc, gemm->operation, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue, error));
    if (!gemm->problem.has_bias)
        return STATUS_OK;
    uintptr_t aligned = ADDRESS_ALIGNMENT; /* for the heuristic; a launch sets the real address */
    return SET(MatmulDesc, gemm->operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, aligned, error);
}

/* FP8 keeps its defaults: scales of 1, and no fast accumulation. */
static Status describe_operation(CublasGemm *gemm, Error *error) {
    const CublasProblem *problem = &gemm->problem;
    cublasComputeType_t compute = problem->tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    cudaDataType_t scale = data_type(dtype_widened(problem->operand));
    if (dtype_in(problem->operand, TYPES_64_BIT))
        compute = CUBLAS_COMPUTE_64F;
    if (problem->operand == DTYPE_INT8) {
        compute = CUBLAS_COMPUTE_32I;
        scale = CUDA_R_32I;
    }
    TRY(check(cublasLtMatmulDescCreate(&gemm->operation, compute, scale),
              "cublasLtMatmulDescCreate", error));

    int32_t first = problem->transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N;
    int32_t second = problem->transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N;
    TRY(SET(MatmulDesc, gemm->operation, CUBLASLT_MATMUL_DESC_TRANSA, first, error));
    TRY(SET(MatmulDesc, gemm->operation, CUBLASLT_MATMUL_DESC_TRANSB, second, error));
    return describe_epilogue(gemm, error);
}

typedef struct Matrices {
    DType dtype;
    int64_t rows, columns;
    bool transposed;
    int64_t stride;
} Matrices;

static Status describe_matrices(Matrices matrices, int32_t count, cublasLtMatrixLayout_t *layout,
                                Error *error) {
    int64_t length = matrices.transposed ? matrices.rows : matrices.columns;
    int64_t lines = matrices.transposed ? matrices.columns : matrices.rows;
    TRY(check(cublasLtMatrixLayoutCreate(layout, data_type(matrices.dtype), (uint64_t)length,
                                         (uint64_t)lines, length),
              "cublasLtMatrixLayoutCreate", error));
    if (count == 1)
        return STATUS_OK;
    TRY(SET(MatrixLayout, *layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, count, error));
    return SET(MatrixLayout, *layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrices.stride,
               error);
}

static Status describe(CublasGemm *gemm, Error *error) {
    const CublasProblem *p = &gemm->problem;
    int32_t count = (int32_t)p->batches;
    Matrices a = {p->operand, p->m, p->k, p->transpose_a, p->stride_a};
    Matrices b = {p->operand, p->k, p->n, p->transpose_b, p->stride_b};
    Matrices y = {p->output, p->m, p->n, false, p->m * p->n};
    TRY(describe_operation(gemm, error));
    TRY(describe_matrices(a, count, &gemm->a, error));
    TRY(describe_matrices(b, count, &gemm->b, error));
    return describe_matrices(y, count, &gemm->y, error);
}

/* The alignment that every matrix of a batch has. */
static uint32_t alignment(const CublasProblem *problem, int64_t stride, DType dtype) {
    uint32_t bytes = ADDRESS_ALIGNMENT;
    while (problem->batches > 1 && (size_t)stride * dtype_size(dtype) % bytes != 0)
        bytes /= 2;
    return bytes;
}

static Status state_preferences(const CublasProblem *problem, cublasLtMatmulPreference_t wishes,
                                Error *error) {
    uint64_t workspace = min_size(problem->workspace_limit, MOST_WORKSPACE);
    /* The other ways to split k keep partial sums in the output's type, or count atomically. */
    uint32_t reductions =
        problem->output == dtype_widened(problem->output) && !problem->deterministic
            ? CUBLASLT_REDUCTION_SCHEME_MASK
            : CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
    uint32_t first = alignment(problem, problem->stride_b, problem->operand);
    uint32_t second = alignment(problem, problem->stride_a, problem->operand);
    uint32_t result = alignment(problem, problem->m * problem->n, problem->output);
    TRY(SET(MatmulPreference, wishes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace, error));
    TRY(SET(MatmulPreference, wishes, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, reductions,
            error));
    TRY(SET(MatmulPreference, wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, first, error));
    TRY(SET(MatmulPreference, wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, second, error));
    TRY(SET(MatmulPreference, wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, result, error));
    return SET(MatmulPreference, wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, result, error);
}

typedef struct Offers {
    int count;
    cublasLtMatmulHeuristicResult_t list[MOST_ALGORITHMS];
} Offers;

static Status ask_heuristic(Device *device, const CublasGemm *gemm, Offers *offers, Error *error) {
    cublasLtMatmulPreference_t wishes = NULL;
    TRY(check(cublasLtMatmulPreferenceCreate(&wishes), "cublasLtMatmulPreferenceCreate", error));
    Status status = state_preferences(&gemm->problem, wishes, error);
    if (status == STATUS_OK)
        status = check(cublasLtMatmulAlgoGetHeuristic(
                           cuda_device(device)->cublas, gemm->operation, gemm->b, gemm->a, gemm->y,
                           gemm->y, wishes, MOST_ALGORITHMS, offers->list, &offers->count),
                       "cublasLtMatmulAlgoGetHeuristic", error);
    cublasLtMatmulPreferenceDestroy(wishes);
    return status;
}

/* Asking for TF32 only allows it: for small or unaligned matrices FP32 algorithms are offered too.
 */
static bool uses_tf32(const CublasProblem *problem, const cublasLtMatmulAlgo_t *algorithm) {
    uint64_t flags = 0;
    size_t written = 0;
    if (!problem->tf32 ||
        cublasLtMatmulAlgoCapGetAttribute(algorithm, CUBLASLT_ALGO_CAP_NUMERICAL_IMPL_FLAGS, &flags,
                                          sizeof flags, &written) != CUBLAS_STATUS_SUCCESS)
        return false;
    return (flags & (CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_TF32 |
                     CUBLASLT_NUMERICAL_IMPL_FLAGS_TENSOR_OP_MASK)) != 0;
}

/* Counts through the offers in the heuristic's order: those in TF32, or else the others. */
static Status choose(CublasGemm *gemm, const Offers *offers, int choice, Error *error) {
    int seen = 0;
    for (int round = 0; round < 2 && seen == 0; round++) {
        bool tf32 = round == 0;
        for (int i = 0; i < offers->count; i++) {
            const cublasLtMatmulHeuristicResult_t *offer = &offers->list[i];
            if (offer->state != CUBLAS_STATUS_SUCCESS ||
                uses_tf32(&gemm->problem, &offer->algo) != tf32)
                continue;
            if (seen++ < choice)
                continue;
            gemm->chosen = *offer;
            gemm->precision = tf32 ? PRECISION_TF32 : precision_of(gemm->problem.operand);
            return STATUS_OK;
        }
    }
    return FAIL(error, STATUS_UNSUPPORTED, "cuBLASLt offers %d algorithms for this product", seen);
}

static Status plan(Device *device, CublasGemm *gemm, int choice, Error *error) {
    Offers offers = {0};
    TRY(describe(gemm, error));
    TRY(ask_heuristic(device, gemm, &offers, error));
    return choose(gemm, &offers, choice, error);
}

Status cublas_gemm_create(Device *device, const CublasProblem *problem, int choice,
                          CublasGemm **gemm, Error *error) {
    TRY(check_problem(problem, error));
    CublasGemm *made = calloc(1, sizeof *made);
    if (!made)
        return FAIL_NO_MEMORY(error);
    made->problem = *problem;

    device_hold_captures(device); /* the heuristic may load kernels */
    Status status = plan(device, made, choice, error);
    device_allow_captures(device);
    if (status != STATUS_OK) {
        cublas_gemm_destroy(made);
        return status;
    }
    *gemm = made;
    return STATUS_OK;
}

void cublas_gemm_destroy(CublasGemm *gemm) {
    if (!gemm)
        return;
    const cublasLtMatrixLayout_t layouts[] = {gemm->a, gemm->b, gemm->y};
    for (int i = 0; i < COUNT_OF(layouts); i++) {
        if (layouts[i])
            cublasLtMatrixLayoutDestroy(layouts[i]);
    }
    if (gemm->operation)
        cublasLtMatmulDescDestroy(gemm->operation);
    free(gemm);
}

size_t cublas_gemm_workspace(const CublasGemm *gemm) {
    return gemm->chosen.workspaceSize;
}

Precision cublas_gemm_precision(const CublasGemm *gemm) {
    return gemm->precision;
}

/* alpha or beta, in the operation's scale type. A complex one has two parts. */
typedef union Factor {
    float narrow[2];
    double wide[2];
    int32_t integer;
} Factor;

static Factor factor(DType operand, double number) {
    if (operand == DTYPE_INT8)
        return (Factor){.integer = (int32_t)number};
    if (dtype_in(operand, TYPES_64_BIT))
        return (Factor){.wide = {number, 0}};
    return (Factor){.narrow = {(float)number, 0}};
}

Status cublas_gemm_launch(CublasGemm *gemm, Stream *stream, const void *a, const void *b,
                          const void *bias, void *y, void *workspace, Error *error) {
    return cublas_gemm_launch_onto(gemm, stream, a, b, bias, y, y, workspace, error);
}

Status cublas_gemm_launch_onto(CublasGemm *gemm, Stream *stream, const void *a, const void *b,
                               const void *bias, const void *residual, void *y, void *workspace,
                               Error *error) {
    const CublasProblem *problem = &gemm->problem;
    if (problem->has_bias)
        TRY(SET(MatmulDesc, gemm->operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias, error));

    Factor alpha = factor(problem->operand, problem->alpha);
    Factor beta = factor(problem->operand, problem->has_residual ? 1 : 0);
    cublasStatus_t result = cublasLtMatmul(
        cuda_device(stream->device)->cublas, gemm->operation, &alpha, b, gemm->b, a, gemm->a, &beta,
        problem->has_residual ? residual : y, gemm->y, y, gemm->y, &gemm->chosen.algo, workspace,
        gemm->chosen.workspaceSize, cuda_stream(stream)->handle);
    if (result != CUBLAS_STATUS_SUCCESS) /* CUDA's own error says more, and may be a lasting one */
        TRY(cuda_check(stream->device, cudaGetLastError(), "launching a cuBLASLt product", error));
    return check(result, "cublasLtMatmul", error);
}
