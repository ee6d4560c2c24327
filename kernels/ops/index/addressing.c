/* Turns the indices of gathers and scatters into row numbers. */
#include "kernels/ops/index/addressing.h"

#include <inttypes.h>

#include "kernels/ops/index/positions.h"
#include "kernels/ops/index/rows.h"
#include "kernels/ops/shape/axes.h"

enum { DATA, INDICES };

Status addressing_check_elements(const Node *node, Error *error) {
    const Shape *data = &node->inputs[DATA]->shape, *indices = &node->inputs[INDICES]->shape;
    int axis = 0;
    TRY(shape_axis(node_int(node, "axis"), data->rank, "attributes.axis", &axis, error));
    bool fits = indices->rank == data->rank;
    for (int i = 0; fits && i < data->rank; i++)
        fits = i == axis || indices->dims[i] <= data->dims[i];
    if (!fits)
        return INVALID(error, "inputs.indices",
                       "indices is %s and data is %s; indices must have as many axes, and be no "
                       "larger on any but axis %d",
                       shape_text(indices).text, shape_text(data).text, axis);
    return STATUS_OK;
}

/* Checked indices into an axis of `size`, times its stride. */
static const Value *build_offsets(Builder *builder, const Value *indices, int64_t size,
                                  int64_t stride) {
    const Value *positions = build_checked(builder, indices, -size, size, "indices");
    if (stride == 1)
        return positions;
    return BUILD(builder, "Mul", positions, build_scalar(builder, DTYPE_INT64, (double)stride));
}

/* Adds each entry's own coordinate along an axis, times the stride. */
static const Value *add_coordinate(Builder *builder, const Value *rows, int axis, int64_t stride) {
    if (rows->shape.dims[axis] == 1)
        return rows;
    return BUILD(builder, "Add", rows, build_positions_along(builder, &rows->shape, axis, stride));
}

/* The data's first `row_axes` axes number its rows. */
static Addresses flatten(Builder *builder, const Value *data, int row_axes, const Value *rows) {
    const Shape *shape = &data->shape;
    Shape matrix = SHAPE(shape_span(shape, 0, row_axes), shape_span(shape, row_axes, shape->rank));
    Addresses addresses = {build_reshape(builder, data, matrix)};
    addresses.rows = build_reshape(builder, rows, SHAPE(shape_count(&rows->shape)));
    return addresses;
}

Addresses addressing_build_elements(Builder *builder, const Node *node) {
    const Shape *shape = &node->inputs[DATA]->shape;
    int axis = axis_from_front(node_int(node, "axis"), shape->rank);
    int64_t strides[SHAPE_MAX_RANK];
    shape_strides(shape, strides);
    const Value *rows =
        build_offsets(builder, node->inputs[INDICES], shape->dims[axis], strides[axis]);
    for (int i = 0; i < shape->rank; i++)
        if (i != axis)
            rows = add_coordinate(builder, rows, i, strides[i]);
    return flatten(builder, node->inputs[DATA], shape->rank, rows);
}

Status addressing_check_tuples(const Node *node, int64_t batch_dims, Shape *named, Error *error) {
    const Shape *data = &node->inputs[DATA]->shape, *indices = &node->inputs[INDICES]->shape;
    if (indices->rank == 0)
        return INVALID(error, "inputs.indices",
                       "indices is one number; its last axis must hold tuples of coordinates");
    if (batch_dims < 0 || batch_dims >= indices->rank || batch_dims > data->rank)
        return INVALID(error, "attributes.batch_dims",
                       "batch_dims is %" PRId64 "; it must be from 0, and below the ranks of data "
                       "%s and indices %s",
                       batch_dims, shape_text(data).text, shape_text(indices).text);
    int64_t length = indices->dims[indices->rank - 1];
    if (length > data->rank - batch_dims)
        return INVALID(error, "inputs.indices",
                       "indices holds tuples of %" PRId64 " coordinates, but data %s has only "
                       "%" PRId64 " axes to index",
                       length, shape_text(data).text, data->rank - batch_dims);
    for (int i = 0; i < batch_dims; i++)
        if (indices->dims[i] != data->dims[i])
            return INVALID(error, "inputs.indices",
                           "indices is %s and data is %s; they must agree on batch axis %d",
                           shape_text(indices).text, shape_text(data).text, i);
    *named = *indices;
    named->rank--;
    for (int i = (int)(batch_dims + length); i < data->rank; i++)
        if (!shape_insert(named, named->rank, data->dims[i]))
            return INVALID(error, "inputs.indices", "the result would have more than %d axes",
                           SHAPE_MAX_RANK);
    return STATUS_OK;
}

Addresses addressing_build_tuples(Builder *builder, const Node *node, int batch_dims) {
    const Value *indices = node->inputs[INDICES];
    const Shape *shape = &node->inputs[DATA]->shape;
    int last = indices->shape.rank - 1, end = batch_dims + (int)indices->shape.dims[last];
    Shape each = indices->shape;
    each.dims[last] = 1;
    const Value *rows = end == batch_dims ? build_zeros(builder, DTYPE_INT64, each) : NULL;
    for (int axis = batch_dims; axis < end; axis++) {
        int64_t column = axis - batch_dims;
        const Value *offsets =
            build_offsets(builder, build_slice(builder, indices, last, column, column + 1, 1),
                          shape->dims[axis], shape_span(shape, axis + 1, end));
        rows = rows ? BUILD(builder, "Add", rows, offsets) : offsets;
    }
    for (int axis = 0; rows && axis < batch_dims; axis++)
        rows = add_coordinate(builder, rows, axis, shape_span(shape, axis + 1, end));
    return flatten(builder, node->inputs[DATA], end, rows);
}
