/* The launcher of the pooling kernels. */
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/ops/pool/pooling.h"

/* Either of `y` and `indices` may be NULL. Addresses are 256-byte aligned. */
cudaError_t pool_launch(const Pooling *pooling, const void *x, void *y, int64_t *indices,
                        cudaStream_t stream);

/* `indices` is read only for a maximum. */
cudaError_t pool_launch_backward(const Pooling *pooling, const void *dy, const void *indices,
                                 void *dx, cudaStream_t stream);
