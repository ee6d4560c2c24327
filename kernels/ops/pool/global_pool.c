/* GlobalAveragePool and GlobalMaxPool: reductions over the spatial axes, which can then fuse. */
#include "kernels/core/builder.h"
#include "kernels/ops/pool/pool.h"

typedef struct SpatialAxes {
    int count;
    int64_t axes[SHAPE_MAX_RANK];
} SpatialAxes;

static SpatialAxes spatial_axes(const Node *node) {
    SpatialAxes spatial = {node->inputs[0]->shape.rank - 2};
    for (int i = 0; i < spatial.count; i++)
        spatial.axes[i] = i + (node_int(node, "channels_last") ? 1 : 2);
    return spatial;
}

static Status infer_global_pool(const Node *node, ValueType *outputs, Error *error) {
    const Shape *x = &node->inputs[0]->shape;
    if (x->rank < 3)
        return INVALID(
            error, "inputs.X",
            "X has shape %s, but %s needs a batch, channels and at least one spatial axis",
            shape_text(x).text, node->op->name);
    outputs[0].shape = *x;
    SpatialAxes spatial = spatial_axes(node);
    for (int i = 0; i < spatial.count; i++)
        outputs[0].shape.dims[spatial.axes[i]] = 1;
    return STATUS_OK;
}

static const Value *reduce(Builder *builder, const Node *node, const Value *x, const char *kind) {
    SpatialAxes spatial = spatial_axes(node);
    return BUILD_WITH(builder, "Reduce", INPUTS(x), SET_CHOICE("kind", kind),
                      SET_INTS("axes", spatial.count, spatial.axes));
}

static bool expand_global_max(Builder *builder, const Node *node, const Value **results) {
    results[0] = reduce(builder, node, node->inputs[0], "max");
    return true;
}

static bool expand_global_average(Builder *builder, const Node *node, const Value **results) {
    const Value *x = node->inputs[0];
    int first = (int)spatial_axes(node).axes[0];
    double count = (double)shape_span(&x->shape, first, first + x->shape.rank - 2);
    DType wide = dtype_widened(x->dtype);
    const Value *sum = reduce(builder, node, build_cast(builder, x, wide), "sum");
    const Value *mean = BUILD(builder, "Mul", sum, build_scalar(builder, wide, 1 / count));
    results[0] = build_cast(builder, mean, x->dtype);
    return true;
}

static void gradient_average(Builder *builder, const Node *node, const Backward *backward) {
    backward->input_grads[0] =
        pool_spread_evenly(builder, backward->output_grads[0], node->inputs[0]->shape);
}

/* As a pool, and unlike ReduceMax, it gives all to the first of equal maxima. */
static void gradient_max(Builder *builder, const Node *node, const Backward *backward) {
    const Value *x = node->inputs[0];
    if (shape_count(&x->shape) == 0)
        return;
    int64_t axis = spatial_axes(node).axes[0];
    Shape flat = SHAPE(x->shape.dims[0], x->shape.dims[axis == 1 ? x->shape.rank - 1 : 1]);
    shape_insert(&flat, (int)axis, shape_count(&x->shape) / shape_count(&flat));
    const Value *dx = pool_route_to_maxima(builder, build_reshape(builder, x, flat),
                                           backward->output_grads[0], axis == 1);
    backward->input_grads[0] = build_reshape(builder, dx, x->shape);
}

#define GLOBAL_POOL                                                             \
    .example = "{\"inputs\": {\"X\": [[[[1, 2], [3, 4]], [[8, 7], [6, 5]]]]}}", \
    .inputs = PORTS({"X", .types = TYPES_FLOAT, .group = 1}),                   \
    .outputs = PORTS({"Y", .types = TYPES_FLOAT, .group = 1}),                  \
    .attributes = ATTRIBUTES({"channels_last", .kind = ATTRIBUTE_FLAG}),        \
    .infer = infer_global_pool

static const Op global_average_pool_op = {
    .name = "GlobalAveragePool",
    .aliases = "global_avg_pool",
    .summary = "The mean of each channel over all spatial axes, which stay with size 1.",
    .expand = expand_global_average,
    .gradient = gradient_average,
    GLOBAL_POOL,
};
OP_REGISTER(global_average_pool_op);

static const Op global_max_pool_op = {
    .name = "GlobalMaxPool",
    .summary = "The largest value of each channel over all spatial axes, which stay with size 1.",
    .expand = expand_global_max,
    .gradient = gradient_max,
    GLOBAL_POOL,
};
OP_REGISTER(global_max_pool_op);
