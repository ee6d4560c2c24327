/* The simulator's CUDA kernels. */
#pragma once

#include <cuda_runtime_api.h>

#ifdef __cplusplus
#include <math.h>
extern "C" {
#endif

#include "kernels/ops/quantum/state/chunk.h"

cudaError_t state_task_launch(const Chunk *chunk, const Task *task, cudaStream_t stream);

/* Stages have 4 qubits, or 3 in a backward sweep in COMPLEX128, and a block at most 256 threads. A
 * backward sweep's slots are its warps: a whole number of blocks for each row. */
cudaError_t state_sweep_launch(const Chunk *chunk, const Sweep *sweep, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
