/* Elementwise ops of one input: simple activations, the functions of <math.h>, and Cast. */
#include "kernels/ops/elementwise/elementwise.h"

#define SCALAR(...)
#define UNARY(op, input, output, specs, sentence, ...)                                     \
    ELEMENTWISE(op, .summary = (sentence), .attributes = (specs),                          \
                ONE_INPUT(input, output, TYPES_FLOAT), .gradient = gradient_by_companion); \
    COMPANION(op, specs);
#include "kernels/fusion/scalar_table.h"

/* A function that is defined only on part of the line, where its example must lie. */
#define PARTIAL(op, numbers, sentence)                                                   \
    ELEMENTWISE(op, .summary = (sentence), .inputs = PORTS(TYPED("input", TYPES_FLOAT)), \
                .outputs = PORTS(TYPED("output", TYPES_FLOAT)),                          \
                .example = "{\"inputs\": {\"input\": " numbers "}}",                     \
                .gradient = gradient_by_companion);                                      \
    COMPANION(op, NULL)

PARTIAL(Asin, "[-0.5, 0.25, 0.75]", "The inverse sine of each element.");
PARTIAL(Acos, "[-0.5, 0.25, 0.75]", "The inverse cosine of each element.");
PARTIAL(Atanh, "[-0.5, 0.25, 0.75]", "The inverse hyperbolic tangent of each element.");
PARTIAL(Acosh, "[1.25, 2, 4]", "The inverse hyperbolic cosine of each element.");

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
// clang-format off
#define CAST_ATTRIBUTES                                 \
    {"saturate", .kind = ATTRIBUTE_FLAG, .integer = 1}, \
    {"round_mode", .kind = ATTRIBUTE_CHOICE, .choices = CHOICES("up", "down", "nearest")}
// clang-format on

ELEMENTWISE(
    Cast, .summary = "Converts each element to another datatype.",
    .example = "{\"inputs\": {\"input\": [-1.5, 2.7]}, \"attributes\": {\"to\": \"INT32\"}}",
    .inputs = PORTS({"input", .types = TYPES_REAL}),
    .outputs = PORTS({"output", .types = TYPES_REAL, .type_attribute = "to"}),
    .attributes = ATTRIBUTES({"to", "dtype", ATTRIBUTE_DTYPE, .required = true}, CAST_ATTRIBUTES),
    .gradient = gradient_cast);

static bool expand_cast_like(Builder *builder, const Node *node, const Value **results) {
    results[0] =
        BUILD_WITH(builder, "Cast", INPUTS(node->inputs[0]), SET_INT("to", node->inputs[1]->dtype),
                   SET_INT("saturate", node_int(node, "saturate")));
    return true;
}

static const Op cast_like_op = {
    .name = "CastLike",
    .aliases = "type_as",
    .summary = "Converts each element to the datatype of another tensor.",
    .example = "{\"inputs\": {\"input\": [-1.5, 2.7], \"target_type\": "
               "{\"datatype\": \"FP16\", \"data\": [0]}}}",
    .inputs = PORTS({"input", .types = TYPES_REAL}, TYPED("target_type", TYPES_REAL)),
    .outputs = PORTS(TYPED("output", TYPES_REAL)),
    .attributes = ATTRIBUTES(CAST_ATTRIBUTES),
    .infer = op_infer_same,
    .expand = expand_cast_like,
};
OP_REGISTER(cast_like_op);
