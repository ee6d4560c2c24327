/* The activations that need more than a row of the scalar table. */
#include "kernels/ops/elementwise/elementwise.h"
#include "kernels/ops/gradient/rules.h"

/* Reads the result, not the input, so that a product before it can still take it in. */
static void gradient_relu(Builder *builder, const Node *node, const Backward *backward) {
    backward->input_grads[0] =
        BUILD(builder, "ReluGrad", node->outputs[0], backward->output_grads[0]);
}

ELEMENTWISE(Relu, .summary = "Replaces the negative elements by zero.", .example = EXAMPLE_SIGNED,
            .inputs = PORTS(TYPED("X", TYPES_FLOAT | TYPES_SIGNED)),
            .outputs = PORTS(TYPED("Y", TYPES_FLOAT | TYPES_SIGNED)), .gradient = gradient_relu);
COMPANION(Relu, NULL);

ELEMENTWISE(GeluTanh, .summary = "Gelu in its tanh form.", .flags = OP_INTERNAL,
            ONE_INPUT("X", "Y", TYPES_FLOAT), .gradient = gradient_by_companion);
COMPANION(GeluTanh, NULL);

static bool expand_gelu(Builder *builder, const Node *node, const Value **results) {
    if (!node_chose(node, "approximate", "tanh"))
        return false;
    results[0] = BUILD(builder, "GeluTanh", node->inputs[0]);
    return true;
}

static void gradient_gelu(Builder *builder, const Node *node, const Backward *backward) {
    const char *op = node_chose(node, "approximate", "tanh") ? "GeluTanhGrad" : "GeluGrad";
    backward->input_grads[0] = BUILD(builder, op, node->inputs[0], backward->output_grads[0]);
}

ELEMENTWISE(Gelu, .summary = "The Gaussian error linear unit, exact or in its tanh form.",
            ONE_INPUT("X", "Y", TYPES_FLOAT),
            .attributes = ATTRIBUTES({"approximate", .kind = ATTRIBUTE_CHOICE,
                                      .choices = CHOICES("none", "tanh")}),
            .expand = expand_gelu, .gradient = gradient_gelu);
COMPANION(Gelu, NULL);

static const Value *times_attribute(Builder *builder, const Value *value, const Node *node,
                                    const char *name) {
    return BUILD(builder, "Mul", value, build_scalar(builder, value->dtype, node_real(node, name)));
}

static void gradient_selu(Builder *builder, const Node *node, const Backward *backward) {
    const Value *x = gradient_widen(builder, node->inputs[0]);
    const Value *dy = gradient_widen(builder, backward->output_grads[0]);
    const Value *elu =
        BUILD_WITH(builder, "EluGrad", INPUTS(x, dy), SET_REAL("alpha", node_real(node, "alpha")));
    backward->input_grads[0] =
        gradient_fit(builder, times_attribute(builder, elu, node, "gamma"), node->inputs[0]);
}

ELEMENTWISE(
    Selu, .summary = "The scaled exponential linear unit: Elu times gamma.",
    ONE_INPUT("X", "Y", TYPES_FLOAT),
    .attributes = ATTRIBUTES({"alpha", .kind = ATTRIBUTE_REAL, .real = 1.67326319217681884765625},
                             {"gamma", .kind = ATTRIBUTE_REAL, .real = 1.05070102214813232421875}),
    .gradient = gradient_selu);

static void gradient_hard_sigmoid(Builder *builder, const Node *node, const Backward *backward) {
    const Value *y;
    build_like(builder, node, INPUTS(gradient_widen(builder, node->inputs[0])), NULL, &y);
    const Value *above = BUILD(builder, "Greater", y, build_scalar(builder, y->dtype, 0));
    const Value *below = BUILD(builder, "Less", y, build_scalar(builder, y->dtype, 1));
    const Value *dy = gradient_widen(builder, backward->output_grads[0]);
    const Value *sloped = times_attribute(builder, dy, node, "alpha");
    const Value *dx = gradient_mask(builder, BUILD(builder, "And", above, below), sloped);
    backward->input_grads[0] = gradient_fit(builder, dx, node->inputs[0]);
}

ELEMENTWISE(HardSigmoid, .summary = "The line alpha * x + beta, limited to the range from 0 to 1.",
            ONE_INPUT("X", "Y", TYPES_FLOAT),
            .attributes = ATTRIBUTES({"alpha", .kind = ATTRIBUTE_REAL, .real = 0.2,
                                      .warning = "alpha defaults to 0.2, as in ONNX, where PyTorch "
                                                 "has 1/6; give alpha to choose"},
                                     {"beta", .kind = ATTRIBUTE_REAL, .real = 0.5}),
            .gradient = gradient_hard_sigmoid);

/* Its attributes are real, so integers go through FP64. */
static bool expand_shrink(Builder *builder, const Node *node, const Value **results) {
    DType dtype = node->inputs[0]->dtype;
    if (dtype_in(dtype, TYPES_FLOAT))
        return false;
    build_like(builder, node, INPUTS(build_cast(builder, node->inputs[0], DTYPE_FP64)), NULL,
               results);
    results[0] = build_cast(builder, results[0], dtype);
    return true;
}

#define LAMBD \
    { "lambd", .kind = ATTRIBUTE_REAL, .real = 0.5 }

ELEMENTWISE(Shrink,
            .summary = "Zero within lambd of zero; beyond that, x moved towards zero by bias.",
            ONE_INPUT("input", "output", TYPES_NUMBER),
            .attributes = ATTRIBUTES(LAMBD, {"bias", .kind = ATTRIBUTE_REAL}),
            .expand = expand_shrink, .gradient = gradient_by_companion);
COMPANION(Shrink, ATTRIBUTES(LAMBD));

static Status infer_prelu(const Node *node, ValueType *outputs, Error *error) {
    const Shape *x = &node->inputs[0]->shape, *slope = &node->inputs[1]->shape;
    if (!shape_broadcasts_to(slope, x))
        return INVALID(error, "inputs.slope",
                       "slope %s must broadcast to X %s, counting from the last axis; one slope "
                       "for each channel of an image is [C, 1, 1]",
                       shape_text(slope).text, shape_text(x).text);
    return op_infer_same(node, outputs, error);
}

static bool expand_prelu(Builder *builder, const Node *node, const Value **results) {
    const Value *x = node->inputs[0];
    const Value *positive = BUILD(builder, "Greater", x, build_scalar(builder, x->dtype, 0));
    results[0] = BUILD(builder, "Where", positive, x, BUILD(builder, "Mul", x, node->inputs[1]));
    return true;
}

#define PRELU_TYPES (TYPES_FLOAT | TYPES_INDEX | TYPE(UINT32) | TYPE(UINT64))

static const Op prelu_op = {
    .name = "PRelu",
    .summary = "Multiplies the negative elements by a slope, which broadcasts to X.",
    .example = "{\"inputs\": {\"X\": [[-1, 2], [3, -4], [-5, -6]], \"slope\": [0.25, 0.5]}}",
    .inputs = PORTS(TYPED("X", PRELU_TYPES), TYPED("slope", PRELU_TYPES)),
    .outputs = PORTS(TYPED("Y", PRELU_TYPES)),
    .infer = infer_prelu,
    .expand = expand_prelu,
};
OP_REGISTER(prelu_op);
