/* Inputs that hold one number. */
#pragma once

#include "kernels/core/builder.h"

/* Passes an input that is left out. */
Status single_check(const Node *node, int input, Error *error);

/* Reads a PORT_HOST input that must be an integer from `least` to `most`. One that is left out
 * leaves *number as it is. */
Status single_read(const Node *node, int input, int64_t least, int64_t most, int64_t *number,
                   Error *error);

/* An input that has passed, with rank 0 and in `dtype`. */
const Value *single_build(Builder *builder, const Node *node, int input, DType dtype);

/* Applies a binary op to `value` and a number, which takes the value's type. */
const Value *single_apply(Builder *builder, const char *op, const Value *value, double number);

/* INVALID, with the node's input at that position as the field. */
#define INVALID_INPUT(error, node, input, ...)                                      \
    (error_format(error, STATUS_INVALID_ARGUMENT, __VA_ARGS__),                     \
     error_locate(error, "inputs.%s", op_port_at((node)->op->inputs, input)->name), \
     STATUS_INVALID_ARGUMENT)
