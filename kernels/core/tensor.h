/* A tensor in host memory. */
#pragma once

#include "kernels/core/buffer.h"
#include "kernels/core/shape.h"

/* `data` is dense, row-major and little-endian, and may be unaligned, since it can point into a
 * request's body. BYTES elements each have a 4-byte length and then their bytes, as in the Open
 * Inference Protocol. */
typedef struct Tensor {
    DType dtype;
    Shape shape;
    void *data;
    size_t bytes;
    Buffer *buffer; /* a reference that keeps `data` alive; NULL when the data is borrowed */
} Tensor;

/* Checks the shape and allocates, without clearing. Not for BYTES. */
Status tensor_create(DType dtype, const Shape *shape, Tensor *tensor, Error *error);

/* A copy in aligned memory of its own. Also for BYTES. */
Status tensor_copy(const Tensor *tensor, Tensor *copy, Error *error);

/* Another view of the same data, with its own reference. */
Tensor tensor_retain(const Tensor *tensor);

/* Drops the reference and zeroes the struct. Fine on a zeroed one. */
void tensor_release(Tensor *tensor);

/* Checks data that came from outside: the shape, the byte count, the lengths of BYTES elements,
 * and that BOOL elements are 0 or 1. */
Status tensor_check(const Tensor *tensor, Error *error);
