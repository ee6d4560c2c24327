/* Matrix products on the CPU, by OpenBLAS. Thread-safe. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "kernels/core/dtype.h"
#include "kernels/core/error.h"

/* C = alpha A B + beta C, all row-major, where A is [m, k] and B is [k, n]. A transposed operand is
 * stored the other way round. With a beta of 0, C is not read. Any size may be 0. */
typedef struct BlasGemm {
    DType dtype; /* FP32, FP64, or their complex types */
    int64_t m, n, k;
    bool transpose_a, transpose_b;
    int64_t lda, ldb, ldc; /* elements from one stored row to the next; 0 for dense */
    double alpha, beta;
} BlasGemm;

/* STATUS_UNSUPPORTED when a size is beyond BLAS's int. For a candidate's `prepare`. */
Status blas_check(const BlasGemm *gemm, Error *error);

/* Runs a product that passed blas_check. */
void blas_gemm(const BlasGemm *gemm, const void *a, const void *b, void *c);
