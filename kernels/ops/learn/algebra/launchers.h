/* The launchers in algebra.cu and cross.cu. device.h says what they do. */
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/ops/learn/algebra/layout.h"

/* The doubles of `partials` that the launcher after it needs. */
int64_t algebra_measure_partials(const Table *table);
cudaError_t algebra_launch_measure(const Table *table, double *partials, double *moments,
                                   cudaStream_t stream);

int64_t algebra_cross_partials(const Centred *a, const Centred *b, int multiprocessors);
cudaError_t algebra_launch_cross(const Centred *a, const Centred *b, int multiprocessors,
                                 double *partials, double *product, cudaStream_t stream);

cudaError_t algebra_launch_read(const Centred *table, double *block, cudaStream_t stream);
cudaError_t algebra_launch_scale(Matrix source, const Scaling *scaling, double *target,
                                 cudaStream_t stream);
cudaError_t algebra_launch_diagonal(Matrix square, double addend, double *diagonal,
                                    cudaStream_t stream);
cudaError_t algebra_launch_orient(Matrix matrix, cudaStream_t stream);

/* Copies the lower triangle of a wide matrix into a square one. */
cudaError_t algebra_launch_lower(Matrix wide, double *lower, cudaStream_t stream);
