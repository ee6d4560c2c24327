/* A loop's turn (kernels/core/turn.h) on a GPU. */
#pragma once

#include <cuda_runtime_api.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct Turn;

/* `piece_count` only sizes the grid: any number gives the same result. */
cudaError_t turn_launch(struct Turn *turn, int64_t piece_count, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
