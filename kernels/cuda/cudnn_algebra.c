/* The descriptors of products, reductions, reshapes and pointwise operations. */
#include "kernels/cuda/cudnn_algebra.h"

CudnnTensor cudnn_dense(DType dtype, int64_t items, int64_t heads, int64_t rows, int64_t columns) {
    return (CudnnTensor){dtype,
                         4,
                         {items, heads, rows, columns},
                         {heads * rows * columns, rows * columns, columns, 1}};
}

CudnnTensor cudnn_transposed(CudnnTensor tensor) {
    CudnnTensor result = tensor;
    for (int i = 1; i <= 2; i++) {
        result.dims[tensor.rank - i] = tensor.dims[tensor.rank - 3 + i];
        result.strides[tensor.rank - i] = tensor.strides[tensor.rank - 3 + i];
    }
    return result;
}

CudnnValue cudnn_argument_value(CudnnBuilder *builder, CudnnTensor tensor) {
    return (CudnnValue){cudnn_add_argument(builder, &tensor), tensor};
}

CudnnValue cudnn_virtual_value(CudnnBuilder *builder, CudnnTensor tensor) {
    return (CudnnValue){cudnn_add_virtual(builder, &tensor), tensor};
}

CudnnValue cudnn_virtual_like(CudnnBuilder *builder, CudnnValue model, DType dtype) {
    model.tensor.dtype = dtype;
    return cudnn_virtual_value(builder, model.tensor);
}

static const cudnnDataType_t FP32 = CUDNN_DATA_FLOAT;

CudnnValue cudnn_matmul(CudnnBuilder *builder, CudnnValue a, CudnnValue b, CudnnValue y) {
    CudnnDescriptor product =
        CUDNN_MAKE(builder, MATMUL, CUDNN_SET(MATMUL_COMP_TYPE, DATA_TYPE, 1, &FP32));
    CudnnDescriptor operation = CUDNN_MAKE(
        builder, OPERATION_MATMUL, CUDNN_SET_DESCRIPTOR(OPERATION_MATMUL_ADESC, a.descriptor),
        CUDNN_SET_DESCRIPTOR(OPERATION_MATMUL_BDESC, b.descriptor),
        CUDNN_SET_DESCRIPTOR(OPERATION_MATMUL_CDESC, y.descriptor),
        CUDNN_SET_DESCRIPTOR(OPERATION_MATMUL_DESC, product));
    cudnn_add_operation(builder, operation);
    return y;
}

CudnnValue cudnn_reduce(CudnnBuilder *builder, cudnnReduceTensorOp_t kind, CudnnValue x,
                        CudnnValue y) {
    CudnnDescriptor reduction =
        CUDNN_MAKE(builder, REDUCTION, CUDNN_SET(REDUCTION_COMP_TYPE, DATA_TYPE, 1, &FP32),
                   CUDNN_SET(REDUCTION_OPERATOR, REDUCTION_OPERATOR_TYPE, 1, &kind));
    CudnnDescriptor operation = CUDNN_MAKE(
        builder, OPERATION_REDUCTION, CUDNN_SET_DESCRIPTOR(OPERATION_REDUCTION_DESC, reduction),
        CUDNN_SET_DESCRIPTOR(OPERATION_REDUCTION_XDESC, x.descriptor),
        CUDNN_SET_DESCRIPTOR(OPERATION_REDUCTION_YDESC, y.descriptor));
    cudnn_add_operation(builder, operation);
    return y;
}

CudnnValue cudnn_reshape(CudnnBuilder *builder, CudnnValue x, CudnnValue y) {
    CudnnDescriptor operation = CUDNN_MAKE(
        builder, OPERATION_RESHAPE, CUDNN_SET_DESCRIPTOR(OPERATION_RESHAPE_XDESC, x.descriptor),
        CUDNN_SET_DESCRIPTOR(OPERATION_RESHAPE_YDESC, y.descriptor));
    cudnn_add_operation(builder, operation);
    return y;
}

CudnnValue cudnn_pointwise(CudnnBuilder *builder, const CudnnPointwise *function, CudnnValue y) {
    cudnnDataType_t type = function->compute ? cudnn_data_type(builder, function->compute) : FP32;
    bool indexes = function->mode == CUDNN_POINTWISE_GEN_INDEX;
    CudnnDescriptor mode = CUDNN_MAKE(builder, POINTWISE,
                                      CUDNN_SET(POINTWISE_MODE, POINTWISE_MODE, 1, &function->mode),
                                      CUDNN_SET(POINTWISE_MATH_PREC, DATA_TYPE, 1, &type),
                                      CUDNN_SET(POINTWISE_AXIS, INT64, indexes, &function->axis));
    CudnnDescriptor operation = CUDNN_MAKE(
        builder, OPERATION_POINTWISE, CUDNN_SET_DESCRIPTOR(OPERATION_POINTWISE_PW_DESCRIPTOR, mode),
        CUDNN_SET_DESCRIPTOR(OPERATION_POINTWISE_XDESC, function->x.descriptor),
        CUDNN_SET_DESCRIPTOR(OPERATION_POINTWISE_BDESC, function->b.descriptor),
        CUDNN_SET_DESCRIPTOR(OPERATION_POINTWISE_TDESC, function->t.descriptor),
        CUDNN_SET_DESCRIPTOR(OPERATION_POINTWISE_YDESC, y.descriptor));
    cudnn_add_operation(builder, operation);
    return y;
}

CudnnValue cudnn_apply(CudnnBuilder *builder, DType dtype, const CudnnPointwise *function) {
    return cudnn_pointwise(builder, function, cudnn_virtual_like(builder, function->x, dtype));
}
