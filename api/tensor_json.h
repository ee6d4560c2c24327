/* One tensor as JSON, outside a run: the body of PUT and GET /v1/tensors/{name}. */
#pragma once

#include "kernels/core/tensor.h"
#include "kernels/core/text.h"

/* Reads the full form, a nested array or a number, from a body that is followed by a NUL. */
Status tensor_json_read(const char *body, size_t bytes, Tensor *tensor, Error *error);

/* Roughly how long its data is as JSON. */
size_t tensor_json_bytes(const Tensor *tensor);

/* Writes {"name", "datatype", "shape", "data"}. */
void tensor_json_write(Text *text, const char *name, const Tensor *tensor);

/* Writes `"name": ..., "datatype": ..., "shape": [...]`, with no braces. */
void tensor_json_write_head(Text *text, const char *name, DType dtype, const Shape *shape);
