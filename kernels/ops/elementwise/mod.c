/* Mod. Integers go through Div, which faults on a divisor of zero. */
#include "kernels/ops/elementwise/elementwise.h"
#include "kernels/ops/gradient/rules.h"

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    DType dtype = node->inputs[0]->dtype;
    if (dtype_in(dtype, TYPES_FLOAT) && !node_int(node, "fmod"))
        return INVALID(error, "attributes.fmod",
                       "fmod is 0, which is for integers, but A is %s; set fmod to 1, or give an "
                       "integer datatype",
                       dtype_name(dtype));
    return elementwise_infer(node, outputs, error);
}

static const Value *with_sign_of_divisor(Builder *builder, const Value *rest, const Value *b) {
    const Value *rest_sign = BUILD(builder, "Sign", rest);
    const Value *agreement = BUILD(builder, "Mul", rest_sign, BUILD(builder, "Sign", b));
    const Value *opposed = BUILD(builder, "Less", agreement, build_scalar(builder, b->dtype, 0));
    return BUILD(builder, "Where", opposed, BUILD(builder, "Add", rest, b), rest);
}

static bool expand(Builder *builder, const Node *node, const Value **results) {
    const Value *a = node->inputs[0], *b = node->inputs[1];
    if (dtype_in(a->dtype, TYPES_FLOAT))
        return false;
    const Value *whole = BUILD(builder, "Mul", BUILD(builder, "Div", a, b), b);
    results[0] = BUILD(builder, "Sub", a, whole);
    if (dtype_in(a->dtype, TYPES_SIGNED) && !node_int(node, "fmod"))
        results[0] = with_sign_of_divisor(builder, results[0], b);
    return true;
}

ELEMENTWISE(ModDivisorGrad, .summary = "The gradient of Mod's divisor.", .flags = OP_INTERNAL,
            .inputs = PORTS(TYPED("A", TYPES_FLOAT), TYPED("B", TYPES_FLOAT),
                            TYPED("dC", TYPES_FLOAT)),
            .outputs = PORTS(TYPED("dB", TYPES_FLOAT)));

static void gradient(Builder *builder, const Node *node, const Backward *backward) {
    const Value *a = gradient_widen(builder, node->inputs[0]);
    const Value *b = gradient_widen(builder, node->inputs[1]);
    const Value *dy = gradient_widen(builder, backward->output_grads[0]);
    const Value *gradients[] = {dy, BUILD(builder, "ModDivisorGrad", a, b, dy)};
    for (int i = 0; i < 2; i++)
        if (backward->wanted[i])
            backward->input_grads[i] = gradient_fit(builder, gradients[i], node->inputs[i]);
}

static const Op mod_op = {
    .name = "Mod",
    .summary = "The remainder of A / B, with broadcasting. It has B's sign, or with fmod A's.",
    .example = "{\"inputs\": {\"A\": [[7, -7], [5.5, 4]], \"B\": [2, 3]}, "
               "\"attributes\": {\"fmod\": 1}}",
    .inputs = PORTS(TYPED("A", TYPES_NUMBER), {"B", "other", TYPES_NUMBER, .group = 1}),
    .outputs = PORTS(TYPED("C", TYPES_NUMBER)),
    .attributes = ATTRIBUTES({"fmod", .kind = ATTRIBUTE_FLAG}),
    .infer = infer,
    .expand = expand,
    .batch = batch_elementwise,
    .gradient = gradient,
};
OP_REGISTER(mod_op);
