/* NumPy's .npy files. */
#pragma once

#include "kernels/core/tensor.h"
#include "kernels/core/text.h"

#define NPY_MAGIC "\x93NUMPY"

/* Reads versions 1 to 3, in either byte order and either axis order. Arrays of strings become
 * BYTES. The tensor borrows `data` unless it had to be rearranged; release it either way. */
Status npy_read(const char *data, size_t bytes, Tensor *tensor, Error *error);

/* The file is `text`, the header, followed by the bytes of `payload`, which the caller releases.
 * That is the tensor itself, except for BYTES. */
Status npy_write(const Tensor *tensor, Text *text, Tensor *payload, Error *error);
