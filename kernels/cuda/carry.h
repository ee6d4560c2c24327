/* The kernel behind Backend.carry. */
#pragma once

#include <cuda_runtime_api.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* In device memory that starts as zeros, and that only one stream uses. */
typedef struct CarryNotes {
    int64_t began_ns;
    unsigned finished_blocks;
} CarryNotes;

cudaError_t carry_launch(void *target, const void *source, size_t bytes, int64_t *stamp,
                         CarryNotes *notes, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
