/* Elementwise ops of one input: simple activations, the functions of <math.h>, and Cast. */
#include "kernels/ops/elementwise/elementwise.h"

#define SCALAR(...)
#define UNARY(op, input, output, specs, sentence, ...)                                     \
    ELEMENTWISE(op, .summary = (sentence), .attributes = (specs),                          \
                ONE_INPUT(input, output, TYPES_FLOAT), .gradient = gradient_by_companion); \
    COMPANION(op, specs);
#include "kernels/fusion/scalar_table.h"

ELEMENTWISE(Neg, .summary = "Negates each element.",
            ONE_INPUT("X", "Y", TYPES_FLOAT | TYPES_SIGNED), .gradient = gradient_neg);

ELEMENTWISE(Sign, .summary = "The sign of each element: -1, 0 or 1.",
            ONE_INPUT("input", "output", TYPES_NUMBER), .gradient = gradient_none);

ELEMENTWISE(Abs, .summary = "The absolute value of each element.", .example = EXAMPLE_SIGNED,
            .inputs = PORTS(TYPED("X", TYPES_NUMBER)), .outputs = PORTS(TYPED("Y", TYPES_NUMBER)),
            .gradient = gradient_by_companion);
COMPANION(Abs, NULL);

ELEMENTWISE(Rsqrt, .summary = "One divided by the square root of each element.",
            .flags = OP_INTERNAL, ONE_INPUT("X", "Y", TYPES_FLOAT),
            .gradient = gradient_by_companion);
COMPANION(Rsqrt, NULL);

ELEMENTWISE(NormRoot, .summary = "Sqrt for a norm, whose gradient at zero is zero.",
            .flags = OP_INTERNAL, ONE_INPUT("X", "Y", TYPES_FLOAT),
            .gradient = gradient_by_companion);
COMPANION(NormRoot, NULL);

/* ONNX's `round_mode` governs only FLOAT8E8M0, a type that is not offered. */
ELEMENTWISE(
    Cast, .summary = "Converts each element to another datatype.",
    .example = "{\"inputs\": {\"input\": [-1.5, 2.7]}, \"attributes\": {\"to\": \"INT32\"}}",
    .inputs = PORTS({"input", .types = TYPES_REAL}),
    .outputs = PORTS({"output", .types = TYPES_REAL, .type_attribute = "to"}),
    .attributes = ATTRIBUTES({"to", "dtype", ATTRIBUTE_DTYPE, .required = true},
                             {"saturate", .kind = ATTRIBUTE_FLAG, .integer = 1},
                             {"round_mode", .kind = ATTRIBUTE_CHOICE,
                              .choices = CHOICES("up", "down", "nearest")}),
    .gradient = gradient_cast);
