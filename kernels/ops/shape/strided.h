/* A copy between two strided views: all that Transpose, Expand, Slice, Split and Concat do. */
#pragma once

#include "kernels/core/shape.h"

/* The widest load or store that a GPU thread has. */
enum { WIDEST_ELEMENT_BYTES = 16 };

/* Offsets and strides count elements. A stride may be negative, and a source stride 0. */
typedef struct StridedCopy {
    int element_bytes; /* 1, 2, 4, 8 or 16 */
    Shape shape;
    int64_t source_offset, target_offset;
    int64_t source_strides[SHAPE_MAX_RANK], target_strides[SHAPE_MAX_RANK];
} StridedCopy;

/* A copy of `shape` from one dense tensor to another, for the caller to adjust. */
StridedCopy strided_copy_dense(DType dtype, const Shape *shape);

/* Restates a copy that is not empty with the fewest axes (at least one) and the widest elements.
 * Those need addresses that are aligned to WIDEST_ELEMENT_BYTES. */
void strided_copy_simplify(StridedCopy *copy);

/* Runs a simplified copy on the CPU. */
void strided_copy_run(const StridedCopy *copy, void *target, const void *source);
