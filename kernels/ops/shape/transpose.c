/* Transpose: puts a tensor's axes in another order. */
#include "kernels/core/batching.h"
#include "kernels/ops/shape/axes.h"
#include "kernels/ops/shape/moves.h"

/* The input's axis behind axis `position` of the result. */
static int source_axis(const Node *node, int rank, int position) {
    const Attribute *perm = node_attribute(node, "perm");
    return perm->count == 0 ? rank - 1 - position : axis_from_front(perm->integers[position], rank);
}

static Status check_perm(const Attribute *perm, const Shape *from, Error *error) {
    if (perm->count != from->rank)
        return INVALID(error, "attributes.perm",
                       "perm lists %d axes, but data %s has %d; list each of them once",
                       perm->count, shape_text(from).text, from->rank);
    int64_t axes[SHAPE_MAX_RANK];
    for (int i = 0; i < perm->count; i++)
        axes[i] = perm->integers[i];
    return axes_resolve(axes, perm->count, from->rank, "attributes.perm", NULL, error);
}

static Status infer_transpose(const Node *node, ValueType *outputs, Error *error) {
    const Shape *from = &node->inputs[0]->shape;
    const Attribute *perm = node_attribute(node, "perm");
    if (perm->count > 0)
        TRY(check_perm(perm, from, error));
    outputs[0].shape = *from;
    for (int i = 0; i < from->rank; i++)
        outputs[0].shape.dims[i] = from->dims[source_axis(node, from->rank, i)];
    return STATUS_OK;
}

/* Moving only axes of size 1 leaves every element where it is. */
static bool expand_transpose(Builder *builder, const Node *node, const Value **results) {
    const Shape *from = &node->inputs[0]->shape;
    int previous = -1;
    for (int i = 0; i < from->rank; i++) {
        int axis = source_axis(node, from->rank, i);
        if (from->dims[axis] == 1)
            continue;
        if (axis < previous)
            return false;
        previous = axis;
    }
    results[0] = build_reshape(builder, node->inputs[0], node->outputs[0]->shape);
    return true;
}

static bool batch_transpose(Builder *builder, const Node *node, const Batching *batching,
                            const Value **results) {
    int rank = batch_single_shape(node, batching, 0).rank;
    int64_t permutation[SHAPE_MAX_RANK] = {0};
    for (int i = 0; i < rank; i++)
        permutation[i + 1] = source_axis(node, rank, i) + 1;
    results[0] = build_transpose(builder, node->inputs[0], permutation);
    return true;
}

static void gradient_transpose(Builder *builder, const Node *node, const Backward *backward) {
    int rank = node->inputs[0]->shape.rank;
    int64_t inverse[SHAPE_MAX_RANK] = {0};
    for (int i = 0; i < rank; i++)
        inverse[source_axis(node, rank, i)] = i;
    backward->input_grads[0] = build_transpose(builder, backward->output_grads[0], inverse);
}

static void describe_transpose(const Node *node, Moves *moves) {
    const Value *data = node->inputs[0];
    int64_t strides[SHAPE_MAX_RANK];
    shape_strides(&data->shape, strides);
    StridedCopy copy = strided_copy_dense(data->dtype, &node->outputs[0]->shape);
    for (int i = 0; i < data->shape.rank; i++)
        copy.source_strides[i] = strides[source_axis(node, data->shape.rank, i)];
    moves_add(moves, 0, 0, &copy);
}

const Op transpose_op = {
    .name = "Transpose",
    .aliases = "permute",
    .summary = "Puts the axes in the order of `perm`, or reverses them.",
    .example = "{\"inputs\": {\"data\": [[1, 2, 3], [4, 5, 6]]}, "
               "\"attributes\": {\"perm\": [1, 0]}}",
    .inputs = PORTS({"data", .types = TYPES_ALL, .group = 1}),
    .outputs = PORTS({"transposed", .types = TYPES_ALL, .group = 1}),
    .attributes = ATTRIBUTES({"perm", "dims", ATTRIBUTE_INTS}),
    .traits = &(const MoveTraits){describe_transpose},
    .infer = infer_transpose,
    .expand = expand_transpose,
    .batch = batch_transpose,
    .gradient = gradient_transpose,
};
OP_REGISTER(transpose_op);
