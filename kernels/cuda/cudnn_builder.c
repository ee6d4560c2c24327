/* cuDNN's descriptors: their ownership and errors, then tensors and operations. */
#include "kernels/cuda/cudnn_builder.h"

#include <stdlib.h>

#include "kernels/core/util.h"

/* Tensors are 256-byte aligned, but no engine asks for more than this. */
static const int64_t ALIGNMENT = 32;

/* An argument's id is its position, counted from 1; those of virtual tensors lie past them all. */
static const int64_t FIRST_VIRTUAL_ID = 1 << 20;

static Status status_of(cudnnStatus_t result) {
    if (result == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
        result == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED)
        return STATUS_OUT_OF_MEMORY;
    /* A size beyond cuDNN's limits counts as a bad parameter. */
    int category = CUDNN_STATUS_CATEGORY((int)result);
    bool refused = category == CUDNN_STATUS_NOT_SUPPORTED || category == CUDNN_STATUS_BAD_PARAM;
    return refused ? STATUS_UNSUPPORTED : STATUS_INTERNAL;
}

bool cudnn_check(CudnnBuilder *builder, cudnnStatus_t result, const char *verb, const char *name) {
    if (builder->status == STATUS_OK && result != CUDNN_STATUS_SUCCESS) {
        char detail[400] = "";
        cudnnGetLastErrorString(detail, sizeof detail - 1);
        builder->status = status_of(result);
        error_format(builder->error, builder->status, "cuDNN failed to %s %s: %s (%s)", verb, name,
                     cudnnGetErrorString(result), detail);
    }
    return builder->status == STATUS_OK;
}

static bool make_room(CudnnBuilder *builder) {
    if (builder->owned_count < builder->owned_capacity)
        return true;
    int capacity = 2 * builder->owned_capacity + 8;
    CudnnDescriptor *owned = realloc(builder->owned, capacity * sizeof *owned);
    if (owned == NULL) {
        builder->status = FAIL_NO_MEMORY(builder->error);
        return false;
    }
    builder->owned = owned;
    builder->owned_capacity = capacity;
    return true;
}

CudnnDescriptor cudnn_make(CudnnBuilder *builder, cudnnBackendDescriptorType_t type,
                           const char *name, const CudnnSetting *settings) {
    CudnnDescriptor made = NULL;
    if (builder->status != STATUS_OK || !make_room(builder) ||
        !cudnn_check(builder, cudnnBackendCreateDescriptor(type, &made), "create", name))
        return NULL;
    builder->owned[builder->owned_count++] = made;
    if (settings == NULL)
        return made;
    for (const CudnnSetting *setting = settings; setting->name != NULL; setting++) {
        if (setting->count == 0)
            continue;
        cudnnStatus_t result = cudnnBackendSetAttribute(made, setting->attribute, setting->type,
                                                        setting->count, setting->values);
        if (!cudnn_check(builder, result, "set", setting->name))
            return NULL;
    }
    return cudnn_check(builder, cudnnBackendFinalize(made), "finalize", name) ? made : NULL;
}

void cudnn_builder_destroy(CudnnBuilder *builder) {
    while (builder->owned_count > 0)
        cudnnBackendDestroyDescriptor(builder->owned[--builder->owned_count]);
    free(builder->owned);
    *builder = (CudnnBuilder){.error = builder->error};
}

cudnnDataType_t cudnn_data_type(CudnnBuilder *builder, DType dtype) {
    static const struct {
        DType ours;
        cudnnDataType_t theirs;
    } types[] = {
        {DTYPE_FP16, CUDNN_DATA_HALF},        {DTYPE_BF16, CUDNN_DATA_BFLOAT16},
        {DTYPE_FP32, CUDNN_DATA_FLOAT},       {DTYPE_FP64, CUDNN_DATA_DOUBLE},
        {DTYPE_FP8E4M3, CUDNN_DATA_FP8_E4M3}, {DTYPE_FP8E5M2, CUDNN_DATA_FP8_E5M2},
        {DTYPE_INT8, CUDNN_DATA_INT8},        {DTYPE_UINT8, CUDNN_DATA_UINT8},
        {DTYPE_INT32, CUDNN_DATA_INT32},      {DTYPE_INT64, CUDNN_DATA_INT64},
        {DTYPE_BOOL, CUDNN_DATA_BOOLEAN},
    };
    for (int i = 0; i < COUNT_OF(types); i++) {
        if (types[i].ours == dtype)
            return types[i].theirs;
    }
    if (builder->status == STATUS_OK)
        builder->status =
            FAIL(builder->error, STATUS_UNSUPPORTED, "cuDNN has no %s type", dtype_name(dtype));
    return CUDNN_DATA_FLOAT;
}

