/* Expand: broadcasts a tensor against a shape. */
#include "kernels/core/batching.h"
#include "kernels/ops/gradient/rules.h"
#include "kernels/ops/shape/moves.h"

static Status infer_expand(const Node *node, ValueType *outputs, Error *error) {
    const Shape *from = &node->inputs[0]->shape;
    Shape asked = {0};
    TRY(node_host_integers(node, 1, asked.dims, &asked.rank, error));
    if (shape_check(&asked, error) != STATUS_OK) {
        error_locate(error, "inputs.shape");
        return error->status;
    }
    if (!shape_broadcast(from, &asked, &outputs[0].shape))
        return INVALID(error, "inputs.shape",
                       "input %s does not broadcast against shape %s; counted from the last "
                       "axis, sizes must be equal or 1",
                       shape_text(from).text, shape_text(&asked).text);
    return STATUS_OK;
}

static bool expand_to_view(Builder *builder, const Node *node, const Value **results) {
    const Shape *shape = &node->outputs[0]->shape;
    if (shape_count(shape) != shape_count(&node->inputs[0]->shape))
        return false;
    results[0] = build_reshape(builder, node->inputs[0], *shape);
    return true;
}

static bool batch_expand(Builder *builder, const Node *node, const Batching *batching,
                         const Value **results) {
    Shape single = node->outputs[0]->shape;
    const Value *input = batch_align(builder, node, batching, 0, single.rank);
    results[0] = build_broadcast(builder, input, batch_shape(builder, batching, single));
    return true;
}

static void gradient_expand(Builder *builder, const Node *node, const Backward *backward) {
    backward->input_grads[0] = gradient_fit(builder, backward->output_grads[0], node->inputs[0]);
}

static void describe_expand(const Node *node, Moves *moves) {
    const Shape *from = &node->inputs[0]->shape;
    int64_t strides[SHAPE_MAX_RANK];
    shape_strides(from, strides);
    StridedCopy copy = strided_copy_dense(node->inputs[0]->dtype, &node->outputs[0]->shape);
    for (int i = 0; i < copy.shape.rank; i++) {
        int axis = i - (copy.shape.rank - from->rank);
        copy.source_strides[i] = axis < 0 || from->dims[axis] == 1 ? 0 : strides[axis];
    }
    moves_add(moves, 0, 0, &copy);
}

const Op expand_op = {
    .name = "Expand",
    .summary = "Repeats a tensor along the axes in which it broadcasts against `shape`.",
    .example = "{\"inputs\": {\"input\": [[1], [2]], \"shape\": [2, 3]}}",
    .inputs = PORTS({"input", .types = TYPES_ALL, .group = 1},
                    {"shape", .types = TYPE(INT64), .flags = PORT_HOST}),
    .outputs = PORTS({"output", .types = TYPES_ALL, .group = 1}),
    .traits = &(const MoveTraits){describe_expand},
    .infer = infer_expand,
    .expand = expand_to_view,
    .batch = batch_expand,
    .gradient = gradient_expand,
};
OP_REGISTER(expand_op);
