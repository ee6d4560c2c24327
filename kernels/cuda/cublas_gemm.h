/* Matrix products by cuBLASLt, in row-major terms. One thread at a time uses a CublasGemm. */
#pragma once

#include "kernels/cuda/context.h"

enum { CUBLAS_SIZE_MULTIPLE = 16 };

typedef enum CublasActivation {
    CUBLAS_NO_ACTIVATION,
    CUBLAS_RELU,
    CUBLAS_GELU_TANH
} CublasActivation;

/* Y = activation(alpha A B + bias + residual) for each of `batches` dense matrices, where A is
 * [m, k], B is [k, n] and the bias is [n]. Sums are carried in FP32 until they are stored; in FP64
 * for FP64 operands, and in INT32 for INT8. Complex operands take no epilogue.
 *
 * FP8E4M3 and INT8 need a B that is transposed, an A that is not, and n and k in multiples of
 * CUBLAS_SIZE_MULTIPLE. INT8 takes no alpha and no epilogue, and FP8 a bias only in 16 bits. */
typedef struct CublasProblem {
    DType operand;
    DType output; /* also the bias's and the residual's */
    bool tf32;    /* FP32 operands should be rounded to TF32; without this they never are */
    int64_t batches, m, n, k;
    bool transpose_a, transpose_b; /* the operand is stored the other way round */
    int64_t stride_a, stride_b;    /* elements from one matrix to the next; 0 when shared */
    double alpha;
    bool has_bias, has_residual;
    CublasActivation activation;
    bool deterministic; /* leaves out the algorithms whose blocks take turns by a counter */
    size_t workspace_limit;
} CublasProblem;

typedef struct CublasGemm CublasGemm;

/* Takes the heuristic's algorithm number `choice`, of which 0 is the best. STATUS_UNSUPPORTED when
 * cuBLASLt offers no such algorithm. All the choices multiply in one precision. */
Status cublas_gemm_create(Device *device, const CublasProblem *problem, int choice,
                          CublasGemm **gemm, Error *error);
void cublas_gemm_destroy(CublasGemm *gemm);

/* What the chosen algorithm needs, and what it multiplies in. */
size_t cublas_gemm_workspace(const CublasGemm *gemm);
Precision cublas_gemm_precision(const CublasGemm *gemm);

/* Only enqueues. Addresses are 256-byte aligned. */
Status cublas_gemm_launch(CublasGemm *gemm, Stream *stream, const void *a, const void *b,
                          const void *bias, void *y, void *workspace, Error *error);

/* The same for a problem that has a residual. */
Status cublas_gemm_launch_onto(CublasGemm *gemm, Stream *stream, const void *a, const void *b,
                               const void *bias, const void *residual, void *y, void *workspace,
                               Error *error);