static CudnnDescriptor make_tensor(CudnnBuilder *builder, const CudnnTensor *tensor, int64_t id) {
    cudnnDataType_t type = cudnn_data_type(builder, tensor->dtype);
    bool is_virtual = id >= FIRST_VIRTUAL_ID;
    return CUDNN_MAKE(builder, TENSOR, CUDNN_SET(TENSOR_DATA_TYPE, DATA_TYPE, 1, &type),
                      CUDNN_SET(TENSOR_DIMENSIONS, INT64, tensor->rank, tensor->dims),
                      CUDNN_SET(TENSOR_STRIDES, INT64, tensor->rank, tensor->strides),
                      CUDNN_SET(TENSOR_UNIQUE_ID, INT64, 1, &id),
                      CUDNN_SET(TENSOR_BYTE_ALIGNMENT, INT64, 1, &ALIGNMENT),
                      CUDNN_SET(TENSOR_IS_BY_VALUE, BOOLEAN, tensor->by_value, &tensor->by_value),
                      CUDNN_SET(TENSOR_IS_VIRTUAL, BOOLEAN, 1, &is_virtual));
}

CudnnDescriptor cudnn_add_argument(CudnnBuilder *builder, const CudnnTensor *tensor) {
    if (builder->argument_count == CUDNN_BUILDER_MAX_ARGUMENTS)
        cudnn_check(builder, CUDNN_STATUS_NOT_SUPPORTED, "take", "so many arguments");
    return make_tensor(builder, tensor, ++builder->argument_count);
}

CudnnDescriptor cudnn_add_virtual(CudnnBuilder *builder, const CudnnTensor *tensor) {
    return make_tensor(builder, tensor, FIRST_VIRTUAL_ID + builder->virtual_count++);
}

void cudnn_add_operation(CudnnBuilder *builder, CudnnDescriptor operation) {
    if (builder->operation_count == CUDNN_BUILDER_MAX_OPERATIONS)
        cudnn_check(builder, CUDNN_STATUS_NOT_SUPPORTED, "take", "so many operations");
    if (builder->status == STATUS_OK)
        builder->operations[builder->operation_count++] = operation;
}

static CudnnDescriptor make_convolution(CudnnBuilder *builder, const CudnnConvolution *conv) {
    cudnnDataType_t type = cudnn_data_type(builder, conv->accumulate);
    cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
    int64_t rank = conv->rank;
    return CUDNN_MAKE(builder, CONVOLUTION, CUDNN_SET(CONVOLUTION_COMP_TYPE, DATA_TYPE, 1, &type),
                      CUDNN_SET(CONVOLUTION_CONV_MODE, CONVOLUTION_MODE, 1, &mode),
                      CUDNN_SET(CONVOLUTION_SPATIAL_DIMS, INT64, 1, &rank),
                      CUDNN_SET(CONVOLUTION_PRE_PADDINGS, INT64, rank, conv->pads_begin),
                      CUDNN_SET(CONVOLUTION_POST_PADDINGS, INT64, rank, conv->pads_end),
                      CUDNN_SET(CONVOLUTION_DILATIONS, INT64, rank, conv->dilations),
                      CUDNN_SET(CONVOLUTION_FILTER_STRIDES, INT64, rank, conv->strides));
}

/* A scaling factor, which cuDNN takes as a double only where it computes in FP64. */
#define SET_FACTOR(name, dtype, number)                                    \
    ((dtype) == DTYPE_FP64 ? CUDNN_SET(name, DOUBLE, 1, &(double){number}) \
                           : CUDNN_SET(name, FLOAT, 1, &(float){number}))

