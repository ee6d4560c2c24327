/* Matrix products on the CPU, by OpenBLAS. */
#include "kernels/cpu/blas.h"

#include <cblas.h>
#include <inttypes.h>
#include <limits.h>

#include "kernels/core/util.h"

Status blas_check(const BlasGemm *gemm, Error *error) {
    const int64_t sizes[] = {gemm->m, gemm->n, gemm->k, gemm->lda, gemm->ldb, gemm->ldc};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        if (sizes[i] > INT_MAX)
            return FAIL(error, STATUS_UNSUPPORTED,
                        "a matrix has a side of %" PRId64 ", and OpenBLAS takes at most %d",
                        sizes[i], INT_MAX);
    }
    return STATUS_OK;
}

/* BLAS refuses a leading dimension of 0 even for an empty matrix. */
static int leading_dimension(int64_t given, int64_t columns) {
    return (int)max_i64(given != 0 ? given : columns, 1);
}

void blas_gemm(const BlasGemm *gemm, const void *a, const void *b, void *c) {
    int m = (int)gemm->m, n = (int)gemm->n, k = (int)gemm->k;
    int lda = leading_dimension(gemm->lda, gemm->transpose_a ? m : k);
    int ldb = leading_dimension(gemm->ldb, gemm->transpose_b ? k : n);
    int ldc = leading_dimension(gemm->ldc, n);
    enum CBLAS_TRANSPOSE order_a = gemm->transpose_a ? CblasTrans : CblasNoTrans;
    enum CBLAS_TRANSPOSE order_b = gemm->transpose_b ? CblasTrans : CblasNoTrans;

    if (gemm->dtype == DTYPE_COMPLEX128)
        cblas_zgemm(CblasRowMajor, order_a, order_b, m, n, k, (double[]){gemm->alpha, 0}, a, lda, b,
                    ldb, (double[]){gemm->beta, 0}, c, ldc);
    else if (gemm->dtype == DTYPE_COMPLEX64)
        cblas_cgemm(CblasRowMajor, order_a, order_b, m, n, k, (float[]){(float)gemm->alpha, 0}, a,
                    lda, b, ldb, (float[]){(float)gemm->beta, 0}, c, ldc);
    else if (gemm->dtype == DTYPE_FP64)
        cblas_dgemm(CblasRowMajor, order_a, order_b, m, n, k, gemm->alpha, a, lda, b, ldb,
                    gemm->beta, c, ldc);
    else if (m == 1 && k > 0 && !gemm->transpose_a) /* sgemm would first copy all of B */
        cblas_sgemv(CblasRowMajor, gemm->transpose_b ? CblasNoTrans : CblasTrans,
                    gemm->transpose_b ? n : k, gemm->transpose_b ? k : n, (float)gemm->alpha, b,
                    ldb, a, 1, (float)gemm->beta, c, 1);
    else
        cblas_sgemm(CblasRowMajor, order_a, order_b, m, n, k, (float)gemm->alpha, a, lda, b, ldb,
                    (float)gemm->beta, c, ldc);
}
