/* What QLinearMatMul and QLinearConv share: their ports, and scaling sums to the output's steps. */
#pragma once

#include "kernels/ops/quantize/quantize.h"

/* An operand is followed by its scale and its zero point. */
enum { QLINEAR_SCALE = 1, QLINEAR_ZERO_POINT = 2 };
enum { QLINEAR_A = 0, QLINEAR_B = 3, QLINEAR_Y_SCALE = 6, QLINEAR_Y_ZERO_POINT, QLINEAR_BIAS };

// clang-format off
#define QLINEAR_PARAMETERS(name, number)                \
    {name "_scale", .types = TYPES_SCALE, .group = 4},  \
    {name "_zero_point", .types = TYPES_QUANTIZED_BYTE, .group = (number)}

#define QLINEAR_INPUTS(a, b)                                                  \
    {a, .types = TYPES_QUANTIZED_BYTE, .group = 1}, QLINEAR_PARAMETERS(a, 1), \
    {b, .types = TYPES_QUANTIZED_BYTE, .group = 2}, QLINEAR_PARAMETERS(b, 2), \
    QLINEAR_PARAMETERS("y", 3)
// clang-format on

#define QLINEAR_OUTPUTS PORTS({"y", .types = TYPES_QUANTIZED_BYTE, .group = 3})

/* A copy of the node whose inputs are `operands`, which it sets to the two tensors, for the shape
 * rule of the plain op. */
Node qlinear_plain_node(const Node *node, const Value *operands[2]);

Status qlinear_check_output(const Node *node, Error *error);

/* The node's output from INT32 sums and their operands' scales, which broadcast to them. */
const Value *qlinear_requantize(Builder *builder, const Node *node, const Value *sums,
                                const Value *a_scale, const Value *b_scale);
