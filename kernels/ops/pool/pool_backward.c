/* The pools' gradient rule, and the internal op that it builds. */
#include "kernels/core/batching.h"
#include "kernels/ops/pool/pool.h"

static const Value *build_backward(Builder *builder, const Pooling *pooling, const Value *dy,
                                   const Value *indices, Shape shape) {
    ValueType type = {pooling->dtype, shape};
    const Node *node = build_typed(builder, &pool_backward_op, INPUTS(dy, indices), 1, &type,
                                   pooling, sizeof *pooling);
    return node ? node->outputs[0] : dy;
}

/* Runs the pool for its Indices, which merges with the forward node if that is needed too. */
static const Value *build_indices(Builder *builder, const Node *node) {
    Setting settings[16] = {0};
    int count = 0;
    for (int i = 0; i < op_attribute_count(node->op); i++)
        if (i != op_attribute_index(node->op, "storage_order") && node->attributes[i].given)
            settings[count++] = (Setting){node->op->attributes[i].name, node->attributes[i]};
    const Value *results[2];
    build_many(builder, node->op->name, INPUTS(node->inputs[0]), settings, 2, results);
    return results[1];
}

const Value *pool_spread_evenly(Builder *builder, const Value *dy, Shape shape) {
    DType wide = dtype_widened(dy->dtype);
    double share = (double)shape_count(&dy->shape) / (double)shape_count(&shape);
    const Value *factor = build_scalar(builder, wide, share);
    const Value *each = BUILD(builder, "Mul", build_cast(builder, dy, wide), factor);
    return build_broadcast(builder, build_cast(builder, each, dy->dtype), shape);
}

const Value *pool_route_to_maxima(Builder *builder, const Value *x, const Value *dy,
                                  bool channels_last) {
    const Value *results[2];
    build_many(builder, adaptive_max_pool_op.name, INPUTS(x),
               SETTINGS(SET_INTS("output_shape", 1, &(int64_t){1}),
                        SET_INT("channels_last", channels_last)),
               2, results);
    Pooling pooling;
    Error unused;
    if (builder->status != STATUS_OK ||
        pool_read(results[1]->producer, &pooling, &unused) != STATUS_OK)
        return dy;
    return build_backward(builder, &pooling, dy, results[1], x->shape);
}

void pool_gradient(Builder *builder, const Node *node, const Backward *backward) {
    const Value *dy = backward->output_grads[0];
    Shape shape = node->inputs[0]->shape;
    Pooling pooling;
    Error unused; /* `infer` has accepted the node */
    if (shape_count(&dy->shape) == 0 || pool_read(node, &pooling, &unused) != STATUS_OK)
        return;
    bool is_max = pooling.kind == POOL_MAX;
    if (!is_max && pooling.adaptive && window_outputs(&pooling.window) == 1) {
        backward->input_grads[0] = pool_spread_evenly(builder, dy, shape);
        return;
    }
    const Value *indices = is_max ? build_indices(builder, node) : NULL;
    backward->input_grads[0] = build_backward(builder, &pooling, dy, indices, shape);
}

static bool batch(Builder *builder, const Node *node, const Batching *batching,
                  const Value **results) {
    Pooling pooling = *(const Pooling *)node->payload;
    pooling.window.batch *= batching->count;
    const Value *dy = batch_spread(builder, node, batching, 0);
    const Value *indices = node->inputs[1] ? batch_spread(builder, node, batching, 1) : NULL;
    Shape shape = batch_shape(builder, batching, node->outputs[0]->shape);
    results[0] = build_backward(builder, &pooling, dy, indices, shape);
    return true;
}

const Op pool_backward_op = {
    .name = "PoolBackward",
    .summary = "The gradient of a pool's input.",
    .flags = OP_INTERNAL,
    .inputs = PORTS({"dY", .types = TYPES_FLOAT, .group = 1},
                    {"Indices", .types = TYPE(INT64), .flags = PORT_OPTIONAL}),
    .outputs = PORTS({"dX", .types = TYPES_FLOAT, .group = 1}),
    .batch = batch,
};
OP_REGISTER(pool_backward_op);
