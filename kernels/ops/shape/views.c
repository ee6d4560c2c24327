/* Ops that give the same bytes another shape, and so need no step. */
#include <inttypes.h>

#include "kernels/core/batching.h"
#include "kernels/ops/shape/axes.h"

static const Op identity_op = {
    .name = "Identity",
    .summary = "Returns its input.",
    .example = "{\"inputs\": {\"input\": [1, 2, 3]}}",
    .flags = OP_VIEW,
    .inputs = PORTS({"input", .types = TYPES_ALL, .group = 1}),
    .outputs = PORTS({"output", .types = TYPES_ALL, .group = 1}),
    .infer = op_infer_same,
    .batch = batch_view,
};
OP_REGISTER(identity_op);

/* Replaces each 0 that stands for the input's size, and a -1 by 1, whose axis goes in *open. */
static Status resolve_sizes(const Node *node, Shape *shape, int *open, Error *error) {
    const Shape *from = &node->inputs[0]->shape;
    bool zero_copies = !node_int(node, "allowzero");
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t *size = &shape->dims[axis];
        if (*size < -1 || (*size == -1 && *open >= 0))
            return INVALID(error, "inputs.shape",
                           "shape has %" PRId64 " at axis %d; sizes are 0 or more, and at most "
                           "one may be -1",
                           *size, axis);
        if (*size == -1) {
            *open = axis;
            *size = 1;
        } else if (*size == 0 && zero_copies) {
            if (axis >= from->rank)
                return INVALID(error, "inputs.shape",
                               "the 0 at axis %d of shape copies a size that data %s lacks; set "
                               "allowzero for an empty axis",
                               axis, shape_text(from).text);
            *size = from->dims[axis];
        }
    }
    return STATUS_OK;
}

static Status infer_reshape(const Node *node, ValueType *outputs, Error *error) {
    const Shape *from = &node->inputs[0]->shape;
    Shape asked = {0};
    TRY(node_host_integers(node, 1, asked.dims, &asked.rank, error));

    Shape shape = asked;
    int open = -1;
    TRY(resolve_sizes(node, &shape, &open, error));
    if (shape_check(&shape, error) != STATUS_OK) {
        error_locate(error, "inputs.shape");
        return error->status;
    }

    int64_t count = shape_count(from), known = shape_count(&shape);
    if (open >= 0 && known == 0)
        return INVALID(error, "inputs.shape",
                       "the -1 in shape %s could be any size, since another axis is empty; give "
                       "the size",
                       shape_text(&asked).text);
    if (open >= 0 ? count % known != 0 : count != known)
        return INVALID(error, "inputs.shape",
                       "data %s has %" PRId64 " elements, but shape %s holds %s%" PRId64,
                       shape_text(from).text, count, shape_text(&asked).text,
                       open >= 0 ? "a multiple of " : "", known);
    if (open >= 0)
        shape.dims[open] = count / known;
    outputs[0].shape = shape;
    return STATUS_OK;
}

static const Op reshape_op = {
    .name = "Reshape",
    .summary = "Gives a tensor another shape, in which -1 takes what is left and 0 keeps a size.",
    .example = "{\"inputs\": {\"data\": [[1, 2, 3], [4, 5, 6]], \"shape\": [-1, 2]}}",
    .flags = OP_VIEW,
    .inputs = PORTS({"data", .types = TYPES_ALL, .group = 1},
                    {"shape", .types = TYPE(INT64), .flags = PORT_HOST}),
    .outputs = PORTS({"reshaped", .types = TYPES_ALL, .group = 1}),
    .attributes = ATTRIBUTES({"allowzero", .kind = ATTRIBUTE_FLAG}),
    .infer = infer_reshape,
    .batch = batch_view,
};
OP_REGISTER(reshape_op);

static Status infer_flatten(const Node *node, ValueType *outputs, Error *error) {
    const Shape *from = &node->inputs[0]->shape;
    int64_t axis = node_int(node, "axis");
    if (axis < -from->rank || axis > from->rank)
        return INVALID(error, "attributes.axis",
                       "axis is %" PRId64 ", but for input %s it must be from %d to %d", axis,
                       shape_text(from).text, -from->rank, from->rank);
    int cut = axis_from_front(axis, from->rank);
    outputs[0].shape = SHAPE(shape_span(from, 0, cut), shape_span(from, cut, from->rank));
    return STATUS_OK;
}

