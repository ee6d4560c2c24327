/* Shapes. Tensors are dense and row-major; strides exist only inside kernels. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "kernels/core/dtype.h"
#include "kernels/core/error.h"

enum { SHAPE_MAX_RANK = 16 };

/* Bounds the product of a shape's non-zero sizes, so that sums and byte counts cannot overflow. */
#define SHAPE_MAX_ELEMENTS ((int64_t)1 << 44)

typedef struct Shape {
    int rank;
    int64_t dims[SHAPE_MAX_RANK];
} Shape;

/* SHAPE(2, 3) is a Shape of rank 2. */
#define SHAPE(...) \
    ((Shape){(int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})

/* Refuses negative sizes and too many elements. The other functions expect shapes that passed. */
Status shape_check(const Shape *shape, Error *error);

int64_t shape_count(const Shape *shape);

/* The product of the sizes of axes [first, end). */
int64_t shape_span(const Shape *shape, int first, int end);

size_t shape_bytes(const Shape *shape, DType dtype);
bool shape_equal(const Shape *a, const Shape *b);

/* Row-major strides, in elements. */
void shape_strides(const Shape *shape, int64_t strides[SHAPE_MAX_RANK]);

/* NumPy's rule; false when the two do not fit. `result` may be either operand. */
bool shape_broadcast(const Shape *a, const Shape *b, Shape *result);

/* Whether `from` broadcasts to exactly `to`. */
bool shape_broadcasts_to(const Shape *from, const Shape *to);

/* Adds an axis before `axis`; false when the rank is already the largest. */
bool shape_insert(Shape *shape, int axis, int64_t size);
void shape_remove(Shape *shape, int axis);

/* Turns an axis in [-rank, rank) into [0, rank), or refuses it, naming `field`. */
Status shape_axis(int64_t axis, int rank, const char *field, int *result, Error *error);

typedef struct ShapeText {
    char text[SHAPE_MAX_RANK * 22 + 3];
} ShapeText;

/* "[2, 3]", for a message: `shape_text(&shape).text`. */
ShapeText shape_text(const Shape *shape);
