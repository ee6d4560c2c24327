/* The GPU kernels of Order and Cumulate. Each launch only enqueues work on `stream`. */
#pragma once

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "kernels/ops/select/select_layout.h"

/* For at most INT32_MAX elements in all. */
cudaError_t order_measure(const OrderLayout *layout, size_t *workspace_bytes);
cudaError_t order_launch(const OrderLayout *layout, int64_t *positions, const void *x,
                         void *workspace, size_t workspace_bytes, cudaStream_t stream);

cudaError_t cumulate_launch(const CumulateLayout *layout, void *y, const void *x,
                            cudaStream_t stream);

#ifdef __cplusplus
}
#endif
