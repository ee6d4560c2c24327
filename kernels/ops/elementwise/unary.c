/* Elementwise ops of one input: activations, the functions of <math.h>, and Cast. */
#include "kernels/ops/elementwise/elementwise.h"

#define SCALAR(...)
#define UNARY(op, input, output, specs, sentence, formula, quick) \
    ELEMENTWISE(op, .summary = (sentence), .attributes = (specs), \
                ONE_INPUT(input, output, TYPES_FLOAT));
#include "kernels/fusion/scalar_table.h"

ELEMENTWISE(Neg, .summary = "Negates each element.",
            ONE_INPUT("X", "Y", TYPES_FLOAT | TYPES_SIGNED));

ELEMENTWISE(Sign, .summary = "The sign of each element: -1, 0 or 1.",
            ONE_INPUT("input", "output", TYPES_NUMBER));

ELEMENTWISE(Abs, .summary = "The absolute value of each element.", .example = EXAMPLE_SIGNED,
            .inputs = PORTS(TYPED("X", TYPES_NUMBER)), .outputs = PORTS(TYPED("Y", TYPES_NUMBER)));

ELEMENTWISE(Relu, .summary = "Replaces the negative elements by zero.", .example = EXAMPLE_SIGNED,
            .inputs = PORTS(TYPED("X", TYPES_FLOAT | TYPES_SIGNED)),
            .outputs = PORTS(TYPED("Y", TYPES_FLOAT | TYPES_SIGNED)));

ELEMENTWISE(Rsqrt, .summary = "One divided by the square root of each element.",
            .flags = OP_INTERNAL, ONE_INPUT("X", "Y", TYPES_FLOAT));

ELEMENTWISE(GeluTanh, .summary = "Gelu in its tanh form.", .flags = OP_INTERNAL,
            ONE_INPUT("X", "Y", TYPES_FLOAT));

static bool expand_gelu(Builder *builder, const Node *node, const Value **results) {
    if (!node_chose(node, "approximate", "tanh"))
        return false;
    results[0] = BUILD(builder, "GeluTanh", node->inputs[0]);
    return true;
}

ELEMENTWISE(Gelu, .summary = "The Gaussian error linear unit, exact or in its tanh form.",
            ONE_INPUT("X", "Y", TYPES_FLOAT),
            .attributes = ATTRIBUTES({"approximate", .kind = ATTRIBUTE_CHOICE,
                                      .choices = CHOICES("none", "tanh")}),
            .expand = expand_gelu);

/* ONNX's `round_mode` governs only FLOAT8E8M0, a type that is not offered. */
ELEMENTWISE(
    Cast, .summary = "Converts each element to another datatype.",
    .example = "{\"inputs\": {\"input\": [-1.5, 2.7]}, \"attributes\": {\"to\": \"INT32\"}}",
    .inputs = PORTS({"input", .types = TYPES_REAL}),
    .outputs = PORTS({"output", .types = TYPES_REAL, .type_attribute = "to"}),
    .attributes = ATTRIBUTES({"to", "dtype", ATTRIBUTE_DTYPE, .required = true},
                             {"saturate", .kind = ATTRIBUTE_FLAG, .integer = 1},
                             {"round_mode", .kind = ATTRIBUTE_CHOICE,
                              .choices = CHOICES("up", "down", "nearest")}));
