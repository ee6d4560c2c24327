/* The GPU kernels of a decoding step. Each launch only enqueues work on `stream`. */
#pragma once

#include <cuda_runtime_api.h>

#include <math.h>
#include <string.h>

#include "kernels/core/fault.h"

#ifdef __cplusplus
extern "C" {
#endif

#include "kernels/ops/decode/cached_attention_layout.h"
#include "kernels/ops/decode/sample_layout.h"
#include "kernels/ops/decode/thin_layout.h"

size_t sample_workspace(const SampleLayout *layout);
cudaError_t sample_launch(const SampleLayout *layout, int64_t *indices, const void *logits,
                          void *workspace, const Draws *draws, FaultSlot fault,
                          cudaStream_t stream);

cudaError_t cached_attention_launch(const CachedAttention *layout, CachedTensors tensors,
                                    int multiprocessors, cudaStream_t stream);

cudaError_t thin_launch(const ThinLayout *layout, ThinData data, int multiprocessors,
                        cudaStream_t stream);

#ifdef __cplusplus
}
#endif
