/* Parsing a tensor's data: one element, or lists of them, flat or nested. */
#pragma once

#include "api/json/outline.h"
#include "kernels/core/tensor.h"

/* Whether the first element is true or false. */
bool data_is_bool(Span data);

/* `data` is a cut (scan.h) of `text`, with its `outline` if that was kept. Without a `shape`, its
 * nesting gives one. */
Status data_read(Span text, Span data, const Outline *outline, DType dtype, const Shape *shape,
                 Tensor *tensor, Error *error);
