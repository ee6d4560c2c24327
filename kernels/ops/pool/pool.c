/* MaxPool and AveragePool: their declarations, and the shapes and batching of pools. */
#include "kernels/ops/pool/pool.h"

#include <stdlib.h>
#include <string.h>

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

/* Indices count from the start of X, so each request's lose the size of those before it. */
static const Value *rebase_indices(Builder *builder, const Value *indices, const Shape *x) {
    Shape shape = indices->shape;
    for (int axis = 1; axis < shape.rank; axis++)
        shape.dims[axis] = 1;
    int64_t *starts = REGION_NEW(&builder->graph->region, int64_t, shape.dims[0]);
    if (!builder_has(builder, starts))
        return indices;
    for (int64_t i = 0; i < shape.dims[0]; i++)
        starts[i] = i * shape_span(x, 1, x->rank);
    const Value *own =
        BUILD(builder, "Sub", indices, build_constant(builder, DTYPE_INT64, &shape, starts));
    return BUILD(builder, "Max", own, build_scalar(builder, DTYPE_INT64, -1));
}

bool pool_batch_max(Builder *builder, const Node *node, const Batching *batching,
                    const Value **results) {
    if (!batch_rows(builder, node, batching, results))
        return false;
    if (node->outputs[1] && builder->status == STATUS_OK)
        results[1] = rebase_indices(builder, results[1], &node->inputs[0]->shape);
    return true;
}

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
    .batch = pool_batch_max,
    .gradient = pool_gradient,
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
    .gradient = pool_gradient,
};
OP_REGISTER(average_pool_op);

bool pool_is_max(const Node *node) {
    return node->op == &max_pool_op || node->op == &adaptive_max_pool_op;
}

Status pool_read(const Node *node, Pooling *pooling, Error *error) {
    if (node->op == &pool_backward_op) {
        *pooling = *(const Pooling *)node->payload;
        return STATUS_OK;
    }
    memset(pooling, 0, sizeof *pooling);
    Window *window = &pooling->window;
    pooling->adaptive = node->op == &adaptive_max_pool_op || node->op == &adaptive_average_pool_op;
    TRY((pooling->adaptive ? adaptive_pool_window : read_window)(node, window, error));
    if (!window->channels_last) {
        window->batch *= window->channels;
        window->channels = 1;
        window->channels_last = true;
    }
    pooling->kind = pool_is_max(node) ? POOL_MAX : POOL_AVERAGE;
    if (node->op == &average_pool_op && node_int(node, "count_include_pad"))
        pooling->kind = POOL_AVERAGE_PADDED;
    pooling->dtype = node->inputs[0]->dtype;
    pooling->column_major = node->op == &max_pool_op && node_int(node, "storage_order");
    pooling->request_inputs = pooling_inputs(pooling);
    return STATUS_OK;
}

Status pool_prepare(const Problem *problem, Kernel *kernel, Error *error) {
    Pooling read;
    TRY(pool_read(problem->node, &read, error));
    Pooling *pooling = malloc(sizeof *pooling);
    if (pooling == NULL)
        return FAIL_NO_MEMORY(error);
    *pooling = read;
    kernel->state = pooling;
    if (pool_is_max(problem->node))
        kernel->compute = precision_of(pooling->dtype);
    else
        kernel->compute = kernel->accumulate = precision_of(dtype_widened(pooling->dtype));
    return STATUS_OK;
}

int64_t *pool_indices(const Kernel *kernel, const Launch *launch) {
    return pool_is_max(kernel->node) ? launch->outputs[1] : NULL;
}
