/* Describing a graph of operations to cuDNN's backend API; cudnn_plan.h then finds it an engine.
 *
 * A builder's first error sticks. After it, calls do nothing and return NULL, so a graph is written
 * as straight-line code and checked once. Start from {.error = error}. One thread at a time. */
#pragma once

#include <cudnn.h>

#include "kernels/core/dtype.h"
#include "kernels/core/error.h"

enum {
    CUDNN_BUILDER_MAX_RANK = 8,
    CUDNN_BUILDER_MAX_ARGUMENTS = 32,
    CUDNN_BUILDER_MAX_OPERATIONS = 64
};

typedef cudnnBackendDescriptor_t CudnnDescriptor;

typedef struct CudnnBuilder {
    Status status;
    Error *error;
    CudnnDescriptor *owned; /* all that it has made */
    int owned_count, owned_capacity;
    CudnnDescriptor operations[CUDNN_BUILDER_MAX_OPERATIONS];
    int operation_count;
    int argument_count, virtual_count;
} CudnnBuilder;

void cudnn_builder_destroy(CudnnBuilder *builder);

/* Axes are in cuDNN's order (batch, channels, then spatial) whatever the layout. */
typedef struct CudnnTensor {
    DType dtype;
    int rank;
    int64_t dims[CUDNN_BUILDER_MAX_RANK];
    int64_t strides[CUDNN_BUILDER_MAX_RANK]; /* in elements */
    bool by_value; /* a scalar in host memory, which is read as the plan is launched */
} CudnnTensor;

/* A tensor in memory. A launch gives their addresses in the order in which they were added. */
CudnnDescriptor cudnn_add_argument(CudnnBuilder *builder, const CudnnTensor *tensor);

/* A tensor that only passes between two operations. */
CudnnDescriptor cudnn_add_virtual(CudnnBuilder *builder, const CudnnTensor *tensor);

/* The number of groups follows from the channels of X and W. */
typedef struct CudnnConvolution {
    DType accumulate;
    int rank; /* 2 or 3 spatial axes */
    int64_t strides[3], dilations[3], pads_begin[3], pads_end[3];
} CudnnConvolution;

void cudnn_add_convolution(CudnnBuilder *builder, const CudnnConvolution *convolution,
                           CudnnDescriptor x, CudnnDescriptor w, CudnnDescriptor y);

/* Its gradients: `dx` from the other two, and `dw` from the other two. */
void cudnn_add_backward_data(CudnnBuilder *builder, const CudnnConvolution *convolution,
                             CudnnDescriptor dx, CudnnDescriptor w, CudnnDescriptor dy);
void cudnn_add_backward_filter(CudnnBuilder *builder, const CudnnConvolution *convolution,
                               CudnnDescriptor x, CudnnDescriptor dw, CudnnDescriptor dy);

/* y = mode(x), or mode(x, b) unless `b` is NULL. */
void cudnn_add_pointwise(CudnnBuilder *builder, cudnnPointwiseMode_t mode, DType compute,
                         CudnnDescriptor x, CudnnDescriptor b, CudnnDescriptor y);

/* The calls below serve for writing further operations. */

/* One attribute of a descriptor. It is left unset when `count` is 0. */
typedef struct CudnnSetting {
    const char *name; /* NULL ends a list */
    cudnnBackendAttributeName_t attribute;
    cudnnBackendAttributeType_t type;
    int64_t count;
    const void *values;
} CudnnSetting;

/* These take cuDNN's names without their prefixes: CUDNN_SET(TENSOR_STRIDES, INT64, 4, strides). */
#define CUDNN_SET(name, type, count, values) \
    ((CudnnSetting){#name, CUDNN_ATTR_##name, CUDNN_TYPE_##type, count, values})
#define CUDNN_SET_DESCRIPTOR(name, descriptor) \
    CUDNN_SET(name, BACKEND_DESCRIPTOR, (descriptor) != NULL, &(descriptor))
#define CUDNN_MAKE(builder, kind, ...)                            \
    cudnn_make(builder, CUDNN_BACKEND_##kind##_DESCRIPTOR, #kind, \
               (const CudnnSetting[]){__VA_ARGS__, {0}})

/* A descriptor that the builder owns: finalised with these settings, or, if they are NULL, left
 * empty for cuDNN to fill. */
CudnnDescriptor cudnn_make(CudnnBuilder *builder, cudnnBackendDescriptorType_t type,
                           const char *name, const CudnnSetting *settings);

void cudnn_add_operation(CudnnBuilder *builder, CudnnDescriptor operation);

/* Fails the builder on a type that cuDNN lacks. */
cudnnDataType_t cudnn_data_type(CudnnBuilder *builder, DType dtype);

/* Fails the builder unless `result` is success, with "cuDNN failed to `verb` `name`" and cuDNN's
 * own account. A problem that it refuses gives STATUS_UNSUPPORTED. Returns whether all is well. */
bool cudnn_check(CudnnBuilder *builder, cudnnStatus_t result, const char *verb, const char *name);
