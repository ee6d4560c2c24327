/* The GPU kernels that move data. Each launch only enqueues work on `stream`. */
#pragma once

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "kernels/core/fault.h"
#include "kernels/ops/shape/gather_layout.h"
#include "kernels/ops/shape/scatter_layout.h"
#include "kernels/ops/shape/strided.h"

/* `copy` has been simplified. */
cudaError_t strided_copy_launch(const StridedCopy *copy, void *target, const void *source,
                                cudaStream_t stream);

cudaError_t gather_launch(const GatherLayout *layout, void *output, const void *data,
                          const void *indices, FaultSlot fault, cudaStream_t stream);

/* For at most INT32_MAX indices in all. */
cudaError_t scatter_measure(const ScatterLayout *layout, size_t *workspace_bytes);
cudaError_t scatter_launch(const ScatterLayout *layout, void *output, const void *updates,
                           const void *indices, void *workspace, size_t workspace_bytes,
                           FaultSlot fault, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