static const Op flatten_op = {
    .name = "Flatten",
    .summary = "Makes a matrix whose rows are the axes before `axis` and columns the rest.",
    .example = "{\"inputs\": {\"input\": [[[1, 2, 3]], [[4, 5, 6]]]}}",
    .flags = OP_VIEW,
    .inputs = PORTS({"input", .types = TYPES_ALL, .group = 1}),
    .outputs = PORTS({"output", .types = TYPES_ALL, .group = 1}),
    .attributes = ATTRIBUTES({"axis", .kind = ATTRIBUTE_INT, .integer = 1}),
    .infer = infer_flatten,
    .batch = batch_view,
};
OP_REGISTER(flatten_op);

static Status infer_squeeze(const Node *node, ValueType *outputs, Error *error) {
    const Shape *from = &node->inputs[0]->shape;
    int64_t axes[SHAPE_MAX_RANK];
    int count = 0;
    bool listed[SHAPE_MAX_RANK];
    TRY(node_host_integers(node, 1, axes, &count, error));
    TRY(axes_resolve(axes, count, from->rank, "inputs.axes", listed, error));

    Shape shape = {0};
    for (int axis = 0; axis < from->rank; axis++) {
        int64_t size = from->dims[axis];
        if (listed[axis] && size != 1)
            return INVALID(error, "inputs.axes",
                           "axis %d of data %s has size %" PRId64 "; only a size of 1 can go", axis,
                           shape_text(from).text, size);
        bool removed = node->inputs[1] ? listed[axis] : size == 1;
        if (!removed)
            shape.dims[shape.rank++] = size;
    }
    outputs[0].shape = shape;
    return STATUS_OK;
}

static const Op squeeze_op = {
    .name = "Squeeze",
    .summary = "Removes the listed axes of size 1, or all of them.",
    .example = "{\"inputs\": {\"data\": [[1, 2, 3]], \"axes\": [0]}}",
    .flags = OP_VIEW,
    .inputs = PORTS({"data", .types = TYPES_ALL, .group = 1},
                    {"axes", "dim", TYPE(INT64), .flags = PORT_HOST | PORT_OPTIONAL}),
    .outputs = PORTS({"squeezed", .types = TYPES_ALL, .group = 1}),
    .infer = infer_squeeze,
    .batch = batch_view,
};
OP_REGISTER(squeeze_op);

static Status infer_unsqueeze(const Node *node, ValueType *outputs, Error *error) {
    const Shape *from = &node->inputs[0]->shape;
    int64_t axes[SHAPE_MAX_RANK];
    int count = 0;
    TRY(node_host_integers(node, 1, axes, &count, error));

    Shape shape = {.rank = from->rank + count};
    if (shape.rank > SHAPE_MAX_RANK)
        return INVALID(error, "inputs.axes", "the result would have %d axes, and the most is %d",
                       shape.rank, SHAPE_MAX_RANK);
    bool listed[SHAPE_MAX_RANK];
    TRY(axes_resolve(axes, count, shape.rank, "inputs.axes", listed, error));
    for (int axis = 0, next = 0; axis < shape.rank; axis++)
        shape.dims[axis] = listed[axis] ? 1 : from->dims[next++];
    outputs[0].shape = shape;
    return STATUS_OK;
}

static const Op unsqueeze_op = {
    .name = "Unsqueeze",
    .summary = "Inserts axes of size 1 at the listed positions of the result.",
    .example = "{\"inputs\": {\"data\": [1, 2, 3], \"axes\": [0]}}",
    .flags = OP_VIEW,
    .inputs = PORTS({"data", .types = TYPES_ALL, .group = 1},
                    {"axes", "dim", TYPE(INT64), .flags = PORT_HOST}),
    .outputs = PORTS({"expanded", .types = TYPES_ALL, .group = 1}),
    .infer = infer_unsqueeze,
    .batch = batch_view,
};
OP_REGISTER(unsqueeze_op);
