/* Products, reductions and pointwise operations for a cuDNN graph (cudnn_builder.h), on tensors
 * that remember their shapes. Arithmetic is in FP32 unless it says otherwise. */
#pragma once

#include "kernels/cuda/cudnn_builder.h"

typedef struct CudnnValue {
    CudnnDescriptor descriptor; /* NULL for an operand that is left out */
    CudnnTensor tensor;
} CudnnValue;

/* A row-major tensor of four axes. */
CudnnTensor cudnn_dense(DType dtype, int64_t items, int64_t heads, int64_t rows, int64_t columns);

/* The same memory with its last two axes exchanged. */
CudnnTensor cudnn_transposed(CudnnTensor tensor);

CudnnValue cudnn_argument_value(CudnnBuilder *builder, CudnnTensor tensor);
CudnnValue cudnn_virtual_value(CudnnBuilder *builder, CudnnTensor tensor);

/* A virtual tensor of the shape of `model`. */
CudnnValue cudnn_virtual_like(CudnnBuilder *builder, CudnnValue model, DType dtype);

/* Each of these adds an operation that writes `y`, and returns `y`. */

CudnnValue cudnn_matmul(CudnnBuilder *builder, CudnnValue a, CudnnValue b, CudnnValue y);
CudnnValue cudnn_reduce(CudnnBuilder *builder, cudnnReduceTensorOp_t kind, CudnnValue x,
                        CudnnValue y);
CudnnValue cudnn_reshape(CudnnBuilder *builder, CudnnValue x, CudnnValue y);

typedef struct CudnnPointwise {
    cudnnPointwiseMode_t mode;
    CudnnValue x, b, t; /* BINARY_SELECT gives t ? x : b */
    DType compute;      /* DTYPE_NONE for FP32 */
    int64_t axis;       /* of GEN_INDEX */
} CudnnPointwise;

CudnnValue cudnn_pointwise(CudnnBuilder *builder, const CudnnPointwise *function, CudnnValue y);

/* A pointwise operation into a new virtual tensor of the shape of its x. */
CudnnValue cudnn_apply(CudnnBuilder *builder, DType dtype, const CudnnPointwise *function);

/* CUDNN_APPLY(builder, FP32, MUL, x, b) */
#define CUDNN_APPLY(builder, dtype, mode, ...) \
    cudnn_apply(builder, DTYPE_##dtype, &(CudnnPointwise){CUDNN_POINTWISE_##mode, __VA_ARGS__})
