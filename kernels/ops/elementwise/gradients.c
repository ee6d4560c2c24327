/* A rule may build the gradient of an input that is not wanted: nothing reads it, so it is
 * dropped. */
#include "kernels/ops/elementwise/gradients.h"

#include <stdio.h>

#include "kernels/ops/elementwise/elementwise.h"
#include "kernels/ops/gradient/rules.h"

void gradient_by_companion(Builder *builder, const Node *node, const Backward *backward) {
    char name[64];
    snprintf(name, sizeof name, "%sGrad", node->op->name);
    Setting settings[2] = {0}; /* two of a formula's three operands are tensors */
    const AttributeSpec *first = node->op->attributes;
    if (first && first->kind == ATTRIBUTE_REAL)
        settings[0] = (Setting){first->name, node->attributes[0]};
    backward->input_grads[0] =
        build_one(builder, name, INPUTS(node->inputs[0], backward->output_grads[0]), settings);
}

void gradient_none(Builder *builder, const Node *node, const Backward *backward) {
    (void)builder, (void)node, (void)backward;
}

void gradient_neg(Builder *builder, const Node *node, const Backward *backward) {
    (void)node;
    backward->input_grads[0] = BUILD(builder, "Neg", backward->output_grads[0]);
}

void gradient_cast(Builder *builder, const Node *node, const Backward *backward) {
    backward->input_grads[0] =
        build_cast(builder, backward->output_grads[0], node->inputs[0]->dtype);
}

/* Hands over the gradient of an input, given at the output's shape. */
static void give(Builder *builder, const Node *node, const Backward *backward, int input,
                 const Value *gradient) {
    if (backward->wanted[input])
        backward->input_grads[input] = gradient_fit(builder, gradient, node->inputs[input]);
}

void gradient_add(Builder *builder, const Node *node, const Backward *backward) {
    for (int i = 0; i < node->input_count; i++)
        give(builder, node, backward, i, backward->output_grads[0]);
}

void gradient_sub(Builder *builder, const Node *node, const Backward *backward) {
    give(builder, node, backward, 0, backward->output_grads[0]);
    give(builder, node, backward, 1, BUILD(builder, "Neg", backward->output_grads[0]));
}

void gradient_mul(Builder *builder, const Node *node, const Backward *backward) {
    const Value *dy = gradient_widen(builder, backward->output_grads[0]);
    for (int i = 0; i < 2; i++) {
        const Value *other = gradient_widen(builder, node->inputs[1 - i]);
        give(builder, node, backward, i, BUILD(builder, "Mul", dy, other));
    }
}

void gradient_div(Builder *builder, const Node *node, const Backward *backward) {
    const Value *a = gradient_widen(builder, node->inputs[0]);
    const Value *b = gradient_widen(builder, node->inputs[1]);
    const Value *dy = gradient_widen(builder, backward->output_grads[0]);
    give(builder, node, backward, 0, BUILD(builder, "Div", dy, b));
    /* Dividing twice cannot overflow where b * b would. */
    const Value *slope = BUILD(builder, "Div", BUILD(builder, "Div", a, b), b);
    give(builder, node, backward, 1, BUILD(builder, "Neg", BUILD(builder, "Mul", dy, slope)));
}

#define POWER_PORTS                                                                              \
    .inputs = PORTS(TYPED("X", TYPES_FLOAT), TYPED("Y", TYPES_FLOAT), TYPED("dZ", TYPES_FLOAT)), \
    .outputs = PORTS(TYPED("gradient", TYPES_FLOAT))

ELEMENTWISE(PowBaseGrad, .summary = "The gradient of Pow's base.", .flags = OP_INTERNAL,
            POWER_PORTS);
ELEMENTWISE(PowExponentGrad, .summary = "The gradient of Pow's exponent.", .flags = OP_INTERNAL,
            POWER_PORTS);

void gradient_pow(Builder *builder, const Node *node, const Backward *backward) {
    DType dtype = elementwise_power_type(node->inputs[0]->dtype, node->inputs[1]->dtype);
    const Value *base = build_cast(builder, node->inputs[0], dtype);
    const Value *exponent = build_cast(builder, node->inputs[1], dtype);
    const Value *dy = build_cast(builder, backward->output_grads[0], dtype);
    give(builder, node, backward, 0, BUILD(builder, "PowBaseGrad", base, exponent, dy));
    give(builder, node, backward, 1, BUILD(builder, "PowExponentGrad", base, exponent, dy));
}

/* Inputs that tie share the gradient equally. `loses` compares an input with the result; it is
 * false beside a NaN, which passes the whole gradient to each input. */
static void share_among_winners(Builder *builder, const Node *node, const Backward *backward,
                                const char *loses) {
    const Value *result = node->outputs[0];
    const Value *dy = gradient_widen(builder, backward->output_grads[0]);
    const Value *ties = NULL;
    for (int i = 0; i < node->input_count; i++) {
        const Value *tie = BUILD(builder, "Equal", node->inputs[i], result);
        tie = build_cast(builder, tie, dy->dtype);
        ties = ties ? BUILD(builder, "Add", ties, tie) : tie;
    }
    ties = BUILD(builder, "Max", ties, build_scalar(builder, dy->dtype, 1));
    const Value *share = BUILD(builder, "Div", dy, ties);
    for (int i = 0; i < node->input_count; i++) {
        const Value *wins = BUILD(builder, "Not", BUILD(builder, loses, node->inputs[i], result));
        give(builder, node, backward, i, gradient_mask(builder, wins, share));
    }
}

void gradient_max(Builder *builder, const Node *node, const Backward *backward) {
    share_among_winners(builder, node, backward, "Less");
}

void gradient_min(Builder *builder, const Node *node, const Backward *backward) {
    share_among_winners(builder, node, backward, "Greater");
}

void gradient_where(Builder *builder, const Node *node, const Backward *backward) {
    const Value *condition = node->inputs[0], *dy = backward->output_grads[0];
    give(builder, node, backward, 1, gradient_mask(builder, condition, dy));
    give(builder, node, backward, 2, gradient_mask(builder, BUILD(builder, "Not", condition), dy));
}
