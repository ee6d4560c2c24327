#include "kernels/core/batching.h"

#include "kernels/core/util.h"

Shape batch_single_shape(const Node *node, const Batching *batching, int index) {
    Shape shape = node->inputs[index]->shape;
    if (batching->has_axis[index])
        shape_remove(&shape, 0);
    return shape;
}

Shape batch_shape(Builder *builder, const Batching *batching, Shape shape) {
    if (!shape_insert(&shape, 0, batching->count))
        builder_fail(builder, STATUS_UNSUPPORTED, NULL, "no axis is left for the requests");
    return shape;
}

const Value *batch_spread(Builder *builder, const Node *node, const Batching *batching, int index) {
    const Value *input = node->inputs[index];
    if (batching->has_axis[index])
        return input;
    return build_broadcast(builder, input, batch_shape(builder, batching, input->shape));
}

const Value *batch_merge(Builder *builder, const Node *node, const Batching *batching, int index,
                         int64_t rows) {
    Shape shape = batch_single_shape(node, batching, index);
    shape.dims[0] = rows;
    const Value *spread =
        build_broadcast(builder, node->inputs[index], batch_shape(builder, batching, shape));
    shape.dims[0] *= batching->count;
    return build_reshape(builder, spread, shape);
}

const Value *batch_align(Builder *builder, const Node *node, const Batching *batching, int index,
                         int rank) {
    if (!batching->has_axis[index])
        return node->inputs[index];
    Shape shape = batch_single_shape(node, batching, index);
    while (shape.rank < rank)
        shape_insert(&shape, 0, 1);
    return build_reshape(builder, node->inputs[index], batch_shape(builder, batching, shape));
}

static const Value **copy_inputs(Builder *builder, const Node *node) {
    size_t bytes = (size_t)node->input_count * sizeof node->inputs[0];
    const Value **inputs = region_copy(&builder->graph->region, node->inputs, bytes);
    return builder_has(builder, inputs) ? inputs : NULL;
}

bool batch_elementwise(Builder *builder, const Node *node, const Batching *batching,
                       const Value **results) {
    const Value **inputs = copy_inputs(builder, node);
    if (!inputs)
        return false;
    int rank = 0;
    for (int i = 0; i < node->input_count; i++)
        if (inputs[i])
            rank = (int)max_i64(rank, batch_single_shape(node, batching, i).rank);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = batch_align(builder, node, batching, i, rank);
    build_like(builder, node, (Inputs){node->input_count, inputs}, NULL, results);
    return true;
}

bool batch_rows(Builder *builder, const Node *node, const Batching *batching,
                const Value **results) {
    for (int i = 1; i < node->input_count; i++)
        if (batching->has_axis[i])
            return false;
    Shape rows = batch_single_shape(node, batching, 0);
    const Value **inputs = copy_inputs(builder, node);
    if (!inputs || rows.rank == 0)
        return false;
    rows.dims[0] *= batching->count;
    inputs[0] = build_reshape(builder, inputs[0], rows);
    build_like(builder, node, (Inputs){node->input_count, inputs}, NULL, results);
    for (int i = 0; i < node->output_count; i++) {
        if (!node->outputs[i])
            continue;
        Shape shape = batch_shape(builder, batching, node->outputs[i]->shape);
        results[i] = build_reshape(builder, results[i], shape);
    }
    return true;
}

bool batch_view(Builder *builder, const Node *node, const Batching *batching,
                const Value **results) {
    Shape shape = batch_shape(builder, batching, node->outputs[0]->shape);
    results[0] = build_reshape(builder, node->inputs[0], shape);
    return batching->has_axis[0];
}
