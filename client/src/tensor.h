/* Datatypes and shapes, and how a tensor is described on the wire. */
#pragma once

#include <jansson.h>

#include "client/src/failure.h"

/* Counts elements and bytes. False for a negative axis, or a size that overflows. */
bool tensor_measure(tp_datatype datatype, size_t rank, const int64_t *shape, size_t *count,
                    size_t *bytes);

/* Checks a caller's tensor: that its datatype, shape, data and size agree. */
tp_status tensor_check(const tp_tensor *tensor, Failure *failure);

/* New values, or NULL when memory runs out: a list of integers, and {"datatype", "shape"}. */
json_t *tensor_integers(size_t count, const int64_t *values);
json_t *tensor_describe(const tp_tensor *tensor);

/* The JSON text that precedes raw bytes, from malloc; NULL when memory runs out. */
char *tensor_head(const json_t *description, size_t *bytes);
