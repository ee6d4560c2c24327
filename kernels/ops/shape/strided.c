/* Simplifying strided copies, and running them on the CPU. */
#include "kernels/ops/shape/strided.h"

#include <string.h>

StridedCopy strided_copy_dense(DType dtype, const Shape *shape) {
    StridedCopy copy = {.element_bytes = (int)dtype_size(dtype), .shape = *shape};
    shape_strides(shape, copy.source_strides);
    shape_strides(shape, copy.target_strides);
    return copy;
}

/* Drops axes of size 1, and joins each axis to the one before where both sides run on. */
static void merge_axes(StridedCopy *copy) {
    int64_t *sizes = copy->shape.dims, *from = copy->source_strides, *to = copy->target_strides;
    int last = -1;
    for (int axis = 0; axis < copy->shape.rank; axis++) {
        int64_t size = sizes[axis];
        if (size == 1)
            continue;
        if (last >= 0 && from[last] == from[axis] * size && to[last] == to[axis] * size)
            sizes[last] *= size;
        else
            sizes[++last] = size;
        from[last] = from[axis];
        to[last] = to[axis];
    }
    if (last < 0) {
        last = 0;
        sizes[0] = from[0] = to[0] = 1;
    }
    copy->shape.rank = last + 1;
}

/* Makes one element of each two neighbours, if every pair is whole and aligned on both sides. */
static bool pair_elements(StridedCopy *copy) {
    int last = copy->shape.rank - 1;
    if (copy->source_strides[last] != 1 || copy->target_strides[last] != 1)
        return false;
    int64_t low_bits = copy->shape.dims[last] | copy->source_offset | copy->target_offset;
    for (int axis = 0; axis < last; axis++)
        low_bits |= copy->source_strides[axis] | copy->target_strides[axis];
    if (low_bits % 2 != 0)
        return false;

    copy->element_bytes *= 2;
    copy->shape.dims[last] /= 2;
    copy->source_offset /= 2;
    copy->target_offset /= 2;
    for (int axis = 0; axis < last; axis++) {
        copy->source_strides[axis] /= 2;
        copy->target_strides[axis] /= 2;
    }
    return true;
}

void strided_copy_simplify(StridedCopy *copy) {
    do
        merge_axes(copy);
    while (copy->element_bytes < WIDEST_ELEMENT_BYTES && pair_elements(copy));
}

/* Inlined with a constant `bytes`, so that each memcpy is one load and one store. */
static inline void copy_spaced(char *target, int64_t to, const char *source, int64_t from,
                               int64_t count, int bytes) {
    for (int64_t i = 0; i < count; i++)
        memcpy(target + i * to * bytes, source + i * from * bytes, (size_t)bytes);
}

static void copy_axis(const StridedCopy *copy, int axis, char *target, const char *source) {
    int64_t count = copy->shape.dims[axis];
    int64_t from = copy->source_strides[axis], to = copy->target_strides[axis];
    int bytes = copy->element_bytes;

    if (axis + 1 < copy->shape.rank) {
        for (int64_t i = 0; i < count; i++)
            copy_axis(copy, axis + 1, target + i * to * bytes, source + i * from * bytes);
    } else if (from == 1 && to == 1) {
        memcpy(target, source, (size_t)(count * bytes));
    } else if (bytes == 2) {
        copy_spaced(target, to, source, from, count, 2);
    } else if (bytes == 4) {
        copy_spaced(target, to, source, from, count, 4);
    } else {
        copy_spaced(target, to, source, from, count, bytes);
    }
}

void strided_copy_run(const StridedCopy *copy, void *target, const void *source) {
    copy_axis(copy, 0, (char *)target + copy->target_offset * copy->element_bytes,
              (const char *)source + copy->source_offset * copy->element_bytes);
}
