/* Our own GPU kernels for Product. Each call enqueues one kernel on `stream`. */
#pragma once

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "kernels/ops/matmul/product_layout.h"

enum { GEMV_MAX_ROWS = 8, GEMV_LOAD_BYTES = 16 };

typedef struct ProductData {
    const void *a, *b;
    EpilogueData addends;
    void *y;
    bool b_is_settled; /* it may be read early: see overlap.cuh */
} ProductData;

/* Takes any layout, with a thread for each result. */
cudaError_t product_plain_launch(const ProductLayout *layout, ProductData data,
                                 cudaStream_t stream);

/* Takes one A of at most GEMV_MAX_ROWS rows against a transposed B, in FP16, BF16 or FP32, where
 * the rows of both are a multiple of GEMV_LOAD_BYTES long. */
cudaError_t product_gemv_launch(const ProductLayout *layout, ProductData data, cudaStream_t stream);

/* `count` matrices of 1-byte or 4-byte elements, and the size that they are to have. */
typedef struct Padding {
    int element_bytes;
    int64_t count, rows, columns;
    bool transposed; /* they are stored the other way round, and the padded ones are not */
    int64_t padded_rows, padded_columns;
} Padding;

/* Copies the matrices, with zeros below them and to their right. */
cudaError_t product_pad_launch(const Padding *padding, const void *source, void *target,
                               cudaStream_t stream);

/* Makes the results from padded matrices of FP32 or INT32 sums, to which it applies alpha and the
 * epilogue. */
cudaError_t product_crop_launch(const ProductLayout *layout, ProductData data, const void *sums,
                                int64_t padded_rows, int64_t padded_columns, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
