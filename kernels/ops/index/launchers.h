/* The GPU kernels of CheckIndex and LastWriter. Each launch only enqueues work on `stream`. */
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/core/fault.h"

#ifdef __cplusplus
extern "C" {
#endif

#include "kernels/ops/index/rows_layout.h"

cudaError_t index_check_launch(const IndexCheck *check, int64_t *positions, const void *indices,
                               FaultSlot fault, cudaStream_t stream);
cudaError_t last_writer_launch(const WriterLayout *layout, int64_t *sources, const int64_t *rows,
                               cudaStream_t stream);

#ifdef __cplusplus
}
#endif
