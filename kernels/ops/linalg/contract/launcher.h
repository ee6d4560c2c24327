/* The GPU kernel that runs a wave of strokes. It only enqueues. */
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
    void *buffers[WAVE_BUFFERS];
} WaveArguments;

/* `wide` as in Wave. */
cudaError_t wave_launch(DType dtype, bool wide, int64_t blocks, const WaveArguments *arguments,
                        cudaStream_t stream);

#ifdef __cplusplus
}
#endif
