/* What algebra.c needs of each kind of device. Every address is the device's, and no matrix is
 * empty. */
#pragma once

#include "kernels/cpu/blas.h"
#include "kernels/ops/learn/algebra/algebra.h"

struct AlgebraDevice {
    const char *provider;
    int64_t block_elements; /* see algebra_block_rows */
    int64_t slab_work;      /* multiplications between two checkpoints */

    /* Writes the means, then the variances. */
    Status (*measure)(Procedure *procedure, const Table *table, double *moments);
    Status (*read)(Procedure *procedure, const Centred *table, double *block);
    /* Adds a' b to `product`. Unless they are the same, `a` is FP64. */
    Status (*cross)(Procedure *procedure, const Centred *a, const Centred *b, double *product);
    Status (*multiply)(Procedure *procedure, const BlasGemm *gemm, const double *a, const double *b,
                       double *c);
    /* A factor of 0 does not read the source. */
    Status (*scale)(Procedure *procedure, Matrix source, const Scaling *scaling, double *target);
    Status (*diagonal)(Procedure *procedure, Matrix square, double addend, double *diagonal);
    /* The values ascend. */
    Status (*eigen)(Procedure *procedure, Matrix square, double *values);
    /* Factors a wide matrix as lower * basis, and leaves the basis in its place. */
    Status (*factor)(Procedure *procedure, Matrix wide, double *lower);
    Status (*orient)(Procedure *procedure, Matrix matrix);
};

extern const AlgebraDevice algebra_cpu, algebra_cuda;

/* For LAPACK's and cuSOLVER's `info`. */
Status algebra_check_info(const Procedure *procedure, int info);
