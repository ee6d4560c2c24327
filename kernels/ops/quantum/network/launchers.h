/* GateEntries' kernels. Each launch only enqueues. `wide` says that the entries are FP64. */
#pragma once

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "kernels/core/fault.h"
#include "kernels/ops/quantum/network/entry.h"

cudaError_t entries_launch(const EntryTables *tables, bool wide, void *entries, FaultSlot fault,
                           cudaStream_t stream);
cudaError_t entries_gradient_launch(const EntryTables *tables, bool wide, const void *of_entries,
                                    double *of_angles, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
