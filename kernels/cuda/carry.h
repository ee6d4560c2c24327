/* The kernel behind Backend.carry. */
#pragma once

#include <cuda_runtime_api.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* `counter` is device memory that starts at zero and that only this stream uses. With it, `stamp`
 * is written once all is copied; with NULL, as the copy begins. */
cudaError_t carry_launch(void *target, const void *source, size_t bytes, int64_t *stamp,
                         unsigned *counter, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
