/* Our own GPU kernels for Product. Each call enqueues one kernel on `stream`. */
#pragma once

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "kernels/ops/matmul/product_layout.h"

enum { GEMV_MAX_ROWS = 8, GEMV_LOAD_BYTES = 16 };

typedef struct ProductData {
    const void *a, *b, *bias;
    void *y;
} ProductData;

/* Takes any layout, with a thread for each result. */
cudaError_t product_plain_launch(const ProductLayout *layout, ProductData data,
                                 cudaStream_t stream);

/* Takes one A of at most GEMV_MAX_ROWS rows against a transposed B, in FP16, BF16 or FP32, where
 * the rows of both are a multiple of GEMV_LOAD_BYTES long. */
cudaError_t product_gemv_launch(const ProductLayout *layout, ProductData data, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