void cudnn_add_convolution(CudnnBuilder *builder, const CudnnConvolution *convolution,
                           CudnnDescriptor x, CudnnDescriptor w, CudnnDescriptor y) {
    CudnnDescriptor geometry = make_convolution(builder, convolution);
    CudnnDescriptor operation =
        CUDNN_MAKE(builder, OPERATION_CONVOLUTION_FORWARD,
                   CUDNN_SET_DESCRIPTOR(OPERATION_CONVOLUTION_FORWARD_X, x),
                   CUDNN_SET_DESCRIPTOR(OPERATION_CONVOLUTION_FORWARD_W, w),
                   CUDNN_SET_DESCRIPTOR(OPERATION_CONVOLUTION_FORWARD_Y, y),
                   CUDNN_SET_DESCRIPTOR(OPERATION_CONVOLUTION_FORWARD_CONV_DESC, geometry),
                   SET_FACTOR(OPERATION_CONVOLUTION_FORWARD_ALPHA, convolution->accumulate, 1),
                   SET_FACTOR(OPERATION_CONVOLUTION_FORWARD_BETA, convolution->accumulate, 0));
    cudnn_add_operation(builder, operation);
}

void cudnn_add_backward_data(CudnnBuilder *builder, const CudnnConvolution *convolution,
                             CudnnDescriptor dx, CudnnDescriptor w, CudnnDescriptor dy) {
    CudnnDescriptor geometry = make_convolution(builder, convolution);
    CudnnDescriptor operation =
        CUDNN_MAKE(builder, OPERATION_CONVOLUTION_BACKWARD_DATA,
                   CUDNN_SET_DESCRIPTOR(OPERATION_CONVOLUTION_BWD_DATA_DX, dx),
                   CUDNN_SET_DESCRIPTOR(OPERATION_CONVOLUTION_BWD_DATA_W, w),
                   CUDNN_SET_DESCRIPTOR(OPERATION_CONVOLUTION_BWD_DATA_DY, dy),
                   CUDNN_SET_DESCRIPTOR(OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, geometry),
                   SET_FACTOR(OPERATION_CONVOLUTION_BWD_DATA_ALPHA, convolution->accumulate, 1),
                   SET_FACTOR(OPERATION_CONVOLUTION_BWD_DATA_BETA, convolution->accumulate, 0));
    cudnn_add_operation(builder, operation);
}

void cudnn_add_backward_filter(CudnnBuilder *builder, const CudnnConvolution *convolution,
                               CudnnDescriptor x, CudnnDescriptor dw, CudnnDescriptor dy) {
    CudnnDescriptor geometry = make_convolution(builder, convolution);
    CudnnDescriptor operation =
        CUDNN_MAKE(builder, OPERATION_CONVOLUTION_BACKWARD_FILTER,
                   CUDNN_SET_DESCRIPTOR(OPERATION_CONVOLUTION_BWD_FILTER_X, x),
                   CUDNN_SET_DESCRIPTOR(OPERATION_CONVOLUTION_BWD_FILTER_DW, dw),
                   CUDNN_SET_DESCRIPTOR(OPERATION_CONVOLUTION_BWD_FILTER_DY, dy),
                   CUDNN_SET_DESCRIPTOR(OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, geometry),
                   SET_FACTOR(OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, convolution->accumulate, 1),
                   SET_FACTOR(OPERATION_CONVOLUTION_BWD_FILTER_BETA, convolution->accumulate, 0));
    cudnn_add_operation(builder, operation);
}

void cudnn_add_pointwise(CudnnBuilder *builder, cudnnPointwiseMode_t mode, DType compute,
                         CudnnDescriptor x, CudnnDescriptor b, CudnnDescriptor y) {
    cudnnDataType_t type = cudnn_data_type(builder, compute);
    CudnnDescriptor function =
        CUDNN_MAKE(builder, POINTWISE, CUDNN_SET(POINTWISE_MODE, POINTWISE_MODE, 1, &mode),
                   CUDNN_SET(POINTWISE_MATH_PREC, DATA_TYPE, 1, &type));
    CudnnDescriptor operation =
        CUDNN_MAKE(builder, OPERATION_POINTWISE,
                   CUDNN_SET_DESCRIPTOR(OPERATION_POINTWISE_PW_DESCRIPTOR, function),
                   CUDNN_SET_DESCRIPTOR(OPERATION_POINTWISE_XDESC, x),
                   CUDNN_SET_DESCRIPTOR(OPERATION_POINTWISE_BDESC, b),
                   CUDNN_SET_DESCRIPTOR(OPERATION_POINTWISE_YDESC, y),
                   SET_FACTOR(OPERATION_POINTWISE_ALPHA1, compute, 1),
                   SET_FACTOR(OPERATION_POINTWISE_ALPHA2, compute, 1));
    cudnn_add_operation(builder, operation);
}
