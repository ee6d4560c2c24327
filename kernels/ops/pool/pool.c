/* MaxPool and AveragePool: their declarations, shapes and batching. */
#include "kernels/ops/pool/pool.h"

#include <stdlib.h>

#include "kernels/core/batching.h"
#include "kernels/ops/window/window.h"

static Status read_window(const Node *node, Window *window, Error *error) {
    TRY(window_check_rank(node, error));
    return window_read(node, NULL, node_int(node, "ceil_mode"), window, error);
}

static Status infer_pool(const Node *node, ValueType *outputs, Error *error) {
    Window window;
    TRY(read_window(node, &window, error));
    for (int i = 0; i < node->output_count; i++)
        TRY(window_output_shape(&window, window.channels, &outputs[i].shape, error));
    return STATUS_OK;
}

/* Indices count from the start of X, so they would take in the requests before this one. */
static bool batch_max_pool(Builder *builder, const Node *node, const Batching *batching,
                           const Value **results) {
    return node->outputs[1] == NULL && batch_rows(builder, node, batching, results);
}

#define POOL_ATTRIBUTES                                                                         \
    {"kernel_shape", "kernel_size", ATTRIBUTE_INTS, .required = true},                          \
        {"strides", "stride", ATTRIBUTE_INTS,                                                   \
         .warning = "strides was left out, so it is 1 as in ONNX; PyTorch's default stride is " \
                    "the kernel size"},                                                         \
        {"ceil_mode", .kind = ATTRIBUTE_FLAG}, WINDOW_ATTRIBUTES

#define MAX_POOL_TYPES (TYPES_FLOAT | TYPE(INT8) | TYPE(UINT8))

const Op max_pool_op = {
    .name = "MaxPool",
    .aliases = "max_pool1d max_pool2d max_pool3d",
    .summary = "The largest value in each window over 1 to 3 spatial axes, and optionally its flat "
               "index in X.",
    .example = "{\"inputs\": {\"X\": [[[[1, 2, 3, 4], [8, 7, 6, 5]]]]}, "
               "\"attributes\": {\"kernel_shape\": 2, \"strides\": 2}}",
    .inputs = PORTS({"X", .types = MAX_POOL_TYPES, .group = 1}),
    .outputs = PORTS({"Y", .types = MAX_POOL_TYPES, .group = 1},
                     {"Indices", .types = TYPE(INT64), .flags = PORT_OPTIONAL}),
    .attributes = ATTRIBUTES(POOL_ATTRIBUTES, {"storage_order", .kind = ATTRIBUTE_FLAG}),
    .infer = infer_pool,
    .batch = batch_max_pool,
};
OP_REGISTER(max_pool_op);

const Op average_pool_op = {
    .name = "AveragePool",
    .aliases = "avg_pool avg_pool1d avg_pool2d avg_pool3d",
    .summary = "The mean of each window over 1 to 3 spatial axes.",
    .example = "{\"inputs\": {\"X\": [[[[1, 2, 3, 4], [8, 7, 6, 5]]]]}, "
               "\"attributes\": {\"kernel_shape\": 2, \"strides\": 2}}",
    .inputs = PORTS({"X", .types = TYPES_FLOAT, .group = 1}),
    .outputs = PORTS({"Y", .types = TYPES_FLOAT, .group = 1}),
    .attributes = ATTRIBUTES(
        POOL_ATTRIBUTES,
        {"count_include_pad", .kind = ATTRIBUTE_FLAG,
         .warning = "count_include_pad was left out, so any padding is left out of the mean as in "
                    "ONNX; PyTorch's default counts it"}),
    .infer = infer_pool,
    .batch = batch_rows,
};
OP_REGISTER(average_pool_op);

Status pool_prepare(const Problem *problem, Kernel *kernel, Error *error) {
    const Node *node = problem->node;
    Window window;
    TRY(read_window(node, &window, error));
    if (!window.channels_last) {
        window.batch *= window.channels;
        window.channels = 1;
        window.channels_last = true;
    }
    Pooling *pooling = malloc(sizeof *pooling);
    if (pooling == NULL)
        return FAIL_NO_MEMORY(error);
    *pooling = (Pooling){window, POOL_MAX, node->inputs[0]->dtype};
    kernel->state = pooling;
    if (node->op == &max_pool_op) {
        pooling->column_major = node_int(node, "storage_order");
        kernel->compute = precision_of(pooling->dtype);
    } else {
        pooling->kind = node_int(node, "count_include_pad") ? POOL_AVERAGE_PADDED : POOL_AVERAGE;
        kernel->compute = kernel->accumulate = precision_of(dtype_widened(pooling->dtype));
    }
    return STATUS_OK;
}

int64_t *pool_indices(const Kernel *kernel, const Launch *launch) {
    return kernel->node->op == &max_pool_op ? launch->outputs[1] : NULL;
}
