#include "kernels/core/shape.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

Status shape_check(const Shape *shape, Error *error) {
    if (shape->rank < 0 || shape->rank > SHAPE_MAX_RANK)
        return FAIL(error, STATUS_INVALID_ARGUMENT, "a shape has %d axes; the most is %d",
                    shape->rank, SHAPE_MAX_RANK);
    int64_t product = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t size = shape->dims[axis];
        if (size < 0)
            return FAIL(error, STATUS_INVALID_ARGUMENT,
                        "the shape %s has a negative size; each must be 0 or more",
                        shape_text(shape).text);
        if (size > SHAPE_MAX_ELEMENTS / product)
            return FAIL(error, STATUS_INVALID_ARGUMENT,
                        "the shape %s is too large; a tensor holds at most 2^44 elements",
                        shape_text(shape).text);
        product *= size > 0 ? size : 1;
    }
    return STATUS_OK;
}

int64_t shape_span(const Shape *shape, int first, int end) {
    int64_t product = 1;
    for (int axis = first; axis < end; axis++)
        product *= shape->dims[axis];
    return product;
}

int64_t shape_count(const Shape *shape) {
    return shape_span(shape, 0, shape->rank);
}

size_t shape_bytes(const Shape *shape, DType dtype) {
    return (size_t)shape_count(shape) * dtype_size(dtype);
}

bool shape_equal(const Shape *a, const Shape *b) {
    return a->rank == b->rank && memcmp(a->dims, b->dims, (size_t)a->rank * sizeof(int64_t)) == 0;
}

void shape_strides(const Shape *shape, int64_t strides[SHAPE_MAX_RANK]) {
    int64_t stride = 1;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        strides[axis] = stride;
        stride *= shape->dims[axis];
    }
}

static int64_t size_from_end(const Shape *shape, int back) {
    return back <= shape->rank ? shape->dims[shape->rank - back] : 1;
}

bool shape_broadcast(const Shape *a, const Shape *b, Shape *result) {
    Shape joined = {.rank = a->rank > b->rank ? a->rank : b->rank};
    for (int back = 1; back <= joined.rank; back++) {
        int64_t first = size_from_end(a, back);
        int64_t second = size_from_end(b, back);
        if (first != second && first != 1 && second != 1)
            return false;
        joined.dims[joined.rank - back] = first == 1 ? second : first;
    }
    *result = joined;
    return true;
}

bool shape_broadcasts_to(const Shape *from, const Shape *to) {
    Shape joined;
    return shape_broadcast(from, to, &joined) && shape_equal(&joined, to);
}

bool shape_insert(Shape *shape, int axis, int64_t size) {
    if (shape->rank == SHAPE_MAX_RANK)
        return false;
    for (int i = shape->rank++; i > axis; i--)
        shape->dims[i] = shape->dims[i - 1];
    shape->dims[axis] = size;
    return true;
}

void shape_remove(Shape *shape, int axis) {
    shape->rank--;
    for (int i = axis; i < shape->rank; i++)
        shape->dims[i] = shape->dims[i + 1];
}

Status shape_axis(int64_t axis, int rank, const char *field, int *result, Error *error) {
    if (rank == 0)
        return INVALID(error, field, "axis %" PRId64 " is out of range: a scalar has no axes",
                       axis);
    if (axis < -rank || axis >= rank)
        return INVALID(error, field,
                       "axis %" PRId64 " is out of range for rank %d; it must be from %d to %d",
                       axis, rank, -rank, rank - 1);
    *result = (int)(axis < 0 ? axis + rank : axis);
    return STATUS_OK;
}

ShapeText shape_text(const Shape *shape) {
    ShapeText result = {"["};
    size_t length = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        length += (size_t)snprintf(result.text + length, sizeof result.text - length, "%s%" PRId64,
                                   axis > 0 ? ", " : "", shape->dims[axis]);
    result.text[length] = ']';
    return result;
}
