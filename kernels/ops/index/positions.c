/* Counting constants, and views around an axis. */
#include "kernels/ops/index/positions.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "kernels/core/util.h"

enum { LONGEST_CONSTANT = 1 << 16 };

/* A few bytes of a request can ask for a long table, and it can ask thousands of times. */
#define MOST_GRAPH_BYTES (512 * MIB)

/* A constant of that shape which counts up from 0 by `step`. */
static const Value *build_steps(Builder *builder, Shape shape, int64_t step) {
    int64_t count = shape_count(&shape);
    int64_t *numbers = positions_allocate_table(builder, count, 1);
    for (int64_t i = 0; numbers && i < count; i++)
        numbers[i] = i * step;
    const Value *steps = build_constant(builder, DTYPE_INT64, &shape, numbers);
    free(numbers);
    return steps;
}

/* A long list is the sum of a column and a row, so that plans stay small. */
const Value *build_positions(Builder *builder, int64_t count, int64_t step) {
    if (count <= LONGEST_CONSTANT)
        return build_steps(builder, SHAPE(count), step);
    int64_t columns = (int64_t)sqrt((double)count), rows = divide_up(count, columns);
    const Value *firsts = build_steps(builder, SHAPE(rows, 1), columns * step);
    const Value *grid = BUILD(builder, "Add", firsts, build_steps(builder, SHAPE(columns), step));
    return build_slice(builder, build_reshape(builder, grid, SHAPE(rows * columns)), 0, 0, count,
                       1);
}

const Value *build_along_axis(Builder *builder, const Value *list, int rank, int axis) {
    Shape along = {.rank = rank};
    for (int i = 0; i < rank; i++)
        along.dims[i] = i == axis ? shape_count(&list->shape) : 1;
    return build_reshape(builder, list, along);
}

const Value *build_positions_along(Builder *builder, const Shape *shape, int axis, int64_t step) {
    const Value *list = build_positions(builder, shape->dims[axis], step);
    return build_along_axis(builder, list, shape->rank, axis);
}

const Value *build_around_axis(Builder *builder, const Value *value, int axis) {
    const Shape *shape = &value->shape;
    return build_reshape(builder, value,
                         SHAPE(shape_span(shape, 0, axis), shape->dims[axis],
                               shape_span(shape, axis + 1, shape->rank)));
}

const Value *build_zeros(Builder *builder, DType dtype, Shape shape) {
    static const double zero[2];
    return build_broadcast(builder, build_constant(builder, dtype, &(Shape){0}, zero), shape);
}

void *positions_allocate_table(Builder *builder, int64_t rows, int64_t columns) {
    if (rows > POSITIONS_MAX_TABLE / columns) {
        builder_fail(builder, STATUS_UNSUPPORTED, NULL,
                     "an axis of %" PRId64 " results, each from %" PRId64
                     " inputs, is too long; their product can be at most %d",
                     rows, columns, POSITIONS_MAX_TABLE);
        return NULL;
    }
    if (builder->graph->region.bytes > MOST_GRAPH_BYTES)
        builder_fail(
            builder, STATUS_UNSUPPORTED, NULL,
            "the graph's constants and tables of positions pass %zu bytes; split the graph",
            MOST_GRAPH_BYTES);
    if (builder->status != STATUS_OK)
        return NULL;
    void *table = calloc((size_t)(rows * columns) + 1, sizeof(int64_t));
    builder_has(builder, table);
    return table;
}

bool expand_if_empty(Builder *builder, const Node *node, const Value **results) {
    const Value *output = node->outputs[0];
    if (shape_count(&output->shape) > 0)
        return false;
    results[0] = build_zeros(builder, output->dtype, output->shape);
    return true;
}

Status node_host_number(const Node *node, int input, double *number, Error *error) {
    const Value *value = node->inputs[input];
    const char *port = node->op->inputs[input].name;
    if (value->kind != VALUE_CONSTANT)
        return FAIL(error, STATUS_INTERNAL, "%s is not known when the plan is built", port);
    if (shape_count(&value->shape) != 1) {
        error_format(error, STATUS_INVALID_ARGUMENT, "%s has the shape %s; it must be one number",
                     port, shape_text(&value->shape).text);
        error_locate(error, "inputs.%s", port);
        return STATUS_INVALID_ARGUMENT;
    }
    *number = dtype_load(value->dtype, value->constant, 0);
    return STATUS_OK;
}
