/* The GPU kernels that run a wave of strokes. Each launch only enqueues. */
#pragma once

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "kernels/core/dtype.h"
#include "kernels/ops/linalg/contract/stroke.h"

/* All addresses are the device's. */
typedef struct WaveArguments {
    const Stroke *strokes;
    const Loop *loops;
    int stroke_count;
    int64_t slice;
    bool overlaps; /* it may start early: see overlap.cuh */
    Stroke first;  /* a copy, which spares a wave of one stroke a round trip to memory */
    void *buffers[WAVE_BUFFERS];
} WaveArguments;

/* `wide` as in Wave. */
cudaError_t wave_launch(DType dtype, bool wide, int64_t blocks, const WaveArguments *arguments,
                        cudaStream_t stream);

/* For a wave whose stroke has a tile. */
cudaError_t permute_launch(size_t element_bytes, const WaveArguments *arguments,
                           cudaStream_t stream);

#ifdef __cplusplus
}
#endif
