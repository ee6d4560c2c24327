/* The simulator's CUDA kernels. */
#pragma once

#include <cuda_runtime_api.h>

#ifdef __cplusplus
#include <math.h>
extern "C" {
#endif

#include "kernels/ops/quantum/state/chunk.h"

cudaError_t state_task_launch(const Chunk *chunk, const Task *task, cudaStream_t stream);

/* A backward sweep's slots are its warps: a whole number of blocks for each row. */
cudaError_t state_sweep_launch(const Chunk *chunk, const Sweep *sweep, cudaStream_t stream);

/* Lets the sweeps' kernels have that much shared memory, on the current device. */
cudaError_t state_sweep_allow(size_t shared_bytes);

#ifdef __cplusplus
}
#endif
