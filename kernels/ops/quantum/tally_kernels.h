/* The tally's CUDA kernels. None takes a tally with no shots. */
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/ops/quantum/tally_layout.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct TallyScratch {
    uint64_t *keys;   /* two for each shot of each set */
    uint32_t *places; /* likewise */
    void *library;
    size_t library_bytes;
    uint32_t *most;
} TallyScratch;

/* Sets library_bytes. */
cudaError_t tally_measure(const Tally *tally, TallyScratch *scratch);

/* Sorts each set's shots, numbers their outcomes, and finds `most`. */
cudaError_t tally_sort(const Tally *tally, const TallyScratch *scratch, cudaStream_t stream);

cudaError_t tally_write(const Tally *tally, const TallyScratch *scratch, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
