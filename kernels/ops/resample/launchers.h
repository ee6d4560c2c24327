/* Blend's GPU kernel. The launch only enqueues work on `stream`. */
#pragma once

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "kernels/ops/resample/blend_layout.h"

cudaError_t blend_launch(const BlendLayout *layout, void *y, const void *x, const int64_t *sources,
                         const void *weights, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
